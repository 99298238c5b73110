"""The score test, against exact laws and simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mklearn import (
    BayesianMKLClassifier,
    BayesianMKLRegressor,
    MKLClassifier,
    MKLCox,
    MKLCoxCV,
    MKLRidge,
)
from mklearn.inspection import view_score_test
from mklearn.inspection.quadratic_forms import QuadraticForm
from mklearn.kernels import Delta, Gaussian, Linear, Standardized, per_view, stack_kernels
from tests.smooth.problems import records

VIEWS = {"rna": range(5), "protein": range(5, 10)}


def imhof(values):
    """P(Σ values · χ² > 0), by inverting the characteristic function."""

    def integrand(u):
        angle, size = np.arctan(values * u).sum() / 2, np.log1p((values * u) ** 2).sum() / 4
        return np.sin(angle) * np.exp(-size) / u

    return 0.5 + integrate.quad(integrand, 0, np.inf, limit=500)[0] / np.pi


def outcome(kind, score, rng):
    if kind == "survival":
        times = rng.exponential(np.exp(-score))
        return MKLCox, records(times < 0.5, times.clip(max=0.5))
    if kind == "classes":
        return BayesianMKLClassifier, score + rng.logistic(size=len(score)) > 2.5
    noise = rng.lognormal(size=len(score)) if kind == "skewed" else rng.randn(len(score))
    return MKLRidge, score + noise


@given(st.integers(0, 10**6), st.sampled_from([30, 200]), st.floats(0.5, 5))
def test_the_tail_is_that_of_the_characteristic_function(seed, size, z):
    rng = np.random.RandomState(seed)
    values = np.arange(1.0, size + 1) ** -rng.uniform(0.3, 2)
    values -= (values.sum() + z * np.sqrt(2 * values.var() * size)) / size
    vectors = stats.ortho_group.rvs(size, random_state=rng)
    found = QuadraticForm.of(vectors * values @ vectors.T).tail()
    assert found == pytest.approx(imhof(values / np.abs(values).max()), rel=0.25, abs=1e-7)


@pytest.mark.parametrize("n_rows", [40, 300])
@pytest.mark.parametrize("slope", [0.1, 0.6, 1.2])
def test_one_column_has_the_p_value_of_the_t_test_far_into_the_tail(n_rows, slope, rng):
    X = rng.randn(n_rows, 2)
    y = (
        slope * X[:, 0]
        + 3 * X[:, 1]
        + rng.permutation(stats.norm.ppf((np.arange(n_rows) + 0.5) / n_rows))
    )
    Z = np.column_stack([np.ones(n_rows), X])
    coef, (squares,) = np.linalg.lstsq(Z, y, rcond=None)[:2]
    t = coef[1] / np.sqrt(np.linalg.inv(Z.T @ Z)[1, 1] * squares / (n_rows - 3))
    found = view_score_test(MKLRidge([Linear(columns=0)], covariates=[1]), X, y).p_values["x0"]
    exact = 2 * stats.t.sf(abs(t), n_rows - 3)
    if exact > 1e-20:
        assert np.log(found) == pytest.approx(np.log(exact), abs=0.2, rel=0.1)
    else:  # So far out, taking the small eigenvalues as normal errs on the safe side.
        assert exact / 2 < found < 1e-19


@pytest.mark.parametrize("kind", ["numbers", "skewed", "classes", "survival"])
def test_it_finds_the_view_that_matters_and_not_the_covariates_echo(kind, rng):
    X = rng.randn(400, 11)
    X[:, 5:10] += X[:, 10:]
    make, y = outcome(kind, X[:, 0] + X[:, 10], rng)
    found = view_score_test(make(per_view(Gaussian(), VIEWS), covariates=[10]), X, y)
    assert found.significant == ["rna"]
    assert list(found.p_values) == ["rna", "protein"]
    assert found.adjusted_p_values["rna"] == 2 * found.p_values["rna"]
    assert "rna (p = " in found.sentence
    assert "protein" in view_score_test(make(per_view(Gaussian(), VIEWS)), X, y).significant


def test_every_way_to_give_the_kernels(rng):
    X = rng.randn(120, 10)
    y, kernels = X[:, 0] + rng.randn(120), per_view(Linear(), VIEWS)
    expected = view_score_test(MKLRidge(kernels), X, y).p_values
    stack = stack_kernels(kernel(X) for kernel in kernels)
    found = view_score_test(BayesianMKLRegressor("precomputed"), stack, y).p_values
    assert list(found.values()) == pytest.approx(list(expected.values()))
    assert view_score_test(BayesianMKLRegressor(views=VIEWS), X, y).significant == ["rna"]
    assert "x0" in view_score_test(MKLClassifier(), X, y > 0).significant
    assert view_score_test(MKLCoxCV(kernels), X, records(np.ones(120), np.exp(-y))).significant
    assert view_score_test(make_pipeline(StandardScaler(), MKLRidge(kernels)), X, y).significant
    with pytest.warns(UserWarning, match="120 rows are copies"):
        doubled = view_score_test(MKLRidge(kernels), np.tile(X, (2, 1)), np.tile(y, 2))
    assert doubled.p_values == pytest.approx(expected)


def test_a_kernel_that_says_nothing_has_p_one(rng):
    X = pd.DataFrame({"row": range(60), "age": rng.randn(60), "one": 1.0})
    kernels = [Delta(columns="row"), Linear(columns="age"), Gaussian(columns="one")]
    found = view_score_test(MKLRidge(kernels, covariates="age"), X, X["age"] + rng.randn(60))
    assert list(found.p_values.values()) == [1, 1, 1]


def test_what_it_cannot_test_is_refused(rng):
    X = rng.randn(60, 10)
    faults = {
        "two classes": (MKLClassifier(), np.arange(60) % 3),
        "one column of numbers": (MKLRidge(), X[:, :2]),
        "no test for counts": (BayesianMKLRegressor(likelihood="poisson"), np.arange(60)),
        "learns from y": (make_pipeline(SelectKBest(k=2), MKLRidge()), X[:, 0]),
        "no views to test": (MKLRidge([], covariates=[0]), X[:, 1]),
    }
    for message, (model, y) in faults.items():
        with pytest.raises(ValueError, match=message):
            view_score_test(model, X, y)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["numbers", "skewed", "classes", "survival"])
def test_the_level_holds_for_heavy_tailed_columns(kind, rng):
    X, found = rng.standard_t(4, (200, 201)), []
    kernels = per_view(Linear(), {k: range(4 * k, 4 * k + 4) for k in range(50)})
    for _ in range(120):
        make, y = outcome(kind, X[:, 200].clip(-2, 2) / 2, rng)
        found += view_score_test(make(kernels, covariates=[200]), X, y).p_values.values()
    assert 0.02 < np.mean(np.less(found, 0.05)) < 0.062
    assert np.mean(np.less(found, 0.001)) < 0.0025


def test_rows_that_are_alike_only_in_x_all_count(rng):
    X = rng.lognormal(size=(300, 3)) * (np.arange(300) >= 120)[:, None]
    score = (X[:, 0] > 0) + rng.randn(300)
    for model, y in ((MKLRidge([Linear()]), score), (MKLClassifier([Linear()]), score > 0.5)):
        found = view_score_test(model, X, y)
        assert (found.n_rows, found.significant) == (300, ["all"])


def rejections(draw, count=100):
    return np.mean(
        [p < 0.05 for _ in range(count) for p in view_score_test(*draw()).p_values.values()]
    )


@pytest.mark.slow
def test_cells_that_are_missing_with_the_outcome_are_no_finding(rng):
    def draw():
        X, y = rng.randn(200, 10), rng.rand(200) < 0.5
        X[rng.rand(200, 10) < np.where(y, 0.2, 0.05)[:, None]] = np.nan
        return MKLClassifier(per_view(Standardized(Gaussian()), VIEWS)), X, y

    assert rejections(draw) < 0.1


@pytest.mark.slow
def test_a_noisier_group_with_more_variants_is_no_finding(rng):
    def draw():
        group = rng.rand(200) < 0.2
        X = np.column_stack(
            [rng.binomial(2, np.where(group, 0.3, 0.05)[:, None], (200, 10)), group]
        )
        return (
            MKLRidge(per_view(Linear(), VIEWS), covariates=[10]),
            X,
            rng.randn(200) * (1 + 2 * group),
        )

    assert rejections(draw, 150) < 0.09


@pytest.mark.slow
@pytest.mark.parametrize(("strata", "slope"), [(None, 0.25), ([1], 0.5)])
def test_under_cox_it_has_the_power_of_walds_test(strata, slope, rng):
    found = []
    for _ in range(150):
        X = np.column_stack([rng.randn(120), np.arange(120) // 2])
        y = records(np.ones(120), rng.exponential(np.exp(-slope * X[:, 0])))
        (p,) = view_score_test(MKLCox([Linear(columns=0)], strata=strata), X, y).p_values.values()
        wald = MKLCox([], covariates=[0], strata=strata).fit(X, y).summary().covariates[0]
        found.append([p < 0.05, wald["p_value"] < 0.05])
    assert np.diff(np.mean(found, axis=0)) < 0.06
