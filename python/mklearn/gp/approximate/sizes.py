"""How large the parts of an approximate fit are. No size depends on the threads or the workers."""

import math
from typing import NamedTuple

from mklearn.common.memory import Budget

MOST_EXACT = 10_000  # rows, if the choice is automatic and the kernels' rank is high
POOL = 2**15  # rows that the client holds
# Up to `MOST_EXACT` rows all three sizes are the largest, so the fit is all but exact where the
# choice switches. Then they fall, as the rows come close enough for the experts to take over.
LARGEST, FALL, SMOOTH_FALL = 2000, 0.75, 0.25  # the powers of the rows by which they do
LEAST_RANK, LEAST_EXPERT, LEAST_SAMPLE = 300, 500, 800
SPARE_RANK = 150  # inducing points beyond those that the columns' own effects need
# From so many rows the sample grows again, by the power that keeps it a tenth of the time.
GROWS_FROM, GROWTH = 250_000, 0.4
SMALLEST = 100  # The least of those three sizes, however tight the memory.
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
        cls, n_rows: int, n_effects: int | None, n_covariances: int, memory_limit: float | None
    ) -> "Sizes":
        """Return the sizes for `n_rows` rows within a memory limit.

        `n_effects` is the dimension of the single columns' effects, or None if kernels are given.
        The sample and the Nyström part are factorised `n_covariances` times.
        """
        size = int(LARGEST * min(MOST_EXACT / n_rows, 1) ** FALL)
        largest = int(LARGEST / n_covariances ** (1 / 3))
        rank = min(max(size, LEAST_RANK, SPARE_RANK + (n_effects or 0)), largest)
        sample = max(size, rank, int(LEAST_SAMPLE * max(n_rows / GROWS_FROM, 1) ** GROWTH))
        sample = largest if n_effects is None else min(sample, LARGEST)
        smooth_rank = max(int(largest * min(MOST_EXACT / n_rows, 1) ** SMOOTH_FALL), rank)
        limit = room_within(memory_limit)
        most = math.sqrt(limit / (SHARED_MATRICES + OWN_MATRICES))
        most_rank = max(int(most / math.sqrt(n_covariances)), 1)
        rank, smooth_rank = min(rank, most_rank), min(smooth_rank, most_rank)
        expert = min(max(size, LEAST_EXPERT), int(most))
        entries = max(n_covariances * smooth_rank**2, expert**2)
        threads = int((limit / entries - SHARED_MATRICES) / OWN_MATRICES)
        return cls(sample, rank, smooth_rank, expert, max(threads, 1))


def room_within(memory_limit: float | None) -> float:
    """Return how many numbers the matrices may hold, or refuse if the smallest would not fit."""
    budget = Budget.within(memory_limit)
    budget.require(8 * (SHARED_MATRICES + OWN_MATRICES) * SMALLEST**2)
    return budget.limit / 8


def batch_rows(n_rows: int, n_columns: int) -> int:
    """Return the number of rows in each batch but the last."""
    most = min(n_rows // N_BATCHES + 1, MOST_BATCH, BATCH_ENTRIES // n_columns)
    return max(most, LEAST_BATCH)
