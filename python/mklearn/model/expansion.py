"""A fitted function that is a weighted sum of kernels, expanded on some training rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np

from mklearn.common.arrays import Floats, Indices, tile_side
from mklearn.inputs.matrices import Matrices, map_row_blocks
from mklearn.inputs.table import Objects, Rows, plain, stored_like
from mklearn.kernels import KernelSum, StackSum
from mklearn.kernels.compiled_sum import CompiledSum
from mklearn.kernels.evaluation import PreparedRows
from mklearn.kernels.normalization import Normalization

RowsT = TypeVar("RowsT")  # the form in which it takes new rows
ExpansionT = TypeVar("ExpansionT", bound="Expansion")


@dataclass(frozen=True)
class Expansion(ABC, Generic[RowsT]):
    """The function kernel(x, support) @ coef.T + intercept.

    The first four fields describe all D candidate kernels, and `kernel` holds those with weight.
    """

    names: Objects
    views: Objects
    weights: Floats
    normalization: Normalization
    kernel: Any
    support: Indices  # among the training rows
    coef: Floats  # (n_outputs, n_support), or one such array for each kernel that has weight
    intercept: Floats
    # (n_kept, n_outputs): multiplies each kernel's weight, if every output has weights of its own
    factors: Floats | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def columns(self) -> Indices:
        """The positions of the columns of X that the function reads."""

    @property
    @abstractmethod
    def support_vectors(self) -> Any:
        """The support rows, in the form that users know."""

    def evaluate(self, rows: RowsT, memory_limit: float | None) -> Floats:
        """Return the function without its intercept, of shape (n_rows, n_outputs)."""
        if self.factors is None or len(self.factors) == 0:
            return self._sum(rows, memory_limit)
        everything = np.arange(len(self.weights))
        alone = (self.weights * (everything == j) for j in np.flatnonzero(self.weights))
        terms = (
            self.with_weights(weights, self.coef).evaluate(rows, memory_limit) * factors
            for weights, factors in zip(alone, self.factors, strict=True)
        )
        return sum(terms, next(terms))

    def evaluate_apart(self, rows: RowsT, memory_limit: float | None) -> Floats:
        """Return each kept kernel's term of the function, of shape (n_rows, n_kept, n_outputs)."""
        terms = self._terms(rows, memory_limit)
        return terms if self.factors is None else terms * self.factors

    def with_weights(self: ExpansionT, weights: Floats, coef: Floats) -> ExpansionT:
        """Return the expansion with other coefficients and kernel weights.

        `weights` has an entry for each candidate, and must be 0 where the present weights are 0.
        """
        return replace(self, weights=weights, kernel=self._kernel(weights), coef=coef, factors=None)

    @abstractmethod
    def each_gram(self, rows: RowsT) -> Iterator[tuple[int, Floats]]:
        """Yield, in any order, the place and the weighted matrix of each kernel that has weight."""

    def grams(self, rows: RowsT) -> list[Floats]:
        """Return each kept kernel times its weight, between the rows and the support."""
        return [gram for _, gram in sorted(self.each_gram(rows), key=itemgetter(0))]

    def gram(self, rows: RowsT) -> Floats:
        """Return the learned kernel between the rows and the support."""
        return reduce(np.add, (gram for _, gram in self.each_gram(rows)))

    @abstractmethod
    def _kernel(self, weights: Floats) -> KernelSum | StackSum: ...

    @abstractmethod
    def _sum(self, rows: RowsT, memory_limit: float | None) -> Floats: ...

    @abstractmethod
    def _terms(self, rows: RowsT, memory_limit: float | None) -> Floats: ...

    def coef_of(self, place: int) -> Floats:
        """Return the coefficients of the kernel at a `place` among those that have weight."""
        coef = self.coef[place] if self.coef.ndim == 3 else self.coef
        return coef if self.factors is None else coef * self.factors[place, :, None]

    @property
    def view_weights(self) -> dict[Hashable, float]:
        """The sum of the weights of each view's kernels."""
        totals = dict.fromkeys(self.views.tolist(), 0.0)
        for view, weight in zip(self.views.tolist(), self.weights.tolist(), strict=True):
            totals[view] += weight
        return totals

    @property
    def is_kernel(self) -> bool:
        """Whether it has no outputs, and only holds a learned kernel, as a combiner's does."""
        return len(self.intercept) == 0

    @property
    def shared_coef(self) -> Floats | None:
        """The coefficients if there are outputs, and all the kernels share them; otherwise None."""
        return self.coef if self.coef.ndim == 2 and len(self.coef) else None

    @property
    def separate_coef(self) -> Floats | None:
        """The coefficients if each kept kernel has its own, and otherwise None."""
        return self.coef if self.coef.ndim == 3 else None


