"""Gaussian processes: a fit is a likelihood, a form of the covariance, and a kernel."""
