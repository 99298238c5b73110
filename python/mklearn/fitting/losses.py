"""From an estimator's loss and its y to a task, and the coding of that task's outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mklcore.rows import RowCache
from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import require_memory
from mklearn.common.messages import check_choice, check_number, name_some, warn
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.inputs.codings import ClassCoding, Coding, NoveltyCoding, RealCoding, SurvivalCoding
from mklearn.inputs.columns import Header
from mklearn.inputs.covariates import Design
from mklearn.inputs.targets import (
    Labels,
    read_labels,
    read_real_targets,
    require_classes,
)
from mklearn.model.details import Details
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import CovariateTerms
from mklearn.model.record import ONE_MARGIN
from mklearn.solvers.solution import Solution
from mklearn.tasks.base import Task
from mklearn.tasks.crammer_singer import CrammerSinger
from mklearn.tasks.hinge import Hinge
from mklearn.tasks.level_set import LevelSet
from mklearn.tasks.ridge import Ridge
from mklearn.tasks.smooth.effects import spread_out
from mklearn.tasks.smooth.squares import residual_squares
from mklearn.tasks.smooth.task import SmoothTask
from mklearn.tasks.soft_margin import SoftMargin
from mklearn.tasks.targets import spread
from mklearn.tasks.tube import Tube

VECTORS_PER_OUTPUT = 24  # of one number for each row, in a task and its solver
USUAL_EPSILON = 0.1  # times the spread of y
USUAL_NU = 0.2
LEAST_CLASS_SHARE = 0.6  # of an equal share, to which LPBoost's default raises a class's weight

Targets: TypeAlias = Labels | NDArray[Any]  # y as a loss has read it: classes, numbers or records


class Posed(NamedTuple):
    """A loss made concrete: its task, and the training rows with weight that the task covers."""

    task: Task
    rows: Indices
    coding: Coding
    targets: NDArray[Any]  # y as numbers, on all the rows
    obstacle: str | None = None  # why no bound can come from the training rows, if none can
    units: Floats | float = 1.0  # what turns the task's outputs into those of y: (n_outputs, 1)
    pose_again: Callable[[Floats], "Posed"] | None = None  # set by `Loss.pose`
    design: Design | None = None  # if the task's intercept has a column for each of its regressors
    describe: Callable[[Solution], Details] | None = None  # makes the model's `details`
    is_centred: bool = False  # The loss ignores a constant, which is set so that the mean is 0.
    # The cost of the loss, if that is a negative log-likelihood, and so gives standard errors.
    likelihood_cost: float | None = None

    @property
    def strata(self) -> Indices | None:
        """What every fold should have its share of: each class, or the events."""
        if isinstance(self.coding, SurvivalCoding):
            return self.targets[:, 0].astype(np.intp)
        return self.targets if isinstance(self.coding, ClassCoding) else None

    def can_fit(self, rows: Indices) -> bool:
        """Say whether rows have two classes, or an event with another row at risk, as needed."""
        if isinstance(self.coding, SurvivalCoding):
            events, times = self.targets[np.unique(rows)].T
            return bool((times >= times[events > 0].min(initial=np.inf)).sum() > 1)
        if isinstance(self.coding, ClassCoding):
            return len(np.unique(self.targets[rows])) > 1
        return len(rows) > 0

    def reweighted(self, factors: NDArray[Any]) -> "Posed":
        """Return the same loss, posed with a factor on each row's sample weight."""
        assert self.pose_again is not None
        return self.pose_again(factors)

    def on_sample(self, sample: TrainingSet) -> "Posed":
        """Return the same loss, posed on the rows of a `TrainingSet.sample` alone."""
        return self.reweighted(np.bincount(sample.rows, minlength=len(sample.X)))

    def in_units_of_y(self, solution: Solution) -> Solution:
        """Return a solution of the task as a function that predicts y, less `covariate_terms`."""
        coef = self.units * solution.coef
        intercept = self._effects(solution)[:, 0] - self.centre(solution)
        return solution._replace(coef=coef, intercept=intercept)

    def centre(self, solution: Solution) -> float:
        """Return the mean of the task's outputs with its effects, if it `is_centred`; or 0."""
        if not (self.is_centred and isinstance(task := self.task, SmoothTask)):
            return 0.0
        outputs = solution.outputs + spread_out(solution.intercept, task.design)
        return float(np.average(outputs[0], weights=task.smooth.costs))

    def covariate_terms(self, solution: Solution) -> CovariateTerms | None:
        """Return the covariates' coefficients in the units of y, or None without covariates."""
        if not (self.design and self.design.coding):
            return None
        return CovariateTerms(self.design.coding, self._effects(solution)[:, 1:].copy(), None)

    def covariate_errors(self, kernel: RowCache | None, solution: Solution) -> Floats | None:
        """Return the standard errors of the covariates' coefficients under a learned `kernel`."""
        if not (self.likelihood_cost and self.design and isinstance(self.task, SmoothTask)):
            return None
        outputs = solution.outputs + spread_out(solution.intercept, self.task.design)
        blocks = self.task.effect_covariances(kernel, outputs) * self.likelihood_cost
        to_terms = self.design.from_terms[:, 1:]
        return np.sqrt(np.abs(np.einsum("qt,cqr,rt->ct", to_terms, blocks, to_terms)))

    def _effects(self, solution: Solution) -> Floats:
        """Return the coefficients of [1, the covariates' terms], in the units of y."""
        effects = solution.intercept + self.task.origin
        effects = effects @ self.design.from_terms if self.design else effects[:, None]
        return self.units * effects


