"""Choosing the cost and the penalty by cross-validation. Internal."""
