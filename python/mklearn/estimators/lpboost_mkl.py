"""LPBoost with kernels as the weak learners."""

from dataclasses import KW_ONLY
from typing import Any

from mklearn.bounds.for_model import kernel_sum_bounds
from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Classifier, Fitted
from mklearn.estimators.docstrings import SHARED
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import SoftMarginLoss
from mklearn.fitting.methods.boosting import KernelBoosting


@fill_docstring(SHARED)
@declares_arguments
class LPBoostMKLClassifier(Classifier):
    """LPBoost over kernels, after Hussain and Shawe-Taylor (2010).

    Over ρ and functions f_j of the D normalised kernels with ‖f_1‖ + … + ‖f_D‖ <= 1, it maximises::

        ρ − Σ_i max(0, ρ − y_i (f_1 + … + f_D)(x_i)) / (ν m)

    on m rows, with no intercept. With sample weights, m is their sum. With more than two classes,
    each has an output against the rest. They share ρ and the kernels, the sum runs over all
    outputs, and it is divided by 2 ν m.

    Parameters
    ----------
    {kernels}
    nu : float or None, default=None
        At most this share of the rows falls short of the margin. Above 0, and at most 1. If it is
        so small that the optimum is 0, the fit warns and returns the zero function. None is 0.2,
        and weights each rare class up to 0.6 of an equal share, so that it is not written off.
    {normalize}
    solver : "auto" or "column_generation", default="auto"
        "auto" takes Newton steps on an equivalent problem. "column_generation" is the published
        algorithm, and is far slower.
    stabilize : bool, default=True
        For column generation: search near the best row weights so far, and add up to five kernels'
        learners in a round. False adds one, at the linear programme's own weights, as published.
    {missing, tol}
    max_iter : int or None, default=None
        The most iterations. None is 500 for "auto", and 2,000 rounds of column generation.
    {max_time, memory_limit, n_jobs, backend, verbose, random_state}

    Attributes
    ----------
    {classes_}
    kernel_weights_ : ndarray of shape (D,)
        The norms ‖f_j‖. They sum to 1, and those of unused kernels are exactly 0.
    {kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    kernel_coef_ : ndarray of shape (n_kept, n_outputs, n_support)
        For each kernel that has weight, in order, the coefficients of f_j / ‖f_j‖. So f_j is
        `kernel_weights_[j] * kernel_scales_[j] * K_j(X, support_vectors_) @ kernel_coef_[k].T`.
    intercept_ : ndarray of shape (n_outputs,)
        Zeros, since the model has no constant term.
    margin_ : float
        The best margin ρ for this model.
    objective_ : float
        The value, for this model, of the objective that the fit maximises. It can be negative if
        the fit stopped early.
    duality_gap_ : float
        An upper bound on `(optimum − objective_) / |objective_|`. It is 1 if the optimum is 0, and
        NaN if a kernel is indefinite.
    C_ : float
        The equivalent cost, `1 / (ν m objective_)`. At the optimum, f / ρ minimises
        `Σ‖f_j‖ + C_ Σ max(0, 1 − y_i f(x_i))`. With the sum of norms squared and halved, as in
        `MKLClassifier`, the cost is `C_ / margin_`.
    {n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> X = np.random.RandomState(0).randn(200, 3)
    >>> y = np.abs(X[:, 1]) > 0.7
    >>> model = LPBoostMKLClassifier(per_feature(Gaussian(), 3)).fit(X, y)
    >>> int(model.kernel_weights_.argmax()), model.duality_gap_ <= 1e-4
    (1, True)
    """

    kernels: Any = None
    _: KW_ONLY
    nu: float | None = None
    normalize: str | None = "auto"
    solver: str = "auto"
    stabilize: bool = True
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    backend: str | None = None
    verbose: int = 0
    random_state: Any = None

    bounds = optional.bounds
    kernel_contributions = optional.kernel_contributions
    _training_bounds = kernel_sum_bounds
    kernel_coef_ = Fitted(lambda model: model.function.separate_coef)
    margin_ = Fitted(lambda model: model.details.margin)
    C_ = Fitted(lambda model: model.details.cost)

    def _recipe(self) -> Recipe:
        return Recipe(SoftMarginLoss(self.nu), KernelBoosting(self.solver, self.stabilize))
