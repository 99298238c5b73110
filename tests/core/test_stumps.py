import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from mklcore.rows import SignedRows
from mklcore.stumps import StumpSearch
from tests.core.test_smo import cache_of

AWKWARD = [0.0, -0.0, 1.0, np.nextafter(1, 2), np.nextafter(1, 0), 5e-324, 1.7e308, -1.7e308, 2.5]


@given(arrays(float, (9, 2), elements=st.sampled_from(AWKWARD)), st.integers(0, 99))
def test_the_search_equals_brute_force(X, seed):
    coef = np.random.RandomState(seed).randn(9)
    for x, threshold, edge in zip(X.T, *StumpSearch(X).best(coef), strict=True):
        assert coef @ np.where(x > threshold, 1, -1) == pytest.approx(edge)
        assert abs(edge) == pytest.approx(max(abs(coef @ np.where(x >= cut, 1, -1)) for cut in x))


@pytest.mark.parametrize("capacity", [2, 20])
def test_signed_rows(rng, capacity):
    features, signs = rng.randn(20, 4), rng.choice([-1.0, 1.0], 20)
    K = features @ features.T
    rows = SignedRows(cache_of(K, capacity), signs)
    assert_allclose(rows.submatrix(np.arange(21)), np.pad(K * np.outer(signs, signs), (0, 1)))


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="one entry"):
        StumpSearch(np.ones((3, 2))).best(np.ones(4))
    with pytest.raises(ValueError, match="a row"):
        StumpSearch(np.ones((0, 2)))
    with pytest.raises(ValueError, match="one entry"):
        SignedRows(cache_of(np.eye(3)), np.ones(4))
    with pytest.raises(IndexError):
        SignedRows(cache_of(np.eye(3)), np.ones(3)).submatrix(np.arange(5))
