"""shap, partial dependence, calibration curves and thresholds, on a raw dataframe."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.inspection import partial_dependence
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import TunedThresholdClassifierCV

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor, MKLRidge, MKLRidgeCV

REGRESSORS = [BayesianMKLRegressor(), MKLRidge(alpha=0.03), MKLRidgeCV(alphas=[0.03], cv=2)]
each_regressor = pytest.mark.parametrize("model", REGRESSORS, ids=lambda own: type(own).__name__)


def houses(n_rows, seed=0):
    """Return a raw table, and each column's term of an additive function."""
    random = np.random.RandomState(seed)
    table = pd.DataFrame(
        {
            "area": random.uniform(-2, 2, n_rows),
            "town": random.choice(["east", "north", "west"], n_rows),
            "zone": pd.Categorical(random.choice([10, 20, 30], n_rows)),
            "garden": random.rand(n_rows) < 0.5,
            "age": np.where(random.rand(n_rows) < 0.1, np.nan, random.randint(0, 90, n_rows)),
            "sold": pd.Timestamp("2020") + pd.to_timedelta(random.randint(0, 9, n_rows), "D"),
        }
    )
    terms = np.zeros(table.shape)
    terms[:, 0], terms[:, 1] = np.sin(2 * table["area"]), 2 * (table["town"] == "north")
    terms[:, 2], terms[:, 3] = table["zone"] == 20, -1.0 * table["garden"]
    return table, terms


TABLE, TERMS = houses(300)
PRICES = TERMS.sum(axis=1) + 0.1 * np.random.RandomState(1).randn(300)


@each_regressor
def test_shapley_values_are_the_additive_terms(model):
    shap = pytest.importorskip("shap")
    model.fit(TABLE, PRICES)
    found = shap.KernelExplainer(model.predict, TABLE[:20])(TABLE[20:23], silent=True)
    assert_allclose(found.values, TERMS[20:23] - TERMS[:20].mean(axis=0), atol=0.15)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(TABLE[20:23]))
    assert list(model.feature_names_in_) == found.feature_names == list(TABLE)


@pytest.mark.slow
def test_shaps_default_explainer_takes_categories_that_are_numbers():
    shap = pytest.importorskip("shap")
    table = TABLE[["area", "zone", "age"]]
    model = BayesianMKLClassifier().fit(table, TERMS[:, 0] + TERMS[:, 2] > 0.5)
    found = shap.Explainer(model.predict_proba, table[:20])(table[20:23])
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict_proba(table[20:23]))


def test_the_names_can_be_forgotten_but_not_changed():
    model = MKLRidge().fit(TABLE, PRICES)
    expected = model.predict(TABLE)
    with pytest.raises(AttributeError, match="cannot be set"):
        model.feature_names_in_ = list("abcdef")
    model.feature_names_in_ = None
    assert_allclose(model.predict(TABLE.to_numpy()), expected)


@each_regressor
def test_partial_dependence_recovers_the_effects(model):
    model.fit(TABLE, PRICES)
    found = partial_dependence(model, TABLE, ["area"], grid_resolution=12)
    assert np.ptp(found["average"][0] - np.sin(2 * found["grid_values"][0])) < 0.25
    for column, effects in (("town", [0, 2, 0]), ("zone", [0, 1, 0]), ("garden", [0, -1])):
        found = partial_dependence(model, TABLE, [column], categorical_features=[column])
        assert_allclose(found["average"][0] - found["average"][0, 0], effects, atol=0.1)


def test_a_rare_class_is_calibrated_and_gains_from_a_tuned_threshold():
    table, terms = houses(12000)
    y = np.random.RandomState(1).rand(12000) < expit(terms.sum(axis=1) - 3.5)
    tuned = TunedThresholdClassifierCV(BayesianMKLClassifier(), cv=3).fit(table[:500], y[:500])
    model, new, truth = tuned.estimator_, table[500:], y[500:]
    chances = model.predict_proba(new)[:, 1]
    seen, said = calibration_curve(truth, chances, n_bins=5, strategy="quantile")
    assert_allclose(seen, said, rtol=0.3)  # 50 positives leave an error of 14% in their rate.
    plain, better = (balanced_accuracy_score(truth, own.predict(new)) for own in (model, tuned))
    assert better > plain + 0.1
