"""What the tests of views share: the data, a job on each split of it, score tests and reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed

from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import Budget
from mklearn.common.messages import warn
from mklearn.common.text import Cells, html_block, html_table, printable, shortened, text_table
from mklearn.common.threads import count_threads
from mklearn.estimators.base import Estimator, changed_copy, recipe_of
from mklearn.estimators.bayesian import BayesianEstimator
from mklearn.fitting.methods.penalized import Penalized
from mklearn.fitting.smooth_losses import CoxLoss, LogLoss
from mklearn.inputs.codings import ClassCoding, SurvivalCoding
from mklearn.inputs.covariates import Design
from mklearn.inputs.duplicates import number_distinct
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.source import take_rows
from mklearn.inputs.table import (
    column_numbers,
    count_missing,
    incomplete_rows,
    take_columns,
)
from mklearn.inputs.targets import read_groups
from mklearn.inspection.pipelines import split_pipeline
from mklearn.inspection.refits import Refits, open_refits
from mklearn.resampling.folds import deal_folds
from mklearn.resampling.held_out import residualize
from mklearn.solvers.progress import open_bar, wants_bar
from mklearn.tasks.smooth.squares import residual_squares
from mklearn.tasks.smooth.task import SmoothTask
from mklearn.tuning.tuner import Tuner

LEAST_DRAWS = 20  # rows or groups, for a normal approximation
# Limits the indicators of missing views in the design. Those most correlated with y are kept.
DRAWS_PER_INDICATOR = 10
SAME_COLUMN = 0.9  # the correlation of a pipeline's column on one split with that on all the rows
BATCHES_PER_WORKER = 3  # Each builds the kernels, and moves the progress bar.
TAKES = (
    "MKLClassifier, MKLRegressor, MKLRidge, MKLCox, their tuners, the Bayesian estimators, or a "
    "pipeline that ends in one"
)

Job = Callable[[Refits, Indices, Floats], Any]  # of the refits, the training rows and the design


class Study:
    """An estimator and its data, prepared for refits on many splits of the rows.

    `draws` numbers the independent sampling units: the groups, or else the distinct rows. No split
    separates the rows of one draw, and standard errors are clustered by them.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, groups: Any, n_jobs: int | None) -> None:
        count_threads(n_jobs)
        self._steps, final = split_pipeline(estimator)
        require_supported(final)
        (self._X, self._y), self._n_jobs = indexable(X, y) if self._steps else (X, y), n_jobs
        table = X if self._steps is None else clone(self._steps).fit_transform(X, y)
        if isinstance(final, Tuner):
            final = clone(final).fit(table, y, groups=groups).best_estimator_
        self._final = changed_copy(final, {"verbose": 0})
        self.refits = refits = open_refits(self._final, table, y)
        self.views: list[Hashable] = refits.views
        if not self.views:
            raise ValueError("The estimator has no kernels, and so no views to test.")
        self.has_covariates = len(refits.training.design.values) > 1
        require_same_rows(refits.data.row_labels, y=y, groups=groups)
        if groups is None:
            self.draws = refits.training.draws
        else:
            self.draws = number_distinct(read_groups(groups, refits.data.n_rows).tolist())
        self.n_draws = int(self.draws.max()) + 1
        if self.n_draws < LEAST_DRAWS:
            raise ValueError(
                f"There are only {self.n_draws} distinct rows or groups, and a test needs at least "
                f"{LEAST_DRAWS}."
            )
        refits.training.warn_of_omissions()
        refits.training.warn_of_misuse()
        if refits.warning:
            warn(refits.warning)

    @cached_property
    def design(self) -> Floats:
        """The nuisance regressors: a constant, the covariates, and each view's missing share.

        Whether a view was measured often depends on the outcome. Without those shares, a view of
        pure noise would predict y by its absence.
        """
        design, X = self.refits.training.design.values, self.refits.training.X
        if not incomplete_rows(X, np.arange(X.shape[1])).any():
            return design
        # Cells that are filled in bring a row nearer to the centre, which a kernel sees too.
        views = [take_columns(X, tuple(own)) for own in self.refits.columns.values()]
        counts = [count_missing(own) / own.shape[1] for own in views]
        marks = [own for own in (*counts, *(own == 1 for own in counts)) if np.ptp(1.0 * own)]
        if not marks:
            return design
        marks.append(np.mean(counts, axis=0))
        found, residuals = np.unique(marks, axis=0) * 1.0, self.likelihood_beside(design).targets
        strengths = np.square(found @ residuals.T).sum(axis=1) / (found.var(axis=1) + 1e-12)
        for mark in found[np.argsort(-strengths)[: self.n_draws // DRAWS_PER_INDICATOR]]:
            if (rest := unexplained(mark[None], design)).any():
                design = np.vstack([design, rest / rest.std()])
        return design

    @cached_property
    def likelihood(self) -> SmoothTask:
        """The likelihood by which outputs are scored, whatever loss they were fitted by."""
        return self.likelihood_beside(self.design)

    def likelihood_beside(self, design: Floats, rows: Any = slice(None)) -> SmoothTask:
        """Return that likelihood with some nuisance regressors, on some increasing rows alone."""
        refits, weights = self.refits, np.zeros(len(self.draws))
        coding, weights[rows] = refits.posed.coding, 1.0
        if isinstance(coding, ClassCoding | SurvivalCoding):
            is_classes, strata = isinstance(coding, ClassCoding), refits.training.design.strata
            loss = LogLoss(1.0) if is_classes else CoxLoss(1.0, self._final.ties)
            whole = Design(design, np.eye(len(design)), strata=strata)
            task = loss.pose(refits.targets, weights, whole).task
            assert isinstance(task, SmoothTask)
            return task
        y, design = refits.y[:, rows] / self.units, np.ascontiguousarray(design[:, rows])
        return residual_squares(y, 2 * weights[rows] / len(y), design)

    @cached_property
    def units(self) -> Floats | float:
        """The standard deviation of each real target, by which it is divided; or else 1."""
        if isinstance(self.refits.posed.coding, ClassCoding | SurvivalCoding):
            return 1.0
        deviations = self.refits.y.std(axis=1, keepdims=True)
        return np.where(deviations > 0, deviations, 1.0)

    def splits(self, n_folds: int, n_repeats: int, random_state: Any) -> list[Indices]:
        """Return each fold's training rows, for each repeat. Classes or events are dealt evenly."""
        random = check_random_state(0 if random_state is None else random_state)
        posed, splits = self.refits.posed, []
        for _ in range(n_repeats):
            folds = deal_folds(self.draws, n_folds, random, posed.strata)
            splits += [np.flatnonzero(folds != fold) for fold in range(n_folds)]
        if not all(map(posed.can_fit, splits)):
            raise ValueError(
                "Some split of the rows has only one class, or no event, to learn from. A test "
                "needs more rows or groups of the rare outcome."
            )
        return splits

    def run(self, job: Job, splits: list[Indices], verbose: int | None) -> list[Any]:
        """Return the job's result on each split, in order. It does not depend on the workers."""
        results = []
        with open_bar(total=len(splits), unit="split", disable=not wants_bar(verbose)) as bar:
            for batch in self._batches(job, splits):
                results += batch
                bar.update(len(batch))
        if count := sum(n_stopped_early for _, n_stopped_early in results):
            warn(
                f"{count} of the refits stopped short of tol, and count as they stood.",
                ConvergenceWarning,
            )
        return [result for result, _ in results]

    def _batches(self, job: Job, splits: list[Indices]) -> Iterator[list[tuple[Any, int]]]:
        """Yield the results of a few splits at a time, each with its count of unfinished fits."""
        steps, X, y, design, final = self._steps, self._X, self._y, self.design, self._final
        single_columns = {} if steps is None else _single_column_views(self.refits)

        # Workers get a copy of what this uses, so it must not use the study, which has the kernels.
        def run(final: Estimator, batch: list[Indices], refits: Refits | None) -> list[Any]:
            results = []
            for rows in batch:
                if steps is not None:  # They may learn from y, and so must not see the other rows.
                    fitted = clone(steps).fit(take_rows(X, rows), take_rows(y, rows))
                    refits = open_refits(final, fitted.transform(X), y)
                    _require_same_views(single_columns, _single_column_views(refits))
                refits = refits or open_refits(final, X, y)
                refits.n_stopped_early = 0
                results.append((job(refits, rows, design), refits.n_stopped_early))
            return results

        n_workers = 1 if final.backend else min(effective_n_jobs(self._n_jobs), len(splits))
        if n_workers == 1:
            return (run(final, [rows], self.refits) for rows in splits)
        limit = Budget.within(final.memory_limit).limit / n_workers
        final = changed_copy(final, {"memory_limit": limit, "n_jobs": None})
        parts = np.array_split(range(len(splits)), min(BATCHES_PER_WORKER * n_workers, len(splits)))
        batches = (delayed(run)(final, [splits[k] for k in own], None) for own in parts)
        return Parallel(n_workers, return_as="generator")(batches)


def _single_column_views(refits: Refits) -> dict[Hashable, Floats]:
    """Return the standardised ranks of each view that is one column."""
    found = {}
    for view, columns in refits.columns.items():
        if len(columns) == 1:
            values = column_numbers(refits.training.X, *columns)
            ranks = rankdata(np.nan_to_num(values))
            found[view] = (ranks - ranks.mean()) / (ranks.std() or 1.0)
    return found


def _require_same_views(expected: dict[Hashable, Floats], found: dict[Hashable, Floats]) -> None:
    """Refuse a pipeline whose steps give a view different columns on different splits.

    Such a view would have no one meaning, and its column would have been selected using all of y.
    """
    for view, values in expected.items():
        if view not in found or abs(values @ found[view]) < SAME_COLUMN * (values @ values):
            raise ValueError(
                f"The pipeline's earlier steps do not give the same column for the view {view!r} "
                "on every split, as when they select features. Leave them out, since the penalty "
                "selects too; or give each kernel all that they keep of one source."
            )


def require_supported(estimator: Any) -> None:
    if isinstance(estimator, Estimator) and "kernels" in vars(estimator):
        if isinstance(estimator, Tuner | BayesianEstimator):
            return
        if hasattr(estimator, "kernel_contributions"):
            loss, method, _ = recipe_of(estimator)
            if loss.reads_y and isinstance(method, Penalized):
                return
    raise ValueError(f"estimator must be {TAKES}; got {type(estimator).__name__}.")


class Report(ABC):
    """A sentence, and a table with a row for each view."""

    @property
    @abstractmethod
    def sentence(self) -> str: ...

    @abstractmethod
    def _table(self) -> tuple[Cells, list[Cells]]: ...

    def __repr__(self) -> str:
        headings, rows = self._table()
        return "\n".join([printable(self.sentence), "", *text_table(headings, shortened(rows))])

    def _repr_html_(self) -> str:
        headings, rows = self._table()
        return html_block(self.sentence, html_table(headings, shortened(rows)))


def listing(items: list[str], most: int = 8) -> str:
    """Join the first few of some items in words."""
    *first, last = items if len(items) <= most else [*items[:most], f"{len(items) - most} more"]
    return f"{', '.join(first)} and {last}" if first else last


def holm(p_values: Floats) -> Floats:
    """Adjust increasing p-values for their number, by Holm's method."""
    return np.maximum.accumulate(p_values * np.arange(len(p_values), 0, -1)).clip(max=1.0)


def chance_variance(terms: Floats, residuals: Floats, draws: Indices) -> float:
    """Return the variance of Σ terms · residuals when the draws' residuals are shuffled.

    That of the products themselves can be far too low: if a rare outcome has missed the few rows
    on which a term is large, they are all small and of one sign.
    """
    sizes = np.bincount(draws)
    totals, sums = (
        np.array([np.bincount(draws, row) for row in own]) for own in (terms, residuals)
    )
    return float(((totals @ totals.T) * (sums @ sums.T)).sum() / np.square(sizes).sum())


def unexplained(outputs: Floats, design: Floats) -> Floats:
    """Return the residuals of outputs after least squares on the design, or 0 if negligible."""
    rest = residualize(outputs, design, np.ones(design.shape[1]))
    return rest * (np.abs(rest).max() > 1e-9 * np.abs(outputs).max())
