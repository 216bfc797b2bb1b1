"""Arrays, lists and data frames become one array of numbers, with a schema that can undo that."""
