"""Which default kernels a table gets, and the part that each plays."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.source import Source
from mklearn.kernels import Gaussian, Kernel, LearnedMetric, Standardized, Tanimoto
from mklearn.kernels.category_levels import is_one_category
from mklearn.kernels.metric import JOINT_VIEW
from mklearn.kernels.proposal import EQUAL, MANY_COLUMNS, TREND, Menu, Proposal

# Columns get lengthscales of their own, the narrowest views first, up to the larger of these.
MOST_LEARNED, MOST_CELLS = 1000, 1e6
OTHER_COLUMNS = "other columns"
ON_WIDEST = (*(Standardized(Gaussian(multiplier=m)) for m in (1 / 8, 1 / 2)), TREND)
ON_VIEWS = Menu(
    (LearnedMetric("Linear"),),
    (LearnedMetric("Exponential"),),
    (EQUAL,),
    constants=(),
    most_apart=MANY_COLUMNS,
    joins_lone_category=True,
    is_full=True,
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
    source: Source,
    rows: Indices,
    reserved: Sequence[int],
    y: Floats | None,
    views: Mapping[Any, Any] | None,
) -> Proposal:
    """Return three kernels on all the columns, two on each view, and one on each of a few columns.

    A view that is too wide gets fixed kernels, and is learned only in the columns that have kernels
    of their own. So is a fingerprint, whose rare bits would count far too much once scaled.
    """
    proposal, header = ON_VIEWS(source, rows, reserved, y, views), source.header()
    on_views = [k for k in proposal.kernels if isinstance(k, LearnedMetric) and k.shape == "Linear"]
    widths = np.array(
        [sum(proposal.vectors.get(c, 1) for c in header.resolve(k.columns)) for k in on_views]
    )
    most = max(MOST_LEARNED, MOST_CELLS / len(rows))
    alone = {k.columns[0] for k in proposal.kernels if _part_of(k) != "fixed" and k not in on_views}
    bits = {c for k in proposal.kernels if isinstance(k, Tanimoto) for c in k.columns}
    kernels: list[Kernel] = []
    parts: dict[str, list[int]] = {}

    def add(part: str, kernel: Kernel) -> None:
        parts.setdefault(part, []).append(len(kernels))
        kernels.append(kernel)

    # What each view's learned kernels read, and the fixed kernels that it also needs.
    learned, fixed = {}, {}
    for kernel, width in zip(on_views, widths, strict=True):
        is_wide = widths[widths <= width].sum() > most
        rest = [c for c in kernel.columns if c not in bits]
        if columns := [c for c in kernel.columns if c in alone or not (is_wide or c in bits)]:
            learned[id(kernel)] = _placement([kernel], columns, kernel.view)
        whole = _placement([kernel], rest, kernel.view)
        fixed[id(kernel)] = [
            own.with_changes(**whole) for own in ON_WIDEST * bool(is_wide and rest)
        ]
    columns = list(dict.fromkeys(c for own in learned.values() for c in own["columns"]))
    for shape in ("Matern", "Exponential", "Laplacian") if learned else ():
        view = JOINT_VIEW if len(learned) > 1 else next(iter(learned.values()))["view"]
        add("joint", LearnedMetric(shape).with_changes(**_placement(on_views, columns, view)))
    for listed in proposal.kernels:
        if id(listed) not in fixed:
            add(_part_of(listed), listed)
        for own in fixed.get(id(listed), ()):
            add("fixed", own)
        if placement := learned.get(id(listed)):
            add("linear", listed.with_changes(**placement))
            if len(learned) > 1:
                add("gaussian", LearnedMetric("Gaussian").with_changes(**placement))
    return Structure(kernels, proposal.omissions, proposal.is_screened, proposal.vectors, **parts)


def _part_of(kernel: Kernel) -> str:
    """Name the field of `Structure` that lists a kernel on one column."""
    is_number = isinstance(kernel, LearnedMetric)
    return "numbers" if is_number else "categories" if is_one_category(kernel) else "fixed"


def _placement(on_views: Sequence[Any], columns: Sequence[Any], view: Hashable) -> dict[str, Any]:
    """Return what puts a `Standardized` kernel on some columns, to read them as the views do."""
    place_of = {column: k for k, column in enumerate(columns)}
    placement: dict[str, Any] = {"columns": tuple(columns), "view": view}
    for role in ("categories", "vectors"):
        found = {own.columns[k] for own in on_views for k in getattr(own, role)}
        placement[role] = tuple(sorted(place_of[c] for c in found & place_of.keys()))
    cycles = {(own.columns[k], period) for own in on_views for k, period in own.cycles}
    placement["cycles"] = tuple(sorted((place_of[c], p) for c, p in cycles if c in place_of))
    return placement


class ViewColumns(NamedTuple):
    """The columns of each view that gets an importance. A kernel that spans views gets none."""

    columns: dict[Hashable, set[int]]

    @classmethod
    def of(cls, proposal: Proposal, resolved: Sequence[Kernel]) -> "ViewColumns":
        """A column that is in no view counts as a view, if it has a kernel of its own.

        Those that have none make one view together, so that their part is not lost.
        """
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
        read = {k for j in spanning for k in resolved[j].columns}
        if others := read.difference(*columns.values()):
            columns.setdefault(OTHER_COLUMNS, set()).update(others)
        return cls(columns)
