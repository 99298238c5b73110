"""Batches that stay on the workers of a Dask cluster, which computes a lost one again."""

import asyncio
import pickle
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from mklcore.deadline import check_deadline
from mklearn.banks.workers import PATIENCE, live_workers, require_answers
from mklearn.batches.base import (
    Combine,
    Gather,
    InMemory,
    Split,
    Step,
    pairwise,
    unchanged,
    watcher,
)
from mklearn.common.threads import one_blas_thread

CLOSED = (
    "This model's experts are on a Dask cluster whose client has been closed. To keep a model, "
    "save it with pickle or joblib while the client runs."
)


class Opaque:
    """A value that Dask will neither hash nor search for collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


def held(value: Any) -> Any:
    """Return a task that yields `value`. Unlike scattered data, it survives a lost worker."""
    return _task(_unwrap, "value")(Opaque(value))


def each(function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
    """Return a task for each row of arguments. The function is sent once."""
    shared, call = held(function), _task(_call, _name_of(function))
    return [call(shared, *arguments) for arguments in zip(*columns, strict=True)]


def shuffled(items: Sequence[Any], split: Split, n_groups: int) -> list[Any]:
    """Return, for each group, a task for the list of its pieces, as `InMemory.shuffle` has them."""
    import dask
    import dask.dataframe as dd

    frames = each(partial(_as_frame, split), items, range(len(items)))
    # Or Dask would take the pickles for text.
    with dask.config.set({"dataframe.convert-string": False}):
        pieces = dd.from_delayed(frames, meta=_as_frame(dict, {}, 0))
        groups = pieces.set_index("group", divisions=list(range(n_groups + 1)))
        return each(_from_frame, groups.to_delayed())


def _as_frame(split: Split, item: Any, source: int) -> Any:
    import pandas as pd

    places_of = split(item)
    pieces = [pickle.dumps(item[places], pickle.HIGHEST_PROTOCOL) for places in places_of.values()]
    groups, pickles = pd.Series(list(places_of), dtype="int64"), pd.Series(pieces, dtype="O")
    return pd.DataFrame({"group": groups, "piece": pickles}).assign(source=source)


def _from_frame(frame: Any) -> list[Any]:
    return [pickle.loads(piece) for piece in frame.sort_values("source")["piece"]]


def _task(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    import dask

    task = dask.delayed(function, pure=False)
    return lambda *arguments: task(*arguments, dask_key_name=f"{name}-{uuid4().hex}")


def _name_of(function: Any) -> str:
    """Return the name under which Dask's dashboard shows its tasks."""
    return getattr(getattr(function, "func", function), "__name__", "call").strip("_<>")


def _unwrap(opaque: Opaque) -> Any:
    return opaque.value


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    with one_blas_thread():
        return function(*arguments)


class OnCluster:
    """The results of tasks, run at once and kept by the workers, with the methods of `InMemory`."""

    def __init__(self, client: Any, tasks: Sequence[Any]) -> None:
        self._client = client
        self._items = self._persisted(tasks)

    @property
    def items(self) -> list[Any]:
        """Dask's `Delayed` for each item. It raises if the client has been closed."""
        if self._client.status != "running":
            raise RuntimeError(CLOSED)
        return self._items

    def __len__(self) -> int:
        return len(self._items)

    def __deepcopy__(self, memo: Any) -> "OnCluster":
        return self  # It never changes.

    def map(self, function: Step) -> "OnCluster":
        return OnCluster(self._client, each(function, self.items))

    def reduce(self, function: Step, combine: Combine, finish: Step = unchanged) -> Any:
        total = pairwise(each(function, self.items), lambda a, b: each(combine, [a], [b])[0])
        return OnCluster(self._client, each(finish, [total])).fetch()[0]

    def shuffle(self, split: Split, n_groups: int, function: Gather) -> "OnCluster":
        groups = shuffled(self.items, split, n_groups)
        return OnCluster(self._client, each(function, range(n_groups), groups))

    def ask(self, function: Callable[[Any, Any], Any], questions: Mapping[int, Any]) -> list[Any]:
        items, asked = [self.items[place] for place in questions], map(held, questions.values())
        return OnCluster(self._client, each(function, items, list(asked))).fetch()

    def fetch(self) -> list[Any]:
        return list(self._client.gather(self._client.futures_of(self.items)))

    def stacked(self, shapes: list[tuple[int, int]]) -> Any:
        import dask.array as da

        pairs = zip(self.items, shapes, strict=True)
        return da.concatenate([da.from_delayed(item, shape, np.float64) for item, shape in pairs])

    def start(self, tasks: Sequence[Any]) -> list[Any]:
        """Submit tasks without waiting, and return a `Delayed` for each result."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # `held` values are in it.
            return self._client.persist(list(tasks), optimize_graph=False)

    def _persisted(self, tasks: Sequence[Any]) -> list[Any]:
        """Run tasks and wait for them, reporting progress. An error cancels those left."""
        from distributed import wait

        client, report, items = self._client, watcher.get(), self.start(tasks)
        waiting, checked = client.futures_of(items), time.perf_counter()
        try:
            while waiting:
                with suppress(TimeoutError, asyncio.TimeoutError):
                    wait(waiting, timeout=PATIENCE)
                for future in waiting:
                    if future.status in ("error", "cancelled"):
                        future.result()
                waiting = [future for future in waiting if future.status != "finished"]
                report(1 - len(waiting) / len(items))
                if waiting and time.perf_counter() > checked + PATIENCE:
                    live_workers(client)  # It raises if they are all gone, or have all paused.
                    check_deadline()
                    require_answers(client)
        except BaseException:
            client.cancel(waiting)
            raise
        return items


Batches = InMemory | OnCluster
