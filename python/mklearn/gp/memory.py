"""The memory that an exact fit needs, known before any kernel is built."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from mklearn.banks.placement import least_bytes
from mklearn.common.memory import Budget, MemoryLimitError
from mklearn.gp.default_kernel.evidence import LARGEST_BLOCK
from mklearn.gp.problem import Problem
from mklearn.inputs.packed import LEAST_PACKED
from mklearn.inputs.table import Rows, packed_of
from mklearn.kernels.category_levels import number_levels
from mklearn.kernels.masked import unmasked
from mklearn.kernels.standardized import MOST_INDICATORS

# Matrices of n × n, beside one for each covariance: for Newton's method, for a step of the default
# kernels' search, and for each target's own weights, which also take two for each kernel.
FOR_NEWTON, FOR_SEARCH, FOR_MANY = 3, 4, 6
FOR_TARGETS, FOR_FEATURES, FOR_FACTOR = 10, 30, 5  # copies of y, of the features, and of a factor
# Up to these shares of the rows, a factor pays: for shared weights, and for each target's own.
RANK_SHARES, MOST_RANK = (1 / 3, 0.7), 4000
QUICK_RANK = 2000  # the most, if approximate inference could take over
BATCH_SHARE, MOST_BATCH_BYTES = 0.1, 2**28


class MemoryPlan(NamedTuple):
    """The bytes that an exact fit needs beside its banks, with n × n matrices or at low rank."""

    n_rows: int
    budget: Budget
    dense: int  # bytes, if the kernels have full rank
    workspace: int  # bytes to reserve: `dense` if that fits, or else enough for `most_rank`
    most_rank: int
    for_batches: int
    has_dense_room: bool

    @classmethod
    def of(cls, problem: Problem, most_rows: float, n_rows: int | None = None) -> "MemoryPlan":
        """Plan a fit to `n_rows`, or to all, that may hold whole matrices for up to `most_rows`."""
        kernels = [*problem.training.resolved, *problem.group_kernels]
        structure, per_target = problem.structure, problem.per_target
        n, n_outputs = n_rows or len(problem.training.rows), len(problem.y)
        budget = Budget.within(problem.settings.memory_limit)
        budget.used = least_bytes(kernels, n)
        for_batches = int(min(BATCH_SHARE * budget.limit, MOST_BATCH_BYTES)) * per_target
        n_groups = len(structure.groups(kernels)) if structure else len(kernels)
        always = 8 * FOR_TARGETS * n * n_outputs + for_batches
        always += 8 * per_target * n_outputs * (n_groups + 1) ** 2
        n_covariances = problem.response.n_covariances
        # Newton's method holds the covariances of its last step beside those of the next.
        n_matrices = n_covariances + 1 if structure else 2 * n_covariances + FOR_NEWTON
        if not structure and len(kernels) == 1 and problem.response.likelihood.has_noise:
            n_matrices -= 2
        if per_target:
            n_matrices = 2 * n_covariances + FOR_MANY - 1 + 2 * n_groups
        dense = always + 8 * n_matrices * n**2
        # The geometry of packed rows is always whole, however few the support rows.
        n_whole = len({k.columns for k in kernels if len(k.columns) >= LEAST_PACKED})
        geometries = 8 * n_whole * n**2 * bool(packed_of(problem.training.X))
        always, dense = always + geometries, dense + geometries
        if structure:
            block = min(n, LARGEST_BLOCK)
            width = sum(
                _count_features(kernels[j], problem.X, structure.vectors) for j in structure.linear
            )
            dense += 8 * block * ((FOR_SEARCH + n_covariances) * block + FOR_FEATURES * width)
            dense += 8 * FOR_TARGETS * (n - block) * width
        most_rank, workspace = int(RANK_SHARES[per_target] * n), dense
        if not (has_dense_room := dense <= budget.left and n <= most_rows):
            for_rank = FOR_FACTOR * n_covariances * n + n_matrices * min(most_rank, MOST_RANK)
            most_rank = int(min(most_rank, MOST_RANK, (budget.left - always) / 16 / for_rank))
            most_rank = min(most_rank, QUICK_RANK // n_covariances) if n > most_rows else most_rank
            workspace = always + 8 * for_rank * most_rank
        return cls(n, budget, dense, workspace, most_rank, for_batches, has_dense_room)

    @classmethod
    def for_sample(cls, problem: Problem, size: int, least: float, spare: int = 0) -> "MemoryPlan":
        """Plan a fit to `size` rows and the `spare` ones. The size shrinks to fit, to `least`."""
        n_rows = len(problem.rows)
        while not (plan := cls.of(problem, math.inf, min(size + spare, n_rows))).has_dense_room:
            if (size := int(0.8 * min(size, n_rows))) < least:
                plan.refuse()
        return plan

    def refuse(self) -> NoReturn:
        """Say that the exact fit has no room for its matrices."""
        message = (
            f"The exact evidence of {self.n_rows:,} rows needs whole matrices, unless the kernels "
            "are given and have low rank."
        )
        try:
            self.budget.require(self.dense)
        except MemoryLimitError as error:
            message += f" {error} Approximate inference, MKLRegressor and MKLClassifier need less."
        raise MemoryLimitError(message)


def _count_features(kernel: Any, X: Rows, lengths: Mapping[int, int]) -> int:
    """Return about how many features a `Standardized` kernel will make, before it is measured."""
    levels = (number_levels(X, kernel.columns[k])[0] for k in unmasked(kernel).categories)
    n_indicators = sum(min(len(own), MOST_INDICATORS) for own in levels)
    return n_indicators + sum(lengths.get(column, 1) for column in kernel.columns)
