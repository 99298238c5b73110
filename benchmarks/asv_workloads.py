"""Time, peak memory and SVM solves on each workload, for asv."""

import sys

from threadpoolctl import threadpool_limits

from .data import HOW_TO_GET_DATA
from .workloads import WORKLOADS


def skip_unless(has_data: bool) -> None:
    if not has_data:
        print(HOW_TO_GET_DATA, file=sys.stderr)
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

    def track_svm_solves(self, name: str) -> int:
        self.time_ours(name)
        return sum(job.solves for job in self.jobs)

    track_svm_solves.unit = "solves"  # type: ignore[attr-defined]
