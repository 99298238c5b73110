"""Errors that name an argument and quote the user's values, and warnings at the user's line."""

import math
import numbers
import os
import sys
import warnings
from collections.abc import Collection
from types import FrameType
from typing import Any

import numpy as np


def name_some(names: list[str]) -> str:
    """Quote the first few of `names`."""
    quoted = ", ".join(f'"{name}"' for name in names[:3])
    return quoted if len(names) <= 3 else f"{quoted} and {len(names) - 3} more"


def name_rows(names: list[Any]) -> str:
    """List the first ten of some rows."""
    more = f" and {len(names) - 10:,} more" * (len(names) > 10)
    return f"row{'s' * (len(names) > 1)} {', '.join(map(str, names[:10]))}{more}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn in the name of the first caller outside this package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def show_value(value: object) -> str:
    """Quote a value from the user's data, on one short line."""
    text = repr(value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value)
    return text if len(text) <= 60 else f"{text[:46]}...{text[-11:]}"


def check_number(
    name: str,
    value: object,
    low: float,
    high: float = math.inf,
    *,
    closed: str = "neither",
    integer: bool = False,
    advice: str = "",
) -> Any:
    """Return `value` as an int or a float, or raise ValueError unless it lies in a range.

    `closed` says which ends are allowed: "left", "right", "both" or "neither".
    """
    with_low, with_high = closed in ("left", "both"), closed in ("right", "both")
    kind = numbers.Integral if integer else numbers.Real
    if isinstance(value, kind) and not isinstance(value, bool):
        number: Any = value if integer else float(value)  # A count can exceed every float.
        if low < number < high or (with_low and number == low) or (with_high and number == high):
            return int(number) if integer else number
    noun = "an integer" if integer else "a number"
    if high == math.inf and not (with_high or integer):
        noun = "a finite number"
    wanted = f"{noun} {'>=' if with_low else '>'} {low:g}"
    if high != math.inf:
        wanted += f" and {'<=' if with_high else '<'} {high:g}"
    raise ValueError(f"{name} must be {wanted}; got {value!r}. {advice}".strip())


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    """Raise ValueError unless `value` is one of `choices`."""
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool, or raise ValueError unless it is True or False."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)
