"""MKLClustering against spectral clustering, and KernelCombiner before an SVM.

The defaults of both were chosen without the sets in `HELD_OUT`.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import SpectralClustering
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from mklearn import KernelCombiner, MKLClustering

from .data import load
from .tables import print_header, print_row

HELD_OUT = ("breast_tcga", "leaves100", "scene15")
SETS = ("msrc_v1", "protein_fold", "mfeat", *HELD_OUT)
MOST_ROWS, N_SEEDS = 1600, 3
METHODS = ("alignment", "easymkl", "consensus")


def shuffled(name: str, seed: int, has_noise: bool) -> tuple[NDArray[Any], NDArray[Any], dict]:
    """Return X, y and the views. With noise, each view has a standard normal one of its width."""
    X, y, views = load(name)
    random = np.random.RandomState(seed)
    rows, width = random.permutation(len(y))[:MOST_ROWS], X.shape[1]
    X = X[rows].astype(np.float64)
    if has_noise:
        X = np.hstack([X, random.randn(*X.shape)])
        views += [slice(view.start + width, view.stop + width) for view in views]
    return X, y[rows], {f"view {k}": view for k, view in enumerate(views)}


def cluster(name: str, has_noise: bool) -> NDArray[np.float64]:
    """Return our mean NMI in percent and our least seconds, and then those of scikit-learn."""

    def run(fit_predict: Callable[[Any], Any]) -> list[float]:
        started = time.perf_counter()
        labels = fit_predict(X)
        seconds = time.perf_counter() - started
        return [100 * normalized_mutual_info_score(y, labels), seconds]

    found = []
    for seed in range(N_SEEDS):
        X, y, views = shuffled(name, seed, has_noise)
        count = len(set(y))
        theirs = SpectralClustering(count, affinity="nearest_neighbors", random_state=seed)
        ours, theirs = MKLClustering(count, views=views), make_pipeline(StandardScaler(), theirs)
        found.append(run(ours.fit_predict) + run(theirs.fit_predict))
    return np.where([True, False] * 2, np.mean(found, axis=0), np.min(found, axis=0))


def combine(name: str) -> NDArray[np.float64]:
    """Return the accuracy in percent of a plain SVC, and of one after each method, with noise."""
    X, y, views = shuffled(name, 0, has_noise=True)
    pipelines = [make_pipeline(StandardScaler(), SVC())] + [
        make_pipeline(KernelCombiner(views=views, method=method), SVC(kernel="precomputed"))
        for method in METHODS
    ]
    folds = StratifiedKFold(3)
    return np.array(
        [100 * cross_validate(own, X, y, cv=folds)["test_score"].mean() for own in pipelines]
    )


def main() -> None:
    print_header("Set", "NMI", "Spectral", "With noise", "Spectral", "Seconds", "Times spectral")
    scores = []
    for name in SETS:
        plain, noisy = cluster(name, False), cluster(name, True)
        scores.append([plain[0], plain[2], noisy[0], noisy[2]])
        times = [f"{plain[1]:.2f}", f"{plain[1] / plain[3]:.1f}"]
        print_row(name, [f"{score:.1f}" for score in scores[-1]] + times)
    print_row("Mean", [f"{score:.1f}" for score in np.mean(scores, axis=0)] + ["", ""])
    print_header("Set", "`SVC` alone", *METHODS)
    scores = []
    for name in SETS:
        scores.append(combine(name))
        print_row(name, [f"{score:.1f}" for score in scores[-1]])
    print_row("Mean", [f"{score:.1f}" for score in np.mean(scores, axis=0)])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
