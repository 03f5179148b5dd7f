"""The public verbs. They alone write to an AnnData, and only once their work has succeeded."""
