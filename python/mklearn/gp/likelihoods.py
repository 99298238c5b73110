"""Likelihoods: the law of a row's y, given its latent value f.

Expectation propagation asks one thing of a likelihood: the *tilted* distribution, which is a normal
law of f times p(y | f). A new likelihood needs only its `log_density`. Arrays have the shape
(n_outputs, n_rows).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri

from mklearn.common.arrays import Floats, Indices

LEAST_CURVATURE = 1e-8  # A row that is predicted beyond doubt keeps a site of this precision.
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2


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


class Likelihood:
    """The base of the likelihoods. It finds the tilted moments by Gauss–Hermite quadrature."""

    name: str
    # Whether y is f plus Gaussian noise of unknown variance. The sites are then y itself.
    has_noise = False
    # Of the normal prior on each standardised fixed effect. Under a flat one, a covariate that
    # separates the classes would have no finite estimate.
    effect_precision = 0.01
    signal = 2.0  # the typical variance of f, for the default kernels' prior

    def log_density(self, y: Floats, precisions: Floats, f: Floats) -> Floats:
        """Return log p(y | f). `f` has one more axis than y, at the front."""
        raise NotImplementedError

    def start(self, y: Floats) -> Normal:
        """Return a rough law of f, from which the first sites are made."""
        return Normal(np.zeros(y.shape), np.ones(y.shape))

    def tilt(self, y: Floats, precisions: Floats, cavity: Normal) -> Tilted:
        """Return the tilted distribution's mass and its derivatives."""
        nodes, deviation = NODES[:, None, None], np.sqrt(cavity.variance)
        logs = self.log_density(y, precisions, cavity.mean + deviation * nodes)
        logs += np.log(NODE_WEIGHTS)[:, None, None] - LOG_ROOT_2PI
        log_mass = logsumexp(logs, axis=0)
        shares = np.exp(logs - log_mass)
        shift = (shares * nodes).sum(axis=0)
        spread = (shares * (nodes - shift) ** 2).sum(axis=0)
        return Tilted(log_mass, shift / deviation, (1 - spread) / cavity.variance)

    def sites(self, y: Floats, precisions: Floats, cavity: Normal) -> Sites:
        """Return the sites that give the cavities the tilted means and variances."""
        _, slope, curvature = self.tilt(y, precisions, cavity)
        curvature = np.maximum(curvature, LEAST_CURVATURE)
        kept = np.maximum(1 - cavity.variance * curvature, LEAST_CURVATURE)
        return Sites(cavity.mean + slope / curvature, curvature / kept)


class Gaussian(Likelihood):
    """y = f + noise. The noise's variance is learned, and divided by each row's precision."""

    name, has_noise, effect_precision, signal = "gaussian", True, 0.0, 1.0

    def tilt(self, y: Floats, precisions: Floats, cavity: Normal) -> Tilted:
        curvature, errors = 1 / (1 / precisions + cavity.variance), y - cavity.mean
        log_mass = (np.log(curvature) - errors**2 * curvature) / 2 - LOG_ROOT_2PI
        return Tilted(log_mass, errors * curvature, curvature)

    def sites(self, y: Floats, precisions: Floats, cavity: Normal) -> Sites:
        return Sites(y, precisions[None])


class Probit(Likelihood):
    """y = ±1 is the sign of f + noise, where the noise has the variance 1 / the row's precision."""

    name = "probit"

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
