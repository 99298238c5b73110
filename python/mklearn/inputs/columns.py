"""The ways to name a kernel's columns, and their translation into positions."""

import numbers
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from mklearn.common.messages import name_some


def is_one_column(columns: object) -> bool:
    """Say whether `columns` is a lone label or position, and not a list of one."""
    return isinstance(columns, str) or not (
        isinstance(columns, Iterable | slice | None) or callable(columns)
    )


def freeze_columns(columns: Any) -> Any:
    """Return `columns` as None, a slice, a callable, or a tuple of ints, of bools or of labels."""
    if columns is None or isinstance(columns, slice) or callable(columns):
        return columns
    if isinstance(columns, tuple) and set(map(type, columns)) in ({int}, {bool}, {str}):
        return columns
    items = _as_items(columns)
    if not items:
        raise ValueError("columns is empty. Name at least one column, or pass None for all.")
    kinds = {type(item) if isinstance(item, int) else Hashable for item in items}
    if len(kinds) > 1 or not all(isinstance(item, Hashable) for item in items):
        raise ValueError(
            "columns must be integer positions, a slice, a boolean mask, dataframe column labels "
            f"or a callable that returns one of those; got {columns!r}."
        )
    return items


def _as_items(columns: Any) -> tuple[Any, ...]:
    return plain_labels([columns] if is_one_column(columns) else columns)


def plain_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Return labels as values that equal themselves, and that any format can save."""
    return tuple(label if type(label) is str else _plain_label(label) for label in labels)


def _plain_label(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, tuple):
        return plain_labels(label)
    is_plain = isinstance(label, str | bytes | int | float | None) and label == label
    # A date or a NaN becomes its text, in a tuple so that it is not taken for a string.
    return label if is_plain or not isinstance(label, Hashable) else (str(label),)


def columns_key(columns: Any) -> Hashable:
    """Return a dictionary key for frozen columns, on which a mask differs from positions 0, 1."""
    if isinstance(columns, slice):
        return (slice, columns.start, columns.stop, columns.step)
    if isinstance(columns, tuple):
        return (type(columns[0]).__name__, columns)
    return id(columns)


def string_labels(labels: Sequence[Hashable] | None) -> Sequence[str] | None:
    """Return the labels if they are all strings, which scikit-learn calls feature names."""
    are_strings = labels and all(isinstance(label, str) for label in labels)
    return cast(Sequence[str], labels) if are_strings else None


class Header:
    """The `size` columns of the user's X, with their labels if it has any.

    `values` returns those columns in the user's own form, for a callable that selects some. A
    kernel that names no columns reads all but the `reserved` ones.
    """

    def __init__(
        self,
        size: int,
        labels: Sequence[Hashable] | None = None,
        values: Callable[[tuple[int, ...] | None], Any] = lambda positions: None,
    ) -> None:
        self.size, self.labels, self._values = size, labels, values
        self.reserved: set[int] = set()

    @cached_property
    def names(self) -> Sequence[str] | None:
        return string_labels(self.labels)

    @cached_property
    def position_of(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.labels or ())}

    def select(self, positions: tuple[int, ...]) -> "Header":
        """Return the header of some of the columns."""

        def values(inner: tuple[int, ...] | None) -> Sequence[str] | None:
            return self._values(positions if inner is None else tuple(positions[k] for k in inner))

        return Header(len(positions), self.labels and [self.labels[k] for k in positions], values)

    def resolve(self, columns: Any) -> tuple[int, ...]:
        """Return the positions that frozen `columns` select."""
        if callable(columns):
            positions = self._resolve_selected(columns(self._values(None)))
        elif columns is None:
            positions = tuple(k for k in range(self.size) if k not in self.reserved)
        elif isinstance(columns, slice):
            positions = self._resolve_slice(columns)
        elif not isinstance(columns[0], int):
            positions = self.find(columns)
        elif isinstance(columns[0], bool):
            if len(columns) != self.size:
                raise ValueError(
                    f"its column mask has {len(columns)} entries, but X has {self.size} columns"
                )
            positions = tuple(np.flatnonzero(columns).tolist())
        else:
            for position in (min(columns), max(columns)):
                if not -self.size <= position < self.size:
                    raise ValueError(f"it reads column {position}, but X has {self.size} columns")
            positions = tuple(position % self.size for position in columns)
        if not positions:
            raise ValueError(f"it selects none of the {self.size} columns of X")
        return positions

    def find(self, labels: Iterable[Hashable]) -> tuple[int, ...]:
        """Return the positions of the columns that have these labels."""
        if self.labels is None:
            raise ValueError(
                "it gives its columns by name, so X must be a dataframe with such names. In a "
                'pipeline, call set_output(transform="pandas")'
            )
        try:
            return tuple(self.position_of[label] for label in plain_labels(labels))
        except KeyError as error:
            raise ValueError(f"X has no column named {error.args[0]!r}") from None

    def describe(self, positions: tuple[int, ...]) -> str:
        """Return a short name for a view, such as "all", "age" or "x0..x9"."""
        if len(positions) == self.size > 1 and positions == tuple(range(self.size)):
            return "all"
        labels = [self.names[k] if self.names else f"x{k}" for k in positions]
        if len(labels) <= 3:
            return ", ".join(labels)
        if positions == tuple(range(positions[0], positions[-1] + 1)):
            return f"{labels[0]}..{labels[-1]}"
        return f"{labels[0]}, {labels[1]} and {len(labels) - 2} more"

    def label(self, position: int) -> str:
        """Name a column for an error message."""
        return f"column {self.labels[position]!r}" if self.labels else f"column {position}"

    def name_some(self, positions: Iterable[int]) -> str:
        """Quote the labels, or else the positions, of the first few of some columns."""
        return name_some([str(self.labels[k] if self.labels else k) for k in positions])

    def _resolve_selected(self, selected: Any) -> tuple[int, ...]:
        """Read a selector's answer as labels. Integers are positions if no label is an integer."""
        if not (selected is None or isinstance(selected, slice)):
            selected = _as_items(selected)
            has_integer_labels = any(type(label) is int for label in self.labels or ())
            is_mask = all(isinstance(item, bool) for item in selected)
            if not selected or (has_integer_labels and not is_mask):
                return selected and self.find(selected)
        return self.resolve(freeze_columns(selected))

    def _resolve_slice(self, columns: slice) -> tuple[int, ...]:
        start, stop = columns.start, columns.stop
        if not isinstance(start, numbers.Integral | None):
            (start,) = self.find([start])
        if not isinstance(stop, numbers.Integral | None):
            # As in pandas, a slice by label includes its end.
            stop = self.find([stop])[0] + (1 if (columns.step or 1) > 0 else -1)
            stop = None if stop < 0 else stop
        if stop is not None and stop > self.size:
            raise ValueError(f"it reads columns up to {stop - 1}, but X has {self.size} columns")
        return tuple(range(self.size)[start : stop : columns.step])
