"""Steps as a script, which repeats them and changes no file that exists."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from paretope_widgets.interactive.calls import Step, Variable

_NEW_FOLDER = [
    "# Each run writes to a new folder.",
    'out = Path(mkdtemp(prefix="repeat_", dir="."))',
    'print(f"Writing to {out}")',
]


def as_script(steps: Sequence[Step], given: Sequence[str]) -> str:
    """Return the script. `given` names the variables that were never read from a file."""
    imports, setup, lines, written = [], [], [], list[str]()
    for each in steps:
        if each.call.function == "save":
            lines.append(f"# This would change its file: {each}")
        elif each.writes_file:
            subject, path = each.call.arguments
            name = Path(path).name
            written.append(f"{len(written)}_{name}" if name in written else name)
            place = Variable(f"out / {written[-1]!r}")
            lines.append(repr(replace(each.call, arguments=(subject, place))))
        else:
            lines.append(str(each))
    if given:
        imports.append("from argparse import ArgumentParser")
        setup.append(_parameters(given))
    if written:
        imports += ["from pathlib import Path", "from tempfile import mkdtemp"]
        setup.append(_NEW_FOLDER)
    blocks = [imports, ["import paretope as pt"], *setup, lines]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _parameters(given: Sequence[str]) -> list[str]:
    return [
        f"# Define {' and '.join(given)} as first shown, or pass files on the command line.",
        f"if {' or '.join(f'{name!r} not in globals()' for name in given)}:",
        "    parser = ArgumentParser()",
        *(f"    parser.add_argument({name!r}, help='a file of the AnnData')" for name in given),
        *(f"    {name} = pt.read(parser.parse_args().{name}, lazy=True)" for name in given),
    ]
