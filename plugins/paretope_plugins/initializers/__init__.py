"""The built-in initializers."""
