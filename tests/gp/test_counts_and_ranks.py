"""Counts, ordered classes and multilabel targets, through the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import ndtr
from sklearn.linear_model import PoissonRegressor

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.gp.laws import CountLaw
from mklearn.gp.likelihoods import Normal
from mklearn.inspection import view_significance
from mklearn.kernels import Delta, Linear, per_feature

from .test_intervals import coverage_by_fifths, each_inference

GRADES = ["poor", "fair", "good", "best"]


def graded(n_rows, rng):
    """Return rows, their ordered classes, and the true probabilities of those."""
    X, cuts = rng.randn(n_rows, 3), np.array([-1.0, 0.0, 1.5])
    f = np.sin(2 * X[:, 0]) + X[:, 1]
    y = pd.Categorical.from_codes(np.digitize(f + rng.randn(n_rows), cuts), GRADES, ordered=True)
    return X, pd.Series(y), np.diff(ndtr(cuts - f[:, None]), prepend=0, append=1)


@each_inference
@pytest.mark.parametrize("likelihood", ["auto", "poisson", "negative_binomial"])
def test_counts_are_covered_at_every_level_and_no_limit_is_negative(likelihood, inference, rng):
    X = rng.rand(5000, 2)
    y = rng.poisson(means := np.exp(7 * X[:, 0] - 2))
    model = BayesianMKLRegressor(likelihood=likelihood, inference=inference).fit(X[:1000], y[:1000])
    found = coverage_by_fifths(model, X[1000:], y[1000:])
    assert found.min() > 0.91
    assert found[2:].max() < 0.985  # Whole numbers overshoot where the counts are small.
    assert model.predict_quantiles(X, 0.001).min() >= 0
    assert np.mean((model.predict(X) - means) ** 2 / means) < 0.1


@pytest.mark.parametrize("dispersion", [0.0, 0.4])
@pytest.mark.parametrize(("mean", "variance"), [(-1, 0.5), (2, 1e-4), (3, 1.0), (8, 0.05)])
def test_the_law_of_a_count_is_that_of_simulation(dispersion, mean, variance, rng):
    factors = rng.gamma(1 / dispersion, dispersion, 400_000) if dispersion else 1.0
    draws = rng.poisson(factors * rng.lognormal(mean, np.sqrt(variance), 400_000))
    law, latent = CountLaw(dispersion=dispersion), Normal(*np.array([[[mean]], [[variance]]]))
    levels = np.array([0.025, 0.3, 0.7, 0.975])
    assert_allclose(
        law.quantiles(None, latent, levels).ravel(), np.quantile(draws, levels), 0.02, 1
    )
    assert_allclose(law.outputs(*latent), draws.mean(), rtol=0.01)
    assert_allclose(law.deviations(None, latent, True), draws.std(), rtol=0.03)


def test_covariates_and_exposures_give_poisson_regression(rng):
    X, years = np.column_stack([rng.randn(600, 2), np.arange(600) % 2]), rng.uniform(0.5, 8, 600)
    y = rng.poisson(years * np.exp(0.5 + X @ [0.4, -0.3, 0]))
    model = BayesianMKLRegressor([Linear(columns=2)], covariates=[0, 1], likelihood="poisson")
    peer = PoissonRegressor(alpha=0, tol=1e-9).fit(X[:, :2], y / years, sample_weight=years)
    assert_allclose(model.fit(X, y, precision=years).covariate_coef_, peer.coef_, atol=2e-3)
    assert_allclose(model.predict(X), peer.predict(X[:, :2]), rtol=0.03)
    design = np.column_stack([np.ones(600), X[:, :2]])
    information = design.T * (years * peer.predict(X[:, :2])) @ design
    assert_allclose(model.covariate_errors_**2, np.linalg.inv(information).diagonal()[1:], 0.03)


def test_a_poisson_mixed_model_has_the_optimum_of_quadrature(rng):
    herds, x = np.arange(300) // 6, rng.randn(300)
    y = rng.poisson(np.exp(0.5 + 0.4 * x + 0.8 * rng.randn(50)[herds]))
    nodes = np.linspace(-5, 5, 201)

    def loss(own):
        logs = stats.poisson.logpmf(y, np.exp(own[0] + own[1] * x + own[2] * nodes[:, None]))
        return -np.log(stats.norm.pdf(nodes) @ np.exp(logs.reshape(-1, 50, 6).sum(axis=2))).sum()

    intercept, slope, deviation = minimize(loss, [0.5, 0.4, 0.8]).x
    model = BayesianMKLRegressor([Delta(columns=0)], covariates=[1], likelihood="poisson")
    model.fit(np.column_stack([herds, x]), y)
    assert_allclose(model.kernel_weights_, deviation**2, rtol=0.05)  # REML's is a little larger.
    assert_allclose([*model.intercept_, *model.covariate_coef_], [intercept, slope], atol=0.01)


@each_inference
def test_the_dispersion_and_the_variance_of_groups_are_recovered(inference, rng):
    groups, X, effects = np.arange(1000) // 5, rng.randn(1000, 2), 0.7 * rng.randn(200)
    y = rng.poisson(np.exp(1.5 + X[:, 0] / 2 + effects[groups]) * rng.gamma(1 / 0.3, 0.3, 1000))
    model = BayesianMKLRegressor([Linear()], likelihood="negative_binomial", inference=inference)
    model.fit(X, y, groups=groups)
    assert model.dispersion_ == pytest.approx(0.3, rel=0.2)
    assert model.group_variance_ == pytest.approx(effects.var(), rel=0.2)
    assert "negative binomial" in str(model.summary())


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, -2, 3], "negative|whole"), ([1, 2.5, 3], "whole"), ([0, 0, 0], "Every count")],
)
def test_what_is_no_count_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        BayesianMKLRegressor(likelihood="poisson").fit([[0], [1], [2]], y)


@each_inference
def test_ordered_classes_get_their_probabilities(inference, rng):
    X, y, expected = graded(1500, rng)
    model = BayesianMKLClassifier(inference=inference).fit(X[:500], y[:500])
    assert model.likelihood_ == "ordinal"
    assert "poor < fair < good < best" in str(model.summary())
    expected = expected[500:, [GRADES.index(own) for own in model.classes_]]
    found = model.predict_proba(X[500:])
    assert (expected * np.log(expected / found + 1e-300)).sum(axis=1).mean() < 0.04
    assert (model.predict(X[500:]) == model.classes_[found.argmax(axis=1)]).all()


def test_covariates_alone_give_ordered_probit_regression(rng):
    X, y, _ = graded(600, rng)
    ranks = y.cat.codes.to_numpy()

    def loss(own):
        ends = np.array([-np.inf, *own[1:], np.inf])
        return -np.log(np.diff(ndtr(ends[[ranks, ranks + 1]] - own[0] * X[:, 1]), axis=0)).sum()

    slope = minimize(loss, [1, -1, 0, 1], method="Nelder-Mead").x[0]
    model = BayesianMKLClassifier([Linear(columns=2)], covariates=[1], likelihood="ordinal")
    assert_allclose(model.fit(X, ranks).covariate_coef_, slope, rtol=0.02)


@pytest.mark.parametrize(
    ("y", "message"),
    [(["a", "b", "c"], "needs the order"), ([2, 2, 2], "one class"), (np.eye(3), "one column")],
)
def test_what_has_no_order_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        BayesianMKLClassifier(likelihood="ordinal").fit([[0], [1], [2]], y)


@each_inference
def test_each_label_gets_its_own_probability(inference, rng):
    X = rng.randn(900, 3)
    expected = ndtr(X @ rng.randn(3, 7) - 0.5)
    Y = pd.DataFrame(rng.rand(900, 7) < expected, columns=list("abcdefg"))
    model = BayesianMKLClassifier(inference=inference).fit(X[:300], Y[:300])
    found = model.predict_proba(X[300:])
    assert np.abs(found - expected[300:]).mean() < 0.05
    assert np.array_equal(model.predict(X[300:]), found > 0.5)
    assert model.score(X, Y.iloc[:, ::-1]) == (model.predict(X) == Y).all(axis=1).mean()


@pytest.mark.parametrize("likelihood", ["poisson", "ordinal"])
def test_a_view_can_be_tested_under_these_likelihoods(likelihood, rng):
    X, y, _ = graded(200, rng)
    kind = BayesianMKLClassifier if likelihood == "ordinal" else BayesianMKLRegressor
    y = y if likelihood == "ordinal" else rng.poisson(np.exp(3 + X[:, 1] / 3))
    model = kind(per_feature(Linear(), 3), likelihood=likelihood)
    found = view_significance(model, X, y, n_repeats=1).p_values
    assert found["x1"] < 0.001
    assert found["x2"] > 0.05


def test_one_subject_with_huge_counts_does_not_hide_the_importances():
    random = np.random.RandomState(0)
    groups, X = np.arange(200) // 4, np.repeat(random.randn(50, 2), 4, axis=0)
    X[:4, 0] = 4.0
    y = random.poisson(np.exp(1 + X[:, 0] + np.repeat(0.3 * random.randn(50), 4)))
    model = BayesianMKLRegressor(likelihood="negative_binomial").fit(X, y, groups=groups)
    assert model.view_importances_["x0"] > 0.9
