"""Tasks whose dual is one pair form for each output."""

import time
from typing import Any

import numpy as np
from scipy.sparse import diags

from mklcore.rows import RowCache
from mklearn.common.arrays import Floats
from mklearn.tasks.base import Fit, Products, Task
from mklearn.tasks.chunks import improve
from mklearn.tasks.faces import whiten
from mklearn.tasks.pair_form import PairForm

FINEST_TOLERANCE = 1e-15  # of the outputs' size
# The outputs are updated from the changes in the coefficients. They are computed afresh if that
# update's rounding error could be more than this many times that of a fresh product.
MOST_TRAVEL = 4


class PairTask(Task):
    """A task whose dual is a `PairForm` for each output. Subclasses add the primal loss."""

    form: PairForm  # with arrays of shape (n_outputs, n)
    ridge: Floats | None = None  # added to the diagonal of K, by a task that has its own `solve`
    gap_is_tolerance = False  # whether SMO's tolerance is about the relative gap, whatever C is

    def start(self) -> Floats:
        return np.zeros(self.form.target.shape)

    def make_feasible(self, coef: Floats) -> Floats:
        """Clip the coefficients, and make each output's sum to what those of `start` do."""
        coef, start = np.clip(coef, self.form.lower, self.form.upper), self.start()
        excess = coef.sum(axis=1, keepdims=True) - start.sum(axis=1, keepdims=True)
        # Coefficients that differ from `start` in the direction of the excess move back, pro rata.
        surplus = np.maximum(np.sign(excess) * (coef - start), 0.0)
        totals = surplus.sum(axis=1, keepdims=True)
        return coef - excess * (surplus / np.where(totals > 0, totals, 1.0))

    def solve(
        self,
        kernel: RowCache,
        start: Floats,
        pull: Floats | float,
        accuracy: float,
        deadline: float,
    ) -> Fit:
        """Run SMO with ever lower tolerances until the relative gap is within `accuracy`.

        The gap that a given tolerance leaves can depend on C, so it is measured after each run.
        """
        coef, outputs = start.copy(), kernel.dot(start)
        size = self.output_size(coef, outputs)
        tolerance, roots = accuracy * size, np.sqrt(np.abs(kernel.diagonal_entries()))
        while True:
            before = np.abs(coef)
            moves = [
                improve(self.form.on(output), kernel, coef[output], pulled, tolerance, deadline)
                for output, pulled in enumerate(outputs - pull)
            ]
            intercept, moved, travel = map(np.array, zip(*moves, strict=True))
            excess = ((before + travel - MOST_TRAVEL * np.abs(coef)) * roots).sum(axis=1)
            outputs = kernel.dot(coef) if (excess > 0).any() else outputs + moved
            fit = Fit(coef, intercept, outputs)
            if self.gap_is_tolerance or tolerance <= FINEST_TOLERANCE * size:
                return fit
            dual, pulled = self.dual(coef), outputs - pull
            gap = self.loss(pulled, intercept, 0.0) - dual + float((coef * pulled).sum())
            allowed = accuracy * abs(dual - fit.squared_norm / 2)
            if not gap > allowed or time.perf_counter() > deadline:
                return fit
            tolerance *= max(0.3 * allowed / gap, 0.01)

    def dual(self, coef: Floats) -> float:
        slope = self.form.target
        if self.form.epsilon:
            slope = slope - self.form.epsilon * np.sign(coef)
        if self.ridge is not None:
            slope = slope - self.ridge * coef / 2
        return float((coef * slope).sum())

    def conic_dual(self, coef: Any, unit: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        form, sums = self.form, cp.sum(coef, axis=1) == self.start().sum(axis=1) / unit
        value = cp.sum(cp.multiply(form.target / unit, coef))
        if form.epsilon:
            value -= form.epsilon / unit * cp.sum(cp.abs(coef))
        if self.ridge is not None:
            value -= cp.sum_squares(coef @ diags(np.sqrt(self.ridge))) / 2
        if np.isinf(form.upper).all():
            return value, [sums]
        return value, [coef >= form.lower / unit, coef <= form.upper / unit, sums]

    def curvature(self, kernel: RowCache, fit: Fit, products: Products) -> Floats:
        free = self.form.are_free(fit.coef)
        return whiten(kernel, free, products(*np.nonzero(free)))
