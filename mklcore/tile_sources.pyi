import numpy as np
from numpy.typing import NDArray

from mklcore.rows import RowSource

class TileSource(RowSource): ...

class MatrixRows(TileSource):
    def __init__(self, matrix: NDArray[np.float64]) -> None: ...
