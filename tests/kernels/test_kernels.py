import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from mklearn import MKLClassifier
from mklearn.kernels import (
    FunctionKernel,
    Gaussian,
    Linear,
    Polynomial,
    Precomputed,
    per_feature,
    per_view,
)
from tests import truth
from tests.samples import classification, mixed_kernels

X, y = classification(90)
FRAME = pd.DataFrame(X, columns=["age", "dose", "rna_1", "rna_2", "rna_3"])


@pytest.mark.parametrize("kernel", [*mixed_kernels(), FunctionKernel(laplacian_kernel)], ids=repr)
def test_values_and_diagonal(kernel):
    assert_allclose(kernel(X[:20], X), truth.gram(kernel, X[:20], X), atol=1e-12)
    assert_allclose(kernel(X), truth.gram(kernel, X), atol=1e-12)
    assert_allclose(kernel.diag(X), truth.gram(kernel, X).diagonal(), atol=1e-12)


@pytest.mark.parametrize("kernel", [*mixed_kernels(), Gaussian(columns=slice(1, 3))], ids=repr)
def test_kernels_are_immutable_values(kernel):
    copy = pickle.loads(pickle.dumps(kernel))
    assert copy == kernel
    assert hash(copy) == hash(kernel)
    assert eval(repr(kernel)) == kernel
    assert clone(kernel) is kernel
    with pytest.raises(AttributeError, match="immutable"):
        kernel.columns = [0]


def test_a_mask_differs_from_the_positions_it_resembles():
    assert Linear(columns=[True, False]) != Linear(columns=[1, 0])


def test_bandwidth_rules_use_the_kernels_own_columns():
    part = 3 * X[:, :2] + 1
    wide = np.hstack([part, X])
    gamma = 1 / part.var(axis=0).sum()
    assert_allclose(Gaussian(columns=[0, 1])(wide), rbf_kernel(part, gamma=gamma))
    assert_allclose(Gaussian(multiplier=4)(part[:5], part), rbf_kernel(part[:5], part, 4 * gamma))
    repeated = np.vstack([part, part[:30]])
    distances = pdist(repeated, "sqeuclidean")
    gamma = 1 / np.median(distances[distances > 0])
    assert_allclose(Gaussian("median")(repeated), rbf_kernel(repeated, gamma=gamma))


def test_the_median_of_many_rows_follows_random_state(rng):
    many = rng.randn(2100, 1)

    def gamma(seed):
        model = MKLClassifier([Gaussian("median")], random_state=seed).fit(many, many[:, 0] > 0)
        return model.kernel_.kernels[0].gamma

    assert gamma(0) == gamma(0) != gamma(1)
    assert gamma(1) == pytest.approx(1 / np.median(pdist(many, "sqeuclidean")), rel=0.05)


@pytest.mark.parametrize(
    "columns",
    [
        [2, 3, 4],
        [-3, -2, -1],
        range(2, 5),
        np.arange(2, 5),
        slice(2, None),
        slice("rna_1", "rna_3"),
        slice("rna_3", "rna_1", -1),
        np.arange(5) >= 2,
        ["rna_1", "rna_2", "rna_3"],
        FRAME.columns[2:],
        make_column_selector("rna"),
    ],
)
def test_ways_to_name_columns(columns):
    assert_allclose(Linear(columns=columns)(FRAME), X[:, 2:] @ X[:, 2:].T)
    model = MKLClassifier([Linear(columns=columns), Gaussian(columns=[4, 3, 2])]).fit(FRAME, y)
    assert list(model.view_importances_) == ["rna_1, rna_2, rna_3"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([7], "column 7, but X has 5"),
        (slice(0, 9), "up to 8, but X has 5"),
        (slice(3, 3), "none of the 5"),
        ([True, False], "mask has 2 entries"),
        (["height"], "no column named 'height'"),
    ],
)
def test_columns_that_do_not_fit_name_the_kernel(columns, message):
    with pytest.raises(ValueError, match=f'"mine".*{message}'):
        MKLClassifier([Linear(columns=columns, name="mine")]).fit(FRAME, y)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gaussian(-1), "gamma"),
        (lambda: Gaussian("auto"), "median"),
        (lambda: Polynomial(1.5), "degree"),
        (lambda: Polynomial(2, coef0=-1), "coef0"),
        (lambda: Linear(columns=[]), "empty"),
        (lambda: Linear(columns=[0, "a"]), "columns"),
        (lambda: Precomputed(np.ones((2, 3))), "square"),
        (lambda: per_feature(Linear, 3), r"Linear\(\.\.\.\)"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_names_and_views():
    kernels = per_view([Gaussian(0.5), laplacian_kernel], {"rna": slice(2, 5)})
    kernels += [*per_feature(Polynomial(2, name="square"), ["age", "dose"]), Linear(), Linear()]
    model = MKLClassifier(kernels).fit(FRAME, y)
    assert_array_equal(model.kernel_views_, ["rna", "rna", "age", "dose", "all", "all"])
    assert list(model.kernel_names_) == [
        "Gaussian(gamma=0.5) on rna",
        "laplacian_kernel on rna",
        "square on age",
        "square on dose",
        "Linear() on all",
        "Linear() on all (2)",
    ]


def test_different_columns_never_share_a_default_view(rng):
    kernels = per_view(Linear(), [[0, 1, 3, 5], [0, 1, 4, 6]])
    assert len(MKLClassifier(kernels).fit(rng.randn(90, 7), y).view_importances_) == 2


def test_a_fitted_model_reads_a_dataframe_by_name():
    model = MKLClassifier(mixed_kernels()).fit(FRAME, y)
    kernel = model.kernel_
    assert_allclose(model.decision_function(FRAME.iloc[:, ::-1]), model.decision_function(FRAME))
    with pytest.raises(ValueError, match="dose"):
        model.predict(FRAME.drop(columns="dose"))
    assert_allclose(kernel(FRAME.iloc[:, ::-1]), kernel(X))
    with pytest.raises(ValueError, match="learned on 5 columns"):
        kernel(X[:, :3])


def test_dask_and_pandas_do_not_take_kernels_apart():
    dask = pytest.importorskip("dask")
    kernels = [Gaussian(0.5, multiplier=2), Polynomial(2) ** 3]
    assert dask.compute(kernels, scheduler="sync") == (kernels,)
    assert pd.DataFrame(kernels)[0].tolist() == kernels
