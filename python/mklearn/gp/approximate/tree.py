"""A k-d tree whose leaves are the local experts, and weights that blend them without a jump."""

from dataclasses import dataclass

import numpy as np

from mklcore.deadline import check_deadline
from mklcore.kd_tree import nearest_leaves
from mklearn.common.arrays import Floats, Indices, aligned

N_NEAREST = 4  # leaves that a row is offered to. All but the last can take part in its prediction.
BLEND = 0.3  # of a typical leaf's radius: the farthest that an expert's predictions reach beyond it
MOST_MEASURED = 256  # rows of a node, from which its axis is chosen


@dataclass(frozen=True)
class KdTree:
    """The nodes, as `mklcore.kd_tree` takes them. Leaves are numbered from left to right."""

    axes: Indices
    cuts: Floats
    children: Indices
    radius: float  # of a typical leaf

    @classmethod
    def grow(cls, points: Floats, leaf_size: float) -> "KdTree":
        """Split points that are in random order along their widest axis, between two values."""
        axes: list[int] = []
        cuts: list[float] = []
        children: list[list[int]] = [[0]]  # of a node above the root, and then of each
        radii: list[float] = []
        waiting = [(np.arange(len(points)), children[0], 0)]
        while waiting:
            check_deadline()
            rows, siblings, side = waiting.pop()
            variances = points[rows[:MOST_MEASURED]].var(axis=0)
            count = round(len(rows) / leaf_size)
            values = points[rows, variances.argmax()]
            if count < 2 or (cut := _cut_near(values, count // 2 / count)) is None:
                siblings[side] = ~len(radii)
                radii.append(float(np.sqrt(variances.sum())))
                continue
            siblings[side], pair = len(axes), [0, 0]
            axes.append(int(variances.argmax()))
            cuts.append(cut)
            children.append(pair)
            waiting += [(rows[values >= cut], pair, 1), (rows[values < cut], pair, 0)]
        table = np.array(children[1:], np.intp).reshape(-1, 2)
        return cls(np.array(axes, np.intp), np.array(cuts), table, float(np.median(radii)) or 1.0)

    @property
    def n_leaves(self) -> int:
        return len(self.axes) + 1

    def nearest(self, points: Floats, reach: float = 1.0) -> tuple[Indices, Floats]:
        """Return each point's own leaf and the next within `reach` radii, or -1; and how far."""
        axes, cuts, children = map(aligned, (self.axes, self.cuts, self.children))
        return nearest_leaves(axes, cuts, children, points, N_NEAREST, reach * self.radius)

    def blend(self, points: Floats) -> tuple[Indices, Floats]:
        """Return leaves, and weights that fall to 0 before a leaf gives its place to another."""
        leaves, distances = self.nearest(points, BLEND)
        weights = np.square(distances[:, -1:] - distances[:, :-1])
        weights[:, 0] += weights[:, 0] == 0  # on a corner of them all
        return leaves[:, :-1], weights / weights.sum(axis=1, keepdims=True)


def _cut_near(values: Floats, share: float) -> float | None:
    """Return a cut between two distinct values with about `share` of them below, or None."""
    ordered = np.sort(values)
    middles = (ordered[:-1] + ordered[1:]) / 2
    places = np.flatnonzero(middles > ordered[:-1])
    if not len(places):
        return None
    return float(middles[places[np.abs(places + 1 - share * len(values)).argmin()]])
