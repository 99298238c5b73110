"""Gross errors in y: a fit with them is the fit without them, and honest rows stay."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from mklearn import BayesianMKLRegressor
from mklearn.gp import outliers
from mklearn.gp.covariance import Covariance, Observations
from mklearn.gp.outliers import find_extremes
from mklearn.kernels import Delta, Gaussian, Linear


def sample(n_rows=300, seed=1):
    random = np.random.RandomState(seed)
    X = random.randn(n_rows, 4)
    return X, 10 + np.sin(2 * X[:, 0]) + X[:, 1] + X[:, 2] ** 2 / 2 + 0.15 * random.randn(n_rows)


X, y = sample()
NEW, NEW_Y = sample(500, 7)


def fit_and_warn(model, *arguments, **options):
    with pytest.warns(UserWarning, match="aside; see outliers_"):
        return model.fit(*arguments, **options)


@pytest.mark.parametrize(
    ("rows", "values"),
    [([3], 100 * y[3]), (range(7), 10 * y[:7]), (range(15), -999), (range(6), 0), ([5], y[5] + 5)],
    ids=["typo", "typos", "code", "zeros", "within_range"],
)
@pytest.mark.parametrize("kernels", [None, [Gaussian(), Linear()]], ids=["default", "given"])
def test_a_fit_with_gross_errors_is_the_fit_without_their_rows(kernels, rows, values):
    spoiled, rows = y.copy(), list(rows)
    spoiled[rows] = values
    model = fit_and_warn(BayesianMKLRegressor(kernels), X, spoiled)
    clean = BayesianMKLRegressor(kernels).fit(np.delete(X, rows, 0), np.delete(y, rows))
    assert model.outliers_.tolist() == rows
    assert model.score(NEW, NEW_Y) == pytest.approx(clean.score(NEW, NEW_Y), abs=0.004)
    assert model.loo_score_ == pytest.approx(clean.loo_score_, abs=0.004)
    assert_allclose(model.loo_predictions_[rows], model.predict(X[rows]))


def test_codes_for_missing_heights_leave_the_variances_as_they_were(rng):
    towns = rng.randint(20, size=(500, 1))
    heights = 170 + 2 * rng.randn(20)[towns[:, 0]] + 5 * rng.randn(500)
    clean = BayesianMKLRegressor([Delta()]).fit(towns[10:], heights[10:])
    heights[:10] = -9
    model = fit_and_warn(BayesianMKLRegressor([Delta()]), towns, heights)
    assert_allclose(model.noise_variance_, clean.noise_variance_)
    assert_allclose(model.kernel_weights_, clean.kernel_weights_)
    assert (heights[:10] == -9).all()


def test_the_rows_are_named_and_the_gaussian_likelihood_keeps_them():
    table = pd.DataFrame(X, index=[f"p{k}" for k in range(300)])
    spoiled = pd.Series(np.where(np.arange(300) == 3, 1e4, y), table.index)
    with pytest.warns(UserWarning, match=r"row 3 \('p3'\)"):
        model = BayesianMKLRegressor([Linear()]).fit(table, spoiled)
    assert "gross error in y: row 3." in str(model.summary())
    assert not len(model.set_params(likelihood="gaussian").fit(table, spoiled).outliers_)
    assert model.noise_variance_ > 1e5


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"kernels": "precomputed"}, Gaussian()(X)),
        ({"kernels": [Gaussian(), Linear()], "per_target": True}, X),
        ({"covariates": [1]}, X),
        ({"inference": "approximate", "memory_limit": 5e6}, X),
        ({"kernels": [Gaussian()], "inference": "approximate"}, X),
    ],
)
@pytest.mark.parametrize("groups", [None, np.arange(300) // 3], ids=["rows", "groups"])
def test_every_kind_of_fit_finds_a_typo_in_one_of_two_targets(options, rows, groups):
    Y = np.column_stack([y, y + np.random.RandomState(0).randn(300) / 5])
    Y[3, 1] *= 100
    model = fit_and_warn(BayesianMKLRegressor(**options), rows, Y, groups=groups)
    assert model.outliers_.tolist() == [3]
    assert model.loo_score_ > 0.8


@pytest.mark.parametrize("count", [2, 10])
@pytest.mark.parametrize("inference", ["exact", "approximate"])
def test_a_rare_kind_of_row_is_no_error(count, inference):
    is_rare = np.arange(300) < count
    table = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(is_rare, "villa", "flat"))
    model = BayesianMKLRegressor(inference=inference).fit(table, y + 100 * is_rare)
    assert not len(model.outliers_)
    assert_allclose(model.predict(table[:count]), y[:count] + 100, atol=3)


@pytest.mark.parametrize("kind", ["normal", "student", "lognormal", "claims", "exact"])
def test_honest_tails_stay(kind, rng):
    targets = {
        "normal": y,
        "student": y + 0.3 * rng.standard_t(4, 300),
        "lognormal": np.exp(X[:, 0] + 0.8 * rng.randn(300)),
        "claims": (rng.rand(300) < 0.15) * rng.gamma(1, 1000, 300),
        "exact": np.abs(X[:, 0]),
    }[kind]
    assert not len(BayesianMKLRegressor().fit(X, targets).outliers_)


@pytest.mark.parametrize(("size", "n_fits"), [(8.0, 1), (30.0, 2)])
def test_a_doubtful_row_is_tried_only_if_it_could_have_spoiled_the_fit(size, n_fits, monkeypatch):
    calls, fit, sizes = [], outliers.fit_exactly, np.append(size, np.ones(299))
    monkeypatch.setattr(outliers, "fit_exactly", lambda *given: calls.append(1) or fit(*given))
    monkeypatch.setattr(outliers, "_judge", lambda *given: (sizes, sizes < 0))
    monkeypatch.setattr(
        outliers, "beyond_gap", lambda _, level=0: np.arange(int(level == outliers.DOUBTFUL))
    )
    assert not len(BayesianMKLRegressor([Gaussian()]).fit(*sample()).outliers_)
    assert len(calls) == n_fits


def test_false_alarms_are_rare_under_long_tails(rng):
    assert sum(len(find_extremes(own)) > 0 for own in rng.randn(1000, 1, 200)) == 0
    assert sum(len(find_extremes(own)) > 0 for own in rng.lognormal(size=(1000, 1, 200))) <= 10


@given(st.integers(20, 400), st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.sampled_from([-1, 1]))
def test_an_extreme_is_found_in_any_units(n_rows, shift, scale, sign):
    values = np.random.RandomState(n_rows).randn(1, n_rows)
    values[0, 4] = sign * 200
    assert find_extremes(shift + scale * values).tolist() == [4]


def test_the_next_grade_is_no_gross_error_but_a_code_is():
    X, y = load_iris(return_X_y=True)
    assert not len(BayesianMKLRegressor().fit(X, y).outliers_)
    y[3] = 99
    with pytest.warns(UserWarning, match="row 3"):
        assert BayesianMKLRegressor().fit(X, y).outliers_.tolist() == [3]


@pytest.mark.slow
def test_one_code_among_many_rows():
    rows, targets = sample(40_000)
    targets[12_345] = 9999
    model = fit_and_warn(BayesianMKLRegressor(), rows, targets)
    assert model.outliers_.tolist() == [12_345]
    assert np.std(model.predict(NEW) - NEW_Y) < 0.165


def test_hiding_rows_is_fitting_without_them(rng):
    root, y, precisions = rng.randn(30, 40), rng.randn(2, 30), rng.uniform(1, 2, 30)
    K, design, hidden = root @ root.T / 40, np.ones((1, 30)), np.array([3, 4, 17])
    whole = Covariance(Observations.of(y, precisions, design), K.copy(), 0.3)
    errors, variances = whole.errors_hiding(hidden)
    V = K + np.diag(0.3 / precisions) + 1e6  # The constant stands for a free intercept.
    for i in range(30):
        seen = np.setdiff1d(np.arange(30), [i, *hidden])
        gains = np.linalg.solve(V[np.ix_(seen, seen)], V[seen, i])
        assert errors[:, i] == pytest.approx(y[:, i] - y[:, seen] @ gains, abs=1e-5)
        assert variances[0, i] == pytest.approx(V[i, i] - V[i, seen] @ gains, abs=1e-5)
