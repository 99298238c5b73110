"""Labels and codes mean what their owner meant: in ready matrices, covariates, categories and y."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from mklearn import BayesianMKLRegressor, MKLClassifier, MKLRidge, MKLRidgeCV
from mklearn.kernels import Delta, Gaussian, Linear, Masked, Precomputed, Standardized
from tests.samples import regression

X, y = regression(60)
K = Gaussian(0.3)(X)
ROWS = np.random.RandomState(0).permutation(59)[:45]
FRAME = pd.DataFrame(X, columns=list("abcde"))


def labelled(labels, **options):
    return [Precomputed(pd.DataFrame(K, labels, labels), columns="id", **options)]


def predictions(kernels, ids, cls=MKLRidge):
    model = cls(kernels).fit(pd.DataFrame({"id": ids[ROWS]}), y[ROWS])
    return pickle.loads(pickle.dumps(model)).predict(pd.DataFrame({"id": ids[5:9]}))


@pytest.mark.parametrize("cls", [MKLRidge, BayesianMKLRegressor, MKLRidgeCV])
@pytest.mark.parametrize(
    "labels",
    [
        np.array([f"cow {k}" for k in range(60)]),
        1001 + 3 * np.arange(60)[::-1],
        2**60 + np.arange(60),
    ],
)
def test_a_column_of_identifiers_finds_rows_by_label(cls, labels):
    expected = predictions([Precomputed(K)], np.arange(60), cls)
    assert_allclose(predictions(labelled(labels), labels, cls), expected)
    assert_allclose(predictions(labelled(labels), np.arange(60), cls), expected)


def test_integers_that_could_be_labels_or_positions_are_refused():
    labels, expected = np.arange(1, 61), predictions([Precomputed(K)], np.arange(60))
    with pytest.raises(ValueError, match=r'labels or positions.*lookup="label"'):
        predictions(labelled(labels), labels)
    assert_allclose(predictions(labelled(labels, lookup="label"), labels), expected)
    assert_allclose(predictions(labelled(labels, lookup="position"), labels - 1), expected)


def test_labels_stay_labels_at_predict():
    model = MKLRidge(labelled(np.arange(1, 61))).fit(pd.DataFrame({"id": np.arange(1, 61)}), y)
    expected = MKLRidge([Precomputed(K)]).fit(np.c_[:60], y).predict([[4]])
    assert_allclose(model.predict(pd.DataFrame({"id": [5.0]})), expected)
    with pytest.raises(ValueError, match="no row labelled '0'"):
        model.predict(pd.DataFrame({"id": [0]}))
    with pytest.raises(ValueError, match="needs a K that is a dataframe"):
        Precomputed(K, lookup="label")


@pytest.mark.parametrize("cls", [MKLRidge, BayesianMKLRegressor])
def test_a_covariate_of_digits_as_text_is_categories(cls):
    years = np.array(["2019", "2020", "2021"] * 20)
    found, expected = (
        cls([Linear()], covariates="year").fit(FRAME.assign(year=own), y + (years == "2020"))
        for own in (years, np.char.add("in ", years))
    )
    assert found.covariate_names_.tolist() == ["year=2020", "year=2021"]
    assert_allclose(found.covariate_coef_, expected.covariate_coef_)


@pytest.mark.parametrize(
    "kernel",
    [
        Linear,
        lambda **own: Masked(Standardized(Gaussian(**own))),
        lambda **own: Linear(**own) * Gaussian(columns="c") + Linear(columns="a"),
    ],
)
def test_a_kernel_without_columns_leaves_the_covariates_out(kernel):
    found, expected = (
        BayesianMKLRegressor([kernel(columns=own)], covariates="b").fit(FRAME, y)
        for own in (None, list("acde"))
    )
    assert_allclose(found.covariate_errors_, expected.covariate_errors_)
    assert_allclose(found.predict(FRAME), expected.predict(FRAME))


@pytest.mark.parametrize("kernels", [None, [Delta()]])
@pytest.mark.parametrize(("old", "new"), [(["no", "yes"], [0, 1]), ([False, True], ["no", "yes"])])
def test_categories_of_another_type_at_predict_are_refused(kernels, old, new):
    model = MKLClassifier(kernels).fit(pd.DataFrame({"smokes": old * 10}), [0, 1] * 10)
    with pytest.raises(ValueError, match=r"column 'smokes' held.*as it was in fit"):
        model.predict(pd.DataFrame({"smokes": new}))
    assert len(model.predict(pd.DataFrame({"smokes": new[:1]}))) == 1


@pytest.mark.parametrize(
    "model", [MKLRidge(), BayesianMKLRegressor([Gaussian()]), MKLRidgeCV(alphas=2, penalties="l1")]
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_several_targets_are_scored_by_label(model, frame):
    Y = frame({"first": y, "second": 9 * X[:, 0]})
    model = pickle.loads(pickle.dumps(model.fit(X, Y)))
    assert model.score(X, Y[["second", "first"]]) == model.score(X, Y.to_numpy()) > 0.5
    with pytest.raises(ValueError, match="no column 'second'"):
        model.score(X, frame({"first": y, "other": y}))


@pytest.mark.parametrize(
    "model", [MKLRidge(), BayesianMKLRegressor(inference="approximate"), MKLRidge(covariates="e")]
)
def test_numbers_near_the_largest_float_get_a_fit_or_a_message(model):
    assert model.fit(FRAME, 1e68 * y).score(FRAME, 1e68 * y) > 0.5
    with pytest.raises(ValueError, match="Rescale it"):
        model.fit(FRAME, 1e80 * y)
    with pytest.raises(ValueError, match=r"column 'e'.*beyond"):
        model.fit(FRAME.assign(e=np.sign(X[:, 4]) * 1.7e308), y)
