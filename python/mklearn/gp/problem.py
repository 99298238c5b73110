"""From the arguments of `fit` to standardised targets, and from latent values back to y's units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.banks.build import Reserve, build_bank
from mklearn.banks.tiled import KeptGeometries
from mklearn.common.arrays import Floats, Indices, group_places
from mklearn.common.linalg import least_squares
from mklearn.fitting.data import StackData, TableData, on_views, open_rows
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import TrainingSet
from mklearn.gp.default_kernel.structure import Structure, propose_structure
from mklearn.gp.ep import Targets
from mklearn.gp.likelihoods import Poisson
from mklearn.gp.response import Options, Response
from mklearn.gp.warp import NO_WARP, Warp
from mklearn.inputs.codings import ClassCoding
from mklearn.inputs.covariates import Design
from mklearn.inputs.duplicates import first_of_each, number_distinct
from mklearn.inputs.table import Rows, with_last_column
from mklearn.kernels import Delta, Kernel
from mklearn.kernels.normalization import Normalization

CONSTANT = 1e-13  # A target that varies by less than this share of its size is constant.
COPY_ROUNDING = 2e-3  # of a target's spread, by which a copy's may differ


def open_training_rows(settings: Settings, options: Options, X: Any) -> TableData | StackData:
    """Check the arguments that choose the kernels, and open X."""
    if settings.kernels is None and settings.normalize == "cosine":
        raise ValueError(
            'normalize="cosine" needs kernels that you give. The default ones are learned at '
            "their own scale: use another rule."
        )
    return open_rows(settings, X, on_views(propose_structure, options.views, settings))


class Units(NamedTuple):
    """An output is trend @ design + scales · the latent value. The design is standardised.

    Under Gaussian noise the outputs follow the warped y. Other likelihoods set their own scale.
    """

    trend: Floats  # (n_outputs, q)
    scales: Floats
    from_terms: Floats  # design = from_terms @ [1, all the covariates' terms]
    precision: float  # of a typical training row
    warp: Warp = NO_WARP

    @classmethod
    def of(
        cls, y: Floats, design: Design, precisions: Floats, are_shared: bool, warp: Warp = NO_WARP
    ) -> "Units":
        """Regress y on the fixed effects, and measure what is left.

        With `are_shared`, all the outputs get one scale.
        """
        y, precision = warp(y), float(precisions.mean())
        weights = precisions / precision
        trend = least_squares(design.values, y - y[:, :1], weights)
        residuals, sizes = y - y[:, :1] - trend @ design.values, np.abs(y).max(axis=1) + 1e-100
        trend[:, 0] += y[:, 0]
        freedom = max(len(weights) - len(design.values), 1)
        squares = np.square(residuals / sizes[:, None]) @ weights / freedom
        scales = sizes * np.sqrt(np.maximum(squares, CONSTANT**2))
        if are_shared:
            scales[:] = math.sqrt(np.square(scales).mean())
        return cls(trend, scales, design.from_terms, precision, warp)

    def standardize(self, y: Floats, design: Floats) -> Floats:
        """Return targets of shape (n_outputs, n) on the latent scale."""
        return (self.warp(y) - self.trend @ design) / self.scales[:, None]

    def outputs(self, latent: Floats, design: Floats) -> Floats:
        return self.trend @ design + self.scales[:, None] * latent

    def effects(self, latent: Floats) -> Floats:
        """Turn latent effects of the design into the outputs' on [1, the covariates' terms]."""
        return (self.trend + self.scales[:, None] * latent) @ self.from_terms


@dataclass(frozen=True)
class Problem:
    """A training set with its targets, in which each set of copies may have become one row."""

    training: TrainingSet
    response: Response
    units: Units
    rows: Indices  # the distinct ones, increasing
    # For each training row: the position in `rows` of the one that stands for it; or -1 if it is
    # set aside.
    place_of: Indices
    subjects: Indices  # for each of `rows`: a number that its group or its unmerged copies share
    y: Floats  # (n_outputs, n) of the distinct rows, in their own units
    per_target: bool

    @classmethod
    def of(
        cls,
        training: TrainingSet,
        response: Response,
        per_target: bool,
        always_merges: bool = False,
        kept: Indices | slice = slice(None),
    ) -> "Problem":
        """Merge copies, which would pass for a lack of noise. The default probit has none.

        Rows that are not `kept` are set aside.
        """
        y, likelihood = response.outputs, response.likelihood
        kept, place_of = np.arange(len(response.y))[kept], np.full(len(response.y), -1)
        covariates = training.covariates.columns if training.covariates else ()
        copies = training.number_subjects(training.X, covariates) if covariates else training.draws
        keys = copies if response.groups is None else response.groups
        subjects = number_distinct(keys.tolist())
        is_default = isinstance(training.proposal, Structure)
        copies = number_distinct((copies + len(copies) * subjects)[kept].tolist())
        may_merge, stand_ins = likelihood.has_noise or always_merges or not is_default, kept
        if may_merge and targets_agree(copies, y[:, kept], is_default):
            stand_ins = kept[first_of_each(copies)[copies]]
        rows, places = np.unique(stand_ins, return_inverse=True)
        place_of[kept] = places
        if likelihood.has_noise:  # Copies' targets may differ a little.
            shifts = np.array([np.bincount(places, own[kept] - own[stand_ins]) for own in y])
            y[:, rows] += shifts / np.bincount(places)
        y, design = y.take(rows, axis=1), training.design.take(rows)
        are_shared = not (response.is_real or per_target)
        units = Units.of(y, design, training.row_weights[rows], are_shared)
        units = units._replace(precision=float(training.row_weights[kept].mean()))
        if not likelihood.has_noise:
            units = units._replace(trend=0 * units.trend, scales=np.ones(len(y)))
        if isinstance(likelihood, Poisson):  # Predictions are for an exposure of 1.
            units = units._replace(precision=1.0)
        return cls(training, response, units, rows, place_of, subjects[rows], y, bool(per_target))

    @cached_property
    def targets(self) -> Targets:
        """The targets of the distinct rows, on the latent scale."""
        units, design = self.units, self.training.design.take(self.rows).values
        latent = units.standardize(self.y, design)
        latent[units.scales <= 1.01 * CONSTANT * (np.abs(self.y).max(axis=1) + 1e-100)] = 0.0
        precisions = self.training.row_weights[self.rows] / units.precision
        return Targets(self.response.likelihood, latent, precisions, design)

    @property
    def settings(self) -> Settings:
        return self.training.settings

    @property
    def structure(self) -> Structure | None:
        """The default kernels' structure; None if the kernels were given."""
        proposal = self.training.proposal
        return proposal if isinstance(proposal, Structure) else None

    @property
    def joint(self) -> int | None:
        """The position of the first kernel on a learned metric, if there is one."""
        return self.structure.joint[0] if self.structure and self.structure.joint else None

    @cached_property
    def X(self) -> Rows:
        """The distinct rows."""
        X = self.training.X
        return X if len(self.rows) == len(X) else X[self.rows]

    @property
    def classes(self) -> Indices | None:
        """The class of each distinct row, if y has classes."""
        return self.response.y[self.rows] if isinstance(self.response.coding, ClassCoding) else None

    @property
    def groups(self) -> Indices | None:
        """A number for the group of each distinct row, if `fit` was given groups."""
        return None if self.response.groups is None else self.subjects

    @property
    def group_kernels(self) -> list[Kernel]:
        """The kernel of the groups' random effect, or none. Only `bank` can evaluate it.

        A model without any other kernel has all its rows in one group, which the intercept absorbs.
        """
        column = (self.training.X.shape[1],)
        is_needed = self.groups is not None or not self.training.resolved
        return [Delta(columns=column, name="groups", view="groups")] * is_needed

    @property
    def has_repeats(self) -> bool:
        """Whether any subject has several rows."""
        return len(np.unique(self.subjects)) < len(self.subjects)

    def repeats(self, places: Indices) -> list[Indices]:
        """Return the positions in `places` of the rows of each subject that has several."""
        subjects = self.subjects[places]
        repeated = np.flatnonzero(np.bincount(subjects)[subjects] > 1)
        sets = group_places(subjects[repeated]).values()
        return [repeated[own] for own in sets if len(own) < len(places)]

    @property
    def evidence_shifts(self) -> Floats:
        """What turns each output's negative log evidence on the latent scale into that of y."""
        if not self.targets.likelihood.has_noise:
            return np.zeros(len(self.y))
        spreads = 1 / self.units.from_terms[1:, 1:].sum(axis=1)
        freedom = len(self.rows) - len(self.targets.design)
        jacobian = np.log(self.units.warp.slope(self.y)).sum(axis=1)
        return freedom * np.log(self.units.scales) + np.log(spreads).sum() - jacobian

    def take(self, places: Indices) -> "Problem":
        """Return the problem on some of the distinct rows alone, with the same design."""
        rows, everything, whole = self.rows[places], np.arange(len(places)), self.training
        training = replace(
            whole, X=whole.X[rows], rows=everything, row_weights=whole.row_weights[rows]
        )
        training.design = whole.design.take(rows)
        response, subjects = self.response.take(rows), self.subjects[places]
        y = self.y.take(places, axis=1)
        return Problem(
            training, response, self.units, everything, everything, subjects, y, self.per_target
        )

    def without(self, places: Indices) -> "Problem":
        """Return the problem with some of the distinct rows set aside too."""
        kept = np.flatnonzero(~np.isin(self.place_of, [-1, *places]))
        return Problem.of(self.training, self.response, self.per_target, kept=kept)

    def warped(self, warp: Warp) -> "Problem":
        """Return the problem of real targets in new units, which are measured on the warped y."""
        design = self.training.design.take(self.rows)
        precisions = self.training.row_weights[self.rows]
        return replace(self, units=Units.of(self.y, design, precisions, False, warp))

    def bank(
        self,
        kernels: list[Kernel],
        normalization: Normalization,
        workspace: int,
        places: Indices | None = None,
        backend: str | None = None,
        kept: KeptGeometries | None = None,
    ) -> Bank:
        """Return a bank of bound kernels on the distinct rows, or on some of those."""
        groups = 0 * self.rows if self.groups is None else self.groups
        X = with_last_column(self.X, groups) if self.group_kernels else self.X
        weights = self.training.row_weights[self.rows]
        if places is not None:
            X, weights = X[places], weights[places]
        reserve, limit = Reserve(workspace), self.settings.memory_limit
        return build_bank(kernels, X, weights, normalization, limit, reserve, backend, kept=kept)


def targets_agree(copies: Indices, y: Floats, has_prior: bool) -> bool:
    """Say whether copies have their targets in common too, and so would prove there is no noise.

    Their targets must agree far more often than by chance. Plain REML takes them as they are,
    unless its optimum would have no noise at all.
    """
    counts, spreads = np.bincount(copies), y.std(axis=1, keepdims=True)
    differs = np.abs(y - y[:, first_of_each(copies)[copies]]) > COPY_ROUNDING * spreads
    n_varying = len(np.unique(copies[differs.any(axis=0)]))
    if not has_prior:
        return n_varying == 0 and len(counts) <= 0.95 * len(copies)
    # The chance that a set varies, if it were drawn from all the rows, is taken from pairs.
    frequencies = np.unique(y, axis=1, return_counts=True)[1] / len(copies)
    sizes, times = np.unique(counts[counts > 1], return_counts=True)
    by_chance = times @ (1 - (frequencies ** sizes[:, None]).sum(axis=1))
    return bool(n_varying <= min(times.sum() / 4, by_chance / 3))
