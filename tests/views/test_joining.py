import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix, issparse

from mklearn import BayesianMKLRegressor, MKLRidge
from mklearn.kernels import Gaussian, per_view
from mklearn.views import join_views

RANDOM = np.random.RandomState(0)
RNA = pd.DataFrame(RANDOM.poisson(0.6, (30, 4)), [f"p{k}" for k in range(30)], list("abcd"))
CLINIC = pd.DataFrame({"age": RANDOM.rand(28), "a": 1.0}, [f"p{k}" for k in range(31, 3, -1)])
EXPECTED = pd.concat([RNA, CLINIC], axis=1, sort=False).to_numpy(float)


def test_rows_are_matched_by_label_and_nothing_is_changed():
    stage = pd.Series(pd.Categorical(["II", "I"]), ["p9", "p2"])
    parts = {"rna": RNA.copy(), "clinic": CLINIC.copy(), "stage": stage}
    X, views = join_views(parts)
    assert_array_equal(X.iloc[:, :6], EXPECTED)
    assert list(X.index) == list(views.rows) == [*RNA.index, "p31", "p30"]
    assert views == {
        "rna": ["a (rna)", *"bcd"],
        "clinic": ["age", "a (clinic)"],
        "stage": ["stage"],
    }
    assert X["stage"].dropna().to_dict() == {"p2": "I", "p9": "II"}
    assert X["stage"].dtype == "category"
    X.iloc[:, :6] = 0.0
    assert parts["rna"].equals(RNA)
    assert parts["clinic"].equals(CLINIC)


def test_labels_that_are_numbers_in_one_part_and_text_in_another_match():
    X, views = join_views(
        {0: pd.DataFrame([[1], [2]], pd.Index([7, 8], name="id")), 1: pd.Series([4, 3], ["8", "7"])}
    )
    assert X.to_numpy().tolist() == [[1, 3], [2, 4]]
    assert views == {0: ["0"], 1: ["1"]}


@pytest.mark.parametrize("other", ["P.1", "p-1", "P-01", "P 1", " P1", "P_1"])
def test_a_sample_that_is_spelled_in_two_ways_is_refused(other):
    first, second = (pd.Series([1.0, 2.0], [name, "Q"]) for name in ("P-1", other))
    with pytest.raises(ValueError, match=f"'P-1'.*'{other}'"):
        join_views({"a": first, "b": second})


def test_names_that_differ_in_their_numbers_are_other_samples_and_the_shared_are_counted():
    first, second = pd.Series(1.0, ["1-11", "P10", "Q"]), pd.Series(2.0, ["11-1", "P1", "Q", "R"])
    X, views = join_views({"a": first, "b": second})
    assert len(X) == 6
    assert views.shared == {"a": (1, 3), "b": (1, 4)}
    assert repr(views).splitlines()[-1].split() == ["b", "1", "4", "1"]


def test_a_saved_model_holds_no_row_labels():
    rna = RNA.rename(lambda label: f"patient {label}")
    X, views = join_views({"rna": rna, "more": rna.iloc[:, :1]})
    masks = {"rna": pd.Series(True, X.columns)}
    for own in (views, masks):
        model = BayesianMKLRegressor(views=own).fit(X, pd.Series(np.arange(len(X)), X.index))
        saved = pickle.dumps(model)
        assert b"patient" not in saved
        assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))
    assert model.views is masks


def test_row_numbers_never_join_two_tables():
    first = pd.DataFrame({"id": ["p1", "p2", "p3"], "a": [1.0, 2.0, 3.0]})
    second = first.rename(columns={"a": "b"})
    for other in (second, second[1:], second.set_axis(pd.Index([1, 2, 3], name="patient"))):
        with pytest.raises(ValueError, match=r"row numbers.*set_index"):
            join_views({"a": first, "b": other})
    named = {"a": first.rename_axis("sample"), "b": second[:2].rename_axis("sample")}
    assert join_views(named)[0]["b"].isna().tolist() == [False, False, True]


def test_sparse_counts_stay_sparse_and_give_the_same_model():
    dense = join_views({"rna": RNA, "clinic": CLINIC})
    sparse = join_views({"rna": RNA.astype(pd.SparseDtype(float, 0)), "clinic": CLINIC})
    assert issparse(sparse[0])
    assert_array_equal(sparse[0].toarray(), EXPECTED)
    assert sparse[1].columns["clinic"] == {"age": 4, "a": 5}
    assert sparse[1].names == list(dense[0].columns)
    predictions = []
    for X, views in (dense, sparse):
        model = MKLRidge(per_view(Gaussian(), views), missing="ignore", penalty="l2")
        predictions.append(model.fit(X, np.arange(32.0)).predict(X))
        assert model.view_missing_rows_ == {"rna": 2, "clinic": 4}
    assert_allclose(*predictions, atol=1e-6)


@pytest.mark.filterwarnings("ignore")  # Both packages warn of their own plans.
@pytest.mark.parametrize("store", [np.array, csr_matrix])
def test_anndata_and_mudata(store, tmp_path):
    reason = "make test-omics installs it"
    anndata, mudata = (pytest.importorskip(k, reason=reason) for k in ("anndata", "mudata"))
    parts = {
        name: anndata.AnnData(store(own.to_numpy(float)), own[[]], pd.DataFrame(index=own.columns))
        for name, own in (("rna", RNA), ("clinic", CLINIC))
    }
    for given in (parts, {**parts, "clinic": CLINIC}, data := mudata.MuData(parts)):
        X, views = join_views(given)
        assert issparse(X) == (store is csr_matrix)
        table = pd.DataFrame(X.toarray() if issparse(X) else X.to_numpy(), views.rows)
        assert_array_equal(table.loc[[*RNA.index, "p31", "p30"]], EXPECTED)
    assert list(views.rows) == list(data.obs_names)
    expected = pd.DataFrame(RNA.to_numpy(float))
    parts["rna"].raw = parts["rna"]
    parts["rna"].write_h5ad(tmp_path / "rna.h5ad")
    backed = anndata.read_h5ad(tmp_path / "rna.h5ad", backed="r")
    for part, count in ((parts["rna"].raw, 30), (backed, 30), (backed[:9], 9), (backed.raw, 30)):
        X = join_views({"rna": part})[0]
        assert_array_equal(X.toarray() if issparse(X) else X, expected[:count])
        assert backed.file.is_open
    for name, own in parts.items():  # It is filtered, but not updated.
        data.mod[name] = own[own.obs_names != "p9"].copy()
    assert set(data.obs_names) - set(join_views(data)[1].rows) == {"p9"}
    for whole in (parts["rna"], data):
        with pytest.raises(ValueError, match="Make it a table first"):
            MKLRidge().fit(whole, np.arange(len(whole)))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (CLINIC.T, "shares no row label.*transpose"),
        (CLINIC.reset_index(), "unnamed index of integers.*set_index"),
        (CLINIC.iloc[[0, 3, 3]], 'row label "p28" more than once'),
        (CLINIC[["age", "age"]], 'column label "age" more than once'),
        (CLINIC.rename({"p9": None}), "a row without a label"),
        (CLINIC[:0], "is empty"),
        (CLINIC.to_numpy(), "ndarray without labelled rows"),
        (pl.DataFrame({"age": [1]}), "set_index"),
        (CLINIC.assign(sex="f"), '"sex".*get_dummies'),
    ],
)
def test_a_faulty_part_is_named(other, message):
    with pytest.raises(ValueError, match=message):
        join_views({"rna": RNA.astype(pd.SparseDtype(float, 0)), "other": other})
