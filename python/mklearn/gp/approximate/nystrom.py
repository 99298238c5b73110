"""The Nyström part: the learned kernel on inducing points, and the covariates, on all the rows.

It is the subset of regressors. What the inducing points cannot express counts as noise. One pass
over the rows is one Newton step, which is exact under Gaussian noise. Under another likelihood it
is a sweep of expectation propagation, in which no row moves the posterior enough to need a cavity.

With groups it is generalised least squares. All the rows of a group are brought into one batch,
where its random effect is integrated out. Each batch is then predicted by the fit to the others, so
that no group helps to predict itself.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import sub
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.sparse import csr_matrix

from mklcore.linalg import add_squares, inner_products, matrix_product, solve_triangular
from mklearn.batches.base import InMemory, add_fields, pairwise
from mklearn.batches.on_cluster import Batches
from mklearn.common.arrays import Floats, Indices, aligned, group_places, spans, sums_by
from mklearn.common.linalg import jittered_cholesky, solve_with_factor, whitened_squares, whitener
from mklearn.gp.approximate.points import ASIDE, Points, in_order
from mklearn.gp.approximate.pool import Pool
from mklearn.gp.approximate.sizes import LEAST_BATCH, Sizes
from mklearn.gp.ep import DAMPING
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
LEAST_BATCHES = 16  # of groups. Each is a fold of the left-out predictions.
MOST_GROUPS = 512  # at a time, since each has a sum for every inducing point
GROUP_SWEEPS = 10


class NormalEquations(NamedTuple):
    """The curvature and the slope of some rows' log likelihood, in the coefficients."""

    squares: Floats  # the upper triangle, for each output that has its own
    slopes: Floats  # (n_outputs, n_basis)
    weight: float  # the sum of the rows' curvatures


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

    def means(self, coef: Floats, points: Points) -> Floats:
        return np.hstack([self.cavity(coef, values).mean for _, values in self.strips(points)])

    def equations(self, coef: Floats, points: Points) -> NormalEquations:
        """Return the equations at some coefficients. Any groups must be whole."""
        if points.groups is not None and len(points):
            codes = np.unique(points.groups, return_inverse=True)[1]
            chunks = group_places(codes // MOST_GROUPS).values()
            return pairwise((_of_groups(self, coef, points[own]) for own in chunks), add_fields)

        def linearize(span: slice, values: Floats) -> tuple[Floats, Floats]:
            y, precisions = points.y[span].T, points.precisions[span] / self.noise
            return self.likelihood.tilt(y, precisions, self.cavity(coef, values))[1:]

        return self.add_up(linearize, points)

    def add_up(
        self, linearize: Callable[[slice, Floats], tuple[Floats, Floats]], points: Points
    ) -> NormalEquations:
        """Sum the slopes and curvatures in the latent values that `linearize` gives each strip."""
        size, n_outputs = len(self.offsets) + points.design.shape[1], points.y.shape[1]
        squares = np.zeros((1 if self.likelihood.has_noise else n_outputs, size, size))
        slopes, weight = np.zeros((n_outputs, size)), 0.0
        for span, values in self.strips(points):
            slope, curvatures = (own * points.shares[span] for own in linearize(span, values))
            slopes += matrix_product(np.ascontiguousarray(slope), values)
            weight += curvatures.sum()
            for total, curvature in zip(squares, curvatures, strict=True):
                counts = curvature > self.negligible * (not self.between)
                add_squares(values[counts] * np.sqrt(curvature[counts])[:, None], total)
        return NormalEquations(squares, slopes, weight)


class Nystrom:
    """The Nyström part, whose `coef` multiply the `basis` to give latent values.

    `apart` is the variance of what later stages fit, beside the kernel.
    """

    def __init__(
        self, kernel: KernelSum, apart: float, sample: ExactFit, pool: Pool, sizes: Sizes
    ) -> None:
        likelihood, n_effects = sample.targets.likelihood, len(sample.targets.design)
        noise, between = sample.variances[0, -1], sample.between(sample.variances)[0]
        self.inducing, gaps = _choose_inducing(kernel, noise + apart, sizes, pool)  # in the pool
        # The most that the inducing points leave of a sampled row's prior variance.
        self.usual_gap, gap = float(gaps.max()), gaps.mean() + apart + 1e-12
        compiled = CompiledSum(kernel, PreparedRows(rows := pool.problem.X[self.inducing]))
        gram = compiled.matrix(rows)
        self.basis = Basis(compiled, gram.mean(axis=0), likelihood, noise, gap, between)
        self._prior = block_diag(gram, likelihood.effect_precision * np.eye(n_effects))
        self._start = self.coef = np.zeros((len(sample.targets.y), len(self._prior)))
        # Left-out values magnify what is left of the steps, the more so the higher the leverages.
        self._small = SMALL_STEP * min(len(pool.order) / (count := ROWS_PER_POINT * len(gram)), 1.0)
        self._small /= 1 if isinstance(likelihood, Probit) else 10  # Only log-odds are calibrated.
        if likelihood.has_noise:
            return
        means, precisions = sample.sites
        precisions = precisions / (1 + between * precisions)
        of_sites = self.basis.add_up(
            lambda span, _: ((means * precisions)[:, span], precisions[:, span]),
            pool.points(pool.sampled[sample.rows]),
        )
        self._start = self._step(of_sites)[0]
        if 2 * count < len(pool.order):
            parts = (pool.order[:count][own] for own in spans(count, 2 * LEAST_BATCH))
            self.fit(InMemory(list(map(pool.points, parts))))
            self._start = self.coef

    def fit(self, batches: Batches) -> None:
        """Find the coefficients, and the `factors` of their posterior precision."""
        for sweep in range(1 if self.basis.likelihood.has_noise else MOST_SWEEPS):
            if sweep:
                self._start = self.coef
            self._whole = self.equations(batches)
            self.coef, self.factors, decrement = self._step(self._whole)
            if decrement <= self._small**2 * self._whole.weight:
                break

    def equations(self, batches: Batches) -> NormalEquations:
        """Return some rows' part of the last Newton step."""
        return batches.reduce(partial(self.basis.equations, self._start), add_fields)

    def without(self, part: NormalEquations) -> Floats:
        """Take the last Newton step again without a part of it, and return the coefficients."""
        return self._step(NormalEquations(*map(sub, self._whole, part)))[0]

    def subtract(self, batches: Batches, n_rows: int, with_scores: bool) -> Batches:
        """Return the batches with their residuals, and their leave-one-out predictions."""
        mean = self.coef.shape[1] / n_rows
        influence = self.covariance_with_covariates() if with_scores else None
        leverage = mean if mean < SMALL_LEVERAGE else self.factors
        return batches.map(partial(_subtract, self.basis, self.coef, leverage, influence))

    def leave_batch_out(self, points: Points) -> Points:
        """Return a batch with its residuals within groups, and its predictions by the others."""
        basis = self.basis
        broad = basis.means(self.without(basis.equations(self._start, points)), points).T
        return replace(
            points,
            residuals=_within_groups(basis, self.coef, points)[0].T,
            broad=broad,
            local=0 * broad,
            leverages=np.zeros(len(points)),
            variances=basis.between + basis.gap + basis.noise / points.precisions,
        )

    def covariance_with_covariates(self) -> Floats:
        """Return the covariates' rows of the coefficients' posterior covariance."""
        size, first = self.coef.shape[1], len(self.inducing) + 1
        return solve_with_factor(self.factors[0], np.eye(size - first, size, first))

    def _step(self, equations: NormalEquations) -> tuple[Floats, list[Floats], float]:
        """Return the next coefficients, their precision's factors, and the Newton decrement."""
        prior, rank, factors = self._prior, len(self.inducing), []
        slopes = equations.slopes - inner_products(self._start, prior)
        by_output = np.split(steps := slopes.copy(), len(equations.squares))
        for squares, own in zip(equations.squares, by_output, strict=True):
            diagonal = squares.diagonal() + prior.diagonal()
            floor = np.maximum(1e3 * ROUNDING * diagonal, 1e-300)
            floor[:rank] = ROUNDING * diagonal[:rank].sum() + 1e-300
            factors.append(jittered_cholesky(partial(np.add, squares, prior), floor))
            solve_with_factor(factors[-1], own)
        return self._start + steps, factors, float((steps * slopes).sum())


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
            pulls = inner_products(values, aligned(influence))
            pulls *= (curvatures * points.shares[span]).T
            scores.append(residuals[span, :, None] * pulls[:, None])
        shares = np.zeros(curvatures.shape)
        if isinstance(leverage, float):
            shares += leverage
        else:
            for share, factor, curvature in zip(shares, leverage, curvatures, strict=True):
                counts = curvature > basis.negligible
                share[counts] = whitened_squares(aligned(factor), values[counts])
            shares *= curvatures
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


def gather_groups(batches: Batches, known: NDArray[np.uint64]) -> Batches:
    """Return new batches of whole groups, cut at some of the `known` groups' hashes."""
    known = np.unique(known)
    cuts = known[:: len(known) // max(len(batches), LEAST_BATCHES) + 1][1:]
    return batches.shuffle(
        lambda own: group_places(cuts.searchsorted(own.groups, "right")), len(cuts) + 1, in_order
    )


def _of_groups(basis: Basis, coef: Floats, points: Points) -> NormalEquations:
    """Return the equations of whole groups, with their effects integrated out."""
    codes = np.unique(points.groups, return_inverse=True)[1]
    residuals, precisions, variances = _within_groups(basis, coef, points)
    sums = np.zeros((*variances.shape, coef.shape[1]))

    def linearize(span: slice, values: Floats) -> tuple[Floats, Floats]:
        for total, own in zip(sums, precisions[:, span] * points.shares[span], strict=True):
            by_group = csr_matrix((own, (codes[span], range(len(own)))), (len(total), len(own)))
            total += by_group @ values
        return (residuals * precisions)[:, span], precisions[:, span]

    found = basis.add_up(linearize, points)
    for squares, total, own in zip(found.squares, sums, variances, strict=True):
        add_squares(total * np.sqrt(own)[:, None], explained := np.zeros(squares.shape))
        squares -= explained
    return found


def _within_groups(basis: Basis, coef: Floats, points: Points) -> tuple[Floats, Floats, Floats]:
    """Run expectation propagation in each group's effect, given the coefficients.

    Returns what the effects leave of the sites' means, the sites' precisions, and the effects'
    variances.
    """
    codes, means = np.unique(points.groups, return_inverse=True)[1], basis.means(coef, points)
    likelihood, between = basis.likelihood, basis.between
    sites_for = partial(likelihood.sites, points.y.T, points.precisions / basis.noise)
    cavity = Normal(means, np.full(means.shape, basis.gap + between))
    sites = sites_for(cavity)
    for sweep in range(1 if likelihood.has_noise else GROUP_SWEEPS):
        sites = sites.moved_towards(sites_for(cavity), DAMPING) if sweep else sites
        precisions = 1 / (1 / sites.precisions + basis.gap)
        weights = precisions * points.shares
        pulls = weights * (sites.means - means)
        totals, pulled = (sums_by(codes, own.T, codes.max() + 1).T for own in (weights, pulls))
        others = between / (1 + between * (totals[:, codes] - weights))
        cavity = Normal(means + others * (pulled[:, codes] - pulls), others + basis.gap)
    variances = between / (1 + between * totals)
    return sites.means - means - (variances * pulled)[:, codes], precisions, variances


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
