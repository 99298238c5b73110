import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.svm import SVC

from mklearn import LPBoostMKLClassifier, MKLClassifier, MKLClassifierCV, MKLRidge
from mklearn.kernels import Gaussian, Linear, Masked, Polynomial, Precomputed, Sum, exp, per_view
from tests import truth
from tests.samples import classification

X, y = classification(40)
NEW = classification(7, seed=1)[0]
LEAVES = [Gaussian(0.3, columns=[3, 1]), Linear(columns=[0]), Polynomial(2, 0.1), Gaussian(0.1)]


def expressions(children):
    """Pairs of a kernel and an independent function that computes it."""
    numbers = st.floats(0, 2)
    return st.one_of(
        st.builds(lambda a, b: (a[0] + b[0], lambda *x: a[1](*x) + b[1](*x)), children, children),
        st.builds(lambda a, b: (a[0] * b[0], lambda *x: a[1](*x) * b[1](*x)), children, children),
        st.builds(lambda a, c: (c * a[0], lambda *x: c * a[1](*x)), children, numbers),
        st.builds(lambda a, c: (a[0] + c, lambda *x: a[1](*x) + c), children, numbers),
        st.builds(lambda a: (a[0] ** 2, lambda *x: a[1](*x) ** 2), children),
        st.builds(lambda a: (exp(a[0] / 1e3), lambda *x: np.exp(a[1](*x) / 1e3)), children),
    )


@given(
    st.recursive(
        st.sampled_from([(k, lambda A, B, k=k: truth.gram(k, A, B)) for k in LEAVES]),
        expressions,
        max_leaves=4,
    )
)
def test_any_expression_has_the_values_of_its_formula(pair):
    kernel, formula = pair
    assert_allclose(kernel(NEW, X), formula(NEW, X), rtol=1e-9, atol=1e-12)
    assert_allclose(kernel.diag(X), formula(X, X).diagonal(), rtol=1e-9, atol=1e-12)
    assert pickle.loads(pickle.dumps(kernel)) == kernel
    assert eval(repr(kernel), globals())(X) == pytest.approx(kernel(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda k: -1 * k,
        lambda k: k * -0.5,
        lambda k: (2 + k) + -1,
        lambda k: k / -2,
        lambda k: k**0.5,
        lambda k: k**-1,
        lambda k: -k,
        lambda k: k - k,
        lambda k: 1 - k,
    ],
)
def test_what_would_not_be_a_kernel_is_refused(make):
    with pytest.raises(ValueError, match="not be positive semidefinite"):
        make(Linear())


def test_sums_stay_flat_and_numpy_joins_in():
    assert len(sum([Linear()] * 2000).parts) == 2000
    assert np.float64(2) * Linear() == 2 * Linear()
    assert np.exp(Linear()) == exp(Linear())
    assert_allclose((laplacian_kernel * Linear())(X), laplacian_kernel(X) * (X @ X.T))


@pytest.mark.parametrize("normalize", ["mean_diagonal", "cosine"])
@pytest.mark.parametrize("estimator", [MKLClassifier, LPBoostMKLClassifier, MKLRidge])
def test_a_fit_equals_that_on_a_function(estimator, normalize):
    def function(A, B):
        gamma = 1 / X[:, [1, 2]].var(axis=0).sum()
        return rbf_kernel(A[:, [1, 2]], B[:, [1, 2]], gamma=gamma) * (1 + A[:, :1] @ B[:, :1].T)

    composed = Gaussian(columns=[1, 2]) * (1 + Linear(columns=[0]))
    ours, theirs = (
        estimator([kernel, Gaussian(0.2)], normalize=normalize, tol=1e-8).fit(X, y)
        for kernel in (composed, function)
    )
    assert_allclose(ours.kernel_(NEW, X), theirs.kernel_(NEW, X), atol=1e-5)
    assert ours.kernel_views_[0] == "x0, x1, x2"


def test_names_views_and_ready_matrices_work_inside():
    table = pd.DataFrame(X, columns=list("abcde")).assign(row=np.arange(40))
    ready = Precomputed(rbf_kernel(X), columns="row")
    kernel = Sum([ready * Linear(columns=["b"]), Gaussian(1, columns="a")], name="mine")
    expected = rbf_kernel(X) * np.outer(X[:, 1], X[:, 1]) + rbf_kernel(X[:, :1], gamma=1)
    assert_allclose(kernel(table, table.iloc[:, ::-1]), expected)
    model = MKLClassifierCV([kernel], Cs=[1], penalties="l1", normalize=None).fit(table, y)
    assert model.kernel_names_.tolist() == ["mine"]
    assert (
        model.predict(table) == SVC(kernel="precomputed").fit(expected, y).predict(expected)
    ).all()
    (placed,) = per_view(Linear(columns=[1]) * Linear(), {"view": ["c", "e"]})
    assert_allclose(placed(table), np.outer(X[:, 4], X[:, 4]) * (X[:, [2, 4]] @ X[:, [2, 4]].T))


def test_overflow_names_the_kernel():
    with pytest.raises(ValueError, match=r"exp\(1000.0 \* Linear\(\)\).*scale down"):
        MKLClassifier([exp(1000 * Linear())]).fit(X, y)


def test_bounds_hold_unless_a_part_is_measured():
    for gamma, valid in [(0.2, True), ("scale", False)]:
        model = MKLClassifier([Gaussian(gamma) * Linear(), Gaussian(0.1)]).fit(X, y)
        assert model.bounds(X, y, inputs="fixed")["pac_bayes"].valid is valid


def test_the_parts_view_and_their_warnings_carry_over():
    kernels = [Gaussian(view="rna"), 2 * Linear(view="rna") ** 2, Linear(view="rna") * Gaussian()]
    assert MKLClassifier(kernels).fit(X, y).kernel_views_.tolist() == ["rna", "rna", "all"]
    with pytest.warns(UserWarning, match="nearly constant"):
        MKLClassifier([2 * Linear()], normalize="mean_diagonal").fit(X + 100, y)


def test_a_masked_sum_matches_its_labelled_matrices():
    K = pd.DataFrame(np.diag([1.0, 2.0, 3.0]), index=list("abc"), columns=list("abc"))
    whole = Precomputed(K) + Precomputed(K.iloc[::-1, ::-1])
    assert_allclose(Masked(whole)([[0], [1], [2]]), 2 * K)
