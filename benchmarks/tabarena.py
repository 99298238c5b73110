"""Print the Bayesian estimators' errors on TabArena's small tables, beside the published ones."""

import argparse
import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from threadpoolctl import threadpool_limits

from mklearn import BayesianMKLClassifier, BayesianMKLRegressor

from .data import HOW_TO_GET_DATA, data_folder
from .evidence import timed
from .tables import print_header, print_row

FOLDER = data_folder() / "tabarena"
BASELINE, OURS = "CAT (default)", "mklearn"
MEASURES = {"regression": "RMSE", "binary": "1 − AUC", "multiclass": "Log-loss"}


def read_split(name: str, about: dict[str, Any], fold: int) -> tuple[Any, Any, Any, Any]:
    """Return a table's X and y in the other folds, and in this one."""
    categories = dict.fromkeys(about["categorical"], "category")
    X = pd.read_csv(FOLDER / f"{name}.csv", parse_dates=about["dates"], dtype=categories)
    y, is_test = X.pop("target").to_numpy(), X.pop("fold").to_numpy() == fold
    return X[~is_test], y[~is_test], X[is_test], y[is_test]


def error_on(name: str, about: dict[str, Any], fold: int) -> tuple[float, float]:
    """Fit with no arguments on the other folds, and return the error on one, and the seconds."""
    *training, X, y = read_split(name, about, fold)
    model = BayesianMKLRegressor() if about["problem"] == "regression" else BayesianMKLClassifier()
    with threadpool_limits(1):
        seconds = timed(partial(model.fit, *training))[1]
    if about["problem"] == "regression":
        return root_mean_squared_error(y, model.predict(X)), seconds
    if about["problem"] == "binary":
        return 1 - roc_auc_score(y, model.predict_proba(X)[:, 1]), seconds
    return log_loss(y, model.predict_proba(X), labels=model.classes_), seconds


def print_methods(errors: pd.DataFrame, measures: pd.Series) -> None:
    """Print each method's geometric mean of the errors over CatBoost's, from the best."""
    logs = np.log(errors / errors.loc[BASELINE])
    means = logs.T.groupby(measures).mean().T[list(MEASURES.values())].assign(All=logs.mean(axis=1))
    print_header("Method", "Rank", *means)
    for rank, (method, row) in enumerate(means.sort_values("All").iterrows(), 1):
        print_row(str(method), [str(rank), *(f"{value:+.1%}" for value in np.expm1(row))])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tabarena", description=__doc__)
    parser.add_argument("--fold", type=int, default=0, help="Only fold 0 has published errors.")
    fold = parser.parse_args().fold
    if not FOLDER.is_dir():
        raise SystemExit(HOW_TO_GET_DATA)
    tables = json.loads((FOLDER / "index.json").read_text())
    measures = pd.Series({name: MEASURES[about["problem"]] for name, about in tables.items()})
    found = Parallel(-1)(delayed(error_on)(name, about, fold) for name, about in tables.items())
    ours = pd.DataFrame(found, list(tables), ["error", "seconds"])
    errors = pd.read_csv(FOLDER / "published.csv", index_col=0)[list(tables)]
    print_header("Table", "Rows", "Error", "Ours", "Against CatBoost", "Seconds")
    for name in measures.sort_values(kind="stable").index:
        error, seconds = ours.loc[name]
        against = f"{error / errors.loc[BASELINE, name] - 1:+.1%}" if fold == 0 else ""
        cells = [f"{tables[name]['rows']:,}", measures[name], f"{error:.4g}", against]
        print_row(name, [*cells, f"{seconds:.1f}"])
    if fold == 0:
        errors.loc[OURS] = ours["error"]
        print_methods(errors, measures)


if __name__ == "__main__":
    main()
