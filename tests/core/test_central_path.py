import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from mklcore.central_path import CentralPath


@pytest.mark.parametrize("depth", [0, 3, 30])
def test_it_reaches_the_non_negative_least_squares_solution(rng, depth):
    centre, slopes, damping = rng.rand(3, 12) + 0.1
    factor = rng.randn(12, depth)
    quadratic = factor @ factor.T + np.diag(damping)
    hessian = quadratic + 1  # with the penalty sum(a)² / 2
    root = np.linalg.cholesky(hessian)
    expected = nnls(root.T, np.linalg.solve(root, slopes + quadratic @ centre))[0]

    path = CentralPath(centre, slopes, factor, damping)
    for _ in range(20):
        if path.arrives(np.full(12, path.norms.sum()), 1e-12):
            break
        matrix = hessian + np.diag(path.slack / path.norms)
        assert path.advance(lambda right, matrix=matrix: np.linalg.solve(matrix, right))
    else:
        pytest.fail("It did not arrive.")
    assert_allclose(path.norms, expected, atol=1e-8)


def test_a_failed_solve_moves_nothing_and_wrong_lengths_are_refused():
    ones = np.ones(3)
    path = CentralPath(ones, ones, np.eye(3), ones)
    before = path.norms.copy()
    assert not path.advance(lambda right: np.full(3, np.nan))
    assert_allclose(path.norms, before)
    with pytest.raises(ValueError, match="length"):
        path.advance(lambda right: right[:2])
    with pytest.raises(ValueError, match="length"):
        path.arrives(np.ones(4), 1e-3)
    with pytest.raises(ValueError, match="each kernel"):
        CentralPath(ones, ones, np.eye(2), ones)
