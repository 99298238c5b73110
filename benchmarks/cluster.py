"""`backend="dask"` on two local workers: its optimum, each worker's memory, and the traffic."""

import argparse
import time
import warnings
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from .data import HOW_TO_GET_DATA, is_available, split
from .scaling import Problem, many_kernels, peak_bytes
from .tables import print_header, print_row
from .workloads import WORKLOADS

PROBLEMS = ("wide", "many_kernels")


class Report(NamedTuple):
    objective: float
    objective_alone: float
    seconds: float
    seconds_alone: float
    rounds: int
    idle_worker_bytes: int
    worker_bytes: list[int]  # at their peak
    setup_bytes: int  # through loopback, up to the end of the first round
    round_bytes: float


def make_problem(name: str) -> Problem:
    if name == "many_kernels":
        return many_kernels(100_000)
    return WORKLOADS["wide"].jobs()[0].model, *split("spambase")[:2]


def has_data(name: str) -> bool:
    return name == "many_kernels" or is_available("spambase")


def _loopback_bytes() -> int:
    import psutil

    counters = psutil.net_io_counters(pernic=True)
    return sum(own.bytes_sent for name, own in counters.items() if name.startswith("lo"))


def _fit(model: Any, X: Any, y: Any) -> tuple[float, int]:
    started, sent = time.perf_counter(), _loopback_bytes()
    with threadpool_limits(1):
        model.fit(X, y)
    return time.perf_counter() - started, _loopback_bytes() - sent


def _peak_after_import() -> int:
    import mklearn  # noqa: F401

    return peak_bytes()


def measure(name: str) -> Report:
    """Traffic is all that loopback carries: both hops through the scheduler, and heartbeats."""
    from distributed import Client

    alone, X, y = make_problem(name)
    spread = clone(alone).set_params(backend="dask")
    seconds_alone, _ = _fit(alone, X, y)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with Client(n_workers=2, **options) as client:
        idle = max(client.run(_peak_after_import).values())
        seconds, total = _fit(spread, X, y)
        peaks = sorted(client.run(peak_bytes).values())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            _, setup = _fit(clone(spread).set_params(max_iter=1), X, y)
    rounds = spread.n_iter_
    objectives = spread.objective_, alone.objective_
    each = (total - setup) / (rounds - 1)
    return Report(*objectives, seconds, seconds_alone, rounds, idle, peaks, setup, each)


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__).parse_args()
    if not all(map(has_data, PROBLEMS)):
        print(HOW_TO_GET_DATA)
    print_header(
        "Problem",
        "Objective, and alone",
        "Seconds, and alone",
        "Rounds",
        "Workers' peak GB, and idle",
        "MB to set up",
        "MB for each round",
    )
    for name in filter(has_data, PROBLEMS):
        report = measure(name)
        peaks = ", ".join(f"{own / 1e9:.2f}" for own in report.worker_bytes)
        cells = [
            f"{report.objective:.7g} / {report.objective_alone:.7g}",
            f"{report.seconds:.1f} / {report.seconds_alone:.1f}",
            str(report.rounds),
            f"{peaks} / {report.idle_worker_bytes / 1e9:.2f}",
            f"{report.setup_bytes / 1e6:.1f}",
            f"{report.round_bytes / 1e6:.2f}",
        ]
        print_row(name, cells)


if __name__ == "__main__":
    main()
