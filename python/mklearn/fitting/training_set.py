"""The rows of one fit, with the kernels measured on them and the banks built from those."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from mklearn.banks.bank import Bank
from mklearn.banks.build import Reserve, build_bank
from mklearn.banks.tiled import KeptGeometries
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import warn
from mklearn.fitting.settings import Settings
from mklearn.inputs.covariates import Covariates, Design
from mklearn.inputs.digest import row_hashes
from mklearn.inputs.duplicates import number_subjects
from mklearn.inputs.matrices import Matrices, StackSchema, require_finite
from mklearn.inputs.schema import Schema
from mklearn.inputs.statistics import column_moments
from mklearn.inputs.survey import find_numeric_ids
from mklearn.inputs.table import Rows, dense_numbers
from mklearn.kernels import Kernel, KernelSum, Precomputed, StackSum
from mklearn.kernels.binding import (
    find_uncentred,
    measure_kernels,
    names_and_views,
    warn_of_uncentred,
)
from mklearn.kernels.normalization import Normalization
from mklearn.kernels.proposal import Proposal
from mklearn.kernels.requests import leaves_of
from mklearn.kernels.standardized import has_standardized
from mklearn.kernels.supplied import as_kernels_see
from mklearn.model.expansion import Expansion, RowExpansion, StackExpansion
from mklearn.model.record import FITTED_TO_ROWS, TrainingRecord, sketch
from mklearn.solvers.solution import Solution


@dataclass
class TrainingSet:
    """What all fits to the same rows share, whatever their cost and penalty.

    Making one is quick. The long work starts when `kernels` is first read.
    """

    settings: Settings
    schema: Schema
    proposal: Proposal
    resolved: Sequence[Kernel]
    X: Rows  # all the rows, with or without weight
    rows: Indices  # the positions in X of those with weight
    row_weights: Floats  # one for each of `rows`
    covariates: Covariates | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.settings.normalize == "auto":
            # Nearly constant kernels must be able to compete. Else C means what it does in SVC.
            is_uneven = self._has_standardized or self._uncentred
            rule = "variance" if is_uneven else "mean_diagonal"
            self.settings = replace(self.settings, normalize=rule)

    @cached_property
    def features(self) -> Rows:
        """The rows of X that have weight."""
        return self.X if len(self.rows) == len(self.X) else self.X[self.rows]

    @cached_property
    def kernels(self) -> Sequence[Kernel]:
        """The candidates, bound to these rows."""
        random_state = check_random_state(self.settings.random_state)
        return measure_kernels(self.resolved, self.features, self.row_weights, random_state)

    @cached_property
    def design(self) -> Design:
        """The fixed effects' design on all the rows of X, with 0 in those without weight."""
        if not self.covariates:
            return Design.of_intercept(len(self.X))
        design = self.covariates.design(self.features, self.schema.header)
        values = np.zeros((len(design.values), len(self.X)))
        values[:, self.rows] = design.values
        if design.strata is not None:
            strata = np.zeros(len(self.X), np.intp)
            strata[self.rows] = design.strata
            design = design._replace(strata=strata)
        return design._replace(values=values)

    @cached_property
    def views(self) -> list[Hashable]:
        return [kernel.view for kernel in self.resolved]

    @cached_property
    def draws(self) -> Indices:
        """For each row with weight, a number that only its copies share."""
        return self.number_subjects(self.features)

    def number_subjects(self, X: Rows, covariates: Sequence[int] = ()) -> Indices:
        """Number rows so that copies share a number: those alike in all that the kernels read.

        Copies may differ in a covariate, such as the visit, unless it is among `covariates`.
        """
        limit = self.settings.memory_limit
        return number_subjects(*as_kernels_see(self.resolved, X, limit, covariates))

    @cached_property
    def _uncentred(self) -> dict[str, float]:
        return find_uncentred(self.resolved, self.features, self.row_weights)

    def sample(self, size: int) -> "TrainingSet":
        """Return `size` random training rows, with the kernels still bound to all the rows."""
        return self.on(np.random.RandomState(0).permutation(len(self.rows))[:size])

    def on(self, places: Indices) -> "TrainingSet":
        """Return the rows at some `places` among those with weight, with the same bound kernels."""
        places = np.sort(places)
        sample = replace(self, rows=self.rows[places], row_weights=self.row_weights[places])
        sample.kernels = self.kernels
        return sample

    def as_read(self, rows: Indices) -> Any:
        """Return some rows of X in the form that the model's function takes."""
        return self.X[rows]

    def distinct_rows(self) -> tuple[Indices, Indices]:
        """Number the distinct rows by their contents. Return the numbers, and a row for each."""
        # A ready matrix is read in full only if it comes first.
        ready = ([leaf] for leaf in leaves_of(self.resolved) if isinstance(leaf, Precomputed))
        seen = (as_kernels_see(own, self.X, None)[0] for own in (self.resolved, *ready))
        hashes = np.sum([row_hashes(rows) for rows in seen], axis=0)
        _, firsts, numbers = np.unique(hashes, return_index=True, return_inverse=True)
        return numbers, firsts

    def without_counters(self) -> Floats:
        """Return dense training rows with 0 in any column that only numbers them, and warn.

        It is for methods that choose among all the columns, and so have no kernels to leave out.
        """
        X, header = dense_numbers(self.features), self.schema.header
        counters = find_numeric_ids(X, column_moments(X, np.ones(len(X))), header.labels)
        if not counters or not np.ptp(np.delete(X, counters, axis=1), axis=0).any():
            return X
        warn(
            f"Column {header.name_some(counters)} is left out: it only names or numbers the rows, "
            "which would leak the labels if they are sorted. Drop it; or to use it, standardise it."
        )
        return np.where(np.isin(np.arange(header.size), counters), 0.0, X)

    def warn_of_omissions(self) -> None:
        """Name the columns that the default kernels leave out, and the redundant covariates."""
        for omission in self.proposal.omissions:
            warn(omission)
        if self.covariates:
            self.covariates.warn_of_redundant()

    def warn_of_misuse(self) -> None:
        """Warn of kernels that can be computed, but will not do what the user meant."""
        warn_of_uncentred(self._uncentred, self.settings.normalize)

    def new_rows(self, rows: Indices) -> Rows:
        """Return some rows of X as a model that never saw them would read them."""
        return self.schema.with_known_categories(self.X[rows])

    def predictable(self, rows: Indices) -> Indices:
        """Return the `rows` of X without those whose covariate effects this fit cannot estimate."""
        if not self.covariates:
            return rows
        return rows[self.covariates.are_known(self.new_rows(rows), self.schema.header)]

    def expansion(
        self, kernels: Sequence[Kernel], solution: Solution, normalization: Normalization
    ) -> Expansion:
        """Return the function of a solution over bound `kernels`."""
        weights, (names, views) = solution.weights, names_and_views(kernels)
        support, coef = self._support(solution)
        kernel = KernelSum.of_kept(kernels, weights, normalization, self.schema.header)
        return RowExpansion(
            names,
            views,
            weights,
            normalization,
            kernel,
            support,
            coef,
            solution.intercept,
            self.X[support],
            factors=solution.factors,
        )

    def record(
        self,
        targets: NDArray[Any],
        kernels: Sequence[Kernel],
        indefinite: Sequence[int],
        obstacle: str | None,
    ) -> TrainingRecord:
        """Return what the generalisation bounds need, where `targets` is y on all the rows."""
        is_proposed = "kernels" in self.settings.arguments and self.settings.kernels is None
        if is_proposed or self._has_standardized:
            obstacle = obstacle or FITTED_TO_ROWS
        return TrainingRecord(
            sketch=sketch(self.digest, targets),
            asked=tuple(self.proposal.kernels),
            kernels=() if obstacle or self.settings.is_precomputed else tuple(kernels),
            indefinite=tuple(indefinite),
            obstacle=obstacle,
        )

    @cached_property
    def _has_standardized(self) -> bool:
        return has_standardized(self.resolved)

    @cached_property
    def digest(self) -> Floats:
        """A few floats for each row of X, by which the training rows are recognised."""
        return self.schema.digest(self.X)

    def _support(self, solution: Solution) -> tuple[Indices, Floats]:
        """Return the rows of X that have a coefficient, and those coefficients."""
        if solution.support is not None:
            return self.rows[solution.support], solution.coef
        used = np.flatnonzero(solution.coef.reshape(-1, len(self.rows)).any(axis=0))
        return self.rows[used], np.take(solution.coef, used, axis=-1)


