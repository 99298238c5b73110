"""The law of a new y, given the normal law of its latent value.

Arrays have the shape (n_rows, n_outputs), and are in the units of the model's function. A *total*
variance is the function's plus the law's `noise`.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import betainc, log_ndtr, ndtri, softmax

from mklearn.common.arrays import Floats, Indices
from mklearn.gp.likelihoods import Normal, Ordinal
from mklearn.gp.noise import NoiseModel
from mklearn.gp.warp import NO_WARP, Warp

SCORES = np.linspace(-5, 5, 101)  # of the standard normal law, at which errors are tabulated
WEIGHTS = softmax(-(SCORES**2) / 2)
# A count's law is a mixture over a few latent values. Each takes this share of their variance into
# its own dispersion, which fills the gaps between them.
MIXED, SMOOTHING = np.linspace(-4, 4, 21), 0.05


@dataclass(frozen=True, kw_only=True)
class Law:
    """The base of the laws. Its outputs are the function itself, as calibrated log-odds are."""

    noise: Floats | float = 0.0  # what a new row adds to the variance, with its new group's effect
    # The total variance that `outputs` is given for every row; or None for each row's own.
    typical: float | None = 0.0

    @property
    def shifts_terms(self) -> bool:
        """Whether the outputs differ from the function, and yet are on its scale."""
        return False

    def outputs(self, means: Floats, totals: Floats | float) -> Floats:
        """Return a regressor's predictions, or a classifier's log-odds."""
        return means

    def deviations(self, rows: Any, latent: Normal, with_noise: bool) -> Floats:
        """Return the standard deviation of a new y, or that of its mean."""
        return np.sqrt(latent.variance + with_noise * self.noise)

    def quantiles(self, rows: Any, latent: Normal, levels: Floats) -> Floats:
        """Return the quantiles of a new y, of shape (n_levels, n_rows, n_outputs)."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class ProbitLaw(Law):
    """Two classes, with log-odds in which an uncertain latent value counts for less."""

    shifts_terms = True

    def outputs(self, means: Floats, totals: Floats | float) -> Floats:
        z = means / np.sqrt(totals)
        return log_ndtr(z) - log_ndtr(-z)


@dataclass(frozen=True, kw_only=True)
class OrdinalLaw(Law):
    """Ordered classes. The outputs are their log probabilities, or for two the log-odds."""

    log_gaps: tuple[float, ...]
    ranks: Indices

    def outputs(self, means: Floats, totals: Floats | float) -> Floats:
        logs = Ordinal(self.log_gaps).log_density(
            self.ranks.astype(float), 1 / np.array(totals), means
        )
        return np.diff(logs) if len(self.ranks) == 2 else logs


@dataclass(frozen=True, kw_only=True)
class CountLaw(Law):
    """A Poisson or negative binomial count, whose log mean is normal."""

    dispersion: float

    def outputs(self, means: Floats, totals: Floats | float) -> Floats:
        return np.exp(np.minimum(means + totals / 2, 100.0))

    def deviations(self, rows: Any, latent: Normal, with_noise: bool) -> Floats:
        means = self.outputs(latent.mean, latent.variance + self.noise)
        spread = np.expm1(np.minimum(latent.variance + with_noise * self.noise, 100.0))
        own = means + self.dispersion * (1 + spread) * means**2
        return np.sqrt(spread * means**2 + with_noise * own)

    def quantiles(self, rows: Any, latent: Normal, levels: Floats) -> Floats:
        totals = (latent.variance + self.noise).ravel()
        smoothing = np.minimum(SMOOTHING * totals, 0.1)
        logs = latent.mean.ravel() + smoothing / 2 + np.outer(MIXED, np.sqrt(totals - smoothing))
        alpha = (1 + self.dispersion) * np.exp(smoothing) - 1 + 1e-9
        means, weights = np.exp(np.minimum(logs, 100.0)), softmax(-(MIXED**2) / 2)
        centre = weights @ means
        spread = np.sqrt(weights @ (means + alpha * means**2 + (means - centre) ** 2))
        # Bisection on whole numbers, between the bounds that Cantelli's inequality gives.
        odds = np.sqrt(levels / (1 - levels))[:, None]
        low, high = np.floor(np.maximum(centre - spread / odds, 0)), np.ceil(centre + spread * odds)
        while (is_open := high - low > 1e-9 * high).any():
            level, row = np.nonzero(is_open)
            middle = np.floor((low + high)[is_open] / 2)
            below = betainc(1 / alpha[row], middle + 1, 1 / (1 + alpha[row] * means[:, row]))
            is_enough = weights @ below >= levels[level]
            low[is_open] = np.where(is_enough, low[is_open], middle + 1)
            high[is_open] = np.where(is_enough, middle, high[is_open])
        return high[..., None]


