"""The pure functions, against worked values and against what they claim."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, logsumexp, rel_entr, xlogy
from scipy.stats import binom

from mklearn import bounds
from mklearn.bounds._pac_bayes import code_weights

THREE, FIFTY = [1000, 1000, 500], [100] * 50
WORKED = {
    "code_length": [(0, 1 / 16, 0.0824764), (3, 1 / 16, 6.08684), (-20, 8, 5.20473)],
    "holdout": [(0, 100, 0.05, 0.0295130), (5, 129, 0.05, 0.0797648), (7, 7, 0.05, 1)],
    "kl_inverse": [(0, 0.05, 0.0487706), (0.1, 0.05, 0.220079), (0.5, 2, 0.995400)],
    "pac_bayes": [
        (0.1, 10, 1.5, 200, 0.05, 16, 0.369248),
        (0.02, 100, 2.5, 10000, 0.01, 20, 0.0516499),
    ],
    "mcdiarmid_tail": [(0.1, [0.01] * 100, 0.135335), (1, [1, 2], 0.670320)],
    "rademacher_risk": [(0.1, 0.05, 1000, 0.05, 0.328841), (0, 0, 50, 0.01, 0.690542)],
    "kernel_complexity": [(1000, 1000, 1, 0.0316228), (250, 100, 3, 0.474342)],
    "hull_complexity": [(0.05, 3, 0.15), (0.2, 0.5, 0.1)],
    "monte_carlo_complexity": [
        (0.04, 1, 1000, 500, 0.00125, 0.0451709),
        (0.1, 4, 100, 50, 0.05, 0.169233),
    ],
    "union_complexity": [(THREE, 1000, 0.0784973), ([100], 100, 0.1)],
    "lanckriet_complexity": [(THREE, 1000, 0.0547723), ([100], 100, 0.1)],
    "cortes_complexity": [
        (THREE, 1000, 1, 0.0511237),
        (FIFTY, 100, 1, 0.333468),
        (FIFTY, 100, 2, 0.384512),
    ],
    "rademacher": [(0.1, 0.04, 0.5, 1000, 0.05, 0.388841), (0, 0.01, 0.1, 20000, 0.01, 0.234527)],
    "rademacher_union": [
        (0.1, THREE, 0.5, 1000, 0.05, 0.542830),
        (0, [100], 1, 100, 0.05, 0.60743),
    ],
    "lpboost": [
        (0.02, THREE, 0.25, 1000, 0.05, 0.836820),
        (0, [1000], 1000**-0.5, 1000, 0.05, 2.12884),
    ],
    "cortes": [(0.1, THREE, 0.5, 1000, 0.05, 1, 0.433336), (0, FIFTY, 1, 100, 0.05, 2, 1.17645)],
    "lanckriet": [(0.1, THREE, 0.5, 1000, 0.05, 0.447930), (0, FIFTY, 1, 100, 0.05, 1.82164)],
    "srebro_ben_david": [
        (0, 10, 1, 1, 500, 0.05, 22.1293),
        (0.1, 10, 1, 0.5, 20000, 0.05, 10.6875),
        (0, 10, 1, 0.001, 500, 0.05, 12125.8),
    ],
    "compression_margin": [
        (0, 3, 10, 1, 1, 500, 0.05, 22.0547),
        (0.1, 3, 1000, 1, 0.5, 20000, 0.05, 10.6817),
    ],
    "rademacher_as_printed": [
        (0, 1000, 1, 1000, 0.05, 0.297287),
        (0.1, 500, 4, 500, 0.01, 0.594136),
    ],
    "lpboost_as_printed": [(0, 1, 1000, 0.05, 0.297287), (0.2, 5, 400, 0.05, 0.698245)],
}
PAYING = ["pac_bayes", "rademacher", "rademacher_union", "lpboost", "cortes", "lanckriet"]
PAYING += ["rademacher_risk", "srebro_ben_david", "compression_margin"]


@pytest.mark.parametrize("name", WORKED)
def test_worked_values(name):
    for *arguments, value in WORKED[name]:
        assert getattr(bounds, name)(*arguments) == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("name", PAYING)
def test_a_penalty_shrinks_delta(name):
    function, arguments = getattr(bounds, name), list(WORKED[name][0][:-1])
    arguments = arguments[:5] if name == "pac_bayes" else arguments
    place = len(arguments) - 1 - arguments[::-1].index(0.05)
    paid = function(*arguments, penalty=3)
    assert paid < function(*arguments, penalty=5000) < math.inf
    for delta in (0, 1, -0.1, math.nan):
        arguments[place] = delta
        with pytest.raises(ValueError, match="delta must be"):
            function(*arguments)
    arguments[place] = 0.05 * math.exp(-3)
    assert function(*arguments) == pytest.approx(paid)


@given(st.integers(1, 300), st.floats(0.001, 0.999), st.floats(1e-6, 0.5))
def test_the_holdout_bound_fails_at_most_delta_of_the_time(n, error, delta):
    fails = np.array([bounds.holdout(k, n, delta) < error for k in range(n + 1)])
    assert binom.pmf(np.arange(n + 1), n, error) @ fails <= delta * (1 + 1e-9)


@given(st.floats(0, 0.9), st.floats(1e-4, 1))
def test_kl_inverse_inverts_from_above(q, c):
    p = bounds.kl_inverse(q, c)
    assert c <= rel_entr(q, p) + rel_entr(1 - q, 1 - p) <= c + 1e-9


def test_the_pac_bayes_constant_has_a_tenth_to_spare():
    for n in [*range(2, 200), 3000]:
        k = np.arange(n + 1)
        logs = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        logs += xlogy(k, k / n) + xlogy(n - k, 1 - k / n)
        assert 1.1 * math.exp(logsumexp(logs)) <= 2 * math.sqrt(n)


def test_the_weights_of_all_choices_sum_to_at_most_one():
    for width in (1 / 16, 1, 8):
        assert 0.99 < sum(math.exp(-bounds.code_length(e, width)) for e in range(-999, 1000)) <= 1
    assert (
        0.9 < sum(math.comb(30, k) * math.exp(-bounds.subset_length(k, 30)) for k in range(31)) < 1
    )


def test_astronomically_many_kernels():
    assert bounds.subset_length(1, 10**400) == pytest.approx(math.log(6) + 400 * math.log(10))
    few, many = (bounds.compression_margin(0, 3, D, 1, 1, 500, 0.05) for D in (10, 10**400))
    assert few < many < 2 * few


@given(st.integers(0, 10**4), st.integers(1, 12))
def test_the_complexities_exceed_the_exact_one(seed, n_kernels):
    rng = np.random.RandomState(seed)
    features = rng.randn(n_kernels, 9, rng.randint(1, 4)) * rng.uniform(0.2, 2, (n_kernels, 1, 1))
    traces = np.square(features).sum(axis=(1, 2))
    suprema = np.linalg.norm(
        np.array(list(itertools.product([-1, 1], repeat=9))) @ features, axis=2
    )
    for p, order in [(1, np.inf), (4 / 3, 8), (2, 4), (math.inf, 2)]:
        exact = np.linalg.norm(suprema, order, axis=0).mean() / 9
        assert exact <= bounds.cortes_complexity(traces, 9, p)
    exact = suprema.max(axis=0).mean() / 9
    assert exact <= min(bounds.union_complexity(traces, 9), bounds.lanckriet_complexity(traces, 9))


@pytest.mark.parametrize(
    ("ideal", "weights", "cost"),
    [([0.7, 0.3, 0, 0], [2 / 3, 1 / 3, 0, 0], 7.5725), ([0.25] * 4, [0.25] * 4, 2.48491)],
)
def test_coded_weights(ideal, weights, cost):
    coded, nats = code_weights(np.array(ideal), 1000)
    assert (*coded, nats) == pytest.approx((*weights, cost), 1e-5)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("holdout", (5, 3, 0.05), "k must be"),
        ("holdout", (0, 0, 0.05), "n must be"),
        ("kl_inverse", (1.5, 1), "q must be"),
        ("union_complexity", ([], 10), "tau must be"),
        ("union_complexity", ([-1], 10), "tau must be"),
        ("cortes_complexity", ([1], 10, 0.5), "p must be"),
        ("rademacher", (0.1, 0.1, 0, 10, 0.05), "gamma must be"),
        ("rademacher", (0.1, 0.1, 1, 10, 0.05, -1), "penalty must be"),
        ("compression_margin", (0, 3, 2, 1, 1, 10, 0.05), "at least k"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(bounds, name)(*arguments)
