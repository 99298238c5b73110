"""Kernel weights of either sign."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Classifier,
)
from mklearn.estimators.docstrings import SHARED
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import HingeLoss
from mklearn.fitting.methods.nonlinear import SignFree
from mklearn.kernels.proposal import FOR_FEW_KERNELS


@fill_docstring(SHARED)
@declares_arguments
class SignFreeMKLClassifier(Classifier):
    """The semidefinite programme of Lanckriet et al. (2004), whose weights may be negative.

    It minimises the SVM's optimal value over all weights that sum to 1 and whose combination is
    positive semidefinite on the training rows. That includes every choice that ℓ1 has.

    **On other rows the learned kernel can be indefinite.** Predictions are still defined, but do
    not hand `kernel_` to a method that needs a true kernel. It takes at most 500 rows, and kernels
    × rows² of at most 10 million.

    Parameters
    ----------
    kernels : list of kernels or callables, "precomputed" or None, default=None
        From `mklearn.kernels`, or functions `k(X, Y)`. With "precomputed", X is a stack of shape
        (n, n, D) in `fit` and (n_new, n, D) afterwards; see `mklearn.kernels.stack_kernels`.
        None is three Gaussians and two Laplacians, on all the columns after standardising them.
    {C}
    normalize : "mean_diagonal" or "unit_trace", default="mean_diagonal"
        Divide each kernel by its mean diagonal entry or its trace, on the weighted training rows.
        The kernels must have equal traces, or their combination could grow without limit.
    {multi_class, class_weight, missing, tol}
    max_iter : int or None, default=None
        The most iterations of the barrier method. None is 500.
    {max_time}
    memory_limit : int or None, default=None
        Bytes for the kernels and the solver's matrices. A fit that needs more is refused at once.
        None is three quarters of the available memory.
    {verbose, random_state}

    Attributes
    ----------
    {classes_}
    kernel_weights_ : ndarray of shape (D,)
        The learned weights, of either sign, with sum 1. Their Euclidean length is at most 1000, so
        that nearly equal kernels do not cancel every digit. Eigenvalues of the combination down to
        −1e-8 times the mean diagonal count as 0.
    {kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(40, 3)
    >>> model = SignFreeMKLClassifier().fit(X, X[:, 0] * X[:, 1] > 0)
    >>> bool(model.kernel_weights_.min() < 0), model.duality_gap_ <= 1e-4
    (True, True)
    """

    kernels: Any = None
    _: KW_ONLY
    C: float = 1.0
    normalize: str = "mean_diagonal"
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    verbose: int = 0
    random_state: Any = None

    bounds = optional.bounds
    kernel_contributions = optional.kernel_contributions

    def _recipe(self) -> Recipe:
        loss = HingeLoss(self.C, self.multi_class, self.class_weight)
        return Recipe(loss, SignFree(), FOR_FEW_KERNELS)
