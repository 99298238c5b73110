"""The learned kernel of a model that was fitted on features."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.inputs.columns import Header
from mklearn.inputs.table import Rows
from mklearn.kernels.base import Kernel, with_constructor
from mklearn.kernels.evaluation import KernelSet
from mklearn.kernels.normalization import Normalization
from mklearn.kernels.requests import leaves_of


@fill_docstring(Kernel)
@with_constructor
class KernelSum(Kernel):
    """A weighted sum of kernels: the `kernel_` of a model fitted on features.

    It is made by `fit`, and is a kernel like any other. Its arguments are also its attributes.

    Parameters
    ----------
    kernels : tuple of Kernel
        The kernels that have weight, with integer columns and the widths measured in `fit`.
    weights : tuple of float
        Each one's learned weight times its normalising scale.
    cosine : bool
        Whether each kernel is first divided by sqrt(k(x, x) k(z, z)).
    n_features : int
        The number of columns that it expects.
    feature_names : tuple or None, default=None
        Their labels. Dataframes are read by these, and need have only the columns that are read.
    {columns, name, view}
    """

    kernels: Sequence[Kernel]
    weights: Sequence[float]
    cosine: bool
    n_features: int
    feature_names: Sequence[Hashable] | None = None

    reads = None

    def __post_init__(self) -> None:
        vars(self).update(kernels=tuple(self.kernels), weights=tuple(map(float, self.weights)))
        if self.feature_names is not None:
            vars(self).update(feature_names=tuple(self.feature_names))
        super().__post_init__()

    @classmethod
    def of_kept(
        cls,
        kernels: Sequence[Kernel],
        weights: Floats,
        normalization: Normalization,
        header: Header,
    ) -> "KernelSum":
        """Return the sum of those bound kernels that have weight, under a fitted normalisation."""
        kept = np.flatnonzero(weights).tolist()
        factors = normalization.scaled(weights)[kept].tolist()
        cosine = normalization.has_row_factors
        return cls([kernels[j] for j in kept], factors, cosine, header.size, header.labels)

    @property
    def terms(self) -> KernelSet:
        """Its kernels, ready to be evaluated."""
        return KernelSet(self.kernels, Normalization("cosine" if self.cosine else None))

    def only(self, places: Sequence[int]) -> "KernelSum":
        """Return the sum of some of its terms."""
        kernels, weights = (tuple(own[j] for j in places) for own in (self.kernels, self.weights))
        return self.with_changes(kernels=kernels, weights=weights)

    def columns_read(self) -> list[int]:
        """Return the positions, among the `n_features`, of the columns that its kernels read."""
        return sorted(set().union(*{leaf.columns for leaf in leaves_of(self.kernels)}))

    def _parts(self) -> Sequence[Kernel]:
        return self.kernels

    def map_leaves(self, change: Callable[[Kernel], Kernel]) -> Kernel:
        return self.with_changes(kernels=tuple(k.map_leaves(change) for k in self.kernels))

    def _reads_as_one_row(self, x: Any) -> bool:
        is_numeric = np.asarray(x).dtype.kind in "biuf"
        return self.n_features > 1 or (len(x) == 1 and is_numeric)

    def _positions(self, header: Header) -> tuple[int, ...]:
        if self.columns is None and self.feature_names and header.labels:
            try:
                header.find(self.feature_names[k] for k in self.columns_read())
            except ValueError as error:
                raise ValueError(f"The learned kernel does not fit X: {error}.") from None
            # A column that is not read may be absent, and then any other can stand in for it.
            return tuple(header.position_of.get(label, 0) for label in self.feature_names)
        positions = (
            tuple(range(header.size)) if self.columns is None else super()._positions(header)
        )
        if len(positions) != self.n_features:
            raise ValueError(
                f"The kernel was learned on {self.n_features} columns, but got {len(positions)}."
            )
        return positions

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        return self.terms.weighted_sum(self.weights, X, Y)

    def _diagonal(self, X: Rows) -> Floats:
        return self.terms.weighted_diagonal(self.weights, X)

    def _arguments(self) -> list[str]:
        terms = [f"{w:.3g} * {k.name}" for k, w in zip(self.kernels, self.weights, strict=True)]
        if len(terms) > 4:
            terms[3:] = [f"{len(terms) - 3} more"]
        return [" + ".join(terms)] + (["cosine=True"] if self.cosine else [])

    def formula(self) -> str:
        return "KernelSum"
