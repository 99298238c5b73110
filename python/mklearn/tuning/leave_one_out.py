"""Leave-one-out scores of ridge regression on a fixed kernel, from one factor for each alpha."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.fitting.importances import Importances
from mklearn.fitting.losses import Posed
from mklearn.fitting.training_set import TrainingSet
from mklearn.kernels.evaluation import diagonal_of
from mklearn.kernels.requests import leaves_of
from mklearn.resampling.folds import Fold
from mklearn.resampling.held_out import Validation
from mklearn.resampling.refits import left_out_errors
from mklearn.solvers.loop import Limits
from mklearn.solvers.solution import Solution
from mklearn.tasks.ridge import Ridge, factor_with_ridge
from mklearn.tuning.candidates import Candidate
from mklearn.tuning.fold_run import Experiment, FoldRun, Trial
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
    experiment: Experiment, folds: list[Fold], posed: Posed, training: TrainingSet
) -> bool:
    """Say whether each fold leaves out one row, and all would fit ridge on the very same kernel."""
    rows, settings = training.rows, training.settings
    grid, scoring = experiment.grid, experiment.scoring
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

    def run_all(self) -> None:
        candidates = self.grid.candidates
        self.run(sorted(range(len(candidates)), key=lambda c: not candidates[c].is_requested), ())

    def run(self, candidates: Sequence[int], folds: Sequence[int]) -> None:
        for c in candidates:
            try:  # The first runs to its end, so that there is a choice.
                with interrupt_at(self.limits.deadline if self.done else np.inf):
                    self.done[c] = self._trials_of(self.grid.candidates[c])
            except OutOfTime:
                self._all_rows.banks.release(was_cut_short=True)
                self.ran_out_of_time = True
                raise TimeUpError from None
            self.show(len(self.done) / len(self.grid.candidates))

    def importances(self, c: int, limits: Limits) -> list[Importances | None]:
        shares = self._all_rows.importances(self.done[c][0], limits.cutoff)
        return [dict(shares or {}) for _ in self.folds]

    @cached_property
    def _all_rows(self) -> FoldRun:
        rows = np.append(*self.folds[0])
        workspace = 8 * N_MATRICES * len(rows) ** 2
        experiment = self._experiment._replace(n_searches=1, workspace=workspace)
        return FoldRun(experiment, Fold(rows, rows), 0.0)

    def _trials_of(self, candidate: Candidate) -> dict[int, Trial]:
        started, (posed, method) = time.perf_counter(), self._all_rows.pose(candidate)
        task, training, bank = posed.task, self._all_rows.training, self._all_rows.banks.listed
        assert isinstance(task, Ridge)
        # The average's weights, or a single kernel's, do not depend on the norms.
        ones = np.ones(bank.n_kernels)
        weights = method.penalty_for(training).weights(ones, ones)
        kernel = bank.combine(weights)
        coef, errors = left_out_errors(factor_with_ridge(kernel, task.ridge), task.y)
        outputs, shares = kernel.dot(coef), training.row_weights / training.row_weights.sum()
        solution = Solution(weights, coef, (task.y - outputs) @ shares, outputs)
        scores = -np.mean(np.abs(errors) ** POWERS[self._experiment.scoring], axis=0)
        others = ((task.y @ shares)[:, None] - shares * task.y) / (1 - shares)  # the mean of y
        centred, seconds = task.y - errors - others, (time.perf_counter() - started) / len(shares)

        def trial(fold: Fold) -> Trial:
            i = np.searchsorted(training.rows, fold.validation)
            return Trial(
                candidate=candidate,
                score=float(scores[i[0]]),
                validation=Validation(fold.validation, centred[:, i], task.y[:, i], np.nan),
                solution=solution,
                normalization=bank.normalization,
                fit_time=seconds,
                is_kept=weights > 0,
            )

        return dict(enumerate(map(trial, self.folds)))
