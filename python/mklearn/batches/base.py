"""The operations on batches, and their form in this process. A cluster gives the same bits."""

import itertools
from abc import ABC, abstractmethod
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
Watcher = Callable[[float], None]  # is told which share of a step is done

watcher: ContextVar[Watcher] = ContextVar("mklearn.watcher", default=lambda share: None)


def unchanged(value: Any) -> Any:
    return value


def add_fields(first: Any, second: Any) -> Any:
    """Add two named tuples of arrays, field by field. It is a `combine` for `Batches.reduce`."""
    return type(first)(*map(add, first, second))


class Batches(ABC):
    """An ordered list of items, such as blocks of rows, that are processed in parallel.

    Each method returns when its work is done, and raises `OutOfTime` at the deadline.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[..., Any], *others: Any) -> "Batches":
        """Return the batches function(self[k], others[0][k], ...), for each position k."""

    @abstractmethod
    def reduce(
        self, function: Step, combine: Callable[[Any, Any], Any], finish: Step = unchanged
    ) -> Any:
        """Apply `function` to each item, combine the results by `pairwise`, and `finish` that."""

    @abstractmethod
    def shuffle(
        self,
        split: Callable[[Any], Mapping[int, Any]],
        n_groups: int,
        function: Callable[[int, list[Any]], Any],
    ) -> "Batches":
        """Return function(group, its pieces in the order of the items) for each group.

        An item's piece for a group is item[split(item)[group]].
        """

    @abstractmethod
    def ask(self, function: Callable[[Any, Any], Any], questions: Mapping[int, Any]) -> list[Any]:
        """Return function(self[k], questions[k]) for each position k in `questions`."""

    @abstractmethod
    def fetch(self) -> list[Any]:
        """Return all the items."""

    @abstractmethod
    def stacked(self, shapes: list[tuple[int, int]]) -> Any:
        """Concatenate items that are arrays of these shapes. A cluster gives a Dask array."""


def pairwise(values: Iterable[Any], combine: Callable[[Any, Any], Any]) -> Any:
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
class InMemory(Batches):
    """Batches held in a list, and processed by the current team of threads."""

    items: list[Any]

    def __len__(self) -> int:
        return len(self.items)

    def map(self, function: Callable[..., Any], *others: Any) -> "InMemory":
        arguments = list(zip(self.items, *(other.items for other in others), strict=True))
        return InMemory(call_each(_counted(lambda row: function(*row), arguments), arguments))

    def reduce(
        self, function: Step, combine: Callable[[Any, Any], Any], finish: Step = unchanged
    ) -> Any:
        counted, windows = _counted(function, self.items), spans(len(self), 2 * team_size())
        results = (call_each(counted, self.items[window]) for window in windows)
        return finish(pairwise(itertools.chain.from_iterable(results), combine))

    def shuffle(
        self,
        split: Callable[[Any], Mapping[int, Any]],
        n_groups: int,
        function: Callable[[int, list[Any]], Any],
    ) -> "InMemory":
        pairs = list(zip(self.items, call_each(split, self.items), strict=True))

        def gather(group: int) -> Any:  # Pieces are copies, so each is made when it is needed.
            return function(
                group, [item[places[group]] for item, places in pairs if group in places]
            )

        return InMemory(list(range(n_groups))).map(gather)

    def ask(self, function: Callable[[Any, Any], Any], questions: Mapping[int, Any]) -> list[Any]:
        return call_each(lambda place: function(self.items[place], questions[place]), questions)

    def fetch(self) -> list[Any]:
        return self.items

    def stacked(self, shapes: list[tuple[int, int]]) -> Any:
        return np.concatenate(self.items)


def _counted(function: Callable[[Any], Any], items: Sequence[Any]) -> Callable[[Any], Any]:
    """Wrap `function` so that each call reports what share of the `items` is done."""
    report, done = watcher.get(), itertools.count(1)

    def counted(item: Any) -> Any:
        result = function(item)
        report(next(done) / len(items))
        return result

    return counted
