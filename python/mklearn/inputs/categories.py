"""Categories as values: recognising a known one in another type or spelling."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from mklearn.common.arrays import Indices
from mklearn.common.messages import show_value
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.quantities import DATE_TYPES, parse_numeral
from mklearn.inputs.table import (
    Objects,
    Rows,
    column_values,
    is_sparse,
    numbers_of,
    objects_of,
    unpacked_part,
    with_columns,
)

TRUTH_VALUES = {"true": 1, "false": 0}

Known = Mapping[int, Sequence[Hashable]]  # by the column's position


def category_key(value: Any) -> Any:
    """Return the key by which categories are compared: the number 1 and the text "1" share one."""
    if isinstance(value, str) or not isinstance(value, Real):
        return value
    return str(int(value)) if value % 1 == 0 else repr(float(value))  # type: ignore[call-overload]


def places_among(levels: Sequence[Hashable], values: Iterable[Hashable]) -> Indices:
    """Return each value's position in `levels`, or -1 for an unseen category."""
    place_of = {category_key(level): k for k, level in enumerate(levels)}
    return np.array([place_of.get(category_key(value), -1) for value in values], np.intp)


def known_categories(X: Rows, columns: Collection[int]) -> dict[int, tuple[Hashable, ...]]:
    """Return the distinct values of those `columns` that hold anything but whole numbers.

    Whole numbers have one spelling in every numeric type, so they need no list.
    """
    listed = set(objects_of(X))
    if len(columns) and not is_sparse(X):
        places, part = unpacked_part(X)
        listed.update(places[(np.modf(numbers_of(part))[0] ** 2 > 0).any(axis=0)].tolist())
    known = {}
    for position in sorted(listed.intersection(columns)):
        with suppress(TypeError):  # `Delta` explains that it needs values that can be hashed.
            distinct = dict.fromkeys(column_values(X, position))
            known[position] = tuple(value for value in distinct if value is not None)
    return known


def respell(X: Rows, columns: Collection[int], known: Known, label: Callable[[int], str]) -> Rows:
    """Return X with each value of `columns` written as the known category that it stands for."""
    changed = {}
    for position in sorted((objects_of(X).keys() | known.keys()).intersection(columns)):
        values = column_values(X, position)
        with suppress(TypeError):
            matched = match_known(values, known.get(position, ()), label(position))
            _require_same_type(matched, known.get(position), label(position))
            if matched is not values:
                types = set(map(type, matched))
                are_floats = position not in objects_of(X) and types <= {float, type(None)}
                changed[position] = matched.astype(np.float64) if are_floats else matched
    return with_columns(X, changed)


def _require_same_type(values: Objects, known: Sequence[Hashable] | None, name: str) -> None:
    """Raise if several values, none of them known, are text where `fit` had none, or the reverse.

    Without a list, the known categories were whole numbers.
    """
    new, old = set(values) - {None}, [0] if known is None else known
    if (
        len(new) > 1
        and old
        and set(map(_is_text, new)).isdisjoint(map(_is_text, old))
        and set(map(category_key, new)).isdisjoint(map(category_key, known or ()))
    ):
        held = "numbers" if known is None else f"categories such as {show_value(known[0])}"
        raise ValueError(
            f"In fit, {name} held {held}, but now it has only others, such as "
            f"{show_value(min(new, key=str))}. Encode or decode it as it was in fit."
        )


def match_known(values: Objects, known: Sequence[Hashable], name: str) -> Objects:
    """Return `values` as the `known` categories where they stand for one, or the very same array.

    Text matches up to case and outer blanks, and numbers match in single precision. In a column
    that had no text, an unmatched numeral becomes its number. Raise if a match is ambiguous, or the
    type of the column, which errors call `name`, has changed in a way that loses it.
    """
    if not (unseen := set(values).difference(known, [None])):
        return values
    by_text, by_number = defaultdict(list), defaultdict(list)
    for category in known:
        by_text[_folded(category)].append(category)
        by_number[_in_single_precision(_number(category))].append(category)
    by_text.pop(None, None)

    def match(value: Any) -> Any:
        if _is_date(value) and by_text and not any(map(_is_date, known)):
            raise ValueError(
                f"In fit, {name} held text, such as {show_value(known[0])}, but now it has dates. "
                "Give it the same type in both."
            )
        if isinstance(value, float) and abs(value) >= 2**53 and any(map(_is_long_code, known)):
            raise ValueError(
                f"In fit, {name} held long integer codes, but now it has floats, such as {value}, "
                "which have lost digits. Read it as integers, or as text."
            )
        if len(alike := by_text.get(_folded(value), [])) == 1:
            return alike[0]
        if alike or (number := _number(value)) is None:
            return value
        near = by_number.get(_in_single_precision(number), [])
        if _is_text(value):  # Codes such as "1.10" and "1.1" differ, unless their type changed.
            near = [c for c in near if not _is_text(c) or (_is_printed(c) and _is_printed(value))]
        equal = [c for c in near if _number(c) == number]
        equal = equal or [c for c in near if _in_single_precision(number) in (number, _number(c))]
        if len(set(map(category_key, equal))) > 1:
            raise ValueError(
                f"In {name}, {show_value(value)} could be the category {show_value(equal[0])} or "
                f"{show_value(equal[1])}. Give it the type that it had in fit."
            )
        return equal[0] if equal else value if by_text else number

    matches = {value: match(value) for value in unseen}
    return as_objects(matches.get(value, value) for value in values)


def _is_text(value: object) -> bool:
    return isinstance(value, str | bytes)


def _is_date(value: object) -> bool:
    return isinstance(value, DATE_TYPES)


def _is_long_code(value: object) -> bool:
    return isinstance(value, Integral) and abs(int(value)) > 2**53


def _folded(value: object) -> str | None:
    """Return text without case and outer blanks, and None for anything else."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    return value.strip().casefold() if isinstance(value, str) else None


def _number(value: object) -> int | float | None:
    """Return the number that a value is or spells. True is 1."""
    if (text := _folded(value)) is not None:
        return TRUTH_VALUES.get(text, parse_numeral(text))
    if isinstance(value, Integral | np.bool_):
        return int(value)
    return float(value) if isinstance(value, Real | Decimal) else None


def _in_single_precision(number: int | float | None) -> int | float | None:
    """Round a fraction as float32 does. Whole numbers stay, since codes can have many digits."""
    if number is None or number % 1 == 0 or abs(number) > 1e30:
        return number
    return float(np.float32(number))


def _is_printed(text: object) -> bool:
    """Say whether text is what a program prints for its number: "1" or "1.0", but not "01"."""
    return _folded(text) == repr(_number(text))
