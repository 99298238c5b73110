"""The importances, relevances and variance shares of a whole approximate model.

They are measured on probes: a few random rows, predicted by a version of the model whose
coefficients were fitted without them.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.tiling import spans
from mklearn.fitting.approximate.points import Points
from mklearn.fitting.approximate.sample import MOST_PROBED
from mklearn.fitting.evidence.importances import columns_of_views
from mklearn.fitting.methods.evidence import roles_of
from mklearn.fitting.training_set import TrainingSet
from mklearn.inputs.table import join_rows, with_columns
from mklearn.model.approximate.function import ApproximateExpansion
from mklearn.resampling.held_out import HeldOut, add_up, centred, credits_of, shares_of

LEAST_PROBES, MOST_PROBES, MOST_SHARE = 200, 2000, 0.25  # the share is of the pool's distinct rows
N_PREDICTIONS, ROWS_FOR_EACH = 12_000, 16  # in all; or one for so many training rows, if more
MOST_ENTRIES = 2**23  # of X, in one call


class Attribution(NamedTuple):
    importances: dict[Hashable, float]
    relevances: Floats | None  # unless the columns are too many
    shares: Floats  # of the variance: each kept kernel's, and then the noise's


def count_probes(training: TrainingSet, n_rows: int, n_distinct: int) -> int:
    """Return how many rows to probe. Given kernels need none, and get one as a placeholder."""
    if not roles_of(training).joint:
        return 1
    wanted = max(N_PREDICTIONS, n_rows // ROWS_FOR_EACH) // len(_column_sets(training)[2])
    return min(max(wanted, LEAST_PROBES), MOST_PROBES, int(MOST_SHARE * n_distinct) + 1)


def attribute(function: ApproximateExpansion, probes: Points, training: TrainingSet) -> Attribution:
    """Credit each view and column with what the function loses when its values are missing.

    `function` must have been fitted without the `probes`.
    """
    (views, columns, sets), weights = _column_sets(training), probes.weights
    terms = function.evaluate_apart(probes.rows, None) / function.units
    whole, y = terms.sum(axis=1), centred(probes.residuals.T, weights).T
    blanked = zip(sets, _outputs_without(function, probes, sets), strict=True)
    changes = {read: whole - outputs for read, outputs in blanked}

    view_of, by_view = np.arange(len(views)), np.array([changes[read].T for read in views.values()])
    draws = np.arange(len(probes))
    held_out = HeldOut(weights, draws, whole.T, y.T, [(view_of, by_view)])
    sums = add_up([held_out], view_of, len(training.rows))
    importances = shares_of(views, credits_of(sums, view_of, np.zeros(len(views))))

    relevances = np.zeros(training.schema.n_columns)
    relevances[columns] = [_sum_of_squares(changes[frozenset([k])], weights) for k in columns]
    covariances = np.einsum("i,ijc,ic->j", weights, terms, y)
    parts = np.maximum(np.append(covariances, _sum_of_squares(y, weights) - covariances.sum()), 0.0)
    parts[-1] += not parts.any()
    relevances /= relevances.sum() or 1.0
    return Attribution(importances, relevances if columns else None, parts / parts.sum())


def _sum_of_squares(values: Floats, weights: Floats) -> float:
    return float((np.square(centred(values.T, weights)) * weights).sum())


def _column_sets(
    training: TrainingSet,
) -> tuple[dict[Hashable, frozenset[int]], list[int], list[frozenset[int]]]:
    """Return each view's columns, the columns that are probed singly, and all distinct sets."""
    views = columns_of_views(training, roles_of(training).joint)[0]
    frozen = {view: frozenset(read) for view, read in views.items()}
    columns = sorted({k for kernel in training.resolved for k in kernel.columns})
    columns *= len(columns) <= MOST_PROBED
    return (
        frozen,
        columns,
        list(dict.fromkeys([*frozen.values(), *(frozenset([k]) for k in columns)])),
    )


def _outputs_without(
    function: ApproximateExpansion, probes: Points, sets: Sequence[Collection[int]]
) -> Iterator[Floats]:
    """Yield the standardised outputs on the probes, with each set of columns blanked in turn."""
    rows, blank = probes.rows, np.full(len(probes), np.nan)
    for some in spans(len(sets), max(MOST_ENTRIES // (len(rows) * rows.shape[1]), 1)):
        altered = [with_columns(rows, dict.fromkeys(columns, blank)) for columns in sets[some]]
        outputs = function.evaluate(join_rows(*altered), None) / function.units
        yield from np.split(outputs, len(altered))
