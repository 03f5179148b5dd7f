"""The reference is complete: each public call, field, parameter and option says what it is."""

import argparse
import ast
import inspect
import pkgutil
import re
from importlib import import_module
from itertools import pairwise

import pytest

import paretope as pt
from paretope import toolkit
from paretope_widgets.cli.options import parser

TOOLKIT = [f"paretope.toolkit.{each.name}" for each in pkgutil.iter_modules(toolkit.__path__)]
MODULES = [
    *(f"paretope{part}" for part in ("", ".errors", ".plugins", ".simulate", ".testing")),
    *("paretope.toolkit", *TOOLKIT, "paretope_widgets.plots"),
]
# numba's building blocks name their arguments in a sentence, and share their module's example.
BLOCKS = [f"paretope.toolkit.{name}" for name in ("jit", "lanes", "usage_kernels")]


def sections(function):
    """Divide a Google-style docstring by its headings."""
    _, *parts = re.split(r"^(\w+):\n", inspect.getdoc(function) or "", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def gaps(function):
    """List what a function's docstring lacks, and the arguments that it has outlived."""
    signature, found = inspect.signature(function), sections(function)
    entries = re.findall(r"^    ([*\w, ]+): \S", found.get("Args", ""), re.MULTILINE)
    described = {name.strip("* ") for entry in entries for name in entry.split(",")}
    lacks = sorted(described ^ set(signature.parameters))
    manages_context = inspect.isgeneratorfunction(inspect.unwrap(function))
    if signature.return_annotation is not None and not manages_context and "Returns" not in found:
        lacks.append("Returns:")
    return lacks if ">>> " in found.get("Example", "") else [*lacks, "Example:"]


def incomplete(values):
    functions = {name: value for name, value in values.items() if inspect.isfunction(value)}
    return {name: lacks for name, function in functions.items() if (lacks := gaps(function))}


def is_sentence(text):
    return len((text or "").split()) >= 4 and text.endswith(".") and not text[0].islower()


def test_gaps_are_noticed():
    def function(kept, added) -> int:
        """Do something.

        Args:
            kept: It is still there.
            removed: It is gone.
        """

    assert gaps(function) == ["added", "removed", "Returns:", "Example:"]


@pytest.mark.parametrize("name", [name for name in MODULES if name not in BLOCKS])
def test_public_functions_have_arguments_result_and_example(name):
    module = import_module(name)
    assert incomplete({each: getattr(module, each) for each in module.__all__}) == {}


@pytest.mark.parametrize("name", MODULES)
def test_each_field_of_a_public_class_is_described(name):
    module, bare = import_module(name), []
    for cls in filter(inspect.isclass, (getattr(module, each) for each in module.__all__)):
        body = ast.parse(inspect.getsource(cls)).body[0].body
        bare += [
            f"{cls.__name__}.{field.target.id}"
            for field, following in pairwise([*body, None])
            if isinstance(field, ast.AnnAssign)
            and not field.target.id.startswith("_")
            and not isinstance(following, ast.Expr)
        ]
    assert bare == []


@pytest.mark.parametrize("name", dir(pt.widgets))
def test_the_widgets_have_them_too(name):
    try:
        value = getattr(pt.widgets, name)
    except (ImportError, pt.errors.ParetopeError) as missing_extra:
        pytest.skip(str(missing_extra))
    assert value.__doc__
    assert incomplete({name: value}) == {}


@pytest.mark.parametrize("name", BLOCKS)
def test_building_blocks_name_their_arguments(name):
    module = import_module(name)
    assert ">>> " in module.__doc__
    for function in filter(callable, (getattr(module, each) for each in module.__all__)):
        quoted = " ".join(re.findall("`(.*?)`", function.__doc__))
        arguments = set(inspect.signature(inspect.unwrap(function)).parameters) - {"_"}
        assert arguments <= set(re.findall(r"\w+", quoted)), function


def test_each_plugin_parameter_has_a_sentence():
    texts = {
        (offer.kind, offer.name, name): field.get("description")
        for offer in pt.plugins.offers()
        if offer.provider in ("paretope", "paretope-example")
        for name, field in offer.load().schema()["properties"].items()
    }
    assert len(texts) > 50
    assert {name: text for name, text in texts.items() if not is_sentence(text)} == {}


def test_each_command_line_option_has_help():
    def bare(command):
        for action in command._actions:
            if isinstance(action, argparse._SubParsersAction):
                yield from (name for each in action.choices.values() for name in bare(each))
            elif not action.help:
                yield f"{command.prog}: {action.dest}"

    assert list(bare(parser())) == []
