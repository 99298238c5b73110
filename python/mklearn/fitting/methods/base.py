"""What a fit needs from a way of learning the kernel."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.fitting.losses import Loss
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.kernels import Kernel, KernelSum
from mklearn.kernels.normalization import Normalization
from mklearn.model.details import Details
from mklearn.solvers.solution import KernelSearch, Solution
from mklearn.tasks.base import Task


class Outcome(NamedTuple):
    """What a search found: a solution over some bound kernels."""

    kernels: Sequence[Kernel]
    solution: Solution
    normalization: Normalization
    indefinite: Sequence[int] = ()
    # Returns a bank of `kernels`, for the views' importances. None if the model is not their sum.
    bank: Callable[[], Bank] | None = None
    combine: Callable[[KernelSum], KernelSum] | None = None  # from their sum to the learned kernel
    details: Details | None = None
    warning: str | None = None  # for the user, if the model is degenerate or overfits


class Method(ABC):
    """A way to learn the kernel, for any task. By default it weights the listed kernels."""

    needs_dense_rows = False
    # If False, the training set's kernels only name and measure columns, and are never built.
    builds_listed_kernels = True

    def check_settings(self, settings: Settings) -> None:  # noqa: B027
        """Refuse shared arguments that this method cannot honour."""

    def adapt(self, loss: Loss, n_columns: int) -> Loss:
        """Return the loss to use on so many columns."""
        return loss

    def workspace(self, task: Task, training: TrainingSet) -> int:
        """Return the bytes that the search needs beside its bank, or refuse the problem.

        It runs before any kernel is measured, and must be quick.
        """
        return 0

    @abstractmethod
    def start(
        self, task: Task, training: TrainingSet, banks: Banks, deadline: float
    ) -> KernelSearch:
        """Build what the search needs, and make its first iteration."""

    def conclude(self, search: Any, task: Task, training: TrainingSet, banks: Banks) -> Outcome:
        """Return what a search has found. It runs after the deadline too, and must be quick."""
        bank, solution = banks.listed, search.solution()
        bank.test(solution.weights.nonzero()[0])
        return Outcome(
            training.kernels, solution, bank.normalization, bank.indefinite, lambda: bank
        )

    def give_up(self, task: Task, training: TrainingSet) -> tuple[Outcome, dict[str, Any]]:
        """Return a constant model and its one step of history, when time ran out before `start`."""
        kernels = training.resolved if self.builds_listed_kernels else []
        zeros = np.zeros(task.start().shape)
        solution = Solution(np.zeros(len(kernels)), zeros, task.constant(), zeros)
        objective = task.loss(zeros, solution.intercept, 0.0)
        # Where the objective can be positive, it cannot be negative, which bounds the gap by 1.
        gap = 1.0 if objective > 0 else math.inf
        step = {"objective": objective, "gap": gap, "active_kernels": 0, "svm_solves": 0}
        normalization = Normalization(training.settings.normalize, np.ones(len(kernels)))
        return Outcome(kernels, solution, normalization, bank=_no_bank), step


def _no_bank() -> Bank:
    raise AssertionError("A model without kernels needs no bank.")
