"""Solving a pair form on many rows, a chunk of them at a time.

A chunk's block of the kernel is small enough to keep, so SMO and Newton's method run on it at full
speed. The other rows' outputs are then updated by one product, which needs no stored row, is shared
well between threads, and is nearly free for factors.
"""

import itertools
import math
import time
from typing import NamedTuple

import numpy as np

from mklcore.rows import KernelRows
from mklcore.threads import call_each
from mklearn.common.arrays import Floats, Indices
from mklearn.tasks.pair_form import PairForm

MOST_WHOLE = 2048  # Up to this many rows, SMO sees them all, if the cache can hold them.
DEAR_ENTRY = 60.0  # nanoseconds. Above this, a chunk's triangle is far cheaper than whole rows.
# Chunks take the larger size if the free rows do not fit in the usual one at the start, or after
# USUAL_ROUNDS. Until then, many rows are free only because the samples' solutions were averaged.
USUAL_CHUNK, LARGEST_CHUNK, USUAL_ROUNDS = 4096, 8192, 10
FREE_SHARE = 0.75  # the most of a chunk that is given to free rows as such
ENTERING = 1024  # rows at a bound that join the free ones in a chunk
SPARE = 256  # further rows that do not violate optimality yet, but may once the chunk has moved
SAMPLE, MOST_SAMPLES_HELD = 1536, 4  # rows in a random sample, and samples in memory at once
PROGRESS = 0.1  # A chunk that omits some violators is solved to this share of the violation.
TIMED_ROWS = 64  # whose product shows how many rows a round can move before the deadline
ROUND_SHARE = 0.4  # of the time left
MOST_IDLE = 30  # rounds without a lower violation or a higher objective


class Move(NamedTuple):
    """The result of `improve`."""

    intercept: float
    outputs: Floats  # K @ (the new coefficients - the old)
    travel: Floats  # the sum of the sizes of each coefficient's changes


def improve(
    form: PairForm,
    kernel: KernelRows,
    coef: Floats,
    outputs: Floats,
    tolerance: float,
    deadline: float,
) -> Move:
    """Improve `coef` in place, given outputs = K @ coef, until no pair violates `tolerance`."""
    size = kernel.size
    is_dear = size > 2 * SPARE and kernel.entry_cost > DEAR_ENTRY and kernel.room > 16 * size**2
    if is_dear or size > MOST_WHOLE or size > kernel.capacity or 8 * size**2 > kernel.room:
        return _ChunkSolver(form, kernel, coef, outputs, deadline).run(tolerance)
    start = coef.copy()
    kernel.keep(np.flatnonzero(form.are_free(coef)))
    intercept = form.solve(kernel, coef, outputs, tolerance, deadline)
    return Move(intercept, kernel.dot((coef - start)[None])[0], np.abs(coef - start))


