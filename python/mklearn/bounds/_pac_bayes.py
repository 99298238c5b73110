"""The terms of the PAC-Bayes bound. docs/bound-proofs.md has the argument.

Its prior is a Gaussian process that sees the guide rows, and a few integers.
"""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr

from mklcore.linalg import cholesky, inner_products
from mklearn.banks.build import build_bank
from mklearn.bounds._reference import Reference
from mklearn.bounds._subject import Subject
from mklearn.bounds._tails import code_length, pac_bayes_values, subset_length
from mklearn.common.arrays import Floats, Indices
from mklearn.common.linalg import whitened_squares
from mklearn.tasks.base import Fit
from mklearn.tasks.hinge import Hinge

MOST_PINNED_ROWS = 1500
PRECISIONS = (32, 256, 2048)  # κ, times the number of pinned rows
SVM_ACCURACY = 1e-7  # Any looser, and SMO would magnify the rounding that the scored rows cause.
BANK_SHARE = 0.6  # of the memory. The guide has half the rows, so the fit needed more.

MARGINS = np.array([0.5, 1, 1.5, 2, 2.5])  # t
PRIOR_SCALES = 2 ** (np.arange(-2, 10) / 2)  # λ
GRID_COST = math.log(len(PRECISIONS) * len(MARGINS) * len(PRIOR_SCALES))
# The posterior may depend on every row, so its scale a costs nothing.
POSTERIOR_SCALES = 2 ** (np.arange(-24, 89) / 16)
MOST_COST_STEPS = 30


def code_weights(ideal: Floats, n_rows: int) -> tuple[Floats, float]:
    """Round weights to ones that are cheap to name: the largest few, and one for all the rest.

    Return θ, which are powers of two scaled to sum to 1, and their cost in nats.
    """
    n_kernels, n_active = len(ideal), int(np.count_nonzero(ideal))
    if not n_active:
        return np.zeros(n_kernels), subset_length(0, n_kernels) + math.log(2)
    order = np.argsort(-ideal, kind="stable")
    shares = np.maximum(ideal[order[:n_active]] / ideal.sum(), 1e-100)
    # Entry k of these arrays is for listing the k largest.
    counts = np.arange(n_active + 1)
    tails = np.append(np.cumsum(shares[::-1] ** 2)[::-1], 0.0)
    steps = np.round(np.log2(shares[0] / shares))
    rest_steps = np.round(np.log2(shares[0] / np.sqrt(tails[:-1] / (n_kernels - counts[:-1]))))
    rest = np.append(2**-rest_steps, 0.0)

    def summed(values: Floats) -> Floats:
        return np.append(0.0, np.cumsum(values))

    costs = np.array([subset_length(k, n_kernels) for k in counts.tolist()]) + math.log(2)
    costs += summed(_step_length(steps)) + np.append(_step_length(rest_steps), 0.0)
    totals = summed(2**-steps) + (n_kernels - counts) * rest
    mismatch = totals * (summed(shares**2 * 2**steps) + tails * np.append(2**rest_steps, 0.0))
    listed = int(np.argmin(costs + n_rows / 8 * np.log(mismatch)))
    weights = np.full(n_kernels, rest[listed])
    weights[order[:listed]] = 2 ** -steps[:listed]
    return weights / weights.sum(), float(costs[listed])


def _step_length(steps: Floats) -> Floats:
    return math.log(3) + steps * math.log(1.5)


def fit_means(reference: Reference, weights: Floats, signs: Floats, costs: Floats) -> list[Fit]:
    """Fit a plain SVM on the guide for each output, from a cold start."""
    tiles, chosen = reference.tiles, np.flatnonzero(weights)
    ones = np.ones(len(reference.guide))
    kernel = None
    if len(chosen):
        kernels, X = [tiles.kernels[j] for j in chosen.tolist()], tiles.X[reference.guide]
        bank = build_bank(kernels, X, ones, tiles.normalization, BANK_SHARE * tiles.room)
        kernel = bank.combine((weights / reference.sizes)[chosen])
    fits = []
    for own, cost in zip(signs[:, None, reference.guide], costs, strict=True):
        task = Hinge(own, cost * ones)
        if kernel is None or own.min() == own.max():
            fits.append(Fit(task.start(), np.sign(own.sum(axis=1)), task.start()))
        else:
            fits.append(task.solve(kernel, task.start(), 0.0, SVM_ACCURACY, math.inf))
    return fits


def count_pinned_rows(n_guide: int, memory_limit: float | None) -> int:
    """Return how many guide rows narrow the prior. Only a stated limit makes them fewer."""
    affordable = math.sqrt((memory_limit or math.inf) / 2 / (8 * (len(PRECISIONS) + 1)))
    return max(int(min(n_guide, MOST_PINNED_ROWS, affordable)), 1)


def deviations(reference: Reference, weights: Floats, pinned: Indices) -> Floats:
    """Return the prior's standard deviation on the scored rows, for each of `PRECISIONS`."""
    weights = weights / reference.sizes
    parts = reference.tiles.stacked_features(weights, len(pinned))
    if parts is None:
        return np.sqrt(_variances_by_rows(reference, weights, pinned))
    return np.sqrt(_variances_by_features(reference, parts, pinned))


