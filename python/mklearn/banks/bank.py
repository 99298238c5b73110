"""The interface through which tasks and solvers read the training kernels, whatever their store."""

import copy
from functools import partial
from typing import Any

import numpy as np

from mklcore.rows import RowCache, RowSource
from mklearn.banks.placement import StoredKernels
from mklearn.banks.stores import Grams
from mklearn.common.arrays import Floats, Indices, Mask, spans, tile_side
from mklearn.common.memory import Budget
from mklearn.kernels.evaluation import KernelSet
from mklearn.kernels.normalization import CONSTANT

ROUNDING = float(np.finfo(np.float64).eps)
TRUE_BATCH = 16  # kernels that are computed afresh at a time
FIRST_REPRICED = 32  # upper bounds replaced by exact prices in one pass; doubles each pass


class Bank:
    """D normalised kernels on n rows. Coefficients have shape (n_outputs, n) throughout."""

    def __init__(
        self, grams: Grams, stored: StoredKernels, cache: RowCache, budget: Budget, weights: Floats
    ) -> None:
        """Fit the normalisation under the rows' `weights`, unless it has its scales already."""
        self.n_kernels, self.n_rows = len(grams.kernels), cache.size
        self.shelf, self.budget = stored.shelf, budget
        # A gap is a certificate only while this is empty. A negative price adds to it.
        self.indefinite = list(stored.indefinite)
        self._allowances = stored.allowances if np.isfinite(stored.allowances).any() else None
        self._roots, self._test = grams.diagonals, stored.test  # The roots are of the diagonals.
        self._cache, self._grams = cache, grams
        self._combined: tuple[bytes, bytes, float] | None = None  # the sum that is in the cache
        self._everything = np.arange(self.n_kernels)
        self._precision = self.shelf.residuals + ROUNDING

        self.scales: Any = np.ones(self.n_kernels)
        self.normalization = grams.normalization
        if self.normalization.scales is None:
            shares = weights / weights.sum()
            means, mean_entries = self.mean_diagonals(shares), partial(self.price, shares[None])
            self.normalization = self.normalization.fit(means, mean_entries, weights.sum())
        self.scales = self.normalization.scales

    @property
    def is_known_definite(self) -> bool:
        """Whether every kernel is semidefinite by its formula, and none has failed a test."""
        return self._allowances is None and not self.indefinite

    def test(self, kernels: Indices) -> None:
        """Make any tests of definiteness that were put off for these kernels.

        A gap needs only those of the kernels that have weight. Its lower bound holds for any
        symmetric matrices, since it takes each price as 0 or more.
        """
        self.indefinite = sorted({*self.indefinite, *self._test(kernels.tolist())})

    def price(self, coef: Floats, kernels: Indices | None = None) -> Floats:
        """Return s_j = sum over outputs of coef @ K_j @ coef, for `kernels` or for all."""
        kernels = self._everything if kernels is None else kernels
        return self._scaled(self.shelf.price(coef, kernels), coef, kernels)

    def price_from_above(self, coef: Floats, weights: Floats | None = None) -> Floats:
        """Return upper bounds on all prices, exact for the highest and for those with weight."""
        prices, is_exact = self.shelf.estimate(coef, self._everything)
        prices = self._scaled(prices, coef, self._everything)
        if is_exact.all():
            return prices
        repriced = np.flatnonzero(~is_exact & (False if weights is None else weights != 0))
        count = FIRST_REPRICED
        while True:
            prices[repriced], is_exact[repriced] = self.price(coef, repriced), True
            repriced = np.flatnonzero(~is_exact & (prices > prices[is_exact].max(initial=0.0)))
            if len(repriced) == 0:
                return prices
            repriced, count = repriced[np.argsort(-prices[repriced])[:count]], 2 * count

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        """Return (coef @ K_j)[outputs, rows] for each j of `kernels`, one kernel to a row."""
        if len(outputs) and np.ptp(outputs) < len(coef) - 1:  # The others would only cost time.
            coef, outputs = coef[outputs.min() : outputs.max() + 1], outputs - outputs.min()
        outputs, rows = np.ascontiguousarray(outputs), np.ascontiguousarray(rows)
        products = self.shelf.apply(coef, kernels, outputs, rows)
        products *= self.scales[kernels, None]
        return products

    def products(self, coef: Floats, kernels: Indices | None = None) -> Floats:
        """Return coef @ K_j for `kernels` or for all, in the shape (count, n_outputs, n)."""
        kernels = self._everything if kernels is None else kernels
        outputs, rows = np.indices(coef.shape).reshape(2, -1)
        return self.apply(coef, kernels, outputs, rows).reshape(len(kernels), *coef.shape)

    def combine(self, weights: Floats, ridge: float = 0.0) -> RowCache:
        """Return the rows of sum(weights * K) + ridge * I, in a cache that the next call reuses."""
        kernels = (weights * self.scales).nonzero()[0]
        scaled = weights[kernels] * self.scales[kernels]
        wanted = (kernels.tobytes(), scaled.tobytes(), ridge)
        if wanted != self._combined:
            totals, roots = self._by_diagonal(kernels, scaled)
            diagonal = np.einsum("j,ji,ji->i", totals, roots, roots)
            self._cache.reset(self.shelf.rows(kernels, scaled), diagonal, ridge)
            self._combined = wanted
        return self._cache

    def sum_matrix(self, weights: Floats, rows: Indices | None = None) -> Floats:
        """Return sum(weights * K) as a new matrix, on some increasing rows or on all."""
        return self.combine(weights).submatrix(np.arange(self.n_rows) if rows is None else rows)

    def matrix(self, kernel: int, rows: Indices | None = None) -> Floats:
        """Return one kernel on some increasing rows, or on all. It overwrites `combine`'s rows."""
        return self.sum_matrix((self._everything == kernel).astype(np.float64), rows)

    def single_rows(self) -> list[RowSource]:
        """Return a source of rows for each normalised kernel."""
        self.shelf.rows(self._everything, self.scales)  # Those stored on demand come in one go.
        return [
            self.shelf.rows(self._everything[j : j + 1], self.scales[j : j + 1])[0]
            for j in range(self.n_kernels)
        ]

    def diagonals(self) -> Floats:
        """Return the normalised kernels' diagonals, of shape (n_kernels, n)."""
        return self.scales[:, None] * self._roots.table[self._roots.row_of] ** 2

    def mean_diagonals(self, row_weights: Floats | None = None) -> Floats:
        """Return each kernel's mean diagonal entry, under `row_weights` that sum to 1 if given."""
        if row_weights is None:
            row_weights = np.full(self.n_rows, 1 / self.n_rows)
        roots, row_of = self._roots
        return self.scales * np.einsum("i,ji,ji->j", row_weights, roots, roots)[row_of]

    def largest_diagonals(self) -> Floats:
        return self.scales * self._roots.table.max(axis=1)[self._roots.row_of] ** 2

    def errors(
        self, coef: Floats, weights: Floats, kernels: Indices | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """Bound the errors that storage and rounding cause, in prices and in outputs.

        Returns a bound for the price of each of `kernels`, and one for each entry of coef @
        sum(weights * K). `weights` has one entry for each of `kernels`.
        """
        magnitudes = self._roots.against(np.abs(coef), kernels)
        slack = (self._precision[kernels] * self.scales[kernels])[:, None] * magnitudes
        used = weights.nonzero()[0]
        amounts = np.abs(weights[used, None]) * slack[used]
        totals, roots = self._by_diagonal(self._everything[kernels][used], amounts)
        return (slack * magnitudes).sum(axis=1), np.einsum("jc,ji->ci", totals, roots)

    def true_outputs(self, coef: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return coef @ sum(weights * K), bypassing the stores, and bounds on its rounding."""
        X, used = self._grams.X, np.flatnonzero(weights * self.scales)
        kept = KernelSet(self._grams.kernels, self.normalization).subset(used.tolist())
        scaled = weights[used] * self.scales[used]
        outputs = kept.expand(scaled.tolist(), X, X, coef, tile_side(self.budget.left)).T
        amounts = ROUNDING * np.abs(scaled)[:, None] * self._roots.against(np.abs(coef), used)
        return outputs, np.einsum("jc,ji->ci", *self._by_diagonal(used, amounts))

    def true_prices(self, coef: Floats) -> Floats:
        """Return upper bounds on all the prices, from the kernels and not from the stores."""
        whole = KernelSet(self._grams.kernels, self.normalization)
        support = np.flatnonzero(coef.any(axis=0))
        rows, packed = self._grams.X[support], coef[:, support]
        prices = ROUNDING * np.square(self._roots.against(np.abs(coef), slice(None))).sum(axis=1)
        for batch in spans(self.n_kernels if len(support) else 0, TRUE_BATCH):
            some, side = whole.subset(self._everything[batch].tolist()), tile_side(self.budget.left)
            terms = some.expand_apart([1.0] * len(some.kernels), rows, rows, packed, side)
            prices[batch] += np.einsum("ijc,ci->j", terms, packed).clip(min=0.0)
        return prices * self.scales

    def price_errors(self, coef: Floats) -> Floats:
        """Bound the error that storage and rounding cause in each entry of `price(coef)`."""
        return self.errors(coef, np.zeros(self.n_kernels))[0]

    def are_constant(self, row_weights: Floats) -> Mask:
        """Say which kernels are constant on the rows that have weight."""
        shares = row_weights / row_weights.sum()
        return self.price(shares[None]) >= (1 - CONSTANT) * self.mean_diagonals(shares)

    def without(self, kernels: Indices) -> "Bank":
        """Return a copy in which `kernels` are 0. The two share a cache, so use one at a time."""
        self.forget_rows()
        other = copy.copy(self)
        other.scales = np.where(np.isin(self._everything, kernels), 0.0, self.scales)
        return other

    def forget_rows(self) -> None:
        """Invalidate the cache of rows, which an interrupted solve may have left half filled."""
        self._combined = None

    def _scaled(self, prices: Floats, coef: Floats, kernels: Indices) -> Floats:
        """Normalise the stores' prices. A negative one proves its kernel indefinite."""
        if self._allowances is not None and prices.min(initial=0.0) < 0:
            is_proof = prices / np.square(coef).sum() < -self._allowances[kernels]
            self.indefinite = sorted({*self.indefinite, *kernels[is_proof].tolist()})
        return np.maximum(prices * self.scales[kernels], 0.0)

    def _by_diagonal(self, kernels: Indices, amounts: Floats) -> tuple[Floats, Floats]:
        """Return `amounts` and the square roots of the diagonals of `kernels`, row for row.

        All the kernels with a unit diagonal share the first row, which holds their amounts' sum.
        """
        rows = self._roots.row_of[kernels]
        others = rows.nonzero()[0]
        totals = np.concatenate([amounts[rows == 0].sum(axis=0, keepdims=True), amounts[others]])
        return totals, self._roots.table[np.concatenate([[0], rows[others]])]
