"""Refusing arguments that are paired by position, but whose row labels say otherwise."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from mklearn.common.messages import show_value


def row_labels_of(values: Any) -> Any:
    """Return the pandas index of a series or a dataframe, and None for anything else."""
    is_pandas = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    return values.index if any(test(values) for test in is_pandas) else None


def as_texts(labels: Iterable[Any]) -> tuple[str, ...]:
    """Return labels as text, since a file's can be read as strings, integers or floats."""
    return tuple(str(int(k) if isinstance(k, float) and k.is_integer() else k) for k in labels)


def require_same_rows(labels: Any, /, name: str = "X", **arguments: Any) -> None:
    """Raise unless the `arguments` that have row labels agree with each other and with `labels`.

    `labels` are those of the argument `name`, or None.
    """
    seen = [] if labels is None else [(name, labels)]
    for other, values in arguments.items():
        if (index := row_labels_of(values)) is None:
            continue
        for earlier, reference in seen:
            if len(index) == len(reference) and _disagree(reference, index):
                raise mismatch(earlier, reference, other, index)
        seen.append((other, index))


def mismatch(name: str, labels: Any, other: str, index: Any, first: int = 0) -> ValueError:
    """Return the error for two arguments whose labels differ, in rows that start at `first`."""
    row = int(np.argmax([str(a) != str(b) for a, b in zip(labels, index, strict=True)]))
    return ValueError(
        f"{name} and {other} have different row labels: row {first + row} is "
        f"{show_value(labels[row])} in {name}, but {show_value(index[row])} in {other}. To match "
        f"the rows by label, reorder them, as in {other}.loc[{name}.index]. To pair them by "
        f"position, pass an array, as in {other}.to_numpy()."
    )


def _disagree(first: Any, second: Any) -> bool:
    """Say whether two indexes of one length show that their rows are different objects.

    Integers are often mere row numbers, so they disagree only if one reorders the other.
    """
    if second.equals(first):
        return False
    texts = as_texts(first), as_texts(second)
    if texts[0] == texts[1] or set(enumerate(first)) == set(enumerate(second)):  # in any time zone
        return False
    are_integers = any(all(isinstance(k, Integral) for k in index) for index in (first, second))
    return not are_integers or sorted(texts[0]) == sorted(texts[1])
