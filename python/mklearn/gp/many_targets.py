"""REML for each of many targets, which share the eigendecompositions of a few ratios of weights.

A ratio is a set of kernel weights that sum to 1, and L is the negative log restricted likelihood.
One eigendecomposition gives L for every target at every level of noise. Each target keeps its best
ratio so far, and a quadratic model of L there. Newton steps for single targets give the candidates
for the next ratio, and the one with the largest predicted mean decrease is tried.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.blas import sgemm

from mklcore.deadline import check_deadline
from mklcore.linalg import inner_products, matrix_product
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices, spans
from mklearn.gp.covariance import LEAST_NOISE, Spectrum, mixed_matrix, on_support, project_out
from mklearn.gp.ep import Targets
from mklearn.gp.likelihoods import Normal, Sites
from mklearn.gp.reml import FASTEST_FALL, LEAST_DAMPING, Estimate, Reml, Slopes, newton_step

LEVELS = np.arange(-12.0, 20.5, 0.125)  # logarithms of the signal's variance over the noise's
MOST_SAMPLED = 1000  # targets on which the candidates for the next ratio are scored
MOST_CANDIDATES = 64  # targets whose Newton steps give those candidates
MOST_TOL_FACTOR = 500  # The mean expected gain must fall to tol * min(2 * n_targets - 1, this).
BATCH_ENTRIES = 2**21
N_COPIES = 10  # of a batch


class ManyTargets:
    """A `Search` for separate variance components for each target, under Gaussian noise.

    Each row of `groups` has the weights of a sum of the bank's kernels, which counts as one
    component. `sizes` are the kernels' variances among the rows. `room` is the bytes that a batch
    of targets may take.
    """

    max_iter, patience, stall_advice = 500, 50, Reml.stall_advice

    def __init__(
        self, targets: Targets, bank: Bank, sizes: Floats, groups: Floats, room: float
    ) -> None:
        (observations,), sizes = targets.observe(targets.sites()), groups @ sizes
        covariances = np.empty((len(groups), observations.size, observations.size))
        for covariance, weights in zip(covariances, groups, strict=True):
            covariance[:] = mixed_matrix(bank.sum_matrix(weights), observations.mixing)
        self._observations, self._covariances, self._sizes = observations, covariances, sizes
        (n_targets, size), n_rows = observations.targets.shape, len(observations.roots)
        self._targets, count = targets, len(sizes) + 1
        self._single = np.empty(covariances.shape, np.float32)  # It only steers the search.
        for own, covariance, variance in zip(self._single, covariances, sizes, strict=True):
            own[:] = project_out(covariance, observations.design) / (variance or np.inf)
        entries = min(BATCH_ENTRIES, room / (8 * N_COPIES))
        self._batch = max(int(entries // max(count * size, n_rows, len(LEVELS))), 1)
        self._outside = observations.squares_outside()

        # For each target. Here every kernel has been divided by its size.
        self._values, self._trust = np.full(n_targets, np.inf), np.ones(n_targets)
        self._variances, self._traces, self._gradients = np.zeros((3, n_targets, count))
        self._information = np.zeros((n_targets, count, count))
        self._coef, self._left_out = np.zeros((n_targets, size)), np.zeros((n_targets, n_rows))
        self._fixed = np.zeros((n_targets, len(observations.design)))
        self._shortfall, self._random = np.inf, np.random.RandomState(0)
        self._try_ratio((sizes > 0) / (np.count_nonzero(sizes) or 1))

    @property
    def width(self) -> float:
        return float(self._values.sum())

    def settle(self, tol: float) -> bool:
        n_targets = len(self._values)
        sampled = self._random.permutation(n_targets)[:MOST_SAMPLED]
        ratios = np.array([self._suggest(target) for target in sampled[:MOST_CANDIDATES].tolist()])
        gains = self._expected_gains(sampled, ratios)
        best = gains.mean(axis=0).argmax()
        self._next, self._expected_to_gain = ratios[best], sampled[gains[:, best] > 0]
        self._shortfall = float(gains[:, best].mean()) / min(2 * n_targets - 1, MOST_TOL_FACTOR)
        return self._shortfall <= tol

    def advance(self, idle: int) -> bool:
        before = self._values[self._expected_to_gain]
        self._try_ratio(self._next)
        self._trust[self._expected_to_gain[self._values[self._expected_to_gain] == before]] /= 2
        return True

    def summary(self) -> dict[str, Any]:
        return {
            "objective": self.width + len(self._values) * self._observations.constant,
            "stationarity": self._shortfall,
            "active_kernels": int(self._variances[:, :-1].any(axis=0).sum()),
        }

    def estimate(self) -> Estimate:
        sizes = np.append(np.where(self._sizes > 0, self._sizes, 1.0), 1.0)
        return Estimate(
            targets=self._targets,
            sites=self._targets.sites(),
            variances=self._variances / sizes,
            information=self._information * sizes * sizes[:, None],
            values=self._values + self._observations.constant,
            coef=on_support(self._coef, self._observations.mixing),
            effects=self._fixed @ self._observations.from_design,
            alone=Normal(self._targets.y - self._left_out, np.full((1, 1), np.nan)),
            dispersion=np.ones(len(self._values)),
        )

    def _suggest(self, target: int) -> Floats:
        """Return the ratio that a damped Newton step for one target leads to."""
        slopes = Slopes(self._traces[target], self._gradients[target], self._information[target])
        damping = (1 / self._trust[target] - 1) / 4 + LEAST_DAMPING
        variances, freedom = self._variances[target], self._observations.freedom
        weights = newton_step(slopes, variances, LEAST_NOISE, freedom, damping)[0][:-1]
        return weights / (weights.sum() or 1.0)

    def _expected_gains(self, targets: Indices, ratios: Floats) -> Floats:
        """Return the predicted decrease in L for each target and ratio, at the best variances."""
        now, gradients, hessians = (
            own[targets] for own in (self._variances, self._gradients, self._information)
        )
        # In the levels (a, s) of the ratio and the noise, the model is a quadratic of two numbers.
        pull = np.einsum("tjl,tl->tj", hessians, now) - gradients
        at_zero = np.einsum("tj,tj->t", pull - gradients, now)[:, None] / 2
        signal = np.einsum("trl,rl->tr", ratios @ hessians[:, :-1, :-1], ratios) + 1e-300
        across, noise = hessians[:, -1, :-1] @ ratios.T, hessians[:, -1:, -1] + 1e-300
        on_signal, on_noise = pull[:, :-1] @ ratios.T, pull[:, -1:]
        determinant = np.maximum(signal * noise - across**2, 1e-9 * signal * noise) + 1e-300
        with np.errstate(over="ignore", invalid="ignore"):
            s = (on_noise * signal - on_signal * across) / determinant
            s = np.maximum(s, np.maximum(now[:, -1:] / FASTEST_FALL, LEAST_NOISE))
            a = np.maximum((on_signal - across * s) / signal, 0.0)
            model = a * (signal * a / 2 + across * s - on_signal) + s * (noise * s / 2 - on_noise)
        return np.fmax(-(model + at_zero), 0.0) * self._trust[targets, None] ** 2

    def _try_ratio(self, ratio: Floats) -> None:
        """Move to `ratio` the targets whose L it lowers. A batch is never left half moved."""
        weights = ratio / np.where(self._sizes > 0, self._sizes, np.inf)
        covariance = np.einsum("j,jik->ik", weights, self._covariances)
        spectrum, move = Spectrum.of(covariance, self._observations.design), None
        grid = 1 + np.exp(LEVELS)[:, None] * spectrum.values
        for batch in spans(len(self._values), self._batch):
            rotated = inner_products(self._observations.targets[batch], spectrum.vectors)
            levels, noise, values = self._fit_levels(rotated, self._outside[batch], spectrum, grid)
            if (better := np.flatnonzero(values < self._values[batch] - 1e-10)).size:
                move = move or self._mover(ratio, spectrum, covariance)
                move(batch.start + better, rotated[better], levels[better], noise[better])
                self._values[batch.start + better] = values[better]

    def _fit_levels(
        self, rotated: Floats, outside: Floats, spectrum: Spectrum, grid: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return each target's best variance of the signal over the noise, its noise, and L."""
        freedom, squares = self._observations.freedom, rotated**2

        def profile(sums: Floats, log_sizes: Any) -> tuple[Floats, Floats]:
            noise = np.maximum(sums / freedom, LEAST_NOISE)
            return noise, (sums / noise + freedom * np.log(noise) + log_sizes) / 2

        sums = inner_products(squares, 1 / grid) + outside[:, None]
        values = profile(sums, np.log(grid).sum(axis=1))[1]
        best = values.argmin(axis=1).clip(1, len(LEVELS) - 2)
        left, middle, right = (values[np.arange(len(best)), best + k] for k in (-1, 0, 1))
        vertex = (left - right) / np.maximum(2 * (left - 2 * middle + right), 1e-12)
        levels = np.exp(LEVELS[best] + vertex.clip(-1, 1) * (LEVELS[1] - LEVELS[0]))
        scales = 1 + levels[:, None] * spectrum.values
        noise, values = profile((squares / scales).sum(1) + outside, np.log(scales).sum(axis=1))
        alone = profile(squares.sum(axis=1) + outside, 0.0)
        has_signal = values < alone[1]
        return levels * has_signal, *np.where(has_signal, (noise, values), alone)

    def _mover(self, ratio: Floats, spectrum: Spectrum, covariance: Floats) -> Callable[..., None]:
        """Return what records some targets' better fit at a ratio. Its costly terms are shared."""
        vectors, observations = spectrum.vectors.astype(np.float32), self._observations
        products = []  # U K_j for each kernel, where U has the eigenvectors as rows
        for own in self._single:
            check_deadline()
            products.append(sgemm(1.0, own.T, vectors.T).T)
        diagonals = np.array([np.einsum("ki,ki->k", own, vectors) for own in products], np.float64)
        leverages = np.square(observations.lift(spectrum.vectors))
        along_design = matrix_product(observations.design, covariance)

        def move(targets: Indices, y: Floats, levels: Floats, noise: Floats) -> None:
            # In the basis of eigenvectors, as y is, `scales` is P and `rotated` is β.
            scales = 1 / (noise[:, None] * (1 + levels[:, None] * spectrum.values))
            rotated, outside = y * scales, self._outside[targets]
            coef = matrix_product(rotated, spectrum.vectors)
            single = coef.astype(np.float32)
            by_kernel = [sgemm(1.0, own.T, single.T, trans_a=True).T for own in products]
            images = np.stack([*by_kernel, rotated], axis=1)  # K_j β
            of_noise = scales.sum(axis=1) + observations.n_outside / noise
            traces = np.column_stack([inner_products(scales, diagonals), of_noise])
            prices = np.einsum("tjk,tk->tj", images, rotated)
            prices[:, -1] += outside / noise**2
            information = np.einsum("tjk,tlk->tjl", images * scales[:, None], images) / 2
            information[:, -1, -1] += outside / noise**3 / 2
            on_rows = matrix_product(scales, leverages)
            left_out = observations.left_out_errors(coef, on_rows, noise, targets)[0]
            weights = np.outer(noise * levels, ratio)
            fixed = inner_products(observations.targets[targets], observations.design)
            fixed -= weights.sum(axis=1, keepdims=True) * inner_products(coef, along_design)

            self._variances[targets], self._trust[targets] = np.column_stack([weights, noise]), 1
            self._traces[targets], self._gradients[targets] = traces, (traces - prices) / 2
            self._information[targets], self._coef[targets] = information, coef
            self._left_out[targets], self._fixed[targets] = left_out, fixed

        return move


