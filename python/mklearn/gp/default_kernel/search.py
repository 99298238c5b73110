"""The search for the default kernels' most probable hyperparameters.

Adam takes its steps on blocks of rows, so that a step's cost does not grow with the table. The
hyperparameters are first learned without each of a few folds. That starts the search on all the
rows, and gives predictions for rows that they have not seen. Those say whether a projection helps,
and whether the evidence of least squares finds a better kernel than the likelihood's own, as it
does for classes with rough borders and little overlap; or whether a skewed y should be warped.
"""

import copy
import itertools
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from mklcore.deadline import OutOfTime, interrupt_at, seconds_left
from mklearn.banks.tiled import KeptGeometries
from mklearn.common.arrays import Floats, Indices
from mklearn.gp.default_kernel.prior import FixedFamily, KernelFamily
from mklearn.gp.default_kernel.structure import Structure
from mklearn.gp.ep import Conditioned, Targets, propagate
from mklearn.gp.hyperparameters import Adam
from mklearn.gp.likelihoods import Gaussian, Normal, Probit, Sites
from mklearn.gp.problem import Problem
from mklearn.gp.warp import NO_WARP, Warp
from mklearn.inputs.digest import row_hashes
from mklearn.inputs.duplicates import first_of_each, number_distinct
from mklearn.inputs.screening import find_fine_scale
from mklearn.inputs.table import take_columns
from mklearn.kernels import Kernel
from mklearn.kernels.binding import measure_kernels
from mklearn.kernels.normalization import Normalization
from mklearn.resampling.folds import deal_folds, shuffled_in_runs

MOST_SEARCHED = 2000  # rows, from which the blocks are drawn
N_FOLDS, LEAST_ROWS = 3, 9
MOST_OUTPUTS = 5  # in one step, if each needs a factorisation of its own


class Phase(NamedTuple):
    """Some of Adam's steps. The rate falls to 0 over their second half."""

    n_steps: int
    rate: float
    block: int  # rows in each step

    def rate_at(self, count: int) -> float:
        return self.rate * min(1.0, 2 * (1 - count / self.n_steps))


# On each fold; on it again for each variant; and on all the rows, with smaller blocks at first.
ON_FOLD, ON_VARIANT, ON_ALL = Phase(20, 0.3, 250), Phase(15, 0.25, 250), Phase(30, 0.2, 1000)
ON_FINER, FIRST_BLOCK = Phase(15, 0.15, 600), 400
LEAST_VALUES = 12  # in a column that can carry a fast signal
# Standard errors, by which each variant must predict better.
PROJECTION_LEAD, SQUARES_LEAD, WARP_LEAD = 2.0, 0.5, 0.0
LEAST_RARER = 20  # rows outside the common class, among those that judge the variants
WARP_EVIDENCE = 5.0  # the least gain in the log evidence of a block, for a warp to be tried


def largest_block(n_rows: int) -> int:
    """Return the rows in a late step. Blocks far smaller than the table miss its fine scales."""
    return min(max(ON_ALL.block, int(0.4 * n_rows)), MOST_SEARCHED)


class Gradient(NamedTuple):
    """The gradient of a negative log evidence, as the outputs' mean."""

    in_z: Floats
    features: Floats  # the scaled Euclidean ones
    in_features: Floats


