"""LPBoost's soft margin, as a loss."""

import math
import time
from functools import partial

import numpy as np

from mklcore.rows import RowCache, SignedRows
from mklearn.common.arrays import Floats
from mklearn.tasks.base import Fit, Products, Task, fill, scattered_order
from mklearn.tasks.chunks import improve
from mklearn.tasks.faces import off_constraint, whiten
from mklearn.tasks.pair_form import PairForm

LONGEST_STEP = 30.0  # as a factor on the margin

MAX_ROUNDS = 60
LEAST_VALUE = 1e-14  # of the kernel's diagonal. Below it, rounding hides whether the value is 0.


class MarginSearch:
    """Finds the margin ρ at which the dual variables sum to 1, by secants inside a bracket.

    The dual variables are piecewise linear in ρ.
    """

    def __init__(self) -> None:
        self._low, self._high = 0.0, math.inf
        self.next: float | None = None  # the ρ to solve at, once there has been a solve
        self._last: tuple[float, Floats] | None = None

    def extrapolate(self, margin: float, masses: Floats, tolerance: float) -> Floats:
        """Take the dual variables at `margin`, choose the next ρ, and return its warm start."""
        total = float(masses.sum())
        # An inexact solve is exact for some margin within its tolerance.
        if total > 1:
            self._high = min(self._high, margin + tolerance)
        else:
            self._low = max(self._low, margin - tolerance)
        last, self._last = self._last, (margin, masses)
        # While no variable is at its cap, they are proportional to the margin.
        last_margin, last_masses = (0.0, 0 * masses) if last is None else last
        rise = total - float(last_masses.sum())
        if rise * (margin - last_margin) > 0:
            step = (1 - total) / rise
            self.next = margin + step * (margin - last_margin)
            is_near = margin / LONGEST_STEP < self.next < margin * LONGEST_STEP
            if is_near and self._low < self.next < self._high:
                return masses + step * (masses - last_masses)
        if self._low > 0 and self._high < math.inf:
            self.next = math.sqrt(self._low * self._high)
        else:
            self.next = margin / LONGEST_STEP if total > 1 else 2 * margin
        return masses


