"""The best arguments of each margin bound, for each output of a model.

They refer to a hypothesis class that contains the model. Choosing that class from the data adds a
union-bound term.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mklearn.bounds import _risks as risks
from mklearn.bounds._assumptions import OTHER_READINGS
from mklearn.bounds._reference import Reference
from mklearn.bounds._subject import Subject, TrueKernels
from mklearn.bounds._tails import code_length, subset_length
from mklearn.common.arrays import Floats
from mklearn.kernels.masked import unmasked
from mklearn.penalties.base import conjugate, p_norm

INDICES = (1, 4 / 3, 2, math.inf)  # p
N_SIGNS = 500  # fresh draws, on which the proof rests
N_SEEDED_SIGNS = 250  # draws from a fixed seed, which make the value repeat
HEADROOM = 5  # standard errors. The fresh draws pass that about once in a million.
STEPS = 4  # in each doubling of a kernel's scale

GAMMAS = 2 ** (-np.arange(-64, 64) / 4)
SIGNS_SHARE = 0.1  # of delta, for the chance that the random signs were lucky

Formula = Callable[..., float]
Terms = dict[str, Any]


@dataclass(frozen=True)
class HypothesisClass:
    """The kernels tiles / sizes on some rows, and the constant kernel if there is a bias."""

    tiles: TrueKernels
    sizes: Floats
    margins: Floats  # (n_outputs, n_rows)
    norms: Floats  # (n_outputs, n_active), of which the last is the bias's, if there is one
    has_bias: bool
    cost: float  # in nats
    note: str

    @property
    def n_rows(self) -> int:
        return self.margins.shape[1]

    @cached_property
    def traces(self) -> tuple[float, ...]:
        traces = self.tiles.diagonals.sum(axis=1) / self.sizes
        return (*traces.tolist(), *[float(self.n_rows)] * self.has_bias)

    @cached_property
    def largest_diagonal(self) -> float:
        largest = (
            1.0 if self.tiles.normalization.has_row_factors else self.tiles.diagonals.max(axis=1)
        )
        # A masked kernel reaches 1 even if none of these rows has its view.
        largest = np.maximum(largest, [unmasked(k).has_unit_diagonal for k in self.tiles.kernels])
        return max(float((largest / self.sizes).max()), float(self.has_bias))

    @property
    def unbounded(self) -> list[str]:
        """The kernels whose diagonal could be larger on other rows."""
        kernels = () if self.tiles.normalization.has_row_factors else self.tiles.kernels
        return [str(kernel.name) for kernel in kernels if not unmasked(kernel).has_unit_diagonal]

    def estimate(self, p: float) -> tuple[float, float]:
        """Return the `mean` and `v` of `monte_carlo_complexity`."""
        order = conjugate(p)
        forms = _column_norms(self._sign_forms, np.ones(len(self._sign_forms)), order, 0.0)
        diagonals = _column_norms(self.tiles.diagonals, self.sizes, order, float(self.has_bias))
        seeded, fresh = np.split(np.sqrt(forms) / self.n_rows, [N_SEEDED_SIGNS])
        # Signs from a fixed seed are unlucky for certain or not at all, so they prove nothing.
        # Any number that is at least the fresh draws' mean does.
        error = seeded.std() * math.sqrt(1 / len(seeded) + 1 / len(fresh))
        return float(max(fresh.mean(), seeded.mean() + HEADROOM * error)), float(diagonals.mean())

    def scaled_margins(self, output: int, p: float) -> Floats:
        """Return the rows' margins under the multiple of one output that has norm 1 in F_p."""
        size = p_norm(np.append(self.norms[output], 0.0), 2 - 2 / (p + 1))
        return self.margins[output] / size if size else np.zeros(self.n_rows)

    @cached_property
    def _sign_forms(self) -> Floats:
        """σᵀKσ for each kernel, and for the seeded and then the fresh draws of the signs σ."""
        signs = np.empty((N_SEEDED_SIGNS + N_SIGNS, self.n_rows), dtype=np.int8)
        seeded, fresh = np.random.default_rng(1), np.random.default_rng()
        for k, draw in enumerate(signs):
            draw[:] = (seeded if k < N_SEEDED_SIGNS else fresh).integers(2, size=self.n_rows)
        signs *= 2
        signs -= 1
        forms = self.tiles.quadratic_forms(signs) / self.sizes[:, None]
        return np.vstack([forms, signs.sum(axis=1) ** 2.0]) if self.has_bias else forms


def _column_norms(rows: Floats, sizes: Floats, order: float, extra: float) -> Floats:
    """Return the norm of each column of rows / sizes with `extra` added, without copying `rows`."""
    largest = np.full(rows.shape[1], max(extra, 1e-300))
    for row, size in zip(rows, sizes, strict=True):
        np.maximum(largest, row / size, out=largest)
    if order == math.inf:
        return largest
    powers = sum((row / size / largest) ** order for row, size in zip(rows, sizes, strict=True))
    return largest * (powers + (extra / largest) ** order) ** (1 / order)


