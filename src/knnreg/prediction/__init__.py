"""Neighborhoods become predictions: tie shares, times weights, then a weighted mean."""
