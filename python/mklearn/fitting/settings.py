"""The arguments that many estimators share, checked in one place."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mklearn.banks.workers import current_client
from mklearn.common.messages import check_choice, check_number
from mklearn.inputs.covariates import names_any
from mklearn.inputs.needs import IMPUTE, IMPUTE_OR_IGNORE
from mklearn.kernels.normalization import NORMALIZATIONS
from mklearn.solvers.loop import Limits


@dataclass(frozen=True)
class Settings:
    """The shared arguments of the estimator `owner`, with defaults for those that it lacks."""

    owner: str
    arguments: frozenset[str]  # the names of those that it takes
    kernels: Any = None
    covariates: Any = None
    strata: Any = None
    normalize: str | None = None
    missing: str = "auto"
    tol: float = 1e-3  # for a search that steers an estimator, and certifies nothing
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    backend: str | None = None
    verbose: int | None = 0
    random_state: Any = None
    ignored: tuple[int, ...] = ()  # columns that the default kernels must leave out; no argument

    @classmethod
    def of(cls, owner: str, attributes: Mapping[str, Any]) -> "Settings":
        """Return the settings among an estimator's attributes, checked."""
        given = {
            field.name: attributes[field.name]
            for field in fields(cls)[2:]
            if field.name in attributes
        }
        return cls(owner, frozenset(attributes), **given)

    def __post_init__(self) -> None:
        check_number("tol", self.tol, 0, closed="left")
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, 1, closed="left", integer=True)
        if self.max_time is not None:
            check_number("max_time", self.max_time, 0, closed="both", advice="It is in seconds.")
        if not isinstance(self.verbose, bool | np.bool_ | None):
            check_number("verbose", self.verbose, 0, closed="left", integer=True)
        if self.memory_limit is not None:
            advice = "It is in bytes."
            check_number("memory_limit", self.memory_limit, 0, closed="right", advice=advice)
        check_choice("normalize", self.normalize, ("auto", *NORMALIZATIONS))
        check_choice("missing", self.missing, ("auto", "error", "ignore"))
        check_choice("backend", self.backend, (None, "dask"))

    @property
    def is_precomputed(self) -> bool:
        return is_precomputed(self.kernels)

    @property
    def may_lack_kernels(self) -> bool:
        """Whether `kernels=[]` leaves a model: of covariates, of strata, or of a variance."""
        return (
            names_any(self.covariates) or names_any(self.strata) or "likelihood" in self.arguments
        )

    @property
    def missing_remedy(self) -> str:
        """The advice that ends an error about missing values."""
        return IMPUTE_OR_IGNORE if "missing" in self.arguments else IMPUTE

    def start_clock(self) -> Limits:
        """Return the limits of a fit that starts now, and refuse a backend that is not there."""
        if self.backend == "dask":
            current_client()
        return Limits(self.tol, self.max_iter, self.max_time, time.perf_counter())

    def refuse_stack(self) -> None:
        """Raise if kernels="precomputed". Methods that cannot take a stack call it."""
        if self.is_precomputed:
            raise ValueError(
                f'{self.owner} does not take kernels="precomputed". Wrap each matrix in '
                "mklearn.kernels.Precomputed, and let X hold the row numbers."
            )


def is_precomputed(kernels: Any) -> bool:
    """Say whether the argument `kernels` announces a stack of ready matrices."""
    return isinstance(kernels, str) and kernels == "precomputed"
