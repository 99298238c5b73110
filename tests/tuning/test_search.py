"""The search that skips candidates, goes past the grid, and keeps to its time."""

import itertools
import time
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_score

from mklearn import MKLClassifier, MKLClassifierCV, MKLRegressorCV, MKLRidge, MKLRidgeCV
from mklearn.kernels import Gaussian, Linear, per_feature
from mklearn.penalties import PriorBall
from mklearn.tuning import leave_one_out, search, trials

from .test_tuning import split_scores

RANDOM = np.random.RandomState(0)
X = RANDOM.randn(1200, 4)
TRUTH = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2
y = TRUTH + 0.4 * RANDOM.randn(1200)
KERNELS = [Gaussian(), *per_feature(Gaussian(), 4)]
SQUARED = {"cv": LeaveOneOut(), "scoring": "neg_mean_squared_error"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tuner", "targets"), [(MKLClassifierCV, y > 0), (MKLRegressorCV, y), (MKLRidgeCV, y)]
)
def test_it_skips_most_fits_and_chooses_as_well(tuner, targets, monkeypatch):
    quick = tuner(KERNELS).fit(X[:260], targets[:260])
    monkeypatch.setattr(search, "LEAST_ROWS", np.inf)
    whole = tuner(KERNELS).fit(X[:260], targets[:260])
    scores, expected = split_scores(quick)[:, :50], split_scores(whole)[:, :50]
    tried = ~np.isnan(scores)
    assert tried.mean() < 0.6
    assert_allclose(scores[tried], expected[tried], atol=0.021)  # One row may change its class.
    assert quick.score(X[260:], targets[260:]) > whole.score(X[260:], targets[260:]) - 0.01
    results = quick.cv_results_
    assert results["rank_test_score"][quick.best_index_] == 1
    assert quick.best_score_ == np.nanmax(results["mean_test_score"])
    assert len(quick.comparison_.average_scores) == len(quick.fold_view_importances_) == 5


@pytest.mark.slow
def test_the_finalists_get_the_scores_of_their_own_fits_whatever_the_memory_or_threads():
    tuner = MKLClassifierCV(KERNELS, cv=KFold(6), scoring="roc_auc", penalties=["l1", "l2"])
    scores = split_scores(tuner.fit(X[:900], y[:900] > 0))
    counts = np.isfinite(scores).sum(axis=0)
    assert {0, 4, 6} <= set(counts)
    assert_array_equal(np.isfinite(tuner.cv_results_["mean_test_score"]), counts == 6)
    plain = MKLClassifier(KERNELS, **tuner.best_params_)
    expected = cross_val_score(plain, X[:900], y[:900] > 0, cv=KFold(6), scoring="roc_auc")
    assert_allclose(scores[:, tuner.best_index_], expected, atol=2e-3)
    assert_array_equal(
        tuner.decision_function(X), plain.fit(X[:900], y[:900] > 0).decision_function(X)
    )
    other = clone(tuner).set_params(memory_limit=3e7, n_jobs=2).fit(X[:900], y[:900] > 0)
    assert other.best_score_ == pytest.approx(tuner.best_score_, abs=2e-3)


def test_a_list_is_tried_whole_and_not_extended():
    tuner = MKLRidgeCV(KERNELS, alphas=[1e3, 300, 100, 30], penalties="l1").fit(X[:300], y[:300])
    assert split_scores(tuner).shape == (5, 4)
    assert np.isfinite(split_scores(tuner)).all()


@pytest.mark.parametrize("n_rows", [100, 300])
def test_the_grid_is_extended_while_its_end_is_best(n_rows):
    tuner = MKLRidgeCV([Gaussian(0.002)], penalties="uniform", normalize=None)
    tuner.fit(X[:n_rows], X[:n_rows, 1] * X[:n_rows, 2])
    assert tuner.alpha_ == pytest.approx(1e-5)
    assert tuner.cv_results_["params"][tuner.best_index_] == tuner.best_params_
    assert tuner.score(X, X[:, 1] * X[:, 2]) > 0.98


def test_a_signal_that_needs_a_high_cost_is_reached_through_a_dip():
    targets = X[:400, 1] * X[:400, 2] + 0.3 * RANDOM.randn(400)
    tuner = MKLRegressorCV([Gaussian(0.002)], penalties="uniform", normalize=None)
    assert tuner.fit(X[:400], targets).best_score_ > 0.8


def test_a_fit_that_is_cut_short_has_not_seen_its_validation_rows_through_another_fold():
    def first_fold(labels):
        folds = [(np.arange(300), np.arange(300, 600)), (np.arange(300, 600), np.arange(300))]
        tuner = MKLClassifierCV(KERNELS, cv=folds, max_iter=1, penalties="l1", scoring=objective)
        with pytest.warns(ConvergenceWarning):
            return split_scores(tuner.fit(X[:600], labels))[1, 3]

    def objective(model, X, y):
        return model.objective_

    labels = y[:600] > 0
    assert first_fold(labels) == first_fold(np.append(~labels[:300], labels[300:]))


