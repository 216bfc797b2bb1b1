"""Chooses settings by validation, and judges the result on rows that had no part in choosing."""
