"""The `knnreg` command: the only package that prints. It imports what it needs when it needs it."""
