"""The Nyström part: the learned kernel on inducing points, and the covariates, on all the rows.

It is the subset of regressors. What the inducing points cannot express counts as noise. One pass
over the rows is one Newton step, which is exact under Gaussian noise. Under another likelihood it
is a sweep of expectation propagation, in which no row moves the posterior enough to need a cavity.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mklcore.linalg import add_squares, inner_products, matrix_product, solve_triangular
from mklearn.batches.base import Batches, InMemory, add_fields
from mklearn.common.arrays import Floats, Indices, aligned, spans
from mklearn.common.linalg import jittered_cholesky, solve_with_factor, whitened_squares, whitener
from mklearn.gp.approximate.points import ASIDE, Points
from mklearn.gp.approximate.pool import Pool
from mklearn.gp.approximate.sizes import LEAST_BATCH, Sizes
from mklearn.gp.likelihoods import Likelihood, Normal, Probit
from mklearn.gp.outcome import ExactFit
from mklearn.inputs.table import dense_numbers, take_columns
from mklearn.kernels import KernelSum
from mklearn.kernels.category_levels import is_one_category, number_levels
from mklearn.kernels.compiled_sum import CompiledSum, Strips
from mklearn.kernels.evaluation import PreparedRows

FAST_FALL = 0.3  # of the noise plus the gap, as a power of the number of inducing points
ROUNDING = 1e-15  # of the normal equations, as a share of their trace
SMALL_LEVERAGE = 0.02  # If the mean is less, it stands for every row's, which halves the work.
# Under EP one step cannot undo a row of higher leverage. Left out, it gets the fixed effects alone.
MOST_LEVERAGE, MOST_UNDER_EP = 1 - 1e-6, 0.8
# Sweeps end once one moves the latent values by less than this root mean square, since Newton's
# next step is then its square. They start on so many rows for each inducing point.
SMALL_STEP, MOST_SWEEPS, ROWS_PER_POINT = 0.5, 10, 12


class Basis(NamedTuple):
    """The kernel at each inducing point less its typical value, and then the design."""

    kernel: CompiledSum
    offsets: Floats
    likelihood: Likelihood
    noise: float
    gap: float  # the mean prior variance that the inducing points leave
    between: float  # the variance of the groups' effects

    @property
    def negligible(self) -> float:
        """The curvature under which a row tells nothing. The gap lowers that of every row."""
        return self.likelihood.negligible / (1 + self.gap)

    def strips(self, points: Points) -> Strips:
        for span, values in self.kernel.strips(points.rows):
            values -= self.offsets
            yield span, np.hstack([values, points.design[span]])

    def cavity(self, coef: Floats, values: Floats) -> Normal:
        mean = inner_products(aligned(coef), values)
        return Normal(mean, np.full((1, len(values)), self.gap))

    def linearize(
        self, coef: Floats, points: Points, span: slice, values: Floats
    ) -> tuple[Floats, Floats]:
        """Return the slope and the curvature of the log likelihood, in some rows' latent values."""
        y, precisions = points.y[span].T, points.precisions[span] / self.noise
        return self.likelihood.tilt(y, precisions, self.cavity(coef, values))[1:]

    def equations(self, coef: Floats, points: Points) -> "NormalEquations":
        return normal_equations(self, partial(self.linearize, coef), points)


class NormalEquations(NamedTuple):
    """The curvature and the slope of some rows' log likelihood, in the coefficients."""

    squares: Floats  # the upper triangle, for each output that has its own
    slopes: Floats  # (n_outputs, n_basis)
    weight: float  # the sum of the rows' curvatures


Equations = Callable[[Basis, Floats, Points], NormalEquations]  # at some coefficients


class LastStep(NamedTuple):
    """The last Newton step, which can be taken again without some rows."""

    start: Floats
    whole: NormalEquations
    prior: Floats
    rank: int

    def without(self, part: NormalEquations) -> Floats:
        rest = NormalEquations(
            self.whole.squares - part.squares, self.whole.slopes - part.slopes, 0.0
        )
        return _newton_step(rest, self.prior, self.start, self.rank)[0]


