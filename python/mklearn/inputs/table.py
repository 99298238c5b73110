"""Rows that are more than a dense array of numbers, and what can be done with either kind."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_matrix, csr_matrix, hstack, issparse, vstack

from mklearn.common.arrays import Floats, Indices, Mask, spans
from mklearn.inputs.packed import BLOCK_ENTRIES, LEAST_PACKED, Packed

Objects: TypeAlias = NDArray[np.object_]

FEW_COLUMNS = 0.1  # Below this share of them, a sparse matrix is read column by column.


class Table:
    """Rows whose columns hold both numbers and other objects, such as categories or strings.

    It is the type of ``support_vectors_`` for a model that was fitted on such columns. Every
    kernel takes one in place of X, and ``numpy.asarray`` turns it into a 2-D array of objects.
    Indexing it by a slice, a list or a mask of rows gives another table. Indexing it by one
    integer, or by rows and columns, works as on that array.

    Parameters
    ----------
    numbers : ndarray or sparse matrix of shape (n_rows, n_columns)
        The numeric columns, as float64, with NaN for a missing value. A column of objects has NaN
        here where its value is missing, and 0 elsewhere. A sparse matrix is in CSR format.
    objects : dict, default=None
        From the position of each column of objects to its values: an array of shape (n_rows,),
        with None for a missing value.
    is_flat : bool, default=False
        Whether X was a plain list of objects, which counts as one column.

    Attributes
    ----------
    numbers : ndarray or sparse matrix of shape (n_rows, n_columns)
        The numeric columns, and the marks of missing objects.
    objects : dict
        The columns of objects by position. It is empty if there are none.
    is_flat : bool
        Whether X was a plain list of objects.
    shape : tuple of int
        ``(n_rows, n_columns)``.
    ndim : int
        Always 2.
    """

    ndim = 2
    _packed: tuple[Any, ...] = ()  # the fields of a `Packed`, in place of `numbers`

    def __init__(
        self, numbers: Any, objects: Mapping[int, Objects] | None = None, is_flat: bool = False
    ) -> None:
        self.objects, self.is_flat = dict(objects or {}), is_flat
        if isinstance(numbers, Packed):
            self._packed = tuple(numbers)
        else:
            self.numbers = numbers

    def __getattr__(self, name: str) -> Any:
        """Packed numbers become floats for whatever cannot read them in blocks."""
        if name == "numbers" and (packed := packed_of(self)):
            return packed.floats()
        raise AttributeError(f"'Table' object has no attribute {name!r}")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return (self._packed[0] if self._packed else self.numbers).shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple):
            return np.asarray(self[rows[0]])[(..., *rows[1:])]
        if isinstance(rows, int | np.integer):
            return np.asarray(self[[rows]])[0]
        objects = {position: column[rows] for position, column in self.objects.items()}
        packed = packed_of(self)
        numbers = packed.take_rows(rows) if packed else self.numbers[rows]
        return Table(numbers, objects, self.is_flat)

    def __iter__(self) -> Iterator[Objects]:
        return iter(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        values = dense_numbers(self).astype(object)
        for position, column in self.objects.items():
            values[:, position] = column
        return values.astype(dtype or object, copy=False)

    def copy(self) -> "Table":
        """Copy the table's arrays, but not the objects in them.

        Returns
        -------
        Table
            A table with the same rows.
        """
        return self[np.arange(len(self))]

    @cached_property
    def _by_columns(self) -> csc_matrix:
        return self.numbers.tocsc()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_by_columns"}

    def __repr__(self) -> str:
        return f"Table(<{len(self)} rows, {self.shape[1]} columns, {len(self.objects)} of objects>)"


Rows: TypeAlias = Floats | Table


def numbers_of(X: Rows) -> Any:
    return X.numbers if isinstance(X, Table) else X


def objects_of(X: Rows) -> dict[int, Objects]:
    return X.objects if isinstance(X, Table) else {}


def is_sparse(X: Rows) -> bool:
    return isinstance(X, Table) and not X._packed and issparse(X.numbers)


def packed_of(X: Rows) -> Packed | None:
    return Packed(*X._packed) if isinstance(X, Table) and X._packed else None


def unpacked_part(X: Rows) -> tuple[Indices, Rows]:
    """Return the positions and the values of the columns that could hold a missing value."""
    if packed := packed_of(X):
        return packed.places, packed.others
    return np.arange(X.shape[1]), X


def column_blocks(X: Rows, most: int | None = None, dtype: Any = np.float64) -> Iterator[Floats]:
    """Yield the numbers as dense floats, a few columns at a time, and no more than `most`."""
    packed, everything = packed_of(X), np.arange(X.shape[1])
    width = max(BLOCK_ENTRIES // max(len(X), 1), 64)
    for part in spans(X.shape[1], min(width, most or width)):
        if packed:
            yield packed.take_columns(everything[part]).floats(dtype)
        else:
            block = numbers_of(X)[:, part]
            yield np.ascontiguousarray(block.toarray() if is_sparse(X) else block, dtype)


def is_flat(X: Rows) -> bool:
    return isinstance(X, Table) and X.is_flat


def dense_numbers(X: Rows) -> Floats:
    return numbers_of(X).toarray() if is_sparse(X) else numbers_of(X)


def stored_values(X: Rows) -> Floats:
    """Return the numbers, less the zeros that a sparse matrix leaves out."""
    return numbers_of(X).data if is_sparse(X) else numbers_of(X)


def with_values(X: Rows, values: Any) -> Any:
    """Return the numbers with `values` in place of their `stored_values`."""
    if not is_sparse(X):
        return values
    return csr_matrix((values, numbers_of(X).indices, numbers_of(X).indptr), X.shape)


def row_sums(X: Rows, values: Any) -> Floats:
    """Add up, for each row, an entrywise function of the `stored_values` that is 0 at 0."""
    if not is_sparse(X):
        return np.asarray(values.sum(axis=1), dtype=np.float64)
    rows = np.repeat(np.arange(len(X)), np.diff(numbers_of(X).indptr))
    return np.bincount(rows, values, len(X)).astype(np.float64)


def column_counts(X: Rows, marks: Mask) -> Indices:
    """Count, for each column, the `stored_values` that are marked."""
    return np.ravel(with_values(X, marks).sum(axis=0))


def count_missing(X: Rows) -> Floats:
    """Count each row's missing cells."""
    return row_sums(X, np.isnan(stored_values(X)))


