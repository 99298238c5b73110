"""The linear mixed model in plain NumPy, with explicit inverses."""

import numpy as np
from scipy.optimize import minimize


def covariance(grams, variances, precision=1.0):
    noise = variances[-1] * np.eye(len(grams[0])) / precision
    return np.tensordot(variances[:-1], grams, 1) + noise


def projector(V, Z):
    inverse = np.linalg.inv(V)
    return inverse - inverse @ Z @ np.linalg.solve(Z.T @ inverse @ Z, Z.T @ inverse)


def log_evidence(V, Z, y):
    sizes = np.linalg.slogdet(V)[1] + np.linalg.slogdet(Z.T @ np.linalg.solve(V, Z))[1]
    return -(y @ projector(V, Z) @ y + sizes + (len(y) - Z.shape[1]) * np.log(2 * np.pi)) / 2


def best_variances(grams, Z, y, precision=1.0):
    """Maximise the evidence with a general optimiser, which differentiates numerically."""

    def loss(roots):
        return -log_evidence(covariance(grams, roots**2, precision), Z, y)

    return minimize(loss, np.ones(len(grams) + 1), jac="3-point", tol=1e-9).x ** 2


def information(grams, variances, Z, y, precision=1.0):
    P = projector(covariance(grams, variances, precision), Z)
    images = np.array([*grams, np.eye(len(y)) / precision]) @ (P @ y)
    return images @ P @ images.T / 2


def kriging(V, Z, y, across, own, Z_new):
    """Return the best linear unbiased predictions and their errors' deviations."""
    system = np.block([[V, Z], [Z.T, np.zeros((Z.shape[1],) * 2)]])
    right = np.hstack([across, Z_new]).T
    solved = np.linalg.solve(system, right)
    return y @ solved[: len(y)], np.sqrt(own - (solved * right).sum(axis=0))
