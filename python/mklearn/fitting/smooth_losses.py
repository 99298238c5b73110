"""The log-loss and Cox's partial likelihood, as tasks with fixed effects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats, centred_within
from mklearn.common.messages import check_choice, check_number, name_some
from mklearn.fitting.losses import ClassLoss, Loss, Posed, check_cost
from mklearn.inputs.codings import ClassCoding, SurvivalCoding
from mklearn.inputs.columns import Header
from mklearn.inputs.covariates import Design, independent_columns
from mklearn.inputs.survival import read_survival
from mklearn.model.details import BaselineHazard
from mklearn.model.record import NOT_HINGE
from mklearn.solvers.solution import Solution
from mklearn.tasks.smooth.cox import TIES, Cox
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
        # Weights on the classes make the loss that of other data than were seen.
        cost = float(self.C or 1.0) if self.class_weight is None else None
        return posed._replace(
            task=task, coding=coding, obstacle=NOT_HINGE, design=design, likelihood_cost=cost
        )

    def check_covariates(self, posed: Posed, header: Header) -> str | None:
        return _check_separation(posed, "classes", "a category whose rows lack some class")


@dataclass(frozen=True)
class CoxLoss(Loss):
    """Cox's negative log partial likelihood. Its targets are records of an event and a time."""

    C: float
    ties: str = "efron"

    def __post_init__(self) -> None:
        check_number("C", self.C, 0, advice="Values between 0.01 and 100 are usual.")
        check_choice("ties", self.ties, TIES)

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
        loss = Cox(events, times, sample_weight[rows], float(self.C), self.ties)
        task = SmoothTask(loss, np.ones((0, len(rows))))
        return Posed(task, rows, SurvivalCoding(), both, is_centred=True, likelihood_cost=self.C)

    def _with_fixed_effects(self, posed: Posed, design: Design) -> Posed:
        """Fit the covariates without an intercept, which the partial likelihood cannot see."""
        assert isinstance(posed.task, SmoothTask)
        loss, design = posed.task.smooth, design.take(posed.rows)
        design = design._replace(values=design.values[1:], from_terms=design.from_terms[1:])
        if design.strata is not None:
            events, times = posed.targets[posed.rows].T
            loss = Cox(events, times, loss.costs / self.C, float(self.C), self.ties, design.strata)
        posed = posed._replace(task=SmoothTask(loss, design.values), design=design)
        return posed._replace(describe=partial(_baseline, posed))

    def check_covariates(self, posed: Posed, header: Header) -> str | None:
        _check_strata(posed, header)
        return _check_separation(posed, "events", "a category without any event")


def _baseline(posed: Posed, solution: Solution) -> BaselineHazard:
    """Return the baseline hazard of each stratum, for the centred outputs."""
    task, strata = posed.task, posed.design and posed.design.strata
    assert isinstance(task, SmoothTask)
    assert isinstance(task.smooth, Cox)
    risks = solution.outputs + spread_out(solution.intercept, task.design) - posed.centre(solution)
    times, keys = np.unique(posed.targets[posed.rows, 1], return_inverse=True)
    keys, rows = np.unique(keys + len(times) * (0 if strata is None else strata), return_index=True)
    logs = task.smooth.log_cumulative_hazards(risks)[rows]
    return BaselineHazard(times, logs, None if strata is None else keys)


def _check_strata(posed: Posed, header: Header) -> None:
    """Refuse a stratum without a baseline hazard, and a covariate that the baselines absorb."""
    if not (posed.design and (coding := posed.design.coding) and coding.stratifiers):
        return
    values, strata = posed.design.values, np.asarray(posed.design.strata)
    sizes, events = np.bincount(strata), np.bincount(strata, posed.targets[posed.rows, 0])
    if not events.all():
        name = coding.describe_stratum(coding.strata[events.argmin()], header)
        raise ValueError(
            f"The stratum {name} has no event among its {sizes[events.argmin()]} rows, so its "
            "baseline hazard cannot be estimated. Drop those rows, which add nothing to the fit; "
            "or merge it with another."
        )
    if sizes.max() < 2:
        raise ValueError(
            "Each row is a stratum of its own, so no two are ever compared. strata takes columns "
            "of a few categories, such as the centre or the sex."
        )
    within = np.array([centred_within(strata, own) for own in values])
    if len(values) and len(kept := independent_columns(within.T)) < len(values):
        names = [coding.names[k] for k in np.delete(coding.kept, kept)]
        raise ValueError(
            f"Covariate {name_some(names)} does not vary within the strata, or only as the other "
            "covariates do, so the baseline hazards absorb its effect. Leave it out of covariates."
        )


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
