"""`paretope view`."""

import os
import sys
from argparse import Namespace

from paretope.errors import ParetopeError, import_extra
from paretope_widgets.cli.settings import Settings
from paretope_widgets.napari.window import view


def main(options: Namespace) -> None:
    """Open the tissue in napari, and return when its window closes."""
    napari = import_extra("napari", "napari", "paretope view")
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):  # Qt would crash
        raise ParetopeError(
            "napari needs a screen, and DISPLAY is not set. pt.pl.spatial needs none."
        )
    source = options.input  # a path, unlike an AnnData, is named in the script of the clicks
    if options.reader or options.set:
        settings = Settings(options.set)
        source = settings.read(source, options.reader, lazy=True)
        settings.require_all_used()
    view(source, image=options.image, key=options.key, section=options.section)
    napari.run()
