import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from mklcore import vector
from mklcore.geometry import Stored
from mklcore.linalg import cholesky, inner_products, solve_triangular
from mklcore.pivoted_cholesky import pivoted_cholesky
from mklcore.symmetry import scan_matrix
from mklcore.tiles import add_profiles, squared_distances


def profile_of(x, profile):
    out = np.zeros(len(x))
    add_profiles(x, np.array([profile], dtype=float), np.ones(1), out)
    return out


def test_exp_is_accurate_over_its_whole_range(instruction_set, rng):
    x = np.concatenate([[0.0], rng.uniform(0, 708, 5000), 10 ** rng.uniform(-20, 1, 5002)])
    assert_allclose(profile_of(x, (1, 0, 0)), np.exp(-x), rtol=5e-16)
    assert_array_equal(profile_of(np.array([0, 709, 1e18, 1e300, np.inf]), (1, 0, 0)), np.eye(5)[0])


@pytest.mark.parametrize("degree", [1, 2, 5])
def test_powers(instruction_set, rng, degree):
    x = rng.rand(2051)
    assert_allclose(profile_of(x, (0.5, 2, degree)), (0.5 * x + 2) ** degree, rtol=1e-14)


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="portable"):
        vector.use_instruction_set("abacus")


@pytest.mark.parametrize("d", [1, 3, 40])
def test_distances_keep_their_digits_for_close_rows_far_from_the_origin(instruction_set, rng, d):
    X = 1e6 * rng.randn(150, d)
    X = np.vstack([X, X + 1e-3 * rng.randn(150, d), X[:5]])
    matrix = squared_distances(X)
    assert_allclose(matrix, cdist(X, X, "sqeuclidean"), rtol=1e-11)
    assert_array_equal(matrix, matrix.T)
    assert_allclose(squared_distances(X[:7], X), matrix[:7], rtol=1e-11)


def test_linear_algebra_across_several_panels(rng):
    A = rng.randn(300, 320)
    factor = inner_products(A, A)
    assert_allclose(factor, A @ A.T, atol=1e-10)
    assert cholesky(factor)
    assert_allclose(np.triu(factor), np.linalg.cholesky(A @ A.T).T, atol=1e-9)
    right = rng.randn(200, 300)
    solution = right.copy()
    solve_triangular(factor, solution, True)
    solve_triangular(factor, solution, False)
    assert_allclose(solution @ A @ A.T, right, atol=1e-8)
    assert not cholesky(A @ A.T - 10 * np.eye(300))


@pytest.mark.parametrize("max_rank", [4, 100])
def test_the_residual_of_a_factor_bounds_every_entry(instruction_set, rng, max_rank):
    x = rng.randn(1, 200)
    factor = np.empty((max_rank, 200))
    rank, residual = pivoted_cholesky(x, np.array([0.5, 0, 0]), np.ones(200), 1e-12, factor)
    error = np.abs(np.exp(-0.5 * (x.T - x) ** 2) - factor[:rank].T @ factor[:rank]).max()
    assert error <= residual + 2e-15
    assert rank == 4 if max_rank == 4 else (rank < 30 and residual <= 1e-12)


def test_a_polynomial_has_its_exact_rank(rng):
    x = rng.randn(2, 100)
    K = (x.T @ x + 1) ** 3
    factor = np.empty((50, 100))
    rank, _ = pivoted_cholesky(x, np.array([1.0, 1, 3]), K.diagonal().copy(), 1e-13, factor)
    assert rank == 10
    assert_allclose(factor[:rank].T @ factor[:rank], K, atol=1e-10)


def test_a_scan_sees_the_chosen_rows_only(rng):
    K, index = rng.randn(300, 300), np.arange(1, 300)
    K[0, 3] = np.nan
    part = K[1:, 1:]
    _, asymmetry, _, diagonal = scan_matrix(Stored(K, index))
    assert asymmetry == np.abs(part - part.T).max()
    assert_array_equal(diagonal, part.diagonal())
    assert np.isnan(scan_matrix(Stored(K, np.arange(300)))[:3]).all()


def test_wrong_shapes_raise_rather_than_crash():
    with pytest.raises(ValueError, match="columns"):
        squared_distances(np.ones((2, 3)), np.ones((2, 4)))
    with pytest.raises(ValueError, match="length"):
        add_profiles(np.ones(3), np.ones((1, 3)), np.ones(1), np.ones(2))
    with pytest.raises(IndexError):
        Stored(np.eye(2), np.array([2], dtype=np.intp))
