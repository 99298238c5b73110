"""Dask's arrays, dataframes and series, as rows in batches of a chosen size."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mklearn.batches.on_cluster import OnCluster, each
from mklearn.common.arrays import Floats
from mklearn.inputs.source import count_rows, take_rows

SHUFFLE = re.compile("shuffle[-_](p2p|transfer)|(task|simple|disk)shuffle|hash.?join")  # in keys


def is_lazy(X: Any) -> bool:
    """Say whether X is a Dask collection."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def computed_together(*values: Any) -> tuple[Any, ...]:
    """Start to compute any Dask collections in one call, and return them in the same form.

    Apart, each would get a shuffle of its own, and rows with tied keys would fall differently.
    """
    import dask

    lazy = list(filter(is_lazy, values))
    if any(map(_is_array, lazy)):  # An array's shuffles are settled already.
        keys = ((str(key) for key in own.__dask_graph__()) for own in lazy)
        if len({frozenset(filter(SHUFFLE.search, own)) for own in keys}) > 1:
            raise ValueError(
                "An argument is a Dask array that was made from a shuffled dataframe, so its rows "
                "may fall in another order than the others'. Pass the dataframe's columns as they "
                "are, or call its persist() before you take them."
            )
    return dask.persist(*values, traverse=False)


def partitions_of(X: Any) -> list[Any]:
    """Return a task for each partition of whole rows."""
    if _is_array(X):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    # Optimising may merge the partitions of Parquet files. Inside `to_delayed`, Dask 2024.1 would
    # drop every column but those that a filter reads.
    X = X.optimize() if hasattr(type(X), "optimize") else X
    return list(X.to_delayed(optimize_graph=False))


def _is_array(X: Any) -> bool:
    return hasattr(type(X), "rechunk")  # A dataframe's own attributes include its columns.


def lengths_of(X: Any, n_partitions: int) -> tuple[Any, ...]:
    """Return the number of rows in each partition, or NaN where that is not known."""
    return X.chunks[0] if _is_array(X) else (np.nan,) * n_partitions


def by_rows(function: Callable[[Floats], Any], outputs: Any) -> Any:
    """Apply a function of rows to a 2-D array of outputs, lazily if that is Dask's."""
    if not is_lazy(outputs):
        return function(outputs)
    example = function(np.zeros((1, outputs.shape[1])))
    chunks = (outputs.chunks[0], *((size,) for size in example.shape[1:]))
    dropped = [1] * (example.ndim == 1)
    return outputs.map_blocks(
        function, chunks=chunks, drop_axis=dropped, dtype=example.dtype, meta=example[:0]
    )


class Partitions:
    """A Dask collection, computed and kept on the workers, whose rows can be cut anew."""

    def __init__(self, client: Any, collection: Any) -> None:
        self._parts = OnCluster(client, partitions_of(collection))
        self._ends = np.cumsum(self._parts.map(count_rows).fetch())
        self.n_rows = int(self._ends[-1])

    def rows(self, spans: list[slice]) -> list[Any]:
        """Return a task for each span of rows."""
        starts, tasks = np.append(0, self._ends[:-1]), []
        for span in spans:
            is_met = (self._ends > np.maximum(span.start, starts)) & (starts < span.stop)
            cuts = [slice(max(span.start - k, 0), span.stop - k) for k in starts[is_met].tolist()]
            parts = ([self._parts.items[k]] for k in np.flatnonzero(is_met))
            tasks += each(partial(_cut, cuts), *parts)
        return tasks


def concatenate(parts: list[Any]) -> Any:
    """Join arrays or dataframes along their rows."""
    from dask.array.dispatch import concatenate_lookup
    from dask.dataframe.dispatch import concat

    is_frame = hasattr(parts[0], "iloc")
    return (concat if is_frame else concatenate_lookup.dispatch(type(parts[0])))(parts)


def _cut(cuts: list[slice], *parts: Any) -> Any:
    return concatenate([take_rows(part, cut) for part, cut in zip(parts, cuts, strict=True)])
