"""The search for the default kernels' most probable hyperparameters.

Adam takes its steps on blocks of rows, so that a step's cost does not grow with the table. The
hyperparameters are first learned without each of a few folds. That starts the search on all the
rows, and gives predictions for rows that they have not seen. Those say whether a finer scale, a
warp of y or a projection helps.

A random block is far sparser than the table, and hides its fine scales. So on all the rows, half of
each block is random and half is one row's nearest neighbours. The evidence of the second half given
the first stands for that of each further neighbourhood, as in Vecchia's approximation.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mklcore.deadline import OutOfTime, interrupt_at, seconds_left
from mklearn.common.arrays import Floats, Indices, rounded
from mklearn.gp.default_kernel.evidence import LARGEST_BLOCK, MOST_SEARCHED, Block, Evidence
from mklearn.gp.hyperparameters import Adam
from mklearn.gp.likelihoods import Normal
from mklearn.gp.problem import Problem
from mklearn.gp.warp import NO_WARP, Warp
from mklearn.inputs.digest import row_hashes
from mklearn.inputs.duplicates import first_of_each, number_distinct
from mklearn.inputs.screening import find_fine_scale
from mklearn.inputs.table import take_columns
from mklearn.resampling.folds import deal_folds, shuffled_in_runs

N_FOLDS, LEAST_ROWS = 3, 9
MOST_OUTPUTS = 5  # in one step, if each needs a factorisation of its own


class Phase(NamedTuple):
    """Some of Adam's steps. The rate falls to 0 over their second half."""

    n_steps: int
    rate: float
    block: int  # rows in each step
    is_local: bool = False  # whether half of those are neighbours

    def rate_at(self, count: int) -> float:
        return self.rate * min(1.0, 2 * (1 - count / self.n_steps))


# On each fold; on it again for each variant, or for a finer scale; and on all the rows.
ON_FOLD, ON_VARIANT = Phase(20, 0.3, 200), Phase(15, 0.25, 200)
ON_FINER, ON_ALL = Phase(12, 0.15, 500), Phase(30, 0.2, 500, is_local=True)
NEW_METRIC = 10  # steps, after which neighbours are found by the latest metric
FIRST_BLOCK = 400
LEAST_JUDGED, MOST_JUDGED = 300, 800  # rows: before a variant is given up, and for each fold
LEAST_VALUES = 12  # in a column that can carry a fast signal
# Standard errors, by which each variant must predict better; less so many for each fold to come.
LEAD, WARP_LEAD, SLACK = 2.0, 0.0, 0.75
WARP_EVIDENCE = 5.0  # the least gain in the log evidence of a block, for a warp to be tried


def blocks(rows: Indices) -> list[Indices]:
    """Split rows into parts of about equal size, each of which is quick to condition on."""
    return np.array_split(rows, math.ceil(len(rows) / LARGEST_BLOCK))


class FoldFit(NamedTuple):
    """The hyperparameters that were learned without some rows."""

    held_out: Indices
    kept: Indices
    z: Floats


class Variant(NamedTuple):
    """A way to learn the kernels. Each fold is fitted when it is first asked for."""

    problem: Problem
    evidence: Evidence
    fold: Callable[[int], FoldFit]

    @property
    def folds(self) -> list[FoldFit]:
        return [self.fold(k) for k in range(N_FOLDS)]