@dataclass
class StackTrainingSet(TrainingSet):
    """Ready matrices, as `Precomputed` kernels on an X that holds their row numbers."""

    schema: StackSchema  # type: ignore[assignment]  # It has no columns, and so no `header`.
    matrices: Matrices

    def new_rows(self, rows: Indices) -> Rows:
        return self.X[rows]

    def as_read(self, rows: Indices) -> Matrices:
        is_all = np.array_equal(rows, self.rows)
        return require_finite(self.matrices if is_all else [own[rows] for own in self.matrices])

    @cached_property
    def digest(self) -> Floats:
        return self.schema.digest(self.matrices)

    def expansion(
        self, kernels: Sequence[Kernel], solution: Solution, normalization: Normalization
    ) -> Expansion:
        weights, (names, views) = solution.weights, names_and_views(kernels)
        support, coef = self._support(solution)
        kernel = StackSum(normalization.scaled(weights), self.schema.labels)
        return StackExpansion(
            names,
            views,
            weights,
            normalization,
            kernel,
            support,
            coef,
            solution.intercept,
            factors=solution.factors,
        )


class Banks:
    """Builds banks on a training set, each leaving the same `reserve` of memory to its solver."""

    def __init__(self, training: TrainingSet, reserve: Reserve) -> None:
        self._training, self._reserve = training, reserve
        self.geometries: KeptGeometries = {}  # of the latest bank
        self._listed: Bank | None = None
        self.used = 0  # bytes, by the listed bank

    def of(self, kernels: Sequence[Kernel]) -> Bank:
        """Return a new bank of bound kernels."""
        training, settings = self._training, self._training.settings
        return build_bank(
            kernels,
            training.features,
            training.row_weights,
            Normalization(settings.normalize),
            settings.memory_limit,
            self._reserve,
            settings.backend,
            self.geometries,
        )

    @property
    def listed(self) -> Bank:
        """The bank of the training set's own kernels, which is built once."""
        if self._listed is None:
            self._listed = self.of(self._training.kernels)
            self.used = self._listed.budget.used
        return self._listed

    def without(self, kernels: Indices) -> "Banks":
        """Return a copy whose `listed` bank has the given kernels set to 0."""
        bank, other = self.listed.without(kernels), copy.copy(self)
        other._listed = bank
        return other

    def release(self, was_cut_short: bool) -> None:
        """Give back the memory that a search reserved in the `listed` bank, for the next search.

        If the search was interrupted, the cache of kernel rows is emptied too.
        """
        if self._listed is not None:
            self._listed.budget.used = self.used
            if was_cut_short:
                self._listed.forget_rows()
