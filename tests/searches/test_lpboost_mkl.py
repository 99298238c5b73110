import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import LPBoostMKLClassifier, stack_kernels
from mklearn.banks.build import build_bank
from mklearn.kernels import Gaussian, Linear, per_feature
from mklearn.kernels.normalization import Normalization
from mklearn.penalties import L1
from mklearn.solvers.problem import Problem
from mklearn.tasks.soft_margin import SoftMargin
from tests import truth
from tests.checks import WEIGHT_CHECKS
from tests.samples import classification, mixed_kernels

X, y = classification(40)
ROUTES = {
    "auto": {"tol": 1e-5},
    "stabilised": {"solver": "column_generation", "tol": 1e-3},
    "published": {"solver": "column_generation", "stabilize": False, "tol": 2e-2},
}


def rebuild(model, grams):
    """Return the training scores and the norms, from the public attributes and the true kernels."""
    scores, norms = 0, np.zeros(len(grams))
    for j, coef in zip(np.flatnonzero(model.kernel_weights_), model.kernel_coef_, strict=True):
        products = model.kernel_weights_[j] * coef @ grams[j][model.support_]
        scores = scores + products.T
        norms[j] = np.sqrt(model.kernel_weights_[j] * (products[:, model.support_] * coef).sum())
    return scores, norms


def assert_optimal(model, grams, y, optimum, weights=None):
    scores, norms = rebuild(model, grams)
    assert_allclose(model.kernel_weights_, norms, atol=1e-7)
    assert norms.sum() == pytest.approx(1)
    objective = truth.soft_margin(scores, y, model.nu or 0.2, weights)
    assert model.objective_ == pytest.approx(objective, rel=1e-7)
    assert -1e-7 <= optimum - objective <= model.duality_gap_ * abs(objective) + 1e-7
    return scores


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Kernel .* is (not positive semidefinite|nearly constant)")
@pytest.mark.filterwarnings("ignore:The fit stopped with no certificate", "ignore:With nu=")
@parametrize_with_checks(
    [
        LPBoostMKLClassifier(),
        LPBoostMKLClassifier("precomputed", nu=0.5),
        LPBoostMKLClassifier(nu=0.5, solver="column_generation", tol=0.1),
    ],
    expected_failed_checks=lambda estimator: (
        {}
        if estimator.kernels == "precomputed" or estimator.solver != "auto"
        else dict.fromkeys(WEIGHT_CHECKS, "asks for 1e-7, beyond tol")
    ),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("n_classes", "nu"), [(2, 0.1), (2, 0.5), (2, 1), (3, 0.4)])
def test_the_optimum_and_its_gap(route, n_classes, nu):
    X, y = classification(30, n_classes)
    model = LPBoostMKLClassifier(mixed_kernels(), nu=nu, **ROUTES[route]).fit(X, y)
    grams = truth.normalized_grams(mixed_kernels(), X)
    scores = assert_optimal(model, grams, y, truth.lpboost_optimum(grams, y, nu))
    assert model.duality_gap_ <= model.tol
    assert_allclose(model.decision_function(X), scores.squeeze(), atol=1e-10)
    margins, allowed = truth.signs(y) * scores.T, nu * len(y) * min(n_classes - 1, 2)
    assert (
        (margins < model.margin_ - 1e-9).sum() < allowed <= (margins <= model.margin_ + 1e-9).sum()
    )


@pytest.mark.slow
@given(
    seed=st.integers(0, 10**4),
    n_classes=st.integers(2, 4),
    nu=st.sampled_from([0.02, 0.3, 0.8]),
    normalize=st.sampled_from(["cosine", None]),
)
def test_random_weighted_problems_with_repeated_rows(seed, n_classes, nu, normalize):
    X, y = classification(20, n_classes, seed)
    X, y = np.vstack([X, X[:3]]), np.append(y, y[:3])
    weights = np.random.RandomState(seed).uniform(0.2, 3, len(y))
    model = LPBoostMKLClassifier(mixed_kernels(), nu=nu, normalize=normalize).fit(X, y, weights)
    grams = truth.normalized_grams(mixed_kernels(), X, normalize)
    assert_optimal(model, grams, y, truth.lpboost_optimum(grams, y, nu, weights), weights)


@pytest.mark.parametrize("solver", ["auto", "column_generation"])
@pytest.mark.parametrize("max_iter", [1, 3])
def test_an_early_stop_warns_and_keeps_a_true_gap(solver, max_iter):
    model = LPBoostMKLClassifier(mixed_kernels(), solver=solver, max_iter=max_iter, tol=1e-9)
    with pytest.warns(ConvergenceWarning, match=f"duality gap of .*max_iter={max_iter}"):
        model.fit(X, y)
    grams = truth.normalized_grams(mixed_kernels(), X)
    assert_optimal(model, grams, y, truth.lpboost_optimum(grams, y, 0.2))
    assert model.score(X, y) > 0.6


