"""The settings that a tuner tries."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mklearn.common.messages import check_number
from mklearn.fitting.methods.penalized import read_penalty
from mklearn.fitting.training_set import TrainingSet
from mklearn.kernels.evaluation import diagonal_of
from mklearn.penalties import L1, Lp, Uniform

MOST_EXTENSIONS = 4  # candidates that may be added to the ends of one path
LONGEST_STEP = 1.0  # of such an extension, in powers of ten


class Candidate(NamedTuple):
    """One setting of the cost and the penalty. A *path* is all the candidates of one penalty."""

    params: dict[str, Any]
    path: int  # the number of its penalty
    power: float  # log10 of C or 1 / alpha; in a default grid, before scaling to the penalty
    is_requested: bool = True  # False for an average that is tried only for `comparison_`

    @property
    def is_average(self) -> bool:
        return isinstance(read_penalty(self.params["penalty"]), Uniform)

    @property
    def p(self) -> float:
        """The order of an ℓp penalty; infinity for the average; and 0 for any other penalty."""
        penalty = read_penalty(self.params["penalty"])
        return math.inf if self.is_average else float(penalty.p) if isinstance(penalty, Lp) else 0.0

    @property
    def settings(self) -> dict[str, Any]:
        """The plain estimator's arguments. The average is one solve, whatever solver is asked."""
        return {**self.params, "solver": "auto"} if self.is_average else self.params


@dataclass
class CandidateGrid:
    """The candidates, in `GridSearchCV`'s order; then any average for comparison, and extensions.

    It `is_adaptive` if the user gave only a number of costs: a search may then skip candidates,
    and add more at the ends. The argument `tuned` is proportional to the cost ** `exponent`.
    """

    candidates: list[Candidate]
    is_adaptive: bool
    tuned: str
    exponent: int
    n_steps: int  # of each path, before any extension

    @property
    def paths(self) -> list[list[int]]:
        """The candidates of each penalty, from the lowest cost to the highest."""
        paths: list[list[int]] = [[] for _ in {candidate.path for candidate in self.candidates}]
        for c, candidate in sorted(enumerate(self.candidates), key=lambda pair: pair[1].power):
            paths[candidate.path].append(c)
        return paths

    def path_of(self, c: int) -> list[int]:
        return self.paths[self.candidates[c].path]

    def extend(self, end: int, direction: int) -> int | None:
        """Add and return the candidate beyond one `end` of its path, if that may go further."""
        candidate = self.candidates[end]
        powers = [self.candidates[c].power for c in self.path_of(end)]
        if not (self.is_adaptive and 1 < len(powers) < self.n_steps + MOST_EXTENSIONS):
            return None
        step = direction * min(float(np.diff(powers).min()), LONGEST_STEP)
        value = candidate.params[self.tuned] * 10 ** (self.exponent * step)
        params = candidate.params | {self.tuned: value}
        self.candidates.append(candidate._replace(params=params, power=candidate.power + step))
        return len(self.candidates) - 1


def read_penalties(penalties: Any) -> list[Any]:
    if penalties is None:
        return [L1(), Lp(4 / 3), Lp(2), Lp(4), Uniform()]
    is_single = isinstance(penalties, str) or not isinstance(penalties, Iterable)
    listed = [penalties] if is_single else list(penalties)
    if not listed:
        raise ValueError("penalties is empty. Give at least one, or None for the default set.")
    for penalty in listed:
        read_penalty(penalty)
    return listed


def read_grid(name: str, grid: Any) -> int | list[float]:
    """Return a number of values, or the values."""
    advice = "Give the number of values to try, or a list of them."
    values = np.asarray(grid, dtype=object)
    if values.ndim != 1 or values.size == 0:
        check_number(name, grid, 1, closed="left", integer=True, advice=advice)
        return int(grid)
    for value in values:
        check_number(f"Each of {name}", value, 0)
    return [float(value) for value in values]


def kernel_size(training: TrainingSet) -> float:
    """Return roughly the normalised kernels' mean diagonal, times the rows' mean weight."""
    weights, size = training.row_weights, 1.0
    if training.settings.normalize == "unit_trace":
        return 1 / len(weights)
    if training.settings.normalize is None:
        diagonals = (diagonal_of(kernel, training.features) for kernel in training.kernels)
        size = power_of_ten(float(np.mean([diagonal.mean() for diagonal in diagonals])))
    return size * power_of_ten(float(weights.mean()))


def power_of_ten(size: float) -> float:
    """Round a size that places a grid, so that validation rows have next to no say in it."""
    return 10.0 ** round(np.log10(size)) if size > 0 else 1.0
