"""Print the defaults' scores on dates, prose, DNA and molecules, and the times of their kernels."""

import argparse
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.sparse import random as sparse_random
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor, MKLClassifier, MKLRidge
from mklearn.kernels import GappedKmer, Gaussian, Periodic, Tanimoto, Words, propose_kernels

from .data import HOW_TO_GET_DATA, data_folder, is_available, load, official_split
from .evidence import timed
from .tables import print_header, print_row

FACTORS = ("ctcf", "ep300", "jund", "rad21", "sin3a")
Split = tuple[Any, Any, Any, Any]  # X and y for training, and for testing


def bikes() -> list[Split]:
    X = pd.read_csv(data_folder() / "bikes.csv", parse_dates=["when"])
    y, days = X.pop("bikers"), X["when"].dt.day_of_year
    train, test = days.between(150, 205), days.between(206, 226)
    return [(X[train], y[train], X[test], y[test])]


def co2() -> list[Split]:
    X = pd.read_csv(data_folder() / "co2.csv", parse_dates=["date"]).dropna()
    y, years = X.pop("co2"), X["date"].dt.year
    train, test = years < 1992, years.between(1992, 2001)
    return [(X[train], y[train], X[test], y[test])]


def reviews() -> list[Split]:
    X = pd.read_csv(data_folder() / "reviews.csv").drop(columns="Rating")
    y = X.pop("Recommended")
    folds = StratifiedKFold(3, shuffle=True, random_state=0).split(X, y)
    return [(X.iloc[a], y.iloc[a], X.iloc[b], y.iloc[b]) for a, b in folds]


def binding(factor: str) -> Split:
    X, y, _ = load(f"dna_{factor}")
    train, test = official_split(f"dna_{factor}") or ()
    return X[train], y[train], X[test], y[test]


def photoswitch() -> list[Split]:
    X, y, _ = load("photoswitch")
    splits = (train_test_split(X, y, test_size=0.2, random_state=seed) for seed in range(20))
    return [(own[0], own[2], own[1], own[3]) for own in splits]


def measure(split: Split, metric: Any, is_bayesian: bool, views: Any) -> tuple[float, float]:
    """Return the score of a model with no arguments but `views`, and the seconds of its fit."""
    (X, y, new, new_y), has_classes = split, metric is roc_auc_score
    if is_bayesian:
        model = (BayesianMKLClassifier if has_classes else BayesianMKLRegressor)(views=views)
    else:
        model = (MKLClassifier if has_classes else MKLRidge)(views and propose_kernels(X, views))
    with threadpool_limits(1):
        seconds = timed(partial(model.fit, X, y))[1]
        return metric(new_y, getattr(model, "decision_function", model.predict)(new)), seconds


def tfidf_auc(split: Split) -> float:
    """Return the AUC of tuned logistic regression on the TF-IDF of a review's title and text."""
    X, y, new, new_y = split
    texts = [own["Title"].fillna("") + " " + own["ReviewText"].fillna("") for own in (X, new)]
    tuned = GridSearchCV(LogisticRegression(), {"C": np.logspace(-4, 4, 10)}, scoring="roc_auc")
    model = make_pipeline(TfidfVectorizer(), tuned)
    return roc_auc_score(new_y, model.fit(texts[0], y).decision_function(texts[1]))


def print_scores() -> None:
    views = dict(zip(("morgan", "fragments"), load("photoswitch")[2], strict=True))
    tasks = {
        "bikes, R²": (bikes(), r2_score, None),
        "co2, RMSE": (co2(), root_mean_squared_error, None),
        "reviews, AUC": (reviews(), roc_auc_score, None),
        "DNA, AUC": (list(map(binding, FACTORS)), roc_auc_score, None),
        "photoswitch, RMSE": (photoswitch(), root_mean_squared_error, views),
    }
    print_header("Data", "Bayesian", "Seconds", "Convex", "Seconds")
    for name, (splits, metric, own) in tasks.items():
        jobs = (delayed(measure)(split, metric, k, own) for k in (True, False) for split in splits)
        found = np.reshape(Parallel(-1)(jobs), (2, -1, 2)).mean(axis=1)
        print_row(name, [cell for a, b in found for cell in (f"{a:.4g}", f"{b:.1f}")])
    print(f"\nreviews by TF-IDF: {np.mean(list(map(tfidf_auc, reviews()))):.4g}\n")


def print_kernel_times() -> None:
    """Print the seconds for a whole Gram matrix, from raw rows."""
    rng, sizes = np.random.RandomState(0), (200, 4000)
    vocabulary = np.array([f"w{k}" for k in range(20_000)])
    texts = [" ".join(vocabulary[rng.zipf(1.3, 60) % 20_000]) for _ in range(sizes[-1])]
    reads = ["".join(rng.choice(list("ACGT"), 100)) for _ in range(sizes[-1])]
    bits = sparse_random(sizes[-1], 2048, 0.025, "csr", random_state=rng).ceil()
    cases = {
        "`Gaussian` on 20 columns": (Gaussian(), rng.randn(sizes[-1], 20)),
        "`Periodic` on one column": (Periodic(1.0), rng.randn(sizes[-1], 1)),
        "`Tanimoto` on 50 of 2,048 bits": (Tanimoto(), bits),
        "`Words` on 60 words": (Words(), texts),
        "`GappedKmer(10, 6)` on 100 bases": (GappedKmer(10, 6, alphabet="dna"), reads),
    }
    print_header("Kernel", *(f"{n:,} rows" for n in sizes))
    with threadpool_limits(1):
        for name, (kernel, X) in cases.items():
            print_row(name, [f"{timed(partial(kernel, X[:n]))[1]:.2g}" for n in sizes])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.columns", description=__doc__)
    parser.add_argument("what", nargs="?", choices=["scores", "kernels"], default="scores")
    if parser.parse_args().what == "kernels":
        print_kernel_times()
    elif is_available("photoswitch"):
        print_scores()
    else:
        raise SystemExit(HOW_TO_GET_DATA)


if __name__ == "__main__":
    main()
