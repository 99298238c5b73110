"""Expectation propagation, against quadrature, sampling and finite differences."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, log_ndtr, logsumexp, ndtr

from mklearn import BayesianMKLClassifier
from mklearn.gp.covariance import LowRank
from mklearn.gp.ep import Targets, propagate
from mklearn.gp.likelihoods import (
    Gaussian,
    Likelihood,
    NegativeBinomial,
    Normal,
    Ordinal,
    Poisson,
    Probit,
)
from mklearn.kernels import Delta, Linear
from mklearn.kernels import Gaussian as Rbf

LIKELIHOODS = [Probit(), Poisson(), NegativeBinomial((-1.0,)), Ordinal((0.0, -0.5))]
each_likelihood = pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=lambda own: own.name)


def dozen(likelihood, seed=0):
    """Return the targets of twelve rows with one covariate, and their kernel."""
    random = np.random.RandomState(seed)
    X = random.randn(12, 2)
    f, design = np.sin(2 * X[:, 0]) + 0.3, np.vstack([np.ones(12), X[:, 1]])
    y = np.sign(f + random.randn(12)) if likelihood.name == "probit" else random.poisson(np.exp(f))
    y = np.minimum(y, 3) if likelihood.name == "ordinal" else y
    return Targets(likelihood, 1.0 * y[None], random.uniform(0.5, 2, 12), design), Rbf(1.0)(
        X[:, :1]
    )


def converged(targets, gram):
    return propagate(targets, targets.sites(), gram.copy, tol=1e-11, most_sweeps=300)


def sampled(prior, log_likelihood, n_draws=200_000):
    """Return draws of f, their normalised weights, and the log evidence, by importance sampling.

    The proposal is a Student t law that is adapted to the weighted draws, and owes nothing to EP.
    """
    random, size = np.random.RandomState(0), len(prior)
    root = np.linalg.cholesky(prior + 1e-9 * np.eye(size))
    centre, spread = np.zeros(size), np.eye(size)
    for count in (n_draws // 4,) * 5 + (n_draws,):
        t = random.randn(count, size) / np.sqrt(random.chisquare(8, (count, 1)) / 8)
        z = centre + t @ spread.T
        proposal = gammaln(4 + size / 2) - gammaln(4) - size / 2 * np.log(8 * np.pi)
        proposal -= np.log(spread.diagonal()).sum() + (4 + size / 2) * np.log1p((t**2).sum(1) / 8)
        logs = (
            log_likelihood(z @ root.T) - ((z**2).sum(1) + size * np.log(2 * np.pi)) / 2 - proposal
        )
        weights = np.exp(logs - logsumexp(logs))
        centre = weights @ z
        moments = (z - centre).T * weights @ (z - centre)
        spread = np.linalg.cholesky(0.9 * moments + 0.1 * spread @ spread.T)
    return z @ root.T, weights, logsumexp(logs) - np.log(n_draws)


@given(st.floats(-6, 6), st.floats(0.01, 2), st.floats(0.3, 1.5), st.sampled_from([-1.0, 1.0]))
def test_the_probits_closed_form_is_the_quadrature(mean, variance, precision, y):
    arguments = (
        np.array([[y]]),
        np.array([precision]),
        Normal(*np.array([[[mean]], [[variance]]])),
    )
    assert_allclose(Probit().tilt(*arguments), Likelihood.tilt(Probit(), *arguments), atol=1e-4)


@given(st.floats(-1e3, 1e3), st.floats(1e-9, 1e6))
def test_a_site_is_proper_however_far_off_the_cavity(mean, variance):
    cavity = Normal(np.array([[mean]]), np.array([[variance]]))
    means, precisions = Probit().sites(np.ones((1, 1)), np.ones(1), cavity)
    assert mean <= means.item() < np.inf
    assert 0 < precisions.item() <= 1.02


@given(st.sampled_from(LIKELIHOODS[1:]), st.floats(-2, 6), st.floats(0.01, 3), st.integers(0, 400))
def test_the_tilted_moments_are_those_of_a_fine_grid(likelihood, mean, variance, y):
    f = np.linspace(-15, 15, 60_001)
    if isinstance(likelihood, Ordinal):
        y, ends = y % 4, [-np.inf, -1.0, 0.0, np.exp(-0.5), np.inf]
        law = np.abs(ndtr((ends[y + 1] - f) * np.sqrt(2)) - ndtr((ends[y] - f) * np.sqrt(2)))
        mean, logs = mean / 3, np.log(law + 1e-300)
    elif isinstance(likelihood, NegativeBinomial):
        logs = stats.nbinom.logpmf(y, np.e, 1 / (1 + 2 * np.exp(f) / np.e))
    else:
        logs = stats.poisson.logpmf(y, 2 * np.exp(f))
    logs += stats.norm.logpdf(f, mean, np.sqrt(variance))
    weights = np.exp(logs - logsumexp(logs))
    cavity = Normal(np.array([[mean]]), np.array([[variance]]))
    log_mass, slope, curvature = np.ravel(likelihood.tilt(np.array([[y]]), np.array([2.0]), cavity))
    assert log_mass == pytest.approx(logsumexp(logs) + np.log(f[1] - f[0]), abs=1e-3)
    assert mean + variance * slope == pytest.approx(weights @ f, abs=2e-3)
    spread = weights @ (f - weights @ f) ** 2
    assert variance * (1 - variance * curvature) == pytest.approx(spread, rel=0.01)


@each_likelihood
def test_the_posterior_and_the_evidence_are_those_of_sampling(likelihood):
    targets, gram = dozen(likelihood)
    found = converged(targets, gram)
    likelihood = found.targets.likelihood
    prior = gram + targets.design.T @ targets.design / likelihood.effect_precision

    def logs_of_rows(f):
        return likelihood.log_density(targets.y, targets.precisions, np.minimum(f, 50))

    f, weights, log_evidence = sampled(prior, lambda f: logs_of_rows(f).sum(axis=1))
    assert -found.values[0] == pytest.approx(log_evidence, abs=0.06)
    assert_allclose(found.coef @ gram + found.effects @ targets.design, [weights @ f], atol=0.04)
    variances = 1 / (1 / found.cavity.variance + found.sites.precisions)
    assert_allclose(variances, [weights @ (f - weights @ f) ** 2], rtol=0.12)


def test_a_cavity_is_the_prediction_of_a_fit_without_its_row():
    targets, gram = dozen(Probit())
    whole, rest = converged(targets, gram), np.arange(1, 12)
    without = converged(targets.take(rest), gram[1:, 1:].copy())
    expected = without.coef @ gram[rest, 0] + without.effects @ targets.design[:, 0]
    assert whole.cavity.mean[0, 0] == pytest.approx(expected[0], abs=0.08)


def test_rows_left_out_together_get_the_predictions_of_a_fit_without_them(rng):
    targets, gram = dozen(Probit())
    targets = Targets(Gaussian(), rng.randn(2, 12), targets.precisions, targets.design)
    without = converged(targets.take(np.arange(3, 12)), gram[3:, 3:].copy())
    expected = without.coef @ gram[3:, :3] + without.effects @ targets.design[:, :3]
    assert_allclose(converged(targets, gram).left_out([np.arange(3)]).mean[:, :3], expected)


@pytest.mark.parametrize("likelihood", [Probit(), Poisson()], ids=lambda own: own.name)
def test_the_gradient_at_the_fixed_point_is_that_of_the_evidence(likelihood, rng):
    (targets, gram), direction = dozen(likelihood), np.cov(rng.randn(12, 30))
    up, down = (converged(targets, gram + h * direction).values[0] for h in (1e-5, -1e-5))
    slope = np.triu(converged(targets, gram).covariances[0].slope()[0])
    found = (slope * direction).sum() - slope.diagonal() @ direction.diagonal() / 2
    assert found == pytest.approx(
        (up - down) / 2e-5, rel=1e-3 if likelihood.name == "poisson" else 1e-5
    )


def test_a_kernel_of_low_rank_gives_the_same_posterior(rng):
    targets, factor = dozen(Probit())[0], rng.randn(3, 12)
    dense = converged(targets, factor.T @ factor)
    low_rank = LowRank(np.arange(3), np.linalg.solve(factor[:, :3], factor))
    reduced = Targets(*list(vars(targets).values())[:4], low_rank)
    reduced = converged(reduced, factor[:, :3].T @ factor[:, :3])
    assert_allclose(reduced.values, dense.values)
    assert_allclose(reduced.cavity, dense.cavity, rtol=1e-6)


@pytest.mark.parametrize("is_ready", [False, True])
def test_a_classifiers_probabilities_and_evidence_are_those_of_sampling(is_ready):
    random = np.random.RandomState(3)
    X = np.append(np.sort(random.uniform(-2, 2, 12)), [-1.0, 0.2, 5.0])[:, None]
    y, gram = np.array([0, 0, 0, 1, 0, 1, 1, 1, 1, 0, 0, 0]), Rbf(1.0)(X)
    if is_ready:
        model, new = BayesianMKLClassifier("precomputed").fit([gram[:12, :12]], y), [gram[12:, :12]]
    else:
        model, new = BayesianMKLClassifier([Rbf(1.0)]).fit(X[:12], y), X[12:]
    assert model.kernel_weights_[0] > 0.5
    prior = model.kernel_weights_[0] * gram + 100
    f, weights, log_evidence = sampled(
        prior, lambda f: log_ndtr((2 * y - 1) * f[:, :12]).sum(axis=1)
    )
    assert model.log_evidence_ == pytest.approx(log_evidence, abs=0.06)
    assert_allclose(model.predict_proba(new)[:, 1], weights @ ndtr(f[:, 12:]), atol=0.02)


def test_the_weights_of_given_kernels_maximise_the_evidence(rng):
    X = np.column_stack([rng.randn(150, 2), np.arange(150) // 10])
    y = np.sin(2 * X[:, 0]) + X[:, 1] + np.repeat(rng.randn(15), 10) + rng.randn(150) > 0
    kernels = [Rbf(1.0, columns=0), Linear(columns=1), Delta(columns=2)]
    model = BayesianMKLClassifier(kernels, tol=1e-7, normalize=None).fit(X, y)
    targets = Targets(Probit(), 2.0 * y[None] - 1, np.ones(150), np.ones((1, 150)))
    gram = partial(np.tensordot, b=[kernel(X) for kernel in kernels], axes=1)
    best = -converged(targets, gram(model.kernel_weights_)).values[0]
    assert model.log_evidence_ == pytest.approx(best, abs=1e-4)

    def charge(weights):  # for the intercept's prior, which grows with the latent scale
        K = gram(weights)
        return np.log1p((K.trace() - K.mean() * 150) / 149) / 2

    for factors in 1 + 0.2 * np.vstack([np.eye(3), -np.eye(3)]):
        weights = model.kernel_weights_ * factors
        other = -converged(targets, gram(weights)).values[0] - charge(weights)
        assert other < best - charge(model.kernel_weights_)
