import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mklcore.sparse import SparseComparisons
from mklcore.vector import Metric
from mklearn import LinRel, MKLClassifier, MKLClassifierCV
from mklearn.kernels import Chi2, Delta, Gaussian, Intersection, Laplacian, Linear, Polynomial
from tests.catalogue import each_estimator, make, outputs, targets
from tests.samples import mixed_kernels, regression

X, SCORE = regression(45)
X = X * (np.abs(X) > 0.4)
y = np.median(SCORE) < SCORE


@each_estimator
def test_sparse_rows_give_the_model_of_dense_ones(name):
    model, csr = make(name, [*mixed_kernels(), Gaussian()]), sparse.csr_matrix(X)
    labels = targets(model, SCORE)
    expected = outputs(model.fit(X, labels), X)
    assert_allclose(outputs(model, csr), expected)
    assert_allclose(outputs(model.fit(csr, labels), csr), expected, atol=1e-2)
    assert_allclose(outputs(model, X), outputs(model, csr), atol=1e-9)


@pytest.mark.parametrize(
    "form", [sparse.csc_matrix, sparse.coo_array, sparse.csr_array, sparse.lil_matrix]
)
def test_any_format(form):
    model = MKLClassifier([Gaussian("median"), Linear() * Laplacian(columns=[0, 1])], tol=1e-9)
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(form(X), y).decision_function(form(X)), expected, atol=1e-6)
    assert sparse.issparse(model.support_vectors_)


def test_unsorted_and_repeated_entries_are_added_up_and_left_as_they_were():
    matrix = sparse.csr_matrix(([1.0, 2.0, 3.0, 0.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert_allclose(Delta()(matrix), Delta()([[2, 0, 4], [0, 0, 0]]))
    assert_array_equal(matrix.indices, [2, 0, 2, 1])


def test_broken_indices_are_refused():
    matrix = sparse.csr_matrix(X)
    matrix.indices[3] = 10**6
    with pytest.raises(ValueError, match="ind"):
        MKLClassifier().fit(matrix, y)
    matrix.indptr[-1] = 10**6
    with pytest.raises(IndexError):
        SparseComparisons(matrix, matrix, Metric.PRODUCT)


def test_a_callable_gets_sparse_rows():
    model = MKLClassifier([lambda X, Y: (X @ Y.T).toarray()]).fit(sparse.csr_matrix(X), y)
    expected = MKLClassifier([Linear()]).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X), expected, atol=1e-2)


def test_a_sparse_precomputed_matrix():
    gram, model = X @ X.T, MKLClassifier("precomputed")
    expected = model.fit(gram, y).decision_function(gram)
    csr = sparse.csr_matrix(gram)
    assert_allclose(model.fit(csr, y).decision_function(csr), expected)


@pytest.mark.parametrize("inputs", ["fixed", "rescaled"])
def test_bounds_are_those_of_dense_rows(inputs):
    model, csr = MKLClassifier([Gaussian(), Linear()], penalty="l2", tol=1e-9), sparse.csr_matrix(X)
    expected = dict(model.fit(X, y).bounds(X, y, inputs=inputs))
    for name, entry in model.fit(csr, y).bounds(csr, y, inputs=inputs).items():
        assert entry.valid == expected[name].valid
        assert entry.value == pytest.approx(expected[name].value, rel=1e-4, nan_ok=True)


@pytest.mark.slow
def test_a_wide_matrix_is_never_dense(rng):
    n, width = 400, 40_000
    places = np.repeat(np.arange(n), 10), (width * rng.rand(10 * n) ** 6).astype(int)
    wide, labels = sparse.csr_matrix((rng.rand(10 * n), places), (n, width)), np.arange(n) % 2
    kernels = [Gaussian(), Linear(), Polynomial(2), Laplacian(1), Chi2(), Intersection()]
    kernels += [Gaussian(columns=slice(0, 30_000)), Linear(columns=0)]
    tracemalloc.start()
    try:
        model = MKLClassifierCV(kernels, Cs=[1], penalties="l2", cv=2).fit(wide, labels)
        assert model.score(wide, labels) > 0.9
        assert model.bounds(wide, labels, inputs="fixed")["pac_bayes"].valid
        LinRel(kernels).fit(wide[:200], labels[:200]).partial_fit(wide[200:], labels[200:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n * width / 3
