"""The tuner for classification."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from mklearn.bounds.for_model import kernel_sum_bounds
from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Classifier
from mklearn.estimators.classifier import MKLClassifier
from mklearn.tuning.tuner import TUNING, Tuner


@fill_docstring(MKLClassifier, TUNING)
@declares_arguments
class MKLClassifierCV(Tuner, Classifier):
    """`MKLClassifier`, with C and the penalty chosen by cross-validation.

    Each fold measures the widths and the normalisation on its own training rows, builds its kernels
    once, and starts every fit from a neighbouring one. Print `comparison_` to see whether learning
    the kernel beat averaging it.

    Parameters
    ----------
    {kernels, Cs, penalties}
    cv : int, splitter, list of (train, validation) or None, default=None
        None is five shuffled, stratified folds, or fewer if there are few rows. The rest mean what
        they do in `GridSearchCV`, except that under None or a number, copies of one row share a
        fold. A fold may lack a class.
    scoring : str, callable or None, default=None
        One scikit-learn scorer. None is accuracy, or balanced accuracy if a class has under half of
        an equal share; but "neg_log_loss" under `loss="log_loss"` without a `class_weight`.
        "roc_auc" and its variants "_ovr", "_ovo", "_ovr_weighted" and "_ovo_weighted"
        use decision values, for any number of classes.
    {loss, covariates, multi_class, class_weight, normalize}
    {solver, missing, tol, max_iter, max_time, memory_limit, backend, n_jobs, verbose}
    {random_state}

    Attributes
    ----------
    {classes_}
    {C_, penalty_, best_params_, best_score_, best_index_, scoring_, beats_constant_}
    {best_estimator_, cv_results_, comparison_, kernel_frequencies_, fold_view_importances_}
    {n_splits_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_, covariate_names_, covariate_coef_, covariate_errors_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> X = np.random.RandomState(0).randn(100, 8)
    >>> y = np.abs(X[:, 1]) > 0.7
    >>> model = MKLClassifierCV(per_feature(Gaussian(), 8), Cs=4, penalties="l1").fit(X, y)
    >>> model.comparison_.gain > 0, float(model.kernel_frequencies_[1])
    (True, 1.0)
    """

    kernels: Any = None
    _: KW_ONLY
    Cs: Any = 10
    penalties: Any = None
    cv: Any = None
    scoring: Any = None
    loss: str = "hinge"
    covariates: Any = None
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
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
    predict_proba, predict_log_proba = optional.predict_proba, optional.predict_log_proba
    covariate_names_, covariate_coef_ = optional.covariate_names_, optional.covariate_coef_
    covariate_errors_ = optional.covariate_errors_
    _training_bounds = kernel_sum_bounds
    _estimator_class = MKLClassifier
