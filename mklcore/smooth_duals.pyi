import numpy as np
from numpy.typing import ArrayLike, NDArray

class SmoothDual:
    def gradient(self, prices: NDArray[np.float64]) -> NDArray[np.float64]: ...

class NormDual(SmoothDual):
    def __init__(self, exponent: float, scale: float = 1, centre: ArrayLike = ()) -> None: ...

class ElasticDual(SmoothDual):
    def __init__(self, sparse: float, dense: float) -> None: ...