@dataclass(frozen=True)
class RowExpansion(Expansion[Rows]):
    """An expansion whose kernels are computed from rows."""

    kernel: KernelSum
    support_rows: Rows

    @cached_property
    def columns(self) -> Indices:
        return np.array(self.kernel.columns_read(), dtype=np.intp)

    @property
    def support_vectors(self) -> Any:
        return plain(self.support_rows)

    @cached_property
    def prepared(self) -> PreparedRows:
        """The support rows, which keep their features from one prediction to the next."""
        return PreparedRows(self.support_rows)

    @cached_property
    def compiled(self) -> CompiledSum:
        """The kernel between any rows and the support rows."""
        return CompiledSum(self.kernel, self.prepared)

    def with_weights(self, weights: Floats, coef: Floats) -> "RowExpansion":
        reweighted = super().with_weights(weights, coef)
        vars(reweighted)["prepared"] = self.prepared
        return reweighted

    def each_gram(self, rows: Rows) -> Iterator[tuple[int, Floats]]:
        for j, gram in self.kernel.terms.grams(stored_like(rows, self.support_rows), self.prepared):
            yield j, self.kernel.weights[j] * gram

    def gram(self, rows: Rows) -> Floats:
        rows = stored_like(rows, self.support_rows)
        return self.kernel.terms.weighted_sum(self.kernel.weights, rows, self.prepared)

    def _kernel(self, weights: Floats) -> KernelSum:
        kept = self.weights != 0
        pairs = zip(self.kernel.kernels, weights[kept].tolist(), strict=True)
        return self.kernel.with_changes(
            kernels=tuple(kernel for kernel, weight in pairs if weight),
            weights=tuple(self.normalization.scaled(weights)[weights != 0].tolist()),
        )

    def _sum(self, rows: Rows, memory_limit: float | None) -> Floats:
        return self.compiled.expand(rows, self.coef, memory_limit)

    def _terms(self, rows: Rows, memory_limit: float | None) -> Floats:
        kernel, side = self.kernel, tile_side(memory_limit)
        return kernel.terms.expand_apart(kernel.weights, rows, self.prepared, self.coef, side)


@dataclass(frozen=True)
class StackExpansion(Expansion[Matrices]):
    """An expansion whose kernels come as ready matrices, with a column for each training row."""

    kernel: StackSum

    @property
    def columns(self) -> Indices:
        return self.support

    @property
    def support_vectors(self) -> Floats:
        return np.empty((len(self.support), 0))

    def each_gram(self, rows: Matrices) -> Iterator[tuple[int, Floats]]:
        for place, j in enumerate(np.flatnonzero(weights := self.kernel.weights)):
            yield place, weights[j] * rows[j][:, self.support].astype(np.float64)

    def _kernel(self, weights: Floats) -> StackSum:
        return StackSum(self.normalization.scaled(weights), self.kernel.labels)

    def _sum(self, rows: Matrices, memory_limit: float | None) -> Floats:
        return self._by_rows(self.kernel.expand, rows, memory_limit)

    def _terms(self, rows: Matrices, memory_limit: float | None) -> Floats:
        return self._by_rows(self.kernel.expand_apart, rows, memory_limit)

    def _by_rows(
        self,
        expand: Callable[[Matrices, Indices, Floats], Floats],
        matrices: Matrices,
        memory_limit: float | None,
    ) -> Floats:
        coef = np.ascontiguousarray(self.coef)
        return np.vstack(
            map_row_blocks(lambda part: expand(part, self.support, coef), matrices, memory_limit)
        )
