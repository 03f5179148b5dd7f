"""Takes the manual's screenshots, of simulated cells. Run it under xvfb-run."""

import sys
import tempfile
import time
from pathlib import Path

from common import run
from PIL import Image

import paretope as pt

sys.path.insert(0, str(Path(__file__).parents[1] / "widgets"))
import lab

IMAGES = Path(__file__).parents[2] / "docs/images"


def napari():
    from qtpy.QtWidgets import QApplication

    tissue = pt.simulate.tissue()
    pt.preprocess(tissue)
    pt.fit(tissue, 4)
    viewer = pt.widgets.view(tissue)
    viewer.window.resize(1380, 760)
    for _ in range(60):
        QApplication.processEvents()
        time.sleep(0.01)
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
    picture.convert("RGB").save(IMAGES / "napari.png", optimize=True)


def explorer():
    code = "import paretope as pt\n\npt.widgets.explore(pt.simulate.counts())"
    with tempfile.TemporaryDirectory() as folder, lab.notebook(Path(folder), [code]) as (page, _):
        lab.run_cell(page, 0)
        page.get_by_role("button", name="Fit", exact=True).click()
        page.get_by_text("archetypes explain").wait_for()
        page.locator(".lm-TabBar-tab", has_text="Space").click()
        page.get_by_label("Colour").first.select_option(label="blend of archetypes")
        page.wait_for_timeout(2000)
        page.locator(".jp-OutputArea-output .paretope").first.screenshot(
            path=IMAGES / "explorer.png"
        )


if __name__ == "__main__":
    run(napari, explorer)
