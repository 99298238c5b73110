"""Tail inequalities, the bounds that invert one, and what choices cost."""

import math
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, exprel, ndtr, rel_entr

from mklearn.common.arrays import Floats
from mklearn.common.messages import check_number

N_SHARES = 1000  # of the confidence, between the two terms of `disagreement`


def holdout(k: int, n: int, delta: float) -> float:
    """Return the Clopper–Pearson bound on the error rate, after k errors on n unseen rows.

    It is the 1 − delta quantile of Beta(k + 1, n − k), and 1 if k = n.

    >>> round(holdout(0, 100, 0.05), 4)
    0.0295
    """
    check_sizes(n=n)
    check_number("k", k, 0, n, closed="both", advice="It counts errors among the n rows.")
    check_delta(delta)
    return float(_clopper_pearson(k, n, delta))


def disagreement(k: int, n: int, d: int, u: int, delta: float) -> float:
    """Return a bound on a clone's error rate plus the chance that it disagrees with the model.

    That sum bounds the model's own error. The two binomial p-values are combined by a weighted
    Fisher's method, so that the confidence is paid for once, and not halved between them.

    Parameters
    ----------
    k, n : int
        The clone misclassifies k of n rows that it has not seen. The model may have seen them.
    d, u : int
        The two disagree on d of u rows that neither has seen.
    delta : float
        The bound fails with at most this probability.

    Examples
    --------
    >>> round(disagreement(50, 750, 30, 1600, 0.05), 3)
    0.106
    >>> round(holdout(50, 750, 0.025) + holdout(30, 1600, 0.025), 3)
    0.114
    """
    check_sizes(n=n, u=u)
    check_number("k", k, 0, n, closed="both", integer=True, advice="It counts errors.")
    check_number("d", d, 0, u, closed="both", integer=True, advice="It counts disagreements.")
    check_delta(delta)
    # The weight may depend on the sizes alone. It is the ratio of the two standard errors when
    # disagreements are a quarter as common as errors.
    r = min(max(math.sqrt(n / u) / 2, 0.1), 1.0)

    def log_excess(t: float) -> float:
        """ln P(E + r E' > t) - ln delta, for independent standard exponentials E and E'."""
        return math.log1p(t * exprel(t - t / r)) - t - math.log(delta)

    nats = np.linspace(0, brentq(log_excess, 0, 10 - 2 * math.log(delta)), N_SHARES + 1)
    errors = _clopper_pearson(k, n, np.exp(-nats))
    differences = _clopper_pearson(d, u, np.exp(-nats[::-1] / r))
    # One rises as the other falls, so these sums cover the shares between the grid's points too.
    return float((errors[1:] + differences[:-1]).max())


def kl_inverse(q: float, c: float) -> float:
    """Return the largest p for which a q-coin's divergence from a p-coin is at most c, rounded up.

    >>> round(kl_inverse(0.1, 0.05), 4)
    0.2201
    """
    check_number("q", q, 0, 1, closed="both")
    check_amounts(c=c)
    return float(_invert_kl(np.float64(q), np.float64(c)))


def pac_bayes(q: float, KL: float, t: float, n: int, delta: float, penalty: float = 0.0) -> float:
    """Return kl_inverse(q, (KL + penalty + ln(2√n / delta)) / n) / Φ(t).

    This bounds the error of sign(f) itself, through a Gaussian process Q around a multiple of f.

    Parameters
    ----------
    q : float
        The chance under Q that a scored row's margin is within t standard deviations of being
        wrong, averaged over those rows.
    KL : float
        Q's divergence from a prior that has not seen the scored rows.
    t : float
        The margin, in standard deviations.
    n : int
        The number of scored rows.
    delta : float
        The bound fails with at most this probability.
    penalty : float, default=0.0
        The cost in nats of choices made after seeing the rows. delta becomes delta · exp(−penalty).
    """
    check_number("q", q, 0, 1, closed="both")
    check_amounts(KL=KL, t=t, penalty=penalty)
    check_sizes(n=n)
    check_delta(delta)
    return float(pac_bayes_values(np.float64(q), np.float64(KL), t, n, delta, penalty))


def pac_bayes_values(q: Any, KL: Any, t: Any, n: int, delta: float, penalty: float) -> Floats:
    """`pac_bayes` on arrays, unchecked."""
    budget = (KL + penalty + math.log(2 * math.sqrt(n)) - math.log(delta)) / n
    return _invert_kl(q, budget) / ndtr(t)


def mcdiarmid_tail(epsilon: float, c: Any) -> float:
    """Return exp(−2 epsilon² / Σc²).

    It bounds the chance that a function of independent inputs exceeds its mean by epsilon, if
    changing input i moves it by at most c[i].
    """
    check_amounts(epsilon=epsilon)
    total = float(np.square(read_amounts("c", c)).sum())
    return math.exp(-2 * epsilon * epsilon / total) if total else float(epsilon == 0)


def code_length(e: int, w: float) -> float:
    """Return the cost in nats of choosing the integer e, when those within about w of 0 are likely.

    The weight of e is the mass of a Cauchy law of width w on [e − ½, e + ½].

    >>> round(code_length(0, 1 / 16), 4)
    0.0825
    """
    check_number("e", e, -math.inf)
    check_sizes(w=w)
    return -math.log(math.atan2(w, w * w + float(e) ** 2 - 0.25) / math.pi)


def subset_length(k: int, D: int) -> float:
    """Return the cost in nats of choosing k among D things: ln((k + 1)(k + 2) binom(D, k))."""
    check_number("D", D, 0, closed="left", integer=True)
    check_number("k", k, 0, D, closed="both", integer=True)
    k, D = int(k), int(D)
    if D < 10**7:
        subsets = math.lgamma(D + 1) - math.lgamma(k + 1) - math.lgamma(D - k + 1)
    else:  # Those terms would cancel.
        subsets = math.log(math.comb(D, k))
    return math.log((k + 1) * (k + 2)) + subsets


def check_delta(delta: Any) -> None:
    check_number("delta", delta, 0, 1, advice="It is the chance that a bound fails, such as 0.05.")


def check_sizes(**named: Any) -> None:
    for name, value in named.items():
        check_number(name, value, 0)


def check_amounts(**named: Any) -> None:
    for name, value in named.items():
        check_number(name, value, 0, math.inf, closed="both")


def read_amounts(name: str, values: Any) -> Floats:
    array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    if array.ndim != 1 or not (array.size and np.isfinite(array).all() and array.min() >= 0):
        raise ValueError(f"{name} must be one or more finite numbers >= 0; got {values!r}.")
    return array


def _clopper_pearson(k: int, n: int, levels: Any) -> Floats:
    return np.ones_like(levels, float) if k == n else 1 - betaincinv(n - k, k + 1, levels)


def _invert_kl(q: Any, c: Any) -> Floats:
    low, high = q + np.zeros_like(c), np.ones(np.broadcast(q, c).shape)
    for _ in range(50):
        middle = (low + high) / 2
        within = rel_entr(q, middle) + rel_entr(1 - q, 1 - middle) <= c
        low, high = np.where(within, middle, low), np.where(within, high, middle)
    return high
