"""SMO on the multiple-kernel dual itself, with no SVM solves around or inside it.

It needs a differentiable dual. ℓ1 has none, so `dense` * Σa² is added to its Ω², and shrinks as the
steps converge. The certificate is for the penalty as the user gave it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mklcore.dual_smo import DualSMO
from mklcore.smooth_duals import ElasticDual
from mklearn.penalties.capabilities import simplices_of, smooth_dual_of
from mklearn.solvers.problem import NO_ANCHOR, Iterate, Problem
from mklearn.tasks.base import Fit
from mklearn.tasks.pair_task import PairTask

FIRST_TOLERANCE, LEAST_TOLERANCE = 0.1, 1e-13
LEAST_DENSE = 1e-9
ENTRIES_PER_ITERATION = 1e8  # about a tenth of a second between looks at the gap and the clock
SEARCH_ENTRIES = 200  # A step's line search costs as much as this many more rows.


def can_smooth(penalty: Any, n_kernels: int) -> bool:
    """Say whether the penalty's dual is differentiable, or is ℓ1's, which `smo` smooths."""
    labels = simplices_of(penalty, n_kernels)
    is_l1 = labels is not None and not labels.any()
    return is_l1 or smooth_dual_of(penalty, n_kernels) is not None


def smo(problem: Problem) -> Iterator[Iterate]:
    bank, coef = problem.bank, problem.first_coef
    solver = _dual_smo(problem)
    exact_dual = smooth_dual_of(problem.penalty, bank.n_kernels)
    dense, tolerance = 1.0, FIRST_TOLERANCE
    step_entries = bank.n_kernels * (bank.n_rows + SEARCH_ENTRIES)
    max_steps = max(int(ENTRIES_PER_ITERATION / step_entries), bank.n_rows)
    while True:
        # Computed afresh, so that rounding does not build up over the steps.
        products = bank.products(coef)
        prices = np.maximum(np.einsum("jci,ci->j", products, coef), 0.0)
        dual = exact_dual or ElasticDual(1.0, dense)
        coef = coef.copy()
        combined = np.einsum("j,jci->ci", dual.gradient(prices), products)
        allowed = tolerance * problem.task.output_size(coef, combined)
        settled, intercept = solver.run(dual, coef, products, prices, allowed, max_steps)

        weights = dual.gradient(prices)
        kernel = bank.combine(weights)
        fit = Fit(coef, intercept, kernel.dot(coef))
        size = 1.0 if exact_dual else float(weights.sum())
        iterate = Iterate(bank, weights, fit, NO_ANCHOR, tolerance, size)
        yield iterate
        if settled:
            smoothing_gap = problem.gap_parts(iterate)[0] / (abs(problem.value(iterate)) or 1.0)
            if smoothing_gap > tolerance and not exact_dual and dense > LEAST_DENSE:
                dense /= 4
            else:
                tolerance = max(tolerance / 4, LEAST_TOLERANCE)


def smo_workspace(n_kernels: int, n_outputs: int, n_rows: int) -> int:
    """Return the bytes of every kernel's products, its diagonal, and two of its rows."""
    return 8 * n_kernels * n_rows * (n_outputs + 3)


def _dual_smo(problem: Problem) -> DualSMO:
    bank, task = problem.bank, problem.task
    assert isinstance(task, PairTask)
    row_bytes = 8 * bank.n_kernels * bank.n_rows  # one row of every kernel
    return DualSMO(
        bank.single_rows(),
        bank.diagonals(),
        task.form.target,
        task.form.lower,
        task.form.upper,
        task.form.epsilon,
        np.zeros(bank.n_rows) if task.ridge is None else task.ridge,
        capacity=bank.budget.take_cache(row_bytes, bank.n_rows),
    )
