from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mklcore.rows import RowSource
from mklcore.smooth_duals import SmoothDual

class DualSMO:
    def __init__(
        self,
        sources: Iterable[RowSource],
        diagonals: NDArray[np.float64],
        targets: NDArray[np.float64],
        lower: NDArray[np.float64],
        upper: NDArray[np.float64],
        epsilon: float,
        ridge: NDArray[np.float64],
        capacity: int,
    ) -> None: ...
    def run(
        self,
        dual: SmoothDual,
        coef: NDArray[np.float64],
        products: NDArray[np.float64],
        prices: NDArray[np.float64],
        tolerance: float,
        max_steps: int,
    ) -> tuple[bool, NDArray[np.float64]]: ...
