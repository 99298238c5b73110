"""The report of generalisation bounds for a fitted model: which entries it has, and why."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklcore.linalg import inner_products
from mklearn.bounds import _margin_terms as margin_terms
from mklearn.bounds import _risks as risks
from mklearn.bounds._assumptions import INPUTS, LEAST_ROWS, USE_HOLDOUT, assess, assess_grid
from mklearn.bounds._margin_terms import Formula, Terms
from mklearn.bounds._pac_bayes import pac_bayes_terms
from mklearn.bounds._reference import Reference
from mklearn.bounds._report import Bound, BoundReport
from mklearn.bounds._subject import Subject
from mklearn.bounds._tails import check_delta, holdout, pac_bayes
from mklearn.common.memory import MemoryLimitError
from mklearn.common.messages import check_choice, name_some
from mklearn.inputs.codings import LabelCoding, SurvivalCoding
from mklearn.inputs.duplicates import count_leaked, join_shared_columns, number_alike
from mklearn.inputs.matrices import matrix_row_keys
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import Rows, dense_numbers, join_rows, take_columns
from mklearn.inputs.targets import require_targets
from mklearn.kernels.evaluation import features_of
from mklearn.kernels.supplied import as_kernels_see
from mklearn.model.details import GridDetails
from mklearn.model.expansion import RowExpansion
from mklearn.model.fitted import FittedModel
from mklearn.model.vote import Vote

BY_COVERING = risks.srebro_ben_david, risks.compression_margin
AS_PRINTED = risks.rademacher_as_printed, risks.lpboost_as_printed
BY_TRACES = risks.cortes, risks.lanckriet, risks.rademacher_union, risks.lpboost
FORMULAS: tuple[Formula, ...] = (pac_bayes, risks.rademacher, *BY_TRACES, *BY_COVERING, *AS_PRINTED)

CHANGED = (
    'The inputs are "learned", and X differs from what fit was given. Use the holdout bound, or '
    'fit the earlier steps on other rows and declare inputs="fixed".'
)
NO_HOLDOUT = (
    "No hold-out rows were given. Pass X_holdout and y_holdout, from rows that played no part in "
    "fitting, tuning or preprocessing; or fit the model by mklearn.bounds.certify."
)
PRINTED = (
    "Shown for comparison only. As printed by Hussain and Shawe-Taylor (2010), it lacks the "
    "margin, and falls below the true error of a model that memorises its rows. The corrected "
    "forms are rademacher_union and lpboost."
)

Entries = dict[str, Callable[[], Bound]]
# From a model on its training rows, and any obstacle to every bound from those.
TrainingBounds = Callable[[Subject, str | None], Entries]


def report_bounds(
    model: FittedModel,
    training: tuple[Any, Any],
    holdout: tuple[Any, Any] | None,
    delta: float,
    inputs: str | None,
    training_bounds: TrainingBounds | None,
    memory_limit: float | None,
) -> BoundReport:
    """Return the hold-out bound, and any `training_bounds`. Rows come as pairs (X, y)."""
    check_delta(delta)
    check_choice("inputs", inputs, INPUTS)
    assert model.record is not None
    (X, y), schema, delta = training, model.schema, float(delta)
    rows: Any = schema.reread(X)
    digest = schema.digest(rows)
    targets = _read_targets(model, X, y, len(digest), "")
    # Learned steps such as PCA need not give their training output a second time.
    is_same = model.record.check_rows(digest, targets, may_differ=inputs == "learned")
    entry = Bound.failed("holdout", delta, NO_HOLDOUT)
    if holdout is not None:
        entry = _holdout_entry(model, X, rows, holdout, delta, memory_limit)
    if training_bounds is None:
        return BoundReport(entry, {})
    subject = Subject(model, rows, targets, delta, inputs, memory_limit)
    obstacle = model.record.obstacle if is_same else CHANGED
    return BoundReport(entry, training_bounds(subject, obstacle))


def kernel_sum_bounds(subject: Subject, obstacle: str | None) -> Entries:
    """The `TrainingBounds` of a classifier that is a sum of functions of the listed kernels."""
    if obstacle:
        names = [formula.__name__ for formula in FORMULAS]
        return {name: partial(Bound.failed, name, subject.delta, obstacle) for name in names}
    entries = _KernelSumEntries(subject)
    return {formula.__name__: partial(entries.entry, formula) for formula in FORMULAS}


def grid_bounds(subject: Subject, obstacle: str | None) -> Entries:
    """The `TrainingBounds` of a hierarchical classifier."""
    return {"compression_margin": partial(_grid_entry, subject, obstacle)}


class _KernelSumEntries:
    """The entries share their work, and do little until they are asked for."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._assumptions = subject, assess(subject)

    def entry(self, formula: Formula) -> Bound:
        failed = partial(Bound.failed, formula.__name__, self._subject.delta)
        if self._subject.indefinite:
            return failed(self._assumptions.reason)
        if formula is pac_bayes and self._subject.n_rows < LEAST_ROWS:
            return failed(f"It splits the rows in two, and so needs at least {LEAST_ROWS}.")
        try:
            return _summed_entry(self._subject, formula, *self._judged_terms(formula))
        except (ArithmeticError, MemoryLimitError) as error:
            return failed(f"It could not be computed. {error} {USE_HOLDOUT}")

    def _judged_terms(self, formula: Formula) -> tuple[list[Terms], bool, str]:
        """Return a formula's terms for each output, whether its bound is valid, and why."""
        subject, (valid, reason, *_) = self._subject, self._assumptions
        if formula is pac_bayes:
            return pac_bayes_terms(subject, self._reference), valid, reason
        if formula in AS_PRINTED:
            return margin_terms.printed_terms(formula, subject), False, PRINTED
        hypotheses, delta = self._hypotheses, subject.each_delta
        reason += hypotheses.note * valid
        if formula not in BY_COVERING:
            return margin_terms.complexity_terms(formula, hypotheses, delta), valid, reason
        if valid and hypotheses.unbounded:
            valid = False
            reason = (
                "It needs a limit on k(x, x) over all possible x, and kernel "
                f"{name_some(hypotheses.unbounded)} has none that is known; the value uses the "
                'largest on these rows. Use Gaussians alone, or normalize="cosine".'
            )
        return margin_terms.covering_terms(formula, hypotheses, delta), valid, reason

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._subject, self._assumptions)

    @cached_property
    def _hypotheses(self) -> margin_terms.HypothesisClass:
        if self._assumptions.remeasure:
            return margin_terms.class_on_scored_rows(self._subject, self._reference)
        return margin_terms.class_on_all_rows(self._subject)


