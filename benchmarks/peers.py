"""mklearn against MKLpy and himalaya, on the problems that they have in common with it.

Neither minimises the objective with learned weights, so that leaves the average of the kernels.
Each side of a job fits, and returns a function that gives its values on the training rows.
"""

import argparse
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from mklearn import MKLClassifier, MKLRidge, stack_kernels

from .baseline import gram
from .data import HOW_TO_GET_DATA, is_available, split
from .families import per_feature_family, view_family
from .jobs import Job
from .ratios import time_jobs
from .tables import print_header, print_row

HOW_TO_GET_PEERS = "For this comparison, run: pip install MKLpy himalaya torch cvxopt"


def average_svm(from_rows: bool) -> Job:
    import torch
    from MKLpy.algorithms import AverageMKL
    from MKLpy.metrics.pairwise import rbf_kernel

    torch.set_num_threads(1)
    X, y, _, views = split("mfeat")
    y, kernels = y % 2, view_family(views)
    model = MKLClassifier(kernels if from_rows else "precomputed", C=10, penalty="uniform")
    matrices = None if from_rows else np.array([gram(kernel, X) for kernel in kernels])
    data = X if matrices is None else stack_kernels(matrices)

    def ours() -> Callable[[], Any]:
        model.fit(data, y)
        return lambda: model.decision_function(data)

    def theirs() -> Callable[[], Any]:
        if matrices is None:
            tensors = [rbf_kernel(torch.tensor(X[:, k.columns]), gamma=k.gamma) for k in kernels]
        else:
            tensors = list(torch.from_numpy(matrices))
        peer = AverageMKL(learner=SVC(C=10)).fit(tensors, y)
        return lambda: peer.decision_function(tensors)

    return Job(model, ours, theirs)


def average_ridge() -> Job:
    """himalaya's model has no intercept, so both sides get centred kernels and targets."""
    from himalaya.kernel_ridge import WeightedKernelRidge

    X, y, *_ = split("concrete")
    y = (y - y.mean()) / y.std()
    grams = (KernelCenterer().fit_transform(gram(k, X)) for k in per_feature_family(X.shape[1]))
    matrices = np.array([K / K.diagonal().mean() for K in grams])
    stack, deltas = stack_kernels(matrices), np.full(len(matrices), -np.log(len(matrices)))
    model = MKLRidge("precomputed", alpha=0.1, penalty="uniform")

    def ours() -> Callable[[], Any]:
        model.fit(stack, y)
        return lambda: model.predict(stack)

    def theirs() -> Callable[[], Any]:
        peer = WeightedKernelRidge(alpha=0.1, deltas=deltas, kernels="precomputed").fit(matrices, y)
        return lambda: peer.predict(matrices)

    return Job(model, ours, theirs)


MATCHES: dict[str, tuple[str, str, Callable[[], Job]]] = {
    "svm_from_rows": ("MKLpy", "mfeat", lambda: average_svm(from_rows=True)),
    "svm_from_matrices": ("MKLpy", "mfeat", lambda: average_svm(from_rows=False)),
    "ridge_from_matrices": ("himalaya", "concrete", average_ridge),
}


def can_run(name: str) -> bool:
    package, data, _ = MATCHES[name]
    return find_spec(package) is not None and is_available(data)


def measure(name: str) -> tuple[float, float, float]:
    """Return our seconds, the peer's, and the largest difference between the two functions."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The peers' own deprecations are not the subject.
        job = MATCHES[name][2]()
        with threadpool_limits(1):
            times = time_jobs([job], 3)
        return *times, float(np.abs(job.ours()() - np.ravel(job.baseline()())).max())


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__).parse_args()
    if not all(map(can_run, MATCHES)):
        print(HOW_TO_GET_PEERS, HOW_TO_GET_DATA, sep="\n")
    print_header("Problem", "Peer", "Seconds, ours / peer's", "Ratio", "Largest difference")
    for name in filter(can_run, MATCHES):
        ours, theirs, difference = measure(name)
        times = f"{ours:.2f} / {theirs:.2f}"
        print_row(name, [MATCHES[name][0], times, f"{ours / theirs:.2f}", f"{difference:.0e}"])


if __name__ == "__main__":
    main()
