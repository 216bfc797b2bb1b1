"""Neighbors become `comparables`: tie shares, times weights. Every statistic reads those."""
