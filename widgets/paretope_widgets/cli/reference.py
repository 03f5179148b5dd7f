"""`paretope reference`."""

from argparse import Namespace

import paretope as pt
from paretope.errors import InputError
from paretope_widgets.cli.output import say


def main(options: Namespace) -> None:
    """Save a stored fit as a reference."""
    if options.out.exists() and not options.overwrite:
        raise InputError(f"{options.out} exists. Choose another name, or pass --overwrite.")
    adata = pt.read(options.input, lazy="auto")
    saved = pt.save_reference(adata, options.out, key=options.key, overwrite=options.overwrite)
    say(f"Saved {options.out}: {saved}.")
