"""A fitted Gaussian process: the mean that every model has, and the spread around it."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any

import numpy as np

from mklcore.linalg import inner_products
from mklearn.batches.base import InMemory
from mklearn.batches.dask_rows import is_lazy
from mklearn.batches.on_cluster import Batches, OnCluster
from mklearn.common.arrays import Floats
from mklearn.common.memory import require_memory
from mklearn.gp.approximate.experts import Shard
from mklearn.gp.approximate.posterior import ApproximateExpansion, ApproximatePosterior
from mklearn.gp.correlated.posterior import CorrelatedPosterior
from mklearn.gp.iterative_posterior import IterativePosterior
from mklearn.gp.laws import Law
from mklearn.gp.likelihoods import Normal
from mklearn.gp.posterior import Posterior, variances_of_missing
from mklearn.gp.response import TargetCoding
from mklearn.gp.stray_cells import StrayCells
from mklearn.inputs.codings import Link
from mklearn.inputs.schema import Schema
from mklearn.kernels import Standardized
from mklearn.model.details import VarianceComponents
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.fitted import FittedModel


@dataclass(frozen=True, kw_only=True)
class GaussianProcessModel(FittedModel):
    """The function is the posterior mean; a classifier's is scaled to log-odds.

    The `law` turns it into the outputs: means in the units of y, or the log-odds of the classes.
    """

    function: Expansion
    coding: TargetCoding
    details: VarianceComponents
    posterior: Posterior | ApproximatePosterior | CorrelatedPosterior | IterativePosterior | None
    link: Link | None  # for the probabilities of many classes under least squares
    law: Law
    strays: StrayCells | None = None  # They are mended for the mean alone, so intervals widen.
    # A kernel that knows the categories. A new one has no indicator, and so would add no variance;
    # as a missing cell, it adds that among the known ones.
    on_categories: Standardized | None = None

    def with_deviations(self, X: Any, memory_limit: float | None, with_noise: bool) -> Floats:
        """Return the predictive means and standard deviations, in shape (n_rows, 2, n_outputs)."""
        latent = self._latent(rows := self.read(X), memory_limit)
        totals = latent.variance + self.law.noise if self.law.typical is None else self.law.typical
        means = self.law.outputs(latent.mean, totals)
        return np.stack([means, self.law.deviations(rows, latent, with_noise)], axis=1)

    def quantiles(self, X: Any, memory_limit: float | None, levels: Floats) -> Floats:
        """Return the quantiles of new observations, in shape (n_rows, n_levels, n_outputs)."""
        latent = self._latent(rows := self.read(X), memory_limit)
        return np.ascontiguousarray(self.law.quantiles(rows, latent, levels).swapaxes(0, 1))

    @property
    def shards(self) -> Batches | None:
        """The batches that hold the local experts of an approximate model, or None."""
        experts = self.function.experts if isinstance(self.function, ApproximateExpansion) else None
        return experts.shards if experts else None

    def with_shards(self, shards: Any) -> "GaussianProcessModel":
        """Return an approximate model whose experts are held by something else that can `ask`."""
        assert isinstance(self.function, ApproximateExpansion)
        assert self.function.experts
        experts = replace(self.function.experts, shards=shards)
        return replace(self, function=replace(self.function, experts=experts))

    def fetched(self) -> "GaussianProcessModel":
        """Return the model with all its parts computed, and in this process."""
        model, left_out = self, self.details.left_out
        if isinstance(shards := self.shards, OnCluster):
            size = shards.reduce(Shard.count_bytes, add)
            remedy = "Save it from a client with more memory."
            require_memory(2 * size, "Fetching the local experts", remedy)
            model = self.with_shards(InMemory(shards.fetch()))
        left_out = left_out.compute() if is_lazy(left_out) else left_out
        details = replace(self.details, left_out=left_out, relevances=self.relevances)
        return replace(model, details=details)

    @cached_property
    def relevances(self) -> Floats | None:
        relevances = self.details.relevances
        return relevances() if callable(relevances) else relevances

    def _outputs(self, rows: Any, memory_limit: float | None) -> Floats:
        if self.law.typical is not None:
            return self.law.outputs(super()._outputs(rows, memory_limit), self.law.typical)
        means, variances = self._latent(rows, memory_limit)
        return self.law.outputs(means, variances + self.law.noise)

    def _scores(self, rows: Any, memory_limit: float | None) -> Floats:
        return super()._scores(self.strays.mended(rows) if self.strays else rows, memory_limit)

    def _terms(self, rows: Any, memory_limit: float | None) -> Floats:
        terms = super()._terms(self.strays.mended(rows) if self.strays else rows, memory_limit)
        if not self.law.shifts_terms:
            return terms
        # What the law changes is shared out, so that the terms keep their sum.
        change = self._outputs(rows, memory_limit) - super()._outputs(rows, memory_limit)
        sizes = np.abs(terms)
        return terms + change[:, None] * sizes / (sizes.sum(axis=1, keepdims=True) + 1e-300)

    def _latent(self, rows: Any, memory_limit: float | None) -> Normal:
        assert self.posterior
        terms = np.ones((self._count(rows), 1))
        if self.covariates:
            assert isinstance(self.schema, Schema)
            terms = np.hstack([terms, self.covariates.coding.terms(rows, self.schema.header)])
        means = super()._outputs(rows, memory_limit)
        if self.on_categories:
            rows = self.on_categories.without_new_categories(rows)
        design = inner_products(terms, self.posterior.from_terms)
        variances = self.posterior.variances_at(self.function, rows, design, memory_limit)
        if isinstance(self.function, RowExpansion):
            variances += variances_of_missing(self.function, rows, memory_limit)
        return Normal(means, variances)
