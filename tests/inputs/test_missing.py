"""Rows that lack a whole view."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.preprocessing import StandardScaler

from mklearn import (
    BayesianMKLRegressor,
    ContinuousMKLClassifier,
    GeneralizedMKLClassifier,
    LinRel,
    MKLClassifier,
    MKLRidge,
    stack_kernels,
)
from mklearn.kernels import (
    Gaussian,
    Laplacian,
    Linear,
    Masked,
    Polynomial,
    Standardized,
    exp,
    per_view,
)
from mklearn.kernels.normalization import NORMALIZATIONS
from mklearn.penalties import L1
from tests import truth
from tests.catalogue import NUMBERS_ONLY, each_with_kernels, make, on_matrices, outputs, targets
from tests.samples import patient_kernels, patients, regression

FULL, SCORE = regression(60)
y = np.median(SCORE) < SCORE
VIEWS = {"a": [0], "b": [1, 2], "c": [3, 4]}
FORMULAS = [Gaussian(0.5), Gaussian(1.0), Polynomial(2), Laplacian(0.3), laplacian_kernel]
KERNELS = per_view(FORMULAS, VIEWS)
X = FULL.copy()
X[::5, :1] = X[::3, 1:3] = X[[0, 59], 3:] = np.nan  # Row 0 has nothing at all.


def masked_grams(kernels=KERNELS, X=X):
    present = [~np.isnan(X[:, kernel.columns[0]]) for kernel in kernels]
    grams = [truth.gram(kernel, np.nan_to_num(X)) for kernel in kernels]
    return [gram * np.outer(own, own) for gram, own in zip(grams, present, strict=True)]


@pytest.mark.parametrize("normalize", NORMALIZATIONS)
@pytest.mark.parametrize("limit", [None, 3e4])
def test_the_optimum_is_that_of_matrices_with_zero_rows(normalize, limit):
    model = MKLClassifier(KERNELS, normalize=normalize, missing="ignore", memory_limit=limit)
    ready = [lambda *_, gram=gram: gram for gram in masked_grams()]
    grams = truth.normalized_grams(per_view(ready, [[0]]), X, normalize)
    objective = truth.rebuilt_objective(model.fit(X, y), grams, y, L1())
    truth.assert_certified(model, objective, truth.conic_optimum(grams, y, L1(), 1.0))
    combined = np.tensordot(model.kernel_weights_, grams, 1)
    assert_allclose(model.kernel_(X), combined, atol=1e-10)
    expected = combined[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-9)


@each_with_kernels
def test_every_estimator_takes_missing_views(name):
    kernels, numbers = KERNELS[::2], np.arange(60)[:, None]
    model = make(name, kernels, missing="ignore")
    ready = on_matrices(name, masked_grams(kernels))
    labels = targets(model, SCORE)
    expected = outputs(ready.fit(numbers, labels), numbers)
    slack = 5e-2 if "approximate" in name else 2e-2  # Ready matrices get the exact fit.
    assert_allclose(outputs(model.fit(X, labels), X), expected, atol=slack)
    assert_allclose(outputs(model, X[:1]), outputs(model, X)[:1])
    assert model.view_missing_rows_ == {"a": 12, "b": 20, "c": 2}
    with pytest.raises(ValueError, match=r'NaN in row 0, column 0.*on a".*missing="ignore"'):
        clone(model).set_params(missing="error").fit(X, labels)


def test_the_continuum_is_certified_with_missing_views():
    model = ContinuousMKLClassifier((0.1, 10), views=VIEWS, missing="ignore").fit(X, y)
    grid = per_view([Gaussian(gamma) for gamma in np.geomspace(0.1, 10, 60)], VIEWS)
    listed = MKLClassifier("precomputed", normalize=None, tol=1e-6)
    listed.fit(stack_kernels(masked_grams(grid)), y)
    assert model.objective_ * (1 - model.duality_gap_) <= listed.objective_
    assert model.objective_ == pytest.approx(listed.objective_, rel=1e-3)


def test_a_view_may_first_go_missing_in_predict():
    model = MKLRidge(KERNELS, penalty="l2", missing="ignore").fit(FULL, SCORE)
    strict = MKLRidge(KERNELS, penalty="l2").fit(FULL, SCORE)
    is_whole, terms = ~np.isnan(X).any(axis=1), model.kernel_contributions(X)
    assert_allclose(model.predict(X)[is_whole], strict.predict(FULL)[is_whole])
    assert_allclose(terms.sum(axis=1) + model.intercept_, model.predict(X))
    assert_allclose(model.predict(X[5:6]), model.predict(X)[5:6])
    with pytest.raises(ValueError, match='missing="ignore"'):
        strict.predict(X)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "only some"), (np.inf, "infinity")])
def test_a_partly_missing_view_is_an_error_even_without_weight(form, value, message):
    broken = X.copy()
    broken[7, 4] = value
    model = MKLClassifier(per_view(Linear(), VIEWS), C=0.01, missing="ignore").fit(form(X), y)
    assert model.kernel_weights_[2] == 0
    for action in (lambda: model.predict(form(broken)), lambda: model.fit(form(broken), y)):
        with pytest.raises(ValueError, match=message) as caught:
            action()
        assert "row 7, column 4" in str(caught.value)
        assert '"Linear() on c"' in str(caught.value)


def test_widths_are_measured_on_the_rows_that_have_the_view():
    kernels = [Gaussian(columns=[1, 2]), Gaussian("median", columns=[1, 2])]
    model = MKLClassifier(kernels, penalty="l2", missing="ignore").fit(X, y)
    present = ~np.isnan(X[:, 1])
    alone = MKLClassifier(kernels, penalty="l2").fit(FULL[present], y[present])
    assert tuple(own._unmasked for own in model.kernel_.kernels) == alone.kernel_.kernels


def test_a_view_that_no_training_row_has_gets_no_weight():
    lacking = FULL.copy()
    lacking[:, 3:] = np.nan
    model = MKLClassifier(per_view([Gaussian(), *FORMULAS], VIEWS), penalty="l2", missing="ignore")
    assert not model.fit(lacking, y).kernel_weights_[model.kernel_views_ == "c"].any()
    assert_allclose(model.decision_function(FULL), model.decision_function(lacking))


def test_a_composed_kernel_is_zero_as_a_whole():
    model = MKLClassifier([exp(Linear(columns=[1]) + 1)], missing="ignore").fit(X, y)
    assert_array_equal(model.kernel_(X)[::3], 0)
    again = MKLClassifier([model.kernel_], normalize=None).fit(X, y)
    assert again.objective_ == pytest.approx(model.objective_, rel=1e-3)


@pytest.mark.parametrize("library", [pd, pl])
def test_none_marks_a_missing_category_or_string(library):
    columns, score = patients()
    columns |= {"stage": [None, *columns["stage"][1:]], "read": [None] * 3 + columns["read"][3:]}
    frame = library.DataFrame(columns)
    model = MKLRidge(patient_kernels(), penalty="l2", missing="ignore").fit(frame, score)
    assert model.view_missing_rows_ == {"clinical": 1, "rna": 0, "read": 3}
    assert_array_equal(model.kernel_contributions(frame)[0] == 0, [0, 1, 0, 0, 1, 1])
    alone = library.DataFrame({name: column[:1] for name, column in columns.items()})
    assert_allclose(model.predict(alone), model.predict(frame)[:1])


def test_a_column_that_was_empty_in_fit_may_hold_strings_later():
    columns, score = patients()
    frame = pd.DataFrame(columns)
    empty = frame.assign(read=None, stage=None)
    model = MKLRidge(patient_kernels(), missing="ignore").fit(empty, score)
    assert_allclose(model.predict(frame), model.predict(empty))
    relevance, both = score.argsort() / len(score), pd.concat([empty[:1], frame[1:]])
    whole = LinRel(patient_kernels(), missing="ignore").fit(both, relevance)
    parts = clone(whole).fit(empty[:1], relevance[:1]).partial_fit(frame[1:], relevance[1:])
    assert_allclose(parts.predict(frame), whole.predict(frame))


def test_parts_that_are_masked_one_by_one_compose_across_views():
    parts = [Gaussian(0.5, columns=[0]), Polynomial(2, columns=[1, 2])]
    kernel = Masked(parts[0]) + Masked(parts[1])
    model = MKLClassifier([kernel], normalize=None, missing="ignore").fit(X, y)
    assert_allclose(model.kernel_(X), sum(masked_grams(parts)))


def test_bounds_repair_scales_that_were_measured_around_the_gaps():
    model = MKLClassifier(per_view(Gaussian(), VIEWS), missing="ignore")
    scaled = StandardScaler().fit_transform(X)
    entry = model.fit(scaled, y).bounds(scaled, y, inputs="fixed")["pac_bayes"]
    assert entry.valid
    assert "5 rescaled columns" in entry.reason
    complete = StandardScaler().fit_transform(FULL)
    values = [
        model.set_params(missing=own).fit(complete, y).bounds(complete, y, inputs="rescaled")
        for own in ("error", "ignore")
    ]
    assert values[0]["pac_bayes"].value == pytest.approx(values[1]["pac_bayes"].value, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MKLClassifier(missing="drop"), "'error', 'ignore'"),
        (MKLClassifier("precomputed", missing="ignore"), 'missing="ignore".*"precomputed"'),
        (GeneralizedMKLClassifier(missing="ignore"), 'missing="ignore".*"product"'),
        (NUMBERS_ONLY["hierarchical_classifier"], "NaN.*Impute"),
        (NUMBERS_ONLY["lpboost"], "NaN.*Impute"),
    ],
)
def test_what_cannot_take_missing_rows_says_so(model, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X, y)


def two_views(rng, n_rows):
    """Both views show one factor. The first shows it better, and is far from centred."""
    factor = rng.randn(n_rows, 1)
    return np.hstack(
        [3 + factor + 0.2 * rng.randn(n_rows, 8), factor + rng.randn(n_rows, 8)]
    ), factor[:, 0]


TWO = {"rna": slice(0, 8), "mirna": slice(8, 16)}


@pytest.mark.parametrize(
    "model",
    [
        BayesianMKLRegressor(views=TWO),
        BayesianMKLRegressor(views=TWO, missing="ignore", inference="approximate"),
        MKLRidge(per_view(Standardized(Gaussian(multiplier=0.2)), TWO), penalty="l2"),
        MKLRidge(per_view(Gaussian(multiplier=0.2), TWO), penalty="l2", missing="ignore"),
    ],
)
def test_a_view_that_is_absent_only_at_predict_is_made_up_for_by_the_others(model, rng):
    (rows, target), (new, truth) = two_views(rng, 150), two_views(rng, 500)
    new[:, :8] = np.nan
    alone = LinearRegression().fit(rows[:, 8:], target).score(new[:, 8:], truth)
    fitted = clone(model).fit(rows, target)
    assert fitted.score(new, truth) > alone - 0.07
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(new), fitted.predict(new), atol=1e-6)


def test_a_row_that_lacks_the_only_view_with_weight_is_refused(rng):
    rows, target = two_views(rng, 100)
    model = MKLRidge(per_view(Standardized(Linear()), TWO), alpha=30).fit(rows, target)
    assert model.kernel_weights_[1] == 0
    rows[3, :8] = np.nan
    with pytest.raises(ValueError, match=r'Row 3 of X lacks the view "rna".*penalty="l2"'):
        model.predict(rows)
