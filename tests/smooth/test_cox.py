"""Survival outcomes as people hold them, and agreement with scikit-survival."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mklearn import MKLClassifier, MKLCox, MKLCoxCV
from mklearn.kernels import Gaussian, Linear
from mklearn.model.survival import concordance
from tests.catalogue import each_library, make_frame

from .problems import problem, records, survival

X, y = problem("cox", 80)
EVENTS, TIMES = y["event"], y["time"]
KERNELS = [Gaussian(columns=[0]), Linear(columns=[1, 2])]


def fit(y):
    return MKLCox(KERNELS).fit(X, y)


def sksurv(module):
    return pytest.importorskip(f"sksurv.{module}", reason="make test-omics installs it")


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("C", [0.01, 1.0, 100.0])
def test_one_linear_kernel_is_scikit_survivals_model(C, ties):
    peer = sksurv("linear_model").CoxPHSurvivalAnalysis([1 / C] * 4 + [0, 0], tol=1e-13)
    peer.set_params(alpha=np.array(peer.alpha), ties=ties).fit(X, y)
    model = MKLCox([Linear(columns=range(4))], C=C, normalize=None, covariates=[4, 5], ties=ties)
    assert_allclose(model.fit(X, y).predict(X), peer.predict(X) - peer.predict(X).mean(), atol=1e-5)
    assert_allclose(model.covariate_coef_, peer.coef_[4:], atol=1e-6)
    assert_array_equal(model.unique_times_, peer.unique_times_)
    assert model.score(X, y) == pytest.approx(peer.score(X, y))
    if ties == "efron":  # Its baseline is Breslow's under either rule, where ours follows R.
        return
    for name in ("predict_survival_function", "predict_cumulative_hazard_function"):
        ours, theirs = getattr(model, name), getattr(peer, name)
        assert_allclose(ours(X, return_array=True), theirs(X, return_array=True), 1e-5, 1e-6)
        assert_allclose(ours(X)[3]([0, 0.5, 7]), theirs(X)[3]([0, 0.5, 7]), 1e-5, 1e-6)


def test_it_works_in_scikit_survivals_pipelines_and_metrics():
    metrics, times = sksurv("metrics"), np.array([1.0, 2.0, 4.0])
    pipeline = make_pipeline(StandardScaler(), MKLCox(KERNELS)).fit(X, y)
    curves = np.array([curve(times) for curve in pipeline.predict_survival_function(X)])
    scorer = metrics.as_integrated_brier_score_scorer(pipeline, times).fit(X, y)
    assert -scorer.score(X, y) == pytest.approx(metrics.integrated_brier_score(y, y, curves, times))
    assert metrics.as_cumulative_dynamic_auc_scorer(pipeline, times).fit(X, y).score(X, y) > 0.7


def test_curves_are_breslows_even_for_a_covariate_far_from_zero():
    shifted = X + np.array([0, 0, 0, 0, 1e6, 0])
    model = MKLCox(KERNELS, covariates=[4], ties="breslow").fit(shifted, y)
    hazards = np.exp(model.predict(shifted) - model.predict(shifted).mean())
    steps = [EVENTS[t == TIMES].sum() / hazards[t <= TIMES].sum() for t in np.unique(TIMES)]
    expected = np.exp(-np.outer(hazards, np.cumsum(steps)))
    assert_allclose(model.predict_survival_function(shifted, return_array=True), expected, 1e-7)
    late = MKLCox(KERNELS).fit(X, records(EVENTS, TIMES + 5)).predict_survival_function(X)[0]
    assert late(4.9) == 1 > late(5) == late(5.5)
    with pytest.raises(ValueError, match="the last one seen in fit"):
        late(1e3)


@given(seed=st.integers(0, 2**31))
def test_concordance_counts_every_pair(seed):
    random = np.random.RandomState(seed)
    own, risks, weights = (
        survival(random.randn(25), seed),
        random.randint(4, size=25),
        random.rand(25),
    )
    agreeing = total = 0.0
    for i, j in itertools.permutations(range(25), 2):
        if own[i]["event"] and (own[j]["time"], not own[j]["event"]) > (own[i]["time"], False):
            total += weights[i] * weights[j]
            agreeing += weights[i] * weights[j] * (np.sign(risks[i] - risks[j]) + 1) / 2
    assert concordance(own, 1.0 * risks, weights) == pytest.approx(agreeing / total)


@each_library
def test_every_form_of_y_gives_the_same_fit(library):
    expected = fit(y).predict(X)
    for columns in (
        {"event": EVENTS, "time": TIMES},
        {"time": TIMES, "event": EVENTS.astype(int)},
        {"Time": TIMES.astype(int), "EVENT": 1.0 * EVENTS},
        {"OS.time": TIMES, "OS_event": EVENTS.astype(np.int8)},
        {"isDead": EVENTS, "time": np.log1p(TIMES)},
    ):
        as_records = np.rec.fromarrays(list(columns.values()), names=list(columns))
        for own in (make_frame(library, columns), as_records, np.asarray(as_records)):
            assert_allclose(fit(own).predict(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"event": 0 * EVENTS, "time": TIMES}, "no event: all 80 samples are censored"),
        ({"event": EVENTS, "time": TIMES - 1}, r"negative time, -1, in row \d"),
        ({"event": EVENTS + 1, "time": TIMES}, r"row \d+ has 2\. Compare it"),
        ({"event": np.where(EVENTS, "dead", "alive"), "time": TIMES}, "must be True or 1"),
        ({"event": EVENTS, "time": np.append(TIMES[1:], np.nan)}, r"time.*NaN.*row 79"),
        ({"event": np.append(np.nan, EVENTS[1:]), "time": TIMES}, r"event.*NaN.*row 0"),
        ({"event": EVENTS, "time": np.append(TIMES[1:], np.inf)}, "infinity"),
        ({"event": EVENTS, "time": pd.to_timedelta(TIMES, "D")}, "dates or durations"),
        ({"a": 1 * EVENTS, "b": 1 * (TIMES > 1)}, 'Name it "event"'),
        ({"censored": ~EVENTS, "time": TIMES}, "can mark the events, or the rows without"),
        *(
            ({name: flags, "AVAL": TIMES}, "can mark the events")
            for name in ("CNSR", "event_free", "is_alive", "no_event", "status", "censor", "OS")
            for flags in (1 * EVENTS, EVENTS)
        ),
        ({"event": EVENTS, "time": TIMES, "weight": TIMES}, "would ignore any other"),
        ({"start": TIMES / 2, "event": EVENTS, "time": TIMES}, "no late entry"),
        ({"event": EVENTS[1:], "time": TIMES[1:]}, "80 rows and 79 outcomes"),
        ({"event": np.arange(80) == 79, "time": np.arange(80)}, "Only 1 sample is at risk"),
    ],
)
def test_a_faulty_outcome_is_named(columns, message):
    for model in (MKLCox(KERNELS), MKLCoxCV(KERNELS)):
        with pytest.raises(ValueError, match=message):
            model.fit(X, pd.DataFrame(columns))


def test_the_layout_of_scikit_survival_settles_what_cens_means():
    named = np.rec.fromarrays([EVENTS, TIMES], names="cens,time")
    assert_array_equal(fit(named).predict(X), fit(y).predict(X))


def test_y_in_another_order_or_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="different row labels"):
        MKLCox().fit(pd.DataFrame(X), pd.DataFrame(y)[::-1])
    with pytest.raises(ValueError, match="record array or a dataframe"):
        fit(np.column_stack([EVENTS, TIMES]))
    with pytest.raises(ValueError, match="use MKLCox"):
        MKLClassifier().fit(X, y)
    with pytest.raises(ValueError, match="no comparable pair"):
        fit(y).score(X[~EVENTS], y[~EVENTS])


def test_the_tuner_takes_any_splitter_and_few_events():
    tuner = MKLCoxCV(KERNELS, Cs=3, cv=StratifiedKFold(3)).fit(X, pd.DataFrame(y))
    assert tuner.scoring_ == "partial_likelihood"
    assert tuner.score(X, pd.DataFrame(y)) == tuner.best_estimator_.score(X, y)
    assert cross_val_score(MKLCoxCV(KERNELS, Cs=2), X, y, cv=2).min() > 0.6
    assert np.isfinite(
        MKLCoxCV(KERNELS, Cs=2).fit(X, records(np.arange(80) < 3, TIMES)).best_score_
    )
    assert MKLCoxCV(KERNELS, Cs=2).fit(X, records(np.ones(80), TIMES)).beats_constant_
    with pytest.raises(ValueError, match="'concordance', 'partial_likelihood'"):
        MKLCoxCV(scoring="r2").fit(X, y)
