"""How large the parts of an approximate fit are. No size depends on the threads or the workers."""

import math
from typing import NamedTuple

import numpy as np

from mklearn.common.memory import Budget
from mklearn.fitting.training_set import TrainingSet
from mklearn.gp.default_kernel.structure import Structure
from mklearn.gp.response import Response
from mklearn.inputs.digest import row_hashes
from mklearn.inputs.kinds import Kind

# Rows, if the choice is automatic and the kernels' rank is high; and on a narrow table, where the
# experts find near neighbours, and so the approximation is as accurate.
MOST_EXACT, MOST_EXACT_IF_NARROW = 10_000, 3500
MOST_NARROW, MOST_COPIES = 64, 0.02  # columns; and the share of the rows
POOL = 2**15  # rows that the client holds
# Up to `MOST_EXACT` rows the rank and the experts are the largest, so the fit is all but exact at
# the switch. Then they fall, as the rows come close enough for the experts to take over.
LARGEST, FALL, SMOOTH_FALL = 2000, 0.75, 0.25  # the powers of the rows by which they do
LEAST_RANK, LEAST_EXPERT, LARGEST_IF_NARROW = 300, 500, 600
SPARE_RANK = 150  # inducing points beyond those that the columns' own effects need
SMALLEST = 100  # The least of the sizes, however tight the memory.
# Matrices as large as an expert's: of the whole fit, and of each thread.
SHARED_MATRICES, OWN_MATRICES = 8, 6
LEAST_BATCH, MOST_BATCH, N_BATCHES, BATCH_ENTRIES = 1024, 2**15, 32, 2**21


class Sizes(NamedTuple):
    sample: int  # rows on which the kernel is learned
    rank: int  # the number of inducing points
    smooth_rank: int  # what it may rise to, for a kernel that gains much by that
    expert: int  # rows, of which half are its own and half its neighbours'
    threads: int  # that there is memory for

    @classmethod
    def of(
        cls,
        n_rows: int,
        n_effects: int,
        n_covariances: int,
        is_narrow: bool,
        memory_limit: float | None,
    ) -> "Sizes":
        """Return the sizes for `n_rows` rows within a memory limit.

        `n_effects` is the dimension of the single columns' effects, or 0 if kernels are given. The
        sample and the Nyström part are factorised `n_covariances` times.
        """
        size = int(LARGEST * min(MOST_EXACT / n_rows, 1) ** FALL)
        size = min(size, LARGEST_IF_NARROW) if is_narrow else size
        largest = int(LARGEST / n_covariances ** (1 / 3))
        rank = min(max(size, LEAST_RANK, SPARE_RANK + n_effects), largest)
        smooth_rank = max(int(largest * min(MOST_EXACT / n_rows, 1) ** SMOOTH_FALL), rank)
        limit = room_within(memory_limit)
        most = math.sqrt(limit / (SHARED_MATRICES + OWN_MATRICES))
        most_rank = max(int(most / math.sqrt(n_covariances)), 1)
        rank, smooth_rank = min(rank, most_rank), min(smooth_rank, most_rank)
        expert = min(max(size, LEAST_EXPERT), int(most))
        entries = max(n_covariances * smooth_rank**2, expert**2)
        threads = int((limit / entries - SHARED_MATRICES) / OWN_MATRICES)
        return cls(largest, rank, smooth_rank, expert, max(threads, 1))


def is_narrow(training: TrainingSet, response: Response) -> bool:
    """Say whether default kernels are on a few numbers and categories, and rows have no groups."""
    proposal, schema = training.proposal, training.schema
    if not (isinstance(proposal, Structure) and proposal.joint and response.groups is None):
        return False
    is_plain = not np.isin(schema.kinds, (Kind.TEXT, Kind.OBJECT)).any()
    return is_plain and len(schema.columns) <= MOST_NARROW


def is_as_accurate(training: TrainingSet, response: Response) -> bool:
    """Say whether the approximate fit would be as accurate as the exact one, and quicker.

    It has no kernel for copies of rows, which a table that has many of them gains by.
    """
    if len(training.rows) <= MOST_EXACT_IF_NARROW or not is_narrow(training, response):
        return False
    least = (1 - MOST_COPIES) * len(training.rows)
    return len(np.unique(row_hashes(training.X))) > least or training.draws.max() >= least


def room_within(memory_limit: float | None) -> float:
    """Return how many numbers the matrices may hold, or refuse if the smallest would not fit."""
    budget = Budget.within(memory_limit)
    budget.require(8 * (SHARED_MATRICES + OWN_MATRICES) * SMALLEST**2)
    return budget.limit / 8


def batch_rows(n_rows: int, n_columns: int) -> int:
    """Return the number of rows in each batch but the last."""
    most = min(n_rows // N_BATCHES + 1, MOST_BATCH, BATCH_ENTRIES // n_columns)
    return max(most, LEAST_BATCH)
