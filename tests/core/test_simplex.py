import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import rel_entr, softmax

from mklcore.simplex import entropy_step, project
from mklcore.smooth_duals import ElasticDual, NormDual
from mklearn.penalties import ElasticNet, Lp
from mklearn.solvers.cutting_planes import project_above

GROUPS = np.array([0, 1, 1, 0, 2, 0, 0, 1], dtype=np.intp)
MEMBERS = (np.arange(3)[:, None] == GROUPS).astype(float)
points = st.lists(st.floats(-5, 5), min_size=8, max_size=8).map(np.array)


@given(points, st.sampled_from([1e-3, 1, 1e200]))
def test_no_vertex_is_nearer_than_the_projection(point, scale):
    weights = project(scale * point, GROUPS)
    assert weights.min() >= 0
    assert_allclose(MEMBERS @ weights, 1)
    pull = point - weights / scale
    for members in MEMBERS > 0:
        assert pull[members].max() <= pull[members] @ weights[members] + 1e-9


@given(points, points)
def test_an_entropy_step_is_a_softmax_in_each_group(start, gradient):
    old = np.exp(start) / (MEMBERS @ np.exp(start))[GROUPS]
    logs, divergence = entropy_step(np.log(old), gradient, 2.0, GROUPS)
    for members in MEMBERS > 0:
        assert_allclose(np.exp(logs[members]), softmax((start - 2 * gradient)[members]))
    assert divergence == pytest.approx(rel_entr(np.exp(logs), old).sum(), abs=1e-12)


@given(st.integers(0, 999))
def test_the_level_projection_agrees_with_a_conic_solver(seed):
    rng = np.random.RandomState(seed)
    point, inside = (project(rng.randn(8), GROUPS) for _ in range(2))
    slopes = rng.rand(6, 8)
    floors = slopes @ inside - 0.01
    x = cp.Variable(8, nonneg=True)
    constraints = [MEMBERS @ x == 1, slopes @ x >= floors]
    cp.Problem(cp.Minimize(cp.sum_squares(x - point)), constraints).solve(solver=cp.CLARABEL)
    assert_allclose(project_above(point, GROUPS, slopes, floors, 1e-7), x.value, atol=1e-3)


@pytest.mark.parametrize(
    ("dual", "penalty"), [(NormDual(3), Lp(1.5)), (ElasticDual(0.6, 0.4), ElasticNet(0.6))]
)
def test_smooth_duals_match_finite_differences(dual, penalty, rng):
    s = rng.rand(8)
    differences = [penalty.dual(s + h) - penalty.dual(s - h) for h in 1e-6 * np.eye(8)]
    assert_allclose(dual.gradient(s), np.array(differences) / 2e-6, atol=1e-7)
