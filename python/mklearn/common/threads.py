"""From `n_jobs` to threads."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count, effective_n_jobs
from threadpoolctl import ThreadpoolController

from mklcore.threads import use_threads
from mklearn.common.messages import check_number

MOST_THREADS = 256


def count_threads(n_jobs: int | None) -> int:
    """Check `n_jobs`, and return the number of threads that it asks for."""
    if n_jobs is None:  # 1, unless joblib's `parallel_config` says otherwise
        count = effective_n_jobs(None)
        return 1 if count <= 1 else min(count, cpu_count())
    advice = "Give a number of threads, -1 for one on each core, or None for one."
    check_number("n_jobs", n_jobs, -float("inf"), integer=True, advice=advice)
    if n_jobs == 0:
        raise ValueError(f"n_jobs must not be 0. {advice}")
    return min(n_jobs, MOST_THREADS) if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Run the block's compiled loops on `n_jobs` threads; if on several, BLAS gets only one."""
    count = count_threads(n_jobs)
    if count == 1:
        yield
        return
    with _serial_blas.hold(), use_threads(count):
        yield


def one_blas_thread() -> AbstractContextManager[None]:
    """Hold BLAS to one thread: for small matrices, and for results that no thread count changes."""
    return _serial_blas.hold()


class _SerialBlas:
    """A counted limit of one BLAS thread.

    BLAS has one setting for the whole process. So of fits that overlap, the first sets the limit
    and the last restores the old value.
    """

    def __init__(self) -> None:
        self._holders = 0
        self._limiter: Any = None
        self.unlock()

    def unlock(self) -> None:
        """Make a new lock. After a fork, the old one may be held by a thread that is gone."""
        self._lock = threading.Lock()

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._limiter = _libraries().limit(limits=1)
                _give_up_control()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limiter.restore_original_limits()
                    _give_up_control()


def _give_up_control() -> None:
    """Let other threads set limits: from threadpoolctl 3.8, none can until a `with` block ends."""
    with _libraries().limit():
        pass


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.unlock)
