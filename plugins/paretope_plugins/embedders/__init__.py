"""From expression to the coordinates in which archetypes are fitted."""
