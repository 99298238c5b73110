"""What a tuner reports about its candidates."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from mklearn.common.arrays import Floats
from mklearn.common.messages import warn
from mklearn.model.fitted import FittedModel
from mklearn.tuning.comparison import Comparison
from mklearn.tuning.fold_run import Trial
from mklearn.tuning.trials import Trials


def nothing_found(model: FittedModel) -> str:
    baseline = "the covariates alone" if model.covariates else "a constant prediction"
    return (
        f"No candidate clearly beat {baseline} on the validation rows, so the kernel weights and "
        "the choice among the candidates are not findings. The importances are all 0."
    )


def warn_of_trouble(trials: Trials) -> None:
    """Warn once each if time ran out, if fits stopped short, and if scores failed."""
    fits = [trial for own in trials.done.values() for trial in own.values()]
    if trials.ran_out_of_time:
        warn(
            f"The search reached max_time={trials.limits.max_time} after {len(fits)} fits on the "
            "folds, and chose the best candidate so far. Raise max_time to try more.",
            ConvergenceWarning,
        )
    if shortfalls := [trial.shortfall for trial in fits if trial.shortfall]:
        warn(
            f"{len(shortfalls)} of the {len(fits)} fits on the folds stopped short, and were "
            f"scored as they stood. The first: {shortfalls[0]}",
            ConvergenceWarning,
        )
    if faults := [trial.fault for trial in fits if trial.fault]:
        if len(faults) == len(fits):
            raise faults[0]
        warn(
            f"The scorer failed on {len(faults)} of the {len(fits)} fits on the folds, which "
            f"have the score NaN. The first error: {faults[0]}"
        )


def describe_search(trials: Trials) -> dict[str, Any]:
    """Return the tuner's own fitted attributes."""
    candidates, best = trials.grid.candidates, trials.best()
    asked = [c for c, candidate in enumerate(candidates) if candidate.is_requested]
    results, chosen = tabulate(trials, asked), list(trials.done[best].values())
    return {
        "cv_results_": results,
        "best_index_": asked.index(best),
        "best_params_": candidates[best].params,
        "best_score_": float(results["mean_test_score"][asked.index(best)]),
        **{f"{name}_": value for name, value in candidates[best].params.items()},
        "n_splits_": len(trials.folds),
        "kernel_frequencies_": np.mean([trial.is_kept for trial in chosen], axis=0),
        "beats_constant_": trials.beats_constant(best),
        "comparison_": _compare(trials),
    }


def _compare(trials: Trials) -> Comparison:
    """If time ran out before one side was tried, the other stands for both."""
    candidates = trials.grid.candidates
    sides = [[c for c in trials.done if candidates[c].is_average == side] for side in (False, True)]
    pair = [trials.ranked(own or list(trials.done))[0] for own in sides]
    scores = trials.scores(pair)
    scores = scores[:, ~np.isnan(scores).any(axis=0)]
    return Comparison(candidates[pair[0]].params, candidates[pair[1]].params, *scores)


def tabulate(trials: Trials, listed: list[int]) -> dict[str, Any]:
    """Return `cv_results_`. Times and counts are over the folds on which a candidate was tried."""
    candidates = [trials.grid.candidates[c] for c in listed]

    def over_trials(
        statistic: Callable[[list[float]], float], read: Callable[[Trial], float]
    ) -> Floats:
        tried = (list(map(read, trials.done.get(c, {}).values())) for c in listed)
        return np.array([statistic(own) if own else np.nan for own in tried])

    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        results[f"mean_{name}"] = over_trials(np.mean, attrgetter(name))
        results[f"std_{name}"] = over_trials(np.std, attrgetter(name))
    for name in candidates[0].params:
        values = (candidate.params[name] for candidate in candidates)
        column = np.fromiter(values, dtype=object if name == "penalty" else np.float64)
        results[f"param_{name}"] = np.ma.MaskedArray(column, mask=False)
    results["params"] = [candidate.params for candidate in candidates]
    scores = trials.scores(listed)
    for fold, column in enumerate(scores.T):
        results[f"split{fold}_test_score"] = column.copy()
    scored = scores[:, ~np.isnan(scores).all(axis=0)]  # the folds in which any has a score
    if scored.size == 0 or np.isnan(scored.mean(axis=1)).all():
        raise ValueError(
            "No candidate has a score: scoring gave NaN. An AUC needs two classes among the "
            "validation rows, and R² needs two rows. Use larger folds, or a score such as "
            '"accuracy" or "neg_mean_squared_error".'
        )
    means = results["mean_test_score"] = scored.mean(axis=1)
    results["std_test_score"] = scored.std(axis=1)
    ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min")
    results["rank_test_score"] = ranks.astype(np.int32)
    results["mean_kept_kernels"] = over_trials(
        np.mean, lambda trial: int(np.count_nonzero(trial.solution.weights))
    )
    return results