def incomplete_rows(X: Rows, positions: Indices) -> Mask:
    """Mark the rows that lack a cell in any of those columns."""
    if packed := packed_of(X):
        return count_missing(packed.others[:, np.isin(packed.places, positions)]) > 0
    if is_sparse(X):
        return count_missing(take_columns(X, positions)) > 0
    return np.asarray(np.isnan(numbers_of(X))[:, positions].any(axis=1))


def as_rows(numbers: Any, objects: Mapping[int, Objects], flat: bool = False) -> Rows:
    """Return a `Table`, or just the array `numbers` if it is dense and there are no objects."""
    is_array = isinstance(numbers, np.ndarray) and not objects
    return numbers if is_array else Table(numbers, objects, flat)


def take_columns(X: Rows, positions: tuple[int, ...] | Indices) -> Any:
    """Return some columns as rows of their own. Dense numbers come as a C-ordered copy."""
    if not isinstance(X, Table):
        return X.take(positions, axis=1)
    wanted = np.asarray(positions)
    if not is_sparse(X):
        objects = {k: X.objects[own] for k, own in enumerate(wanted.tolist()) if own in X.objects}
        if packed := packed_of(X):
            packed = packed.take_columns(wanted.astype(np.intp))
            is_wide = len(wanted) - len(packed.places) >= LEAST_PACKED
            return as_rows(packed if is_wide else packed.floats(), objects)
        return as_rows(X.numbers.take(wanted, axis=1), objects, X.is_flat)
    if len(wanted) == X.shape[1] and np.array_equal(wanted, np.arange(len(wanted))):
        return X
    source = X._by_columns if len(wanted) < FEW_COLUMNS * X.shape[1] else X.numbers
    return Table(source[:, wanted].tocsr().sorted_indices())


def widen(X: Rows, places: Indices, n_columns: int) -> Rows:
    """Return rows of `n_columns`, with those of X at `places` and the others blank."""
    if n_columns == len(places) and np.array_equal(places, np.arange(n_columns)):
        return X
    if is_sparse(X):
        entries = numbers_of(X)
        arrays = entries.data.copy(), places[entries.indices], entries.indptr
        return Table(csr_matrix(arrays, (len(X), n_columns)).sorted_indices())
    numbers: Any
    if packed := packed_of(X):
        codes = np.zeros((len(X), n_columns), packed.codes.dtype)
        order = places[packed.places].argsort()
        codes[:, places] = packed.codes
        numbers = Packed(codes, places[packed.places][order], packed.others[:, order])
    else:
        numbers = np.full((len(X), n_columns), np.nan)
        numbers[:, places] = numbers_of(X)
    return as_rows(numbers, {int(places[k]): column for k, column in objects_of(X).items()})


def with_last_column(X: Rows, values: NDArray[Any]) -> Rows:
    """Return X with one more column of numbers."""
    if packed_of(X):
        wider = widen(X, np.arange(X.shape[1]), X.shape[1] + 1)
        return with_columns(wider, {X.shape[1]: values.astype(np.float64)})
    parts = [numbers_of(X), 1.0 * values[:, None]]
    numbers = hstack(parts, format="csr") if is_sparse(X) else np.hstack(parts)
    return as_rows(numbers, objects_of(X), is_flat(X))


