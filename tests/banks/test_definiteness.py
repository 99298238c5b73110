"""Kernels that are indefinite only as a whole, and definite on any sample of their rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mklearn import LPBoostMKLClassifier, MKLClassifier
from mklearn.banks import definiteness
from mklearn.banks.definiteness import least_eigenvalue
from mklearn.kernels import Gaussian, Precomputed

pytestmark = pytest.mark.filterwarnings("ignore:The fit stopped with no certificate")

N = 2000
rng = np.random.RandomState(0)
y = rng.rand(N) < 0.5
X = np.column_stack([np.arange(N), np.where(y, 0.45, -0.45) + 0.01 * rng.randn(N)])


def sly(A, B):
    return (A[:, :1] == B[:, 0]) - np.outer(A[:, 1], B[:, 1]) / 140


K = sly(X, X)


def assert_certifies_nothing(model, rows):
    with pytest.warns(UserWarning, match="not positive semidefinite"):
        model.fit(rows, y)
    assert all(np.isnan(step["gap"]) for step in model.history_)
    assert model.bounds(rows, y, inputs="fixed").best is None


@pytest.mark.parametrize(
    ("kernels", "rows", "options"),
    [
        ([sly], X, {}),
        ([sly], X, {"memory_limit": 1e7}),
        ([2 * Precomputed(K, columns=0)], X, {"normalize": "cosine"}),
        ([Precomputed(K, columns=0), Gaussian(columns=1)], X[::-1], {}),
        ("precomputed", K, {}),
        ("precomputed", K.astype(np.float32), {}),
    ],
)
def test_the_check_sees_the_whole_matrix(kernels, rows, options):
    assert np.linalg.eigvalsh(K[:600, :600])[0] > 0
    assert_certifies_nothing(MKLClassifier(kernels, max_iter=2, **options), rows)


def test_an_indefinite_matrix_without_weight_leaves_the_gap_but_no_bound():
    noise = np.random.RandomState(1).randn(N)
    unused = sly(*[np.column_stack([np.arange(N), 0.45 * noise])] * 2)
    assert np.linalg.eigvalsh(unused)[0] < -1
    useful = np.outer(X[:, 1], X[:, 1])
    model = MKLClassifier("precomputed", tol=1e-7).fit([useful, unused], y)
    assert model.kernel_weights_[1] == 0
    assert model.duality_gap_ <= 1e-7
    alone = MKLClassifier("precomputed", tol=1e-7).fit([useful], y)
    assert model.objective_ == pytest.approx(alone.objective_, rel=1e-6)
    assert alone.bounds([useful], y, inputs="fixed").best is not None
    assert model.bounds([useful, unused], y, inputs="fixed").best is None


@pytest.mark.filterwarnings("ignore:With nu=")
@pytest.mark.parametrize("estimator", [MKLClassifier, LPBoostMKLClassifier])
def test_a_negative_price_is_proof_enough(monkeypatch, estimator):
    monkeypatch.setattr(definiteness, "least_eigenvalue", lambda *_: 0.0)
    assert_certifies_nothing(estimator("precomputed", max_iter=2), K)


@pytest.mark.parametrize("rounded", [lambda K: K, np.float32, lambda K: K.round(4)])
def test_a_large_matrix_of_low_rank_passes(rounded):
    Z = rng.randn(1000, 3)
    matrices = [rounded(Z @ Z.T / 10), rounded(Gaussian(0.01)(Z))]
    assert MKLClassifier("precomputed").fit(matrices, Z[:, 0] > 0).duality_gap_ <= 1e-4


@given(st.integers(0, 999), st.integers(1, 12))
def test_lanczos_never_falls_below_the_least_eigenvalue_and_reaches_it(seed, n_steps):
    matrix = np.random.RandomState(seed).randn(12, 12)
    matrix += matrix.T
    least = np.linalg.eigvalsh(matrix)[0]
    assert least_eigenvalue(matrix.dot, 12, n_steps) >= least - 1e-10
    assert least_eigenvalue(matrix.dot, 12, 12) == pytest.approx(least)
