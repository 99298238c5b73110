"""How kernels are brought to a common size: fitted once, and applied by all that evaluate them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mklearn.common.arrays import Floats

NORMALIZATIONS = ("mean_diagonal", "unit_trace", "variance", "cosine", None)

# A variance below this share of the mean diagonal is rounding: the kernel is constant.
CONSTANT = 1e-12


@dataclass(frozen=True)
class Normalization:
    """Kernel j counts as scales[j] · r(x) · k_j(x, z) · r(z).

    The row factor r(x) is 1 / sqrt(k_j(x, x)) under the rule "cosine", and otherwise 1. The scales
    are learned on the weighted training rows, and are None until then.
    """

    rule: str | None = None
    scales: Floats | None = None

    @property
    def has_row_factors(self) -> bool:
        return self.rule == "cosine"

    def without_scales(self) -> "Normalization":
        """Return the rule that has the same row factors, and whose scales are all 1."""
        return Normalization(self.rule if self.has_row_factors else None)

    def scaled(self, weights: Floats) -> Floats:
        """Return kernel weights times the scales: the factors on the kernels' own values."""
        assert self.scales is not None, "The normalisation is not fitted."
        return weights * self.scales

    def row_factors(self, diagonal: Floats) -> Floats | None:
        """Return r(x) from k(x, x), with 0 for the zero vector; None if it is always 1."""
        return inverse_roots(diagonal) if self.has_row_factors else None

    def diagonal(self, diagonal: Floats) -> Floats:
        """Return r(x) · k(x, x) · r(x)."""
        return (diagonal > 1e-300).astype(np.float64) if self.has_row_factors else diagonal

    def fit(
        self, mean_diagonals: Floats, mean_entries: Callable[[], Floats], total_weight: float
    ) -> "Normalization":
        """Return this rule with its scales. A kernel that is all zero gets the scale 1."""
        sizes = mean_diagonals
        if self.rule in (None, "cosine"):
            sizes = np.ones(len(sizes))
        elif self.rule == "unit_trace":
            sizes = sizes * total_weight
        elif self.rule == "variance":
            variances = sizes - mean_entries()
            sizes = np.where(variances > CONSTANT * sizes, variances, sizes)
        return replace(self, scales=1 / np.where(sizes > 1e-300, sizes, 1.0))


def inverse_roots(diagonal: Floats) -> Floats:
    """Return 1 / sqrt(k(x, x)), with 0 for the zero vector."""
    positive = diagonal > 1e-300
    return positive / np.sqrt(np.where(positive, diagonal, 1.0))


UNNORMALIZED = Normalization()
