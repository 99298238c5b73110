"""What a saved estimator holds: its arguments, a format number, and its model as plain data.

A file names no class but the public ones, so the parts of a model can move and be renamed. To
change what is saved, raise `FORMAT`, and add a step to `mklearn.saving.migration`.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from mklearn.batches.base import InMemory
from mklearn.gp.approximate.experts import KdTree, LocalExperts, Shard
from mklearn.gp.approximate.local_kernels import LocalMetric, LocalSum
from mklearn.gp.approximate.posterior import ApproximateExpansion, ApproximatePosterior
from mklearn.gp.approximate.random_effects import RandomEffect
from mklearn.gp.correlated.posterior import CorrelatedPosterior
from mklearn.gp.iterative_posterior import IterativePosterior
from mklearn.gp.laws import CountLaw, Law, OrdinalLaw, ProbitLaw, RealLaw
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.noise import NoiseModel
from mklearn.gp.posterior import Posterior
from mklearn.gp.stray_cells import StrayCells
from mklearn.gp.warp import Warp
from mklearn.inputs.codings import (
    ClassCoding,
    LabelCoding,
    NoveltyCoding,
    RealCoding,
    SurvivalCoding,
)
from mklearn.inputs.covariates import Covariates
from mklearn.inputs.matrices import StackSchema
from mklearn.inputs.needs import Need
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import take_columns, widen
from mklearn.kernels import Kernel, Precomputed
from mklearn.kernels.normalization import Normalization
from mklearn.model.clusters import Clusters, Neighbourhoods
from mklearn.model.details import (
    Approximation,
    BaselineHazard,
    Feedback,
    GridDetails,
    MarginDetails,
    TargetCovariances,
    VarianceComponents,
)
from mklearn.model.expansion import RowExpansion, StackExpansion
from mklearn.model.fitted import CovariateTerms, FittedModel
from mklearn.model.record import MATRIX_NOT_SAVED, TrainingRecord
from mklearn.model.vote import Vote
from mklearn.saving.format_1 import from_format_1
from mklearn.saving.migration import PART_KEY, to_format_4, to_format_6

FORMAT = 7
PARTS: dict[str, type] = {
    "gaussian process": GaussianProcessModel,  # before its base class
    "model": FittedModel,
    "table": Schema,
    "stack": StackSchema,
    "classes": ClassCoding,
    "labels": LabelCoding,
    "numbers": RealCoding,
    "novelty": NoveltyCoding,
    "survival": SurvivalCoding,
    "baseline hazard": BaselineHazard,
    "approximate expansion": ApproximateExpansion,  # before its base class
    "row expansion": RowExpansion,
    "stack expansion": StackExpansion,
    "vote": Vote,
    "normalization": Normalization,
    "record": TrainingRecord,
    "margin": MarginDetails,
    "grid": GridDetails,
    "feedback": Feedback,
    "clusters": Clusters,
    "neighbourhoods": Neighbourhoods,
    "variances": VarianceComponents,
    "target covariances": TargetCovariances,
    "correlated posterior": CorrelatedPosterior,
    "iterative posterior": IterativePosterior,
    "posterior": Posterior,
    "real law": RealLaw,
    "count law": CountLaw,
    "ordinal law": OrdinalLaw,
    "probit law": ProbitLaw,
    "law": Law,  # after its subclasses
    "warp": Warp,
    "stray cells": StrayCells,
    "noise model": NoiseModel,
    "approximation": Approximation,
    "approximate posterior": ApproximatePosterior,
    "random effect": RandomEffect,
    "local experts": LocalExperts,
    "tree": KdTree,
    "shards": InMemory,
    "shard": Shard,
    "local metric": LocalMetric,
    "local sum": LocalSum,
    "covariates": Covariates,
    "covariate terms": CovariateTerms,
}

State = dict[str, Any]


def saved_state(attributes: Mapping[str, Any], model: FittedModel | None) -> State:
    """Return what to save of an estimator with these attributes, which predicts by `model`."""
    state = {**attributes, "_format": FORMAT}
    state |= {
        key: _without_labels(state[key])
        for key in ("views", "covariates", "strata", "cv")
        if key in state
    }
    if model is None:
        return state
    unused = _unused_matrices(model)
    if unused and "kernels" in state:
        state["kernels"] = _without_matrices(state["kernels"], unused)
    if "_model" in state:  # A tuner's model is saved by its `best_estimator_`.
        whole = model.fetched() if isinstance(model, GaussianProcessModel) else model
        state["_model"] = _to_plain(_pruned(whole, unused))
    return state


def loaded_attributes(state: Mapping[str, Any], owner: str, defaults: Mapping[str, Any]) -> State:
    """Return the attributes of an `owner` saved in any format. `defaults` are its arguments'."""
    attributes = dict(state)
    number = attributes.pop("_format", 1)
    if number > FORMAT:
        raise ValueError(
            f"This {owner} was saved in format {number}, and this version of mklearn reads formats "
            f"up to {FORMAT}. Upgrade mklearn to open it."
        )
    if number == 1:
        return from_format_1(attributes, owner, defaults)
    # Later arguments get their defaults; but until format 7, Cox's model had Breslow's rule alone.
    attributes = {**defaults, **({"ties": "breslow"} if "ties" in defaults else {}), **attributes}
    if (plain := attributes.get("_model")) is not None:
        plain = to_format_4(plain) if number < 4 else plain
        attributes["_model"] = _restored(_from_plain(to_format_6(plain) if number < 6 else plain))
    return attributes


