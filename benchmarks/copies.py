"""False alarms of the rule for copies, on independent rows and designs; and its time.

Run `python -m benchmarks.copies`.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from mklearn.inputs.duplicates import number_subjects
from mklearn.inputs.source import open_source


def subjects_of(X: Any) -> Any:
    source = open_source(X)
    return number_subjects(source.read(np.arange(source.shape[1])))


def one_hot(codes: Any) -> Any:
    return pd.get_dummies(pd.DataFrame(codes).astype(str)).to_numpy(float)


def crossed(*factors: Any) -> Any:
    return np.array(np.meshgrid(*factors)).reshape(len(factors), -1).T


def latent_classes(random: Any, n: int) -> Any:
    thresholds = random.dirichlet([0.5] * 3, (4, 12)).cumsum(axis=-1)
    return (random.rand(n, 12, 1) > thresholds[random.randint(4, size=n)]).sum(axis=-1)


# From a random state and a number of rows that 60 divides, to a table without copies.
INDEPENDENT: dict[str, Callable[[Any, int], Any]] = {
    "a line": lambda r, n: r.randn(n, 1),
    "a plane": lambda r, n: r.randn(n, 2),
    "a curve": lambda r, n: r.rand(n, 1) ** [1, 2, 3],
    "heavy tails": lambda r, n: r.standard_cauchy((n, 1)),
    "a rounded line": lambda r, n: r.randn(n, 1).round(2),
    "a rounded plane": lambda r, n: r.randn(n, 2).round(1),
    "rounded and correlated": lambda r, n: (r.randn(n, 1) + 0.3 * r.randn(n, 4)).round(1),
    "prices": lambda r, n: r.lognormal(4, 1.5, (n, 1)).round(),
    "skew and flags": lambda r, n: np.c_[r.lognormal(0, 3, n), r.rand(n, 8) < 0.2],
    "age and flags": lambda r, n: np.c_[r.randint(20, 80, n), r.rand(n, 6) < 0.2],
    "many zeros": lambda r, n: np.c_[r.rand(n) * (r.rand(n) < 0.7), r.randint(3, size=(n, 2))],
    "counts": lambda r, n: r.poisson(r.gamma(1, 1, (n, 1)), (n, 6)),
    "bits": lambda r, n: r.rand(n, 10) < 0.5,
    "rare flags": lambda r, n: r.rand(n, 30) < 0.05,
    "latent classes": latent_classes,
    "one-hot": lambda r, n: one_hot(r.randint(2, size=(n, 8))),
    "sparse one-hot": lambda r, n: csr_matrix(one_hot(r.randint(9, size=(n, 3)))),
    "squares": lambda r, n: np.tile(r.randint(9, size=(n, 2)), 2) ** [1, 1, 2, 2],
    "a replicated grid": lambda r, n: np.linspace(0, 1, n // 3).repeat(3)[:, None],
    "a factorial": lambda r, n: crossed(r.rand(5), r.rand(n // 30), [0, 1]).repeat(3, axis=0),
    "doses": lambda r, n: crossed([0, 0.001, 1, 10, 100] * 2, np.arange(n // 10)),
    "a nested design": lambda r, n: pd.DataFrame(np.arange(n)[:, None] // [2, 4]).astype(str),
}


def main() -> None:
    for n_rows, n_tables in ((120, 40), (1200, 10)):
        alarms = {
            name: sum(
                subjects_of(draw(np.random.RandomState(k), n_rows)).max() + 1 < n_rows
                for k in range(n_tables)
            )
            for name, draw in INDEPENDENT.items()
        }
        print(f"{n_rows} rows: {sum(alarms.values())} of {n_tables * len(alarms)} tables")
        print({name: int(count) for name, count in alarms.items() if count})
    for n_rows in (10**4, 10**5):
        X, started = np.random.RandomState(0).randn(n_rows, 20), time.perf_counter()
        subjects_of(X)
        print(f"{n_rows} rows of 20 columns: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    main()
