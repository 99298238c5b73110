"""Margin bounds, for a function that has been divided by its norm, and the complexities in them.

Those are upper bounds on the empirical Rademacher complexity, E sup_f mean(σ_i f(x_i)). `tau` holds
the kernels' traces on the m rows. An intercept counts as one more kernel, of trace m. F_p is the
class of sums of f_j whose norms have 2p / (p + 1)-norm at most 1.
"""

import math
from typing import Any

from mklearn.bounds._tails import check_amounts, check_delta, check_sizes, read_amounts
from mklearn.common.messages import check_number
from mklearn.penalties.base import conjugate, p_norm

MOST_MOMENTS = 64


def kernel_complexity(tau: float, m: int, B: float = 1.0) -> float:
    """Return B √tau / m, for the ball of radius B of one kernel whose trace on m rows is tau."""
    check_amounts(tau=tau, B=B)
    check_sizes(m=m)
    return B * math.sqrt(tau) / m


def hull_complexity(rad: float, B: float = 1.0) -> float:
    """Return B · rad, for combinations of total weight B from a class of complexity rad."""
    check_amounts(rad=rad, B=B)
    return float(B * rad)


def union_complexity(tau: Any, m: int) -> float:
    """Return √(max tau) (1 + √(2 ln D)) / m, for the unit balls of D kernels with traces tau.

    It holds for their convex hull too, the functions whose norms sum to at most 1.
    """
    traces = read_amounts("tau", tau)
    return kernel_complexity(traces.max(), m) * (1 + math.sqrt(2 * math.log(len(traces))))


def lanckriet_complexity(tau: Any, m: int) -> float:
    """Return √(D max tau) / m, for functions of D kernels whose norms sum to at most 1."""
    traces = read_amounts("tau", tau)
    return kernel_complexity(traces.max(), m, math.sqrt(len(traces)))


def cortes_complexity(tau: Any, m: int, p: float = 1) -> float:
    """Return the least √((23/22) r ‖tau‖_r) / m over whole r from 1 to min(64, p / (p − 1)).

    It is for functions whose norms have 2p / (p + 1)-norm at most 1, and grows as √(ln D) at p = 1.
    """
    traces = read_amounts("tau", tau)
    check_number("p", p, 1, math.inf, closed="both")
    orders = range(1, int(min(conjugate(p) + 1e-9, MOST_MOMENTS)) + 1)
    return kernel_complexity(23 / 22 * min(r * p_norm(traces, r) for r in orders), m)


def monte_carlo_complexity(mean: float, v: float, m: int, M: int, delta: float) -> float:
    """Return mean + √(2 v ln(1 / delta) / (M m)), which is too low with probability at most delta.

    Parameters
    ----------
    mean : float
        The supremum over the class, averaged over M draws of the m signs.
    v : float
        The mean over the rows of the largest f(x)² in the class.
    m, M : int
        The numbers of rows, and of independent draws.
    delta : float
        The chance, over those draws, that the result is below the true complexity.
    """
    check_amounts(mean=mean, v=v)
    check_sizes(m=m, M=M)
    check_delta(delta)
    return mean + math.sqrt(-2 * v * math.log(delta) / M / m)


def rademacher_risk(emp: float, rad: float, m: int, delta: float, penalty: float = 0.0) -> float:
    """Return emp + 2 rad + 3 √(ln(2 / delta) / 2m).

    It bounds the expectation of any loss with values in [0, 1] from its mean `emp` on m rows, where
    `rad` is at least the empirical Rademacher complexity of the losses.
    """
    check_amounts(emp=emp, rad=rad)
    check_sizes(m=m)
    return float(emp + 2 * rad + 3 * math.sqrt((math.log(2) + _nats(delta, penalty)) / (2 * m)))


def rademacher(
    emp: float, rad: float, gamma: float, m: int, delta: float, penalty: float = 0.0
) -> float:
    """Return emp + 2 rad / gamma + 3 √(ln(2 / delta) / 2m).

    Parameters
    ----------
    emp : float
        The ramp loss: the mean of 1 − y f(x) / gamma, clipped to [0, 1] in each row.
    rad : float
        At least the empirical Rademacher complexity of a class that holds f.
    gamma : float
        The margin.
    m : int
        The number of rows.
    delta : float
        The bound fails with at most this probability.
    penalty : float, default=0.0
        The cost in nats of choices made after seeing the rows. delta becomes delta · exp(−penalty).

    Examples
    --------
    >>> round(rademacher(0.1, 0.04, 0.5, 1000, 0.05), 4)
    0.3888
    """
    check_sizes(gamma=gamma)
    return rademacher_risk(emp, rad / gamma, m, delta, penalty)


def rademacher_union(
    emp: float, tau: Any, gamma: float, m: int, delta: float, penalty: float = 0.0
) -> float:
    """Return `rademacher` with `union_complexity(tau, m)`.

    This is Theorem 8 of Hussain and Shawe-Taylor (2010), corrected.
    """
    return rademacher(emp, union_complexity(tau, m), gamma, m, delta, penalty)


