import numpy as np
from numpy.typing import NDArray

def price_products(
    coef: NDArray[np.float64],
    factors: NDArray[np.float64],
    replaces: NDArray[np.intp],
    starts: NDArray[np.intp],
    swaps: NDArray[np.intp],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
