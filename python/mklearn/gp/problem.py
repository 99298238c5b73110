"""From the arguments of `fit` to standardised targets, and from latent values back to y's units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.banks.bank import Bank
from mklearn.banks.build import Reserve, build_bank
from mklearn.common.arrays import Floats, Indices, group_places
from mklearn.common.linalg import least_squares
from mklearn.common.messages import check_choice, check_flag
from mklearn.fitting.losses import read_classes
from mklearn.fitting.training_set import TrainingSet
from mklearn.gp.default_kernel.structure import Structure
from mklearn.gp.ep import Targets
from mklearn.gp.likelihoods import Gaussian, Likelihood, Probit
from mklearn.inputs.codings import ClassCoding, RealCoding
from mklearn.inputs.duplicates import first_of_each
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.table import Rows
from mklearn.inputs.targets import read_precision, read_real_targets, require_targets
from mklearn.kernels import Kernel
from mklearn.kernels.normalization import Normalization

LIKELIHOODS: Mapping[str, Likelihood] = {own.name: own for own in (Probit(), Gaussian())}
# The probit needs a factorisation for each class, and least squares one for them all. That ranks
# many classes as well, unless one is rare: it has under this share of the mean class's rows.
MOST_PROBIT_CLASSES, MOST_IF_RARE, RARE = 20, 100, 0.2
CONSTANT = 1e-13  # A target that varies by less than this share of its size is constant.
COPY_ROUNDING = 2e-3  # of a target's spread, by which a copy's may differ


@dataclass(frozen=True)
class Options:
    """The arguments that only the Bayesian estimators have, checked."""

    are_classes: bool
    likelihood: str
    views: Any
    per_target: bool
    inference: str

    def __post_init__(self) -> None:
        names = LIKELIHOODS if self.are_classes else ["gaussian"]
        check_choice("likelihood", self.likelihood, ("auto", *names))
        check_flag("per_target", self.per_target)
        check_choice("inference", self.inference, ("auto", "exact", "approximate"))


class Response(NamedTuple):
    """y and the rows' precisions, checked, and the likelihood that y gets."""

    coding: ClassCoding | RealCoding
    y: NDArray[Any]  # as numbers
    precisions: Floats
    likelihood: Likelihood

    @classmethod
    def read(
        cls, owner: str, options: Options, labels: Any, n_rows: int, y: Any, precision: Any
    ) -> "Response":
        """Check y and `precision` against the `labels` and the number of the rows of X."""
        require_targets(owner, y)
        require_same_rows(labels, y=y, precision=precision)
        precisions, name = read_precision(precision, n_rows), options.likelihood
        if not options.are_classes:
            if n_rows < 2:
                raise ValueError("X has 1 sample, and a variance needs at least 2.")
            values = read_real_targets(y, n_rows, several=True)
            return cls(RealCoding(values.ndim), values, precisions, Gaussian())
        classes, codes = read_classes(y, n_rows)
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {classes.tolist()[0]!r}. A classifier needs rows of at "
                "least two classes."
            )
        if name == "auto":
            has_rare = np.bincount(codes).min() < RARE * n_rows / len(classes)
            most = MOST_IF_RARE if has_rare else MOST_PROBIT_CLASSES
            name = "probit" if len(classes) <= most else "gaussian"
        return cls(ClassCoding(classes), codes, precisions, LIKELIHOODS[name])

    @property
    def n_covariances(self) -> int:
        """The number of factorisations in one sweep of expectation propagation."""
        if self.likelihood.has_noise or isinstance(self.coding, RealCoding):
            return 1
        return self.coding.n_outputs


