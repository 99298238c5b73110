"""Kernels called on two single rows, and the limit on their nesting."""

import copy
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.decomposition import KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels

from mklearn import MKLRidge
from mklearn.kernels import Delta, Gaussian, Linear, Spectrum, Sum
from mklearn.kernels.base import MOST_LEVELS
from tests.samples import mixed_kernels, patient_kernels, patients, regression

X, y = regression(15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernels", "rows"),
    [
        (mixed_kernels(), X),
        (None, X[:, :1]),
        ([Delta()], X[:, :1].round()),
        (None, pd.DataFrame(X).add_prefix("c")),
        (None, csr_matrix(X)),
    ],
)
def test_a_learned_kernel_serves_those_that_call_it_on_two_rows(kernels, rows):
    kernel = MKLRidge(kernels, penalty="l2").fit(rows, y).kernel_
    K = kernel(rows)
    assert_allclose(pairwise_kernels(rows, metric=kernel), K, atol=1e-12)
    expected = KernelPCA(2, kernel="precomputed").fit_transform(K)
    assert_allclose(
        abs(KernelPCA(2, kernel=kernel).fit(rows).transform(rows)), abs(expected), atol=1e-7
    )
    expected = KernelRidge(kernel="precomputed").fit(K, y).predict(K)
    assert_allclose(KernelRidge(kernel=kernel).fit(rows, y).predict(rows), expected)
    features = Nystroem(kernel, n_components=15).fit_transform(rows)
    assert_allclose(features @ features.T, K, atol=1e-5)


def test_rows_of_mixed_columns_and_single_strings():
    columns, score = patients(15)
    frame = pd.DataFrame(columns)
    kernel = MKLRidge(patient_kernels(), penalty="l2").fit(frame, score).kernel_
    for first, second in [(frame.iloc[0, ::-1], frame.iloc[1]), frame.to_numpy()[:2]]:
        assert kernel(first, second) == pytest.approx(kernel(frame)[0, 1])
    assert Spectrum(2)("ACAC", "TTAC") == 2
    assert Linear()([1, 2], [3, 4]) == 11
    assert Delta()([1, 2], [1, 3]).shape == (2, 2)


def test_a_width_cannot_be_measured_on_one_row():
    with pytest.raises(ValueError, match="only one row"):
        Gaussian()(X[0], X[1])


def nested(n_levels):
    kernel = Gaussian(0.1)
    for _ in range(n_levels):
        kernel = Sum([kernel], 0.01)
    return kernel


def test_nesting_has_a_stated_limit():
    with pytest.raises(ValueError, match=f"limited to {MOST_LEVELS} levels"):
        nested(1000)
    doubled = Gaussian()
    with pytest.raises(ValueError, match="1,000,000 parts"):  # noqa: PT012
        for _ in range(40):
            doubled = Sum([doubled, doubled])


@pytest.mark.parametrize("missing", ["error", "ignore"])
def test_a_kernel_at_that_limit_can_be_fitted_shown_and_saved(missing):
    model = MKLRidge([nested(MOST_LEVELS)], missing=missing).fit(X, y)
    assert "Gaussian" in repr(model) + str(model.summary())
    joblib.dump(model, file := io.BytesIO())
    saved = skops.io.dumps(model)
    for loaded in (
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        joblib.load(io.BytesIO(file.getvalue())),
        skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)),
    ):
        assert_array_equal(loaded.predict(X), model.predict(X))
    assert np.isfinite(model.kernel_(X)).all()
