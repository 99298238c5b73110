"""Time, peak memory, SVM solves and the ratio to the baseline on each workload, for asv."""

import sys
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits

from .data import HOW_TO_GET_DATA
from .ratios import time_workload
from .workloads import WORKLOADS


def in_units(unit: str) -> Callable[[Any], Any]:
    def label(track: Any) -> Any:
        track.unit = unit
        return track

    return label


def skip_unless(can_run: bool, advice: str = HOW_TO_GET_DATA) -> None:
    if not can_run:
        print(advice, file=sys.stderr)
        raise NotImplementedError  # asv's way to skip


class Workloads:
    params = (list(WORKLOADS),)
    param_names = ("workload",)
    timeout = 600
    number = rounds = 1
    repeat = (1, 5, 10.0)
    warmup_time = 0

    def setup(self, name: str) -> None:
        skip_unless(WORKLOADS[name].is_available())
        threadpool_limits(1)
        self.jobs = WORKLOADS[name].jobs()

    def time_ours(self, name: str) -> None:
        for job in self.jobs:
            job.ours()

    def peakmem_ours(self, name: str) -> None:
        self.time_ours(name)

    @in_units("solves")
    def track_svm_solves(self, name: str) -> int:
        self.time_ours(name)
        return sum(job.solves for job in self.jobs)


class Ratios:
    params = (list(WORKLOADS), (1, 2))
    param_names = ("workload", "threads")
    timeout = 900

    def setup(self, name: str, threads: int) -> None:
        skip_unless(WORKLOADS[name].is_available())

    @in_units("ours / baseline")
    def track_ratio(self, name: str, threads: int) -> float:
        ours, baseline = time_workload(WORKLOADS[name], WORKLOADS[name].jobs(), threads)
        return ours / baseline
