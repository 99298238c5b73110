"""Finding, splitting and standardising the benchmark data."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

VARIABLE = "MKLEARN_DATA"
HOW_TO_GET_DATA = (
    f"Set {VARIABLE} to a folder of .npz files, one for each data set; docs/performance.md lists "
    "them and gives the format."
)
GENERATED = "planted"  # by the job itself
BUNDLED = {"breast_cancer": datasets.load_breast_cancer, "digits": datasets.load_digits}


class Split(NamedTuple):
    X: NDArray[np.float64]
    y: NDArray[Any]
    X_test: NDArray[np.float64]
    views: list[slice]


def data_folder() -> Path:
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    return Path(os.environ.get(VARIABLE, default))


def is_available(name: str) -> bool:
    return name in (*BUNDLED, GENERATED) or (data_folder() / f"{name}.npz").is_file()


def load(name: str) -> tuple[NDArray[np.float64], NDArray[Any], list[slice]]:
    """Return a data set's features, its labels, and the columns of each view."""
    if name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True)
        # Digits has no views of its own, so each quarter of the image stands for one.
        width = 16 if name == "digits" else X.shape[1]
        return X, y, [slice(start, start + width) for start in range(0, X.shape[1], width)]
    with np.load(data_folder() / f"{name}.npz", allow_pickle=False) as file:
        X, y = file["X"], file["y"]
        ranges = file["view_slices"].tolist() if "view_slices" in file else [(0, X.shape[-1])]
    return X, y, [slice(*bounds) for bounds in ranges]


def load_adult_columns() -> dict[str, NDArray[Any]]:
    """Return adult's 14 attributes, with the categories in place of their one-hot codes."""
    with np.load(data_folder() / "adult.npz", allow_pickle=False) as file:
        X, names = file["X"], np.array([name.split("=", 1)[-1] for name in file["feature_names"]])
        spans = dict(zip(file["view_names"].tolist(), file["view_slices"].tolist(), strict=True))
    return {
        view: X[:, start] if stop == start + 1 else names[start + X[:, start:stop].argmax(axis=1)]
        for view, (start, stop) in spans.items()
    }


def official_split(name: str) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Return the training and test rows that come with a data set, if any do."""
    with np.load(data_folder() / f"{name}.npz", allow_pickle=False) as file:
        return (file["train_idx"], file["test_idx"]) if "train_idx" in file else None


def split(name: str, n_train: int | None = None, seed: int = 0) -> Split:
    """Shuffle, train on the first 70% or `n_train` rows, and standardise on those."""
    X, y, views = load(name)
    order = np.random.RandomState(seed).permutation(len(y))
    train, test = np.split(order, [n_train or int(0.7 * len(y))])
    deviations = X[train].std(axis=0)
    X = (X - X[train].mean(axis=0)) / np.where(deviations > 0, deviations, 1.0)
    return Split(X[train], y[train], X[test], views)
