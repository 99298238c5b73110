"""The user's X, whatever it holds, as rows that kernels can read."""
