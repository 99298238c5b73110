import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import (
    LPBoostClassifier,
    LPBoostMKLClassifier,
    MKLClassifier,
    MKLClassifierCV,
    MKLRegressor,
    MKLRegressorCV,
    MKLRidge,
    MKLRidgeCV,
    stack_kernels,
)
from mklearn.kernels import Gaussian, Linear, Precomputed, per_feature
from mklearn.penalties import L1, VSKL, Lp, Uniform
from mklearn.tuning.scoring import AUCScorer
from tests.estimators.test_classifier import excused_checks
from tests.samples import classification, regression
from tests.solvers.test_solvers import never

X, y = classification()
TARGETS, THREE = regression()[1], classification(n_classes=3)[1]
KERNELS = [Gaussian(columns=[0, 1]), Gaussian("median", columns=[2, 3]), Linear(columns=[0, 4])]
QUICK = {"Cs": [0.3, 3], "penalties": ["l1"], "cv": 3}


def split_scores(search):
    return np.array([search.cv_results_[f"split{k}_test_score"] for k in range(search.n_splits_)])


def mean_margin(model, X, y):
    """Unlike accuracy, it notices the slightest leak."""
    scores = model.decision_function(X)
    return (scores * (2 * y - 1) if scores.ndim == 1 else scores[np.arange(len(y)), y]).mean()


