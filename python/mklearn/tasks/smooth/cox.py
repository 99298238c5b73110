"""Cox's negative log partial likelihood, within strata, with Efron's or Breslow's rule for ties.

Each stratum's rows are taken from the last time to the first, so that every risk set is a prefix of
them, and every sum is a cumulative one. The l-th of D tied events has the *term* log(T − r E), for
the hazard T of the risk set and E of those events. Efron's r is l / D, and Breslow's is 0.

A row's coefficient is its cost if it is an event, less its expected events m ≥ 0. At the k-th event
time from the end, let A_k be what the rows that outlast it expect beyond the events after it, and
M_k what its other rows at risk expect. Minimising over each ratio of one risk set's hazard to the
next gives Breslow's dual in closed form:

    Σ_k [(A_k + M_k) log(A_k + M_k) - A_k log A_k] - Σ_i m_i log(m_i / cost_i),  where all A_k ≥ 0.

Efron's has the same domain. It adds a convex minimum over one number for each time, E / T.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from mklcore.risk_sets import RiskRoot, running_sums
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.tasks.smooth.loss import WIDEST, Local, SmoothLoss, flattened

TIES = ("efron", "breslow")
LOWEST = -600.0  # log hazard, below the highest, whose exponential is still far from underflow
TERMS_PER_ROW = 16  # Tied rows of a higher mean weight have neighbouring terms merged.
MOST_STEPS, SETTLED = 100, 1e-8  # for E / T, whose error enters the dual squared


class Terms(NamedTuple):
    """The terms of the loss: each one's risk set, its cost, and its r."""

    sets: Indices
    costs: Floats
    fractions: Floats

    @classmethod
    def of(cls, deaths: Floats, n_rows: Floats, ties: str, cost: float) -> "Terms":
        """`deaths` are the tied events' weights. An event of weight 2 counts as two."""
        sizes = deaths if ties == "breslow" else np.maximum(deaths / (TERMS_PER_ROW * n_rows), 1.0)
        counts = np.ceil(deaths / sizes).astype(np.intp)
        sets = np.repeat(np.arange(len(deaths)), counts)
        before = (np.arange(len(sets)) - (np.cumsum(counts) - counts)[sets]) * sizes[sets]
        masses = np.clip(deaths[sets] - before, 0.0, sizes[sets])
        gone = np.minimum(before + np.maximum(masses - 1, 0.0) / 2, np.maximum(deaths - 1, 0)[sets])
        return cls(sets, cost * masses, gone / deaths[sets] * (ties == "efron"))

    def add_up(self, values: Floats) -> Floats:
        """Sum cost · value over the terms of each risk set."""
        return np.bincount(self.sets, self.costs * values).astype(np.float64)

    def kept(self, shares: Floats) -> Floats:
        """Return the part of its risk set's hazard that each term has, given each set's E / T."""
        return 1 - self.fractions * shares[self.sets]


