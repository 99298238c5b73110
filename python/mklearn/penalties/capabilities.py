"""Reading the optional methods of a penalty, each of which opens it to more solvers.

`Penalty` documents those that are for users. The built-in penalties may also have:

scaled_simplices(n_kernels)
    Each kernel's group, if the weights are a factor times a simplex in each. For "mirror_descent".
smooth_dual(n_kernels)
    The dual norm in compiled form, or None if it is not differentiable. For "smo".
weights_after_step(a, s, least_slope)
    The weights for the norms and prices that a Newton step predicts.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from mklcore.smooth_duals import SmoothDual
from mklearn.common.arrays import Indices
from mklearn.penalties.base import Penalty


@runtime_checkable
class TakesViews(Protocol):
    def with_views(self, views: Sequence[Hashable]) -> Penalty:
        """Return the penalty to use in a fit whose kernels have these views."""


def has(owner: object, method: str) -> bool:
    """Say whether there is such a method. A subclass withdraws one by setting it to None."""
    return getattr(owner, method, None) is not None


def simplices_of(penalty: Any, n_kernels: int, scaled: bool = False) -> Indices | None:
    """Return each kernel's simplex, from 0; or None if the weights do not lie on simplices.

    With `scaled`, each simplex may have a factor of its own, as under VSKL.
    """
    method = "scaled_simplices" if scaled and has(penalty, "scaled_simplices") else "simplices"
    labels = getattr(penalty, method)(n_kernels) if has(penalty, method) else None
    return None if labels is None else np.unique(labels, return_inverse=True)[1]


def smooth_dual_of(penalty: Any, n_kernels: int) -> SmoothDual | None:
    return penalty.smooth_dual(n_kernels) if has(penalty, "smooth_dual") else None
