"""Write one small fitted model for each estimator into a new folder."""

import json
import pickle
import sys
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import is_classifier

from mklearn import KernelCombiner, MKLClustering
from mklearn.kernels import (
    Chi2,
    Delta,
    Gaussian,
    Intersection,
    Laplacian,
    Linear,
    Spectrum,
    WeightedDegree,
)
from tests.catalogue import NUMBERS_ONLY, WITH_KERNELS, make, outputs, targets
from tests.samples import every_kind, patients

KERNELS = [
    Chi2(columns=0, view="clinical"),
    Delta(columns=1, view="clinical"),
    Gaussian(columns=[2, 3]),
    Laplacian(columns=[2, 3]) * (1 + Linear(columns=[2, 3])),
    Spectrum(2, columns=4),
    WeightedDegree(columns=4),
]


def fitted_models():
    """Yield a name, a fitted model, and its X and y."""
    columns, score = patients(18)
    table = np.array(list(columns.values()), dtype=object).T
    table[0, 1], table[1:3, 2:4] = None, np.nan
    cases = {name: (make(name, KERNELS, missing="ignore"), table) for name in WITH_KERNELS}
    counts = csr_matrix(np.random.RandomState(0).poisson(0.7, (18, 6)))
    cases["sparse"] = make("ridge", [Intersection(), Gaussian()]), counts
    cases["strings"] = make("ridge", [Spectrum(), WeightedDegree()]), columns["read"]
    X = np.random.RandomState(0).randn(18, 3)
    named = np.column_stack([np.array([f"s{k}" for k in range(18)], dtype=object), table])
    cases["unread"] = (
        make("classifier", [Gaussian(columns=1), Delta(columns=2)], missing="ignore"),
        named,
    )
    days = np.datetime64("2020-01-01", "ms") + (1e10 * X[:, :1]).astype("timedelta64[ms]")
    cases["dates"] = make("ridge", [Gaussian()]), days
    cases["stack"] = make("classifier", "precomputed"), X @ X.T
    cases["proposed"] = make("regressor"), table
    cases["proposed_sparse"] = make("classifier"), counts
    cases["adjusted"] = make("cox", [Gaussian(columns=[0, 1])], covariates=[2]), X
    cases["metric"] = make("bayesian_regressor", views={"rna": [2, 3]}), table
    cases |= {name: (make(name), X) for name in NUMBERS_ONLY}
    for name, (model, X) in cases.items():
        y = targets(model, score)
        yield name, model.fit(X, y), X, y
    yield from other_bayesian_models()
    yield from approximate_models()


def other_bayesian_models():
    """Two classes; weights for each target; a kernel of low rank; and ready matrices."""
    random = np.random.RandomState(0)
    X = random.randn(30, 3)
    Y = np.sin(2 * X[:, :2]) + 0.2 * random.randn(30, 2)
    kernels = [Gaussian(columns=k) for k in (0, 1)]
    cases = {
        "two_classes": (make("bayesian_classifier"), X, Y[:, 0] > 0),
        "two_classes_given": (make("bayesian_classifier", kernels), X, Y[:, 0] > 0),
        "per_target": (make("bayesian_regressor", kernels, per_target=True), X, Y),
        "low_rank": (make("bayesian_regressor", [Linear()]), X, X[:, 2] + Y[:, 0]),
        "bayesian_stack": (make("bayesian_regressor", "precomputed"), kernels[0](X), Y[:, 0]),
    }
    for name, (model, X, y) in cases.items():
        yield name, model.fit(X, y), X, y


def models_of_other_targets():
    """A warp with uneven noise; counts in groups; ordered classes; and several labels."""
    random = np.random.RandomState(0)
    X, groups = random.uniform(-1.5, 1.5, (150, 2)), np.arange(150) // 3
    y = np.exp(1.5 * X[:, 0] + 0.1 * np.exp(X[:, 1]) * random.randn(150))
    counts = make("bayesian_regressor", likelihood="negative_binomial")
    cases = {
        "warped": (make("bayesian_regressor"), y, None),
        "counts": (counts, random.poisson(y * random.gamma(3, 1, 50)[groups]), groups),
        "ranks": (make("bayesian_classifier", likelihood="ordinal"), np.digitize(y, [1, 3]), None),
        "labels": (make("bayesian_classifier"), 1 * (X + random.randn(150, 2) > 0), None),
    }
    for name, (model, y, groups) in cases.items():
        yield name, model.fit(X, y, groups=groups), X, y


