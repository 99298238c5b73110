"""`Standardized` against the same steps written out in NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from mklearn import MKLClassifier, MKLRidge
from mklearn.inputs.statistics import column_samples
from mklearn.inputs.table import Table
from mklearn.kernels import Delta, Gaussian, Laplacian, Linear, Masked, Standardized, per_view
from tests.samples import classification, regression

X, SCORE = regression()
RAW = np.column_stack([np.exp(X[:, 0]), 1e6 + 1e3 * X[:, 1], X[:, 2] > 1, 1e-9 * X[:, 3]])
FORMULAS = [Gaussian(), Laplacian("scale"), Linear()]


def scaled(rows, train):
    centre = np.nanmedian(train, axis=0)
    distances = np.abs(train - centre)
    knee = 2 * np.nanmedian(np.where(distances > 0, distances, np.nan), axis=0)
    known, new = (np.arcsinh((part - centre) / knee) for part in (train, rows))
    spans = np.nanmax(known, axis=0) - np.nanmin(known, axis=0)
    new = np.where(np.isnan(new), np.nanmean(known, axis=0), new)
    return new / np.maximum(np.nanstd(known, axis=0), spans / 20)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_it_is_the_formula_on_scaled_columns(rng, gaps):
    rows = np.where(rng.rand(*RAW.shape) < gaps, np.nan, RAW)
    new, train = rows[:10], rows[10:]
    A, B = scaled(new, train), scaled(train, train)
    assert_allclose(Standardized(Linear())(new, train), A @ B.T, atol=1e-9)
    expected = rbf_kernel(A, B, 1 / B.var(axis=0).sum())
    assert_allclose(Standardized(Gaussian())(new, train), expected, atol=1e-9)
    expected = np.exp(-2 * cdist(A, B, "cityblock") / cdist(B, B, "cityblock").mean())
    assert_allclose(Standardized(Laplacian("scale"))(new, train), expected, atol=1e-9)


def test_it_is_a_value():
    kernels = [Standardized(Gaussian(columns="a")), Standardized(Gaussian(columns="a"))]
    kernels += [Standardized(Gaussian(2, columns="a")), Standardized(Gaussian(columns="b"))]
    assert len({*kernels, pickle.loads(pickle.dumps(kernels[0]))}) == 3


def test_a_rare_value_does_not_hide_the_other_columns():
    rare = (np.arange(2000) == 0)[:, None].astype(float)
    assert Standardized(Linear())(rare[:1], rare)[0, 0] == pytest.approx(20**2)


def test_a_column_that_is_constant_up_to_rounding_is_ignored():
    rows = np.column_stack([X[:, 0], np.where(X[:, 1] > 0, 0.1 + 0.2, 0.3)])
    kernel = Standardized(Gaussian())
    assert_allclose(kernel(rows + np.array([0, 5]), rows), kernel(X[:, :1]))


def test_trends_are_kept_unless_the_tail_is_heavy(rng):
    kernel, factors = Standardized(Linear(), keep_trends=True), np.array([[1.0], [100.0]])
    for column, least, most in ((rng.rand(201), 99.9, 100), (rng.standard_cauchy(201), 2, 10)):
        centred = (column - np.median(column))[:, None]
        far = centred[np.abs(centred).argmax()]
        near_value, far_value = kernel(far * factors, centred)[:, np.abs(centred).argmax()]
        assert least < far_value / near_value <= most


@given(st.integers(0, 999), st.floats(0.05, 0.9), st.booleans())
def test_column_statistics_are_those_of_repeated_rows(seed, density, is_sparse):
    rng = np.random.RandomState(seed)
    rows = rng.randint(-3, 4, (12, 5)) * (rng.rand(12, 5) < density) * 1.0
    rows[0], counts = 1.0, rng.randint(1, 4, 12)
    rows[1:][rng.rand(11, 5) < 0.1] = np.nan
    seen = []
    for positions, samples in column_samples(
        Table(csr_matrix(rows)) if is_sparse else rows, counts * 1.0
    ):
        seen += positions.tolist()
        for k, *found in zip(
            positions, samples.medians(), samples.means(), samples.mean_differences(), strict=True
        ):
            values = rows[:, k].repeat(counts)
            values = values[~np.isnan(values)]
            expected = np.median(values), values.mean(), np.abs(values[:, None] - values).mean()
            assert_allclose(found, expected, atol=1e-12)
    assert sorted(seen) == list(range(5))


@pytest.mark.parametrize("formula", FORMULAS)
def test_sparse_rows_give_the_dense_result(rng, formula):
    rows = rng.lognormal(size=(40, 80)) * (rng.rand(40, 80) < np.linspace(0.02, 1, 80))
    rows[:, -1] += 1e6
    rows[3, 5] = rows[4, -2] = np.nan
    kernel = Standardized(formula, categories=[0])
    expected = kernel(rows[:9], rows[9:])
    assert_allclose(kernel(csr_matrix(rows[:9]), csr_matrix(rows[9:])), expected, atol=1e-9)


def test_categories_become_indicators():
    train = pd.DataFrame({"kind": ["a"] * 60 + ["b"] * 38 + ["rare", None], "x": 1.0})
    new = pd.DataFrame({"kind": ["a", " B", "rare", "new", None], "x": 1.0})
    gram = Standardized(Linear(), categories=[0])(new, train)[:, [0, 60, 98, 99]]
    assert_allclose(gram, np.diag([1.0, 1, 1, 0, 0])[:, :4])


def test_the_fitted_model_takes_raw_rows_everywhere():
    kernels = per_view([Standardized(k) for k in FORMULAS], {"a": [0, 1], "b": [2, 3]})
    model = MKLRidge(kernels, penalty="l2").fit(RAW[:45], SCORE[:45])
    plain = per_view(FORMULAS, {"a": [0, 1], "b": [2, 3]})
    by_hand = MKLRidge(plain, penalty="l2", normalize="variance")
    expected = by_hand.fit(scaled(RAW[:45], RAW[:45]), SCORE[:45]).predict(scaled(RAW, RAW[:45]))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(RAW), expected, atol=1e-6)
    assert_allclose(model.kernel_contributions(RAW).sum(1) + model.intercept_, expected, atol=1e-6)
    through_kernel = model.kernel_(RAW, RAW[:45]) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(through_kernel, expected, atol=1e-6)
    assert model.kernel_(RAW[50], RAW[3]) == pytest.approx(model.kernel_(RAW, RAW)[50, 3])


def test_masked_it_fills_cells_and_blanks_whole_views():
    rows = RAW[:, :2].copy()
    rows[0], rows[1, 0] = np.nan, np.nan
    gram = Masked(Standardized(Gaussian()))(rows)
    assert not gram[0].any()
    assert_allclose(gram[1:, 1:], Standardized(Gaussian())(rows[1:]))


@pytest.mark.parametrize("kernels", [None, [Standardized(Gaussian()) * Gaussian(0.1)]])
def test_only_the_holdout_bound_is_valid(kernels):
    rows, y = classification(120)
    model = MKLClassifier(kernels).fit(rows[:80], y[:80])
    report = model.bounds(rows[:80], y[:80], 0.05, rows[80:], y[80:], inputs="fixed")
    assert [name for name, entry in report.items() if entry.valid] == ["holdout"]
    assert "scaled on the training rows" in report["pac_bayes"].reason


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Standardized(Delta()), "must be a Gaussian"),
        (lambda: Standardized(Gaussian() + Linear()), "each part"),
        (lambda: Standardized(Linear(), keep_trends="yes"), "keep_trends"),
        (lambda: Standardized(Linear(), categories=["stage"]), "positions"),
        (lambda: Standardized(Linear(columns=[0, 1]), categories=[2])(X), "own first column"),
        (lambda: Standardized(Linear())([[1.0], [np.inf]]), "infinity"),
        (lambda: Standardized(Linear())(X[0], X[1]), "only one row"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
