"""The quadratic programme behind support vector machines."""

import time
from dataclasses import dataclass

import numpy as np

from mklcore.face import climb_face
from mklcore.rows import KernelRows
from mklcore.smo import run_smo
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.tasks.faces import factor_face

MAX_ROUNDS = 200
SURE_ROUNDS = 10  # After these, a violation that rounding could explain ends the solve.
ENTRIES_PER_CALL = 2e8  # SMO's work between two looks at the clock


@dataclass(frozen=True)
class PairForm:
    """Maximise target @ x - epsilon |x|_1 - x @ K @ x / 2 within the bounds, keeping sum(x).

    A task has a row of each array for each of its outputs, and `solve` is for one of those.
    """

    target: Floats
    lower: Floats
    upper: Floats
    epsilon: float = 0.0

    def solve(
        self, kernel: KernelRows, coef: Floats, outputs: Floats, tolerance: float, deadline: float
    ) -> float:
        """Improve `coef` in place, given outputs = K @ coef, and return the intercept.

        SMO finds which coefficients lie at their bounds quickly, but settles the others slowly when
        the kernel is ill-conditioned. So whenever it has spent what a Cholesky factor of those rows
        costs, Newton's method takes a turn.
        """
        gradient = self.target - outputs
        budget, face_steps = max(2 * len(coef), 200), 4
        for count in range(MAX_ROUNDS):
            if count >= SURE_ROUNDS:
                size = kernel.diagonal_entries().max() * np.abs(coef).sum()
                tolerance = max(tolerance, float(np.finfo(np.float64).eps * size))
            while budget > 0:
                allowed = min(budget, int(ENTRIES_PER_CALL / len(coef)))
                steps, violation, intercept = run_smo(
                    kernel, self.lower, self.upper, self.epsilon, coef, gradient, tolerance, allowed
                )
                if violation <= tolerance or steps < allowed or time.perf_counter() > deadline:
                    return intercept
                budget -= steps
            free = np.flatnonzero(self.are_free(coef))
            taken = self._newton_on_face(kernel, coef, gradient, free, face_steps)
            if taken == face_steps:
                face_steps *= 2
            budget = 100 + len(free) * (2 + taken // 2) + len(free) ** 2 // 100
        return intercept

    def on(self, part: Indices | int, factor: float = 1.0) -> "PairForm":
        """Return the form on one output, or on some of its rows, with linear terms × `factor`."""
        target, epsilon = factor * self.target[part], factor * self.epsilon
        return PairForm(target, self.lower[part], self.upper[part], epsilon)

    def slopes(self, coef: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        """Return the gain from raising each coefficient, and the loss from lowering it.

        They are infinite where a bound forbids the move.
        """
        gains = losses = self.target - outputs
        if self.epsilon:
            gains = gains + np.where(coef < 0, self.epsilon, -self.epsilon)
            losses = losses + np.where(coef > 0, -self.epsilon, self.epsilon)
        gains = np.where(coef < self.upper, gains, -np.inf)
        return gains, np.where(coef > self.lower, losses, np.inf)

    def are_free(self, coef: Floats) -> Mask:
        """Mark the coefficients at neither a bound nor the kink at zero."""
        inside = (self.lower < coef) & (coef < self.upper)
        return inside & (coef != 0) if self.epsilon else inside

    def _newton_on_face(
        self, kernel: KernelRows, coef: Floats, gradient: Floats, free: Indices, max_steps: int
    ) -> int:
        """Take Newton steps on the `free` rows, in place, and return how many."""
        factor = factor_face(kernel, free)
        if factor is None:
            return 0
        values, lower, upper = coef[free], self.lower[free], self.upper[free]
        if self.epsilon:
            lower[values > 0] = upper[values < 0] = 0.0
        slope = gradient[free] - self.epsilon * np.sign(values)
        steps = climb_face(factor, slope, lower, upper, values, max_steps)
        change = np.zeros((1, len(coef)))
        change[0, free] = values - coef[free]
        coef[free] = values
        gradient -= kernel.dot(change)[0]
        return steps
