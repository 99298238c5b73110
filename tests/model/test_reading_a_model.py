"""Summaries, contributions and progress."""

import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss

from mklearn import (
    BayesianMKLClassifier,
    BayesianMKLRegressor,
    MKLClassifier,
    MKLRidge,
    stack_kernels,
)
from mklearn.kernels import Gaussian, Linear, per_feature
from tests import truth
from tests.catalogue import (
    ALL,
    SUMS,
    WITH_GAP,
    WITH_IMPORTANCES,
    each_estimator,
    make,
    outputs,
    targets,
)
from tests.samples import mixed_kernels, regression

X, SCORE = regression(45)
y = np.median(SCORE) < SCORE


@pytest.mark.parametrize("name", SUMS)
def test_contributions_add_up_to_the_prediction(name):
    model = make(name, mixed_kernels())
    with pytest.raises(NotFittedError):
        model.kernel_contributions(X)
    parts = model.fit(X, targets(model, SCORE)).kernel_contributions(X[:7])
    assert parts.shape[:2] == (7, len(model.kernel_weights_))
    total = parts.sum(axis=1) + model.intercept_
    assert_allclose(total, outputs(model, X[:7]), atol=1e-8)
    assert not parts[:, model.kernel_weights_ == 0].any()


@pytest.mark.parametrize("normalize", ["variance", "cosine"])
def test_each_contribution_is_that_kernels_function(normalize):
    model = MKLClassifier(mixed_kernels(), penalty="l2", normalize=normalize).fit(X, y)
    grams = np.array(truth.normalized_grams(mixed_kernels(), X, normalize))
    expected = model.kernel_weights_ * (grams[:, :, model.support_] @ model.dual_coef_[0]).T
    assert_allclose(model.kernel_contributions(X), expected, atol=1e-10)
    ready = MKLClassifier("precomputed", penalty="l2", normalize=None).fit(stack_kernels(grams), y)
    assert_allclose(ready.kernel_contributions(stack_kernels(grams)), expected, atol=1e-3)


def test_contributions_keep_the_shape_of_the_targets():
    assert MKLRidge(Linear()).fit(X, SCORE[:, None]).kernel_contributions(X).shape == (45, 1, 1)


@each_estimator
def test_the_summary_agrees_with_the_attributes(name):
    model = make(name, mixed_kernels())
    with pytest.raises(NotFittedError):
        model.summary()
    summary = model.fit(X, targets(model, SCORE)).summary()
    weights = model.estimator_weights_ if name == "lpboost" else model.kernel_weights_
    assert sorted(own["weight"] for own in summary.kernels) == sorted(weights[weights != 0])
    assert pd.DataFrame(summary.views)["weight"].sum() == pytest.approx(weights.sum())
    assert summary.duality_gap == (model.duality_gap_ if name in WITH_GAP else None)
    for own in summary.views:
        assert own["importance"] == (
            model.view_importances_[own["view"]] if name in WITH_IMPORTANCES else None
        )
    for text in (str(summary), summary._repr_html_()):
        assert type(model).__name__ in text
        assert str(summary.views[0]["view"]) in text
        assert ("Duality gap" in text) == (name in WITH_GAP)
        assert ("Stationarity" in text) == (name not in (*WITH_GAP, "linrel"))


def test_the_summary_counts_missing_rows_and_admits_an_early_stop():
    gappy = np.where((np.arange(45) < 11)[:, None] & (np.arange(5) == 2), np.nan, X)
    model = MKLClassifier(per_feature(Gaussian(), 5), missing="ignore", max_iter=1)
    with pytest.warns(ConvergenceWarning):
        text = str(model.fit(gappy, y).summary())
    assert "has not reached tol" in text
    assert [line.split()[-1] for line in text.splitlines() if line.startswith("x2")] == ["11"]


def test_the_summary_explains_a_negative_importance(rng):
    shared, own = rng.randn(2, 80)
    rows = np.column_stack([shared + 0.3 * own, shared])
    model = MKLRidge(per_feature(Linear(), 2), alpha=1e-3)
    assert "offsets" in str(model.fit(rows, 2 * rows[:, 0] - rows[:, 1]).summary())
    assert model.view_importances_["x1"] < -0.5
    assert "offsets" not in str(model.fit(rows, rows.sum(axis=1)).summary())


