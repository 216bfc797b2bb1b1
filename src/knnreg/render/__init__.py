"""The working, and what tuning found, become a `document`, and that any format."""
