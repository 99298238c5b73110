"""Print the times, scores and gaps of the classical classifiers, with no arguments, on magic."""

import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import mklearn

from .data import HOW_TO_GET_DATA, is_available, load, split
from .evidence import timed
from .tables import print_header, print_row

CLASSIFIERS = (
    "SVC",
    "MKLClassifier",
    "LPBoostClassifier",
    "LPBoostMKLClassifier",
    "HierarchicalMKLClassifier",
    "GeneralizedMKLClassifier",
    "ContinuousMKLClassifier",
)
N_ROWS, N_SPLITS = 3000, 3


class Outcome(NamedTuple):
    seconds: float
    score: float
    gap: float


def measure(name: str, seed: int = 0) -> Outcome:
    model, labels = SVC() if name == "SVC" else getattr(mklearn, name)(), load("magic")[1]
    X, y, X_test, _ = split("magic", N_ROWS, seed)
    y_test = labels[np.random.RandomState(seed).permutation(len(labels))[N_ROWS:]]
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The table shows a gap that is still open.
        seconds = timed(partial(model.fit, X, y))[1]
    return Outcome(seconds, model.score(X_test, y_test), getattr(model, "duality_gap_", math.nan))


def main() -> None:
    if not is_available("magic"):
        raise SystemExit(HOW_TO_GET_DATA)
    print_header("Estimator", "Seconds", "Accuracy", "Largest gap")
    for name in CLASSIFIERS:
        seconds, scores, gaps = np.transpose([measure(name, seed) for seed in range(N_SPLITS)])
        gap = "" if np.isnan(gaps).all() else f"{gaps.max():.0e}"
        print_row(f"`{name}`", [f"{seconds.mean():.2f}", f"{scores.mean():.1%}", gap])


if __name__ == "__main__":
    main()
