"""What a workload is made of."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC, SVR, OneClassSVM

from mklearn import MKLRegressor, MKLRidge, OneClassMKL

from .baseline import AverageKernel
from .data import is_available


class Job(NamedTuple):
    model: Any  # fitted once `ours` has run
    ours: Callable[[], Any]
    baseline: Callable[[], Any]

    @property
    def solves(self) -> int:
        return self.model.history_[-1]["svm_solves"] if hasattr(self.model, "history_") else 0

    @property
    def gap(self) -> float:
        return getattr(self.model, "duality_gap_", math.nan)


class Workload(NamedTuple):
    data: tuple[str, ...]
    make_job: Callable[[str], Job]
    slow: bool = False  # It is timed once, not five times.

    def is_available(self) -> bool:
        return all(map(is_available, self.data))

    def jobs(self) -> list[Job]:
        return [self.make_job(name) for name in self.data]


def _counterpart(model: Any) -> Any:
    """Return scikit-learn's estimator for the same loss."""
    if isinstance(model, MKLRegressor):
        return SVR(C=model.C, epsilon=model.epsilon)
    if isinstance(model, MKLRidge):
        return KernelRidge(alpha=model.alpha)
    return OneClassSVM(nu=model.nu) if isinstance(model, OneClassMKL) else SVC(C=model.C)


def fit_job(model: Any, X: Any, y: Any, baseline: Any = None) -> Job:
    baseline = baseline or AverageKernel(model.kernels, model.normalize, _counterpart(model))
    return Job(model, partial(model.fit, X, y), partial(baseline.fit, X, y))
