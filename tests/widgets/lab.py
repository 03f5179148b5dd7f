"""A real JupyterLab in headless Chromium, for the tests and the benchmarks."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextmanager
def notebook(folder, cells):
    """Open a notebook with these cells. Yield the page, and the outside addresses it asked for."""
    from playwright.sync_api import sync_playwright

    code = [
        {
            "cell_type": "code",
            "source": each,
            "metadata": {},
            "outputs": [],
            "execution_count": None,
        }
        for each in cells
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    book = {"cells": code, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4}
    (folder / "book.ipynb").write_text(json.dumps(book))
    with _server(folder) as (origin, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=_FLAGS)
        page, outside = browser.new_page(viewport={"width": 1250, "height": 1500}), []
        page.set_default_timeout(120_000)
        page.route(
            lambda url: not url.startswith(origin),
            lambda r: (outside.append(r.request.url), r.abort()),
        )
        page.goto(f"{origin}/doc/tree/book.ipynb?token={token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("jupyterapp.shell.collapseLeft()")
        try:
            yield page, outside
        except Exception as error:
            error.add_note(f"The notebook showed:\n{page.locator('.jp-Notebook').inner_text()}")
            raise
        browser.close()


def run_cell(page, number):
    page.evaluate(
        f"jupyterapp.shell.currentWidget.content.activeCellIndex = {number};"
        "jupyterapp.commands.execute('notebook:run-cell').then(() => null)"
    )


def lasso(page, canvas, corners):
    """Drag through corners, given as shares of the canvas, and leave the button down."""
    box = canvas.bounding_box()
    places = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners]
    page.mouse.move(*places[0])
    page.mouse.down()
    for place in places[1:]:
        page.wait_for_timeout(60)  # ipympl drops moves that follow each other closely
        page.mouse.move(*place)
    page.wait_for_timeout(60)


@contextmanager
def _server(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    homes = {
        f"JUPYTER{name}_DIR": str(folder / ".jupyter") for name in ("_CONFIG", "_DATA", "_RUNTIME")
    }
    options = [
        f"--port={port}",
        "--ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with (folder / "lab.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | homes, stdout=log, stderr=log
        )
        try:
            while "is running at" not in (folder / "lab.log").read_text():
                assert server.poll() is None, (folder / "lab.log").read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", token
        finally:
            server.terminate()
            server.wait()
