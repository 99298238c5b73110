"""What each column holds, and reading its numbers, dates and durations as floats."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats
from mklearn.inputs.columns import Header
from mklearn.inputs.needs import Need, Reads
from mklearn.inputs.quantities import (
    as_times,
    describe_non_numbers,
    in_seconds,
    in_ticks,
    to_floats,
)
from mklearn.inputs.table import (
    Rows,
    dense_numbers,
    is_sparse,
    numbers_of,
    objects_of,
    take_columns,
    with_columns,
)


class Kind(IntEnum):
    """What a column holds. Saved models store these numbers, for the columns of `fit`."""

    UNREAD = 0
    NUMBER = 1
    DATE = 2  # held as seconds since 1970, in UTC
    DURATION = 3  # held as seconds
    NUMBER_CODE = 4  # categories that were all numbers
    CATEGORY = 5
    OBJECT = 6  # anything that reaches its kernel unchanged
    UNTYPED = 7  # It had no value, so it may hold anything.
    TEXT = 8  # strings that reach their kernel unchanged
    NUMBER_AND_CODE = 9  # numbers that are compared as categories too


QUANTITIES = {
    Kind.NUMBER: "numbers",
    Kind.NUMBER_AND_CODE: "numbers",
    Kind.DATE: "dates",
    Kind.DURATION: "durations",
}
CATEGORICAL = (Kind.NUMBER_CODE, Kind.NUMBER_AND_CODE, Kind.CATEGORY)


class Request(NamedTuple):
    """The columns that the kernels or the estimator will read, and the values that they accept."""

    reads: NDArray[np.uint8]  # for each column, the `Reads` of all its readers together
    needs: tuple[Need, ...]
    not_numbers: str  # the remedy for other values where numbers are needed
    not_present: str  # the remedy for missing values

    @property
    def is_quantity(self) -> NDArray[np.bool_]:
        """Mark the columns whose dates become numbers. Other dates reach a kernel as given."""
        return (self.reads & Reads.NUMBERS > 0) | (self.reads == Reads.CATEGORIES)


def positions_of(kinds: NDArray[np.uint8], wanted: tuple[Kind, ...]) -> set[int]:
    """Return the positions of the columns of those kinds."""
    is_wanted = np.zeros(len(Kind), bool)
    is_wanted[list(wanted)] = True
    return set(is_wanted[kinds].nonzero()[0].tolist())


def learn_kinds(
    X: Rows, request: Request, header: Header, counts_ticks: bool
) -> tuple[NDArray[np.uint8], Rows]:
    """Return the kind of each training column, and the rows with their quantities as floats."""
    reads, is_quantity = request.reads, request.is_quantity
    kinds = np.where(reads == Reads.CATEGORIES, Kind.NUMBER_CODE, Kind.NUMBER).astype(np.uint8)
    kinds[(reads & Reads.NUMBERS > 0) & (reads & Reads.CATEGORIES > 0)] = Kind.NUMBER_AND_CODE
    others = np.flatnonzero((reads > 0) & (reads & Reads.NUMBERS == 0))
    if len(others) and not is_sparse(X):
        kinds[others[np.isnan(numbers_of(take_columns(X, others))).all(axis=0)]] = Kind.UNTYPED
    kinds[reads == 0] = Kind.UNREAD

    converted = {}
    for position, column in objects_of(X).items():
        if is_quantity[position] and (times := as_times(column)) is not None:
            kinds[position] = _kind_of_times(times)
            converted[position] = in_ticks(times) if counts_ticks else in_seconds(times)
        elif reads[position] & Reads.NUMBERS:
            reader = next(need.reader for need in request.needs if position in need.columns)
            label = header.label(position)
            converted[position] = _numbers(column, reader, label, request.not_numbers)
        elif reads[position] & Reads.CATEGORIES and not reads[position] & Reads.ANYTHING:
            kinds[position] = Kind.CATEGORY
        else:
            is_text = set(map(type, column)) <= {str, type(None)}
            kinds[position] = Kind.TEXT if is_text else Kind.OBJECT
    return kinds, with_columns(X, converted)


def with_quantities(X: Rows, kinds: NDArray[np.uint8], header: Header, counts_ticks: bool) -> Rows:
    """Return new rows with floats in the columns that held numbers, dates or durations in `fit`."""
    converted = {}
    for position, column in objects_of(X).items():
        kind, label = Kind(kinds[position]), header.label(position)
        times = as_times(column) if kind in (*QUANTITIES, Kind.NUMBER_CODE) else None
        if times is not None and (counts_ticks or _kind_of_times(times) == kind):
            converted[position] = in_ticks(times) if counts_ticks else in_seconds(times)
        elif times is not None:
            raise _changed_kind(label, kind, QUANTITIES[_kind_of_times(times)])
        elif kind in (Kind.NUMBER, Kind.NUMBER_AND_CODE):
            converted[position] = _numbers(column, "The model", label, "It held numbers in fit.")
        elif kind in QUANTITIES and np.isnan(numbers_of(X)[:, position]).all():
            converted[position] = numbers_of(X)[:, position]
        elif kind in QUANTITIES:
            raise _changed_kind(label, kind, describe_non_numbers(column)[0])
    return with_columns(X, converted)


def refuse_numbers_for_others(X: Rows, kinds: NDArray[np.uint8], header: Header) -> None:
    """Raise if a column that held dates, durations or text in `fit` has only numbers."""
    for position in (
        positions_of(kinds, (Kind.DATE, Kind.DURATION, Kind.TEXT)) - objects_of(X).keys()
    ):
        values = dense_numbers(take_columns(X, (position,)))[:, 0]
        if not np.isnan(values).all():
            found = f"numbers, such as {np.nanmax(values):g}"
            raise _changed_kind(header.label(position), Kind(kinds[position]), found)


def _changed_kind(label: str, kind: Kind, found: str) -> ValueError:
    held = QUANTITIES.get(kind, "text" if kind == Kind.TEXT else "numbers")
    example = ", as pandas.to_datetime does" if kind == Kind.DATE else ""
    return ValueError(
        f"In fit, {label} of X held {held}, but now it has {found}. Convert it to {held}{example}."
    )


def _kind_of_times(times: NDArray[Any]) -> Kind:
    return Kind.DATE if times.dtype.kind == "M" else Kind.DURATION


def _numbers(column: NDArray[Any], reader: str, label: str, remedy: str) -> Floats:
    """Return a column of numbers and numerals as floats, or name the value that is neither."""
    try:
        return to_floats(column)
    except (ValueError, TypeError) as error:
        found, conversion = describe_non_numbers(column)
        cause = f" ({error})" if isinstance(error, TypeError) else ""
        raise type(error)(
            f"{reader} needs numbers, but {label} of X has {found}{cause}. {conversion or remedy}"
        ) from None
