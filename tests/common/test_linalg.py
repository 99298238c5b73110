"""The shared linear algebra, against SciPy."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg
from scipy.spatial.distance import cdist

from mklearn.common.linalg import (
    ConjugateGradients,
    jittered_cholesky,
    least_squares,
    pivoted_cholesky,
    solve_with_factor,
)


def gaussian(n_rows, n_columns):
    X = np.random.RandomState(0).randn(n_rows, n_columns)
    return np.exp(-cdist(X, X, "sqeuclidean") / n_columns)


def factor_partly(K, residual, most_rank, **options):
    return pivoted_cholesky(K.__getitem__, K.diagonal(), residual, most_rank, **options)


def test_a_definite_matrix_gets_no_jitter():
    K, noise = gaussian(40, 3), np.linspace(0.1, 1, 40)
    factor, right = jittered_cholesky(K.copy, noise), np.random.RandomState(1).randn(3, 40)
    assert_allclose(np.triu(factor), scipy.linalg.cholesky(K + np.diag(noise)), atol=1e-13)
    expected = scipy.linalg.solve(K + np.diag(noise), right.T).T
    assert_allclose(solve_with_factor(factor, right), expected, atol=1e-12)


@pytest.mark.parametrize("K", [gaussian(200, 1), np.zeros((5, 5))], ids=["singular", "zero"])
def test_a_singular_matrix_gets_little_jitter(K):
    factor = np.triu(jittered_cholesky(K.copy, np.zeros(len(K))))
    assert factor.diagonal().min() > 0
    assert_allclose(factor.T @ factor, K, atol=1e-10)


def test_no_jitter_mends_a_matrix_that_is_far_from_a_kernel():
    with pytest.raises(ValueError, match="overflow"):
        jittered_cholesky(np.array([[1.0, 1e9], [1e9, 1.0]]).copy, np.zeros(2))


@pytest.mark.parametrize("block", [1, 7, 96])
def test_a_pivoted_factor_is_the_cholesky_factor_on_its_pivots(block):
    K = gaussian(120, 6)
    pivots, factor, remainder, is_complete = factor_partly(K, 1e-12, 30, block=block)
    assert (len(pivots), is_complete) == (30, False)
    assert_allclose(factor[:, pivots], scipy.linalg.cholesky(K[np.ix_(pivots, pivots)]), atol=1e-12)
    assert_allclose(factor[:, pivots].T @ factor, K[pivots], atol=1e-12)
    assert_allclose(remainder, (K - factor.T @ factor).diagonal(), atol=1e-12)


def test_a_pivoted_factor_finds_the_rank_whatever_the_sizes_of_the_rows():
    random = np.random.RandomState(0)
    features = random.randn(300, 12) * np.append(0, 10 ** random.uniform(-3, 3, 299))[:, None]
    K, sizes = features @ features.T, np.linalg.norm(features, axis=1)
    pivots, factor, _, is_complete = factor_partly(K, 1e-10, 100)
    assert (len(pivots), is_complete) == (12, True)
    assert (np.abs(factor.T @ factor - K) <= 1e-10 * np.outer(sizes, sizes)).all()


def test_a_pivoted_factor_stops_at_its_floor_or_when_told():
    K = gaussian(300, 1)
    fine, rough = (factor_partly(K, 1e-12, 300, floor=floor) for floor in (0.0, 1e-3))
    assert len(rough.pivots) < len(fine.pivots) < 60
    assert rough.remainder.max() <= 1e-3
    assert_allclose(fine.factor.T @ fine.factor, K, atol=2e-12)
    stopped = factor_partly(K, 1e-12, 300, goes_on=lambda: False)
    assert (stopped.factor.shape, stopped.is_complete) == ((0, 300), False)


@pytest.mark.parametrize("shape", [(3, 40), (3, 2, 20)])
def test_conjugate_gradients_take_the_steps_of_scipy(shape):
    A = gaussian(40, 3) + np.diag(np.linspace(1, 5, 40))
    right = np.random.RandomState(1).randn(*shape)
    search = ConjugateGradients(
        lambda v: (v.reshape(3, 40) @ A).reshape(shape), np.zeros(shape), right
    )
    for _ in range(4):
        search.step(search.residual / A.diagonal().reshape(shape[1:]))
    for x, b in zip(search.x, right, strict=True):
        expected, _ = cg(A, b.ravel(), maxiter=4, M=np.diag(1 / A.diagonal()))
        assert_allclose(x.ravel(), expected, atol=1e-12)


def test_conjugate_gradients_do_not_move_without_curvature():
    search = ConjugateGradients(np.negative, np.zeros((1, 3)), np.ones((1, 3)))
    assert search.step(search.residual) < 0
    assert_array_equal(search.x, 0)


def test_least_squares_counts_a_weight_as_repeated_rows():
    random = np.random.RandomState(0)
    design, targets, counts = random.randn(4, 30), random.randn(2, 30), random.randint(3, size=30)
    design[3] = design[0]
    repeated = (np.repeat(own.T, counts, axis=0) for own in (design, targets))
    expected = scipy.linalg.lstsq(*repeated, cond=1e-12)[0].T
    assert_allclose(least_squares(design, targets, counts * 1.0), expected, atol=1e-12)
