"""The built-in coresets."""
