import numpy as np
from numpy.typing import NDArray

def running_sums(
    values: NDArray[np.float64], restarts: NDArray[np.bool_], are_logs: bool = ...
) -> NDArray[np.float64]: ...

class RiskRoot:
    def __init__(
        self,
        order: NDArray[np.intp],
        opens: NDArray[np.bool_],
        restarts: NDArray[np.bool_],
        hazards: NDArray[np.float64],
        roots: NDArray[np.float64],
        size: int,
    ) -> None: ...
    def times(self, vectors: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def transposed_times(self, vectors: NDArray[np.float64]) -> NDArray[np.float64]: ...
