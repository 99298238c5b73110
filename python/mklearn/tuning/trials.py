"""The fits that a tuner has made on its folds, and making more."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from mklearn.common.arrays import Floats
from mklearn.common.memory import Budget, MemoryLimitError
from mklearn.fitting.importances import Importances
from mklearn.resampling.folds import Fold
from mklearn.resampling.held_out import beats_constant
from mklearn.solvers.loop import Limits
from mklearn.solvers.progress import LAYOUT, open_bar, wants_bar
from mklearn.tuning.candidates import Candidate
from mklearn.tuning.fold_run import Experiment, FoldRun, Trial

MOST_KEPT_BYTES = 2**31  # by all the folds, from one candidate to the next
REFIT_FITS = 2  # The last fit is left at least the time of so many on a fold.
QUIET_SECONDS = 3.0  # before a search shows a bar that nobody asked for


class TimeUpError(Exception):
    """The search has used its time, and some candidate has a score."""


class Trials:
    """The table of a search's fits, which it fills on request.

    `done[c][k]` is the trial of the grid's candidate c on fold k. Folds keep their kernels from one
    request to the next if there is room.
    """

    may_skip = True  # whether a search saves time by leaving some out

    def __init__(self, experiment: Experiment, folds: list[Fold], limits: Limits) -> None:
        self.grid, self.folds, self.limits = experiment.grid, folds, limits
        self.done: dict[int, dict[int, Trial]] = {}
        self._experiment, self.ran_out_of_time = experiment, False
        self._limit = Budget.within(experiment.template.memory_limit).limit
        self._kept: dict[int, FoldRun] = {}
        self._bar: Any = None
        self._longest = 0.0  # seconds, of any fit

    def scores(self, candidates: Sequence[int]) -> Floats:
        """Return a row for each candidate and a column for each fold, with NaN if not tried."""
        scores = np.full((len(candidates), len(self.folds)), np.nan)
        for row, c in zip(scores, candidates, strict=True):
            for k, trial in self.done.get(c, {}).items():
                row[k] = trial.score
        return scores

    def ranked(self, candidates: Iterable[int], folds: Sequence[int] | None = None) -> list[int]:
        """Order by mean score, and ties by number. One that lacks scores comes after the others."""
        listed = sorted(candidates)
        scores = self.scores(listed)[:, slice(None) if folds is None else folds]
        counts = np.count_nonzero(~np.isnan(scores), axis=1)
        totals = np.where(np.isnan(scores), 0.0, scores).sum(axis=1)
        return [listed[place] for place in np.lexsort([-totals / np.maximum(counts, 1), -counts])]

    def best(self) -> int:
        return self.ranked(c for c in self.done if self.grid.candidates[c].is_requested)[0]

    def beats_constant(self, c: int) -> bool:
        folds = [trial.validation for trial in self.done[c].values()]
        return beats_constant(folds, self._experiment.sample_weight, self._experiment.design)

    def run(self, candidates: Sequence[int], folds: Sequence[int]) -> None:
        """Try each candidate on those of `folds` that it lacks. It may raise `TimeUpError`."""
        if self.limits.max_time is None:
            for k in folds:
                self._add(k, self._try([c for c in candidates if k not in self.done.get(c, ())], k))
            return
        for c in candidates:  # One at a time, so that some have been on all these folds.
            found: dict[int, dict[int, Trial]] = {}
            for k in (k for k in folds if k not in self.done.get(c, ())):
                is_first = not (self.done or found)
                if not is_first and self._has_run_out():
                    break
                tried = self._try([c], k)
                if not (tried[c].shortfall and self._has_run_out()) or is_first:
                    found[k] = tried
            if not (self.ran_out_of_time and self.done):
                for k, tried in found.items():
                    self._add(k, tried)
            if self.ran_out_of_time:
                raise TimeUpError

    def run_all(self) -> None:
        """Try every candidate on every fold, with as many folds at once as `n_jobs` allows."""
        order = [c for path in self.grid.paths for c in path]
        template = self._experiment.template
        if self.limits.max_time is not None:  # The paths advance together.
            order.sort(key=lambda c: ((own := self.grid.candidates[c]).power, not own.is_requested))
            self.run(order, range(len(self.folds)))
            return
        n_jobs = 1 if template.backend else template.n_jobs  # Other processes would have no client.
        at_once = min(effective_n_jobs(n_jobs), len(self.folds))
        if at_once > 1:
            template = clone(template).set_params(memory_limit=self._limit / at_once)
        experiment = self._experiment._replace(template=template)
        candidates = [self.grid.candidates[c] for c in order]

        def jobs() -> Iterator[Any]:
            for k, fold in enumerate(self.folds):
                # It counts the folds handed out, since not every backend streams its results.
                self.show(k / len(self.folds))
                yield delayed(_run_fold)(experiment, fold, candidates, self.limits)

        sharing = "sharedmem" if experiment.in_threads else None
        try:
            by_fold = Parallel(n_jobs, pre_dispatch="n_jobs", require=sharing)(jobs())
        except MemoryLimitError as error:
            if at_once == 1:
                raise
            advice = (
                f"That limit is the share of each of {at_once} folds: a lower n_jobs helps too."
            )
            raise MemoryLimitError(f"{error} {advice}") from None
        for k, trials in enumerate(by_fold):
            self._add(k, dict(zip(order, trials, strict=True)))

    def importances(self, c: int, limits: Limits) -> list[Importances | None]:
        """Return a candidate's `view_importances_` on each fold that there is time for."""
        return [
            self._open(k).importances(trial, limits.cutoff)
            for k, trial in sorted(self.done[c].items())
            if time.perf_counter() < limits.deadline
        ]

    def release(self) -> None:
        """Free the folds' kernels."""
        self._kept.clear()

    @contextmanager
    def watched(self, verbose: int | None) -> Iterator[None]:
        """Show a bar. Under None, only to a person, and only if the search is long."""
        if not wants_bar(verbose):
            yield
            return
        delay = QUIET_SECONDS if verbose is None else 0.0
        with open_bar(total=100, bar_format=LAYOUT, miniters=0, delay=delay) as self._bar:
            yield
            self.show(1.0)

    def show(self, share: float = 0.0) -> None:
        """Move the bar on to a share of the search."""
        if self._bar is not None:
            if count := sum(map(len, self.done.values())):
                self._bar.set_postfix_str(f"{count} fits", refresh=False)
            self._bar.update(max(int(100 * share) - self._bar.n, 0))

    def _has_run_out(self) -> bool:
        more = max(REFIT_FITS * self._longest - self.limits.reserve, 0.0)
        self.ran_out_of_time = time.perf_counter() > self.limits.deadline - more
        return self.ran_out_of_time

    def _open(self, k: int) -> FoldRun:
        room = min(self._limit, MOST_KEPT_BYTES) / len(self.folds)
        room *= not self._experiment.template.backend  # The workers' memory is not ours to count.
        return self._kept.pop(k, None) or FoldRun(self._experiment, self.folds[k], room)

    def _try(self, candidates: list[int], k: int) -> dict[int, Trial]:
        if not candidates:
            return {}
        run, earlier = self._open(k), [trials[k] for trials in self.done.values() if k in trials]
        tried = run.trials([self.grid.candidates[c] for c in candidates], earlier, self.limits)
        self._longest = max(self._longest, *(trial.fit_time for trial in tried))
        if run.room_left >= 0:
            self._kept[k] = run
        return dict(zip(candidates, tried, strict=True))

    def _add(self, k: int, tried: dict[int, Trial]) -> None:
        for c, trial in tried.items():
            self.done.setdefault(c, {})[k] = trial
        self.show()


def _run_fold(
    experiment: Experiment, fold: Fold, candidates: list[Candidate], limits: Limits
) -> list[Trial]:
    return FoldRun(experiment, fold, 0.0).trials(candidates, [], limits)