class Loss(ABC):
    """A loss with its arguments, which are checked when it is made."""

    reads_y = True

    @abstractmethod
    def read(self, y: Any, n_rows: int) -> Targets:
        """Check y, and return it in the form that `pose` takes."""

    def pose(self, targets: Targets, sample_weight: Floats, design: Design | None = None) -> Posed:
        """Return the task on the rows that have weight. The `design` is that of all the rows."""
        posed = self._pose(targets, sample_weight)
        posed = self._with_fixed_effects(posed, design or Design.of_intercept(len(sample_weight)))
        return posed._replace(
            pose_again=lambda factors: self.pose(targets, sample_weight * factors, design)
        )

    def _with_fixed_effects(self, posed: Posed, design: Design) -> Posed:
        """Return the problem with a task that fits the `design` too, if this loss needs one."""
        return posed

    @abstractmethod
    def _pose(self, targets: Any, sample_weight: Floats) -> Posed: ...

    def check_covariates(self, posed: Posed, header: Header) -> str | None:
        """Raise if the covariates alone fit y perfectly; return a warning if one diverges."""
        return None

    def warn_if_useless(  # noqa: B027
        self, task: Task, solution: Solution, function: Expansion, banks: Banks
    ) -> None:
        """Warn if the optimum is degenerate, such as a constant."""


class ClassLoss(Loss):
    """A loss on class labels, with one output for each class against the rest."""

    class_weight: Mapping[Any, float] | str | None = None

    def read(self, y: Any, n_rows: int) -> Labels:
        return read_classes(y, n_rows)

    def _pose(self, targets: Labels, sample_weight: Floats) -> Posed:
        labels, codes = targets
        class_weights = self._class_weights(labels.tolist(), np.bincount(codes, sample_weight))
        weights = sample_weight * class_weights[codes]
        rows = np.flatnonzero(weights)
        present = np.unique(codes[rows])
        if len(present) < 2:
            which = "y has" if len(labels) < 2 else "The rows with a positive weight have"
            count = f"only one class, {labels[present].tolist()[0]!r}" if len(rows) else "no class"
            raise ValueError(f"{which} {count}. A classifier needs rows of at least two classes.")
        coding = ClassCoding(labels[present])
        codes = coding.encode(targets)
        task = self._task(coding.signs(codes[rows]), weights[rows])
        return Posed(
            task, rows, coding, codes, ONE_MARGIN if isinstance(task, CrammerSinger) else None
        )

    @abstractmethod
    def _task(self, signs: Floats, weights: Floats) -> Task:
        """Return the task for targets ±1 of shape (n_outputs, n), on rows with these weights."""

    def _class_weights(self, labels: list[Any], totals: NDArray[Any]) -> Floats:
        if self.class_weight is None:
            return np.ones(len(labels))
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        if not isinstance(self.class_weight, Mapping):
            raise ValueError(
                'class_weight must be None, "balanced" or a dict from labels to weights; got '
                f"{self.class_weight!r}."
            )
        for label, weight in self.class_weight.items():
            check_number(f"class_weight[{label!r}]", weight, 0, closed="left")
        # A fold may lack a class that the dict names, but then the dict names all the fold has.
        present, named = set(labels), set(self.class_weight)
        if named - present and present - named:
            raise ValueError(
                f"class_weight names {list(named - present)}, but the classes of y are {labels}."
            )
        return np.array([self.class_weight.get(label, 1.0) for label in labels], float)


