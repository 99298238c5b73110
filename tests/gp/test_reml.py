"""Given kernels: plain REML, against explicit inverses, scikit-learn, simulation and wheat."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from benchmarks.data import data_folder, is_available
from mklearn import BayesianMKLRegressor
from mklearn.kernels import Delta, Gaussian, Linear, Precomputed, per_feature
from tests.gp import truth

FULL = [Gaussian(0.5, columns=[0, 1, 2]), Linear(columns=[3, 4]), Gaussian(1.0, columns=[4, 5, 6])]
LOW = [Linear(columns=[0, 1]), Linear(columns=[3, 4]), Gaussian(0.2, columns=[2])]


def problem(n=120, n_targets=None, seed=0):
    """The last column is a covariate."""
    rng = np.random.RandomState(seed)
    X = rng.randn(n + 15, 8) + np.eye(8)[7] * 50
    parts = np.array([np.sin(2 * X[:, 2]) + X[:, 0], X[:, 3], X[:, 7], rng.randn(len(X))]).T
    y = 5 + parts @ [2, 1, 3, 1]
    if n_targets:
        y = parts @ rng.uniform(0, 3, (4, n_targets)) + rng.randn(len(X), n_targets)
    return X[:n], y[:n], X[n:]


def design(X):
    return np.column_stack([np.ones(len(X)), X[:, 7]])


def normalised(kernels, A, X):
    return np.array([kernel(A, X) / kernel.diag(X).mean() for kernel in kernels])


def assert_is_the_posterior(model, X, y, new, precision=1.0, target=...):
    """Hold all that one target's model reports against the formulas at its own variances."""
    variances = np.append(model.kernel_weights_[target], np.asarray(model.noise_variance_)[target])
    pairs = list(zip(model.kernels, model.kernel_scales_, strict=True))
    grams, Z = np.array([scale * kernel(X) for kernel, scale in pairs]), design(X)
    V = truth.covariance(grams, variances, precision)
    assert np.asarray(model.log_evidence_)[target] == pytest.approx(truth.log_evidence(V, Z, y))
    across = np.tensordot(variances[:-1], [scale * kernel(new, X) for kernel, scale in pairs], 1)
    own = variances[:-1] @ [scale * kernel.diag(new) for kernel, scale in pairs] + variances[-1]
    found = np.array(model.predict(new, return_std=True))[:, :, target]
    assert_allclose(found, truth.kriging(V, Z, y, across, own, design(new)), rtol=1e-5)

    spread = np.linalg.inv(Z.T @ np.linalg.solve(V, Z))
    fixed = spread @ Z.T @ np.linalg.solve(V, y)
    assert_allclose(model.covariate_coef_[target], fixed[1:], rtol=1e-5)
    if not model.per_target:
        assert_allclose(model.covariate_errors_, np.sqrt(spread[1, 1]), rtol=1e-5)
    for i in (0, 17):
        rest = np.delete(np.arange(len(y)), i)
        arguments = (V[np.ix_(rest, rest)], Z[rest], y[rest], V[i, rest][None], V[i, i], Z[i][None])
        assert_allclose(model.loo_predictions_[i, target], truth.kriging(*arguments)[0], rtol=1e-5)

    used, errors = variances > 0, np.asarray(model.noise_variance_error_)[target]
    information = truth.information(grams, variances, Z, y, precision)[np.ix_(used, used)]
    expected = np.sqrt(np.linalg.inv(information).diagonal())
    errors = np.append(model.kernel_weight_errors_[target], errors)[used]
    is_sharp = expected < 0.2 * variances.sum()  # The others feel the bound by the total.
    assert_allclose(errors[is_sharp], expected[is_sharp], rtol=0.05)
    return grams


@pytest.mark.parametrize("kernels", [FULL, LOW], ids=["full rank", "low rank"])
@pytest.mark.parametrize("is_uneven", [False, True])
def test_the_optimum_and_its_posterior(kernels, is_uneven):
    X, y, new = problem()
    precision = np.random.RandomState(1).uniform(1, 4, len(y)) if is_uneven else np.ones(len(y))
    model = BayesianMKLRegressor(kernels, covariates=[7], tol=1e-9).fit(X, y, precision)
    assert (len(model.support_) < 30) == (kernels is LOW)
    grams = assert_is_the_posterior(model, X, y, new, precision)
    best = truth.best_variances(grams, design(X), y, precision)
    assert_allclose([*model.kernel_weights_, model.noise_variance_], best, rtol=5e-3, atol=1e-3)
    parts = model.kernel_contributions(new).sum(axis=1) + model.intercept_
    assert_allclose(parts + new[:, 7:] @ model.covariate_coef_, model.predict(new))
    assert not hasattr(model, "duality_gap_")
    assert model.objective_ == pytest.approx(-model.log_evidence_)


