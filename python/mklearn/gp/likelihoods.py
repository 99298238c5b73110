"""Likelihoods: the law of a row's y, given its latent value f.

Expectation propagation asks one thing of a likelihood: the *tilted* distribution, which is a normal
law of f times p(y | f). A new likelihood needs only its `log_density`. Arrays have the shape
(n_outputs, n_rows).
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, logsumexp, ndtri

from mklearn.common.arrays import Floats, Indices

LEAST_CURVATURE = 1e-8  # A row that is predicted beyond doubt keeps a site of this precision.
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2
PARAMETER_PRECISION = 0.1  # of the normal prior, centred on 0, of a likelihood's own parameters


class Normal(NamedTuple):
    """Independent normal laws of the latent values."""

    mean: Floats
    variance: Floats


class Tilted(NamedTuple):
    """log ∫ p(y | f) N(f; mean, variance) df, and its first two derivatives in the mean."""

    log_mass: Floats
    slope: Floats
    curvature: Floats  # the negative of the second derivative


class Sites(NamedTuple):
    """For each row, the Gaussian observation of f that stands in for its likelihood."""

    means: Floats
    precisions: Floats  # with a single row, if the outputs share them

    def take(self, rows: Indices) -> "Sites":
        return Sites(self.means[:, rows], self.precisions[:, rows])

    def of_outputs(self, outputs: Indices | slice) -> "Sites":
        is_shared = len(self.precisions) == 1
        return Sites(
            self.means[outputs], self.precisions if is_shared else self.precisions[outputs]
        )

    def moved_towards(self, other: "Sites", share: float) -> "Sites":
        """Return a mixture of the two in their natural parameters: a damped update."""
        old, new = (1 - share) * self.precisions, share * other.precisions
        return Sites((old * self.means + new * other.means) / (old + new), old + new)


@dataclass(frozen=True)
class Likelihood:
    """The base of the likelihoods. It finds the tilted moments by Gauss–Hermite quadrature."""

    parameters: tuple[float, ...] = ()  # its own, as logarithms. They are learned with the sites.

    name = ""
    # Whether y is f plus Gaussian noise of unknown variance. The sites are then y itself.
    has_noise = False
    # Of the normal prior on each standardised fixed effect. Under a flat one, a covariate that
    # separates the classes would have no finite estimate.
    effect_precision = 0.01
    negligible = 0.0  # A row whose site has a lower precision tells nothing.

    def signal(self, y: Floats) -> float:
        """Return the typical variance of f, for the default kernels' prior."""
        return 1.0 if self.has_noise else 2.0

    def latent_noise(self, y: Floats) -> float:
        """Return the variance on the scale of f that the draw of y adds, if that is not learned."""
        return 1.0

    def linked(self, y: Floats, precisions: Floats) -> Floats:
        """Return y on a scale on which it rises about in a line with f, for the importances."""
        return y

    def log_density(self, y: Floats, precisions: Floats, f: Floats) -> Floats:
        """Return log p(y | f). `f` has one more axis than y, at the front."""
        raise NotImplementedError

    def start(self, y: Floats) -> Normal:
        """Return a rough law of f, from which the first sites are made."""
        return Normal(np.zeros(y.shape), np.ones(y.shape))

    def locate(self, y: Floats, precisions: Floats, cavity: Normal) -> Normal:
        """Return a normal law near the tilted one, on which the quadrature's nodes are placed."""
        return cavity

    def tilt(self, y: Floats, precisions: Floats, cavity: Normal) -> Tilted:
        """Return the tilted distribution's mass and its derivatives."""
        cavity = cavity._replace(variance=np.maximum(cavity.variance, 1e-8))
        near, nodes = self.locate(y, precisions, cavity), NODES[:, None, None]
        deviation, ratio = np.sqrt(cavity.variance), np.sqrt(near.variance / cavity.variance)
        z = (near.mean - cavity.mean) / deviation + ratio * nodes
        logs = self.log_density(y, precisions, cavity.mean + deviation * z) + np.log(ratio)
        logs += (nodes**2 - z**2) / 2 + np.log(NODE_WEIGHTS)[:, None, None] - LOG_ROOT_2PI
        log_mass = logsumexp(logs, axis=0)
        shares = np.exp(logs - log_mass)
        shares /= shares.sum(axis=0)
        shift = (shares * z).sum(axis=0)
        spread = (shares * (z - shift) ** 2).sum(axis=0)
        return Tilted(log_mass, shift / deviation, (1 - spread) / cavity.variance)

    @property
    def penalty(self) -> float:
        """The negative log prior of the parameters."""
        return PARAMETER_PRECISION * float(np.square(self.parameters).sum()) / 2

    def refitted(self, y: Floats, precisions: Floats, cavity: Normal) -> tuple["Likelihood", float]:
        """Take a step of Fisher scoring in the parameters, and return twice its expected gain too.

        At the fixed point of EP, the evidence has the same slope in them as the tilted masses.
        """
        if not (now := np.array(self.parameters)).size:
            return self, 0.0

        def masses(step: Floats) -> Floats:
            return replace(self, parameters=(*now + step,)).tilt(y, precisions, cavity).log_mass[0]

        scores = np.array([masses(own) - masses(-own) for own in 1e-3 * np.eye(len(now))]) / 2e-3
        slope = scores.sum(axis=1) - PARAMETER_PRECISION * now
        # The identity keeps the step short where few rows inform a parameter.
        step = np.linalg.solve(scores @ scores.T + np.eye(len(now)), slope)
        return replace(self, parameters=(*(now + step.clip(-1, 1)).tolist(),)), float(slope @ step)

    def sites(self, y: Floats, precisions: Floats, cavity: Normal) -> Sites:
        """Return the sites that give the cavities the tilted means and variances."""
        _, slope, curvature = self.tilt(y, precisions, cavity)
        curvature = np.maximum(curvature, LEAST_CURVATURE)
        kept = np.maximum(1 - cavity.variance * curvature, LEAST_CURVATURE)
        return Sites(cavity.mean + slope / curvature, curvature / kept)


