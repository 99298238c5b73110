"""Each smooth loss against its definition, finite differences, and its own conjugate."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mklcore.linalg import symmetric_product
from mklcore.risk_sets import RiskRoot
from mklearn.tasks.smooth.cox import Cox
from mklearn.tasks.smooth.logistic import Logistic, Multinomial
from mklearn.tasks.smooth.squares import Squares
from tests import truth

from .problems import KINDS, loss, problem

each_kind = pytest.mark.parametrize("kind", [*KINDS, "breslow", "stratified"])
seeds = st.integers(0, 2**31)
SURVIVAL = {"cox": ("efron",), "breslow": ("breslow",), "stratified": ("efron", np.arange(12) % 3)}


def draw(kind, seed, weighted=True):
    """Return a loss, its y, and some outputs."""
    is_survival = kind in SURVIVAL
    random, y = np.random.RandomState(seed), problem("cox" if is_survival else kind, 12, seed)[1]
    weights = random.uniform(0.2, 3, 12) if weighted else np.ones(12)
    if is_survival:
        y["event"][y["time"].argmin() if seed % 2 else 0] = True
        own = Cox(1.0 * y["event"], y["time"], weights, 2.0, *SURVIVAL[kind])
    elif kind == "ridge":
        own = Squares(y.T, 2 * weights)
    else:
        own = (Logistic if kind == "binary" else Multinomial)(truth.signs(y), 2 * weights)
    return own, y, 2 * random.randn(own.n_outputs, 12)


@each_kind
@given(seed=seeds)
def test_the_value_is_the_definition(kind, seed):
    own, y, f = draw(kind, seed, weighted=False)
    value = loss(
        "cox" if kind in SURVIVAL else kind, cp.Constant(f), y, *SURVIVAL.get(kind, ())
    ).value
    assert_allclose(own.value(f), 2 * value, atol=1e-10)
    assert_allclose(own.by_row(f).sum(), own.value(f), atol=1e-10)
    moved = f + np.random.RandomState(seed).uniform(-0.1, 0.1, f.shape)
    assert own.value(moved) <= own.value(f, np.full(f.shape, 0.1)) + 1e-10


@each_kind
@given(seed=seeds)
def test_the_derivatives_are_the_finite_differences(kind, seed):
    own, _, f = draw(kind, seed)
    v, step, near = np.random.RandomState(1).randn(*f.shape), 1e-5, own.near(f)
    slope = (own.value(f + step * v) - own.value(f - step * v)) / (2 * step)
    assert_allclose(-(near.descent * v).sum(), slope, rtol=1e-5, atol=1e-6)
    change = (own.near(f - step * v).descent - own.near(f + step * v).descent) / (2 * step)
    assert_allclose(near.root(near.transposed_root(v)), change, atol=1e-6)
    design = np.random.RandomState(2).randn(2, 12)
    basis = np.kron(np.eye(own.n_coupled), design).reshape(-1, own.n_coupled, 12)
    whitened = near.transposed_root(basis).reshape(len(basis), -1)
    assert_allclose(near.gram(design), whitened @ whitened.T, atol=1e-10)


@each_kind
@given(seed=seeds)
def test_the_dual_is_the_conjugate(kind, seed):
    own, _, f = draw(kind, seed)
    coef, other = own.near(f).descent, own.near(-f[:, ::-1].copy()).descent
    assert own.slacks(coef).min(initial=0) > -1e-12
    assert_allclose(own.dual(coef), own.value(f) + (coef * f).sum(), atol=1e-8)
    assert own.dual((coef + other) / 2) <= own.value(f) + ((coef + other) / 2 * f).sum() + 1e-8
    assert_allclose(own.near(own.implied(coef)).descent, coef, atol=1e-7)


@pytest.mark.parametrize("size", [0, 1, 7, 130])
def test_the_symmetric_product_reads_only_the_lower_triangle(size, rng):
    matrix, vector = rng.randn(size, size), rng.randn(size)
    expected = (np.tril(matrix) + np.tril(matrix, -1).T) @ vector
    assert_allclose(symmetric_product(matrix, vector), expected, atol=1e-12)


def test_the_compiled_root_refuses_wrong_shapes():
    marks, ones = np.ones(2, bool), np.ones(2)
    with pytest.raises((ValueError, IndexError)):
        RiskRoot(np.array([0, 5]), marks, marks, ones, ones, 3)
    with pytest.raises(ValueError, match="lengths differ"):
        RiskRoot(np.array([0, 2]), marks[:1], marks, ones, ones, 3)
    with pytest.raises(ValueError, match="wrong length"):
        RiskRoot(np.array([0, 2]), marks, marks, ones, ones, 3).times(np.ones((1, 2)))


@given(seed=seeds)
def test_under_efrons_rule_a_weight_counts_as_so_many_rows(seed):
    _, y, f = draw("cox", seed)
    weights = np.random.RandomState(seed).randint(1, 4, 12)
    rows, events = np.repeat(np.arange(12), weights), 1.0 * y["event"]
    repeated = Cox(events[rows], y["time"][rows], np.ones(len(rows)), 1.0, "efron")
    for nudge in (0.0, 1e-9, -1e-9):
        weighted = Cox(events, y["time"], weights + nudge, 1.0, "efron")
        assert weighted.value(f) == pytest.approx(repeated.value(f[:, rows]))
        hazards = weighted.log_cumulative_hazards(f)[rows]
        assert_allclose(hazards, repeated.log_cumulative_hazards(f[:, rows]), atol=1e-6)


def test_large_weights_need_no_term_for_each_event_that_they_stand_for():
    _, y, f = draw("cox", 1)
    rows, events = np.repeat(np.arange(12), 500), 1.0 * y["event"]
    weighted = Cox(events, y["time"], np.full(12, 500.0), 1.0, "efron")
    repeated = Cox(events[rows], y["time"][rows], np.ones(len(rows)), 1.0, "efron")
    assert len(weighted.terms.sets) < len(repeated.terms.sets) / 20
    assert weighted.value(f) == pytest.approx(repeated.value(f[:, rows]), rel=1e-3)
