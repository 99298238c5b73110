"""Support rows are scaled once, and what is kept of them changes no prediction."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mklearn import MKLRidge
from mklearn.kernels import Gaussian, Laplacian, Linear, Masked, Standardized, evaluation
from mklearn.kernels.evaluation import KernelSet, PreparedRows
from mklearn.kernels.normalization import Normalization

X = np.random.RandomState(0).randn(600, 3) * [1, 10, 100]
NEW = np.random.RandomState(1).randn(530, 3) * [1, 10, 100]


def fit():
    kernels = [
        Standardized(Gaussian()),
        Standardized(Laplacian(columns=[0, 1])),
        Standardized(Linear(), keep_trends=True),
        Masked(Standardized(Linear(columns=[2]))),
    ]
    return MKLRidge(kernels, penalty="uniform").fit(X, np.sin(X[:, 0]) + X[:, 2] / 100)


@pytest.fixture
def scaled(monkeypatch):
    """The number of rows in each call that scales some."""
    counts, features = [], Standardized.features
    monkeypatch.setattr(
        Standardized,
        "features",
        lambda self, Z: counts.append(len(Z)) or features(self, Z),
    )
    return counts


def test_each_kernel_scales_each_row_once(scaled):
    model = pickle.loads(pickle.dumps(fit()))
    for n_rows in (len(X) + len(NEW), len(NEW)):
        scaled.clear()
        model.predict(NEW)
        assert sum(scaled) == 4 * n_rows


def test_threads_can_share_the_first_prediction():
    saved = pickle.dumps(fit())
    model, expected = pickle.loads(saved), pickle.loads(saved).predict(NEW)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.predict, [NEW] * 4):
            assert_array_equal(found, expected)


def test_no_pickle_holds_the_features():
    model, rows = fit(), PreparedRows(X)
    sizes = [len(pickle.dumps(own)) for own in (model, rows)]
    model.predict(NEW)
    rows.features(model.kernel_.kernels[0])
    assert [len(pickle.dumps(own)) for own in (model, rows)] == sizes


def test_features_without_room_are_computed_again(monkeypatch, scaled):
    kernel = fit().kernel_.kernels[0]
    monkeypatch.setattr(evaluation, "KEPT_COPIES", 0)
    monkeypatch.setattr(evaluation, "KEPT_PER_ROW", 2)
    rows = PreparedRows(X)
    scaled.clear()
    assert_array_equal(rows.features(kernel).values, rows.features(kernel).values)
    assert scaled == [len(X)] * 2


@pytest.mark.parametrize("rule", [None, "cosine"])
def test_prepared_rows_give_the_values_of_each_kernel_alone(rule):
    left, right = NEW[:40].copy(), X[:50].copy()
    left[:20, 2] = right[::3, 2] = np.nan  # The first tile of new rows lacks that view altogether.
    kernels, coef = fit().kernel_.kernels, np.random.RandomState(2).randn(2, 50)
    normalization, prepared = Normalization(rule), PreparedRows(right)
    terms = KernelSet(kernels, normalization).expand_apart([1.0] * 4, left, prepared, coef, 16)
    for j, kernel in enumerate(kernels):
        gram = kernel(left, right)
        if rule:
            gram *= np.outer(*(normalization.row_factors(kernel.diag(Z)) for Z in (left, right)))
        assert_allclose(terms[:, j], gram @ coef.T, atol=1e-11)
