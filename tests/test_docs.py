import re
from pathlib import Path

import matplotlib
import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    "page", ["usage.md", "migration.md", "scaanet.md", "tissue.md", "explorer.md"]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    if needed := {"scaanet.md": "jax", "explorer.md": "ipympl"}.get(page):
        pytest.importorskip(needed)
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL
    )
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("kind", ["characterizer", "view"])
def test_the_guide_shows_the_example_plugin_as_it_is(kind):
    source = (DOCS / f"example_plugin/paretope_example/{kind}.py").read_text(encoding="utf-8")
    assert source in (DOCS / "plugins.md").read_text(encoding="utf-8")
