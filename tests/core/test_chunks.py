"""The solvers for many rows, on problems small enough for an independent answer."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from mklcore.rows import RowCache
from mklcore.tile_sources import MatrixRows
from mklearn import MKLClassifier
from mklearn.kernels import Gaussian
from mklearn.tasks.chunks import improve
from mklearn.tasks.faces import BlockSystem
from mklearn.tasks.pair_form import PairForm
from tests.samples import classification


def cramped(K, side):
    cache = RowCache(len(K), 2, 16 * side**2)
    cache.reset([MatrixRows(K)], K.diagonal().copy())
    return cache


@given(
    st.integers(0, 999),
    st.sampled_from([2, 5, 40]),
    st.sampled_from([0.01, 1.0, 30.0]),
    st.booleans(),
    st.sampled_from([0.03, 0.5]),
)
def test_chunks_end_feasible_and_optimal(seed, rank, C, regression, share):
    rng = np.random.RandomState(seed)
    features = rng.randint(-2, 3, (150, rank)) / np.sqrt(rank)
    K, y = features @ features.T, np.where(np.arange(150) < 150 * share, 1.0, -1.0)
    lower, upper = np.full(150, -C), np.full(150, C)
    if not regression:
        lower, upper = np.minimum(C * y, 0), np.maximum(C * y, 0)
    epsilon, coef = 0.3 * regression, np.zeros(150)
    form = PairForm(y, lower, upper, epsilon)
    move = improve(form, cramped(K, 64), coef, np.zeros(150), 1e-6, math.inf)
    assert np.all((lower <= coef) & (coef <= upper))
    assert abs(coef.sum()) <= 1e-10 * C
    assert_allclose(move.outputs, K @ coef, atol=1e-10 * C)
    residuals = y - K @ coef - move.intercept
    loss = np.maximum(np.abs(residuals) - epsilon if regression else y * residuals, 0).sum()
    gap = coef @ K @ coef + C * loss - y @ coef + epsilon * np.abs(coef).sum()
    assert gap <= 1e-6 * 150 * C


def test_many_rows_give_the_model_of_svc():
    X, y = classification(4000)
    model = MKLClassifier([Gaussian(0.3)], tol=1e-7).fit(X, y)
    svc = SVC(gamma=0.3, tol=1e-6).fit(X, y)
    assert_allclose(model.decision_function(X), svc.decision_function(X), atol=2e-3)


@pytest.mark.parametrize("balanced", [True, False])
def test_conjugate_gradients_solve_and_bound_the_inverse_from_below(rng, balanced):
    K, rows = rbf_kernel(rng.randn(200, 3), gamma=0.5), np.arange(0, 200, 2)
    ridge, right = rng.uniform(0.05, 1, 100), rng.randn(3, 100)
    basis = null_space(np.ones((1, 100))) if balanced else np.eye(100)
    matrix = K[np.ix_(rows, rows)] + np.diag(ridge)
    inverse = basis @ np.linalg.solve(basis.T @ matrix @ basis, basis.T)
    system = BlockSystem(cramped(K, 40), rows, ridge, balanced)
    solution = system.solve(right, np.zeros((3, 100)), 1e-10, 200, math.inf)
    assert_allclose(solution, right @ inverse, atol=1e-7)
    factor, exact = system.whiten(right), right @ inverse @ right.T
    assert np.linalg.eigvalsh(exact - factor @ factor.T).min() > -1e-9
    assert_allclose((factor**2).sum(axis=1), exact.diagonal(), rtol=0.01)
