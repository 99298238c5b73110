"""Whether outputs on held-out rows follow their targets beyond chance, and each view's share."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.covariates import Design

# This many held-out rows are enough, once they put the covariance at so many standard errors.
LEAST_ROWS, AMPLE_Z = 250, 30.0
# Two standard errors, squared. Each pair of rows meets in two folds, which doubles the variance.
Z_SQUARED = 8.0
# Standard errors, to beat a constant. The folds share rows and the best of many candidates is
# tested, and then pure noise passes this in a few searches out of a hundred.
LEAST_Z = 3.5
LEAST_POOLED = 8  # rows, beyond the covariates. Smaller folds, as in leave-one-out, are pooled.


@dataclass(frozen=True)
class Agreement:
    """The covariance of left-out outputs with their targets, and its sampling variance.

    Both are sums over rows, so those of several folds can be added.
    """

    covariance: float = 0.0  # a weighted sum of products, not divided by the total weight
    variance: float = 0.0  # of `covariance`, by a sandwich estimate

    @classmethod
    def of(cls, outputs: Floats, targets: Floats, weights: Floats, numbers: Indices) -> "Agreement":
        """Return one fold's sums, from outputs and targets of shape (n_outputs, n_rows).

        Rows with equal `numbers` are copies, and count as one draw.
        """
        f, y = centred(outputs, weights), centred(targets, weights)
        terms = np.bincount(numbers, weights * (f * residuals(f, y, weights)).sum(axis=0))
        sizes = np.bincount(numbers, weights * np.square(f).sum(axis=0))
        # Divide by 1 − leverage, as the HC3 estimate does. A draw that outweighs the rest is
        # fitted exactly, and would otherwise seem to have no error.
        inflated = terms / np.maximum(1 - sizes / (sizes.sum() or 1.0), 1e-12)
        return cls(float((weights * f * y).sum()), float(np.square(inflated).sum()))

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(self.covariance + other.covariance, self.variance + other.variance)

    def exceeds(self, z: float) -> bool:
        """Say whether the covariance is more than `z` standard errors above 0."""
        return self.covariance > z * math.sqrt(self.variance)


def centred(values: Floats, weights: Floats) -> Floats:
    """Return each row of `values` less its weighted mean."""
    return values - (values * weights).sum(axis=1, keepdims=True) / weights.sum()


def residualize(values: Floats, design: Floats, weights: Floats) -> Floats:
    """Return the residuals of each row of `values`, regressed on the rows of `design`."""
    roots = np.sqrt(weights)
    slopes = np.linalg.lstsq((design * roots).T, (values * roots).T, rcond=1e-10)[0]
    return values - slopes.T @ design


def residuals(outputs: Floats, targets: Floats, weights: Floats) -> Floats:
    """Return centred targets less the positive multiple of centred outputs that fits them best."""
    size = (weights * outputs**2).sum()
    return targets - max((weights * outputs * targets).sum(), 0.0) / (size or 1.0) * outputs


class LeftOut(NamedTuple):
    """Weighted sums over the rows left out, and over the outputs. f_j is a kept kernel's term."""

    products: Floats  # of f_j and y, for each kept kernel
    squares: Floats  # of f_j
    variances: Floats  # for each view: of the sum of its `products`, if the view were noise
    agreement: Agreement  # of the whole function and y
    optimism_per_freedom: float  # what one more fitted parameter adds to a product by chance


class HeldOut(NamedTuple):
    """Some rows that a model has not seen, and its outputs on them, with the rows last."""

    weights: Floats
    numbers: Indices  # Copies of a row have one number, and adjoin.
    outputs: Floats
    targets: Floats
    terms: Iterable[tuple[Indices, Floats]]  # as `terms_of` yields them, in the order of the views


