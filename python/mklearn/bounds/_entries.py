"""The entries of a report that come from the training rows."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from mklcore.linalg import inner_products
from mklearn.bounds import _margin_terms as margin_terms
from mklearn.bounds import _risks as risks
from mklearn.bounds._assumptions import (
    EVERY_CLASS,
    LEAST_ROWS,
    OTHER_LABELS,
    USE_HOLDOUT,
    assess,
    look_min_max_scaled,
)
from mklearn.bounds._margin_terms import (
    HypothesisClass,
    Terms,
    best_covering_terms,
    class_on_all_rows,
    class_on_scored_rows,
)
from mklearn.bounds._pac_bayes import pac_bayes_terms
from mklearn.bounds._reference import Reference
from mklearn.bounds._report import Bound
from mklearn.bounds._risks import compression_margin
from mklearn.bounds._subject import Subject
from mklearn.bounds._tails import pac_bayes
from mklearn.common.arrays import Floats
from mklearn.common.memory import MemoryLimitError
from mklearn.common.messages import name_some
from mklearn.kernels.evaluation import features_of
from mklearn.model.expansion import Expansion

Formula = Callable[..., float]

MARGIN_BOUNDS: dict[Formula, Callable[[HypothesisClass, int, float], Terms]] = {
    risks.rademacher: margin_terms.rademacher_terms,
    risks.cortes: margin_terms.cortes_terms,
    risks.lanckriet: partial(margin_terms.trace_terms, risks.lanckriet_complexity),
    risks.rademacher_union: partial(margin_terms.trace_terms, risks.union_complexity),
    risks.lpboost: margin_terms.lpboost_terms,
    risks.srebro_ben_david: partial(margin_terms.covering_terms, risks.srebro_ben_david),
    compression_margin: margin_terms.compression_terms,
}
NEED_BOUNDED_KERNELS = (risks.srebro_ben_david, compression_margin)
PRINTED_FORMS: dict[Formula, Callable[[Subject, int], Terms]] = {
    risks.rademacher_as_printed: margin_terms.printed_rademacher_terms,
    risks.lpboost_as_printed: margin_terms.printed_lpboost_terms,
}
PRINTED = (
    "Shown for comparison only. As printed by Hussain and Shawe-Taylor (2010), it lacks the "
    "margin, and falls below the true error of a model that memorises its rows. The corrected "
    "forms are rademacher_union and lpboost."
)
FORMULAS: tuple[Formula, ...] = (pac_bayes, *MARGIN_BOUNDS, *PRINTED_FORMS)


def training_entries(
    subject: Subject, delta: float, inputs: str | None
) -> dict[str, Callable[[], Bound]]:
    """Return a function for each entry. They share their work, and do none until called."""
    entries = _Entries(subject, delta, inputs)
    return {formula.__name__: partial(entries.entry, formula) for formula in FORMULAS}


class _Entries:
    def __init__(self, subject: Subject, delta: float, inputs: str | None) -> None:
        self._subject = subject
        self._delta = delta
        self._outputs = range(len(subject.signs))
        # The largest output is the right one whenever each is right against the rest.
        self._each_delta = delta / len(self._outputs)
        self._assumptions = assess(subject, inputs)
        self._sum = partial(_summed_entry, delta=delta, classes=subject.classes)

    def entry(self, formula: Formula) -> Bound:
        failed = partial(Bound.failed, formula.__name__, self._delta)
        if self._subject.indefinite:
            return failed(self._assumptions.reason)
        if formula is pac_bayes and self._subject.n_rows < LEAST_ROWS:
            return failed(f"It splits the rows in two, and so needs at least {LEAST_ROWS}.")
        try:
            if formula is pac_bayes:
                return self._pac_bayes()
            is_printed = formula in PRINTED_FORMS
            return self._as_printed(formula) if is_printed else self._margin_bound(formula)
        except (ArithmeticError, MemoryLimitError) as error:
            return failed(f"It could not be computed. {error} {USE_HOLDOUT}")

    def _pac_bayes(self) -> Bound:
        terms = pac_bayes_terms(self._subject, self._reference, self._each_delta)
        return self._sum(pac_bayes, terms, "t", self._assumptions.valid, self._assumptions.reason)

    def _margin_bound(self, formula: Formula) -> Bound:
        hypotheses, (valid, reason, *_) = self._hypotheses, self._assumptions
        terms = [MARGIN_BOUNDS[formula](hypotheses, c, self._each_delta) for c in self._outputs]
        if valid and formula in NEED_BOUNDED_KERNELS and hypotheses.unbounded:
            valid = False
            reason = (
                "It needs a limit on k(x, x) over all possible x, and kernel "
                f"{name_some(hypotheses.unbounded)} has none that is known; the value uses the "
                'largest on these rows. Use Gaussians alone, or normalize="cosine".'
            )
        return self._sum(formula, terms, "gamma", valid, reason + hypotheses.note * valid)

    def _as_printed(self, formula: Formula) -> Bound:
        subject = self._subject
        shared = {"k": len(subject.active), "m": subject.n_rows, "delta": self._each_delta}
        terms = [{**PRINTED_FORMS[formula](subject, c), **shared} for c in self._outputs]
        return self._sum(formula, terms, None, False, PRINTED)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._subject, self._assumptions)

    @cached_property
    def _hypotheses(self) -> HypothesisClass:
        if self._assumptions.remeasure:
            return class_on_scored_rows(self._subject, self._reference)
        return class_on_all_rows(self._subject)


def _summed_entry(
    formula: Formula,
    terms: list[Terms],
    margin: str | None,
    valid: bool,
    reason: str,
    delta: float,
    classes: list[Any],
) -> Bound:
    """Add one bound for each output. `margin` names the term to show as the margin."""

    def by_class(values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(classes, values, strict=True))

    value = sum(formula(**own) for own in terms)
    margins = None if margin is None else by_class([own[margin] for own in terms])
    return Bound(formula.__name__, value, valid, reason, delta, margins, by_class(terms))


def compression_entry(
    function: Expansion,
    n_candidates: int,
    classes: list[Any],
    X: Floats,
    signs: Floats,
    has_other_labels: bool,
    delta: float,
    inputs: str | None,
) -> Bound:
    """Each node's kernel is divided by its largest possible value, so that R is 1."""
    kernels = function.kernel.kernels  # The first is the constant one.
    features = features_of(kernels, X)
    on_support = np.take(features, function.support, axis=1)
    slopes = function.weights * inner_products(function.coef, on_support)
    slopes[:, 0] += function.intercept
    margins = signs * np.einsum("cj,ji->ci", slopes, features)
    is_fixed = len(kernels) > 1 and kernels[1].functions[0][0] == "cosine"
    peaks = np.sqrt([2.0 ** len(kernel.functions) for kernel in kernels])
    norms = np.abs(slopes) * (peaks if is_fixed else np.abs(features).max(axis=1))
    fixed = {"k": len(kernels), "D": n_candidates, "R": 1.0}
    terms = [
        best_covering_terms(compression_margin, own / (size or 1.0), fixed, delta / len(signs), 0.0)
        for own, size in zip(margins, norms.sum(axis=1), strict=True)
    ]
    obstacle = _grid_obstacle(X, is_fixed, has_other_labels, inputs)
    reason = f"Assumes independent rows, and a degree that was not chosen on them. {EVERY_CLASS}"
    reason = f"{obstacle} {USE_HOLDOUT}" if obstacle else reason
    return _summed_entry(compression_margin, terms, "gamma", not obstacle, reason, delta, classes)


def _grid_obstacle(
    X: Floats, is_fixed: bool, has_other_labels: bool, inputs: str | None
) -> str | None:
    if has_other_labels:
        return OTHER_LABELS
    if not is_fixed:
        return (
            'It needs kernels that do not depend on these rows, as with basis="cosine". The value '
            "shown takes the polynomials as fixed, and as largest on these rows."
        )
    if inputs != "fixed" or look_min_max_scaled(X).any():
        return (
            'It needs inputs="fixed": columns brought between 0 and 1 by limits that were not '
            "measured on these rows."
        )
    return None
