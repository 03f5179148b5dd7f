"""The built-in characterizers."""
