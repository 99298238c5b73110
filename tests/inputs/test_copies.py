"""The one rule for copies of rows: what it finds, what it leaves, and what follows for bounds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.copies import INDEPENDENT, subjects_of
from mklearn import BayesianMKLClassifier, BayesianMKLRegressor, MKLClassifier
from mklearn.bounds import certify
from mklearn.kernels import Delta, Gaussian

CHANGES = {
    "equal": lambda X: X,
    "six decimals": lambda X: X.round(6),
    "two decimals": lambda X: X.round(2),
    "single precision": lambda X: X.astype(np.float32),
    "jitter": lambda X: X + 1e-3 * np.random.RandomState(1).randn(*X.shape),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("count", [150, 30])
def test_copies_are_found_however_they_were_rounded(change, form, count, rng):
    X = rng.randn(150, 6)
    found = subjects_of(form(np.vstack([X, CHANGES[change](X[:count])])))
    assert_array_equal(found, np.r_[:150, :count])


@given(st.integers(0, 99), st.lists(st.sampled_from([-1e9, 1e-9, 1.0]), min_size=4, max_size=4))
def test_units_order_and_missing_cells_do_not_matter(seed, units):
    rng = np.random.RandomState(seed)
    X, rows = rng.randn(60, 4), rng.permutation(np.r_[:60, :60, :20])
    X[::7, 0] = np.nan
    table = (X[rows] + 1e-6 * rng.randn(140, 4) + 100) * units
    assert_array_equal(subjects_of(table), pd.factorize(rows)[0])


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_and_replicated_designs_have_no_copies(name):
    tables = (INDEPENDENT[name](np.random.RandomState(seed), 600) for seed in range(3))
    assert [subjects_of(X).max() + 1 for X in tables] == [600] * 3


def test_the_cells_of_a_nested_design_are_a_finding(rng):
    sample = np.arange(60) // 2
    X, y = np.column_stack([sample, sample // 3]), 3 * rng.randn(30)[sample] + rng.randn(60)
    model = BayesianMKLRegressor([Delta(columns=0, view="sample"), Delta(columns=1)]).fit(X, y)
    assert model.view_importances_["sample"] > 0.7


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("n_unlabelled", [0, 200])
def test_a_certificate_counts_renamed_copies_once(change, n_unlabelled, rng):
    def table(rows, first):
        return (
            pd.DataFrame(rows)
            .add_prefix("x")
            .assign(name=[f"s{first + k}" for k in range(len(rows))])
        )

    X, y = rng.randn(150, 4), np.tile(rng.rand(150) < 0.5, 2)
    drop = FunctionTransformer(lambda frame: frame.drop(columns="name"))
    found = certify(
        make_pipeline(drop, KNeighborsClassifier(1)),
        table(np.vstack([X, CHANGES[change](X)]), 0),
        y,
        X_unlabelled=table(np.vstack([X[:1], rng.randn(200, 4)]), 300) if n_unlabelled else None,
        random_state=0,
    )
    assert found.value > 0.5
    assert (found.n_subjects, found.bound.terms.get("u", 0)) == (150, n_unlabelled)


def test_rounded_training_rows_are_no_hold_out_rows(rng):
    X, y = rng.randn(100, 4), rng.rand(100) < 0.5
    model = MKLClassifier([Gaussian(3.0)], C=100).fit(X, y)
    assert not model.bounds(X, y, 0.05, X[:40].round(3), y[:40])["holdout"].valid


@pytest.mark.parametrize("kernels", [None, [Gaussian(3.0)]])
@pytest.mark.parametrize("inference", ["exact", "approximate"])
def test_left_out_scores_of_noise_with_rounded_copies(kernels, inference, rng):
    X, y = rng.randn(150, 5), np.tile(rng.randn(150), 2)
    X, y = np.vstack([X, X.round(2)]), np.append(y[:150], y[150:].round(3))
    options = {"kernels": kernels, "inference": inference}
    assert (
        np.mean(BayesianMKLClassifier(**options).fit(X, y > 0).loo_predictions_ == (y > 0)) < 0.65
    )
    assert (
        np.mean((BayesianMKLRegressor(**options).fit(X, y).loo_predictions_ - y) ** 2)
        > 0.8 * y.var()
    )


def test_texts_beside_a_few_flags_show_an_overlap(rng):
    table = pd.DataFrame(rng.rand(300, 3) < 0.5).add_prefix("flag")
    table = table.assign(text=[f"review {k}" for k in range(300)], ratio=np.inf)
    with pytest.raises(ValueError, match="overlaps X: 50"):
        certify(DummyClassifier(), table[:200], rng.rand(200) < 0.5, X_unlabelled=table[150:])
