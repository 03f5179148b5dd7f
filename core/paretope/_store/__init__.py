"""Results in an AnnData, as plain arrays, tables and text. `docs/format.md` is the reference."""
