"""Kernels of rank one: products of one basis function for each of a few columns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legval, legvander

from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.inputs.table import Rows, dense_numbers
from mklearn.kernels.base import Kernel, Storage, with_constructor

# A polynomial whose new part is this small adds nothing: the column has too few distinct values.
EXHAUSTED = 1e-7

# Basis functions are tuples, so that saved models hold plain values:
#   ("cosine", l)                   √2 cos(π l x)
#   ("polynomial", low, high, c)    the Legendre series c, with [low, high] mapped to [-1, 1]
Function = tuple[Any, ...]


def evaluate(function: Function, x: Floats) -> Floats:
    if function[0] == "cosine":
        return math.sqrt(2) * np.cos(math.pi * function[1] * x)
    _, low, high, coefficients = function
    return np.asarray(legval(_to_unit_range(x, low, high), coefficients), dtype=np.float64)


def cosines(x: Floats, weights: Floats, degree: int) -> list[Function]:
    return [("cosine", frequency) for frequency in range(1, degree + 1)]


def polynomials(x: Floats, weights: Floats, degree: int) -> list[Function]:
    """Return the polynomials of degree 1 and up that are orthonormal on the weighted values x.

    Beyond the range of x they stay constant, so that a stray row cannot blow up a prediction.
    """
    low, high = float(x.min()), float(x.max())
    roots = np.sqrt(weights / weights.sum())[:, None]
    design = roots * legvander(_to_unit_range(x, low, high), degree)
    triangle = np.asarray(np.linalg.qr(design, mode="r"))
    count = int(np.append(np.abs(triangle.diagonal()) > EXHAUSTED, False).argmin())
    series = np.zeros((degree + 1, degree + 1))
    series[:count, :count] = np.linalg.inv(triangle[:count, :count]).T
    series *= np.sign(series.diagonal())[:, None]
    return [
        ("polynomial", low, high, tuple(series[k, : k + 1].tolist())) for k in range(1, degree + 1)
    ]


BASES = {"polynomial": polynomials, "cosine": cosines}


def _to_unit_range(x: Floats, low: float, high: float) -> Floats:
    return (np.clip(x, low, high) - (low / 2 + high / 2)) / (high / 2 - low / 2 or 1.0)


@fill_docstring(Kernel)
@with_constructor
class BasisProduct(Kernel):
    """The kernel φ(x) φ(z), where φ multiplies one basis function for each column.

    The hierarchical estimators make these, and list them in `kernel_.kernels`.

    Parameters
    ----------
    functions : sequence of tuple
        One basis function for each column, or none for the constant kernel. `("cosine", l)` is
        √2 cos(π l x). `("polynomial", low, high, c)` is the Legendre series with coefficients c,
        with the range from low to high mapped to [-1, 1].
    {columns, name, view}
    """

    functions: Sequence[Function]

    storage = Storage.FEATURE

    def __post_init__(self) -> None:
        vars(self).update(functions=tuple(self.functions))
        super().__post_init__()

    def leaves(self, unmask: bool = True) -> Sequence[Kernel]:
        return (self,) if self.functions else ()  # The constant kernel reads no column.

    def _feature(self, X: Rows) -> Floats:
        feature = np.ones(len(X))
        for function, column in zip(self.functions, dense_numbers(X).T, strict=False):
            feature *= evaluate(function, column)
        return feature

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        return np.outer(self._feature(X), self._feature(Y))

    def _diagonal(self, X: Rows) -> Floats:
        return self._feature(X) ** 2

    def _arguments(self) -> list[str]:
        return [f"<{self.name or len(self.functions)}>"]
