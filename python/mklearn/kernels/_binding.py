"""Tying kernels to a training set: their positions, measured widths, views and names."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn._typing import Floats
from mklearn.kernels._base import Kernel
from mklearn.kernels._columns import column_names, columns_key, describe_columns, take_columns
from mklearn.kernels._formulas import ProfileKernel


def bind_kernels(
    kernels: Sequence[Kernel],
    table: Any,
    X: Floats,
    weights: Floats,
    random_state: np.random.RandomState,
) -> list[Kernel]:
    """Return `kernels` with integer columns, numeric parameters, a view and a distinct name.

    `table` is the user's own X, for its column names; `X` holds the rows with positive `weights`.
    """
    names = column_names(table)
    kernels = [kernel._resolve(table, X.shape[1]) for kernel in kernels]
    resolved: dict[Hashable, tuple[int, ...]] = {}
    sharing: dict[tuple[int, ...], list[int]] = {}
    for j, kernel in enumerate(kernels):
        key = columns_key(kernel.columns)
        if key not in resolved:
            resolved[key] = kernel._positions(table, X.shape[1])
        sharing.setdefault(resolved[key], []).append(j)

    bound = list(kernels)
    default_views: dict[tuple[int, ...], str] = {}
    seen_views = Counter(kernel.view for kernel in kernels if kernel.view is not None)
    for positions, members in sharing.items():
        column_set = tuple(sorted(positions))
        if column_set not in default_views:
            default_views[column_set] = describe_columns(column_set, X.shape[1], names)
            if any(kernels[j].view is None for j in members):
                default_views[column_set] = _numbered(default_views[column_set], seen_views)
        own_columns = take_columns(X, positions)
        memo: dict[str, float] = {}
        for j in members:
            kernel = kernels[j]
            view = default_views[column_set] if kernel.view is None else kernel.view
            name = kernel.name or f"{kernel._formula()} on {view}"
            placed = kernel._replace(columns=positions, view=view, name=name)
            bound[j] = placed._measure(own_columns, weights, random_state, memo)

    seen_names: Counter[Hashable] = Counter()
    for j, kernel in enumerate(bound):
        name = _numbered(str(kernel.name), seen_names)
        if name != kernel.name:
            bound[j] = kernel._replace(name=name)
    return bound


def names_and_views(kernels: Sequence[Kernel]) -> tuple[NDArray[Any], NDArray[Any]]:
    names = np.array([kernel.name for kernel in kernels], dtype=object)
    return names, np.fromiter((kernel.view for kernel in kernels), dtype=object)


def _numbered(label: str, seen: Counter[Hashable]) -> str:
    seen[label] += 1
    return label if seen[label] == 1 else f"{label} ({seen[label]})"


def group_by_matrix(kernels: Sequence[Kernel], chosen: Iterable[int]) -> list[list[int]]:
    """Group the `chosen` ones of bound kernels by the matrix that they are computed from."""
    groups: dict[Hashable, list[int]] = {}
    for j in chosen:
        kernel = kernels[j]
        key = (kernel.columns, kernel._takes_distances) if isinstance(kernel, ProfileKernel) else j
        groups.setdefault(key, []).append(j)
    return list(groups.values())