def add_up(folds: Iterable[HeldOut], view_of: Indices, total_weight: float) -> LeftOut:
    """Sum the folds' statistics, stopping early once the covariance with y is beyond doubt."""
    products, squares = np.zeros((2, len(view_of)))
    variances, agreement, unexplained = np.zeros(view_of.max() + 1), Agreement(), 0.0
    n_rows, size = 0, 0.0
    for weights, numbers, outputs, targets, batches in folds:
        f, y = centred(outputs, weights), centred(targets, weights)
        errors = weights * residuals(f, y, weights)
        agreement += Agreement.of(f, y, weights, numbers)
        draws = np.unique(numbers, return_index=True)[1]  # Copies of a row are one draw.
        unexplained += float(np.square(np.add.reduceat(errors, draws, axis=1)).sum()) / len(y)
        for places, terms in batches:
            terms -= np.einsum("jci,i->jc", terms, weights / weights.sum())[..., None]
            products[places] += np.einsum("jci,ci->j", terms, weights * y)
            squares[places] += np.einsum("jci,jci,i->j", terms, terms, weights)
            views, firsts = np.unique(view_of[places], return_index=True)
            by_row = np.add.reduceat(np.einsum("jci,ci->ji", terms, errors), firsts)
            variances[views] += np.square(np.add.reduceat(by_row, draws, axis=1)).sum(axis=1)
        n_rows, size = n_rows + len(draws), size + float((weights * f**2).sum())
        if n_rows >= LEAST_ROWS and agreement.exceeds(AMPLE_Z):
            break
    # Under a small C, or in LPBoost, the function is only a fraction of the size of its targets.
    fraction = size / max(agreement.covariance, size, 1e-300)
    optimism_per_freedom = fraction * unexplained / total_weight
    return LeftOut(products, squares, variances, agreement, optimism_per_freedom)


def shares_of(views: Iterable[Hashable], credits: Floats) -> dict[Hashable, float]:
    """Return each view's credit over the sum of all the credits."""
    return dict(zip(views, (credits / (credits.sum() or 1)).tolist(), strict=True))


def credits_of(sums: LeftOut, view_of: Indices, freedom: Floats) -> Floats:
    """Return each view's covariance with y, shrunk for chance and for optimism.

    Optimism is what a kernel's term gains because its weight was fitted on the left-out rows too;
    `freedom` has each weight's degrees of freedom. All credits are 0 unless the covariance of the
    whole function is significant.
    """
    optimism = sums.optimism_per_freedom * freedom
    overall = replace(sums.agreement, covariance=sums.agreement.covariance - optimism.sum())
    if not overall.exceeds(math.sqrt(Z_SQUARED + freedom.sum())):  # The optimism varies too.
        return np.zeros(len(sums.variances))
    products = np.bincount(view_of, sums.products).astype(np.float64)
    # A view with a negative covariance offsets others. Noise leans that way, so it needs more.
    sizes = np.maximum(np.abs(products) - np.bincount(view_of, optimism), 0.0)
    chance = Z_SQUARED * sums.variances * np.where(products < 0, 2, 1)
    beyond_chance = np.maximum(sizes**2 - chance, 0.0) / np.maximum(sizes, 1e-300)
    credits = np.sign(products) * beyond_chance + 0.0
    return credits if credits.sum() > 0 else products  # Many weak views can add up.


class Validation(NamedTuple):
    """A fold's validation rows, with the rows last."""

    rows: Indices
    outputs: Floats  # less their mean on the training rows
    targets: Floats
    gain: float  # in the score, over the most frequent class; NaN if it does not count classes


def beats_constant(folds: list[Validation], weights: Floats, design: Design) -> bool:
    """Say whether a candidate scores above a constant, and follows y beyond chance."""
    gains = [fold.gain for fold in folds if not np.isnan(fold.gain)]
    least = LEAST_POOLED + len(design.values) - 1
    pools = [[fold] for fold in folds if len(fold.rows) >= least]
    if small := [fold for fold in folds if len(fold.rows) < least]:
        pools.append(small)
    agreement = sum((_agreement(pool, weights, design) for pool in pools), Agreement())
    return bool(not gains or np.mean(gains) > 0) and agreement.exceeds(LEAST_Z)


def _agreement(pool: list[Validation], weights: Floats, design: Design) -> Agreement:
    rows, outputs, targets = (np.hstack([fold[k] for fold in pool]) for k in range(3))
    if not (weights := weights[rows]).any():
        return Agreement()
    if not design.coding:
        return Agreement.of(outputs, targets, weights, rows)
    terms = design.values[:, rows]
    outputs, targets = (residualize(own, terms, weights) for own in (outputs, targets))
    found = Agreement.of(outputs, targets, weights, rows)
    # The covariates have used up some of these rows' freedom to differ by chance.
    return replace(found, variance=found.variance * len(rows) / max(len(rows) - len(terms), 1))