class Evidence:
    """The evidence of any subset of a problem's rows, and its gradient in the hyperparameters.

    It keeps each row's latest site, and the likelihood's latest parameters, for the next sweep.
    """

    def __init__(self, problem: Problem, structure: Structure, workspace: int) -> None:
        kernels, measured = (
            list(problem.training.resolved),
            [*structure.joint[:1], *structure.fixed],
        )
        random = check_random_state(problem.training.settings.random_state)
        bound = measure_kernels(
            [kernels[j] for j in measured], problem.X, problem.targets.precisions, random
        )
        for j, kernel in zip(measured, bound, strict=True):
            kernels[j] = kernel
        self._fixed = [*structure.fixed, *[len(kernels)] * len(problem.group_kernels)]
        kernels += problem.group_kernels
        self.targets, self.sites = problem.targets, problem.targets.sites()
        self._learns_noise = self.targets.likelihood.has_noise
        self.family: Any = (KernelFamily if structure.joint else FixedFamily)(
            kernels,
            replace(structure, fixed=self._fixed),
            min(len(problem.rows), MOST_SEARCHED),
            self.targets.likelihood.signal(self.targets.y),
        )
        self.features = self.family.features(problem.X)
        self.geometries: KeptGeometries = {}  # which a later bank can take over
        if self._fixed:
            self._bank = problem.bank(
                [kernels[j] for j in self._fixed],
                Normalization("variance"),
                workspace,
                kept=self.geometries,
            )

    def of(self, targets: Targets) -> "Evidence":
        """Return the evidence of other targets on the same rows."""
        other = copy.copy(self)
        other.targets, other.sites = targets, targets.sites()
        return other

    def of_least_squares(self) -> "Evidence":
        """Return the evidence under Gaussian noise, for kernels in units of that noise."""
        return self.of(replace(self.targets, likelihood=Gaussian()))

    def bind(self, z: Floats) -> tuple[list[Kernel], Floats]:
        """Return the kernels for the hyperparameters z, and their weights without normalisation."""
        hyper = self.family.at(z)
        if self._fixed:
            hyper.weights[self._fixed] *= self._bank.scales
        return self.family.bind(hyper), hyper.weights

    def condition(
        self,
        z: Floats,
        rows: Indices,
        sweeps: int = 1,
        tol: float = 0.02,
        outputs: Indices | slice = slice(None),
    ) -> Conditioned:
        """Return the posterior given some increasing `rows`, after at most so many `sweeps`."""
        hyper, targets = self.family.at(z), self.targets.of_outputs(outputs).take(rows)
        kernel = self.family.compiled(hyper, self.features.take(rows))[0]

        def gram() -> Floats:
            if self._fixed:
                matrix = self._bank.sum_matrix(hyper.weights[self._fixed], rows)
            else:
                matrix = np.zeros((len(rows), len(rows)))
            if kernel:
                kernel.add_to(matrix)
            return matrix

        sites = self.sites.of_outputs(outputs).take(rows)
        noise = hyper.noise if self._learns_noise else 1.0
        is_reused = len(rows) <= MOST_SEARCHED and not targets.likelihood.has_noise
        found = propagate(targets, sites, gram().copy if is_reused else gram, noise, tol, sweeps)
        self.targets = replace(self.targets, likelihood=found.next_targets().likelihood)
        return found

    def remember(self, sites: Sites, rows: Indices, outputs: Indices | slice = slice(None)) -> None:
        """Keep the sites of some rows."""
        if not self.targets.likelihood.has_noise:
            places = np.ix_(np.arange(len(self.targets.y))[outputs], rows)
            self.sites.means[places], self.sites.precisions[places] = sites

    def gradient(self, z: Floats, rows: Indices, conditioned: Conditioned) -> Gradient:
        """Differentiate the evidence of the rows that `condition` was given."""
        hyper, features = self.family.at(z), self.features.take(rows)
        kernel, scaled = self.family.compiled(hyper, features)
        is_relative = self.targets.likelihood.has_noise and not self._learns_noise
        size = conditioned.covariances[0].rescale() if is_relative else 1.0
        slope, by_noise = conditioned.covariances[0].slope()
        for covariance in conditioned.covariances[1:]:
            slope += covariance.slope()[0]
        by = kernel.gradients(slope) if kernel else {"features": scaled}
        by["noise"] = np.array([by_noise * self._learns_noise])
        by["fixed weights"] = np.zeros(len(self._fixed))
        for j in range(len(self._fixed)):
            products = np.triu(slope * self._bank.matrix(j, rows))
            by["fixed weights"][j] = 2 * products.sum() - products.trace()
        gradient = size * self.family.gradient(z, hyper, features, scaled, by)
        return Gradient(gradient / (2 * len(conditioned.covariances)), scaled, by["features"])


class FoldFit(NamedTuple):
    """The hyperparameters that were learned without some rows."""

    held_out: Indices
    kept: Indices
    z: Floats


class Step(NamedTuple):
    """The posterior on one block of rows."""

    z: Floats
    rows: Indices
    conditioned: Conditioned


