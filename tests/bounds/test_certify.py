"""`certify` against exact binomial sums, known errors and leaks."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import sparse
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import mklearn as mk
from benchmarks.certify import SCENARIOS, trial
from mklearn import plot
from mklearn.bounds import certify, disagreement, holdout
from mklearn.kernels import Gaussian, Linear

RANDOM = np.random.RandomState(0)
ROWS = RANDOM.randn(500, 4)
LABELS = np.where(ROWS[:, 0] + RANDOM.randn(500) / 2 > 0, "ill", "well")
X, y, U = ROWS[:200], LABELS[:200], ROWS[200:]
KERNELS = [Gaussian(0.2), Linear()]


class Unfittable(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise AssertionError("The refusal should come before any fit.")


def certified(model, X=X, y=y, U=U, **options):
    return certify(model, X, y, X_unlabelled=U, random_state=0, **options)


@pytest.mark.parametrize(("n", "u", "delta"), [(12, 40, 0.05), (30, 5, 0.2), (4, 110, 0.1)])
def test_the_formula_holds_though_the_disagreement_depends_on_the_held_out_rows(n, u, delta):
    bounds = np.array(
        [[disagreement(k, n, d, u, delta) for d in range(u + 1)] for k in range(n + 1)]
    )
    rates, worst = np.linspace(0, 1, 201), 0.0
    laws = binom.pmf(np.arange(u + 1), u, rates[:, None])
    for error in rates[::2]:
        # For each count of errors, an adversary picks the rate at which the models disagree.
        failures = ((error + rates[:, None] > bounds[:, None]) * laws).sum(axis=2).max(axis=1)
        worst = max(worst, binom.pmf(np.arange(n + 1), n, error) @ failures)
    assert delta / 2 < worst <= delta


@given(st.integers(1, 10**6), st.integers(1, 10**7), st.floats(0, 1), st.floats(0, 1))
def test_the_formula_exceeds_the_counts_and_grows_with_the_confidence(n, u, first, second):
    k, d = int(first * n), int(second * u)
    assert k / n + d / u <= disagreement(k, n, d, u, 0.1) <= disagreement(k, n, d, u, 1e-6) <= 2


@pytest.mark.parametrize("counts", [(50, 750, 30, 1600), (110, 750, 600, 16_000), (5, 50, 9, 300)])
def test_it_is_tighter_than_halving_delta(counts):
    assert disagreement(*counts, 0.05) < holdout(*counts[:2], 0.025) + holdout(*counts[2:], 0.025)


def test_the_counts_are_those_of_a_clone_that_never_saw_the_held_out_rows():
    model = make_pipeline(StandardScaler(), mk.MKLClassifier(KERNELS))
    alone, both = certified(model, U=None), certified(model)
    training, held_out = alone.training_rows, np.delete(np.arange(200), alone.training_rows)
    part, whole = clone(model).fit(X[training], y[training]), clone(model).fit(X, y)
    k, d = (
        (part.predict(X[held_out]) != y[held_out]).sum(),
        (part.predict(U) != whole.predict(U)).sum(),
    )
    assert alone.value == holdout(k, 50, 0.05)
    assert both.value == disagreement(k, 50, d, 300, 0.05) == disagreement(**both.bound.terms)
    for found, expected in ((alone, part), (both, whole)):
        assert (found.model.decision_function(U) == expected.decision_function(U)).all()
    assert not hasattr(model[-1], "classes_")
    assert f"{k} of 50 held-out rows" in str(both)
    assert "fitted on 150 of the 200 rows" in str(alone)
    assert "independent draws" in both.guarantee
    assert pickle.loads(pickle.dumps(both)).guarantee == both.guarantee


@pytest.mark.parametrize("name", SCENARIOS)
def test_repeated_samples(name):
    values, errors = np.transpose([trial(SCENARIOS[name], seed, 0.1) for seed in range(10)])
    assert (values < errors).sum() <= 3  # Four in ten, at a rate of 0.1, have a chance of 1%.
    assert values.mean() < errors.mean() + 0.5


def test_subjects_stay_whole_and_count_once(rng):
    subjects = np.repeat(np.arange(80), rng.randint(1, 9, 80))
    rows = rng.randn(80, 4)[subjects] + rng.randn(len(subjects), 4) / 10
    labels, model = rng.randint(2, size=80)[subjects], KNeighborsClassifier(1)
    assert certified(model, rows, labels, None).value < 0.3  # It recognises the subjects.
    found = certified(model, rows, labels, None, groups=subjects)
    assert found.value > 0.5
    assert found.bound.terms["n"] == 20
    assert np.isin(subjects, subjects[found.training_rows]).sum() == len(found.training_rows)
    others = [f"new {k // 3}" for k in range(300)]
    found = certified(model, rows, labels, groups=subjects, groups_unlabelled=others)
    assert "of 100 unlabelled subjects" in found.guarantee


def test_arguments_of_fit_follow_their_rows():
    groups = np.arange(200) // 2
    search = GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=GroupKFold(2))
    weights = np.where(y == "ill", 9.0, 1.0)
    found = certified(
        search, U=None, groups=groups, params={"groups": groups, "sample_weight": weights}
    )
    rows = found.training_rows
    expected = LogisticRegression().fit(X[rows], y[rows], weights[rows])
    assert found.model.best_estimator_.coef_ == pytest.approx(expected.coef_)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        sparse.coo_matrix,
        lambda rows: pd.DataFrame(rows, columns=list("abcd")),
        lambda rows: pl.DataFrame(rows, schema=list("abcd")),
    ],
)
def test_every_form_of_table_gives_the_same_bound_and_refuses_copies(form):
    model = mk.MKLClassifier(KERNELS)
    assert certified(model, form(X), list(y), form(U)).value == certified(model).value
    with pytest.raises(ValueError, match="overlaps X: 20 of its rows"):
        certified(Unfittable(), form(X), y, form(ROWS[180:].astype(np.float32)))


def test_ready_matrices_lose_the_columns_of_held_out_rows():
    stacks = [mk.stack_kernels([kernel(rows, X) for kernel in KERNELS]) for rows in (X, U)]
    expected = certified(mk.MKLClassifier(KERNELS)).value
    assert certified(mk.MKLClassifier("precomputed"), stacks[0], y, stacks[1]).value == expected
    found = certified(SVC(kernel="precomputed"), X @ X.T, y, U @ X.T)
    assert found.value == certified(SVC(kernel="linear")).value


def test_text_and_sets_of_labels(rng):
    texts = [" ".join(f"w{k}" for k in rng.randint(30, size=8)) for _ in range(400)]
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    assert certified(model, texts[:200], ["w12" in t for t in texts[:200]], texts[200:]).value < 0.2
    with pytest.raises(ValueError, match="overlaps"):
        certified(model, texts[:200], y, texts[150:])
    # One of the two labels is a coin flip, and a row is wrong if either is.
    sets = np.column_stack([X[:, 0] > 0, rng.rand(200) > 0.5])
    assert certified(KNeighborsClassifier(), X, sets, None).value > 0.5


def test_steps_that_work_in_place_harm_nothing():
    rows, others = 5 + 3 * X, 5 + 3 * U
    found = [
        certified(make_pipeline(StandardScaler(copy=copy), LogisticRegression()), rows, y, others)
        for copy in (True, False)
    ]
    assert found[0].value == found[1].value
    assert (rows == 5 + 3 * X).all()
    assert (others == 5 + 3 * U).all()


@pytest.mark.parametrize("n_values", [2, 20, 300, 1000, 30_000])
def test_data_that_repeat_by_chance_are_not_refused(n_values):
    for seed in range(40):
        rows = np.random.RandomState(seed).randint(n_values, size=(700, 1))
        rows = rows if seed % 2 else np.sqrt(rows).round()  # Some values are more common.
        found = certified(KNeighborsClassifier(), rows[:200], y, rows[200:])
        assert found.bound.valid


def test_large_identifiers_and_a_shared_label_make_no_copies(rng):
    for _ in range(20):
        flags = pd.DataFrame(rng.rand(400, 3) < 0.1)
        others = flags[200:].set_axis(range(199, 399))
        assert certified(DummyClassifier(), flags[:200], y, others).bound.valid
    table = np.column_stack([10**9 + np.arange(2000), rng.randint(3, size=(2000, 3))])
    assert certified(DummyClassifier(), table[:1000], np.resize(y, 1000), table[1000:]).bound.valid


def test_repeated_subjects_reach_the_tuner_and_void_the_bounds_from_training_rows(rng):
    subjects = np.repeat(np.arange(40), 5)
    rows, labels = rng.randn(40, 4)[subjects] + X / 100, rng.randint(2, size=40)[subjects]
    tuner = mk.MKLClassifierCV([Gaussian(1.0)], Cs=[10], penalties="l1")
    found = certified(tuner, rows, labels, None, groups=subjects)
    assert found.model.best_score_ < 0.8
    assert list(found.bounds(rows, labels).values()) == [found.bound]


FRAME = pd.DataFrame(ROWS, columns=list("abcd"))
DAYS = np.arange(500).astype("M8[D]")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"U": X}, "overlaps X: 200"),
        ({"U": ROWS}, "overlaps X: 200"),
        ({"X": FRAME[:200], "U": FRAME.iloc[150:, ::-1].round(3)}, "overlaps X: 50 of"),
        ({"U": U[:, :3]}, "columns of X"),
        ({"U": U[:0]}, "at least one row"),
        ({"groups": np.arange(200)}, "Give groups_unlabelled"),
        (
            {"groups": np.arange(200), "groups_unlabelled": np.arange(199.0, 499)},
            '"199" is in both',
        ),
        ({"groups": np.arange(200) % 3, "U": None}, "quarter of the groups"),
        ({"groups": [None, *range(199)], "U": None}, "missing value"),
        ({"groups": "id", "U": None}, "one label for each of the 200 rows"),
        ({"X": FRAME[:200].set_axis([f"p{k // 2}" for k in range(200)])}, r"groups=X\.index"),
        ({"groups": DAYS[:200], "groups_unlabelled": DAYS[199:499].astype("M8[ns]")}, "in both"),
        ({"model": GridSearchCV(make_pipeline(SVC()), {"svc": [FrozenEstimator(SVC())]})}, "never"),
        ({"y": y[:9]}, "inconsistent"),
        ({"y": None}, "class label"),
        ({"y": np.zeros(200)}, "one class only"),
        ({"X": FRAME[:200], "y": pd.Series(y)[::-1], "U": None}, "different row labels"),
        ({"delta": 5}, "delta"),
        ({"model": mk.MKLRidge()}, "MKLRidge is no classifier"),
        ({"model": SVC}, "classifier object"),
        ({"model": SVC(kernel="precomputed")}, "With precomputed kernels"),
        ({"model": make_pipeline(FrozenEstimator(StandardScaler().fit(X)), SVC())}, "never refit"),
    ],
)
def test_refusals_come_before_any_fit(changes, message):
    with pytest.raises(ValueError, match=message):
        certified(**{"model": Unfittable(), **changes})


def test_it_joins_the_report_and_its_plot():
    found = certified(make_pipeline(StandardScaler(), mk.MKLClassifier(KERNELS)))
    report = found.bounds(X, y, inputs="rescaled")
    assert report.best == found.bound == found.report.best
    assert found.value < report["pac_bayes"].value
    assert report["pac_bayes"].valid
    assert not found.bounds(X, y)["pac_bayes"].valid
    assert "The bound to quote is disagreement" in repr(report)
    assert "only its clone" in found.report["holdout"].reason
    pyplot.switch_backend("agg")
    for drawn in (found, report):
        assert f"{found.value:.3g}, to quote" in [t.get_text() for t in plot.bounds(drawn).texts]
    pyplot.close("all")

    alone = certified(mk.MKLClassifier(KERNELS), X[:80], y[:80], None)
    assert alone.bounds(X[:80], y[:80]).best == alone.bound  # though it has under 30 rows
    assert alone.bounds(X[:80], y[:80])["pac_bayes"].valid
    with pytest.raises(ValueError, match="Give the 80 rows"):
        alone.bounds(X, y)
    assert list(certified(SVC()).bounds(X, y)) == ["holdout", "disagreement"]
