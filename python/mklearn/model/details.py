"""Results that only some estimators have. A `FittedModel` holds at most one, as its `details`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.kernels import Kernel
from mklearn.model.clusters import Clusters

COPIES = "Copies of rows"  # the name of the kernel that is 1 between equal rows


@dataclass(frozen=True)
class MarginDetails:
    """LPBoost's margin ρ, and the cost C of the hinge-loss problem that has the same solution."""

    margin: float
    cost: float


@dataclass(frozen=True)
class GridDetails:
    """A hierarchical model's grid of kernels, and the costs that it was fitted with."""

    active_nodes: Indices
    n_candidates: int
    cost: float
    depth_cost: float


@dataclass(frozen=True)
class Feedback:
    """What `LinRel` needs for its confidence bonus, and to learn again from more items."""

    relevance: Floats
    factor: Floats  # the Cholesky factor of K + alpha I
    resolved: tuple[Kernel, ...]  # all the candidates, with their widths not yet measured


@dataclass(frozen=True)
class BaselineHazard:
    """The cumulative hazard for a Cox model's output of 0, at the distinct training times."""

    times: Floats
    log_cumulative: Floats  # A logarithm, since the outputs can be far from 0.
    # With strata, each entry's stratum · len(times) + the position of its time, increasing.
    keys: Indices | None = None

    def at_all_times(self, strata: Indices | None) -> Floats:
        """Return `log_cumulative` at each of `times`, with a row for each of any `strata`."""
        if self.keys is None or strata is None:
            return self.log_cumulative
        first = strata[:, None] * len(self.times)
        places = np.searchsorted(self.keys, first + np.arange(len(self.times)), "right") - 1
        is_own = (places >= 0) & (self.keys[places] >= first)
        return np.where(is_own, self.log_cumulative[places], -np.inf)


@dataclass(frozen=True)
class Approximation:
    """The sizes of an approximate fit. A stage that there was no time for has 0."""

    n_rows: int
    n_sampled: int
    n_inducing: int
    n_experts: int


@dataclass(frozen=True)
class TargetCovariances:
    """What a model of correlated targets knows beyond each target's variances."""

    # (4, D + 1, T, T), for each kernel and then the noise: the covariances, their standard errors,
    # the correlations with the shares of the variance on the diagonal, and those ones' errors.
    by_pair: Floats
    completed: Floats  # (n, T): the targets, with predictions for the missing cells


@dataclass(frozen=True)
class VarianceComponents:
    """The kernel weights and the noise variance of a Bayesian fit, and what follows from them.

    With `per_target`, the fields from `weights` to `log_evidence` have a first axis of targets.
    """

    likelihood: str
    weights: Floats
    weight_errors: Floats
    noise: Any
    noise_error: Any
    log_evidence: Any
    shares: Floats  # of the variance: each kernel's and then the noise's, as the targets' mean
    relevances: Floats | Callable[[], Floats] | None  # or what computes them
    left_out: Any  # the outputs on each training row if it is left out; on a cluster, Dask's array
    approximation: Approximation | None = None
    score: float | None = None  # of `left_out`: the R² or the log-loss
    outliers: Indices = field(default_factory=lambda: np.zeros(0, np.intp))  # set aside
    between: Any = None  # the variance of the groups' effects, shaped as `noise`
    between_error: Any = None
    choices: tuple[str, ...] = ()  # sentences on what the model takes y to be
    # For given kernels, in the shape of `weights`: their shares at a precision of 1, and the
    # errors.
    variance_shares: Floats | None = None
    variance_share_errors: Floats | None = None
    intercept_errors: Floats | None = None
    covariances: TargetCovariances | None = None
    has_slopes: bool = False  # whether any given kernel is a plain `Linear`, with weight or not

    @property
    def inference(self) -> str:
        if self.approximation:
            return "approximate"
        return "iterative" if self.log_evidence is None else "exact"


Details: TypeAlias = (
    MarginDetails | GridDetails | Feedback | BaselineHazard | VarianceComponents | Clusters
)
