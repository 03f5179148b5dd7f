"""The `paretope` command. A command's module is imported only when it runs, so help is instant."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

from paretope.errors import ParetopeError
from paretope_widgets.cli.options import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console need not have every character
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser().parse_args(argv)
    try:
        return int(import_module(f"{__name__}.{options.command}").main(options) or 0)
    except (ParetopeError, OSError, MemoryError) as error:
        print(f"paretope: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("paretope: interrupted", file=sys.stderr)
        return 130
