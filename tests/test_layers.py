"""The picture of the layers in the manual is the one that import-linter enforces."""

import pkgutil
import re
import tomllib
from pathlib import Path

import paretope
from paretope import toolkit

ROOT = Path(__file__).parents[1]


def enforced():
    """Return the layers of the three packages, and those of the core."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    return [
        [layer.split(" | ") for layer in contract["layers"]]
        for contract in settings["tool"]["importlinter"]["contracts"]
        if contract["type"] == "layers"
    ]


def test_the_picture_shows_the_contracts():
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    (picture,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    packages, core = [], []
    for line in picture.splitlines():
        package, _, names = line.partition("(")[0].strip().rpartition(": ")
        layer = [f"{package}.{name}".lstrip(".") for name in names.split(" | ")]
        (core if line.startswith(" ") else packages).append(layer)
    assert [packages, core] == enforced()


def test_each_module_of_the_core_has_a_layer():
    modules = {each.name for each in pkgutil.iter_modules(paretope.__path__)} - {"toolkit"}
    modules |= {each.name for each in pkgutil.iter_modules(toolkit.__path__, "toolkit.")}
    assert modules == {name for layer in enforced()[1] for name in layer}
