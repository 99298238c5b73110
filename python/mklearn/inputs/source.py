"""X as the user gave it. Dataframes are read through narwhals, a few columns at a time."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError
from numpy.typing import NDArray

from mklearn.common.arrays import Indices
from mklearn.inputs.arrays import (
    TIME_KINDS,
    as_objects,
    lose_digits,
    read_array,
    read_columns,
    read_flat,
    read_numbers,
)
from mklearn.inputs.columns import Header, plain_labels
from mklearn.inputs.packed import LEAST_PACKED, Packed
from mklearn.inputs.table import (
    Rows,
    Table,
    as_rows,
    is_flat,
    numbers_of,
    objects_of,
    plain,
    take_columns,
    widen,
    with_columns,
)

TIME_TYPES = (nw.Datetime, nw.Date, nw.Duration)
FEW_COLUMNS = 32  # So few are quicker to take from a dataframe one by one than as a block.


def as_frame(X: Any) -> Any:
    """Return X as a narwhals dataframe, or None if it is no dataframe."""
    if isinstance(X, np.ndarray):
        return None
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(X, pyarrow.RecordBatch | pyarrow.Table):
        X = _without_views(X)
    try:
        frame = nw.from_native(X, pass_through=True)
    except DuplicateError as error:
        raise ValueError(
            f"Columns are found by their labels, so no two may share one. {error}\nRename or drop "
            "the repeats, or pass an array."
        ) from None
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(
            f"X is a lazy {type(X).__name__}, which holds no rows yet. Call its collect() or "
            "compute()."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def count_rows(values: Any) -> int:
    """Return the length of an array, a table or a list; and 0 for anything else."""
    if shape := getattr(values, "shape", ()):
        return shape[0]
    return len(values) if isinstance(values, list | tuple) or hasattr(values, "to_pylist") else 0


def take_rows(values: Any, rows: Any) -> Any:
    """Return some rows of an array, a dataframe, a series or a list, in the same form."""
    if isinstance(values, list | tuple):
        return [values[k] for k in rows.tolist()]
    if hasattr(values, "to_pylist"):
        return _without_views(values).take(np.arange(len(values))[rows])
    return getattr(values, "iloc", values)[rows]


def _without_views(values: Any) -> Any:
    """Return Arrow's data without the type string_view, on which few of its functions work."""
    pyarrow = nw.dependencies.get_pyarrow()
    if not hasattr(values, "schema"):
        return values.cast(pyarrow.large_string()) if str(values.type) == "string_view" else values
    columns = list(map(_without_views, values.columns))
    return pyarrow.Table.from_arrays(columns, names=values.schema.names)


def open_source(
    X: Any, *, any_objects: bool = False, one_column: bool = False, packs: bool = False
) -> "Source":
    """Open X for reading. Two options say which lists count as one column, as for `read_array`.

    With `packs`, many columns of one-byte integers are not turned into floats.
    """
    is_bytes = isinstance(X, np.ndarray) and X.dtype in (np.int8, np.uint8) and X.ndim == 2
    if packs and is_bytes and X.shape[1] >= LEAST_PACKED and len(X) and not np.ma.is_masked(X):
        return Source(X, Table(Packed(np.asarray(X), np.zeros(0, np.intp), np.zeros((len(X), 0)))))
    if hasattr(X, "var_names"):
        raise ValueError(
            f"X is a {type(X).__name__}. Make it a table first, with mklearn.views.join_views or "
            "its to_df()."
        )
    is_dict = isinstance(X, Mapping) and not hasattr(X, "shape")  # A sparse matrix can be a dict.
    first = X[0] if isinstance(X, list) and X and not any_objects else None
    if is_dict or getattr(first, "ndim", 0) == 2:
        raise ValueError(
            f"X is a {type(X).__name__}, but must be one table. Join several tables with "
            'mklearn.views.join_views; or for kernel matrices, set kernels="precomputed".'
        )
    frame = as_frame(X)
    if frame is None:
        return Source(X, read_array(X, any_objects=any_objects, one_column=one_column))
    if 0 in frame.shape:
        return Source(X, read_numbers(np.empty(frame.shape)))
    source = FrameSource(X, frame, packs)
    is_sparse = source.column(0).dtype == nw.Unknown and hasattr(X, "sparse")  # a type of pandas's
    if is_sparse and all(dtype.fill_value == 0 for dtype in X.dtypes):
        return Source(X, read_numbers(X.sparse.to_coo()), source.labels)
    return source


def open_list(X: Any) -> "Source":
    """Open X as a plain list of objects."""
    return Source(X, read_flat(X))


