"""Print the tables, and draw the figure, of docs/solvers.md."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt
from threadpoolctl import threadpool_limits

from mklearn import MKLClassifier

from .data import HOW_TO_GET_DATA, is_available
from .solver_problems import (
    KERNEL_COUNTS,
    SOLVERS,
    first_within,
    fit_lpboost,
    fit_many_kernels,
    fit_uci,
)
from .tables import print_header, print_row
from .workloads import UCI

SEEDS = (0, 1, 2)
LPBOOST_ROUTES = {
    '`"auto"`': {},
    "Column generation, stabilised": {"solver": "column_generation"},
    "As published": {"solver": "column_generation", "stabilize": False},
}
Fits = dict[tuple[str, str], MKLClassifier | None]


def compare_on_data(names: Sequence[str], max_time: float) -> Fits:
    print("Seconds / SVM solves to a gap of 1e-3; or the gap reached.")
    print_header("Solver", *names)
    fits: Fits = {}
    for solver in SOLVERS:
        cells = []
        for name in names:
            model = fits[solver, name] = fit_uci(name, solver, 1e-4, max_time)
            if record := first_within(model, 1e-3):
                cells.append(f"{record['seconds']:.2f} / {record['svm_solves']}")
            else:
                cells.append(f"gap {model.duality_gap_:.2g}" if model else "too large")
        print_row(f"`{solver}`", cells)
    return fits


def compare_lpboost(names: Sequence[str], max_time: float) -> None:
    print("\nLPBoost: seconds / iterations to a gap of 1e-2; or the gap reached.")
    print_header("Solver", *names)
    for label, options in LPBOOST_ROUTES.items():
        cells = []
        for name in names:
            model = fit_lpboost(name, options, 1e-2, max_time)
            reached = f"{model.history_[-1]['seconds']:.2f} / {model.n_iter_}"
            cells.append(reached if model.duality_gap_ <= 1e-2 else f"gap {model.duality_gap_:.2g}")
        print_row(label, cells)


def compare_on_many_kernels(max_time: float) -> None:
    print(f"\nIterations / SVM solves to a gap of 1e-2: medians of {len(SEEDS)} seeds.")
    print_header("Solver", *(f"D = {count:,}" for count in KERNEL_COUNTS))
    for solver in SOLVERS:
        cells = [many_kernels_cell(solver, count, max_time) for count in KERNEL_COUNTS]
        print_row(f"`{solver}`", cells)


def many_kernels_cell(solver: str, count: int, max_time: float) -> str:
    records = []
    for seed in SEEDS:
        model = fit_many_kernels(count, solver, 1e-2, max_time, seed)
        record = first_within(model, 1e-2)
        if record is None:
            return f"gap {model.duality_gap_:.2g}" if model else "too large"
        records.append(record)
    return " / ".join(str(median(r[key] for r in records)) for key in ("iterations", "svm_solves"))


def draw(fits: Fits, names: Sequence[str], path: Path) -> None:
    size = (max(2.6 * len(names), 9), 6)
    figure, axes = plt.subplots(
        2, len(names), figsize=size, sharex="row", sharey=True, squeeze=False, layout="constrained"
    )
    lines = {}
    for (solver, name), model in fits.items():
        for row, (key, label) in enumerate([("seconds", "seconds"), ("svm_solves", "SVM solves")]):
            if model is None or (key == "svm_solves" and solver in ("smo", "qcqp")):
                continue
            panel = axes[row, names.index(name)]
            (lines[solver],) = panel.loglog(
                [record[key] for record in model.history_],
                [max(record["gap"], 3e-5) for record in model.history_],
                color=f"C{SOLVERS.index(solver)}",
                marker="o" if model.n_iter_ == 1 else "",
            )
            panel.set(xlabel=label, title="" if row else name, ylim=(2e-5, 3))
            axes[row, 0].set_ylabel("duality gap")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=9, frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare_solvers", description=__doc__)
    parser.add_argument("--figure", type=Path, help="where to save the plot of the gaps")
    parser.add_argument("--max-time", type=float, default=20, help="seconds for each fit")
    parser.add_argument("--only", choices=["data", "kernels", "lpboost"], help="make one table")
    arguments = parser.parse_args()
    names = [name for name in UCI if is_available(name)]
    if not names:
        print(f"Using breast_cancer in place of the uci sets. {HOW_TO_GET_DATA}\n")
        names = ["breast_cancer"]
    with threadpool_limits(1):
        if arguments.only in (None, "data"):
            fits = compare_on_data(names, arguments.max_time)
            if arguments.figure:
                draw(fits, names, arguments.figure)
        if arguments.only in (None, "kernels"):
            compare_on_many_kernels(arguments.max_time)
        if arguments.only in (None, "lpboost"):
            compare_lpboost(names, arguments.max_time)


if __name__ == "__main__":
    main()
