"""The report of generalisation bounds for a fitted model."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.banks.build import build_bank
from mklearn.bounds._assumptions import INPUTS
from mklearn.bounds._entries import FORMULAS, compression_entry, training_entries
from mklearn.bounds._report import Bound, BoundReport
from mklearn.bounds._subject import Subject
from mklearn.bounds._tails import check_delta, holdout
from mklearn.common.arrays import Indices
from mklearn.common.messages import check_choice
from mklearn.inputs.codings import ClassCoding, LabelCoding, SurvivalCoding
from mklearn.inputs.duplicates import count_leaked, join_shared_columns, number_alike
from mklearn.inputs.matrices import StackSchema, matrix_row_keys
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import Rows, dense_numbers, join_rows, take_columns
from mklearn.inputs.targets import require_targets
from mklearn.kernels import Kernel
from mklearn.kernels.base import Storage
from mklearn.kernels.normalization import Normalization
from mklearn.kernels.supplied import as_kernels_see, stack_as_kernels
from mklearn.model.details import GridDetails, MarginDetails
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.fitted import FittedModel
from mklearn.model.vote import Vote

CHANGED = (
    'The inputs are "learned", and X differs from what fit was given. Use the holdout bound, or '
    'fit the earlier steps on other rows and declare inputs="fixed".'
)

Entries = dict[str, Callable[[], Bound]]
# From a model, its training rows and targets, delta, the declared inputs, and the memory limit.
TrainingBounds = Callable[[FittedModel, Any, Indices, float, str | None, float | None], Entries]

NO_HOLDOUT = (
    "No hold-out rows were given. Pass X_holdout and y_holdout, from rows that played no part in "
    "fitting, tuning or preprocessing; or fit the model by mklearn.bounds.certify."
)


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
        X_new, y_new = holdout
        entry = _holdout_entry(model, X, rows, X_new, y_new, delta, memory_limit)
    entries = (
        training_bounds(model, rows, targets, delta, inputs, memory_limit)
        if training_bounds
        else {}
    )
    return BoundReport(entry, entries if is_same else _failed(entries, delta, CHANGED))


def kernel_sum_bounds(
    model: FittedModel,
    rows: Any,
    codes: Indices,
    delta: float,
    inputs: str | None,
    memory_limit: float | None,
) -> Entries:
    """The `TrainingBounds` of a classifier that is a sum of functions of the listed kernels."""
    assert model.record is not None
    assert isinstance(model.coding, ClassCoding)
    record, function = model.record, _with_own_arrays(model.function)
    if record.obstacle:
        return _failed((formula.__name__ for formula in FORMULAS), delta, record.obstacle)
    X: Rows
    asked: Sequence[Kernel]
    kernels: Sequence[Kernel]
    if isinstance(model.schema, StackSchema):
        kernels, X = stack_as_kernels(rows)
        asked = kernels
    else:
        asked, kernels, X = record.asked, record.kernels, model.schema.stored_as_in_fit(rows).copy()
    # LPBoost has no intercept, and a margin of its own.
    boosted = model.details if isinstance(model.details, MarginDetails) else None
    shape = (int(np.count_nonzero(function.weights)), *function.coef.shape[-2:])
    subject = Subject(
        X=X,
        signs=model.coding.signs(codes),
        classes=model.coding.classes.tolist(),
        has_other_labels=bool((codes < 0).any()),
        asked=asked,
        kernels=kernels,
        normalization=function.normalization,
        indefinite=record.indefinite or _find_indefinite(kernels, X, memory_limit),
        weights=function.weights,
        support=function.support,
        coef=np.broadcast_to(function.coef, shape),
        intercept=None if boosted else function.intercept,
        margin=boosted.margin if boosted else 1.0,
        memory_limit=memory_limit,
    )
    return training_entries(subject, delta, inputs)


def _find_indefinite(kernels: Sequence[Kernel], X: Rows, memory_limit: float | None) -> list[int]:
    """Test the large ready matrices. The fit may have tested only those that have weight."""
    ready = [j for j, kernel in enumerate(kernels) if kernel.storage is Storage.MATRIX]
    if not ready:
        return []
    bank = build_bank(
        [kernels[j] for j in ready], X, np.ones(len(X)), Normalization(), memory_limit
    )
    return [ready[k] for k in bank.indefinite]


def grid_bounds(
    model: FittedModel,
    rows: Any,
    codes: Indices,
    delta: float,
    inputs: str | None,
    memory_limit: float | None,
) -> Entries:
    """The `TrainingBounds` of a hierarchical classifier."""
    assert model.record is not None
    assert isinstance(model.coding, ClassCoding)
    name = "compression_margin"
    if model.record.obstacle:
        return _failed([name], delta, model.record.obstacle)
    assert isinstance(model.details, GridDetails)
    entry = partial(
        compression_entry,
        function=_with_own_arrays(model.function),
        n_candidates=model.details.n_candidates,
        classes=model.coding.classes.tolist(),
        X=dense_numbers(rows).copy(),
        signs=model.coding.signs(codes),
        has_other_labels=bool((codes < 0).any()),
        delta=delta,
        inputs=inputs,
    )
    return {name: entry}


def _with_own_arrays(function: Expansion | Vote) -> Expansion:
    """Return a copy for entries that are computed later, when the user may have written to it."""
    assert isinstance(function, Expansion)
    names = ("weights", "support", "coef", "intercept")
    return replace(function, **{name: getattr(function, name).copy() for name in names})


def _holdout_entry(
    model: FittedModel,
    X: Any,
    rows: Any,
    X_new: Any,
    y_new: Any,
    delta: float,
    memory_limit: float | None,
) -> Bound:
    assert not isinstance(model.coding, SurvivalCoding | LabelCoding)
    outputs = model.outputs(X_new, memory_limit)
    targets = _read_targets(model, X_new, y_new, len(outputs), "_holdout")
    errors = model.coding.count_mistakes(outputs, targets)
    tables = (
        [_as_model_sees(model, rows, model.read(X_new), memory_limit)] if len(model.columns) else []
    )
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


def _failed(names: Iterable[str], delta: float, reason: str) -> Entries:
    return {name: partial(Bound.failed, name, delta, reason) for name in names}
