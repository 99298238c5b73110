"""MKLClustering on planted clusters, in every form of input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as agreement
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import MKLClustering, stack_kernels
from mklearn.kernels import Gaussian, Linear, Precomputed, per_view

VIEWS = {"rna": slice(0, 10), "protein": slice(10, 20), "noise": slice(20, 22)}


def subtypes(n_rows=180, seed=0):
    """Three subtypes of unequal size, which two views show."""
    random = np.random.RandomState(seed)
    y = random.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    X = random.randn(n_rows, 22)
    X[:, :20] += 2.5 * (np.arange(20) % 3 == y[:, None])
    return X, y


X, Y = subtypes()
NEW, Y_NEW = subtypes(150, 1)


@parametrize_with_checks([MKLClustering(3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_finds_the_subtypes_and_the_view_of_noise_and_places_new_rows():
    before, model = X.copy(), MKLClustering(3, views=VIEWS).fit(X)
    assert_array_equal(X, before)
    assert_array_equal(model.labels_, Y)  # They are numbered from the largest.
    assert_array_equal(model.predict(NEW), Y_NEW)
    assert model.view_weights_["noise"] < 0.03
    assert sum(model.view_weights_.values()) == pytest.approx(1)
    assert_allclose(model.transform(X), model.embedding_, atol=1e-7)
    assert_allclose(np.linalg.norm(model.embedding_, axis=1), 1)
    assert_allclose(model.transform(NEW[:1]), model.transform(NEW)[:1])
    assert f"have {', '.join(map(str, np.bincount(Y)))} rows" in str(model.summary())
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.transform(NEW), model.transform(NEW))
    assert_array_equal(loaded.labels_, model.labels_)


def test_clusters_need_not_be_convex():
    rows, y = make_circles(300, noise=0.04, factor=0.4, random_state=0)
    assert agreement(y, MKLClustering(2).fit_predict(rows)) == 1


def test_views_that_do_not_agree_count_alike(rng):
    halves = rng.randint(0, 2, (300, 3))
    rows = np.repeat(6 * halves, 4, axis=1) + rng.randn(300, 12)
    model = MKLClustering(8, views={k: slice(4 * k, 4 * k + 4) for k in range(3)}).fit(rows)
    assert min(model.view_weights_.values()) > 0.2
    assert agreement(halves @ [1, 2, 4], model.labels_) == 1


@pytest.mark.parametrize("width", [1, 2, 50])
def test_one_view_with_clusters_outweighs_one_of_unrelated_columns(width):
    rows = np.hstack([X[:, :20], np.random.RandomState(7).rand(180, width)])
    model = MKLClustering(3, views={"omics": slice(0, 20)}).fit(rows)
    assert model.view_weights_["omics"] > 0.9
    assert agreement(Y, model.labels_) == 1


def test_a_view_whose_clusters_no_other_shares_gets_no_weight(rng):
    rows = np.hstack([X[:, :20], NEW[rng.randint(150, size=180), :20]])
    model = MKLClustering(3, views=VIEWS | {"noise": slice(20, 40)}).fit(rows)
    assert model.view_weights_["noise"] < 0.03
    assert agreement(Y, model.labels_) == 1


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(1, 6))
def test_neither_the_order_of_the_rows_nor_threads_matter(seed, n_clusters):
    random = np.random.RandomState(seed)
    rows, order = random.randn(140, 3), random.permutation(140)
    labels = MKLClustering(n_clusters).fit_predict(rows)
    assert_array_equal(MKLClustering(n_clusters, n_jobs=2).fit_predict(rows[order]), labels[order])
    assert len(set(labels)) == n_clusters


@pytest.mark.parametrize(
    "options",
    [{"views": VIEWS}, {"kernels": per_view(Gaussian(multiplier=0.1), VIEWS), "missing": "ignore"}],
    ids=["default", "given"],
)
def test_rows_that_lack_a_view_do_not_form_a_cluster(options):
    gappy, new = X.copy(), NEW.copy()
    gappy[:60, :10] = gappy[60:100, 10:20] = new[:, :10] = np.nan
    model = MKLClustering(3, **options).fit(gappy)
    assert agreement(Y, model.labels_) > 0.93
    assert agreement(Y_NEW, model.predict(new)) > 0.93
    assert agreement(Y_NEW, MKLClustering(3, **options).fit(X).predict(new)) > 0.93
    assert model.view_missing_rows_ == {"rna": 60, "protein": 40, "noise": 0}


@pytest.mark.parametrize("columns", [np.r_[1:10], np.r_[:5, 10:15], np.r_[:2, 10:12]])
@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_rows_that_lack_the_same_cells_do_not_form_a_cluster(columns, form):
    gappy = X.copy()
    gappy[:80, columns] = np.nan
    model = MKLClustering(3, views=VIEWS).fit(form(gappy))
    assert agreement(Y, model.labels_) > 0.95
    assert_array_equal(model.predict(form(gappy)), model.labels_)


def test_views_that_share_a_column_do_not_agree_by_it(rng):
    rows = np.column_stack([X, rng.randint(2, size=180)])
    model = MKLClustering(3, views=VIEWS | {"noise": [20, 22], "body": [21, 22]}).fit(rows)
    assert agreement(Y, model.labels_) == 1


def test_a_row_without_any_view_has_no_cluster():
    gappy = X.copy()
    gappy[5] = np.nan
    with pytest.warns(UserWarning, match="-1 for row 5"):
        model = MKLClustering(3, views=VIEWS).fit(gappy)
    assert_array_equal(model.labels_, np.where(np.arange(180) == 5, -1, Y))
    assert_array_equal(model.predict(gappy[4:6]), [Y[4], -1])


def test_rows_that_have_only_an_irrelevant_view_have_no_cluster_and_spoil_none():
    gappy = X.copy()
    gappy[:30, :20] = np.nan
    with pytest.warns(UserWarning, match="-1 for"):
        model = MKLClustering(3, views=VIEWS).fit(gappy)
    assert (model.labels_[:30] == -1).all()
    assert agreement(Y[30:], model.labels_[30:]) == 1
    assert "30 more lack" in str(model.summary())


def test_rows_that_have_only_a_weak_view_do_not_form_a_cluster():
    gappy = X.copy()
    gappy[:, 20] += 1.2 * Y
    gappy[:30, :20] = np.nan
    model = MKLClustering(3, views=VIEWS).fit(gappy)
    assert model.labels_.min() == 0
    assert agreement(Y[30:], model.labels_[30:]) == 1


@pytest.mark.parametrize("count", [2, 3, 6])
def test_as_many_clusters_as_distinct_rows(count):
    labels = MKLClustering(count).fit_predict(np.repeat(X[:count], 50, axis=0))
    assert list(np.bincount(labels)) == [50] * count


def test_ready_matrices_give_the_same_as_their_kernels():
    kernels, rows = per_view(Gaussian(0.05), VIEWS), np.vstack([X, NEW])
    rows[::4, :10] = np.nan
    has = ~np.isnan(rows[:, [0, 10, 20]]).T
    grams = [np.outer(on, on) * k(np.nan_to_num(rows)) for k, on in zip(kernels, has, strict=True)]
    model = MKLClustering(3, kernels, missing="ignore").fit(rows[:180])
    stack, numbers = stack_kernels(grams), np.arange(330)[:, None]
    ready = MKLClustering(3, "precomputed").fit(stack[:180, :180])
    wrapped = MKLClustering(3, list(map(Precomputed, grams))).fit(numbers[:180])
    expected = model.transform(rows[180:]) @ model.embedding_.T
    for other, new in ((ready, stack[180:, :180]), (wrapped, numbers[180:])):
        assert_allclose(other.kernel_weights_, model.kernel_weights_)
        assert_allclose(other.transform(new) @ other.embedding_.T, expected, atol=1e-5)
        assert_array_equal(pickle.loads(pickle.dumps(other)).predict(new), other.predict(new))


def test_a_raw_table_of_categories_prose_and_an_identifier(rng):
    words = np.array(["pain fever cough", "rash itch swelling", "dizzy tired pale"])[Y]
    table = pd.DataFrame({"id": np.arange(180), "age": 50 + 12 * Y + 4 * rng.randn(180)})
    table["ward"] = np.where(rng.rand(180) < 0.9, np.array(list("abc"))[Y], None)
    table["note"] = [f"The patient has {' and '.join(rng.choice(w.split(), 4))}" for w in words]
    with pytest.warns(UserWarning, match="id"):
        model = MKLClustering(3).fit(table)
    assert agreement(Y, model.labels_) > 0.95
    assert_array_equal(model.predict(table[table.columns[::-1]]), model.labels_)


def test_sparse_rows_and_a_linear_kernel():
    counts = np.random.RandomState(0).poisson(3.0 * (np.arange(30) % 3 == Y[:, None]) + 0.1)
    for kernels in (None, [Linear()]):
        assert agreement(Y, MKLClustering(3, kernels).fit_predict(csr_matrix(counts))) == 1


def test_many_copies_of_few_rows_do_not_split_the_graph(rng):
    y = rng.randint(0, 2, 3000)
    answers = 1.0 * (rng.rand(3000, 7) < np.where(y, 0.85, 0.15)[:, None])
    model = MKLClustering(2).fit(answers)
    assert agreement(y, model.labels_) > 0.85
    assert len(model.support_) == len(np.unique(answers, axis=0))


def test_a_few_outliers_do_not_take_a_cluster():
    rows = np.vstack([X, 9 + 0.1 * NEW[:3]])
    assert agreement(Y, MKLClustering(3, views=VIEWS).fit_predict(rows)[:180]) == 1


def test_under_limits_the_graph_is_of_a_sample_and_the_others_are_placed(monkeypatch):
    rows, y = subtypes(900)
    small = MKLClustering(3, views=VIEWS, memory_limit=2e6).fit(rows)
    monkeypatch.setattr("mklearn.solvers.loop.GRACE", 0.0)
    with pytest.warns(ConvergenceWarning, match="300 of"):
        hurried = MKLClustering(3, views=VIEWS, max_time=0).fit(rows)
    for model in (small, hurried):
        assert 300 <= len(model.support_) < 400
        assert agreement(y, model.labels_) > 0.99
        assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.slow
def test_more_rows_than_the_graph_holds():
    rows, y = subtypes(12000)
    model = MKLClustering(3, views=VIEWS).fit(rows)
    assert len(model.support_) == 5000
    assert agreement(y, model.labels_) > 0.99


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (MKLClustering(0), X, "n_clusters"),
        (MKLClustering(2.5), X, "n_clusters"),
        (MKLClustering(4), np.repeat(X[:3], 20, axis=0), "3 distinct rows"),
        (MKLClustering(3, memory_limit=1000), X, "memory_limit"),
        (MKLClustering(3, [Linear()], views=VIEWS), X, "per_view"),
        (MKLClustering(3, VIEWS), X, "write views="),
        (MKLClustering(3), {"rna": X, "protein": X}, "join_views"),
        (MKLClustering(3), [pd.DataFrame(X)] * 2, "join_views"),
        (MKLClustering(3), pd.date_range("2020", periods=9), "to_frame"),
        (MKLClustering(3, views={"rna": [40]}), X, "View 'rna'"),
        (MKLClustering(3, "precomputed"), [np.abs(X[:, :1] - X[:, 0])], "distance"),
        (MKLClustering(3, "precomputed"), [np.diag(np.arange(180.0) < 2) + 0.0], "missing row"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_model(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit(rows)
    assert not hasattr(model, "labels_")