def _without_labels(value: Any) -> Any:
    """Return an argument in plain containers. `Views` and pandas's objects can name the rows."""
    if isinstance(value, Mapping):
        return {key: _without_labels(own) for key, own in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_labels, value))
    return value.to_list() if hasattr(value, "to_list") else value


def _unused_matrices(model: FittedModel) -> set[int]:
    """Return the identities of the `Precomputed` matrices that only kernels without weight hold."""
    record, function = model.record, model.function
    if not (record and isinstance(function, RowExpansion)):
        return set()
    matrices: list[set[int]] = [set(), set()]  # of the kernels without weight, and with
    for kernels in (record.asked, record.kernels):
        for kernel, weight in zip(kernels, function.weights.tolist(), strict=False):
            matrices[weight != 0].update(
                id(k.K) for k in kernel.family() if isinstance(k, Precomputed)
            )
    return matrices[0] - matrices[1]


def _without_matrices(kernels: Any, unused: set[int]) -> Any:
    def strip(leaf: Kernel) -> Kernel:
        return (
            leaf.without_matrix()
            if isinstance(leaf, Precomputed) and id(leaf.K) in unused
            else leaf
        )

    if isinstance(kernels, list | tuple):
        return type(kernels)(_without_matrices(kernel, unused) for kernel in kernels)
    return kernels.map_leaves(strip) if isinstance(kernels, Kernel) else kernels


def _pruned(model: FittedModel, unused: set[int]) -> FittedModel:
    """Return the model with only the columns and matrices that it needs."""
    schema, function, record = model.schema, model.function, model.record
    if isinstance(function, RowExpansion) and isinstance(schema, Schema):
        columns = _saved_columns(model)
        schema = schema.restricted(columns)
        function = replace(function, support_rows=take_columns(function.support_rows, columns))
    if record and unused:
        asked, kernels = (
            _without_matrices(listed, unused) for listed in (record.asked, record.kernels)
        )
        record = replace(
            record, asked=asked, kernels=kernels, obstacle=record.obstacle or MATRIX_NOT_SAVED
        )
    return replace(model, schema=schema, function=function, record=record)


def _restored(model: FittedModel) -> FittedModel:
    """Put the support rows' columns back in their places, with blanks between them."""
    schema, function = model.schema, model.function
    if isinstance(schema, Schema):
        schema = replace(schema, needs=tuple(Need(*need) for need in schema.needs))
    if isinstance(function, RowExpansion):
        rows = widen(function.support_rows, _saved_columns(model), schema.n_columns)
        function = replace(function, support_rows=rows)
    return replace(model, schema=schema, function=function)


def _saved_columns(model: Any) -> Any:
    """Return the positions of the columns whose support values are saved.

    They are those that the model reads. `LinRel` keeps every candidate's columns, because more
    feedback can give weight to any kernel.
    """
    is_growing = isinstance(model.details, Feedback)
    return np.asarray(model.schema.columns if is_growing else model.columns)


def _to_plain(value: Any) -> Any:
    """Replace each instance of `PARTS`, at any depth, by a dict of its fields."""
    if isinstance(value, list):
        return list(map(_to_plain, value))
    for name, part in PARTS.items():
        if isinstance(value, part):
            plain = {field.name: _to_plain(getattr(value, field.name)) for field in fields(part)}
            if part is Schema:
                plain["needs"] = tuple(map(tuple, plain["needs"]))
            return {PART_KEY: name, **plain}
    return value


def _from_plain(value: Any) -> Any:
    """Rebuild the objects that `_to_plain` replaced."""
    if isinstance(value, list):
        return list(map(_from_plain, value))
    if not (isinstance(value, dict) and PART_KEY in value):
        return value
    plain = {key: _from_plain(field) for key, field in value.items()}
    return PARTS[plain.pop(PART_KEY)](**plain)
