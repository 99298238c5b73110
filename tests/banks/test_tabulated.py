"""Many widths through tables, against each kernel computed by NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from mklcore.geometry import Stored
from mklcore.threads import use_threads
from mklearn import MKLClassifier
from mklearn.banks import tabulated, tiled
from mklearn.banks.build import build_bank
from mklearn.banks.tabulated import RESIDUAL, Tabulated, WidthTables, bin_distances
from mklearn.kernels import Gaussian, Laplacian, Linear
from mklearn.kernels.normalization import Normalization
from mklearn.penalties import Lp


def largest_error(seed, low, span):
    random, gammas = np.random.RandomState(seed), np.logspace(low, low + span, 7)
    distances = 10 ** random.uniform(-low - span - 3, 3 - low, (90, 90))
    distances[0, :5] = 0, 1 / gammas[-1], 40 / gammas[0], 1e300, np.inf
    rows, errors = np.arange(90), []
    widths = WidthTables.of(0, bin_distances(Stored(distances, rows), *gammas[[0, -1]]), gammas)
    for gamma, table in zip(gammas, widths.tables, strict=True):
        values = np.zeros((90, 90))
        widths.binned.rows(table).add_block(rows, rows, values, False)
        errors.append(np.abs(values - np.exp(-gamma * distances.clip(max=1e250))).max())
    return max(errors)


@given(st.integers(0, 9999), st.floats(-30, 30), st.floats(0, 12))
def test_every_entry_is_within_the_residual(seed, low, span):
    assert largest_error(seed, low, span) <= RESIDUAL


def test_on_each_instruction_set(instruction_set):
    assert largest_error(0, -2, 4) <= RESIDUAL


@pytest.mark.parametrize("n_columns", [4, 30], ids=["computed", "stored"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_prices_products_and_rows(n_columns, n_outputs, instruction_set, rng, monkeypatch):
    monkeypatch.setattr(tabulated, "CALL_COST", -np.inf)  # Always by tables.
    X, gammas = rng.randn(420, n_columns), np.geomspace(0.01, 9, 9) / n_columns
    columns = tuple(range(n_columns))
    kernels = [kind(gamma, columns=columns) for kind in (Gaussian, Laplacian) for gamma in gammas]
    grams = [np.exp(-g * cdist(X, X, m)) for m in ("sqeuclidean", "cityblock") for g in gammas]
    kernels, grams = [*kernels, Linear(columns=columns)], np.array([*grams, X @ X.T])
    bank = build_bank(kernels, X, np.ones(420), Normalization(None), None)
    assert any(isinstance(store, Tabulated) for store in bank.shelf.stores)

    coef = rng.randn(n_outputs, 420) * (rng.rand(420) < 0.8)
    chosen, products = rng.permutation(19)[:15], np.einsum("ci,jil->jcl", coef, grams)
    assert_allclose(bank.price(coef), np.einsum("jcl,cl->j", products, coef), rtol=1e-10)
    outputs, rows = rng.randint(n_outputs, size=70), rng.randint(420, size=70)
    found = bank.apply(coef, chosen, outputs, rows)
    assert_allclose(found, products[chosen][:, outputs, rows], atol=1e-10)
    weights = rng.rand(19)
    assert_allclose(bank.sum_matrix(weights), np.tensordot(weights, grams, 1), atol=1e-12)
    prices = bank.price(coef)
    with use_threads(2):
        assert_array_equal(bank.price(coef), prices)


def test_a_fit_has_the_same_optimum_without_tables(rng, monkeypatch):
    X = rng.randn(500, 5)
    y = np.sin(2 * X[:, 0]) * X[:, 1] > 0.3 * rng.randn(500)
    kernels = [Gaussian(gamma) for gamma in np.geomspace(0.01, 10, 25)]
    model = MKLClassifier(kernels, penalty=Lp(1.1), tol=1e-8)
    built = []
    monkeypatch.setattr(tiled, "Tabulated", lambda *parts: built.append(1) or Tabulated(*parts))
    objective, scores = model.fit(X, y).objective_, model.decision_function(X)
    assert len(built) == 1
    monkeypatch.setattr(tiled, "LEAST_WIDTHS", 99)
    assert model.fit(X, y).objective_ == pytest.approx(objective, rel=2e-8)
    assert_allclose(model.decision_function(X), scores, atol=1e-3)
    assert len(built) == 1
