"""The squared loss, for ridge regression that has covariates."""

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.linalg import least_squares
from mklearn.tasks.smooth.effects import spread_out
from mklearn.tasks.smooth.loss import Diagonal, Local, SmoothLoss
from mklearn.tasks.smooth.task import SmoothTask

NO_RESIDUAL = 1e-12  # Residuals under this share of a target's size are none.


class Squares(SmoothLoss):
    """The loss sum(costs * (y - f)²) / 2."""

    name = "squared"
    remedy = "raise alpha"

    def __init__(self, y: Floats, costs: Floats) -> None:
        self.y, self.costs, self.n_outputs = y, costs, len(y)

    def by_row(self, outputs: Floats, errors: Floats | float = 0.0) -> Floats:
        return self.costs * np.square(np.abs(self.y - outputs) + errors).sum(axis=0) / 2

    def near(self, outputs: Floats) -> Local:
        return Diagonal(self.costs * (self.y - outputs), np.sqrt(self.costs))

    def dual(self, coef: Floats) -> float:
        return float((coef * (self.y - coef / self.costs / 2)).sum())

    def slacks(self, coef: Floats) -> Floats:
        return np.zeros(0)

    def implied(self, coef: Floats) -> Floats:
        return self.y - coef / self.costs


def residual_squares(y: Floats, costs: Floats, design: Floats) -> SmoothTask:
    """Return the squared-loss task on the residuals of y after least squares on `design`.

    The least-squares effects become the task's `origin`.
    """
    effects = least_squares(design, y, costs)
    residuals = y - spread_out(effects, design)
    residuals[np.abs(residuals).max(axis=1) <= NO_RESIDUAL * np.abs(y).max(axis=1)] = 0.0
    task = SmoothTask(Squares(residuals, costs), design, "covariates")
    task.origin = effects
    return task
