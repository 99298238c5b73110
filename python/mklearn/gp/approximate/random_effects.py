"""Random effects of a category that has more levels than there are inducing points to spare."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from mklearn.batches.on_cluster import Batches
from mklearn.common.arrays import Floats, Indices, sums_by
from mklearn.gp.approximate.nystrom import MOST_LEVERAGE
from mklearn.gp.approximate.points import Points, pick
from mklearn.inputs.duplicates import number_distinct
from mklearn.inputs.table import Rows
from mklearn.kernels.category_levels import find_levels, number_levels

LOG_RATIOS = (-14.0, 14.0)  # of the levels' variance to that of the noise


@dataclass(frozen=True)
class RandomEffect:
    """The posterior of each level's random effect. The last entry serves any unseen level."""

    column: int
    keys: tuple[Hashable, ...]
    effects: Floats  # (n_levels + 1, n_outputs), on the latent scale
    variances: Floats  # of those, over the variance of the noise

    def codes(self, X: Rows) -> Indices:
        """Return each row's position in `keys`, or -1, which indexes the last entry."""
        return find_levels(X, self.column, self._place_of)

    @cached_property
    def _place_of(self) -> dict[Hashable, int]:
        return dict(zip(self.keys, np.arange(len(self.keys)).tolist(), strict=True))


class Sums(NamedTuple):
    """Sums over the rows of each level."""

    keys: list[Hashable]
    counts: Floats
    squares: Floats  # of the residuals
    weights: Floats
    residuals: Floats
    scores: Floats


class FittedEffect(NamedTuple):
    effect: RandomEffect
    without_validation: RandomEffect  # as if the validation rows had been left out
    variance: float  # of the effects
    error: float  # its standard error
    score_squares: Floats  # for the covariates' standard errors


def fit_random_effect(
    column: int, batches: Batches, validation: Indices, has_noise: bool
) -> FittedEffect:
    """Return the one-way random-effects model whose variances have the most evidence.

    Unless the likelihood `has_noise`, the residuals are of sites, whose precisions are known. Those
    of a rare class look far more precise than they are, and chance would pass for effects.
    """
    sums = batches.reduce(partial(_sums, column), _add)
    weights, n_outputs = sums.weights, sums.residuals.shape[1]
    n_rows, squares = sums.counts.sum(), sums.squares.sum() / n_outputs
    between = np.square(sums.residuals).sum(axis=1) / weights

    def explained(ratio: float) -> float:
        return between @ (ratio * weights / (1 + ratio * weights)) / n_outputs

    def noise_at(ratio: float) -> float:
        left = max(squares - explained(ratio), 1e-12 * squares, 1e-300)
        return left / n_rows if has_noise else 1.0

    def loss(log_ratio: float) -> float:
        ratio = math.exp(log_ratio)
        # The last term is a weak prior. Levels of one row each cannot tell effects from noise.
        sizes = np.log1p(ratio * weights).sum() + 2 * math.log1p(ratio)
        misfit = n_rows * math.log(noise_at(ratio)) if has_noise else -explained(ratio)
        return float(misfit + sizes)

    ratio = math.exp(minimize_scalar(loss, bounds=LOG_RATIOS, method="bounded").x)
    noise = noise_at(ratio)
    error = noise * math.sqrt(2 / n_outputs / np.square(weights / (1 + ratio * weights)).sum())

    def posterior(totals: Sums) -> RandomEffect:
        variances = 1 / (np.append(totals.weights, 0.0) + 1 / ratio)
        effects = np.pad(totals.residuals, ((0, 1), (0, 0))) * variances[:, None]
        return RandomEffect(column, tuple(totals.keys), effects, variances)

    held_out = pick(batches, validation)
    without = _add(sums, _sums(column, replace(held_out, shares=-held_out.shares)))
    score_squares = np.square(sums.scores).sum(axis=0)
    return FittedEffect(posterior(sums), posterior(without), ratio * noise, error, score_squares)


def subtract_effect(effect: RandomEffect, points: Points) -> Points:
    """Return the points with their levels' effects moved from the residuals to the predictions."""
    codes = effect.codes(points.rows)
    on_level = (codes >= 0) * np.minimum(effect.variances[codes] * points.precisions, MOST_LEVERAGE)
    residuals = points.residuals - effect.effects[codes]
    broad = points.broad + effect.effects[codes] - residuals * (on_level / (1 - on_level))[:, None]
    leverages = 1 - (1 - points.leverages) * (1 - on_level)
    return replace(points, residuals=residuals, broad=broad, leverages=leverages)


def _sums(column: int, points: Points) -> Sums:
    keys, codes = number_levels(points.rows, column)
    points, codes = replace(points, rows=None)[codes >= 0], codes[codes >= 0]
    weighted = points.residuals * points.weights[:, None]
    scores = np.zeros((len(points), 0)) if points.scores is None else points.scores
    squares = (weighted * points.residuals).sum(axis=1)
    by_row = (points.shares, squares, points.weights, weighted, scores)
    return Sums(keys, *(sums_by(codes, values, len(keys)) for values in by_row))


def _add(first: Sums, second: Sums) -> Sums:
    codes = number_distinct(keys := first.keys + second.keys)
    distinct = list(dict.fromkeys(keys))
    both = map(np.concatenate, zip(first[1:], second[1:], strict=True))
    return Sums(distinct, *(sums_by(codes, values, len(distinct)) for values in both))