class Units(NamedTuple):
    """An output is trend @ design + scales · the latent value. The design is standardised."""

    trend: Floats  # (n_outputs, q)
    scales: Floats
    from_terms: Floats  # design = from_terms @ [1, all the covariates' terms]
    precision: float  # of a typical training row

    @classmethod
    def of(cls, y: Floats, training: TrainingSet, rows: Indices, are_shared: bool) -> "Units":
        """Regress y on the fixed effects over `rows`, and measure what is left.

        With `are_shared`, all the outputs get one scale.
        """
        design, precision = training.design.take(rows), float(training.row_weights.mean())
        y, weights = y[:, rows], training.row_weights[rows] / precision
        trend = least_squares(design.values, y - y[:, :1], weights)
        residuals, sizes = y - y[:, :1] - trend @ design.values, np.abs(y).max(axis=1) + 1e-100
        trend[:, 0] += y[:, 0]
        freedom = max(len(rows) - len(design.values), 1)
        squares = np.square(residuals / sizes[:, None]) @ weights / freedom
        scales = sizes * np.sqrt(np.maximum(squares, CONSTANT**2))
        if are_shared:
            scales[:] = math.sqrt(np.square(scales).mean())
        return cls(trend, scales, design.from_terms, precision)

    def standardize(self, y: Floats, design: Floats) -> Floats:
        """Return targets of shape (n_outputs, n) on the latent scale."""
        return (y - self.trend @ design) / self.scales[:, None]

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
    place_of: Indices  # for each training row: the position in `rows` of the one that stands for it
    copies: Indices  # for each of `rows`: a number that its copies share, if they are not merged
    targets: Targets  # of the distinct rows
    per_target: bool

    @classmethod
    def of(
        cls,
        training: TrainingSet,
        response: Response,
        per_target: bool,
        always_merges: bool = False,
    ) -> "Problem":
        """Merge copies, which would pass for a lack of noise. The default probit has none."""
        y, likelihood = response.coding.as_outputs(response.y), response.likelihood
        covariates = training.covariates.columns if training.covariates else ()
        copies = training.number_subjects(training.X, covariates) if covariates else training.draws
        is_default, stand_ins = isinstance(training.proposal, Structure), np.arange(len(copies))
        may_merge = likelihood.has_noise or always_merges or not is_default
        if may_merge and _targets_agree(copies, y, is_default):
            stand_ins = first_of_each(copies)[copies]
        rows, place_of = np.unique(stand_ins, return_inverse=True)
        are_shared = isinstance(response.coding, ClassCoding) and not per_target
        design, y = training.design.take(rows).values, y.astype(np.float64)
        if likelihood.has_noise:  # Copies' targets may differ a little.
            shifts = np.array([np.bincount(place_of, own - own[stand_ins]) for own in y])
            y[:, rows] += shifts / np.bincount(place_of)
        units = Units.of(y, training, rows, are_shared)
        if not likelihood.has_noise:  # It sets the scale itself.
            units = units._replace(trend=0 * units.trend, scales=np.ones(len(y)))
        latent = units.standardize(y[:, rows], design)
        latent[units.scales <= 1.01 * CONSTANT * (np.abs(y).max(axis=1) + 1e-100)] = 0.0
        targets = Targets(likelihood, latent, training.row_weights[rows] / units.precision, design)
        return cls(
            training, response, units, rows, place_of, copies[rows], targets, bool(per_target)
        )

    @property
    def structure(self) -> Structure | None:
        """The default kernels' structure; None if the fit learns nothing but weights."""
        proposal = self.training.proposal
        return proposal if isinstance(proposal, Structure) else None

    @cached_property
    def X(self) -> Rows:
        """The distinct rows."""
        return (
            self.training.X if len(self.rows) == len(self.place_of) else self.training.X[self.rows]
        )

    @property
    def classes(self) -> Indices | None:
        """The class of each distinct row, if y has classes."""
        return self.response.y[self.rows] if isinstance(self.response.coding, ClassCoding) else None

    @property
    def has_unmerged_copies(self) -> bool:
        return len(np.unique(self.copies)) < len(self.copies)

    def sets_of_copies(self, places: Indices) -> list[Indices]:
        """Return the positions in `places` of each set of copies that were not merged."""
        return [own for own in group_places(self.copies[places]).values() if len(own) > 1]

    @property
    def evidence_shifts(self) -> Floats:
        """What turns each output's negative log evidence on the latent scale into that of y."""
        if not self.targets.likelihood.has_noise:
            return np.zeros(len(self.targets.y))
        spreads = 1 / self.units.from_terms[1:, 1:].sum(axis=1)
        freedom = len(self.rows) - len(self.targets.design)
        return freedom * np.log(self.units.scales) + np.log(spreads).sum()

    def take(self, places: Indices) -> "Problem":
        """Return the problem on some of the distinct rows alone, in the same units."""
        rows, everything = self.rows[places], np.arange(len(places))
        training, response = self.training, self.response
        training = replace(
            training, X=training.X[rows], rows=everything, row_weights=training.row_weights[rows]
        )
        response = response._replace(y=response.y[rows], precisions=response.precisions[rows])
        targets = self.targets.take(places)
        return Problem(
            training,
            response,
            self.units,
            everything,
            everything,
            self.copies[places],
            targets,
            self.per_target,
        )

    def bank(
        self,
        kernels: list[Kernel],
        normalization: Normalization,
        workspace: int,
        places: Indices | None = None,
        backend: str | None = None,
    ) -> Bank:
        """Return a bank of bound kernels on the distinct rows, or on some of those."""
        X, weights = self.X, self.targets.precisions * self.units.precision
        if places is not None:
            X, weights = X[places], weights[places]
        reserve, limit = Reserve(workspace), self.training.settings.memory_limit
        return build_bank(kernels, X, weights, normalization, limit, reserve, backend)


def _targets_agree(copies: Indices, y: Floats, has_prior: bool) -> bool:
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