@pytest.mark.parametrize("kernels", [FULL, LOW], ids=["full rank", "low rank"])
def test_each_of_a_few_targets_gets_its_own_fit(kernels):
    X, Y, new = problem(n_targets=3)
    model = BayesianMKLRegressor(kernels, covariates=[7], per_target=True, tol=1e-7).fit(X, Y)
    model = pickle.loads(pickle.dumps(model))
    assert model.kernel_weights_.shape == model.kernel_weight_errors_.shape == (3, 3)
    for target, y in enumerate(Y.T):
        assert_is_the_posterior(model, X, y, new, target=target)
        alone = BayesianMKLRegressor(kernels, covariates=[7], tol=1e-8).fit(X, y)
        assert model.log_evidence_[target] == pytest.approx(alone.log_evidence_, abs=1e-3)
    parts = model.kernel_contributions(new).sum(axis=1) + model.intercept_
    assert_allclose(parts + new[:, 7:] @ model.covariate_coef_.T, model.predict(new))


def test_many_targets_come_near_their_own_optima_in_any_batches():
    X, Y, new = problem(60, n_targets=400)
    Y[:, 0] = 7.0
    model = BayesianMKLRegressor(FULL, covariates=[7], per_target=True).fit(X, Y)
    assert_is_the_posterior(model, X, Y[:, 399], new, target=399)
    assert_allclose(model.predict(new)[:, 0], 7.0)
    alone = [BayesianMKLRegressor(FULL, covariates=[7]).fit(X, y).log_evidence_ for y in Y.T[1:21]]
    assert 0 <= np.mean(alone - model.log_evidence_[1:21]) < 1
    small = BayesianMKLRegressor(FULL, covariates=[7], per_target=True, memory_limit=5e6)
    assert_allclose(small.fit(X, Y).predict(new), model.predict(new), atol=1e-4)


def test_targets_that_share_weights_keep_their_own_units():
    X, Y, new = problem(n_targets=70)
    units = np.geomspace(1e-3, 1e3, 70)
    first, second = (
        np.array(BayesianMKLRegressor(FULL).fit(X, own).predict(new, return_std=True))
        for own in (Y, Y * units)
    )
    assert_allclose(second / units, first, rtol=1e-6)


def test_one_kernel_is_scikit_learns_gaussian_process():
    """A constant kernel of great variance stands for the intercept."""
    X, y, new = problem(80)
    X, y, new = X[:, :3], y - 3 * X[:, 7], new[:, :3]
    kernel = ConstantKernel() * RBF(2.0, "fixed") + WhiteKernel() + ConstantKernel(1e6, "fixed")
    theirs = GaussianProcessRegressor(kernel).fit(X, y)
    ours = BayesianMKLRegressor([Gaussian(1 / 8)], tol=1e-8).fit(X, y)
    expected = np.exp(theirs.kernel_.theta)
    assert_allclose([*ours.kernel_weights_, ours.noise_variance_], expected, rtol=1e-3)
    assert_allclose(ours.predict(new, return_std=True), theirs.predict(new, True), rtol=1e-3)
    evidence = theirs.log_marginal_likelihood_value_ + np.log(2 * np.pi * 1e6) / 2
    assert ours.log_evidence_ == pytest.approx(evidence, abs=1e-3)


