import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR, OneClassSVM

from mklcore.factored import FactoredKernels
from mklcore.rows import RowCache
from mklcore.smo import run_smo
from mklcore.tile_sources import MatrixRows
from mklearn.tasks.pair_form import PairForm
from tests.samples import classification


def cache_of(K, capacity=None, source=None):
    cache = RowCache(len(K), capacity or len(K))
    cache.reset([source or MatrixRows(K)], K.diagonal().copy())
    return cache


def smo(K, target, lower, upper, start, epsilon=0.0, cache=None):
    coef, gradient = start.copy(), target - K @ start
    steps, violation, intercept = run_smo(
        cache or cache_of(K), lower, upper, epsilon, coef, gradient, 1e-9, 10**6
    )
    assert violation <= 1e-9
    assert_allclose(gradient, target - K @ coef, atol=1e-9)
    return coef, intercept, steps


@pytest.fixture
def problem():
    X, y = classification(200)
    return rbf_kernel(X, gamma=0.3), 2.0 * y - 1


@pytest.mark.parametrize("capacity", [2, 7, 200])
@pytest.mark.parametrize("factored", [False, True])
def test_classification_with_a_bound_for_each_row(problem, rng, capacity, factored):
    K, y = problem
    costs = rng.uniform(0.2, 5, 200)
    store = FactoredKernels(200, [np.linalg.cholesky(K).T.copy()], np.array([200]))
    source = store.rows(np.array([0]), np.ones(1))[0] if factored else None
    bounds = np.minimum(y * costs, 0), np.maximum(y * costs, 0)
    coef, b, _ = smo(K, y, *bounds, np.zeros(200), cache=cache_of(K, capacity, source))
    svc = SVC(kernel="precomputed", tol=1e-8).fit(K, y, sample_weight=costs)
    assert_allclose(K @ coef + b, svc.decision_function(K), atol=1e-5)


@pytest.mark.parametrize("epsilon", [0.05, 0.1, 0.2, 0.3])
def test_regression_keeps_the_sum_down_to_rounding(problem, rng, epsilon):
    K, y = problem
    for _ in range(5):
        box = np.full(200, 2.0)
        coef, *_ = smo(K, y + 0.3 * rng.randn(200), -box, box, np.zeros(200), epsilon)
        assert abs(coef.sum()) < 1e-11


def test_regression(problem, rng):
    K, y = problem
    target = y + 0.3 * rng.randn(200)
    coef, b, _ = smo(K, target, np.full(200, -2.0), np.full(200, 2.0), np.zeros(200), epsilon=0.2)
    svr = SVR(kernel="precomputed", C=2, epsilon=0.2, tol=1e-8).fit(K, target)
    assert_allclose(K @ coef + b, svr.predict(K), atol=1e-5)
    assert set(np.flatnonzero(coef)) == set(svr.support_)


def test_one_class(problem):
    K, _ = problem
    coef, b, _ = smo(K, np.zeros(200), np.zeros(200), np.ones(200), np.full(200, 0.25))
    reference = OneClassSVM(kernel="precomputed", nu=0.25, tol=1e-8).fit(K)
    assert_allclose(K @ coef + b, reference.decision_function(K), atol=1e-5)


def test_a_warm_start_saves_steps(problem):
    K, y = problem
    bounds = np.minimum(y, 0), np.maximum(y, 0)
    coef, _, cold = smo(K, y, *bounds, np.zeros(200))
    assert smo(K, y, *bounds, coef)[2] == 0
    assert smo(K * 1.00001, y, *bounds, coef)[2] < cold


@given(st.integers(0, 999), st.integers(1, 8), st.sampled_from([0.01, 1.0, 1e4]), st.booleans())
def test_singular_problems_end_feasible_and_optimal(seed, rank, C, regression):
    rng = np.random.RandomState(seed)
    features = rng.randint(-2, 3, (60, rank)).astype(float)
    K, y = features @ features.T, np.resize([1.0, -1.0], 60)
    lower, upper = (np.full(60, -C), np.full(60, C))
    if not regression:
        lower, upper = np.minimum(C * y, 0), np.maximum(C * y, 0)
    epsilon = 0.3 * regression
    coef = np.zeros(60)
    b = PairForm(y, lower, upper, epsilon).solve(cache_of(K), coef, np.zeros(60), 1e-7, math.inf)
    assert np.all((lower <= coef) & (coef <= upper))
    assert abs(coef.sum()) <= 1e-11 * C
    residuals = y - K @ coef - b
    loss = np.maximum(np.abs(residuals) - epsilon if regression else y * residuals, 0).sum()
    gap = coef @ K @ coef + C * loss - y @ coef + epsilon * np.abs(coef).sum()
    assert gap <= 1e-7 * 60 * C
