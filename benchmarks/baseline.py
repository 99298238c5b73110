"""What people do instead of learning a kernel: average them all and fit one SVM."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from mklearn.kernels import Gaussian, Kernel, Polynomial

Array = NDArray[Any]


def gram(kernel: Kernel, X: Array, Y: Array | None = None) -> Array:
    """Compute one of the families' kernels with scikit-learn alone."""
    columns = slice(None) if kernel.columns is None else kernel.columns
    X, Y = X[:, columns], None if Y is None else Y[:, columns]
    if isinstance(kernel, Gaussian):
        return rbf_kernel(X, Y, gamma=kernel.gamma)
    assert isinstance(kernel, Polynomial)
    return polynomial_kernel(X, Y, kernel.degree, kernel.gamma, kernel.coef0)


class AverageKernel:
    """A scikit-learn model on the mean of the normalised kernels, holding one at a time."""

    def __init__(self, kernels: Sequence[Kernel] | str, normalize: str, model: Any) -> None:
        self.kernels = kernels
        self.normalize = normalize
        self.model = model.set_params(kernel="precomputed")

    def fit(self, X: Array, y: Array) -> "AverageKernel":
        self.X, self.weights = X, []
        if isinstance(self.kernels, str):
            count, matrices = X.shape[2], iter(np.moveaxis(X, 2, 0))
        else:
            count, matrices = len(self.kernels), (gram(kernel, X) for kernel in self.kernels)
        mean = np.zeros((len(y), len(y)))
        for matrix in matrices:
            size = matrix.trace() / (1 if self.normalize == "unit_trace" else len(y))
            self.weights.append(1 / (size * count))
            mean += self.weights[-1] * matrix
        self.model.fit(mean, y)
        return self

    def predict(self, X: Array) -> Array:
        assert not isinstance(self.kernels, str)
        mean = np.zeros((len(X), len(self.X)))
        for kernel, weight in zip(self.kernels, self.weights, strict=True):
            mean += weight * gram(kernel, X, self.X)
        return self.model.predict(mean)
