from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Shape(IntEnum):
    LINEAR = 0
    GAUSSIAN = 1
    EXPONENTIAL = 2
    MATERN = 3
    LAPLACIAN = 4

class MetricSum:
    def __init__(
        self,
        *,
        features: NDArray[np.float64],
        starts: NDArray[np.intp],
        shares: NDArray[np.float64],
        present: NDArray[np.float64],
        spaces: NDArray[np.intp],
        shapes: NDArray[np.intp],
        rates: NDArray[np.float64],
        weights: NDArray[np.float64],
        manhattan: tuple[NDArray[np.float64], float] | None = None,
        columns: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None,
        categories: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None,
    ) -> None: ...
    def add_to(self, out: NDArray[np.float64]) -> None: ...
    def between(self, top: int, bottom: int, others: MetricSum) -> NDArray[np.float64]: ...
    def gradients(self, against: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]: ...
