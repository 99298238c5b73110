"""What a model needs of its columns, and the error when values are missing or infinite."""

from collections.abc import Collection, Sequence
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from mklearn.inputs.columns import Header
from mklearn.inputs.table import (
    Rows,
    as_rows,
    count_missing,
    dense_numbers,
    is_sparse,
    numbers_of,
    packed_of,
    row_sums,
    stored_values,
    take_columns,
    unpacked_part,
)

LARGEST = 1e301  # Sums of larger values overflow. `numpy.nan_to_num` puts one in place of infinity.
IMPUTE = "Impute the missing values, or drop those rows."
IMPUTE_OR_IGNORE = (
    'If those rows lack a whole view, fit with missing="ignore". For scattered cells, use the '
    'default kernels or mklearn.kernels.Standardized, without missing="error"; or impute.'
)
PARTLY_MISSING = (
    'missing="ignore" takes rows that lack all of a kernel\'s columns, and these lack only some. '
    "Impute them, blank the whole view, or wrap the kernel in mklearn.kernels.Standardized. To "
    "compose kernels across views, wrap each part in mklearn.kernels.Masked."
)


class Reads(IntFlag):
    """The values that a kernel takes. Only for `NUMBERS` does text become numbers."""

    NUMBERS = 1
    CATEGORIES = 2
    STRINGS = 4
    ANYTHING = 8


class Need(NamedTuple):
    """Columns that one kernel reads together, and which missing values it accepts in them."""

    columns: tuple[int, ...]
    reader: str  # who reads them, for error messages
    allows_missing: bool  # whether a row may lack all of them
    fills_missing: bool = False  # whether a row may lack any one of them


def require_values(X: Rows, needs: Sequence[Need], header: Header, remedy: str) -> None:
    """Raise if a value that is read is infinite, or is missing and may not be."""
    places, part = unpacked_part(X)
    values = stored_values(part)
    if values.min(initial=0) >= -LARGEST and values.max(initial=0) <= LARGEST:
        return
    is_finite = np.abs(values) <= LARGEST
    faulty = numbers_of(X).indices[~is_finite] if is_sparse(X) else places[~is_finite.all(0)]
    suspects, numbers = set(faulty.tolist()), as_rows(packed_of(X) or numbers_of(X), {})
    for need in needs:
        if not suspects.isdisjoint(need.columns):
            _require_need(take_columns(numbers, need.columns), need, header, remedy)


def _require_need(block: Rows, need: Need, header: Header, remedy: str) -> None:
    if (rows := row_sums(block, np.abs(stored_values(block)) > LARGEST) > 0).any():
        fault, remedy = "infinity", f"Replace values beyond ±{LARGEST:g}."
    elif need.fills_missing:
        return
    else:
        n_missing = count_missing(block)
        rows, fault = n_missing > 0, "NaN"
        if need.allows_missing:
            rows, remedy = rows & (n_missing < len(need.columns)), PARTLY_MISSING
    if rows.any():
        row, count = int(rows.argmax()), int(rows.sum())
        values = dense_numbers(block[row : row + 1])[0]
        is_faulty = np.isnan(values) if fault == "NaN" else np.abs(values) > LARGEST
        label = header.label(need.columns[is_faulty.argmax()])
        others = f", and in {count - 1} more rows" if count > 1 else ""
        raise ValueError(
            f"Input X contains {fault} in row {row}, {label}{others}. {need.reader} reads that "
            f"column. {remedy}"
        )


def needs_within(needs: Sequence[Need], columns: Collection[int]) -> tuple[Need, ...]:
    """Return the needs restricted to `columns`, without those that then no longer apply."""
    kept = []
    for need in needs:
        part = need._replace(columns=tuple(c for c in need.columns if c in columns))
        # Whether a row lacks all of a kernel's columns or only some can be asked only of them all.
        if part.columns and (part == need or need.fills_missing or not need.allows_missing):
            kept.append(part)
    return tuple(kept)
