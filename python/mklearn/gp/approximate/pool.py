"""The pool: a random sample of bounded size, which decides how all the rows are read."""

from dataclasses import dataclass, replace

import numpy as np

from mklearn.common.arrays import Floats, Indices, group_places, ranks_in_runs
from mklearn.fitting.settings import Settings
from mklearn.gp.approximate.points import Points
from mklearn.gp.approximate.reading import Given, find_rare_rows
from mklearn.gp.approximate.sizes import POOL
from mklearn.gp.importances import mixed_groups
from mklearn.gp.problem import Problem, open_training_rows
from mklearn.gp.response import Options, Response
from mklearn.kernels.category_levels import number_levels
from mklearn.resampling.folds import LONGEST_RUN, shuffled_in_runs

MOST_LEVELS = 50  # of a category in the Nyström part. One with more is a random effect of its own.


@dataclass(frozen=True)
class Pool:
    """Random rows, and the `rare` ones that show every class, covariate level and extreme.

    Positions in the pool are among the problem's distinct rows.
    """

    problem: Problem
    numbers: Indices  # of its rows among all, increasing
    order: Indices  # the positions of its random rows, shuffled
    rare: Indices
    n_rows: int  # of the whole table
    spans: list[slice]  # of its batches
    sampled: Indices  # the positions of the rows that the exact fit sees, once they are chosen
    outliers: Indices  # the numbers of the rows that are set aside

    @classmethod
    def draw(
        cls, settings: Settings, options: Options, given: Given, random: np.random.RandomState
    ) -> "Pool":
        rare = find_rare_rows(given.pieces, options, settings.covariates)
        # Drawing with replacement needs no memory for each row, and loses few when those are many.
        if (n_rows := given.n_rows) < 4 * POOL:
            drawn = random.permutation(n_rows)[:POOL]
        else:
            drawn = random.randint(n_rows, size=POOL, dtype=np.int64)
        numbers = np.union1d(drawn, rare).astype(np.intp)
        data = open_training_rows(settings, options, (piece := given.take(numbers)).X)
        response = Response.read(settings.owner, options, data.row_labels, data.n_rows, piece)
        training = data.training_set(np.arange(data.n_rows), response.precisions, response.outputs)
        problem = Problem.of(training, response, per_target=False, always_merges=True)
        order, rare = (np.unique(problem.place_of[numbers.searchsorted(k)]) for k in (drawn, rare))
        order = shuffled_in_runs(order, problem.groups, random)
        numbers, none = numbers[problem.rows], rare[:0]
        return cls(problem, numbers, order, rare, n_rows, given.spans, none, none)

    @property
    def has_copies(self) -> bool:
        return len(self.problem.rows) < len(self.problem.place_of)

    @property
    def strata(self) -> Indices | None:
        """The classes, if rare ones are oversampled. That would move the cuts of ordered ones."""
        return self.problem.classes if self.problem.response.has_signs else None

    def without(self, numbers: Indices) -> "Pool":
        """Return the pool that never offers the rows with these numbers."""
        order, rare = (own[~np.isin(self.numbers[own], numbers)] for own in (self.order, self.rare))
        return replace(self, order=order, rare=rare, outliers=numbers)

    def first(self, count: int) -> Indices:
        """Return the positions of `count` random rows, of which half go evenly to the classes."""
        order, classes = self.order, self.strata
        if classes is not None:
            order = np.append(order, np.setdiff1d(self.rare, order))
            codes = classes[order]
            by_class, ranks = np.argsort(codes, kind="stable"), np.empty(len(order), np.intp)
            ranks[by_class] = ranks_in_runs(codes[by_class])
            order = order[np.argsort(ranks >= count / 2 / (codes.max() + 1), kind="stable")]
        return order[:count]

    def last(self, count: int) -> tuple[Indices, Floats]:
        """Return about `count` positions from the other end of `order`, and a weight for each.

        Rare classes are oversampled, and the weights undo that.
        """
        order, classes = self.order[::-1], self.strata
        if (subjects := self.problem.groups) is not None:  # Their whole groups are held out.
            order = order[np.isin(subjects[order], list(dict.fromkeys(subjects[order]))[::4])]
            order, classes = mixed_groups(self.problem, order[: LONGEST_RUN * count // 2]), None
        if classes is None:
            return order[:count], np.ones(len(order[:count]))
        groups = list(group_places(classes[order]).values())
        sizes = np.array(list(map(len, groups)))
        least = np.minimum(count / 4 / len(groups), sizes / 4)
        counts = np.ceil(np.maximum(sizes * count / len(order), least)).astype(np.intp)
        places = np.concatenate([group[:k] for group, k in zip(groups, counts, strict=True)])
        weights = np.repeat(sizes / counts * counts.sum() / len(order), counts)
        mixed = np.random.RandomState(0).permutation(places.argsort())
        return order[places[mixed]], weights[mixed]

    def points(self, places: Indices) -> Points:
        """Return some of the pool's rows as a batch."""
        targets, ones = self.problem.targets.take(places), np.ones(len(places))
        y, design = (np.ascontiguousarray(own.T) for own in (targets.y, targets.design))
        numbers, rows = self.numbers[places], self.problem.X[places]
        groups = self.problem.response.take(self.problem.rows[places]).groups
        return Points(numbers, ones > 0, y, targets.precisions, ones, rows, design, groups)

    def count_effects(self) -> int:
        """Return about how many numbers describe the columns' own effects under default kernels."""
        if not ((structure := self.problem.structure) and structure.joint):
            return 0
        kernels, X = self.problem.training.resolved, self.problem.X[self.order[:1000]]
        counts = dict.fromkeys(kernels[structure.joint[0]].columns, 1)
        for part, most in ((structure.numbers, 10), (structure.categories, MOST_LEVELS)):
            for column in (kernels[j].columns[0] for j in part):
                counts[column] = min(len(number_levels(X, column)[0]), most)
        return sum(counts.values())
