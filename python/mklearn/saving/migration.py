"""Turning the plain data of formats 2 to 6 into that of the present format.

A format may also lack fields that have defaults, and that is all that sets 2 apart from 3, 4
from 5, and 6 from 7. Before 4, a Gaussian process was an ordinary model whose details held its
posterior, and some parts and fields had other names. Before 6 it had no law, and its posterior held
the noise.
"""

from typing import Any

import numpy as np

PART_KEY = "mklearn part"  # In a saved dict, its value is the name of a part of a model.

# From the former name of a part: its name now, and the fields that were renamed.
RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "approximate expansion": (
        "approximate expansion",
        {
            "in_trend": "in_nystrom",
            "levels": "random_effects",
            "in_levels": "in_random_effects",
            "cells": "experts",
            "in_cells": "in_experts",
        },
    ),
    "approximation": ("approximation", {"n_centres": "n_inducing", "n_cells": "n_experts"}),
    "cells": ("local experts", {}),
    "levels": ("random effect", {}),
    "nearby metric": ("local metric", {"stretch": "scales"}),
    "nearby sum": ("local sum", {}),
}


def to_format_4(value: Any) -> Any:
    """Return a saved model, or any value inside one, as format 4 has it."""
    if isinstance(value, list):
        return list(map(to_format_4, value))
    if not (isinstance(value, dict) and PART_KEY in value):
        return value
    name, fields = RENAMED.get(value[PART_KEY], (value[PART_KEY], {}))
    part: dict[Any, Any] = {fields.get(key, key): to_format_4(own) for key, own in value.items()}
    part[PART_KEY] = name
    if name == "posterior":
        part["effect_precisions"] = np.zeros(len(part["design"]))
    details = part.get("details")
    if name == "model" and details and details[PART_KEY] == "variances":
        moved = {key: details.pop(key) for key in ("posterior", "link")}
        part |= {PART_KEY: "gaussian process", **moved}
        details["likelihood"] = "gaussian"
    return part


def to_format_6(model: dict[str, Any]) -> dict[str, Any]:
    """Return a saved model of format 4 or 5, with the law that a Gaussian process then implied."""
    if model[PART_KEY] != "gaussian process":
        return model
    if not (posterior := model["posterior"] and dict(model["posterior"])):
        return model | {"law": {PART_KEY: "law"}}
    if posterior[PART_KEY] == "posterior":
        noise = posterior.pop("new_noise") * posterior["variances"][:, -1] * posterior["spreads"]
    else:
        noise = posterior["new_noise"] * posterior["spreads"]
    is_real = model["coding"][PART_KEY] == "numbers"
    law = {PART_KEY: "real law"} if is_real else {PART_KEY: "probit law", "typical": None}
    return model | {"posterior": posterior, "law": law | {"noise": noise}}