class SoftMargin(Task):
    """The loss -max over ρ of ρ - sum(caps * max(0, ρ - signs * predictions)), with no intercept.

    Its dual variables u = signs * coef lie between 0 and `caps`, and sum to 1 over all the outputs
    together. That is the one-class problem on the kernel times outer(signs, signs).

    A row on the wrong side of a boundary misses two margins when each class has an output: its own
    class's and a rival's. Halving the caps then keeps the meaning that `nu` has for one output,
    and lets the few positive entries balance the many negative ones.
    """

    name = "soft-margin"
    remedy = "raise nu"

    def __init__(self, signs: Floats, row_weights: Floats, nu: float) -> None:
        self.signs, self.nu = np.ascontiguousarray(signs), nu
        self.targets, self.with_nu = self.signs, partial(SoftMargin, signs, row_weights)
        self._shares = row_weights / row_weights.sum() / min(len(signs), 2)
        self.unit_cap = 1 / (nu * row_weights.sum() * min(len(signs), 2))  # for a row of weight 1
        self.caps = np.tile(np.minimum(self._shares, nu) / nu, (len(signs), 1))

    def margin(self, predictions: Floats, errors: Floats | float = 0.0) -> tuple[float, float]:
        """Return the soft margin of the worst predictions within `errors`, and its ρ."""
        margins = (self.signs * predictions - errors).ravel()
        order = np.argsort(margins)
        masses = fill(self.caps.ravel()[order], 1.0)
        last = np.flatnonzero(masses > 1e-9 * self.caps.ravel()[order])[-1]
        return float((masses * margins[order]).sum()), float(margins[order[last]])

    def make_feasible(self, coef: Floats) -> Floats:
        return self.signs * self._with_unit_sum(self.signs * coef)

    def start(self) -> Floats:
        # Few rows, each at its cap, so that few rows of the kernel are needed.
        probe, masses = self.probe().ravel(), np.zeros(self.signs.size)
        scattered = scattered_order(len(masses))
        for sign in (1, -1):
            side = scattered[self.signs.ravel()[scattered] == sign]
            masses[side] = fill(self.caps.ravel()[side], abs(probe[side].sum()))
        return self.signs * masses.reshape(self.signs.shape)

    def probe(self) -> Floats:
        rivals = max(len(self.signs) - 1, 1)
        return self._shares * np.where(self.signs > 0, 1.0, -1 / rivals)

    def solve(
        self,
        kernel: RowCache,
        start: Floats,
        pull: Floats | float,
        accuracy: float,
        deadline: float,
    ) -> Fit:
        """Solve one output directly. For several, search for their shared ρ, solving each alone."""
        coef, outputs = start, kernel.dot(start)
        least = LEAST_VALUE * kernel.submatrix(np.argmax(np.abs(start).sum(0), keepdims=True))[0, 0]
        search, assumed = MarginSearch(), math.inf
        for _ in range(MAX_ROUNDS):
            # The tolerance is a share of the optimal value, which is known only afterwards.
            assumed = min(assumed, max(float((coef * outputs).sum()), least))
            tolerance = max(accuracy * assumed / 2, least / 10)
            rho = None
            if len(coef) > 1:
                rho = search.next or max(self.margin(outputs - pull)[1], assumed)
            # SMO keeps the sum of its variables, so each output has one more, as a slack.
            masses, slopes = np.zeros((2, len(coef), kernel.size + 1))
            masses[:, :-1], slopes[:, :-1] = self.signs * coef, self.signs * (outputs - pull)
            form = self._form_at(rho)
            for signs, own, slope in zip(self.signs, masses, slopes, strict=True):
                improve(form, SignedRows(kernel, signs), own, slope, tolerance, deadline)
            masses = masses[:, :-1]
            if rho is not None:
                masses = self._with_unit_sum(search.extrapolate(rho, masses, tolerance))
            coef = self.signs * masses
            outputs = kernel.dot(coef)
            value = float((coef * outputs).sum())
            solved = rho is None or not self._gap(coef, outputs - pull) > 2 * tolerance
            if (solved and not max(value, least) < assumed / 2) or time.perf_counter() > deadline:
                break
        return Fit(coef, np.zeros(len(coef)), outputs)

    def _gap(self, coef: Floats, outputs: Floats) -> float:
        return float((coef * outputs).sum()) - self.margin(outputs)[0]

    def _form_at(self, rho: float | None) -> PairForm:
        """Return the form of one output's masses: at the margin `rho`, or keeping their sum."""
        slack = 0.0 if rho is None else self.caps[0].sum() + 1
        zeros = np.zeros(self.caps.shape[1])
        target = np.append(zeros + (rho or 0.0), 0.0)
        return PairForm(target, np.append(zeros, -slack), np.append(self.caps[0], slack))

    def _with_unit_sum(self, masses: Floats) -> Floats:
        """Make `masses` feasible, if possible without moving any that is at a bound."""
        masses = np.clip(masses, 0.0, self.caps)
        room, excess = np.minimum(masses, self.caps - masses), masses.sum() - 1
        if abs(excess) < room.sum():
            return masses - room * (excess / room.sum())
        room = masses if excess > 0 else self.caps - masses
        return np.clip(masses - room * (excess / (room.sum() or 1.0)), 0.0, self.caps)

    def dual(self, coef: Floats) -> float:
        return 0.0

    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        return -self.margin(outputs, errors)[0]

    def polish(self, fit: Fit, errors: Floats, penalty: float) -> tuple[float, Floats]:
        return max(self.margin(fit.outputs, errors)[0], 0.0) / max(penalty, 1e-300), fit.intercept

    def curvature(self, kernel: RowCache, fit: Fit, products: Products) -> Floats:
        masses = self.signs * fit.coef
        free = (masses > 0) & (masses < self.caps)
        vectors = np.vstack([self.signs[free], products(*np.nonzero(free))])
        whitened = whiten(kernel, free, vectors, balanced=False)
        return off_constraint(whitened) if whitened[0].any() else vectors[1:, :0]
