"""Fitting and scoring every candidate on one fold, whose kernels are built once."""

import copy
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from mklcore.linalg import inner_products
from mklearn._typing import Floats
from mklearn.estimators.base import read_sample_weight
from mklearn.estimators.penalized import BaseMKL
from mklearn.estimators.training_set import TrainingSet
from mklearn.kernels._sum import each_gram
from mklearn.solvers.loop import History, run
from mklearn.solvers.problem import Start
from mklearn.solvers.solution import Solution
from mklearn.tuning.candidates import Candidate
from mklearn.tuning.folds import Fold
from mklearn.tuning.scoring import Scorer, apply_scorer

TILE_ENTRIES = 2**22  # of a kernel between validation and training rows, computed at a time


class Rows(NamedTuple):
    """All the data. A fold is fitted on it, with weight 0 on the rows that it must not see."""

    X: Any
    y: Any  # an array, or the user's pandas object
    sample_weight: Floats | None


class Experiment(NamedTuple):
    """What is done on every fold."""

    template: BaseMKL
    measured_params: Callable[[Any], dict[str, Any]]  # further arguments, from a fold's task
    candidates: list[Candidate]
    scorer: Scorer


class Trial(NamedTuple):
    """How one candidate did on one fold."""

    score: float
    fault: ValueError | None  # from the scorer
    kept: NDArray[np.bool_]
    importances: dict[Hashable, float]
    shortfall: str | None
    fit_time: float
    score_time: float


class _Solved(NamedTuple):
    solution: Solution
    origin: Floats | float
    history: History
    shortfall: str | None


def run_fold(experiment: Experiment, rows: Rows, fold: Fold) -> list[Trial]:
    """Return a trial for each candidate. The time that they share is divided equally."""
    template, measured_params, candidates, scorer = experiment
    started, model = time.perf_counter(), clone(template)
    weights = read_sample_weight(rows.sample_weight, len(rows.y))
    weights = weights * np.bincount(fold.train, minlength=len(weights))
    task, training = model._prepare(rows.X, rows.y, weights)
    model.set_params(**measured_params(task))
    budget = training.bank.budget
    build_time = (time.perf_counter() - started) / len(candidates)

    solved: dict[int, _Solved] = {}
    latest: dict[int, Start] = {}
    for c in sorted(range(len(candidates)), key=lambda c: (candidates[c].path, candidates[c].cost)):
        setting, path = with_params(model, candidates[c].settings), candidates[c].path
        limits = setting._start_clock()
        task = setting._make_task(rows.y, weights).task
        with budget.on_loan():
            search = setting._plan_from(latest.get(path), task, training)(limits.deadline)
            history, shortfall = run(search, limits, verbose=False)
        solution = search.solution()
        solved[c] = _Solved(solution, task.origin, history, shortfall)
        latest[path] = Start(solution.weights, solution.coef)

    started = time.perf_counter()
    solutions = [solved[c].solution for c in range(len(candidates))]
    outputs = _outputs(training, solutions, training.data.X[fold.validation])
    X, y = training.data.take(fold.validation), _safe_indexing(rows.y, fold.validation)
    score_weights = None if rows.sample_weight is None else rows.sample_weight[fold.validation]
    shared_time = (time.perf_counter() - started) / len(candidates)

    trials = []
    for c, candidate in enumerate(candidates):
        started, (solution, origin, history, shortfall) = time.perf_counter(), solved[c]
        fitted = with_params(model, candidate.settings)
        fitted._record(history)
        fitted._adopt(training, solution, origin)
        _remember(fitted, X, outputs[c])
        try:
            score, fault = apply_scorer(scorer, fitted, X, y, score_weights), None
        except ValueError as error:
            score, fault = np.nan, error.with_traceback(None)  # Its frames would keep the bank.
        times = (build_time + history[-1]["seconds"], shared_time + time.perf_counter() - started)
        kept, importances = solution.weights > 0, fitted.view_importances_
        trials.append(Trial(score, fault, kept, importances, shortfall, *times))
    return trials


def with_params(model: Any, params: dict[str, Any]) -> Any:
    changed = copy.copy(model)
    vars(changed).update(params)
    return changed


def _outputs(training: TrainingSet, solutions: list[Solution], X: Floats) -> Floats:
    """Return every solution's function on X, computing each kernel once for them all."""
    weights = np.array([solution.weights for solution in solutions]) * training.bank.scales
    coefs = np.array([solution.coef for solution in solutions])
    outputs = np.zeros((len(X), *coefs.shape[:2]))
    used = np.flatnonzero(weights.any(axis=0))
    kernels, cosine = [training.kernels[j] for j in used], training.normalize == "cosine"
    step = max(TILE_ENTRIES // len(training.rows), 1)
    for rows in (slice(start, start + step) for start in range(0, len(X), step)):
        for k, gram in each_gram(kernels, X[rows], training.features, cosine):
            users = np.flatnonzero(weights[:, used[k]])
            products = inner_products(gram, coefs[users].reshape(-1, gram.shape[1]))
            products = kernels[k]._require_finite(products).reshape(len(gram), len(users), -1)
            outputs[rows, users] += weights[users, used[k], None] * products
    return np.moveaxis(outputs, 1, 0)


def _remember(model: Any, known: Any, outputs: Floats) -> None:
    """Let a model that lives only to be scored skip the kernels, on the rows `known`."""
    compute = copy.copy(model)._expand
    model._expand = lambda X: outputs if X is known else compute(X)
