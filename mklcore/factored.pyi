from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklcore.rows import RowSource

class FactoredKernels:
    def __init__(
        self, size: int, slabs: Iterable[NDArray[Any]], ranks: NDArray[np.intp]
    ) -> None: ...
    def price(
        self, coef: NDArray[np.float64], kernels: NDArray[np.intp]
    ) -> NDArray[np.float64]: ...
    def apply(
        self,
        coef: NDArray[np.float64],
        kernels: NDArray[np.intp],
        outputs: NDArray[np.intp],
        rows: NDArray[np.intp],
    ) -> NDArray[np.float64]: ...
    def rows(self, kernels: NDArray[np.intp], weights: NDArray[np.float64]) -> list[RowSource]: ...
