"""Reference kernels: stand-ins that depend on the guide rows and a few integers alone.

Standardising the guide by itself undoes any shift and scale that saw the other rows. The fitted
function is unchanged; it is only rewritten in the stand-ins, where its norms are a little larger.
"""

import math
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from mklearn.bounds._assumptions import Assumptions, measured_rule
from mklearn.bounds._subject import Subject, TrueKernels
from mklearn.bounds._tails import code_length
from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.table import (
    Rows,
    as_rows,
    column_numbers,
    dense_numbers,
    is_sparse,
    numbers_of,
    objects_of,
    stored_values,
    take_columns,
    with_values,
)
from mklearn.kernels import Delta, Gaussian, Kernel, Masked, Polynomial
from mklearn.kernels.masked import present_rows, unmasked
from mklearn.kernels.normalization import Normalization

MOST_GUIDE_ROWS = 5000
STEPS = 8  # in each doubling of a scale or a width
MOST_INFLATION = 300.0  # as a logarithm. Every bound is vacuous long before.


def _coordinates(X: Rows, guide: Indices, assumed: Assumptions) -> tuple[Floats, Floats, Floats]:
    """Return each column's centre and unit, in z = (x - centre) / unit, and their cost in nats."""
    n_rows, n_columns = X.shape
    centre, unit, costs = np.zeros(n_columns), np.ones(n_columns), np.zeros(n_columns)
    for k in np.flatnonzero(assumed.rescaled).tolist():
        column = column_numbers(X, k)
        values, step = column[guide][~np.isnan(column[guide])], 0
        low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
        if low == high:
            # The guide cannot tell this column's scale. If it matters, pay for its 64 bits.
            centre[k] = low
            costs[k] = math.log(2) * (65 if (np.abs(column - low) > 0).any() else 1)
        else:
            centre[k], spread = low, high - low
            if not assumed.min_max[k]:
                centre[k], spread = values.mean(), spread * ((values - low) / spread).std()
            if abs(min(spread, 2.0) ** 2 - 1) > min(0.4, 8 / math.sqrt(n_rows)):
                step = round(-STEPS * math.log2(spread))
            unit[k] = 2 ** (math.log2(spread) + step / STEPS)
        costs[k] += code_length(step, 1 / 16)
    return centre, unit, costs


