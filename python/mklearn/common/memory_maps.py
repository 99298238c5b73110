"""Streaming memory-mapped matrices: pages that have been read do not stay resident."""

import mmap
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

SHARE = 0.2  # of the memory limit, which mapped pages may fill before they are dropped


def page_releaser(arrays: Iterable[NDArray[Any]], limit: float | None) -> Callable[[], None] | None:
    """Return what to call between reads of `arrays`, if they map files larger than `limit`.

    Only Linux says how much of a process is file pages. Elsewhere the system drops them itself.
    """
    if limit is None:
        return None
    maps = {id(found): found for found in map(_shared_map, arrays) if found is not None}
    if sum(map(len, maps.values())) <= limit or not psutil.LINUX:
        return None
    allowance = SHARE * limit
    ceiling = _file_bytes() + allowance

    def release() -> None:
        nonlocal ceiling
        if _file_bytes() > ceiling:
            for found in maps.values():
                found.madvise(mmap.MADV_DONTNEED)
            ceiling = _file_bytes() + allowance

    return release


def is_private_map(array: object) -> bool:
    """Say whether an array maps a file copy-on-write, so that other processes miss its changes."""
    array = _base_array(array)
    return isinstance(array, np.memmap) and array.mode == "c"


def _shared_map(array: object) -> mmap.mmap | None:
    array = _base_array(array)
    # Dropping the pages of a copy-on-write map would lose the user's changes to it.
    if isinstance(array, np.memmap) and array.mode in ("r", "r+", "w+"):
        return array.base if isinstance(array.base, mmap.mmap) else None
    return None


def _base_array(array: object) -> object:
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _file_bytes() -> int:
    return int(psutil.Process().memory_info().shared)
