"""Faults that users of kernel software meet, tried on every estimator where they can occur."""

import copy
import gc
import itertools
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, cross_val_score

from mklearn import MKLClassifier, stack_kernels
from mklearn.kernels import (
    Chi2,
    FunctionKernel,
    Gaussian,
    Linear,
    Polynomial,
    Precomputed,
    per_feature,
)
from mklearn.solvers.registry import SOLVER_NAMES
from tests.catalogue import (
    ALL,
    NOT_CONVEX,
    WITH_BOUNDS,
    WITH_GAP,
    WITH_MATRICES,
    WITH_SAMPLE_WEIGHT,
    each_estimator,
    each_with_kernels,
    each_with_matrices,
    make,
    outputs,
    strict,
    targets,
)
from tests.samples import classification, mixed_kernels, regression

X, SCORE = regression(30)
GRAMS = [kernel(X) for kernel in mixed_kernels()[:3]]
NUMBERS = np.arange(30)[:, None]
CLASSIFIERS = [name for name in ALL if is_classifier(ALL[name])]
STACKED = [name for name in WITH_MATRICES if name not in ("exponential", "polynomial", "linrel")]


def fit(name, kernels=None, X=X, **options):
    model = make(name, kernels, **options)
    return model.fit(X, targets(model, SCORE))


@pytest.mark.parametrize("name", STACKED)
def test_cross_validation_slices_a_stack(name):
    model, stack = make(name, "precomputed"), stack_kernels(GRAMS)
    y, folds = targets(model, SCORE), list(KFold(2).split(X))

    def score(model, X, y):
        return outputs(model, X).std()

    by_hand = [
        score(clone(model).fit(stack[a][:, a], y[a]), stack[b][:, a], y[b]) for a, b in folds
    ]
    assert_allclose(cross_val_score(model, stack, y, cv=folds, scoring=score), by_hand)
    with pytest.raises(ValueError, match=r"\(n_new, 30, 3\).*training rows.*\(10, 30, 2\)"):
        model.fit(stack, y).predict(stack[:10, :, :2])


@each_with_matrices
@pytest.mark.parametrize("matrix", [GRAMS[0] - 2 * np.eye(30), GRAMS[0] - 0.9])
def test_an_indefinite_kernel_is_named_and_certifies_nothing(name, matrix):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(name, [Precomputed(GRAMS[1]), Precomputed(matrix, name="mine")], NUMBERS)
    assert any('"mine" is not positive semidefinite' in str(own.message) for own in caught)
    if name in (*WITH_GAP, *NOT_CONVEX):
        assert np.isnan(model.inner_gap_ if name in NOT_CONVEX else model.duality_gap_)
    if name in WITH_BOUNDS:
        assert model.bounds(NUMBERS, targets(model, SCORE), inputs="fixed").best is None


@each_with_kernels
@pytest.mark.parametrize(
    "kernel",
    [
        FunctionKernel(lambda X, Y: np.nan * X @ Y.T, name="mine"),
        FunctionKernel(lambda X, Y: X, name="mine"),
        FunctionKernel(lambda X, Y: None, name="mine"),
        FunctionKernel(lambda X, Y: np.add.outer(X[:, 0], 2 * Y[:, 0]), name="mine"),
        Polynomial(200, name="mine"),
        Chi2(name="mine"),
    ],
)
def test_a_faulty_kernel_is_named(name, kernel):
    with pytest.raises(ValueError, match='"mine"'):
        fit(name, [Gaussian(), kernel], 1e3 * X)


@each_estimator
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_located(name, value, word):
    broken, model = X.copy(), strict(make(name, mixed_kernels()))
    model.fit(X, targets(model, SCORE))
    broken[12, 4] = value
    for action in (lambda: model.predict(broken), lambda: model.fit(broken, targets(model, SCORE))):
        with pytest.raises(ValueError, match=f"{word} in row 12, column 4"):
            action()


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_any_labels(name):
    y = (np.median(SCORE) < SCORE).astype(int)
    expected = make(name).fit(X, y).predict(X)
    words = np.array(["no", "yes"])
    for labels, container in [
        (words, list),
        (words, pd.Categorical),
        (words, lambda own: pd.Series(own, dtype="string", index=range(5, 35))),
        (words, pl.Series),
        (np.array([False, True]), np.asarray),
        (np.array([-1.0, 1.0]), np.asarray),
    ]:
        assert_array_equal(make(name).fit(X, container(labels[y])).predict(X), labels[expected])
    with pytest.raises(ValueError, match="one class"):
        make(name).fit(X, 0 * y)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "With nu=")
        assert make(name).fit(X, np.append(y[:-1], 2)).decision_function(X).shape == (30, 3)


@pytest.mark.slow
@each_estimator
def test_any_array_layout_and_it_is_never_written_to(name):
    whole = np.round(4 * X)
    expected = outputs(fit(name, None, whole), whole)
    for given in (
        np.asfortranarray(whole),
        np.repeat(whole[::-1], 2, 1)[::-1, ::2],
        np.int8(whole),
    ):
        given.flags.writeable = False
        assert_allclose(outputs(fit(name, None, given), np.float32(given)), expected, atol=1e-9)