def test_an_importance_that_rounds_to_zero_has_no_sign():
    summary = MKLClassifier(per_feature(Gaussian(), 2)).fit(X, y).summary()
    summary.views[0]["importance"] = -1e-5
    assert " 0.000 " in str(summary)


def wide_table(rng):
    table = pd.DataFrame(rng.randn(200, 73)).add_prefix("c")
    return table, 2 * table["c70"] + np.sin(2 * table["c3"]) + 0.2 * rng.randn(200)


def test_a_summary_leads_with_the_score_and_the_columns_and_ends_with_the_optimiser(rng):
    model = BayesianMKLRegressor().fit(*wide_table(rng))
    summary = model.summary()
    assert [row["column"] for row in summary.columns[:2]] == ["c70", "c3"]
    assert summary.columns[0]["share"] == model.feature_relevances_[70]
    for text in (str(summary), summary._repr_html_()):
        parts = [f"R² {model.loo_score_:.3g}", "c70", "on all", "Stationarity", "Objective"]
        places = [text.index(part) for part in parts]
        assert places == sorted(places)
    assert str(summary).splitlines()[0].endswith("on rows left out.")


def test_a_classifiers_score_is_set_against_that_of_the_class_shares(rng):
    rows = rng.randn(400, 2)
    labels = rows[:, 0] + rng.randn(400) > 1.8
    model = BayesianMKLClassifier().fit(rows, labels)
    first, blind = str(model.summary()).splitlines()[0], log_loss(labels, [labels.mean()] * 400)
    assert f"log-loss {model.loo_score_:.3g}" in first
    assert float(first.split()[-1].rstrip(".")) == pytest.approx(blind, abs=0.02)


@pytest.mark.parametrize("kernels", [None, [Linear()]])
def test_a_convex_model_without_views_names_its_columns(kernels, rng):
    summary = MKLRidge(kernels).fit(*wide_table(rng)).summary()
    assert summary.columns[0]["column"] == "c70"
    assert summary.columns[0]["share"] > 0.7
    assert str(summary).index("c70") < str(summary).index("Duality gap")


def test_a_summary_names_no_columns_where_that_would_take_long(rng):
    rows = rng.randn(200, 6000)
    summary = MKLClassifier([Linear() * Gaussian()]).fit(rows, rows[:, 0] > 0).summary()
    assert summary.columns == []
    assert summary.shows_views


def test_a_model_of_noise_names_no_column(rng):
    summary = BayesianMKLRegressor().fit(rng.randn(100, 4), rng.randn(100)).summary()
    assert summary.columns == []
    assert "learned nothing" in summary.findings[0]


def test_a_long_summary_is_cut_short_only_when_shown(rng):
    summary = (
        MKLClassifier(per_feature(Gaussian(), 50), penalty="l2").fit(rng.randn(45, 50), y).summary()
    )
    assert len(summary.kernels) == 50
    assert "and 20 more" in str(summary)


def test_names_stay_plain_text():
    name, found = '<script>alert("x")</script> & $a^2$\x1b[0m', []
    model = MKLClassifier([Gaussian(name=name, view=name), Linear(columns=4)]).fit(X, y)
    parser = HTMLParser()
    parser.handle_data = found.append
    parser.feed(model.summary()._repr_html_())
    assert found.count(name) == 3
    frame = pd.DataFrame(X).rename(columns=lambda k: name if k == 0 else f"c{k}")
    parser.feed(MKLClassifier([Gaussian()]).fit(frame, y).summary()._repr_html_())
    assert found.count(name) == 4
    assert "\x1b" not in str(model.summary())


@pytest.mark.parametrize("name", [name for name in ALL if name != "linrel"])
def test_verbose_shows_a_bar_that_fills_as_the_gap_closes(name, capsys):
    model = make(name, mixed_kernels())
    model.fit(X, targets(model, SCORE))
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(X, targets(model, SCORE))
    last = capsys.readouterr().err.split("\r")[-1]
    assert last.startswith("100%")
    status = "calibration" if name == "approximate_regressor" else "station"
    assert (f"gap {model.duality_gap_:.2e}" if name in WITH_GAP else status) in last


def test_a_terminal_gets_the_bar_alone_unless_more_is_asked(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    MKLClassifier(verbose=1).fit(X, y)
    assert capsys.readouterr().out == ""
    model = MKLClassifier(verbose=2).fit(X, y)
    assert capsys.readouterr().out.count("objective") == model.n_iter_
