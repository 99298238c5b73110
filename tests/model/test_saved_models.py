"""Saving with pickle, joblib and skops, and opening the models of earlier releases."""

import copy
import io
import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone

import mklearn
from mklearn.kernels import Delta, Gaussian, Precomputed
from mklearn.penalties import VSKL, ElasticNet
from tests.catalogue import each_with_kernels, make, outputs, targets
from tests.samples import mixed_kernels, patient_kernels, patients, regression
from tests.saved_models.add import (
    fitted_models,
    mixed_models,
    models_of_other_columns,
    models_of_other_targets,
    models_without_a_predictor,
    spreads,
)

FOLDER = Path(__file__).parents[1] / "saved_models"
FILES = sorted(FOLDER.glob("*/*.pickle"))
SKOPS_NAMES = set((FOLDER / "skops_names.txt").read_text().split())
SPREADS = {
    f"{path.parent.name}/{name}": values
    for path in sorted(FOLDER.glob("*/spreads.json"))
    for name, values in json.loads(path.read_text()).items()
}
PUBLIC = ("mklearn", "mklearn.kernels", "mklearn.penalties")
WITHOUT_BOUNDS = (
    mklearn.KernelCombiner,
    mklearn.MKLClustering,
    mklearn.MKLRidge,
    mklearn.MKLRidgeCV,
    mklearn.MKLCox,
    mklearn.MKLCoxCV,
    mklearn.LinRel,
    mklearn.BayesianMKLRegressor,
    mklearn.BayesianMKLClassifier,
)
WITH_COVARIATES = ("adjusted", "cells_regressor", "cells_classifier")  # saved files
LATENT_SUMS = ("counts", "ranks")  # whose contributions are on another scale than the outputs
NOT_SUMS = (
    mklearn.KernelCombiner,
    mklearn.MKLClustering,
    mklearn.GeneralizedMKLClassifier,
    mklearn.GeneralizedMKLRegressor,
    mklearn.LPBoostClassifier,
)


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO(), compress=3)
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(model):
    saved = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=saved)
    assert {name for name in types if not name.startswith(("numpy.", "scipy."))} <= SKOPS_NAMES
    return skops.io.loads(saved, trusted=types)


@pytest.fixture(scope="module")
def models():
    fitted = list(fitted_models())
    X, score = regression(24)
    others = {}
    others["groups"] = make("classifier", mixed_kernels(), penalty=VSKL(2)), X
    others["stack"] = make("ridge_cv", "precomputed", penalties=[ElasticNet(0.5)]), X @ X.T
    frame = pd.DataFrame(patients(24)[0]).convert_dtypes()
    frame.loc[0, "stage"] = pd.NA
    others["frame"] = make("ridge", patient_kernels(), missing="ignore"), frame
    for name, (model, X) in others.items():
        fitted.append((name, model.fit(X, targets(model, score)), X, targets(model, score)))
    return fitted


@pytest.mark.slow
@pytest.mark.parametrize(
    "save", [lambda model: pickle.loads(pickle.dumps(model)), through_joblib, through_skops]
)
def test_a_round_trip_keeps_everything(models, save):
    for name, model, X, y in models:
        loaded = save(model)
        assert_array_equal(outputs(loaded, X), outputs(model, X), name)
        assert dir(loaded) == dir(model)
        assert str(loaded.summary()) == str(model.summary())
        assert_allclose(outputs(clone(loaded).fit(X, y), X), outputs(model, X), atol=1e-9)
        if not isinstance(model, WITHOUT_BOUNDS):
            assert list(loaded.bounds(X, y)) == list(model.bounds(X, y))


def test_a_round_trip_keeps_the_law_of_every_kind_of_target():
    for name, model, X, _ in models_of_other_targets():
        loaded = through_skops(model)
        assert_array_equal(spreads(loaded, X), spreads(model, X), name)
        assert str(loaded.summary()) == str(model.summary())
        if name in ("warped", "counts"):
            assert_array_equal(loaded.predict_quantiles(X, 0.9), model.predict_quantiles(X, 0.9))


def test_a_round_trip_keeps_strata_genotypes_and_correlated_targets():
    for name, model, X, _ in mixed_models():
        loaded = through_skops(model)
        assert_array_equal(loaded.predict(X), model.predict(X), name)
        assert str(loaded.summary()) == str(model.summary())


