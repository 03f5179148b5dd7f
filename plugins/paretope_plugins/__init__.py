"""The built-in plugins. Each is reached through its entry point, never imported by the core."""