class Gaussian(Likelihood):
    """y = f + noise. The noise's variance is learned, and divided by each row's precision."""

    name, has_noise, effect_precision = "gaussian", True, 0.0

    def tilt(self, y: Floats, precisions: Floats, cavity: Normal) -> Tilted:
        curvature, errors = 1 / (1 / precisions + cavity.variance), y - cavity.mean
        log_mass = (np.log(curvature) - errors**2 * curvature) / 2 - LOG_ROOT_2PI
        return Tilted(log_mass, errors * curvature, curvature)

    def sites(self, y: Floats, precisions: Floats, cavity: Normal) -> Sites:
        return Sites(y, precisions[None])


class Probit(Likelihood):
    """y = ±1 is the sign of f + noise, where the noise has the variance 1 / the row's precision."""

    name, negligible = "probit", 1e-3

    def log_density(self, y: Floats, precisions: Floats, f: Floats) -> Floats:
        return log_ndtr(y * f * np.sqrt(precisions))

    def start(self, y: Floats) -> Normal:
        rates = ((y > 0).sum(axis=1, keepdims=True) + 1) / (y.shape[1] + 2)
        return Normal(math.sqrt(2) * ndtri(rates) * np.ones(y.shape), np.ones(y.shape))

    def tilt(self, y: Floats, precisions: Floats, cavity: Normal) -> Tilted:
        scale = y / np.sqrt(1 / precisions + cavity.variance)
        z = scale * cavity.mean
        log_mass = log_ndtr(z)
        hazard = np.exp(-z * z / 2 - LOG_ROOT_2PI - log_mass)
        return Tilted(log_mass, scale * hazard, scale**2 * hazard * (z + hazard))


