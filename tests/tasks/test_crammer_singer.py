import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mklcore.class_sweeps import project_rows
from mklearn import MKLClassifier
from mklearn.kernels import Linear, per_feature
from mklearn.penalties import L1, Lp
from mklearn.tasks import crammer_singer
from mklearn.tasks.crammer_singer import balance_classes
from tests import truth
from tests.checks import check, check_model
from tests.samples import classification, mixed_kernels

X, y = classification(48, 4)
CS = {"multi_class": "crammer_singer"}


def random_rows(seed):
    rng = np.random.RandomState(seed)
    n_classes = rng.randint(2, 7)
    labels = rng.randint(0, n_classes, 12)
    upper = (labels == np.arange(n_classes)[:, None]) * rng.uniform(0.1, 2, 12)
    return rng.randn(n_classes, 12) * 10 ** rng.uniform(-1, 1), upper, labels


@given(st.integers(0, 999))
def test_the_projection_is_the_nearest_feasible_point(seed):
    point, upper, _ = random_rows(seed)
    x = cp.Variable(point.shape)
    least = truth.solve(cp.Minimize(cp.sum_squares(x - point)), [x <= upper, cp.sum(x, 0) == 0])
    found = project_rows(point, upper)
    assert (found <= upper).all()
    assert_allclose(found.sum(axis=0), 0, atol=1e-13)
    assert np.square(found - point).sum() == pytest.approx(least, rel=1e-6)


@given(st.integers(0, 999))
def test_balancing_is_exact_and_moves_no_more_than_it_must(seed):
    point, upper, labels = random_rows(seed)
    coef = project_rows(point, upper)
    balanced = balance_classes(coef, labels)
    assert (balanced <= upper).all()
    assert_allclose(np.append(balanced.sum(axis=0), balanced.sum(axis=1)), 0, atol=1e-13)
    assert np.abs(balanced - coef).sum() <= len(coef) * np.abs(coef.sum(axis=1)).sum() + 1e-12


@pytest.mark.parametrize("newton_steps", [0, np.inf], ids=["newton", "sweeps"])
def test_each_inner_method_is_enough_alone(monkeypatch, newton_steps):
    monkeypatch.setattr(crammer_singer, "NEWTON_STEPS", newton_steps)
    monkeypatch.setattr(crammer_singer, "WORK_PER_CALL", 1e4)
    check(X, y, mixed_kernels(), tol=1e-6, **CS)


@pytest.mark.parametrize("C", [1e-4, 1, 1e4])
@pytest.mark.parametrize(
    "kernels", [mixed_kernels(), per_feature(Linear(), 5)], ids=["mixed", "low"]
)
@pytest.mark.parametrize("penalty", [L1(), Lp(2)], ids=repr)
def test_extreme_costs_with_uneven_classes(C, kernels, penalty):
    check(X, np.where(np.arange(48) == 0, 7, np.minimum(y, 2)), kernels, penalty, C, **CS)


def test_groups_of_classes_that_never_meet():
    far = X + 100 * (y[:, None] > 1)
    kernels = [kernel for kernel in mixed_kernels() if "Gaussian" in repr(kernel)]
    check_model(MKLClassifier(kernels, C=100, penalty=L1(), **CS), far, y)


def test_class_weights_multiply_the_cost():
    model = MKLClassifier(mixed_kernels(), class_weight={0: 5}, **CS).fit(X, y)
    grams, costs = truth.normalized_grams(model.kernels, X), np.where(y == 0, 5.0, 1.0)
    objective = truth.rebuilt_objective(model, grams, y, L1(), costs)
    truth.assert_certified(model, objective, truth.conic_optimum(grams, y, L1(), costs, model))


def test_two_classes_have_the_usual_model():
    scores = [MKLClassifier(**options).fit(X, y > 1).decision_function(X) for options in ({}, CS)]
    assert_array_equal(*scores)


def test_only_the_holdout_bound_is_valid():
    report = (
        MKLClassifier(**CS).fit(X, y).bounds(X, y, 0.05, *classification(50, 4, 1), inputs="fixed")
    )
    assert [name for name in report if report[name].valid] == ["holdout"]
    assert "crammer_singer" in report["pac_bayes"].reason
