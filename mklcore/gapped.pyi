from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mklcore.geometry import Geometry

class Sequences:
    def __init__(self, sequences: Sequence[bytes]) -> None: ...

class GappedMatches(Geometry):
    def __init__(
        self, X: Sequences, Y: Sequences, length: int, matches: int, both_strands: bool
    ) -> None: ...
    def diagonal(self) -> NDArray[np.float64]: ...
