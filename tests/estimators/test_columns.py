"""With no arguments, each kind of column is used, and nothing jumps at a threshold."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest
from sklearn.metrics import log_loss, roc_auc_score

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor, MKLRidge, MKLRidgeCV, OneClassMKL
from mklearn.gp.default_kernel import structure
from mklearn.inputs.cycles import DAY, WEEK, YEAR, cycles_of, on_circle
from mklearn.inputs.screening import screen, standard_outputs, variance_test
from mklearn.kernels import GappedKmer, Spectrum, Tanimoto, propose_kernels
from mklearn.kernels.masked import unmasked
from tests.catalogue import NOT_CONVEX, WITH_KERNELS, each_library, make, make_frame, outputs
from tests.catalogue import targets as targets_for
from tests.samples import dna, every_kind

both_families = pytest.mark.parametrize("estimator", [BayesianMKLRegressor, MKLRidge])


def score_on_rest(estimator, X, y, n_train):
    return estimator().fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


def shuffled_kinds(n):
    columns, score = every_kind(n)
    order = np.random.RandomState(0).permutation(n)
    return pd.DataFrame(columns).iloc[order], score[order]


@pytest.mark.parametrize("name", [name for name in WITH_KERNELS if name not in NOT_CONVEX])
def test_every_estimator_takes_every_kind_of_column(name):
    X, score = shuffled_kinds(48)
    X = X.mask(np.eye(*X.shape, dtype=bool))  # Each column lacks a cell.
    model = make(name)
    found = outputs(model.fit(X, targets_for(model, score)), X)
    assert np.isfinite(found).all()
    assert found.std() > 0
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(outputs(loaded, X[:1]), found[:1], rtol=1e-6, atol=1e-8)


@each_library
def test_every_library_gives_the_same_kinds(library):
    columns, score = every_kind(60)
    expected = MKLRidge().fit(pd.DataFrame(columns), score).predict(pd.DataFrame(columns))
    X = make_frame(library, columns)
    assert_allclose(MKLRidge().fit(X, score).predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("inference", ["exact", "approximate"])
def test_a_score_that_needs_every_kind_is_learned(inference):
    X, y = shuffled_kinds(500)
    assert score_on_rest(lambda: BayesianMKLRegressor(inference=inference), X, y, 300) > 0.93


def test_equal_kernels_of_a_small_optimal_weight_do_not_stall_the_solver():
    X, y = shuffled_kinds(500)
    model = MKLRidge(alpha=0.5, max_iter=15).fit(X[:300], y[:300])
    assert model.duality_gap_ <= model.tol


@both_families
@pytest.mark.parametrize("n_numbers", [63, 64])
def test_a_category_is_used_beside_any_number_of_columns(estimator, n_numbers):
    rng = np.random.RandomState(0)
    levels = rng.randint(60, size=600)
    X = pd.DataFrame(rng.randn(600, n_numbers)).add_prefix("x").assign(shop=pd.Categorical(levels))
    assert score_on_rest(estimator, X, rng.randn(60)[levels] + 0.1 * rng.randn(600), 400) > 0.93


@pytest.mark.parametrize(
    ("estimator", "n_levels", "least"),
    [
        *[(BayesianMKLRegressor, 50 + k, 0.93) for k in (0, 1)],
        *[(MKLRidge, 50 + k, 0.6) for k in (0, 1)],
        *[pytest.param(BayesianMKLRegressor, 200 + k, 0.9, marks=pytest.mark.slow) for k in (0, 1)],
    ],
)
def test_each_of_many_categories_can_have_its_own_slope(estimator, n_levels, least):
    rng, n = np.random.RandomState(0), 12 * n_levels
    X = pd.DataFrame({"x": rng.randn(n), "shop": pd.Categorical(np.arange(n) % n_levels)})
    y = rng.randn(n_levels)[np.arange(n) % n_levels] * X["x"] + 0.1 * rng.randn(n)
    assert score_on_rest(estimator, X, y, 10 * n_levels) > least


@both_families
@pytest.mark.parametrize("width", [64, 65, 400])
def test_a_curve_is_found_among_many_columns(estimator, width):
    X = np.random.RandomState(0).randn(600, width)
    y = np.sin(3 * X[:, -1]) + np.abs(X[:, 30]) + 0.2 * np.random.RandomState(1).randn(600)
    assert score_on_rest(estimator, X, y, 300) > 0.82


@pytest.mark.parametrize("width", [200, 201])
def test_nothing_jumps_where_a_view_is_too_wide_for_lengthscales(width, monkeypatch):
    monkeypatch.setattr(structure, "MOST_LEARNED", 200)
    monkeypatch.setattr(structure, "MOST_CELLS", 0)
    X = np.random.RandomState(0).randn(500, width)
    y = X[:, 7] + np.sin(2 * X[:, 90]) + X[:, -1] ** 2 / 2
    assert score_on_rest(BayesianMKLRegressor, X, y, 300) > 0.93


@pytest.mark.slow
@both_families
@pytest.mark.parametrize("width", [1000, 1001, 4001])
def test_three_columns_are_found_among_thousands(estimator, width):
    X = np.random.RandomState(0).randn(1300, width)
    y = X[:, 7] + np.sin(2 * X[:, 900]) + X[:, -1] ** 2 / 2
    assert score_on_rest(estimator, X, y, 1000) > 0.93


@pytest.mark.parametrize("width", [256, 257])
def test_novelty_is_seen_on_both_sides_of_its_limit_on_columns(width):
    X = np.random.RandomState(0).randn(200, width)
    X[150:, :40] += 1.5
    scores = OneClassMKL().fit(X[:100]).decision_function(X[100:])
    assert roc_auc_score(np.arange(100) < 50, scores) > 0.9


def test_the_test_of_runs_holds_its_level():
    rng = np.random.RandomState(0)
    y = standard_outputs(rng.standard_cauchy((1, 200)))
    assert kstest(variance_test(rng.randint(5, size=(2000, 200)), y), "uniform").pvalue > 0.01


def test_screening_seldom_picks_a_column_of_noise():
    rng = np.random.RandomState(0)
    rates = [screen(rng.randn(100, 200), np.zeros(200, bool), rng.randn(1, 100)) for _ in range(40)]
    assert np.mean(np.min(rates, axis=1) < 0.05) <= 0.1


def test_screening_does_not_leak_into_a_tuners_scores():
    rng = np.random.RandomState(0)
    X, y = rng.randn(60, 70), rng.randn(60)
    tuner = MKLRidgeCV(alphas=[0.1], penalties=["l1"], cv=3).fit(X, y)
    assert tuner.best_score_ < 0.05


@pytest.mark.parametrize(
    ("step", "count", "expected"),
    [
        (DAY / 24, 24, ()),
        (DAY / 24, 72, (DAY,)),
        (DAY / 24, 24 * 60, (DAY, WEEK)),
        (DAY / 2, 1000, (DAY, WEEK, YEAR)),
        (DAY, 400, (WEEK,)),
        (DAY, 500, (WEEK, YEAR)),
        (WEEK, 100, (YEAR,)),
        (YEAR, 100, ()),
    ],
)
def test_dates_get_the_cycles_that_their_span_and_spacing_show(step, count, expected):
    assert cycles_of(step * np.arange(count)) == expected


@both_families
def test_a_forecast_keeps_the_daily_cycle(estimator):
    X = pd.DataFrame({"when": pd.date_range("2022-05-02", periods=24 * 28, freq="h")})
    hour, rng = X["when"].dt.hour.to_numpy(), np.random.RandomState(0)
    y = np.sin(hour * np.pi / 12) + (hour == 8) + 0.1 * rng.randn(len(X))
    assert score_on_rest(estimator, X, y, 24 * 21) > 0.9


def test_the_daily_cycle_can_differ_at_weekends():
    X = pd.DataFrame({"when": pd.date_range("2022-05-02", periods=12 * 42, freq="2h")})
    signs = np.where(X["when"].dt.day_of_week < 5, 1, -1)
    y = signs * np.sin(X["when"].dt.hour * np.pi / 12) + np.random.RandomState(0).randn(504) / 10
    assert score_on_rest(BayesianMKLRegressor, X, y, 12 * 35) > 0.93


def test_a_change_in_the_last_digit_of_the_phases_changes_nothing(monkeypatch):
    X, y = shuffled_kinds(60)
    expected = (model := BayesianMKLRegressor().fit(X, y)).predict(X)
    monkeypatch.setattr("mklearn.inputs.cycles.on_circle", lambda *given: on_circle(*given) + 4e-16)
    assert_allclose(model.predict(X), expected, atol=1e-9)


def test_a_forecast_keeps_the_trend_and_the_season_and_widens():
    X = pd.DataFrame({"month": pd.date_range("1990-01-01", periods=240, freq="MS")})
    rng, months = np.random.RandomState(0), np.arange(240)
    y = 0.1 * months + 3 * np.sin(months * np.pi / 6) + np.cumsum(0.2 * rng.randn(240))
    means, deviations = BayesianMKLRegressor().fit(X[:192], y[:192]).predict(X[192:], True)
    assert np.std(means - y[192:]) < 1
    assert deviations[-12:].min() > 1.3 * deviations[:3].max()
    assert np.mean(np.abs(means - y[192:]) < 2 * deviations) > 0.8


@pytest.mark.slow
def test_the_intervals_of_a_forecast_cover_a_random_walk():
    X, inside = np.arange(1800.0, 1950.0)[:, None], []
    for rng in map(np.random.RandomState, range(60)):
        y = np.cumsum(rng.randn(150)) + rng.randn(150) / 2
        low, high = (
            BayesianMKLRegressor().fit(X[:120], y[:120]).predict_quantiles(X[120:], [0.05, 0.95]).T
        )
        inside.append((low < y[120:]) & (y[120:] < high))
    assert 0.85 < np.mean(inside) < 0.95


def test_evenly_spread_values_keep_their_distances_beyond_the_training_rows():
    X, later = np.arange(100.0)[:, None], np.array([[-50.0], [0.0], [99.0], [149.0]])
    kernel = BayesianMKLRegressor().fit(X, np.sin(X[:, 0] / 9)).kernel_.kernels[0]
    assert_allclose(kernel.ranks(plain := kernel.plain_features(later)), plain, rtol=0.01)


def test_one_level_of_a_category_can_stand_apart_from_the_others():
    rng = np.random.RandomState(0)
    X = pd.DataFrame({"x": rng.randn(200), "shop": pd.Categorical(rng.randint(6, size=200))})
    y = np.where(X["shop"] == 2, -1, 1) * np.sin(2 * X["x"]) + rng.randn(200) / 10
    kernel = BayesianMKLRegressor().fit(X, y).kernel_
    similar = kernel(pd.DataFrame({"x": 0.0, "shop": pd.Categorical(range(6))}))[0]
    assert similar[0] - similar[2] > 3 * (similar[0] - similar[[1, 3, 4, 5]]).max()


@pytest.mark.parametrize(("n_fast", "rate"), [(1, 200), (2, 25)])
def test_a_fast_signal_is_not_taken_for_noise(n_fast, rate):
    X = np.random.RandomState(0).rand(900, 4)
    y = np.sin(rate * X[:, :n_fast]).prod(axis=1) + 0.05 * np.random.RandomState(1).randn(900)
    assert score_on_rest(BayesianMKLRegressor, X, y, 700) > 0.85


@both_families
def test_a_column_of_vectors_is_a_view(estimator):
    rng = np.random.RandomState(0)
    vectors = rng.randn(200, 8)
    X = pd.DataFrame({"age": rng.randn(200), "embedding": list(vectors)})
    y = vectors[:, :3].sum(axis=1) + 0.1 * rng.randn(200)
    model = estimator().fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.95
    assert model.view_importances_["embedding"] > 0.9
    with pytest.raises(ValueError, match="8 numbers"):
        model.predict(X[:2].assign(embedding=[[1.0], [2.0]]))


@both_families
def test_prose_in_capitals_gets_the_same_prediction(estimator):
    X, _ = shuffled_kinds(120)
    y = X["dose"] + 2 * X["review"].str.contains("fine")
    model = estimator().fit(X[["review", "dose"]], y)
    found = model.predict(X.assign(review=X["review"].str.upper()))
    assert_allclose(found, model.predict(X))
    assert model.view_importances_["review"] > 0.1


def test_a_motif_with_a_varying_middle_is_found():
    rng = np.random.RandomState(0)
    reads, y = dna(400, rng, 40, 40), np.arange(400) % 2
    for row in np.flatnonzero(y):
        start, read = rng.randint(30), reads[row]
        reads[row] = f"{read[:start]}GATA{read[:2]}CCTG{read[start + 10 :]}"
    model = BayesianMKLClassifier().fit(reads[:300], y[:300])
    assert roc_auc_score(y[300:], model.decision_function(reads[300:])) > 0.95


@pytest.mark.parametrize(("length", "kind"), [(600, GappedKmer), (601, Spectrum)])
def test_long_sequences_still_get_a_kernel_for_motifs(length, kind):
    kernels = propose_kernels(dna(14, np.random.RandomState(0), length, length))
    assert len(kernels) == 3
    assert isinstance(unmasked(kernels[-1]), kind)


@both_families
@pytest.mark.parametrize("width", [31, 32])
def test_nothing_jumps_where_bits_become_a_fingerprint(estimator, width):
    rng = np.random.RandomState(0)
    X = 1 * (rng.rand(300, width) < 0.2)
    assert any(isinstance(kernel, Tanimoto) for kernel in propose_kernels(X)) == (width == 32)
    y = 2 * X[:, 0] + X[:, 1:6].sum(axis=1) + 0.1 * rng.randn(300)
    assert score_on_rest(estimator, X, y, 200) > 0.93


def test_rebalancing_gives_a_motif_kernel_the_weight_that_new_rows_reward(monkeypatch):
    rng = np.random.RandomState(0)
    y = np.arange(900) % 2
    bases = np.array(
        [rng.choice(list("ACGT"), 50, p=rng.dirichlet([8, 8 + 6 * k, 8 + 6 * k, 8])) for k in y]
    )
    for row in np.flatnonzero(y):
        bases[row, (start := rng.randint(40)) : start + 10] = list("TGACTCAGCA")
    reads = list(map("".join, bases))

    def loss():
        model = BayesianMKLClassifier().fit(reads[:300], y[:300])
        return log_loss(y[300:], model.predict_proba(reads[300:]))

    rebalanced = loss()
    monkeypatch.setattr("mklearn.gp.default_kernel.fit.rebalance", lambda *given: None)
    assert rebalanced < 0.9 * loss()


def test_a_stray_cell_is_overruled_by_the_others_but_a_trend_goes_on():
    rng = np.random.RandomState(0)
    size = rng.uniform(4, 8, 300)
    X = size[:, None] + 0.05 * rng.randn(300, 3)
    model = BayesianMKLRegressor().fit(X, 10 * X.sum(axis=1) + rng.randn(300))
    means, deviations = model.predict([[7, 7, 7], [7, 7, 0], [10, 10, 10]], True)
    assert_allclose(means, [210, 210, 300], rtol=0.03)
    assert deviations[1] > 1.5 * deviations[0]


@pytest.mark.parametrize("n_levels", [25, 120, 250])
def test_the_interval_of_a_new_category_holds_the_variance_among_categories(n_levels):
    rng = np.random.RandomState(0)
    levels = np.append(rng.randint(n_levels, size=800), n_levels + np.arange(400))
    X = pd.DataFrame({"dose": rng.randn(1200), "shop": [f"shop {k}" for k in levels]})
    y = X["dose"] + rng.randn(n_levels + 400)[levels] + 0.2 * rng.randn(1200)
    model = BayesianMKLRegressor().fit(X[:800], y[:800])
    low, high = model.predict_quantiles(X[800:], [0.025, 0.975]).T
    assert np.mean((low < y[800:]) & (y[800:] < high)) > 0.88
    assert np.mean(high - low) < 1.4 * 3.92
