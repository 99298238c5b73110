import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mklcore.geometry import Stored
from mklearn import ContinuousMKLClassifier, ContinuousMKLRegressor, MKLClassifier, MKLRegressor
from mklearn.banks import tiled
from mklearn.kernels import Gaussian, per_view
from mklearn.penalties import L1
from mklearn.searches.nonlinear.width_search import WidthPrices
from tests import truth
from tests.samples import classification, regression

X, y = classification()


@given(st.integers(0, 9999), st.floats(-4, 1), st.floats(0, 6))
def test_pricing_finds_the_global_maximum(seed, low, span):
    rng = np.random.RandomState(seed)
    rows = rng.randn(25, 2) * 10 ** rng.uniform(-2, 1, (25, 1))
    distances, coef = cdist(rows, rows, "sqeuclidean"), rng.randn(2, 25)
    gammas = np.logspace(low, low + span, 500)

    def price(gamma):
        return np.einsum("ca,ab,cb", coef, np.exp(-gamma * distances), coef)

    peaks = WidthPrices(Stored(distances, np.arange(25)), coef, gammas[0], gammas[-1]).maximize(
        0.0, 1e-6
    )
    assert peaks.prices[0] == pytest.approx(price(peaks.gammas[0]), abs=1e-10)
    assert max(map(price, gammas)) <= peaks.bound <= peaks.prices[0] * 1.0011 + 2e-6


@pytest.mark.parametrize("views", [None, {"first": [0, 1], "second": [2], "noise": [3, 4]}])
@pytest.mark.parametrize("C", [0.3, 10])
@pytest.mark.parametrize(
    ("continuous", "plain", "targets"),
    [
        (ContinuousMKLClassifier, MKLClassifier, y),
        (ContinuousMKLClassifier, MKLClassifier, classification(n_classes=3)[1]),
        (ContinuousMKLRegressor, MKLRegressor, regression()[1]),
    ],
)
def test_it_is_no_worse_than_a_grid_of_200_widths(continuous, plain, targets, C, views):
    model = continuous((0.01, 100), C=C, views=views, tol=1e-6).fit(X, targets)
    kernels = per_view(map(Gaussian, np.geomspace(0.01, 100, 200)), views or [range(5)])
    grid = plain(kernels, C=C, tol=1e-7).fit(X, targets)
    assert grid.objective_ * (1 - 1e-3) <= model.objective_ <= grid.objective_ * (1 + 1e-6)
    assert model.objective_ * (1 - model.duality_gap_) <= grid.objective_
    assert 0.01 <= model.gammas_.min() <= model.gammas_.max() <= 100
    assert model.kernel_weights_.sum() == pytest.approx(1)
    columns = [views[view] if views else None for view in model.kernel_views_]
    grams = [
        truth.gram(Gaussian(g, columns=c), X) for g, c in zip(model.gammas_, columns, strict=True)
    ]
    assert truth.rebuilt_objective(model, grams, targets, L1()) == pytest.approx(model.objective_)


def test_a_range_of_one_width_is_an_svm():
    model = ContinuousMKLClassifier((0.2, 0.2), tol=1e-8).fit(X, y)
    assert model.gammas_.tolist() == [0.2]
    assert model.objective_ == pytest.approx(
        MKLClassifier([Gaussian(0.2)], tol=1e-8).fit(X, y).objective_
    )


def test_the_default_range_follows_the_units():
    small, large = (ContinuousMKLClassifier().fit(unit * X, y) for unit in (1e-5, 1e5))
    assert small.objective_ == pytest.approx(large.objective_, rel=2e-4)


def test_the_distances_of_wide_views_are_computed_once_for_all_the_rounds(rng, monkeypatch):
    rows, built, whole = rng.randn(80, 60), [], tiled.whole_matrix
    monkeypatch.setattr(tiled, "whole_matrix", lambda *own: built.append(1) or whole(*own))
    model = ContinuousMKLClassifier((1e-3, 1), views={"a": range(30), "b": range(30, 60)})
    labels = rows[:, 0] + rows[:, 40] ** 2 > 1
    objective = model.fit(rows, labels).objective_
    assert (len(built), model.n_iter_ > 1) == (2, True)
    monkeypatch.setattr(tiled, "LEAST_STORED_COST", np.inf)
    assert model.fit(rows, labels).objective_ == pytest.approx(objective, rel=2e-4)
