"""Sharing out the memory of a fit, and refusing what cannot fit before it is allocated.

What is available is the least that the machine, any container and `ulimit` leave.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# Of the available memory: when the user sets no limit, and whatever limit is set.
DEFAULT_SHARE, LARGEST_SHARE = 0.75, 0.9
MOST_CACHE_BYTES = 2**30
ALWAYS_FITS = 2**26  # Asking the system would cost more than allocating so few bytes.
UNLIMITED = 2**60  # stands for infinity, so that shares of it can be counted


class MemoryLimitError(ValueError, MemoryError):
    """The work does not fit in the memory allowed."""


class Budget:
    """The bytes that a fit may allocate, and how many of them are reserved already."""

    def __init__(self, limit: float, is_all_available: bool = False) -> None:
        self.limit, self.used = min(limit, UNLIMITED), 0
        self._is_all_available = is_all_available

    @classmethod
    def within(cls, memory_limit: float | None) -> "Budget":
        """Return the budget for an estimator's `memory_limit`, on this machine at this moment."""
        if memory_limit is None:
            return cls(DEFAULT_SHARE * available_memory(), True)
        most = LARGEST_SHARE * available_memory()
        return cls(min(memory_limit, most), most < memory_limit)

    @property
    def left(self) -> float:
        return self.limit - self.used

    def require(self, n_bytes: int) -> None:
        """Raise MemoryLimitError unless `n_bytes` more would fit."""
        if n_bytes > self.left:
            needed = self.used + n_bytes
            allowed = f"{self.limit / 1e6:,.3f} MB"
            remedy = f"memory_limit allows {allowed}. Raise memory_limit"
            if self._is_all_available:
                remedy = f"the memory available allows {allowed}. Free some"
            raise MemoryLimitError(
                f"This fit needs at least {needed / 1e6:,.3f} MB ({needed} bytes), but {remedy}, "
                "or use fewer rows or kernels."
            )

    def take(self, n_bytes: int) -> None:
        """Reserve `n_bytes`, or raise MemoryLimitError."""
        self.require(n_bytes)
        self.used += n_bytes

    def take_share(self, share: float, most: float = UNLIMITED) -> int:
        """Reserve a share of the bytes left, but at most `most`, and return their number."""
        n_bytes = int(min(share * self.left, most))
        self.used += n_bytes
        return n_bytes

    def take_cache(self, item_bytes: int, n_items: int, share: float = 0.75) -> int:
        """Reserve a cache for up to `n_items` in a share of the bytes left; return its length."""
        count = min(n_items, int(min(share * self.left, MOST_CACHE_BYTES) // item_bytes))
        self.used += count * item_bytes
        return count


def require_memory(n_bytes: float, purpose: str, remedy: str) -> None:
    """Raise MemoryLimitError if one large array, which no `Budget` counts, could not be held."""
    if n_bytes > ALWAYS_FITS and n_bytes > (room := LARGEST_SHARE * available_memory()):
        raise MemoryLimitError(
            f"{purpose} needs {n_bytes / 1e6:,.0f} MB, but only {room / 1e6:,.0f} MB are "
            f"available. {remedy}"
        )


class GroupFiles(NamedTuple):
    """The names that one version of Linux's control groups gives to a group's figures."""

    limits: tuple[str, ...]
    usage: str
    cache: tuple[str, ...]  # in memory.stat: pages of files, which are given up under pressure


VERSION_1 = GroupFiles(
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
VERSION_2 = GroupFiles(
    ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
)


def available_memory(root: Path = Path("/")) -> int:
    """Return the bytes that this process could still allocate and use."""
    rooms = [psutil.virtual_memory().available, *_ulimit_rooms(), *_container_rooms(root)]
    return max(min(rooms), 0)


def _ulimit_rooms() -> Iterator[int]:
    if hasattr(psutil, "RLIMIT_AS"):  # Other systems have no such limits, or do not enforce them.
        process = psutil.Process()
        for resource, used in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - getattr(process.memory_info(), used)


def _container_rooms(root: Path) -> Iterator[int]:
    """Yield what is left under each limit of each control group that holds this process.

    psutil sees only the host, and Dask reads a group's limit but not what is in use.
    """
    for folder, files in _control_groups(root):
        for name in files.limits:
            with suppress(OSError, ValueError):  # No such group here, or its limit is "max".
                limit = int((folder / name).read_text())
                if limit < 2**60:  # Version 1 writes a huge number for no limit.
                    yield limit - int((folder / files.usage).read_text()) + _cache(folder, files)


def _control_groups(root: Path) -> Iterator[tuple[Path, GroupFiles]]:
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                mount, group = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    yield mount / folder, VERSION_1 if controllers else VERSION_2


def _cache(folder: Path, files: GroupFiles) -> int:
    with suppress(OSError):
        lines = map(str.split, (folder / "memory.stat").read_text().splitlines())
        return sum(int(words[1]) for words in lines if words and words[0] in files.cache)
    return 0
