"""Read-only, block-wise access to embeddings and expression, and the file readers."""
