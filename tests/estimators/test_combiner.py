"""KernelCombiner's three methods against their definitions, and its use in pipelines."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import KernelCombiner, stack_kernels
from mklearn.kernels import Gaussian, Linear, Polynomial, Precomputed, per_feature

METHODS = ["alignment", "easymkl", "consensus"]
each_method = pytest.mark.parametrize("method", METHODS)
RANDOM = np.random.RandomState(0)
X = RANDOM.randn(60, 4)
SCORE = X[:, 0] + X[:, 1] ** 2 + 0.3 * RANDOM.randn(60)
TWO, THREE = SCORE > 0.8, np.digitize(SCORE, [0.2, 1.5])
KERNELS = [*per_feature(Gaussian(0.7), 3), Linear(), Polynomial(2, gamma=0.5, columns=[1, 3])]


def normalised(rows=X):
    grams = np.array([kernel(rows) for kernel in KERNELS])
    return grams / np.einsum("jii->j", grams)[:, None, None] * len(rows)


def centred(gram):
    return gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()


@parametrize_with_checks([KernelCombiner(), KernelCombiner(method="consensus")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("y", "columns"),
    [
        (TWO, TWO[:, None]),
        (np.array(list("bac"))[THREE], np.eye(3)[THREE]),
        (THREE, np.eye(3)[THREE]),
        (THREE * 1.0, THREE[:, None]),
        (np.arange(60) % 25, np.eye(25)[np.arange(60) % 25]),
        (SCORE, SCORE[:, None]),
        (np.round(100 * SCORE).astype(int), np.round(100 * SCORE)[:, None]),
    ],
    ids=["two", "strings", "codes", "floats", "many codes", "numbers", "prices"],
)
def test_alignment_is_the_greatest_that_an_optimiser_finds(y, columns):
    grams, target = np.array(list(map(centred, normalised()))), centred(1.0 * columns @ columns.T)

    def loss(weights):
        gram = np.tensordot(weights, grams, 1)
        return -(gram * target).sum() / np.linalg.norm(gram) / np.linalg.norm(target)

    best = minimize(loss, np.ones(5), bounds=[(0, None)] * 5, method="SLSQP", tol=1e-14).x
    weights = KernelCombiner(KERNELS).fit(X, y).kernel_weights_
    assert_allclose(weights, best / best.sum(), atol=1e-4)
    assert loss(weights) <= loss(best) + 1e-10


def test_alignment_is_exact_over_many_tiles_and_far_from_the_origin(rng):
    rows = rng.randn(600, 3)
    y = rows[:, 0] - 2 * rows[:, 1] + rng.randn(600)
    grams = np.array([centred(np.outer(own, own)).ravel() / own.var() for own in rows.T])
    best = np.linalg.lstsq(grams[:2].T, centred(np.outer(y, y)).ravel(), rcond=None)[0]
    model = KernelCombiner(per_feature(Linear(), 2), normalize="variance", n_jobs=2)
    assert_allclose(model.fit(rows + 1e3, y).kernel_weights_, best / best.sum(), rtol=1e-6)


@pytest.mark.parametrize("lam", [0.01, 0.1, 0.9, 1.0])
@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_easymkl_agrees_with_a_conic_solver(y, lam):
    grams, expected = normalised(), np.zeros(5)
    for label in np.unique(y):
        signs, gamma = np.where(y == label, 1.0, -1.0), cp.Variable(60, nonneg=True)
        distance = cp.quad_form(cp.multiply(signs, gamma), cp.psd_wrap(grams.sum(axis=0)))
        objective = cp.Minimize((1 - lam) * distance + lam * cp.sum_squares(gamma))
        cp.Problem(objective, [cp.sum(gamma[signs == side]) == 1 for side in (1, -1)]).solve(
            cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12
        )
        expected += grams @ (signs * gamma.value) @ (signs * gamma.value)
    weights = KernelCombiner(KERNELS, method="easymkl", lam=lam).fit(X, y).kernel_weights_
    assert_allclose(weights, expected / expected.sum(), atol=1e-5)


def test_consensus_is_the_leading_eigenvector_of_the_u_centred_cosines():
    def u_centred(gram):
        gram = gram * (1 - np.eye(60))
        sums = gram.sum(axis=0)
        return (gram - (sums + sums[:, None]) / 58 + sums.sum() / 59 / 58)[np.eye(60) == 0]

    grams = normalised()
    beyond_chance = (np.corrcoef(list(map(u_centred, grams))) - 4 / 60).clip(0)
    values, vectors = np.linalg.eigh(beyond_chance * (1 - np.eye(5)))
    expected = values[-1] * np.abs(vectors[:, -1]) / np.abs(vectors[:, -1]).max() + 0.5 / 60
    model = KernelCombiner("precomputed", method="consensus").fit(stack_kernels(grams))
    assert_allclose(model.kernel_weights_, expected / expected.sum())


def test_neither_copies_nor_shared_columns_pass_for_agreement(rng):
    rows = rng.randn(80, 40)
    rows[:, :20] += 2 * rng.randn(80, 1)
    views = {"a": slice(0, 10), "b": slice(10, 20), "c": slice(20, 40), "d": slice(25, 40)}
    copies = np.repeat(rows, 2, axis=0) + 1e-6 * rng.randn(160, 40)
    weights = KernelCombiner(views=views, method="consensus").fit(copies).view_weights_
    assert weights["a"] + weights["b"] > 0.95


def test_one_wild_target_does_not_decide_the_alignment(rng):
    rows = rng.randn(200, 40)
    y = np.append(999.0, rows[1:, :2].sum(axis=1))
    assert KernelCombiner(views={"a": slice(0, 20)}).fit(rows, y).view_weights_["a"] > 0.8


@each_method
def test_the_result_is_the_weighted_sum_in_every_form_of_input(method, rng):
    kernels = KERNELS[:3] if method == "consensus" else KERNELS  # Matrices hide shared columns.
    new, model = rng.randn(200, 4), KernelCombiner(kernels, method=method).fit(X, TWO)
    grams = [kernel(np.vstack([X, new])) for kernel in kernels]
    factors = model.kernel_weights_ * model.kernel_scales_
    expected = np.tensordot(factors, grams, 1)[60:, :60]
    assert_allclose(model.transform(new), expected)
    assert_allclose(model.kernel_(new, X), expected)
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(new), expected)
    stack = stack_kernels(grams)
    ready = KernelCombiner("precomputed", method=method).fit(stack[:60, :60], TWO)
    assert_allclose(pickle.loads(pickle.dumps(ready)).transform(stack[60:, :60]), expected, 1e-6)
    numbers = np.arange(260)[:, None]
    wrapped = KernelCombiner(list(map(Precomputed, grams)), method=method).fit(numbers[:60], TWO)
    assert_allclose(wrapped.transform(numbers[60:]), expected, 1e-6)
    assert not any(hasattr(model, name) for name in ("predict", "dual_coef_", "intercept_"))


@each_method
def test_a_raw_table_with_a_view_of_noise_and_missing_views(method, rng):
    y = rng.randint(0, 2, 150)
    table = pd.DataFrame(rng.randn(150, 12)).add_prefix("c")
    table.iloc[:, :8] += 1.2 * y[:, None]
    table.iloc[:20, :4] = np.nan
    table["site"] = rng.choice(["north", "south"], 150)
    views = {"rna": slice(0, 4), "protein": slice(4, 8), "noise": slice(8, 13)}
    pipeline = make_pipeline(KernelCombiner(views=views, method=method), SVC(kernel="precomputed"))
    assert cross_val_score(pipeline, table, y, cv=3).mean() > 0.85
    model = pipeline.fit(table, y)[0]
    assert model.view_weights_["noise"] < (0.4 if method == "easymkl" else 0.1)
    assert sum(model.view_weights_.values()) == pytest.approx(1)
    assert model.view_missing_rows_["rna"] == 20
    assert "noise" in str(model.summary())


def test_a_view_that_only_new_rows_lack_is_estimated_from_the_others(rng):
    y = (rng.rand(500) < 0.35).astype(int)
    rows = rng.randn(500, 12) + y[:, None] * np.repeat([3.0, 1.5], 6)
    views, gappy = {"rna": slice(0, 6), "protein": slice(6, 12)}, rows.copy()
    gappy[:, :6] = np.nan
    pipeline = make_pipeline(
        KernelCombiner(views=views, method="easymkl"), SVC(kernel="precomputed")
    )
    assert pipeline.fit(rows[:200], y[:200]).score(gappy[200:], y[200:]) > 0.92
    rows[:3] = gappy[:3]
    gram = KernelCombiner(views=views).fit_transform(rows, y)
    assert_allclose(gram, gram.T)


@pytest.mark.parametrize("method", METHODS[:2])
def test_nothing_leaks_in_a_cross_validated_pipeline(method, rng):
    rows, y = rng.randn(60, 300), np.arange(60) % 2
    stack = stack_kernels([np.outer(own, own) for own in rows.T])
    svm, folds = SVC(kernel="precomputed", C=100), KFold(5)
    combiner = KernelCombiner("precomputed", method=method, lam=1.0)
    assert cross_val_score(svm, combiner.fit_transform(stack, y), y, cv=folds).mean() > 0.85
    honest = make_pipeline(combiner, svm)
    found = cross_val_predict(honest, stack, y, cv=folds, method="decision_function")
    assert ((found > 0) == y).mean() < 0.65
    changed = np.append(1 - y[:12], y[12:])
    again = cross_val_predict(honest, stack, changed, cv=folds, method="decision_function")
    assert_allclose(again[:12], found[:12])


def test_a_validation_row_has_no_say_in_the_default_kernels():
    pipeline, changed = make_pipeline(KernelCombiner(), KernelRidge(kernel="precomputed")), X.copy()
    changed[0] *= 1e3
    first, second = (cross_val_predict(pipeline, own, SCORE, cv=KFold(3)) for own in (X, changed))
    assert_allclose(first[1:20], second[1:20])


@given(st.sampled_from(METHODS), st.integers(0, 999), st.integers(4, 30))
def test_weights_lie_on_the_simplex_and_ignore_the_order_of_the_rows(method, seed, n_rows):
    random = np.random.RandomState(seed)
    rows, y, order = random.randn(n_rows, 4), np.arange(n_rows) % 2, random.permutation(n_rows)
    rows[:, 2] = 7.0
    model = KernelCombiner(KERNELS, method=method)
    weights = model.fit(rows, y).kernel_weights_
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert weights[2] < 1e-9
    assert_allclose(clone(model).fit(rows[order], y[order]).kernel_weights_, weights, atol=1e-5)


@each_method
def test_out_of_time_it_learns_from_a_few_rows(method, rng, monkeypatch):
    rows = rng.randn(400, 3)
    model = KernelCombiner(per_feature(Gaussian(), 3), method=method, max_time=0)
    monkeypatch.setattr("mklearn.solvers.loop.GRACE", 0.0)
    with pytest.warns(ConvergenceWarning, match="300 of"):
        model.fit(rows, rows[:, 1] > 0)
    assert model.transform(rows[:2]).shape == (2, 400)
    assert method == "consensus" or model.kernel_weights_.argmax() == 1


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"method": "cka"}, TWO, "method must be"),
        ({"lam": 0}, TWO, "lam"),
        ({}, None, "requires y"),
        ({}, np.zeros(60, int), "only one class"),
        ({}, TWO[:50], "inconsistent numbers"),
        ({"method": "easymkl"}, SCORE, 'Use method="alignment"'),
        ({"kernels": KERNELS, "views": {"a": [0]}}, TWO, "per_view"),
        ({"memory_limit": 100}, TWO, "memory_limit"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_model(options, y, message):
    model = KernelCombiner(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "kernel_weights_")
