import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mklearn import BayesianMKLRegressor, MKLRidge
from mklearn.inspection import feature_importances, features
from mklearn.kernels import Chi2, Gaussian, Intersection, Laplacian, Linear, Polynomial
from tests.catalogue import each_estimator, make, targets

RANDOM = np.random.RandomState(0)
X = RANDOM.poisson(0.8, (80, 5)).astype(float)
y = 2 * X[:, 3] + X[:, 0] + 0.1 * RANDOM.randn(80)
TABLE = pd.DataFrame(X + RANDOM.rand(80, 5), columns=list("abcde")).assign(
    kind=RANDOM.choice(["u", "v", "w"], 80)
)
TABLE.iloc[::9, :2], TABLE.iloc[::7, 2] = np.nan, np.nan
KERNELS = [Gaussian(0.2), Gaussian(0.05), Laplacian(0.1), Polynomial(2), Chi2(), Intersection()]


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (MKLRidge(KERNELS, penalty="l2"), X),
        (MKLRidge(KERNELS, penalty="l2"), csr_matrix(X)),
        (MKLRidge(penalty="l2"), TABLE),
        (MKLRidge(penalty="l2"), csr_matrix(np.tile(X, 14))),
        (BayesianMKLRegressor(views={"one": ["a", "b"], "two": ["d", "kind"]}), TABLE),
    ],
)
def test_the_quick_way_is_the_same_as_predicting_on_shuffled_columns(model, table, monkeypatch):
    monkeypatch.setattr(features, "MOST_ROWS", 100)
    quick = feature_importances(model.fit(table, y + (TABLE["kind"] == "u")), table, n_jobs=2)
    monkeypatch.setattr("mklearn.resampling.perturbations.ADDITIVE_GEOMETRY", ())
    assert quick == pytest.approx(feature_importances(model, table), abs=1e-7)


def test_a_linear_models_shares_are_those_of_the_variance():
    shares = feature_importances(make_pipeline(StandardScaler(), MKLRidge([Linear()])).fit(X, y), X)
    parts = np.array([2, 1]) ** 2 * X[:, [3, 0]].var(axis=0)
    assert list(shares)[:2] == [3, 0]
    assert [shares[3], shares[0]] == pytest.approx(parts / parts.sum(), abs=0.02)


def test_a_view_counts_only_its_own_kernels_and_rows_that_have_it():
    kernels = [
        Gaussian(columns=["a", "b"], view="one"),
        Linear(columns=["d", "e"], view="two"),
        Gaussian(1e-9, columns=["e"], view="flat"),
    ]
    model = MKLRidge(kernels, missing="ignore", normalize="mean_diagonal").fit(TABLE, y)
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert list(feature_importances(own, TABLE, "one")) == ["a", "b"]
        assert feature_importances(own, TABLE, "two")["d"] > 0.95
        assert feature_importances(own, TABLE, "flat") == {"e": 0}
    with pytest.raises(ValueError, match=r"no view 'three'\. Its views are .one., .two."):
        feature_importances(model, TABLE, "three")
    with pytest.raises(ValueError, match="knows no columns"):
        feature_importances(MKLRidge("precomputed").fit(np.eye(80), y), np.eye(80))


@each_estimator
def test_every_estimator_has_them(name, monkeypatch):
    monkeypatch.setattr(features, "MOST_ROWS", 100)
    table, model = X + np.random.RandomState(1).rand(80, 5), make(name)
    shares = feature_importances(model.fit(table, targets(model, table[:, 3])), table)
    assert sum(shares.values()) == pytest.approx(1)
    assert name in ("one_class", "linrel") or next(iter(shares)) == 3
    for view in list(getattr(model, "view_importances_", None) or ())[-2:]:
        assert sum(feature_importances(model, table, view).values()) in (0, pytest.approx(1))
