"""The default kernels: their gradients, and what the learned model reports."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklcore import deadline
from mklcore.linalg import cholesky, invert_triangular, square_triangular
from mklearn import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.estimators.base import settings_of
from mklearn.estimators.bayesian import options_of
from mklearn.gp.default_kernel.evidence import Evidence
from mklearn.gp.fit import open_training_rows
from mklearn.gp.problem import Problem
from mklearn.gp.response import Piece, Response
from mklearn.kernels import Gaussian, Linear
from mklearn.kernels.evaluation import KernelSet
from tests.gp import truth
from tests.samples import classification, patients, regression

VIEWS = {"clinic": ["age", "stage"], "rna": ["rna_1", "rna_2"], "both": ["rna_2", "age"]}


def evidence_of(missing, views, are_classes, n=130, without=()):
    """Return the evidence of a table that gets every kind of kernel, and its rows."""
    columns, score = patients(n)
    table = pd.DataFrame(columns).drop(columns=list(without))
    table.loc[:9, ["rna_1", "rna_2"]] = np.nan
    model = (BayesianMKLClassifier if are_classes else BayesianMKLRegressor)(
        views=views, missing=missing
    )
    y = np.digitize(score, [-0.5, 0.5]) if are_classes else np.column_stack([score, score**2])
    settings, options = settings_of(model), options_of(model)
    response = Response.read(
        "", options, None, n, Piece(0, table, y, np.tile([1.0, 3.0], n // 2), None)
    )
    data = open_training_rows(settings, options, table)
    problem = Problem.of(data.training_set(np.arange(n), response.precisions), response, False)
    return Evidence(problem, problem.structure, 0), problem.X


@pytest.mark.parametrize("are_classes", [False, True])
@pytest.mark.parametrize(("missing", "views"), [("auto", None), ("ignore", VIEWS)])
def test_gradients_against_finite_differences(missing, views, are_classes, rng, instruction_set):
    evidence, rows = evidence_of(missing, views, are_classes)[0], np.arange(3, 130)
    z = 0.5 * rng.randn(evidence.family.prior.size)
    block = partial(evidence.condition, rows=rows, sweeps=200, tol=1e-9)

    def conditioned(z):
        return block(z).conditioned

    evidence.remember(conditioned(z).sites, rows)
    is_whole = instruction_set == "portable" and not are_classes
    steps = 1e-5 * (np.eye(len(z)) if is_whole else rng.randn(3, len(z)))
    expected = [(conditioned(z + h).values - conditioned(z - h).values).mean() for h in steps]
    found = evidence.gradient(block(z)).in_z
    assert_allclose(2e5 * steps @ found, 1e5 * np.array(expected), rtol=1e-4, atol=1e-5)


def test_the_gradient_of_some_rows_given_the_leading_ones(rng):
    evidence, rows = evidence_of("ignore", VIEWS, False)[0], rng.permutation(130)
    z = 0.5 * rng.randn(evidence.family.prior.size)

    def value(z):
        whole, leading = (evidence.condition(z, own).conditioned for own in (rows, rows[:50]))
        return (whole.values - 0.8 * leading.values).mean()

    steps = 1e-5 * rng.randn(3, len(z))
    found = evidence.gradient(evidence.condition(z, rows, n_leading=50), 0.8).in_z
    assert_allclose(2 * steps @ found, [value(z + h) - value(z - h) for h in steps], rtol=1e-4)


@pytest.mark.parametrize("are_classes", [False, True])
@pytest.mark.parametrize(("missing", "views"), [("auto", None), ("ignore", VIEWS)])
def test_single_precision_steers_as_double_does(missing, views, are_classes, rng, instruction_set):
    evidence, rows = evidence_of(missing, views, are_classes, 260, ["read"])[0], np.arange(257)
    z, rough = 0.3 * rng.randn(evidence.family.prior.size), evidence.for_steering()
    exact, single = (own.condition(z, rows, 3) for own in (evidence, rough))
    assert single.compiled.dtype is np.float32
    assert_allclose(*(np.vstack(own.conditioned.cavity) for own in (single, exact)), atol=2e-3)
    expected = evidence.gradient(exact).in_z
    assert_allclose(rough.gradient(single).in_z, expected, atol=2e-3 * np.abs(expected).max())


def test_single_precision_gives_way_where_there_is_no_noise():
    X = np.linspace(0, 1, 900)[:, None]
    y = np.sin(6 * X[:, 0])
    model = BayesianMKLRegressor().fit(X[::2], y[::2])
    assert np.abs(model.predict(X[1:-1:2]) - y[1:-1:2]).max() < 1e-3


@pytest.mark.slow
def test_neighbourhoods_show_what_random_blocks_hide(rng):
    """Rows come in close pairs, whose common effect a block of 500 among 3,000 seldom sees."""
    centres, effects = rng.rand(1500, 3), rng.randn(1500)
    X = np.tile(centres, (3, 1)) + 0.004 * rng.randn(4500, 3)
    y = 3 * X[:, 0] + np.tile(effects, 3) + 0.3 * rng.randn(4500)
    assert BayesianMKLRegressor().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.75


@pytest.mark.parametrize("missing", ["auto", "ignore"])
@pytest.mark.parametrize("views", [None, VIEWS])
def test_the_compiled_sum_is_that_of_the_kernels_that_the_model_keeps(missing, views, rng):
    evidence, X = evidence_of(missing, views, False)
    z, targets = 0.5 * rng.randn(evidence.family.prior.size), evidence.targets
    kernels, weights = evidence.bind(z)
    V = KernelSet(kernels).weighted_sum(weights, X, X)
    V += np.diag(evidence.family.at(z).noise / targets.precisions)
    expected = targets.y @ truth.projector(V, targets.design.T)
    assert_allclose(evidence.condition(z, np.arange(130)).conditioned.coef, expected, atol=1e-6)


def test_the_shapes_are_scikit_learns_kernels(instruction_set):
    X, y = regression(40)
    *euclidean, laplacian = BayesianMKLRegressor().fit(X, y).kernel_.kernels[:3]
    assert_allclose(laplacian(X), laplacian_kernel(laplacian.features(X), gamma=laplacian.gamma))
    for kernel, nu in zip(euclidean, (2.5, 0.5), strict=True):
        expected = Matern(np.sqrt(2 * nu / kernel.gamma), nu=nu)(kernel.features(X))
        assert_allclose(kernel(X), expected, atol=1e-12)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-9), (np.float32, 1e-4)])
@pytest.mark.parametrize("n", [1, 33, 95, 97, 900, 1537])
def test_the_inverse_from_a_factor(n, dtype, atol, rng):
    matrix = np.cov(rng.randn(n, 2 * n + 2)).reshape(n, n)
    factor, inverse = matrix.astype(dtype), np.zeros((n, n), dtype)
    assert cholesky(factor)
    square_triangular(invert_triangular(factor), inverse)
    assert_allclose(np.triu(inverse), np.triu(np.linalg.inv(matrix)), atol=atol)


@pytest.mark.slow
@parametrize_with_checks(
    [BayesianMKLRegressor(), BayesianMKLClassifier()]
    + [cls([Linear(), Gaussian()]) for cls in (BayesianMKLRegressor, BayesianMKLClassifier)]
    + [BayesianMKLRegressor([Linear(), Gaussian()], per_target=True)]
    + [cls(inference="approximate") for cls in (BayesianMKLRegressor, BayesianMKLClassifier)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def friedman():
    X, y = make_friedman1(1300, 10, noise=1.0, random_state=0)
    return BayesianMKLRegressor().fit(X[:300], y[:300]), X, y


def test_it_finds_the_columns_that_matter(friedman):
    model, X, y = friedman
    assert model.score(X[300:], y[300:]) > 0.94  # The noise allows 0.96.
    # The total effects of Friedman's function, which are what shuffling each column changes.
    assert_allclose(model.feature_relevances_[:5], [0.26, 0.26, 0.08, 0.32, 0.08], atol=0.08)
    assert model.feature_relevances_[5:].sum() < 0.01
    assert sum(model.view_importances_[f"x{k}"] for k in range(5)) > 0.98
    assert 0.5 < model.summary().noise_share * y.var() < 1.2  # Rough kernels take some of it.


def test_its_intervals_and_left_out_predictions_hold_on_new_rows(friedman):
    model, X, y = friedman
    mean, spread = model.predict(X[300:], return_std=True)
    assert 0.92 < np.mean(np.abs(mean - y[300:]) < 1.96 * spread) < 0.98
    expected = r2_score(y[300:], mean)
    assert r2_score(y[:300], model.loo_predictions_) == pytest.approx(expected, abs=0.02)


def test_it_learns_directions_that_are_no_columns(rng):
    X = rng.randn(800, 8)
    y = np.sin(X.sum(axis=1)) + 0.1 * rng.randn(800)
    assert BayesianMKLRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.8


def test_it_finds_a_few_columns_among_many(rng):
    X = rng.randn(400, 1000)
    y = X[:, :3].sum(axis=1) + 0.5 * rng.randn(400)
    assert BayesianMKLRegressor().fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.85


def test_probabilities_of_classes_that_nothing_predicts_are_their_frequencies(rng):
    X, y = rng.randn(300, 2), rng.permutation(np.repeat([0, 1, 2], [225, 60, 15]))
    probabilities = BayesianMKLClassifier().fit(X, y).predict_proba(X + 0.1)
    assert_allclose(probabilities.mean(axis=0), [0.75, 0.2, 0.05], atol=0.02)


def test_a_trend_goes_on(rng):
    X = rng.uniform(0, 1, (80, 2))
    model = BayesianMKLRegressor().fit(X, 3 * X[:, 0] + 0.05 * rng.randn(80))
    mean, spread = model.predict([[0.5, 0.5], [3.0, 0.5]], return_std=True)
    assert_allclose(mean, [1.5, 9], rtol=0.07)
    assert spread[1] > 1.5 * spread[0]


def test_noise_earns_nothing_however_wide(rng):
    X, views = rng.randn(150, 203), {"signal": [0, 1, 2], "noise": slice(3, None)}
    model = BayesianMKLRegressor(views=views).fit(X, X[:, 0] * X[:, 1] + 0.5 * rng.randn(150))
    assert list(model.view_importances_) == ["signal", "noise"]
    assert abs(model.view_importances_["noise"]) < 0.04
    y = rng.randn(150)
    assert r2_score(y, model.fit(X, y).loo_predictions_) < 0.03
    assert not any(model.view_importances_.values())
    assert "learned nothing" in str(model.summary())


@pytest.mark.parametrize("kernels", [None, [Gaussian(), Linear()]])
@pytest.mark.parametrize("decimals", [6, 20])
def test_copies_of_rows_are_no_proof_that_there_is_no_noise(kernels, decimals):
    (X, y), new = regression(80), regression(50, seed=1)[0]
    once = BayesianMKLRegressor(kernels).fit(X, y)
    copies = np.vstack([X, X[:50].round(decimals)]), np.append(y, y[:50].round(decimals))
    twice = BayesianMKLRegressor(kernels).fit(*copies)
    assert_allclose(twice.predict(new, True), once.predict(new, True), atol=0.01)
    assert_allclose(twice.loo_predictions_[80:], twice.loo_predictions_[:50])
    assert r2_score(y, twice.loo_predictions_[:80]) < r2_score(y, once.loo_predictions_) + 0.02


def test_a_table_with_copies_predicts_their_next_copies():
    (X, y), rows = regression(80), np.r_[:80, :40]
    once, twice = (BayesianMKLRegressor().fit(X[own], y[own]) for own in (slice(None), rows))
    errors = [np.abs(model.predict(X[40:]) - y[40:]).mean() for model in (once, twice)]
    assert errors[1] < errors[0] / 10
    assert twice.noise_variance_ == pytest.approx(once.noise_variance_)
    assert twice.kernel_names_.tolist() == [*once.kernel_names_, "Copies of rows"]


def test_replicates_of_a_rare_event_all_count(rng):
    X, y = rng.randn(120, 3)[rng.randint(120, size=300)], 1.0 * rng.poisson(0.06, 300)
    model = BayesianMKLRegressor().fit(X, y)
    assert len(model.support_) == 300
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("missing", ["auto", "ignore"])
def test_a_row_that_lacks_a_view_gets_a_wider_interval(missing):
    columns, y = patients(500)
    table = pd.DataFrame(columns)
    model = BayesianMKLRegressor(views=VIEWS, missing=missing).fit(table[:150], y[:150])
    for lost in ({"rna_1": np.nan, "rna_2": np.nan}, {"read": None}, {"stage": None}):
        mean, spread = model.predict(table[150:].assign(**lost), return_std=True)
        assert np.mean(np.abs(mean - y[150:]) < 1.96 * spread) > 0.9
        assert spread.mean() < 1.5 * np.sqrt(np.mean((mean - y[150:]) ** 2))


def test_each_targets_own_weights_do_not_flatter_the_left_out_rows(rng):
    X, Y = rng.randn(60, 40), rng.randn(60, 2)
    assert r2_score(Y, BayesianMKLRegressor(per_target=True).fit(X, Y).loo_predictions_) < 0.05


def test_pure_noise_is_called_noise(rng):
    fits = [BayesianMKLRegressor().fit(rng.randn(150, 20), rng.randn(150)) for _ in range(3)]
    assert np.median([fit.noise_variance_ for fit in fits]) > 0.7


def test_few_distinct_rows_are_replicates(rng):
    X = rng.randint(2, size=(200, 2))
    y = X[:, 0] != X[:, 1]
    assert BayesianMKLClassifier().fit(X, y).score(X, y) == 1
    model = BayesianMKLRegressor().fit(X, y + 0.3 * rng.randn(200))
    assert model.noise_variance_ == pytest.approx(0.09, rel=0.3)


@pytest.mark.parametrize("kernels", [None, [Gaussian(), Gaussian()]])
@pytest.mark.parametrize("value", [0.0, -3e7])
def test_a_constant_target(kernels, value):
    X = regression(30)[0]
    model = BayesianMKLRegressor(kernels).fit(X, np.full(30, value))
    assert_allclose(model.predict(X + 1, return_std=True), [[value] * 30, [0] * 30], atol=1e-4)
    assert np.isfinite([model.log_evidence_, *model.kernel_weight_errors_]).all()


@pytest.mark.slow
@settings(max_examples=5)
@given(st.lists(st.sampled_from([-1e6, -1.0, 1e-4, 7.0, 1e5]), min_size=6, max_size=6))
def test_units_and_origins_do_not_matter(units):
    (X, y), units = regression(50), np.array(units)
    expected = BayesianMKLRegressor().fit(X[:40], y[:40]).predict(X[40:], True)
    X, y = (X + 30) * units[:5], (y - 100) * units[5]
    mean, spread = BayesianMKLRegressor().fit(X[:40], y[:40]).predict(X[40:], True)
    assert_allclose([mean / units[5] + 100, spread / abs(units[5])], expected, atol=1e-4)


def test_threads_and_sparse_storage_change_nothing():
    X, y = regression(250)
    X[X < 0.3] = 0
    expected = BayesianMKLRegressor().fit(X, y).predict(X, True)
    assert_allclose(BayesianMKLRegressor(n_jobs=2).fit(X, y).predict(X, True), expected, 1e-9)
    sparse = csr_matrix(X)
    assert_allclose(BayesianMKLRegressor().fit(sparse, y).predict(sparse, True), expected, 1e-6)


@pytest.mark.parametrize("per_target", [False, True])
def test_a_metric_from_a_sample_serves_all_the_rows(per_target, monkeypatch):
    monkeypatch.setattr("mklearn.gp.default_kernel.search.MOST_SEARCHED", 60)
    X, y = regression(150)
    model = BayesianMKLRegressor(per_target=per_target).fit(X, y)
    assert len(model.support_) == 150
    V = model.kernel_(X) + model.noise_variance_ * np.eye(150)
    assert_allclose(model.log_evidence_, truth.log_evidence(V, np.ones((150, 1)), y))
    assert r2_score(y, model.loo_predictions_) > 0.85


def test_views_too_wide_to_learn_get_fixed_kernels(monkeypatch):
    monkeypatch.setattr("mklearn.gp.default_kernel.structure.MOST_LEARNED", 2)
    monkeypatch.setattr("mklearn.gp.default_kernel.structure.MOST_CELLS", 0)
    X, y = regression(80)
    model = BayesianMKLRegressor(views={"narrow": [0, 2], "wide": [1, 3, 4]}).fit(X, y)
    assert min(model.view_importances_.values()) > 0.1
    assert BayesianMKLRegressor().fit(X, y).score(X, y) > 0.7


def test_each_target_weighs_the_views_for_itself(rng):
    X = rng.randn(100, 4)
    Y = np.sin(2 * X[:, [0, 2]]) + 0.2 * rng.randn(100, 2)
    model = BayesianMKLRegressor(views={"a": [0, 1], "b": [2, 3]}, per_target=True).fit(X, Y)
    a, b = (model.kernel_weights_[:, model.kernel_views_ == view].sum(axis=1) for view in "ab")
    assert a[0] > 10 * b[0]
    assert b[1] > 10 * a[1]
    assert_allclose(model.noise_variance_, 0.04, rtol=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_time_can_run_out_anywhere(per_target, monkeypatch):
    monkeypatch.setattr("mklearn.gp.default_kernel.search.MOST_SEARCHED", 30)
    X, y = regression(40)
    model = BayesianMKLRegressor(per_target=per_target, max_time=1e6)

    def fit_until(stop):
        counter = itertools.count()
        monkeypatch.setattr(deadline, "perf_counter", lambda: 1e30 * (next(counter) >= stop))
        model.fit(X, np.column_stack([y, X[:, 0]]))
        return next(counter)

    total = fit_until(np.inf)
    for stop in [*np.linspace(0, total, 8), *range(total - 200, total, 20)]:
        fit_until(stop)
        monkeypatch.setattr(deadline, "perf_counter", lambda: 0.0)
        assert np.isfinite(model.predict(X, return_std=True)).all()
        assert model.kernel_weights_.shape == (2, 9)[not per_target :]
        assert np.shape(model.log_evidence_) == (2,) * per_target
        assert str(model.summary())


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_prediction_is_the_most_probable_class(n_classes):
    X, y = classification(1300, n_classes)
    model = BayesianMKLClassifier().fit(X[:300], y[:300])
    probabilities = model.predict_proba(X[300:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X[300:]))
    assert_array_equal(model.loo_probabilities_.argmax(axis=1), model.loo_predictions_)
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(X[300:], y[300:]), abs=0.06
    )


@pytest.mark.parametrize("slope", [0, 2])
def test_probabilities_are_near_the_true_ones(slope, rng):
    X = rng.randn(900, 3)
    true = expit(slope * X[:, 0] - 1.5)
    model = BayesianMKLClassifier().fit(X[:400], rng.rand(400) < true[:400])
    assert np.abs(model.predict_proba(X[400:])[:, 1] - true[400:]).mean() < 0.05


@pytest.mark.parametrize(
    ("options", "precision", "message"),
    [
        ({"kernels": [Linear()], "views": {"a": [0]}}, None, "views.*cannot be used with kernels"),
        ({"views": [[0, 1]]}, None, "views must be a dict"),
        ({"views": {"a": [9]}}, None, "View 'a' does not fit X"),
        ({"per_target": "yes"}, None, "per_target must be"),
        ({"normalize": "cosine"}, None, "cosine.*kernels that you give"),
        ({}, np.arange(30), "precision.*above 0"),
        ({}, np.ones(29), "precision.*30 rows"),
    ],
)
def test_bad_arguments(options, precision, message):
    with pytest.raises(ValueError, match=message):
        BayesianMKLRegressor(**options).fit(*regression(30), precision)


@pytest.mark.slow
def test_one_column_can_have_a_far_finer_scale_than_the_others(rng):
    X = np.column_stack([rng.randn(1400, 4), rng.randint(100, size=1400)])
    y = X[:, 0] + np.sin(X[:, 1]) + rng.randn(100)[X[:, 4].astype(int)] + 0.5 * rng.randn(1400)
    assert BayesianMKLRegressor().fit(X[:900], y[:900]).score(X[900:], y[900:]) > 0.8


@pytest.mark.parametrize("inference", ["exact", "approximate"])
def test_columns_of_a_wide_table_that_have_no_kernel_of_their_own_keep_their_importance(inference):
    random = np.random.RandomState(0)
    X = random.randn(400, 73)
    y = X[:, 70] + X[:, 10] * X[:, 11] + 0.3 * random.randn(400)
    model = BayesianMKLRegressor(inference=inference).fit(X, y)
    shares = model.view_importances_
    assert shares["x70"] == pytest.approx(0.5, abs=0.15)
    assert shares["other columns"] == pytest.approx(0.5, abs=0.15)
    assert "other columns" in [view["view"] for view in model.summary().views]
