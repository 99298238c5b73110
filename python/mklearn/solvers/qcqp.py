"""The whole dual as one conic programme, through cvxpy. For small problems, and as a reference."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.linalg import eigh

from mklcore.deadline import check_deadline
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats
from mklearn.solvers.problem import Iterate, Problem

MAX_ROWS = 500
MAX_ENTRIES = 2 * 10**7  # kernels × outputs × rows²
NEGLIGIBLE = 1e-11  # of a kernel's largest eigenvalue


def check_qcqp(n_kernels: int, n_outputs: int, n_rows: int) -> None:
    if find_spec("cvxpy") is None:
        raise ImportError(
            'solver="qcqp" needs cvxpy. Install it with `pip install cvxpy`, or with mklearn\'s '
            'extra: `pip install "mklearn[conic]"` (`pip install ".[conic]"` in a clone).'
        )
    entries = n_kernels * n_outputs * n_rows**2
    if n_rows > MAX_ROWS or entries > MAX_ENTRIES:
        raise ValueError(
            f'solver="qcqp" has a size limit of {MAX_ROWS} rows, and of {MAX_ENTRIES:,} for '
            f"kernels × outputs × rows². This problem has {n_rows} rows and {entries:,}. Use "
            'solver="auto", which reaches the same optimum.'
        )


def qcqp(problem: Problem) -> Iterator[Iterate]:
    """Solve the programme, then fit one SVM on its weights, which gives the intercept too."""
    norms, coef = _solve_programme(problem)
    prices = problem.bank.price(coef)
    problem.gap = 0.0
    weights = problem.weights_for(norms, prices) if norms.any() else problem.equal_weights()
    problem.tighten(1e-9)
    yield replace(problem.solve(weights, coef), witness=coef)


def _solve_programme(problem: Problem) -> tuple[Floats, Floats]:
    """Maximise dual(β) - Ω*(z)² / 2 with ‖L_jᵀβ‖ <= z_j. The cones' multipliers are the norms."""
    import cvxpy as cp

    task: Any = problem.task
    penalty: Any = problem.penalty
    start = task.start()
    coef = cp.Variable(start.shape)
    roots = cp.Variable(problem.bank.n_kernels, nonneg=True)
    cones = [cp.norm(coef @ L, "fro") <= roots[j] for j, L in enumerate(_factors(problem.bank))]
    # The conic solver's tolerances are absolute. Ω* is homogeneous, so the unit moves outside.
    unit = task.output_size(start, np.zeros(start.shape))
    dual, feasible = task.conic_dual(coef, unit)
    objective = dual - penalty.conic_dual(roots) / 2
    programme = cp.Problem(cp.Maximize(objective), cones + feasible)

    # An inaccurate or failed solve shows in the certified gap, with its own warning.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lenient = {"accept_unknown": True}  # A stalled solver's last point is usually good.
        data, chain, inverse = _interruptibly(
            lambda: programme.get_problem_data(cp.CLARABEL, solver_opts=lenient)
        )
        options = {
            "direct_solve_method": "qdldl",
            "time_limit": max(problem.deadline - time.perf_counter(), 1e-3),
        }
        result = _interruptibly(lambda: chain.solve_via_data(programme, data, solver_opts=options))
        with suppress(cp.SolverError):  # It leaves the variables without values.
            programme.unpack_results(result, chain, inverse)
    if coef.value is None or cones[0].dual_value is None:
        return np.zeros(len(cones)), start
    norms = np.maximum([np.ravel(cone.dual_value)[0] for cone in cones], 0.0)
    return unit * norms, task.make_feasible(np.ascontiguousarray(unit * coef.value))


def _factors(bank: Bank) -> Iterator[Floats]:
    for j in range(bank.n_kernels):
        check_deadline()
        values, vectors = eigh(bank.matrix(j))
        keep = values >= min(NEGLIGIBLE * values[-1], values[-1])
        yield vectors[:, keep] * np.sqrt(np.maximum(values[keep], 0.0))


def _interruptibly(work: Callable[[], Any]) -> Any:
    """Run `work` in a thread, because cvxpy heeds neither Ctrl-C nor our deadline."""
    outcome: list[Any] = []

    def run() -> None:
        try:
            outcome.append(work())
        except BaseException as error:
            outcome.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        check_deadline()
        thread.join(0.05)
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]
