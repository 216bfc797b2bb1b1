"""Thin scikit-learn classes over `knnreg.model`: the only package that imports scikit-learn."""
