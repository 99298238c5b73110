"""The duality gap: the best model seen, and the best lower bound on any model."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.solvers.problem import Iterate, Problem
from mklearn.solvers.solution import Solution
from mklearn.tasks.base import Fit

NEGLIGIBLE_PRICE = 1e-13  # of the largest price that coefficients of a given size can have
MOST_RECHECKS = 3


class Model(NamedTuple):
    """A fitted function, with its value and the iterate that it came from."""

    solution: Solution
    objective: float
    upper: float  # the objective, plus all that the bank's errors could add to it
    source: Iterate
    penalty: tuple[float, float]  # its part of the objective, and of `upper`


class Certificate:
    """On the true kernels, model.upper >= the model's objective >= the optimum >= lower."""

    def __init__(self, problem: Problem, first: Iterate) -> None:
        self._problem = problem
        self.lower, self.lower_coef = -math.inf, first.fit.coef  # the coefficients that prove it
        # The best lower bound if the bank had no errors, and its coefficients.
        self._error_free_lower, self._error_free_coef = -math.inf, first.fit.coef
        self._n_rechecks = 0
        self.model = self._update_bounds(first)
        if not math.isfinite(self.model.upper - self.lower):
            raise ValueError(
                f"The objective overflows. To mend that, {problem.task.remedy}, standardise the "
                "features, or normalise the kernels."
            )

    @property
    def gap(self) -> float:
        return self.gap_of(self.model)

    def gap_of(self, model: Model) -> float:
        """Return a model's relative gap to the best lower bound."""
        if model.upper == 0 and -self.lower <= self._rounding(model.source.fit.coef):
            return 0.0  # The optimum is 0, where no relative gap could close.
        return max(model.upper - self.lower, 0.0) / max(abs(model.upper), 1e-300)

    def offer(self, iterate: Iterate) -> Model:
        """Improve either bound with an iterate if it can, and return the iterate's own model."""
        model = self._update_bounds(iterate)
        if model.upper < self.model.upper:
            self.model = model
        return model

    def width_without_errors(self, model: Model) -> float:
        """Return what a model's absolute gap would be if the bank's numbers were exact."""
        return model.objective - self._error_free_lower

    def rechecked(self, model: Model, tol: float) -> Model:
        """Recompute both bounds without the stores, if only their errors keep the gap above `tol`.

        A huge C magnifies even a factor's residual. Returns the model with its better upper bound.
        """
        bank, solution = self._problem.bank, model.solution
        is_held_up = self.width_without_errors(model) <= tol * abs(model.upper) / 2
        if self.gap_of(model) <= tol or not is_held_up or self._n_rechecks >= MOST_RECHECKS:
            return model
        if not bank.shelf.residuals.any():
            return model
        self._n_rechecks += 1
        outputs, errors = bank.true_outputs(solution.coef, solution.weights)
        solution = solution._replace(outputs=outputs)
        true = self._model_of(solution, errors, model.source, model.penalty)
        model = true if true.upper < model.upper else model
        if self.gap_of(model) > tol:
            self._raise_lower(self._error_free_coef, bank.true_prices(self._error_free_coef))
        return model

    def _update_bounds(self, iterate: Iterate) -> Model:
        """Return an iterate's model, and raise the lower bound if possible."""
        bank, task, penalty = self._problem.bank, self._problem.task, self._problem.penalty
        weights, (coef, intercept, outputs, _) = iterate.weights, iterate.fit
        price_errors, errors = bank.errors(coef, weights)
        worst_prices = np.maximum(iterate.prices + np.sign(weights) * price_errors, 0.0)
        highest_penalty = penalty.value(weights * np.sqrt(worst_prices))

        size = iterate.weight_size
        t, intercept = task.polish(Fit(size * coef, intercept, outputs), errors, highest_penalty)
        outputs = t * outputs
        solution = Solution(weights / size, t * size * coef, intercept, outputs)
        parts = t * t * penalty.value(iterate.norms) / 2, t * t * highest_penalty / 2
        model = self._model_of(solution, t * errors, iterate, parts)
        self._raise_lower(coef, iterate.prices + price_errors)
        error_free = task.dual(coef) - penalty.dual(iterate.prices) / 2
        if error_free > self._error_free_lower:
            self._error_free_lower, self._error_free_coef = error_free, coef
        if (witness := iterate.witness) is not None:
            prices = bank.price_from_above(witness) + bank.price_errors(witness)
            self._raise_lower(witness, prices)
        return model

    def _model_of(
        self, solution: Solution, errors: Floats, source: Iterate, penalty: tuple[float, float]
    ) -> Model:
        """Return a solution with its objective, and the upper bound that its `errors` allow."""
        loss = partial(self._problem.task.loss, solution.outputs, solution.intercept)
        return Model(solution, penalty[0] + loss(0.0), penalty[1] + loss(errors), source, penalty)

    def _rounding(self, coef: Floats) -> float:
        """Return the size below which the dual's term in the kernels cannot be told from 0."""
        largest = self._problem.bank.largest_diagonals() * np.abs(coef).sum() ** 2
        return NEGLIGIBLE_PRICE * self._problem.penalty.dual(largest)

    def _raise_lower(self, coef: Floats, prices: Floats) -> None:
        lower = self._problem.task.dual(coef) - self._problem.penalty.dual(prices) / 2
        if lower > self.lower:
            self.lower, self.lower_coef = lower, coef
