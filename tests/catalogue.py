"""Every estimator, set up small, for the tests that hold across all of them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone, is_classifier

import mklearn as mk
from mklearn.estimators.base import recipe_of, settings_of
from mklearn.fitting.fit import open_data, read_supervision, reserve_banks

WITH_KERNELS = {
    "classifier": mk.MKLClassifier(C=3),
    "crammer_singer": mk.MKLClassifier(multi_class="crammer_singer", penalty="l2"),
    "log_loss": mk.MKLClassifier(C=3, loss="log_loss"),
    "cox": mk.MKLCox(),
    "cox_cv": mk.MKLCoxCV(Cs=[1], penalties=["l1"], cv=2),
    "regressor": mk.MKLRegressor(),
    "ridge": mk.MKLRidge(),
    "one_class": mk.OneClassMKL(nu=0.3, penalty="l2"),
    "classifier_cv": mk.MKLClassifierCV(Cs=[2], penalties=["l1"], cv=2),
    "regressor_cv": mk.MKLRegressorCV(Cs=[1], penalties=["l2"], cv=2, epsilon=0.1),
    "ridge_cv": mk.MKLRidgeCV(alphas=[0.5], penalties=["l1"], cv=2),
    "lpboost_mkl": mk.LPBoostMKLClassifier(nu=0.7),
    "exponential": mk.GeneralizedMKLClassifier(combination="exponential"),
    "polynomial": mk.GeneralizedMKLRegressor(combination="polynomial", penalty="l2"),
    "sign_free": mk.SignFreeMKLClassifier(),
    "linrel": mk.LinRel(learn="one_class"),
    "bayesian_regressor": mk.BayesianMKLRegressor(),
    "bayesian_classifier": mk.BayesianMKLClassifier(),
    "approximate_regressor": mk.BayesianMKLRegressor(inference="approximate"),
}
NUMBERS_ONLY = {
    "product": mk.GeneralizedMKLClassifier(C=10),
    "hierarchical_classifier": mk.HierarchicalMKLClassifier(1, C=1),
    "hierarchical_regressor": mk.HierarchicalMKLRegressor(2, C=1),
    "continuous_classifier": mk.ContinuousMKLClassifier(),
    "continuous_regressor": mk.ContinuousMKLRegressor(),
    "lpboost": mk.LPBoostClassifier(nu=0.5),
}
ALL = WITH_KERNELS | NUMBERS_ONLY

# Which estimators have what. A test that covers only some of them says so by these lists.
NOT_CONVEX = ("exponential", "polynomial", "product")
BAYESIAN = ("bayesian_regressor", "bayesian_classifier", "approximate_regressor")
WITH_GAP = [name for name in ALL if name not in (*NOT_CONVEX, *BAYESIAN, "linrel")]
SURVIVAL = ("cox", "cox_cv")
WITH_BOUNDS = [
    name for name in ALL if name not in ("ridge", "ridge_cv", "linrel", *BAYESIAN, *SURVIVAL)
]
WITH_MATRICES = [name for name in WITH_KERNELS if name != "approximate_regressor"]
WITH_SAMPLE_WEIGHT = [name for name in ALL if name not in ("linrel", *BAYESIAN)]
SUMS = [name for name in ALL if name not in (*NOT_CONVEX, "lpboost")]
WITH_IMPORTANCES = [name for name in SUMS if name != "linrel"]

each_with_kernels = pytest.mark.parametrize("name", WITH_KERNELS)
each_with_matrices = pytest.mark.parametrize("name", WITH_MATRICES)
each_estimator = pytest.mark.parametrize("name", ALL)


def make(name, kernels=None, **options):
    model = clone(ALL[name])
    if kernels is not None and name in WITH_KERNELS:
        options["kernels"] = kernels
    return model.set_params(**options)


def on_matrices(name, matrices):
    """Return the model that `name` should equal, set to read its kernels' ready matrices."""
    name = name.replace("approximate", "bayesian")
    return make(name, [mk.kernels.Precomputed(matrix) for matrix in matrices])


def strict(model):
    """Return the model set to refuse missing cells, which default kernels would fill."""
    return model.set_params(missing="error") if hasattr(model, "missing") else model


def targets(model, score):
    """Return the kind of y that `model` takes, rising with `score`."""
    ranks = score.argsort().argsort() / len(score)
    if isinstance(model, mk.LinRel):
        return ranks
    if isinstance(model, mk.MKLCox | mk.MKLCoxCV):
        events = score.argsort().argsort() % 4 > 0
        return np.rec.fromarrays([events, np.round(10 - 9 * ranks)], names="event,time")
    return (3 * ranks).astype(int) if is_classifier(model) else score


def outputs(model, X):
    names = ("transform", "decision_function", "predict")
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


def prepared(model, X, y):
    """Return the method, task, training set and banks with which `model` would start a fit."""
    settings, recipe = settings_of(model), recipe_of(model)
    data = open_data(settings, recipe, X)
    checked, weights = read_supervision(settings, recipe.loss, data, y, None)
    posed = recipe.loss.pose(checked, weights)
    training = data.training_set(posed.rows, weights)
    return recipe.method, posed.task, training, reserve_banks(0, posed.task, training)


def make_frame(library, columns):
    """Return a dataframe of pandas, polars or pyarrow."""
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library](columns)


each_library = pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
