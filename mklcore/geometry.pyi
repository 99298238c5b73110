from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Geometry:
    @property
    def n_rows(self) -> int: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def cost(self) -> float: ...

class Stored(Geometry):
    def __init__(
        self,
        array: NDArray[Any],
        index: NDArray[np.intp],
        symmetrize: bool = False,
        after_reading: Callable[[], None] | None = None,
    ) -> None: ...

class Products(Geometry):
    def __init__(
        self, X: NDArray[np.float64], Y: NDArray[np.float64], features: NDArray[np.intp]
    ) -> None: ...

class Distances(Products): ...

class Normalized(Geometry):
    def __init__(
        self,
        products: Geometry,
        left: NDArray[np.float64],
        right: NDArray[np.float64],
        is_tanimoto: bool,
    ) -> None: ...
