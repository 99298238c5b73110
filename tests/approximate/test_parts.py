"""The parts of approximate inference, each against brute force."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from mklcore.kd_tree import nearest_leaves
from mklcore.linalg import add_squares
from mklcore.nearby import nearby_sum
from mklearn import BayesianMKLRegressor
from mklearn.batches.base import InMemory, pairwise
from mklearn.gp.approximate.experts import Expert, KdTree, fit_experts
from mklearn.gp.approximate.local_kernels import LocalMetric, LocalSum
from mklearn.gp.approximate.local_search import LocalFamily, finer_scales
from mklearn.gp.approximate.nystrom import Basis
from mklearn.gp.approximate.points import Points, pick, share_among_copies
from mklearn.gp.likelihoods import Probit
from mklearn.inputs.digest import row_hashes
from mklearn.kernels import Gaussian, KernelSum
from mklearn.kernels.compiled_sum import CompiledSum
from mklearn.kernels.evaluation import PreparedRows

from .problems import shops

seeds = st.integers(0, 2**31)


def plain_sum(X, Y, stretch, weights):
    smooth, rough = (cdist(X * own, Y * own) for own in stretch)
    return weights[0] * (1 + smooth + smooth**2 / 3) * np.exp(-smooth) + weights[1] * np.exp(-rough)


class OnFeatures(LocalMetric):
    def prepare(self, X):
        return X


def metric(n_features):
    stretch = np.random.RandomState(0).uniform(0.5, 2, (2, n_features))
    return OnFeatures(None, np.arange(n_features), stretch, np.array([0.7, 0.2]))


def given_sum(X):
    return LocalSum.of(KernelSum([Gaussian(2.0, columns=(0, 1))], [0.8], False, 2), X[:20])


def in_batches(X, y, precisions):
    n = len(X)
    known = (np.arange(n), np.ones(n, bool), y, precisions, np.ones(n), X)
    points = Points(*known, residuals=y, keys=row_hashes(X))
    return InMemory([points[start : start + 50] for start in range(0, n, 50)])


@given(seeds, st.integers(1, 70), st.integers(1, 70), st.integers(1, 9))
def test_the_experts_kernel_is_its_formula_also_far_from_the_origin(seed, n, m, d):
    random = np.random.RandomState(seed)
    X, Y, stretch = 1e5 + random.randn(n, d), 1e5 + random.randn(m, d), random.rand(2, d)
    weights = random.rand(2) * (random.rand(2) > 0.2)
    assert np.allclose(nearby_sum(X, Y, stretch, weights), plain_sum(X, Y, stretch, weights))
    upper = np.triu(nearby_sum(Y, Y, stretch, weights, True))
    assert np.allclose(upper, np.triu(plain_sum(Y, Y, stretch, weights)))


def test_squares_are_added_to_the_upper_triangle():
    X, out = np.random.RandomState(0).randn(700, 9), np.ones((9, 9))
    add_squares(X, out)
    assert np.allclose(np.triu(out), np.triu(1 + X.T @ X))


@pytest.mark.parametrize("missing", ["auto", "ignore"])
def test_the_compiled_sum_is_the_learned_kernel(missing):
    table, y, _ = shops(120)
    table["shop"] = table["shop"].str[-1] + "x"
    table.iloc[::7, 0], table.iloc[::9, 3], table.iloc[5, 1] = np.nan, None, 1e4
    table["flag"] = np.append([np.nan, 0.4, 3.0], y[3:] > 1)
    model = BayesianMKLRegressor(views={"one": ["a"], "two": ["b", "sex"]}, missing=missing)
    rows = model.fit(table[10:70], y[10:70])._model.read(table)
    found = CompiledSum(model.kernel_, PreparedRows(rows[10:40])).matrix(rows)
    assert np.allclose(found, model.kernel_(table, table[10:40]), atol=1e-6)


def boxes_of(tree, n_axes):
    boxes, waiting = {}, [(0 if len(tree.axes) else -1, np.outer([-np.inf, np.inf], [1] * n_axes))]
    while waiting:
        node, box = waiting.pop()
        if node < 0:
            boxes[~node] = box
        for side in range(2 * (node >= 0)):
            own = box.copy()
            own[1 - side, tree.axes[node]] = tree.cuts[node]
            waiting.append((tree.children[node, side], own))
    return np.array([boxes[leaf] for leaf in range(tree.n_leaves)])


@given(seeds, st.integers(1, 300), st.integers(1, 4), st.booleans())
def test_the_tree_finds_the_nearest_boxes_and_no_leaf_is_empty(seed, n, d, are_whole):
    points = 3 * np.random.RandomState(seed).randn(n, d)
    points = points.round() if are_whole else points
    tree = KdTree.grow(points, 10)
    leaves, distances = tree.nearest(points, 2.0)
    boxes = boxes_of(tree, d)
    every = np.linalg.norm(
        points[:, None] - np.clip(points[:, None], *boxes.swapaxes(0, 1)), axis=2
    )
    padded = np.pad(every, ((0, 0), (0, 4)), constant_values=np.inf)
    assert np.allclose(distances, np.minimum(np.sort(padded)[:, :4], 2 * tree.radius))
    assert np.allclose(np.take_along_axis(every, leaves, 1)[leaves >= 0], distances[leaves >= 0])
    assert set(leaves[:, 0]) == set(range(tree.n_leaves))


def test_a_tree_with_a_loop_is_refused():
    with pytest.raises(ValueError, match="misplaced"):
        nearest_leaves(
            np.zeros(1, np.intp), np.zeros(1), np.array([[0, -1]]), np.ones((1, 1)), 2, 1
        )


def test_the_blending_weights_are_continuous():
    random = np.random.RandomState(0)
    tree = KdTree.grow(random.randn(2000, 3), 40)
    largest = []
    for n_steps in (10_000, 100_000):
        leaves, weights = tree.blend(np.linspace([-2, -1.5, 1], [2, 1, -1], n_steps))
        table = np.zeros((n_steps, tree.n_leaves + 1))
        np.put_along_axis(table, leaves, weights, axis=1)
        assert np.allclose(table[:, :-1].sum(axis=1), 1)
        largest.append(np.abs(np.diff(table, axis=0)).max())
    assert largest[1] < largest[0] / 8


@pytest.mark.parametrize("is_given", [False, True])
def test_one_expert_is_the_exact_posterior_with_replicates_and_precisions(is_given):
    random = np.random.RandomState(0)
    X, new = random.randn(60, 2)[random.randint(60, size=130)], random.randn(9, 2)
    y, precisions = random.randn(130, 2), random.uniform(0.5, 3, 130)
    kernel, validation = given_sum(X) if is_given else metric(2), np.array([3, 77])
    solved = fit_experts(kernel, 0.4, in_batches(X, y, precisions), 130, 500, validation)

    covariance, across = kernel.between(X, X) + np.diag(0.4 / precisions), kernel.between(new, X)
    inverse = np.linalg.inv(covariance)
    assert np.allclose(solved.experts.blended(Expert.means, new, (2,)), across @ inverse @ y)
    variances = kernel.diagonal(new) - np.einsum("ij,jk,ik->i", across, inverse, across)
    assert np.allclose(solved.experts.blended(Expert.variances, new, ()), variances)

    left_out = pick(solved.left_out, np.arange(130))
    assert np.allclose(y - left_out.local, inverse @ y / inverse.diagonal()[:, None], atol=1e-6)
    assert np.allclose(left_out.variances, 1 / inverse.diagonal())
    kept = cdist(X, X[validation]).min(axis=1) > 0
    without = across[:, kept] @ np.linalg.solve(covariance[np.ix_(kept, kept)], y[kept])
    assert np.allclose(solved.without_validation.blended(Expert.means, new, (2,)), without)


def test_many_experts_come_close_to_the_exact_posterior():
    random = np.random.RandomState(0)
    X, new, kernel = random.uniform(0, 30, (1500, 2)), random.uniform(0, 30, (300, 2)), metric(2)
    covariance = kernel.between(X, X) + 0.05 * np.eye(1500)
    y = np.linalg.cholesky(covariance) @ random.randn(1500, 1)
    experts = fit_experts(
        kernel, 0.05, in_batches(X, y, np.ones(1500)), 1500, 120, np.zeros(1, int)
    ).experts
    exact = kernel.between(new, X) @ np.linalg.solve(covariance, y)
    assert experts.tree.n_leaves > 20
    assert np.mean((experts.blended(Expert.means, new, (1,)) - exact) ** 2) < 0.002 * exact.var()


def test_a_gaussians_coordinates_are_its_columns_rotated():
    X = np.random.RandomState(0).randn(50, 2)
    coordinates = given_sum(X).coordinates(X)
    ratios = cdist(coordinates[:1], coordinates[1:]) / cdist(X[:1], X[1:])
    assert np.allclose(ratios, ratios.mean(), rtol=1e-4)


def test_a_neighbourhoods_evidence_and_its_gradient(rng):
    X, y, precisions = rng.randn(50, 2), rng.randn(50, 4), rng.uniform(0.5, 2, 50)
    (points,) = in_batches(X, y, precisions).fetch()
    base = SimpleNamespace(feature_columns=np.arange(2))
    family = LocalFamily(replace(metric(2), base=base), points)
    z = 0.4 * rng.randn(family.prior.size)
    (kernel, noise), (value, gradient) = family.at(z), family.evidence(z, points)
    covariance = kernel.between(X, X) + np.diag(noise / precisions)
    assert value == pytest.approx(-multivariate_normal(cov=covariance).logpdf(y.T).mean())
    values = [
        [family.evidence(z + s * h, points)[0] for s in (1, -1)] for h in 1e-5 * np.eye(len(z))
    ]
    assert np.allclose(gradient, -np.diff(values)[:, 0] / 2e-5, atol=1e-4)


def test_screening_finds_the_scale_of_a_fine_pattern_and_none_in_noise():
    random = np.random.RandomState(0)
    X, noise = random.rand(20_000, 3), random.standard_t(3, (20_000, 1))
    stretch = finer_scales(X, noise + random.randn(300, 1)[(300 * X[:, 1]).astype(int)])
    assert stretch[0] == stretch[2] == 0
    assert 50 < stretch[1] < 900
    assert not finer_scales(X, noise).any()


@given(st.lists(st.integers(0, 40), min_size=1, max_size=200))
def test_copies_are_counted_across_batches(values):
    X = np.array(values, float)[:, None]
    batches = share_among_copies(in_batches(X, X, np.ones(len(X))), np.arange(1), X, 50)
    assert np.allclose(1 / pick(batches, np.arange(len(X))).shares, np.bincount(values)[values])


@given(st.integers(1, 70))
def test_pairwise_keeps_the_order(count):
    assert pairwise(([k] for k in range(count)), list.__add__) == list(range(count))


def test_a_large_gap_does_not_make_every_row_negligible(rng):
    """With their slopes but without their curvatures, the sweeps would diverge."""
    values, signs, ones = rng.randn(50, 3), np.sign(rng.randn(50, 1)), np.ones(50)
    kernel = SimpleNamespace(strips=lambda rows: [(slice(0, 50), rows.copy())])
    basis = Basis(kernel, np.zeros(3), Probit(), noise=1.0, gap=9999.0, between=0.0)
    points = Points(np.arange(50), ones > 0, signs, ones, ones, values, np.zeros((50, 0)))
    (squares,) = basis.equations(np.zeros((1, 3)), points).squares
    # At 0 the probit's curvature is 2 / π, over the variance of the noise and the gap.
    assert np.triu(squares) == pytest.approx(np.triu(values.T @ values) * 2 / np.pi / 1e4)
