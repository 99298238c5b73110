"""Kernels whose values come from the user: a function, or a matrix."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats, Indices, spans
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_choice, name_some
from mklearn.inputs.columns import is_one_column
from mklearn.inputs.matrices import Axis, LabelledMatrix, Matrices, as_matrices, matrix_row_keys
from mklearn.inputs.needs import Reads
from mklearn.inputs.quantities import to_floats
from mklearn.inputs.row_labels import as_texts
from mklearn.inputs.table import (
    Rows,
    Table,
    as_rows,
    column_blocks,
    column_values,
    dense_numbers,
    objects_of,
    packed_of,
    plain,
    take_columns,
)
from mklearn.kernels.base import Kernel, KernelT, Sample, Storage, with_constructor
from mklearn.kernels.requests import leaves_of

DIAGONAL_BLOCK = 64  # rows per call, when a function is asked for its diagonal only
SAMPLED_COLUMNS = 32

KernelLike: TypeAlias = Kernel | Callable[[Any, Any], Any]


def as_kernel(candidate: object) -> Kernel:
    """Return a kernel as it is, and wrap a function."""
    if isinstance(candidate, Kernel):
        return candidate
    if isinstance(candidate, type) and issubclass(candidate, Kernel):
        raise ValueError(f"Got the class {candidate.__name__}; write {candidate.__name__}(...).")
    if callable(candidate):
        return FunctionKernel(candidate)
    raise ValueError(
        "Each of kernels must be from mklearn.kernels or a callable k(X, Y); got "
        f"{type(candidate).__name__}. For ready matrices, use Precomputed(K) or "
        'kernels="precomputed". Join lists of kernels with +, and do not nest them.'
    )


@fill_docstring(Kernel)
@with_constructor
class FunctionKernel(Kernel):
    """A kernel computed by a function. A bare callable in `kernels` is wrapped in one.

    Parameters
    ----------
    function : callable
        `function(X, Y)` returns the Gram matrix of two sets of rows. It must be symmetric and
        positive semidefinite, and defined at module level if the model is pickled. Numbers come as
        2-D float arrays, or CSR matrices if X is sparse. Strings and other objects come unchanged,
        in arrays of objects: 1-D if X is a plain list or `columns` a lone name or position, and
        otherwise 2-D.
    {columns, name, view}

    Examples
    --------
    >>> from sklearn.metrics.pairwise import laplacian_kernel
    >>> FunctionKernel(laplacian_kernel, columns=[0, 1])
    FunctionKernel(laplacian_kernel, columns=[0, 1])
    """

    function: Callable[[Any, Any], Any]

    reads = Reads.ANYTHING
    is_supplied = True
    _is_flat = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"function must be a callable k(X, Y); got {self.function!r}.")
        vars(self).update(_is_flat=is_one_column(self.columns))
        super().__post_init__()

    def _on(self: KernelT, columns: Any, **changes: object) -> KernelT:
        return Kernel._on(self, columns, _is_flat=is_one_column(columns), **changes)

    def _argument(self, X: Rows) -> Any:
        """Return a copy, because other kernels read the same arrays."""
        if isinstance(X, Table) and X.objects and not X.is_flat:
            return np.asarray(X)[:, 0 if self._is_flat else slice(None)]
        return plain(X).copy()

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        check_deadline()
        left = self._argument(X)
        values = self.function(left, left if Y is X else self._argument(Y))
        gram = as_matrices(values, self.label())
        if gram.shape != (len(X), len(Y)):
            raise ValueError(
                f"{self.label()} returned shape {gram.shape} for {len(X)} and {len(Y)} rows. It "
                f"must return the whole Gram matrix, of shape {(len(X), len(Y))}."
            )
        return gram.astype(np.float64, copy=False)

    def _diagonal(self, X: Rows) -> Floats:
        blocks = (X[rows] for rows in spans(len(X), DIAGONAL_BLOCK))
        return np.concatenate([self._gram(block, block).diagonal().copy() for block in blocks])

    def _arguments(self) -> list[str]:
        return [self.formula()]

    def formula(self) -> str:
        function = getattr(self.function, "func", self.function)  # Look inside a partial.
        return str(getattr(function, "__name__", type(function).__name__))


@fill_docstring(Kernel)
class Precomputed(Kernel):
    """A ready Gram matrix over all the objects, looked up through a column that names them.

    Unlike `kernels="precomputed"`, it mixes with other kernels and works inside any wrapper, since
    X stays an ordinary table. The matrix is not copied. It is saved with a model in which it has
    weight.

    Parameters
    ----------
    K : array or dataframe of shape (n_objects, n_objects)
        Symmetric and positive semidefinite. It covers the training rows and all later ones. A
        dataframe's columns are matched to its rows by label, and several that share a column of X
        are put in the order of the first.
    columns : column selector, default=None
        The one column of X that holds labels or row numbers of K. None requires that X has no
        other but covariates.
    lookup : "auto", "label" or "position", default="auto"
        What that column holds. "auto" is labels if K is a dataframe that has any of its values as
        a label, and otherwise positions. Integers that could be either are refused.
    {name, view}

    Examples
    --------
    >>> Precomputed([[2.0, 1.0], [1.0, 3.0]])([[1]], [[0], [1]])
    array([[1., 3.]])
    """

    K: NDArray[Any]
    labels: Axis = None  # of its rows and columns, if it came as a dataframe
    lookup = "position"
    _parameters = ("K", "lookup")
    storage = Storage.MATRIX
    is_supplied = True

    def __init__(
        self,
        K: Any,
        *,
        columns: Any = None,
        lookup: str = "auto",
        name: str | None = None,
        view: Hashable = None,
    ) -> None:
        check_choice("lookup", lookup, ("auto", "label", "position"))
        _, matrix, _, labels = LabelledMatrix.read(K, "K").squared_up()
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"K must be one square matrix over all the objects; got shape {matrix.shape}."
            )
        super().__init__(columns=columns, name=name, view=view)
        if labels is None and lookup == "label":
            raise ValueError('lookup="label" needs a K that is a dataframe with labelled rows.')
        vars(self).update(K=matrix, labels=labels, lookup=lookup if labels else "position")

    @property
    def reads(self) -> Reads:  # type: ignore[override]
        return Reads.NUMBERS if self.lookup == "position" else Reads.STRINGS

    def _measure(self, sample: Sample) -> "Precomputed":
        return self.with_changes(lookup=self._lookup_for(sample.X))

    def _lookup_for(self, X: Rows) -> str:
        """Say whether a column holds labels or positions, or raise if that is not clear."""
        if self.lookup != "auto" or not self.labels:
            return self.lookup
        given = set(as_texts(column_values(X, 0)))
        numbering = tuple(map(str, range(len(self.labels))))
        are_positions, labelled = given.issubset(numbering), given.intersection(self.labels)
        if are_positions and labelled and numbering != self.labels:
            raise ValueError(
                f"The column of {self.label()} could hold labels or positions: "
                f"{(first := min(labelled))} is the label of row {self.labels.index(first)} of K. "
                'Say which, with lookup="label" or lookup="position".'
            )
        return "position" if are_positions else "label"

    def check_row_labels(self, X: Rows, row_labels: Any) -> None:
        """Raise if X's own index names objects of K, and its row numbers point at other ones."""
        if self.labels is None or row_labels is None or row_labels.dtype.kind in "iu":
            return
        if self._lookup_for(take_columns(X, self.columns)) == "label":
            return
        given, found = as_texts(row_labels), [self.labels[k] for k in self.row_numbers(X).tolist()]
        if set(given) <= set(self.labels) and list(given) != found:
            row = next(k for k, label in enumerate(given) if label != found[k])
            raise ValueError(
                f"Row {row} of X is labelled {given[row]!r}, but its row number points at "
                f"{found[row]!r} in {self.label()}. Take the numbers from the matrix, as "
                "K.index.get_indexer(X.index) does for the first matrix; or pass arrays."
            )

    def in_order(self, labels: Axis) -> "Precomputed":
        """Return the kernel with its objects in the order of `labels`."""
        matrix = LabelledMatrix(f"of {self.label()}", self.K, self.labels, self.labels)
        return self.with_changes(K=matrix.ordered(labels, labels).values, labels=labels)

    def without_matrix(self) -> "Precomputed":
        """Return what a saved model keeps of a kernel that has no weight."""
        return self.with_changes(K=np.empty((0, 0)), labels=None)

    def row_numbers(self, X: Rows) -> Indices:
        """Return the row of K for each of some rows that have all the columns of X."""
        return self._row_numbers(take_columns(X, self.columns))

    def _row_numbers(self, X: Rows) -> Indices:
        if X.shape[1] != 1:
            raise ValueError(
                f"{self.label()} reads one column of labels or row numbers, but was given "
                f"{X.shape[1]} columns. Say which one with columns=."
            )
        if len(self.K) == 0:
            raise ValueError(
                f"{self.label()} has no matrix: a saved model leaves out those without weight. "
                "Give the kernels again, with set_params(kernels=...)."
            )
        if self._lookup_for(X) == "label":
            return self._find(as_texts(column_values(X, 0)))
        numbers = to_floats(objects_of(X)[0]) if objects_of(X) else dense_numbers(X)[:, 0]
        invalid = (numbers != np.floor(numbers)) | (numbers < 0) | (numbers >= len(self.K))
        if invalid.any():
            raise ValueError(
                f"{self.label()} needs whole row numbers from 0 to {len(self.K) - 1} in its "
                f"column; got {numbers[invalid][0]:g}. Keep that column out of any scaler."
            )
        return numbers.astype(np.intp)

    def _find(self, given: tuple[str, ...]) -> Indices:
        labels = self.labels or ()
        place_of = dict(zip(labels, range(len(labels)), strict=True))
        if absent := [label for label in given if label not in place_of]:
            raise ValueError(
                f"{self.label()} has no row labelled {absent[0]!r}. Its labels are "
                f"{name_some(list(labels))}: spell them alike, and keep them out of any scaler."
            )
        if len(place_of) < len(labels):
            raise ValueError(f"{self.label()} has labels that repeat. Give each object its own.")
        return np.array([place_of[label] for label in given], np.intp)

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        block = self.K[np.ix_(self._row_numbers(X), self._row_numbers(Y))]
        return block.astype(np.float64, copy=False)

    def _diagonal(self, X: Rows) -> Floats:
        return self.K.diagonal()[self._row_numbers(X)].astype(np.float64, copy=False)

    def _arguments(self) -> list[str]:
        return [f"<{len(self.K)} x {len(self.K)} matrix>"]

    def formula(self) -> str:
        return "Precomputed"