class _ChunkSolver:
    """A decomposition method: each round solves a subset of the rows with the others fixed."""

    def __init__(
        self, form: PairForm, kernel: KernelRows, coef: Floats, outputs: Floats, deadline: float
    ) -> None:
        self._form, self._kernel, self._deadline = form, kernel, deadline
        self._coef, self._outputs = coef, outputs
        # There must be room for a block, and for the next one or the factor of its free rows.
        self._largest = self._most = int(min(math.sqrt(kernel.room / 16), LARGEST_CHUNK))
        if form.are_free(coef).sum() <= FREE_SHARE * USUAL_CHUNK:
            self._most = min(self._largest, USUAL_CHUNK)
        self._random = np.random.default_rng(0)

    def run(self, tolerance: float) -> Move:
        coef, first_outputs = self._coef, self._outputs
        moved, travel = np.zeros((2, len(coef)))
        least_violation, total_gain, idle = math.inf, 0.0, 0
        most_violators, row_seconds = math.inf, self._seconds_per_row()
        for n_rounds in itertools.count():
            if n_rounds == USUAL_ROUNDS:
                self._most = self._largest
            self._outputs = first_outputs + moved
            gains, losses = self._form.slopes(coef, self._outputs)
            highest, lowest = float(gains.max()), float(losses.min())
            violation = highest - lowest
            affordable = ROUND_SHARE * (self._deadline - time.perf_counter()) / row_seconds
            is_late = affordable < TIMED_ROWS and travel.any()
            if not violation > tolerance or is_late or idle > MOST_IDLE:
                break

            free = np.flatnonzero(self._form.are_free(coef))
            intercept = np.median(gains[free]) if len(free) else _intercept_between(highest, lowest)
            violations = np.array([gains - intercept, intercept - losses])
            violators = np.flatnonzero(violations.max(axis=0) >= 0)
            rough, fine = (max(tolerance, share * violation) for share in (PROGRESS, PROGRESS**2))
            if len(violators) > (most := max(affordable, SPARE)):
                some = self._random.choice(violators, int(most), replace=False)
                rows, values = self._solve_samples(some, fine)
            elif 2 * min(ENTERING, self._most) < len(violators) - len(free) < most_violators:
                most_violators = 0.7 * (len(violators) - len(free))
                rows, values = self._solve_samples(violators, fine)
            else:
                rows, is_complete = self._choose(violations, free)
                wanted = tolerance if is_complete else rough
                values = self._solve(rows, self._kernel.chunk(rows), wanted)

            change = np.zeros(len(coef))
            change[rows] = step = values - coef[rows]
            coef[rows] = values
            effect = self._kernel.dot(change[None])[0]
            moved += effect
            travel += np.abs(change)
            slopes = np.where(step > 0, gains[rows], np.where(step < 0, losses[rows], 0.0))
            gain = float(((slopes - effect[rows] / 2) * step).sum())
            total_gain += gain
            idle = 0 if violation < least_violation or gain > 1e-9 * total_gain > 0 else idle + 1
            least_violation = min(least_violation, violation)
        return Move(_intercept_between(highest, lowest), moved, travel)

    def _seconds_per_row(self) -> float:
        """Return the seconds that moving one row's coefficient costs, if there is a deadline."""
        if self._deadline == math.inf:
            return 1.0
        began, change = time.perf_counter(), np.zeros((1, len(self._coef)))
        change[0, :TIMED_ROWS] = 1.0
        self._kernel.dot(change)
        return (time.perf_counter() - began + 1e-9) / TIMED_ROWS

    def _solve(self, rows: Indices, block: KernelRows, tolerance: float, count: int = 1) -> Floats:
        """Return the best values for `rows`, if each of their moves is made `count` times over."""
        values, outputs = self._coef[rows], self._outputs[rows] / count
        form = self._form.on(rows, 1 / count)
        form.solve(block, values, outputs, tolerance / count, self._deadline)
        return values

    def _solve_samples(self, violators: Indices, tolerance: float) -> tuple[Indices, Floats]:
        """Split many rows at random, and solve each sample as if the others moved as it does.

        By convexity, the moves together cannot overshoot. From a cold start, this averages the
        models of the samples, which puts most rows at the right bound at once.
        """
        count = math.ceil(len(violators) / min(SAMPLE, self._most))
        samples = [
            np.sort(part) for part in np.array_split(self._random.permutation(violators), count)
        ]
        at_once = min(max(self._most // len(samples[0]), 1) ** 2, MOST_SAMPLES_HELD)
        values = []
        for first in range(0, count, at_once):
            values += call_each(
                lambda part: self._solve(*part, tolerance, count),
                [(rows, self._kernel.chunk(rows)) for rows in samples[first : first + at_once]],
            )
        return np.concatenate(samples), np.concatenate(values)

    def _choose(self, violations: Floats, free: Indices) -> tuple[Indices, bool]:
        """Return the next chunk, and whether it holds every violator.

        It has the free rows and some that violate optimality at a bound. `violations` has a row for
        raising each coefficient, and one for lowering it.
        """
        chosen, count = np.zeros(violations.shape[1], dtype=bool), self._most - 2
        if len(free) <= FREE_SHARE * self._most:
            chosen[free] = True
            count = min(ENTERING, count - len(free))
        worst = violations.argmax(axis=1)
        violations = np.where(chosen, -np.inf, violations)
        n_violating = np.count_nonzero(violations > 0, axis=1).tolist()
        spare = min(max(count - sum(n_violating), 0), SPARE) // 2
        for scores, count_here, count_opposite in zip(
            violations, n_violating, n_violating[::-1], strict=True
        ):
            quota = min(
                count_here + spare, max(count // 2, count - count_opposite - spare), len(scores) - 1
            )
            if count_here > quota:  # Sample them: the worst are alike, and so largely redundant.
                scores = np.maximum(scores, 0.0) / self._random.exponential(size=len(scores))
            chosen[np.argpartition(-scores, quota)[:quota]] = True
        chosen[worst] = True
        return np.flatnonzero(chosen), sum(n_violating) <= count


def _intercept_between(highest: float, lowest: float) -> float:
    """Return the midpoint of the largest gain and the least loss, ignoring an infinite one."""
    ends = [end for end in (highest, lowest) if math.isfinite(end)]
    return sum(ends) / len(ends) if ends else 0.0
