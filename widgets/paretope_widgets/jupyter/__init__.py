"""Jupyter panels, on ipywidgets. Each takes an AnnData or a path, and works alone."""

from paretope.errors import import_extra

import_extra("ipywidgets", "jupyter", "The Jupyter explorer")

from paretope_widgets.jupyter.archetype import ArchetypePanel  # noqa: E402
from paretope_widgets.jupyter.explorer import Explorer, explore  # noqa: E402
from paretope_widgets.jupyter.fitting import ChooseKPanel, FitPanel  # noqa: E402
from paretope_widgets.jupyter.signals import ConditionsPanel, CrosstalkPanel  # noqa: E402
from paretope_widgets.jupyter.space import SpacePanel  # noqa: E402
from paretope_widgets.jupyter.tissue import TissuePanel  # noqa: E402

__all__ = [
    "ArchetypePanel",
    "ChooseKPanel",
    "ConditionsPanel",
    "CrosstalkPanel",
    "Explorer",
    "FitPanel",
    "SpacePanel",
    "TissuePanel",
    "explore",
]
