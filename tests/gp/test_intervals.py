"""Quantiles of new observations: under skew, uneven noise, a bound at 0, and few rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from mklearn import BayesianMKLRegressor
from mklearn.gp.warp import Warp
from mklearn.kernels import Gaussian, Laplacian, Linear

from . import truth

each_inference = pytest.mark.parametrize("inference", ["exact", "approximate"])


def coverage_by_fifths(model, X, y, key=None):
    low, high = model.predict_quantiles(X, [0.025, 0.975]).T
    order = np.argsort(model.predict(X) if key is None else key)
    return np.array([own.mean() for own in np.array_split(((low <= y) & (y <= high))[order], 5)])


@given(st.floats(0.3, 2), st.sampled_from([-1, 1]), st.floats(-1e3, 1e3))
def test_a_warp_has_its_inverse_and_its_slope(skew, sign, shift):
    y = shift + sign * np.random.RandomState(0).lognormal(0, skew, 100)
    grid = np.linspace(2 * y.min() - y.max(), 2 * y.max() - y.min(), 50)
    warps = Warp.candidates(y)
    assert min(abs(stats.skew(warp(y))) for warp in warps) < abs(stats.skew(y)) / 2
    for warp in warps:
        assert_allclose(warp.inverse(warp(grid)), grid, atol=1e-6)
        assert_allclose((warp(grid + 1e-6) - warp(grid - 1e-6)) / 2e-6, warp.slope(grid), rtol=1e-3)


@each_inference
def test_a_lognormal_y_gets_its_mean_and_its_quantiles(inference, rng):
    X = rng.uniform(-1.5, 1.5, (4800, 3))
    logs = X[:, 0] + np.sin(2 * X[:, 1]) / 2
    y = np.exp(logs + 0.5 * rng.randn(4800))
    model = BayesianMKLRegressor(inference=inference).fit(X[:800], y[:800])
    X, y, logs = X[800:], y[800:], logs[800:]
    assert "y is skewed" in str(model.summary())
    assert model.predict(X).mean() == pytest.approx(np.exp(logs + 0.125).mean(), rel=0.05)
    ratios = model.predict_quantiles(X, [0.1, 0.5, 0.9]) / np.exp(logs)[:, None]
    assert_allclose(np.median(ratios, axis=0), np.exp([-0.641, 0, 0.641]), rtol=0.08)
    assert (np.abs(coverage_by_fifths(model, X, y) - 0.95) < 0.04).all()
    assert model.predict_quantiles(10 * X, 1e-6).min() >= 0
    mean, spread = model.predict(X, return_std=True)
    assert np.mean(((y - mean) / spread) ** 2) == pytest.approx(1, abs=0.3)
    assert_allclose(model.kernel_contributions(X).sum(axis=1) + model.intercept_, mean)


def test_the_prediction_of_rare_claims_is_their_mean(rng):
    X = rng.randn(1600, 2)
    y = (rng.rand(1600) < 0.2) * rng.gamma(1, 1000, 1600)
    model = BayesianMKLRegressor().fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)
    low, high = model.predict_quantiles(X, [0.025, 0.975]).T
    assert low.min() == 0
    assert np.median(high) == pytest.approx(1000 * np.log(8), rel=0.2)


@each_inference
def test_the_intervals_follow_noise_that_varies_with_a_column(inference, rng):
    X = pd.DataFrame(rng.uniform(-1, 1, (4800, 3)), columns=["dose", "age", "other"])
    y = np.sin(3 * X["dose"]) + 0.2 * np.exp(1.2 * X["age"]) * rng.randn(4800)
    model = BayesianMKLRegressor(inference=inference).fit(X[:800], y[:800])
    assert "varies with: age." in str(model.summary())
    found = coverage_by_fifths(model, X[800:], y[800:].to_numpy(), X["age"][800:].to_numpy())
    assert (np.abs(found - 0.95) < 0.035).all()


@pytest.mark.parametrize("kernels", [None, [Gaussian(), Linear()]], ids=["default", "given"])
def test_clean_gaussian_data_gets_the_gaussian_fit(kernels, rng):
    X = rng.randn(300, 3)
    y = 50 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.randn(300)
    auto, plain = (
        BayesianMKLRegressor(kernels, likelihood=name).fit(X, y) for name in ("auto", "gaussian")
    )
    assert_allclose(auto.predict(X), plain.predict(X))
    assert_allclose(auto.predict_quantiles(X, [0.1, 0.9]), plain.predict_quantiles(X, [0.1, 0.9]))
    assert auto.log_evidence_ == plain.log_evidence_


def test_without_noise_the_deviation_is_that_of_kriging(rng):
    X, new, kernel = rng.randn(40, 2), rng.randn(9, 2), Gaussian(0.5)
    y = np.sin(X[:, 0]) + 0.3 * rng.randn(40)
    model = BayesianMKLRegressor([kernel]).fit(X, y)
    (weight,), noise = model.kernel_weights_, model.noise_variance_
    V, across = truth.covariance([kernel(X)], [weight, noise]), weight * kernel(new, X)
    expected = truth.kriging(V, np.ones((40, 1)), y, across, weight, np.ones((9, 1)))
    assert_allclose(model.predict(new, return_std=True, noise=False), expected, rtol=1e-6)
    assert_allclose(model.predict(new, return_std=True)[1] ** 2, expected[1] ** 2 + noise)


def test_a_bound_at_zero_needs_data_that_show_it(rng):
    X, far = rng.uniform(0, 1, (200, 1)), [[-300.0]]
    near_zero = np.maximum(X[:, 0] - 0.3 + 0.1 * rng.randn(200), 0)
    model = BayesianMKLRegressor([Linear()]).fit(X, near_zero)
    assert model.predict(far) == 0
    assert model.predict_quantiles(X, 0.01).min() == 0
    assert model.fit(X, 20 + X[:, 0] + 0.1 * rng.randn(200)).predict(far) < -200


@pytest.mark.parametrize(
    "kernels", [pytest.param(None, marks=pytest.mark.slow), [Gaussian(), Linear()]]
)
def test_intervals_from_fifteen_rows_hold(kernels, rng):
    held = []
    for _ in range(120):
        X = rng.randn(215, 2)
        y = np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.3 * rng.randn(215)
        model = BayesianMKLRegressor(kernels, tol=1e-3).fit(X[:15], y[:15])
        held.append(coverage_by_fifths(model, X[15:], y[15:]))
    assert 0.93 <= np.mean(held) <= 0.98


def test_quantiles_have_the_order_and_the_shape_that_were_asked_for(rng):
    X = rng.randn(30, 2)
    model = BayesianMKLRegressor([Linear()]).fit(X, X + rng.randn(30, 2))
    found = model.predict_quantiles(X[:5], [0.9, 0.5, 0.1])
    assert found.shape == (5, 3, 2)
    assert (np.diff(found, axis=1) < 0).all()
    assert_allclose(found[:, 1], model.predict(X[:5]))
    for wrong in ([0, 0.5], [95], [], [[0.5]]):
        with pytest.raises(ValueError, match="between 0 and 1"):
            model.predict_quantiles(X, wrong)


@pytest.mark.parametrize("step", [1, 0.5])
def test_the_intervals_of_a_stepped_target_hold_its_least_value(step, rng):
    X = rng.rand(2400, 2)
    y = step * (1 + rng.poisson(np.exp(2 * X[:, 0] - 1)))
    limits = BayesianMKLRegressor().fit(X[:400], y[:400]).predict_quantiles(X[400:], [0.025, 0.975])
    assert_allclose(limits % step, 0)
    is_held = (limits[:, 0] <= y[400:]) & (y[400:] <= limits[:, 1])
    assert min(map(np.mean, np.array_split(is_held[np.argsort(X[400:, 0])], 5))) > 0.92


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("kernels", [None, [Gaussian(), Laplacian()]])
def test_the_first_interval_uses_the_factor_of_the_fit(kernels, has_groups, monkeypatch, rng):
    X = rng.randn(620, 3)
    X[-40:-20] = X[:20]
    y = np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.randn(620)
    y[-40:-20] = y[:20]
    extra = (
        {"groups": np.arange(600) // 3, "precision": rng.uniform(1, 3, 600)} if has_groups else {}
    )
    model = BayesianMKLRegressor(kernels).fit(X[:600], y[:600], **extra)
    expected = pickle.loads(pickle.dumps(model)).predict(X[590:], return_std=True)
    monkeypatch.setattr("mklearn.gp.posterior.jittered_cholesky", None)
    assert_allclose(model.predict(X[590:], return_std=True), expected, rtol=1e-7)
