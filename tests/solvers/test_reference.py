"""Optima that others have computed on public data. These tests need the benchmark data folder."""

import json
from functools import partial

import numpy as np
import pytest

from benchmarks import data, real_data
from benchmarks.workloads import WORKLOADS
from mklearn import (
    LPBoostClassifier,
    LPBoostMKLClassifier,
    MKLClassifier,
    MKLRegressor,
    MKLRidge,
    OneClassMKL,
)
from mklearn.kernels import Gaussian, Linear
from mklearn.penalties import L1, VSKL, ElasticNet, Lp, Uniform
from tests import truth
from tests.checks import check_model
from tests.searches.test_lpboost_mkl import assert_optimal
from tests.solvers.test_solvers import PROMISED_GAPS

OPTIMA = data.data_folder().parent / "reference" / "optima.json"
PENALTIES = {
    "l1": lambda _: L1(),
    "lp": Lp,
    "uniform": lambda _: Uniform(),
    "elastic_net": ElasticNet,
    "vskl": lambda q: VSKL(float(q), np.arange(12) // 4),
}
ESTIMATORS = {
    "svc": MKLClassifier,
    "shared": MKLClassifier,
    "crammer_singer": partial(MKLClassifier, multi_class="crammer_singer"),
    "svr": MKLRegressor,
    "ridge": MKLRidge,
    "one_class": OneClassMKL,
}
EVERY_CASE = json.loads(OPTIMA.read_text()) if OPTIMA.exists() else []
CASES = [case for case in EVERY_CASE if case["task"] != "lpboost"]

pytestmark = pytest.mark.skipif(not CASES, reason=f"needs {OPTIMA} and the data beside it")


def load_case(case):
    X, y, *_ = data.split(case["data"], case["rows"], case["seed"])
    kernels = []
    for block in np.array_split(np.arange(X.shape[1]), 3):
        kernels += [Gaussian(factor / len(block), columns=block) for factor in (0.25, 1, 4)]
        kernels.append(Linear(columns=block))
    return X, y, kernels


def fit_case(case, **options):
    X, y, kernels = load_case(case)
    penalty = PENALTIES[case["penalty"][0]](case["penalty"][1])
    options |= {key: case[key] for key in ("C", "epsilon", "alpha", "nu") if key in case}
    y = (y - y.mean()) / y.std() if case["task"] in ("svr", "ridge") else y
    check_model(
        ESTIMATORS[case["task"]](kernels, penalty=penalty, **options), X, y, case["optimum"]
    )


@pytest.mark.parametrize(
    "case", [pytest.param(c, id=f"{c['task']}-{c['penalty']}-{c.get('C')}") for c in CASES]
)
def test_reference_optimum(case):
    fit_case(case, tol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("solver", PROMISED_GAPS)
@pytest.mark.parametrize("C", [0.02, 1])
def test_classical_solvers_on_the_l1_cases(solver, C):
    cases = [case for case in CASES if case["penalty"][0] == "l1" and case.get("C", 1) == C]
    cases = [case for case in cases if (case["task"], solver) != ("crammer_singer", "smo")]
    assert cases
    for case in cases:
        fit_case(case, solver=solver, tol=PROMISED_GAPS[solver])


@pytest.mark.parametrize("case", [case for case in CASES if case["penalty"][0] == "vskl"])
def test_mirror_descent_on_the_vskl_cases(case):
    fit_case(case, solver="mirror_descent", tol=1e-2)


@pytest.mark.parametrize(
    ("workload", "name", "optimum", "kept"),
    [
        ("uci", "liver", 15155.634, 11),
        ("uci", "pima", 27456.403, 13),
        ("uci", "ionosphere", 5359.0438, 20),
        ("uci", "wpbc", 4371.7698, 18),
        ("uci", "sonar", 5574.1928, 27),
        ("views", "mfeat", 72.287807, 7),
    ],
)
def test_workload_optimum(workload, name, optimum, kept):
    job = WORKLOADS[workload].make_job(name)
    job.model.set_params(tol=1e-6)
    job.ours()
    assert job.model.objective_ == pytest.approx(optimum, rel=1.5e-6)
    assert np.count_nonzero(job.model.kernel_weights_) == kept


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "column_generation"])
@pytest.mark.parametrize("case", [case for case in EVERY_CASE if case["task"] == "lpboost"])
def test_lpboost_over_kernels(case, solver):
    X, y, kernels = load_case(case)
    model = LPBoostMKLClassifier(kernels, nu=case["nu"], solver=solver).fit(X, y)
    assert_optimal(model, truth.normalized_grams(kernels, X), y, case["optimum"])
    assert model.duality_gap_ <= 1e-4


def test_lpboost_over_stumps():
    X, y, *_ = data.split("heart", 120)
    assert LPBoostClassifier(
        nu=0.2,
    ).fit(X, y).objective_ == pytest.approx(0.06546821)


def test_string_kernels_on_splice_junctions():
    assert real_data.splice() >= 0.955


@pytest.mark.slow
def test_adult_goes_in_with_its_categories():
    assert real_data.adult(step=5) > 0.84
