"""Local experts: exact Gaussian processes on overlapping sets of neighbouring rows.

An expert has the rows of one leaf of a k-d tree, and as many again of the nearest ones outside it.
Equal rows count as one with their summed precision, which changes no prediction. The experts are
kept a few dozen to a shard.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mklcore.deadline import check_deadline
from mklcore.kd_tree import nearest_leaves
from mklcore.linalg import invert_triangular, matrix_product
from mklearn.batches.base import watched_by
from mklearn.batches.on_cluster import Batches
from mklearn.common.arrays import Floats, Indices, aligned, group_places, spans, sums_by
from mklearn.common.linalg import jittered_cholesky, solve_with_factor, whitened_squares
from mklearn.gp.approximate.local_kernels import LocalKernel
from mklearn.gp.approximate.points import Points, is_among, join
from mklearn.inputs.table import Rows, stored_values

N_NEAREST = 4  # leaves that a row is offered to. All but the last can take part in its prediction.
BLEND = 0.3  # of a typical leaf's radius: the farthest that an expert's predictions reach beyond it
MOST_MEASURED = 256  # rows of a node, from which its axis is chosen
MOST_ASKED, MOST_OF_ONE = 2**17, 512  # new rows at a time: of all the shards, and of one expert
# The tree is grown on all the distinct rows, or on this many, or on this many for each leaf.
MOST_GROWN, LEAST_FOR_LEAF = 100_000, 32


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


class Expert(NamedTuple):
    """One expert's posterior. Its methods take prepared rows."""

    kernel: LocalKernel
    rows: Rows
    noise: Floats  # of each row
    coef: Floats

    def means(self, X: Rows) -> Floats:
        """Return the posterior means, of shape (n_rows, n_outputs)."""
        grams = (self.kernel.between(part, self.rows) for part in _parts(X))
        return np.vstack([matrix_product(gram, self.coef) for gram in grams])

    def terms(self, X: Rows) -> Floats:
        """Return the means by kernel, in shape (n_rows, n_kernels, n_outputs)."""
        parts = (self.kernel.each_between(part, self.rows) for part in _parts(X))
        return np.vstack(
            [np.stack([matrix_product(K, self.coef) for K in own], 1) for own in parts]
        )

    def variances(self, X: Rows) -> Floats:
        """Return the posterior variances. The factor is computed again: it is too large to keep."""
        factor = jittered_cholesky(partial(self.kernel.gram, self.rows), self.noise)
        explained = [
            whitened_squares(factor, self.kernel.between(own, self.rows)) for own in _parts(X)
        ]
        return np.maximum(self.kernel.diagonal(X) - np.concatenate(explained), 0.0)


Formula = Callable[[Expert, Rows], Floats]


@dataclass(frozen=True)
class Shard:
    """Some consecutive experts. Expert k has the `members` from starts[k] to starts[k + 1]."""

    rows: Rows  # distinct, and prepared
    precisions: Floats  # of those
    starts: Indices
    members: Indices  # places among the rows
    coef: Floats  # (n_members, n_outputs)

    def count_bytes(self) -> int:
        arrays = (stored_values(self.rows), self.precisions, self.members, self.coef)
        return sum(array.nbytes for array in arrays)


@dataclass(frozen=True)
class LocalExperts:
    """What the broad parts of a model leave, as a blend of the experts nearest to a row.

    Expert k is in shard k // per_shard. `gain` multiplies their means.
    """

    kernel: LocalKernel
    noise: float
    tree: KdTree
    per_shard: int
    shards: Batches
    gain: float = 1.0

    def blended(self, formula: Formula, X: Rows, shape: tuple[int, ...]) -> Floats:
        """Return the weighted mean of a method of `Expert`, which gives each row a `shape`."""
        result = np.zeros((len(X), *shape))
        for chunk in spans(len(X), MOST_ASKED):
            rows = self.kernel.prepare(X[chunk])
            leaves, weights = self.tree.blend(self.kernel.coordinates(rows))
            places, slots = np.nonzero(weights)
            shards, experts = np.divmod(leaves[places, slots], self.per_shard)
            groups = group_places(shards)
            questions = {k: (experts[group], rows[places[group]]) for k, group in groups.items()}
            answers = self.shards.ask(partial(_answer, formula, self.kernel, self.noise), questions)
            parts = np.zeros((*weights.shape, *shape))
            for group, answer in zip(groups.values(), answers, strict=True):
                parts[places[group], slots[group]] = answer
            result[chunk] = np.einsum("ik,ik...->i...", weights, parts)
        return result


