"""The arguments of a Bayesian fit that describe y, checked, and the likelihood that y gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_choice, check_flag, show_value
from mklearn.fitting.losses import read_classes
from mklearn.gp.likelihoods import Gaussian, Likelihood, NegativeBinomial, Ordinal, Poisson, Probit
from mklearn.inputs.arrays import with_gaps
from mklearn.inputs.codings import ClassCoding, LabelCoding, RealCoding
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.targets import (
    read_counts,
    read_groups,
    read_order,
    read_precision,
    read_present,
    read_real_targets,
    read_with_gaps,
    require_targets,
)

COUNTS = {own.name: own for own in (Poisson(), NegativeBinomial((-1.0,)))}
# The probit needs a factorisation for each class, and least squares one for them all. That ranks
# many classes as well, unless one is rare: it has under this share of the mean class's rows.
MOST_PROBIT_CLASSES, MOST_IF_RARE, RARE = 20, 100, 0.2

TargetCoding: TypeAlias = ClassCoding | LabelCoding | RealCoding


@dataclass(frozen=True)
class Options:
    """The arguments that only the Bayesian estimators have, checked."""

    are_classes: bool
    likelihood: str
    views: Any
    per_target: bool
    inference: str
    correlated_targets: bool = False
    order: Sequence[Any] = ()  # of the classes, for a y that has lost its categorical type

    def __post_init__(self) -> None:
        names = ("probit", "ordinal") if self.are_classes else COUNTS
        check_choice("likelihood", self.likelihood, ("auto", *names, "gaussian"))
        check_flag("per_target", self.per_target)
        check_flag("correlated_targets", self.correlated_targets)
        check_choice("inference", self.inference, ("auto", "exact", "approximate"))


class Piece(NamedTuple):
    """The arguments of `fit`, or consecutive rows of them. `first` is the number of the first."""

    first: int
    X: Any
    y: Any
    precision: Any
    groups: Any


class Response(NamedTuple):
    """y, the rows' precisions and their groups, checked, and the likelihood that y gets."""

    coding: TargetCoding
    y: NDArray[Any]  # as numbers
    likelihood: Likelihood
    precisions: Floats
    groups: NDArray[np.uint64] | None  # as hashes
    adapts: bool  # whether real targets may have gross errors, skew, a bound or uneven noise

    @classmethod
    def read(
        cls, owner: str, options: Options, labels: Any, n_rows: int, given: Piece
    ) -> "Response":
        """Check the arguments against the `labels` and the number of the rows of X."""
        require_targets(owner, given.y)
        require_same_rows(labels, y=given.y, precision=given.precision, groups=given.groups)
        precisions = read_precision(given.precision, n_rows)
        found = (_read_classes if options.are_classes else _read_numbers)(options, given.y, n_rows)
        groups = None if given.groups is None else read_groups(given.groups, n_rows)
        if groups is not None and (groups == groups[0]).all():
            raise ValueError(
                "groups has only one group, whose effect cannot be told from the intercept. Give "
                "each row's subject, or no groups."
            )
        # Groups of one row each are more noise, and only counts have none of their own.
        if groups is not None and len(np.unique(groups)) == n_rows:
            groups = groups if isinstance(found[2], Poisson) else None
        adapts = not options.are_classes and options.likelihood == "auto"
        return cls(*found, precisions, groups, adapts)

    @property
    def outputs(self) -> Floats:
        """What the likelihood reads, of shape (n_outputs, n_rows)."""
        return self.coding.as_outputs(self.y).astype(np.float64)

    @property
    def is_real(self) -> bool:
        """Whether y is numbers, and not classes or labels."""
        return isinstance(self.coding, RealCoding)

    @property
    def has_signs(self) -> bool:
        """Whether the outputs follow ±1, and are to be calibrated to log-odds."""
        return not (self.is_real or isinstance(self.likelihood, Ordinal))

    @property
    def n_covariances(self) -> int:
        """The number of factorisations in one sweep of expectation propagation."""
        return 1 if self.likelihood.has_noise else len(self.coding.as_outputs(self.y[:1]))

    def take(self, rows: Indices) -> "Response":
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(y=self.y[rows], precisions=self.precisions[rows], groups=groups)


def has_several_columns(y: Any) -> bool:
    """Say whether a classifier's y is multilabel."""
    values = read_present(y, "y")
    return values.ndim == 2 and values.shape[1] > 1


def _read_numbers(options: Options, y: Any, n_rows: int) -> tuple[TargetCoding, Any, Likelihood]:
    if options.correlated_targets:
        values = read_with_gaps(y, n_rows)
        return RealCoding(values.ndim), values, Gaussian()
    if n_rows < 2:
        raise ValueError("X has 1 sample, and a variance needs at least 2.")
    if options.likelihood not in COUNTS:
        if with_gaps(y).ndim == 2 and np.isnan(values := read_with_gaps(y, n_rows)).any():
            raise ValueError(
                f"Input y contains NaN in row {np.isnan(values).any(axis=1).argmax()}. Drop those "
                "rows; or give kernels, and set correlated_targets=True."
            )
        values = read_real_targets(y, n_rows, several=True)
        return RealCoding(values.ndim), values, Gaussian()
    if not (values := read_counts(y, n_rows)).any():
        raise ValueError(
            "Every count in y is 0, so its rate has no logarithm. Add rows with events."
        )
    return RealCoding(values.ndim), values, COUNTS[options.likelihood]


def _read_classes(options: Options, y: Any, n_rows: int) -> tuple[TargetCoding, Any, Likelihood]:
    name, coding = options.likelihood, None
    if has_several_columns(y):
        values = (coding := LabelCoding(read_present(y, "y").shape[1])).read(y, n_rows)
        if name == "ordinal":
            raise ValueError('likelihood="ordinal" takes one column of y. Fit a model for each.')
        return coding, values, _for_classes(name, values.sum(axis=0))
    classes, codes = read_classes(y, n_rows)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}. A classifier needs rows of at "
            "least two classes."
        )
    order = read_order(y) or list(options.order)
    if not (name == "ordinal" or (name == "auto" and order and len(classes) > 2)):
        return ClassCoding(classes), codes, _for_classes(name, np.bincount(codes))
    if not order and isinstance(classes[0], str):
        raise ValueError(
            f'likelihood="ordinal" needs the order of the classes, and y is text such as '
            f"{show_value(classes[0])}. Give integers, or pandas.Categorical(y, categories=[...], "
            "ordered=True)."
        )
    ranks = np.argsort(np.argsort([order.index(own) for own in classes] if order else classes))
    return ClassCoding(classes, ranks=ranks), codes, Ordinal.of(ranks[codes])


def _for_classes(name: str, counts: NDArray[Any]) -> Likelihood:
    """Return the likelihood for classes or labels that have so many rows each."""
    most = MOST_IF_RARE if counts.min() < RARE * counts.mean() else MOST_PROBIT_CLASSES
    return Probit() if name == "probit" or (name == "auto" and len(counts) <= most) else Gaussian()
