"""From arrays, sparse matrices, dataframes and lists of objects to `Rows`."""

import numbers
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.utils import check_array

from mklearn._typing import Floats
from mklearn.tables.table import (
    Objects,
    Rows,
    Table,
    as_rows,
    dense_numbers,
    flat_table,
    is_flat,
    numbers_of,
    objects_of,
    presence,
)


def read_rows(X: Any, *, any_objects: bool = False, one_column: bool = False) -> Rows:
    """Return X with floats in every column that holds only numbers. Their values are not checked.

    With `one_column`, a list of numbers is a column and not a mistake. With `any_objects`, so is
    whatever is no table of numbers, such as a list of sentences that are lists of words.
    """
    if isinstance(X, Table):
        return X
    if issparse(X):
        return _read_numbers(X)
    if is_frame(X):
        return _read_frame(X)
    array = _as_array(X)
    is_numeric = array.dtype.kind not in "OUS"
    if array.size == 0 or array.ndim == 0 or (is_numeric and array.ndim == 2):
        return _read_numbers(array)
    if array.ndim != 2:
        is_list = not is_numeric or (one_column if array.ndim == 1 else any_objects)
        return read_flat(X) if is_list else _read_numbers(array)
    table = _read_columns(array.astype(object).T, len(array))
    is_list = isinstance(X, list | tuple)
    return read_flat(X) if any_objects and is_list and objects_of(table) else table


def read_flat(X: Any) -> Table:
    """Return a list of objects, or a table of one column, as a flat table."""
    if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a list of objects, even for one; got {type(X).__name__}.")
    if isinstance(X, Table) or is_frame(X) or hasattr(X, "__array__"):
        X = np.asarray(X)
        X = X[:, 0] if X.ndim == 2 and X.shape[1] == 1 else X
    items = _as_objects(X)
    if len(items) == 0:
        raise ValueError("X is empty. It needs at least one row.")
    return flat_table(items)


def with_objects(X: Rows, positions: Iterable[int]) -> Rows:
    """Return a table that holds those columns as objects, even if they are numbers or missing."""
    objects = objects_of(X)
    new = [position for position in positions if position not in objects]
    if not new:
        return Table(numbers_of(X), objects) if is_flat(X) else X
    table = dense_numbers(X).copy()
    objects = objects | {position: table[:, position].astype(object) for position in new}
    table[:, new] = np.where(np.isnan(table[:, new]), np.nan, 0.0)
    return Table(table, objects)


def with_numbers(X: Rows, positions: Iterable[int]) -> Rows:
    """Return X with those columns as numbers, as numerals can be. Otherwise raise as NumPy does."""
    objects = dict(objects_of(X))
    wanted = [position for position in positions if position in objects]
    if not wanted:
        return X
    table = numbers_of(X).copy()
    for position in wanted:
        table[:, position] = _as_floats(objects.pop(position), table[:, position])
    return as_rows(table, objects)


def _as_floats(column: Objects, marks: Floats) -> Floats:
    floats, present = marks.copy(), marks == 0
    floats[present] = column[present].astype(np.float64)
    return floats


def _as_array(X: Any) -> NDArray[Any]:
    """Convert X without turning numbers into text, or looking inside arbitrary objects."""
    if not isinstance(X, list | tuple):
        return X if isinstance(X, np.ndarray) else np.asarray(X)
    if all(isinstance(item, numbers.Number) for item in X):
        return np.asarray(X)
    if not (all(map(_is_row, X)) and len(set(map(len, X))) == 1):
        return _as_objects(X)
    with suppress(ValueError):  # Its cells have different lengths.
        if (array := np.asarray(X)).dtype.kind not in "OUS":
            return array
    return np.array([_as_objects(row) for row in X])


def _read_numbers(X: Any) -> Rows:
    X = check_array(
        X, accept_sparse=True, dtype=np.float64, order="C", ensure_all_finite=False, input_name="X"
    )
    if not issparse(X):
        return np.require(X, requirements="A")
    X = X.copy()  # It is about to be sorted.
    if hasattr(X, "check_format"):
        X.check_format(full_check=True)  # SciPy's own loops trust the indices.
    X = csr_matrix(X)
    X.sum_duplicates()
    return Table(X)


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _read_frame(frame: Any) -> Rows:
    """Read pandas or polars, without importing either."""
    is_number = np.array([_holds_numbers(dtype) for dtype in frame.dtypes], dtype=bool)
    is_pandas = hasattr(frame, "iloc")
    if 0 in frame.shape or (is_pandas and is_number.all()):
        return _read_numbers(frame)
    cells = frame.iloc if is_pandas else frame
    numeric, others = np.flatnonzero(is_number).tolist(), np.flatnonzero(~is_number).tolist()
    table = np.empty(frame.shape)
    if numeric:
        block = cells[:, numeric]
        table[:, numeric] = dense_numbers(_read_numbers(block if is_pandas else block.to_numpy()))
    rest = _read_columns((_as_objects(cells[:, k].to_list()) for k in others), len(frame))
    table[:, others] = numbers_of(rest)
    return as_rows(table, {others[k]: column for k, column in objects_of(rest).items()})


def _holds_numbers(dtype: Any) -> bool:
    if hasattr(dtype, "is_numeric"):
        return bool(dtype.is_float() or dtype.is_integer())
    return dtype.kind in "biufc"


def _read_columns(columns: Iterable[Objects], n_rows: int) -> Rows:
    floats, objects = [], {}
    for position, column in enumerate(columns):
        kinds = set(map(type, column))
        if kinds <= {float, int}:
            floats.append(column.astype(np.float64))
            continue
        marks = presence(column)
        if all(
            issubclass(kind, numbers.Real | np.bool_) for kind in set(map(type, column[marks == 0]))
        ):
            floats.append(_as_floats(column, marks))
        else:
            floats.append(marks)
            objects[position] = column
    return as_rows(np.array(floats).reshape(-1, n_rows).T.copy(), objects)


def _is_row(item: Any) -> bool:
    is_array = hasattr(item, "__array__") and np.ndim(item) > 0
    return is_array or isinstance(item, list | tuple | range)


def _as_objects(items: Iterable[Any]) -> Objects:
    """Return the items as they are, where `numpy.array` would look inside them."""
    if isinstance(items, np.ndarray) and items.ndim == 1:
        return items.astype(object)
    return np.fromiter(items, dtype=object)
