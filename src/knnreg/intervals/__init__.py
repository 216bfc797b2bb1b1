"""Prediction intervals: `widths` from a query's comparables, made `conformal` by held-out rows."""
