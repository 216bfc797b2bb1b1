"""The `knnreg` command: the only package that prints."""
