"""How a model does on rows whose targets are known, and which columns it owes that to."""
