"""Variance components by restricted maximum likelihood (REML), with the average information."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls

from mklcore.deadline import OutOfTime
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats
from mklearn.gp.covariance import LEAST_NOISE, Covariance, NotDefinite, on_support
from mklearn.gp.ep import Conditioned, Gram, Targets, propagate
from mklearn.gp.likelihoods import Normal, Ordinal, Probit, Sites
from mklearn.gp.variance_errors import count_independent, with_curvatures

LEAST_DAMPING, DAMPING_FACTOR = 1e-8, 8.0
FASTEST_FALL = 30.0  # the largest factor by which one step may lower the noise
JITTER = 1e-11  # The noise stays above this share of the kernels' diagonal.
# Without noise to learn, separable classes would drive the variances to infinity. So each then has
# an exponential prior of this mean, which ordinary estimates of up to 10 hardly feel.
PRIOR_MEAN = 200.0
POLISHED = 400  # rows, or the rank. Up to so many, the search goes a few steps beyond `tol`.
PROBE, MOST_PROBED = 0.02, 6  # a finite difference, as a share of its variance; and how many
WORTH_GOING_ON, MOST_CHECKS = 0.002, 8  # a fall in L that those differences predict; and how often
STALL_ADVICE = "raise tol, or standardise the kernels' columns."


@dataclass(kw_only=True)
class Estimate:
    """Variance components, and the posterior under them. The first axis is that of the outputs."""

    targets: Targets  # with their likelihood's parameters learned
    sites: Sites
    variances: Floats  # of the kernels, and then of the noise; one row if the outputs share them
    information: Floats  # for each row of `variances`; NaN until it is measured
    values: Floats  # the negative log evidence
    coef: Floats  # for each support row
    effects: Floats  # for each row of the design
    alone: Normal  # the latent values, with each row left out while the rest of its subject stays
    dispersion: Floats  # The variance of an output's errors is this times what the model says.
    covariance: Covariance | None = None  # if the outputs share one

    @staticmethod
    def of(conditioned: Conditioned, weights: Floats) -> "Estimate":
        """Return the estimate for outputs that share these kernel weights."""
        covariance, dispersion = conditioned.covariances[0], np.ones(len(conditioned.values))
        if conditioned.targets.likelihood.has_noise and covariance.squares.any():
            dispersion = covariance.squares / covariance.squares.mean()
        return Estimate(
            targets=conditioned.targets,
            sites=conditioned.sites,
            variances=np.append(weights, conditioned.noise)[None],
            information=np.full((1, len(weights) + 1, len(weights) + 1), np.nan),
            values=conditioned.values,
            coef=conditioned.coef,
            effects=conditioned.effects,
            alone=conditioned.cavity,
            dispersion=dispersion,
            covariance=covariance if len(conditioned.covariances) == 1 else None,
        )


class Slopes(NamedTuple):
    """The derivatives in the variances of L, the negative log restricted likelihood."""

    traces: Floats
    gradient: Floats
    information: Floats


def newton_step(
    slopes: Slopes, variances: Floats, least_noise: float, freedom: int, damping: float
) -> tuple[Floats, float]:
    """Minimise a damped quadratic model of L over variances >= 0, of which the noise is last.

    Returns those variances, and the decrease that the undamped model predicts. A variance whose
    trace is 0 is not free, and gets its least value.
    """
    traces, gradient, information = slopes
    lowest = np.zeros(len(variances))
    lowest[-1] = min(variances[-1], max(variances[-1] / FASTEST_FALL, least_noise))
    if not len(free := np.flatnonzero(traces > 0)):
        return lowest, 0.0
    # The expected information is at least tr(PK)² / 2n, even where the average one vanishes.
    units = (np.abs(information.diagonal()) + traces**2 / (2 * freedom) + 1e-300) ** -0.5
    units, floor = units[free], ((lowest - variances) / units)[free]
    hessian = information[np.ix_(free, free)] * units * units[:, None]
    slope, shift = gradient[free] * units, damping - min(np.linalg.eigvalsh(hessian)[0], 0.0)
    triangle = cholesky(hessian + shift * np.eye(len(free)))
    goal = -solve_triangular(triangle, slope, trans="T") - triangle @ floor
    above = nnls(triangle, goal, maxiter=50 * len(free))[0]
    step, proposal = above + floor, lowest.copy()
    proposal[free] += above * units
    return proposal, max(float(-slope @ step - step @ hessian @ step / 2), 0.0)


class Reml:
    """A `Search` by Newton's method for one set of variances, which all the outputs share.

    `bank` has the kernels on the support rows, and `sizes` their variances among the rows. Each
    row of `groups` has the weights of a sum of them, which counts as one component. Under a
    likelihood without noise, the evidence is that of expectation propagation.
    """

    max_iter, patience, stall_advice = 200, 20, STALL_ADVICE

    def __init__(self, targets: Targets, bank: Bank, sizes: Floats, groups: Floats) -> None:
        self._targets, self._bank, self._groups = targets, bank, block_diag(groups, 1.0)
        self._sizes = sizes = groups @ sizes
        self._has_noise = targets.likelihood.has_noise
        self._charges = np.append(sizes, 0.0) * (not self._has_noise) / PRIOR_MEAN / len(targets.y)
        # A probit's fixed effects grow with the latent scale, and so must their prior. Otherwise a
        # kernel that is like the noise would gain evidence just by raising that scale.
        self._n_scaled = len(targets.design) * isinstance(targets.likelihood, Probit | Ordinal)
        self._damping, self._fall, self._n_checks = LEAST_DAMPING, np.inf, 0
        self._observed: Floats | None = None  # the information, once the search has settled
        self._slopes: Slopes | None = None
        self._before: tuple[Floats, Floats] | None = None  # the last variances, and their gradient
        weights = 1 / np.where(sizes > 0, sizes, np.inf) / (np.count_nonzero(sizes) or 1)
        while True:
            with suppress(NotDefinite):
                found = self._evaluate(np.append(weights, 1.0), targets.sites())
                self._variances, self.conditioned, self.width = found
                break
            weights = weights / 16
        self._freedom = self.conditioned.covariances[0].observations.freedom

    def settle(self, tol: float) -> bool:
        is_settled = self._propose(tol)
        # A variance is then within a fiftieth of its error. Where it is cheap, get the digits too.
        is_cheap = self._has_noise and self.conditioned.covariances[0].observations.size <= POLISHED
        for _ in range(3 * (is_settled and is_cheap)):
            if self._fall <= tol / 1e4:
                break
            self.advance(0)
            is_settled = self._propose(tol)
        if is_settled and not self._has_noise:
            with suppress(NotDefinite):
                return not self._looks_further(tol)
        return is_settled

    def _looks_further(self, tol: float) -> bool:
        """Propose a longer step, if L is so much flatter than it seemed that one would pay."""
        assert self._slopes
        self._observed, self._n_checks = self._observed_information(), self._n_checks + 1
        slopes = self._slopes._replace(information=self._observed)
        proposal, fall = newton_step(slopes, self._variances, 1.0, self._freedom, LEAST_DAMPING)
        if fall <= max(tol, WORTH_GOING_ON) or self._n_checks >= MOST_CHECKS:
            return False
        self._proposal = proposal.clip(self._variances / 4, 4 * self._variances + 1)
        self._fall, self._observed = min(fall, 0.1), None
        return True

    def _propose(self, tol: float) -> bool:
        variances, least_noise = self._variances, 1.0
        self._slopes = self._slopes or self._differentiate(self.conditioned, variances)
        if self._has_noise:
            signal = float((variances @ self._groups)[:-1] @ self._bank.mean_diagonals())
            least_noise = max(LEAST_NOISE, JITTER * signal)
        self._proposal, self._fall = newton_step(
            self._with_secant(self._slopes), variances, least_noise, self._freedom, self._damping
        )
        # A weight on its way to 0 should get there, however little that gains.
        is_vanishing = (self._proposal[variances > 0] == 0).any() and self._damping == LEAST_DAMPING
        return self._fall <= tol and not is_vanishing

    def advance(self, idle: int) -> bool:
        with suppress(NotDefinite):
            variances, conditioned, value = self._evaluate(self._proposal, self.conditioned.sites)
            if (fall := self.width - value) > 0:
                self._before = self._slopes and (self._variances, self._slopes.gradient)
                self._variances, self.conditioned, self.width = variances, conditioned, value
                self._slopes = None
                if fall > self._fall / 4:
                    self._damping = max(self._damping / DAMPING_FACTOR**2, LEAST_DAMPING)
                    return True
        if not self._has_noise:  # The sites may have been too rough to show so small a fall.
            found = self._evaluate(self._variances, self.conditioned.sites)
            (_, self.conditioned, self.width), self._slopes = found, None
            self._before = None
        self._damping = max(self._damping * DAMPING_FACTOR, 0.05)
        return True

    def summary(self) -> dict[str, Any]:
        return {
            "objective": self.width * len(self._targets.y),
            "stationarity": self._fall,
            "active_kernels": int(np.count_nonzero(self._variances[:-1])),
        }

    def estimate(self) -> Estimate:
        estimate = Estimate.of(self.conditioned, self._variances[:-1])
        with suppress(OutOfTime, NotDefinite):
            if self._slopes:  # Otherwise time ran out.
                mean = self._slopes.information if self._has_noise else self._observed
                mean = self._observed_information() if mean is None else mean
                estimate.information[0] = total_information(self.conditioned, mean)
        return estimate

    def _observed_information(self) -> Floats:
        """Return the curvature of L with the sites following the variances, by finite differences.

        The average information holds them still, and would make the errors too small by up to half.
        Many variances are probed only along their common scale, where most of that is.
        """
        variances = self._variances

        def slopes_at(variances: Floats) -> Slopes:
            gram, sites = self._gram(variances), self.conditioned.sites
            conditioned = propagate(self._targets, sites, gram, tol=PROBE / 1000)
            return self._differentiate(conditioned, variances)

        steps = PROBE * np.diag(variances)[np.flatnonzero(variances[:-1])]
        steps = steps if len(steps) <= MOST_PROBED else steps.sum(axis=0, keepdims=True)
        _, gradient, information = slopes_at(variances)
        changes = np.array([slopes_at(variances + step).gradient - gradient for step in steps])
        return with_curvatures(information, steps, changes.reshape(steps.shape))

    def _gram(self, variances: Floats) -> Gram:
        return partial(self._bank.sum_matrix, (variances @ self._groups)[:-1])

    def _evaluate(self, variances: Floats, sites: Sites) -> tuple[Floats, Conditioned, float]:
        """Return the variances at their best scale, the posterior, and L as the outputs' mean."""
        # The error in L is about the rows times the squared mismatch, and must not hide the fall.
        tol = min(math.sqrt(self._fall / sites.means.shape[1]) / 20, 0.01) + 1e-9
        conditioned = propagate(self._targets, sites, self._gram(variances), variances[-1], tol)
        if self._has_noise:
            variances = variances * conditioned.covariances[0].rescale()
        self._targets = conditioned.targets  # The likelihood's parameters go on from here.
        penalty = self._charges @ variances + conditioned.targets.likelihood.penalty
        penalty += self._n_scaled * math.log1p(self._sizes @ variances[:-1]) / 2
        return variances, conditioned, float(conditioned.values.mean() + penalty)

    def _differentiate(self, conditioned: Conditioned, variances: Floats) -> Slopes:
        terms = [self._terms(own) for own in conditioned.covariances]
        traces, prices = np.mean(terms, axis=0) @ self._groups.T
        traces *= np.append(self._sizes > 0, self._has_noise)
        gradient = (traces - prices) / 2 + self._charges
        gradient[:-1] += self._n_scaled * self._sizes / (1 + self._sizes @ variances[:-1]) / 2
        information = information_of(conditioned, self._bank.products, self._bank.n_kernels)
        return Slopes(traces, gradient, self._groups @ information @ self._groups.T)

    def _with_secant(self, slopes: Slopes) -> Slopes:
        """Correct the curvature along the last step by the change in the gradient, as BFGS does.

        The average information takes the sites as fixed. They follow the variances, which makes L
        much flatter in their overall scale, and Newton's method would need five times the steps.
        """
        if self._has_noise or self._before is None:
            return slopes
        step, change = self._variances - self._before[0], slopes.gradient - self._before[1]
        change, image = change * (slopes.traces > 0), slopes.information @ step
        if not (expected := step @ image) > 0:
            return slopes
        # Where L is not convex along the step, the curvature falls by a fixed factor.
        if step @ change < expected / 50:
            change = image / 50
        correction = np.outer(change, change) / (step @ change) - np.outer(image, image) / expected
        return slopes._replace(information=slopes.information + correction)

    def _terms(self, covariance: Covariance) -> Floats:
        """Return tr(P K_j) and the outputs' mean of βᵀK_jβ: the terms of dL, the noise's last."""
        mixing, of_noise = covariance.observations.mixing, covariance.noise_terms()
        prices = self._bank.price(on_support(covariance.coef, mixing)) / len(covariance.coef)
        # Since tr(PV) is the degrees of freedom, a lone kernel's trace needs no matrix product.
        left = (freedom := covariance.observations.freedom) - covariance.noise * of_noise[0]
        if self._has_noise and self._groups.shape == (2, 2) and left > 1e-6 * freedom:
            traces = left / (self._variances @ self._groups)[:1]
        else:
            traces = self._bank.price(on_support(covariance.root.T, mixing))
            traces -= self._bank.price(on_support(covariance.absorbed, mixing))
        return np.column_stack([[traces, prices], of_noise])


def sizes_beside(targets: Targets, bank: Bank) -> Floats:
    """Return each kernel's variance among the rows, once the fixed effects are projected out.

    It is 0 for a kernel that they absorb.
    """
    (observations,) = targets.observe(Sites(targets.y[:1], targets.precisions[None]))
    mixing = observations.mixing
    traces = bank.mean_diagonals(mixing**2) if mixing.ndim == 1 else bank.price(mixing)
    left = traces - bank.price(on_support(observations.design, mixing))
    return np.where(left > 1e-10 * traces, left, 0.0) / observations.freedom


def information_of(
    conditioned: Conditioned, products: Callable[[Floats], Floats], n_kernels: int
) -> Floats:
    """Return the average information about the variances, as the mean over the outputs."""
    each = [own.information(products, n_kernels) for own in conditioned.covariances]
    return np.mean(each, axis=0)


def total_information(conditioned: Conditioned, information: Floats) -> Floats:
    """Turn the outputs' mean information into that of all. A noise that is not learned is known."""
    targets = conditioned.targets
    information = information * count_independent(conditioned.sites.means - conditioned.cavity.mean)
    if not targets.likelihood.has_noise:
        information[-1, -1] = np.inf
    return information
