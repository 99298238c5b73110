"""The two forms that X takes: rows of features, or a stack of ready kernel matrices."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, check_array, check_random_state
from sklearn.utils.validation import validate_data

from mklcore.threads import call_each
from mklearn._typing import Floats, Indices
from mklearn.kernels import Kernel, KernelSum, Precomputed, StackSum, stack_kernels
from mklearn.kernels._binding import bind_kernels
from mklearn.kernels._columns import column_names
from mklearn.kernels._stacks import by_rows, require_finite, split_stack, stack_shape
from mklearn.kernels._sum import sum_of_kept
from mklearn.kernels._supplied import as_kernel
from mklearn.kernels._tiling import spans, tile_side

DIGEST_COLUMNS = 3  # of each matrix in a stack

Matrices = list[NDArray[Any]]


def is_precomputed(kernels: Any) -> bool:
    return isinstance(kernels, str) and kernels == "precomputed"


def refuse_stack(estimator: Any) -> None:
    if is_precomputed(estimator.kernels):
        raise ValueError(
            f'{type(estimator).__name__} does not take kernels="precomputed". Wrap each matrix in '
            "mklearn.kernels.Precomputed, and let X hold the row numbers."
        )


class FeatureInput:
    """Training rows on which the kernels are computed."""

    def __init__(self, estimator: Any, X: Any) -> None:
        given = None if estimator.kernels is None else _read_kernels(estimator.kernels)
        self._random_state = check_random_state(estimator.random_state)
        self._cosine = estimator.normalize == "cosine"
        if getattr(X, "ndim", 2) == 3:
            raise ValueError(
                f"X has shape {X.shape}, but must have two dimensions. For a stack of kernel "
                'matrices, set kernels="precomputed".'
            )
        self._table = X
        self.X = validate_data(estimator, X, dtype=np.float64, order="C")
        self._kernels = given or estimator._default_kernels(self.X.shape[1])

    def bind(self, rows: Indices, X: Floats, row_weights: Floats) -> list[Kernel]:
        """Return the kernels, measured on X, which holds those `rows` of `self.X`."""
        table = self._table
        members = (member for kernel in self._kernels for member in kernel._family())
        if len(rows) < len(self.X) and any(callable(member.columns) for member in members):
            table = self.take(rows)  # A function that picks columns may look at their values.
        return bind_kernels(self._kernels, table, X, row_weights, self._random_state)

    def take(self, rows: Indices) -> Any:
        """Return some rows, in the form that `predict` takes."""
        return _safe_indexing(self._table if column_names(self._table) else self.X, rows)

    def learned_kernel(self, kernels: list[Kernel], weights: Floats) -> KernelSum:
        names = column_names(self._table)
        return sum_of_kept(kernels, weights, self._cosine, self.X.shape[1], names)

    def placed_kernels(self) -> list[Kernel]:
        """Return the kernels with positions for their columns, but with nothing measured."""
        shape = (self._table, self.X.shape[1])
        resolved = (kernel._resolve(*shape) for kernel in self._kernels)
        return [kernel._replace(columns=kernel._positions(*shape)) for kernel in resolved]

    def support_vectors(self, support: Indices) -> Floats:
        return self.X[support]

    def kernels_to_keep(self, bound: list[Kernel]) -> tuple[tuple[Kernel, ...], ...]:
        """Return the kernels as the user gave them and as bound, for the generalisation bounds."""
        return tuple(self._kernels), tuple(bound)

    def digest(self) -> Floats:
        return self.X

    @staticmethod
    def read(estimator: Any, X: Any) -> Floats:
        """Check rows against those that an estimator was fitted on."""
        names, fitted = column_names(X), getattr(estimator, "feature_names_in_", None)
        if names and fitted is not None and sorted(names) == sorted(fitted):
            X = X[list(fitted)]
        return validate_data(estimator, X, dtype=np.float64, order="C", reset=False)

    @staticmethod
    def digest_of(X: Floats) -> Floats:
        """Return a table whose rows tell the objects apart."""
        return X

    @staticmethod
    def expand(estimator: Any, X: Floats, coef: Floats) -> Floats:
        """Return a fitted estimator's function on checked rows, without its intercept."""
        kernel, support = estimator.kernel_, estimator.support_vectors_
        if len(support) == 0:  # A user's function need not take an empty array.
            return np.zeros((len(X), len(estimator.intercept_)))
        side = tile_side(estimator.memory_limit)
        parts = [
            (support[own], np.ascontiguousarray(coef[..., own]))
            for own in spans(len(support), side)
        ]

        def expand_rows(rows: slice) -> Any:
            return sum(kernel._expand(X[rows], *part) for part in parts)

        return np.vstack(call_each(expand_rows, spans(len(X), side)))

    @staticmethod
    def restore(X: Floats, kept: Any) -> tuple[Floats, Sequence[Kernel], Sequence[Kernel]]:
        """Return the training rows, and the two lists of `kernels_to_keep`."""
        asked, bound = kept
        return X.copy(), asked, bound


