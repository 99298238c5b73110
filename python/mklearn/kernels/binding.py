"""Tying kernels to a training set.

A kernel is *resolved* once it has column positions, a view and a name. It is *bound* once its
widths are measured too.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats
from mklearn.common.messages import name_some, warn
from mklearn.inputs.columns import Header, columns_key
from mklearn.inputs.statistics import column_moments
from mklearn.inputs.table import Objects, Rows, take_columns
from mklearn.kernels.base import Kernel, Sample, check_size
from mklearn.kernels.formulas import InnerProductKernel
from mklearn.kernels.requests import leaves_of
from mklearn.kernels.supplied import as_kernel, with_matched_matrices

# Columns count as far from centred when their variance is below this share of their mean square.
CENTRED_SHARE = 0.02
CENTRED_SHARE_FOR_VARIANCE = 1e-9  # That normalisation copes until the digits run out.
LEAST_ROWS = 20  # Fewer can look uncentred by chance.


def read_kernels(kernels: Any) -> list[Kernel]:
    """Return an estimator's argument `kernels` as a list, with any functions wrapped."""
    if callable(kernels):
        kernels = [kernels]
    if isinstance(kernels, str | dict) or not isinstance(kernels, Iterable):
        raise ValueError(
            'kernels must be a list of kernels or callables, "precomputed" or None; got '
            f"{kernels!r}." + " For views, write views=." * isinstance(kernels, dict)
        )
    read = [as_kernel(kernel) for kernel in kernels]
    for kernel in read:
        if kernel.reads is None:  # A learned kernel can have grown over many fits.
            check_size(kernel)
    return read


def resolve_kernels(kernels: Sequence[Kernel], header: Header) -> list[Kernel]:
    """Return `kernels` with integer columns, a view and a distinct name."""
    kernels = [kernel._resolve(header) for kernel in kernels]
    positions_of: dict[Hashable, tuple[int, ...]] = {}
    resolved, seen_names = [], Counter[Hashable]()
    seen_views = Counter(kernel.view for kernel in kernels if kernel.view is not None)
    # The same columns in any order share a view, and many kernels share each order.
    view_of_set = cache(lambda column_set: _numbered(header.describe(column_set), seen_views))
    default_view = cache(lambda positions: view_of_set(tuple(sorted(positions))))
    for kernel in kernels:
        if (key := columns_key(kernel.columns)) not in positions_of:
            positions_of[key] = kernel._positions(header)
        positions = positions_of[key]
        view = default_view(positions) if kernel.view is None else kernel.view
        name = _numbered(kernel.name or f"{kernel.formula()} on {view}", seen_names)
        resolved.append(kernel.with_changes(columns=positions, view=view, name=name))
    return with_matched_matrices(resolved)


def measure_kernels(
    resolved: Sequence[Kernel], X: Rows, weights: Floats, random_state: np.random.RandomState
) -> list[Kernel]:
    """Return kernels with numbers for their parameters, from the rows X that have `weights`."""
    sharing: dict[tuple[int, ...], list[int]] = {}
    for j, kernel in enumerate(resolved):
        sharing.setdefault(kernel.columns, []).append(j)
    bound = list(resolved)
    for positions, members in sharing.items():
        check_deadline()
        sample = Sample(take_columns(X, positions), weights, random_state, {})
        for j in members:
            bound[j] = resolved[j]._measure(sample)
    return bound


def names_and_views(kernels: Sequence[Kernel]) -> tuple[Objects, Objects]:
    """Return `kernel_names_` and `kernel_views_`."""
    names = np.array([kernel.name for kernel in kernels], dtype=object)
    return names, np.fromiter((kernel.view for kernel in kernels), dtype=object)


def _numbered(label: str, seen: Counter[Hashable]) -> str:
    count = seen[label] = seen.get(label, 0) + 1
    return label if count == 1 else f"{label} ({count})"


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
