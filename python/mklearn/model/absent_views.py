"""Predicting rows that lack a whole view which the training rows had.

The function was never fitted to such rows. So the view is blanked in the support rows, and the
change in their outputs is regressed on what is left of the learned kernel. That predicts the
view's part of a new row from its other views.
"""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mklearn.common.arrays import Floats, Indices, group_places, tile_side
from mklearn.common.messages import name_some
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import Rows, take_columns, with_columns
from mklearn.kernels.masked import present_rows
from mklearn.model.expansion import RowExpansion

LEARNED_SHARE = 0.05  # of the support rows
MOST_ROWS, MOST_KEPT = 1500, 16  # of a regression; and regressions that a model keeps
MOST_JUDGED = 128  # outputs, by which the ridge is chosen
RIDGES = np.logspace(-6, 2, 17)  # times the kernel's largest eigenvalue
Part = tuple[Indices, list[Hashable], Floats]


class StandIn(NamedTuple):
    """The function kernel(x, rows) @ coef.T + intercept."""

    rows: Rows
    coef: Floats
    intercept: Floats


class AbsentViews:
    """The part of a function's outputs that its absent views would have given.

    The outputs of a function that is only a kernel are its values against the support rows.
    """

    def __init__(
        self, function: RowExpansion, schema: Schema, n_lacking: Mapping[Hashable, int]
    ) -> None:
        """`n_lacking` has the number of training rows that lacked each view."""
        # Among the training rows a kernel must stay symmetric, and so none may have a stand-in.
        self._is_kernel = function.is_kernel
        share = 0.0 if self._is_kernel else LEARNED_SHARE
        columns: dict[Hashable, set[int]] = {}
        for kernel in function.kernel.kernels:
            for leaf in kernel.leaves():
                view = leaf.view if leaf.view in n_lacking else kernel.view
                # A fit has learned a zero vector from one row, but a mean only from many.
                few = share * len(function.support) * leaf.fills_missing
                is_cell = len(leaf.columns) == 1 and view == schema.header.describe(leaf.columns)
                if n_lacking.get(view, np.inf) <= few and not is_cell:
                    columns.setdefault(view, set()).update(leaf.columns)
        self._function, self._n_read = function, len(function.columns)
        self._has_unused = len(n_lacking) > len(set(function.views[function.weights != 0]))
        self._has_unused &= len(schema.columns) > self._n_read
        self._views = {
            view: tuple(sorted(own))
            for view, own in columns.items()
            if self._has_unused or len(own) < self._n_read
        }
        self._stand_ins: dict[tuple[int, ...], StandIn] = {}

    def parts(self, X: Rows, limit: float | None) -> Iterator[Part]:
        """Yield the rows that lack the same views, those views, and their part of the outputs."""
        if not self._views:
            return
        lacks = np.array([~present_rows(take_columns(X, own)) for own in self._views.values()]).T
        patterns, numbers = np.unique(lacks, axis=0, return_inverse=True)
        kernel = self._function.kernel
        for marks, places in zip(patterns, group_places(numbers.ravel()).values(), strict=True):
            if views := [
                view for view, is_absent in zip(self._views, marks, strict=True) if is_absent
            ]:
                columns = tuple(k for view in views for k in self._views[view])
                if self._has_unused and len(set(columns)) == self._n_read:
                    remedy = 'method="easymkl"' if self._is_kernel else 'penalty="l2"'
                    raise ValueError(
                        f"Row {places[0]} of X lacks the view {name_some(list(map(str, views)))}, "
                        "and no other has any weight, so nothing is left to predict it from. Fit "
                        f"with {remedy}, which keeps every view; or without that view."
                    )
                rows, coef, intercept = found = self._stand_ins.get(columns) or self._fit(
                    columns, limit
                )
                if len(self._stand_ins) < MOST_KEPT:
                    self._stand_ins[columns] = found
                part = kernel.terms.expand(kernel.weights, X[places], rows, coef, tile_side(limit))
                yield places, views, part + intercept

    def _fit(self, columns: tuple[int, ...], limit: float | None) -> StandIn:
        """Fit by kernel ridge regression, with the ridge that has the least leave-one-out error."""
        function, kernel = self._function, self._function.kernel
        whole = function.support_rows[:: -(-len(function.support) // MOST_ROWS)]
        rows = with_columns(whole, dict.fromkeys(columns, np.full(len(whole), np.nan)))
        outputs = (
            function.gram if self._is_kernel else partial(function.evaluate, memory_limit=limit)
        )
        changes = outputs(whole) - outputs(rows)
        gram = kernel.terms.weighted_sum(kernel.weights, rows, rows)
        means, mean = gram.mean(axis=0), changes.mean(axis=0)
        values, vectors = np.linalg.eigh(gram - means - means[:, None] + means.mean())
        values, rotated = np.maximum(values, 0.0), vectors.T @ (changes - mean)

        judged = slice(None, None, -(-len(mean) // MOST_JUDGED))
        centred = changes[:, judged] - mean[judged]

        def loss(ridge: float) -> float:
            shares = values / (values + ridge)
            errors = centred - vectors @ (shares[:, None] * rotated[:, judged])
            freedom = np.maximum(1 - 1 / len(rows) - np.square(vectors) @ shares, 1e-12)
            return float(np.square(errors / freedom[:, None]).sum())

        size = max(values[-1], 1e-6 * gram.trace(), 1e-100)
        coef = vectors @ (rotated / (values + min(size * RIDGES, key=loss))[:, None])
        return StandIn(rows, np.ascontiguousarray(coef.T), mean - means @ coef)
