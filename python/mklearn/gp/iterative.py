"""REML without any matrix of the rows: conjugate gradients, and stochastic traces.

As in BOLT-REML (Loh et al. 2015), tr(PK) is the mean of zᵀPKz over some random probes z. They stay
the same, so Newton's method converges. An exact fit to a sample of the rows gives its start.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.common.arrays import Floats, tile_side
from mklearn.common.memory import Budget
from mklearn.gp.covariance import LEAST_NOISE
from mklearn.gp.exact import fit_exactly
from mklearn.gp.iterative_posterior import IterativePosterior, solve_beside
from mklearn.gp.likelihoods import Normal
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.outcome import ExactFit, run_search
from mklearn.gp.outliers import MOST_ROUNDS, find_gross
from mklearn.gp.problem import Problem
from mklearn.gp.reml import LEAST_DAMPING, STALL_ADVICE, Estimate, Slopes, newton_step
from mklearn.gp.variance_errors import count_independent
from mklearn.kernels.evaluation import KernelSet
from mklearn.solvers.loop import Limits

N_PROBES = 24  # They add up to 1 / N_PROBES to the variance of an estimate.
SAMPLE, LEAST_SAMPLE = 2000, 50  # rows
MOST_HALVINGS = 4
N_COPIES = 12  # of the vectors that are solved for


def fit_iteratively(whole: Problem, limits: Limits) -> ExactFit | None:
    """Fit given kernels under Gaussian noise, without the rows that are gross errors."""
    n_vectors = N_COPIES * (N_PROBES + len(whole.y) * (len(whole.training.resolved) + 1))
    Budget.within(whole.settings.memory_limit).require(8 * len(whole.rows) * n_vectors)
    plan = MemoryPlan.for_sample(whole, SAMPLE, LEAST_SAMPLE)
    places = np.sort(np.random.RandomState(0).permutation(len(whole.rows))[: plan.n_rows])
    if not (sample := fit_exactly(whole.take(places), plan, limits)) or sample.gave_up:
        return None
    problem, fit = whole, sample
    for _ in range(MOST_ROUNDS):
        try:
            with interrupt_at(limits.cutoff):
                fit = _refined(problem, sample, limits)
        except OutOfTime:
            return None if fit is sample else fit
        errors = (fit.targets.y - fit.alone.mean) * np.sqrt(fit.targets.precisions)
        gross = find_gross(errors * problem.units.scales[:, None], problem.y)
        if not (len(gross) and whole.response.adapts) or fit.shortfall:
            break
        problem = problem.without(gross)
    return fit


def _refined(problem: Problem, sample: ExactFit, limits: Limits) -> ExactFit:
    """Return the fit to all the rows, under the kernels of the fit to a `sample`."""
    search = IterativeReml(problem, sample)
    history, shortfall = run_search(search, problem.settings, limits, 0.0)
    targets, variances, observations = problem.targets, search.variances, search.observations
    design, roots, (coef, probed) = observations.design, observations.roots, search.solved
    # The effects' estimator is Z − Z V P, for an orthonormal design Z.
    image = search.times(design)
    estimator = design - search.solve(image)
    own_root = np.linalg.cholesky(image @ estimator.T).T.astype(float)
    diagonal = _smoothed_diagonal(search.probes * probed, variances[-1], targets.precisions)
    spread = np.maximum(1 / diagonal - variances[-1], 1e-12) / targets.precisions
    squares = np.einsum("ci,ci->c", coef, observations.targets)
    estimate = Estimate(
        targets=targets,
        sites=targets.sites(),
        variances=variances[None],
        information=search.slopes.information[None] * count_independent(coef) / (1 + 1 / N_PROBES),
        values=sample.values,
        coef=coef * roots,
        effects=observations.targets @ estimator.T @ observations.from_design,
        alone=Normal(targets.y - coef / diagonal / roots, spread[None]),
        dispersion=squares / (squares.mean() or 1.0),
    )
    rows = np.arange(len(problem.rows))
    fit = ExactFit(problem, rows, sample.kernels, history, shortfall, **vars(estimate))
    fit.normalization, fit.indefinite = sample.normalization, sample.indefinite
    fit.importances = sample.importances
    fit.find_components(sample.sizes)
    fit.iterated = IterativePosterior(
        roots,
        design,
        observations.from_design @ problem.units.from_terms,
        variances[:-1],
        float(variances[-1]),
        estimator,
        own_root,
        own_root @ observations.from_design,
        fit.dispersion,
    )
    return fit


def _smoothed_diagonal(products: Floats, noise: float, precisions: Floats) -> Floats:
    """Estimate P's diagonal from z ∘ Pz for each probe, shrunk to what the rows' precisions imply.

    That is 1 / (noise + precision · u), if the other rows leave each function the same variance u.
    """
    means = products.mean(axis=0)

    def implied(log_unknown: float) -> Floats:
        return 1 / (noise + precisions * math.exp(log_unknown))

    search = {"bounds": (-30, 10), "method": "bounded"}
    usual = implied(
        minimize_scalar(lambda u: np.log(implied(u).sum() / means.sum()) ** 2, **search).x
    )
    offsets, chance = means / usual - 1, products.var(axis=0, ddof=1) / len(products) / usual**2
    real = max(float(np.average(offsets**2 - chance, weights=1 / (chance + 1e-3) ** 2)), 0.0)
    return usual * np.maximum(1 + offsets * real / (real + chance + 1e-300), 0.01)


class IterativeReml:
    """A `Search` by Newton's method on the average information. It has no likelihood to watch."""

    max_iter, patience, stall_advice = 50, 20, STALL_ADVICE

    def __init__(self, problem: Problem, sample: ExactFit) -> None:
        (self.observations,) = problem.targets.observe(problem.targets.sites())
        self._kernels, self._X = KernelSet(sample.kernels, sample.normalization), problem.X
        self._scales = sample.normalization.scaled(np.ones(len(sample.kernels))).tolist()
        self._side = tile_side(problem.settings.memory_limit)
        self._objective, self.width = sample.history[-1]["objective"], math.inf
        sizes = np.append(sample.sizes, 1.0)
        self._is_free, variances = sizes > 0, sample.variances[0]
        self.probes = np.random.RandomState(0).choice([-1.0, 1.0], (N_PROBES, len(self._X)))
        self._on_probes = self._images(self.probes)
        self._last: Floats | None = None  # the solutions under the variances before
        # On the sample a variance may be 0 by chance, and the others far too large for it.
        even = np.append(np.full(len(sizes) - 1, 1 / (len(sizes) - 1)), 1.0) / 2
        even /= np.where(sizes > 0, sizes, np.inf)
        self._move_to(0.9 * variances + 0.1 * even * (variances @ sizes))

    def times(self, vectors: Floats, variances: Floats | None = None) -> Floats:
        """Multiply by V, under the present variances or others."""
        variances = self.variances if variances is None else variances
        return np.einsum("j,jci->ci", variances, self._images(vectors))

    def solve(self, vectors: Floats) -> Floats:
        return solve_beside(self.times, self.observations.design, vectors)

    def settle(self, tol: float) -> bool:
        self._proposal, self.width = newton_step(
            self.slopes, self.variances, LEAST_NOISE, self.observations.freedom, LEAST_DAMPING
        )
        return self.width <= tol

    def advance(self, idle: int) -> bool:
        before, step = self.variances, self._proposal - self.variances
        descent = -self.slopes.gradient @ step
        for halvings in range(MOST_HALVINGS):
            self._move_to(before + step / 2**halvings)
            if self.slopes.gradient @ step <= descent / 2:  # Otherwise it has overshot.
                break
        return True

    def summary(self) -> dict[str, Any]:
        count = int(np.count_nonzero(self.variances[:-1]))
        return {"objective": self._objective, "stationarity": self.width, "active_kernels": count}

    def _images(self, vectors: Floats) -> Floats:
        """Return K v for each kernel, and then v itself."""
        roots, X = self.observations.roots, self._X
        images = self._kernels.expand_apart(self._scales, X, X, vectors * roots, self._side)
        return np.concatenate([images.transpose(1, 2, 0) * roots, vectors[None]])

    def _move_to(self, variances: Floats) -> None:
        """Solve under new variances, at their best scale. If time runs out, nothing changes."""
        y, design = self.observations.targets, self.observations.design
        times = partial(self.times, variances=variances)
        both = solve_beside(times, design, np.vstack([y, self.probes]), self._last)
        # The best common factor on the variances has a closed form.
        scale = max((both[: len(y)] * y).sum() / len(y) / self.observations.freedom, LEAST_NOISE)
        variances, both = variances * scale, both / scale
        coef, probed = np.split(both, [len(y)])
        images = self._images(coef)
        solved = solve_beside(times, design, images.reshape(-1, y.shape[1])).reshape(images.shape)
        traces = np.einsum("jci,ci->j", self._on_probes, probed) / N_PROBES * self._is_free
        traces *= self.observations.freedom / (traces @ variances)  # That sum is known exactly.
        gradient = (traces - np.einsum("jci,ci->j", images, coef) / len(y)) / 2
        information = np.einsum("jci,lci->jl", images, solved) / (2 * len(y))
        self.slopes = Slopes(traces, gradient, (information + information.T) / 2)
        self.variances, self.solved, self._last = variances, (coef, probed), both
