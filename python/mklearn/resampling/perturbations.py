"""A column's effect on a function: the change when the column takes its value from another row.

Relevances, the importances of views that share a kernel, and `feature_importances` all use it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mklcore.linalg import inner_products
from mklcore.threads import call_each
from mklearn.common.arrays import Floats, Indices, group_places, spans
from mklearn.inputs.table import (
    Rows,
    join_rows,
    numbers_of,
    stored_like,
    take_columns,
    with_columns_from,
)
from mklearn.kernels import Chi2, Intersection, Kernel, KernelSum, Laplacian, Standardized
from mklearn.kernels.evaluation import geometry_between, group_by_geometry
from mklearn.kernels.formulas import EuclideanKernel
from mklearn.kernels.masked import present_rows, unmasked
from mklearn.kernels.profile import add_kernels
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.vote import Vote

LEAST_ROWS = 40  # however many the columns
MOST_ENTRIES = 2**21  # of X, in one evaluation
# The geometries of these are sums over the features.
ADDITIVE_GEOMETRY = (EuclideanKernel, Laplacian, Chi2, Intersection)

ColumnSets = Sequence[Collection[int]]
# The positions of some sets, and what returns part of their changes.
Job = tuple[list[int], Callable[[], Floats]]


def count_rows(affordable: float, most: int) -> int:
    """Return how many rows to perturb."""
    return int(min(max(affordable, LEAST_ROWS), most))


def changes(
    function: Expansion | Vote,
    X: Rows,
    column_sets: ColumnSets,
    report: Callable[[float], object] = lambda share: None,
) -> Floats:
    """Return how the outputs change when each set of columns takes the next row's values.

    The rows should be in random order. The shape is (n_sets, n_rows, n_outputs). `report` is told
    what share of the work is done.
    """
    donors = with_columns_from(X, X[np.roll(np.arange(len(X)), -1)], range(X.shape[1]))
    jobs = list(_jobs(function, X, donors, column_sets))
    result = np.zeros((len(column_sets), len(X), function.evaluate(X[:1], None).shape[1]))
    for batch in spans(len(jobs), 64):
        found = call_each(lambda job: job[1](), jobs[batch])
        for (places, _), change in zip(jobs[batch], found, strict=True):
            result[places] += change
        report(min(batch.stop / len(jobs), 1.0))
    return result


def column_variances(
    function: Expansion | Vote,
    X: Rows,
    columns: Sequence[int],
    report: Callable[[float], object] = lambda share: None,
) -> Floats:
    """Return the variance of each single column's `changes`, added over the outputs."""
    return changes(function, X, [{k} for k in columns], report).var(axis=1).sum(axis=1)


def is_plain_sum(function: Expansion | Vote) -> bool:
    """Say whether a function is a sum of kernels that share their coefficients."""
    if type(function) is not RowExpansion or type(function.kernel) is not KernelSum:
        return False
    return function.factors is None and function.coef.ndim == 2


def is_sum_over_features(whole: KernelSum, term: Kernel) -> bool:
    """Say whether a term's distances or products can be updated for one column at a time."""
    formula = term.profiled and term.profiled.formula_kernel
    return isinstance(formula, ADDITIVE_GEOMETRY) and not whole.cosine


def only_terms(function: RowExpansion, terms: Sequence[int]) -> RowExpansion:
    """Return the part of a plain sum that some of its kept kernels make."""
    return replace(function, kernel=function.kernel.only(terms))


def _jobs(function: Expansion | Vote, X: Rows, donors: Rows, sets: ColumnSets) -> Iterator[Job]:
    if not (isinstance(function, RowExpansion) and is_plain_sum(function)):
        yield from _by_evaluation(function, X, donors, sets, list(range(len(sets))))
        return
    kernels = function.kernel.kernels
    for group in group_by_geometry(kernels, range(len(kernels))):
        part = only_terms(function, group)
        read = set(part.columns.tolist())
        if not (places := [k for k, columns in enumerate(sets) if not read.isdisjoint(columns)]):
            continue
        if is_sum_over_features(function.kernel, kernels[group[0]]):
            yield from _by_geometry(part, X, donors, sets, places)
        else:
            yield from _by_evaluation(part, X, donors, sets, places)


def _by_evaluation(
    function: Expansion | Vote, X: Rows, donors: Rows, sets: ColumnSets, places: list[int]
) -> Iterator[Job]:
    """Find the changes of any function, by evaluating it again with each set replaced."""
    before = function.evaluate(X, None)

    def change(some: list[int]) -> Floats:
        altered = join_rows(*(with_columns_from(X, donors, sets[k]) for k in some))
        return function.evaluate(altered, None).reshape(len(some), *before.shape) - before

    for batch in spans(len(places), max(MOST_ENTRIES // (len(X) * X.shape[1]), 1)):
        yield places[batch], partial(change, places[batch])


def _by_geometry(
    function: RowExpansion, X: Rows, donors: Rows, sets: ColumnSets, places: list[int]
) -> Iterator[Job]:
    """Find the changes of kernels whose shared distances or products are sums over features.

    Only one set's part of those sums is computed again, and only in the rows that change.
    """
    kernels, weights, Y = function.kernel.kernels, function.kernel.weights, function.support_rows
    leaves, columns = [unmasked(kernel) for kernel in kernels], kernels[0].columns
    first, formula = leaves[0], leaves[0].formula_kernel
    tables = [take_columns(stored_like(own, Y), columns) for own in (X, donors, Y)]
    marks = [present_rows(own) | (not kernels[0].allows_missing) for own in tables]
    usable, support = np.flatnonzero(marks[0] & marks[1]), np.flatnonzero(marks[2])
    if not (len(usable) and len(support)):
        return
    features = [
        first.features(t[own]) for t, own in zip(tables, (usable, usable, support), strict=True)
    ]
    whole = geometry_between(formula, features[0], features[2])
    coef, is_encoded = function.coef.take(support, axis=1), isinstance(first, Standardized)
    old, new, fixed = (own.tocsc() if issparse(own) else own for own in map(numbers_of, features))

    def outputs(geometry: Floats) -> Floats:
        gram = np.zeros(geometry.shape)
        add_kernels(leaves, weights, geometry, gram)
        return inner_products(gram, coef)

    def change(own: Indices) -> Floats:
        shifts, result = _dense(new, own) - _dense(old, own), np.zeros((len(X), len(coef)))
        if not len(moved := np.flatnonzero(shifts.any(axis=1))):
            return result
        own, shifts = first.spread_changes(own, shifts) if is_encoded else (own, shifts)
        left, right = _dense(old, own)[moved], _dense(fixed, own)
        geometry = geometry_between(formula, left + shifts[moved], right)
        geometry -= geometry_between(formula, left, right)
        geometry += whole if len(moved) == len(whole) else whole[moved]
        if formula.has_unit_diagonal:
            np.maximum(geometry, 0.0, out=geometry)
        result[usable[moved]] = outputs(geometry) - before[moved]
        return result

    before = outputs(whole)
    by_column = group_places(
        np.array(columns)[first.feature_columns if is_encoded else slice(None)]
    )
    for k in places:
        own = np.concatenate([by_column[column] for column in sets[k] if column in by_column])
        yield [k], partial(change, own)


def _dense(features: Any, places: Indices) -> Floats:
    block = features[:, places]
    return np.ascontiguousarray(block.toarray() if issparse(block) else block)
