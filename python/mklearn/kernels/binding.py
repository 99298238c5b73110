"""Tying kernels to a training set.

A kernel is *resolved* once it has column positions, a view and a name. It is *bound* once its
widths are measured too.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats
from mklearn.inputs.columns import Header, columns_key
from mklearn.inputs.table import Objects, Rows, take_columns
from mklearn.kernels.base import Kernel, Memo, check_size
from mklearn.kernels.supplied import as_kernel, with_matched_matrices


def read_kernels(kernels: Any) -> list[Kernel]:
    """Return an estimator's argument `kernels` as a list, with any functions wrapped."""
    if callable(kernels):
        kernels = [kernels]
    if isinstance(kernels, str | dict) or not isinstance(kernels, Iterable):
        raise ValueError(
            'kernels must be a list of kernels or callables, "precomputed" or None; got '
            f"{kernels!r}."
        )
    read = [as_kernel(kernel) for kernel in kernels]
    if not read:
        raise ValueError("kernels is empty. Give at least one kernel, or None for the default set.")
    for kernel in read:
        if kernel.reads is None:  # A learned kernel can have grown over many fits.
            check_size(kernel)
    return read


def resolve_kernels(kernels: Sequence[Kernel], header: Header) -> list[Kernel]:
    """Return `kernels` with integer columns, a view and a distinct name."""
    kernels = [kernel._resolve(header) for kernel in kernels]
    positions_of: dict[Hashable, tuple[int, ...]] = {}
    sharing: dict[tuple[int, ...], list[int]] = {}
    for j, kernel in enumerate(kernels):
        key = columns_key(kernel.columns)
        if key not in positions_of:
            positions_of[key] = kernel._positions(header)
        sharing.setdefault(positions_of[key], []).append(j)

    places: dict[int, tuple[tuple[int, ...], Hashable]] = {}
    default_views: dict[tuple[int, ...], str] = {}
    seen_views = Counter(kernel.view for kernel in kernels if kernel.view is not None)
    for positions, members in sharing.items():
        column_set = tuple(sorted(positions))
        if column_set not in default_views:
            default_views[column_set] = header.describe(column_set)
            if any(kernels[j].view is None for j in members):
                default_views[column_set] = _numbered(default_views[column_set], seen_views)
        default = default_views[column_set]
        for j in members:
            places[j] = positions, default if kernels[j].view is None else kernels[j].view

    resolved = []
    seen_names: Counter[Hashable] = Counter()
    for j, kernel in enumerate(kernels):
        positions, view = places[j]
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
        features = take_columns(X, positions)
        memo: Memo = {}
        for j in members:
            bound[j] = resolved[j]._measure(features, weights, random_state, memo)
    return bound


def names_and_views(kernels: Sequence[Kernel]) -> tuple[Objects, Objects]:
    """Return `kernel_names_` and `kernel_views_`."""
    names = np.array([kernel.name for kernel in kernels], dtype=object)
    return names, np.fromiter((kernel.view for kernel in kernels), dtype=object)


def _numbered(label: str, seen: Counter[Hashable]) -> str:
    count = seen[label] = seen.get(label, 0) + 1
    return label if count == 1 else f"{label} ({count})"