def lpboost(
    slack: float, tau: Any, gamma: float, m: int, delta: float, penalty: float = 0.0
) -> float:
    """Return `rademacher_union` with slack / gamma in place of the ramp loss.

    `slack` is the mean of max(0, gamma − y f(x)), which LPBoost's objective controls. This is
    Corollary 1 of Hussain and Shawe-Taylor (2010), corrected.
    """
    check_amounts(slack=slack)
    check_sizes(gamma=gamma)
    return rademacher_union(slack / gamma, tau, gamma, m, delta, penalty)


def cortes(
    emp: float, tau: Any, gamma: float, m: int, delta: float, p: float = 1, penalty: float = 0.0
) -> float:
    """Return `rademacher` with `cortes_complexity(tau, m, p)`."""
    return rademacher(emp, cortes_complexity(tau, m, p), gamma, m, delta, penalty)


def lanckriet(
    emp: float, tau: Any, gamma: float, m: int, delta: float, penalty: float = 0.0
) -> float:
    """Return `rademacher` with `lanckriet_complexity(tau, m)`."""
    return rademacher(emp, lanckriet_complexity(tau, m), gamma, m, delta, penalty)


def srebro_ben_david(
    emp: float, D: int, R: float, gamma: float, m: int, delta: float, penalty: float = 0.0
) -> float:
    """Return emp + √(8 (V(D) + log2(1 / delta)) / m), a covering-number bound for D kernels.

    `emp` is the share of rows with y f(x) < gamma, and R bounds k(x, x) for every kernel and every
    possible x. With lg(x) = max(1, log2 x)::

        V(d) = 2 + d lg(128 e m³ R / (γ² d)) + 256 (R / γ²) lg(γ e m / (8 √R)) lg(128 m R / γ²).

    The value exceeds 1 for every m up to a million.
    """
    check_number("D", D, 1, closed="left")
    return _covering_bound(emp, D, R, gamma, m, _nats(delta, penalty))


def compression_margin(
    emp: float, k: int, D: int, R: float, gamma: float, m: int, delta: float, penalty: float = 0.0
) -> float:
    """Return emp + √(8 (V(k) + k log2(e D / k) + log2(D / delta)) / m).

    This is `srebro_ben_david` for a function that uses k of D kernels. D enters through its
    logarithm only, and may be an integer of any size.
    """
    check_number("k", k, 1, closed="left")
    if not k <= D:
        raise ValueError(f"D counts all the kernels, so it must be at least k={k}; got {D!r}.")
    choice = k * (1 + math.log(D) - math.log(k)) + math.log(D)
    return _covering_bound(emp, k, R, gamma, m, choice + _nats(delta, penalty))


def rademacher_as_printed(emp: float, tau: float, k: int, m: int, delta: float) -> float:
    """Return emp + 2 √tau / m + 5 √(ln((k + 3) / delta) / 2m), which is **not a valid bound**.

    It is Theorem 8 of Hussain and Shawe-Taylor (2010) as printed, for the training error `emp`, the
    combined kernel's trace tau, and k kernels in use. It lacks the margin: a narrow Gaussian that
    memorises 1,000 coin flips gets 0.297. Use `rademacher_union`.

    >>> round(rademacher_as_printed(0, 1000, 1, 1000, 0.05), 3)
    0.297
    """
    check_amounts(emp=emp, k=k)
    complexity = kernel_complexity(tau, m)
    return emp + 2 * complexity + 5 * math.sqrt((math.log(k + 3) + _nats(delta, 0)) / (2 * m))


def lpboost_as_printed(xi: float, k: int, m: int, delta: float) -> float:
    """Return xi + 2 / √m + 5 √(ln((k + 3) / delta) / 2m), which is **not a valid bound**.

    It is Corollary 1 of Hussain and Shawe-Taylor (2010) as printed, for the mean hinge loss xi and
    k kernels in use. It lacks the margin, and k should count all the candidates. Use `lpboost`.
    """
    check_amounts(xi=xi)
    check_sizes(m=m)
    return rademacher_as_printed(xi, m, k, m, delta)


def _nats(delta: float, penalty: float) -> float:
    """Return -ln(delta · exp(-penalty)), which could not be formed for a large penalty."""
    check_delta(delta)
    check_amounts(penalty=penalty)
    return penalty - math.log(delta)


def _covering_bound(emp: float, d: float, R: float, gamma: float, m: int, nats: float) -> float:
    check_amounts(emp=emp)
    check_sizes(R=R, gamma=gamma, m=m)

    def lg(x: float) -> float:
        return math.log2(max(x, 2.0))

    ratio = R / gamma / gamma
    bits = 2 + d * lg(128 * math.e * float(m) ** 3 * ratio / d) + nats / math.log(2)
    bits += 256 * ratio * lg(gamma * math.e * m / (8 * math.sqrt(R))) * lg(128 * m * ratio)
    return emp + math.sqrt(8 * bits / m)
