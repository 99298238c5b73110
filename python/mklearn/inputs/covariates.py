"""Covariates: columns that enter a model as linear terms without a penalty, or fixed effects."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats, Indices
from mklearn.common.linalg import least_squares
from mklearn.common.memory import require_memory
from mklearn.common.messages import name_some, show_value, warn
from mklearn.inputs.categories import category_key, places_among
from mklearn.inputs.columns import Header, freeze_columns
from mklearn.inputs.kinds import Kind, Request
from mklearn.inputs.needs import Need, Reads
from mklearn.inputs.source import Source
from mklearn.inputs.statistics import ROUNDING
from mklearn.inputs.survey import survey_columns
from mklearn.inputs.table import Rows, column_numbers, column_values, objects_of

# A term is redundant if the earlier ones leave under this share of its deviation. Single precision
# in the user's table leaves about a tenth of it.
REDUNDANT = 1e-6


def names_any(covariates: object) -> bool:
    """Say whether the argument `covariates` names any column."""
    return not (covariates is None or (isinstance(covariates, list | tuple) and not covariates))


def ask_for_covariates(
    covariates: Any, source: Source, rows: Indices, argument: str = "covariates"
) -> dict[int, Reads]:
    """Return the position of each covariate, and whether it holds numbers. Text never does."""
    if not names_any(covariates):
        return {}
    try:
        named = source.header(rows).resolve(freeze_columns(covariates))
    except ValueError as error:
        cause = str(error).rstrip(".").partition("; got")[0]
        raise ValueError(f"{argument} must name columns of X, but {cause}.") from None
    if len(columns := tuple(dict.fromkeys(named))) < len(named) == source.shape[0]:
        raise ValueError(
            f"{argument} has an entry for each row, but must name columns of X. Put those values "
            "in X, and give that column's label or position."
        )
    kinds = survey_columns(source, rows, columns).kinds
    if (is_other := np.isin(kinds, (Kind.OBJECT, Kind.UNTYPED))).any():
        raise ValueError(
            f"Of the {argument}, {source.header().label(columns[is_other.argmax()])} holds no "
            "numbers, dates or categories. Convert it to one of those, as astype(str) does."
        )
    objects = objects_of(source.read(np.array(columns)))
    is_text = {k: any(isinstance(own, str | bytes) for own in objects[k]) for k in objects}
    return {
        column: Reads.NUMBERS if kind == Kind.NUMBER and not is_text.get(k) else Reads.CATEGORIES
        for k, (column, kind) in enumerate(zip(columns, kinds.tolist(), strict=True))
    }


def with_covariates(request: Request, covariates: Mapping[int, Reads], reader: str) -> Request:
    """Return a request that reads the covariates too. `Covariates` refuses their missing cells."""
    reads = request.reads.copy()
    reads[list(covariates)] |= np.array(list(covariates.values()), np.uint8)
    needs = (Need((column,), reader, False, True) for column in covariates)
    return request._replace(reads=reads, needs=(*request.needs, *needs))


@dataclass(frozen=True)
class Covariates:
    """How some columns become terms: one for a number, and one for each category but the first.

    For Cox's model, other columns may divide the rows into strata.
    """

    columns: tuple[int, ...]
    # For each column: its categories in order, or None for numbers.
    levels: tuple[tuple[Hashable, ...] | None, ...]
    names: tuple[str, ...]  # of the terms
    # `kept` has the positions of the linearly independent terms. With all terms standardised by
    # `centres` and `spreads`, the redundant ones were terms[:, kept] @ dependence in `fit`.
    kept: Any = None
    dependence: Any = None
    centres: Any = None
    spreads: Any = None
    stratifiers: tuple[int, ...] = ()  # their positions
    strata: tuple[tuple[Hashable, ...], ...] = ()  # each one's `category_key` in those columns

    @classmethod
    def learn(
        cls, X: Rows, asked: Mapping[int, Reads], header: Header, stratifiers: tuple[int, ...] = ()
    ) -> "Covariates":
        """Return the coding of the training rows X."""
        levels = tuple(
            _levels(X, k) if reads == Reads.CATEGORIES else None for k, reads in asked.items()
        )
        names: tuple[str, ...] = ()
        for column, own in zip(asked, levels, strict=True):
            suffixes = [""] if own is None else [f"={category_key(level)}" for level in own[1:]]
            names += tuple(header.describe((column,)) + suffix for suffix in suffixes)
        remedy = "Give a column with many categories a Delta kernel instead."
        require_memory(32.0 * len(X) * len(names), f"Coding {len(names)} covariates", remedy)
        coding = cls(tuple(asked), levels, names, stratifiers=stratifiers)
        coding = replace(coding, strata=tuple(dict.fromkeys(coding.stratum_keys(X, header))))
        terms = coding._terms(X, header)
        centres, spreads = terms.mean(axis=0), terms.std(axis=0)
        varies = spreads > ROUNDING * np.abs(centres)
        spreads = np.where(varies, spreads, np.abs(centres) + (centres == 0))
        standard = (terms - centres) / spreads * varies
        kept = independent_columns(standard)
        if len(kept) + 2 > len(X):
            raise ValueError(
                f"The covariates have {len(kept)} terms, which with the intercept fit all "
                f"{len(X)} rows exactly. Leave out any that identifies the rows. {remedy}"
            )
        others = np.delete(standard, kept, axis=1)
        dependence = least_squares(standard[:, kept].T, others.T, np.ones(len(X))).T
        return replace(coding, kept=kept, dependence=dependence, centres=centres, spreads=spreads)

    def design(self, X: Rows, header: Header) -> "Design":
        """Return the intercept and the terms that are not redundant, standardised."""
        standard = ((self.terms(X, header) - self.centres) / self.spreads).T[self.kept]
        slopes = np.column_stack([-self.centres, np.eye(len(self.names))]) / self.spreads[:, None]
        from_terms = np.vstack([np.eye(1, slopes.shape[1]), slopes[self.kept]])
        values = np.vstack([np.ones(len(X)), standard])
        return Design(values, from_terms, self, self.strata_of(X, header))

    def stratum_keys(self, X: Rows, header: Header) -> list[tuple[Hashable, ...]]:
        """Return what each row has in the columns of the strata; nothing if there are none."""
        for column in self.stratifiers:
            _require_present(X, column, header, "defines the strata")
        keys = (map(category_key, column_values(X, k).tolist()) for k in self.stratifiers)
        return list(zip(*keys, strict=True))

    def strata_of(self, X: Rows, header: Header) -> Indices | None:
        """Return each row's place among any `strata`, or raise if it has none."""
        if not (keys := self.stratum_keys(X, header)):
            return None
        if (places := places_among(self.strata, keys)).min() < 0:
            raise ValueError(
                f"Row {places.argmin()} is in the stratum "
                f"{self.describe_stratum(keys[places.argmin()], header)}, which fit did not see, "
                "so it has no baseline hazard. Fit with such rows, or merge that stratum with "
                "another."
            )
        return places

    def describe_stratum(self, key: tuple[Hashable, ...], header: Header) -> str:
        pairs = zip(self.stratifiers, key, strict=True)
        return ", ".join(f"{header.describe((column,))}={value}" for column, value in pairs)

    def are_known(self, X: Rows, header: Header) -> NDArray[np.bool_]:
        """Mark the rows for which `terms` would not raise: their effects were estimable in fit."""
        is_known = np.ones(len(X), dtype=bool)
        for column, levels in zip(self.columns, self.levels, strict=True):
            if levels is not None:
                is_known &= places_among(levels, column_values(X, column).tolist()) >= 0
        if len(rows := np.flatnonzero(is_known)):
            is_known[rows] = ~self._are_new(self._terms(X[rows], header)).any(axis=1)
        return is_known

    def terms(self, X: Rows, header: Header) -> Floats:
        """Return the terms, of shape (n_rows, n_terms).

        Raise for a missing value, an unseen category, or a row that breaks a linear dependence
        which held among the training rows. The effects of those were not estimable.
        """
        terms = self._terms(X, header)
        if (is_new := self._are_new(terms)).any():
            row, place = np.argwhere(is_new)[0].tolist()
            term = int(np.delete(np.arange(len(self.names)), self.kept)[place])
            raise ValueError(
                f'Covariate "{self.names[term]}" is {terms[row, term]:g} in row {row}. In fit it '
                "was constant, or followed from the other covariates, and here it does not; so its "
                "effect is unknown. Fit with such rows, or without that covariate."
            )
        return terms

    def warn_of_redundant(self) -> None:
        """Name the terms whose coefficient is set to 0."""
        if names := np.delete(np.array(self.names, dtype=object), self.kept).tolist():
            warn(
                f"Covariate {name_some(names)} is redundant: it is constant, or follows from the "
                "covariates before it. Its coefficient is 0, and the fit is that without it."
            )

    def _are_new(self, terms: Floats) -> NDArray[np.bool_]:
        """Mark, for each row and redundant term, a break of its dependence on the kept terms."""
        standard = (terms - self.centres) / self.spreads
        departures = np.delete(standard, self.kept, 1) - standard[:, self.kept] @ self.dependence
        return np.abs(departures) > 1e-3 * (1 + np.abs(standard).max(axis=1, initial=0))[:, None]

    def _terms(self, X: Rows, header: Header) -> Floats:
        return np.hstack([np.zeros((len(X), 0)), *self._blocks(X, header)])

    def _blocks(self, X: Rows, header: Header) -> Iterator[Floats]:
        """Yield each covariate's terms: its values, or indicators of its levels but the first."""
        for column, levels in zip(self.columns, self.levels, strict=True):
            _require_present(X, column, header, "is a covariate")
            if levels is None:
                yield column_numbers(X, column)[:, None]
                continue
            values = column_values(X, column).tolist()
            if (places := places_among(levels, values)).min() < 0:
                raise ValueError(
                    f"The covariate in {header.label(column)} has the category "
                    f"{show_value(values[places.argmin()])} in row {places.argmin()}, which fit "
                    "did not see, so its effect is unknown. Fit with such rows; or to predict new "
                    "categories, give the column a Delta kernel instead."
                )
            yield (places[:, None] == np.arange(1, len(levels))).astype(np.float64)