def _summed_entry(
    subject: Subject, formula: Formula, terms: list[Terms], valid: bool, reason: str
) -> Bound:
    """Add one bound for each output."""

    def by_class(values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(subject.classes, values, strict=True))

    value, margin = sum(formula(**own) for own in terms), "t" if formula is pac_bayes else "gamma"
    margins = by_class([own[margin] for own in terms]) if margin in terms[0] else None
    return Bound(formula.__name__, value, valid, reason, subject.delta, margins, by_class(terms))


def _grid_entry(subject: Subject, obstacle: str | None) -> Bound:
    """Each node's kernel is divided by its largest possible value, so that R is 1."""
    formula, function = risks.compression_margin, subject.function
    if obstacle:
        return Bound.failed(formula.__name__, subject.delta, obstacle)
    assert isinstance(subject.details, GridDetails)
    kernels = function.kernel.kernels  # The first is the constant one.
    features = features_of(kernels, dense_numbers(subject.X))
    on_support = np.take(features, function.support, axis=1)
    slopes = function.weights * inner_products(function.coef, on_support)
    slopes[:, 0] += function.intercept
    margins = subject.signs * np.einsum("cj,ji->ci", slopes, features)
    is_fixed = len(kernels) > 1 and kernels[1].functions[0][0] == "cosine"
    peaks = np.sqrt([2.0 ** len(kernel.functions) for kernel in kernels])
    norms = np.abs(slopes) * (peaks if is_fixed else np.abs(features).max(axis=1))
    k, D, delta = len(kernels), subject.details.n_candidates, subject.each_delta
    terms = [
        margin_terms.best_covering_terms(formula, own / (size or 1.0), k, D, 1.0, delta, 0.0)
        for own, size in zip(margins, norms.sum(axis=1), strict=True)
    ]
    return _summed_entry(subject, formula, terms, *assess_grid(subject, is_fixed))


def _holdout_entry(
    model: FittedModel, X: Any, rows: Any, new: tuple[Any, Any], delta: float, limit: float | None
) -> Bound:
    assert not isinstance(model.coding, SurvivalCoding | LabelCoding)
    X_new, y_new = new
    outputs = model.outputs(X_new, limit)
    targets = _read_targets(model, X_new, y_new, len(outputs), "_holdout")
    errors = model.coding.count_mistakes(outputs, targets)
    tables = [_as_model_sees(model, rows, model.read(X_new), limit)] if len(model.columns) else []
    if isinstance(model.schema, Schema):  # The model may read only columns that repeat by chance.
        with suppress(ValueError):
            tables.append((join_shared_columns([X, X_new]), []))
    counts = (count_leaked(number_alike(*own), len(own[0]) - len(targets)) for own in tables)
    leaked = max(counts, default=0)
    n_rows, mistake = len(targets), model.coding.mistake
    reason = (
        f"The model {mistake} {errors} of {n_rows} hold-out rows. This assumes that they are "
        "independent draws, and played no part in fitting, tuning or preprocessing."
    )
    if leaked:
        reason = (
            f"{leaked} of the {n_rows} hold-out rows are copies of training rows, in all that the "
            "model reads: too many for chance. Use rows that played no part in fitting, tuning or "
            "preprocessing."
        )
    terms = {"k": errors, "n": n_rows, "delta": delta}
    value = holdout(errors, n_rows, delta)
    return Bound("holdout", value, not leaked, reason, delta, None, terms, mistake)


def _as_model_sees(
    model: FittedModel, rows: Any, new: Any, memory_limit: float | None
) -> tuple[Rows, list[int]]:
    """Return what the model reads of the training rows and the new ones, and its categories."""
    function = model.function
    if isinstance(function, Vote):
        return take_columns(join_rows(rows, new), model.columns), []
    if isinstance(function, RowExpansion):
        return as_kernels_see(function.kernel.kernels, join_rows(rows, new), memory_limit)
    read = (
        [own[j][:, function.support] for j in function.weights.nonzero()[0]] for own in (rows, new)
    )
    return np.vstack([matrix_row_keys(own, memory_limit) for own in read]), []


def _read_targets(model: FittedModel, X: Any, y: Any, n_rows: int, suffix: str) -> NDArray[Any]:
    assert not isinstance(model.coding, SurvivalCoding)
    if model.coding.reads_y:
        require_targets(model.schema.owner, y)
        require_same_rows(model.schema.row_labels(X), f"X{suffix}", **{f"y{suffix}": y})
    return model.coding.read(y, n_rows, f"y{suffix}")
