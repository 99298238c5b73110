"""Kernel ridge regression: the squared loss, for one target or several."""

from typing import Any

import numpy as np

from mklcore.linalg import solve_triangular
from mklcore.rows import RowCache
from mklearn.common.arrays import Floats
from mklearn.common.linalg import first_factor
from mklearn.common.linalg import solve_with_factor as solve_with_factor
from mklearn.tasks.base import Fit, Products
from mklearn.tasks.faces import BlockSystem, can_factor, narrowed, whiten_balanced
from mklearn.tasks.pair_form import PairForm
from mklearn.tasks.pair_task import PairTask
from mklearn.tasks.targets import spread, weighted_median

# Shares of a bound on the eigenvalues, tried until there is a factor. Indefinite kernels need most.
SHIFTS = (0.0, 1e-15, 1e-13, 1e-10, 1e-7, 1e-4, 1e-2, 1.0)
MOST_STEPS = 1000  # of conjugate gradients in one solve
BATCH_ENTRIES, N_COPIES = 2**20, 8  # of kernels × targets × rows at a time, and of those


class Ridge(PairTask):
    """The loss sum((y - predictions)² / ridge) / 2, for y of shape (n_outputs, n).

    Its pair forms have no bounds, so one Cholesky factor of K + diag(ridge) solves them all.
    Where that is too large or too slow, conjugate gradients do.
    """

    name = "squared"
    remedy = "raise alpha"
    is_strictly_concave = True
    ridge: Floats

    def __init__(self, y: Floats, row_weights: Floats, alpha: float) -> None:
        # The coefficients sum to 0 only up to rounding, which a large offset in y would magnify.
        self.origin = np.array([weighted_median(own, row_weights) for own in y])
        self.y = self.targets = np.ascontiguousarray(y - self.origin[:, None])
        self.ridge = alpha / np.maximum(row_weights, 1e-100 * row_weights.max())
        self.wanted_room = 8 * len(row_weights) ** 2
        far = np.full(self.y.shape, np.inf)
        self.form = PairForm(self.y, -far, far)
        self._shares = row_weights / row_weights.sum()
        self.spread = spread(self.y.ravel(), np.tile(row_weights, len(y)))

    def probe(self) -> Floats:
        return self._shares * (self.y - self._means(self.y)[:, None]) / self.spread

    def make_feasible(self, coef: Floats) -> Floats:
        return coef - coef.sum(axis=1, keepdims=True) * self._shares

    def solve(
        self,
        kernel: RowCache,
        start: Floats,
        pull: Floats | float,
        accuracy: float,
        deadline: float,
    ) -> Fit:
        face: Floats | BlockSystem
        if can_factor(kernel, kernel.size):
            face = factor_with_ridge(kernel, self.ridge)
            coef = whiten_balanced(face, self.y + pull)
            solve_triangular(face, coef, False)
        else:
            coef, face = self._iterate(kernel, self.y + pull, start, accuracy, deadline)
        coef = self.make_feasible(coef)
        outputs = kernel.dot(coef)
        return Fit(coef, self._means(self.y + pull - outputs), outputs, face)

    def _iterate(
        self, kernel: RowCache, targets: Floats, start: Floats, accuracy: float, deadline: float
    ) -> tuple[Floats, BlockSystem]:
        """Solve by conjugate gradients, with a larger ridge if the kernel proves indefinite."""
        rows = np.arange(kernel.size)
        largest = max(
            np.abs(kernel.diagonal_entries()).max(), np.abs(kernel.block(rows[:8], rows)).max()
        )
        for shift in SHIFTS:
            system: Any = None  # Free this one before the next is built.
            system = BlockSystem(kernel, rows, self.ridge + shift * len(rows) * largest)
            coef = system.solve(targets, start, accuracy, MOST_STEPS, deadline)
            if system.is_definite:
                break
        return coef, system

    def constant(self) -> Floats:
        return self._means(self.y)

    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        distances = np.abs(self.y - outputs - intercept[:, None]) + errors
        return float((distances / self.ridge * distances).sum()) / 2

    def polish(self, fit: Fit, errors: Floats, penalty: float) -> tuple[float, Floats]:
        return 1.0, self._means(self.y - fit.outputs)

    def curvature(self, kernel: RowCache, fit: Fit, products: Products) -> Floats:
        """Return the Hessian's factor. A batch of targets shares kernel values and one solve."""
        n_outputs, n_rows = fit.coef.shape
        parts, first, size = list[Floats](), 0, 1
        while first < n_outputs:
            outputs, rows = np.indices((min(size, n_outputs - first), n_rows)).reshape(2, -1)
            vectors, first = products(first + outputs, rows), first + size
            n_kernels, vectors = len(vectors), vectors.reshape(-1, n_rows)
            if isinstance(fit.face, BlockSystem):  # Its whitening would couple a batch's targets.
                vectors = fit.face.whiten(vectors)
            else:
                vectors = whiten_balanced(fit.face, vectors)
                room = min(BATCH_ENTRIES, (kernel.room / 8 - n_rows**2) / N_COPIES)
                size = max(int(room / (n_kernels * n_rows)), 1)
            parts.append(vectors.reshape(n_kernels, -1))
            if len(parts) > 1:
                parts = [narrowed(np.hstack(parts))]
        return parts[0]

    def _means(self, values: Floats) -> Floats:
        return (values * self._shares).sum(axis=1)


def factor_with_ridge(kernel: RowCache, ridge: Floats) -> Floats:
    """Return the Cholesky factor of K + diag(ridge), or of the nearest shift that has one."""
    rows = np.arange(len(ridge))

    def shifted(shift: float) -> Floats:
        matrix = kernel.submatrix(rows)
        size = len(rows) * max(matrix.max(), -matrix.min()) if shift else 0.0
        matrix.flat[:: len(rows) + 1] += ridge + shift * size
        return matrix

    if (factor := first_factor(shifted, SHIFTS)) is None:
        raise ValueError(
            "The kernels overflow. Standardise the features, or normalise the kernels."
        )
    return factor
