"""Kernel weights by marginal likelihood, and for the default kernels a metric too."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.common.arrays import Indices
from mklearn.common.checks import check_flag
from mklearn.fitting.evidence import importances
from mklearn.fitting.evidence.likelihood import Regression, Responses
from mklearn.fitting.evidence.outcome import outcome_of
from mklearn.fitting.evidence.replicates import merge_copies
from mklearn.fitting.evidence.sizes import MemoryPlan
from mklearn.fitting.evidence.stages import (
    Context,
    GivenKernels,
    KernelEstimate,
    LearningMetric,
    Stage,
)
from mklearn.fitting.methods.base import Method, Outcome
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.kernels.metric_proposal import NO_ROLES, Roles
from mklearn.kernels.normalization import Normalization
from mklearn.searches.evidence.estimate import Estimate
from mklearn.searches.evidence.marginal import Marginal
from mklearn.solvers import loop

FEW_WEIGHTS, ROWS_PER_WEIGHT = 8, 15


class Stages:
    """A `Search` that runs a fit's stages in turn, and reports the objective in y's units.

    `stand_ins` has, for each row, the row that represents it and its copies.
    """

    def __init__(
        self, first: Stage, regression: Regression, stand_ins: Indices, cutoff: float
    ) -> None:
        self.first, self.regression = first, regression
        self.stand_ins, self.cutoff = stand_ins, cutoff
        self.stage, self._offset = first, self._offset_of(first)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stage.search, name)

    def settle(self, tol: float) -> bool:
        while (is_finished := self.stage.search.settle(tol)) and self.go_on():
            pass
        return is_finished

    def go_on(self) -> bool:
        """Enter the next stage, if there is one."""
        if following := self.stage.following():
            if following.search is not self.stage.search:
                self._offset = self._offset_of(following)
            self.stage = following
        return bool(following)

    def summary(self) -> dict[str, Any]:
        step = self.stage.search.summary()
        return step | {"objective": len(self.regression.y) * step["objective"] + self._offset}

    def _offset_of(self, stage: Stage) -> float:
        return float(self.regression.offsets(stage.observations, stage.rows).sum())


@dataclass(frozen=True)
class ByEvidence(Method):
    """Maximise the restricted marginal likelihood, times a prior if the kernels are the default."""

    per_target: bool
    most_rows: float = math.inf  # for which n × n matrices may be held
    explains: bool = True  # If False, the importances and the relevances are NaN.

    def __post_init__(self) -> None:
        check_flag("per_target", self.per_target)

    def check_settings(self, settings: Settings) -> None:
        if settings.kernels is None and settings.normalize == "cosine":
            raise ValueError(
                'normalize="cosine" needs kernels that you give. The default ones are learned at '
                "their own scale: use another rule."
            )

    def workspace(self, task: Responses, training: TrainingSet) -> int:
        return self._room(task, training).workspace

    def start(self, task: Responses, training: TrainingSet, banks: Banks, deadline: float) -> Any:
        roles, room = roles_of(training), self._room(task, training)
        stand_ins, y = merge_copies(training, task.y, is_reml=not roles.joint)
        distinct = np.unique(stand_ins)
        regression = Regression.of(y, training, distinct, self._shares_units(task))
        context = Context(training, regression, room, distinct)
        first: Stage = (
            LearningMetric(context, roles)
            if roles.joint
            else GivenKernels(context, lambda: banks.listed)
        )
        return Stages(first, regression, stand_ins, deadline + loop.GRACE)

    def conclude(
        self, search: Stages, task: Responses, training: TrainingSet, banks: Banks
    ) -> Outcome:
        first, regression, cutoff = search.first, search.regression, search.cutoff
        with suppress(OutOfTime), interrupt_at(cutoff):
            search.go_on()
        found = search.stage.found()
        if isinstance(first, LearningMetric):
            found = first.cross_fitted(found)
        if self.explains:
            shares, relevances = importances.explain(
                first, found, banks, regression, training, cutoff
            )
        else:
            shares, relevances = importances.unknown(training, roles_of(training).joint)
        left_out = np.full(task.y.shape, math.nan)
        left_out[:, found.rows] = found.estimate.left_out
        outcome = outcome_of(
            found,
            left_out[:, search.stand_ins],
            relevances,
            task,
            regression,
            training,
            self.per_target,
        )
        is_reml = isinstance(first, GivenKernels)
        warning = self._too_many_weights(found.estimate) if is_reml else None
        return outcome._replace(importances=shares, warning=warning)

    def give_up(self, task: Responses, training: TrainingSet) -> tuple[Outcome, dict[str, Any]]:
        """Return least squares on the covariates, or the mean."""
        regression = Regression.of(task.y, training, training.rows, self._shares_units(task))
        kernels = training.resolved
        rows, zeros = np.arange(len(training.rows)), np.zeros(len(kernels))
        observations = regression.observe(rows).reduced(rows[:1], np.ones((1, len(rows))))
        marginal = Marginal(observations, np.zeros((observations.size,) * 2), 1.0)
        estimate = Estimate.of(marginal, zeros, np.full(len(kernels) + 1, math.nan))
        found = KernelEstimate(estimate, rows, kernels, Normalization(None, zeros + 1), zeros)
        relevances = importances.relevances_of_given_kernels(found, training)
        outcome = outcome_of(
            found, estimate.left_out, relevances, task, regression, training, self.per_target
        )
        objective = float((estimate.values + regression.offsets(observations, rows)).sum())
        step = {"objective": objective, "stationarity": math.inf, "active_kernels": 0}
        return outcome._replace(importances=dict.fromkeys(training.views, 0.0)), step

    def _too_many_weights(self, estimate: Estimate) -> str | None:
        """Return a warning if REML has fitted too many weights for its degrees of freedom."""
        count = np.count_nonzero(estimate.variances[:, :-1], axis=1).mean()
        freedom = estimate.observations.freedom * len(estimate.coef) / len(estimate.variances)
        if count <= max(FEW_WEIGHTS, freedom / ROWS_PER_WEIGHT):
            return None
        return (
            f"REML has fitted {count:.0f} weights to {len(estimate.left_out[0])} rows with no "
            "prior, so it overfits: its intervals are too narrow, and its left-out predictions too "
            "good. Give fewer kernels; or use kernels=None with views, whose weights have a prior."
        )

    def _shares_units(self, task: Responses) -> bool:
        return task.are_classes and not self.per_target

    def _room(self, task: Responses, training: TrainingSet) -> MemoryPlan:
        return MemoryPlan.of(
            training, len(task.y), bool(self.per_target), roles_of(training), self.most_rows
        )


def roles_of(training: TrainingSet) -> Roles:
    """Return the default kernels' roles in the metric. With given kernels, `joint` is empty."""
    return Roles.of(training.resolved) if training.settings.kernels is None else NO_ROLES