@dataclass(frozen=True)
class Nystrom:
    """A fitted Nyström part, whose coefficients multiply the `basis` to give latent values."""

    inducing: Indices  # positions in the pool
    basis: Basis
    usual_gap: float  # the most that the inducing points leave of a sampled row's prior variance
    factors: list[Floats]  # of the coefficients' posterior precision
    coef: Floats
    last_step: LastStep

    @classmethod
    def fit(
        cls,
        kernel: KernelSum,
        apart: float,
        sample: ExactFit,
        places: Indices,
        sizes: Sizes,
        pool: Pool,
        batches: Batches,
        equations: Equations,
    ) -> "Nystrom":
        """Fit to all the `batches`.

        `apart` is the variance of what later stages fit, beside the kernel. `places` are the
        positions in the pool of the `sample`'s rows.
        """
        X, likelihood, variances = (
            pool.problem.X,
            sample.targets.likelihood,
            sample.variances,
        )
        noise, between = variances[0, -1], sample.between(variances)[0]
        inducing, gaps = _choose_inducing(kernel, noise + apart, sizes, pool)
        compiled = CompiledSum(kernel, PreparedRows(X[inducing]))
        gram, n_effects = compiled.matrix(X[inducing]), len(pool.problem.targets.design)
        basis = Basis(
            compiled, gram.mean(axis=0), likelihood, noise, gaps.mean() + apart + 1e-12, between
        )
        prior = np.pad(gram, (0, n_effects))
        prior[len(gram) :, len(gram) :] = likelihood.effect_precision * np.eye(n_effects)
        coef = np.zeros((len(pool.problem.targets.y), len(prior)))
        passes = [batches]
        if not likelihood.has_noise:
            means, precisions = sample.sites
            precisions = precisions / (1 + between * precisions)
            of_sites = normal_equations(
                basis,
                lambda _, span, __: ((means * precisions)[:, span], precisions[:, span]),
                pool.points(places[sample.rows]),
            )
            coef = _newton_step(of_sites, prior, coef, len(gram))[0]
            if 2 * (count := ROWS_PER_POINT * len(gram)) < len(pool.order):
                some = pool.order[:count]
                passes.insert(
                    0, InMemory([pool.points(some[own]) for own in spans(count, 2 * LEAST_BATCH)])
                )
        # Left-out values magnify what is left of the steps, the more so the higher the leverages.
        small = SMALL_STEP * min(len(pool.order) / (ROWS_PER_POINT * len(gram)), 1.0)
        small /= 1 if isinstance(likelihood, Probit) else 10  # Only log-odds are calibrated.
        for rows in passes:
            for _ in range(1 if likelihood.has_noise else MOST_SWEEPS):
                whole = rows.reduce(partial(equations, basis, start := coef), add_fields)
                coef, factors, decrement = _newton_step(whole, prior, start, len(gram))
                if decrement <= small**2 * whole.weight:
                    break
        step = LastStep(start, whole, prior, len(gram))
        return cls(inducing, basis, float(gaps.max()), factors, coef, step)

    def subtract(self, batches: Batches, n_rows: int, with_scores: bool) -> Batches:
        """Return the batches with their residuals, and their leave-one-out predictions."""
        mean = self.coef.shape[1] / n_rows
        influence = self.covariance_with_covariates() if with_scores else None
        leverage = mean if mean < SMALL_LEVERAGE else self.factors
        return batches.map(partial(_subtract, self.basis, self.coef, leverage, influence))

    def covariance_with_covariates(self) -> Floats:
        """Return the covariates' rows of the coefficients' posterior covariance."""
        size, first = self.coef.shape[1], len(self.inducing) + 1
        return solve_with_factor(self.factors[0], np.eye(size - first, size, first))


def _newton_step(
    equations: NormalEquations, prior: Floats, coef: Floats, rank: int
) -> tuple[Floats, list[Floats], float]:
    """Return the next coefficients, the factors of their precision, and the Newton decrement."""
    slopes, factors = equations.slopes - inner_products(coef, prior), []
    steps = slopes.copy()
    for squares, own in zip(
        equations.squares, np.split(steps, len(equations.squares)), strict=True
    ):
        diagonal = squares.diagonal() + prior.diagonal()
        floor = np.maximum(1e3 * ROUNDING * diagonal, 1e-300)
        floor[:rank] = ROUNDING * diagonal[:rank].sum() + 1e-300
        factors.append(jittered_cholesky(partial(np.add, squares, prior), floor))
        solve_with_factor(factors[-1], own)
    return coef + steps, factors, float((steps * slopes).sum())


def normal_equations(
    basis: Basis,
    linearize: Callable[[Points, slice, Floats], tuple[Floats, Floats]],
    points: Points,
) -> NormalEquations:
    size, n_outputs = len(basis.offsets) + points.design.shape[1], points.y.shape[1]
    squares = np.zeros((1 if basis.likelihood.has_noise else n_outputs, size, size))
    slopes, weight = np.zeros((n_outputs, size)), 0.0
    for span, values in basis.strips(points):
        slope, curvatures = (own * points.shares[span] for own in linearize(points, span, values))
        slopes += matrix_product(np.ascontiguousarray(slope), values)
        weight += curvatures.sum()
        for total, curvature in zip(squares, curvatures, strict=True):
            counts = curvature > basis.negligible * (not basis.between)
            add_squares(values[counts] * np.sqrt(curvature[counts])[:, None], total)
    return NormalEquations(squares, slopes, weight)


