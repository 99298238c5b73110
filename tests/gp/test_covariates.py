"""Fixed effects: numbers and categories, redundant ones, and ones that fit did not see."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.kernels import Gaussian
from tests.catalogue import each_library, make_frame

RANDOM = np.random.RandomState(0)
COLUMNS = {"x": RANDOM.randn(90), "age": RANDOM.uniform(30, 80, 90), "batch": [*"cab"] * 30}
TABLE = pd.DataFrame(COLUMNS)
SHIFTS = TABLE["batch"].map({"a": 0.0, "b": 2.0, "c": -1.0}).to_numpy()
Y = np.sin(2 * COLUMNS["x"]) + 0.1 * COLUMNS["age"] + SHIFTS + 0.1 * RANDOM.randn(90)
KERNELS = [Gaussian(columns="x")]


def fit(table, covariates, kernels=KERNELS):
    return BayesianMKLRegressor(kernels, covariates=covariates).fit(table, Y)


@each_library
@pytest.mark.parametrize("kernels", [KERNELS, None])
def test_numbers_and_categories(library, kernels):
    table = make_frame(library, COLUMNS)
    model = pickle.loads(pickle.dumps(fit(table, ["age", "batch"], kernels)))
    assert model.covariate_names_.tolist() == ["age", "batch=b", "batch=c"]
    assert (np.abs(model.covariate_coef_ - [0.1, 2, -1]) < 3 * model.covariate_errors_).all()
    assert model.covariate_errors_.max() < 0.05
    assert_allclose(model.feature_relevances_, [1, 0, 0])
    assert model.score(table, Y) > 0.99


def test_redundant_terms_are_named_and_change_nothing():
    dummies = pd.get_dummies(TABLE, dtype=float).assign(one=1, batch_d=0, months=12 * TABLE["age"])
    covariates = ["one", "age", "batch_a", "batch_b", "batch_c"]
    with pytest.warns(UserWarning, match='"one", "batch_c" is redundant'):
        fit(dummies, covariates)
    with pytest.warns(UserWarning, match="redundant"):
        model = fit(dummies, [*covariates, "batch_d", "months"])
    reduced = fit(TABLE, ["age", "batch"])
    assert_allclose(model.kernel_weights_, reduced.kernel_weights_)
    assert model.log_evidence_ == pytest.approx(reduced.log_evidence_)
    assert_allclose(model.predict(dummies, True), reduced.predict(TABLE, True))
    assert not model.covariate_coef_[[0, 4, 5, 6]].any()
    with pytest.raises(ValueError, match=r'"batch_d" is 1 in row 0.*effect is unknown'):
        model.predict(dummies.assign(batch_d=1))


def test_a_category_without_rows_is_absent_and_an_unseen_one_is_refused():
    declared = TABLE.astype({"batch": pd.CategoricalDtype([*"abcd"])})
    model = fit(declared, ["age", "batch"])
    assert_allclose(model.predict(TABLE), fit(TABLE, ["age", "batch"]).predict(TABLE))
    assert_allclose(model.predict(TABLE.assign(batch=" B")), model.predict(TABLE.assign(batch="b")))
    with pytest.raises(ValueError, match=r"column 'batch' has the category 'd' in row 0"):
        model.predict(TABLE.assign(batch="d"))
    with pytest.raises(ValueError, match="no column 'age'"):
        model.predict(TABLE.drop(columns="age"))


def test_dates_flags_and_numbered_batches():
    days = pd.Timestamp("2020") + pd.to_timedelta(TABLE["age"], "D")
    codes = TABLE["batch"].map({"a": 1, "b": 2, "c": 10}).astype("category")
    table = TABLE.assign(age=days, batch=codes, flag=TABLE.index < 1)
    model = fit(table, ["age", "batch", "flag"])
    assert_allclose(model.covariate_coef_[:3] * [86400, 1, 1], [0.1, 2, -1], atol=0.1)
    assert model.covariate_names_.tolist() == ["age", "batch=2", "batch=10", "flag=1"]
    assert np.isfinite(model.loo_predictions_).all()  # though row 0 alone has its flag


def test_rows_that_differ_only_in_a_covariate_are_no_copies():
    table = pd.concat(
        [TABLE.assign(batch=visit) for visit in ("before", "later")], ignore_index=True
    )
    y = np.tile(np.median(Y) < Y, 2) | (table.index >= 160)
    model = BayesianMKLRegressor(covariates="batch").fit(table, 1.0 * y)
    assert model.covariate_coef_[0] == pytest.approx(y[90:].mean() - y[:90].mean())


def test_a_classifier_adjusts_for_them():
    model = BayesianMKLClassifier(covariates="batch").fit(TABLE, np.median(Y) < Y)
    assert model.covariate_coef_[0] > 0 > model.covariate_coef_[1]
    terms = pd.get_dummies(TABLE["batch"], drop_first=True) @ model.covariate_coef_
    total = model.kernel_contributions(TABLE).sum(axis=1) + model.intercept_ + terms
    assert_allclose(total.to_numpy(float), model.decision_function(TABLE))


@pytest.mark.parametrize(
    ("table", "covariates", "kernels", "message"),
    [
        (TABLE, ["sex"], None, "covariates must name columns.*'sex'"),
        (TABLE, list(TABLE), None, "Every column of X is a covariate"),
        (TABLE.assign(age=[np.nan, 1] * 45), ["age"], KERNELS, "NaN in row 0, column 'age'.*covar"),
        (TABLE.assign(age=pd.Period("2020")), ["age"], KERNELS, "'age' holds no numbers.*Convert"),
        (TABLE.assign(batch=[None, *"ab"] * 30), ["batch"], None, "NaN in row 0, column 'batch'"),
        (TABLE.assign(age=["1,5", "2,5"] * 45), ["age"], KERNELS, "column 'age'.*'1,5'"),
        (TABLE.assign(batch="b" + TABLE.index.astype(str)), ["batch"], KERNELS, "all 90 rows"),
        ([np.eye(90)], [0], "precomputed", "Precomputed.*row numbers"),
    ],
)
def test_bad_covariates(table, covariates, kernels, message):
    with pytest.raises(ValueError, match=message):
        fit(table, covariates, kernels)
