"""Reading survival outcomes: for each row a time, and whether it ended in the event."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.messages import show_value
from mklearn.inputs.arrays import TIME_KINDS
from mklearn.inputs.source import as_frame
from mklearn.inputs.targets import read_finite, read_present, require_length

RECORD = np.dtype([("event", bool), ("time", np.float64)])
FORMS = (
    "y must be a record array or a dataframe with an event and a time for each row, such as "
    'table[["event", "time"]], or what sksurv.util.Surv makes'
)
OPPOSITES = re.compile("censored|censorship|alive|living|survived")  # of an event
ENTRY_TIMES = ("start", "tstart", "start_time", "entry", "entry_time")


def read_survival(y: Any, n_rows: int) -> NDArray[Any]:
    """Return y as records of an `event` and a `time`, as scikit-survival has them."""
    fields = _fields(y)
    event, time = _tell_apart(fields)
    _refuse_other_meanings(y, fields, event)
    values = read_present(fields[event], f"y[{event!r}]")
    require_length(values, n_rows, "y", "outcomes")
    if not _are_flags(values):
        row = next(k for k, value in enumerate(values.tolist()) if value not in (0, 1))
        raise ValueError(
            f"y[{event!r}] must be True or 1 for an event, and False or 0 for censoring; but row "
            f"{row} has {show_value(values[row])}. Compare it with the value that means an event, "
            "as in status == 2."
        )
    records = np.empty(n_rows, RECORD)
    records["event"], records["time"] = values, read_finite(fields[time], f"y[{time!r}]")
    if records["time"].min() < 0:
        raise ValueError(
            f"y[{time!r}] has a negative time, {records['time'].min():g}, in row "
            f"{records['time'].argmin()}. Count times from the start of follow-up. 0 is allowed."
        )
    return records


def _fields(y: Any) -> dict[str, Any]:
    if (frame := as_frame(y)) is not None:
        return {column.name: column.to_native() for column in frame.iter_columns()}
    if (records := np.asanyarray(y)).dtype.names and records.ndim == 1:
        return {name: records[name] for name in records.dtype.names}
    raise ValueError(f"{FORMS}; got {type(y).__name__} of shape {records.shape}, without fields.")


def _tell_apart(fields: dict[str, Any]) -> tuple[str, str]:
    """Return the names of the event and the time: by those words, or else by their values."""
    named = [[key for key in fields if str(key).lower() == word] for word in RECORD.names or ()]
    if list(map(len, named)) == [1, 1]:
        return named[0][0], named[1][0]
    if len(fields) == 2:
        (first, second), arrays = fields, [read_present(v, f"y[{k!r}]") for k, v in fields.items()]
        for are_events in (
            [key in named[0] or other in named[1] for key, other in (fields, [second, first])],
            [values.dtype == bool for values in arrays],
            list(map(_are_flags, arrays)),
        ):
            if sum(are_events) == 1:
                return (first, second) if are_events[0] else (second, first)
    raise ValueError(
        f'{FORMS}. Its fields are {list(fields)}: name two of them "event" and "time", and let an '
        "event be True or 1."
    )


def _refuse_other_meanings(y: Any, fields: dict[str, Any], event: str) -> None:
    """Refuse an event field whose name may mean censoring, and any field of entry times.

    A name such as "censor" is accepted in scikit-survival's layout, a record array whose first
    field is boolean, because that field is always the event.
    """
    name = str(event).lower()
    is_settled = (
        isinstance(y, np.ndarray) and y.dtype[0].kind == "b" and event == next(iter(fields))
    )
    if OPPOSITES.search(name) or ("cens" in name and not is_settled):
        raise ValueError(
            f"y[{event!r}] could mark the events, or the rows without one. Give a column named "
            f'"event" that is True for an event: y[{event!r}] == 0 if it marks censoring.'
        )
    if entries := [key for key in fields if str(key).lower() in ENTRY_TIMES]:
        raise ValueError(
            f"y has the field {entries[0]!r}, but late entry is not supported: every row is at "
            "risk from time 0. If that is so here, leave the field out."
        )


def _are_flags(values: NDArray[Any]) -> bool:
    return values.dtype.kind not in TIME_KINDS and all(value in (0, 1) for value in values.tolist())