@dataclass(frozen=True)
class HingeLoss(ClassLoss):
    """The loss of a support vector classifier."""

    C: float | None
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
    usual_cost: float = 1.0  # for C=None

    def __post_init__(self) -> None:
        check_cost(self.C)
        check_choice("multi_class", self.multi_class, ("ovr", "crammer_singer"))

    def _task(self, signs: Floats, weights: Floats) -> Task:
        has_one_margin = self.multi_class == "crammer_singer" and len(signs) > 1
        cost = self.usual_cost if self.C is None else float(self.C)
        return (CrammerSinger if has_one_margin else Hinge)(signs, cost * weights)


@dataclass(frozen=True)
class SoftMarginLoss(ClassLoss):
    """LPBoost's loss, which lets a share `nu` of the rows fall short of the margin."""

    nu: float | None

    def __post_init__(self) -> None:
        if self.nu is not None:
            advice = "It is the share of the rows that may fall short of the margin."
            check_number("nu", self.nu, 0, 1, closed="right", advice=advice)

    def _class_weights(self, labels: list[Any], totals: NDArray[Any]) -> Floats:
        """With nu=None, raise the weights of rare classes, or a constant has the best margin."""
        least = LEAST_CLASS_SHARE * totals.sum() / np.count_nonzero(totals) * (self.nu is None)
        return np.maximum(least / np.where(totals > 0, totals, np.inf), 1.0)

    def _task(self, signs: Floats, weights: Floats) -> SoftMargin:
        return SoftMargin(signs, weights, USUAL_NU if self.nu is None else float(self.nu))


@dataclass(frozen=True)
class RegressionLoss(Loss):
    """The ε-insensitive loss of support vector regression, or the squared loss, on one target.

    C and `epsilon` that are None follow the spread of y, so that its units do not matter.
    """

    C: float | None
    epsilon: float | None
    name: str = "epsilon_insensitive"
    usual_cost: float = 1.0  # for C=None, on a y whose spread is 1

    def __post_init__(self) -> None:
        check_choice("loss", self.name, ("epsilon_insensitive", "squared"))
        check_cost(self.C)
        if self.epsilon is not None:
            advice = "It is in the units of y."
            check_number("epsilon", self.epsilon, 0, closed="left", advice=advice)

    def read(self, y: Any, n_rows: int) -> Floats:
        return read_real_targets(y, n_rows)

    def _pose(self, targets: Floats, sample_weight: Floats) -> Posed:
        rows, is_squared = np.flatnonzero(sample_weight), self.name == "squared"
        y, weights = targets[rows], sample_weight[rows]
        size = spread(y, weights)
        # The squared loss and the penalty both grow with the square of y, so its C has no units.
        cost = self.usual_cost * (1 if is_squared else size) if self.C is None else float(self.C)
        epsilon = USUAL_EPSILON * size if self.epsilon is None else float(self.epsilon)
        task = Ridge(y[None], weights, 1 / cost) if is_squared else Tube(y, cost * weights, epsilon)
        return Posed(task, rows, RealCoding(1, epsilon, cost), targets)

    def warn_if_useless(
        self, task: Task, solution: Solution, function: Expansion, banks: Banks
    ) -> None:
        if isinstance(task, Tube) and 0 < np.ptp(task.y) <= 2 * task.epsilon:
            warn(
                f"Every target is within epsilon={task.epsilon:g} of one value, so the model is a "
                f"constant: y spans only {np.ptp(task.y):.3g}. Lower epsilon, or leave it None."
            )


