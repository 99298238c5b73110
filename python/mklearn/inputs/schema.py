"""The columns of a table by label and kind, learned in `fit` so that later rows are read alike."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import show_value, warn
from mklearn.inputs.arrays import read_numbers
from mklearn.inputs.categories import known_categories, respell
from mklearn.inputs.columns import Header, string_labels
from mklearn.inputs.digest import lasting_digest
from mklearn.inputs.kinds import Kind, Request
from mklearn.inputs.needs import Need, Reads, needs_within, require_values
from mklearn.inputs.quantities import as_times, describe_non_numbers, in_seconds, to_floats
from mklearn.inputs.row_labels import row_labels_of
from mklearn.inputs.source import Source, open_list, open_source
from mklearn.inputs.table import (
    Rows,
    Table,
    column_numbers,
    dense_numbers,
    is_sparse,
    numbers_of,
    objects_of,
    packed_of,
    take_columns,
    to_sparse,
    widen,
    with_columns,
    with_objects,
)

QUANTITIES = {
    Kind.NUMBER: "numbers",
    Kind.NUMBER_AND_CODE: "numbers",
    Kind.DATE: "dates",
    Kind.DURATION: "durations",
}


@dataclass(frozen=True)
class Schema:
    """How the estimator `owner` read its table in `fit`."""

    owner: str
    labels: tuple[Hashable, ...] | None
    kinds: NDArray[np.uint8]
    categories: dict[int, tuple[Hashable, ...]]  # as `known_categories` gives them
    needs: tuple[Need, ...]
    not_present: str
    is_flat: bool  # X was a plain list of objects
    is_sparse: bool
    # Format 1 counted dates in their column's own unit, and did not note which columns had them.
    counts_ticks: bool = False
    packs: bool = False  # whether its kernels can read `Packed` rows, and did

    @classmethod
    def learn(
        cls,
        owner: str,
        source: Source,
        request: Request,
        rows: Indices | None = None,
        counts_ticks: bool = False,
    ) -> tuple["Schema", Rows]:
        """Check a table against a request, and return its schema and its rows.

        Only `rows`, if given, count as training rows.
        """
        header, columns = source.header(), np.flatnonzero(request.reads)
        as_given = set(columns[~request.is_quantity[columns]].tolist())
        X = source.read_in_place(columns, as_given)
        kinds, X = _learn_kinds(X, request, header, counts_ticks)
        if source.is_flat and request.reads[0] & Reads.NUMBERS:
            read_numbers(dense_numbers(X)[:, 0])  # It is refused, as any 1-D array of numbers is.
        require_values(X, request.needs, header, request.not_present)
        schema = cls(
            owner,
            labels=None if source.labels is None else tuple(source.labels),
            kinds=kinds,
            categories={},
            needs=request.needs,
            not_present=request.not_present,
            is_flat=source.is_flat,
            is_sparse=is_sparse(X),
            counts_ticks=counts_ticks,
            packs=packed_of(X) is not None,
        )
        return schema.having_seen(X if rows is None or len(rows) == len(X) else X[rows]), X

    @property
    def n_columns(self) -> int:
        return len(self.kinds)

    @property
    def feature_names(self) -> NDArray[np.object_] | None:
        return np.array(self.labels, dtype=object) if string_labels(self.labels) else None

    @property
    def header(self) -> Header:
        return Header(self.n_columns, self.labels)

    @property
    def columns(self) -> Indices:
        """The positions of the columns that any candidate kernel reads."""
        return np.flatnonzero(self.kinds)

    def read(self, X: Any, columns: Indices | None = None) -> Rows:
        """Return new rows in the layout of the training rows, checked.

        If both have labels, only the `columns` at those positions in `fit` are read, or by default
        all that were read then.
        """
        return self.with_known_categories(self.reread(X, columns))

    def reread(self, X: Any, columns: Indices | None = None) -> Rows:
        """Check and read rows as `read` does, but leave their categories spelled as given.

        For the training rows, this repeats what `learn` returned.
        """
        source = self._open(X)
        as_given = self._holding(Kind.CATEGORY, Kind.OBJECT, Kind.TEXT)
        needs = self.needs
        if self.labels is None or source.labels is None:
            self._check_unlabelled(source)
            columns = self.columns
            rows = source.read_in_place(columns, as_given)
        else:
            columns = self.columns if columns is None else columns
            positions = self._find(source, columns)
            moved = {int(p) for p, k in zip(positions, columns, strict=True) if k in as_given}
            rows = widen(source.read(positions, moved), columns, self.n_columns)
            if len(columns) < len(self.columns):
                needs = needs_within(needs, set(columns.tolist()))
        if not isinstance(X, Table):  # That holds its dates as seconds already.
            self._refuse_numbers_for_others(rows)
        rows = self._with_quantities(rows)
        if not self.is_flat:
            rows = with_objects(rows, as_given.intersection(columns.tolist()))
        require_values(rows, needs, self.header, self.not_present)
        return rows

    def with_known_categories(self, rows: Rows) -> Rows:
        """Return rows with their categories written as they were in the training rows."""
        columns = self._holding(Kind.NUMBER_CODE) | self.categories.keys()
        return respell(rows, columns, self.categories, self.header.label)

    def row_labels(self, X: Any) -> Any:
        """Return the labels of the rows of X, or None."""
        return row_labels_of(X)

    def having_seen(self, rows: Rows) -> "Schema":
        """Return the schema whose known categories are those of these training rows."""
        columns = self._holding(Kind.NUMBER_CODE, Kind.NUMBER_AND_CODE, Kind.CATEGORY)
        return replace(self, categories=known_categories(rows, columns))

    def restricted(self, columns: Indices) -> "Schema":
        """Return the schema that needs no values, and knows no categories, in any other column."""
        kept = set(columns.tolist())
        categories = {k: known for k, known in self.categories.items() if k in kept}
        return replace(self, categories=categories, needs=needs_within(self.needs, kept))

    def stored_as_in_fit(self, rows: Rows) -> Rows:
        """Return rows as sparse or as dense as the training rows were."""
        if objects_of(rows):
            return rows
        return to_sparse(rows) if self.is_sparse else dense_numbers(rows)

    def digest(self, rows: Rows) -> Floats:
        """Return numbers that stand for each row, and are the same in any process."""
        rows = self.stored_as_in_fit(rows)
        is_whole = self.is_sparse or self.kinds.all()
        return lasting_digest(rows if is_whole else take_columns(rows, self.columns))

    def _holding(self, *kinds: Kind) -> set[int]:
        """Return the positions of the columns of those kinds."""
        is_wanted = np.zeros(len(Kind), bool)
        is_wanted[list(kinds)] = True
        return set(is_wanted[self.kinds].nonzero()[0].tolist())

    def _with_quantities(self, X: Rows) -> Rows:
        """Return new rows with floats in the columns that held numbers, dates or durations."""
        converted, header = {}, self.header
        for position, column in objects_of(X).items():
            kind = Kind(self.kinds[position])
            if kind in (*QUANTITIES, Kind.NUMBER_CODE) and (times := as_times(column)) is not None:
                if not (self.counts_ticks or _kind_of_times(times) == kind):
                    raise self._changed_kind(position, QUANTITIES[_kind_of_times(times)])
                converted[position] = _times_as_floats(times, self.counts_ticks)
            elif kind in (Kind.NUMBER, Kind.NUMBER_AND_CODE):
                label, remedy = header.label(position), "It held numbers in fit."
                converted[position] = _numbers(column, "The model", label, remedy)
            elif kind in QUANTITIES:
                converted[position] = column_numbers(X, position)
                if not np.isnan(converted[position]).all():
                    raise self._changed_kind(position, describe_non_numbers(column)[0])
        return with_columns(X, converted)

    def _refuse_numbers_for_others(self, X: Rows) -> None:
        """Raise if a column that held dates, durations or text has only numbers."""
        for position in self._holding(Kind.DATE, Kind.DURATION, Kind.TEXT) - objects_of(X).keys():
            if not np.isnan(values := column_numbers(X, position)).all():
                raise self._changed_kind(position, f"numbers, such as {np.nanmax(values):g}")

    def _changed_kind(self, position: int, found: str) -> ValueError:
        kind, label = Kind(self.kinds[position]), self.header.label(position)
        held = QUANTITIES.get(kind, "text" if kind == Kind.TEXT else "numbers")
        example = ", as pandas.to_datetime does" if kind == Kind.DATE else ""
        return ValueError(
            f"In fit, {label} of X held {held}, but now it has {found}. Convert it to "
            f"{held}{example}."
        )

    def _open(self, X: Any) -> Source:
        if self.is_flat:
            return open_list(X)
        takes_list = self.n_columns == 1 and self.kinds[0] not in QUANTITIES
        source = open_source(X, one_column=takes_list, packs=self.packs)
        if source.is_flat and not takes_list:
            raise ValueError(
                "Expected 2D array, as in fit, but X is a plain list or has rows of unequal "
                "length. Reshape your data; or if each row is one object, fit on a 1-D array of "
                "objects."
            )
        return source

    def _check_unlabelled(self, source: Source) -> None:
        """Check columns that can only be matched by position, in scikit-learn's words."""
        if string_labels(source.labels):
            warn(f"X has feature names, but {self.owner} was fitted without feature names")
        elif string_labels(self.labels) and not (source.is_flat or isinstance(source.given, Table)):
            warn(
                f"X does not have valid feature names, but {self.owner} was fitted with feature "
                "names"
            )
        if source.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {source.shape[1]} features, but {self.owner} is expecting "
                f"{self.n_columns} features as input."
            )

    def _find(self, source: Source, columns: Indices) -> Indices:
        """Return the positions in `source` of the training `columns`, matched by label."""
        labels: Sequence[Hashable] = self.labels or ()
        wanted, position_of = [labels[k] for k in columns.tolist()], source.header().position_of
        if absent := [label for label in wanted if label not in position_of]:
            others = f" (nor {len(absent) - 1} more)" if len(absent) > 1 else ""
            raise ValueError(
                f"X has no column {show_value(absent[0])}{others}, which {self.owner} reads. "
                "Columns are found by the labels that they had in fit, so add or rename them; or "
                "pass an array with the columns in the order of fit. For a view that these rows "
                "lack, add empty columns, as X.reindex(columns=...) does."
            )
        return np.array([position_of[label] for label in wanted], dtype=np.intp)


def _learn_kinds(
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
            converted[position] = _times_as_floats(times, counts_ticks)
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


def _times_as_floats(times: NDArray[Any], counts_ticks: bool) -> Floats:
    """Return times in seconds, or else as counts of their own unit, with NaN for NaT."""
    if counts_ticks:
        return np.where(np.isnat(times), np.nan, times.astype(np.int64))
    return in_seconds(times)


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
