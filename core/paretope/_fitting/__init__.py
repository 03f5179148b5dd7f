"""From cells to a checked model: coreset, initializer, optimizer, usages."""
