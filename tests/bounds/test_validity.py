"""The bounds against errors that are known."""

import numpy as np
import pytest
from sklearn.preprocessing import scale

from benchmarks.bound_coverage import SCENARIOS, trial
from mklearn import LPBoostMKLClassifier, MKLClassifier
from mklearn.kernels import Gaussian, Linear, per_feature
from mklearn.kernels.normalization import NORMALIZATIONS
from mklearn.penalties import VSKL, ElasticNet

KERNELS = [Gaussian(0.05), Gaussian(20), Gaussian("median"), *per_feature(Linear(), 6)]


def lowest_on_coin_flips(model, X, inputs):
    y = np.random.RandomState(2).randint(2, size=len(X))
    report = model.fit(X, y).bounds(X, y, inputs=inputs)
    return min(entry.value for entry in report.values() if entry.valid)


@pytest.mark.parametrize("normalize", NORMALIZATIONS)
@pytest.mark.parametrize(
    ("penalty", "C"), [("l1", 1e3), ("l2", 1e-3), ("uniform", 1), (ElasticNet(), 10), (VSKL(), 1)]
)
def test_no_valid_bound_beats_a_coin(rng, normalize, penalty, C):
    model = MKLClassifier(KERNELS, C=C, penalty=penalty, normalize=normalize, tol=1e-2)
    inputs = "fixed" if normalize == "cosine" else "rescaled"
    X = rng.randn(150, 6)
    assert lowest_on_coin_flips(model, X if inputs == "fixed" else scale(X), inputs) >= 0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Kernel .* nearly constant")
@pytest.mark.parametrize("model", [MKLClassifier(C=100), LPBoostMKLClassifier()])
def test_a_kernel_that_matches_the_labels_by_luck_is_paid_for(rng, model):
    X = rng.choice([-1.0, 1.0], (10, 3000)) * rng.uniform(0.9, 1.1, (10, 3000))
    model.set_params(kernels=per_feature(Linear(), 3000), tol=1e-2)
    assert lowest_on_coin_flips(model, X, "fixed") >= 0.5


def test_the_printed_forms_fail_on_a_model_that_memorises(rng):
    X, y = rng.randn(1000, 8), rng.randint(2, size=1000)
    report = MKLClassifier([Gaussian(20)], C=1000).fit(X, y).bounds(X, y, inputs="fixed")
    for name, entry in report.items():
        if name.endswith("as_printed"):
            assert entry.value == pytest.approx(0.297, abs=2e-3)
        assert not entry.valid or entry.value >= 0.5


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_repeated_samples(scenario):
    trials = [trial(scenario, seed, n_rows=240, n_test=3000, delta=0.1) for seed in range(10)]
    for name in trials[0].values:
        failures = sum(outcome.values[name] < outcome.error for outcome in trials)
        # Four or more failures in ten, at a rate of 0.1, have a chance of 1%.
        assert failures <= (3 if name == "holdout" else 0)
    if scenario == "fixed":  # It would be easy to pass by saying nothing.
        assert np.median([outcome.values["pac_bayes"] for outcome in trials]) < 0.7
