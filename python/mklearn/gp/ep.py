"""Expectation propagation (EP): any likelihood, as regression with a noise for each row.

Each row's likelihood is replaced by a Gaussian *site*. Its *cavity* is the law of its latent value
given all the other sites, which is also its leave-one-out prediction. A sweep makes all the sites
anew from their cavities. At the fixed point, the gradient of the evidence in the kernel is that of
the regression. See Rasmussen and Williams (2006), sections 3.6 and 5.5.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.gp.covariance import Covariance, LowRank, Observations
from mklearn.gp.likelihoods import Gaussian, Likelihood, Normal, Sites, Tilted

DAMPING = 0.7  # the share of each update that is taken. Whole ones can oscillate.
MOST_SWEEPS = 60

Gram = Callable[[], Floats]  # makes a new matrix of the kernel among the support rows


@dataclass(frozen=True)
class Targets:
    """What is observed of the latent function on some rows, and the fixed effects' design there."""

    likelihood: Likelihood
    y: Floats  # (n_outputs, n)
    precisions: Floats
    design: Floats  # (q, n)
    low_rank: LowRank | None = None  # without it, the support is all the rows

    def take(self, rows: Indices) -> "Targets":
        """Return the targets of some rows. A kernel of low rank keeps its support."""
        low_rank = self.low_rank
        if low_rank:
            low_rank = low_rank._replace(interpolation=low_rank.interpolation[:, rows])
        y, design = self.y.take(rows, axis=1), self.design.take(rows, axis=1)
        return Targets(self.likelihood, y, self.precisions[rows], design, low_rank)

    def of_outputs(self, outputs: Indices | slice) -> "Targets":
        return replace(self, y=self.y[outputs])

    def sites(self, cavity: Normal | None = None) -> Sites:
        """Return the sites for these cavities, or the first ones."""
        return self.likelihood.sites(
            self.y, self.precisions, cavity or self.likelihood.start(self.y)
        )

    def observe(self, sites: Sites) -> list[Observations]:
        """Return the sites as observations: one set for all the outputs, or one for each."""
        prior = self.likelihood.effect_precision
        means = np.split(sites.means, len(sites.precisions))
        return [
            Observations.of(own, precisions, self.design, prior, self.low_rank)
            for own, precisions in zip(means, sites.precisions, strict=True)
        ]


class Conditioned:
    """A Gaussian process conditioned on sites, whose variances are multiplied by `noise`."""

    def __init__(self, targets: Targets, sites: Sites, gram: Gram, noise: float = 1.0) -> None:
        self.targets, self.sites = targets, sites
        self.covariances = [Covariance(own, gram(), noise) for own in targets.observe(sites)]

    @property
    def noise(self) -> float:
        return self.covariances[0].noise

    @property
    def coef(self) -> Floats:
        """The posterior mean's coefficients, of shape (n_outputs, n_support)."""
        return np.vstack([own.support_coef for own in self.covariances])

    @property
    def effects(self) -> Floats:
        """The posterior means of the fixed effects, of shape (n_outputs, q)."""
        return np.vstack([own.effects for own in self.covariances])

    @cached_property
    def cavity(self) -> Normal:
        """The law of each row's latent value if the row is left out."""
        return self.left_out([])

    def left_out(self, sets: Sequence[Indices]) -> Normal:
        """Return the law of each row's latent value if it is left out, with all of its set."""
        pairs = [own.left_out_errors() for own in self.covariances]
        for covariance, (errors, variances) in zip(self.covariances, pairs, strict=True):
            for rows in sets:
                errors[:, rows], variances[:, rows] = covariance.errors_without(rows)
        errors, variances = map(np.vstack, zip(*pairs, strict=True))
        own_noise = self.noise / self.sites.precisions
        return Normal(self.sites.means - errors, np.maximum(variances - own_noise, 1e-12))

    @cached_property
    def values(self) -> Floats:
        """The negative log evidence of each output."""
        targets, values = self.targets, np.concatenate([own.values for own in self.covariances])
        if targets.likelihood.has_noise:
            return values
        # Each site is scaled so that it has the tilted mass under its cavity.
        of_sites, of_y = self._tilted
        return values + (of_sites.log_mass - of_y.log_mass).sum(axis=1)

    @cached_property
    def _tilted(self) -> tuple[Tilted, Tilted]:
        """The cavities tilted by the sites, and by the likelihood."""
        targets, of_sites = self.targets, Gaussian().tilt(*self.sites, self.cavity)
        return of_sites, targets.likelihood.tilt(targets.y, targets.precisions, self.cavity)

    @cached_property
    def _refit(self) -> tuple[Likelihood, float]:
        targets = self.targets
        return targets.likelihood.refitted(targets.y, targets.precisions, self.cavity)

    def next_targets(self) -> Targets:
        """Return the targets after one sweep, which refits any parameters of their likelihood."""
        if not self.targets.likelihood.parameters:
            return self.targets
        return replace(self.targets, likelihood=self._refit[0])

    def next_sites(self) -> Sites:
        """Return the sites after one sweep."""
        if self.targets.likelihood.has_noise:
            return self.sites
        return self.sites.moved_towards(self.next_targets().sites(self.cavity), DAMPING)

    def mismatch(self) -> float:
        """Return the root mean square by which a sweep would move the means, in deviations."""
        if self.targets.likelihood.has_noise:
            return 0.0
        of_sites, of_y = self._tilted
        squares = (of_y.slope - of_sites.slope) ** 2 * self.cavity.variance
        return float(np.sqrt((squares.sum() + self._refit[1]) / squares.size))


def propagate(
    targets: Targets,
    sites: Sites,
    gram: Gram,
    noise: float = 1.0,
    tol: float = 1e-3,
    most_sweeps: int = MOST_SWEEPS,
) -> Conditioned:
    """Sweep from `sites` until the `mismatch` is within `tol`. Gaussian noise needs no sweep."""
    for _ in range(most_sweeps - 1):
        conditioned = Conditioned(targets, sites, gram, noise)
        if conditioned.mismatch() <= tol:
            return conditioned
        targets, sites = conditioned.next_targets(), conditioned.next_sites()
        del conditioned  # Its matrices make room for the next.
    return Conditioned(targets, sites, gram, noise)
