"""One-class learning: a level set that holds all but a share of the rows."""

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.tasks.base import Fit, fill, scattered_order
from mklearn.tasks.pair_form import PairForm
from mklearn.tasks.pair_task import PairTask

AT_CAP = 1 - 1e-9
# The level gives way by this share, because `predict` rounds differently from the solver.
LEEWAY = 1e-11


class LevelSet(PairTask):
    """The loss sum(caps * max(0, ρ - outputs)) - ρ, where the intercept is -ρ.

    The coefficients lie between 0 and `caps`, and sum to 1.
    """

    name = "one-class"
    remedy = "raise nu"

    def __init__(self, row_weights: Floats, nu: float) -> None:
        self._shares = row_weights / row_weights.sum()
        # No coefficient can pass 1, so a row whose cap does is never an outlier, however small ν.
        self.caps = np.minimum(self._shares, 2 * nu) / nu
        zeros = np.zeros((1, len(row_weights)))
        self.form = PairForm(zeros, zeros, self.caps[None])

    def start(self) -> Floats:
        # Few rows, each at its cap, so that few rows of the kernel are needed.
        coef, order = np.zeros((1, len(self.caps))), scattered_order(len(self.caps))
        coef[0, order] = fill(self.caps[order], 1.0)
        return coef

    def probe(self) -> Floats:
        return self._shares[None]

    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        shortfalls = np.maximum(errors - outputs - intercept[0], 0.0)
        return float((self.caps * shortfalls).sum() + intercept[0])

    def polish(self, fit: Fit, errors: Floats, penalty: float) -> tuple[float, Floats]:
        """Rescale the coefficients to sum 1, and lower ρ until only rows at their cap are below it.

        Those rows' caps sum to at most 1, so they are at most a share ν of the weight.
        """
        t = 1 / float(fit.coef.sum())
        lowest = (fit.outputs - 10 * errors)[0]
        inside = t * fit.coef[0] < AT_CAP * self.caps
        level = min(-fit.intercept[0], lowest[inside].min() if inside.any() else lowest.max())
        intercept = np.array([LEEWAY * abs(level) - level])
        if t * penalty / 2 + self.loss(fit.outputs, intercept, errors) >= 0:
            return 0.0, np.zeros(1)  # The zero function is no worse.
        return t, t * intercept

    def output_size(self, coef: Floats, outputs: Floats) -> float:
        return float(np.abs(coef * outputs).sum()) or 1.0
