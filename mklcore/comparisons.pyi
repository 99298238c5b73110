import numpy as np
from numpy.typing import NDArray

from mklcore.geometry import Geometry
from mklcore.vector import Metric

class Comparisons(Geometry):
    def __init__(self, X: NDArray[np.float64], Y: NDArray[np.float64], metric: Metric) -> None: ...

class Strings:
    def __init__(self, letters: NDArray[np.uint32], lengths: NDArray[np.intp]) -> None: ...

class MatchingRuns(Geometry):
    def __init__(self, X: Strings, Y: Strings, degree: int) -> None: ...

class WithCategories(Geometry):
    def __init__(self, others: Geometry, codes: NDArray[np.uint8]) -> None: ...
