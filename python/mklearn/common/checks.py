"""Checks of single arguments, whose errors name the argument and what it may be."""

import math
import numbers
from collections.abc import Collection
from typing import Any


def check_number(
    name: str,
    value: object,
    low: float,
    high: float = math.inf,
    *,
    closed: str = "neither",
    integer: bool = False,
    advice: str = "",
) -> None:
    """Raise ValueError unless `value` lies between `low` and `high`.

    `closed` says which ends are allowed: "left", "right", "both" or "neither".
    """
    with_low, with_high = closed in ("left", "both"), closed in ("right", "both")
    kind = numbers.Integral if integer else numbers.Real
    if isinstance(value, kind) and not isinstance(value, bool):
        number: Any = value if integer else float(value)  # A count can exceed every float.
        if low < number < high or (with_low and number == low) or (with_high and number == high):
            return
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


def check_flag(name: str, value: object) -> None:
    """Raise ValueError unless `value` is True or False."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
