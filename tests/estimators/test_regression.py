import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import beta
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVR

from mklearn import MKLRegressor, MKLRidge
from mklearn.kernels import Gaussian
from mklearn.penalties import L1, PriorBall
from tests import truth
from tests.checks import check_model
from tests.samples import mixed_kernels, regression
from tests.solvers.test_solvers import never

X, y = regression()
X_NEW, Y_NEW = regression(40, seed=5)
both = pytest.mark.parametrize("estimator", [MKLRegressor, MKLRidge])


@pytest.mark.parametrize(("C", "epsilon"), [(1, 0.1), (30, 0), (0.3, 0.5)])
def test_one_kernel_is_svr(C, epsilon, rng):
    weights = rng.uniform(0.5, 2, len(y))
    ours = MKLRegressor([Gaussian(0.2)], C=C, epsilon=epsilon, tol=1e-9).fit(X, y, weights)
    theirs = SVR(gamma=0.2, C=C, epsilon=epsilon, tol=1e-9).fit(X, y, weights)
    assert_allclose(ours.predict(X_NEW), theirs.predict(X_NEW), atol=1e-4)
    assert_array_equal(ours.support_, theirs.support_)


@pytest.mark.parametrize("alpha", [1e-3, 1, 50])
def test_one_kernel_is_kernel_ridge_on_centred_data(alpha):
    Y, centerer = np.column_stack([y, X[:, 2] ** 2]), KernelCenterer()
    K = centerer.fit_transform(rbf_kernel(X, gamma=0.2))
    theirs = KernelRidge(alpha=alpha, kernel="precomputed").fit(K, Y - Y.mean(axis=0))
    expected = theirs.predict(centerer.transform(rbf_kernel(X_NEW, X, gamma=0.2))) + Y.mean(axis=0)
    assert_allclose(MKLRidge([Gaussian(0.2)], alpha=alpha).fit(X, Y).predict(X_NEW), expected)


def test_ridge_predictions_have_the_shape_of_y():
    assert MKLRidge().fit(X, y).predict(X_NEW).shape == (40,)
    assert MKLRidge().fit(X, y[:, None]).predict(X_NEW).shape == (40, 1)


def test_the_prior_ball_has_the_fixed_point_of_cortes():
    prior = np.linspace(0, 1, 7)
    model = MKLRidge(mixed_kernels(), penalty=PriorBall(prior, 2), tol=1e-11).fit(X, y)
    coef = model.dual_coef_[0]
    prices = np.array([coef @ K @ coef for K in truth.normalized_grams(model.kernels, X)])
    assert_allclose(model.kernel_weights_, prior + 2 * prices / np.linalg.norm(prices), atol=1e-4)


@pytest.mark.slow
@given(st.integers(-6, 9), st.sampled_from([0, 1e6]), st.sampled_from(["l1", "l2"]))
def test_the_units_of_y_change_nothing(power, offset, penalty):
    unit = 10.0**power
    for make in (
        lambda unit: MKLRidge(mixed_kernels(), penalty=penalty, tol=1e-7),
        lambda unit: MKLRegressor(mixed_kernels(), C=unit, epsilon=unit / 10, penalty=penalty),
    ):
        scaled = make(unit).fit(X, unit * (y + offset)).predict(X_NEW) / unit - offset
        assert_allclose(scaled, make(1.0).fit(X, y).predict(X_NEW), atol=0.02)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_extreme_targets_at_the_default_cost(unit):
    model = MKLRegressor(mixed_kernels(), epsilon=0).fit(X, unit * y)
    assert model.duality_gap_ <= model.tol
    assert np.abs(model.predict(X) / unit - y).mean() < np.abs(y).mean()


@pytest.mark.parametrize("cost", [1e-3, 1e4])
def test_extreme_costs(cost):
    check_model(MKLRegressor(mixed_kernels(), C=cost, penalty=L1()), X, y)
    check_model(MKLRidge(mixed_kernels(), alpha=1 / cost, penalty=L1()), X, y)


@both
@pytest.mark.parametrize("constant", [0, 0.1, -3e9])
def test_constant_targets_are_predicted_exactly(estimator, constant):
    model = estimator([Gaussian(), rbf_kernel]).fit(X, np.full(len(X), constant))
    assert_array_equal(model.predict(X_NEW), constant)
    assert (model.objective_, model.duality_gap_) == (0, 0)


def test_targets_that_all_fit_in_the_tube_get_a_warning():
    with pytest.warns(UserWarning, match="within epsilon=0.1 of one value"):
        model = MKLRegressor(epsilon=0.1).fit(X, 1e-6 * y)
    assert np.abs(model.predict(X) - 1e-6 * y).max() < 1e-5


def test_the_holdout_bound_counts_misses_beyond_epsilon():
    model = MKLRegressor(epsilon=0.8).fit(X, y)
    misses = np.count_nonzero(np.abs(model.predict(X_NEW) - Y_NEW) > 0.8)
    report = model.bounds(X, y, 0.05, X_NEW, Y_NEW)
    assert list(report) == ["holdout"]
    assert report.best.value == pytest.approx(beta.ppf(0.95, misses + 1, 40 - misses))
    assert "more than 0.8" in report.best.guarantee
    assert "more than 0.8" in report.best.reason


@pytest.mark.parametrize(
    ("model", "targets", "message"),
    [
        (MKLRegressor([never], epsilon=-1), y, "epsilon must be"),
        (MKLRegressor([never], C=0), y, "C must be"),
        (MKLRegressor([never]), X, "MKLRidge and BayesianMKLRegressor take"),
        (MKLRegressor([never], warm_start="yes"), y, "warm_start must be"),
        (MKLRidge([never], alpha=0), y, "alpha must be"),
        (MKLRidge([never]), y[1:], "60 rows and 59 targets"),
        (MKLRidge([never]), y * np.nan, "y contains NaN"),
        (MKLRidge([never]), y * 1e200, "Rescale"),
        (MKLRidge([never], penalty=PriorBall([1, 2])), y, "2 weights, but there are 1 kernels"),
    ],
)
def test_bad_input_is_refused_before_any_work(model, targets, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, targets)
    assert not hasattr(model, "n_features_in_")
