"""The numbers in a report, against whole matrices, explicit features and scikit-learn's SVC."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import SVC

from mklearn import LPBoostMKLClassifier, MKLClassifier, bounds
from mklearn.bounds._pac_bayes import code_weights, deviations, fit_means
from mklearn.bounds._subject import TrueKernels
from mklearn.kernels import Gaussian, Linear, Polynomial
from mklearn.kernels.normalization import Normalization
from tests import truth
from tests.samples import classification, mixed_kernels


def internals(model, X, y, inputs):
    """Return the subject and the reference kernels behind a report."""
    entries = model.bounds(X, y, inputs=inputs)._others["pac_bayes"].func.__self__
    return entries._subject, entries._reference


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize("room", [1e5, 1e9])
def test_tiled_sums_equal_whole_matrices(rng, cosine, room):
    X, _ = classification(90)
    kernels = mixed_kernels()
    grams = np.array(truth.normalized_grams(kernels, X, "cosine" if cosine else None))
    tiles = TrueKernels(kernels, X, Normalization("cosine" if cosine else None), room)
    support, coef, factors = np.arange(3, 90, 2), rng.randn(7, 2, 44), rng.rand(7)
    parts = factors[:, None, None] * coef @ grams[:, support]
    outputs, squared_norms = tiles.expand(np.arange(7), factors, coef, support)
    assert_allclose(outputs, parts.sum(axis=0), atol=1e-10)
    assert_allclose(squared_norms, factors[:, None] * (parts[:, :, support] * coef).sum(axis=2))
    signs = rng.choice([-1, 1], (5, 90)).astype(np.int8)
    assert_allclose(tiles.quadratic_forms(signs), (signs @ grams * signs).sum(axis=2), rtol=1e-6)


@pytest.mark.parametrize("normalize", ["mean_diagonal", "variance", "cosine", None])
def test_margin_terms(normalize):
    X, y = classification(150)
    kernels = mixed_kernels()
    model = MKLClassifier(kernels, C=0.1, penalty="l2", normalize=normalize).fit(X, y)
    report = model.bounds(X, y, inputs="fixed")

    grams = np.array([*truth.normalized_grams(kernels, X, normalize), np.ones((150, 150))])
    coef, block = model.dual_coef_[0], grams[:-1, model.support_][:, :, model.support_]
    norms = np.append(model.kernel_weights_ * np.sqrt(coef @ block @ coef), abs(model.intercept_))
    measured = {"mean_diagonal": [2, 4, 6], "variance": list(range(7))}.get(normalize, [])
    steps = np.ceil(-4 * np.log2(model.kernel_scales_[measured]))
    norms[measured] *= np.sqrt(2 ** (steps / 4) * model.kernel_scales_[measured])
    cost = bounds.subset_length(len(steps), len(steps)) if measured else 0
    cost += sum(bounds.code_length(e, 8) for e in steps) + math.log(128)
    margins, traces = truth.signs(y)[0] * model.decision_function(X), grams.trace(0, 1, 2)

    def least(formula, p, cost):
        scaled = margins / np.linalg.norm(norms, 2 - 2 / (p + 1))
        gammas = 2 ** (np.arange(-63, 65) / 4)
        return min(formula(np.clip(1 - scaled / g, 0, 1).mean(), g, cost) for g in gammas)

    def union(emp, gamma, cost):
        return bounds.rademacher_union(emp, traces, gamma, 150, 0.05, cost)

    assert report["rademacher_union"].value == pytest.approx(least(union, 1, cost))
    assert report["lpboost"].value >= report["rademacher_union"].value

    signs = np.random.RandomState(5).choice([-1, 1], (4000, 150))
    suprema = np.sqrt((signs @ grams * signs).sum(axis=2)) / 150
    values = []
    for p, order in [(1, np.inf), (4 / 3, 8), (2, 4), (math.inf, 2)]:
        v = np.square(np.linalg.norm(np.sqrt(grams.diagonal(0, 1, 2)), order, axis=0)).mean()
        draws = np.linalg.norm(suprema, order, axis=0)
        mean = draws.mean() + 5 * draws.std() * math.sqrt(1 / 250 + 1 / 500)
        rad = bounds.monte_carlo_complexity(mean, v, 150, 500, 0.05 / 40)

        def sampled(emp, gamma, cost, rad=rad):
            return bounds.rademacher(emp, rad, gamma, 150, 0.045, cost)

        values.append(least(sampled, p, cost + math.log(4)))
    assert report["rademacher"].value == pytest.approx(min(values), rel=0.02)


def test_unlucky_seeded_signs_cannot_lower_the_rademacher_bound(monkeypatch):
    X, y = classification(150)
    model = MKLClassifier([Gaussian(0.1)], C=0.1).fit(X, y)

    def complexity():
        return model.bounds(X, y, inputs="fixed")["rademacher"].terms["rad"]

    usual, forms = complexity(), TrueKernels.quadratic_forms
    assert complexity() == usual
    seen = []

    def spy(tiles, signs):
        seen.append(signs.copy())
        signs[:250] = np.resize([1, -1], 150)  # These sum to 0, as no typical draw does.
        return forms(tiles, signs)

    monkeypatch.setattr(TrueKernels, "quadratic_forms", spy)
    assert 0.75 * usual < min(complexity(), complexity()) < usual
    assert (seen[0][250:] != seen[1][250:]).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("name", ["srebro_ben_david", "compression_margin"])
def test_the_covering_bounds_pay_for_reading_the_columns(name):
    X, y = classification(150)
    report = MKLClassifier([Gaussian(0.1)]).fit(X, y).bounds(X, y, inputs="fixed")
    assert report[name].terms["penalty"] == pytest.approx(math.log(128 * 1.1))


def test_with_two_classes_too_every_class_must_occur():
    X, y = classification(150)
    report = MKLClassifier([Gaussian(0.1)]).fit(X, y).bounds(X, y, inputs="fixed")
    valid = [entry for entry in report.values() if entry.valid]
    assert len(valid) == 8
    assert all("every class occurs in y" in entry.reason for entry in valid)


def test_pac_bayes_equals_gaussians_over_explicit_weights():
    X, y = classification(300)
    blocks, signs = [[0, 1], [2, 3, 4]], 2.0 * y - 1
    model = MKLClassifier([Linear(columns=b) for b in blocks], C=0.1, penalty="l2").fit(X, y)
    guide, scored = np.split(np.random.RandomState(0).permutation(300), 2)
    theta, cost = code_weights(model.kernel_weights_, 300)
    step = round(math.log2(abs(model.dual_coef_).max() * model.kernel_weights_.sum()))
    cost += bounds.code_length(step, 2) + math.log(180)

    sizes = [np.square(X[guide][:, block]).sum(axis=1).mean() for block in blocks]
    features = np.column_stack([X * np.repeat(np.sqrt(theta / sizes), [2, 3]), np.ones(300)])
    f = np.linalg.lstsq(features, model.decision_function(X), rcond=None)[0]
    svc = SVC(kernel="linear", C=2.0**step, tol=1e-6).fit(features[guide, :-1], signs[guide])
    h = np.append(svc.coef_, svc.intercept_)
    values = []
    for kappa in np.array([32, 256, 2048]) / 150:
        precision = np.eye(6) + kappa * features[guide].T @ features[guide]
        spread = np.sqrt((features @ np.linalg.inv(precision) * features).sum(axis=1))
        margins = (signs * (features @ f) / spread)[scored]
        scales = f @ precision @ h / (f @ precision @ f) * 2 ** (np.arange(-24, 89) / 16)
        for a, t in itertools.product(scales, [0.5, 1, 1.5, 2, 2.5]):
            moves = a * f - 2 ** (np.c_[-2:10] / 2) * h
            KL = (moves @ precision * moves).sum(axis=1).min() / 2
            values.append((norm.cdf(t - a * margins).mean(), KL, t))
    values.sort(key=lambda v: (v[0] + math.sqrt((v[1] + cost + 6) / 300)) / norm.cdf(v[2]))
    least = min(bounds.pac_bayes(*v, 150, 0.05, cost) for v in values[:150])
    entry = model.bounds(X, y, inputs="fixed")["pac_bayes"]
    assert entry.terms["penalty"] == pytest.approx(cost)
    assert entry.value == pytest.approx(least, rel=3e-3)


@pytest.mark.parametrize("kernels", [mixed_kernels(), mixed_kernels()[2:5]], ids=["dense", "low"])
def test_the_prior_deviation_equals_the_gaussian_process_formula(rng, kernels):
    X, y = classification(200)
    _, reference = internals(MKLClassifier(kernels).fit(X, y), X, y, "fixed")
    theta, pinned = rng.dirichlet(np.ones(len(kernels))), reference.guide[:70]
    grams = truth.normalized_grams(kernels, X, None)
    G = 1 + sum(
        t * K / K.diagonal()[reference.guide].mean() for t, K in zip(theta, grams, strict=True)
    )
    for kappa, spread in zip([32, 256, 2048], deviations(reference, theta, pinned), strict=True):
        solved = np.linalg.solve(G[pinned][:, pinned] + np.eye(70) * 70 / kappa, G[pinned])
        assert_allclose(spread**2, (G - G[:, pinned] @ solved).diagonal()[reference.scored])


@pytest.mark.parametrize("make", [MKLClassifier, LPBoostMKLClassifier])
@pytest.mark.parametrize("rescale", [scale, minmax_scale, lambda X: 1.7 * scale(X) + 0.3])
@pytest.mark.parametrize(
    "kernel", [Gaussian(2), Gaussian("median", multiplier=3), Polynomial(3, 0.5, 2), Linear()]
)
@pytest.mark.filterwarnings("ignore:With nu=")
def test_rewritten_norms_equal_those_of_least_norm_interpolation(make, rescale, kernel):
    X, y = classification(40, seed=3)
    X = rescale(X[:, :1])
    model = make([kernel]).set_params(**{"nu": 0.9} if make is not MKLClassifier else {}).fit(X, y)
    _, reference = internals(model, X, y, "rescaled")
    centre, unit = reference.centre, reference.unit
    grid = np.linspace(X.min() - 6, X.max() + 6, 400)[:, None]
    gram = truth.gram(reference.tiles.kernels[0], (grid - centre) / unit) / reference.sizes[0]
    values = model.decision_function(grid) - reference.bias[0]
    weights = np.linalg.pinv(gram, 1e-11, hermitian=True) @ values
    assert_allclose(gram @ weights, values, atol=1e-4 * abs(values).max())
    assert reference.squared_norms[0, 0] == pytest.approx(weights @ values, rel=2e-3)


@pytest.mark.parametrize("rescale", [scale, minmax_scale])
def test_the_prior_sees_the_scored_rows_through_the_paid_integers_alone(rng, rescale):
    raw, y = classification(400)
    scored = np.random.RandomState(0).permutation(400)[200:]
    kernels = [Gaussian("scale"), Gaussian(0.4, columns=[0, 1]), Polynomial(2), Linear(columns=2)]
    altered, flipped = raw.copy(), y.copy()
    altered[scored] = 1.004 * raw[scored] + 0.002 * rng.randn(200, 5)
    flipped[scored[:40]] ^= 1
    priors = []
    for X, labels in [(rescale(raw), y), (rescale(altered), flipped)]:
        subject, reference = internals(MKLClassifier(kernels).fit(X, labels), X, labels, "rescaled")
        theta, cost = np.full(4, 0.25), reference.cost(range(4))
        mean = fit_means(reference, theta, subject.signs, np.ones(1))[0]
        # Read both priors at the same raw points.
        units = np.ptp(reference.tiles.X[reference.guide], axis=0) / np.ptp(raw[reference.guide], 0)
        reference.tiles.X[scored] = reference.tiles.X[reference.guide] + 0.5 * units
        del reference.tiles.diagonals
        spread = deviations(reference, theta, reference.guide)
        priors.append((cost, mean.outputs + mean.intercept, spread))
    for first, second in zip(*priors, strict=True):
        assert_allclose(first, second, atol=1e-6)