class HyperparameterSearch:
    """A `Search` by Adam, whose steps shrink on a fixed schedule.

    `order` shuffles the problem's rows in a way that does not depend on their order in the table,
    and the search learns from the first, its `rows`. `latest` is a model to fall back on, if there
    is no time to condition on them all.
    """

    max_iter, patience, stall_advice = 300, 300, "raise tol."

    def __init__(self, problem: Problem, evidence: Evidence, has_folds: bool = True) -> None:
        self.evidence, self._family, targets = evidence, evidence.family, evidence.targets
        self.problem, self._random = problem, np.random.RandomState(0)
        self._n_outputs, has_noise = len(targets.y), targets.likelihood.has_noise
        self._squares = evidence.of_least_squares() if _suits_squares(problem) else evidence
        self._guide = evidence  # whose gradient the steps follow
        self.order = shuffled_in_runs(
            _canonical_order(problem, evidence), problem.groups, self._random
        )
        self.rows = self.order[:MOST_SEARCHED]
        self.z = self._family.start(evidence.features.take(self.rows), targets.y[:, self.rows])
        self.folds: list[FoldFit] = []
        self.can_cross_fit, self._changes = has_folds and len(self.rows) >= LEAST_ROWS, [math.inf]
        first, started = np.sort(self.rows[:FIRST_BLOCK]), time.perf_counter()
        self.latest = Step(self.z, first, evidence.condition(self.z, first))
        self.width = self._objective(self.latest)
        # The time to leave for conditioning on all the rows. Small matrices are the less efficient.
        growth, sweeps = len(problem.rows) / len(first), 1 if has_noise else 4
        self._reserve = (time.perf_counter() - started) * sweeps * (growth**3 / 5 + 2 * growth**2)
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
            "active_kernels": len(self._family.kernels),
        }

    def cross_fitted(
        self, evidence: Evidence, folds: list[FoldFit], rows: Indices, sweeps: int = 1
    ) -> Normal:
        """Return each row's left-out law among some increasing `rows`, under its fold's z."""
        mean, variance = np.zeros((2, self._n_outputs, len(rows)))
        sets = self.problem.repeats(rows)
        for fold in folds:
            left_out = evidence.condition(fold.z, rows, sweeps).left_out(sets)
            is_own = np.isin(rows, fold.held_out)
            mean[:, is_own], variance[:, is_own] = (own[:, is_own] for own in left_out)
        return Normal(mean, variance)

    def _run(self) -> Iterator[None]:
        """Fit the folds and then all the rows, yielding after each iteration."""
        if self.can_cross_fit:
            with suppress(OutOfTime), interrupt_at(time.perf_counter() + seconds_left() / 2):
                self._cross_fit()
        if self.folds:
            # Any rotation of a projection is the same metric, so several have no mean.
            projection, self.z = self._family.projection, np.mean([own.z for own in self.folds], 0)
            self.z[projection] = self.folds[0].z[projection]
            yield
        adam, rate = Adam(self.z), ON_ALL.rate
        # With a factorisation for each output, smaller blocks cost the same.
        n_factors = min(len(self._guide.sites.precisions), MOST_OUTPUTS)
        largest = int(largest_block(len(self.order)) / n_factors**0.25)
        for count in itertools.count():
            rate = ON_ALL.rate_at(count) if count < ON_ALL.n_steps else rate / 8
            is_large = ON_ALL.n_steps / 3 <= count < ON_ALL.n_steps
            size = largest if is_large else FIRST_BLOCK
            gradient = self._gradient(self._guide, adam.z, self.rows, size, count)
            adam.step(gradient, rate)
            self._changes.append(float(np.abs(gradient * (adam.z - self.z)).sum()) / len(self.rows))
            self.z = adam.z
            yield

    def _cross_fit(self) -> None:
        """Fit the folds under each evidence, and with a projection, and keep the best set."""
        rows, classes = self.rows, self.problem.classes
        draws = number_distinct(self.problem.subjects[rows].tolist())
        strata = None if classes is None else classes[rows]
        fold_of = deal_folds(draws, N_FOLDS, self._random, strata)
        folds = [FoldFit(rows[fold_of == k], rows[fold_of != k], self.z) for k in range(N_FOLDS)]
        self.can_cross_fit = min(len(part) for fold in folds for part in fold[:2]) >= 2
        if not self.can_cross_fit:
            return
        self.folds = [self._descend(self.evidence, fold, ON_FOLD) for fold in folds]
        self._try_finer()
        if self.problem.response.adapts and self._n_outputs == 1:
            self._try_warp()
        folds, own, squares = self.folds, self.evidence, self._squares
        if squares is not own:
            folds = [self._descend(squares, fold, ON_VARIANT) for fold in folds]
        if self._family.rank:
            projected = [
                self._descend(squares, self._projected(fold), ON_VARIANT) for fold in folds
            ]
            folds = projected if self._leads(squares, projected, folds, PROJECTION_LEAD) else folds
        if squares is own or self._leads(own, folds, self.folds, SQUARES_LEAD):
            self.folds, self._guide = folds, squares

    def _try_finer(self) -> None:
        """Shorten a lengthscale or two, if residuals show a fast signal and left-out rows gain.

        Far from its own scale such a signal looks like noise, and the evidence has no slope to it.
        """
        own, z = self.evidence, np.mean([fold.z for fold in self.folds], axis=0)
        subjects = number_distinct(self.problem.subjects[self.rows].tolist())
        rows = np.sort(self.rows[first_of_each(subjects)][: ON_ALL.block])
        values = own.features.values[rows]
        numbers = np.flatnonzero([len(np.unique(column)) > LEAST_VALUES for column in values.T])
        if not len(numbers):
            return
        residuals = own.of_least_squares().condition(z, rows).coef
        scales = np.bincount(self._family.places, self._family.at(z).scales)
        numbers = numbers[np.argsort(-scales[numbers], kind="stable")]
        if not (runs := find_fine_scale(values[:, numbers], residuals)):
            return
        evidence = own.of(own.targets)
        evidence.family = self._family.finer(z, {numbers[k]: count for k, count in runs.items()})
        start = self._family.afresh(z)
        folds = [self._descend(evidence, fold._replace(z=start), ON_FINER) for fold in self.folds]
        before = self._losses(self.problem, own, self.folds)
        if _lead(self._losses(self.problem, evidence, folds, 3), before) > PROJECTION_LEAD:
            self._adopt(self.problem, evidence, folds)

    def _adopt(self, problem: Problem, evidence: Evidence, folds: list[FoldFit]) -> None:
        """Go on with another problem or family of kernels, under its own evidence alone."""
        block = np.sort(self.rows[:FIRST_BLOCK])
        self.latest = Step(folds[0].z, block, evidence.condition(folds[0].z, block))
        self.problem, self.folds, self._family = problem, folds, evidence.family
        self.evidence = self._squares = self._guide = evidence

    def _try_warp(self) -> None:
        """Warp y if the evidence asks for it, and if the left-out means of y itself then gain."""
        problem, block = self.problem, np.sort(self.rows[:FIRST_BLOCK])
        (y,), z = problem.y, self.folds[0].z
        warps = [NO_WARP, *Warp.candidates(y)]
        warped = np.array([warp(y) - y.mean() for warp in warps]) / problem.units.scales
        of_each = self.evidence.of(replace(problem.targets, y=warped))
        (covariance,) = of_each.condition(z, block).covariances
        logs = -covariance.observations.freedom / 2 * np.log(covariance.squares + 1e-300)
        logs += [np.log(warp.slope(y[block])).sum() for warp in warps]
        if logs.max() - logs[0] < WARP_EVIDENCE:
            return
        other = problem.warped(warps[logs.argmax()])
        evidence = self.evidence.of(other.targets)
        folds = [self._descend(evidence, fold, ON_VARIANT) for fold in self.folds]
        before = self._losses(problem, self.evidence, self.folds)
        if _lead(self._losses(other, evidence, folds), before) > WARP_LEAD:
            self._adopt(other, evidence, folds)

    def _projected(self, fold: FoldFit) -> FoldFit:
        block = np.sort(fold.kept[: 2 * FIRST_BLOCK])
        gradient = self._on_block(self._squares, fold.z, block, 1, slice(None))
        return fold._replace(z=self._family.with_projection(fold.z, *gradient[1:]))

    def _descend(self, evidence: Evidence, fold: FoldFit, phase: Phase) -> FoldFit:
        adam = Adam(fold.z)
        for count in range(phase.n_steps):
            gradient = self._gradient(evidence, adam.z, fold.kept, phase.block, count)
            adam.step(gradient, phase.rate_at(count))
        return fold._replace(z=adam.z)

    def _gradient(
        self, evidence: Evidence, z: Floats, rows: Indices, size: int, count: int
    ) -> Floats:
        """Estimate the gradient of the negative log posterior, from one random block of `rows`."""
        block = np.sort(shuffled_in_runs(rows, self.problem.groups, self._random)[:size])
        outputs: Indices | slice = slice(None)
        if len(evidence.sites.precisions) > MOST_OUTPUTS:  # They take turns.
            outputs = np.sort((count * MOST_OUTPUTS + np.arange(MOST_OUTPUTS)) % self._n_outputs)
        # The sites of a new block were made among other rows, and need a sweep more.
        sweeps = 3 if count == 0 else 1 + (len(block) < 0.8 * len(rows))
        gradient = self._on_block(evidence, z, block, sweeps, outputs).in_z
        # Outputs are seldom independent, and classes never. At full weight they drown the prior.
        return math.sqrt(self._n_outputs) * len(rows) / len(block) * gradient + z

    def _on_block(
        self, evidence: Evidence, z: Floats, block: Indices, sweeps: int, outputs: Indices | slice
    ) -> Gradient:
        step = Step(z, block, conditioned := evidence.condition(z, block, sweeps, outputs=outputs))
        evidence.remember(conditioned.next_sites(), block, outputs)
        if len(block) >= len(self.latest.rows) and isinstance(outputs, slice):
            self.latest = step if evidence is self.evidence else self.latest
            self.width = self._objective(step)
        return evidence.gradient(z, block, conditioned)

    def _leads(
        self, evidence: Evidence, first: list[FoldFit], second: list[FoldFit], lead: float
    ) -> bool:
        """Say whether the first folds predict left-out rows better, by so many standard errors."""
        # The sites that are at hand were made under the second.
        others = self._losses(self.problem, evidence, second)
        return _lead(self._losses(self.problem, evidence, first, 3), others) > lead

    def _losses(
        self, problem: Problem, evidence: Evidence, folds: list[FoldFit], sweeps: int = 1
    ) -> Floats:
        """Return some left-out rows' log-losses; or under Gaussian noise, their squared errors."""
        n_factors, units = len(evidence.sites.precisions), problem.units
        rows = np.sort(self.rows[: int(2 * FIRST_BLOCK / n_factors**0.25)])
        left_out = self.cross_fitted(evidence, folds, rows, sweeps)
        targets, y = evidence.targets.take(rows), problem.y[:, rows]
        if not targets.likelihood.has_noise:
            return -targets.likelihood.tilt(targets.y, targets.precisions, left_out).log_mass
        means = units.outputs(left_out.mean, targets.design)
        lift = units.warp.lift(*(own[np.isfinite(means)] for own in (y, means)))
        errors = y - units.warp.inverse(means + lift)
        return np.square(errors / self.problem.units.scales[:, None]) * targets.precisions

    def _objective(self, step: Step) -> float:
        """Return the negative log posterior of all the rows, as one block suggests it."""
        value = step.conditioned.values.sum() * len(self.problem.rows) / len(step.rows)
        return float(value + step.z @ step.z / 2)


