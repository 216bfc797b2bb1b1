"""A table becomes points, and the settings become a distance between them."""
