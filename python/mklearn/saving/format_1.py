"""Opening estimators that were saved in format 1.

Format 1 carries no number. Its fitted attributes lie loose on the estimator, beside the dicts
`_layout`, for how X was read, and `_training`, for the bounds. The oldest files lack `_layout`,
`view_missing_rows_` and some arguments.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mklearn.common.arrays import Floats
from mklearn.common.linalg import solve_with_factor
from mklearn.inputs.codings import ClassCoding, Coding, NoveltyCoding, RealCoding
from mklearn.inputs.kinds import Kind
from mklearn.inputs.matrices import StackSchema
from mklearn.inputs.needs import IMPUTE, IMPUTE_OR_IGNORE, Need
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import from_plain
from mklearn.kernels import StackSum
from mklearn.kernels.normalization import Normalization
from mklearn.model.details import Details, Feedback, GridDetails, MarginDetails
from mklearn.model.expansion import Expansion, RowExpansion, StackExpansion
from mklearn.model.fitted import FittedModel
from mklearn.model.record import ONE_MARGIN, TrainingRecord
from mklearn.model.vote import Vote

PRIVATE = ("_layout", "_training", "_has_one_margin", "_y_ndim", "_placed", "_factor")


def from_format_1(old: dict[str, Any], owner: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that the estimator has today. `defaults` are those of its arguments."""
    old = {**defaults, **old}
    if "best_estimator_" in old:  # A tuner held copies of that estimator's attributes.
        best = old["best_estimator_"]
        usual = "accuracy" if hasattr(best, "classes_") else "r2"
        old |= {"scoring_": old["scoring"] or usual, "beats_constant_": None}
        return {
            key: value
            for key, value in old.items()
            if not (key.endswith("_") and hasattr(best, key))
        }
    if "n_features_in_" not in old:  # It was never fitted.
        return old
    schema = _schema(old, owner)
    model = FittedModel(
        schema,
        _vote(old) if "estimators_" in old else _expansion(old, schema),
        _coding(old),
        old.get("history_"),
        _record(old, schema) if "_training" in old else None,
        old.get("view_importances_"),
        old.get("view_missing_rows_"),
        _details(old),
    )
    kept = {key: value for key, value in old.items() if not (key.endswith("_") or key in PRIVATE)}
    return {**kept, "_model": model}


def _schema(old: dict[str, Any], owner: str) -> Schema | StackSchema:
    n_columns = old["n_features_in_"]
    if isinstance(old.get("kernel_"), StackSum):
        return StackSchema(owner, n_columns, len(old["kernel_weights_"]), None, old["memory_limit"])
    layout = old.get("_layout") or {
        "objects": (),
        "numbers": np.ones(n_columns, dtype=bool),
        "is_flat": False,
        "demands": [(tuple(range(n_columns)), "The model", False)],
    }
    needs = tuple(Need(*demand) for demand in layout["demands"])
    read = sorted(set().union(*(need.columns for need in needs)))
    # With no list of known categories, none is respelled, and so the outputs stay as they were.
    held = np.where(layout["numbers"], Kind.NUMBER, Kind.UNTYPED)
    held[list(layout["objects"])] = Kind.OBJECT
    kinds = np.zeros(n_columns, dtype=np.uint8)
    kinds[read] = held[read]
    return Schema(
        owner,
        tuple(old["feature_names_in_"]) if "feature_names_in_" in old else None,
        kinds,
        {},
        needs,
        IMPUTE_OR_IGNORE if "missing" in old else IMPUTE,
        layout["is_flat"],
        issparse(old.get("support_vectors_", old.get("X_shown_"))),
        counts_ticks=not layout["objects"],  # Beside other objects, dates stayed objects.
    )


def _expansion(old: dict[str, Any], schema: Schema | StackSchema) -> Expansion:
    kernel = old["kernel_"]
    if isinstance(schema, Schema):
        kernel = kernel.with_changes(counts_ticks=schema.counts_ticks)
    rule = old.get("_training", {}).get("normalize", old.get("normalize"))
    normalization = Normalization(rule, old["kernel_scales_"])
    kernels = (
        old["kernel_names_"],
        old["kernel_views_"],
        old["kernel_weights_"],
        normalization,
        kernel,
    )
    if "relevance_" in old:
        coef = solve_with_factor(old["_factor"], old["relevance_"][None].copy())
        support = np.arange(coef.shape[1])
        return RowExpansion(*kernels, support, coef, np.zeros(1), from_plain(old["X_shown_"]))
    terms = (
        old["support_"],
        old["kernel_coef_" if "kernel_coef_" in old else "dual_coef_"],
        old["intercept_"],
    )
    if isinstance(schema, StackSchema):
        return StackExpansion(*kernels, *terms)
    return RowExpansion(*kernels, *terms, from_plain(old["support_vectors_"]))


def _vote(old: dict[str, Any]) -> Vote:
    n_outputs = ClassCoding(old["classes_"]).n_outputs
    return Vote(old["estimators_"], old["estimator_weights_"], old["estimator_outputs_"], n_outputs)


def _coding(old: dict[str, Any]) -> Coding:
    if "classes_" in old:
        return ClassCoding(old["classes_"])
    if "nu" in old and "relevance_" not in old:
        return NoveltyCoding()
    return RealCoding(old.get("_y_ndim", 1), old.get("epsilon", 0.0), old.get("C_", old.get("C")))


def _details(old: dict[str, Any]) -> Details | None:
    if "margin_" in old:
        return MarginDetails(old["margin_"], old["C_"])
    if "active_nodes_" in old:
        return GridDetails(
            old["active_nodes_"], old["n_candidate_kernels_"], old["C_"], old["depth_cost_"]
        )
    if "relevance_" in old:
        return Feedback(old["relevance_"], old["_factor"], tuple(old["_placed"]))
    return None


def _record(old: dict[str, Any], schema: Schema | StackSchema) -> TrainingRecord:
    training = old["_training"]
    asked, kernels = training.get("kernels") or ((), ())
    sketch = training["sketch"]
    if isinstance(schema, Schema) and not schema.is_sparse and not schema.kinds.all():
        sketch = _without_unread_columns(sketch, schema, old["_layout"]["objects"])
    obstacle = ONE_MARGIN if old.get("_has_one_margin") else None
    return TrainingRecord(sketch, asked, kernels, tuple(training.get("indefinite", ())), obstacle)


def _without_unread_columns(sketch: Floats, schema: Schema, objects: tuple[int, ...]) -> Floats:
    """Drop from a format 1 sketch the entries of the columns that no kernel reads.

    That sketch has the row count, each column, two more for each column of objects, and y.
    """
    is_read = schema.kinds > 0
    keep = np.concatenate([[True], is_read, np.repeat(is_read[list(objects)], 2)])
    return sketch[:, np.append(keep, np.ones(sketch.shape[1] - len(keep), dtype=bool))]
