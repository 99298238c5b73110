"""Which default kernels a table gets, and the part that each plays."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.source import Source
from mklearn.kernels import Gaussian, Kernel, LearnedMetric, Standardized
from mklearn.kernels.metric import JOINT_VIEW
from mklearn.kernels.proposal import EQUAL, MANY_COLUMNS, TREND, Menu, Proposal

# Columns get lengthscales of their own, the narrowest views first, up to the larger of these.
MOST_LEARNED, MOST_CELLS = 4000, 4e6
ON_WIDEST = (*(Standardized(Gaussian(multiplier=m)) for m in (1 / 8, 1 / 2)), TREND)
ON_VIEWS = Menu(
    (LearnedMetric("Linear"),),
    (LearnedMetric("Exponential"),),
    (EQUAL,),
    constants=(),
    most_apart=MANY_COLUMNS,
    joins_lone_category=True,
)


@dataclass(frozen=True)
class Structure(Proposal):
    """The default kernels, with the positions in `kernels` of those of each kind."""

    joint: Sequence[int] = ()  # Matérn, exponential and Laplacian, on all the learned columns
    linear: Sequence[int] = ()  # one for each view
    gaussian: Sequence[int] = ()  # likewise, unless there is only one view
    numbers: Sequence[int] = ()  # an exponential on each of a few columns of numbers
    categories: Sequence[int] = ()  # `Delta` on each of a few columns of categories
    fixed: Sequence[int] = ()  # those of which only the weight is learned

    def groups(self, resolved: Sequence[Kernel]) -> Floats:
        """Mark, in each row, kernels whose weights keep their ratio from target to target.

        They are the joint ones, those of each view, those on columns that are in no view, and any
        that follows the proposed ones.
        """
        views = [kernel.view for kernel in resolved]
        keys = [
            (j in self.joint, view if views.count(view) > 1 or j >= len(self.kernels) else None)
            for j, view in enumerate(views)
        ]
        distinct = list(dict.fromkeys(keys))
        return np.eye(len(distinct))[:, list(map(distinct.index, keys))]


def propose_structure(
    views: Mapping[Any, Any] | None, source: Source, rows: Indices, reserved: Sequence[int]
) -> Proposal:
    """Return three kernels on all the columns, two on each view, and one on each of a few columns.

    Views that are too wide get fixed kernels. If no others are left, the result is no `Structure`.
    """
    proposal = ON_VIEWS(source, rows, reserved, views)
    on_views = [k for k in proposal.kernels if isinstance(k, LearnedMetric) and k.shape == "Linear"]
    widths = np.array([len(kernel.columns) for kernel in on_views])
    most = max(MOST_LEARNED, MOST_CELLS / len(rows))
    learned = [k for k in on_views if widths[widths <= len(k.columns)].sum() <= most]
    is_category = {c: place in k.categories for k in learned for place, c in enumerate(k.columns)}
    kernels: list[Kernel] = []
    parts: dict[str, list[int]] = {}

    def add(part: str, kernel: Kernel) -> None:
        parts.setdefault(part, []).append(len(kernels))
        kernels.append(kernel)

    for shape in ("Matern", "Exponential", "Laplacian") if learned else ():
        categories = np.flatnonzero(list(is_category.values())).tolist()
        view = JOINT_VIEW if len(learned) > 1 else learned[0].view
        add(
            "joint", LearnedMetric(shape, columns=(*is_category,), categories=categories, view=view)
        )
    for kernel in proposal.kernels:
        if not isinstance(kernel, LearnedMetric):
            add("categories" if kernel.columns[0] in is_category else "fixed", kernel)
        elif kernel.shape == "Linear":
            placement = {key: getattr(kernel, key) for key in ("columns", "view", "categories")}
            if not any(kernel is other for other in learned):
                for template in ON_WIDEST:
                    add("fixed", template.with_changes(**placement))
                continue
            add("linear", kernel)
            if len(learned) > 1:
                add("gaussian", LearnedMetric("Gaussian", **placement))
        elif kernel.columns[0] in is_category:
            add("numbers", kernel)
    if not learned:
        return Proposal(kernels, proposal.omissions)
    return Structure(kernels, proposal.omissions, **parts)


class ViewColumns(NamedTuple):
    """The columns of each view that gets an importance, and the kernels that span such views."""

    columns: dict[Hashable, set[int]]
    spanning: list[int]

    @classmethod
    def of(cls, proposal: Proposal, resolved: Sequence[Kernel]) -> "ViewColumns":
        """A column that is in no view counts as a view, if it has a kernel of its own."""
        pairs = list(zip(proposal.kernels, resolved, strict=True))
        unnamed = [j for j, (asked, _) in enumerate(pairs) if asked.view is None]
        apart = {resolved[j].columns[0] for j in unnamed if len(resolved[j].columns) == 1}
        spanning = [
            j
            for j, (asked, kernel) in enumerate(pairs)
            if (isinstance(proposal, Structure) and asked.view == JOINT_VIEW)
            or (asked.view is None and len(kernel.columns) > 1 and apart & set(kernel.columns))
        ]
        columns: dict[Hashable, set[int]] = {}
        for j, kernel in enumerate(resolved):
            if j not in spanning:
                columns.setdefault(kernel.view, set()).update(kernel.columns)
        return cls(columns, spanning)
