from typing import Any

from mklcore.geometry import Geometry
from mklcore.vector import Metric

class SparseComparisons(Geometry):
    def __init__(self, X: Any, Y: Any, metric: Metric) -> None: ...
