import numpy as np
from numpy.typing import NDArray

from mklcore.geometry import Geometry

def pivoted_cholesky(
    source: Geometry | NDArray[np.float64],
    profile: NDArray[np.float64],
    diagonal: NDArray[np.float64],
    tolerance: float,
    factor: NDArray[np.float64],
) -> tuple[int, float]: ...
