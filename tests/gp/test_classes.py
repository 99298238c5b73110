"""The Bayesian classifier: rare classes, many classes, covariates, and what its outputs mean."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, ndtr, softmax
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.gp.calibration import Calibration
from mklearn.kernels import Delta, Gaussian, Linear
from tests.samples import classification

slow = pytest.mark.slow


def rare(n_rows, offset, seed):
    random = np.random.RandomState(seed)
    X = random.randn(n_rows, 5)
    return X, random.rand(n_rows) < expit(2.5 * X[:, 0] - offset)


@pytest.mark.parametrize(
    ("n_rows", "offset", "options"),
    [
        (1000, 5.7, {}),
        (1000, 5.7, {"kernels": [Linear(), Gaussian()]}),
        (6000, 5.7, {"inference": "approximate", "memory_limit": 2e7}),
        pytest.param(4000, 8.2, {}, marks=slow),
        pytest.param(40_000, 5.7, {}, marks=slow),
        pytest.param(40_000, 8.2, {}, marks=slow),
    ],
)
def test_a_rare_class_is_predicted_as_well_as_by_the_true_family(n_rows, offset, options):
    (X, y), (new, new_y) = rare(n_rows, offset, 0), rare(20_000, offset, 1)
    models = BayesianMKLClassifier(**options), LogisticRegression(C=1e4)
    ours, theirs = (model.fit(X, y).predict_proba(new)[:, 1] for model in models)
    assert roc_auc_score(new_y, ours) > roc_auc_score(new_y, theirs) - 0.02
    assert log_loss(new_y, ours) < 1.05 * log_loss(new_y, theirs)
    assert np.median(ours[new[:, 0] < -1]) < 0.002
    assert ours.mean() == pytest.approx(y.mean(), rel=0.35)


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "options"),
    [
        (600, 4, {}),
        (4000, 4, {"inference": "approximate", "memory_limit": 2e7}),
        pytest.param(1500, 30, {}, marks=slow),
        pytest.param(40_000, 4, {}, marks=slow),
    ],
)
def test_rare_classes_among_many(n_rows, n_classes, options, rng):
    slopes, biases = 1.5 * rng.randn(4, n_classes), np.linspace(0, -5, n_classes)
    X = rng.randn(n_rows + 20_000, 4)
    true = softmax(X @ slopes + biases, axis=1)
    y = (true.cumsum(axis=1) < rng.rand(len(X), 1)).sum(axis=1)
    y[:n_classes] = range(n_classes)
    found = BayesianMKLClassifier(**options).fit(X[:n_rows], y[:n_rows]).predict_proba(X[n_rows:])
    losses = [log_loss(y[n_rows:], own, labels=range(n_classes)) for own in (found, true[n_rows:])]
    assert losses[0] < 1.1 * losses[1]
    rarest = [k for k in np.argsort(np.bincount(y)) if (y[:n_rows] == k).sum() >= 5][:2]
    peer = LogisticRegression().fit(X[:n_rows], y[:n_rows]).predict_proba(X[n_rows:])
    for k in rarest:
        ours, theirs = (roc_auc_score(y[n_rows:] == k, own[:, k]) for own in (found, peer))
        assert ours > theirs - 0.05


@pytest.mark.parametrize("n_rows", [89, pytest.param(1100, marks=slow)])
def test_the_order_of_the_rows_changes_nothing(n_rows):
    X, y = load_wine(return_X_y=True, as_frame=True)
    if n_rows > len(X):  # Blocks of rows are then drawn.
        X = pd.DataFrame(classification(2 * n_rows, 3)[0]).round(1)
        y = pd.Series(classification(2 * n_rows, 3)[1])
    X["kind"] = np.array([*"abc"])[np.arange(len(X)) % 3]
    found = []
    for seed in range(3):
        rows = 2 * np.random.RandomState(seed).permutation(n_rows)
        model = BayesianMKLClassifier().fit(X.iloc[rows], y.iloc[rows])
        found.append([model.predict_proba(X[1::2]), model.loo_probabilities_[rows.argsort()]])
    assert np.ptp(found, axis=0).max() < 1e-4


@pytest.mark.parametrize("kernels", [None, [Gaussian(), Linear()]])
@pytest.mark.parametrize("likelihood", ["probit", "gaussian"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_outputs_agree_with_each_other(kernels, likelihood, n_classes):
    X, y = classification(160, n_classes)
    model = BayesianMKLClassifier(kernels, likelihood=likelihood).fit(X[:100], y[:100])
    model, new = pickle.loads(pickle.dumps(model)), X[100:]
    scores, probabilities = model.decision_function(new), model.predict_proba(new)
    assert model.likelihood_ == likelihood
    assert (model.noise_variance_ == 1) == (likelihood == "probit")
    assert_array_equal(probabilities.argmax(axis=1), model.predict(new))
    assert_allclose(
        model.kernel_contributions(new).sum(axis=1) + model.intercept_, scores, atol=1e-6
    )
    if n_classes == 2:
        assert_allclose(expit(scores), probabilities[:, 1])
    assert model.score(new, y[100:]) > 0.6


def test_very_many_classes_get_least_squares_unless_asked_or_rare(rng):
    X, y = rng.randn(150, 2), np.arange(150) % 50
    assert BayesianMKLClassifier([Linear()]).fit(X, y).likelihood_ == "gaussian"
    assert BayesianMKLClassifier([Linear()], likelihood="probit").fit(X, y).likelihood_ == "probit"
    one_rare = np.append(np.arange(149) % 21, 21)
    assert BayesianMKLClassifier([Linear()]).fit(X, one_rare).likelihood_ == "probit"


def test_a_mixed_model_finds_its_variance_and_doubts_new_groups(rng):
    group, x = np.repeat(np.arange(100), 12), rng.randn(1200)
    y = rng.rand(1200) < ndtr(1.0 + 0.7 * x + 1.5 * rng.randn(100)[group])
    table = pd.DataFrame({"group": group, "x": x})
    model = BayesianMKLClassifier([Delta(columns="group")], covariates=["x"]).fit(table, y)
    assert abs(model.kernel_weights_[0] - 2.25) < 2.5 * model.kernel_weight_errors_[0] < 1.5
    new = pd.DataFrame({"group": -1, "x": [-1.0, 0.0, 1.0]})
    expected = ndtr((1.0 + 0.7 * new["x"]) / np.sqrt(1 + 2.25))
    assert_allclose(model.predict_proba(new)[:, 1], expected, atol=0.07)


@pytest.mark.parametrize("kernels", [None, [Gaussian(columns="x")], [Linear(columns="x")]])
@pytest.mark.parametrize("separator", ["x", "flag", "one row"])
def test_separable_classes_give_a_finite_model(kernels, separator, rng):
    table = pd.DataFrame({"x": rng.randn(60), "flag": np.arange(60) % 2.0})
    y = np.arange(60) == 7 if separator == "one row" else table[separator] > 0.2
    model = BayesianMKLClassifier(kernels, covariates=["flag"]).fit(table, y)
    assert model.score(table, y) > 0.96
    assert np.isfinite([*model.decision_function(table), model.log_evidence_]).all()
    assert np.isfinite(model.loo_probabilities_).all()


def test_each_class_can_weigh_the_kernels_for_itself(rng):
    X = rng.randn(200, 2)
    y = np.where(X[:, 0] + 0.3 * rng.randn(200) > 0.5, 0, np.where(X[:, 1] > 0, 1, 2))
    kernels = [Linear(columns=0), Linear(columns=1)]
    model = BayesianMKLClassifier(kernels, per_target=True).fit(X, y)
    alone = BayesianMKLClassifier(kernels).fit(X, y == 0)
    assert model.likelihood_ == "probit"
    assert_allclose(model.kernel_weights_[0], alone.kernel_weights_, rtol=0.05, atol=1e-3)
    assert model.kernel_weights_[0, 1] < model.kernel_weights_[1, 1] / 10


@pytest.mark.parametrize("decimals", [6, 20])
def test_copies_of_rows_do_not_predict_each_other_when_left_out(decimals, rng):
    X, y = rng.randn(100, 3), rng.rand(100) < 0.5
    model = BayesianMKLClassifier().fit(np.vstack([X, X.round(decimals)]), np.tile(y, 2))
    assert np.mean(model.loo_predictions_ == np.tile(y, 2)) < 0.65
    assert not any(model.view_importances_.values())
    assert np.abs(model.predict_proba(rng.randn(200, 3))[:, 1] - 0.5).mean() < 0.12
    assert log_loss(y, model.predict_proba(X)) < 0.3  # A further copy has a known class.


def test_no_time_gives_the_classes_frequencies(monkeypatch):
    monkeypatch.setattr("mklearn.solvers.loop.GRACE", -1.0)
    X, y = rare(400, 3.0, 0)
    with pytest.warns(ConvergenceWarning, match="constant"):
        model = BayesianMKLClassifier(max_time=0).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=0.01)


@pytest.mark.parametrize(
    ("cls", "likelihood"), [(BayesianMKLClassifier, "logit"), (BayesianMKLRegressor, "probit")]
)
def test_an_unknown_likelihood_is_refused(cls, likelihood):
    with pytest.raises(ValueError, match="likelihood must be one of"):
        cls(likelihood=likelihood).fit(*classification(30, 2))


def test_matrix_scaling_recovers_the_log_odds_from_mixed_latent_values():
    rng = np.random.RandomState(0)
    log_odds = 2 * rng.randn(3, 20_000)
    labels = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=0)
    latent = np.array([[1, 0.3, 0], [0, 0.7, 0], [0, -0.2, 1.2]]) @ log_odds + [[0.3], [0], [0]]
    calibration = Calibration.none(3).with_mixing(latent, 2 * np.eye(3)[:, labels] - 1)
    errors = softmax(calibration.apply(latent[None]), axis=0) - softmax(log_odds, axis=0)
    assert np.abs(errors).mean() < 0.01
