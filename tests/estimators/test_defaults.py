"""Estimators with no arguments, on data as people hold it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import recall_score
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVR

import mklearn as mk
from benchmarks import raw_tables
from benchmarks.data import HOW_TO_GET_DATA, is_available
from mklearn.kernels import Gaussian, Laplacian, Linear, per_feature, propose_kernels
from tests.catalogue import outputs, targets
from tests.samples import classification, patients, regression

X, SCORE = regression(50)
X = np.column_stack([X[:, 0], np.exp(X[:, 1]), X[:, 2] > 0.5])
QUICK = {"penalties": ["l1"], "cv": 2}
WITH_DEFAULT_KERNELS = [
    mk.MKLClassifier(),
    mk.MKLRegressor(),
    mk.MKLRidge(),
    mk.OneClassMKL(),
    mk.LPBoostMKLClassifier(),
    mk.SignFreeMKLClassifier(),
    mk.GeneralizedMKLClassifier(),
    mk.GeneralizedMKLRegressor(),
    mk.ContinuousMKLClassifier(),
    mk.ContinuousMKLRegressor(),
    mk.LinRel(),
    mk.MKLClassifierCV(Cs=2, **QUICK),
    mk.MKLRegressorCV(Cs=2, **QUICK),
    mk.MKLRidgeCV(alphas=2, **QUICK),
]
EVERY_DEFAULT = [
    *WITH_DEFAULT_KERNELS,
    mk.HierarchicalMKLClassifier(1),
    mk.HierarchicalMKLRegressor(1),
    mk.HierarchicalMKLRegressor(1, loss="squared"),
    mk.GeneralizedMKLRegressor(loss="squared"),
]
FACTORS = st.builds(
    lambda sign, power: sign * 10.0**power, st.sampled_from([-1, 1]), st.floats(-9, 9)
)
SHIFTS = st.floats(-1e4, 1e4)


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def needs(*names):
    return pytest.mark.skipif(not all(map(is_available, names)), reason=HOW_TO_GET_DATA)


@pytest.mark.slow
@each(EVERY_DEFAULT)
@settings(max_examples=4)
@given(st.tuples(*[FACTORS] * 4), st.tuples(*[SHIFTS] * 4))
def test_units_and_origins_do_not_matter(model, factors, shifts):
    y = targets(model, SCORE)[:40]
    expected = outputs(clone(model).fit(X[:40], y), X)
    moved = (X + shifts[:3]) * factors[:3]
    factor, shift = (factors[3], shifts[3]) if is_regressor(model) else (1, 0)
    found = outputs(clone(model).fit(moved[:40], (y + shift) * factor), moved) / factor - shift
    assert_allclose(found, expected, atol=0.02 * np.abs(expected - expected.mean()).max())


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_even_extreme_units_do_not(size):
    expected = mk.MKLRidge().fit(X, SCORE).predict(X)
    assert_allclose(mk.MKLRidge().fit(size * X, SCORE).predict(size * X), expected, atol=1e-6)


@each([mk.MKLRidge(), mk.MKLRidgeCV(alphas=[0.3], **QUICK)])
def test_nor_do_the_units_of_one_of_several_targets(model):
    Y, factors = np.column_stack([SCORE, X[:, 1]]), np.array([1e-4, 1e6])
    expected = clone(model).fit(X, Y).predict(X)
    assert_allclose(clone(model).fit(X, Y * factors).predict(X) / factors, expected, atol=1e-3)
    model = clone(model).set_params(standardize_targets=False)
    assert np.abs(model.fit(X, Y * factors).predict(X) / factors - expected).max() > 0.1


@pytest.mark.parametrize("kernel", [Gaussian(), Gaussian("median"), Laplacian("scale")])
def test_a_measured_width_ignores_the_columns_means(kernel):
    assert_allclose(kernel(X + np.array([0, 1000, -1000])), kernel(X), atol=1e-9)


def test_a_given_cost_and_epsilon_are_in_the_units_of_y():
    model = mk.MKLRegressor([Gaussian(0.5)], C=30, epsilon=20, tol=1e-8).fit(X, 100 * SCORE)
    expected = SVR(gamma=0.5, C=30, epsilon=20, tol=1e-6).fit(X, 100 * SCORE).predict(X)
    assert_allclose(model.predict(X), expected, atol=0.05)
    assert (model.C_, model.epsilon_) == (30, 20)


def test_the_default_cost_follows_the_spread_but_not_a_stray_target(rng):
    y = 50 * rng.randn(2000)
    y[0] = 1e12
    model = mk.MKLRegressor([Gaussian()]).fit(rng.randn(2000, 1), y)
    assert (model.C_, model.epsilon_) == pytest.approx((50, 5), rel=0.05)


@each([mk.MKLRegressor(), mk.MKLRidge(), mk.MKLRidgeCV(alphas=4, **QUICK)])
@pytest.mark.parametrize("n_columns", [1, 3, 80])
def test_a_trend_goes_on(rng, model, n_columns):
    rows = rng.uniform(0, 10, (250, n_columns))
    y = 10 * rows[:, 0] + rng.randn(250) + 5 * np.sin(rows[:, -1]) * (n_columns == 3)
    leeway = 0.1 if n_columns < 80 else 0.3  # So many columns share one linear kernel.
    far = np.append(100, np.full(n_columns - 1, 5))
    assert clone(model).fit(rows, y).predict([far])[0] == pytest.approx(1000, rel=leeway)


@pytest.mark.parametrize("seed", range(5))
def test_heavy_tails_neither_hide_a_column_nor_blow_up(seed):
    rng = np.random.RandomState(seed)
    rows = rng.standard_cauchy((2200, 3))
    y = np.tanh(rows[:, 0]) + np.tanh(rows[:, 1]) + 0.2 * rng.randn(2200)
    assert mk.MKLRegressor().fit(rows[:200], y[:200]).score(rows[200:], y[200:]) > 0.8


@pytest.mark.parametrize("missing", ["auto", "ignore"])
def test_scattered_missing_cells_cost_little(rng, missing):
    rows, y = classification(1300)
    gappy = np.where(rng.rand(*rows.shape) < 0.05, np.nan, rows)
    whole, found = (
        mk.MKLClassifier(missing=missing).fit(part[:300], y[:300]).score(part[300:], y[300:])
        for part in (rows, gappy)
    )
    assert found > whole - 0.04


@each(WITH_DEFAULT_KERNELS)
def test_every_kind_of_column_may_have_gaps_even_if_fit_saw_none(model):
    columns, score = patients(40)
    frame = pd.DataFrame(columns).drop(columns="read")
    frame["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(score, "D")
    gappy = frame.mask(np.eye(40, 5, dtype=bool))
    for train in (frame, gappy):
        fitted = clone(model).fit(train, targets(model, score))
        assert np.isfinite(outputs(fitted, gappy)).all()
    with pytest.raises(ValueError, match="NaN in row"):
        clone(model).set_params(missing="error").fit(
            gappy[1:2].combine_first(frame[2:]), targets(model, score)[1:]
        )


def test_categories_interact_with_numbers(rng):
    frame = pd.DataFrame({"dose": rng.randn(400), "arm": rng.choice(["drug", "placebo"], 400)})
    y = np.where(frame.arm == "drug", frame.dose, -frame.dose)
    assert mk.MKLRegressor().fit(frame[:200], y[:200]).score(frame[200:], y[200:]) > 0.9


@pytest.mark.parametrize("nu", [0.05, 0.5])
@pytest.mark.parametrize("rare_share", [0, 0.01])
def test_novelty_is_found_in_every_column(rng, nu, rare_share):
    rows = np.column_stack([rng.randn(600, 4), rng.rand(600) < rare_share])
    model = mk.OneClassMKL(nu=nu).fit(rows[:500])
    assert np.mean(model.predict(rows[500:]) < 0) < nu + 0.12
    for column in range(5):
        far = rows[500:].copy()
        far[:, column] = 6
        assert np.mean(model.predict(far) < 0) > 0.95


@each([mk.LPBoostMKLClassifier(), mk.LPBoostClassifier(), mk.MKLClassifierCV(Cs=4, **QUICK)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_rare_class_is_found(rng, model, n_classes):
    y = np.where(rng.rand(1300) < 0.05, 0, rng.randint(1, n_classes, 1300))
    rows = rng.randn(1300, 3) + 4 * np.eye(3)[y]
    found = clone(model).fit(rows[:300], y[:300]).predict(rows[300:])
    assert recall_score(y[300:], found, average=None).min() > 0.8


def test_a_tuner_scores_a_rare_class_by_balanced_accuracy(rng):
    y = rng.rand(300) < 0.05
    rows = rng.randn(300, 2) + 1.5 * y[:, None]
    tuner = mk.MKLClassifierCV(Cs=4, penalties="l1").fit(rows, y)
    by_name = clone(tuner).set_params(
        scoring=lambda model, X, y: recall_score(y, model.predict(X), average="macro")
    )
    assert tuner.scoring_ == "balanced_accuracy"
    assert_allclose(
        tuner.cv_results_["mean_test_score"], by_name.fit(rows, y).cv_results_["mean_test_score"]
    )
    assert tuner.predict(rows).any()
    assert tuner.fit(rows, rows[:, 0] > 0).scoring_ == "accuracy"


@each([mk.MKLClassifierCV(Cs=4), mk.MKLRegressorCV(Cs=4), mk.MKLRidgeCV(alphas=4)])
def test_a_tuner_says_when_nothing_beat_a_constant(rng, model):
    model = clone(model).set_params(kernels=per_feature(Gaussian(), 3), penalties=["l1", "l2"])
    rows, noise = rng.randn(90, 3), rng.randn(90)
    with pytest.warns(UserWarning, match="No candidate clearly beat a constant"):
        model.fit(rows, noise > 0 if is_classifier(model) else noise)
    assert model.beats_constant_ is False
    assert not any(model.view_importances_.values())
    assert "not findings" in str(model.summary())
    model.fit(rows, targets(model, rows[:, 0] + 0.5 * noise))
    assert model.beats_constant_
    assert model.view_importances_["x0"] > 0.9
    assert "not findings" not in str(model.summary())


def test_a_tuner_divides_the_chance_repeats_of_categories(rng):
    frame = pd.DataFrame({name: rng.choice(list("abcd"), 200) for name in "uvw"})
    seen = []

    def accuracy(model, X, y):
        seen.append(list(X.index))
        return model.score(X, y)

    y = frame.u == frame.v
    mk.MKLClassifierCV(Cs=[1], penalties="uniform", scoring=accuracy).fit(frame, y)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(frame, y)
    assert seen == [list(validation) for _, validation in folds]


def test_a_given_range_of_widths_is_in_the_columns_own_units():
    model = mk.ContinuousMKLRegressor((1e-9, 1e-5)).fit(1000 * X, SCORE)
    rebuilt = sum(
        w * Gaussian(g)(1000 * X) for w, g in zip(model.kernel_weights_, model.gammas_, strict=True)
    )
    assert_allclose(model.kernel_(1000 * X), rebuilt)


def test_a_plain_linear_kernel_competes_though_its_columns_are_far_from_centred():
    rows, kernels = X[:, :1] + 500, [Linear(), Gaussian()]
    model = mk.MKLRidge(kernels).fit(rows, 3 * rows[:, 0])
    assert model.kernel_weights_[0] > 0.99
    with pytest.warns(UserWarning, match="far from centred"):
        model.set_params(normalize="mean_diagonal").fit(rows, 3 * rows[:, 0])


@pytest.mark.parametrize("kernels", [None, [Gaussian()]])
def test_a_search_that_starts_from_one_example_finds_its_like(rng, kernels):
    items = 1000 * (rng.randn(60, 3) + 8 * (np.arange(60) % 2)[:, None])
    chosen = mk.LinRel(kernels).fit(items[:1], [1]).select(items, 15, exclude=[0])
    assert not (chosen % 2).any()


TABLES = (*raw_tables.CHOSEN_ON, *raw_tables.CONFIRMED_ON)


@pytest.mark.slow
@needs(*TABLES)
def test_raw_tables_beat_a_standardised_svm():
    small = ("heart", "sonar", "ionosphere", "diabetes")  # Their few test rows need more splits.
    gains = [
        np.mean(
            [
                np.diff(raw_tables.score_table(name, seed))[0]
                for seed in range(5 if name in small else 1)
            ]
        )
        for name in TABLES
    ]
    assert np.mean(gains) > 2
    assert min(gains) > -3


@needs("rosmap")
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_noise_beside_real_omics_gets_no_importance(rng, penalty):
    rows, y, views = raw_tables.load("rosmap")
    rows = np.column_stack([rows, rng.randn(len(y), 200)])
    kernels = propose_kernels(rows, dict(enumerate([*views, slice(600, 800)])))
    *real, noise = (
        mk.MKLClassifier(kernels, penalty=penalty).fit(rows, y).view_importances_.values()
    )
    assert abs(noise) < 0.04
    assert min(real) > 0.1