def test_stabilisation_saves_rounds():
    options = {"nu": 0.1, "solver": "column_generation", "tol": 0.02}
    steady = LPBoostMKLClassifier(mixed_kernels(), **options).fit(X, y)
    plain = LPBoostMKLClassifier(mixed_kernels(), stabilize=False, **options).fit(X, y)
    assert 2 * steady.n_iter_ < plain.n_iter_
    assert steady.history_[-1]["svm_solves"] == 0


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_hinge_loss_form_has_the_same_solution(n_classes):
    X, y = classification(30, n_classes)
    model = LPBoostMKLClassifier(mixed_kernels(), nu=0.5, tol=1e-8).fit(X, y)
    Y, scores, total = truth.signs(y), 0, 0
    for K in truth.normalized_grams(mixed_kernels(), X):
        values, vectors = np.linalg.eigh(K)
        w = cp.Variable(Y.shape)
        scores, total = (
            scores + w @ (vectors * np.sqrt(values.clip(0))).T,
            total + cp.norm(w, "fro"),
        )
    margins = Y * model.decision_function(X).T / model.margin_
    loss, own_loss = cp.sum(cp.pos(1 - cp.multiply(Y, scores))), np.maximum(1 - margins, 0).sum()
    for power, C in [(1, model.C_), (2, model.C_ / model.margin_)]:
        optimum = cp.Problem(cp.Minimize(total**power / power + C * loss)).solve(cp.CLARABEL)
        assert model.margin_**-power / power + C * own_loss == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("solver", ["auto", "column_generation"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_optimum_of_zero_warns(solver, n_classes):
    X, y = classification(60, n_classes)
    model = LPBoostMKLClassifier(per_feature(Linear(), 5), nu=0.05, solver=solver)
    with pytest.warns(UserWarning, match="nu=0.05 the optimum is 0.*larger nu"):
        model.fit(X, y)
    assert model.objective_ == model.margin_ == 0
    assert not model.kernel_weights_.any()
    assert not model.decision_function(X).any()
    assert all(
        entry.value >= 1 for entry in model.bounds(X, y, inputs="fixed").values() if entry.valid
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_huge_kernel_without_an_edge_does_not_make_the_optimum_look_zero():
    kernels = [Linear(columns=4), Gaussian(1, columns=[0, 1, 2])]
    model = LPBoostMKLClassifier(kernels, normalize=None).fit(X * [1, 1, 1, 1, 1e6], y)
    alone = LPBoostMKLClassifier(kernels[1:]).fit(X, y)
    assert model.objective_ >= 0.99 * alone.objective_


def test_an_integer_weight_repeats_a_row(rng):
    weights = rng.randint(0, 4, len(y))
    model = LPBoostMKLClassifier(mixed_kernels(), nu=0.4, tol=1e-9)
    weighted = model.fit(X, y, weights).decision_function(X), model.C_
    assert weights[model.support_].all()
    model.fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(model.decision_function(X), weighted[0], atol=1e-4)
    assert pytest.approx(weighted[1]) == model.C_


def test_many_classes_are_not_written_off_as_margin_errors(rng):
    y = np.arange(200) % 25
    centres = 4 * rng.randn(25, 6)
    model = LPBoostMKLClassifier().fit(centres[y] + rng.randn(200, 6), y)
    assert model.score(centres[y] + rng.randn(200, 6), y) > 0.9


def test_a_stack_equals_its_kernels_and_survives_pickling():
    stack = stack_kernels([truth.gram(kernel, X) for kernel in mixed_kernels()])
    direct = LPBoostMKLClassifier(mixed_kernels(), tol=1e-8).fit(X, y)
    ready = pickle.loads(pickle.dumps(LPBoostMKLClassifier("precomputed", tol=1e-8).fit(stack, y)))
    assert_allclose(ready.decision_function(stack), direct.decision_function(X), atol=1e-4)
    assert_array_equal(cross_val_score(ready, stack, y), cross_val_score(direct, X, y))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_curvature_matches_finite_differences(n_classes):
    X, y = classification(30, n_classes)
    kernels = [Gaussian(gamma, columns=[0, 1, 2]) for gamma in (0.2, 0.7, 2.0)]
    bank = build_bank(kernels, X, np.ones(30), Normalization(), None)
    problem = Problem(bank, SoftMargin(truth.signs(y), np.ones(30), 0.5), L1(), accuracy=1e-12)
    weights = np.array([0.5, 0.3, 0.2])
    slopes = [
        problem.solve(weights - step).prices - problem.solve(weights + step).prices
        for step in 1e-5 * np.eye(3)
    ]
    factor = problem.curvature(problem.solve(weights), np.arange(3))
    assert_allclose(factor @ factor.T, np.array(slopes) / 4e-5, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nu": 0}, "nu must be"),
        ({"nu": 1.1}, "nu must be"),
        ({"nu": np.nan}, "nu must be"),
        ({"solver": "level"}, "'auto', 'column_generation'"),
        ({"stabilize": "yes"}, "stabilize must be"),
    ],
)
def test_bad_arguments_leave_no_model(options, message):
    model = LPBoostMKLClassifier(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "classes_")
