"""Time and peak memory of the Bayesian estimators, for asv."""

from typing import Any

from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from mklearn import BayesianMKLRegressor
from mklearn.kernels import Gaussian, Linear, per_view

from . import against_catboost, defaults
from .asv_workloads import in_units, skip_unless
from .data import is_available
from .evidence import many_targets


def problem(name: str) -> tuple[Any, Any, Any]:
    if name == "table":
        return BayesianMKLRegressor(), *make_friedman1(1000, 20, noise=1, random_state=0)
    if name == "low_rank":
        model = BayesianMKLRegressor([Linear(), Gaussian(columns=2)])
        return model, *make_friedman1(100_000, 20, noise=1, random_state=0)
    X, Y, _, _, views = many_targets(300)
    model = BayesianMKLRegressor(per_view(Linear(), dict(enumerate(views))))
    return model.set_params(per_target=name == "targets"), X, Y if name == "targets" else Y[:, 0]


class Evidence:
    params = (["table", "reml", "low_rank", "targets"],)
    param_names = ("problem",)
    number = rounds = 1
    repeat = (1, 3, 10.0)
    warmup_time = 0

    def setup(self, name: str) -> None:
        threadpool_limits(1)
        self.model, self.X, self.y = problem(name)

    def time_fit(self, name: str) -> None:
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, name: str) -> None:
        self.time_fit(name)


class AgainstCatBoost:
    params = (list(against_catboost.LARGEST), against_catboost.SIZES)
    param_names = ("data", "rows")
    timeout = 3600

    def setup_cache(self) -> dict[tuple[str, int], against_catboost.Outcome]:
        cases = ((name, n) for name in against_catboost.available() for n in against_catboost.SIZES)
        return {
            case: against_catboost.ratios(*against_catboost.compare(*case, 1)) for case in cases
        }

    def setup(self, found: dict, *case: object) -> None:
        skip_unless(case in found)

    @in_units("ours / CatBoost")
    def track_fit(self, found: dict, *case: object) -> float:
        return found[case].fit

    @in_units("ours / CatBoost")
    def track_error(self, found: dict, *case: object) -> float:
        return found[case].error

    @in_units("ours / CatBoost")
    def track_one_row(self, found: dict, *case: object) -> float:
        return found[case].one_row


class WithoutArguments:
    params = (list(defaults.CLASSIFIERS),)
    param_names = ("estimator",)
    timeout = 600

    def setup(self, name: str) -> None:
        skip_unless(is_available("magic"))

    @in_units("seconds")
    def track_fit(self, name: str) -> float:
        return defaults.measure(name).seconds
