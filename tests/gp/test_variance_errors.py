"""Standard errors, shares and the summary of a mixed model, against formulas and simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.gp.variance_errors import Components, with_curvatures
from mklearn.kernels import Delta, Linear

from . import truth

GROUPS = np.repeat(np.arange(12), 5)[:, None]


def one_way(rng, between=2.0):
    return between**0.5 * rng.randn(12)[GROUPS[:, 0]] + rng.randn(60) + 7


def markers(rng, n_rows=150, n_markers=300):
    X = rng.binomial(2, 0.3, (n_rows, n_markers)).astype(float)
    genetic = (X - 0.6) @ rng.randn(n_markers) / np.sqrt(0.42 * n_markers)
    return X, genetic + rng.randn(n_rows)


@pytest.mark.parametrize("normalize", ["auto", "variance", "unit_trace", None])
def test_a_balanced_design_has_the_errors_of_the_analysis_of_variance(normalize, rng):
    y = one_way(rng).reshape(12, 5)
    between, within = 5 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    variance = (between - within) / 5
    ratio = variance / (variance + within)
    model = BayesianMKLRegressor([Delta()], normalize=normalize).fit(GROUPS, y.ravel())
    (kernel,), (intercept,) = model.summary().kernels, model.summary().covariates
    assert kernel["variance"] == pytest.approx(variance, rel=1e-3)
    error = np.sqrt(2 * between**2 / 11 + 2 * within**2 / 48) / 5
    assert kernel["variance_error"] == pytest.approx(error, rel=1e-3)
    assert_allclose(model.variance_shares_, ratio, rtol=1e-3)
    error = (1 - ratio) * (1 + 4 * ratio) / 5 * np.sqrt(2 / 11 + 2 / 48)
    assert_allclose([*model.variance_share_errors_, kernel["share_error"]], error, rtol=1e-3)
    assert_allclose([*model.intercept_error_, intercept["error"]], (between / 60) ** 0.5, rtol=1e-3)


def test_a_weak_estimate_has_an_error_larger_than_the_total_variance(rng):
    X, y = markers(rng, 40, 4000)
    y += (X - 0.6) @ X[0] / 300
    model = BayesianMKLRegressor([Linear()], normalize=None).fit(X, y)
    variances = np.append(model.kernel_weights_, model.noise_variance_)
    information = truth.information([X @ X.T], variances, np.ones((40, 1)), y)
    errors = [*model.kernel_weight_errors_, model.noise_variance_error_]
    assert_allclose(errors, np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-4)
    assert model.noise_variance_error_ > y.var()


def test_copies_of_a_target_add_no_information_and_independent_targets_do(rng):
    X, y = markers(rng)
    one = BayesianMKLRegressor([Linear()]).fit(X, y).variance_share_errors_
    copies = BayesianMKLRegressor([Linear()]).fit(X, np.column_stack([y, y, 3 * y, -y]))
    assert_allclose(copies.variance_share_errors_, one, rtol=1e-6)
    Y = (X - 0.6) @ rng.randn(300, 4) / np.sqrt(126) + rng.randn(150, 4)
    others = BayesianMKLRegressor([Linear()]).fit(X, Y)
    assert_allclose(others.variance_share_errors_, one / 2, rtol=0.25)


def test_a_share_is_for_a_row_of_precision_one_whatever_the_markers_coding(rng):
    X, y = markers(rng)
    precision = np.where(np.arange(150) < 10, 50.0, 1.0)
    model = BayesianMKLRegressor([Linear()], normalize=None).fit(X, y, precision)
    genetic = model.kernel_weights_ * X.var(axis=0).sum()
    assert_allclose(model.variance_shares_, genetic / (genetic + model.noise_variance_))
    recoded = BayesianMKLRegressor([Linear()]).fit(1 - X, y, precision)
    assert_allclose(recoded.variance_shares_, model.variance_shares_, rtol=1e-3)


@pytest.mark.parametrize("per_target", [False, True])
def test_what_cannot_be_identified_is_named(per_target, rng):
    X = pd.DataFrame({"group": GROUPS[:, 0], "row": range(60), "half": GROUPS[:, 0] > 5})
    y, kernels = one_way(rng), [Delta(columns=name, name=name) for name in X]
    model = BayesianMKLRegressor(kernels, covariates="half", per_target=per_target).fit(X, y)
    alone = BayesianMKLRegressor(kernels[:1], covariates="half").fit(X, y)
    shares, errors = model.variance_shares_.ravel(), model.variance_share_errors_.ravel()
    assert np.isnan(shares[1:]).all()
    assert np.isinf(errors[1:]).all()
    assert_allclose(
        [shares[0], errors[0]], [*alone.variance_shares_, *alone.variance_share_errors_], 0.02
    )
    assert 'kernel "row" and of kernel "half" and of the noise' in str(model.summary())
    assert "identifiable" not in str(alone.summary())


def test_marker_effects_are_those_of_ridge_regression_and_a_large_one_leads(rng):
    X, y = markers(rng)
    y += 2 * X[:, 17]
    model = BayesianMKLRegressor([Linear()], normalize=None).fit(X, y)
    centred, ridge = X - X.mean(axis=0), model.noise_variance_ / model.kernel_weights_[0]
    effects = np.linalg.solve(centred.T @ centred + ridge * np.eye(300), centred.T @ y)
    assert_allclose(model.coef_, effects, atol=1e-8)
    assert_allclose(X @ model.coef_ + model.intercept_, model.predict(X), atol=1e-8)
    assert model.feature_relevances_.argmax() == 17
    assert not hasattr(BayesianMKLRegressor([Delta()]).fit(GROUPS, one_way(rng)), "coef_")


def test_reliabilities_come_from_the_mixed_model_equations(rng):
    X, y = markers(rng, 60)
    X -= X.mean(axis=0)
    model = BayesianMKLRegressor([Linear()], normalize=None).fit(X, y + X @ X[0] / 30)
    design = np.column_stack([np.ones(60), X])
    prior = block_diag(0.0, np.eye(300) / model.kernel_weights_[0])
    covariance = np.linalg.inv(design.T @ design / model.noise_variance_ + prior)[1:, 1:]
    spread = model.predict(X, return_std=True, noise=False)[1]
    assert_allclose(spread**2 - model.intercept_error_**2, (X @ covariance @ X.T).diagonal())


def test_no_kernels_is_least_squares_or_a_random_intercept(rng):
    X, y = np.column_stack([rng.randn(60), GROUPS]), one_way(rng)
    model = BayesianMKLRegressor([], covariates=[0]).fit(X, y)
    coef, covariance = np.polyfit(X[:, 0], y, 1, cov=True)
    assert_allclose([*model.covariate_coef_, *model.intercept_], coef)
    assert_allclose(
        [*model.covariate_errors_, *model.intercept_error_], covariance.diagonal() ** 0.5
    )
    assert model.kernel_weights_.shape == model.variance_shares_.shape == (0,)
    assert model.summary().noise_share == 1
    grouped = BayesianMKLRegressor([], covariates=[0]).fit(X, y, groups=X[:, 1])
    listed = BayesianMKLRegressor([Delta(columns=1)], covariates=[0]).fit(X, y)
    assert grouped.log_evidence_ == pytest.approx(listed.log_evidence_)
    assert (
        BayesianMKLClassifier([], covariates=[0]).fit(X, X[:, 0] > rng.randn(60)).covariate_coef_
        > 1
    )


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_shares_errors_are_the_delta_method(seed, count):
    rng = np.random.RandomState(seed)
    root, (variances, sizes) = rng.randn(count, 9), rng.uniform(0.1, 3, (2, count))
    found, steps = Components.of(root @ root.T, variances, sizes), 1e-6 * np.eye(count)
    moved = (variances + steps) * sizes
    slopes = (moved / moved.sum(axis=1, keepdims=True) - found.shares).T / 1e-6
    expected = slopes @ np.linalg.solve(root @ root.T, slopes.T)
    assert_allclose(found.share_errors, np.sqrt(expected.diagonal()), rtol=1e-4)
    other = rng.randn(count, 9)
    changes = steps @ other @ other.T
    assert_allclose(with_curvatures(root @ root.T, steps, changes), other @ other.T, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["numbers", "classes"])
def test_the_errors_match_the_spread_over_simulations(kind, rng):
    found = []
    for _ in range(120):
        X, y = markers(rng, 240, 120)
        model = (
            BayesianMKLRegressor([Linear()])
            if kind == "numbers"
            else BayesianMKLClassifier([Linear()])
        )
        model.fit(X, y if kind == "numbers" else y > 0.3)
        found.append([*model.variance_shares_, *model.variance_share_errors_])
    shares, errors = np.array(found).T
    assert shares.mean() == pytest.approx(0.5, abs=0.04)
    assert errors.mean() == pytest.approx(shares.std(), rel=0.2)


def test_covariates_do_not_make_random_labels_heritable(rng):
    X, shares = np.hstack([rng.randn(150, 8), rng.binomial(2, 0.3, (150, 1200))]), []
    for _ in range(4):
        model = BayesianMKLClassifier([Linear()], covariates=range(8)).fit(X, rng.rand(150) < 0.5)
        shares.append([*model.variance_shares_, *model.variance_share_errors_])
    assert all(share < 3 * error for share, error in shares)
    assert "in log-odds" in str(model.summary())


def test_the_probit_does_not_stop_at_its_start_where_the_evidence_is_flat(rng):
    X = rng.binomial(2, 0.3, (120, 1500)).astype(float)
    for _ in range(3):
        y = rng.rand(120) < 0.3
        loose, tight = (
            BayesianMKLClassifier([Linear()], tol=tol).fit(X, y) for tol in (1e-4, 1e-7)
        )
        assert loose.objective_ < tight.objective_ + 0.1


def test_under_the_probit_a_level_for_each_row_is_named_too(rng):
    X = pd.DataFrame({"group": GROUPS[:, 0], "row": range(60), "x": rng.randn(60)})
    model = BayesianMKLClassifier(
        [Delta(columns=name, name=name) for name in X][:2], covariates="x"
    )
    model.fit(X, one_way(rng) > 7)
    assert np.isnan(model.variance_shares_[1])
    assert np.isinf(model.variance_share_errors_[1])
    assert 'Not identifiable: the variance of kernel "row"' in str(model.summary())


def test_constant_targets_add_no_information_and_a_null_trait_has_slopes_of_zero(rng):
    X, y = markers(rng)
    one, more = (
        BayesianMKLRegressor([Linear()]).fit(X, own) for own in (y, np.c_[y, 0 * y, 0 * y])
    )
    assert_allclose(more.variance_share_errors_, one.variance_share_errors_, rtol=1e-3)
    least = np.linalg.eigh(np.cov(X) + 1)[1][:, :5].sum(axis=1)
    assert_allclose(BayesianMKLRegressor([Linear()]).fit(X, least).coef_, np.zeros(300))
