"""What mklearn relies on in threadpoolctl, HiGHS, scikit-learn, Arrow and skops."""

import threading
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, cross_validate
from threadpoolctl import threadpool_info, threadpool_limits

from mklearn import BayesianMKLRegressor, LPBoostClassifier, MKLClassifier, MKLRidge, MKLRidgeCV
from mklearn.bounds import certify
from mklearn.common.threads import threads
from mklearn.kernels import Gaussian, Standardized
from tests.samples import regression

X, y = regression(60)
GRID = {"alphas": [0.3], "penalties": ["l1"], "tol": 1e-9}


def blas_threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


def test_blas_is_restored_when_the_first_of_two_fits_ends_first():
    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with threads(2):
            entered.set()
            may_leave.wait(60)

    def limited(count):
        with threadpool_limits(count):
            return max(blas_threads())

    with (
        threadpool_limits(limits=None),
        ThreadPoolExecutor(1) as first,
        ThreadPoolExecutor(1) as other,
    ):
        with ThreadPoolExecutor(1) as setter:  # A thread that has ended controls nothing.
            setter.submit(threadpool_limits, 2).result()
        held = threads(2)
        first.submit(held.__enter__).result()
        later = other.submit(second)
        entered.wait(60)
        first.submit(held.__exit__, None, None, None).result()
        during = blas_threads()
        may_leave.set()
        later.result()
        assert (during, max(blas_threads())) == ({1}, 2)
        assert first.submit(limited, 3).result() == other.submit(limited, 3).result() == 3


def test_highs_leaves_no_thread_and_works_beside_a_pool_of_another_size():
    def solve(n_threads):
        program = highspy.Highs()
        program.setOptionValue("output_flag", False)
        program.setOptionValue("threads", n_threads)
        program.addVars(1, np.zeros(1), np.ones(1))
        return program.run()

    assert solve(3) == highspy.HighsStatus.kOk
    before = psutil.Process().num_threads()
    assert LPBoostClassifier().fit(X, y > np.median(y)).duality_gap_ <= 1e-3
    assert psutil.Process().num_threads() <= before
    assert solve(2) == highspy.HighsStatus.kOk
    highspy.Highs.resetGlobalScheduler(True)


def test_routing_brings_groups_to_a_tuners_splitter():
    ours = MKLRidgeCV([Gaussian()], cv=GroupKFold(3), **GRID)
    theirs = GridSearchCV(MKLRidge([Gaussian()], tol=1e-9), {"alpha": [0.3]}, cv=GroupKFold(3))
    options = {"cv": GroupKFold(2), "params": {"groups": np.arange(60) // 4}}
    with config_context(enable_metadata_routing=True):
        runs = [
            cross_validate(own, X, y, return_estimator=True, **options) for own in (ours, theirs)
        ]
    assert_allclose(*(run["estimator"][0].best_score_ for run in runs), 1e-6)


@pytest.mark.parametrize("kernel", [Gaussian(0.2), Gaussian()])
def test_leave_one_out_with_weights_is_that_of_a_grid_search(kernel, rng):
    options = {"cv": LeaveOneOut(), "scoring": "neg_mean_squared_error"}
    ours = MKLRidgeCV([kernel], **GRID, **options)
    theirs = GridSearchCV(MKLRidge([kernel], tol=1e-9), {"alpha": [0.3]}, **options)
    weights = rng.lognormal(size=20)
    found = [own.fit(X[:20], y[:20], sample_weight=weights).best_score_ for own in (ours, theirs)]
    assert_allclose(*found, 1e-6)


def test_arrow_tables_are_cut_into_folds_and_held_out_rows():
    text = getattr(pa, "string_view", pa.string)()
    table = pa.table({"a": X[:, 0], "kind": pa.array(list("abc" * 20), text)})
    frame, labels = pd.DataFrame(table.to_pydict()), y > np.median(y)
    scores = [MKLRidgeCV(**GRID).fit(own, y).best_score_ for own in (table, frame)]
    assert_allclose(*scores)
    found = certify(MKLClassifier(), table, pa.array(labels), random_state=0)
    assert found.value == certify(MKLClassifier(), frame, labels, random_state=0).value


def test_feature_selection_knows_that_standardized_kernels_take_missing_cells():
    rows = X[:, :3].copy()
    rows[::9, 2] = np.nan
    selector = SequentialFeatureSelector(
        MKLRidge([Standardized(Gaussian())]), n_features_to_select=1, cv=2
    )
    assert selector.fit(rows, rows[:, 1]).get_support().tolist() == [False, True, False]


def test_skops_saves_views_and_covariates_that_are_pandas_indexes():
    io = pytest.importorskip("skops.io", reason="The extra 'test' has it")
    frame = pd.DataFrame(X, columns=list("abcde"))
    options = {"views": {"first": frame.columns[:2]}, "covariates": frame.columns[4:]}
    saved = io.dumps(model := BayesianMKLRegressor(**options).fit(frame, y))
    loaded = io.loads(saved, trusted=io.get_untrusted_types(data=saved))
    assert_allclose(loaded.predict(frame), model.predict(frame))
