import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import LPBoostClassifier, Stump
from tests import truth
from tests.checks import WEIGHT_CHECKS
from tests.samples import classification

X, y = classification()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:With nu=")
@parametrize_with_checks(
    [LPBoostClassifier(), LPBoostClassifier(DecisionTreeClassifier(max_depth=2))],
    expected_failed_checks=lambda _: dict.fromkeys(
        WEIGHT_CHECKS, "several votes share the optimum"
    ),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:With nu=", "ignore:Solution may be inaccurate")
@given(
    seed=st.integers(0, 10**4),
    n_classes=st.integers(2, 4),
    nu=st.sampled_from([0.02, 0.2, 0.6, 1]),
    decimals=st.integers(0, 2),
    stabilize=st.booleans(),
)
def test_stumps_reach_the_whole_linear_programme(seed, n_classes, nu, decimals, stabilize):
    X, y = classification(25, n_classes, seed)
    X, weights = X.round(decimals), np.random.RandomState(seed).uniform(0.2, 3, 25)
    model = LPBoostClassifier(nu=nu, stabilize=stabilize).fit(X, y, weights)
    objective = truth.soft_margin(model.decision_function(X), y, nu, weights)
    optimum = truth.voting_optimum(truth.all_stumps(X), y, nu, weights)
    assert model.objective_ == pytest.approx(objective, abs=1e-12)
    assert objective == pytest.approx(optimum, abs=2e-6)
    assert model.duality_gap_ <= 1e-6 or objective == 0


def test_a_stump_counts_its_threshold_as_below_and_may_be_constant():
    rows = [[9.0, 0.2], [9.0, 0.5], [9.0, 0.8]]
    assert_array_equal(Stump(1, 0.5, -1).predict(rows), [1, 1, -1])
    assert_array_equal(Stump(0, -np.inf, -1).predict(rows), [-1, -1, -1])


def test_an_integer_weight_repeats_a_row(rng):
    weights = rng.randint(0, 4, len(y))
    weighted = LPBoostClassifier().fit(X, y, weights)
    repeated = LPBoostClassifier().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.objective_ == pytest.approx(repeated.objective_)
    assert pytest.approx(1 / (repeated.nu_ * weights.sum() * repeated.objective_)) == weighted.C_


@pytest.mark.parametrize(
    "learner", [DecisionTreeClassifier(max_depth=2), ExtraTreeClassifier(), LogisticRegression()]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_other_learners_get_their_best_weights_and_no_gap(learner, n_classes):
    X, y = classification(80, n_classes)
    model = LPBoostClassifier(learner, nu=0.6, random_state=0).fit(X, y)
    assert np.isnan(model.duality_gap_)
    assert not hasattr(learner, "classes_")
    votes = np.column_stack([member.predict(X) for member in model.estimators_])
    weights = model.estimator_weights_ * (model.estimator_outputs_ == np.c_[: len(truth.signs(y))])
    assert weights.sum() == pytest.approx(1)
    assert_allclose(model.decision_function(X), (votes @ weights.T).squeeze(), atol=1e-12)
    if n_classes == 2:
        assert model.objective_ == pytest.approx(truth.voting_optimum(votes, y, 0.6), abs=1e-6)
    again = pickle.loads(pickle.dumps(model)).fit(X, y)
    assert_array_equal(again.decision_function(X), model.decision_function(X))


def test_trees_solve_what_stumps_cannot():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    y = X[:, 0] ^ X[:, 1]
    with pytest.warns(UserWarning, match="the optimum is 0"):
        assert LPBoostClassifier().fit(X, y).estimators_ == []
    with pytest.warns(UserWarning, match="no positive soft margin"):
        LPBoostClassifier(DecisionTreeClassifier(max_depth=1)).fit(X, y)
    assert LPBoostClassifier(DecisionTreeClassifier(max_depth=2)).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"max_time": 0}])
def test_an_early_stop_warns_and_keeps_a_true_gap(limit, capsys):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = LPBoostClassifier(nu=0.2, verbose=1, **limit).fit(X, y)
    excess = truth.voting_optimum(truth.all_stumps(X), y, 0.2) - model.objective_
    assert 0 < excess <= model.duality_gap_ * (abs(model.objective_) or 1e-300)
    assert capsys.readouterr().out.count("learners") == model.n_iter_


@pytest.mark.parametrize(("noise", "least", "most"), [(0.0, 0.0, 0.1), (1.0, 0.4, 0.7)])
def test_the_default_nu_follows_the_noise(noise, least, most, rng):
    rows = rng.randn(4600, 4)
    signal = np.sign(rows[:, 0]) + rows[:, 1]
    labels = signal + 1.5 * noise * rng.randn(4600) > 0
    model = LPBoostClassifier().fit(rows[:600], labels[:600])
    assert least < model.nu_ < most
    assert model.score(rows[600:], labels[600:]) > np.mean((signal > 0) == labels) - 0.04
    same = LPBoostClassifier(nu=model.nu_).fit(rows[:600], labels[:600])
    assert same.objective_ == pytest.approx(model.objective_)


def test_dataframe_columns_may_come_in_any_order():
    table = pd.DataFrame(X, columns=list("abcde"))
    model = LPBoostClassifier().fit(table, np.array(["no", "yes"])[y])
    assert_array_equal(model.predict(table[list("edcba")]), model.predict(table))


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (KNeighborsClassifier(), "no sample_weight"),
        (LinearRegression(), "must be a scikit-learn classifier"),
        (DecisionTreeClassifier, "must be a scikit-learn classifier"),
        (DecisionTreeClassifier(class_weight={0: 1, 1: 3}), "failed on .* labels -1 and 1"),
        ("stumps", "must be a scikit-learn classifier"),
    ],
)
def test_unfit_learners_are_refused(learner, message):
    model = LPBoostClassifier(learner)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "classes_")
