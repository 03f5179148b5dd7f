"""The built-in criteria."""
