"""Classification with a learned kernel."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from mklearn.bounds.for_model import kernel_sum_bounds
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_choice
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Classifier,
    penalized,
)
from mklearn.estimators.docstrings import SHARED
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import HingeLoss
from mklearn.fitting.smooth_losses import LogLoss
from mklearn.inputs.covariates import names_any


@fill_docstring(SHARED)
@declares_arguments
class MKLClassifier(Classifier):
    """A support vector classifier, or logistic regression, that learns how much each kernel counts.

    It minimises, over functions f_j of the D normalised kernels and an intercept b::

        Ω(‖f_1‖, …, ‖f_D‖)² / 2 + Σ_i C_i max(0, 1 − y_i (f_1 + … + f_D + b)(x_i)),

    where Ω is the penalty and C_i is C times the row's sample weight and class weight. With more
    than two classes, each has its own functions and intercept, and all share one kernel.
    `loss="log_loss"` has the negative log-likelihood in place of the hinge.

    Parameters
    ----------
    {kernels, C}
    loss : "hinge" or "log_loss", default="hinge"
        "log_loss" is multinomial beyond two classes, and so does not take "crammer_singer". Only it
        has `predict_proba` and takes `covariates`. With one `Linear` kernel and `normalize=None`
        it is `LogisticRegression`.
    {covariates, penalty, normalize, multi_class, class_weight}
    {solver, missing, tol, max_iter, max_time, memory_limit, n_jobs, backend, warm_start}
    {verbose, random_state}

    Attributes
    ----------
    {classes_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_, covariate_names_, covariate_coef_, covariate_errors_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> X = np.random.RandomState(0).randn(200, 3)
    >>> y = np.abs(X[:, 1]) > 0.7
    >>> model = MKLClassifier(per_feature(Gaussian(), 3)).fit(X, y)
    >>> max(model.view_importances_, key=model.view_importances_.get)
    'x1'
    >>> model.duality_gap_ <= 1e-4
    True
    """

    kernels: Any = None
    _: KW_ONLY
    C: float = 1.0
    loss: str = "hinge"
    covariates: Any = None
    penalty: Any = "l1"
    normalize: str | None = "auto"
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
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

    bounds = optional.bounds
    kernel_contributions = optional.kernel_contributions
    predict_proba, predict_log_proba = optional.predict_proba, optional.predict_log_proba
    covariate_names_, covariate_coef_ = optional.covariate_names_, optional.covariate_coef_
    covariate_errors_ = optional.covariate_errors_
    _training_bounds = kernel_sum_bounds

    def _recipe(self) -> Recipe:
        check_choice("loss", self.loss, ("hinge", "log_loss"))
        if self.loss == "log_loss":
            advice = 'The log-loss is always multinomial, so leave multi_class="ovr".'
            if self.multi_class != "ovr":
                raise ValueError(f'multi_class={self.multi_class!r} needs loss="hinge". {advice}')
            return Recipe(LogLoss(self.C, self.class_weight), penalized(self))
        if names_any(self.covariates):
            raise ValueError('covariates need a smooth loss. Set loss="log_loss".')
        return Recipe(HingeLoss(self.C, self.multi_class, self.class_weight), penalized(self))
