"""Fixed effects: the intercept and the covariates' terms, which have no penalty.

Their coefficients b, of shape (n_outputs, q), add b Z to the outputs, for a design Z of shape
(q, n). In the dual they are the constraints Z β = 0.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mklcore.linalg import inner_products, matrix_product
from mklearn.common.arrays import Floats
from mklearn.tasks.smooth.loss import Local, SmoothLoss, flattened

# An effect with less than this share of the curvature is not moved: it separates its rows.
FLAT = 1e-12
MOST_STEPS, MOST_HALVINGS = 60, 40
ROUNDING = 1e-14  # of a loss


def spread_out(effects: Floats, design: Floats) -> Floats:
    """Return what the effects add to the outputs."""
    return np.einsum("...q,qi->...i", effects, design)


class Profiled:
    """A loss near some outputs, with the effects at their best for any change in the outputs.

    Its Hessian is R P Rᵀ, where P projects out of the whitened design.
    """

    def __init__(self, local: Local, design: Floats) -> None:
        self.local, self.design = local, np.ascontiguousarray(design)
        self._whitener = np.zeros((0, 0))  # Its square is the inverse of Z W Zᵀ.
        if len(design):
            values, vectors = np.linalg.eigh(local.gram(design))
            kept = values > FLAT * local.size + 1e-300
            self._whitener = np.ascontiguousarray((vectors[:, kept] / np.sqrt(values[kept])).T)
        self.rank = len(self._whitener)

    @cached_property
    def descent(self) -> Floats:
        """The negative gradient after Newton's step in the effects, which satisfies Z β = 0."""
        coef = self.local.descent
        return coef - self.hessian_times(spread_out(self.step(coef), self.design))

    def step(self, coef: Floats) -> Floats:
        """Return Newton's step in the effects, given the negative gradient `coef`."""
        shape = (*coef.shape[:-1], len(self.design))
        if not self.rank:
            return np.zeros(shape)
        moments = inner_products(flattened(coef), self.design).reshape(-1, self._whitener.shape[1])
        whitened = inner_products(moments, self._whitener)
        return matrix_product(whitened, self._whitener).reshape(shape)

    def hessian_times(self, vectors: Floats) -> Floats:
        """Return W v, with the effects held still."""
        return self.local.root(self.local.transposed_root(vectors))

    def root(self, vectors: Floats) -> Floats:
        return self.local.root(self._projected(vectors))

    def transposed_root(self, vectors: Floats) -> Floats:
        return self._projected(self.local.transposed_root(vectors))

    def _projected(self, vectors: Floats) -> Floats:
        if not self.rank:
            return vectors
        if self._whitener.shape[1] > len(self.design):  # For coupled outputs a basis is too large.
            along = spread_out(self.step(self.local.root(vectors)), self.design)
            return vectors - self.local.transposed_root(along)
        along = matrix_product(inner_products(flattened(vectors), self._basis), self._basis)
        return vectors - along.reshape(vectors.shape)

    @cached_property
    def _basis(self) -> Floats:
        whitened = self.local.transposed_root(self.design[:, None])
        return matrix_product(self._whitener, flattened(whitened))


class Balance(NamedTuple):
    """The best effects for some fixed outputs."""

    effects: Floats
    value: float
    near: Profiled
    has_run_away: bool  # The loss falls for ever along some effect.


def fit_effects(loss: SmoothLoss, design: Floats, outputs: Floats) -> Balance:
    """Minimise the loss of `outputs` + b Z over b, by Newton's method."""
    effects, value = np.zeros((len(outputs), len(design))), loss.value(outputs)
    first = near = Profiled(loss.near(outputs), design)
    for _ in range(MOST_STEPS):
        change = spread_out(step := near.step(near.local.descent), design)
        if (largest := np.abs(change).max()) < 1e-6 * (1 + np.abs(outputs).max()):
            effects += step  # `near.descent` has taken this last step already.
            break
        for halvings in range(MOST_HALVINGS):
            length = min(1.0, 1e3 / largest) / 2**halvings
            if (trial := loss.value(outputs + length * change)) <= value + ROUNDING * abs(value):
                break
        effects, outputs, value = effects + length * step, outputs + length * change, trial
        near = Profiled(loss.near(outputs), design)
    return Balance(effects, value, near, near.rank < first.rank or largest > 0.1)
