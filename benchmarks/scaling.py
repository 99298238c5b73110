"""How time and memory grow with the kernels and the rows, and one kernel against `SVC`."""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from mklearn import MKLClassifier
from mklearn.kernels import Gaussian, per_feature

from .data import HOW_TO_GET_DATA, is_available, split
from .families import WIDTHS, view_family
from .tables import print_header, print_row

KERNEL_COUNTS = (1_000, 10_000, 100_000)
ROWS = {"magic": 13_314, "adult": 32_561}
ROWS_LIMIT = 2e8  # bytes
SVC_CACHE = 1000  # megabytes, about as much as our own cache may take

Problem = tuple[Any, Any, Any]  # a model, X and y


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    gap: float


def many_kernels(n_kernels: int) -> Problem:
    """500 rows, and ten widths on each of many features, of which three matter."""
    random = np.random.RandomState(0)
    X = random.randn(n_kernels // len(WIDTHS), 500).T.copy()
    noise = 0.3 * np.random.RandomState(1).randn(500)
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2] + noise > 1
    kernels = per_feature([Gaussian(1 / (2 * width**2)) for width in WIDTHS], X.shape[1])
    return MKLClassifier(kernels), X, y


def many_rows(name: str, n_rows: int) -> Problem:
    """Adult has a Gaussian on each attribute, and magic the view family on all its columns."""
    X, y, _, views = split(name, n_rows)
    attributes = [Gaussian(1 / (view.stop - view.start), columns=view) for view in views]
    kernels = attributes if name == "adult" else view_family(views)
    return MKLClassifier(kernels, memory_limit=ROWS_LIMIT), X, y


def plain_svc(name: str, n_rows: int) -> Problem:
    X, y, *_ = split(name, n_rows)
    return SVC(gamma=1 / X.shape[1], cache_size=SVC_CACHE), X, y


def peak_bytes() -> int:
    """Return this process's largest resident set."""
    if sys.platform == "linux":  # There, getrusage also counts the parent's.
        with open("/proc/self/status") as status:
            return 1024 * int(status.read().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def timed_fit(model: Any, X: Any, y: Any) -> float:
    """Return the least time of up to five fits on one thread, or of one if it is long."""
    times: list[float] = []
    with threadpool_limits(1):
        while len(times) < 5 and sum(times) < 10:
            started = time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - started)
    return min(times)


def cost_here(make: Callable[..., Problem], *arguments: Any) -> Cost:
    model, X, y = make(*arguments)
    return Cost(timed_fit(model, X, y), peak_bytes(), getattr(model, "duality_gap_", np.nan))


def measure(make: Callable[..., Problem], *arguments: Any) -> Cost:
    """Fit in a new process, whose peak memory is then this problem's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(cost_here, make, *arguments).result()


def against_svc(name: str) -> tuple[float, float, float, float]:
    """Return the seconds and gap of a one-kernel fit that is as exact as `SVC`'s, and then its."""
    svc, X, y = plain_svc(name, ROWS[name])
    svc_seconds = timed_fit(svc, X, y)
    scores, coef = svc.decision_function(X), svc.dual_coef_[0]
    squared_norm = coef @ (scores[svc.support_] - svc.intercept_[0])
    primal = squared_norm / 2 + np.maximum(1 - (2 * y - 1) * scores, 0).sum()
    svc_gap = 1 - (np.abs(coef).sum() - squared_norm / 2) / primal
    model = MKLClassifier([Gaussian(svc.gamma)], tol=svc_gap)
    return timed_fit(model, X, y), model.duality_gap_, svc_seconds, svc_gap


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__).parse_args()
    print_header("Kernels", "Seconds", "Peak GB", "Gap")
    for count in KERNEL_COUNTS:
        cost = measure(many_kernels, count)
        print_row(f"{count:,}", _cells(cost))

    names = [name for name in ROWS if is_available(name)]
    if len(names) < len(ROWS):
        print(f"\n{HOW_TO_GET_DATA}")
    print_header("Data", "Rows", "Seconds", "Peak GB", "Gap", "Seconds for `SVC`")
    for name in names:
        for n_rows in (ROWS[name] // 10, ROWS[name]):
            ours, svc = measure(many_rows, name, n_rows), measure(plain_svc, name, n_rows)
            print_row(name, [f"{n_rows:,}", *_cells(ours), f"{svc.seconds:.3g}"])

    print_header("One kernel on", "Seconds", "Gap", "Seconds for `SVC`", "Its gap")
    for name in names:
        figures = zip(against_svc(name), (".3g", ".0e") * 2, strict=True)
        print_row(name, [format(*figure) for figure in figures])


def _cells(cost: Cost) -> list[str]:
    return [f"{cost.seconds:.3g}", f"{cost.peak_bytes / 1e9:.2f}", f"{cost.gap:.0e}"]


if __name__ == "__main__":
    main()
