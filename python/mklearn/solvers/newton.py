"""Damped Newton steps on the norms a_j = ‖f_j‖, over a working set of kernels.

The objective is Ω(a)² / 2 + Φ(a), where Φ(a) is the least loss of functions with those norms. One
solve gives a point on Φ with its gradient and Hessian. A step minimises that quadratic model plus
the exact penalty, and the penalty's closed form turns the new norms into weights. So a heavily
damped step is a step of alternation, and an undamped one converges quadratically.

Φ has kinks wherever the best coefficients are not unique, as with low-rank kernels or repeated
rows. There Newton's method jams, and even optimal weights can fail to certify. So the solves are
anchored to earlier coefficients, and the anchor moves and weakens as the steps converge: the
proximal point method.
"""

from collections.abc import Generator, Iterator

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.solvers.loss_model import LossModels
from mklearn.solvers.problem import LEAST_ANCHOR_SIZE, Anchor, Iterate, Problem
from mklearn.solvers.working_set import working_set

# At 1, the damping is about as stiff as alternation.
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 0.3, 1e-6, 1e3
LEAST_AFTER_FAILURE = 0.01
# The share of the objective by which the anchor's proximal term can distort it.
FIRST_SMOOTHING, LEAST_SMOOTHING = 0.03, 1e-6
PROBED_ROWS = 512


def newton(problem: Problem) -> Iterator[Iterate]:
    current = _first_iterate(problem)
    yield current
    anchor, smoothing = current.anchor, FIRST_SMOOTHING
    damping = FIRST_DAMPING / len(current.fit.coef)  # Many outputs even out each other's kinks.
    models, last_gap = LossModels(problem), np.inf
    while True:
        if not current.prices.any():  # No kernel can lower the loss: only the solve can improve.
            current = problem.solve(current.weights, current)
            yield current
            continue
        merit = _merit(problem, current)
        weights_gap, fit_gap = problem.gap_parts(current)
        is_due = not anchor.strength or weights_gap < 3 * min(fit_gap, 3 * smoothing * abs(merit))
        if is_due and not problem.task.is_strictly_concave:
            if anchor.strength:
                smoothing = max(smoothing / 10, LEAST_SMOOTHING)
            coef = current.fit.coef
            size = float(np.square(coef).sum())
            if size < LEAST_ANCHOR_SIZE:
                return
            moved = Anchor(coef, smoothing * abs(merit) / size)
            # The most that the current weights can be worth under the new anchor.
            merit += anchor.cost(coef) * (1 + anchor.strength / moved.strength)
            anchor = moved
            problem.tighten(smoothing / 10)
        # A rough minimum rounds small norms to 0, and can keep out the kernel that holds the gap.
        gap, last_gap = problem.gap if problem.gap < 0.99 * last_gap else 0.0, problem.gap
        current, damping = yield from _step(problem, models, current, anchor, merit, damping, gap)


def _first_iterate(problem: Problem) -> Iterate:
    """Solve on the most promising kernels, which costs far less than on the average of all."""
    if problem.start is not None:
        return problem.solve(problem.first_weights())
    prices = problem.bank.price_from_above(_subsampled(problem.task.probe()))
    if not prices.any():
        return problem.solve(problem.equal_weights())
    norms = np.zeros(len(prices))
    chosen = working_set(problem.penalty, norms, prices)
    norms[chosen] = np.sqrt(prices[chosen])
    return problem.solve(problem.weights_for(norms, prices))


def _subsampled(coef: Floats) -> Floats:
    """Return `coef` subsampled to about PROBED_ROWS rows, reweighted to give similar prices."""
    masses = np.abs(coef).sum(axis=0)
    if np.count_nonzero(masses) <= PROBED_ROWS:
        return coef
    # Evenly spaced draws along the sorted rows keep each class's total nearly as it is.
    order = np.lexsort(coef)
    draws = np.floor(np.cumsum(masses[order]) / masses.sum() * PROBED_ROWS + 0.5)
    factors = np.zeros(len(masses))
    factors[order] = np.diff(draws, prepend=0.0) * masses.sum() / PROBED_ROWS
    return coef / np.where(masses > 0, masses, 1.0) * factors


def _step(
    problem: Problem,
    models: LossModels,
    current: Iterate,
    anchor: Anchor,
    merit: float,
    damping: float,
    gap: float,
) -> Generator[Iterate, None, tuple[Iterate, float]]:
    """Yield trials until one improves on `merit`. Return it, and the damping for the next step."""
    penalty = problem.penalty
    kernels = working_set(penalty, current.norms, current.prices)
    model = models.around(current, kernels)
    metric = 1 / (current.weights[kernels] + current.weights.sum() / len(kernels))
    noise = abs(merit) * (1e-13 + current.accuracy**2)
    while True:
        norms, prices = np.zeros_like(current.norms), current.prices.copy()
        norms[kernels] = model.minimize(penalty, damping * metric, gap)
        prices[kernels] = np.maximum(model.slopes_at(norms[kernels]), 0.0) ** 2
        weights = _weights_after_step(problem, norms, prices) if norms.any() else current.weights
        trial = problem.solve(weights, current, anchor)
        yield trial
        gain = merit + noise - _merit(problem, trial)
        if gain > 0 or damping >= MOST_DAMPING:
            break
        models.forget()
        # Less damping would repeat the step. A rough minimum may have been the fault too.
        damping, gap = max(10 * damping, LEAST_AFTER_FAILURE), 0.0
    predicted = (penalty.value(current.norms) - penalty.value(norms)) / 2
    predicted -= model.change(norms[kernels])
    if gain > 0.5 * predicted:
        damping /= 4
    elif gain < 0.1 * predicted:
        damping *= 2
    return trial, min(max(damping, LEAST_DAMPING), MOST_DAMPING / 10)


def _weights_after_step(problem: Problem, norms: Floats, prices: Floats) -> Floats:
    if rule := getattr(problem.penalty, "weights_after_step", None):
        return rule(norms, prices, problem.least_slope(norms, prices))
    return problem.weights_for(norms, prices)


def _merit(problem: Problem, iterate: Iterate) -> float:
    """Return the objective with the proximal term, taking the loss from the dual.

    Its error is then the square of the inner solve's, where that of the primal loss is linear.
    """
    coef = iterate.fit.coef
    loss = problem.task.dual(coef) - iterate.squared_norm - iterate.anchor.cost(coef)
    return problem.penalty.value(iterate.norms) / 2 + loss
