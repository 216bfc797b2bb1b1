"""One HTML page that works offline. Every figure is worked out and written here, as data.

The page's script only draws that data: `trust.py` has how good the model is, and `queries.py` each
prediction with its comparables.
"""
