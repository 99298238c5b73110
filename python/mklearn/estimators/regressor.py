"""Support vector regression with a learned kernel."""

from dataclasses import KW_ONLY
from typing import Any

from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Regressor,
    penalized,
)
from mklearn.estimators.docstrings import REGRESSION, SHARED
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import RegressionLoss


@fill_docstring(SHARED, REGRESSION)
@declares_arguments
class MKLRegressor(Regressor):
    """Support vector regression that learns how much each kernel counts.

    It minimises, over functions f_j of the D normalised kernels and an intercept b::

        Ω(‖f_1‖, …, ‖f_D‖)² / 2 + Σ_i C_i max(0, |y_i − (f_1 + … + f_D + b)(x_i)| − ε),

    where Ω is the penalty and C_i is C times the row's sample weight. As in scikit-learn's `SVR`,
    C and ε are in the units of y. By default they follow its spread, a robust standard deviation,
    so that its units and origin do not matter.

    Parameters
    ----------
    {kernels}
    C : float or None, default=None
        The cost of the loss. Larger values fit the training rows more closely. None is the spread
        of y, a robust standard deviation.
    epsilon : float or None, default=None
        Errors up to this size cost nothing. At least 0. None is a tenth of the spread of y.
    {penalty, normalize}
    {solver, missing, tol, max_iter, max_time, memory_limit, n_jobs, backend, warm_start}
    {verbose, random_state}

    Attributes
    ----------
    {C_, epsilon_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> X = np.random.RandomState(0).randn(200, 3)
    >>> model = MKLRegressor(per_feature(Gaussian(), 3)).fit(X, np.sin(2 * X[:, 1]))
    >>> int(model.kernel_weights_.argmax()), model.duality_gap_ <= 1e-4
    (1, True)
    """

    kernels: Any = None
    _: KW_ONLY
    C: float | None = None
    epsilon: float | None = None
    penalty: Any = "l1"
    normalize: str | None = "auto"
    solver: str = "auto"
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    backend: str | None = None
    warm_start: bool = False
    verbose: int = 0
    random_state: Any = None

    C_ = optional.C_
    epsilon_ = optional.epsilon_
    bounds = optional.bounds
    kernel_contributions = optional.kernel_contributions

    def _recipe(self) -> Recipe:
        return Recipe(RegressionLoss(self.C, self.epsilon), penalized(self))
