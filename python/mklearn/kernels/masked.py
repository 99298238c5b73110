"""Kernels for which a row that lacks all their columns is the zero vector."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats
from mklearn.inputs.columns import Header
from mklearn.inputs.table import (
    Rows,
    count_missing,
    is_sparse,
    numbers_of,
    stored_values,
    take_columns,
    unpacked_part,
)
from mklearn.kernels.base import Kernel, Sample, check_size


class Masked(Kernel):
    """Another kernel, but 0 wherever either row has nothing but missing values in its columns.

    `fit` wraps every kernel in one under `missing="ignore"`, so `kernel_` takes such rows too.
    Wrap the parts yourself to compose kernels across views, as in `Masked(a) * Masked(b)`.

    Parameters
    ----------
    kernel : Kernel
        The kernel to wrap. Its columns, name and view become this one's.

    Examples
    --------
    >>> from mklearn.kernels import Gaussian
    >>> Masked(Gaussian(1.0))([[0.0], [float("nan")]])
    array([[1., 0.],
           [0., 0.]])
    """

    kernel: Kernel
    _parameters = ("kernel",)
    reads = None
    allows_missing = True

    def __init__(self, kernel: Kernel) -> None:
        if not isinstance(kernel, Kernel):
            raise ValueError(f"kernel must be from mklearn.kernels; got {kernel!r}.")
        check_size(kernel)
        vars(self).update(kernel._placement, kernel=kernel.with_changes(columns=None))

    @property
    def fills_missing(self) -> bool:  # type: ignore[override]
        return all(part.fills_missing for part in self.kernel.family() if part.reads is not None)

    @property
    def _unmasked(self) -> Kernel:
        return self.kernel.with_changes(**self._placement)

    def _parts(self) -> tuple[Kernel]:
        return (self.kernel,)

    def leaves(self, unmask: bool = True) -> Sequence[Kernel]:
        return self._unmasked.leaves() if unmask else (self,)

    def map_leaves(self, change: Callable[[Kernel], Kernel]) -> Kernel:
        return self.with_changes(kernel=self.kernel.map_leaves(change))

    def _on(self, columns: Any, **changes: object) -> "Masked":
        return Masked(self._unmasked._on(columns, **changes))

    def _resolve(self, header: Header) -> "Masked":
        return Masked(self._unmasked._resolve(header))

    def _positions(self, header: Header) -> tuple[int, ...]:
        return self._unmasked._positions(header)

    def _measure(self, sample: Sample) -> "Masked":
        if not (present := present_rows(sample.X)).all():
            sample = sample._replace(X=sample.X[present], weights=sample.weights[present])
        return self.with_changes(kernel=self.kernel._measure(sample))

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        rows, columns = present_rows(X), present_rows(Y)
        gram = np.zeros((len(X), len(Y)))
        if rows.any() and columns.any():
            left = X[rows]
            gram[np.ix_(rows, columns)] = self.kernel._gram(left, left if Y is X else Y[columns])
        return gram

    def _diagonal(self, X: Rows) -> Floats:
        rows, diagonal = present_rows(X), np.zeros(len(X))
        if rows.any():
            diagonal[rows] = self.kernel._diagonal(X[rows])
        return diagonal

    # Around a `ProfileKernel`, it stays on the compiled path: see `evaluation.Features`.

    @property
    def profiled(self) -> Any:
        return self.kernel.profiled

    def not_finite_error(self) -> ValueError:
        return self._unmasked.not_finite_error()

    def formula(self) -> str:
        return self.kernel.formula()

    def _key(self) -> tuple[object, ...]:
        return (Masked, self._unmasked._key())

    def __repr__(self) -> str:
        return f"Masked({self._unmasked!r})"


def present_rows(X: Rows) -> NDArray[np.bool_]:
    """Mark the rows that have any value."""
    if is_sparse(X):
        return count_missing(X) < X.shape[1]
    present = ~np.isnan(numbers_of(X)[:, 0])
    present[~present] = ~np.isnan(numbers_of(X)[~present]).all(axis=1)
    return present


def unmasked(kernel: Kernel) -> Any:
    return kernel._unmasked if isinstance(kernel, Masked) else kernel


def mask_all(kernels: Iterable[Kernel]) -> list[Kernel]:
    """Wrap resolved kernels, apart from those whose every part is wrapped already."""
    return [
        kernel if all(leaf.allows_missing for leaf in kernel.leaves(False)) else Masked(kernel)
        for kernel in kernels
    ]


def count_missing_rows(kernels: Sequence[Kernel], X: Rows) -> dict[Hashable, int]:
    """Return, for each view of resolved kernels, how many rows lack any of its kernels' columns."""
    column_sets: dict[Hashable, set[tuple[int, ...]]] = {kernel.view: set() for kernel in kernels}
    for kernel in kernels if np.isnan(stored_values(unpacked_part(X)[1])).any() else ():
        column_sets[kernel.view] |= {
            leaf.columns
            for leaf in kernel.leaves(False)
            if leaf.allows_missing or leaf.fills_missing
        }
    counts = {}
    for view, sets in column_sets.items():
        lacking = sum(~present_rows(take_columns(X, columns)) for columns in sets)
        counts[view] = int(np.count_nonzero(lacking))
    return counts
