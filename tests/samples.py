"""Small problems that the tests share."""

import numpy as np

from mklearn.kernels import Gaussian, Linear, Polynomial


def classification(n=60, n_classes=2, seed=0):
    """Five features, of which the first three decide the class, with noise."""
    rng = np.random.RandomState(seed)
    X = rng.randn(n, 5)
    score = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] ** 2 + 0.4 * rng.randn(n)
    return X, np.argsort(np.argsort(score)) * n_classes // n


def regression(n=60, seed=0):
    X = classification(n, seed=seed)[0]
    return X, 3 + X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * np.random.RandomState(seed + 1).randn(n)


def mixed_kernels():
    """Kernels for both kinds of store, on three views."""
    return [
        Gaussian(0.1, columns=[0, 1, 2]),
        Gaussian(1.0, columns=[0, 1, 2]),
        Linear(columns=[0, 1, 2]),
        Gaussian(0.5, columns=[1]),
        Polynomial(2, columns=[1]),
        Gaussian(0.3, columns=[3, 4]),
        Polynomial(3, gamma=0.5, columns=[3, 4]),
    ]