def _parts(X: Rows) -> list[Rows]:
    return [X[part] for part in spans(len(X), MOST_OF_ONE)]


def _answer(
    formula: Formula,
    kernel: LocalKernel,
    noise: float,
    shard: Shard,
    question: tuple[Indices, Rows],
) -> Floats:
    """Apply a formula within one shard. `question` has an expert for each new row, and the rows."""
    (numbers, rows), answers = question, []
    groups = group_places(numbers)
    for number, places in groups.items():
        span = slice(*shard.starts[number : number + 2])
        members, coef = shard.members[span], aligned(shard.coef[span])
        expert = Expert(kernel, shard.rows[members], noise / shard.precisions[members], coef)
        answers.append(formula(expert, rows[places]))
    return np.concatenate(answers)[np.argsort(np.concatenate(list(groups.values())))]


class FittedExperts(NamedTuple):
    experts: LocalExperts
    without_validation: LocalExperts  # as if the validation rows had been left out
    left_out: Batches  # of `Points`, in no order, with their own leaves


def fit_experts(
    kernel: LocalKernel, noise: float, batches: Batches, n_rows: int, size: int, validation: Indices
) -> FittedExperts:
    """Return experts of about `size` rows, in about as many shards as there are batches."""
    share = min(max(MOST_GROWN / n_rows, 2 * LEAST_FOR_LEAF / size), 1.0)
    draw, grow = partial(_draw_for_tree, kernel, share), partial(_grow, share * size / 2)
    with watched_by(lambda share: None):
        tree = batches.reduce(draw, list.__add__, grow)
        routed = batches.map(partial(_route, kernel, tree))
    per_shard = -(-tree.n_leaves // len(batches))
    solver = ShardSolver(kernel, noise, size, per_shard, tree.n_leaves, np.sort(validation))
    results = routed.shuffle(solver.split, -(-tree.n_leaves // per_shard), solver.solve_shard)
    shards, without_validation, left_out = (results.map(itemgetter(k)) for k in range(3))
    experts = LocalExperts(kernel, noise, tree, per_shard, shards)
    return FittedExperts(experts, replace(experts, shards=without_validation), left_out)


def _draw_for_tree(kernel: LocalKernel, share: float, points: Points) -> list[Any]:
    """Return the hashes and the coordinates of a `share` of the distinct rows.

    Rows are drawn by their hashes, so that a row counts once however many equal ones it has.
    """
    is_drawn = (points.keys <= share * 2.0**64) | (points.numbers == 0)
    keys, firsts = np.unique(points.keys[is_drawn], return_index=True)
    if not len(keys):
        return []
    return [(keys, kernel.coordinates(points.rows[np.flatnonzero(is_drawn)[firsts]]))]


def _grow(leaf_size: float, pieces: list[Any]) -> KdTree:
    keys, coordinates = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    return KdTree.grow(coordinates[np.unique(keys, return_index=True)[1]], leaf_size)


def _route(kernel: LocalKernel, tree: KdTree, points: Points) -> Points:
    leaves, distances = tree.nearest(kernel.coordinates(points.rows))
    return replace(points, leaves=leaves, distances=distances)


@dataclass(frozen=True)
class ShardSolver:
    """Sends rows to shards of `per_shard` consecutive experts, and solves each shard's experts."""

    kernel: LocalKernel
    noise: float
    size: int
    per_shard: int
    n_leaves: int
    validation: Indices  # the numbers of those rows, increasing

    def split(self, points: Points) -> dict[int, Indices]:
        """Return the rows that each shard's experts may want."""
        rows, slots = np.nonzero(points.leaves >= 0)
        groups = group_places(points.leaves[rows, slots] // self.per_shard)
        return {shard: np.unique(rows[places]) for shard, places in groups.items()}

    def solve_shard(self, shard: int, pieces: list[Points]) -> tuple[Shard, Shard, Points]:
        """Return a shard, the same without the validation rows, and its own rows left out."""
        points, first = join(pieces), shard * self.per_shard
        _, firsts, sets = np.unique(points.keys, return_index=True, return_inverse=True)
        weights = np.bincount(sets, points.weights)
        means = sums_by(sets, points.residuals * points.weights[:, None], len(firsts))
        means /= weights[:, None]
        is_held_out = np.bincount(sets, is_among(self.validation, points.numbers)) > 0

        leaves, distances = points.leaves[firsts], points.distances[firsts]
        candidates, slots = np.nonzero(leaves // self.per_shard == shard)
        by_leaf, experts = group_places(leaves[candidates, slots]), []
        errors, diagonals = np.zeros(means.shape), np.ones(len(firsts))
        for leaf in range(first, min(first + self.per_shard, self.n_leaves)):
            check_deadline()
            found, slot = candidates[by_leaf[leaf]], slots[by_leaf[leaf]]
            own, near = found[slot == 0], found[slot > 0]
            order = np.argsort(distances[near, slot[slot > 0]], kind="stable")
            members = np.append(near[order[: self.size // 2]], own)
            gram = partial(self.kernel.gram, points.rows[firsts[members]])
            factor = jittered_cholesky(gram, self.noise / weights[members])
            coef = solve_with_factor(factor, means[members].T.copy())
            # The own rows come last, so that their part of the inverse needs only their corner.
            corner = invert_triangular(factor[-len(own) :, -len(own) :].copy())
            diagonals[own] = np.einsum("ij,ij->i", corner, corner)
            errors[own] = coef.T[-len(own) :] / diagonals[own, None]
            blind = _coef_without_rows(factor, coef, is_held_out[members])
            experts.append((members, coef.T, blind.T))

        members, coef, without_validation = map(np.concatenate, zip(*experts, strict=True))
        used, places = np.unique(members, return_inverse=True)
        starts = np.cumsum([0, *(len(expert[0]) for expert in experts)])
        whole = Shard(points.rows[firsts[used]], weights[used], starts, places, coef)
        is_own = points.leaves[:, 0] // self.per_shard == shard
        by_set = (own[sets[is_own]] for own in (weights, means, errors, diagonals))
        left_out = self._leave_out(replace(points, rows=None)[is_own], *by_set)
        return whole, replace(whole, coef=without_validation), left_out

    def _leave_out(
        self, points: Points, weights: Floats, means: Floats, errors: Floats, diagonals: Floats
    ) -> Points:
        """Return the points with their predictions when each is left out with its copies.

        The other arguments describe each row's set of equal rows: its total weight, its mean
        residual, its error if the whole set is left out, and its diagonal entry of the inverse.
        """
        expected, uncertain = means - errors, np.maximum(1 / diagonals - self.noise / weights, 0.0)
        others = weights - points.precisions
        others *= others > 1e-9 * weights
        gains = uncertain / (uncertain * others + self.noise)
        own = points.precisions[:, None] * (points.residuals - expected)
        expected += ((others > 0) * gains)[:, None] * (weights[:, None] * errors - own)
        variances = self.noise * (gains + 1 / points.precisions)
        unused: dict[str, Any] = dict.fromkeys(("distances", "keys", "residuals"))
        return replace(
            points, local=expected, variances=variances, leaves=points.leaves[:, 0], **unused
        )


def _coef_without_rows(factor: Floats, coef: Floats, is_dropped: Any) -> Floats:
    """Return an expert's coefficients as if the `is_dropped` rows were left out, by a downdate."""
    if not len(places := np.flatnonzero(is_dropped)):
        return coef
    rows = solve_with_factor(factor, 1.0 * (places[:, None] == np.arange(len(factor))))
    amounts: Any = np.linalg.solve(rows[:, places], coef[:, places].T)
    return coef - matrix_product(amounts.T.copy(), rows)
