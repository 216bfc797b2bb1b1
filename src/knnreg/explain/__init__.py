"""The working behind a prediction, as data. `render` turns it into text and pages."""
