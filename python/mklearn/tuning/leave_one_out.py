"""Leave-one-out scores of ridge regression on a fixed kernel, from one factor for each alpha."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.fitting.fit import reserve_banks
from mklearn.fitting.importances import Importances, view_importances
from mklearn.fitting.losses import Posed
from mklearn.fitting.methods.base import Outcome
from mklearn.fitting.methods.penalized import Penalized
from mklearn.fitting.training_set import TrainingSet
from mklearn.kernels.evaluation import diagonal_of
from mklearn.kernels.requests import leaves_of
from mklearn.resampling.folds import Fold
from mklearn.resampling.held_out import Validation
from mklearn.resampling.refits import left_out_errors
from mklearn.solvers.loop import Limits
from mklearn.solvers.solution import Solution
from mklearn.tasks.ridge import Ridge, factor_with_ridge
from mklearn.tuning.candidates import CandidateGrid
from mklearn.tuning.fold_run import Experiment, Trial
from mklearn.tuning.trials import TimeUpError, Trials

# On one row, each of these scores is minus the mean of a power of its absolute errors.
POWERS = {
    "neg_mean_squared_error": 2,
    "neg_mean_absolute_error": 1,
    "neg_median_absolute_error": 1,
    "neg_root_mean_squared_error": 1,
}
N_MATRICES = 3  # of n × n, held at once


def has_closed_form(
    posed: Posed, training: TrainingSet, grid: CandidateGrid, folds: list[Fold], scoring: Any
) -> bool:
    """Say whether each fold leaves out one row, and all would fit ridge on the very same kernel."""
    rows, settings = training.rows, training.settings
    if not (type(posed.task) is Ridge and np.isscalar(posed.units) and isinstance(scoring, str)):
        return False
    is_fixed = len(training.resolved) == 1 or all(own.is_average for own in grid.candidates)
    if not (is_fixed and scoring in POWERS and all(len(fold.validation) == 1 for fold in folds)):
        return False
    if not all(np.array_equal(np.sort(np.append(*fold)), rows) for fold in folds):
        return False
    if any(callable(leaf.columns) for leaf in leaves_of(training.proposal.kernels)):
        return False
    if list(training.kernels) != list(training.resolved):  # Something was measured on the rows.
        return False
    diagonals = (diagonal_of(kernel, training.features) for kernel in training.kernels)
    return settings.normalize in (None, "cosine") or (
        settings.normalize == "mean_diagonal"
        and all(np.ptp(own) <= 1e-12 * own.max() for own in diagonals)
    )


class LeftOutTrials(Trials):
    """Trials for which `has_closed_form`. Each one's solution is that on all the rows."""

    may_skip = False

    def __init__(
        self,
        experiment: Experiment,
        folds: list[Fold],
        grid: CandidateGrid,
        limits: Limits,
        training: TrainingSet,
        scoring: str,
    ) -> None:
        super().__init__(experiment, folds, grid, limits)
        self._training, self._power = training, POWERS[scoring]
        workspace = 8 * N_MATRICES * len(training.rows) ** 2
        self._banks = reserve_banks(workspace, self._posed(0).task, training)

    def run_all(self) -> None:
        candidates = self.grid.candidates
        self.run(sorted(range(len(candidates)), key=lambda c: not candidates[c].is_requested), ())

    def run(self, candidates: Sequence[int], folds: Sequence[int]) -> None:
        for c in candidates:
            try:  # The first runs to its end, so that there is a choice.
                with interrupt_at(self.limits.deadline if self.done else np.inf):
                    self.done[c] = self._trials_of(c)
            except OutOfTime:
                self._banks.release(was_cut_short=True)
                self.ran_out_of_time = True
                raise TimeUpError from None
            self.show(len(self.done) / len(self.grid.candidates))

    def importances(self, c: int, limits: Limits) -> list[Importances | None]:
        trial, training = self.done[c][0], self._training
        outcome = Outcome(
            training.kernels, trial.solution, trial.normalization, bank=lambda: self._banks.listed
        )
        shares = view_importances(outcome, self._posed(c), training, training.views, limits.cutoff)
        return [dict(shares or {}) for _ in self.folds]

    def _posed(self, c: int) -> Posed:
        loss = self._experiment.recipe(self.grid.candidates[c]).loss
        return loss.pose(self._experiment.targets, self._experiment.sample_weight)

    def _trials_of(self, c: int) -> dict[int, Trial]:
        started, training, bank = time.perf_counter(), self._training, self._banks.listed
        # The average's weights, or a single kernel's, do not depend on the norms.
        penalty = Penalized(self.grid.candidates[c].params["penalty"]).penalty_for(training)
        task, ones = self._posed(c).task, np.ones(bank.n_kernels)
        assert isinstance(task, Ridge)
        weights = penalty.weights(ones, ones)
        kernel = bank.combine(weights)
        coef, errors = left_out_errors(factor_with_ridge(kernel, task.ridge), task.y)
        outputs, shares = kernel.dot(coef), training.row_weights / training.row_weights.sum()
        solution = Solution(weights, coef, (task.y - outputs) @ shares, outputs)
        scores = -np.mean(np.abs(errors) ** self._power, axis=0)
        others = ((task.y @ shares)[:, None] - shares * task.y) / (1 - shares)  # the mean of y
        centred, seconds = task.y - errors - others, (time.perf_counter() - started) / len(shares)

        def trial(fold: Fold) -> Trial:
            i = np.searchsorted(training.rows, fold.validation)
            return Trial(
                score=float(scores[i[0]]),
                validation=Validation(fold.validation, centred[:, i], task.y[:, i], np.nan),
                solution=solution,
                rows=training.rows,
                normalization=bank.normalization,
                fit_time=seconds,
                is_kept=weights > 0,
            )

        return dict(enumerate(map(trial, self.folds)))