class EachTarget:
    """A `Search` for separate variance components for outputs that have sites of their own."""

    max_iter, patience, stall_advice = Reml.max_iter, Reml.patience, Reml.stall_advice

    def __init__(self, targets: Targets, bank: Bank, sizes: Floats, groups: Floats) -> None:
        each = (targets.of_outputs(slice(k, k + 1)) for k in range(len(targets.y)))
        self._targets = targets
        self._searches = self._unsettled = [Reml(own, bank, sizes, groups) for own in each]

    @property
    def width(self) -> float:
        return sum(search.width for search in self._searches)

    def settle(self, tol: float) -> bool:
        self._unsettled = [search for search in self._unsettled if not search.settle(tol)]
        return not self._unsettled

    def advance(self, idle: int) -> bool:
        return all([search.advance(idle) for search in self._unsettled])  # noqa: C419

    def summary(self) -> dict[str, Any]:
        steps = [search.summary() for search in self._searches]
        worst = {key: max(step[key] for step in steps) for key in steps[0]}
        return worst | {"objective": self.width}

    def estimate(self) -> Estimate:
        each = [search.estimate() for search in self._searches]
        arrays = ("variances", "information", "values", "coef", "effects", "dispersion")
        joined: Any = {key: np.concatenate([vars(own)[key] for own in each]) for key in arrays}
        return Estimate(
            targets=replace(self._targets, likelihood=each[0].targets.likelihood),
            sites=Sites(*np.concatenate([own.sites for own in each], axis=1)),
            alone=Normal(*np.concatenate([own.alone for own in each], axis=1)),
            **joined,
        )
