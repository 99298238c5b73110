"""`backend="dask"`, on a cluster of two worker processes on loopback."""

import gc
import os
import pickle
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel

from mklearn import LPBoostMKLClassifier, MKLClassifier, MKLClassifierCV, MKLRidge, OneClassMKL
from mklearn.banks import workers
from mklearn.banks.cluster import share_out
from mklearn.banks.workers import Residents
from mklearn.kernels import Gaussian, Linear, per_feature
from mklearn.penalties import L1
from tests import truth
from tests.samples import classification, mixed_kernels

dask = pytest.importorskip("dask", reason="The extra 'dask' is not installed")
distributed = pytest.importorskip("distributed", reason="The extra 'dask' is not installed")
# Dask leaves sockets to the garbage collector.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ResourceWarning")]

X, y = classification(80, 3)


def test_the_optimum_is_the_conic_one_and_the_model_needs_no_cluster(client):
    model = MKLClassifier(mixed_kernels(), C=3, backend="dask").fit(X, y)
    client.close()
    grams = truth.normalized_grams(model.kernels, X)
    objective = truth.rebuilt_objective(model, grams, y, L1())
    truth.assert_certified(model, objective, truth.conic_optimum(grams, y, L1(), 3.0))
    assert b"distributed" not in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).score(X, y) == model.score(X, y) > 0.7


@pytest.mark.parametrize(
    "model",
    [
        MKLClassifier(
            [lambda X, Y: X @ Y.T, Gaussian() * Linear(columns=[4]), Gaussian()], normalize="cosine"
        ),
        MKLClassifier(penalty="l2", normalize="variance"),
        MKLRidge(mixed_kernels(), memory_limit=2e4),
        OneClassMKL(),
        LPBoostMKLClassifier(mixed_kernels()),
        MKLClassifier("precomputed"),
        MKLClassifierCV(mixed_kernels(), Cs=[1], penalties="l1", cv=2, n_jobs=2),
    ],
    ids=["callables", "l2", "ridge", "one_class", "lpboost", "precomputed", "tuner"],
)
def test_it_gives_the_model_of_one_machine(client, model):
    data = [laplacian_kernel(X), X @ X.T] if model.kernels == "precomputed" else X
    alone = clone(model).set_params(n_jobs=None).fit(data, y)
    spread = clone(model).set_params(backend="dask").fit(data, y)
    assert spread.objective_ == pytest.approx(alone.objective_, rel=2e-4)
    assert_allclose(spread.kernel_scales_, alone.kernel_scales_, rtol=1e-9)


def test_only_vectors_travel_and_only_kernels_in_use_are_built_here(client, monkeypatch):
    here, called, sizes, ask = os.getpid(), set(), [], Residents.ask

    def kernel(j):
        def gaussian(X, Y):
            if os.getpid() == here:
                called.add(j)
            return np.exp(-np.square(X[:, j, None] - Y[:, j]))

        return gaussian

    def measured(self, method, arguments):
        answers = ask(self, method, arguments)
        if method != "describe":
            sizes.append(len(pickle.dumps((arguments, answers))))
        return answers

    monkeypatch.setattr(Residents, "ask", measured)
    wide = np.random.RandomState(0).randn(300, 90)
    model = MKLClassifier([kernel(j) for j in range(90)], C=0.03, backend="dask")
    model.fit(wide, np.abs(wide[:, 0]) > 0.7)
    assert 0 in called
    assert len(called) <= 45
    assert max(sizes) < 8 * 300**2 / 4

    gc.collect()
    deadline = time.monotonic() + 60
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


@pytest.mark.parametrize("when", ["between_rounds", "while_building"])
def test_a_lost_worker_costs_only_time(client, monkeypatch, tmp_path, when):
    here, flag, asked, ask = os.getpid(), tmp_path / "lost", [], Residents.ask

    def linear(X, Y):
        if when == "while_building" and os.getpid() != here and not flag.exists():
            flag.touch()
            os._exit(1)
        return X @ Y.T

    def faulty(self, method, arguments):
        asked.append(method)
        if when == "between_rounds" and len(asked) == 5:
            flag.touch()
            victim = sorted(client.nthreads())[0]
            os.kill(client.run(os.getpid)[victim], 9)
        return ask(self, method, arguments)

    model = MKLClassifier([*mixed_kernels(), linear], C=3)
    expected = model.fit(X, y).objective_
    monkeypatch.setattr(Residents, "ask", faulty)
    assert model.set_params(backend="dask").fit(X, y).objective_ == pytest.approx(
        expected, rel=1e-4
    )
    assert flag.exists()


def test_a_kernel_s_own_error_comes_back_as_it_is(client):
    model = MKLClassifier([Linear(), lambda X, Y: np.nan * X @ Y.T], backend="dask")
    with pytest.raises(ValueError, match="NaN or infinite"):
        model.fit(X, y)
    assert not hasattr(model, "classes_")
    with pytest.warns(match='"<lambda> on all" is not positive semidefinite'):
        model.set_params(kernels=[Linear(), lambda X, Y: -X @ Y.T], tol=1e9).fit(X, y)


def test_a_fit_inside_a_task_is_refused(client):
    with pytest.raises(ValueError, match="inside a Dask task"):
        client.submit(MKLClassifier(backend="dask").fit, X, y).result()


def test_no_client_is_a_clear_error(monkeypatch):
    with pytest.raises(ValueError, match=r"needs a running.*Client\(\)"):
        MKLClassifier(backend="dask").fit(X, y)
    with pytest.raises(ValueError, match="backend must be one of None, 'dask'"):
        MKLClassifier(backend="spark").fit(X, y)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match='extra "dask"'):
        MKLClassifier(backend="dask").fit(X, y)


@pytest.mark.parametrize("n_workers", [1, 2, 5, 9, 100])
def test_every_worker_gets_a_share(n_workers):
    kernels = per_feature([Gaussian(1), Gaussian(2), Gaussian(3)], 5)
    shares = share_out(kernels, n_workers)
    assert len(shares) == min(n_workers, 15)
    assert sorted(np.concatenate(shares)) == list(range(15))
    assert 0 < min(map(len, shares)) >= max(map(len, shares)) - 3


@pytest.mark.parametrize("when", ["before", "between_rounds"])
@pytest.mark.parametrize("max_time", [None, 1])
def test_a_worker_that_pauses_ends_the_fit_and_is_named(client, monkeypatch, when, max_time):
    def set_status(dask_worker, name):
        from distributed.core import Status

        dask_worker.memory_manager.memory_pause_fraction = False  # Or it would resume by itself.
        dask_worker.status = Status[name]

    def pause():
        client.run(set_status, name="paused")
        while len(workers._paused(client, list(client.nthreads()))) < len(client.nthreads()):
            time.sleep(0.02)

    asked, ask = [], Residents.ask

    def pausing(self, method, arguments):
        asked.append(method)
        if len(asked) == 2:
            pause()
        return ask(self, method, arguments)

    monkeypatch.setattr("mklearn.solvers.loop.GRACE", 0.5)
    monkeypatch.setattr(workers, "LONGEST_PAUSE", 1e9 if max_time else 0.3)
    model = MKLClassifier(mixed_kernels(), backend="dask")
    model.fit(X, y)  # The workers have now imported everything.
    monkeypatch.setattr(Residents, "ask", pausing)
    try:
        if when == "before":
            pause()
        with pytest.raises(RuntimeError, match="paused for lack of memory"):
            model.set_params(max_time=max_time).fit(X, y)
    finally:
        client.run(set_status, name="running")
