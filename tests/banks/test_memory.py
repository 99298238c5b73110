"""Fits within a memory limit: the same optimum, and no more memory."""

import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from mklearn import (
    LPBoostMKLClassifier,
    MKLClassifier,
    MKLRegressor,
    MKLRidge,
    MKLRidgeCV,
    OneClassMKL,
    stack_kernels,
)
from mklearn.banks import build
from mklearn.kernels import Gaussian, Linear, per_feature
from mklearn.penalties import L1
from tests import truth
from tests.samples import classification, mixed_kernels, regression

TASKS = {
    "hinge": (MKLClassifier(C=5), 2),
    "one_vs_rest": (MKLClassifier(), 3),
    "crammer_singer": (MKLClassifier(multi_class="crammer_singer"), 3),
    "tube": (MKLRegressor(C=2), None),
    "ridge": (MKLRidge(alpha=0.3), None),
    "one_class": (OneClassMKL(penalty="l1", nu=0.3), 2),
}


def problem(n_classes, n):
    return classification(n, n_classes) if n_classes else regression(n)


def least_limit(model, X, y):
    with pytest.raises(MemoryError, match="memory_limit") as caught:
        clone(model).set_params(memory_limit=1).fit(X, y)
    return int(str(caught.value).split("(")[1].split()[0])


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def no_room(monkeypatch):
    """Leave room for chunks of 16 rows, so that small problems take the paths of large ones."""
    monkeypatch.setattr(build, "LEAST_ROOM", 16 * 16**2)


@pytest.mark.parametrize("task", TASKS)
def test_the_least_limit_reaches_the_conic_optimum(no_room, task):
    model, n_classes = TASKS[task]
    X, y = problem(n_classes, 60)
    model = clone(model).set_params(kernels=mixed_kernels())
    model.set_params(memory_limit=least_limit(model, X, y)).fit(X, y)
    grams = truth.normalized_grams(model.kernels, X)
    costs = None if task in ("ridge", "one_class") else model.C
    objective = truth.rebuilt_objective(model, grams, y, L1(), costs)
    truth.assert_certified(model, objective, truth.conic_optimum(grams, y, L1(), costs, model))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lpboost_within_the_least_limit(no_room, n_classes):
    X, y = classification(60, n_classes)
    model = LPBoostMKLClassifier(mixed_kernels(), nu=0.3)
    model.set_params(memory_limit=least_limit(model, X, y)).fit(X, y)
    optimum = truth.lpboost_optimum(truth.normalized_grams(model.kernels, X), y, 0.3)
    assert model.objective_ == pytest.approx(optimum, rel=2e-4)


def test_the_size_in_the_error_is_the_least_and_comes_before_any_work():
    def never(X, Y):
        raise AssertionError

    X, y = classification(200)
    model = MKLClassifier([never, Gaussian()])
    with pytest.raises(ValueError, match="needs at least"):
        model.set_params(memory_limit=least_limit(model, X, y) - 1).fit(X, y)


def test_the_size_in_the_error_is_enough_for_smo():
    X, y = classification()
    model = MKLClassifier(mixed_kernels(), penalty="l2", solver="smo")
    assert least_limit(model, X, y) > least_limit(clone(model).set_params(solver="auto"), X, y)
    assert model.set_params(memory_limit=least_limit(model, X, y)).fit(X, y).duality_gap_ <= 1e-4


@pytest.mark.filterwarnings("ignore:.*(semidefinite|no certificate)")
def test_ridge_by_iteration_copes_with_an_indefinite_kernel(no_room):
    X, y = regression(150)
    K = np.tanh(0.5 * X @ X.T - 1)
    free = MKLRidge("precomputed", normalize=None, max_iter=2).fit(K, y)
    tight = clone(free).set_params(memory_limit=5e4).fit(K, y)
    assert tight.score(K, y) == pytest.approx(free.score(K, y), abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["hinge", "tube", "ridge", "one_class"])
def test_fitting_and_predicting_stay_within_a_third_of_one_matrix(task):
    model, n_classes = TASKS[task]
    X, y = problem(n_classes, 1700)
    kernels = [Gaussian(0.1), Gaussian(0.4), Gaussian(0.2) * Linear(), *per_feature(Gaussian(), 2)]
    free = clone(model).set_params(kernels=kernels).fit(X, y)
    tight = clone(free).set_params(memory_limit=7e6)
    assert peak_bytes(lambda: tight.fit(X, y).predict(X)) <= 7e6
    assert tight.objective_ == pytest.approx(free.objective_, rel=2e-4)


def test_a_tuner_keeps_to_the_limit():
    X, y = regression(1300)
    tuner = MKLRidgeCV([Gaussian(0.05), Linear()], alphas=[1], penalties="l1", cv=2)
    assert peak_bytes(lambda: tuner.set_params(memory_limit=5e6).fit(X, y)) <= 5e6


def test_a_callable_that_does_not_fit_is_called_on_tiles_and_still_checked():
    shapes = []

    def laplacian(X, Y):
        shapes.append(len(X) * len(Y))
        return laplacian_kernel(X, Y)

    X, y = classification(400)
    tight = MKLClassifier([laplacian, Linear()], memory_limit=5e5).fit(X, y)
    scores = tight.decision_function(X)
    assert max(shapes) <= 128**2
    assert_allclose(
        scores, clone(tight).set_params(memory_limit=None).fit(X, y).decision_function(X), atol=0.05
    )
    with pytest.raises(ValueError, match="not symmetric"):
        tight.set_params(kernels=[lambda X, Y: X[:, :1] + 0 * Y[:, 0]]).fit(X, y)
    with pytest.raises(ValueError, match="NaN or infinite"):
        tight.set_params(kernels=[lambda X, Y: np.nan * X @ Y.T]).fit(X, y)
    with pytest.warns(match="not positive semidefinite"):
        tight.set_params(kernels=[lambda X, Y: 2 * rbf_kernel(X, Y) - 1.2], tol=1e9).fit(X, y)


def mapped_bytes(path):
    """The resident part of this process's maps of a file."""
    entries = Path("/proc/self/smaps").read_text().split(str(path))[1:]
    return sum(1024 * int(entry.split("Rss:")[1].split()[0]) for entry in entries)


@pytest.fixture
def stack_file(tmp_path):
    X, y = classification(600)
    np.save(tmp_path / "K.npy", [rbf_kernel(X, gamma=gamma) for gamma in np.logspace(-2, 0, 12)])
    return tmp_path / "K.npy", y


@pytest.mark.slow
@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux reports resident file pages")
def test_a_memory_map_larger_than_the_limit_is_streamed(stack_file):
    path, y = stack_file
    whole = MKLClassifier("precomputed").fit(stack_kernels(np.load(path)), y)
    stack, model = stack_kernels(np.load(path, mmap_mode="r")), clone(whole)
    assert peak_bytes(lambda: model.set_params(memory_limit=8e6).fit(stack, y)) <= 8e6
    assert mapped_bytes(path) <= 8e6 < stack.nbytes / 4
    assert model.objective_ == pytest.approx(whole.objective_, rel=2e-4)
    assert peak_bytes(lambda: model.predict(stack)) <= 8e6
    assert mapped_bytes(path) <= 8e6


def test_changes_to_a_copy_on_write_map_survive_streaming(stack_file):
    path, y = stack_file
    matrices = np.load(path, mmap_mode="c")
    matrices *= 2
    MKLClassifier("precomputed", memory_limit=1e6).fit(stack_kernels(matrices), y)
    assert (matrices == 2 * np.load(path)).all()
