"""Shows the working. An `Explanation` is data; it becomes a `document`, and that any format."""
