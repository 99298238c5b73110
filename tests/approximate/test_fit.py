"""Approximate inference through the estimators, against exact inference and simulated truth."""

import _thread
import copy
import itertools
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from mklcore.deadline import OutOfTime
from mklearn import BayesianMKLClassifier, BayesianMKLRegressor, plot
from mklearn.gp.approximate import fit, pool
from mklearn.gp.approximate.sizes import Sizes
from mklearn.kernels import Delta, Gaussian, Laplacian, Linear, Precomputed

from .problems import (
    NEW,
    NEW_Y,
    NOISE,
    classifier,
    coverage,
    excess,
    regressor,
    shops,
    truth,
    waves,
)

X, y = waves(4000)


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


@pytest.fixture
def small_pool(monkeypatch):
    """Most rows then lie outside the pool, as they do in a large table."""
    monkeypatch.setattr(pool, "POOL", 800)


@pytest.fixture
def room_for_threads(monkeypatch):
    monkeypatch.setattr(Sizes, "of", lambda *arguments: Sizes(200, 150, 150, 150, 8))


def test_it_predicts_and_its_intervals_and_left_out_errors_are_honest(model):
    assert excess(model) < 0.2
    assert 0.93 < coverage(model) < 0.97
    assert model.noise_variance_ == pytest.approx(NOISE**2, rel=0.2)
    left_out = np.mean((model.loo_predictions_ - truth(X)) ** 2) / NOISE**2
    assert left_out == pytest.approx(excess(model), rel=0.3)
    # A leak would make this positive. It is a little negative, since the neighbours' residuals are
    # those of a Nyström part that saw the row.
    assert -0.12 < np.corrcoef(model.loo_predictions_ - truth(X), y - truth(X))[0, 1] < 0.03


def test_it_explains_itself(model):
    assert np.allclose(model.feature_relevances_, [0.25, 0.25, 0.5, 0], atol=0.06)
    assert np.allclose(list(model.view_importances_.values()), [0.25, 0.25, 0.5, 0], atol=0.08)
    parts = model.kernel_contributions(NEW)
    assert parts.shape == (len(NEW), len(model.kernel_names_))
    assert np.allclose(parts.sum(axis=1) + model.intercept_, model.predict(NEW), atol=1e-6)
    assert model.inference_ == "approximate"
    assert "Approximate inference on 4,000 rows" in str(model.summary())
    assert model.summary().noise_share == pytest.approx(NOISE**2 / y.var(), abs=0.03)
    assert not hasattr(model, "log_evidence_")
    assert not hasattr(model, "dual_coef_")
    assert np.array_equal(model.support_vectors_, X[model.support_])


def test_its_plots_are_drawn(model):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    for draw in (plot.feature_relevances, plot.kernel_weights, plot.view_importances):
        assert draw(model).patches
    pyplot.close("all")


def test_the_listed_local_kernels_are_those_of_the_experts(model):
    local = model._model.function.experts.kernel
    rows = local.prepare(NEW[:9])
    (unit,) = model._model.function.units
    assert unit == pytest.approx(y.std(), rel=0.1)
    assert np.allclose(model.kernel_.only([-2, -1])(NEW[:9]) / unit**2, local.between(rows, rows))


def test_predictions_do_not_jump_and_do_not_depend_on_the_other_rows(model):
    steps = [
        np.abs(np.diff(model.predict(np.linspace([-2, -2, -2, 0], [2, 1, 2, 1], n)))).max()
        for n in (3000, 30_000)
    ]
    assert steps[1] < steps[0] / 8
    assert np.allclose(model.predict(NEW[7:8]), model.predict(NEW)[7], atol=1e-7)


def test_intervals_widen_far_from_the_rows(model):
    near, far = model.predict([[0, 0, 0, 0], [30, 30, 0, 0]], return_std=True)[1]
    assert far > 2 * near


@pytest.mark.slow
@pytest.mark.usefixtures("room_for_threads")
def test_threads_change_nothing_and_the_seed_does():
    options = [{}, {"n_jobs": 3}, {"random_state": 1}]
    found = [regressor(**own).fit(X, y).predict(NEW, return_std=True) for own in options]
    assert np.array_equal(found[0], found[1])
    assert not np.array_equal(found[0], found[2])


def test_a_saved_or_copied_model_is_whole(model):
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert np.array_equal(*(own.predict(NEW, return_std=True) for own in (model, other)))
        assert str(other.summary()) == str(model.summary())