@pytest.mark.slow
@parametrize_with_checks(
    [
        MKLClassifierCV(Cs=2, penalties=["l1"], cv=2),
        MKLClassifierCV(loss="log_loss", Cs=[3], penalties=["uniform"], cv=2),
        MKLRegressorCV(Cs=[1], penalties=["l2"]),
        MKLRidgeCV(alphas=[0.1], penalties=["l1"]),
    ],
    expected_failed_checks=excused_checks,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("normalize", ["variance", "cosine"])
@pytest.mark.parametrize(
    ("tuner", "plain", "name", "targets", "scoring"),
    [
        (MKLClassifierCV, MKLClassifier, "C", y, mean_margin),
        (MKLClassifierCV, MKLClassifier, "C", THREE, mean_margin),
        (MKLRegressorCV, MKLRegressor, "C", TARGETS, "neg_mean_absolute_error"),
        (MKLRidgeCV, MKLRidge, "alpha", np.column_stack([TARGETS, X[:, 2]]), None),
    ],
)
def test_results_equal_those_of_a_grid_search(tuner, plain, name, targets, scoring, normalize):
    grid = {name: [3.0, 0.7], "penalty": ["l1", Lp(3), "uniform"]}
    shared, search = {"normalize": normalize, "tol": 1e-9}, {"cv": 3, "scoring": scoring}
    lists = {f"{name}s": grid[name], "penalties": grid["penalty"]}
    ours = tuner(KERNELS, **lists, **shared, **search).fit(X, targets)
    theirs = GridSearchCV(plain(KERNELS, **shared), grid, **search).fit(X, targets)
    assert set(theirs.cv_results_) <= set(ours.cv_results_)
    for key in ("params", f"param_{name}", "param_penalty", "rank_test_score"):
        assert list(ours.cv_results_[key]) == list(theirs.cv_results_[key])
    assert_allclose(split_scores(ours), split_scores(theirs), atol=1e-3)
    assert_allclose(
        ours.cv_results_["std_test_score"], theirs.cv_results_["std_test_score"], atol=1e-3
    )
    assert {name: getattr(ours, f"{name}_"), "penalty": ours.penalty_} == theirs.best_params_
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.score(X, targets) == theirs.score(X, targets)
    assert len(pd.DataFrame(ours.cv_results_)) == 6


def test_validation_rows_reach_neither_the_kernels_nor_the_model():
    def widest(table):
        return [int(np.argmax(table.std(axis=0)))]

    def norm(model, X, y):
        return model.objective_

    kernels, split = [*KERNELS, Gaussian(columns=widest)], [(np.arange(40), np.arange(40, 60))]
    tuner = MKLClassifierCV(kernels, Cs=3, cv=split, scoring=norm, normalize="variance")
    changed, labels = X.copy(), y.copy()
    changed[40:, 3], labels[40:] = 9 * X[40:, 3], 1 - y[40:]
    assert_array_equal(
        split_scores(clone(tuner).fit(X, y)), split_scores(tuner.fit(changed, labels))
    )


def test_each_fold_computes_a_kernel_once_for_training_and_once_for_validation():
    shapes = []

    def counted(A, B):
        shapes.append((len(A), len(B)))
        return rbf_kernel(A, B)

    MKLClassifierCV([counted, Linear()], Cs=4, cv=KFold(3)).fit(X, y)
    assert shapes == 3 * [(40, 40), (20, 40)] + [(60, 60)]


def test_paths_are_warm_started():
    def solves(model, X, y):
        return model.history_[-1]["svm_solves"]

    options, Cs = {"cv": 3, "scoring": solves}, np.geomspace(1, 3, 6)
    kernels = per_feature(Gaussian(), 5)
    warm = MKLClassifierCV(kernels, Cs=Cs, penalties="l2", **options).fit(X, y)
    cold = GridSearchCV(MKLClassifier(kernels, penalty="l2"), {"C": Cs}, **options).fit(X, y)
    assert split_scores(warm).sum() < 0.9 * split_scores(cold).sum()


def test_the_report_matches_fits_made_by_hand():
    kernels, folds = per_feature(Gaussian(), 5), list(KFold(4).split(X))
    tuner = MKLClassifierCV(kernels, Cs=[0.4], penalties=L1(), cv=folds, solver="newton").fit(X, y)
    fits = [MKLClassifier(kernels, C=0.4).fit(X[train], y[train]) for train, _ in folds]
    assert_allclose(tuner.kernel_frequencies_, np.mean([m.kernel_weights_ > 0 for m in fits], 0))
    assert tuner.fold_view_importances_ == [pytest.approx(m.view_importances_) for m in fits]
    learned, average = (
        cross_val_score(MKLClassifier(kernels, C=0.4, penalty=penalty), X, y, cv=folds)
        for penalty in ("l1", "uniform")
    )
    comparison = tuner.comparison_
    assert_allclose([comparison.learned_scores, comparison.average_scores], [learned, average])
    assert_allclose(
        [comparison.gain, comparison.spread],
        [np.mean(learned - average), np.std(learned - average)],
    )
    assert comparison.average_params == {"C": 0.4, "penalty": Uniform()}
    assert f"{average.mean():.4g}" in str(comparison)
    assert len(tuner.cv_results_["params"]) == 1


@pytest.mark.slow
def test_folds_in_parallel_and_precomputed_kernels_change_nothing():
    kernels = [Gaussian(0.3, columns=[0, 1]), Gaussian(0.1), Linear()]
    tuner = MKLClassifierCV(kernels, **QUICK, scoring="roc_auc", multi_class="crammer_singer")
    expected = split_scores(clone(tuner).fit(X, THREE))
    assert_array_equal(split_scores(clone(tuner).set_params(n_jobs=2).fit(X, THREE)), expected)
    stack = stack_kernels([kernel(X) for kernel in kernels])
    tuner.set_params(kernels="precomputed").fit(stack, THREE)
    assert_allclose(split_scores(tuner), expected, atol=0.01)
    assert cross_val_score(tuner, stack, THREE, cv=2).mean() > 0.7


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_groups_stay_together(cv):
    groups, table = np.arange(60) % 10, pd.DataFrame(X, columns=list("abcde"))

    def shared_groups(model, rows, y):
        return len(set(groups[model.support_]) & set(groups[rows.index]))

    tuner = MKLClassifierCV([Gaussian(columns=["a"])], Cs=1, cv=cv, scoring=shared_groups)
    assert not split_scores(tuner.fit(table, y, groups=groups)).any()


def test_any_splitter_and_sample_weights(rng):
    weights = rng.uniform(0.2, 3, 60)
    bootstrap = [(rng.randint(0, 40, 40), np.arange(40, 60))]
    for folds in (bootstrap, list(TimeSeriesSplit(2).split(X))):
        tuner = MKLRidgeCV(KERNELS, alphas=[1], penalties="l2", cv=folds, tol=1e-9)
        plain = MKLRidge(KERNELS, penalty="l2", tol=1e-9)
        expected = [
            plain.fit(X[a], TARGETS[a], weights[a]).score(X[b], TARGETS[b], weights[b])
            for a, b in folds
        ]
        assert_allclose(split_scores(tuner.fit(X, TARGETS, weights))[:, 0], expected, atol=1e-4)


def test_a_scorer_that_takes_no_weights_gets_none():
    tuner = MKLClassifierCV(KERNELS, **QUICK, scoring=mean_margin)
    assert tuner.fit(X, y, np.ones(60)).best_score_ == tuner.fit(X, y).best_score_


@given(st.integers(0, 999), st.integers(2, 5), st.booleans(), st.booleans())
def test_auc_agrees_with_scikit_learn(seed, n_classes, by_pairs, by_prevalence):
    rng = np.random.RandomState(seed)
    labels = np.append(np.arange(n_classes), rng.randint(0, n_classes, 30))
    scores = softmax(rng.randint(0, 3, (len(labels), n_classes)), axis=1)  # It has ties.
    scores = scores[:, 1] if n_classes == 2 else scores
    model, weights = SimpleNamespace(), None if by_pairs else rng.rand(len(labels))
    model.classes_, model.decision_function = np.arange(n_classes), lambda X: scores
    expected = roc_auc_score(
        labels,
        scores,
        sample_weight=weights,
        multi_class="ovo" if by_pairs else "ovr",
        average="weighted" if by_prevalence else "macro",
    )
    assert AUCScorer(by_pairs, by_prevalence)(model, None, labels, weights) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("scoring", [None, "roc_auc", "roc_auc_ovo"])
@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_folds_may_lack_a_rare_class(scoring, multi_class):
    labels = np.array(["a", "c", "b"])[np.where(np.arange(60) == 7, 2, y)]
    tuner = MKLClassifierCV(KERNELS, Cs=3, scoring=scoring, multi_class=multi_class).fit(X, labels)
    assert tuner.classes_.tolist() == ["a", "b", "c"]
    assert np.isfinite(split_scores(tuner)).all()
    assert tuner.best_score_ > 0.65


def test_folds_without_a_fit_or_a_score_stay_out():
    order = np.argsort(y, kind="stable")
    folds = [(order[:30], order[30:]), (order[5:], order[:5]), (order[::2], order[1::2])]
    with pytest.warns(UserWarning, match="1 of 3 folds are left out"):
        tuner = MKLClassifierCV(KERNELS, Cs=2, cv=folds, scoring="roc_auc").fit(X, y)
    assert np.isnan(split_scores(tuner)[0]).all()
    assert_array_equal(tuner.cv_results_["mean_test_score"], split_scores(tuner)[1])
    with pytest.raises(ValueError, match="AUC needs two classes"):
        tuner.set_params(cv=LeaveOneOut()).fit(X[:8], y[:8])
    assert tuner.n_splits_ == 2


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
@pytest.mark.parametrize("tuner", [MKLRegressorCV, MKLRidgeCV])
def test_the_defaults_suit_sorted_targets_on_any_scale(tuner, unit):
    order = np.argsort(TARGETS)
    assert tuner(KERNELS, penalties="l1").fit(X[order], unit * TARGETS[order]).best_score_ > 0.75


def test_the_default_grid_follows_the_size_of_the_kernel():
    def search(factor, normalize):
        stack = factor * stack_kernels([Gaussian(0.2)(X)] * 4)
        return MKLClassifierCV("precomputed", Cs=3, normalize=normalize).fit(stack, y)

    plain = search(1, "mean_diagonal")
    assert [p["penalty"] for p in plain.cv_results_["params"][:5]] == [
        L1(),
        Lp(4 / 3),
        Lp(2),
        Lp(4),
        Uniform(),
    ]
    # On copies of one kernel, every penalty then poses the same problem.
    means = plain.cv_results_["mean_test_score"].reshape(3, 5)
    assert_allclose(means, means[:, :1].repeat(5, axis=1), atol=0.02)
    assert_allclose(search(1e6, None).C_, plain.C_ / 1e6)
    assert_allclose(
        search(1, "unit_trace").cv_results_["param_C"], 60 * plain.cv_results_["param_C"]
    )


def test_fits_that_stop_short_get_one_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        MKLClassifierCV(KERNELS, **QUICK, max_iter=1).fit(X, y)
    assert ["on the folds" in str(warning.message) for warning in caught] == [True, False]


def test_smo_gives_back_its_memory_between_candidates():
    tuner = MKLClassifierCV(KERNELS, Cs=np.full(30, 0.5), penalties="l2", cv=2, solver="smo")
    assert tuner.set_params(memory_limit=1e5).fit(X, y).duality_gap_ <= tuner.tol


def test_a_tuner_saves_and_has_bounds():
    tuner = MKLClassifierCV(KERNELS, **QUICK).fit(X, y)
    saved = pickle.dumps(tuner)
    assert b"tuning" not in saved
    loaded = pickle.loads(saved)
    assert_array_equal(loaded.kernel_weights_, tuner.best_estimator_.kernel_weights_)
    assert str(loaded.comparison_) == str(tuner.comparison_)
    assert loaded.bounds(X, y, inputs="fixed").best.valid


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 0}, "Cs must be an integer"),
        ({"Cs": 2.5}, "or a list of them"),
        ({"Cs": []}, "or a list of them"),
        ({"Cs": [1, -1]}, "Each of Cs"),
        ({"penalties": []}, "penalties is empty"),
        ({"penalties": ["l1", "l3"]}, "penalty must be one of"),
        ({"penalties": [VSKL(1, [0, 1])]}, "groups has 2 labels"),
        ({"solver": "level"}, "cannot fit"),
        ({"cv": 1}, "cv must be"),
        ({"cv": [([0, 99], [1])]}, "row numbers below 60"),
        ({"cv": []}, "None of the 0 folds"),
        ({"cv": GroupKFold()}, "groups"),
        ({"scoring": ["accuracy"]}, "one scikit-learn scorer"),
        ({"scoring": "neg_log_loss"}, "needs probabilities"),
        ({"scoring": "acuracy"}, "scoring"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"tol": -1}, "tol must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(options, message):
    tuner = MKLClassifierCV([never], **options)
    with pytest.raises(ValueError, match=message):
        tuner.fit(X, y)
    assert not [name for name in vars(tuner) if name.endswith("_")]


