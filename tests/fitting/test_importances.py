"""View importances, against known shares and against refitting without each row."""

import math

import numpy as np
import pytest

import mklearn as mk
from mklcore.deadline import OutOfTime
from mklearn import plot
from mklearn.fitting import importances
from mklearn.kernels import Gaussian, Linear, per_feature, per_view, propose_kernels
from tests.catalogue import WITH_IMPORTANCES, WITH_KERNELS, make, targets

RANDOM = np.random.RandomState(0)
X = RANDOM.randn(200, 62)
SCORE = 1.5 * X[:, 0] + X[:, 1] + 0.7 * RANDOM.randn(200)
VIEWS = {"first": [0], "second": [1], "noise": slice(2, 62)}
KERNELS = per_view([Gaussian(multiplier=0.25), Gaussian()], VIEWS)
SUPERVISED = [name for name in WITH_IMPORTANCES if name in WITH_KERNELS and name != "one_class"]


def shares(model):
    return np.array(list(model.view_importances_.values()))


@pytest.mark.parametrize("name", SUPERVISED)
def test_a_view_that_only_memorises_earns_nothing(name):
    model = make(name, KERNELS)
    first, second, noise = shares(model.fit(X, targets(model, SCORE)))
    assert first + second + noise == pytest.approx(1)
    assert first == pytest.approx(2.25 / 3.25, abs=0.13)
    assert abs(noise) < 0.04


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_noise_view_earns_nothing_though_the_weights_choose_among_its_columns(penalty):
    model = mk.MKLClassifier(propose_kernels(X, VIEWS), penalty=penalty).fit(X, SCORE > 0)
    assert model.kernel_weights_[model.kernel_views_ == "noise"].sum() > 0.2
    assert abs(model.view_importances_["noise"]) < 0.04


def test_a_view_that_memorises_copies_of_rows_earns_nothing():
    rows = np.random.RandomState(0).permutation(np.arange(100).repeat(3))
    model = mk.MKLRidge(KERNELS, alpha=0.05, penalty="l2").fit(X[rows], SCORE[rows])
    assert abs(model.view_importances_["noise"]) < 0.04


def test_importances_are_near_those_of_leaving_each_row_out():
    model = mk.MKLRidge(KERNELS, alpha=0.2, penalty="l2").fit(X, SCORE)
    grams = np.array([kernel(X) for kernel in KERNELS]) * model.kernel_weights_[:, None, None]
    terms = []
    for i in range(len(X)):
        rest = np.delete(np.arange(len(X)), i)
        system = np.pad(
            grams.sum(0)[np.ix_(rest, rest)] + 0.2 * np.eye(199), (0, 1), constant_values=1
        )
        system[-1, -1] = 0
        coef = np.linalg.solve(system, np.append(SCORE[rest], 0))[:-1]
        terms.append((grams[:, i, rest] - grams[:, :, rest].mean(axis=1)) @ coef)
    covariances = (np.array(terms).T @ (SCORE - SCORE.mean())).reshape(3, 2).sum(axis=1)
    assert shares(model) == pytest.approx(covariances / covariances.sum(), abs=0.04)


def test_on_many_rows_a_sample_gives_the_true_shares(rng):
    rows = rng.randn(9000, 3)
    model = mk.MKLRidge(per_feature(Linear(), 3)).fit(rows, rows @ [2, 1, 0] + 3 * rng.randn(9000))
    assert shares(model) == pytest.approx([0.8, 0.2, 0], abs=0.06)


@pytest.mark.parametrize("n_columns", [4, 40])
@pytest.mark.parametrize("estimator", [mk.MKLClassifier, mk.MKLRegressor])
def test_pure_noise_is_seldom_said_to_be_learned(estimator, n_columns):
    claims = 0
    for rng in map(np.random.RandomState, range(12)):
        model = estimator()
        model.fit(rng.randn(100, n_columns), targets(model, rng.randn(100)))
        claims += shares(model).any()
        assert shares(model).any() or "learned nothing" in str(model.summary())
    assert claims <= 1


def test_the_plot_says_that_nothing_was_learned():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    model = mk.MKLRidge(KERNELS).fit(X, np.random.RandomState(5).randn(200))
    assert "learned nothing" in plot.view_importances(model, figure.subplots()).get_title()


@pytest.mark.parametrize("n_interruptions", [1, 2])
def test_out_of_time_importances_come_from_a_sample_or_are_nan(monkeypatch, n_interruptions):
    expected, calls, score = (
        shares(mk.MKLRidge(KERNELS).fit(X, SCORE)),
        [],
        importances.score_left_out,
    )

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) <= n_interruptions:
            raise OutOfTime
        return score(*arguments)

    monkeypatch.setattr(importances, "score_left_out", interrupted)
    monkeypatch.setattr(importances, "SAMPLED_SECONDS", math.inf)
    monkeypatch.setattr(importances, "MOST_SAMPLED", 150)
    model = mk.MKLRidge(KERNELS).fit(X, SCORE)
    if n_interruptions == 1:
        assert shares(model) == pytest.approx(expected, abs=0.1)
    else:
        assert np.isnan(shares(model)[:2]).all()
        assert "no time" in str(model.summary())


def test_the_summary_says_when_a_view_holds_part_of_the_others():
    y = X[:, 0] * X[:, 1] + X[:, 2]
    assert 'View "all" reads columns of other views' in str(
        mk.MKLRidge(mk.kernels.propose_kernels(X[:, :3])).fit(X[:, :3], y).summary()
    )
    assert "reads columns" not in str(mk.MKLRidge(KERNELS).fit(X, SCORE).summary())
