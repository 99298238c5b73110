"""Kernels that are a function of the squared distance or of the inner product."""

import math
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.random import RandomState

from mklcore.geometry import Distances, Geometry, Normalized, Products, Stored
from mklcore.linalg import inner_products
from mklcore.vector import Metric
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_flag, check_number
from mklearn.inputs.statistics import column_moments
from mklearn.inputs.table import (
    Rows,
    Table,
    as_rows,
    packed_of,
    stored_values,
    to_sparse,
    with_values,
)
from mklearn.kernels.base import Kernel, with_constructor
from mklearn.kernels.products import products_between, squared_norms
from mklearn.kernels.profile import DecayKernel, ProfileKernel

SPARSE_SHARE = 0.1  # of the cells. With fewer that are not 0, sparse rows beat a matrix product.


class EuclideanKernel(ProfileKernel):
    """A kernel whose tiles are matrix products, and that can read its columns where they lie."""

    def _geometry(self, X: Rows, Y: Rows) -> Floats:
        if packed_of(X) or packed_of(Y):
            return self._packed_geometry(X, Y).astype(np.float64, copy=False)
        return super()._geometry(X, Y)

    def tiles_among(self, features: Rows) -> Geometry:
        if packed_of(features):
            return Stored(self._packed_geometry(features, features), np.arange(len(features)))
        return super().tiles_among(features)

    def _packed_geometry(self, X: Rows, Y: Rows) -> Floats:
        products = products_between(X, Y)
        if self._metric != Metric.SQUARED:
            return products
        distances = products.astype(np.float64, copy=False)
        distances *= -2
        distances += squared_norms(X)[:, None]
        distances += squared_norms(Y)
        return np.maximum(distances, 0.0, out=distances)

    def _dense_tiles(
        self, X: Floats, Y: Floats, columns: tuple[int, ...] | None = None
    ) -> Geometry:
        kind = Distances if self._metric == Metric.SQUARED else Products
        return kind(X, Y, np.arange(X.shape[1]) if columns is None else np.array(columns, np.intp))


@fill_docstring(Kernel)
@with_constructor
class Gaussian(DecayKernel, EuclideanKernel):
    """The kernel `exp(-multiplier * gamma * ‖x - z‖²)`.

    Parameters
    ----------
    gamma : float, "scale" or "median", default="scale"
        "scale" is 1 / the sum of the columns' variances, which on centred columns is the rule of
        `sklearn.svm.SVC`. "median" is 1 / the median non-zero squared distance. Both are measured
        in `fit`, on the kernel's own columns.
    multiplier : float, default=1.0
        A factor on gamma, for a range of widths around one of the rules.
    {columns, name, view}

    Examples
    --------
    >>> Gaussian(0.5)([[0.0], [1.0]]).round(3)
    array([[1.   , 0.607],
           [0.607, 1.   ]])
    """

    gamma: float | str = "scale"
    _: KW_ONLY
    multiplier: float = 1.0

    _metric = Metric.SQUARED

    def _half_mean_distance(self, X: Rows, weights: Floats, random_state: RandomState) -> float:
        """Half the mean squared distance is the sum of the columns' variances."""
        if isinstance(X, Table):
            return float(column_moments(X, weights).variance.sum())
        shares, shifted = weights / weights.sum(), X - X[0]  # Constant columns become exact zeros.
        shifted -= np.einsum("i,ij->j", shares, shifted)
        return float(np.einsum("i,ij,ij->", shares, shifted, shifted))

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        # A smooth kernel needs roughly sixteen basis functions along each column.
        return n_columns == 1 or 4 * n_columns <= math.log2(max_rank)


class InnerProductKernel(EuclideanKernel):
    """A power of a shifted inner product."""

    _metric = Metric.PRODUCT

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        degree = int(self.profile()[2])
        return math.comb(n_columns + degree, degree) <= max_rank

    def _geometry(self, X: Rows, Y: Rows) -> Floats:
        if isinstance(X, Table) or isinstance(Y, Table):
            return super()._geometry(X, Y)
        return inner_products(X, Y)


