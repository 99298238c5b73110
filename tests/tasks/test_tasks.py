"""What every loss promises: the optimum under each penalty and solver, weights, warm starts."""

import pickle
import pickletools
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import MKLClassifier, MKLRegressor, MKLRidge, OneClassMKL, stack_kernels
from mklearn.banks.build import build_bank
from mklearn.kernels import Gaussian, Linear
from mklearn.kernels.normalization import Normalization
from mklearn.penalties import L1, VSKL, Composite, ElasticNet, Lp, PriorBall, Uniform
from mklearn.solvers.problem import Problem
from tests import truth
from tests.catalogue import prepared
from tests.checks import check_model
from tests.estimators.test_classifier import excused_checks
from tests.samples import classification, mixed_kernels, regression
from tests.solvers.test_solvers import GROUPS, PROMISED_GAPS, never

X, TARGETS = regression(36)
TASKS = {
    "svr": (MKLRegressor(), TARGETS),
    "ridge": (MKLRidge(alpha=0.5), TARGETS),
    "two_targets": (MKLRidge(), np.column_stack([TARGETS, np.cos(X[:, 3])])),
    "one_class": (OneClassMKL(nu=0.3), TARGETS),
    "crammer_singer": (MKLClassifier(multi_class="crammer_singer"), classification(36, 4)[1]),
    "hinge": (MKLClassifier(), classification(36, 3)[1]),
}
SIMPLEX = ["level", "silp", "simplemkl", "projected_subgradient", "mirror_descent"]
PENALTIES = {
    L1(): ["smo", *SIMPLEX],
    Lp(1.5): ["smo"],
    Uniform(): ["smo"],
    ElasticNet(0.7): ["smo"],
    PriorBall([0, 0.1, 0.2, 0, 0, 1, 0], 0.5): ["smo", "newton"],
    VSKL(1, GROUPS): SIMPLEX,
    VSKL(2, GROUPS): ["mirror_descent"],
    Composite(0.5, 0.5, GROUPS): [],
}
each_task = pytest.mark.parametrize("task", TASKS)


def make(task, **params):
    model, y = TASKS[task]
    return clone(model).set_params(**{"kernels": mixed_kernels(), "penalty": L1(), **params}), y


def values(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


@cache
def optimum(task, penalty):
    model, y = make(task, penalty="uniform")
    grams = truth.normalized_grams(model.kernels, X)
    return truth.conic_optimum(grams, y, penalty, None, model.fit(X, y))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Kernel .* is not positive semidefinite")
@pytest.mark.filterwarnings("ignore:The fit stopped with no certificate")
@parametrize_with_checks(
    [
        MKLRegressor(),
        MKLRegressor("precomputed"),
        MKLRidge(),
        MKLRidge("precomputed"),
        MKLRidge(penalty=PriorBall()),
        OneClassMKL(),
        MKLClassifier(multi_class="crammer_singer"),
    ],
    expected_failed_checks=excused_checks,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@each_task
@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_every_solver_that_takes_a_penalty_reaches_the_optimum(task, penalty):
    for solver in ["auto", "alternating", "qcqp", *PENALTIES[penalty]]:
        model, y = make(task, penalty=penalty, solver=solver, tol=PROMISED_GAPS.get(solver, 1e-6))
        if (task, solver) != ("crammer_singer", "smo"):
            check_model(model, X, y, optimum(task, penalty))


def test_smo_refuses_crammer_singer_at_once():
    model, y = make("crammer_singer", solver="smo", kernels=[never])
    with pytest.raises(ValueError, match=r"Crammer-Singer loss.*These solvers can: 'auto'"):
        model.fit(X, y)


@each_task
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 0}])
def test_an_early_stop_keeps_a_gap_that_holds(task, limit):
    model, y = make(task, **limit)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    objective = truth.rebuilt_objective(model, truth.normalized_grams(model.kernels, X), y, L1())
    assert model.objective_ == pytest.approx(objective)
    assert objective - optimum(task, L1()) <= model.duality_gap_ * abs(objective)