def with_columns(X: Rows, columns: Mapping[int, NDArray[Any]]) -> Rows:
    """Return X with some columns replaced by floats or by objects.

    A column of objects must be missing in the same rows as the column that it replaces.
    """
    if not columns:
        return X
    packed, objects = packed_of(X), dict(objects_of(X))
    places = np.union1d(packed.places, list(columns)) if packed else np.arange(X.shape[1])
    numbers = packed.take_columns(places).floats() if packed else dense_numbers(X).copy()
    for position, column in columns.items():
        own = numbers[:, places.searchsorted(position)]
        if column.dtype == np.float64:
            own[:] = column
            objects.pop(position, None)
        else:
            own[~np.isnan(own)] = 0.0
            objects[position] = column
    if packed:
        return Table(Packed(packed.codes, places, numbers), objects)
    return as_rows(numbers, objects, is_flat(X))


def with_columns_from(X: Rows, other: Rows, positions: Collection[int]) -> Rows:
    """Return X with some columns of `other`, which has the same shape and storage.

    No cell becomes or stops being missing, since a kernel may need all of its columns or none.
    """
    is_replaced = np.isin(np.arange(X.shape[1]), list(positions))
    if is_sparse(X):
        # Times 0, a missing cell of X stays missing.
        kept = stored_values(X) * ~is_replaced[numbers_of(X).indices]
        taken = np.nan_to_num(stored_values(other)) * is_replaced[numbers_of(other).indices]
        return Table(with_values(X, kept) + with_values(other, taken))
    moves = is_replaced & ~(np.isnan(numbers_of(X)) | np.isnan(numbers_of(other)))
    objects = {
        k: np.where(moves[:, k], objects_of(other)[k], own) for k, own in objects_of(X).items()
    }
    return as_rows(np.where(moves, numbers_of(other), numbers_of(X)), objects, is_flat(X))


def column_numbers(X: Rows, position: int) -> Floats:
    """Return one column as floats. One of objects has NaN if missing, and otherwise 0."""
    return dense_numbers(take_columns(X, (position,)))[:, 0]


def column_values(X: Rows, position: int) -> Objects:
    """Return one column as Python objects, whatever it holds."""
    if position in objects_of(X):
        return objects_of(X)[position]
    values = column_numbers(X, position)
    return with_nones(values.astype(object), np.isnan(values))


def with_objects(X: Rows, positions: Iterable[int]) -> Rows:
    """Return a table that holds those columns as objects, even if they are numbers or missing."""
    objects = objects_of(X)
    new = [position for position in positions if position not in objects]
    if not new:
        return Table(numbers_of(X), objects) if is_flat(X) else X
    return with_columns(X, {position: column_values(X, position) for position in new})


def join_rows(*parts: Rows) -> Rows:
    """Return sets of rows one below another, stored as the first is."""
    if not is_flat(parts[0]):
        positions = {position for part in parts for position in objects_of(part)}
        parts = tuple(with_objects(part, sorted(positions)) for part in parts)
    top = parts[0]
    numbers = [numbers_of(stored_like(part, top)) for part in parts]
    objects = {k: np.concatenate([objects_of(part)[k] for part in parts]) for k in objects_of(top)}
    joined = vstack(numbers, format="csr") if is_sparse(top) else np.vstack(numbers)
    return as_rows(joined, objects, is_flat(top))


def stored_like(X: Rows, other: Rows) -> Rows:
    """Return X as sparse or dense as `other` is."""
    if is_sparse(X) == is_sparse(other) or objects_of(X):
        return X
    return dense_numbers(X) if is_sparse(X) else to_sparse(X)


def to_sparse(X: Rows) -> Rows:
    return X if is_sparse(X) else Table(csr_matrix(X))


def plain(X: Rows) -> Any:
    """Return rows in the form that users know them by: an array or a sparse matrix if possible."""
    if not isinstance(X, Table):
        return X
    if packed := packed_of(X):
        return X if len(packed.places) else packed.codes
    return X.objects[0] if X.is_flat else X if X.objects else X.numbers


def from_plain(X: Any) -> Rows:
    """Return an array, a sparse matrix or a 1-D array of objects as `Rows`."""
    if issparse(X):
        return Table(X)
    return flat_table(X) if X.ndim == 1 else X


def flat_table(items: Objects) -> Table:
    """Return a list of objects as a table of one column."""
    marks = presence(items)
    return Table(marks[:, None], {0: with_nones(items, marks)}, is_flat=True)


def presence(column: Objects) -> Floats:
    """Return a column's entries in `Table.numbers`: NaN for a missing value, and otherwise 0."""
    if set(map(type, column)) <= {str}:
        return np.zeros(len(column))
    return np.array([np.nan if _is_missing(value) else 0.0 for value in column], np.float64)


def with_nones(column: Objects, marks: NDArray[Any]) -> Objects:
    """Return a copy with None for every kind of missing value, which any format can save."""
    column = column.copy()
    column[marks != 0] = None
    return column


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64 | Decimal):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")
