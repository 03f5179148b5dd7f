import os
import sys
import threading
import time
from dataclasses import dataclass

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
