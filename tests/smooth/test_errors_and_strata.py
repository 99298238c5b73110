"""Covariates' standard errors, strata, and the model without kernels."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.model_selection import GroupKFold

from mklearn import MKLCox, MKLCoxCV, MKLRidge, inspection
from mklearn.kernels import Gaussian, Linear
from tests import truth

from .problems import loss, make, problem, records

X, y = problem("cox", 90)
TABLE = pd.DataFrame(X, columns=list("abcdef")).assign(
    site=np.array(["x", "y", "z"])[np.arange(90) % 3]
)
KERNELS = [Gaussian(columns=["a"]), Linear(columns=["b", "c"])]


def hessian(function, point, step=1e-3):
    steps = step * np.eye(len(point))
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    return np.array(
        [
            [sum(s * t * function(point + s * a + t * b) for s, t in signs) for a in steps]
            for b in steps
        ]
    ) / (4 * step**2)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("strata", [None, "site"])
def test_the_gap_brackets_the_conic_optimum(ties, strata):
    options = {"C": 0.5, "ties": ties, "strata": strata, "normalize": None, "covariates": "f"}
    kernels, own = [Linear(columns=["a", "d"]), Linear(columns=["b"])], TABLE[:36]
    model = MKLCox(kernels, tol=1e-6, **options).fit(own, y[:36])
    w, groups = cp.Variable(4), None if strata is None else np.arange(36) % 3
    scores = cp.reshape(own[["a", "d", "b", "f"]].to_numpy() @ w, (1, 36), "C")
    objective = cp.square(cp.norm(w[:2]) + cp.abs(w[2])) / 2 + 0.5 * loss(
        "cox", scores, y[:36], ties, groups
    )
    best = truth.solve(cp.Minimize(objective), [])
    assert model.objective_ == pytest.approx(best, rel=1e-5)
    rough = MKLCox(kernels, tol=0.05, **options).fit(own, y[:36])
    assert rough.objective_ * (1 - rough.duality_gap_) - 1e-5 <= best <= rough.objective_ + 1e-5


@pytest.mark.parametrize("kind", ["cox", "binary"])
@pytest.mark.parametrize("n_columns", [0, 2])
def test_errors_are_the_inverse_hessian_of_the_penalised_likelihood(kind, n_columns):
    (X, y), C = problem(kind, 40), 0.3
    X[:, 4] = (X[:, 4] - 50) / 10
    kernels = [Linear(columns=range(n_columns))] if n_columns else []
    model = make(kind, kernels, C, covariates=[4, 5], normalize=None, tol=1e-9).fit(X, y)
    design = np.column_stack([X[:, 4:], X[:, :n_columns], np.ones((40, int(kind != "cox")))])
    scores = cp.Variable((1, 40))
    expression = loss(kind, scores, y)

    def objective(w):
        scores.value = (design @ w)[None]
        return expression.value + np.square(w[2 : 2 + n_columns]).sum() / (2 * C)

    best = minimize(objective, np.zeros(design.shape[1]), options={"gtol": 1e-6}).x
    assert_allclose(model.covariate_coef_, best[:2], atol=1e-4)
    errors = np.sqrt(np.linalg.inv(hessian(objective, best)).diagonal())
    assert_allclose(model.covariate_errors_, errors[:2], rtol=1e-3)
    assert model.duality_gap_ < 1e-8
    row = model.summary().covariates[0]
    ends = np.exp(best[0] + errors[0] * np.array([0, -1.96, 1.96]))
    assert_allclose([row["ratio"], row["low"], row["high"]], ends, rtol=1e-3)
    assert ("hazard ratio" if kind == "cox" else "odds ratio") in str(model.summary())


def test_several_classes_have_the_errors_of_effects_that_sum_to_zero():
    X, y = problem("multinomial", 90)
    model = make("multinomial", [], 5.0, covariates=[1]).fit(X, y)
    pairs = zip(softmax(model.decision_function(X), axis=1), X[:, 1], strict=True)
    information = sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer([1, x], [1, x])) for p, x in pairs
    )
    assert_allclose(model.covariate_coef_.sum(), 0, atol=1e-9)
    errors = np.sqrt(np.linalg.pinv(information, 1e-10).diagonal()[1::2])
    assert_allclose(model.covariate_errors_[:, 0], errors, rtol=1e-6)
    weighted = make("multinomial", [], covariates=[1], class_weight="balanced").fit(X, y)
    assert not hasattr(weighted, "covariate_errors_")


def test_each_stratum_has_its_own_baseline_and_concordance():
    model = MKLCox(KERNELS, covariates="e", strata=["site", "f"], ties="breslow").fit(TABLE, y)
    risks, times = model.predict(TABLE), model.unique_times_
    assert risks.mean() == pytest.approx(0, abs=1e-9)
    hazards = pickle.loads(pickle.dumps(model)).predict_cumulative_hazard_function(TABLE, True)
    scores = []
    for rows in TABLE.groupby(["site", "f"]).indices.values():
        own, odds = y[rows], np.exp(risks[rows])
        steps = [
            own["event"][own["time"] == t].sum() / (odds[own["time"] >= t].sum() or 1)
            for t in times
        ]
        assert_allclose(hazards[rows], np.outer(odds, np.cumsum(steps)), rtol=1e-6)
        scores.append(model.score(TABLE.iloc[rows], own))
    assert min(scores) < model.score(TABLE, y) < max(scores)
    stretched = records(y["event"], y["time"] * np.where(TABLE["site"] == "x", 9.5, 1.0))
    assert_allclose(model.fit(TABLE, stretched).predict(TABLE), risks, atol=1e-6)


def test_default_kernels_and_tests_of_views_leave_the_strata_out():
    model = MKLCox(strata="site").fit(TABLE, y)
    assert "site" not in " ".join(model.kernel_names_)
    # A view that only tells the stratum, whose hazards differ, is no finding.
    table = TABLE.assign(echo=(TABLE["site"] == "x") + TABLE["d"] / 10)
    stretched = records(y["event"], y["time"] + np.where(TABLE["site"] == "x", 50, 0))
    kernels = [Linear(columns="echo")]
    assert inspection.view_score_test(MKLCox(kernels), table, stretched).significant
    assert not inspection.view_score_test(
        MKLCox(kernels, strata="site"), table, stretched
    ).significant
    found = inspection.view_significance(MKLCox(kernels, strata="site"), table, stretched)
    assert not found.significant


def test_the_tuner_scores_within_strata_even_new_ones():
    pairs = TABLE.assign(pair=np.arange(90) // 3)
    outcome = records(np.ones(90), y["time"])
    tuner = MKLCoxCV(KERNELS, Cs=3, strata="pair", covariates="e", cv=GroupKFold(3))
    assert tuner.fit(pairs, outcome, groups=pairs["pair"]).best_score_ > 0.05
    assert tuner.covariate_errors_ > 0
    alone = MKLCoxCV([], strata="pair", covariates="e", cv=GroupKFold(3))
    assert alone.fit(pairs, outcome, groups=pairs["pair"]).best_score_ < tuner.best_score_


def test_faulty_strata_are_named():
    faults = {
        "The stratum site=z has no event among its 30 rows": (
            TABLE,
            records(y["event"] & (TABLE["site"] != "z"), y["time"]),
        ),
        r"NaN in row 2, .*site.*defines the strata": (TABLE.replace({"site": {"z": None}}), y),
        'Covariate "e" does not vary within the strata': (TABLE.assign(e=np.arange(90) % 3), y),
        "Each row is a stratum": (TABLE.assign(site=X[:, 0]), records(np.ones(90), y["time"])),
        "strata must name columns": (TABLE.drop(columns="site"), y),
    }
    for message, data in faults.items():
        for model in (MKLCox, MKLCoxCV):
            with pytest.raises(ValueError, match=message):
                model(KERNELS, strata="site", covariates="e").fit(*data)
    model = MKLCox(KERNELS, strata="site").fit(TABLE, y)
    for method in (model.predict, model.predict_survival_function):
        with pytest.raises(ValueError, match="Row 2 is in the stratum site=new, which fit did not"):
            method(TABLE.replace({"site": {"z": "new"}}))
    assert "Each of 3 strata, by site," in str(model.summary())
    with pytest.raises(ValueError, match="strata has an entry for each row"):
        MKLCox(KERNELS, strata=TABLE["f"].astype(int)).fit(TABLE, y)
    with pytest.raises(ValueError, match="'efron', 'breslow'"):
        MKLCox(ties="exact").fit(X, y)
    with pytest.raises(ValueError, match=r"kernels is empty.*or covariates"):
        MKLRidge([]).fit(X, X[:, 0])


@pytest.mark.slow
def test_intervals_cover_when_a_view_confounds_the_covariate(rng):
    hits = []
    for _ in range(200):
        Z = rng.randn(200, 31)
        Z[:, 0] += Z[:, 1:].sum(axis=1) / 4
        times = rng.exponential(np.exp(-0.5 * Z[:, 0] - Z[:, 1:] @ rng.randn(30) / 30**0.5 * 0.7))
        model = MKLCox([Linear()], C=0.5, covariates=[0]).fit(
            Z, records(times < 2, times.clip(max=2))
        )
        (row,) = model.summary().covariates
        hits.append(row["low"] < np.exp(0.5) < row["high"])
    assert 0.91 <= np.mean(hits) <= 0.99
