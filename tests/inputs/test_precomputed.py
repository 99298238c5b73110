import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from mklearn import MKLClassifier, stack_kernels
from mklearn.kernels import Gaussian, Precomputed
from tests import truth
from tests.samples import classification, mixed_kernels

X, y = classification()
GRAMS = [truth.gram(kernel, X) for kernel in mixed_kernels()]
STACK = stack_kernels(GRAMS)


def precomputed(**options):
    return MKLClassifier("precomputed", penalty="l2", tol=1e-7, **options)


def memory_mapped(folder):
    np.save(folder / "grams.npy", GRAMS)
    return stack_kernels(np.load(folder / "grams.npy", mmap_mode="r"))


LAYOUTS = {
    "stacked": lambda _: STACK,
    "list": lambda _: GRAMS,
    "c_order": lambda _: np.ascontiguousarray(STACK),
    "fortran": lambda _: np.asfortranarray(STACK),
    "reversed": lambda _: STACK[::-1, ::-1].copy()[::-1, ::-1],
    "float32": lambda _: STACK.astype(np.float32),
    "big_endian": lambda _: STACK.astype(">f8"),
    "text_noise": lambda _: STACK + 1e-7 * np.random.RandomState(0).randn(*STACK.shape),
    "memory_map": memory_mapped,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_model_of_the_features(layout, tmp_path):
    stack = LAYOUTS[layout](tmp_path)
    weights = np.arange(60) % 3
    expected = MKLClassifier(mixed_kernels(), penalty="l2", tol=1e-7).fit(X, y, weights)
    model = precomputed().fit(stack, y, weights)
    assert_allclose(model.kernel_weights_, expected.kernel_weights_, atol=1e-4)
    assert_allclose(model.decision_function(stack), expected.decision_function(X), atol=1e-3)
    assert_allclose(model.kernel_(stack), expected.kernel_(X), atol=1e-3)


def test_a_matrix_is_one_kernel():
    model = precomputed().fit(GRAMS[0], y)
    assert_allclose(model.kernel_weights_, [1])
    assert_allclose(
        model.decision_function(GRAMS[0][:5]), model.decision_function(STACK[:5, :, :1])
    )


def test_the_stack_is_neither_copied_nor_kept():
    X, y = classification(150)
    stack = np.dstack([Gaussian(gamma)(X) for gamma in np.logspace(-2, 0, 60)]).astype(np.float32)
    tracemalloc.start()
    model = MKLClassifier("precomputed").fit(stack, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stack.nbytes / 2
    assert model.support_vectors_.size == 0


@pytest.mark.parametrize("n_kernels", [3, 60])
def test_cross_validation_slices_a_stack_as_one_would_by_hand(n_kernels):
    stack = stack_kernels([Gaussian(gamma)(X) for gamma in np.logspace(-2, 0, n_kernels)])
    expected = np.empty(60)
    for train, test in KFold(3).split(X):
        model = precomputed().fit(stack[np.ix_(train, train)], y[train])
        expected[test] = model.decision_function(stack[np.ix_(test, train)])
    scores = cross_val_predict(precomputed(), stack, y, cv=KFold(3), method="decision_function")
    assert_allclose(scores, expected)


def test_one_against_the_rest_around_a_stack():
    labels = classification(n_classes=3)[1]
    scores = OneVsRestClassifier(precomputed()).fit(STACK, labels).decision_function(STACK[:9])
    assert_allclose(
        scores[:, 1], precomputed().fit(STACK, labels == 1).decision_function(STACK[:9])
    )


@pytest.mark.parametrize("normalize", ["variance", "cosine"])
def test_the_precomputed_kernel_mixes_with_features_inside_wrappers(normalize):
    table = np.column_stack([X, np.arange(60)])
    mixed = mixed_kernels()[:4] + [Precomputed(K, columns=5) for K in GRAMS[4:]]

    def probabilities(kernels, X):
        model = MKLClassifier(kernels, penalty="l2", normalize=normalize, tol=1e-7)
        return CalibratedClassifierCV(model, cv=3).fit(X[10:], y[10:]).predict_proba(X[:10])

    assert_allclose(probabilities(mixed, table), probabilities(mixed_kernels(), X), atol=1e-3)


@pytest.mark.parametrize("numbers", [np.arange(60) + 1, np.arange(60) - 1, np.arange(60) / 2])
def test_row_numbers_must_index_the_matrix(numbers):
    with pytest.raises(ValueError, match="whole row numbers from 0 to 59"):
        MKLClassifier([Precomputed(GRAMS[0])]).fit(numbers[:, None], y)


@pytest.mark.parametrize(
    ("stack", "message"),
    [
        (np.array(GRAMS), "stack_kernels"),
        (STACK[:, :50], r"square.*\(60, 50, 7\)"),
        ([GRAMS[0], GRAMS[1][:18, :18]], r"kernel 1 has shape \(18, 18\)"),
        ([GRAMS[0], np.triu(GRAMS[1])], '"kernel 1" is not symmetric'),
        ([GRAMS[0], np.where(np.eye(60, k=9), np.nan, GRAMS[1])], '"kernel 1".*NaN'),
        ([GRAMS[0], np.where(np.eye(60), np.inf, GRAMS[1])], '"kernel 1".*infinite'),
        ([], "empty"),
        (STACK[:, :, :0], "empty"),
        (STACK[:40, :40], "40 rows and 60 labels"),
    ],
)
def test_bad_stacks_in_fit(stack, message):
    with pytest.raises(ValueError, match=message):
        precomputed().fit(stack, y)


def test_bad_stacks_in_predict():
    model = precomputed().fit(STACK, y)
    for stack in (STACK[:10, :10], STACK[:, :10], STACK[:10, :, :2]):
        with pytest.raises(ValueError, match=r"\(n_new, 60, 7\).*training rows") as caught:
            model.predict(stack)
        assert str(stack.shape) in str(caught.value)
    with pytest.raises(ValueError, match=r"kernel 1 .*NaN"):
        model.predict(np.where(np.arange(7) == 1, np.nan, STACK))


def test_cosine_is_refused_with_a_stack():
    with pytest.raises(ValueError, match=r'"cosine".*"precomputed"'):
        precomputed(normalize="cosine").fit(STACK, y)


@pytest.mark.filterwarnings("ignore:The fit stopped with no certificate")
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(
    "matrix",
    [GRAMS[0] - 2 * np.eye(60), np.tanh(X @ X.T), GRAMS[0] - 1, GRAMS[0] - 0.01 * np.eye(60)],
    ids=["negative diagonal", "sigmoid", "minus distances", "slightly"],
)
def test_an_indefinite_kernel_gets_a_warning_and_no_gap(matrix, penalty):
    with pytest.warns(UserWarning, match='"kernel 1" is not positive semidefinite'):
        model = MKLClassifier("precomputed", penalty=penalty).fit([GRAMS[1], matrix], y)
    assert np.isnan(model.duality_gap_)
    assert np.isfinite(model.decision_function([GRAMS[1], matrix])).all()


@pytest.mark.filterwarnings("ignore:The fit stopped with no certificate")
def test_a_large_constant_does_not_hide_negative_eigenvalues():
    with pytest.warns(UserWarning, match="not positive semidefinite"):
        MKLClassifier("precomputed", normalize="variance").fit(np.tanh(1e-3 * X @ X.T + 1), y)


@pytest.mark.parametrize("form", ["%.4f", "%.5f", "%.6f", "%.6g"])
def test_a_low_rank_matrix_from_a_text_file_passes_quietly(form):
    rounded = [np.char.mod(form, K).astype(float) for K in (GRAMS[0], GRAMS[2] / 10)]
    assert MKLClassifier("precomputed").fit(rounded, y).duality_gap_ <= 1e-4


def test_a_formula_without_columns_does_not_read_the_row_numbers():
    ready, table = Precomputed(GRAMS[0], columns=0), np.c_[:60, X]
    for combine in (lambda own: [ready, own], lambda own: [ready * own]):
        found, expected = (
            MKLClassifier(combine(Gaussian(columns=columns)), penalty="l2").fit(table, y)
            for columns in (None, slice(1, None))
        )
        assert found.objective_ == expected.objective_
