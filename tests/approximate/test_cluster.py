"""Approximate inference on a cluster of two processes, against the same fit in this one."""

import copy
import os
import pickle
import signal
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from mklearn import BayesianMKLRegressor, MKLRidge
from mklearn.batches.on_cluster import OnCluster
from mklearn.gp.approximate import fit, pool
from mklearn.gp.approximate.sizes import LEAST_BATCH
from mklearn.kernels import Linear

from .problems import NEW, NEW_Y, classifier, regressor, shops, waves

REASON = "The extra 'dask' is not installed"
distributed, da, dd = (
    pytest.importorskip(name, reason=REASON)
    for name in ("distributed", "dask.array", "dask.dataframe")
)
# Dask leaves sockets to the garbage collector.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ResourceWarning")]

X, y = waves(3000)


def kill_a_worker(client):
    address, pid = min(client.run(os.getpid).items())
    os.kill(pid, 9)
    return address


def test_arrays_give_the_model_of_one_process_and_only_the_pool_comes_here(client, monkeypatch):
    monkeypatch.setattr(pool, "POOL", 700)
    fetched, fetch = [], OnCluster.fetch
    monkeypatch.setattr(OnCluster, "fetch", lambda own: fetched.append(len(own)) or fetch(own))
    given = da.from_array(X, chunks=((5, 0, 1800, 1195), 3)), da.from_array(y, chunks=700)
    model, local = regressor(backend="dask").fit(*given), regressor().fit(X, y)
    assert isinstance(model._model.shards, OnCluster)
    assert isinstance(model.loo_predictions_, da.Array)
    assert np.array_equal(model.loo_predictions_.compute(), local.loo_predictions_)
    assert np.array_equal(model.feature_relevances_, local.feature_relevances_)
    assert np.array_equal(model.predict(NEW), local.predict(NEW))

    new, fetched[:] = da.from_array(NEW, chunks=((900, 0, 1100), 4)), []
    for own in (model, local):
        mean, spread = own.predict(new, return_std=True)
        assert isinstance(mean, da.Array)
        assert np.allclose([mean.compute(), spread.compute()], local.predict(NEW, return_std=True))
    assert not fetched
    assert model.score(new, da.from_array(NEW_Y)) == pytest.approx(local.score(NEW, NEW_Y))

    saved, twin = pickle.dumps(model), copy.deepcopy(model)
    client.close()
    assert np.array_equal(pickle.loads(saved).predict(NEW), local.predict(NEW))
    assert np.array_equal(pickle.loads(saved).loo_predictions_, local.loo_predictions_)
    with pytest.raises(RuntimeError, match="client has been closed"):
        twin.predict(NEW)


def test_a_raw_dataframe_with_copies_covariates_and_missing_cells(client):
    table, targets, _ = shops(1500)
    table.iloc[::11, 1], table["sex"] = np.nan, table["sex"].astype("category")
    table["label"] = np.array(["low", "middle", "high"])[np.digitize(targets, [0, 2])]
    table = table.iloc[np.tile(np.arange(1500), 2)].reset_index(drop=True)
    frame, columns = dd.from_pandas(table, npartitions=4), list(table)[:-1]
    model = classifier(backend="dask", covariates=["sex"]).fit(frame[columns], frame["label"])
    local = classifier(covariates=["sex"]).fit(table[columns], table["label"])
    assert np.allclose(model.predict_proba(frame).compute(), local.predict_proba(table))
    some = table[table["a"] > 1.99]  # Some partitions are then empty.
    assert np.array_equal(model.predict(frame[frame["a"] > 1.99]).compute(), local.predict(some))
    parts = model.kernel_contributions(frame.partitions[0]).compute()
    assert np.allclose(parts, local.kernel_contributions(table[: len(parts)]))


@pytest.mark.filterwarnings("ignore:y is far from")
@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("kind", ["typo", "skew", "counts", "ranks", "labels"])
def test_every_kind_of_target_gives_the_model_of_one_process(client, monkeypatch, kind, has_groups):
    monkeypatch.setattr(pool, "POOL", 700)
    table, random = pd.DataFrame(X, columns=list("abcd")), np.random.RandomState(0)
    table["group"] = [f"s{k}" for k in np.arange(3000) % 500]
    score = y + 0.5 * random.randn(500)[np.arange(3000) % 500]
    table["typo"], table["skew"] = np.where(table.index == 77, 9999, score), np.exp(score / 2)
    table["counts"], table["p"], table["q"] = random.poisson(table["skew"]), score > 0, X[:, 0] > 1
    table["ranks"] = pd.cut(score, [-9, -1, 1, 9], labels=["low", "middle", "high"])
    make = classifier if kind in ("ranks", "labels") else regressor
    options = {"likelihood": "negative_binomial" if kind == "counts" else "auto"}
    frame, target = dd.from_pandas(table, npartitions=4), ["p", "q"] if kind == "labels" else kind
    model, local = (
        make(backend=backend, **options).fit(
            own[list("abcd")], own[target], groups=own["group"] if has_groups else None
        )
        for backend, own in (("dask", frame), (None, table))
    )
    assert model.likelihood_ == local.likelihood_
    assert model.loo_score_ == pytest.approx(local.loo_score_)
    assert np.array_equal(model.predict(frame).compute().shape, local.predict(table).shape)
    if make is classifier:
        assert np.allclose(model.predict_proba(frame).compute(), local.predict_proba(table))
        assert np.allclose(model.loo_probabilities_.compute(), local.loo_probabilities_)
    else:
        found = model.predict_quantiles(frame, [0.1, 0.9]).compute()
        assert np.allclose(found, local.predict_quantiles(table, [0.1, 0.9]))
        assert model.outliers_.tolist() == [77] * (kind == "typo")


