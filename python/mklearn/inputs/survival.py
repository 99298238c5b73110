"""Reading survival outcomes: for each row a time, and whether it ended in the event."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.messages import show_value
from mklearn.inputs.arrays import TIME_KINDS
from mklearn.inputs.source import as_frame
from mklearn.inputs.survey import words_of
from mklearn.inputs.targets import read_finite, read_present, require_length

RECORD = np.dtype([("event", bool), ("time", np.float64)])
FORMS = (
    "y must be a record array or a dataframe with an event and a time for each row, such as "
    'table[["event", "time"]], or what sksurv.util.Surv makes'
)
# A name can only mean the event if it has one of these words, and beside it only qualifiers.
EVENTS = {"event", "events", "death", "dead", "died", "deceased", "failure", "failed", "relapse"}
QUALIFIERS = {"is", "has", "had", "observed", "occurred", "indicator", "os", "pfs", "dfs", "dss"}
OPPOSITES = re.compile("censored|censorship|cnsr|alive|living|survived|free|^not?_")


def read_survival(y: Any, n_rows: int) -> NDArray[Any]:
    """Return y as records of an `event` and a `time`, as scikit-survival has them."""
    fields = _fields(y)
    event, time = _tell_apart(y, list(fields))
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


def _tell_apart(y: Any, names: list[str]) -> tuple[str, str]:
    """Return the names of the event and the time. Refuse a y that could mean anything else."""
    if len(names) != 2:
        raise ValueError(
            f"{FORMS}. Its fields are {names}, and there must be two: the model has no late entry, "
            "strata or weights in y, and would ignore any other."
        )
    events = [name for name in names if _names_event(str(name))]
    is_record = isinstance(y, np.ndarray) and y.dtype[0].kind == "b"  # as scikit-survival has it
    if is_record and not (events or OPPOSITES.search(names[0].lower())):
        events = names[:1]
    if len(events) != 1:
        raise ValueError(
            f"Neither or both of y's fields, {names}, can only mean the event: a flag can mark the "
            'events, or the rows without one. Name it "event", and let it be True or 1 for an '
            "event. A flag of censoring, such as CNSR, needs CNSR == 0."
        )
    return events[0], names[1 - names.index(events[0])]


def _names_event(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & EVENTS) and words <= EVENTS | QUALIFIERS


def _are_flags(values: NDArray[Any]) -> bool:
    return values.dtype.kind not in TIME_KINDS and all(value in (0, 1) for value in values.tolist())