def test_it_is_close_to_exact_inference_with_given_kernels():
    kernels = [Gaussian(1.0, columns=[0, 1]), Linear(columns=2), Gaussian(0.3)]
    exact = BayesianMKLRegressor(kernels).fit(X[:1000], y[:1000])
    approximate = regressor(kernels).fit(X[:1000], y[:1000])
    assert exact.inference_ == "exact"
    assert exact.score(NEW, NEW_Y) - approximate.score(NEW, NEW_Y) < 0.005
    assert approximate.kernel_weights_.shape == (3,)
    parts = approximate.kernel_contributions(NEW).sum(axis=1)
    assert np.allclose(parts + approximate.intercept_, approximate.predict(NEW), atol=1e-6)


@pytest.mark.slow
def test_the_automatic_choice_follows_the_rows_the_rank_and_the_memory(monkeypatch):
    def choice(n_rows, *kernels, **options):
        return BayesianMKLRegressor(*kernels, **options).fit(X[:n_rows], y[:n_rows]).inference_

    assert choice(1000, memory_limit=5e6) == "approximate"
    with pytest.raises(MemoryError, match="whole matrices"):
        choice(1000, memory_limit=5e6, inference="exact")
    with pytest.raises(MemoryError, match="Raise memory_limit"):
        choice(1000, memory_limit=1e5)
    monkeypatch.setattr("mklearn.gp.approximate.sizes.MOST_EXACT_IF_NARROW", 60)
    assert (choice(60), choice(61), choice(61, [Gaussian(1.0)])) == (
        "exact",
        "approximate",
        "exact",
    )
    copied = np.arange(90) % 80
    assert BayesianMKLRegressor().fit(X[copied], y[copied]).inference_ == "exact"
    monkeypatch.setattr("mklearn.gp.approximate.sizes.MOST_NARROW", 1)
    monkeypatch.setattr("mklearn.gp.fit.MOST_EXACT", 100)
    assert (choice(100), choice(101)) == ("exact", "approximate")
    assert (choice(200, [Linear()]), choice(200, [Gaussian(1.0)])) == ("exact", "approximate")
    assert choice(200, inference="exact") == choice(120, per_target=True) == "exact"


def test_what_needs_exact_inference_is_refused():
    with pytest.raises(ValueError, match="inference must be one of"):
        regressor(inference="fast").fit(X, y)
    with pytest.raises(ValueError, match="per_target=True needs exact"):
        regressor(per_target=True).fit(X, y)
    with pytest.raises(ValueError, match="Precomputed kernel needs exact"):
        regressor([Precomputed(np.eye(9))]).fit(np.arange(9)[:, None], y[:9])
    with pytest.raises(ValueError, match='"precomputed" needs exact'):
        regressor("precomputed").fit(np.eye(9), y[:9])


@pytest.mark.slow
def test_a_pattern_too_fine_for_the_sample_is_found_in_rows_sorted_by_time(monkeypatch):
    random = np.random.RandomState(0)
    days, effects = np.sort(random.randint(150, size=6000)), random.randn(150)
    table = np.column_stack([days, random.randn(6000, 2)])
    monkeypatch.setattr(pool, "POOL", 3000)
    model = regressor().fit(table, effects[days] + NOISE * random.randn(6000))
    new = np.column_stack([np.arange(150), random.randn(150, 2)])
    assert excess(model, new, effects) < 0.15
    assert model.feature_relevances_[0] > 0.95


@pytest.mark.slow
@pytest.mark.usefixtures("small_pool")
@pytest.mark.parametrize(
    ("kernels", "options"),
    [
        ([Gaussian(1.0, columns=["a", "b", "c"]), Delta(columns="shop")], {}),
        (None, {"memory_limit": 1e7}),
        pytest.param(
            None,
            {},
            marks=pytest.mark.xfail(
                reason="In 5 MB, the shops' 200 indicators leave the sample too few rows.",
                raises=AssertionError,
                strict=True,
            ),
        ),
    ],
)
def test_many_levels_and_covariates(kernels, options):
    (table, targets, _), (new, new_y, expected) = shops(5000), shops(1500, 5)
    model = regressor(kernels, covariates=["sex"], **options).fit(table, targets)
    assert excess(model, new, expected) < 0.45
    assert 0.92 < coverage(model, new, new_y) < 0.98
    assert abs(model.covariate_coef_[0] - 2) < 3 * model.covariate_errors_[0] < 0.12
    if kernels:  # Among the default kernels, several can carry the shops' effects.
        assert model.kernel_weights_[1] * model.kernel_scales_[1] == pytest.approx(1, rel=0.35)
    assert model.view_importances_["shop"] == pytest.approx(0.25, rel=0.35)
    spreads = [model.predict(own, return_std=True)[1] for own in (new, new.assign(shop="new"))]
    assert spreads[1].mean() > 2 * spreads[0].mean()
    assert spreads[1].mean() == pytest.approx(1.05, rel=0.3)


