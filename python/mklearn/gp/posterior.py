"""The variance of the function at new rows, under an exact posterior.

With the covariance V, the design Z, and k and z for the new row, r = z − ZᵀV⁻¹k and

    variance = k(x, x) − kᵀV⁻¹k + rᵀ(ZᵀV⁻¹Z + the prior's precision)⁻¹r.

The fit leaves its factor of V here. A saved model holds no n × n matrix, and so computes the factor
again when it is first needed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mklcore.linalg import inner_products, invert_triangular
from mklearn.common.arrays import Floats, Indices, spans
from mklearn.common.linalg import jittered_cholesky
from mklearn.common.memory import require_memory
from mklearn.gp.covariance import Spectrum, mixed_matrix, on_support
from mklearn.inputs.table import (
    Rows,
    as_rows,
    incomplete_rows,
    is_flat,
    is_sparse,
    join_rows,
    numbers_of,
    objects_of,
    stored_values,
    with_values,
)
from mklearn.model.expansion import Expansion, RowExpansion

BATCH_ENTRIES = 2**22
N_MATRICES = 4
N_DONORS = 32  # of the cells that a row lacks
NO_DIAGONAL = (
    'An interval needs k(x, x) for the new rows. With kernels="precomputed" that is known only if '
    "each matrix has a constant diagonal, and these do not. Wrap each whole matrix in "
    "mklearn.kernels.Precomputed, and let X hold the row numbers."
)


class OutputGroup(NamedTuple):
    """Outputs whose kernels are multiples of one kernel: V⁻¹ = Uᵀ diag(gains) U, for one U."""

    outputs: Indices | slice
    function: Expansion  # that kernel, with U as the coefficients of the support rows
    multiples: Floats  # of the kernel, one for each output or one for all
    gains: Floats  # (n_multiples, m)
    along: Floats  # (n_multiples, q, m): ZᵀUᵀ diag(gains)
    effects: Floats  # (n_multiples, q, q): the fixed effects' covariance


@dataclass(frozen=True)
class Posterior:
    """What predictive variances need, beyond the model's `Expansion`.

    `mixing` and `design` are the fields of the training `Observations`.
    """

    mixing: Floats
    design: Floats
    from_terms: Floats  # [1, a row's covariate terms] to the design's coordinates
    effect_precisions: Floats  # of the prior, in those coordinates
    # Of the kernels, of any groups and of the noise, on the latent scale: shared, or by output.
    variances: Floats
    spreads: Floats  # for each output: turns a latent variance into the output's units
    # For ready matrices: the kept ones on the support rows, or their sum; and their k(x, x).
    grams: Floats | None
    diagonals: Floats
    groups: Indices | None = None  # of the support rows

    def variances_at(
        self, function: Expansion, rows: Any, design: Floats, memory_limit: float | None
    ) -> Floats:
        """Return the function's variances, of shape (n_rows, n_outputs)."""
        result = np.empty((len(design), len(self.spreads)))
        for group in self._groups(function):
            reweighted, multiples = group.function, group.multiples
            along = group.along.reshape(-1, self.design.shape[1])
            for batch, part in in_batches(function, rows, sum(along.shape), memory_limit):
                images = reweighted.evaluate(part, memory_limit)
                left = np.outer(self._diagonal(reweighted, part) * np.ones(len(images)), multiples)
                left -= inner_products(np.square(images), group.gains) * multiples**2
                known = inner_products(images, along).reshape(len(images), -1, len(self.design))
                rest = (design[batch, None] - multiples[:, None] * known).swapaxes(0, 1)
                left += np.einsum("tiq,tiq->it", rest @ group.effects, rest)
                result[batch, group.outputs] = np.maximum(left, 0.0)
        result *= self.spreads
        return result

    @cached_property
    def ready_root(self) -> list[Floats]:
        """Where the fit may leave the inverse of V's Cholesky factor, until it is first used."""
        return []

    @cached_property
    def _shared(self) -> list[OutputGroup]:
        """A cache for the one group of a model whose outputs share their weights."""
        return []

    def _groups(self, function: Expansion) -> Iterator[OutputGroup]:
        """Yield the outputs in groups whose kernel weights are proportional."""
        weights = self.variances[:, :-1]
        if len(weights) == 1:
            if not self._shared:
                self._shared.append(self._group(function, slice(None), weights[0], np.ones(1)))
            yield self._shared[0]
            return
        multiples = weights.sum(axis=1)
        ratios = weights / np.where(multiples > 0, multiples, 1.0)[:, None]
        numbers = np.unique(ratios.round(9), axis=0, return_inverse=True)[1].ravel()
        for number in range(numbers.max() + 1):
            outputs = np.flatnonzero(numbers == number)
            yield self._group(function, outputs, ratios[outputs[0]], multiples[outputs])

    def _group(
        self, function: Expansion, outputs: Indices | slice, weights: Floats, multiples: Floats
    ) -> OutputGroup:
        noise, size = self.variances[outputs, -1], self.design.shape[1]
        of_kernels = weights[: len(function.weights)]
        require_memory(8.0 * N_MATRICES * size**2, "return_std", "Fit on fewer rows.")

        def covariance(multiple: float = 1.0) -> Floats:
            gram = multiple * self._gram(function, of_kernels)
            if self.groups is not None:
                gram[self.groups == self.groups[:, None]] += multiple * weights[-1]
            return mixed_matrix(gram, self.mixing)

        if len(multiples) == 1:
            try:
                root = self.ready_root.pop()
            except IndexError:
                whole = partial(covariance, multiples[0])
                root = invert_triangular(jittered_cholesky(whole, np.full(size, noise[0])))
            directions, gains = np.ascontiguousarray(root.T), np.ones((1, size))
            del root
        else:
            values, directions = Spectrum.of(covariance(), self.design[:0])
            gains = 1 / (multiples[:, None] * values + noise[:, None])
        design = inner_products(self.design, directions)
        along = gains[:, None] * design
        effects = np.linalg.inv(along @ design.T + np.diag(self.effect_precisions))
        reweighted = function.with_weights(of_kernels, on_support(directions, self.mixing))
        return OutputGroup(outputs, reweighted, multiples, gains, along, np.asarray(effects, float))

    def _gram(self, function: Expansion, weights: Floats) -> Floats:
        """Return the sum of the kernels under `weights`, among the support rows."""
        if not weights.any():
            return np.zeros((len(function.support),) * 2)
        if isinstance(function, RowExpansion):
            reweighted = function.with_weights(weights, function.coef)
            return reweighted.compiled.matrix(function.support_rows)
        assert self.grams is not None
        if len(self.variances) == 1:
            return self.grams[0]
        return np.einsum("j,jik->ik", weights[function.weights != 0], self.grams)

    def _diagonal(self, function: Expansion, rows: Any) -> Floats:
        """Return the learned kernel's k(x, x) for each row, or one number if it is constant."""
        if isinstance(function, RowExpansion):
            return function.kernel.terms.weighted_diagonal(function.kernel.weights, rows)
        kept = function.weights != 0
        if np.isnan(self.diagonals[kept]).any():
            raise ValueError(NO_DIAGONAL)
        return function.weights[kept] @ self.diagonals[kept]