@pytest.mark.parametrize("Cs", [10, [0.1, 1, 10, 100]])
@pytest.mark.parametrize("n_fits", [0, 3, 12])
def test_max_time_is_for_the_whole_search_which_keeps_its_best(Cs, n_fits, monkeypatch):
    calls = []

    def counted(model, X, y):
        calls.append(model.C)
        return model.score(X, y)

    clock = SimpleNamespace(perf_counter=lambda: time.perf_counter() + 1e6 * (len(calls) > n_fits))
    monkeypatch.setattr(trials, "time", clock)
    tuner = MKLClassifierCV(KERNELS, Cs=Cs, scoring=counted, max_time=1e3, penalties="l1")
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        tuner.fit(X[:300], y[:300] > 0)
    assert any("search reached max_time=1000" in str(own.message) for own in caught)
    assert len(calls) == n_fits + 1
    assert tuner.C_ in calls
    assert tuner.best_score_ == np.nanmax(tuner.cv_results_["mean_test_score"])
    assert tuner.duality_gap_ <= tuner.tol
    assert tuner.best_estimator_.max_time == 1e3
    assert "Chose" in str(tuner.summary())


@pytest.mark.parametrize("Cs", [10, [1, 3]])
def test_a_long_search_shows_a_bar_to_a_person_unless_told_not_to(Cs, monkeypatch, capsys):
    tuner = MKLClassifierCV(KERNELS[:2], Cs=Cs, penalties="uniform")
    monkeypatch.setattr(trials, "QUIET_SECONDS", 0.0)
    for is_watched, verbose in itertools.product([False, True], [None, 0]):
        monkeypatch.setattr("mklearn.solvers.progress.is_watched", lambda answer=is_watched: answer)
        tuner.set_params(verbose=verbose).fit(X[:260], y[:260] > 0)
        assert ("100%" in capsys.readouterr().err) == (is_watched and verbose is None)


@pytest.mark.parametrize("scoring", leave_one_out.POWERS)
@pytest.mark.parametrize("n_targets", [1, 2])
def test_leave_one_out_in_closed_form_equals_refitting(scoring, n_targets, monkeypatch, rng):
    monkeypatch.setattr(trials, "FoldRun", None)
    kernels, targets = (
        [Gaussian(0.3), Gaussian(2.0, columns=0)],
        np.c_[y, TRUTH + 5][:25, :n_targets],
    )
    weights, shared = np.append(rng.uniform(0.2, 3, 24), 1), {"standardize_targets": False}
    options = {"cv": LeaveOneOut(), "scoring": scoring}
    ours = MKLRidgeCV(kernels, alphas=[0.01, 2], penalties="uniform", **shared, **options)
    plain = MKLRidge(kernels, penalty="uniform", **shared)
    theirs = GridSearchCV(plain, {"alpha": [0.01, 2]}, **options)
    found, expected = (own.fit(X[:25], targets, sample_weight=weights) for own in (ours, theirs))
    assert_allclose(split_scores(found), split_scores(expected), rtol=1e-7)
    assert found.alpha_ == expected.best_params_["alpha"]


def test_the_closed_form_gives_a_single_kernel_the_weight_that_its_penalty_does(monkeypatch):
    monkeypatch.setattr(trials, "FoldRun", None)
    kernels, penalty = [Gaussian(0.3)], PriorBall(prior=2.0, radius=3.0)
    ours = MKLRidgeCV(kernels, alphas=[0.5], penalties=[penalty], **SQUARED).fit(X[:12], y[:12])
    assert_allclose(ours.kernel_weights_, [5.0])
    plain = MKLRidge(kernels, alpha=0.5, penalty=penalty, tol=1e-10)
    expected = cross_val_score(plain, X[:12], y[:12], **SQUARED)
    assert_allclose(split_scores(ours)[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("kernels", [[Gaussian()], [Linear()], [Gaussian(0.3), Gaussian(1.0)]])
def test_it_refits_where_the_folds_differ_in_their_kernel(kernels):
    ours = MKLRidgeCV(kernels, alphas=[0.5], penalties="l2", tol=1e-10, **SQUARED).fit(
        X[:12], y[:12]
    )
    plain = MKLRidge(kernels, alpha=0.5, penalty="l2", tol=1e-10)
    assert_allclose(
        split_scores(ours)[:, 0], cross_val_score(plain, X[:12], y[:12], **SQUARED), 1e-3
    )


@pytest.mark.parametrize("kernel", [Gaussian(0.3), Gaussian()], ids=["closed", "refitted"])
def test_leave_one_out_tells_signal_from_noise(kernel, rng):
    tuner = MKLRidgeCV([kernel], alphas=[0.3], penalties="uniform", **SQUARED)
    assert tuner.fit(X[:60], X[:60, 0] + y[:60]).beats_constant_
    assert not tuner.fit(X[:60], rng.randn(60)).beats_constant_
    with pytest.raises(ValueError, match="With leave-one-out, use"):
        tuner.set_params(scoring=None).fit(X[:60], y[:60])
