"""The steps of a fit: read the input, pose the task, search, and assemble the model.

An estimator takes them once. A tuner reads once, and takes the others for each fold and setting.
"""

import math
import time
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mklcore.deadline import OutOfTime, check_deadline, interrupt_at
from mklearn.banks.build import Reserve
from mklearn.banks.placement import least_bytes
from mklearn.common.arrays import Floats
from mklearn.common.memory import Budget
from mklearn.common.messages import warn
from mklearn.common.threads import threads
from mklearn.fitting.data import DefaultKernels, StackData, TableData, open_rows
from mklearn.fitting.importances import view_importances
from mklearn.fitting.losses import Loss, Posed, Targets
from mklearn.fitting.methods.base import Method, Outcome
from mklearn.fitting.methods.penalized import Penalized, WarmStart
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.inputs.codings import NoveltyCoding
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.targets import read_sample_weight, require_targets
from mklearn.kernels.binding import warn_of_indefinite
from mklearn.kernels.masked import count_missing_rows
from mklearn.kernels.proposal import FOR_PREDICTION
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import FittedModel
from mklearn.model.record import UNCHECKED
from mklearn.solvers.loop import History, Limits, run
from mklearn.solvers.progress import progress
from mklearn.tasks.base import Task

MANY_SEARCHES = 3  # on one bank, from which it may pay to keep the kernels' values
# From `TALL` rows, the warm start is a fit to one row in four, with this tol and max_iter.
TALL, SAMPLED_ONE_IN, SAMPLE_TOL, SAMPLE_ROUNDS = 3500, 4, 0.02, 10


class Recipe(NamedTuple):
    """What sets one estimator apart from the others."""

    loss: Loss
    method: Method
    default_kernels: DefaultKernels = FOR_PREDICTION


class Solved(NamedTuple):
    """How a search ended."""

    outcome: Outcome
    history: History
    shortfall: str | None  # why it stopped before reaching `tol`, if it did
    gave_up: bool = False  # Time ran out before there was a model, and so it is a constant.


def fit_model(
    settings: Settings, recipe: Recipe, X: Any, y: Any, sample_weight: Any
) -> FittedModel:
    """Open X, fit one model, and issue the fit's warnings."""
    limits = settings.start_clock()
    return fit_data(settings, recipe, open_data(settings, recipe, X), y, sample_weight, limits)


def fit_data(
    settings: Settings,
    recipe: Recipe,
    data: TableData | StackData,
    y: Any,
    sample_weight: Any,
    limits: Limits,
) -> FittedModel:
    """Fit one model to an X that is open already, within `limits` whose clock is running."""
    method = recipe.method
    with threads(settings.n_jobs):
        loss = method.adapt(recipe.loss, data.n_columns)
        targets, weights = read_supervision(settings, loss, data, y, sample_weight)
        posed, training = pose_on(data, loss, targets, weights)
        if warning := training.covariates and loss.check_covariates(posed, training.schema.header):
            warn(warning)
        # Under a limit of time, there might be none left for tests that are put off.
        defers = isinstance(method, Penalized) and settings.max_time is None
        workspace = method.workspace(posed.task, training)
        banks = reserve_banks(workspace, posed.task, training, defers_tests=defers)
        training.warn_of_omissions()
        if method.builds_listed_kernels:
            training.warn_of_misuse()
        method = _warm_started_on_sample(method, posed, training, limits)
        solved = solve(method, posed.task, training, banks, limits)
        outcome = solved.outcome
        views = [kernel.view for kernel in outcome.kernels]
        importances = view_importances(outcome, posed, training, views, limits.cutoff)
        model = assemble(posed, training, solved, importances)
        if model.covariates and posed.likelihood_cost:
            errors = _covariate_errors(posed, outcome, model.covariates.coef.shape, limits)
            model = replace(model, covariates=replace(model.covariates, errors=errors))
        warn_of_outcome(solved)
        if not solved.gave_up:
            assert isinstance(model.function, Expansion)
            with suppress(OutOfTime), interrupt_at(limits.cutoff):
                loss.warn_if_useless(posed.task, outcome.solution, model.function, banks)
    return model


def _covariate_errors(
    posed: Posed, outcome: Outcome, shape: tuple[int, ...], limits: Limits
) -> Floats | None:
    """Return the covariates' standard errors; NaN if the time is up or a kernel is indefinite."""
    with suppress(OutOfTime), interrupt_at(limits.cutoff):
        check_deadline()
        weights = outcome.solution.weights
        kernel = outcome.bank().combine(weights) if outcome.bank and weights.any() else None
        if not outcome.indefinite:
            return posed.covariate_errors(kernel, outcome.solution)
    return np.full(shape, np.nan)


