"""The posterior of an approximate fit: a Nyström part, random effects, and local experts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mklearn.common.arrays import Floats, Indices, tile_side
from mklearn.common.linalg import whitened_squares, whitener
from mklearn.common.threads import one_blas_thread
from mklearn.gp.approximate.experts import Expert, LocalExperts
from mklearn.gp.approximate.random_effects import RandomEffect
from mklearn.inputs.table import Rows
from mklearn.kernels.compiled_sum import CompiledSum
from mklearn.model.expansion import Expansion, RowExpansion


@dataclass(frozen=True)
class ApproximateExpansion(RowExpansion):
    """The posterior mean, as the sum of the three parts.

    The inherited support rows and coefficients are the Nyström part's alone. The fields that start
    with `in_` say which of the kept kernels belong to each part.
    """

    in_nystrom: Indices
    random_effects: list[RandomEffect]
    in_random_effects: Indices  # one position for each
    experts: LocalExperts | None
    in_experts: Indices
    units: Floats  # of each output, for the random effects and the experts

    @property
    def shared_coef(self) -> None:
        return None  # The Nyström part's coefficients alone would not give the predictions.

    @cached_property
    def compiled(self) -> CompiledSum:
        return CompiledSum(self.kernel.only(self.in_nystrom.tolist()), self.prepared)

    def _sum(self, rows: Rows, memory_limit: float | None) -> Floats:
        with one_blas_thread():
            rest = sum(own.effects[own.codes(rows)] for own in self.random_effects)
            if experts := self.experts:
                rest += experts.gain * experts.blended(Expert.means, rows, self.units.shape)
            return self.compiled.expand(rows, self.coef, memory_limit) + rest * self.units

    def _terms(self, rows: Rows, memory_limit: float | None) -> Floats:
        terms = np.zeros((len(rows), len(self.kernel.kernels), len(self.units)))
        for own, place in zip(self.random_effects, self.in_random_effects, strict=True):
            terms[:, place] = own.effects[own.codes(rows)]
        if experts := self.experts:
            shape = (len(self.in_experts), len(self.units))
            terms[:, self.in_experts] = experts.gain * experts.blended(Expert.terms, rows, shape)
        terms *= self.units
        kernel, side = self.compiled.kernel, tile_side(memory_limit)
        terms[:, self.in_nystrom] += kernel.terms.expand_apart(
            kernel.weights, rows, self.prepared, self.coef, side
        )
        return terms


@dataclass(frozen=True)
class ApproximatePosterior:
    """What predictive variances need, beyond the `ApproximateExpansion`.

    The experts give the variance of what the other parts leave, noise included. It grows by the
    row's leverage on those, and is scaled to match the errors on rows left out. Far from all the
    inducing points, the prior variance that they cannot express is added.
    """

    offsets: Floats  # The Nyström basis is the kernel at each inducing point less these.
    from_terms: Floats  # [1, a row's covariate terms] to the design
    factor: Floats  # of the normal equations: its upper triangle, row by row
    usual_gap: float  # the most that the inducing points leave of a training row's prior variance
    spreads: Floats  # for each target: turns a variance of the experts into the units of y
    new_noise: float  # of a row with precision 1, in the experts' units

    def variances_at(
        self, function: Expansion, rows: Rows, design: Floats, memory_limit: float | None
    ) -> Floats:
        """Return the function's variances, of shape (n_rows, n_outputs)."""
        assert isinstance(function, ApproximateExpansion)
        compiled, leverages = function.compiled, np.zeros(len(rows))
        gaps = compiled.kernel.terms.weighted_diagonal(compiled.kernel.weights, rows)
        with one_blas_thread():
            if not self._factors:
                square = np.zeros((len(self.offsets) + design.shape[1],) * 2)
                square[np.triu_indices_from(square)] = self.factor
                self._factors.extend([square, whitener(compiled.matrix(function.support_rows))])
            for span, values in compiled.strips(rows):
                basis = np.hstack([values - self.offsets, design[span]])
                leverages[span] = whitened_squares(self._factors[0], basis)
                gaps[span] -= whitened_squares(self._factors[1], values)
            left = np.full(len(rows), self.new_noise)
            if function.experts:
                left += function.experts.blended(Expert.variances, rows, ())
        for own in function.random_effects:
            left *= 1 + own.variances[own.codes(rows)]
        variances = np.outer(left * (1 + leverages) - self.new_noise, self.spreads)
        gaps = np.maximum(gaps - self.usual_gap, 0.0) / np.square(function.units).mean()
        return variances + np.outer(gaps, function.units**2)

    @cached_property
    def _factors(self) -> list[Floats]:
        """A cache for the factors of the normal equations and of the inducing points' kernel."""
        return []