class HyperparameterSearch:
    """A `Search` by Adam, whose steps shrink on a fixed schedule.

    `order` shuffles the problem's rows in a way that does not depend on their order in the table,
    and the folds divide the first, its `rows`. `latest` is a model to fall back on, if there is no
    time to condition on them all.
    """

    max_iter, patience, stall_advice = 300, 300, "raise tol."

    def __init__(self, problem: Problem, evidence: Evidence, has_folds: bool = True) -> None:
        self.evidence = evidence = evidence.for_steering()
        self.problem, self._random, targets = problem, np.random.RandomState(0), evidence.targets
        self._n_outputs, has_noise = len(targets.y), targets.likelihood.has_noise
        ordered = _canonical_order(problem, evidence)
        self.order = shuffled_in_runs(ordered, problem.groups, self._random)
        self.rows = self.order[:MOST_SEARCHED]
        self.z = evidence.family.start(evidence.features.take(self.rows), targets.y[:, self.rows])
        self.folds: list[FoldFit] = []
        self.can_cross_fit, self._changes = has_folds and len(self.rows) >= LEAST_ROWS, [math.inf]
        first, started = self.rows[:FIRST_BLOCK], time.perf_counter()
        self.latest = evidence.condition(self.z, first)
        self.width = self._objective(self.latest)
        # The time to leave for conditioning on all the rows. Small matrices are the less efficient.
        growth, sweeps = len(problem.rows) / len(first), 1 if has_noise else 4
        self._reserve = (time.perf_counter() - started) * sweeps * (growth**3 / 4 + 3 * growth**2)
        self._steps = self._run()

    def settle(self, tol: float) -> bool:
        return self.summary()["stationarity"] <= tol

    def advance(self, idle: int) -> bool:
        left = seconds_left()
        with interrupt_at(time.perf_counter() + left - (self._reserve < left) * self._reserve):
            next(self._steps)
        return True

    def summary(self) -> dict[str, Any]:
        return {
            "objective": self.width,
            "stationarity": float(np.mean(self._changes[-3:])),
            "active_kernels": len(self.evidence.family.kernels),
        }

    def left_out(self, evidence: Evidence, z: Floats, rows: Indices, sweeps: int = 1) -> Normal:
        """Return the law of each of some rows, given the others but for its own copies."""
        return evidence.condition(z, rows, sweeps).conditioned.left_out(self.problem.repeats(rows))

    def _run(self) -> Iterator[None]:
        """Fit the folds and then all the rows, yielding after each iteration."""
        if self.can_cross_fit:
            with suppress(OutOfTime), interrupt_at(time.perf_counter() + seconds_left() / 2):
                self._cross_fit()
        if self.folds:
            # Any rotation of a projection is the same metric, so several have no mean.
            projection = self.evidence.family.projection
            self.z = np.mean([own.z for own in self.folds], axis=0)
            self.z[projection] = self.folds[0].z[projection]
            yield
        for z, gradient in self._steps_from(self.z, self.evidence, self.order, ON_ALL):
            self._changes.append(float(np.abs(gradient * (z - self.z)).sum()) / len(self.rows))
            self.z = z
            yield

    def _steps_from(
        self, z: Floats, evidence: Evidence, rows: Indices, phase: Phase
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield z after each step on `rows`, and the gradient. Past the phase, steps vanish."""
        adam, rate, family, groups = Adam(z), phase.rate, evidence.family, self.problem.groups
        # Little more than a local block, all the rows cost no more, and give no noise.
        size = len(rows) if phase.is_local and len(rows) <= 1.5 * phase.block else phase.block
        # Neighbours would hardly show the variance between groups.
        n_leading = size // 2 * (phase.is_local and size < len(rows) and groups is None)
        for count in itertools.count():
            rate = phase.rate_at(count) if count < phase.n_steps else rate / 8
            block = shuffled_in_runs(rows, groups, self._random)
            if n_leading:
                if count % NEW_METRIC == 0:
                    points = family.coordinates(family.at(adam.z), evidence.features)
                block[n_leading:] = _by_distance(points, block[n_leading:])
            n_rows = min(len(rows), MOST_SEARCHED)
            gradient = self._gradient(evidence, adam.z, block[:size], n_rows, count, n_leading)
            adam.step(gradient, rate)
            yield adam.z, gradient

    def _cross_fit(self) -> None:
        """Fit the folds, and keep the variant that predicts their held-out rows best."""
        rows, classes = self.rows, self.problem.classes
        draws = number_distinct(self.problem.subjects[rows].tolist())
        strata = None if classes is None else classes[rows]
        fold_of = deal_folds(draws, N_FOLDS, self._random, strata)
        folds = [FoldFit(rows[fold_of == k], rows[fold_of != k], self.z) for k in range(N_FOLDS)]
        self.can_cross_fit = min(len(part) for fold in folds for part in fold[:2]) >= 2
        if not self.can_cross_fit:
            return
        best = self._adopt(self._variant(self.problem, self.evidence, folds.__getitem__, ON_FOLD))
        if (finer := self._finer()) and self._leads(finer, best, LEAD):
            best = self._adopt(finer)
        if (warped := self._warped(best)) and self._leads(warped, best, WARP_LEAD):
            best = self._adopt(warped)
        if (projected := self._projected(best)) and self._leads(projected, best, LEAD):
            self._adopt(projected)

    def _variant(
        self, problem: Problem, evidence: Evidence, start: Callable[[int], FoldFit], phase: Phase
    ) -> Variant:
        """Return the variant that descends on some evidence, from each fold's `start`."""

        def descend(k: int) -> FoldFit:
            steps = self._steps_from((fold := start(k)).z, evidence, fold.kept, phase)
            return fold._replace(z=list(itertools.islice(steps, phase.n_steps))[-1][0])

        return Variant(problem, evidence, cache(descend))

    def _adopt(self, variant: Variant) -> Variant:
        """Go on with a variant's problem, evidence and folds."""
        folds = variant.folds
        if variant.evidence is not self.evidence:
            self.latest = variant.evidence.condition(folds[0].z, self.rows[:FIRST_BLOCK])
        self.problem, self.evidence, self.folds = variant.problem, variant.evidence, folds
        return variant

    def _finer(self) -> Variant | None:
        """Shorten a lengthscale or two, if the residuals show a fast signal.

        Far from its own scale such a signal looks like noise, and the evidence has no slope to it.
        """
        own, folds, family = self.evidence, self.folds, self.evidence.family
        subjects = number_distinct(self.problem.subjects[self.rows].tolist())
        rows = self.rows[first_of_each(subjects)]
        values, z = own.features.values[rows], np.mean([fold.z for fold in folds], axis=0)
        numbers = np.flatnonzero([len(np.unique(column)) > LEAST_VALUES for column in values.T])
        if not len(numbers):
            return None
        residuals = np.hstack([own.condition(z, part).conditioned.coef for part in blocks(rows)])
        scales = np.bincount(family.places, family.at(z).scales)
        numbers = numbers[np.argsort(-scales[numbers], kind="stable")]
        if not (runs := find_fine_scale(values[:, numbers], residuals)):
            return None
        evidence, start = own.of(own.targets), family.afresh(z)
        evidence.family = family.finer(z, {numbers[k]: count for k, count in runs.items()})
        return self._variant(self.problem, evidence, lambda k: folds[k]._replace(z=start), ON_FINER)

    def _warped(self, plain: Variant) -> Variant | None:
        """Warp y, if the evidence of a block asks for it."""
        problem, block = self.problem, self.rows[:FIRST_BLOCK]
        if not (problem.response.adapts and self._n_outputs == 1):
            return None
        (y,), z = problem.y, self.folds[0].z
        warps = [NO_WARP, *Warp.candidates(y)]
        warped = np.array([warp(y) - y.mean() for warp in warps]) / problem.units.scales
        of_each = self.evidence.of(replace(problem.targets, y=warped))
        (covariance,) = of_each.condition(z, block).conditioned.covariances
        logs = -covariance.observations.freedom / 2 * np.log(covariance.squares + 1e-300)
        logs += [np.log(warp.slope(y[block])).sum() for warp in warps]
        if logs.max() - logs[0] < WARP_EVIDENCE:
            return None
        other = problem.warped(warps[logs.argmax()])
        return self._variant(other, self.evidence.of(other.targets), plain.fold, ON_VARIANT)

    def _projected(self, plain: Variant) -> Variant | None:
        """Add a projection, which starts along the directions that gain most."""

        def start(k: int) -> FoldFit:
            fold, evidence = plain.fold(k), plain.evidence
            gradient = evidence.gradient(evidence.condition(fold.z, fold.kept[:MOST_JUDGED]))
            return fold._replace(z=evidence.family.with_projection(fold.z, *gradient[1:]))

        has_room = plain.evidence.family.rank
        return self._variant(plain.problem, plain.evidence, start, ON_VARIANT) if has_room else None

    def _gradient(
        self,
        evidence: Evidence,
        z: Floats,
        rows: Indices,
        n_rows: int,
        count: int,
        n_leading: int = 0,
    ) -> Floats:
        """Estimate the gradient of the negative log posterior of `n_rows`, from a block of them.

        The leading `rows` count once. The others, given those, stand for all the rest.
        """
        outputs: Indices | slice = slice(None)
        if len(evidence.sites.precisions) > MOST_OUTPUTS:  # They take turns.
            outputs = np.sort((count * MOST_OUTPUTS + np.arange(MOST_OUTPUTS)) % self._n_outputs)
        # The sites of a new block were made among other rows, and need a sweep more.
        sweeps = 3 if count == 0 else 1 + (len(rows) < 0.8 * n_rows)
        block = evidence.condition(z, rows, sweeps, outputs=outputs, n_leading=n_leading)
        evidence.remember(block.conditioned.next_sites(), rows, outputs)
        if len(rows) >= len(self.latest.rows) and isinstance(outputs, slice):
            self.latest = block if evidence is self.evidence else self.latest
            self.width = self._objective(block)
        times = (n_rows - n_leading) / (len(rows) - n_leading)
        # Outputs are seldom independent, and classes never. At full weight they drown the prior.
        return math.sqrt(self._n_outputs) * times * evidence.gradient(block, 1 - 1 / times).in_z + z

    def _leads(self, new: Variant, old: Variant, lead: float) -> bool:
        """Say whether a new variant predicts held-out rows better, by so many standard errors.

        One that trails on enough rows is given up, and its other folds are never fitted.
        """
        gains = np.zeros(0)
        for k in range(N_FOLDS):
            # The sites that are at hand were made under the old one.
            gains = np.append(gains, np.nansum(self._losses(old, k) - self._losses(new, k, 3), 0))
            error = math.sqrt(len(gains) * gains.var()) if len(gains) else 0.0
            found = gains.sum() / (error + 1e-300)
            if len(gains) >= LEAST_JUDGED and found < lead - SLACK * (N_FOLDS - 1 - k):
                break
        return bool(found > lead)

    def _losses(self, variant: Variant, k: int, sweeps: int = 1) -> Floats:
        """Return a fold's held-out log-losses; or under Gaussian noise, its squared errors."""
        (problem, evidence, _), fold = variant, variant.fold(k)
        size, units = int(MOST_JUDGED / len(evidence.sites.precisions) ** 0.25), problem.units
        rows, judged = np.append(fold.held_out, fold.kept)[:size], fold.held_out[:size]
        laws = self.left_out(evidence, fold.z, rows, sweeps)
        left_out = Normal(*(own[:, : len(judged)] for own in laws))
        targets, y = evidence.targets.take(judged), problem.y[:, judged]
        if not targets.likelihood.has_noise:
            return -targets.likelihood.tilt(targets.y, targets.precisions, left_out).log_mass
        means = units.outputs(left_out.mean, targets.design)
        lift = units.warp.lift(*(own[np.isfinite(means)] for own in (y, means)))
        errors = y - units.warp.inverse(means + lift)
        return np.square(errors / self.problem.units.scales[:, None]) * targets.precisions

    def _objective(self, block: Block) -> float:
        """Return the negative log posterior of all the rows, as one block suggests it."""
        value = block.conditioned.values.sum() * len(self.problem.rows) / len(block.rows)
        return float(value + block.z @ block.z / 2)


def _by_distance(points: Floats, rows: Indices) -> Indices:
    """Sort rows by their distance from the first. Rounding must not decide among equal ones."""
    offsets = points[rows] - points[rows[0]]
    return rows[rounded(np.einsum("ij,ij->i", offsets, offsets)).argsort(kind="stable")]


def _canonical_order(problem: Problem, evidence: Evidence) -> Indices:
    """Sort the rows by their contents, so that neither their order nor the units matter."""
    column_of, X = evidence.family.column_of, problem.X
    by_column = np.random.RandomState(0).uniform(1, 2, len(column_of))[column_of]
    sizes = np.einsum("ij,ij,j->i", *[evidence.features.values] * 2, by_column)
    hashes = row_hashes(take_columns(X, problem.training.schema.columns))
    # Single precision hides the rounding in which the features differ from one order to another.
    return np.lexsort((*evidence.targets.y[:8], hashes, sizes.astype(np.float32)))