def in_batches(
    function: Expansion, rows: Any, n_entries: int, memory_limit: float | None
) -> Iterator[tuple[slice, Any]]:
    """Yield spans of a function's new rows, each of which takes `n_entries`, and those rows."""
    step = max(int(min(BATCH_ENTRIES, (memory_limit or np.inf) / 32) // n_entries), 1)
    if isinstance(function, RowExpansion):
        return ((batch, rows[batch]) for batch in spans(len(rows), step))
    return ((batch, [K[batch] for K in rows]) for batch in spans(len(rows[0]), step))


def variances_of_missing(function: RowExpansion, rows: Rows, memory_limit: float | None) -> Floats:
    """Return the variance that missing cells add to each output, in shape (n_rows, n_outputs).

    It is the mean squared change in the function when random support rows donate the missing
    values. The donors are not matched to the row's other cells, so it errs on the wide side.
    """
    result = np.zeros((len(rows), function.coef.shape[-2]))
    lacking = np.flatnonzero(incomplete_rows(rows, function.columns))
    for batch in spans(len(lacking), max(BATCH_ENTRIES // (N_DONORS * rows.shape[1]), 1)):
        donors = np.random.RandomState(0).permutation(len(function.support))[:N_DONORS]
        joined, count = join_rows(rows[lacking[batch]], function.support_rows[donors]), len(donors)
        own = np.arange(len(joined) - count)
        # Each row is its own first donor, which leaves it as it is.
        givers = np.append(own, np.repeat(len(own) + np.arange(count), len(own)))
        filled = _filled(joined[np.tile(own, count + 1)], joined[givers])
        values = function.evaluate(filled, memory_limit).reshape(count + 1, len(own), -1)
        result[lacking[batch]] = np.square(values[1:] - values[0]).mean(axis=0)
    return result


def _filled(rows: Rows, donors: Rows) -> Rows:
    """Return the rows with each missing cell taken from the same row of the `donors`."""
    numbers, given = numbers_of(rows), numbers_of(donors)
    if is_sparse(rows):
        given = np.ravel(given[numbers.tocoo().row, numbers.indices])
    values = np.where(np.isnan(stored_values(rows)), given, stored_values(rows))
    objects = {
        k: np.where(np.isnan(numbers[:, k]), objects_of(donors)[k], column)
        for k, column in objects_of(rows).items()
    }
    return as_rows(with_values(rows, values), objects, is_flat(rows))
