"""Sphinx's settings. The tutorials are run, and the reference pages come from the code."""

import os
import sys
from pathlib import Path

import paretope

sys.path.insert(0, str(Path(__file__).with_name("extensions")))

project, release = "paretope", paretope.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generated"]
exclude_patterns = ["_build", "example_plugin"]
html_theme, html_title, html_show_copyright = "furo", "paretope", False

myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = nb_execution_raise_on_error = nb_merge_streams = True
nb_execution_timeout = 600
nb_output_stderr = "remove"
os.environ.pop("MPLBACKEND", None)  # the tutorials' figures go into their pages

# Tutorials read public data from the folder that this names. Without it they are shown, not run.
DATA = "PARETOPE_TEST_DATA"
if not os.environ.get(DATA):
    suppress_warnings = ["myst-nb.lexer"]  # only a kernel that has run tells its language
    tutorials = Path(__file__).with_name("tutorials").glob("*.md")
    nb_execution_excludepatterns = [
        f"tutorials/{page.name}" for page in tutorials if DATA in page.read_text(encoding="utf-8")
    ]

autodoc_default_options = {"members": True, "exclude-members": "set_fit_request, set_score_request"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "literal"
