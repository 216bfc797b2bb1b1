"""From queries to their neighbors among the training rows. `index` is the way in."""
