"""What a solver needs from a loss, and the spreading of dual variables that several share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mklcore.rows import RowCache
from mklearn.common.arrays import Floats, Indices

# Given (outputs, rows), returns (coef @ K_j)[outputs, rows] for some kernels j, one to a row.
Products = Callable[[Indices, Indices], Floats]


class Fit(NamedTuple):
    """A model on one kernel K. Its predictions are `outputs + intercept[:, None]`."""

    coef: Floats  # (n_outputs, n), feasible for the dual
    intercept: Floats  # (n_outputs,); a `SmoothTask` has all its fixed effects here
    outputs: Floats  # coef @ K
    face: Any = None  # what `curvature` can reuse from the solve, such as a Cholesky factor

    @property
    def squared_norm(self) -> float:
        """‖f‖² = coef @ K @ coef, summed over the outputs. Rounding can make it negative."""
        return float((self.coef * self.outputs).sum())


class Task(ABC):
    """A loss L and its dual: for one kernel K, maximise dual(coef) - coef @ K @ coef / 2.

    The solver "smo" also needs it to be a `PairTask`. "qcqp" needs `conic_dual(coef, unit)`, which
    returns dual(unit * coef) / unit² and the constraints on `coef`, in cvxpy.
    """

    name: str
    option = ""  # the argument that asks for it, where an estimator has a choice
    remedy = "lower C"  # for a problem too badly scaled to solve
    targets: Any = None  # what the outputs should follow, of shape (n_outputs, n), if anything
    spread = 1.0  # of the targets, in their own units
    origin: Any = 0.0  # subtracted from the targets, and to be added back to the intercept
    is_strictly_concave = False  # whether `dual` is, so that the best coefficients are unique
    lone_accuracy = 1.0  # what to solve to if there is one kernel, and so only one solve
    wanted_room = 0  # bytes for a matrix without which every solve is much slower

    @abstractmethod
    def start(self) -> Floats:
        """Return feasible coefficients for a first solve."""

    @abstractmethod
    def probe(self) -> Floats:
        """Return coefficients whose prices rank the kernels, before anything is solved."""

    @abstractmethod
    def make_feasible(self, coef: Floats) -> Floats:
        """Return feasible coefficients near these."""

    @abstractmethod
    def solve(
        self,
        kernel: RowCache,
        start: Floats,
        pull: Floats | float,
        accuracy: float,
        deadline: float,
    ) -> Fit:
        """Maximise the dual plus sum(pull * coef), to a relative gap of about `accuracy`.

        Returns what it has when `time.perf_counter()` passes `deadline`.
        """

    @abstractmethod
    def dual(self, coef: Floats) -> float:
        """Return the term of the dual objective that does not depend on the kernel."""

    @abstractmethod
    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        """Return the largest loss of any outputs within `errors` of these."""

    @abstractmethod
    def curvature(self, kernel: RowCache, fit: Fit, products: Products) -> Floats:
        """Return B, where B @ B.T is the Hessian of the optimal value in the kernels' weights.

        `fit` is what `solve` returned for this `kernel`.
        """

    def polish(self, fit: Fit, errors: Floats, penalty: float) -> tuple[float, Floats]:
        """Return the factor t >= 0 by which to scale a fitted function, and the intercept to use.

        `penalty` is the function's Ω², and `errors` bound those in its outputs.
        """
        return 1.0, fit.intercept

    def constant(self) -> Floats:
        """Return the intercepts of a model that has no kernel."""
        return np.zeros(len(self.start()))

    def output_size(self, coef: Floats, outputs: Floats) -> float:
        """Return the size against which errors in the outputs count."""
        return self.spread


def fill(caps: Floats, total: float) -> Floats:
    """Spread `total` over the first entries, each up to its cap."""
    return np.clip(total - np.append(0.0, np.cumsum(caps[:-1])), 0.0, caps)


def scattered_order(size: int) -> Indices:
    """Return a permutation whose every prefix is spread evenly, in case the rows are sorted."""
    return np.argsort(np.arange(size) * 0.6180339887498949 % 1)