def _warm_started_on_sample(
    method: Method, posed: Posed, training: TrainingSet, limits: Limits
) -> Method:
    """Return the method, warm-started from a rough fit to a sample if the rows are many."""
    is_tall = len(training.rows) >= TALL and not training.settings.backend
    if not (is_tall and isinstance(method, Penalized) and method.wants_warm_start(training)):
        return method
    # A ValueError says that the sample lacks what the loss needs, such as a second class.
    with suppress(OutOfTime, ValueError), interrupt_at(limits.cutoff):
        sample = training.sample(len(training.rows) // SAMPLED_ONE_IN)
        sample.settings = replace(sample.settings, verbose=0)
        task = posed.on_sample(sample).task
        rough = limits._replace(tol=max(limits.tol, SAMPLE_TOL), max_iter=SAMPLE_ROUNDS)
        solution = solve(
            method, task, sample, reserve_banks(0, task, sample), rough
        ).outcome.solution
        return replace(method, warm_start=WarmStart(solution.weights, sample.rows, solution.coef))
    return method


def warn_of_outcome(solved: Solved) -> None:
    """Warn of indefinite kernels, of stopping before `tol`, and of a useless model."""
    outcome = solved.outcome
    warn_of_indefinite([outcome.kernels[j] for j in outcome.indefinite])
    if solved.shortfall:
        warn(solved.shortfall, ConvergenceWarning)
    if outcome.warning:
        warn(outcome.warning)


def open_data(settings: Settings, recipe: Recipe, X: Any) -> TableData | StackData:
    """Check the settings against the method, and open X as a table or a stack of matrices."""
    recipe.method.check_settings(settings)
    return open_rows(settings, X, recipe.default_kernels, recipe.method.needs_dense_rows)


def read_supervision(
    settings: Settings, loss: Loss, data: TableData | StackData, y: Any, sample_weight: Any
) -> tuple[Targets, Floats]:
    """Check y and the weights against the rows of X, and return them."""
    if loss.reads_y:
        require_targets(settings.owner, y)
    require_same_rows(data.row_labels, y=y if loss.reads_y else None, sample_weight=sample_weight)
    weights = read_sample_weight(sample_weight, data.n_rows)
    return loss.read(y, data.n_rows), weights


def pose_on(
    data: TableData | StackData, loss: Loss, targets: Targets, weights: Floats
) -> tuple[Posed, TrainingSet]:
    """Return the posed loss and its training set.

    The loss decides which rows have weight, and the covariates are coded on those rows. So with
    covariates it is posed a second time, with their design matrix.
    """
    posed = loss.pose(targets, weights)
    coding, rows = posed.coding, posed.rows
    y = None if isinstance(coding, NoveltyCoding) else coding.as_outputs(posed.targets[rows])
    training = data.training_set(rows, weights, y)
    return loss.pose(targets, weights, training.design) if training.covariates else posed, training


def reserve_banks(
    workspace: int,
    task: Task,
    training: TrainingSet,
    n_searches: int = 1,
    defers_tests: bool = False,
) -> Banks:
    """Return the fit's `Banks`, which set aside `workspace` bytes for the search.

    Raise MemoryLimitError, before anything is built, if that and the smallest bank cannot fit.
    """
    if workspace:  # Otherwise building the bank is the first step, and refuses as early.
        least = least_bytes(training.resolved, len(training.rows))
        Budget.within(training.settings.memory_limit).require(workspace + least)
    is_reread = n_searches >= MANY_SEARCHES and task.is_strictly_concave  # All rows are support.
    reserve = Reserve(workspace, task.wanted_room, len(task.probe()), is_reread, defers_tests)
    return Banks(training, reserve)


def solve(
    method: Method, task: Task, training: TrainingSet, banks: Banks, limits: Limits
) -> Solved:
    """Run a method's search within the limits."""
    if isinstance(method, Penalized) and not training.resolved:  # The covariates are alone.
        outcome, step = method.give_up(task, training)
        gap = abs(step["objective"] - task.dual(task.start())) / (step["objective"] or 1.0)
        seconds = time.perf_counter() - limits.started
        return Solved(outcome, [step | {"gap": gap, "seconds": seconds}], None)
    try:
        with interrupt_at(limits.cutoff):
            search = method.start(task, training, banks, limits.deadline)
            with progress(training.settings.verbose, limits.tol) as report:
                history, shortfall = run(search, limits, report)
    except OutOfTime:
        outcome, step = method.give_up(task, training)
        history = [{**step, "seconds": time.perf_counter() - limits.started}]
        return Solved(outcome, history, no_model_in_time(limits), gave_up=True)
    outcome = method.conclude(search, task, training, banks)
    if outcome.indefinite:  # That may have come to light only in a late iteration.
        history = [
            step | dict.fromkeys({"gap", "inner_gap"} & step.keys(), math.nan) for step in history
        ]
    return Solved(outcome, history, shortfall)


def no_model_in_time(limits: Limits) -> str:
    """Return the warning for a fit that had to give up."""
    return (
        f"The fit reached max_time={limits.max_time} before it had any model, so it returns a "
        "constant. Raise max_time, or use fewer rows or kernels."
    )


def assemble(
    posed: Posed,
    training: TrainingSet,
    solved: Solved,
    importances: Mapping[Hashable, float] | None,
) -> FittedModel:
    """Return the `FittedModel` of a finished search, in the units of y."""
    outcome = solved.outcome
    solution = posed.in_units_of_y(outcome.solution)
    function = training.expansion(outcome.kernels, solution, outcome.normalization)
    if outcome.combine:
        function = replace(function, kernel=outcome.combine(function.kernel))
    obstacle = UNCHECKED if solved.gave_up else posed.obstacle
    return FittedModel(
        training.schema,
        function,
        posed.coding,
        solved.history,
        training.record(posed.targets, outcome.kernels, outcome.indefinite, obstacle),
        importances,
        count_missing_rows(outcome.kernels, training.features),
        posed.describe(outcome.solution) if posed.describe else outcome.details,
        posed.covariate_terms(outcome.solution),
    )