def is_ready(kernel: Kernel) -> bool:
    """Say whether a kernel reads a ready matrix, so that its columns only name the rows."""
    return any(isinstance(part, Precomputed) for part in kernel.family())


def stack_as_kernels(matrices: Matrices) -> tuple[list[Kernel], Floats]:
    """Return a stack's matrices as `Precomputed` kernels, and the row numbers that they read."""
    kernels: list[Kernel] = [
        Precomputed(matrix, columns=0, name=f"kernel {j}", view=f"kernel {j}")
        for j, matrix in enumerate(matrices)
    ]
    return kernels, np.arange(len(matrices[0]), dtype=np.float64)[:, None]


def with_matched_matrices(kernels: list[Kernel]) -> list[Kernel]:
    """Put labelled matrices that share a column of row numbers in the order of the first."""
    labels_of: dict[tuple[int, ...], tuple[str, ...]] = {}
    matched: dict[int, tuple[str, ...]] = {}
    for leaf in leaves_of(kernels):
        if isinstance(leaf, Precomputed) and leaf.labels is not None:
            first = labels_of.setdefault(leaf.columns, leaf.labels)
            if first != leaf.labels:
                matched[id(leaf.K)] = first

    def match(leaf: Kernel) -> Kernel:
        is_due = isinstance(leaf, Precomputed) and id(leaf.K) in matched
        return leaf.in_order(matched[id(leaf.K)]) if is_due else leaf  # type: ignore[attr-defined]

    return [kernel.map_leaves(match) for kernel in kernels] if matched else kernels


