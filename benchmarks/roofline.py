"""The hottest loops' speed, as a share of what this machine does at best on one thread."""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any
from unittest import mock

import numpy as np
from scipy.linalg.blas import ddot, dgemm
from threadpoolctl import threadpool_limits

from mklcore.factored import FactoredKernels
from mklcore.geometry import Distances
from mklcore.tiled import TiledKernels
from mklcore.vector import instruction_sets

from .ratios import seconds
from .tables import print_header, print_row

EXP_OPERATIONS = 31  # additions and multiplications in mkl_decay
STREAMED_BYTES = 2**29  # far beyond any cache

random = np.random.RandomState(0)


def rate(amount: float, action: Callable[[], Any]) -> float:
    """Return billions a second."""
    return amount / min(seconds(action) for _ in range(7)) / 1e9


def matrix_product() -> float:
    matrix = np.asfortranarray(random.rand(2000, 2000))
    with threadpool_limits(1):
        return rate(2 * 2000**3, partial(dgemm, 1.0, matrix, matrix))


def peak_arithmetic() -> float:
    """OpenBLAS runs AVX2 on CPUs that it does not know, so its AVX-512 code is tried as well."""
    if "avx512" not in instruction_sets():
        return matrix_product()
    with (
        mock.patch.dict(os.environ, OPENBLAS_CORETYPE="SkylakeX"),
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        forced = pool.submit(matrix_product).result()
    return max(forced, matrix_product())


def peak_bandwidth() -> float:
    left, right = np.ones((2, STREAMED_BYTES // 16))
    return rate(STREAMED_BYTES, partial(ddot, left, right))


def gaussian_tiles() -> float:
    """A product with one Gaussian on ten columns, as in `tall`."""
    n, d, first = 8000, 10, np.zeros(1, dtype=np.intp)
    X = random.randn(n, d)
    geometry = Distances(X, X, np.arange(d))
    store = TiledKernels([geometry], first, np.array([[0.1, 0, 0]]), np.empty((0, n)), first - 1)
    [source] = store.rows(first, np.ones(1))
    operations = n * n * (3 * d + EXP_OPERATIONS + 4)  # Weighting and summing take two each.
    return rate(operations, partial(source.product, random.randn(1, n), np.arange(n)))


def _factors(n_kernels: int, n: int = 3200, rank: int = 13) -> FactoredKernels:
    return FactoredKernels(n, [random.rand(n_kernels * rank, n)], np.full(n_kernels, rank))


def factor_blocks() -> float:
    """The block of 2,000 rows from 40 factors, as in `wide`."""
    [source] = _factors(40).rows(np.arange(40), np.ones(40))
    rows, out = np.sort(random.permutation(source.size)[:2000]), np.zeros((2000, 2000))
    return rate(2000**2 * 40 * 13, partial(source.add_block, rows, rows, out, True))


def factor_prices() -> float:
    count = STREAMED_BYTES // (8 * 3200 * 13)
    return rate(
        STREAMED_BYTES, partial(_factors(count).price, random.randn(1, 3200), np.arange(count))
    )


LOOPS = {
    "gaussian_tiles": (gaussian_tiles, peak_arithmetic, "GFLOP/s"),
    "factor_blocks": (factor_blocks, peak_arithmetic, "GFLOP/s"),
    "factor_prices": (factor_prices, peak_bandwidth, "GB/s"),
}


def measure(name: str) -> tuple[float, float]:
    loop, peak, _ = LOOPS[name]
    with threadpool_limits(1):
        return loop(), peak()


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.roofline", description=__doc__).parse_args()
    print_header("Loop", "Speed", "The machine's best", "Share")
    for name, (_, _, unit) in LOOPS.items():
        own, best = measure(name)
        print_row(name, [f"{own:.1f} {unit}", f"{best:.1f} {unit}", f"{own / best:.0%}"])


if __name__ == "__main__":
    main()