def test_columns_of_one_parquet_table_stay_paired(client, tmp_path):
    table = pd.DataFrame(X[:, :2], columns=["a", "chunks"]).assign(
        key=np.arange(3000) % 97, y=X[:, 0]
    )
    for k in range(8):
        table[k::8].to_parquet(tmp_path / f"{k}.parquet")
    whole = dd.read_parquet(tmp_path)
    shuffled, model = whole.set_index("key"), BayesianMKLRegressor([Linear()], backend="dask")
    model.fit(shuffled.drop(columns="y"), shuffled["y"])
    assert model.score(table, table["y"]) > 0.999
    assert model.score(shuffled.drop(columns="y"), shuffled["y"]) > 0.999
    found = model.predict(whole[whole["a"] > 0]).compute()
    assert np.allclose(np.sort(found), np.sort(X[X[:, 0] > 0, 0]), atol=1e-3)
    with suppress(ValueError):  # Older Dask pairs these, and newer Dask cannot.
        model.fit(shuffled.drop(columns="y"), shuffled["y"].to_dask_array())
    assert model.score(table, table["y"]) > 0.999


def test_row_labels_are_compared_over_all_the_batches(client):
    table, model = pd.DataFrame({"a": X[:, 0]}), BayesianMKLRegressor([Linear()], backend="dask")
    frame, target = dd.from_pandas(table, npartitions=3), table["a"].sample(frac=1, random_state=0)
    for own in (target, dd.from_pandas(target, npartitions=5, sort=False)):
        with pytest.raises(ValueError, match="different row labels"):
            model.fit(frame, own)
    assert model.fit(frame, table["a"].set_axis(table.index + 1)).score(table, X[:, 0]) > 0.999


def test_a_frozen_worker_is_not_waited_for_beyond_max_time(client, monkeypatch):
    monkeypatch.setattr("mklearn.solvers.loop.GRACE", 0.5)
    pid = min(client.run(os.getpid).values())
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(RuntimeError, match="does not answer"):
            regressor(backend="dask", max_time=1).fit(da.from_array(X, chunks=100), y)
        with pytest.warns(ConvergenceWarning, match="max_time"):
            MKLRidge([Linear(), Linear(columns=0)], backend="dask", max_time=1).fit(X[:99], y[:99])
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_lost_worker_costs_only_time(client, monkeypatch):
    def after_a_loss(*arguments, original=fit.fit_experts):
        lost.append(kill_a_worker(client))
        return original(*arguments)

    lost, expected = [], regressor().fit(X, y).predict(NEW)
    monkeypatch.setattr(fit, "fit_experts", after_a_loss)
    model = regressor(backend="dask").fit(da.from_array(X, chunks=1000), y)
    assert lost[0] not in client.nthreads()
    client.wait_for_workers(2, timeout=120)
    holder = client.who_has(client.futures_of(model._model.shards.items[:1]))
    os.kill(client.run(os.getpid)[next(iter(holder.values()))[0]], 9)
    assert np.array_equal(model.predict(NEW), expected)


def test_rows_in_memory_give_a_model_that_needs_no_cluster(client):
    model = regressor(backend="dask").fit(X[:1200], y[:1200])
    client.close()
    assert np.array_equal(model.predict(NEW), regressor().fit(X[:1200], y[:1200]).predict(NEW))


def test_a_small_collection_is_fitted_exactly(client):
    model = BayesianMKLRegressor(backend="dask").fit(da.from_array(X[:80], chunks=30), y[:80])
    expected = BayesianMKLRegressor().fit(X[:80], y[:80]).predict(NEW)
    assert model.inference_ == "exact"
    assert np.allclose(model.predict(da.from_array(NEW, chunks=900)).compute(), expected)


def test_time_runs_out_on_a_cluster(client):
    # A worker that is still importing the package misses heartbeats, and would count as silent.
    regressor(backend="dask").fit(da.from_array(X, chunks=1000), y)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = regressor(backend="dask", max_time=1e-3).fit(da.from_array(X, chunks=1000), y)
    assert np.isfinite(model.predict(NEW)).all()


def test_mistakes_are_named(client, monkeypatch):
    lazy, faulty = da.from_array(X, chunks=1000), y.copy()
    faulty[2050] = np.nan
    with pytest.raises(ValueError, match='Set backend="dask"'):
        regressor().fit(lazy, y)
    with pytest.raises(ValueError, match="3000 and 2999"):
        regressor(backend="dask").fit(lazy, da.from_array(y[1:]))
    with pytest.raises(ValueError, match=r"row 0 is row 2048 of X.*NaN.*row 2 "):
        regressor(backend="dask").fit(lazy, faulty)
    monkeypatch.setattr("mklearn.gp.fit.MOST_EXACT", 100)
    with pytest.raises(ValueError, match="must be in this process"):
        regressor(backend="dask", inference="exact").fit(lazy, y)


def test_a_short_last_batch_may_have_a_different_class_in_each_row(client):
    rows = X[: LEAST_BATCH + 21]
    labels = np.arange(len(rows)) % 21
    lazy, kernels = da.from_array(rows, chunks=500), [Linear()]
    model = classifier(kernels, backend="dask").fit(lazy, labels)
    assert model.classes_.tolist() == list(range(21))
    assert np.array_equal(model.predict(NEW), classifier(kernels).fit(rows, labels).predict(NEW))
    # Identifiers are refused in the first full batch, before a row of each is sent to the client.
    with pytest.raises(ValueError, match=f"{LEAST_BATCH} distinct values in {LEAST_BATCH} rows"):
        classifier(kernels, backend="dask").fit(lazy, np.arange(len(rows)))