@pytest.mark.slow
def test_standard_errors_match_the_spread_of_simulated_estimates(rng):
    X, true = np.column_stack([rng.randn(240, 60), np.arange(240) // 4]), np.array([1.0, 0.6, 0.8])
    kernels = [Linear(columns=slice(0, 60)), Delta(columns=60)]
    root = np.linalg.cholesky(truth.covariance(normalised(kernels, X, X), true))
    fits = [BayesianMKLRegressor(kernels).fit(X, root @ rng.randn(240)) for _ in range(120)]
    found = np.array([[*fit.kernel_weights_, fit.noise_variance_] for fit in fits])
    errors = np.array([[*fit.kernel_weight_errors_, fit.noise_variance_error_] for fit in fits])
    assert_allclose(found.mean(axis=0), true, atol=0.07)
    assert_allclose(errors.mean(axis=0), found.std(axis=0), rtol=0.2)


@pytest.mark.skipif(not is_available("wheat"), reason="The wheat data is not here.")
def test_the_variance_components_of_wheat():
    with np.load(data_folder() / "wheat.npz") as file:
        markers, y, pedigree = file["X"] - file["X"].mean(axis=0), file["y"][:, 0], file["pedigree"]
    model = BayesianMKLRegressor("precomputed").fit([markers @ markers.T, pedigree], y)
    found = [*model.kernel_weights_, model.noise_variance_]
    assert_allclose(found, [0.4971, 0.2171, 0.4377], atol=0.003)
    errors = [*model.kernel_weight_errors_, model.noise_variance_error_]
    assert_allclose(errors, [0.106, 0.081, 0.050], atol=0.003)


def test_a_useless_kernel_gets_exactly_zero_and_the_summary_has_shares():
    X, y, _ = problem(seed=1)
    model = BayesianMKLRegressor(FULL, covariates=[7]).fit(X, y)
    assert model.kernel_weights_[2] == 0 < model.kernel_weight_errors_[2]
    summary, grams = model.summary(), normalised(FULL, X, X)
    sizes = np.einsum("jii->j", grams) / len(y) - np.mean(grams, axis=(1, 2))
    parts = np.append(model.kernel_weights_ * sizes, model.noise_variance_)
    shares = [*(kernel["share"] for kernel in summary.kernels), 0, summary.noise_share]
    assert_allclose(shares, parts / parts.sum())
    assert "share of variance" in str(summary)
    assert "no duality gap" in str(summary)


def test_low_rank_takes_rows_that_whole_matrices_could_not(rng):
    X = np.column_stack([rng.randn(20_000, 5), rng.randint(40, size=20_000)])
    y = X[:, 0] + rng.randn(40)[X[:, 5].astype(int)] + 0.5 * rng.randn(20_000)
    kernels = [Linear(columns=slice(0, 5)), Delta(columns=5)]
    model = BayesianMKLRegressor(kernels, memory_limit=3e8).fit(X, y)
    assert len(model.support_) == 45
    assert model.noise_variance_ == pytest.approx(0.25, rel=0.03)
    assert_allclose(model.predict(X[:5], return_std=True)[1], 0.5, rtol=0.02)
    for kernels in ([Gaussian()], None):
        with pytest.raises(ValueError, match=r"20,000 rows needs whole matrices.*memory_limit"):
            BayesianMKLRegressor(kernels, inference="exact", memory_limit=3e8).fit(X, y)


@pytest.mark.parametrize("per_target", [False, True])
def test_ready_matrices_give_intervals_only_if_their_diagonal_is_known(per_target):
    X, Y, new = problem(n_targets=2)
    for kernels in ([FULL[0], FULL[2]], FULL):
        on_rows = BayesianMKLRegressor(kernels, per_target=per_target).fit(X, Y)
        ready = BayesianMKLRegressor("precomputed", per_target=per_target)
        ready = pickle.loads(pickle.dumps(ready.fit([kernel(X) for kernel in kernels], Y)))
        stack = [kernel(new, X) for kernel in kernels]
        assert_allclose(ready.predict(stack), on_rows.predict(new), rtol=1e-4)
        if kernels is not FULL:
            assert_allclose(ready.predict(stack, True)[1], on_rows.predict(new, True)[1], rtol=1e-4)
    with pytest.raises(ValueError, match=r"k\(x, x\).*Precomputed"):
        ready.predict(stack, return_std=True)


def test_too_many_weights_for_the_rows_get_a_warning(rng):
    X = rng.randn(60, 50)
    with pytest.warns(UserWarning, match="weights to 60 rows with no prior.*too narrow"):
        BayesianMKLRegressor(per_feature(Linear(), 50)).fit(X, X.sum(axis=1))


def test_a_saved_model_holds_no_matrix_of_all_the_rows():
    X, y, new = problem(300)
    model = BayesianMKLRegressor(FULL).fit(X, y)
    expected, saved = model.predict(new, return_std=True), pickle.dumps(model)
    assert len(saved) < 8 * 300**2 / 5
    assert_array_equal(pickle.loads(saved).predict(new, return_std=True), expected)


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 4), st.booleans())
def test_any_kernels_end_at_a_stationary_point(seed, n, n_kernels, per_target):
    """Some are singular, constant, zero or repeated, and some targets have no noise."""
    rng = np.random.RandomState(seed)
    factors = [rng.randn(n, rng.choice([0, 1, 3, n, 2 * n])) for _ in range(n_kernels)]
    grams = [F @ F.T * 10.0 ** rng.randint(-6, 6) + rng.choice([0, 1]) for F in factors]
    kernels = [Precomputed(grams[j]) for j in rng.randint(n_kernels, size=n_kernels + 1)]
    y = factors[0] @ rng.randn(factors[0].shape[1]) + rng.choice([0, 1e-3, 1]) * rng.randn(n)
    rows = pd.DataFrame({"row": np.arange(n)})
    model = BayesianMKLRegressor(kernels, per_target=per_target).fit(rows, y)
    assert model.stationarity_ <= model.tol
    found = (model.kernel_weights_, model.predict(rows, True)[1])
    assert (model.kernel_weight_errors_ >= 0).all()  # Those of a repeated kernel are infinite.
    assert all(np.isfinite(own).all() and (own >= 0).all() for own in found)
    assert np.isfinite([model.loo_predictions_, model.predict(rows)]).all()
    assert np.isfinite(model.log_evidence_).all()


def test_rows_that_differ_only_in_a_long_integer_code_are_not_copies(rng):
    x, codes = np.tile(rng.randn(40), 2), np.repeat([0, 1], 40)
    y = np.sin(x) + np.tile(0.1 * rng.randn(40), 2)
    kernels = [Gaussian(columns="x"), Delta(columns="code")]
    short, long = (
        BayesianMKLRegressor(kernels).fit(pd.DataFrame({"x": x, "code": first + codes}), y)
        for first in (0, 2**60)
    )
    assert long.log_evidence_ == pytest.approx(short.log_evidence_)
    assert long.noise_variance_ == pytest.approx(short.noise_variance_)