@pytest.mark.slow
def test_a_covariate_of_whole_shops_gets_the_error_of_so_many_shops():
    table, targets, _ = shops(5000)
    table["region"] = table["shop"].str[1:].astype(int) % 2
    model = regressor(covariates=["region", "sex"]).fit(table, targets)
    assert model.covariate_errors_[0] == pytest.approx(2 / np.sqrt(200), rel=0.3)


@pytest.mark.slow
@pytest.mark.usefixtures("small_pool")
def test_a_class_and_a_covariates_level_that_the_pool_would_miss():
    table, targets, _ = shops(4000)
    labels = np.where(targets > 1, "high", "low").astype(object)
    labels[1234], table.loc[3210, "sex"] = "rare", "x"
    model = classifier(covariates=["sex"]).fit(table, labels)
    assert model.classes_.tolist() == ["high", "low", "rare"]
    assert model.covariate_names_.tolist() == ["sex=m", "sex=x"]


@pytest.mark.usefixtures("small_pool")
@pytest.mark.parametrize("edges", [[0.0], [-4.0, -1.0, 1.0]])
def test_probabilities_on_rows_sorted_by_class(edges):
    labels, new_labels = np.digitize(y, edges), np.digitize(NEW_Y, edges)
    order = np.argsort(labels)
    model = classifier().fit(X[order].astype(np.float32), labels[order])
    true = np.diff(norm.cdf([-np.inf, *edges, np.inf], truth(NEW)[:, None], NOISE))
    probabilities, classes = model.predict_proba(NEW), range(len(edges) + 1)
    losses = [
        log_loss(new_labels, own, labels=classes)
        for own in (probabilities, true[:, -probabilities.shape[1] :])
    ]
    assert losses[0] < losses[1] + 0.12
    accuracy = model.score(NEW, new_labels)
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.035)
    assert np.mean(model.loo_predictions_ == labels[order]) == pytest.approx(accuracy, abs=0.025)


def test_missing_cells_widen_only_their_rows_intervals():
    holed, new = X.copy(), NEW.copy()
    for own in (holed, new):
        own[np.random.RandomState(0).rand(*own.shape) < 0.05] = np.nan
    model, lacks = regressor().fit(holed, y), np.isnan(new[:, :3]).any(axis=1)
    assert 0.92 < coverage(model) < 0.98
    assert coverage(model, new[lacks], NEW_Y[lacks]) > 0.9
    assert model.view_missing_rows_["x0"] == np.isnan(holed[:, 0]).sum()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["copies", "replicates", "doubled"])
def test_equal_rows(kind):
    rows = np.tile(np.arange(4000), 2) if kind == "doubled" else np.r_[[0] * 3000, 1:4000]
    targets = y[rows]
    if kind == "replicates":
        targets[:3000] = truth(X[:1]) + NOISE * np.random.RandomState(3).randn(3000)
    model = regressor().fit(X[rows], targets)
    assert excess(model) < 0.25
    assert 0.92 < coverage(model) < 0.98


def test_a_table_of_few_distinct_rows_gets_their_means():
    random = np.random.RandomState(0)
    table = random.randint(3, size=(5000, 2))
    means, grid = 3 * random.randn(3, 3), np.array(list(itertools.product(range(3), repeat=2)))
    model = regressor().fit(table, means[tuple(table.T)] + random.randn(5000))
    mean, spread = model.predict(grid, return_std=True)
    assert np.allclose(mean, means.ravel(), atol=0.15)
    assert np.allclose(spread, 1, atol=0.06)


@pytest.mark.slow
def test_a_nearly_constant_column_counts():
    flags = 1.0 * (np.arange(4000) % 400 == 0)
    model = regressor().fit(np.column_stack([X[:, :3], flags]), y + 4 * flags)
    assert excess(model, NEW * [1, 1, 1, 0]) < 0.2
    rises = model.predict(NEW * [1, 1, 1, 0] + [0, 0, 0, 1]) - truth(NEW)
    assert rises.mean() == pytest.approx(4, abs=0.8)


