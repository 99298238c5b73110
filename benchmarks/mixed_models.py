"""Mixed models: several traits on wheat, many markers, and the score test's level and time."""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor
from scipy.linalg.blas import dsyrk
from threadpoolctl import threadpool_limits

from mklearn import BayesianMKLRegressor, MKLClassifier, MKLCox, MKLRidge
from mklearn.inspection import view_score_test
from mklearn.kernels import Linear, Precomputed

from .data import HOW_TO_GET_DATA, data_folder, is_available
from .evidence import timed
from .pathways import cohort
from .tables import print_header, print_row

N_NEW, BLOCK = 1000, 500
# Rows, markers, and `memory_limit`. The last is too little for the matrix.
GENOTYPES = (
    (2500, 50_000, None),
    (10_000, 50_000, None),
    (10_001, 5000, None),
    (10_001, 5000, 5e8),
)


def wheat(mask: str) -> tuple[Any, Any, Any]:
    """Return the standardised markers, the yields, and which of those are held out."""
    with np.load(data_folder() / "wheat.npz") as file:
        X, y = file["X"], file["y"]
    is_hidden = pd.read_csv(data_folder() / "wheat_masks.csv")[mask].to_numpy() == 1
    return (X - X.mean(axis=0)) / X.std(axis=0), y, is_hidden.reshape(y.shape[::-1]).T


def print_traits() -> None:
    print_header("Mask", "Each alone", "Together", "Seconds", "Over one trait's fit")
    for mask in ("CV2_0", "CV2_1", "CV2_2", "CV1_0", "CV1_1"):
        X, y, is_hidden = wheat(mask)
        model = BayesianMKLRegressor([Linear()], correlated_targets=True)
        seconds = timed(partial(model.fit, X, np.where(is_hidden, np.nan, y)))[1]
        one = min(timed(partial(BayesianMKLRegressor([Linear()]).fit, X, own))[1] for own in y.T)
        scores = []
        for own, rows, completed in zip(y.T, is_hidden.T, model.completed_targets_.T, strict=True):
            alone = BayesianMKLRegressor([Linear()]).fit(X[~rows], own[~rows]).predict(X[rows])
            scores.append(np.corrcoef([own[rows], alone, completed[rows]])[0, 1:])
        cells = [f"{score:.3f}" for score in np.mean(scores, axis=0)]
        print_row(mask, [*cells, f"{seconds:.1f}", f"{seconds / one:.0f}"])


def genotypes(n_rows: int, n_markers: int) -> tuple[Any, Any, Any]:
    """Return independent markers as int8, a trait whose heritability is a half, and its truth."""
    random = np.random.default_rng(0)
    X, truth = np.empty((n_rows, n_markers), np.int8), np.zeros(n_rows)
    for first in range(0, n_markers, BLOCK):
        block, frequencies = X[:, first : first + BLOCK], random.uniform(0.05, 0.5, BLOCK)
        block[:] = sum(random.random(block.shape, np.float32) < frequencies for _ in range(2))
        truth += block @ random.normal(size=BLOCK)
    truth = (truth - truth.mean()) / truth.std()
    return X, truth + random.normal(size=n_rows), truth


def form_and_factor(X: Any) -> None:
    """Form X Xᵀ from blocks of markers, and factor it ten times."""
    gram = np.eye(len(X), order="F")
    for first in range(0, X.shape[1], BLOCK):
        block = X[:, first : first + BLOCK].astype(np.float64)
        dsyrk(1.0, block.T, 1.0, gram, trans=True, overwrite_c=True)
    for _ in range(10):
        cho_factor(gram, check_finite=False)


def measure_markers(n_rows: int, n_markers: int, memory_limit: float | None) -> list[str]:
    X, y, truth = genotypes(n_rows + N_NEW, n_markers)
    model = BayesianMKLRegressor([Linear()], memory_limit=memory_limit)
    with threadpool_limits(1):
        seconds = timed(partial(model.fit, X[:n_rows], y[:n_rows]))[1]
        accuracy = np.corrcoef(model.predict(X[n_rows:]), truth[n_rows:])[0, 1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - X.nbytes
        baseline = timed(partial(form_and_factor, X[:n_rows]))[1]
    share = f"{model.variance_shares_[0]:.3f} ± {model.variance_share_errors_[0]:.3f}"
    times = f"{seconds:.1f} / {baseline:.1f}"
    return [model.inference_, share, f"{accuracy:.3f}", times, f"{peak / 1e9:.2f}"]


def print_markers() -> None:
    headings = ("Inference", "Heritability", "Accuracy", "Seconds, ours / baseline", "Peak GB")
    print_header("Rows × markers", *headings)
    for sizes in GENOTYPES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print_row(f"{sizes[0]:,} × {sizes[1]:,}", pool.submit(measure_markers, *sizes).result())


def null_outcomes(covariate: Any, random: Any) -> dict[str, tuple[Any, Any]]:
    """Return estimators with outcomes that depend on the covariate alone."""
    size, classifier = len(covariate), partial(MKLClassifier, loss="log_loss")
    times, ends = random.exponential(np.exp(-0.7 * covariate)), random.exponential(0.4, size)
    return {
        "Normal": (MKLRidge, covariate + random.normal(size=size)),
        "Log-normal": (MKLRidge, covariate + random.lognormal(size=size)),
        "Half cases": (classifier, covariate + random.logistic(size=size) > 0),
        "5% cases": (classifier, covariate + random.logistic(size=size) > 3.3),
        "30% events": (MKLCox, pd.DataFrame({"event": times < ends, "time": np.fmin(times, ends)})),
    }


def print_score_test() -> None:
    X, y, kernels = cohort("tcga_luad", "pid")
    model = MKLCox(kernels)
    calls = (partial(view_score_test, model, X, y), partial(model.fit, X, y))
    test, fit = (min(timed(call)[1] for _ in range(3)) for call in calls)
    print(f"{len(kernels)} sets on {len(X)} rows: {test:.2f} seconds, against {fit:.2f} for a fit.")
    X, random, found = ((X - X.mean()) / X.std()).astype(float), np.random.default_rng(0), {}
    genes = [X[list(kernel.columns)].to_numpy() for kernel in kernels[::20]]
    grams = [own @ own.T for own in genes] + [kernel(X) for kernel in kernels[10::20]]
    table = pd.DataFrame({"row": range(len(X)), "c": genes[0][:, 0]})
    views = [Precomputed(gram, columns="row", view=k) for k, gram in enumerate(grams)]
    for _ in range(500):
        for name, (make, outcome) in null_outcomes(table["c"].to_numpy(), random).items():
            result = view_score_test(make(views, covariates="c"), table, outcome)
            found.setdefault(name, []).extend(result.p_values.values())
    print_header("Outcome", "Tests", "Under 0.05", "Under 0.001")
    for name, p in found.items():
        print_row(name, [f"{len(p):,}", *(f"{np.mean(np.less(p, a)):.4f}" for a in (0.05, 0.001))])


def main() -> None:
    parts = {"traits": print_traits, "markers": print_markers, "score_test": print_score_test}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mixed_models", description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parser.parse_args().part
    if part != "markers" and not all(map(is_available, ("wheat", "tcga_luad"))):
        raise SystemExit(HOW_TO_GET_DATA)
    with threadpool_limits(1):
        parts[part]()


if __name__ == "__main__":
    main()
