"""Approximate inference on many rows: a Nyström approximation, and local experts."""
