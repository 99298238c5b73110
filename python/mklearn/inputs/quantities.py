"""Reading numerals, dates, durations and vectors as floats, and naming what cannot be read.

Times become seconds, whatever their unit or time zone.
"""

import datetime
import numbers
import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats
from mklearn.common.messages import show_value
from mklearn.inputs.needs import LARGEST
from mklearn.inputs.table import Objects

PLAIN_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I | re.A)
# With decimal commas, separators of thousands, currencies, percentages, or an accountant's minus.
LOOSE_NUMERAL = re.compile(r"[-+–($€£¥\s]*[.,]?\d[\d\s.,'’_]*(e[-+]?\d+)?[-)%$€£¥\s]*", re.I)
# With a limit of detection, a currency's code, an error or a unit. A few such may be categories.
DECORATED = re.compile(
    r"([<>≤≥~≈]=? ?|[A-Z]{3} )?[-+−]?\d[\d.,]*( ?(±|\+/-) ?\d[\d.,]*)?( ?[^\W\d][^\d\s]{0,7})?"
)
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|[a-z]{3,4}|[-+]\d\d:?(\d\d)?)?"
DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?",
    r"(19|20)\d\d[-/][01]\d|[01]?\d[-/](19|20)\d\d",
    r"(19|20)\d{6}t\d{4,6}z?",
    rf"(\d\d?[-. ]*)?{MONTH}[-, ]+(\d\d?(st|nd|rd|th)?,? )?({CLOCK} )?\d\d(\d\d)?",
    rf"\d\d?{MONTH}\d\d(\d\d)?|\d{{4}}[-/ ]{MONTH}[-/ ]\d\d?",
    rf"-?\d+ days?,? \+?{CLOCK}",
)
DATE = re.compile(rf"([a-z]{{3,9}},? )?({'|'.join(DAYS)})([t:, ]+{CLOCK})?|{CLOCK}", re.I)

NUMERAL_REMEDY = (
    "Convert it to numbers, with NaN where there is none: pandas.read_csv takes decimal=, "
    "thousands= and na_values=."
)
DATE_REMEDY = "Convert it to dates, for example with pandas.to_datetime and its format=."

DATE_TYPES = (datetime.date, np.datetime64)
DURATION_TYPES = (datetime.timedelta, np.timedelta64)


def parse_numeral(text: str) -> int | float | None:
    """Return the number that `text` spells in the plain way, exactly if whole; otherwise None."""
    text = text.strip().replace("−", "-")
    if len(text) > 400 or not PLAIN_NUMERAL.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def to_floats(column: Objects) -> Floats:
    """Return numbers and plain numerals as floats, and None as NaN; or raise as `float` does."""
    return np.array([np.nan if value is None else _to_float(value) for value in column], np.float64)


def describe_non_numbers(column: Objects) -> tuple[str, str | None]:
    """Say what keeps a column from being numbers, and the remedy if it was meant to be some."""
    values = [value for value in column if value is not None]
    sample = show_value(next((value for value in values if not _converts(value)), values[0]))
    if is_mostly(values, lambda value: isinstance(value, str) and DATE.fullmatch(value.strip())):
        return f"dates as text, such as {sample}", DATE_REMEDY
    if is_mostly(values, _looks_numeric):
        return f"numbers as text that cannot be read safely, such as {sample}", NUMERAL_REMEDY
    return f"other values, such as {sample}", None


def is_mostly(values: Collection[object], test: Callable[[Any], object]) -> bool:
    """Say whether more than half of the values pass, or more than half of the distinct ones."""
    counts = Counter(value if isinstance(value, str | numbers.Real) else None for value in values)
    passing = [count for value, count in counts.items() if test(value)]
    return 2 * len(passing) > len(counts) or 2 * sum(passing) > len(values)


def _looks_numeric(value: object) -> object:
    if isinstance(value, str):
        return LOOSE_NUMERAL.fullmatch(value.replace("−", "-"))
    return value is not None


def _to_float(value: Any) -> float:
    return float(value.replace("−", "-") if isinstance(value, str) else value)


def _converts(value: object) -> bool:
    try:
        _to_float(value)
    except (ValueError, TypeError):
        return False
    return True


def as_times(column: NDArray[Any]) -> NDArray[Any] | None:
    """Return a column as datetime64 in UTC or as timedelta64; None if it holds anything else."""
    if column.dtype != object:
        return column
    types = set(map(type, column)) - {type(None)}
    if types and all(issubclass(kind, DATE_TYPES) for kind in types):
        return np.array([_in_utc(value) for value in column], dtype="datetime64[us]")
    if types and all(issubclass(kind, DURATION_TYPES) for kind in types):
        return np.array(column.tolist(), dtype="timedelta64[us]")
    return None


def in_seconds(times: NDArray[Any]) -> Floats:
    """Return durations, or instants since 1970, with NaN for NaT. Equal times give equal floats."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    fraction = (times - whole).astype("timedelta64[ns]") / np.timedelta64(1, "s")
    return np.asarray(whole.astype(np.int64) + fraction, dtype=np.float64)


def _in_utc(value: object) -> object:
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return value.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    return value


def unpack_vectors(column: Objects, reader: str, length: int | None = None) -> Floats:
    """Return the vectors as the rows of a matrix, with NaN for a missing one."""
    is_present = np.array([cell is not None for cell in column], bool)
    if not is_present.any():
        return np.full((len(column), length or 1), np.nan)
    try:
        values = np.array(column[is_present].tolist(), np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim != 2 or values.shape[1] != (length or max(values.shape[1], 1)):
        raise ValueError(
            f"{reader} reads a column of vectors, so each cell must be a list or an array of "
            f"{length or 'equally many'} numbers, or be missing."
        )
    if (np.abs(values) > LARGEST).any():
        raise ValueError(f"{reader} reads a column of vectors, and one of them has an infinity.")
    result = np.full((len(column), values.shape[1]), np.nan)
    result[is_present] = values
    return result