@each_estimator
def test_a_refit_owes_nothing_to_the_first_fit_and_changes_no_other_model(name):
    kernels = [Gaussian(), Gaussian("median", columns=[0, 1])]
    model, earlier = fit(name, kernels, pd.DataFrame(X[:, :3]).add_prefix("c")), fit(name, kernels)
    before, settings = outputs(earlier, X), copy.deepcopy(model.get_params())
    other, score = regression(40, seed=3)
    y = np.minimum(targets(model, score), 1) if is_classifier(model) else targets(model, score)
    fresh = clone(model).fit(other, y)
    assert_array_equal(outputs(model.fit(other, y), other), outputs(fresh, other))
    assert dir(model) == dir(fresh)
    assert not hasattr(model, "feature_names_in_")
    assert model.get_params() == settings
    assert_array_equal(outputs(earlier, X), before)


@pytest.mark.parametrize("name", WITH_SAMPLE_WEIGHT)
def test_rows_without_weight_are_absent(name):
    model = make(name, [Gaussian(), Linear(columns=[0])])
    y = targets(model, SCORE)
    kept = np.flatnonzero(y > 0 if is_classifier(model) else np.arange(30) % 3)
    weights = np.isin(np.arange(30), kept).astype(float)
    dropped = clone(model).fit(X[kept], y[kept])
    assert_allclose(outputs(model.fit(X, y, weights), X), outputs(dropped, X), atol=1e-9)
    if name != "lpboost":
        assert_array_equal(model.support_, kept[dropped.support_])
    with pytest.raises(ValueError, match="zero"):
        model.fit(X, y, 0 * weights)


@each_estimator
@pytest.mark.parametrize("normalize", ["unit_trace", "variance", "cosine", None])
def test_constant_columns_give_a_finite_model(name, normalize):
    model = make(name, per_feature([Gaussian(), Linear()], 3))
    if "normalize" in model.get_params() and name != "sign_free":
        model.set_params(normalize=normalize)
    for table in (np.column_stack([X[:, 0], np.zeros(30), np.ones(30)]), np.ones((30, 3))):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            model.fit(table, targets(model, SCORE))
        assert np.isfinite(outputs(model, X[:, :3])).all()


@pytest.mark.slow
@each_with_kernels
def test_hopeless_scaling_ends_with_advice(name):
    options = {} if name == "sign_free" else {"normalize": None}
    options |= {} if name == "linrel" else {"max_iter": 5}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            finite = np.isfinite(
                outputs(fit(name, [Polynomial(3)], X + 1e6 * np.eye(5)[0], **options), X)
            )
            messages = [str(own.message) for own in caught] * bool(finite.all())
        except ValueError as error:
            messages = [str(error)]
    assert any("Standardise" in message for message in messages)


@pytest.mark.parametrize("name", [name for name in ALL if name != "linrel"])
def test_an_interrupted_refit_leaves_the_earlier_model(name, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    model = fit(name)
    saved = pickle.dumps(model)
    with monkeypatch.context() as patch:
        patch.setattr("mklearn.fitting.fit.run", interrupt)
        patch.setattr("mklearn.fitting.methods.boosting.run", interrupt)
        patch.setattr("mklearn.gp.outcome.run", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[:, :2], targets(model, -SCORE))
    assert pickle.dumps(model) == saved
    assert model.fit(X[:, :2], targets(model, SCORE)).n_features_in_ == 2


@pytest.mark.slow
def test_refits_leave_nothing_behind():
    model, y, sizes = MKLClassifier(mixed_kernels()), SCORE > 3, []
    tracemalloc.start()
    try:
        for _ in range(2):
            for _ in range(15):
                model.fit(X, y)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 15 * 8 * len(X) ** 2


OPTIONS = [
    *({"solver": solver} for solver in SOLVER_NAMES if solver != "auto"),
    {"kernels": "precomputed"},
    {"penalty": "l2"},
    {"penalty": "uniform"},
    {"multi_class": "crammer_singer"},
    {"normalize": "cosine"},
    {"missing": "ignore"},
    {"class_weight": "balanced"},
    {"memory_limit": 2e6},
    {"warm_start": True},
    {"n_jobs": 2},
]
PAIRS = [a | b for a, b in itertools.combinations(OPTIONS, 2) if a.keys() != b.keys()]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", PAIRS, ids=lambda options: "-".join(map(str, options.values())))
def test_any_two_options_fit_or_are_refused_by_name(options):
    model = MKLClassifier(mixed_kernels()[:3], max_iter=3).set_params(**options)
    table = stack_kernels(GRAMS) if "kernels" in options else X
    try:
        shape, message = model.fit(table, classification(30, 4)[1]).kernel_weights_.shape, None
    except ValueError as error:
        shape, message = None, str(error)
    assert shape == (3,) or all(option in message for option in options)
