from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def scan_matrix(
    matrix: NDArray[Any], index: NDArray[np.intp], after_reading: Callable[[], None] | None = None
) -> tuple[float, float, float, NDArray[np.float64]]: ...
