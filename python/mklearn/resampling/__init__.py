"""Folds, fits with rows left out, and the scores of those rows."""