class StackInput:
    """Training kernels as matrices. To the rest of the fit, they are `Precomputed` kernels."""

    def __init__(self, estimator: Any, X: Any) -> None:
        if estimator.normalize == "cosine":
            raise ValueError(
                'normalize="cosine" cannot be used with kernels="precomputed", because the stack '
                "given to predict lacks k(x, x) for the new rows. Normalise the matrices yourself, "
                "or wrap each in mklearn.kernels.Precomputed."
            )
        self._matrices, self._limit = split_stack(X), estimator.memory_limit
        shape = stack_shape(self._matrices)
        if shape[0] != shape[1] or shape[0] == 0:
            check_array(self._matrices[0], input_name="kernel 0")  # Name plainer faults first.
            raise ValueError(
                f"Precomputed kernels must be square in fit, in a stack of shape (n, n, D); got "
                f"{shape}. For a list of matrices or an array of shape (D, n, n), use "
                "mklearn.kernels.stack_kernels. Inside a wrapper that does not slice stacks, such "
                "as CalibratedClassifierCV, use the Precomputed kernel."
            )
        validate_data(estimator, self._matrices[0], skip_check_array=True)
        self.X = np.arange(shape[0], dtype=np.float64)[:, None]

    def bind(self, rows: Indices, X: Floats, row_weights: Floats) -> list[Kernel]:
        return _as_kernels(self._matrices)

    def take(self, rows: Indices) -> Any:
        return stack_kernels(matrix[rows] for matrix in self._matrices)

    def learned_kernel(self, kernels: list[Kernel], weights: Floats) -> StackSum:
        return StackSum(weights)

    def support_vectors(self, support: Indices) -> Floats:
        return np.empty((len(support), 0))

    def kernels_to_keep(self, bound: list[Kernel]) -> tuple[tuple[Kernel, ...], ...]:
        return ()  # They come again with X.

    def digest(self) -> Floats:
        return self.digest_of(self._matrices, self._limit)

    @staticmethod
    def read(estimator: Any, X: Any) -> Matrices:
        matrices = require_finite(split_stack(X), estimator.memory_limit)
        shape = stack_shape(matrices)
        wanted = (estimator.n_features_in_, len(estimator.kernel_weights_))
        if shape[1:] != wanted:
            raise ValueError(
                f"X has {shape[1]} features, but {type(estimator).__name__} is expecting "
                f"{wanted[0]} features as input. Precomputed kernels must have shape (n_new, "
                f"{wanted[0]}, {wanted[1]}), where the columns are the training rows and the last "
                f"axis the kernels; got {shape}. mklearn.kernels.stack_kernels builds that layout."
            )
        return matrices

    @staticmethod
    def digest_of(matrices: Matrices, memory_limit: float | None = None) -> Floats:
        # Reading every entry would cost a good part of a fit.
        columns = np.linspace(0, matrices[0].shape[1] - 1, DIGEST_COLUMNS).astype(np.intp)

        def pick(rows: Matrices) -> Floats:
            return np.hstack([matrix[:, columns] for matrix in rows], dtype=np.float64)

        return np.vstack(by_rows(pick, matrices, memory_limit))

    @staticmethod
    def expand(estimator: Any, matrices: Matrices, coef: Floats) -> Floats:
        def expand_rows(rows: list[NDArray[Any]]) -> Floats:
            return estimator.kernel_._expand(rows, estimator.support_, coef)

        return np.vstack(by_rows(expand_rows, matrices, estimator.memory_limit))

    @staticmethod
    def restore(matrices: Matrices, kept: Any) -> tuple[Floats, Sequence[Kernel], Sequence[Kernel]]:
        kernels = _as_kernels(matrices)
        return np.arange(len(matrices[0]), dtype=np.float64)[:, None], kernels, kernels


def _as_kernels(matrices: Matrices) -> list[Kernel]:
    return [
        Precomputed(matrix, columns=0, name=f"kernel {j}", view=f"kernel {j}")
        for j, matrix in enumerate(matrices)
    ]


def _read_kernels(kernels: Any) -> list[Kernel]:
    if callable(kernels):
        return [as_kernel(kernels)]
    if isinstance(kernels, str | dict) or not isinstance(kernels, Iterable):
        raise ValueError(
            'kernels must be a list of kernels or callables, "precomputed" or None; got '
            f"{kernels!r}."
        )
    read = [as_kernel(kernel) for kernel in kernels]
    if not read:
        raise ValueError("kernels is empty. Give at least one kernel, or None for the default set.")
    return read
