"""napari, the explorer and the report on a million cells. Run it under xvfb-run."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import row, run, scratch, sparse_counts, timed

import paretope as pt

sys.path.insert(0, str(Path(__file__).parents[1] / "widgets"))
import lab


def million():
    if not (path := scratch("tissue.zarr")).exists():
        adata = sparse_counts(1_000_000, 500, depth=150, seed=5)
        del adata.obs["donor"]  # which would divide the tissue into sections
        pt.preprocess(adata)
        pt.fit(adata, 6)
        pt.characterize(adata)
        pt.write(adata, path)
    return path


def napari():
    import napari
    from qtpy.QtWidgets import QApplication

    path, viewer = million(), napari.Viewer()
    viewer.window.resize(1400, 900)
    viewer.screenshot(flash=False)

    def drawn(label, action):
        start = time.perf_counter()
        action()
        QApplication.processEvents()
        picture = viewer.screenshot(flash=False)
        row(label, time.perf_counter() - start)
        assert picture[..., :3].any()
        for _ in range(30):  # the dock draws its own plot afterwards
            QApplication.processEvents()
            time.sleep(0.01)

    row("napari", "Seconds")
    drawn("first picture", lambda: pt.widgets.view(path, viewer=viewer))
    view = viewer.window.dock_widgets["Archetypes (paretope)"].view
    for name in ("A1", "A2", "A3", "blend of archetypes", "dominant archetype"):
        drawn(name, lambda name=name: view.colour.setCurrentText(name))
    viewer.screenshot(scratch("afar.png"), canvas_only=False, flash=False)
    for factor in (4, 3.5):
        drawn(
            "zoom in",
            lambda factor=factor: setattr(
                viewer.scene.camera, "zoom", factor * viewer.scene.camera.zoom
            ),
        )
        drawn(
            f"A4, with {len(viewer.layers['cells'].data):,} points",
            lambda: view.colour.setCurrentText("A4"),
        )
        drawn("A5", lambda: view.colour.setCurrentText("A5"))
    viewer.screenshot(scratch("close.png"), canvas_only=False, flash=False)
    view.gene.setText("gene7")
    drawn("a gene, from disk", lambda: view.colour.setCurrentText("a gene…"))
    row("the dock's plot", timed(lambda: (view._draw_space(), view.canvas.draw()))[0])


def jupyter():
    cell = f"import paretope as pt\npt.widgets.SpacePanel(pt.read({str(million())!r}))"
    pixels = "document.querySelector('.jupyter-matplotlib canvas').toDataURL()"
    with tempfile.TemporaryDirectory() as folder, lab.notebook(Path(folder), [cell]) as (page, _):
        lab.run_cell(page, 0)
        (canvas := page.locator(".jupyter-matplotlib canvas").last).wait_for()

        def drawn(label, action):
            page.wait_for_timeout(2500)
            page.evaluate(f"window.before = {pixels}")
            start = time.perf_counter()
            action()
            page.wait_for_function(f"window.before != {pixels}")
            row(label, time.perf_counter() - start)

        row("JupyterLab", "Seconds")
        menu = page.get_by_label("Colour")
        for name in ("A1", "A2", "blend of archetypes", "obs: condition", "a gene…"):
            drawn(name, lambda name=name: menu.select_option(label=name))
        gene = page.get_by_placeholder("a gene")
        drawn("gene7", lambda: (gene.fill("gene7"), gene.press("Enter")))
        turns = np.linspace(0, 6.2, 60)
        lab.lasso(page, canvas, 0.42 + 0.3 * np.column_stack([np.cos(turns), np.sin(turns)]))
        start = time.perf_counter()
        page.mouse.up()
        said = page.get_by_text("cells selected").inner_text()
        row(f"a lasso of {said.partition(' ')[0]} cells", time.perf_counter() - start)
        page.wait_for_timeout(1000)
        page.screenshot(path=scratch("lab.png"))


def report():
    adata = pt.read(million())
    seconds, _ = timed(lambda: pt.widgets.report(adata, scratch("report.html")), 1)
    row(
        "report.html, with tissue", seconds, f"{scratch('report.html').stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    run(napari, jupyter, report)
