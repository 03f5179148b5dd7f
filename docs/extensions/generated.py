"""Fills the reference pages from the plugins, the toolkit and the command line's parser."""

from argparse import _SubParsersAction
from importlib import import_module
from itertools import groupby
from pkgutil import iter_modules

from sphinx.application import Sphinx

from paretope import plugins, toolkit
from paretope_widgets.cli.options import parser
from paretope_widgets.forms import Field


def setup(app: Sphinx) -> dict[str, bool]:
    """Append each page's body as the page is read."""
    bodies = {
        "reference/plugins": _plugins,
        "reference/commands": _commands,
        "reference/api": _toolkit,
    }

    def fill(app: Sphinx, page: str, source: list[str]) -> None:
        if page in bodies:
            source[0] += "\n" + "\n".join(bodies[page]())

    app.connect("source-read", fill)
    return {"parallel_read_safe": True}


def _plugins() -> list[str]:
    lines = []
    for kind, offers in groupby(plugins.offers(), lambda offer: offer.kind):
        lines += [f"## {kind.capitalize()} plugins", ""]
        for offer in offers:
            if offer.provider == "paretope":
                lines += _plugin(offer.name, offer.load())
    return lines


def _plugin(name: str, cls: type[plugins.Plugin]) -> list[str]:
    facts = [cls.summary()]
    facts += [f"Supports {', '.join(f'`{each}`' for each in cls.supports)}."] * bool(cls.supports)
    facts += [f"Needs {', '.join(cls.requires)}."] * bool(cls.requires)
    facts += [f"[doi:{cls.doi}](https://doi.org/{cls.doi})"] * bool(cls.doi)
    lines, schema = [f"### `{name}`", "", " ".join(facts), ""], cls.schema()
    if schema["properties"]:
        lines += ["| Parameter | Values | Default | Meaning |", "|---|---|---|---|"]
    for key, own in schema["properties"].items():
        field, default = (
            Field.of(key, schema),
            f"`{own['default']!r}`" if "default" in own else "required",
        )
        lines.append(f"| `{key}` | {', '.join(field.kinds)} | {default} | {field.description} |")
    return [*lines, ""]


def _toolkit() -> list[str]:
    names = [f"{toolkit.__name__}.{module.name}" for module in iter_modules(toolkit.__path__)]
    return [
        f"### `{name}`\n\n```{{eval-rst}}\n.. automodule:: {name}\n```\n"
        for name in names
        if getattr(import_module(name), "__all__", ())
    ]


def _commands() -> list[str]:
    (commands,) = (each for each in parser()._actions if isinstance(each, _SubParsersAction))
    return [
        f"## `paretope {name}`\n\n```text\n{command.format_help()}```\n"
        for name, command in commands.choices.items()
    ]