@pytest.mark.slow
def test_precisions_and_targets_in_different_units():
    precisions = np.random.RandomState(0).choice([0.1, 1, 10], 4000)
    noisy = truth(X) + (y - truth(X)) / np.sqrt(precisions)
    model = regressor().fit(X, np.column_stack([noisy, 1e6 * noisy + 1e9]), precisions)
    mean, spread = model.predict(NEW, return_std=True)
    assert np.allclose(mean[:, 1], 1e6 * mean[:, 0] + 1e9, atol=1)
    assert np.mean((mean[:, 0] - truth(NEW)) ** 2) < 0.2 * NOISE**2
    assert np.allclose(np.median(spread, axis=0), [NOISE, 1e6 * NOISE], rtol=0.15)


@pytest.mark.usefixtures("small_pool")
def test_a_fault_outside_the_pool_is_named_before_any_fitting(monkeypatch):
    monkeypatch.delattr(fit, "_fit_sample")
    faulty = X.copy()
    faulty[3333, 1] = np.inf
    with pytest.raises(ValueError, match="row 3333"):
        regressor().fit(faulty, y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "lack"), [("Nystrom", "rests on a sample"), ("fit_experts", "no local experts")]
)
def test_a_fit_that_runs_out_of_time_keeps_its_last_whole_stage(monkeypatch, step, lack):
    def late(*arguments):
        raise OutOfTime

    monkeypatch.setattr(fit, step, late)
    with pytest.warns(ConvergenceWarning, match=lack):
        model = regressor(max_time=1e3).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    assert model.score(NEW, NEW_Y) > 0.8
    assert 0.88 < coverage(model) < 0.99
    assert hasattr(model, "loo_predictions_") == (step == "fit_experts")
    assert np.array_equal(model.support_vectors_, X[model.support_])
    assert "Approximate inference" in str(model.summary())


@pytest.mark.usefixtures("room_for_threads", "interruptible")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_in_the_experts_leaves_no_model_and_no_thread(monkeypatch, n_jobs):
    def interrupted(*arguments, original=fit.fit_experts):
        _thread.interrupt_main()
        return original(*arguments)

    monkeypatch.setattr(fit, "fit_experts", interrupted)
    model, before = regressor(n_jobs=n_jobs), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:1000], y[:1000])
    assert not hasattr(model, "inference_")
    assert threading.active_count() == before


def test_progress_names_each_step(capsys):
    regressor(verbose=1).fit(X[:1000], y[:1000])
    lines, bar = capsys.readouterr()
    assert [line.split()[0] for line in lines.splitlines()][::3] == [
        "reading",
        "residuals",
        "calibration",
    ]
    assert "100%" in bar


def test_a_rough_given_kernel_keeps_the_accuracy_of_the_exact_fit():
    random = np.random.RandomState(0)
    rows = random.uniform(size=(2000, 3))
    kernels = [Laplacian(4.0)]
    targets = np.linalg.cholesky(kernels[0](rows)) @ random.randn(2000) + 0.05 * random.randn(2000)
    errors = []
    for model in (regressor(kernels, memory_limit=3e7), BayesianMKLRegressor(kernels)):
        model.fit(rows[:1200], targets[:1200])
        errors.append(np.mean((model.predict(rows[1200:]) - targets[1200:]) ** 2))
        assert 0.91 < coverage(model, rows[1200:], targets[1200:]) < 0.98
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.slow
def test_a_single_sweep_with_high_leverages_still_gives_sound_probabilities(monkeypatch):
    monkeypatch.setattr("mklearn.gp.approximate.nystrom.MOST_SWEEPS", 1)
    model = classifier(memory_limit=4e7).fit(X, y > 0)
    true = norm.cdf(truth(NEW) / NOISE)
    assert log_loss(NEW_Y > 0, model.predict_proba(NEW)) < log_loss(NEW_Y > 0, true) + 0.08


@pytest.mark.slow
def test_a_category_of_noise_does_no_harm_to_a_rare_class():
    rng, n = np.random.RandomState(0), 30_000
    X = pd.DataFrame({"x": rng.randn(n), "shop": pd.Categorical(rng.randint(600, size=n))})
    y = rng.rand(len(X)) < (chances := expit(X["x"] - 3.5))
    model = BayesianMKLClassifier().fit(X[:10_000], y[:10_000])
    found = log_loss(y[10_000:], model.predict_proba(X[10_000:]))
    assert found < 1.015 * log_loss(y[10_000:], chances[10_000:])