def test_a_cox_model_from_before_efrons_rule_keeps_breslows():
    model, X, y, _ = pickle.loads((FOLDER / "format_6" / "adjusted.pickle").read_bytes())
    hazards = model.predict_cumulative_hazard_function(X, return_array=True)
    assert (model.ties, model.strata) == ("breslow", None)
    assert_allclose(model.fit(X, y).predict_cumulative_hazard_function(X, True), hazards, rtol=1e-4)


def test_a_round_trip_keeps_every_kind_of_column():
    for name, model, X, _ in models_of_other_columns():
        assert_array_equal(through_skops(model).predict(X), model.predict(X), name)


def test_a_round_trip_keeps_clusters_and_combined_kernels():
    for name, model, X, _ in models_without_a_predictor():
        assert_array_equal(through_skops(model).transform(X), model.transform(X), name)


def test_a_pickle_names_only_public_classes(models):
    modules = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps([model for _, model, *_ in models]))).load()
    assert {name for name in modules if name.startswith("mkl")} == set(PUBLIC)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_model_from_an_earlier_release_opens_whole(path):
    model, X, y, expected = pickle.loads(path.read_bytes())
    assert_allclose(outputs(model, X), expected, atol=1e-9)
    assert type(model).__name__ in repr(model)
    assert model.summary().kernels
    assert_allclose(outputs(pickle.loads(pickle.dumps(model)), X), expected, atol=1e-9)
    if path.stem == "dates":
        rebuilt = model.kernel_(X, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
        assert_allclose(rebuilt, expected)
    if not isinstance(model, NOT_SUMS) and path.stem not in LATENT_SUMS:
        total = model.kernel_contributions(X).sum(axis=1) + model.intercept_
        if path.stem in WITH_COVARIATES:
            total += np.inner(X[:, model.covariates].astype(float), model.covariate_coef_)
        assert_allclose(total, expected, atol=1e-8)
    if not isinstance(model, WITHOUT_BOUNDS):
        assert "holdout" in str(model.bounds(X, y, inputs="fixed"))
    if isinstance(model, mklearn.LinRel):
        assert len(model.partial_fit(X[:2], y[:2]).relevance_) == len(y) + 2
    assert outputs(model.fit(X, y), X).shape == expected.shape


@pytest.mark.parametrize("name", SPREADS)
def test_a_bayesian_model_keeps_its_probabilities_and_intervals(name):
    model, X, *_ = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(spreads(own, X), SPREADS[name], rtol=1e-6)
    assert name >= "format_4" or model.likelihood_ == "gaussian"


def test_every_estimator_has_a_saved_model():
    public = (getattr(mklearn, name) for name in mklearn.__all__)
    wanted = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    assert {type(pickle.loads(path.read_bytes())[0]) for path in FILES} == wanted


def test_the_classes_stay_where_skops_files_look_for_them():
    """skops writes the module that defines a class, and has no way to write another."""
    modules = (mklearn, mklearn.kernels, mklearn.penalties)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    names = {f"{cls.__module__}.{cls.__name__}" for cls in public if isinstance(cls, type)}
    assert names == SKOPS_NAMES


def test_a_later_format_is_refused_by_name():
    state = make("ridge").__getstate__()
    assert state["_format"] == 7
    with pytest.raises(ValueError, match=r"MKLRidge was saved in format 8.*Upgrade"):
        make("ridge").__setstate__({**state, "_format": 8})


def test_a_model_that_lacks_later_arguments_gets_their_defaults():
    model = pickle.loads((FOLDER / "numbers" / "classifier.pickle").read_bytes())[0]
    assert (model.missing, model.backend) == ("auto", None)
    assert not [name for name in vars(model) if name.endswith("_")]


@each_with_kernels
@pytest.mark.parametrize("form", [pd.DataFrame.copy, pd.DataFrame.to_numpy])
def test_columns_that_no_kernel_reads_are_not_saved(name, form):
    X, score = regression(30)
    frame = pd.DataFrame(X).assign(name=[f"patient {k}" for k in range(30)], secret=1234.5678)
    frame.columns = [*"abcde", "name", "secret"]
    model = make(name, [Gaussian(columns=[0, 1]), Gaussian(columns=[2])])
    saved = pickle.dumps(model.fit(form(frame), targets(model, score)))
    assert b"patient" not in saved
    assert np.float64(1234.5678).tobytes() not in saved
    assert_array_equal(outputs(pickle.loads(saved), form(frame)), outputs(model, form(frame)))


@pytest.mark.parametrize("name", ["classifier", "classifier_cv", "lpboost_mkl"])
@pytest.mark.parametrize("wrap", [lambda kernel: kernel, lambda kernel: 2 * kernel])
def test_what_only_kernels_without_weight_read_is_not_saved(name, wrap):
    X, _ = regression(200)
    y, useless = X[:, 0] > 0, np.full((200, 200), 0.123456)
    frame = pd.DataFrame({"x": X[:, 0], "row": np.arange(200), "ward": "cardiology"})
    kernels = [
        Gaussian(columns="x"),
        wrap(Precomputed(useless, columns="row")),
        Delta(columns="ward"),
    ]
    model = make(name, kernels).fit(frame, y)
    assert_array_equal(model.kernel_weights_[1:], 0)
    saved = pickle.dumps(model)
    assert len(saved) < useless.nbytes / 10
    assert b"cardiology" not in saved

    loaded = pickle.loads(saved)
    assert_array_equal(outputs(loaded, frame[["x"]]), outputs(model, frame))
    report = loaded.bounds(frame, y, 0.05, frame[["x"]] + 0.001, y, inputs="fixed")
    assert report["holdout"].valid
    assert "before saving" in report["pac_bayes"].reason
    with pytest.raises(ValueError, match="has no matrix"):
        loaded.fit(frame, y)
    for whole in (model, copy.copy(model), copy.deepcopy(model)):
        assert whole.bounds(frame, y, inputs="fixed")["pac_bayes"].valid
        assert_array_equal(clone(whole).fit(frame, y).kernel_weights_, model.kernel_weights_)


def test_a_matrix_that_has_weight_is_saved():
    X, score = regression(30)
    model, rows = make("ridge", [Precomputed(Gaussian()(X))]), np.arange(30)[:, None]
    loaded = pickle.loads(pickle.dumps(model.fit(rows[:20], score[:20])))
    assert_array_equal(loaded.predict(rows), model.predict(rows))


def test_an_estimator_without_a_model_can_be_saved():
    for model in (make("classifier_cv"), make("linrel").fit([], [])):
        loaded = pickle.loads(pickle.dumps(model))
        assert loaded.get_params() == model.get_params()
        assert not hasattr(loaded, "kernel_weights_")


def test_a_loaded_model_recognises_its_training_rows_whatever_their_categories():
    x, weights = np.linspace(-1, 1, 40), np.arange(40) > 0
    frame = pd.DataFrame({"x": x, "ward": "1", "carrier": ["ua", *["UA"] * 39]})
    kernels = [Gaussian(1.0, columns="x") * Delta(columns="carrier"), Delta(columns="ward")]
    model = make("classifier", kernels).fit(frame, x > 0, weights)
    assert model.kernel_weights_[1] == 0
    assert pickle.loads(pickle.dumps(model)).bounds(frame, x > 0, inputs="fixed").best.valid


@pytest.mark.parametrize("labels", [pd.date_range("2020", periods=3), [1.5, np.nan, 2.5]])
@pytest.mark.parametrize("save", [through_joblib, through_skops])
def test_any_column_labels_can_be_saved(labels, save):
    X, score = regression(30)
    frame = pd.DataFrame(X[:, :3], columns=labels)
    model = make("ridge").fit(frame, score)
    assert_array_equal(save(model).predict(frame.iloc[:, ::-1]), model.predict(frame))


def test_a_loaded_model_predicts_on_its_own_support_vectors():
    X = np.column_stack([np.linspace(-1, 1, 40), np.ones(40)])
    model = make("classifier", [Gaussian(columns=0), Gaussian(columns=1)]).fit(X, X[:, 0] > 0)
    loaded = through_joblib(model)
    assert np.isnan(loaded.support_vectors_[:, 1]).all()
    assert_array_equal(outputs(loaded, loaded.support_vectors_), outputs(model, X[model.support_]))
