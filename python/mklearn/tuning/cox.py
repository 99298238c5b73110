"""The tuner for survival analysis."""

from dataclasses import KW_ONLY
from typing import Any

from mklearn.common.docstrings import fill_docstring
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import model_of
from mklearn.estimators.cox import MKLCox, SurvivalEstimator
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.survival import read_survival
from mklearn.penalties import L1, Uniform
from mklearn.tuning.tuner import TUNING, Tuner


@fill_docstring(MKLCox, TUNING)
@declares_arguments
class MKLCoxCV(Tuner, SurvivalEstimator):
    """`MKLCox`, with C and the penalty chosen by cross-validation.

    Each fold measures the widths and the normalisation on its own training rows, builds its kernels
    once, and starts every fit from a neighbouring one. Print `comparison_` to see whether learning
    the kernel beat averaging it.

    y is a record array, as scikit-survival has it, or a dataframe with the columns "event" and
    "time". `predict` gives the log hazard ratio, which is higher for an earlier event.

    Parameters
    ----------
    {kernels}
    Cs : int or list of float, default=6
        The values of C, or how many. A number spreads them from 0.03 to 30 in equal ratios, and
        divides them by the size of each penalty's combined kernel. The search then extends that
        range if an end is best, and from 250 rows skips the fits that cannot win. A list is tried
        whole.
    penalties : list of penalties or None, default=None
        The penalties to try: "l1", "l2", "uniform", or objects from `mklearn.penalties`. None is
        `L1()` and `Uniform()`, the plain average.
    cv : int, splitter, list of (train, validation) or None, default=None
        None is five shuffled folds, or fewer if there are few rows. Under None or a number, folds
        are stratified by the event, and copies of one row share a fold. A splitter gets the events
        as its y.
    scoring : "partial_likelihood", "concordance", callable or None, default=None
        None chooses by the first: how far the validation rows' log partial likelihood is above that
        of equal risks, for each event. Unlike Harrell's C, which is the second, it also judges the
        size of the risks, and so the survival curves. With None, `score` is still Harrell's C.
    {covariates, strata, ties, normalize}
    {solver, missing, tol, max_iter, max_time, memory_limit, backend, n_jobs, verbose}
    {random_state}

    Attributes
    ----------
    {C_, penalty_, best_params_, best_score_, best_index_, scoring_, beats_constant_}
    {best_estimator_, cv_results_, comparison_, kernel_frequencies_, fold_view_importances_}
    {n_splits_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_, covariate_names_, covariate_coef_, covariate_errors_, unique_times_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> random = np.random.RandomState(0)
    >>> X = random.randn(150, 3)
    >>> times = random.exponential(np.exp(-2 * np.abs(X[:, 1])))
    >>> y = np.rec.fromarrays([times < 1, np.minimum(times, 1)], names="event,time")
    >>> model = MKLCoxCV(per_feature(Gaussian(), 3)).fit(X, y)
    >>> max(model.view_importances_, key=model.view_importances_.get)
    'x1'
    """

    kernels: Any = None
    _: KW_ONLY
    Cs: Any = 6
    penalties: Any = None
    cv: Any = None
    scoring: Any = None
    covariates: Any = None
    strata: Any = None
    ties: str = "efron"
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

    _estimator_class = MKLCox
    _log_cost_range = (-1.5, 1.5)  # A likelihood overfits at a far lower C than a margin does.
    _default_penalties = (L1(), Uniform())

    def _scored_targets(self, X: Any, y: Any, sample_weight: Any) -> Any:
        require_same_rows(model_of(self).schema.row_labels(X), y=y, sample_weight=sample_weight)
        return read_survival(y, len(y))
