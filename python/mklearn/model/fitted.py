"""Everything that one fit produced. An estimator's fitted attributes are views of it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mklcore.threads import call_each
from mklearn.common.arrays import LEAST_SIDE, Floats, Indices, spans
from mklearn.common.memory import require_memory
from mklearn.inputs.codings import Coding, LabelCoding, RealCoding
from mklearn.inputs.columns import Header, plain_labels
from mklearn.inputs.covariates import Covariates
from mklearn.inputs.matrices import StackSchema
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import Rows, incomplete_rows
from mklearn.model.absent_views import AbsentViews, Part
from mklearn.model.details import Details
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.record import TrainingRecord
from mklearn.model.vote import Vote
from mklearn.solvers.loop import History


@dataclass(frozen=True)
class CovariateTerms:
    """The covariates' coefficients, of shape (n_outputs, n_terms), and any standard errors."""

    coding: Covariates
    coef: Floats
    errors: Floats | None

    @classmethod
    def none(cls, n_outputs: int) -> "CovariateTerms":
        """Return the terms of a model without covariates."""
        return cls(Covariates((), (), ()), np.zeros((n_outputs, 0)), np.zeros((n_outputs, 0)))

    @property
    def names(self) -> tuple[str, ...]:
        return self.coding.names

    def evaluate(self, rows: Rows, header: Header) -> Floats:
        """Return the covariates' part of the outputs, of shape (n_rows, n_outputs)."""
        return np.einsum("it,ct->ic", self.coding.terms(rows, header), self.coef)


@dataclass(frozen=True)
class FittedModel:
    """How X is read, the function of it, and how the function's outputs become predictions."""

    schema: Schema | StackSchema
    function: Expansion | Vote
    coding: Coding
    history: History | None = None
    record: TrainingRecord | None = None
    view_importances: Mapping[Hashable, float] | None = None
    view_missing_rows: dict[Hashable, int] | None = None
    details: Details | None = None
    covariates: CovariateTerms | None = None

    @property
    def columns(self) -> Indices:
        """The positions of the columns of X that the model reads."""
        columns = self.function.columns
        if columns is None:
            return np.arange(self.schema.n_columns)
        if not self.covariates:
            return columns
        coding = self.covariates.coding
        return np.union1d(columns, np.array([*coding.columns, *coding.stratifiers], np.intp))

    @property
    def covariate_terms(self) -> CovariateTerms:
        """The covariates' terms, which are empty if there are none. A `Vote` cannot have any."""
        assert isinstance(self.function, Expansion)
        return self.covariates or CovariateTerms.none(len(self.function.intercept))

    def read(self, X: Any) -> Any:
        """Check new rows, and return the columns that the model reads."""
        return self.schema.read(X, self.columns)

    def scores(self, X: Any, memory_limit: float | None = None) -> Floats:
        """Return the function on new rows without its intercept, of shape (n_rows, n_outputs)."""
        return self._scores(self.read(X), memory_limit)

    def outputs(self, X: Any, memory_limit: float | None = None) -> Floats:
        """Return the function on new rows, of shape (n_rows, n_outputs)."""
        return self._outputs_for(X, memory_limit)

    def contributions(self, X: Any, memory_limit: float | None = None) -> Floats:
        """Return each candidate kernel's term of the function, of shape (n_rows, D, n_outputs)."""
        assert isinstance(self.function, Expansion)
        rows, weights = self.read(X), self.function.weights
        n_rows = self._count(rows)
        shape = (n_rows, len(weights), len(self.function.intercept))
        n_bytes = 8.0 * n_rows * (shape[1] + 2 * np.count_nonzero(weights)) * shape[2]
        require_memory(n_bytes, "The table of contributions", "Ask for fewer rows at a time.")
        terms = np.zeros(shape)
        terms[:, weights != 0] = self._terms(rows, memory_limit)
        return terms

    def gram(self, X: Any, memory_limit: float | None = None) -> Floats:
        """Return the learned kernel between new rows and the support."""
        assert isinstance(self.function, Expansion)
        rows, remedy = self.read(X), "Ask for fewer rows at a time."
        n_bytes = 16.0 * self._count(rows) * len(self.function.support)
        require_memory(n_bytes, "The Gram matrix", remedy)
        gram = self.by_blocks(lambda function, block: function.gram(block), rows)
        for places, _, part in self._absent_parts(rows, memory_limit):
            gram[places] += part
        return gram

    def by_blocks(self, compute: Callable[[Expansion, Any], Floats], rows: Any) -> Floats:
        """Join `compute(function, block)` over blocks of rows that have been read, on threads."""
        function, is_stack = self.function, isinstance(self.schema, StackSchema)
        assert isinstance(function, Expansion)

        def on(part: slice) -> Floats:
            return compute(function, [matrix[part] for matrix in rows] if is_stack else rows[part])

        return np.concatenate(call_each(on, spans(self._count(rows), LEAST_SIDE)))

    def with_target_labels(self, y: Any) -> "FittedModel":
        """Return the model that knows its targets' labels, if y was a dataframe of several."""
        if not (
            isinstance(self.coding, RealCoding | LabelCoding) and len(getattr(y, "columns", ())) > 1
        ):
            return self
        labels = plain_labels(getattr(y, "column_names", y.columns))
        return replace(self, coding=replace(self.coding, labels=labels))

    def final(self, key: str) -> Any:
        """Return an entry of the last iteration's history, such as "gap", or None."""
        return self.history[-1].get(key) if self.history else None

    def _outputs_for(self, X: Any, memory_limit: float | None) -> Floats:
        """Read X, and return its outputs. A tuner's model knows those of its validation rows."""
        return self._outputs(self.read(X), memory_limit)

    def _outputs(self, rows: Any, memory_limit: float | None) -> Floats:
        scores = self._scores(rows, memory_limit)
        return scores + self.function.intercept if isinstance(self.function, Expansion) else scores

    def _terms(self, rows: Any, memory_limit: float | None) -> Floats:
        assert isinstance(self.function, Expansion)
        terms = self.function.evaluate_apart(rows, memory_limit)
        kept = self.function.views[self.function.weights != 0].tolist()
        for places, views, part in self._absent_parts(rows, memory_limit):
            shares = np.array([view in views for view in kept]) + 1e-300
            terms[places] += part[:, None] * (shares / shares.sum())[:, None]
        return terms

    def _scores(self, rows: Any, memory_limit: float | None) -> Floats:
        scores = self.function.evaluate(rows, memory_limit)
        for places, _, part in self._absent_parts(rows, memory_limit):
            scores[places] += part
        if self.covariates is None:
            return scores
        assert isinstance(self.schema, Schema)
        self.covariates.coding.strata_of(rows, self.schema.header)  # It refuses a new one.
        return scores + self.covariates.evaluate(rows, self.schema.header)

    def _absent_parts(self, rows: Any, memory_limit: float | None) -> Iterable[Part]:
        if isinstance(self.function, RowExpansion) and incomplete_rows(rows, self.columns).any():
            return self._absent_views.parts(rows, memory_limit)
        return ()

    @cached_property
    def _absent_views(self) -> AbsentViews:
        assert isinstance(self.function, RowExpansion)
        assert isinstance(self.schema, Schema)
        return AbsentViews(self.function, self.schema, self.view_missing_rows or {})

    def _count(self, rows: Any) -> int:
        return len(rows[0]) if isinstance(self.schema, StackSchema) else len(rows)
