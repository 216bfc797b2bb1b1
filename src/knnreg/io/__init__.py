"""Files. A table is read as a `sheet` of raw cells, and only then are its cells interpreted."""
