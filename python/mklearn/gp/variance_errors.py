"""Standard errors of variance components and of their shares, from the information matrix."""

from typing import NamedTuple

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Mask
from mklearn.kernels import Delta, Kernel
from mklearn.resampling.held_out import residualize

SINGULAR = 1e-10  # an eigenvalue of the information, scaled to a unit diagonal
INVOLVED = 1e-4  # the cosine with a flat direction, from which a quantity is not identified
MOST_COMPARED = 64  # outputs, for their correlations


class Components(NamedTuple):
    """The errors of some variances, their shares of the total, and the shares' errors.

    What the data cannot identify has an infinite error, and as a share is NaN.
    """

    errors: Floats
    shares: Floats
    share_errors: Floats

    @classmethod
    def of(cls, information: Floats, variances: Floats, sizes: Floats) -> "Components":
        """Invert the `information`, with no prior, and apply the delta method.

        A component adds its variance times its size to the total, and has the size 0 if the fixed
        effects absorb it. One that is fixed, as the
        probit's noise is, has an infinite entry on the diagonal.
        """
        total, count = float(variances @ sizes) or 1.0, len(variances)
        shares, is_fixed = variances * sizes / total, np.isinf(information.diagonal())
        slopes = np.vstack([np.eye(count), (np.diag(sizes) - np.outer(shares, sizes)) / total])
        errors = np.full(2 * count, np.nan)
        if not information[-1, -1]:  # y is constant, and nothing is left to vary.
            errors[:] = 0.0
        elif not np.isnan(information).any():
            free = np.ix_(~is_fixed, ~is_fixed)
            information = np.where(np.outer(sizes, sizes) > 0, information, 0.0)
            errors = errors_along(slopes[:, ~is_fixed], information[free], variances[~is_fixed] > 0)
        errors[count:][np.isinf(errors[:count]) & (sizes == 0)] = np.inf
        return cls(
            errors[:count], np.where(np.isinf(errors[count:]), np.nan, shares), errors[count:]
        )


def repeat_the_noise(bank: Bank, design: Floats, precisions: Floats, variances: Floats) -> Mask:
    """Mark the components that cannot be told from each other if the noise's variance is free.

    The probit fixes that variance only to set the scale, so a kernel that repeats the noise is lost
    with it. Matrices are dependent if their products with a random vector are.
    """
    vector = residualize(
        np.random.RandomState(0).randn(1, bank.n_rows), design, np.ones(bank.n_rows)
    )
    images = np.vstack([bank.products(vector)[:, 0], vector / precisions])
    images = residualize(images, design, np.ones(bank.n_rows))
    is_lost = np.isinf(errors_along(np.eye(len(images)), images @ images.T, variances > 0))
    return is_lost & is_lost[-1]


def errors_along(slopes: Floats, information: Floats, is_used: Mask) -> Floats:
    """Return the standard errors of the functions of the variances that have these `slopes`.

    Variances at 0 are held there, as in ASReml. Each of those has the error that it would have if
    it alone joined the ones in use; so has its share.
    """
    units = np.where(information.diagonal() > 0, np.abs(information.diagonal()), 1.0) ** -0.5
    scaled, slopes = information * units * units[:, None], slopes * units
    values, vectors = np.linalg.eigh(scaled[np.ix_(is_used, is_used)])
    root = vectors[:, values > SINGULAR] / np.sqrt(values[values > SINGULAR])
    squares = np.square(slopes[:, is_used] @ root).sum(axis=1)
    # The direction in which each unused variance rises, while the others make up for it.
    across = scaled[np.ix_(~is_used, is_used)] @ root
    left = scaled.diagonal()[~is_used] - np.square(across).sum(axis=1)
    joining = slopes[:, ~is_used] - slopes[:, is_used] @ root @ across.T
    is_at_zero = ~slopes[:, is_used].any(axis=1)
    squares[is_at_zero] = np.square(joining[is_at_zero]) @ (1 / np.maximum(left, SINGULAR))
    flat = np.hstack(
        [slopes[:, is_used] @ vectors[:, values <= SINGULAR], joining[:, left <= SINGULAR]]
    )
    is_lost = np.abs(flat).max(axis=1, initial=0) > INVOLVED * np.linalg.norm(slopes, axis=1)
    return np.where(is_lost, np.inf, np.sqrt(squares))


def with_curvatures(information: Floats, steps: Floats, changes: Floats) -> Floats:
    """Rescale an information matrix along some `steps`, to fit their `changes` in the gradient."""
    expected = steps @ information @ steps.T
    units = (np.abs(expected.diagonal()) + 1e-300) ** -0.5
    values, vectors = np.linalg.eigh(expected * units * units[:, None])
    whitener = (vectors[:, values > SINGULAR] / np.sqrt(values[values > SINGULAR])).T * units
    found = whitener @ steps @ changes.T @ whitener.T
    ratios, vectors = np.linalg.eigh((found + found.T) / 2)
    images = vectors.T @ whitener @ steps @ information
    return information + images.T * (np.maximum(ratios, 1e-6) - 1) @ images


def population_sizes(bank: Bank, kernels: list[Kernel]) -> Floats:
    """Return the variance that each kernel gives to a row, at a weight of 1.

    That is its variance among the rows, since the intercept takes what they all share (Legarra
    2016). The levels of a `Delta` are draws from a population, so its whole diagonal counts, as in
    the intraclass correlation.
    """
    has_levels = [any(isinstance(leaf, Delta) for leaf in own.leaves()) for own in kernels]
    means = bank.price(np.full((1, bank.n_rows), 1 / bank.n_rows))
    return np.maximum(bank.mean_diagonals() - np.where(has_levels, 0.0, means), 0.0)


def count_independent(residuals: Floats) -> float:
    """Return how many independent outputs tell as much about shared variances as these do.

    Their scores are quadratic forms, whose correlation is the square of the residuals'.
    """
    varying = np.flatnonzero((np.abs(residuals) > 1e-9).any(axis=1))
    count, n_rows = max(len(varying), 1), residuals.shape[1]
    some = np.nan_to_num(residuals[np.random.RandomState(0).permutation(varying)[:MOST_COMPARED]])
    if count < 2:
        return count
    some /= np.linalg.norm(some, axis=1, keepdims=True)
    mean = (np.square(some @ some.T).sum() - len(some)) / (len(some) * (len(some) - 1))
    return count / (1 + (count - 1) * max((mean * n_rows - 1) / (n_rows - 1), 0.0))


def errors_under_prior(information: Floats, variances: Floats, sizes: Floats) -> Floats:
    """Return the standard errors of the default kernels' variances.

    `sizes` are the kernels' variances among the rows. Those kernels are nearly alike, and only
    their prior sets them apart, so no error exceeds the total variance.
    """
    sizes = np.append(sizes, 1.0)  # for the noise
    units = (variances @ sizes) / np.where(sizes > 0, sizes, 1.0)
    prior = np.diag(1 / np.maximum(variances, units) ** 2)
    whole = information + prior + 1e-9 * np.diag(information.diagonal())
    return Components.of(whole, variances, np.ones(len(sizes))).errors
