"""The Nyström part when the rows come in groups: generalised least squares.

All the rows of a group are brought into one batch, where its random effect is integrated out. Each
batch is then predicted by the fit to the others, so that no group helps to predict itself.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from mklcore.linalg import add_squares, inner_products
from mklearn.batches.base import Batches, add_fields, pairwise
from mklearn.common.arrays import Floats, Indices, aligned, group_places, sums_by
from mklearn.gp.approximate.nystrom import Basis, LastStep, NormalEquations, normal_equations
from mklearn.gp.approximate.points import Points, in_order
from mklearn.gp.ep import DAMPING
from mklearn.gp.likelihoods import Normal

LEAST_BATCHES = 16  # Each is a fold of the left-out predictions.
MOST_GROUPS = 512  # at a time, since each has a sum for every inducing point
N_SWEEPS = 10


def gather_groups(batches: Batches, known: NDArray[np.uint64]) -> Batches:
    """Return new batches of whole groups, cut at some of the `known` groups' hashes."""
    known = np.unique(known)
    cuts = known[:: len(known) // max(len(batches), LEAST_BATCHES) + 1][1:]
    return batches.shuffle(partial(_by_range, cuts), len(cuts) + 1, in_order)


def _by_range(cuts: NDArray[np.uint64], points: Points) -> dict[int, Indices]:
    return group_places(np.searchsorted(cuts, points.groups, "right"))


def of_groups(groups: NDArray[np.uint64], points: Points) -> Points:
    return points[np.isin(points.groups, groups)]


def grouped_equations(basis: Basis, coef: Floats, points: Points) -> NormalEquations:
    """Return the normal equations of whole groups, with their effects integrated out."""
    if not len(points):
        return basis.equations(coef, points)
    codes = np.unique(points.groups, return_inverse=True)[1]
    chunks = group_places(codes // MOST_GROUPS).values()
    return pairwise((_schur_complement(basis, coef, points[own]) for own in chunks), add_fields)


def _schur_complement(basis: Basis, coef: Floats, points: Points) -> NormalEquations:
    codes = np.unique(points.groups, return_inverse=True)[1]
    residuals, precisions, variances = _condition(basis, coef, points)
    sums = np.zeros((*variances.shape, coef.shape[1]))

    def linearize(_: Points, span: slice, values: Floats) -> tuple[Floats, Floats]:
        for total, own in zip(sums, precisions[:, span] * points.shares[span], strict=True):
            total += (
                csr_matrix((own, (codes[span], range(len(own)))), (len(total), len(own))) @ values
            )
        return (residuals * precisions)[:, span], precisions[:, span]

    found = normal_equations(basis, linearize, points)
    for squares, total, own in zip(found.squares, sums, variances, strict=True):
        add_squares(total * np.sqrt(own)[:, None], explained := np.zeros(squares.shape))
        squares -= explained
    return found


def _condition(basis: Basis, coef: Floats, points: Points) -> tuple[Floats, Floats, Floats]:
    """Run expectation propagation in each group's effect, given the coefficients.

    Returns what the effects leave of the sites' means, the sites' precisions, and the effects'
    variances.
    """
    codes, means = np.unique(points.groups, return_inverse=True)[1], _means(basis, coef, points)
    likelihood, between = basis.likelihood, basis.between
    sites_for = partial(likelihood.sites, points.y.T, points.precisions / basis.noise)
    cavity = Normal(means, np.full(means.shape, basis.gap + between))
    sites = sites_for(cavity)
    for sweep in range(1 if likelihood.has_noise else N_SWEEPS):
        sites = sites.moved_towards(sites_for(cavity), DAMPING) if sweep else sites
        precisions = 1 / (1 / sites.precisions + basis.gap)
        weights = precisions * points.shares
        pulls = weights * (sites.means - means)
        totals, pulled = (sums_by(codes, own.T, codes.max() + 1).T for own in (weights, pulls))
        others = between / (1 + between * (totals[:, codes] - weights))
        cavity = Normal(means + others * (pulled[:, codes] - pulls), others + basis.gap)
    variances = between / (1 + between * totals)
    return sites.means - means - (variances * pulled)[:, codes], precisions, variances


def _means(basis: Basis, coef: Floats, points: Points) -> Floats:
    return np.hstack([inner_products(aligned(coef), values) for _, values in basis.strips(points)])


def leave_batch_out(basis: Basis, coef: Floats, step: LastStep, points: Points) -> Points:
    """Return a batch with its residuals within groups, and its predictions by the other batches."""
    residuals = _condition(basis, coef, points)[0].T
    broad = _means(basis, step.without(grouped_equations(basis, step.start, points)), points).T
    return replace(
        points,
        residuals=residuals,
        broad=broad,
        local=0 * broad,
        leverages=np.zeros(len(points)),
        variances=basis.between + basis.gap + basis.noise / points.precisions,
    )
