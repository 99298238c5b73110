"""Warnings about bound kernels that can be computed, but will not do what the user meant."""

from collections.abc import Sequence

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.messages import name_some, warn
from mklearn.inputs.moments import column_moments
from mklearn.inputs.table import Rows, take_columns
from mklearn.kernels.base import Kernel
from mklearn.kernels.formulas import InnerProductKernel
from mklearn.kernels.requests import leaves_of

# Columns count as far from centred when their variance is below this share of their mean square.
CENTRED_SHARE = 0.02
CENTRED_SHARE_FOR_VARIANCE = 1e-9  # That normalisation copes until the digits run out.
LEAST_ROWS = 20  # Fewer can look uncentred by chance.


def warn_of_indefinite(kernels: Sequence[Kernel]) -> None:
    """Name kernels that have proved not to be positive semidefinite, if there are any."""
    if kernels:
        warn(
            f"Kernel {name_some([str(kernel.name) for kernel in kernels])} is not positive "
            "semidefinite, so the fit has no certificate, and any duality_gap_ is NaN. Set its "
            "negative eigenvalues to zero or add a constant to its diagonal."
        )


def find_uncentred(kernels: Sequence[Kernel], X: Rows, row_weights: Floats) -> dict[str, float]:
    """Name the linear and polynomial kernels that their columns' means make nearly constant.

    Each comes with the share of its columns' mean square that is variance.
    """
    suspects = [kernel for kernel in leaves_of(kernels) if isinstance(kernel, InnerProductKernel)]
    if not suspects or len(X) < LEAST_ROWS:
        return {}
    means, variances, *_ = column_moments(X, row_weights)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = np.array([variances, variances + means**2])
    if not (moments[0] < CENTRED_SHARE * moments[1]).any():
        return {}
    shares = {}
    for columns in {kernel.columns for kernel in suspects}:
        variance, mean_square = take_columns(moments, columns).sum(axis=1)
        if 0 < variance < CENTRED_SHARE * mean_square:
            shares[columns] = float(variance / mean_square)
    return {str(k.name): shares[k.columns] for k in suspects if k.columns in shares}


def warn_of_uncentred(shares: dict[str, float], normalize: str | None) -> None:
    """Warn of those kernels from `find_uncentred` that the normalisation does not cope with."""
    least = CENTRED_SHARE_FOR_VARIANCE if normalize == "variance" else CENTRED_SHARE
    if names := [name for name, share in shares.items() if share < least]:
        warn(
            f"Kernel {name_some(names)} is nearly constant, because its columns are far from "
            "centred. Standardise them, for example with mklearn.kernels.Standardized."
        )
