"""Keeping objects on Dask workers and calling them there, with recovery from lost workers."""

import asyncio
import math
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from typing import Any

from mklcore.deadline import OutOfTime, check_deadline, seconds_left

PATIENCE = 0.25  # seconds between checks that a silent worker is still there
WAIT_FOR_WORKER = 60  # seconds
LONGEST_PAUSE = 5.0  # seconds for which a worker may stand still for lack of memory
MOST_FAILURES = 4  # in a row, for one object
LONGEST_SILENCE = 2.0  # seconds, and more in a large cluster, whose heartbeats are slower

overdue: ContextVar[float] = ContextVar("mklearn.overdue", default=math.inf)


class WorkerPausedError(RuntimeError):
    """A Dask worker has stopped taking tasks, because its memory is nearly full."""

    def __str__(self) -> str:
        return (
            f"The Dask worker {self.args[0]} has paused for lack of memory. Lower memory_limit, "
            "free what else it holds, or give the cluster more memory or more workers."
        )


class WorkerSilentError(RuntimeError):
    """A Dask worker has stopped answering, and the fit has no time left to wait for it."""


def require_answers(client: Any) -> None:
    """Raise if the fit is `overdue`, and a worker has missed its heartbeats."""
    if time.perf_counter() > overdue.get():
        silences = client.run_on_scheduler(
            lambda dask_scheduler: [
                (time.time() - w.last_seen, k) for k, w in dask_scheduler.workers.items()
            ]
        )
        if (longest := max(silences, default=(0.0, "")))[0] > LONGEST_SILENCE + len(silences) / 40:
            raise WorkerSilentError(
                f"The fit reached max_time while it waited for the Dask worker {longest[1]}, "
                "which does not answer. Restart or retire that worker."
            )


@contextmanager
def overdue_after(deadline: float) -> Iterator[None]:
    """Within the block, give up on silent workers once `time.perf_counter()` passes a deadline."""
    token = overdue.set(deadline)
    try:
        yield
    finally:
        overdue.reset(token)


def current_client() -> Any:
    """Return the Dask client to use, or say why there is none."""
    try:
        from distributed import Client, get_worker
    except ImportError as error:
        raise ImportError(
            'backend="dask" needs Dask, which comes with mklearn\'s extra "dask". Install it with '
            'pip install "dask[distributed]", or set backend=None.'
        ) from error
    try:
        get_worker()
    except ValueError:
        pass
    else:
        raise ValueError(
            'backend="dask" cannot be used inside a Dask task, where it would wait for its own '
            "worker. Call fit from the client's process, or set backend=None."
        )
    try:
        client = Client.current()
    except ValueError:
        client = None
    if client is None or client.status != "running" or client.asynchronous:
        raise ValueError(
            'backend="dask" needs a running, synchronous dask.distributed.Client in this process, '
            "and there is none. Create one before fit, such as Client() for this machine or "
            "Client(address) for a cluster; or set backend=None."
        )
    return client


def live_workers(client: Any) -> list[str]:
    """Return the addresses of the workers that take tasks, waiting for one if there is none."""
    began = time.perf_counter()
    while True:
        workers = sorted(client.nthreads())
        paused = _paused(client, workers)
        if running := [worker for worker in workers if worker not in paused]:
            return running
        waited = time.perf_counter() - began
        is_late = seconds_left() < PATIENCE
        if paused and (waited > LONGEST_PAUSE or is_late):
            raise WorkerPausedError(paused[0])
        if waited > WAIT_FOR_WORKER or is_late:
            raise RuntimeError(
                f"The Dask cluster has had no worker for {waited:.0f} seconds. Start some, or set "
                "backend=None."
            )
        time.sleep(PATIENCE)


def _paused(client: Any, workers: list[str]) -> list[str]:
    """Return the `workers` that have paused. Ask the scheduler: a busy worker cannot reply."""
    statuses = client.run_on_scheduler(
        lambda dask_scheduler: {k: w.status.name for k, w in dask_scheduler.workers.items()}
    )
    return [worker for worker in workers if statuses.get(worker) == "paused"]


def _call(resident: Any, method: str, *arguments: Any) -> tuple[Any, Exception | None]:
    # The error is returned, so that whatever Dask raises is known to be a fault of the cluster.
    try:
        return resident.call(method, *arguments), None
    except Exception as error:
        return None, error


class Residents:
    """Objects that each stay on one worker. If that is lost, the original is sent to another."""

    def __init__(self, client: Any, residents: Sequence[Any], workers: Sequence[str]) -> None:
        self._client, self._residents = client, residents
        self._homes = list(workers)
        self._copies: dict[int, Any] = {}  # futures; the workers free them when these go

    def ask(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Return residents[k].call(method, *arguments[k]) for each k, computed side by side."""
        answers: dict[int, Any] = {}
        for _ in range(MOST_FAILURES):
            futures, faults = {}, {}
            for k in sorted(arguments.keys() - answers.keys()):
                try:
                    futures[k] = self._submit(k, method, arguments[k])
                except (Exception, asyncio.CancelledError) as fault:
                    faults[k] = fault
            for k, future in futures.items():
                try:
                    answer, error = self._wait_for(future, self._homes[k])
                except (OutOfTime, WorkerPausedError):
                    raise
                except (Exception, asyncio.CancelledError) as fault:
                    faults[k] = fault
                    continue
                if error is not None:
                    raise error
                answers[k] = answer
            if not faults:
                return answers
            if self._client.status != "running":
                raise RuntimeError("The Dask client was closed during the fit. Start another.")
            for k in faults:
                self._rehouse(k)
        raise RuntimeError(
            f"A share of the kernels failed on {MOST_FAILURES} Dask workers in a row. If they ran "
            "out of memory, lower memory_limit or add workers. They also need the same mklearn, "
            "and kernels that can be pickled."
        ) from next(iter(faults.values()))

    def _submit(self, k: int, method: str, arguments: tuple[Any, ...]) -> Any:
        home = [self._homes[k]]
        if k not in self._copies:
            # Scattering would wait for the worker, however long it is silent.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._copies[k] = self._client.submit(
                    itemgetter(0), (self._residents[k],), workers=home, pure=False
                )
        copy = self._copies[k]
        return self._client.submit(_call, copy, method, *arguments, workers=home, pure=False)

    def _wait_for(self, future: Any, home: str) -> Any:
        from distributed import wait

        paused_since = math.inf
        while not future.done():
            try:
                wait(future, timeout=PATIENCE)
            except (TimeoutError, asyncio.TimeoutError):
                if home not in self._client.nthreads():  # A task bound to it would wait for ever.
                    raise
                now = time.perf_counter()
                paused_since = min(paused_since, now) if _paused(self._client, [home]) else math.inf
                if now - paused_since >= (LONGEST_PAUSE if seconds_left() > 0 else 0.0):
                    raise WorkerPausedError(home) from None
                check_deadline()
        return future.result()

    def _rehouse(self, k: int) -> None:
        """Assign object k to the least loaded live worker, and to a new one if there is any."""
        self._copies.pop(k, None)
        loads, former = Counter(self._homes), self._homes[k]
        self._homes[k] = min(live_workers(self._client), key=lambda w: (w == former, loads[w]))