def _variances_by_rows(reference: Reference, weights: Floats, pinned: Indices) -> Floats:
    """G(x, x) - G(x, U) inv(G(U, U) + I / κ) G(U, x), where G is the kernel plus 1."""
    tiles, scored = reference.tiles, reference.scored
    matrix = np.ones((len(pinned), len(pinned)))
    for part in tiles.slices(len(pinned)):  # Only the upper triangle is read.
        matrix[part, part.start :] += tiles.block(weights, pinned[part], pinned[part.start :])
    factors = _factors(matrix, len(pinned))
    free = 1 + np.einsum("j,ji->i", weights, tiles.diagonals)[scored]
    variances = free - np.hstack(
        [
            _squared_lengths(factors, 1 + tiles.block(weights, scored[part], pinned))
            for part in tiles.slices(len(scored))
        ]
    )
    if not (variances > 1e-10 * free).all():
        raise ArithmeticError("The kernels are not positive semidefinite, or are badly scaled.")
    return variances


def _variances_by_features(reference: Reference, parts: list[Floats], pinned: Indices) -> Floats:
    """Return the prior's variances for kernels of low rank: φ(x) inv(I + κ φ(U).T φ(U)) φ(x)."""

    def features(rows: Indices) -> Floats:
        return np.vstack([*(np.take(part, rows, axis=1) for part in parts), np.ones(len(rows))])

    on_pinned, scored = features(pinned), reference.scored
    factors = _factors(inner_products(on_pinned, on_pinned), len(pinned))
    del on_pinned
    slices = reference.tiles.slices(len(scored))
    lengths = np.hstack([_squared_lengths(factors, features(scored[part]).T) for part in slices])
    return lengths * len(pinned) / np.c_[list(PRECISIONS)]


def _factors(matrix: Floats, n_pinned: int) -> list[Floats]:
    """Factor matrix + I / κ for each κ. The last overwrites `matrix`."""
    factors = [*(matrix.copy() for _ in PRECISIONS[1:]), matrix]
    for factor, precision in zip(factors, PRECISIONS, strict=True):
        factor.flat[:: len(factor) + 1] += n_pinned / precision
        if not cholesky(factor):
            raise ArithmeticError("The kernels are not positive semidefinite on the guide rows.")
    return factors


def _squared_lengths(factors: list[Floats], vectors: Floats) -> Floats:
    return np.array([whitened_squares(factor, vectors.copy(order="C")) for factor in factors])


def pac_bayes_terms(subject: Subject, reference: Reference) -> list[dict[str, Any]]:
    """Return the best arguments of `pac_bayes` for each output."""
    ideal = np.zeros(len(reference.sizes))
    # Every active kernel needs a positive weight, since its norm is divided by that.
    ideal[reference.active] = np.maximum(subject.weighted_traces, 1e-300)
    weights, penalty = code_weights(ideal, subject.n_rows)
    penalty += reference.cost(np.flatnonzero(weights)) + GRID_COST
    steps = _cost_steps(subject)
    means = fit_means(reference, weights, subject.signs, 2.0**steps)
    n_pinned = count_pinned_rows(len(reference.guide), subject.memory_limit)
    spreads = deviations(reference, weights, reference.guide[:n_pinned])
    kappa = np.array(PRECISIONS) / n_pinned
    norms = (reference.squared_norms / weights[reference.active, None]).sum(axis=0)

    terms = []
    for c, (coef, (mean_bias,), outputs, _) in enumerate(means):
        f, bias = subject.predictions[c, reference.guide], reference.bias[c]
        f_pinned, h_pinned = f[:n_pinned], outputs[0, :n_pinned] + mean_bias
        # The inner products of the model f and the prior mean h, in the prior's precision.
        ff = norms[c] + bias**2 + kappa * np.square(f_pinned).sum()
        fh = (coef * (f - bias)).sum() + bias * mean_bias + kappa * (f_pinned * h_pinned).sum()
        hh = (coef * outputs).sum() + mean_bias**2 + kappa * np.square(h_pinned).sum()
        margins = subject.margins[c, reference.scored] / spreads
        cost = penalty + code_length(steps[c], 2)
        terms.append(_search(margins, ff, fh, hh, subject.each_delta, cost))
    return terms


def _cost_steps(subject: Subject) -> Floats:
    """Return log2 of the C at which an SVM on kernels of mean diagonal 1 resembles each output."""
    if subject.margin <= 0 or not subject.coef.size:
        return np.zeros(len(subject.signs))
    coef = np.einsum("k,kci->ci", subject.weighted_traces, subject.coef)
    costs = np.abs(coef).max(axis=1) / (subject.n_rows * subject.margin)
    steps = np.round(np.log2(np.where(costs > 0, costs, 1.0)))
    return np.clip(steps, -MOST_COST_STEPS, MOST_COST_STEPS)


def _search(
    margins: Floats, ff: Floats, fh: Floats, hh: Floats, delta: float, penalty: float
) -> dict[str, Any]:
    """Try every κ (the first axis of the arguments), t and a, each with its nearest λ."""
    ff, fh, hh = ff[:, None, None], fh[:, None, None], hh[:, None, None]
    aligned = (fh > 0) & (ff > 0)
    a = np.where(aligned, fh / np.where(aligned, ff, 1.0), 1.0) * POSTERIOR_SCALES[:, None]
    lengths = a * a * ff - 2 * a * PRIOR_SCALES * fh + PRIOR_SCALES**2 * hh
    KL = np.maximum(lengths.min(axis=2, keepdims=True) / 2, 0.0)
    q = np.array(
        [
            [ndtr(MARGINS[:, None] - scale * own).mean(axis=1) for scale in scales]
            for own, scales in zip(margins, a[:, :, 0], strict=True)
        ]
    )
    n = margins.shape[1]
    values = pac_bayes_values(q, KL, MARGINS, n, delta, penalty)
    k, i, t = np.unravel_index(values.argmin(), values.shape)
    best = {"q": q[k, i, t].item(), "KL": KL[k, i, 0].item(), "t": MARGINS[t].item()}
    return {**best, "n": n, "delta": delta, "penalty": penalty}
