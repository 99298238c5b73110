from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class CentralPath:
    def __init__(
        self, centre: _Floats, slopes: _Floats, factor: _Floats, damping: _Floats
    ) -> None: ...
    @property
    def norms(self) -> _Floats: ...
    @property
    def slack(self) -> _Floats: ...
    def arrives(self, penalty_gradient: _Floats, accuracy: float) -> bool: ...
    def advance(self, solve: Callable[[_Floats], _Floats]) -> bool: ...
