"""Gaussian-process models whose kernel is learned by marginal likelihood: no C, and no tuning."""

from functools import partial
from typing import Any

from sklearn.base import MultiOutputMixin

from mklearn.batches.dask_rows import by_rows, is_lazy
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.base import Classifier, Estimator, EstimatorT, Fitted, Regressor, model_of
from mklearn.estimators.docstrings import NEW_ROWS, SHARED
from mklearn.fitting.settings import Settings
from mklearn.gp.fit import fit_gaussian_process
from mklearn.gp.lazy import evaluate_lazily
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.problem import Options
from mklearn.inputs.codings import probabilities
from mklearn.model.fitted import FittedModel


def _apply_to_left_out_outputs(function: Any, model: GaussianProcessModel) -> Any:
    outputs = model.details.left_out
    return None if outputs is None else by_rows(function, outputs)


class BayesianEstimator(Estimator):
    """The arguments and attributes that the two Bayesian estimators share."""

    kernel_contributions = optional.kernel_contributions
    kernel_weights_ = Fitted(lambda model: model.details.weights)
    kernel_weight_errors_ = Fitted(lambda model: model.details.weight_errors)
    noise_variance_ = Fitted(lambda model: model.details.noise)
    noise_variance_error_ = Fitted(lambda model: model.details.noise_error)
    log_evidence_ = Fitted(lambda model: model.details.log_evidence)
    feature_relevances_ = Fitted(lambda model: model.relevances)
    loo_predictions_ = Fitted(lambda model: _apply_to_left_out_outputs(model.coding.predict, model))
    likelihood_ = Fitted(lambda model: model.details.likelihood)
    inference_ = Fitted(lambda model: "approximate" if model.details.approximation else "exact")
    covariate_names_, covariate_coef_ = optional.covariate_names_, optional.covariate_coef_
    stationarity_ = Fitted(lambda model: model.final("stationarity"))

    def __init__(
        self,
        kernels: Any = None,
        *,
        views: Any = None,
        covariates: Any = None,
        likelihood: str = "auto",
        per_target: bool = False,
        inference: str = "auto",
        normalize: str | None = "auto",
        missing: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        max_time: float | None = None,
        memory_limit: float | None = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.kernels = kernels
        self.views = views
        self.covariates = covariates
        self.likelihood = likelihood
        self.per_target = per_target
        self.inference = inference
        self.normalize = normalize
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.backend = backend
        self.verbose = verbose
        self.random_state = random_state

    def fit(self: EstimatorT, X: Any, y: Any, precision: Any = None) -> EstimatorT:
        """Learn the kernel, the noise and the predictor.

        Parameters
        ----------
        X : array, sparse matrix or dataframe of shape (n, n_features), or list of n objects
            The training rows. For precomputed kernels, an array of shape (n, n, D), or a list of D
            matrices. Under `backend="dask"`, X, y and `precision` can be Dask arrays or dataframes.
        y : array of shape (n,), or for regression also (n, n_targets)
            The class labels or real targets.
        precision : array of shape (n,), default=None
            Row i's noise has the variance `noise_variance_` / precision[i]. For a mean of
            replicates, it is their number. It is not a `sample_weight`: the same y twice would be
            evidence that there is no noise.

        Returns
        -------
        self
            The fitted estimator.
        """
        return super().fit(X, y, precision)

    def _fit(self, settings: Settings, X: Any, y: Any, weights: Any) -> FittedModel:
        return fit_gaussian_process(settings, options_of(self), X, y, weights)

    def _evaluate(self, method: Any, X: Any) -> Any:
        if not is_lazy(X):
            return super()._evaluate(method, X)
        model: Any = model_of(self)
        sizes = {
            GaussianProcessModel.with_deviations: [2],
            FittedModel.contributions: [len(model.function.weights)],
        }
        shape = (*sizes.get(method, []), len(model.function.intercept))
        return evaluate_lazily(partial(method, memory_limit=self.memory_limit), model, X, shape)


def options_of(estimator: BayesianEstimator) -> Options:
    """Return the arguments that only a Bayesian estimator has, checked."""
    return Options(
        are_classes=isinstance(estimator, Classifier),
        likelihood=estimator.likelihood,
        views=estimator.views,
        per_target=estimator.per_target,
        inference=estimator.inference,
    )


@fill_docstring(SHARED)
class BayesianMKLRegressor(MultiOutputMixin, Regressor, BayesianEstimator):
    """Gaussian-process regression that learns its kernel by marginal likelihood, or REML.

    The model is y = covariates · b + f_1(x) + … + f_D(x) + noise, where f_j has the covariance
    θ_j K_j. The variances θ and that of the noise maximise the restricted marginal likelihood, the
    evidence, so nothing is tuned by cross-validation. With given kernels that is the linear mixed
    model of quantitative genetics. With the default ones it also learns a lengthscale for each
    column (automatic relevance determination), under a prior, and is the estimator to start with.

    The problem is not convex: the fit reports that it has converged, and has no duality gap. Exact
    inference takes time in proportion to the cube of the rows. On many rows it gives way to an
    approximation whose time and memory are linear in them.

    Parameters
    ----------
    kernels : list of kernels or callables, "precomputed" or None, default=None
        From `mklearn.kernels`, or functions `k(X, Y)`. With "precomputed", X is a stack of shape
        (n, n, D) in `fit` and (n_new, n, D) afterwards; see `mklearn.kernels.stack_kernels`.
        Given kernels get plain REML, with no prior. None builds kernels from raw columns of any
        kind, and learns their lengthscales.
    views : dict or None, default=None
        For the default kernels: from each view's name to its columns. Other columns are used too.
    covariates : columns or None, default=None
        Fixed effects, which no prior shrinks: a slope for each column of numbers, and a level for
        each category but the first in sorted order. The default kernels leave these columns out.
    likelihood : {"auto", "gaussian"}, default="auto"
        The law of y given the latent function. Both names mean Gaussian noise.
    per_target : bool, default=False
        Give each target its own weights and noise. Otherwise several targets, each divided by its
        standard deviation, share them.
    inference : {"auto", "exact", "approximate"}, default="auto"
        "approximate" learns the kernel on samples, fits all the rows through inducing points
        (Nyström), and leaves the rest to local experts on neighbouring rows. "auto" chooses it
        beyond 10,000 rows (for c > 2 classes under the probit, 10,000 / c but at least 2,000), or
        if the exact fit would pass `memory_limit`; but not for given kernels of low rank,
        precomputed ones, or `per_target=True`.
    normalize : "auto", "mean_diagonal", "unit_trace", "variance", "cosine" or None, default="auto"
        Divide each kernel by its mean diagonal entry, its trace, or its mean diagonal entry minus
        its mean entry; or by sqrt(k(x, x) k(z, z)), which needs given kernels; or not at all.
        "auto" is "variance" if any kernel is `Standardized`, as the default ones are, or is linear
        or polynomial on columns far from centred. Otherwise it is "mean_diagonal".
    {missing}
    tol : float, default=1e-4
        Stop at this `stationarity_`. Stopping short of it gives a `ConvergenceWarning`.
    max_iter : int or None, default=None
        The most iterations. None is the search's own limit, from 200 to 500.
    max_time : float or None, default=None
        Seconds after which the fit stops with the best model so far. Standard errors and
        importances that there is no time for are NaN.
    memory_limit : int or None, default=None
        Bytes for the matrices, beside X and its copies. An approximate fit shrinks its parts to
        suit. An exact one that needs more is refused at once. None is three quarters of the
        available memory.
    {n_jobs}
    backend : "dask" or None, default=None
        Work on the cluster of the current `dask.distributed.Client`. An approximate fit spreads
        the rows, and takes Dask arrays and dataframes. An exact one spreads given kernels.
    {verbose}
    random_state : int, RandomState or None, default=None
        Draws the samples of an approximate fit, for which None acts as 0. It also draws the rows on
        which a width such as `Gaussian("median")` is measured, when there are over 2,000.

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (D,) or (n_targets, D)
        The variances θ of the normalised kernels, in the squared units of y. For given kernels one
        can be exactly 0. They have an axis of targets under `per_target=True`, and are otherwise
        the targets' mean.
    kernel_weight_errors_ : ndarray of the shape of `kernel_weights_`
        Their standard errors.
    noise_variance_ : float, or ndarray of shape (n_targets,)
        The variance of the noise: each target's under `per_target=True`, and otherwise their mean.
    noise_variance_error_ : float, or ndarray of the shape of `noise_variance_`
        Its standard error.
    log_evidence_ : float, or ndarray of the shape of `noise_variance_`
        The log of the restricted likelihood. Compare it only under the same rows and covariates.
        An approximate model has none.
    likelihood_ : {"gaussian", "probit"}
        The likelihood that was used.
    inference_ : {"exact", "approximate"}
        Which was used. The history and objective of an approximate model are those of its sample.
    {covariate_names_, covariate_coef_}
    covariate_errors_ : ndarray of the shape of `covariate_coef_`
        Their standard errors. `per_target=True` gives none.
    feature_relevances_ : ndarray of shape (n_features,)
        How much the function varies with each column, as shares that sum to 1: the variance of
        its change when the column takes its value from another row.
    loo_predictions_ : ndarray of the shape of y
        Each training row's prediction when it is left out.
    {kernel_scales_, kernel_names_, kernel_views_, view_importances_, view_missing_rows_}
    kernel_ : callable
        The learned kernel, `k(X, Y)`; under `per_target=True`, the targets' mean. After a
        precomputed fit, it maps a stack to one matrix.
    support_ : ndarray of shape (n_support,)
        The positions of the training rows that the model uses; in an approximate model, of its
        inducing points.
    {support_vectors_}
    dual_coef_ : ndarray of shape (n_targets, n_support)
        The support rows' coefficients in the posterior mean. An approximate model has none.
    intercept_ : ndarray of shape (n_targets,)
        The constant term of each target.
    objective_ : float
        The negative log evidence, plus the prior's penalty for the default kernels.
    stationarity_ : float
        The rise in log evidence that is still to be expected: from one more Newton step for given
        kernels, and for each row in each of the latest steps for the default ones.
    {n_iter_}
    history_ : list of dict
        After each iteration: "objective", "stationarity", "active_kernels" and "seconds".
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> random = np.random.RandomState(0)
    >>> X = random.randn(200, 3)
    >>> model = BayesianMKLRegressor().fit(X, np.sin(2 * X[:, 1]) + 0.1 * random.randn(200))
    >>> int(model.feature_relevances_.argmax())
    1
    >>> mean, spread = model.predict([[0.0, 0.8, 0.0]], return_std=True)
    >>> print(f"{mean[0]:.1f} ± {spread[0]:.1f}")
    1.0 ± 0.1
    """

    covariate_errors_ = optional.covariate_errors_

    @fill_docstring(NEW_ROWS)
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean for each row. A Dask array or dataframe gives Dask arrays.

        Parameters
        ----------
        {X}
        return_std : bool, default=False
            Whether to return the standard deviations too.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The predictions.
        std : ndarray of the same shape
            Only with `return_std`: the standard deviation of a new observation, noise included. If
            the noise is Gaussian and equal everywhere, 95% lie within 1.96 of those of the mean.
        """
        if not return_std:
            return super().predict(X)
        both = model_of(self).coding.shaped(self._evaluate(GaussianProcessModel.with_deviations, X))
        return both[:, 0].copy(), both[:, 1].copy()


@fill_docstring(SHARED, BayesianMKLRegressor)
class BayesianMKLClassifier(Classifier, BayesianEstimator):
    """A Gaussian-process classifier that learns its kernel by marginal likelihood.

    The likelihood is the probit: a row has a class if a latent function plus standard normal noise
    is positive. The posterior and the evidence come from expectation propagation. More than two
    classes get a latent function each, under one kernel. With given kernels it is a generalised
    linear mixed model, whose weights are variances on the liability scale.

    `predict` gives the class that `predict_proba` makes most probable. With two classes,
    `decision_function` is the log-odds. In `fit`, `precision` divides the latent noise's variance.

    Parameters
    ----------
    {kernels, views, covariates}
    likelihood : {"auto", "probit", "gaussian"}, default="auto"
        "gaussian" is least squares on targets of ±1. It needs one factorisation for all the
        classes, but ranks rare ones worse. "auto" is "probit" for up to 20 classes, and for up to
        100 if one has under a fifth of the mean class's rows.
    per_target : bool, default=False
        Give each class its own weights and noise. Otherwise the classes share them.
    {inference, normalize, missing, tol, max_iter, max_time, memory_limit, n_jobs, backend}
    {verbose, random_state}

    Attributes
    ----------
    {classes_}
    kernel_weights_ : ndarray of shape (D,) or (n_outputs, D)
        The variances of the normalised kernels, on the latent scale. For given kernels one can be
        exactly 0. They have an axis of outputs under `per_target=True`.
    kernel_weight_errors_ : ndarray of the shape of `kernel_weights_`
        Their standard errors. They rest on a Gaussian approximation, and so are only a guide.
    noise_variance_ : float, or ndarray of shape (n_outputs,)
        The variance of the latent noise, which the probit fixes at 1: each output's under
        `per_target=True`.
    noise_variance_error_ : float, or ndarray of the shape of `noise_variance_`
        Its standard error, which is only a guide too. Under the probit it is 0.
    {log_evidence_, likelihood_, inference_, covariate_names_}
    covariate_coef_ : ndarray of shape (n_terms,) or (n_outputs, n_terms)
        The coefficient of each of `covariate_names_`, in the units of `decision_function`. A
        redundant term has 0, and is named in a warning.
    {feature_relevances_}
    loo_predictions_ : ndarray of shape (n,)
        Each training row's predicted class when it is left out.
    loo_probabilities_ : ndarray of shape (n, n_classes)
        Each training row's probabilities when it is left out.
    {kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    dual_coef_ : ndarray of shape (n_outputs, n_support)
        The support rows' coefficients, in the units of `decision_function`. Two classes have one
        output, and more have one each. An approximate model has none.
    intercept_ : ndarray of shape (n_outputs,)
        The constant term of each output, in the units of `decision_function`.
    {objective_, stationarity_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BayesianMKLClassifier().fit(X, y)
    >>> bool((model.loo_predictions_ == y).mean() > 0.95)
    True
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    loo_probabilities_ = Fitted(
        lambda model: _apply_to_left_out_outputs(_probability_function(model), model)
    )

    @fill_docstring(NEW_ROWS)
    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return by_rows(
            _probability_function(model_of(self)), self._evaluate(FittedModel.outputs, X)
        )


def _probability_function(model: Any) -> Any:
    return partial(probabilities, link=model.link)