def _subtract(
    basis: Basis,
    coef: Floats,
    leverage: float | list[Floats],
    influence: Floats | None,
    points: Points,
) -> Points:
    """Return the points with what the Nyström part leaves of their sites.

    `leverage` is one number for every row, or the factors of the coefficients' precision. The
    outputs of a row then share the largest precision of their sites, and keep their own slopes.
    """
    (residuals, broad), scores = np.empty((2, *points.y.shape)), []
    precisions, leverages = np.empty((2, len(points)))
    for span, values in basis.strips(points):
        cavity = basis.cavity(coef, values)
        means, own = basis.likelihood.sites(points.y[span].T, points.precisions[span], cavity)
        errors = means - cavity.mean
        precisions[span] = np.maximum(own.max(axis=0), 1e-6 * (not basis.likelihood.has_noise))
        residuals[span] = (errors * own / precisions[span]).T
        curvatures = 1 / (basis.noise / own + basis.gap)
        if influence is not None:
            pulls = (
                inner_products(values, aligned(influence)) * (curvatures * points.shares[span]).T
            )
            scores.append(residuals[span, :, None] * pulls[:, None])
        shares = np.zeros(curvatures.shape)
        if isinstance(leverage, float):
            shares += leverage
        else:
            for share, factor, curvature in zip(shares, leverage, curvatures, strict=True):
                counts = curvature > basis.negligible
                share[counts] = (
                    whitened_squares(aligned(factor), values[counts]) * curvature[counts]
                )
        is_alone = (shares > MOST_UNDER_EP) & (not basis.likelihood.has_noise)
        shares *= points.shares[span] > ASIDE
        shares, rank = np.minimum(shares, MOST_LEVERAGE), len(basis.offsets)
        fixed = coef[:, rank:] @ values[:, rank:].T
        broad[span] = np.where(is_alone, fixed, cavity.mean - errors * shares / (1 - shares)).T
        leverages[span] = shares.max(axis=0)
    return replace(
        points,
        precisions=precisions,
        design=None,
        residuals=residuals,
        broad=broad,
        local=0 * broad,
        leverages=leverages,
        variances=basis.gap + basis.noise / precisions,
        scores=np.concatenate(scores) if scores else None,
    )


def _choose_inducing(
    kernel: KernelSum, noise: float, sizes: Sizes, pool: Pool
) -> tuple[Indices, Floats]:
    """Return inducing points, and the prior variance that they leave of some other rows.

    Their number is doubled while that variance, with the noise, falls fast. For a rough kernel it
    falls slowly, and the local experts do better.
    """
    X, candidates = pool.problem.X, _candidates(kernel, sizes.smooth_rank, pool)
    rank, others = min(sizes.rank, len(candidates)), X[pool.order[-300:]]
    prior = kernel.terms.weighted_diagonal(kernel.weights, others)
    while True:
        more = X[candidates[: 2 * rank]]
        values = (compiled := CompiledSum(kernel, PreparedRows(more))).matrix(others)
        solve_triangular(whitener(compiled.matrix(more)), values, True)
        gaps = np.maximum(prior[:, None] - np.cumsum(np.square(values), axis=1), 0.0)
        before, after = noise + gaps[:, [rank - 1, -1]].mean(axis=0)
        rank = rank if after > before * (rank / len(more)) ** FAST_FALL else len(more)
        if rank < len(more) or rank == len(candidates):
            return np.sort(candidates[:rank]), gaps[:, rank - 1]


def _candidates(kernel: KernelSum, rank: int, pool: Pool) -> Indices:
    """Return up to `rank` candidates for inducing points, as positions in the pool.

    A row for each level comes first, and one for each extreme that under 1% of the rows have, since
    random rows could miss those.
    """
    X, wanted = pool.problem.X[pool.order], [np.zeros(0, np.intp)]
    for category in filter(is_one_category, kernel.kernels):
        wanted.append(np.unique(number_levels(X, category.columns[0])[1], return_index=True)[1])
    if 0 < len(columns := kernel.columns_read()) <= 256:
        values = dense_numbers(take_columns(X, tuple(columns)))
        for sign in (-1, 1):
            signed = np.nan_to_num(sign * values, nan=-np.inf)
            is_rare = (signed == signed.max(axis=0)).mean(axis=0) < 0.01
            wanted.append(signed.argmax(axis=0)[is_rare])
    first = pool.order[np.concatenate(wanted)][: rank // 3]
    return np.array(list(dict.fromkeys([*first.tolist(), *pool.first(rank).tolist()]))[:rank])