@each_task
@pytest.mark.parametrize("is_latest", [True, False])
def test_curvature_matches_finite_differences(task, is_latest, rng):
    model, y = make(task)
    _, loss, _, banks = prepared(model, X, y)
    problem = Problem(banks.listed, loss, L1(), accuracy=1e-12)
    weights, kernels = rng.uniform(0.1, 0.3, 7), np.arange(7)
    steps = 1e-6 * np.eye(7)
    slopes = [problem.solve(weights - h).prices - problem.solve(weights + h).prices for h in steps]
    iterate = problem.solve(weights)
    if not is_latest:
        problem.solve(weights[::-1].copy())
    factor = problem.curvature(iterate, kernels)
    hessian = np.array(slopes) / 4e-6
    # Crammer-Singer holds the classes' sums by a stiff spring, not exactly.
    assert_allclose(factor @ factor.T, hessian, atol=2e-3 * np.abs(hessian).max())


@given(st.sampled_from(list(TASKS)), st.integers(0, 999))
def test_an_integer_weight_repeats_a_row(task, seed):
    model, y = make(task, kernels=[Gaussian(), Gaussian(columns=[0, 1])], penalty="l2", tol=1e-9)
    weights = np.random.RandomState(seed).randint(0, 4, len(y))
    weighted = clone(model).fit(X, y, sample_weight=weights)
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights, axis=0))
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-8)
    assert_allclose(weighted.kernel_weights_, repeated.kernel_weights_, atol=1e-3)


@each_task
def test_precomputed_kernels_give_the_same_model(task):
    model, y = make(task, penalty="l2", tol=1e-8)
    new = regression(9, seed=3)[0]
    ready = clone(model).set_params(kernels="precomputed")
    ready.fit(stack_kernels([truth.gram(kernel, X) for kernel in model.kernels]), y)
    stack = stack_kernels([truth.gram(kernel, new, X) for kernel in model.kernels])
    assert_allclose(values(ready, stack), values(model.fit(X, y), new), atol=1e-3)


@each_task
@pytest.mark.parametrize("penalty", ["l1", "l2", VSKL(2)], ids=repr)
def test_identical_rows(task, penalty):
    model, y = make(task, penalty=penalty)
    assert model.fit(np.ones(X.shape), y).duality_gap_ <= model.tol
    assert np.isfinite(values(model, X)).all()


@each_task
def test_a_saved_model_names_public_modules_only(task):
    model, y = make(task, penalty=PriorBall())
    saved = pickle.dumps(model.fit(X, y), protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(saved) if op.name == "GLOBAL"}
    assert {m for m in modules if "mkl" in m} == {"mklearn", "mklearn.kernels", "mklearn.penalties"}
    assert_array_equal(values(pickle.loads(saved), X), values(model, X))


@each_task
@pytest.mark.parametrize("solver", ["auto", "alternating", "level", "simplemkl", "mirror_descent"])
def test_a_warm_start_saves_iterations(task, solver):
    model, y = make(task, solver=solver, warm_start=True, tol=1e-3)
    cold = model.fit(X, y).n_iter_
    assert check_model(model, X, y, optimum(task, L1())).n_iter_ < cold
    assert model.set_params(warm_start=False).fit(X, y).n_iter_ == cold


@pytest.mark.slow
@given(st.sampled_from(list(TASKS)), st.sampled_from(list(PENALTIES)), st.integers(0, 999))
def test_a_warm_start_from_any_other_fit_reaches_the_optimum(task, penalty, seed):
    rng = np.random.RandomState(seed)
    model, y = make(task, warm_start=True)
    rows = rng.randint(0, len(y), rng.randint(20, 60))
    model.fit(X[rows] + rng.randn(len(rows), 5), y[rows], 10.0 ** rng.uniform(-2, 2, len(rows)))
    check_model(model.set_params(penalty=penalty), X, y, optimum(task, penalty))


def test_a_warm_start_of_another_shape_is_ignored():
    model = MKLClassifier(mixed_kernels(), warm_start=True).fit(*classification(n_classes=3))
    for kernels in (mixed_kernels(), [Linear(), Gaussian()]):
        model.set_params(kernels=kernels).fit(*classification())
        assert model.objective_ == clone(model).fit(*classification()).objective_


def test_a_bank_keeps_its_rows_only_for_the_same_combination():
    kernels = [Linear(columns=[0]), Linear(columns=[1])]
    bank, rows = build_bank(kernels, X, np.ones(len(X)), Normalization(), None), np.arange(len(X))
    for weights, ridge in [([1, 0], 0), ([1, 0], 0), ([0, 1], 0), ([0, 1], 2), ([0, 3], 2)]:
        expected = X[:, :2] * weights @ X[:, :2].T + ridge * np.eye(len(X))
        found = bank.combine(np.array(weights, float), ridge).submatrix(rows)
        assert_allclose(found, expected, atol=1e-12)
