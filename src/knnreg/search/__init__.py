"""Finds neighborhoods. `contract` says what every search returns; `planner` picks the search."""