def class_on_all_rows(subject: Subject) -> HypothesisClass:
    """Round the scales that were measured on the rows up to a fixed grid, and pay for them."""
    sizes, measured = np.ones(len(subject.kernels)), np.zeros(len(subject.kernels), dtype=bool)
    if subject.normalization.rule == "variance":
        sizes, measured = 1 / np.asarray(subject.normalization.scales), ~measured
    elif subject.normalization.rule in ("mean_diagonal", "unit_trace"):
        # Unit trace is the same class up to a factor, and would let the bias swamp the kernels.
        means = subject.tiles.diagonals.mean(axis=1)
        sizes = np.where(means > 1e-300, means, 1.0)
        measured = np.array([not kernel.has_unit_diagonal for kernel in subject.kernels])
    rounded, paid = sizes[subject.active], measured[subject.active]
    steps = np.ceil(STEPS * np.log2(rounded[paid]))
    rounded[paid] = 2 ** (steps / STEPS)
    cost, note = 0.0, ""
    if measured.any():
        cost = subset_length(len(steps), int(measured.sum())) + sum(
            code_length(e, 8) for e in steps
        )
        note = " Repaired the kernels' measured scales by rounding them to a fixed grid."
    norms = np.sqrt(subject.squared_norms * rounded[:, None]).T
    if has_bias := subject.has_bias:
        norms = np.column_stack([norms, np.abs(subject.bias)])
    return HypothesisClass(subject.tiles, sizes, subject.margins, norms, has_bias, cost, note)


def class_on_scored_rows(subject: Subject, reference: Reference) -> HypothesisClass:
    """Use the reference kernels, on the rows that they have not seen."""
    norms = np.column_stack([np.sqrt(reference.squared_norms).T, np.abs(reference.bias)])
    margins = subject.margins[:, reference.scored]
    cost = reference.cost(range(len(reference.sizes)))
    return HypothesisClass(
        reference.tiles.on(reference.scored), reference.sizes, margins, norms, True, cost, ""
    )


def complexity_terms(formula: Formula, hypotheses: HypothesisClass, delta: float) -> list[Terms]:
    """Choose the p and the margin for which loss + 2 complexity / margin is least."""
    tau, m = hypotheses.traces, hypotheses.n_rows
    complexities: dict[float, float]
    if formula is risks.rademacher:
        each, delta = SIGNS_SHARE * delta / len(INDICES), (1 - SIGNS_SHARE) * delta
        complexities = {
            p: risks.monte_carlo_complexity(*hypotheses.estimate(p), m, N_SIGNS, each)
            for p in INDICES
        }
    elif formula is risks.cortes:
        complexities = {p: risks.cortes_complexity(tau, m, p) for p in INDICES}
    elif formula is risks.lanckriet:
        complexities = {1: risks.lanckriet_complexity(tau, m)}
    else:
        complexities = {1: risks.union_complexity(tau, m)}
    largest_loss = math.inf if formula is risks.lpboost else 1.0  # the hinge, or the ramp
    penalty = hypotheses.cost + math.log(len(GAMMAS) * len(complexities))

    def best(output: int) -> Terms:
        candidates = []
        for p, complexity in complexities.items():
            margins = hypotheses.scaled_margins(output, p)
            for gamma in GAMMAS.tolist():
                emp = float(np.clip(1 - margins / gamma, 0.0, largest_loss).mean())
                candidates.append((emp + 2 * complexity / gamma, p, emp, gamma))
        _, p, emp, gamma = min(candidates)
        own = {"emp": emp, "slack": emp * gamma, "rad": complexities[p], "tau": tau, "p": p}
        return _taken_by(formula, **own, gamma=gamma, m=m, delta=delta, penalty=penalty)

    return [best(output) for output in range(len(hypotheses.margins))]


def covering_terms(formula: Formula, hypotheses: HypothesisClass, delta: float) -> list[Terms]:
    R, D = max(hypotheses.largest_diagonal, float(GAMMAS[-1]) ** 2), len(hypotheses.traces)
    # The other bounds' constants have room for the readings' extra weight. These have none.
    cost = hypotheses.cost + math.log1p(OTHER_READINGS)
    counts = np.count_nonzero(hypotheses.norms, axis=1).clip(min=1).tolist()
    return [
        best_covering_terms(formula, hypotheses.scaled_margins(c, 1), k, D, R, delta, cost)
        for c, k in enumerate(counts)
    ]


def best_covering_terms(
    formula: Formula, margins: Floats, k: int, D: int, R: float, delta: float, cost: float
) -> Terms:
    """Choose the margin, given the rows' margins under a function whose norms sum to 1."""
    kernels = _taken_by(formula, k=k, D=D, R=R)
    shared = {"m": len(margins), "delta": delta, "penalty": cost + math.log(len(GAMMAS))}
    candidates = [
        {"emp": float((margins < gamma).mean()), **kernels, "gamma": gamma, **shared}
        for gamma in GAMMAS.tolist()
        if gamma**2 <= R * (1 + 1e-12)
    ]
    return min(candidates, key=lambda terms: formula(**terms))


def printed_terms(formula: Formula, subject: Subject) -> list[Terms]:
    tau = float(subject.weighted_traces.sum() / (subject.function.weights.sum() or 1.0))
    k, delta = len(subject.active), subject.each_delta
    shared = {"tau": tau, "k": k, "m": subject.n_rows, "delta": delta}
    terms = []
    for margins in subject.margins:
        xi = np.maximum(1 - margins / subject.margin, 0.0).mean() if subject.margin > 0 else 1.0
        terms.append(_taken_by(formula, emp=float((margins <= 0).mean()), xi=float(xi), **shared))
    return terms


def _taken_by(formula: Formula, **terms: Any) -> Terms:
    """Return those of the terms that are arguments of a formula."""
    names = inspect.signature(formula).parameters
    return {name: value for name, value in terms.items() if name in names}