class Cox(SmoothLoss):
    """The loss Σ over events of cost · (log Σ over the rows at risk of weight · exp f - f)."""

    name = "Cox"

    def __init__(
        self,
        events: Floats,
        times: Floats,
        weights: Floats,
        cost: float,
        ties: str,
        strata: Indices | None = None,
    ) -> None:
        self.costs, self.events = cost * weights, cost * weights * events
        distinct, ranks = np.unique(times, return_inverse=True)
        strata = np.zeros(len(times), np.intp) if strata is None else strata
        # Keys increase from one stratum to the next, and within each from the last time on.
        keys = strata * len(distinct) + len(distinct) - 1 - ranks
        set_keys, order = np.unique(keys[events > 0]), np.lexsort([events, keys])
        set_strata = np.append(set_keys // len(distinct), -1)
        first_set = np.searchsorted(set_keys, keys[order])
        is_at_risk = set_strata[first_set] == strata[order]
        self.order, self.first_set = order[is_at_risk], first_set[is_at_risk]
        # Each row's smallest risk set, or the number of sets if it is in none.
        self._set_of = np.full(len(times), len(set_keys))
        self._set_of[self.order] = self.first_set
        self.ends = np.cumsum(np.bincount(self.first_set))  # of each risk set, in `order`
        self.is_event: Mask = events[self.order] > 0  # A set's events are its last rows.
        self.restarts: Mask = np.diff(strata[self.order], prepend=-1) != 0
        self._are_largest = np.diff(set_strata) != 0  # of their stratum's sets
        self.deaths = self.by_set(self.events[self.order])
        self.terms = Terms.of(self.deaths / cost, self.by_set(1.0 * self.is_event), ties, cost)
        self._log_costs, self._cost = np.log(self.costs[self.order]), cost
        self._offset = float(self.deaths.sum() * np.log(cost))  # Risk sets add weights, not costs.

    def value(self, outputs: Floats, errors: Floats | float = 0.0) -> float:
        shifted = outputs - outputs[0, self.order].max()
        at_risk = float((self.terms.costs * self._log_terms(shifted + errors)).sum())
        return at_risk - float((self.events * (shifted - errors)).sum()) - self._offset

    def by_row(self, outputs: Floats, errors: Floats | float = 0.0) -> Floats:
        """Return each row's loss in the full likelihood, at the estimated baseline hazard.

        That is also the row's influence on the partial likelihood.
        """
        logs = self.terms.add_up(self._log_terms(outputs + errors)) / self.deaths
        logs = np.append(logs - np.log(self._cost), 0.0)[self._set_of]
        return self.events * (logs - (outputs - errors)[0]) - self.near(outputs).descent[0]

    def near(self, outputs: Floats) -> Local:
        logs = outputs[0, self.order] + self._log_costs
        return RiskSets(self, np.exp(np.maximum(logs - logs.max(), LOWEST)))

    def dual(self, coef: Floats) -> float:
        expected, carried = (np.maximum(own, 0.0) for own in self._masses(coef))
        totals = carried + self.by_set(expected)
        by_set = (xlogy(totals, totals) - xlogy(carried, carried)).sum()
        if self.terms.fractions.any():
            # The totals are at least the deaths, unless rounding has hidden a tiny weight.
            tied, totals = self.by_set(expected * self.is_event), np.maximum(totals, self.deaths)
            factors, shares = self._factors_for_ties(tied, totals)
            by_set += (totals * np.log1p(tied * (factors - 1) / totals)).sum()
            by_set += (
                self.terms.add_up(np.log(self.terms.kept(shares))) - tied * np.log(factors)
            ).sum()
        return (
            float(by_set - xlogy(expected, expected / self.costs[self.order]).sum()) - self._offset
        )

    def slacks(self, coef: Floats) -> Floats:
        return np.concatenate(self._masses(coef))

    def implied(self, coef: Floats) -> Floats:
        outputs, costs, least = np.zeros(coef.shape), self.costs[self.order], np.exp(-WIDEST)
        expected, carried = self._masses(coef)
        # A warm start from a far larger C gives impossible expected events, which are reset.
        expected = np.where(expected > 1e6 * costs, costs, np.maximum(expected, least * costs))
        carried = np.maximum(carried, least * self.deaths)
        tied, totals = self.by_set(expected * self.is_event), carried + self.by_set(expected)
        expected *= self._factors_for_ties(tied, totals)[0][self.first_set] ** self.is_event
        totals = carried + self.by_set(expected)
        shrinkage = np.roll(np.log(carried / totals), -1) * ~self._are_largest
        log_hazards = self.since_start(shrinkage) - np.log(totals)
        logs = np.log(expected / costs) + log_hazards[self.first_set]
        outputs[0, self.order] = np.clip(logs - np.median(logs), -WIDEST, WIDEST)
        return outputs

    def log_cumulative_hazards(self, outputs: Floats) -> Floats:
        """Return the baseline's estimate, for an output of 0, at each row's time in its stratum."""
        terms, totals = self.terms, self._log_terms(outputs)
        least = totals[np.cumsum(np.bincount(terms.sets)) - 1]
        steps = np.log(terms.add_up(np.exp(least[terms.sets] - totals))) - least
        return np.append(self.since_start(steps, are_logs=True), -np.inf)[self._set_of]

    def by_set(self, values: Floats) -> Floats:
        """Sum values, given in `order`, over the rows that each risk set adds to the one before."""
        return np.add.reduceat(values, np.append(0, self.ends[:-1]))

    def since_start(self, values: Floats, are_logs: bool = False) -> Floats:
        """Sum the risk sets' values over each set's own time and its stratum's earlier ones."""
        return running_sums(values[::-1], self._are_largest[::-1], are_logs)[::-1]

    def _log_terms(self, outputs: Floats) -> Floats:
        """Return the logarithm of each term's T − r E, where a row's hazard is cost · exp f."""
        logs = outputs[0, self.order] + self._log_costs
        totals = running_sums(logs, self.restarts, True)[self.ends - 1]
        shares = self.by_set(np.exp(logs - totals[self.first_set]) * self.is_event)
        return totals[self.terms.sets] + np.log(self.terms.kept(shares))

    def _masses(self, coef: Floats) -> tuple[Floats, Floats]:
        """Return the dual's m (each row's expected events) and A (one for each risk set)."""
        ordered = coef[0, self.order]
        through = -running_sums(ordered, self.restarts)[self.ends - 1]
        return self.events[self.order] - ordered, np.roll(through * ~self._are_largest, 1)

    def _factors_for_ties(self, tied: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """Return the factor on the odds of each set's E / T, over Breslow's; and that E / T.

        Of the `totals`, A + M, the tied events expect `tied`. The condition for the dual's minimum
        gives the factor as a function of E / T which hardly varies, so iterating it converges.
        """
        terms, passed_on = self.terms, np.maximum(totals - self.deaths, 0.0)
        factors, shares = np.ones(len(totals)), tied / totals
        for _ in range(MOST_STEPS * bool(terms.fractions.any())):
            before, inverses = factors, 1 / terms.kept(shares)
            factors = passed_on + terms.add_up(inverses)
            factors /= passed_on + terms.add_up(inverses * (1 - terms.fractions))
            shares = tied * factors / (totals + tied * (factors - 1))
            if np.abs(factors / before - 1).max() < SETTLED:
                break
        return factors, shares


class RiskSets(Local):
    """The Hessian is a sum of covariances over the terms' risk sets.

    Welford's update splits each into one square for each row, which all the terms share, since tied
    events have the same factor in each. That gives the root in linear time.
    """

    def __init__(self, loss: Cox, hazards: Floats) -> None:
        terms, sets, is_event = loss.terms, loss.first_set, loss.is_event
        opens = ~(is_event & np.append(False, is_event[:-1] & (np.diff(sets) == 0)))
        totals, in_run = running_sums(hazards, loss.restarts), running_sums(hazards, opens)
        whole, tied = totals[loss.ends - 1], in_run[loss.ends - 1]
        inverses = 1 / terms.kept(tied / whole)
        steps, own = terms.add_up(inverses) / whole, inverses * (1 - terms.fractions)
        cumulative = loss.since_start(steps)
        earlier = np.maximum(cumulative - steps, 0.0)
        of_events = earlier + terms.add_up(own) / whole
        expected = hazards * np.where(is_event, of_events[sets], cumulative[sets])
        self.descent, self.size = loss.events[None].copy(), float(expected.sum())
        self.descent[0, loss.order] -= expected

        before = np.roll(totals, 1) * ~loss.restarts
        squares = expected * np.where(opens, before / totals, np.roll(in_run, 1) / in_run)
        apart = tied * (earlier + terms.add_up(own * inverses) / whole)
        squares[opens & is_event] = apart * (before[opens & is_event] / whole)
        roots, size = np.sqrt(squares), len(loss.costs)
        self._root = RiskRoot(loss.order, opens, loss.restarts, hazards, roots, size)

    def root(self, vectors: Floats) -> Floats:
        return self._root.times(flattened(vectors)).reshape(vectors.shape)

    def transposed_root(self, vectors: Floats) -> Floats:
        return self._root.transposed_times(flattened(vectors)).reshape(vectors.shape)
