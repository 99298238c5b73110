"""Reading several targets whose cells may be missing, and bringing them to one scale."""

from typing import Any, NamedTuple

import numpy as np

from mklearn.common.arrays import Floats, Mask
from mklearn.common.messages import show_value
from mklearn.gp.problem import CONSTANT, Units
from mklearn.inputs.columns import plain_labels
from mklearn.inputs.covariates import Design, independent_columns
from mklearn.inputs.source import as_frame


class Traits(NamedTuple):
    """Targets of shape (T, n), with NaN for the unknown cells; and their names, for messages."""

    y: Floats
    names: list[str]

    @classmethod
    def of(cls, y: Floats, given: Any) -> "Traits":
        """Check that each variance and covariance has cells to be estimated from."""
        frame = as_frame(given)
        labels = range(len(y)) if frame is None else plain_labels(frame.columns)
        traits = cls(y, [show_value(label) for label in labels])
        together = 1.0 * traits.is_known @ traits.is_known.T
        if not together.diagonal().all():
            raise ValueError(
                f"Target {traits.names[together.diagonal().argmin()]} has no value: every cell is "
                "missing. Drop that column of y."
            )
        if not together.all():
            a, b = (traits.names[k] for k in np.argwhere(together == 0)[0].tolist())
            raise ValueError(
                f"Targets {a} and {b} are never known in the same row, so the covariance of their "
                "noise cannot be estimated. Fit them apart; or stack them as one target, with a "
                "column that says which, and give the product of its Delta and your kernel too."
            )
        return traits

    @property
    def is_known(self) -> Mask:
        return ~np.isnan(self.y)

    def units(self, design: Design, precisions: Floats) -> Units:
        """Regress each target on the fixed effects, and measure what is left."""
        each = []
        for name, y, is_known in zip(self.names, self.y, self.is_known, strict=True):
            own = design.take(rows := np.flatnonzero(is_known))
            if len(rows) <= len(own.values):
                raise ValueError(
                    f"Target {name} has {len(rows)} values, and a variance beside its fixed "
                    f"effects needs at least {len(own.values) + 1}. Drop that column of y."
                )
            if design.coding and len(kept := independent_columns(own.values.T)) < len(own.values):
                term = design.coding.kept[np.delete(np.arange(len(own.values)), kept)[0] - 1]
                raise ValueError(
                    f'Covariate "{design.coding.names[term]}" is constant, or follows from the '
                    f"others, in the rows that have target {name}, so its effect there is unknown. "
                    "Merge rare categories, or give that column a Delta kernel instead."
                )
            each.append(Units.of(y[None, rows], own, precisions[rows], False))
            if each[-1].scales[0] <= 10 * CONSTANT * (np.abs(y[rows]).max() + 1e-100):
                raise ValueError(
                    f"Target {name} is constant, or follows from the covariates, so it has no "
                    "correlation with the others. Drop that column of y."
                )
        trend, scales = (np.concatenate([own[k] for own in each]) for k in (0, 1))
        return Units(trend, scales, design.from_terms, float(precisions.mean()))
