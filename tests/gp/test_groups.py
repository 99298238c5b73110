"""Repeated measures: a random effect for each group, and scores on groups left out."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.kernels import Gaussian, Linear

from . import truth
from .test_intervals import coverage_by_fifths, each_inference


def visits(n_subjects, rng, effect=0.0):
    """Six visits each. Age and weight name the subject and say nothing; the dose has `effect`."""
    subjects = np.arange(6 * n_subjects) // 6
    X = pd.DataFrame(rng.randn(n_subjects, 2)[subjects], columns=["age", "weight"])
    X["dose"] = rng.randn(len(X))
    y = rng.randn(n_subjects)[subjects] + effect * X["dose"] + 0.3 * rng.randn(len(X))
    return X, y.to_numpy(), subjects


def test_the_fit_is_the_mixed_model_and_leaves_out_whole_groups(rng):
    X, groups, kernel = rng.randn(48, 2), rng.randint(12, size=48), Gaussian(0.5)
    y = np.sin(2 * X[:, 0]) + rng.randn(12)[groups] + 0.3 * rng.randn(48)
    model = BayesianMKLRegressor([kernel], tol=1e-10).fit(X, y, groups=[f"s{k}" for k in groups])
    grams, Z = [kernel(X), groups[:, None] == groups], np.ones((48, 1))
    weight, between, noise = variances = truth.best_variances(grams, Z, y)
    found = [*model.kernel_weights_, model.group_variance_, model.noise_variance_]
    assert_allclose(found, variances, rtol=1e-3)
    V, own = truth.covariance(grams, variances), weight + between + noise
    expected = truth.kriging(V, Z, y, weight * kernel(X + 0.1, X), own, Z)
    assert_allclose(model.predict(X + 0.1, return_std=True), expected, atol=1e-3)
    for is_in in groups != np.unique(groups)[:, None]:
        parts = V[is_in][:, is_in], Z[is_in], y[is_in], V[~is_in][:, is_in], own, Z[~is_in]
        assert_allclose(model.loo_predictions_[~is_in], truth.kriging(*parts)[0], atol=1e-3)


@each_inference
def test_columns_that_only_name_the_subject_predict_nothing(inference, rng):
    (X, y, subjects), (new, new_y, _) = visits(80, rng), visits(500, rng)
    model = BayesianMKLRegressor(inference=inference).fit(X, y, groups=subjects)
    assert abs(model.loo_score_) < 0.1
    assert abs(model.score(new, new_y)) < 0.1
    assert not any(model.view_importances_.values())
    assert coverage_by_fifths(model, new, new_y).mean() == pytest.approx(0.95, abs=0.03)
    assert "new groups" in str(model.summary())
    assert model.fit(X, y).loo_score_ > 0.7


@each_inference
@pytest.mark.parametrize("kind", [BayesianMKLRegressor, BayesianMKLClassifier])
def test_a_real_effect_is_credited_beside_the_groups(kind, inference, rng):
    X, y, subjects = visits(80, rng, effect=1.0)
    y = y > 0 if kind is BayesianMKLClassifier else y
    model = kind(inference=inference).fit(X, y, groups=subjects)
    assert model.view_importances_["dose"] > 0.9
    assert model.group_variance_ > 3 * model.noise_variance_


def test_targets_with_unlike_group_effects_each_get_their_own_intervals(rng):
    X, y, subjects = visits(300, rng)
    Y, is_known = np.column_stack([y, rng.randn(len(y))]), subjects < 100
    model = BayesianMKLRegressor([Linear()]).fit(
        X[is_known], Y[is_known], groups=subjects[is_known]
    )
    mean, spread = model.predict(X[~is_known], return_std=True)
    assert_allclose(np.std((Y[~is_known] - mean) / spread, axis=0), 1, atol=0.15)


def test_groups_are_routed_through_a_pipeline_and_cross_validation(rng):
    X, y, subjects = visits(30, rng)
    pipeline = make_pipeline(StandardScaler(), BayesianMKLRegressor([Linear()]))
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            pipeline, X, y, cv=GroupKFold(3), params={"groups": subjects}, return_estimator=True
        )
    assert all(own[-1].group_variance_ > 0.3 for own in found["estimator"])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["a"] * 12, "only one group"),
        (range(11), "each of the 12 rows"),
        ([None, *range(11)], "missing"),
        (pd.Series(np.arange(12) // 6, index=range(11, -1, -1)), "row labels"),
    ],
)
def test_unusable_groups_are_refused(groups, message, rng):
    X, y, _ = visits(2, rng)
    with pytest.raises(ValueError, match=message):
        BayesianMKLRegressor().fit(X, y, groups=groups)