@dataclass(frozen=True, kw_only=True)
class RealLaw(Law):
    """y = the inverse warp of (the function + its deviation × an error), and at least `floors`."""

    errors: Floats = field(default_factory=SCORES.copy)  # their quantiles at the `SCORES`
    floors: Floats | float = -math.inf
    lattice: tuple[float, ...] = ()  # a value of y and its step, if it has only such values
    warp: Warp = NO_WARP
    lift: float = 0.0  # from the median to the mean, on the warped scale
    varying: NoiseModel | None = None
    # Beyond this total variance a row is far from the data, where `varying` says nothing.
    usual: float = math.inf
    doubt: Floats | float = 0.0  # more noise for `quantiles`, where few rows may have hidden some
    is_plain: bool = True  # whether `deviations` are those of a normal law with known variances

    @property
    def shifts_terms(self) -> bool:
        return bool(self.warp.rate or np.isfinite(self.floors).any())

    def outputs(self, means: Floats, totals: Floats | float) -> Floats:
        return np.maximum(self.warp.inverse(means + self.lift), self.floors)

    def factors(self, rows: Any, means: Floats) -> Floats | float:
        """Return how much more than a typical row's each row's standard deviation is."""
        return self.varying.factors(rows, means[:, 0])[:, None] if self.varying else 1.0

    def deviations(self, rows: Any, latent: Normal, with_noise: bool) -> Floats:
        if self.is_plain:
            return super().deviations(rows, latent, with_noise)
        spreads = self._spreads(rows, latent, with_noise)
        size = math.sqrt(WEIGHTS @ self.errors**2)
        if not self.warp.rate:
            return size * spreads
        means = latent.mean + (not with_noise) * self.lift
        errors = self.errors if with_noise else size * SCORES
        values = self.warp.inverse(means + spreads * errors)
        return np.sqrt(np.square(values - (values @ WEIGHTS)[:, None]) @ WEIGHTS)[:, None]

    def quantiles(self, rows: Any, latent: Normal, levels: Floats) -> Floats:
        errors = tabulated(ndtri(levels), SCORES, self.errors)[:, None, None]
        latent = latent._replace(variance=latent.variance + self.doubt)
        values = self.warp.inverse(latent.mean + errors * self._spreads(rows, latent, True))
        if self.lattice:  # A limit of 0.02 would shut out every 0.
            origin, step = self.lattice
            values = origin + step * np.round((values - origin) / step)
        return np.maximum(values, self.floors)

    def _spreads(self, rows: Any, latent: Normal, with_noise: bool) -> Floats:
        far = np.maximum(latent.variance + self.noise - self.usual, 0.0)
        near = np.maximum(latent.variance + with_noise * self.noise - far, 0.0)
        return np.sqrt(near * self.factors(rows, latent.mean) ** 2 + far)


def tabulated(scores: Floats, known: Floats, errors: Floats) -> Floats:
    """Interpolate errors between the normal scores that are `known`, and go on in proportion."""
    beyond = scores - np.clip(scores, known[0], known[-1])
    slopes = np.abs(errors[[0, -1]] - errors[len(errors) // 2]) / known[-1]
    return np.interp(scores, known, errors) + beyond * slopes[(beyond > 0).astype(np.intp)]
