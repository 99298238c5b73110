"""Markers of one byte give the results of floats, with no float copy; and the iterative fit."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.inputs.packed import Packed
from mklearn.inputs.source import open_source
from mklearn.inputs.table import numbers_of, packed_of, take_columns
from mklearn.kernels import Delta, Gaussian, Linear, Standardized
from mklearn.kernels.products import products_between, through_slopes
from tests.catalogue import each_library, make_frame

from . import truth


def genotypes(n_rows=120, n_markers=600, seed=0):
    rng = np.random.RandomState(seed)
    X = rng.binomial(2, rng.uniform(0.1, 0.5, n_markers), (n_rows, n_markers)).astype(np.int8)
    genetic = (X - X.mean(axis=0)) @ rng.randn(n_markers)
    return X, genetic / genetic.std() + 0.7 * rng.randn(n_rows)


@pytest.fixture
def small_blocks(monkeypatch):
    """Fail if all the training rows become floats in more than a block of columns at a time."""
    for module in ("inputs.packed", "inputs.table", "kernels.products", "model.linear"):
        monkeypatch.setattr(f"mklearn.{module}.BLOCK_ENTRIES", 1000)
    floats = Packed.floats

    def checked(packed, *dtype):
        assert packed.codes.shape[1] < 256 or len(packed.codes) < 90
        return floats(packed, *dtype)

    monkeypatch.setattr(Packed, "floats", checked)


def assert_alike(model, X, other, Z):
    assert_allclose(model.variance_shares_, other.variance_shares_, rtol=1e-6, atol=1e-9)
    assert_allclose(model.coef_, other.coef_, atol=1e-8)
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(own.predict(X, return_std=True), other.predict(Z, return_std=True), 1e-6)
    assert_allclose(model.kernel_contributions(X), other.kernel_contributions(Z), atol=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([np.int8, np.uint8]), st.sampled_from([3, 256]))
def test_products_of_bytes_are_exact(seed, dtype, top):
    rng = np.random.RandomState(seed)
    A, B = (rng.randint(top, size=(n, 1500)).astype(dtype) for n in (7, 4))
    X, Y = (open_source(own, packs=True).read(np.arange(1500)) for own in (A, B))
    A, B, coef = A.astype(float), B.astype(float), rng.randn(2, 4)
    assert_array_equal(products_between(X, X), A @ A.T)
    assert_array_equal(products_between(X, Y), A @ B.T)
    assert_allclose(products_between(A / 7, Y), A @ B.T / 7)
    assert_allclose(through_slopes(X, Y, coef), A @ B.T @ coef.T)
    columns = rng.permutation(1500)[: rng.choice([5, 400])]
    assert_array_equal(numbers_of(take_columns(X[1:], columns)), A[1:, columns])
    assert bool(packed_of(take_columns(X, columns))) == (len(columns) == 400)


@pytest.mark.parametrize(
    "kernels", [[Linear()], [Linear(columns=range(0, 600, 2)), Gaussian(columns=range(300, 600))]]
)
def test_an_array_of_bytes_gives_the_fit_of_floats(kernels, small_blocks):
    X, y = genotypes()
    X.flags.writeable = False
    model, other = (BayesianMKLRegressor(kernels).fit(own[:90], y[:90]) for own in (X, X * 1.0))
    assert_alike(model, X[90:], other, X[90:] * 1.0)
    assert_allclose(model.predict(X + 0.5), other.predict(X + 0.5))
    assert model.support_vectors_.dtype == np.int8
    assert not np.shares_memory(model.support_vectors_, X)


@each_library
def test_a_dataframe_keeps_its_markers_as_bytes_beside_other_columns(library, small_blocks):
    (X, y), rng = genotypes(), np.random.RandomState(1)
    others = {"sex": rng.choice(["f", "m"], 120).tolist(), "age": rng.rand(120)}
    others["cage"] = np.arange(120) // 4
    names = [f"m{k}" for k in range(600)]
    small, large = (
        make_frame(library, others | dict(zip(names, own.T.copy(), strict=True)))
        for own in (X, X * 1.0)
    )
    kernels, y = [Linear(columns=names), Delta(columns="cage")], y + rng.randn(30)[others["cage"]]
    model, other = (
        BayesianMKLRegressor(kernels, covariates=["sex", "age"]).fit(own, y)
        for own in (small, large)
    )
    assert_alike(model, small, other, large)
    assert len(pickle.dumps(model)) < len(pickle.dumps(other)) / 3


def test_classes_groups_and_several_traits_read_bytes_too(small_blocks):
    X, y = genotypes()
    fits = (
        lambda X: BayesianMKLClassifier([Linear()]).fit(X, y > 0).predict_proba(X),
        lambda X: BayesianMKLRegressor([Linear()]).fit(X, y, groups=np.arange(120) // 3).predict(X),
        lambda X: (
            BayesianMKLRegressor([Linear()], correlated_targets=True)
            .fit(X, np.c_[y, y**2])
            .predict(X)
        ),
    )
    for fit in fits:
        assert_allclose(fit(X), fit(X * 1.0), atol=1e-6)


@pytest.mark.parametrize("options", [{"inference": "approximate"}, {"memory_limit": 2.5e6}])
def test_conjugate_gradients_give_the_exact_fit_but_for_the_probes(options, small_blocks):
    X, y = genotypes(420, 300)
    precision, model = np.linspace(0.5, 2, 400), BayesianMKLRegressor([Linear()], covariates=[0])
    exact = model.fit(X[:400], y[:400], precision)
    model = BayesianMKLRegressor([Linear()], covariates=[0], **options).fit(
        X[:400], y[:400], precision
    )
    assert (exact.inference_, model.inference_) == ("exact", "iterative")
    assert not hasattr(model, "log_evidence_")
    assert "Iterative inference" in str(model.summary())
    error = exact.variance_share_errors_[0]
    assert_allclose(model.variance_shares_, exact.variance_shares_, atol=error / 2)
    assert_allclose(model.variance_share_errors_, error, rtol=0.1)
    assert model.loo_score_ == pytest.approx(exact.loo_score_, abs=0.03)

    # Under its own variances, it is exact.
    Z, F = np.column_stack([np.ones(420), X[:, 0]]), X[:, 1:] * 1.0
    K = model.kernel_weights_[0] * model.kernel_scales_[0] * F @ F.T
    V = K[:400, :400] + np.diag(model.noise_variance_ / precision)
    mean, spread = truth.kriging(V, Z[:400], y[:400], K[400:, :400], K.diagonal()[400:], Z[400:])[
        :2
    ]
    found = pickle.loads(pickle.dumps(model)).predict(X[400:], return_std=True, noise=False)
    assert_allclose(found, [mean, spread], atol=1e-3)
    errors = np.sqrt(np.linalg.inv(Z[:400].T @ np.linalg.solve(V, Z[:400])).diagonal())
    assert_allclose([*model.intercept_error_, *model.covariate_errors_], errors, rtol=1e-3)


def test_the_iterative_fit_sets_a_typo_aside():
    X, y = genotypes(300, 300)
    y[5] = 500
    with pytest.warns(UserWarning, match="in row 5, so the fit sets it aside"):
        model = BayesianMKLRegressor([Linear()], inference="approximate").fit(X, y)
    assert model.variance_shares_ > 0.4


def test_a_missing_cell_widens_an_iterative_interval_as_it_does_an_exact_one(rng):
    X, y = genotypes(200, 300)
    X = np.column_stack([rng.randn(200), X])
    kernels = [Standardized(Linear(columns=[0])), Linear(columns=slice(1, None))]
    exact, model = (
        BayesianMKLRegressor(kernels, inference=name).fit(X, y + 3 * X[:, 0])
        for name in ("exact", "approximate")
    )
    X[0, 0] = np.nan
    assert model.inference_ == "iterative"
    assert_allclose(model.predict(X[:2], True)[1], exact.predict(X[:2], True)[1], rtol=0.15)


def test_a_wide_linear_kernel_stays_exact_on_many_rows_or_says_what_it_loses(monkeypatch):
    monkeypatch.setattr("mklearn.gp.fit.MOST_EXACT", 100)
    X, y = genotypes(200, 300)
    assert BayesianMKLRegressor([Linear()]).fit(X, y).inference_ == "exact"
    with pytest.warns(UserWarning, match="loses accuracy under approximate inference"):
        model = BayesianMKLClassifier([Linear()], inference="approximate").fit(X, y > 0)
    assert model.score(X, y > 0) > 0.7


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [2.0, 0.02])
def test_the_iterative_fit_copes_with_uneven_precisions_and_little_noise(seed, noise):
    X, rng = genotypes(400, 260, seed)[0], np.random.RandomState(seed)
    precision = rng.choice([1.0, 50.0], 400)
    y = (X - 0.6) @ rng.randn(260) / 10 + noise * rng.randn(400) / np.sqrt(precision)
    exact, model = (
        BayesianMKLRegressor([Linear()], inference=name).fit(X, y, precision)
        for name in ("exact", "approximate")
    )
    assert model.noise_variance_ == pytest.approx(
        exact.noise_variance_, abs=exact.noise_variance_error_
    )
    assert model.loo_score_ == pytest.approx(exact.loo_score_, abs=0.03)