class Ordinal(Likelihood):
    """y = 0, 1, … counts the cuts below f + noise: the cumulative probit (Chu and Ghahramani 2005).

    The parameters are the logarithms of the gaps between the cuts. The middle cut is at 0.
    """

    name = "ordinal"

    @classmethod
    def of(cls, y: Indices) -> "Ordinal":
        """Return the likelihood whose cuts suit the frequencies of these ranks."""
        cuts = math.sqrt(3) * ndtri(np.cumsum(np.bincount(y))[:-1] / len(y))
        return cls(tuple(np.log(np.diff(cuts)).tolist()))

    @property
    def cuts(self) -> Floats:
        cuts = np.cumsum([0.0, *np.exp(self.parameters)])
        return cuts - cuts[len(cuts) // 2]

    def log_density(self, y: Floats, precisions: Floats, f: Floats) -> Floats:
        return self.tilt(y, precisions, Normal(f, np.zeros(1))).log_mass

    def start(self, y: Floats) -> Normal:
        centre = np.interp(np.median(y), np.arange(len(self.cuts)) + 0.5, self.cuts)
        return Normal(np.full(y.shape, centre), np.ones(y.shape))

    def tilt(self, y: Floats, precisions: Floats, cavity: Normal) -> Tilted:
        ends, ranks = np.concatenate([[-1e6], self.cuts, [1e6]]), y.astype(np.intp)
        deviation = np.sqrt(1 / precisions + cavity.variance)
        low, high = ((ends[ranks + k] - cavity.mean) / deviation for k in (0, 1))
        # The difference is taken in the lower tail, where Φ keeps its digits.
        upper, lower = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
        log_mass = upper + np.log(-np.expm1(lower - upper))
        at_low, at_high = (np.exp(-z * z / 2 - LOG_ROOT_2PI - log_mass) for z in (low, high))
        slope = (at_low - at_high) / deviation
        return Tilted(log_mass, slope, slope**2 + (high * at_high - low * at_low) / deviation**2)


class Poisson(Likelihood):
    """y is a count with the mean exp(f) times the row's precision, which is its exposure."""

    name = "poisson"

    @property
    def dispersion(self) -> float:
        """α, where the variance of y is μ + α μ² if its mean is μ."""
        return 0.0

    def signal(self, y: Floats) -> float:
        return max(float(np.log(y + 0.5).var()), 0.5)

    def latent_noise(self, y: Floats) -> float:
        return math.log1p(1 / max(y.mean(), 1 / y.size) + self.dispersion)

    def linked(self, y: Floats, precisions: Floats) -> Floats:
        # On their own scale a few large counts would have all the variance, and hide any effect.
        return np.log1p(y / precisions * precisions.mean())

    def log_density(self, y: Floats, precisions: Floats, f: Floats) -> Floats:
        log_mean = np.minimum(f + np.log(precisions), 100.0)
        return y * log_mean - np.exp(log_mean) - gammaln(y + 1)

    def start(self, y: Floats) -> Normal:
        return Normal(np.full(y.shape, math.log(y.mean() + 0.1)), np.full(y.shape, self.signal(y)))

    def locate(self, y: Floats, precisions: Floats, cavity: Normal) -> Normal:
        """Return Laplace's approximation, since a large count is far narrower than its cavity."""
        (centre, variance), alpha = cavity, self.dispersion
        weight = variance * (y + 0.5) / (1 + alpha * y)
        mode = (centre + weight * np.log((y + 0.5) / precisions)) / (1 + weight)
        for _ in range(12):
            mean = precisions * np.exp(np.minimum(mode, 100.0))
            slope = (y - mean) / (1 + alpha * mean) - (mode - centre) / variance
            curvature = mean * (1 + alpha * y) / (1 + alpha * mean) ** 2 + 1 / variance
            mode = mode + np.clip(slope / curvature, -2, 2)
        return Normal(mode, 1 / curvature)


class NegativeBinomial(Poisson):
    """A Poisson count whose mean has a gamma factor. The parameter is the log of its variance."""

    name = "negative_binomial"

    @property
    def dispersion(self) -> float:
        return math.exp(self.parameters[0])

    def log_density(self, y: Floats, precisions: Floats, f: Floats) -> Floats:
        size, log_odds = 1 / self.dispersion, f + np.log(self.dispersion * precisions)
        ways = -betaln(size, y + 1) - np.log(size + y)
        return ways - y * np.logaddexp(0.0, -log_odds) - size * np.logaddexp(0.0, log_odds)