class Source:
    """An open X, from which columns can be read.

    This class serves arrays, sparse matrices and lists, which are converted whole when they are
    opened. `FrameSource` serves dataframes.
    """

    def __init__(self, given: Any, rows: Rows, labels: Sequence[Hashable] | None = None) -> None:
        self.given, self.shape, self.labels = given, rows.shape, labels
        self.is_flat = is_flat(rows)
        self._rows = rows

    def header(self, rows: Indices | None = None) -> Header:
        """Return the columns. A callable that selects some will see only `rows`, if given."""

        def values(positions: tuple[int, ...] | None) -> Any:
            table = self.given if rows is None or len(rows) == self.shape[0] else self.take(rows)
            if positions is None:
                return table
            if (frame := as_frame(table)) is not None:
                return frame[:, list(positions)].to_native()
            return plain(take_columns(read_array(table), positions))

        return Header(self.shape[1], self.labels, values)

    def take(self, rows: Indices) -> Any:
        """Return some rows, in a form that `predict` takes."""
        if self.labels is None:
            return plain(self._rows[rows])
        return take_rows(self.given, rows)

    def read(self, positions: Indices, as_given: Collection[int] = ()) -> Rows:
        """Return the columns at `positions`. Dates stay the user's objects in those `as_given`."""
        return take_columns(self._rows, positions)

    def read_in_place(self, positions: Indices, as_given: Collection[int] = ()) -> Rows:
        """Return rows of X's full width, in which only the columns at `positions` count."""
        unread = objects_of(self._rows).keys() - set(positions.tolist())
        return with_columns(self._rows, dict.fromkeys(unread, np.full(self.shape[0], np.nan)))

    def declared_categories(self) -> list[int]:
        """Return the positions of the columns whose type says that they hold categories."""
        return []


class FrameSource(Source):
    """A dataframe of pandas, polars, pyarrow or any other library that narwhals knows."""

    def __init__(self, given: Any, frame: nw.DataFrame[Any], packs: bool) -> None:
        self.given, self.shape, self.labels = given, frame.shape, plain_labels(frame.columns)
        self.is_flat = False
        self._frame, self._packs = frame, packs

    @cached_property
    def column(self) -> Callable[[int], nw.Series[Any]]:
        """Returns the column at a position, which is taken from the dataframe once."""
        frame, labels = self._frame, self._frame.columns
        return cache(lambda position: frame.get_column(labels[position]))

    @cached_property
    def _dtypes(self) -> list[nw.dtypes.DType]:
        if self.shape[1] > FEW_COLUMNS:
            return self._frame.schema.dtypes()
        return [self.column(position).dtype for position in range(self.shape[1])]

    def read(self, positions: Indices, as_given: Collection[int] = ()) -> Rows:
        dtypes = [self._dtypes[position] for position in positions.tolist()]
        may_pack = self._packs and len(positions) >= LEAST_PACKED
        if may_pack and (packed := self._read_packed(positions, dtypes, as_given)) is not None:
            return packed
        is_flag = np.array([isinstance(dtype, nw.Boolean) for dtype in dtypes], dtype=bool)
        is_number = np.array([own.is_integer() or own.is_float() for own in dtypes], dtype=bool)
        if len(positions) and is_number.all():
            numbers = self._read_numbers(positions)
        else:
            numbers = np.zeros((self.shape[0], len(positions)))
            for block in filter(np.any, (is_number, is_flag)):  # Together, they would be objects.
                numbers[:, block] = self._read_numbers(positions[block])
        is_number |= is_flag
        for k in np.flatnonzero(lose_digits(numbers)).tolist():
            is_number[k] &= not dtypes[k].is_integer()
        if is_number.all():
            return numbers
        others = np.flatnonzero(~is_number)
        columns = (self._read_column(k, k in as_given) for k in positions[others].tolist())
        rest = read_columns(columns, self.shape[0])
        numbers = numbers.copy()  # It may be the user's own memory.
        numbers[:, others] = numbers_of(rest)
        return as_rows(numbers, {int(others[k]): column for k, column in objects_of(rest).items()})

    def read_in_place(self, positions: Indices, as_given: Collection[int] = ()) -> Rows:
        return widen(self.read(positions, as_given), positions, self.shape[1])

    def declared_categories(self) -> list[int]:
        kinds = (nw.Categorical, nw.Enum, nw.Boolean)
        return [k for k, dtype in enumerate(self._dtypes) if isinstance(dtype, kinds)]

    def _read_packed(
        self, positions: Indices, dtypes: list[nw.dtypes.DType], as_given: Collection[int]
    ) -> Table | None:
        """Return the columns if many of them have one type of one byte, and lack no cell."""
        for kind in (nw.Int8, nw.UInt8):
            is_packed = np.array([isinstance(dtype, kind) for dtype in dtypes])
            if is_packed.sum() < LEAST_PACKED:
                continue
            if (values := self._frame[:, positions[is_packed].tolist()].to_numpy()).itemsize > 1:
                return None
            codes = np.zeros((len(values), len(positions)), values.dtype)
            places = np.flatnonzero(~is_packed)
            codes[:, is_packed] = values
            rest = self.read(positions[places], as_given)
            objects = {int(places[k]): column for k, column in objects_of(rest).items()}
            return Table(Packed(codes, places, numbers_of(rest)), objects)
        return None

    def _read_numbers(self, positions: Indices) -> Any:
        columns = map(self.column, positions.tolist())
        if np.array_equal(positions, np.arange(self.shape[1])):
            values = self._frame.to_numpy()
        elif len(positions) > FEW_COLUMNS:
            values = self._frame[:, positions.tolist()].to_numpy()
        else:
            values = np.column_stack([self.column(k).to_numpy() for k in positions.tolist()])
        if values.dtype == object:  # It has a nullable type.
            values = np.column_stack([column.cast(nw.Float64).to_numpy() for column in columns])
        return np.require(values, np.float64, ["C", "A"])

    def _read_column(self, position: int, as_given: bool) -> NDArray[Any]:
        column, dtype = self.column(position), self._dtypes[position]
        if as_given or not isinstance(dtype, TIME_TYPES):
            return as_objects(column.to_list())
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        times = column.to_numpy()
        return times if times.dtype.kind in TIME_KINDS else as_objects(column.to_list())
