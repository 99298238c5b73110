"""Each solver's cost to a fixed gap, for asv. NaN marks one that did not get there in time."""

import math

from threadpoolctl import threadpool_limits

from .asv_workloads import in_units, skip_unless
from .data import is_available
from .solver_problems import KERNEL_COUNTS, SOLVERS, first_within, fit_many_kernels, fit_uci
from .workloads import UCI

MAX_TIME = 30


class UciSolvers:
    params = (SOLVERS, UCI)
    param_names = ("solver", "data")
    timeout = 4 * MAX_TIME

    def setup(self, solver: str, name: str) -> None:
        skip_unless(is_available(name))
        threadpool_limits(1)
        self.record = first_within(fit_uci(name, solver, 1e-3, MAX_TIME), 1e-3) or {}

    @in_units("seconds")
    def track_seconds(self, solver: str, name: str) -> float:
        return self.record.get("seconds", math.nan)

    @in_units("solves")
    def track_svm_solves(self, solver: str, name: str) -> float:
        return self.record.get("svm_solves", math.nan)


class ManyKernels:
    params = (SOLVERS, KERNEL_COUNTS)
    param_names = ("solver", "kernels")
    timeout = 4 * MAX_TIME

    @in_units("iterations")
    def track_iterations(self, solver: str, n_kernels: int) -> float:
        with threadpool_limits(1):
            record = first_within(fit_many_kernels(n_kernels, solver, 1e-2, MAX_TIME), 1e-2)
        return record["iterations"] if record else math.nan