@pytest.mark.parametrize("labels", [y, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "make",
    [
        MKLClassifier,
        partial(MKLClassifier, multi_class="crammer_singer"),
        partial(MKLClassifierCV, **QUICK),
        partial(LPBoostMKLClassifier, nu=0.5),
        lambda kernels: LPBoostClassifier(nu=0.6),
    ],
)
@pytest.mark.filterwarnings("ignore:.*only seems to number the rows")
def test_calibration_around_every_classifier(make, labels):
    table = np.column_stack([X, np.arange(60)])
    on_features = [Gaussian(0.2, columns=[0, 1, 2]), Gaussian(0.1, columns=[3, 4])]
    ready = [Precomputed(kernel(X), columns=5) for kernel in on_features]
    expected, found = (
        CalibratedClassifierCV(make(kernels), cv=3).fit(table, labels).predict_proba(table)
        for kernels in (on_features, ready)
    )
    assert_allclose(found, expected, atol=0.01)
    assert np.mean(found.argmax(axis=1) == labels) > 0.7


def test_targets_in_two_clusters_keep_each_candidates_intercept():
    rows = np.column_stack([np.tile([-1, 1], 50), np.random.RandomState(0).randn(100)])
    targets, Cs = 5 * rows[:, 0] + 0.1 * np.sin(np.arange(100)), [0.1, 0.3, 1, 10]
    ours = MKLRegressorCV([Gaussian()], Cs=Cs, penalties="l1", cv=5).fit(rows, targets)
    theirs = GridSearchCV(MKLRegressor([Gaussian()]), {"C": Cs}).fit(rows, targets)
    assert_allclose(split_scores(ours), split_scores(theirs), atol=0.01)


def test_a_class_without_weight_still_counts_in_the_score():
    ours = MKLClassifierCV(KERNELS, Cs=[1], penalties="l1", cv=3, class_weight={0: 0})
    expected = cross_val_score(MKLClassifier(KERNELS, class_weight={0: 0}), X, THREE, cv=3)
    assert_allclose(split_scores(ours.fit(X, THREE))[:, 0], expected)


def test_the_default_epsilon_comes_from_the_training_rows():
    targets, split = TARGETS * np.where(np.arange(60) < 20, 0.1, 100), [(range(20), range(20, 60))]
    tuner = MKLRegressorCV(KERNELS, Cs=[1], cv=split, scoring=lambda model, X, y: model.epsilon_)
    on_fold, on_all = (MKLRegressor(KERNELS).fit(X[:n], targets[:n]).epsilon_ for n in (20, 60))
    assert tuner.fit(X, targets).best_score_ == on_fold < on_all / 100
    assert tuner.epsilon_ == on_all


def test_a_scorer_may_fail_for_some_candidates_and_gets_pandas_targets():
    def picky(model, X, y):
        if model.alpha < 1:
            raise ValueError("too small")
        return -(y - model.predict(X)).abs().mean()

    tuner = MKLRidgeCV(KERNELS, alphas=[0.1, 3], penalties="l1", scoring=picky)
    with pytest.warns(UserWarning, match="failed on 10 of the 20.*too small"):
        assert tuner.fit(X, pd.Series(TARGETS, index=np.arange(60)[::-1])).alpha_ == 3
    with pytest.raises(ValueError, match="too small"):
        tuner.set_params(alphas=[0.1]).fit(X, TARGETS)


def test_the_average_is_fitted_under_a_solver_that_cannot_take_it():
    tuner = MKLClassifierCV(KERNELS, Cs=[1], penalties="uniform", solver="newton").fit(X, y)
    assert_allclose(tuner.kernel_weights_, 1 / 3)
