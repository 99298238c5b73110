"""The operations on batches, and their form in this process. A cluster gives the same bits."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from mklcore.threads import call_each, team_size
from mklearn.common.arrays import spans

Step = Callable[[Any], Any]
Combine = Callable[[Any, Any], Any]
Split = Callable[[Any], Mapping[int, Any]]
Gather = Callable[[int, list[Any]], Any]
Watcher = Callable[[float], None]  # is told which share of a step is done

watcher: ContextVar[Watcher] = ContextVar("mklearn.watcher", default=lambda share: None)


def unchanged(value: Any) -> Any:
    return value


def add_fields(first: Any, second: Any) -> Any:
    """Add two named tuples of arrays, field by field. It is a `combine` for `Batches.reduce`."""
    return type(first)(*map(add, first, second))


def pairwise(values: Iterable[Any], combine: Combine) -> Any:
    """Combine values in a fixed binary tree, which holds few of them at a time."""
    waiting: list[Any] = []
    for count, value in enumerate(values, 1):
        while count % 2 == 0:
            value, count = combine(waiting.pop(), value), count // 2
        waiting.append(value)
    while len(waiting) > 1:
        waiting.append(combine(waiting.pop(-2), waiting.pop()))
    return waiting[0]


@contextmanager
def watched_by(report: Watcher) -> Iterator[None]:
    """Within the block, tell `report` what share of each operation on batches is done."""
    token = watcher.set(report)
    try:
        yield
    finally:
        watcher.reset(token)


@dataclass(frozen=True)
class InMemory:
    """An ordered list of items, such as blocks of rows, that the team of threads works on.

    Each method returns when its work is done, and raises `OutOfTime` at the deadline.
    """

    items: list[Any]

    def __len__(self) -> int:
        return len(self.items)

    def map(self, function: Step) -> "InMemory":
        """Return the batches that `function` makes of these."""
        return InMemory(call_each(_counted(function, self.items), self.items))

    def reduce(self, function: Step, combine: Combine, finish: Step = unchanged) -> Any:
        """Apply `function` to each item, combine the results by `pairwise`, and `finish` that."""
        counted, windows = _counted(function, self.items), spans(len(self), 2 * team_size())
        results = (call_each(counted, self.items[window]) for window in windows)
        return finish(pairwise(itertools.chain.from_iterable(results), combine))

    def shuffle(self, split: Split, n_groups: int, function: Gather) -> "InMemory":
        """Return function(group, its pieces in the order of the items) for each group.

        An item's piece for a group is item[split(item)[group]].
        """
        pairs = list(zip(self.items, call_each(split, self.items), strict=True))

        def gather(group: int) -> Any:  # Pieces are copies, so each is made when it is needed.
            pieces = [item[places[group]] for item, places in pairs if group in places]
            return function(group, pieces)

        return InMemory(list(range(n_groups))).map(gather)

    def ask(self, function: Callable[[Any, Any], Any], questions: Mapping[int, Any]) -> list[Any]:
        """Return function(item k, questions[k]) for each position k in `questions`."""
        return call_each(lambda place: function(self.items[place], questions[place]), questions)

    def fetch(self) -> list[Any]:
        """Return all the items."""
        return self.items

    def stacked(self, shapes: list[tuple[int, int]]) -> Any:
        """Concatenate items that are arrays of these shapes. A cluster gives a Dask array."""
        return np.concatenate(self.items)


def _counted(function: Callable[[Any], Any], items: Sequence[Any]) -> Callable[[Any], Any]:
    """Wrap `function` so that each call reports what share of the `items` is done."""
    report, done = watcher.get(), itertools.count(1)

    def counted(item: Any) -> Any:
        result = function(item)
        report(next(done) / len(items))
        return result

    return counted
