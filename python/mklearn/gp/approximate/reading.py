"""Reading the arguments of `fit` in pieces, from memory or from Dask collections."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mklearn.banks.workers import current_client
from mklearn.batches import dask_rows
from mklearn.batches.base import InMemory
from mklearn.batches.on_cluster import Batches, OnCluster, each, held
from mklearn.common.arrays import Floats, Indices, spans
from mklearn.fitting.data import StackData, TableData
from mklearn.fitting.losses import read_classes
from mklearn.fitting.settings import Settings
from mklearn.gp.approximate.points import Points
from mklearn.gp.approximate.sizes import LEAST_BATCH, batch_rows
from mklearn.gp.problem import Problem, Units
from mklearn.gp.response import COUNTS, Options, Piece, Response, has_several_columns
from mklearn.inputs.codings import ClassCoding
from mklearn.inputs.covariates import ask_for_covariates
from mklearn.inputs.needs import Reads
from mklearn.inputs.row_labels import as_texts, mismatch, require_same_rows, row_labels_of
from mklearn.inputs.source import open_source, take_rows
from mklearn.inputs.table import dense_numbers, incomplete_rows, objects_of
from mklearn.inputs.targets import (
    read_counts,
    read_groups,
    read_labels,
    read_precision,
    read_present,
    read_real_targets,
    require_targets,
)
from mklearn.kernels.category_levels import number_levels

MOST_TERMS = 1000  # of the covariates
NEEDS_BACKEND = (
    'X is a Dask collection. Set backend="dask" to fit it on a cluster, or call its compute() to '
    "fit it in this process."
)


# From (a target or a covariate's column, a level or the sign of an extreme) to the best row that
# shows it, as (its signed value, or 0 for a level; its number among all the rows).
Examples = dict[tuple[Hashable, Hashable], tuple[float, int]]


class GivenInMemory:
    """The arguments of `fit` as arrays or dataframes in this process.

    They are read as one piece, so that errors give true row numbers, and only then cut into
    batches.
    """

    def __init__(
        self, settings: Settings, data: TableData | StackData, response: Response, groups: Any
    ) -> None:
        coding, self._precision = response.coding, response.precisions
        self._y = coding.classes[response.y] if isinstance(coding, ClassCoding) else response.y
        self._groups = None if response.groups is None else read_present(groups, "groups")
        self._data, self._backend = data, settings.backend
        self.n_rows = data.n_rows
        self.spans = spans(data.n_rows, batch_rows(data.n_rows, data.n_columns))
        self.pieces: Batches = InMemory([self.take(slice(None))])

    def take(self, rows: Any) -> Piece:
        groups = None if self._groups is None else self._groups[rows]
        return Piece(0, self._data.take(rows), self._y[rows], self._precision[rows], groups)

    def read(self, reader: Callable[[Piece], Points]) -> Batches:
        points = reader(self.pieces.fetch()[0])
        batches = [points[span] for span in self.spans]
        if self._backend:
            return OnCluster(current_client(), list(map(held, batches)))
        return InMemory(batches)


class GivenOnCluster:
    """The arguments of `fit` when X is a Dask collection.

    They are cut into pieces of the batch size, so that the user's partitions change no result.
    """

    def __init__(self, settings: Settings, given: Piece) -> None:
        X = given.X
        if settings.backend != "dask":
            raise ValueError(NEEDS_BACKEND)
        require_targets(settings.owner, given.y)
        if X.ndim != 2:
            raise ValueError(f"X must have two dimensions, of rows and columns; got {X.ndim}.")
        self._client = current_client()
        self._columns = list(map(self._open, dask_rows.computed_together(*given[1:])))
        self.n_rows = self._columns[0].n_rows
        for name, argument in zip(Piece._fields[2:], self._columns[1:], strict=True):
            if argument is not None and (count := _count(argument)) != self.n_rows:
                raise ValueError(
                    f"X and {name} have inconsistent numbers of samples: {self.n_rows} and {count}."
                )
        if self.n_rows == 0:
            raise ValueError("X has 0 samples.")
        self.spans = spans(self.n_rows, batch_rows(self.n_rows, int(X.shape[1])))

    @cached_property
    def pieces(self) -> Batches:
        firsts = [span.start for span in self.spans]
        pieces = OnCluster(self._client, each(Piece, firsts, *map(self._cut, self._columns)))
        del self._columns  # The workers may now forget the partitions.
        for name in Piece._fields[2:]:
            balance, error = pieces.reduce(partial(_compare_labels, name), _add_comparisons)
            if error and balance % 2**64 == 0:  # The labels are X's, in another order.
                raise error
        return pieces

    def take(self, rows: Indices) -> Piece:
        """Return the rows with these increasing numbers."""
        columns = zip(*self.pieces.reduce(partial(_take, rows), list.__add__), strict=True)
        joined = (None if own[0] is None else dask_rows.concatenate(list(own)) for own in columns)
        return Piece(0, *joined)

    def read(self, reader: Callable[[Piece], Points]) -> Batches:
        return self.pieces.map(reader)

    def _open(self, given: Any) -> Any:
        if dask_rows.is_lazy(given):
            return dask_rows.Partitions(self._client, given)
        return given if given is None or hasattr(given, "iloc") else np.atleast_1d(given)

    def _cut(self, argument: Any) -> list[Any]:
        if isinstance(argument, dask_rows.Partitions):
            return argument.rows(self.spans)
        if argument is None:
            return [None] * len(self.spans)
        return [held(take_rows(argument, span)) for span in self.spans]


Given = GivenInMemory | GivenOnCluster


def _count(argument: Any) -> int:
    return argument.n_rows if isinstance(argument, dask_rows.Partitions) else len(argument)


def _compare_labels(name: str, piece: Piece) -> tuple[int, ValueError | None]:
    """Return the sum of the hashes of X's row labels less an argument's, and any first mismatch.

    Labels that are plainly of other rows are refused at once.
    """
    from pandas.util import hash_array

    labels, own = row_labels_of(piece.X), row_labels_of(values := getattr(piece, name))
    with errors_counted_from(piece.first):
        require_same_rows(labels, **{name: values})
    if labels is None or own is None or own.equals(labels):
        return 0, None
    first, second = (hash_array(np.array(as_texts(index), object)) for index in (labels, own))
    error = mismatch("X", labels, name, own, piece.first) if (first != second).any() else None
    return int((first - second).sum()), error


def _add_comparisons(first: Any, second: Any) -> tuple[int, ValueError | None]:
    return first[0] + second[0], first[1] or second[1]


def _take(rows: Indices, piece: Piece) -> list[list[Any]]:
    low, high = np.searchsorted(rows, [piece.first, piece.first + piece.X.shape[0]])
    places = rows[low:high] - piece.first
    if not len(places):
        return []
    return [[None if values is None else take_rows(values, places) for values in piece[1:]]]


def reader_for(problem: Problem) -> Callable[[Piece], Points]:
    """Return what reads a piece as the problem's own rows were read. y stays in its own units."""
    schema, covariates = problem.training.schema, problem.training.covariates
    coding, from_terms = problem.response.coding, problem.units.from_terms
    has_groups = problem.groups is not None

    def read(piece: Piece) -> Points:
        with errors_counted_from(piece.first):
            rows = schema.read(piece.X)
            y: Any = coding.read(piece.y, count := len(rows))
            precisions = read_precision(piece.precision, count)
            groups = read_groups(piece.groups, count) if has_groups else None
            terms = np.ones((count, 1))
            if covariates:
                terms = np.hstack([terms, covariates.terms(rows, schema.header)])
        return Points(
            numbers=piece.first + np.arange(count),
            is_complete=~incomplete_rows(rows, schema.columns),
            y=coding.as_outputs(y).T,
            precisions=precisions,
            shares=np.ones(count),
            rows=rows,
            design=np.einsum("it,qt->iq", terms, from_terms),
            groups=groups,
            given_y=y,
            given_precisions=precisions,
        )

    return read