def as_kernels_see(
    kernels: Sequence[Kernel], X: Rows, memory_limit: float | None, more: Iterable[int] = ()
) -> tuple[Rows, list[int]]:
    """Return the columns that resolved kernels read, and `more`; and the places of categories.

    A `Precomputed` kernel gives mixtures of its matrix's rows, in place of their names in X.
    """
    mixtures, columns, codes = list[Floats](), set(more), set[int]()
    for leaf in leaves_of(kernels):
        if isinstance(leaf, Precomputed):
            # Reading every matrix whole would cost a good part of a fit.
            matrix = leaf.K[:, :SAMPLED_COLUMNS] if mixtures else leaf.K
            mixtures.append(matrix_row_keys([matrix], memory_limit)[leaf.row_numbers(X)])
        else:
            for positions, reads in leaf.column_reads():
                (codes if reads == Reads.CATEGORIES else columns).update(positions)
    if packed := packed_of(X):  # So many small integers are told apart by a few mixtures too.
        wide = np.setdiff1d(list(columns - codes), packed.places).astype(np.intp)
        random, columns = np.random.default_rng(0), columns - set(wide.tolist())
        blocks = column_blocks(take_columns(X, wide), dtype=np.float32)
        parts = (
            own @ random.choice([-1, 1], (own.shape[1], 32)).astype(own.dtype) for own in blocks
        )
        mixtures.append(sum(parts, np.zeros((len(X), 32))))
    chosen = sorted(columns | codes)
    rows = X if len(chosen) == X.shape[1] else take_columns(X, np.array(chosen, np.intp))
    if mixtures:
        rows = as_rows(np.hstack([dense_numbers(rows), *mixtures]), objects_of(rows))
    return rows, [k for k, column in enumerate(chosen) if column not in columns]
