import numpy as np
from numpy.typing import NDArray

from mklcore.geometry import Geometry

def scan_matrix(matrix: Geometry) -> tuple[float, float, float, NDArray[np.float64]]: ...
