"""Kernel ridge regression with a learned kernel."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import MultiOutputMixin

from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_choice, check_flag
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Regressor,
    penalized,
)
from mklearn.estimators.docstrings import SHARED
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import RidgeLoss
from mklearn.kernels.standardized import has_standardized


@fill_docstring(SHARED)
@declares_arguments
class MKLRidge(MultiOutputMixin, Regressor):
    """Kernel ridge regression that learns how much each kernel counts.

    It minimises, over functions f_j of the D normalised kernels and an intercept b::

        Ω(‖f_1‖, …, ‖f_D‖)² / 2 + Σ_i w_i (y_i − (f_1 + … + f_D + b)(x_i))² / (2 alpha),

    where Ω is the penalty and w_i the row's sample weight. Several targets add their losses and
    share one kernel. With `Lp(2)` or `PriorBall` this is the ℓ2 kernel learning of Cortes et al.
    (2009).

    Every iteration solves an n × n system, and every row is a support row. Beyond a few thousand
    rows, `MKLRegressor` is faster unless the kernels have low rank.

    Parameters
    ----------
    {kernels}
    alpha : float, default=1.0
        The ridge, above 0. Smaller values fit the training rows more closely. It does not depend on
        the scale of y.
    {covariates, penalty, normalize}
    standardize_targets : bool or "auto", default="auto"
        Divide each of several targets by its spread, or the widest would choose the kernel. Then
        `objective_` is of those quotients; predictions keep their units. "auto" is True for the
        default kernels, and for any list that has a `Standardized` one.
    {solver, missing, tol, max_iter, max_time, memory_limit, n_jobs, backend, warm_start}
    {verbose, random_state}

    Attributes
    ----------
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    dual_coef_ : ndarray of shape (n_targets, n_support)
        The support rows' coefficients, for each target.
    intercept_ : ndarray of shape (n_targets,)
        The constant term of each target.
    {covariate_names_, covariate_coef_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> X = np.random.RandomState(0).randn(200, 3)
    >>> Y = np.column_stack([np.sin(X[:, 1]), np.cos(X[:, 1])])
    >>> model = MKLRidge(per_feature(Gaussian(), 3)).fit(X, Y)
    >>> int(model.kernel_weights_.argmax()), model.predict(X).shape
    (1, (200, 2))
    """

    kernels: Any = None
    _: KW_ONLY
    alpha: float = 1.0
    covariates: Any = None
    penalty: Any = "l1"
    normalize: str | None = "auto"
    standardize_targets: bool | str = "auto"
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

    kernel_contributions = optional.kernel_contributions
    covariate_names_, covariate_coef_ = optional.covariate_names_, optional.covariate_coef_

    def _recipe(self) -> Recipe:
        standardizes: Any = self.standardize_targets
        if isinstance(standardizes, str):
            check_choice("standardize_targets", standardizes, ("auto",))
            standardizes = self.kernels is None or has_standardized(self.kernels)
        check_flag("standardize_targets", standardizes)
        return Recipe(RidgeLoss(self.alpha, standardizes), penalized(self))
