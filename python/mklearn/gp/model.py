"""A fitted Gaussian process: the mean that every model has, and the spread around it."""

from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np

from mklearn.batches.base import Batches, InMemory
from mklearn.batches.dask_rows import is_lazy
from mklearn.batches.on_cluster import OnCluster
from mklearn.common.arrays import Floats
from mklearn.common.memory import require_memory
from mklearn.gp.approximate.experts import Shard
from mklearn.gp.approximate.posterior import ApproximateExpansion, ApproximatePosterior
from mklearn.gp.calibration import probit_log_odds
from mklearn.gp.posterior import Posterior
from mklearn.inputs.codings import ClassCoding, Link, RealCoding
from mklearn.inputs.schema import Schema
from mklearn.model.details import VarianceComponents
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import FittedModel


@dataclass(frozen=True, kw_only=True)
class GaussianProcessModel(FittedModel):
    """The function is the posterior mean; a classifier's is scaled to log-odds.

    A classifier that has a `posterior` gives each row the log-odds of its own predictive law, in
    which an uncertain latent value counts for less.
    """

    function: Expansion
    coding: ClassCoding | RealCoding
    details: VarianceComponents
    posterior: Posterior | ApproximatePosterior | None
    link: Link | None  # for the probabilities of many classes under least squares

    def with_deviations(self, X: Any, memory_limit: float | None = None) -> Floats:
        """Return the predictive means and standard deviations, in shape (n_rows, 2, n_outputs)."""
        rows = self.read(X)
        means = super()._outputs(rows, memory_limit)
        return np.stack([means, self._deviations(rows, memory_limit)], axis=1)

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

    @property
    def relevances(self) -> Floats | None:
        relevances = self.details.relevances
        return relevances() if callable(relevances) else relevances

    @property
    def _is_moderated(self) -> bool:
        return isinstance(self.coding, ClassCoding) and self.posterior is not None

    def _outputs(self, rows: Any, memory_limit: float | None) -> Floats:
        means = super()._outputs(rows, memory_limit)
        if not self._is_moderated:
            return means
        return probit_log_odds(means / self._deviations(rows, memory_limit))

    def _terms(self, rows: Any, memory_limit: float | None) -> Floats:
        terms = super()._terms(rows, memory_limit)
        if not self._is_moderated:
            return terms
        # What the row's own variance changes is shared out, so that the terms keep their sum.
        change = self._outputs(rows, memory_limit) - super()._outputs(rows, memory_limit)
        sizes = np.abs(terms)
        return terms + change[:, None] * sizes / (sizes.sum(axis=1, keepdims=True) + 1e-300)

    def _deviations(self, rows: Any, memory_limit: float | None) -> Floats:
        assert self.posterior
        terms = np.zeros((self._count(rows), 0))
        if self.covariates:
            assert isinstance(self.schema, Schema)
            terms = self.covariates.coding.terms(rows, self.schema.header)
        return self.posterior.deviations(self.function, rows, terms, memory_limit)