@fill_docstring(Kernel)
@with_constructor
class Polynomial(InnerProductKernel):
    """The kernel `(gamma * x·z + coef0) ** degree`.

    Parameters
    ----------
    degree : int
        The power, from 1 to 1000.
    gamma : float, default=1
        The factor on the inner product. Positive.
    coef0 : float, default=1
        The constant that is added to it. Not negative.
    {columns, name, view}

    Examples
    --------
    >>> Polynomial(2)([[1.0, 2.0]], [[3.0, 0.0]])
    array([[16.]])
    """

    degree: int
    gamma: float = 1
    coef0: float = 1

    def __post_init__(self) -> None:
        advice = "Otherwise the kernel is not positive semidefinite."
        vars(self).update(
            degree=check_degree("degree", self.degree),
            gamma=check_number("gamma", self.gamma, 0, advice=advice),
            coef0=check_number("coef0", self.coef0, 0, closed="left", advice=advice),
        )
        super().__post_init__()

    def profile(self) -> tuple[float, float, float]:
        return (self.gamma, self.coef0, float(self.degree))

    def formula(self) -> str:
        rest = f", gamma={self.gamma:.4g}" if self.gamma != 1 else ""
        rest += f", coef0={self.coef0:.4g}" if self.coef0 != 1 else ""
        return f"Polynomial(degree={self.degree}{rest})"


@fill_docstring(Kernel)
class Linear(InnerProductKernel):
    """The inner product of two rows, `x·z`.

    Parameters
    ----------
    {columns, name, view}
    """


@fill_docstring(Kernel)
@with_constructor
class Tanimoto(ProfileKernel):
    """The kernel `x·z / (‖x‖² + ‖z‖² - x·z)`, for molecular fingerprints and other counts.

    On bits it is the Jaccard index: those that both rows have, over those that either has. Two rows
    of zeros get 1. Rows that are mostly zeros are compared as sparse ones, however they are given.

    Parameters
    ----------
    fills_missing : bool, default=False
        Whether a missing cell counts as 0. Otherwise it is refused.
    {columns, name, view}

    Examples
    --------
    >>> Tanimoto()([[1, 1, 0, 1]], [[0, 1, 1, 1]])
    array([[0.5]])
    """

    _: KW_ONLY
    fills_missing: bool = False

    _metric = "tanimoto"
    has_unit_diagonal = keeps_features = True

    def __post_init__(self) -> None:
        vars(self).update(fills_missing=check_flag("fills_missing", self.fills_missing))
        super().__post_init__()

    def formula(self) -> str:
        return "Tanimoto()"

    def features(self, X: Rows) -> Rows:
        values = np.nan_to_num(stored_values(X))
        X = as_rows(with_values(X, values), {})
        return to_sparse(X) if np.count_nonzero(values) < SPARSE_SHARE * values.size else X

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        left, right = squared_norms(X), squared_norms(Y)
        if not np.isfinite(left.max(initial=0) + right.max(initial=0)):
            raise self.not_finite_error()
        return Normalized(Linear()._tiles(X, Y), left, right, True)


def check_degree(name: str, degree: Any, advice: str = "") -> int:
    """Return a whole power as an int, even if it was given as a float."""
    if isinstance(degree, float | np.floating) and degree % 1 == 0:
        degree = int(degree)
    return check_number(name, degree, 1, 1000, closed="both", integer=True, advice=advice)


def is_gaussian(kernel: object) -> bool:
    """Say whether a kernel is a Gaussian of its columns, standardised or as they are."""
    return isinstance(kernel, ProfileKernel) and isinstance(kernel.formula_kernel, Gaussian)


def gamma_of(gaussian: Kernel) -> float:
    """Return the width of a bound Gaussian, which may be standardised or masked."""
    return float(gaussian.profiled.profile()[0])


def with_gamma(gaussian: Kernel, gamma: float) -> Kernel:
    """Return a bound Gaussian, which may be standardised or masked, with another width."""
    return gaussian.map_leaves(lambda leaf: leaf.profiled.with_formula(Gaussian(gamma)))