def models_of_other_columns():
    """Every kind of column, in both families and on both paths; and columns that can be stray."""
    columns, score = every_kind(40)
    X = np.empty((40, len(columns)), object)
    for k, values in enumerate(columns.values()):
        X[:, k] = np.fromiter(values, object)
    sizes = np.linspace(1, 2, 40)[:, None] + 0.02 * np.random.RandomState(0).randn(40, 3)
    cases = {
        "kinds": (make("ridge"), X),
        "kinds_bayesian": (make("bayesian_regressor"), X),
        "kinds_approximate": (make("bayesian_regressor", inference="approximate"), X),
        "stray_cells": (make("bayesian_regressor"), sizes),
    }
    for name, (model, X) in cases.items():
        new = np.vstack([[0.0, 1.5, 1.5], X[1:]]) if name == "stray_cells" else X
        yield name, model.fit(X, score), new, score


def mixed_models():
    """Strata; markers of one byte, fitted exactly and iteratively; and targets with gaps."""
    random = np.random.RandomState(0)
    X = random.binomial(2, 0.4, (40, 256)).astype(np.int8)
    Y = (X - 0.8) @ random.randn(256, 2) / 5 + X[:, 1:2] + 0.3 * random.randn(40, 2)
    Y[::7, 1], cox = np.nan, make("cox", [Gaussian(columns=1)], strata=[0])
    cases = {
        "strata": (cox, X[:, :2], targets(cox, Y[:, 0])),
        "genotypes": (make("bayesian_regressor", [Linear()]), X, Y[:, 0]),
        "iterative": (make("bayesian_regressor", [Linear()], inference="approximate"), X, Y[:, 0]),
        "correlated": (make("bayesian_regressor", [Linear()], correlated_targets=True), X, Y),
    }
    for name, (model, X, y) in cases.items():
        yield name, model.fit(X, y), X, y


def models_without_a_predictor():
    """A clustering and a combined kernel, each of a raw table and of ready matrices."""
    columns, score = patients(18)
    table = np.array(list(columns.values()), dtype=object).T
    table[1:3, 2:4], views = np.nan, {"clinical": [0, 1], "rna": [2, 3]}
    stack = Gaussian()(score[:, None])
    cases = {
        "clustering": (MKLClustering(3, views=views), table),
        "clustering_stack": (MKLClustering(3, "precomputed"), stack),
        "combiner": (KernelCombiner(views=views), table),
        "combiner_stack": (KernelCombiner("precomputed"), stack),
    }
    for name, (model, X) in cases.items():
        yield name, model.fit(X, score), X, score


def approximate_models():
    """So little memory gives 240 rows several local experts. One column is a random effect."""
    random = np.random.RandomState(0)
    X = random.rand(240, 4).astype(object)
    X[:, 3] = [f"shop {k}" for k in np.arange(240) % 60]
    score = (
        np.sin(9 * X[:, 0].astype(float))
        + X[:, 2].astype(float)
        + random.randn(60)[np.arange(240) % 60]
    )
    for kind in ("regressor", "classifier"):
        model = make(
            f"bayesian_{kind}", covariates=[2], inference="approximate", memory_limit=1.2e6
        )
        y = targets(model, score)
        yield f"cells_{kind}", model.fit(X, y), X, y


def spreads(model, X):
    """Return a Bayesian model's probabilities or standard deviations on the first rows of X."""
    found = model.predict_proba(X) if is_classifier(model) else model.predict(X, True)[1]
    return found[:6]


def write_spreads(folder):
    """Record the `spreads` of a folder's Bayesian models."""
    saved = {path.stem: pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*.pickle"))}
    lines = [
        f"{json.dumps(name)}: {json.dumps(spreads(model, X).tolist())}"
        for name, (model, X, *_) in saved.items()
        if hasattr(model, "noise_variance_")
    ]
    (folder / "spreads.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    folder = Path(__file__).with_name(sys.argv[1])
    folder.mkdir()
    for name, model, X, y in chain(
        fitted_models(),
        models_of_other_targets(),
        models_of_other_columns(),
        mixed_models(),
        models_without_a_predictor(),
    ):
        saved = pickle.dumps((model, X, y, outputs(model, X)), protocol=4)
        (folder / f"{name}.pickle").write_bytes(saved)
    write_spreads(folder)
