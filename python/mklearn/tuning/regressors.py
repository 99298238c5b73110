"""The tuners for regression."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import MultiOutputMixin

from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Regressor
from mklearn.estimators.regressor import MKLRegressor
from mklearn.estimators.ridge import MKLRidge
from mklearn.tuning.tuner import TUNING, Tuner


@fill_docstring(MKLRegressor, TUNING)
@declares_arguments
class MKLRegressorCV(Tuner, Regressor):
    """`MKLRegressor`, with C and the penalty chosen by cross-validation.

    Each fold measures the widths and the normalisation on its own training rows, builds its kernels
    once, and starts every fit from a neighbouring one. Print `comparison_` to see whether learning
    the kernel beat averaging it.

    Parameters
    ----------
    {kernels}
    Cs : int or list of float, default=10
        The values of C, or how many. A number spreads them from 0.03 to 1000 times the spread of y
        in equal ratios, and divides them by the size of each penalty's combined kernel. The search
        then extends that range if an end is best, and from 250 rows skips the fits that cannot win.
        A list is tried whole.
    {penalties, cv, scoring}
    epsilon : float or None, default=None
        Errors up to this size cost nothing. At least 0. None is a tenth of the spread of y, a
        robust standard deviation, on each fit's own training rows.
    {normalize}
    {solver, missing, tol, max_iter, max_time, memory_limit, backend, n_jobs, verbose}
    {random_state}

    Attributes
    ----------
    {C_, penalty_, best_params_, best_score_, best_index_, scoring_, beats_constant_}
    {best_estimator_, cv_results_, comparison_, kernel_frequencies_, fold_view_importances_}
    {n_splits_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_, epsilon_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> X = np.random.RandomState(0).randn(80, 3)
    >>> model = MKLRegressorCV(per_feature(Gaussian(), 3), Cs=4).fit(X, 1e6 * np.sin(X[:, 1]))
    >>> model.best_score_ > 0.95
    True
    """

    kernels: Any = None
    _: KW_ONLY
    Cs: Any = 10
    penalties: Any = None
    cv: Any = None
    scoring: Any = None
    epsilon: float | None = None
    normalize: str | None = "auto"
    solver: str = "auto"
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    backend: str | None = None
    n_jobs: int | None = None
    verbose: int | None = None
    random_state: Any = None

    bounds = optional.bounds
    epsilon_ = optional.epsilon_
    _estimator_class = MKLRegressor
    _has_units_of_y = True


@fill_docstring(MKLRidge, TUNING)
@declares_arguments
class MKLRidgeCV(MultiOutputMixin, Tuner, Regressor):
    """`MKLRidge`, with alpha and the penalty chosen by cross-validation.

    Each fold measures the widths and the normalisation on its own training rows, builds its kernels
    once, and starts every fit from a neighbouring one. Print `comparison_` to see whether learning
    the kernel beat averaging it.

    Parameters
    ----------
    {kernels}
    alphas : int or list of float, default=10
        The values of alpha, or how many. A number spreads them from 30 down to 0.001 in equal
        ratios, and multiplies them by the size of each penalty's combined kernel. The search then
        extends that range if an end is best, and from 250 rows skips the fits that cannot win. A
        list is tried whole.
    {penalties, cv, scoring, covariates, normalize, standardize_targets}
    {solver, missing, tol, max_iter, max_time, memory_limit, backend, n_jobs, verbose}
    {random_state}

    Attributes
    ----------
    alpha_ : float
        The chosen alpha.
    {penalty_, best_params_, best_score_, best_index_, scoring_, beats_constant_}
    {best_estimator_, cv_results_, comparison_, kernel_frequencies_, fold_view_importances_}
    {n_splits_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_, covariate_names_, covariate_coef_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> X = np.random.RandomState(0).randn(80, 3)
    >>> model = MKLRidgeCV(per_feature(Gaussian(), 3), alphas=4).fit(X, 1e6 * np.sin(X[:, 1]))
    >>> model.best_score_ > 0.95
    True
    """

    kernels: Any = None
    _: KW_ONLY
    alphas: Any = 10
    penalties: Any = None
    cv: Any = None
    scoring: Any = None
    covariates: Any = None
    normalize: str | None = "auto"
    standardize_targets: bool | str = "auto"
    solver: str = "auto"
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    backend: str | None = None
    n_jobs: int | None = None
    verbose: int | None = None
    random_state: Any = None

    covariate_names_, covariate_coef_ = optional.covariate_names_, optional.covariate_coef_
    _estimator_class = MKLRidge
    _tuned, _exponent = "alpha", -1
