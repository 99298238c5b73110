"""Survival analysis with a learned kernel."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from mklearn.common.arrays import Floats, Indices
from mklearn.common.docstrings import fill_docstring
from mklearn.common.memory import require_memory
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Estimator, Fitted, model_of, penalized, predict
from mklearn.estimators.docstrings import NEW_ROWS, SHARED
from mklearn.fitting.fit import Recipe
from mklearn.fitting.smooth_losses import CoxLoss
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.duplicates import number_distinct
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.survival import read_survival
from mklearn.inputs.targets import read_sample_weight
from mklearn.model.survival import StepFunction, concordance


class SurvivalEstimator(Estimator):
    """An estimator whose output is a log hazard ratio."""

    covariate_names_, covariate_coef_ = optional.covariate_names_, optional.covariate_coef_
    covariate_errors_ = optional.covariate_errors_
    unique_times_ = Fitted(lambda model: model.details.times)
    predict = predict

    @fill_docstring(NEW_ROWS)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance index, C.

        Parameters
        ----------
        {X}
        y : records or dataframe of shape (n_rows,)
            Each row's event and time.
        {sample_weight}

        Returns
        -------
        float
            The share of the comparable pairs of rows whose order of risks is right. 0.5 is chance.
            With `strata`, only rows of one stratum are compared.
        """
        require_same_rows(model_of(self).schema.row_labels(X), y=y, sample_weight=sample_weight)
        count = len(risks := self.predict(X))
        weights = read_sample_weight(sample_weight, count)
        return concordance(read_survival(y, count), risks, weights, number_strata(self, X))

    @fill_docstring(NEW_ROWS)
    def predict_survival_function(self, X: Any, return_array: bool = False) -> NDArray[Any]:
        """Return each row's probability of having no event up to each time.

        The baseline hazard is Breslow's estimate, with the fit's rule for ties. Each stratum has
        its own, which stays level after that stratum's last event.

        Parameters
        ----------
        {X}
        return_array : bool, default=False
            Whether to return the values at `unique_times_`, and not functions of time.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_times)
            A `StepFunction` for each row, or with `return_array` its values.
        """
        return self._curves(np.exp(-self._cumulative_hazards(X)), 1.0, return_array)

    @fill_docstring(NEW_ROWS)
    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False
    ) -> NDArray[Any]:
        """Return each row's cumulative hazard: minus the logarithm of its survival function.

        Parameters
        ----------
        {X}
        return_array : bool, default=False
            Whether to return the values at `unique_times_`, and not functions of time.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_times)
            A `StepFunction` for each row, or with `return_array` its values.
        """
        return self._curves(self._cumulative_hazards(X), 0.0, return_array)

    def _cumulative_hazards(self, X: Any) -> Floats:
        risks, model, strata = self.predict(X), self._model, None
        if model.details.keys is not None:
            strata = model.covariates.coding.strata_of(model.read(X), model.schema.header)
        remedy = "Ask for fewer rows at a time."
        require_memory(32.0 * len(risks) * len(self.unique_times_), "The table of curves", remedy)
        with np.errstate(over="ignore"):
            return np.exp(risks[:, None] + model.details.at_all_times(strata))

    def _curves(self, values: Floats, first: float, return_array: bool) -> NDArray[Any]:
        times = self.unique_times_.copy()
        return values if return_array else as_objects(StepFunction(times, v, first) for v in values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def number_strata(estimator: Estimator, X: Any) -> Indices | None:
    """Return a number for the stratum of each row of X, known or new; None without strata."""
    model: Any = model_of(estimator)
    if not (coding := model.covariate_terms.coding).stratifiers:
        return None
    return number_distinct(coding.stratum_keys(model.read(X), model.schema.header))


@fill_docstring(SHARED)
@declares_arguments
class MKLCox(SurvivalEstimator):
    """Cox's proportional hazards model that learns how much each kernel counts.

    It minimises, over functions f_j of the D normalised kernels and the covariates' effects b::

        Ω(‖f_1‖, …, ‖f_D‖)² / 2 + C Σ_events (log Σ_{k at risk} exp f(x_k) − f(x_i)),

    where f = f_1 + … + f_D + covariates · b, and Ω is the penalty. A row is at risk up to and at
    its own time, within its stratum. With `kernels=[]` it is R's `coxph` on the covariates. With
    one `Linear` kernel and `normalize=None` it is scikit-survival's `CoxPHSurvivalAnalysis(alpha=1
    / C, ties="efron")`.

    y is a record array, as scikit-survival has it, or a dataframe with the columns "event" and
    "time". An event is True or 1, and censoring False or 0. Times are 0 or more. The event may have
    another name that can only mean it, such as "death", but not "status". `predict` gives f, the
    log hazard ratio against the mean training row, which is higher for an earlier event.
    `summary()` has a table of the covariates' hazard ratios, with intervals.

    Parameters
    ----------
    {kernels, C, covariates}
    strata : columns or None, default=None
        Each combination of their values gets a baseline hazard of its own, and rows are compared
        only within it. Use it for a centre, or a factor whose hazards are not proportional. Each
        stratum needs an event. Kernels without `columns` leave these columns out.
    ties : {"efron", "breslow"}, default="efron"
        The rule for events at one time. Efron's lets them leave the risk set little by little.
        Breslow's keeps them all in it, which shrinks the effects if ties are many. Under both, a
        row of weight 2 counts as two rows.
    {penalty, normalize}
    {solver, missing, tol, max_iter, max_time, memory_limit, n_jobs, backend, warm_start}
    {verbose, random_state}

    Attributes
    ----------
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    view_importances_ : dict
        Each view's share of the covariance of f with the martingale residuals on rows left out,
        less what chance could earn. They sum to 1, or are all 0 if the model has learned nothing.
    {view_missing_rows_, kernel_, support_, support_vectors_}
    dual_coef_ : ndarray of shape (1, n_support)
        The support rows' signed coefficients.
    intercept_ : ndarray of shape (1,)
        The constant that makes the training rows' mean prediction 0.
    {covariate_names_}
    covariate_coef_ : ndarray of shape (n_terms,)
        The log hazard ratio of each of `covariate_names_`. A redundant term has 0, and is named in
        a warning.
    covariate_errors_ : ndarray of shape (n_terms,)
        Their standard errors. They allow for the kernels' function, as if it were a random effect
        with the learned kernel times C as its covariance. So choose C well, as `MKLCoxCV` does.
    unique_times_ : ndarray of shape (n_times,)
        The distinct times of the training rows.
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian, per_feature
    >>> random = np.random.RandomState(0)
    >>> X = random.randn(200, 3)
    >>> times = random.exponential(np.exp(-2 * np.abs(X[:, 1])))
    >>> y = np.rec.fromarrays([times < 1, np.minimum(times, 1)], names="event,time")
    >>> model = MKLCox(per_feature(Gaussian(), 3)).fit(X, y)
    >>> int(model.kernel_weights_.argmax()), model.score(X, y) > 0.7
    (1, True)
    >>> calm, extreme = model.predict_survival_function([[0, 0, 0], [0, 1.5, 0]])
    >>> bool(calm(0.2) > 0.6 > 0.2 > extreme(0.2))
    True
    """

    kernels: Any = None
    _: KW_ONLY
    C: float = 1.0
    covariates: Any = None
    strata: Any = None
    ties: str = "efron"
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

    kernel_contributions = optional.kernel_contributions

    def _recipe(self) -> Recipe:
        return Recipe(CoxLoss(self.C, self.ties), penalized(self))
