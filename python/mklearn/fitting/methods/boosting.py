"""LPBoost: over kernels as a `Method`, and over other weak learners as a fit of its own."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.common.messages import check_choice, check_flag, warn
from mklearn.fitting.data import TableData, listed
from mklearn.fitting.fit import no_model_in_time, read_supervision
from mklearn.fitting.losses import SoftMarginLoss
from mklearn.fitting.methods.base import Method, Outcome
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.inputs.table import dense_numbers
from mklearn.kernels import Kernel
from mklearn.model.details import MarginDetails
from mklearn.model.fitted import FittedModel
from mklearn.model.vote import Vote
from mklearn.searches.boosting.bracket import Bracket
from mklearn.searches.boosting.column_generation import ColumnGeneration, choose_nu
from mklearn.searches.boosting.fitted_learners import FittedLearners, check_learner
from mklearn.searches.boosting.kernel_routes import FastRoute, KernelColumns
from mklearn.searches.boosting.learners import Learners
from mklearn.searches.boosting.stumps import Stumps
from mklearn.solvers.loop import run
from mklearn.solvers.progress import progress
from mklearn.solvers.solution import KernelSearch
from mklearn.tasks.base import Task
from mklearn.tasks.soft_margin import SoftMargin

NO_MARGIN = MarginDetails(0.0, math.inf)


@dataclass(frozen=True)
class KernelBoosting(Method):
    """The best soft margin of functions whose norms sum to 1. Its task is a `SoftMargin`."""

    solver: str = "auto"
    stabilize: bool = True

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, ("auto", "column_generation"))
        check_flag("stabilize", self.stabilize)

    def start(
        self, task: Task, training: TrainingSet, banks: Banks, deadline: float
    ) -> KernelSearch:
        assert isinstance(task, SoftMargin)
        if self.solver == "auto":
            return FastRoute(banks.listed, task, deadline)
        return KernelColumns(banks.listed, task, self.stabilize, deadline)

    def conclude(
        self, search: FastRoute | KernelColumns, task: Task, training: TrainingSet, banks: Banks
    ) -> Outcome:
        assert isinstance(task, SoftMargin)
        details, warning = describe_margin(search.bracket, task)
        outcome = super().conclude(search, task, training, banks)
        return outcome._replace(details=details, warning=warning)

    def give_up(self, task: Task, training: TrainingSet) -> tuple[Outcome, dict[str, Any]]:
        assert isinstance(task, SoftMargin)
        outcome, step = super().give_up(task, training)
        solution = outcome.solution._replace(coef=np.zeros((0, *task.signs.shape)))
        return outcome._replace(solution=solution, details=NO_MARGIN), step


def describe_margin(bracket: Bracket, task: SoftMargin) -> tuple[MarginDetails, str | None]:
    """Return the margin of the best ensemble, and a warning if no positive one was found."""
    cost = task.unit_cap / bracket.objective if bracket.objective > 0 else math.inf
    details, warning = MarginDetails(task.margin(bracket.ensemble.outputs)[1], cost), None
    if bracket.is_void:
        warning = (
            f"With nu={task.nu:g} the optimum is 0, to within rounding: no combination of these "
            "learners has a positive soft margin. The model is the zero function, and predicts one "
            "class. Use a larger nu (about twice the error rate that you expect) or richer "
            "learners, and standardise the columns inside a kernel."
        )
    elif math.isnan(bracket.summary()["gap"]) and bracket.objective <= 1e-9:
        warning = (
            f"With nu={task.nu:g} the learners found have no positive soft margin, so their "
            "optimum is 0 and the model may predict poorly. Use a larger nu or richer learners."
        )
    return details, warning


def fit_vote(
    settings: Settings,
    loss: SoftMarginLoss,
    estimator: Any,
    stabilize: bool,
    X: Any,
    y: Any,
    sample_weight: Any,
) -> FittedModel:
    """Boost clones of `estimator`, or exact stumps if it is None."""
    limits = settings.start_clock()
    check_flag("stabilize", stabilize)
    if estimator is not None:
        check_learner(estimator)
    # A plain `Kernel` asks for numbers in every column, and is never computed.
    data = TableData(settings, X, partial(listed, [Kernel()]), dense=True)
    targets, weights = read_supervision(settings, loss, data, y, sample_weight)
    task, rows, coding, codes, *_ = loss.pose(targets, weights)
    assert isinstance(task, SoftMargin)
    training, n_outputs = data.training_set(rows, weights), len(task.signs)
    try:
        with interrupt_at(limits.cutoff):
            learners = _learners(estimator, training, n_outputs, settings.random_state)
            if loss.nu is None and learners.is_exact:
                halfway = (time.perf_counter() + limits.deadline) / 2
                task = task.with_nu(choose_nu(learners, task.with_nu, halfway))
            search = ColumnGeneration(learners, task, stabilize, limits.deadline)
            with progress(settings.verbose, limits.tol) as report:
                history, shortfall = run(search, limits, report)
        shares, members, _ = search.bracket.ensemble
        details, warning = describe_margin(search.bracket, task)
    except OutOfTime:
        seconds = time.perf_counter() - limits.started
        history = [{"objective": 0.0, "gap": math.inf, "active_learners": 0, "seconds": seconds}]
        shares, members, details, warning = np.zeros(0), [], NO_MARGIN, None
        shortfall = no_model_in_time(limits)
    history[-1]["nu"] = task.nu
    if shortfall:
        warn(shortfall, ConvergenceWarning)
    if warning:
        warn(warning)
    output_of = np.array([output for _, output in members], dtype=np.intp)
    vote = Vote([learner for learner, _ in members], shares, output_of, n_outputs)
    record = training.record(codes, (), (), None)
    return FittedModel(
        training.schema, vote, coding, history, replace(record, asked=()), details=details
    )


def _learners(estimator: Any, training: TrainingSet, n_outputs: int, random_state: Any) -> Learners:
    if estimator is None:
        return Stumps(training.without_counters(), n_outputs)
    X = dense_numbers(training.features)
    return FittedLearners(estimator, X, n_outputs, check_random_state(random_state))
