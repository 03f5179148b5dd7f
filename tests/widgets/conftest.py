import os
import sys
import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest
from filelock import FileLock

import paretope as pt


@pytest.fixture(scope="session")
def application():
    pytest.importorskip("napari")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("napari needs a screen; run under xvfb-run")
    from napari.qt import get_qapp

    return get_qapp()


@pytest.fixture
def screen(application, tmp_path_factory):
    """Take turns with pytest's other workers, whose windows would share the one pointer."""
    with FileLock(tmp_path_factory.getbasetemp().parent / "screen.lock"):
        yield application


@pytest.fixture
def viewer(screen, monkeypatch):
    import napari

    from paretope_widgets.napari import dock

    viewer, errors = napari.Viewer(), []
    monkeypatch.setattr(dock, "show_error", errors.append)
    viewer.window.resize(1300, 850)
    yield Driver(screen, viewer, errors)
    viewer.close()
    assert errors == []


class Driver:
    def __init__(self, application, viewer, errors):
        self.application, self.viewer, self.errors = application, viewer, errors

    @property
    def dock(self):
        return self.viewer.window.dock_widgets["Archetypes (paretope)"]

    def open(self, source, **options):
        pt.widgets.view(source, viewer=self.viewer, **options)
        self.settle()
        return self.dock

    def settle(self):
        for _ in range(12):
            self.application.processEvents()
            time.sleep(0.01)

    def finish(self):
        self.dock.scene.analysis.wait()
        self.settle()

    def on_screen(self, points):
        """Return the canvas's columns and rows at which points (x, y) must appear."""
        camera = self.viewer.scene.camera
        middle = np.array(self.viewer.canvas.size[::-1]) / 2
        return ((np.atleast_2d(points) - camera.center[:0:-1]) * camera.zoom + middle).astype(int)

    def colours_at(self, points):
        self.settle()
        x, y = self.on_screen(points).T
        return self.viewer.screenshot(flash=False)[y, x, :3] / 255

    def drag(self, widget, points):
        from qtpy.QtCore import QPoint, Qt
        from qtpy.QtTest import QTest

        places = [QPoint(int(x), int(y)) for x, y in points]
        QTest.mousePress(widget, Qt.MouseButton.LeftButton, pos=places[0])
        for place in places[1:]:
            QTest.mouseMove(widget, place)
            time.sleep(0.02)
            self.application.processEvents()
        QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, pos=places[-1])
        self.settle()


@pytest.fixture
def endless(register):
    """Register an optimizer that runs until it is cancelled. The event says that it has begun."""
    begun = threading.Event()

    @dataclass(frozen=True)
    class Endless(pt.plugins.Optimizer):
        """Never finishes."""

        contract = 1

        def optimize(self, problem, context):
            with context.progress("Waiting", 10_000) as advance:
                while True:
                    advance()
                    begun.set()
                    time.sleep(0.01)

    register(Endless)
    return begun