def in_units(units: Units, points: Points) -> Points:
    """Return points that have just been read, on the latent scale."""
    trend = np.einsum("iq,cq->ic", points.design, units.trend)
    y = (units.warp(points.y) - trend) / units.scales
    return replace(points, y=y, trend=trend, precisions=points.precisions / units.precision)


@contextmanager
def errors_counted_from(first: int) -> Iterator[None]:
    """Add to a ValueError from the block that its row numbers count from row `first` of X."""
    try:
        yield
    except ValueError as error:
        if first == 0:
            raise
        raise ValueError(f"In the batch whose row 0 is row {first} of X: {error}") from None


def find_rare_rows(pieces: Batches, options: Options, covariates: Any) -> Indices:
    """Return the number of a row for each class, covariate level, and least and greatest value."""
    find = partial(_examples_in, replace(options, views=None), covariates)
    return np.unique([row for _, row in pieces.reduce(find, _merge).values()])


def _examples_in(options: Options, covariates: Any, piece: Piece) -> Examples:
    """Check one piece's y, and return its row for each class, covariate level and extreme."""
    found: Examples = {}

    def add_levels(name: Hashable, levels: list[Any], codes: Indices) -> None:
        distinct, firsts = np.unique(codes, return_index=True)
        for code, row in zip(distinct.tolist(), firsts.tolist(), strict=True):
            found[name, levels[code] if code >= 0 else None] = 0.0, piece.first + row

    def add_extremes(name: Hashable, values: Floats) -> None:
        for sign in (-1, 1):
            row = int((sign * values).argmax())
            found[name, sign] = sign * values[row], piece.first + row

    with errors_counted_from(piece.first):
        count = piece.X.shape[0] if hasattr(piece.X, "shape") else len(piece.X)
        if options.are_classes and not has_several_columns(piece.y):
            # Only a full batch can tell identifiers from classes. The last may have very few rows.
            labels = (read_classes if count >= LEAST_BATCH else read_labels)(piece.y, count)
            add_levels("y", labels.classes.tolist(), labels.codes)
        else:
            if options.likelihood in COUNTS:
                targets = read_counts(piece.y, count)
            else:
                targets = read_real_targets(piece.y, count, several=True)
            for k, values in enumerate(targets.reshape(count, -1).T):
                add_extremes(("y", k), values)
        if covariates is not None:
            source = open_source(piece.X)
            for column, reads in ask_for_covariates(covariates, source, np.arange(count)).items():
                rows = source.read(np.array([column]))
                if reads == Reads.CATEGORIES:
                    add_levels(column, *number_levels(rows, 0))
                elif not objects_of(rows):
                    add_extremes(column, dense_numbers(rows)[:, 0])
    return _merge(found, {})


def _merge(first: Examples, second: Examples) -> Examples:
    """Keep the more extreme row for each key, or the earlier; and refuse too many levels."""
    both = first | {k: row for k, row in second.items() if k not in first or row[0] > first[k][0]}
    if sum(isinstance(key[0], int) for key in both) > MOST_TERMS:
        raise ValueError(
            f"The covariates have over {MOST_TERMS} terms, which is too many for approximate "
            "inference. Leave a column with many categories to the kernels instead."
        )
    return both
