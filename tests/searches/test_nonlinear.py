"""What the estimators beyond a list of kernels have in common with the others."""

import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import (
    ContinuousMKLClassifier,
    ContinuousMKLRegressor,
    GeneralizedMKLClassifier,
    GeneralizedMKLRegressor,
    HierarchicalMKLClassifier,
    HierarchicalMKLRegressor,
    SignFreeMKLClassifier,
)
from mklearn.kernels import Gaussian, Linear
from tests.estimators.test_classifier import excused_checks
from tests.samples import classification, regression
from tests.tasks.test_tasks import values

X, LABELS = classification(45, 3)
MODELS = [
    HierarchicalMKLClassifier(C=1),
    HierarchicalMKLRegressor(C=1),
    GeneralizedMKLClassifier(),
    GeneralizedMKLClassifier(combination="exponential"),
    GeneralizedMKLRegressor(),
    GeneralizedMKLRegressor(combination="polynomial", loss="squared"),
    ContinuousMKLClassifier(),
    ContinuousMKLRegressor(),
    SignFreeMKLClassifier([Gaussian(), Gaussian(multiplier=3)]),
]
pytestmark = pytest.mark.filterwarnings("ignore:Every weight is 0")
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def targets_for(model):
    return LABELS if is_classifier(model) else regression(45)[1]


@pytest.mark.slow
@parametrize_with_checks(MODELS, expected_failed_checks=excused_checks)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_model
def test_an_integer_weight_repeats_a_row(model, rng):
    model, y, weights = clone(model).set_params(tol=1e-6), targets_for(model), rng.randint(0, 4, 45)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert model.fit(X, y, weights).objective_ == pytest.approx(repeated.objective_, rel=1e-5)


@each_model
def test_constant_rows_and_targets(model):
    model, y = clone(model), targets_for(model)
    assert np.isfinite(values(model.fit(np.ones(X.shape), y), X)).all()
    if not is_classifier(model):
        assert_array_equal(model.fit(X, np.full(45, 2.5)).predict(X), 2.5)


@each_model
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 0}])
def test_an_early_stop_warns_and_its_gap_holds(model, limit):
    y = targets_for(model)
    with pytest.warns(ConvergenceWarning):
        early = clone(model).set_params(**limit).fit(X, y)
    best = clone(model).fit(X, y).objective_
    assert best <= early.objective_
    if not isinstance(model, GeneralizedMKLClassifier | GeneralizedMKLRegressor):
        assert early.objective_ * (1 - early.duality_gap_) <= best


@each_model
def test_saving_bounds_and_calibration(model):
    y = targets_for(model)
    saved = pickle.dumps(model := clone(model).fit(X, y), protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(saved) if op.name == "GLOBAL"}
    assert {module for module in modules if "mkl" in module} == {"mklearn", "mklearn.kernels"}
    assert_array_equal(values(pickle.loads(saved), X), values(model, X))
    assert model.bounds(X, y, 0.05, X + 0.1, y).best.name == "holdout"
    if is_classifier(model):
        assert CalibratedClassifierCV(model, cv=2).fit(X, y).predict_proba(X).shape == (45, 3)


@each_model
def test_the_memory_limit_counts(model):
    with pytest.raises(MemoryError, match="memory_limit"):
        clone(model).set_params(memory_limit=1e4).fit(X, targets_for(model))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (HierarchicalMKLClassifier(0), "degree must be"),
        (HierarchicalMKLClassifier(depth_cost=1), "depth_cost must be"),
        (HierarchicalMKLClassifier(basis="sine"), "basis must be"),
        (HierarchicalMKLClassifier(max_kernels=1), "max_kernels must be"),
        (HierarchicalMKLRegressor(loss="huber"), "loss must be"),
        (GeneralizedMKLClassifier([Linear()]), "takes Gaussians only"),
        (GeneralizedMKLClassifier("precomputed"), "Wrap each matrix"),
        (GeneralizedMKLClassifier(combination="sum"), "combination must be"),
        (GeneralizedMKLClassifier(penalty="uniform"), '"l1" or "l2"'),
        (GeneralizedMKLClassifier(combination="exponential", strength=0), "strength must be"),
        (
            GeneralizedMKLClassifier([1e3 * Linear()], combination="exponential", normalize=None),
            "overflows",
        ),
        (ContinuousMKLClassifier((0, 1)), "low end"),
        (ContinuousMKLClassifier((2, 1)), "high end"),
        (ContinuousMKLClassifier(1.0), "a pair"),
        (ContinuousMKLClassifier(views={}), "views is empty"),
        (SignFreeMKLClassifier(normalize=None), "normalize must be"),
    ],
)
def test_bad_input(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, LABELS)
    assert not [name for name in vars(model) if name.endswith("_")]
