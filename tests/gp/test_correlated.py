"""The multi-trait model, against its dense definition and a generic optimiser."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.model_selection import cross_val_score

from mklearn import BayesianMKLRegressor
from mklearn.common.memory import MemoryLimitError
from mklearn.gp.correlated.covariance import Cells, Dense, Diagonalised
from mklearn.kernels import Gaussian, Linear, stack_kernels

from . import truth

KERNELS = [Gaussian(0.3, columns=[0, 1]), Linear(columns=[2, 3, 4])]
cases = pytest.mark.parametrize(("n_kernels", "missing"), [(1, 0.0), (1, 0.15), (1, 0.4), (2, 0.2)])


def problem(n_rows=50, missing=0.2, seed=0, n_targets=3):
    rng = np.random.RandomState(seed)
    X = rng.randn(n_rows, 6)
    signals = np.column_stack([np.sin(2 * X[:, 0]), np.cos(X[:, 1]), X[:, 2:]])
    Y = signals @ rng.randn(6, n_targets) + rng.randn(n_rows, 5) @ rng.randn(5, n_targets) / 2
    Y = Y * 10.0 ** np.arange(n_targets) + 50
    return X, np.where(rng.rand(*Y.shape) < missing, np.nan, Y), rng.uniform(0.5, 3, n_rows)


def fit(X, Y, precision=None, kernels=KERNELS, **options):
    options = {"covariates": [5], "normalize": None, "tol": 1e-8} | options
    return BayesianMKLRegressor(kernels, correlated_targets=True, **options).fit(X, Y, precision)


def whole_covariance(matrices, kernels, X, precision):
    grams = [*(kernel(X) for kernel in kernels), np.diag(1 / precision)]
    return sum(np.kron(matrix, K) for matrix, K in zip(matrices, grams, strict=True))


def design(X, n_targets):
    return np.kron(np.eye(n_targets), np.column_stack([np.ones(len(X)), X[:, 5]]))


def matrices_of(model):
    return np.array([*model.kernel_covariances_, model.noise_covariance_])


@cases
def test_the_fit_is_the_optimum_of_the_restricted_likelihood(n_kernels, missing):
    (X, Y, precision), kernels = problem(30, missing, n_targets=2), KERNELS[:n_kernels]
    model, known = fit(X, Y, precision, kernels), ~np.isnan(Y.T.ravel())

    def loss(matrices):
        V = whole_covariance(matrices, kernels, X, precision)[np.ix_(known, known)]
        return -truth.log_evidence(V, design(X, 2)[known], Y.T.ravel()[known])

    def of_factors(entries):
        factors = entries.reshape(-1, 2, 2) * [[1], [10]]
        return loss(factors @ factors.swapaxes(1, 2))

    assert -model.log_evidence_ == pytest.approx(loss(matrices_of(model)), abs=1e-4)
    best = minimize(of_factors, np.tile([1.0, 0.1, 0.2, 1.0], n_kernels + 1)).fun
    assert -model.log_evidence_ == pytest.approx(best, abs=1e-3)


@cases
def test_predictions_are_the_conditional_law(n_kernels, missing):
    (X, Y, precision), kernels = problem(missing=missing), KERNELS[:n_kernels]
    Y[45:], precision[45:] = np.nan, 1.0
    model, y = fit(X[:47], Y[:47], precision[:47], kernels), Y.T.ravel()
    V, Z, known = (
        whole_covariance(matrices_of(model), kernels, X, precision),
        design(X, 3),
        ~np.isnan(y),
    )

    def given_cells(cells):
        across, inner = V[:, cells], V[np.ix_(cells, cells)]
        found = truth.kriging(inner, Z[cells], y[cells], across, V.diagonal() + 1e-6, Z)
        return [own.reshape(3, 50).T for own in found[:2]]

    mean, spread = given_cells(known)
    assert_allclose(model.completed_targets_, mean[:47], rtol=1e-5)
    assert_array_equal(model.completed_targets_[~np.isnan(Y[:47])], Y[~np.isnan(Y)])
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(own.predict(X[47:], return_std=True), [mean[47:], spread[47:]], 1e-4)
    left_out = given_cells(known & (np.arange(150) % 50 != 3))[0][3]
    assert_allclose(model.loo_predictions_[3], np.where(np.isnan(Y[3]), np.nan, left_out), 1e-5)
    inner = V[np.ix_(known, known)]
    errors = np.sqrt(np.linalg.inv(Z[known].T @ np.linalg.solve(inner, Z[known])).diagonal())
    assert_allclose(
        np.column_stack([model.intercept_error_, model.covariate_errors_]).ravel(), errors, 1e-4
    )
    total = model.kernel_contributions(X).sum(axis=1) + model.intercept_
    assert_allclose(total + X[:, 5:] @ model.covariate_coef_.T, model.predict(X))


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0.0, 0.2]))
def test_the_two_forms_of_the_covariance_agree(seed, n_targets, missing):
    rng = np.random.RandomState(seed)
    F, known, factors = (
        rng.randn(16, 5),
        rng.rand(n_targets, 16) >= missing,
        rng.randn(2, n_targets, 6),
    )
    known[:, :4] = True
    cells = Cells(rng.randn(n_targets, 16) * known, known, rng.randn(2, 16), [F @ F.T])
    dense, quick = (form(cells, factors @ factors.swapaxes(1, 2)) for form in (Dense, Diagonalised))
    assert quick.value == pytest.approx(dense.value)
    assert_allclose(quick.traces(), dense.traces(), atol=1e-7)
    assert_allclose(quick.row_blocks(), dense.row_blocks(), atol=1e-8)
    vectors = rng.randn(2, n_targets, 16)
    for ours, theirs in zip(quick.solve(vectors), dense.solve(vectors), strict=True):
        assert_allclose(ours, theirs, atol=1e-7)


def test_one_target_is_plain_reml_and_ready_matrices_are_their_kernels():
    X, Y, precision = problem(missing=0)
    model = fit(X, Y[:, 0], precision)
    plain = BayesianMKLRegressor(KERNELS, covariates=[5], normalize=None).fit(X, Y[:, 0], precision)
    for name in ("variance_shares_", "variance_share_errors_", "log_evidence_", "loo_predictions_"):
        assert_allclose(np.ravel(getattr(model, name)), getattr(plain, name), rtol=1e-3)
    kernels = [KERNELS[0], Gaussian(0.1, columns=[2, 3, 4])]
    stack, listed = (
        stack_kernels(own(X) for own in kernels),
        fit(X, Y, None, kernels, covariates=None),
    )
    ready = fit(stack, Y, None, "precomputed", covariates=None)
    assert_allclose(ready.predict(stack, return_std=True), listed.predict(X, return_std=True), 1e-4)


def test_a_dataframe_with_gaps_is_named_scored_and_left_alone():
    X, Y, _ = problem(90)
    frame = pd.DataFrame(Y, columns=["yield", "<b>", "height"]).astype("Float64")
    model = fit(X, frame)
    assert_allclose(model.completed_targets_, fit(X, Y).completed_targets_)
    assert frame.isna().to_numpy().sum() == np.isnan(Y).sum()
    assert "yield with &lt;b&gt;" in model.summary()._repr_html_()
    row = model.summary().covariances[3]
    B = model.kernel_covariances_[0]
    assert row["ratio"] == pytest.approx(B[0, 1] / np.sqrt(B[0, 0] * B[1, 1]))
    assert model.score(X, frame[["height", "yield", "<b>"]]) == model.score(X, Y) > 0.5
    assert cross_val_score(model, X, frame, cv=3).min() > 0.3
    assert sum(model.view_importances_.values()) == pytest.approx(1)


def test_a_typo_is_set_aside():
    X, Y, _ = problem(120)
    clean, Y[7, 0] = fit(X, Y).predict(X), 5000.0
    with pytest.warns(UserWarning, match="in row 7, so the fit sets it aside"):
        model = fit(X, Y, tol=1e-4)
    assert model.outliers_.tolist() == [7]
    assert (np.abs(model.predict(X) - clean).mean(axis=0) < 0.05 * clean.std(axis=0)).all()


def test_faulty_targets_and_arguments_are_named():
    X, Y, _ = problem(missing=0)
    frame, is_early = pd.DataFrame(Y, columns=["a", "b", "c"]), np.arange(50) < 25
    faults = {
        "Target 'b' has no value": frame.assign(b=np.nan),
        "Targets 'a' and 'c' are never known in the same row": frame.assign(
            a=frame.a.where(is_early), c=frame.c.mask(is_early)
        ),
        "Target 'c' has 2 values": frame.assign(c=frame.c.where(np.arange(50) < 2)),
        "Target 'a' is constant": frame.assign(a=3.0),
        "infinity": frame.assign(a=frame.a.where(is_early, np.inf)),
    }
    for message, y in faults.items():
        with pytest.raises(ValueError, match=message):
            fit(X, y)
    with pytest.raises(ValueError, match="in the rows that have target 'a'"):
        fit(np.column_stack([X[:, :5], is_early]), frame.assign(a=frame.a.where(is_early)))
    for options in ({"kernels": None}, {"per_target": True}, {"inference": "approximate"}):
        with pytest.raises(ValueError, match="correlated_targets=True"):
            fit(X, Y, **options)
    with pytest.raises(ValueError, match="takes no groups"):
        BayesianMKLRegressor(KERNELS, correlated_targets=True).fit(X, Y, groups=is_early)
    with pytest.raises(MemoryLimitError):
        fit(X, Y, memory_limit=1e5)
    with pytest.raises(ValueError, match="correlated_targets=True"):
        BayesianMKLRegressor(KERNELS).fit(X, frame.mask(frame > 100))


@pytest.mark.slow
def test_the_error_of_a_genetic_correlation_matches_its_spread(rng):
    X, found = rng.randn(200, 60), []
    for _ in range(150):
        Y = X @ rng.randn(60, 2) @ [[1, 0.5], [0, 0.75**0.5]] / 60**0.5 + rng.randn(200, 2)
        Y[rng.rand(200, 2) < 0.2] = np.nan
        row = fit(X, Y, None, [Linear()], covariates=None).summary().covariances[2]
        found.append([row["ratio"], row["ratio_error"]])
    ratios, errors = np.array(found).T
    assert ratios.mean() == pytest.approx(0.5, abs=0.04)
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.2)
