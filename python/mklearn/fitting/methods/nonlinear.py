"""Beyond a sum with positive weights: products, exponentials, powers, and weights of any sign."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mklearn.common.messages import check_choice, check_number, name_some
from mklearn.fitting.methods.base import Method, Outcome
from mklearn.fitting.methods.penalized import read_penalty
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.kernels import KernelSum
from mklearn.kernels.formulas import is_gaussian
from mklearn.kernels.normalization import Normalization
from mklearn.penalties import Lp, PriorBall
from mklearn.searches.nonlinear.combinations import Combination, FunctionOfSum, GaussianProduct
from mklearn.searches.nonlinear.restraints import Ball, Charge, Restraint
from mklearn.searches.nonlinear.semidefinite import N_COPIES, Semidefinite
from mklearn.searches.nonlinear.spectral_search import N_MATRICES, SpectralSearch
from mklearn.solvers.barrier import BarrierSearch
from mklearn.solvers.problem import Problem
from mklearn.tasks.base import Task

ALL_ZERO = (
    "Every weight is 0, so the model is a constant: no kernel was worth its charge. Lower "
    "strength, or raise C."
)

MAX_ROWS = 500
MAX_ENTRIES = 10**7  # kernels × rows²


@dataclass(frozen=True)
class Generalized(Method):
    """A stationary point of the task's optimal value on K(η), plus a charge on the weights η."""

    combination: str
    penalty: Any
    strength: float | None  # None is 1 for targets whose spread is 1.
    degree: int

    def __post_init__(self) -> None:
        check_choice("combination", self.combination, ("product", "exponential", "polynomial"))
        check_number("degree", self.degree, 1, 1000, closed="both", integer=True)
        closed = "neither" if self.combination == "exponential" else "left"
        if self.strength is not None:
            check_number("strength", self.strength, 0, closed=closed)

    @property
    def needs_dense_rows(self) -> bool:  # type: ignore[override]
        return self.combination == "product"

    def check_settings(self, settings: Settings) -> None:
        settings.refuse_stack()
        if settings.missing == "ignore" and self.combination == "product":
            raise ValueError(
                'missing="ignore" cannot be used with combination="product", where one missing '
                'view would zero the whole row. Use "exponential" or "polynomial", or impute.'
            )

    def workspace(self, task: Task, training: TrainingSet) -> int:
        self._restraint(len(training.resolved), task)
        others = [str(k.name) for k in training.resolved if not is_gaussian(k)]
        if self.combination == "product" and others:
            raise ValueError(
                f'combination="product" raises kernels to fractional powers, so it takes Gaussians '
                f'only; got {name_some(others)}. "exponential" and "polynomial" take any kernels.'
            )
        return 8 * N_MATRICES * len(training.rows) ** 2

    def start(
        self, task: Task, training: TrainingSet, banks: Banks, deadline: float
    ) -> SpectralSearch:
        combination: Combination
        if self.combination == "product":
            combination = GaussianProduct(training.kernels, training.features)
        else:
            degree = int(self.degree) if self.combination == "polynomial" else None
            combination = FunctionOfSum(banks.listed, degree)
        restraint = self._restraint(len(training.resolved), task)
        return SpectralSearch(task, combination, restraint, training.settings.tol, deadline)

    def conclude(
        self, search: SpectralSearch, task: Task, training: TrainingSet, banks: Banks
    ) -> Outcome:
        solution, combine = search.solution(), partial(self._combined, search.combination)
        if self.combination == "product":
            outcome = Outcome(
                training.kernels, solution, Normalization(None, search.combination.scales)
            )
        else:
            outcome = super().conclude(search, task, training, banks)
        is_useless = not solution.weights.any() and search.summary()["objective"] > 0
        return outcome._replace(
            bank=None, combine=combine, warning=ALL_ZERO if is_useless else None
        )

    def give_up(self, task: Task, training: TrainingSet) -> tuple[Outcome, dict[str, Any]]:
        outcome, step = super().give_up(task, training)
        step["stationarity"], step["inner_gap"] = math.inf, step.pop("gap")
        return outcome._replace(bank=None), step

    def _combined(self, combination: Combination, summed: KernelSum) -> KernelSum:
        whole = combination.kernel(summed.with_changes(columns=tuple(range(summed.n_features))))
        whole = whole.with_changes(name=f"{self.combination} of {len(summed.kernels)} kernels")
        return summed.with_changes(kernels=(whole,), weights=(1.0,), cosine=False)

    def _restraint(self, n_kernels: int, task: Task) -> Restraint:
        """Return the charge or the constraint on the weights that `penalty` stands for."""
        penalty, is_polynomial = read_penalty(self.penalty), self.combination == "polynomial"
        if is_polynomial and isinstance(penalty, PriorBall):
            return Ball(penalty.centre(n_kernels), float(penalty.radius), 2)
        if not (isinstance(penalty, Lp) and penalty.p in (1, 2)):
            raise ValueError(
                f'penalty must be "l1" or "l2", or a PriorBall with combination="polynomial"; got '
                f"{self.penalty!r}."
            )
        if is_polynomial:
            return Ball(np.zeros(n_kernels), 1.0, int(penalty.p))
        strength = task.spread**2 if self.strength is None else float(self.strength)
        return Charge(strength, int(penalty.p))


class SignFree(Method):
    """The semidefinite programme of Lanckriet et al. (2004), by a barrier method."""

    def check_settings(self, settings: Settings) -> None:
        check_choice("normalize", settings.normalize, ("mean_diagonal", "unit_trace"))

    def workspace(self, task: Task, training: TrainingSet) -> int:
        n_rows = len(training.rows)
        entries = len(training.resolved) * n_rows**2
        if n_rows > MAX_ROWS or entries > MAX_ENTRIES:
            raise ValueError(
                f"SignFreeMKLClassifier has a size limit of {MAX_ROWS} rows, and of "
                f"{MAX_ENTRIES:,} for kernels × rows². This problem has {n_rows} rows and "
                f"{entries:,}. Use a sample of the rows, fewer kernels, or MKLClassifier."
            )
        return 8 * N_COPIES * entries

    def start(
        self, task: Task, training: TrainingSet, banks: Banks, deadline: float
    ) -> BarrierSearch:
        region: Any = Semidefinite(banks.listed)
        search = BarrierSearch(Problem(banks.listed, task, region, deadline=deadline))
        # Off the central path the dual bound is poor, but no objective is negative.
        search.certificate.lower = max(search.certificate.lower, 0.0)
        return search
