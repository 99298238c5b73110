"""From arrays, sparse matrices and lists of objects to `Rows`."""

import numbers
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.utils import check_array

from mklearn.common.arrays import Floats
from mklearn.inputs.table import Objects, Rows, Table, as_rows, flat_table, presence, with_nones

NUMBER_TYPES = (numbers.Real, np.bool_, Decimal)
OBJECT_KINDS = "OUST"  # of NumPy arrays
TIME_KINDS = "Mm"


def read_array(X: Any, *, any_objects: bool = False, one_column: bool = False) -> Rows:
    """Return X with floats in every column that holds only numbers. Their values are not checked.

    With `one_column`, a list of numbers is a column and not a mistake. With `any_objects`, so is
    whatever is no table of numbers, such as a list of sentences that are lists of words.
    """
    if isinstance(X, Table):
        return X
    if issparse(X):
        return read_numbers(X)
    array = _as_array(X)
    if array.dtype.names:
        raise ValueError("X is a record array. Make it a dataframe, as pandas.DataFrame(X) does.")
    if array.size == 0 or array.ndim == 0:
        return read_numbers(array)
    if array.ndim == 1 and array.dtype.kind in TIME_KINDS and not one_column:
        raise ValueError("X is one list of dates. Make it a table, as with X.to_frame().")
    is_numeric = array.dtype.kind not in OBJECT_KINDS
    if array.ndim != 2:
        is_list = not is_numeric or (one_column if array.ndim == 1 else any_objects)
        return read_flat(X) if is_list else read_numbers(array)
    if array.dtype.kind in TIME_KINDS:
        return read_columns(array.T, len(array))
    if is_numeric and not (array.dtype.kind in "iu" and lose_digits(array).any()):
        return read_numbers(array)
    table = read_columns(array.astype(object).T, len(array))
    is_list = any_objects and isinstance(X, list | tuple) and isinstance(table, Table)
    return read_flat(X) if is_list else table


def read_flat(X: Any) -> Table:
    """Return a list of objects, or a table of one column, as a flat table."""
    if isinstance(X, str | bytes | Mapping) or not (isinstance(X, Iterable) or _has_array(X)):
        raise ValueError(f"X must be a list of objects, even for one; got {type(X).__name__}.")
    if _has_array(X):
        X = _as_array(X)
        X = X[:, 0] if X.ndim == 2 and X.shape[1] == 1 else X
    items = as_objects(X)
    if len(items) == 0:
        raise ValueError("X is empty. It needs at least one row.")
    return flat_table(items)


def read_numbers(X: Any) -> Rows:
    """Return a 2-D array or a sparse matrix of numbers, with scikit-learn's errors for others."""
    X = check_array(
        X, accept_sparse=True, dtype=np.float64, order="C", ensure_all_finite=False, input_name="X"
    )
    if not issparse(X):
        return np.require(X, requirements="A")
    X = X.copy()  # It is about to be sorted.
    if hasattr(X, "check_format"):
        X.check_format(full_check=True)  # SciPy's own loops trust the indices.
    X = csr_matrix(X, dtype=np.float64)
    X.sum_duplicates()
    return Table(X)


def read_columns(columns: Iterable[NDArray[Any]], n_rows: int) -> Rows:
    """Return columns of Python objects, or of NumPy times, with those of numbers as floats."""
    floats, objects = [], {}
    for position, column in enumerate(columns):
        if column.dtype.kind in TIME_KINDS:
            floats.append(np.where(np.isnat(column), np.nan, 0.0))
            objects[position] = column
        elif (values := _exact_floats(column)) is not None:
            floats.append(values)
        else:
            floats.append(presence(column))
            objects[position] = with_nones(column, floats[-1])
    return as_rows(np.array(floats).reshape(-1, n_rows).T.copy(), objects)


def with_gaps(values: Any) -> NDArray[Any]:
    """Return `numpy.asarray(values)`, with NaN or None for masked and null entries."""
    if np.ma.is_masked(values):
        blank: Any = np.nan if values.dtype.kind == "f" else None
        return np.where(values.mask, blank, values.data)
    if nw.dependencies.is_pyarrow_chunked_array(values) and values.null_count:
        return as_objects(values.to_pylist())
    if nw.dependencies.is_pyarrow_table(values) and values.num_columns == 1:
        return with_gaps(values.column(0))[:, None]
    return np.asarray(values)


def lose_digits(table: NDArray[Any]) -> Any:
    """Mark the columns that reach 2**53, beyond which float64 merges neighbouring integers."""
    return (np.fmax.reduce(table) >= 2**53) | (np.fmin.reduce(table) <= -(2**53))


def as_objects(items: Iterable[Any]) -> Objects:
    """Return a 1-D object array of the items, even if they are sequences themselves."""
    if isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind not in TIME_KINDS:
        return items.astype(object)
    return np.fromiter(items, dtype=object)


def _exact_floats(column: Objects) -> Floats | None:
    """Return a column as floats, unless it has other values or floats would merge its integers."""
    if (types := set(map(type, column))) == {str}:
        return None
    values = np.zeros(len(column)) if types <= {float, int} else presence(column)
    present = column[values == 0]
    types = set(map(type, present))
    if np.timedelta64 in types or not all(issubclass(kind, NUMBER_TYPES) for kind in types):
        return None
    values[values == 0] = present.astype(np.float64)
    are_floats = all(issubclass(kind, float | np.floating) for kind in types)
    return None if not are_floats and lose_digits(values) else values


def _as_array(X: Any) -> NDArray[Any]:
    """Convert X without turning numbers into text, or looking inside arbitrary objects."""
    if not isinstance(X, list | tuple):
        return with_gaps(X)
    if all(isinstance(item, numbers.Number) for item in X):
        return np.asarray(X)
    if not (all(map(_is_row, X)) and len(set(map(len, X))) == 1):
        return as_objects(X)
    with suppress(ValueError):  # Its cells have different lengths.
        if (array := np.asarray(X)).dtype.kind not in OBJECT_KINDS and not _merges_codes(array):
            return array
    return np.array([as_objects(row) for row in X])


def _merges_codes(array: NDArray[Any]) -> bool:
    """Say whether NumPy may have rounded large integers, because floats stood beside them."""
    is_table = array.ndim == 2 and array.size > 0
    return is_table and array.dtype.kind == "f" and lose_digits(array).any()


def _has_array(X: object) -> bool:
    return hasattr(X, "__array__")


def _is_row(item: Any) -> bool:
    return (_has_array(item) and np.ndim(item) > 0) or isinstance(item, list | tuple | range)