class Reference:
    """The stand-ins for the covered kernels, each of mean diagonal 1 on the guide."""

    def __init__(self, subject: Subject, assumptions: Assumptions) -> None:
        self._subject = subject
        self._base_cost = assumptions.cost
        order = np.random.RandomState(0).permutation(subject.n_rows)
        self.guide, self.scored = np.split(order, [min(subject.n_rows // 2, MOST_GUIDE_ROWS)])
        self._covered = np.flatnonzero(assumptions.covered).tolist()
        self.active = np.searchsorted(self._covered, subject.active)
        self.centre, self.unit, self._costs = _coordinates(subject.X, self.guide, assumptions)
        self._widths: dict[Hashable, tuple[float, float]] = {}  # a factor and its cost
        self.tiles = subject.tiles
        if assumptions.remeasure:
            Z = subject.X
            if assumptions.rescaled.any():
                Z = as_rows((dense_numbers(Z) - self.centre) / self.unit, objects_of(Z))
            kernels = [self._stand_in(j, Z) for j in self._covered]
            self.tiles = TrueKernels(kernels, Z, subject.normalization, subject.room)
        sizes = np.array([own[self.guide].mean() for own in self.tiles.diagonals])
        self.sizes = np.where(sizes > 1e-300, sizes, 1.0)

    def cost(self, used: Iterable[int]) -> float:
        """Return the nats that pin down the stand-ins at the positions `used`."""
        originals = [self._covered[position] for position in used]
        columns = set().union(*{self._subject.kernels[j].columns for j in originals})
        measurements = {self._measurement(j) for j in originals} & self._widths.keys()
        widths = math.fsum(self._widths[key][1] for key in measurements)
        return self._base_cost + float(self._costs[sorted(columns)].sum()) + widths

    @cached_property
    def squared_norms(self) -> Floats:
        """Of the active kernels' functions in the stand-ins: (n_active, n_outputs)."""
        subject, norms = self._subject, self._subject.squared_norms.copy()
        batches: dict[Hashable, list[int]] = {}
        for k, j in enumerate(subject.active.tolist()):
            if key := self._rewriting(j, self.active[k]):
                batches.setdefault(key, []).append(k)
        for members in batches.values():
            norms[members] = self._rewritten_norms(np.array(members))
        return norms * self.sizes[self.active, None]

    @cached_property
    def bias(self) -> Floats:
        """The intercept, with the constants that a shift moves out of the linear kernels."""
        subject, bias = self._subject, self._subject.bias.copy()
        for k, j in enumerate(subject.active.tolist()):
            kernel = unmasked(subject.kernels[j])
            is_rewritten = self._rewriting(j, self.active[k])
            if is_rewritten and not isinstance(kernel, Gaussian) and kernel.profile()[1] == 0:
                X = dense_numbers(take_columns(subject.X[subject.support], kernel.columns))
                at_centre = (X * self.centre[list(kernel.columns)]).sum(axis=1)
                factor = subject.factors[k] * kernel.profile()[0]
                bias += factor * (subject.coef[k] * at_centre).sum(axis=1)
        return bias

    def _measurement(self, j: int) -> Hashable:
        return self._subject.kernels[j].columns, measured_rule(self._subject.asked[j])

    def _stand_in(self, j: int, Z: Rows) -> Kernel:
        asked, bound = unmasked(self._subject.asked[j]), self._subject.kernels[j]
        kernel = unmasked(bound)
        rule, key = measured_rule(asked), self._measurement(j)
        if rule is None:
            return bound
        if key not in self._widths:
            # The median holds all its distances at once, and any part of the guide will do.
            limit = (rule == "median" and self._subject.memory_limit) or math.inf
            sample = self.guide[: int(min(max(math.sqrt(limit / 40), 2), len(self.guide)))]
            rows = take_columns(Z[sample], kernel.columns)
            rows = rows[present_rows(rows)]
            on_guide = kernel.gamma_by_rule(
                rule, rows, np.ones(len(rows)), np.random.RandomState(0)
            )
            step = round(STEPS * math.log2(kernel.gamma / asked.multiplier / on_guide))
            self._widths[key] = on_guide * 2 ** (step / STEPS), code_length(step, 1)
        stand_in = kernel.with_changes(gamma=asked.multiplier * self._widths[key][0])
        return Masked(stand_in) if isinstance(bound, Masked) else stand_in

    def _rewriting(self, j: int, position: int) -> Hashable:
        """Return None if kernel j is its own stand-in, else a key for those rewritten alike."""
        kernel: Any = self._subject.kernels[j]
        stand_in, columns = self.tiles.kernels[position], list(kernel.columns)
        is_moved = self.centre[columns].any() or (self.unit[columns] != 1).any()
        if stand_in is kernel and not is_moved:
            return None
        if isinstance(unmasked(kernel), Delta):  # No change of scale alters it.
            return None
        if isinstance(unmasked(kernel), Gaussian):
            return self._measurement(j)
        return kernel.columns, kernel.profile()[:2]

    def _rewritten_norms(self, members: Indices) -> Floats:
        """Return the squared norms, as quadratic forms of the coefficients in other kernels."""
        subject = self._subject
        originals = [unmasked(subject.kernels[j]) for j in subject.active[members]]
        first, columns = originals[0], list(originals[0].columns)
        X = take_columns(subject.X[subject.support], first.columns)
        present = present_rows(X)  # The others add nothing to a masked kernel's function.
        if not present.any():
            return np.zeros(subject.coef[members].shape[:2])
        X = X[present]
        centre, unit = self.centre[columns], self.unit[columns]
        gamma, offset, _ = first.profile()
        kernels: list[Kernel]
        if isinstance(first, Gaussian):
            # The function's squared spectrum, integrated against the inverse of the stand-in's.
            stand_in = unmasked(self.tiles.kernels[self.active[members[0]]])
            stretch = unit**2 * gamma / stand_in.profile()[0]  # below 2, by the choice of steps
            inflation = math.exp(min(-np.log(stretch * (2 - stretch)).sum() / 2, MOST_INFLATION))
            X, kernels = _divide_columns(X, np.sqrt(2 - stretch)), originals
        else:
            # offset + gamma <x, centre + unit z> is an inner product with (√offset, √gamma z).
            X = dense_numbers(X)
            constant = (offset + gamma * (X * centre).sum(axis=1)) / math.sqrt(offset or math.inf)
            inflation, X = 1.0, np.column_stack([constant, math.sqrt(gamma) * unit * X])
            kernels = [Polynomial(int(kernel.profile()[2]), coef0=0) for kernel in originals]
        kernels = [kernel.with_changes(columns=tuple(range(X.shape[1]))) for kernel in kernels]
        tiles = TrueKernels(kernels, X, Normalization(), subject.room)
        coef = np.compress(present, subject.coef[members], axis=2)
        factors = subject.factors[members]
        _, norms = tiles.expand(np.arange(len(kernels)), factors, coef, np.arange(len(X)))
        return inflation * norms


def _divide_columns(X: Rows, divisors: Floats) -> Rows:
    own = divisors[numbers_of(X).indices] if is_sparse(X) else divisors
    return as_rows(with_values(X, stored_values(X) / own), {})
