"""What kernels ask of a table, and reading the arguments of one that is called by itself."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mklearn.inputs.arrays import as_objects, read_array
from mklearn.inputs.categories import known_categories, respell
from mklearn.inputs.columns import plain_labels
from mklearn.inputs.kinds import Request
from mklearn.inputs.needs import IMPUTE_OR_IGNORE, Need, Reads
from mklearn.inputs.row_labels import row_labels_of
from mklearn.inputs.schema import Schema
from mklearn.inputs.source import Source, open_list, open_source
from mklearn.inputs.table import (
    Rows,
    is_flat,
    is_sparse,
    objects_of,
    stored_like,
    take_columns,
    with_objects,
)

OTHER_KERNELS = (
    "Give each kernel its columns=: Delta takes categories, and Spectrum and WeightedDegree take "
    "sequences. mklearn.kernels.propose_kernels(X) does that from a dataframe's types."
)
ENCODE = "Encode it first, or use an estimator that takes kernels, such as MKLClassifier."


def leaves_of(kernels: Iterable[Any], unmask: bool = True) -> list[Any]:
    """Return the plain kernels in some resolved ones, as `Kernel.leaves` gives them."""
    return [leaf for kernel in kernels for leaf in kernel.leaves(unmask)]


def open_for(kernels: Sequence[Any], X: Any, packs: bool = False) -> Source:
    """Open X, as a plain list of objects if it can be one and `kernels` can take one."""
    one_column = any_objects = True
    for member in (member for kernel in kernels for member in kernel.family()):
        any_objects &= member.reads in (None, Reads.ANYTHING) and member.columns is None
        if member.reads == Reads.NUMBERS:
            one_column = False
            break
    return open_source(X, any_objects=any_objects, one_column=one_column, packs=packs)


def request_of(
    kernels: Sequence[Any], n_columns: int, not_present: str, reader: str | None = None
) -> Request:
    """Return the request of resolved kernels. `reader` speaks for ones that the user never gave."""
    first: dict[tuple[tuple[int, ...], bool, bool], Any] = {}
    leaves = leaves_of(kernels, unmask=False)
    for leaf in leaves:
        key = leaf.columns, leaf.allows_missing, leaf.fills_missing
        if key not in first or (leaf.reads == Reads.NUMBERS != first[key].reads):
            first[key] = leaf
    reads = np.zeros(n_columns, dtype=np.uint8)
    for columns, kind in {pair for leaf in leaves_of(leaves) for pair in leaf.column_reads()}:
        reads[list(columns)] |= np.uint8(kind)
    needs = tuple(
        Need(columns, reader or leaf.label(), *tolerance)
        for (columns, *tolerance), leaf in first.items()
    )
    return Request(reads, needs, ENCODE if reader else OTHER_KERNELS, not_present)


def is_one_row(kernel: Any, x: Any) -> bool:
    """Say whether an argument is a single row, as scikit-learn's `pairwise_kernels` passes them."""
    if isinstance(x, str):
        return True
    if issparse(x):  # Its rows keep both their axes.
        return x.shape[0] == 1
    if isinstance(x, list | tuple):
        x = as_objects(x) if all(np.isscalar(item) for item in x) else None
    return getattr(x, "ndim", None) == 1 and kernel._reads_as_one_row(x)


def open_row(x: Any) -> Source:
    """Open a single row as a table."""
    if isinstance(x, str):
        return open_list([x])
    if issparse(x):
        return Source(x, read_array(x))
    index = row_labels_of(x)  # A row of a dataframe is indexed by its columns.
    is_labelled = index is not None and list(index) != list(range(len(index)))
    row = as_objects(x) if isinstance(x, list | tuple) else np.asarray(x)
    return Source(row[None], read_array(row[None]), plain_labels(index) if is_labelled else None)


def open_pair(kernel: Any, X: Any, Y: Any) -> tuple[Source, Source]:
    """Open two tables; or two plain lists, if either is one."""
    right = open_for([kernel], Y)
    if Y is X:
        return right, right
    left = open_list(X) if right.is_flat else open_for([kernel], X)
    return left, open_list(Y) if left.is_flat else right


def read_pair(kernel: Any, X: Source, Y: Source) -> tuple[Any, Rows, Rows]:
    """Return a kernel with its parts resolved, and its own columns of X and of Y, held alike."""
    resolved = _resolved(kernel, Y)
    right = _own_columns(resolved, Y)
    if Y is X:
        return resolved, right, right
    if X.labels and Y.labels and X.labels != Y.labels and set(X.labels) == set(Y.labels):
        moved = X.header().find(Y.labels[k] for k in resolved.columns)
        left = _own_columns(resolved.with_changes(columns=moved), X)
    else:
        left = _own_columns(_resolved(kernel, X), X)
    if left.shape[1] != right.shape[1]:
        raise ValueError(f"X has {left.shape[1]} columns, but Y has {right.shape[1]}.")
    if is_sparse(left) or is_sparse(right):
        sparse = left if is_sparse(left) else right
        return resolved, stored_like(left, sparse), stored_like(right, sparse)
    compact = resolved.with_changes(columns=tuple(range(right.shape[1])))
    reads = request_of([compact], right.shape[1], "").reads
    if categorical := np.flatnonzero(reads == Reads.CATEGORIES).tolist():
        known, header = known_categories(right, categorical), Y.header()
        left = respell(left, categorical, known, lambda k: header.label(resolved.columns[k]))
    if is_flat(left):
        return resolved, left, right
    positions = objects_of(left).keys() | objects_of(right).keys()
    return resolved, with_objects(left, positions), with_objects(right, positions)


def _resolved(kernel: Any, source: Source) -> Any:
    resolved = kernel._resolve(header := source.header())
    return resolved.with_changes(columns=resolved._positions(header))


def _own_columns(resolved: Any, source: Source) -> Rows:
    request = request_of([resolved], source.shape[1], IMPUTE_OR_IGNORE)
    _, rows = Schema.learn("The kernel", source, request, counts_ticks=resolved.counts_ticks)
    return take_columns(rows, resolved.columns)
