"""The one table of the plugins that run unless the user names others.

Each has its provider, so that another package that offers the same name changes nothing.
"""

EMBEDDER = "paretope:pca"
INITIALIZER = "paretope:aa++"
OPTIMIZER = "paretope:active_set"
CRITERIA = ("paretope:variance_explained",)
CHARACTERIZER = "paretope:profiles"
MAPPER = "paretope:ulm"

PROFILES = "paretope:profiles"
"""Gives the archetypes × genes scores that gene sets, crosstalk and mapping start from."""
ELLIPSOIDS = "paretope:bootstrap"
"""The criterion that tells how far the archetypes move when cells are resampled."""
