import numpy as np
from numpy.typing import NDArray

def distance_moments(
    distances: NDArray[np.float64],
    coef: NDArray[np.float64],
    unit: float,
    n_octaves: int,
    n_parts: int,
    n_moments: int,
) -> NDArray[np.float64]: ...