def _suits_squares(problem: Problem) -> bool:
    """Say whether the folds may try the evidence of least squares in place of the probit's."""
    # To least squares, copies would prove that there is no noise.
    if problem.has_repeats or not isinstance(problem.targets.likelihood, Probit):
        return False
    # With a few rare rows among those that judge it, it would lead by luck.
    rarer = np.minimum(*(np.mean(side * problem.targets.y > 0, axis=1) for side in (1, -1))).sum()
    return bool(rarer * min(len(problem.rows), 2 * FIRST_BLOCK) >= LEAST_RARER)


def _lead(losses: Floats, others: Floats) -> float:
    """Return by how many standard errors some rows' `losses` are below the `others`."""
    gains = np.nansum(others - losses, axis=0)
    return float(gains.sum() / (gains.std() * math.sqrt(len(gains)) + 1e-300))


def _canonical_order(problem: Problem, evidence: Evidence) -> Indices:
    """Sort the rows by their contents, so that neither their order nor the units matter."""
    family, X = evidence.family, problem.X
    by_column = np.random.RandomState(0).uniform(1, 2, len(family.feature_columns))[
        family.feature_columns
    ]
    sizes = np.einsum("ij,ij,j->i", *[evidence.features.values] * 2, by_column)
    hashes = row_hashes(take_columns(X, problem.training.schema.columns))
    # Single precision hides the rounding in which the features differ from one order to another.
    return np.lexsort((*evidence.targets.y[:8], hashes, sizes.astype(np.float32)))
