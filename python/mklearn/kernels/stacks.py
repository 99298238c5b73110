"""Stacks of ready kernel matrices, as `kernels="precomputed"` takes them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklcore.linalg import inner_products
from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import require_memory
from mklearn.inputs.matrices import (
    Axis,
    Matrices,
    as_matrices,
    match_matrices,
    read_list,
    require_finite,
    split_stack,
    stack_shape,
)


def stack_kernels(matrices: Iterable[Any]) -> NDArray[Any]:
    """Arrange D kernel matrices as the (n_rows, n_train, D) array that estimators take.

    scikit-learn's cross-validation slices this layout correctly. In memory each kernel stays in one
    piece, which is the fastest to read.

    Parameters
    ----------
    matrices : list of 2-D arrays or dataframes, or array of shape (D, n_rows, n_train)
        A list is copied once. A float32 or float64 array, or memory map, is not copied. Dataframes
        are matched by label, and put in the order of the first. The result has no labels.

    Returns
    -------
    ndarray of shape (n_rows, n_train, D)
        The X for an estimator with `kernels="precomputed"`.

    Examples
    --------
    >>> stack_kernels([np.eye(4), np.ones((4, 4))]).shape
    (4, 4, 2)
    """
    if isinstance(matrices, np.ndarray) and matrices.dtype != object:
        kernel_major = as_matrices(matrices, "matrices")
        if kernel_major.ndim != 3:
            raise ValueError(
                "stack_kernels takes a list of matrices or an array of shape (D, n_rows, n_train); "
                f"got shape {kernel_major.shape}."
            )
    else:
        given = [matrix.squared_up(strict=False) for matrix in read_list(matrices)]
        matched = [matrix.values for matrix in match_matrices(given)]
        remedy = "Pass the list itself to fit, or save the matrices in one file and map that."
        require_memory(sum(matrix.nbytes for matrix in matched), "Stacking the matrices", remedy)
        kernel_major = np.stack(matched)
    return np.moveaxis(kernel_major, 0, -1)


class StackSum:
    """The `kernel_` of a model fitted on precomputed kernels: it maps a stack to one matrix.

    It is made by `fit`. Its arguments are also its attributes.

    Parameters
    ----------
    weights : ndarray of shape (D,)
        Each kernel's learned weight times its normalising scale.
    labels : tuple of str or None, default=None
        The labels of the training rows, if the matrices were dataframes.
    """

    labels: Axis = None  # of the training rows, if the matrices were dataframes

    def __init__(self, weights: Floats, labels: Axis = None) -> None:
        self.weights, self.labels = weights, labels

    def __call__(self, stack: Any) -> Floats:
        """Return the weighted sum of the kernels in a stack.

        Parameters
        ----------
        stack : array of shape (n_rows, n_columns, D), or list of D matrices
            Dataframes whose columns are the training rows have them put in the order of `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            The learned kernel's values.
        """
        given = [matrix.squared_up(strict=False) for matrix in split_stack(stack)]
        are_training_rows = set(given[0].columns or ()) == set(self.labels or ())
        matched = match_matrices(given, self.labels if are_training_rows else None)
        matrices = [matrix.values for matrix in matched]
        return self._combine(require_finite(matrices), slice(None))

    def _combine(self, matrices: Matrices, columns: Indices | slice) -> Floats:
        if len(matrices) != len(self.weights):
            raise ValueError(
                f"Got a stack of shape {stack_shape(matrices)}, but its last axis must hold the "
                f"{len(self.weights)} kernels that were given to fit."
            )
        total = np.zeros(matrices[0][:, columns].shape)
        for j in np.flatnonzero(self.weights):
            total += np.multiply(self.weights[j], matrices[j][:, columns], dtype=np.float64)
        return total

    def expand(self, matrices: Matrices, columns: Indices, coef: Floats) -> Floats:
        """Return the sum's `columns` @ coef.T. With a first axis more, each kernel has its own."""
        if coef.ndim == 2:
            return inner_products(self._combine(matrices, columns), coef)
        return self.expand_apart(matrices, columns, coef).sum(axis=1)

    def expand_apart(self, matrices: Matrices, columns: Indices, coef: Floats) -> Floats:
        """Return each kept kernel's term of `expand`, of shape (n_rows, n_kept, n_outputs)."""
        kept = np.flatnonzero(self.weights)
        parts = np.zeros((len(matrices[0]), len(kept), coef.shape[-2]))
        for k, j in enumerate(kept):
            block = np.ascontiguousarray(matrices[j][:, columns], dtype=np.float64)
            own = coef if coef.ndim == 2 else coef[k]
            parts[:, k] = self.weights[j] * inner_products(block, own)
        return parts

    def __repr__(self) -> str:
        return f"StackSum(<{np.count_nonzero(self.weights)} of {len(self.weights)} kernels>)"
