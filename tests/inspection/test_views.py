"""The tests of views: what they find, their levels, and that their shortcuts change nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.levels import MODELS, NOISE, VIEWS, simulate
from mklearn import (
    BayesianMKLClassifier,
    GeneralizedMKLRegressor,
    MKLClassifier,
    MKLCox,
    MKLRegressor,
    MKLRidge,
    OneClassMKL,
    stack_kernels,
)
from mklearn.fitting import training_set
from mklearn.inspection import view_significance, view_stability
from mklearn.inspection.refits import open_refits
from mklearn.kernels import Gaussian, Linear, per_feature, per_view
from mklearn.penalties import VSKL, Composite, ElasticNet
from tests.smooth.problems import KINDS, make, problem

X, y = simulate("numbers", 0)
RIDGE = MKLRidge(per_view(Linear(), VIEWS), covariates=[20])
QUICK = {"n_folds": 4, "n_repeats": 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if "overfitted" not in name])
def test_the_signal_is_found_and_no_noise(name):
    kind, model = MODELS[name]
    found = view_significance(model, *simulate(kind, 0), **QUICK)
    assert found.significant == ["signal"]
    assert 0 < found.intervals["signal"][0] < found.gains["signal"] < found.intervals["signal"][1]
    assert view_stability(model, *simulate(kind, 0), n_pairs=6).selected == ["signal"]
    assert not hasattr(model, "kernel_weights_")


@pytest.mark.slow
def test_the_level_holds_and_the_interval_is_of_the_true_gain():
    """Age and the signal each have a third of the variance. The step keeps 15/16 of that."""
    found = [view_significance(RIDGE, *simulate("numbers", seed), **QUICK) for seed in range(40)]
    assert all("signal" in own.significant for own in found[:5])
    assert sum(own.unadjusted_p_values[view] <= 0.05 for own in found for view in NOISE) <= 8
    without_echo = RIDGE.kernels[:2]
    found = [
        view_significance(MKLRidge(without_echo, covariates=[20]), *simulate("numbers", k), **QUICK)
        for k in range(40)
    ]
    lows, highs = np.array([own.intervals["signal"] for own in found]).T
    assert np.mean((lows < 0.3) & (highs > 0.3)) >= 0.9
    plain = np.array(list(found[0].unadjusted_p_values.values()))
    assert_allclose(list(found[0].p_values.values()), np.minimum([2, 1] * plain, 1))


@pytest.mark.slow
def test_an_echo_earns_nothing_by_averaging_out_the_errors_of_the_useful_view():
    kind, model = MODELS["Ridge, averaged and overfitted"]
    found = [view_significance(model, *simulate(kind, seed), **QUICK) for seed in range(15)]
    assert np.mean([own.gains["near the signal"] for own in found]) < 0.002
    assert np.mean([own.gains["signal"] for own in found]) > 0.03


def test_noise_that_only_cures_overfitting_is_not_significant(rng):
    wide = np.hstack([X[:, :3], rng.randn(200, 100)])
    kernels = [Gaussian(columns=range(3), view="signal"), Gaussian(1.0, columns=range(3, 103))]
    model = MKLRidge(kernels, penalty="uniform", alpha=1e-6)
    assert view_significance(model, wide, y, **QUICK).significant == ["signal"]


@pytest.mark.parametrize(
    ("gamma", "model"),
    [
        (1.0, MKLRidge(penalty="l2")),
        (0.01, MKLRidge(penalty="l2", alpha=1e-11)),
        (1.0, MKLClassifier(penalty="l2")),
        (1.0, MKLClassifier(penalty="l2", loss="log_loss")),
    ],
)
def test_a_model_that_only_memorises_noise_finds_nothing(gamma, model, rng):
    table, noise = rng.randn(120, 100), rng.rand(120) < 0.5
    views = {"one": range(50), "two": range(50, 100)}
    model = clone(model).set_params(kernels=per_view(Gaussian(gamma), views))
    assert model.fit(table, noise).view_importances_ == {"one": 0, "two": 0}
    model.set_params(kernels=model.kernels[:1])
    assert not view_significance(model, table, noise, **QUICK).significant
    assert not view_stability(model, table, noise, n_pairs=2).selected


def test_a_permuted_outcome_selects_nothing_though_something_always_has_weight():
    table, model = np.random.RandomState(0).randn(200, 30), MKLRidge(per_feature(Linear(), 30))
    found = [
        view_stability(model, table, np.random.RandomState(seed).permutation(y), n_pairs=5)
        for seed in range(10)
    ]
    assert sum(bool(own.selected) for own in found) <= 1
    assert min(max(own.weight_frequencies.values()) for own in found) >= 0.6
    assert all(own.expected_false <= 1 for own in found)
    assert view_stability(model, table, y, n_pairs=1, max_false=0.05).expected_false <= 0.05


@pytest.mark.parametrize("kind", ["log_loss", "cox"])
def test_a_mutation_that_a_rare_outcome_missed_by_chance_is_no_finding(kind):
    """No carrier has the outcome, as happens one time in four."""
    table, events = np.zeros((300, 1)), np.arange(300) < 12
    table[-30:] = 1
    if kind == "cox":
        times = np.random.RandomState(0).rand(300)
        model, outcome = MKLCox([Linear()]), np.rec.fromarrays([events, times], names="event,time")
    else:
        model, outcome = MKLClassifier([Linear()], loss="log_loss"), events
    assert min(view_significance(model, table, outcome).p_values.values()) > 0.1
    assert not view_stability(model, table, outcome, n_pairs=5).selected


@pytest.mark.parametrize("has_signal", [False, True])
def test_a_view_earns_nothing_by_who_was_measured(has_signal, rng):
    table, labels = rng.randn(300, 6), rng.rand(300) < 0.5
    table[:, 3] += 2 * has_signal * labels
    table[rng.rand(300) < np.where(labels, 0.7, 0.1), 3:] = np.nan
    kernels = per_view(Gaussian(0.05), {"whole": range(3), "partial": range(3, 6)})
    model = MKLClassifier(kernels, loss="log_loss", missing="ignore")
    expected = ["partial"] * has_signal
    found = view_significance(model, table, labels, **QUICK)
    assert (found.significant, "covariates" in found.sentence) == (expected, False)
    assert view_stability(model, table, labels, n_pairs=5).selected == expected


def test_a_view_that_never_had_weight_has_no_interval():
    found = view_significance(clone(RIDGE).set_params(alpha=100), X, y, **QUICK)
    assert np.isnan(found.intervals["independent"]).all()
    assert (found.gains["independent"], found.p_values["independent"]) == (0, 1)
    assert "never had weight" in repr(found)


def test_visits_that_differ_only_in_a_covariate_are_one_draw(rng):
    table = np.c_[rng.randn(50, 6).repeat(3, axis=0), np.tile([0, 1, 2], 50)]
    model = MKLRidge([Gaussian(multiplier=8, columns=range(6))], covariates=[6], alpha=0.1)
    assert not view_significance(model, table, rng.randn(50).repeat(3), **QUICK).significant


def test_a_fitted_search_stands_for_its_choice():
    search = GridSearchCV(RIDGE, {"alpha": [1.0, 1e9]}, cv=2).fit(X, y)
    expected = view_significance(RIDGE, X, y, **QUICK).gains
    assert view_significance(search, X, y, **QUICK).gains == pytest.approx(expected)


def test_copies_and_groups_do_not_leak(rng):
    base, noise = rng.randn(40, 10), rng.randn(40).repeat(5)
    model, groups = MKLRidge([Gaussian(multiplier=8)], alpha=0.1), np.arange(40).repeat(5)
    assert not view_significance(model, base.repeat(5, axis=0), noise, **QUICK).significant
    near = base.repeat(5, axis=0) + 0.01 * rng.randn(200, 10)
    assert not view_significance(model, near, noise, **QUICK).significant
    near = base.repeat(5, axis=0) + 0.2 * rng.randn(200, 10)  # Visits, which must be declared.
    assert view_significance(model, near, noise, **QUICK).significant
    assert not view_significance(model, near, noise, groups=groups, **QUICK).significant
    assert not view_stability(model, near, noise, groups=groups, n_pairs=3).selected


def test_a_pipeline_selects_its_features_on_each_fold(rng):
    pipeline = make_pipeline(SelectKBest(f_regression, k=20), MKLRidge([Linear()]))
    assert not view_significance(pipeline, rng.randn(60, 3000), rng.randn(60)).significant
    assert view_significance(pipeline, X, y, **QUICK).significant
    pipeline.set_params(mklridge__kernels=per_feature(Linear(), 20))
    with pytest.raises(ValueError, match="do not give the same column"):
        view_stability(pipeline, rng.randn(60, 300), rng.randn(60))
    pipeline.steps[0] = ("scale", StandardScaler())
    assert view_significance(pipeline, X[:, :20], y + 3 * X[:, 4], **QUICK).significant[0] == "x4"


@pytest.mark.parametrize("kind", [*KINDS, "hinge", "tube"])
def test_a_refit_on_the_one_bank_is_the_fit_to_those_rows_without_that_view(kind):
    own = {"hinge": "multinomial", "tube": "ridge"}.get(kind, kind)
    (table, targets), rows = problem(own, 60), np.arange(45)
    kernels = [Gaussian(0.5, columns=k, view=f"v{k}") for k in range(3)]
    plain = {"hinge": MKLClassifier(), "tube": MKLRegressor()}
    model = plain[kind] if kind in plain else make(kind, covariates=[4])
    targets = targets[:, 0] if kind == "tube" else targets
    refits = open_refits(model.set_params(kernels=kernels, tol=1e-8), table, targets)
    refit = refits.fit(rows, ["v1"], refits.fit(rows).start)
    alone = clone(model).set_params(kernels=kernels[::2]).fit(table[rows], targets[rows])
    parts = alone.kernel_contributions(table).reshape(60, 2, -1)
    assert_allclose(refit.outputs.T, parts.sum(axis=1), atol=2e-3)
    assert_allclose(refit.terms()["v0"].T, parts[:, 0], atol=2e-3)


@pytest.mark.parametrize("penalty", ["l2", "uniform", VSKL(2), Composite(), ElasticNet(0.5)])
def test_any_penalty_and_the_kernels_are_built_once(penalty, monkeypatch):
    built, build = [], training_set.build_bank
    monkeypatch.setattr(training_set, "build_bank", lambda *own: built.append(1) or build(*own))
    model = clone(MODELS["Ridge"][1]).set_params(penalty=penalty)
    assert view_significance(model, X, y, **QUICK).significant == ["signal"]
    assert built == [1]


@pytest.mark.slow
def test_workers_and_ready_matrices_change_nothing():
    model = MKLRidge(per_view(Gaussian(0.1), VIEWS))
    expected = view_significance(model, X, y, **QUICK).gains
    assert view_significance(model, X, y, n_jobs=2, **QUICK).gains == pytest.approx(expected)
    stack = stack_kernels([kernel(X) for kernel in model.kernels])
    found = view_significance(MKLRidge("precomputed"), stack, y, **QUICK).gains
    assert_allclose(list(found.values()), list(expected.values()), atol=1e-4)


@pytest.mark.slow
def test_default_kernels_lose_the_columns_of_a_view(rng):
    table = pd.DataFrame(rng.randn(120, 3), columns=["a", "b", "age"])
    table["kind"] = rng.choice(["u", "v"], 120)
    score = 2 * table["a"] + table["age"] + 0.5 * rng.randn(120)
    found = view_significance(MKLRidge(covariates="age"), table, score, n_folds=3, n_repeats=1)
    assert (found.significant, set(found.gains)) == (["a"], {"a", "b", "kind"})
    model = BayesianMKLClassifier(views={"one": ["a", "age"], "two": ["b", "kind"]})
    labels = np.append(2, score[1:] > 0)  # Half of the fits lack a class.
    assert view_stability(model, table, labels, n_pairs=1).selected == ["one"]


def test_names_stay_text_and_progress_is_shown(capsys):
    name = "<b>$x^$</b>\n"
    model = MKLRidge([Linear(columns=range(5), view=name)])
    for found in (
        view_significance(model, X, y, verbose=1, **QUICK),
        view_stability(model, X, y, n_pairs=2, verbose=1),
    ):
        assert name in found.sentence
        assert "<b>" not in found._repr_html_()
        assert repr(found).count("</b>\\n") == 2
    assert capsys.readouterr().err.count("4/4") >= 2


@pytest.mark.parametrize("function", [view_significance, view_stability])
def test_mistakes_are_named(function):
    for model in (OneClassMKL(), GeneralizedMKLRegressor(), SelectKBest()):
        with pytest.raises(ValueError, match="estimator must be"):
            function(model, X, y)
    with pytest.raises(ValueError, match="only 8 distinct"):
        function(RIDGE, X, y, groups=np.arange(200) % 8)
    with pytest.raises(ValueError, match="one label for each"):
        function(RIDGE, X, y, groups=[1, 2])
    with pytest.raises(ValueError, match="more rows or groups of the rare outcome"):
        function(MKLClassifier([Linear()]), X, np.arange(200) == 3)
    with pytest.raises(ValueError, match="different row labels"):
        function(RIDGE, pd.DataFrame(X), pd.Series(y)[::-1])