@dataclass(frozen=True)
class RidgeLoss(Loss):
    """The squared loss divided by `alpha`, on one target or several."""

    alpha: float
    standardizes: bool = False  # several targets, so that each has an equal say in the kernel

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 0, advice="Values between 0.001 and 100 are usual.")

    def read(self, y: Any, n_rows: int) -> Floats:
        return read_real_targets(y, n_rows, several=True)

    def _pose(self, targets: Floats, sample_weight: Floats) -> Posed:
        rows = np.flatnonzero(sample_weight)
        y, weights = targets[rows].reshape(len(rows), -1).T, sample_weight[rows]
        units: Floats | float = 1.0
        if self.standardizes and len(y) > 1:
            units = np.array([[spread(target, weights)] for target in y])
            y = y / units
        task = Ridge(y, weights, float(self.alpha))
        return Posed(task, rows, RealCoding(targets.ndim), targets, units=units)

    def _with_fixed_effects(self, posed: Posed, design: Design) -> Posed:
        if not design.coding:
            return posed
        design, plain = design.take(posed.rows), posed.task
        assert isinstance(plain, Ridge)
        task = residual_squares(plain.y, 1 / plain.ridge, design.values)
        task.origin[:, 0] += plain.origin
        return posed._replace(task=task, design=design)


@dataclass(frozen=True)
class NoveltyLoss(Loss):
    """The one-class loss, which lets a share `nu` of the rows be outliers."""

    nu: float
    reads_y = False

    def __post_init__(self) -> None:
        advice = "It is the share of the rows that may be outliers."
        check_number("nu", self.nu, 0, 1, closed="right", advice=advice)

    def read(self, y: Any, n_rows: int) -> Floats:
        return NoveltyCoding().read(y, n_rows)

    def _pose(self, targets: Floats, sample_weight: Floats) -> Posed:
        rows = np.flatnonzero(sample_weight)
        return Posed(LevelSet(sample_weight[rows], float(self.nu)), rows, NoveltyCoding(), targets)

    def warn_if_useless(
        self, task: Task, solution: Solution, function: Expansion, banks: Banks
    ) -> None:
        if len(function.support) == 0:
            warn(
                "The model is the zero function, and calls every row an inlier: no kernel sets the "
                "rows apart from the origin of its space. Centred kernels, and linear ones on "
                "centred columns, never do. Use Gaussians, or other kernels that are positive."
            )
        elif np.ptp(solution.outputs) <= 1e-2 * solution.outputs.max():
            assert isinstance(task, LevelSet)
            constant, weights = banks.listed.are_constant(task.caps), solution.weights
            if not constant.all() and weights[constant].sum() > 0.9 * weights.sum():
                warn(
                    f"The weight went to kernel {name_some(function.names[constant].tolist())}, on "
                    "which all the training rows are alike, so nothing else is watched. Drop "
                    'constant columns, or use the default penalty="l2".'
                )


def check_cost(C: float | None) -> None:
    """Raise ValueError unless C is None or a positive number."""
    if C is not None:
        check_number("C", C, 0, advice="Values between 0.01 and 1000 are usual.")


def read_classes(y: Any, n_rows: int) -> Labels:
    """Read class labels, and refuse what are no classes, or too many for the memory."""
    labels = read_labels(y, n_rows)
    require_classes(labels)
    n_classes = len(labels.classes)
    purpose = f"A classifier for {n_classes} classes on {n_rows} rows"
    require_memory(
        8.0 * VECTORS_PER_OUTPUT * n_rows * n_classes,
        purpose,
        "Merge some classes, or use fewer rows.",
    )
    return labels
