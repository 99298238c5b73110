"""Learning a mixture of Gaussians over a whole range of widths."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Classifier,
    Fitted,
    Regressor,
)
from mklearn.estimators.docstrings import REGRESSION, SHARED, WITHOUT_STACKS
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import HingeLoss, RegressionLoss
from mklearn.fitting.methods.greedy import GaussianWidths
from mklearn.kernels.formulas import gamma_of


def _gammas(model: Any) -> Floats:
    return np.array([gamma_of(kernel) for kernel in model.function.kernel.kernels])


@fill_docstring(SHARED, WITHOUT_STACKS)
@declares_arguments
class ContinuousMKLClassifier(Classifier):
    """A support vector classifier on the best mixture of the Gaussians in a range of widths.

    It is `MKLClassifier` with the ℓ1 penalty over infinitely many kernels, by the method of
    Argyriou et al. (2006). Each round adds the widths that would help most, which it finds by a
    global search, until the duality gap over the whole range has closed.

    Parameters
    ----------
    gamma_range : (low, high) or None, default=None
        The kernels are exp(−γ‖x − z‖²) with low <= γ <= high, on the columns as they are. None
        takes raw columns: it makes them `Standardized`, and runs from 1/64 to 16 times "scale".
    {C}
    views : dict, list or None, default=None
        A dict from each view's name to its columns, or a list of sets of columns. Each view has its
        own widths. None is one view of all the columns.
    {multi_class, class_weight}
    missing : "auto", "error" or "ignore", default="auto"
        With "auto", missing values are taken if `gamma_range` is None. "error" refuses them. With
        "ignore", a row that lacks all of a view's columns is the zero vector of its kernels.
    {tol}
    max_iter : int or None, default=None
        The most rounds, each of which adds widths and solves for their weights. None is 200.
    {max_time, memory_limit, n_jobs, verbose}

    Attributes
    ----------
    {classes_}
    gammas_ : ndarray of shape (n_kept,)
        The widths in use, rising within each view. Close neighbours stand for one between them.
    kernel_weights_ : ndarray of shape (n_kept,)
        The weight of each of `gammas_`. They sum to 1.
    kernel_scales_ : ndarray of shape (n_kept,)
        Ones, since these kernels are not normalised.
    kernel_names_ : ndarray of shape (n_kept,)
        Each kept kernel's formula and view.
    kernel_views_ : ndarray of shape (n_kept,)
        Each kept kernel's view.
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_}
    {objective_}
    duality_gap_ : float
        An upper bound on `(objective_ − optimum) / objective_`, where the optimum is over all the
        widths in the range.
    n_iter_ : int
        The number of rounds.
    {history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(200, 2)
    >>> model = ContinuousMKLClassifier((0.01, 100)).fit(X, np.hypot(*X.T) > 1)
    >>> round(model.gammas_[0]), model.duality_gap_ <= 1e-4
    (1, True)
    """

    gamma_range: Any = None
    _: KW_ONLY
    C: float = 1.0
    views: Any = None
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    verbose: int = 0

    bounds = optional.bounds
    kernel_contributions = optional.kernel_contributions
    gammas_ = Fitted(_gammas)

    def _recipe(self) -> Recipe:
        method = GaussianWidths(self.gamma_range, self.views)
        return Recipe(
            HingeLoss(self.C, self.multi_class, self.class_weight), method, method.default_kernels
        )


@fill_docstring(ContinuousMKLClassifier, REGRESSION)
@declares_arguments
class ContinuousMKLRegressor(Regressor):
    """Regression on the best mixture of the Gaussians in a range of widths.

    It is `MKLRegressor` or `MKLRidge` with the ℓ1 penalty over infinitely many kernels, for one
    target, by the method of Argyriou et al. (2006). Each round adds the widths that would help
    most, which it finds by a global search, until the duality gap over the whole range has closed.

    Parameters
    ----------
    {gamma_range, C, views, loss, epsilon, missing, tol, max_iter, max_time, memory_limit}
    {n_jobs, verbose}

    Attributes
    ----------
    {C_, epsilon_, gammas_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(100, 1)
    >>> y = np.sin(3 * X[:, 0])
    >>> ContinuousMKLRegressor((0.01, 100)).fit(X, y).score(X, y) > 0.9
    True
    """

    gamma_range: Any = None
    _: KW_ONLY
    C: float | None = None
    views: Any = None
    loss: str = "epsilon_insensitive"
    epsilon: float | None = None
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    verbose: int = 0

    C_ = optional.C_
    epsilon_ = optional.epsilon_
    bounds = optional.bounds
    kernel_contributions = optional.kernel_contributions
    gammas_ = Fitted(_gammas)

    def _recipe(self) -> Recipe:
        method = GaussianWidths(self.gamma_range, self.views)
        return Recipe(
            RegressionLoss(self.C, self.epsilon, self.loss), method, method.default_kernels
        )