class Design(NamedTuple):
    """The design matrix of the fixed effects, with a row for each regressor.

    The first regressor is the intercept, except in Cox's model, which has none.
    """

    values: Floats  # (q, n)
    from_terms: Floats  # values = from_terms @ [1, all the covariates' terms]
    coding: Covariates | None = None
    strata: Indices | None = None  # each row's, for Cox's model

    @classmethod
    def of_intercept(cls, n_rows: int) -> "Design":
        return cls(np.ones((1, n_rows)), np.ones((1, 1)))

    def take(self, rows: Indices) -> "Design":
        strata = None if self.strata is None else self.strata[rows]
        return self._replace(values=np.take(self.values, rows, axis=1), strata=strata)


def _require_present(X: Rows, column: int, header: Header, role: str) -> None:
    if (is_missing := np.isnan(column_numbers(X, column))).any():
        raise ValueError(
            f"Input X contains NaN in row {is_missing.argmax()}, {header.label(column)}, which "
            f"{role}. Impute it, or drop those rows."
        )


def _levels(X: Rows, column: int) -> tuple[Hashable, ...]:
    distinct = {category_key(v): v for v in column_values(X, column).tolist() if v is not None}
    with suppress(TypeError):
        return tuple(sorted(distinct.values()))
    return tuple(sorted(distinct.values(), key=str))


def independent_columns(standard: Floats) -> Indices:
    """Return the columns that do not follow from those before them, by Gram and Schmidt."""
    basis, kept = np.zeros(standard.shape[::-1]), list[int]()
    for k, column in enumerate(standard.T / np.sqrt(len(standard))):
        for _ in range(2):  # The second pass removes the first one's rounding.
            column = column - basis[: len(kept)] @ column @ basis[: len(kept)]
        if (size := np.linalg.norm(column)) > REDUNDANT:
            basis[len(kept)] = column / size
            kept.append(k)
    return np.array(kept, dtype=np.intp)
