"""The log-loss and Cox's partial likelihood, as tasks with fixed effects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats
from mklearn.common.messages import check_number, name_some
from mklearn.fitting.losses import ClassLoss, Loss, Posed, check_cost
from mklearn.inputs.codings import ClassCoding, SurvivalCoding
from mklearn.inputs.covariates import Design
from mklearn.inputs.survival import read_survival
from mklearn.model.details import BaselineHazard
from mklearn.model.record import NOT_HINGE
from mklearn.solvers.solution import Solution
from mklearn.tasks.smooth.cox import Cox
from mklearn.tasks.smooth.effects import spread_out
from mklearn.tasks.smooth.logistic import Logistic, Multinomial
from mklearn.tasks.smooth.task import SmoothTask

NOTHING_LEFT = 1e-8  # of the loss, by the covariates alone
RUNAWAY = 8.0  # An effect diverges if it spans this many log-odds, or log hazard ratios.


@dataclass(frozen=True)
class LogLoss(ClassLoss):
    """The loss of logistic regression, which is multinomial beyond two classes."""

    C: float | None
    class_weight: Mapping[Any, float] | str | None = None

    def __post_init__(self) -> None:
        check_cost(self.C)

    def _task(self, signs: Floats, weights: Floats) -> SmoothTask:
        costs = weights * (1.0 if self.C is None else float(self.C))
        loss = (Logistic if len(signs) == 1 else Multinomial)(signs, costs)
        return SmoothTask(loss, np.ones((1, len(costs))), 'loss="log_loss"')

    def _with_fixed_effects(self, posed: Posed, design: Design) -> Posed:
        assert isinstance(posed.coding, ClassCoding)
        assert isinstance(posed.task, SmoothTask)
        design, coding = design.take(posed.rows), replace(posed.coding, are_log_odds=True)
        task = SmoothTask(posed.task.smooth, design.values, posed.task.option)
        return posed._replace(task=task, coding=coding, obstacle=NOT_HINGE, design=design)

    def check_covariates(self, posed: Posed) -> str | None:
        return _check_separation(posed, "classes", "a category whose rows lack some class")


@dataclass(frozen=True)
class CoxLoss(Loss):
    """Cox's negative log partial likelihood. Its targets are records of an event and a time."""

    C: float

    def __post_init__(self) -> None:
        check_number("C", self.C, 0, advice="Values between 0.01 and 100 are usual.")

    def read(self, y: Any, n_rows: int) -> NDArray[Any]:
        return read_survival(y, n_rows)

    def _pose(self, targets: NDArray[Any], sample_weight: Floats) -> Posed:
        rows, both = np.flatnonzero(sample_weight), SurvivalCoding.as_numbers(targets)
        events, times = both[rows].T
        if not events.any():
            which = "y has" if len(rows) == len(both) else "The rows with a positive weight have"
            raise ValueError(
                f"{which} no event: all {len(rows)} samples are censored. Cox's model learns from "
                "events, so check that an event is True or 1, and censoring False or 0."
            )
        if np.count_nonzero(times >= times[events > 0].min()) < 2:
            raise ValueError(
                "Only 1 sample is at risk at the one event in y, so there is nothing to compare it "
                "with. Cox's model needs an event that some other row reaches or outlasts."
            )
        loss = Cox(events, times, sample_weight[rows], float(self.C))
        return Posed(SmoothTask(loss, np.ones((0, len(rows)))), rows, SurvivalCoding(), both)

    def _with_fixed_effects(self, posed: Posed, design: Design) -> Posed:
        """Fit the covariates without an intercept, which the partial likelihood cannot see."""
        assert isinstance(posed.task, SmoothTask)
        values, from_terms, coding = design.take(posed.rows)
        design = Design(values[1:], from_terms[1:] * (np.arange(from_terms.shape[1]) > 0), coding)
        task, times = SmoothTask(posed.task.smooth, design.values), posed.targets[posed.rows, 1]
        describe = partial(_baseline, task, np.unique(times), from_terms[1:, 0])
        return posed._replace(task=task, design=design, describe=describe)

    def check_covariates(self, posed: Posed) -> str | None:
        return _check_separation(posed, "events", "a category without any event")


def _baseline(
    task: SmoothTask, times: Floats, offsets: Floats, solution: Solution
) -> BaselineHazard:
    """Return Breslow's baseline hazard. `offsets` is what centring added to each regressor."""
    assert isinstance(task.smooth, Cox)
    risks = solution.outputs + spread_out(solution.intercept, task.design - offsets[:, None])
    return BaselineHazard(times, task.smooth.log_cumulative_hazards(risks, times))


def _check_separation(posed: Posed, outcomes: str, example: str) -> str | None:
    """Raise, or return a warning, if a covariate separates the outcomes.

    Covariates have no penalty, so the effect of such a one is infinite. `outcomes` and `example`
    are words for the messages.
    """
    task, design = posed.task, posed.design
    assert isinstance(task, SmoothTask)
    if not (design and design.coding) or not (null := task.null).has_run_away:
        return None
    effects = (null.effects @ design.from_terms)[:, 1:]
    ranges = np.zeros(effects.shape[1])
    kept = design.coding.kept
    ranges[kept] = np.ptp(design.values[len(design.values) - len(kept) :], axis=1)
    sizes = np.abs(effects).max(axis=0) * ranges * design.coding.spreads
    worst = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes > RUNAWAY), 1)]
    names = name_some([design.coding.names[k] for k in worst.tolist()])
    if null.value <= NOTHING_LEFT * task.smooth.value(0 * task.start()):
        raise ValueError(
            f"Covariate {names} separates the {outcomes} perfectly, so no finite fit exists, and "
            "nothing is left for the kernels. Leave it out of covariates, or use more rows."
        )
    return (
        f"Covariate {names} has no finite effect, as with {example}. Its coefficient is only very "
        "large, and so are the predictions for such rows. Merge rare categories, or leave it out."
    )
