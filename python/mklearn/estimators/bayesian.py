"""Gaussian-process models whose kernel is learned by marginal likelihood: no C, and no tuning."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.special import entr
from sklearn.base import MultiOutputMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from mklearn.batches.dask_rows import by_rows, is_lazy
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_flag
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Classifier,
    Estimator,
    Fitted,
    Regressor,
    model_of,
    predict,
    settings_of,
)
from mklearn.estimators.docstrings import NEW_ROWS, SHARED
from mklearn.fitting.settings import Settings
from mklearn.gp.fit import fit_gaussian_process
from mklearn.gp.lazy import evaluate_lazily
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.predictive import probabilities_of
from mklearn.gp.response import Options, Piece
from mklearn.inputs.codings import ClassCoding, in_order
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.targets import read_finite, read_sample_weight, read_with_gaps
from mklearn.model.details import TargetCovariances
from mklearn.model.fitted import FittedModel
from mklearn.model.linear import linear_coef

BayesianT = TypeVar("BayesianT", bound="BayesianEstimator")


def _apply_to_left_out_outputs(function: Any, model: GaussianProcessModel) -> Any:
    outputs = model.details.left_out
    return None if outputs is None else by_rows(function, outputs)


def _of_covariances(read: Callable[[Any, TargetCovariances], Floats]) -> Fitted:
    """Return an attribute that only a model of correlated targets has."""
    return Fitted(lambda model: (own := model.details.covariances) and read(model, own))


@declares_arguments
class BayesianEstimator(Estimator):
    """The arguments and attributes that the two Bayesian estimators share."""

    kernels: Any = None
    _: KW_ONLY
    views: Any = None
    covariates: Any = None
    likelihood: str = "auto"
    per_target: bool = False
    inference: str = "auto"
    normalize: str | None = "auto"
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    backend: str | None = None
    verbose: int = 0
    random_state: Any = None

    # As scikit-learn's group splitters do, it asks for the groups unless told otherwise.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    kernel_contributions = optional.kernel_contributions
    kernel_weights_ = Fitted(lambda model: model.details.weights)
    kernel_weight_errors_ = Fitted(lambda model: model.details.weight_errors)
    variance_shares_ = Fitted(lambda model: model.details.variance_shares)
    variance_share_errors_ = Fitted(lambda model: model.details.variance_share_errors)
    intercept_error_ = Fitted(lambda model: model.details.intercept_errors)
    coef_ = Fitted(
        lambda model: (
            optional.by_output(model, linear_coef(model.function))
            if model.details.has_slopes
            else None
        )
    )
    covariate_errors_ = optional.covariate_errors_
    noise_variance_ = Fitted(lambda model: model.details.noise)
    noise_variance_error_ = Fitted(lambda model: model.details.noise_error)
    group_variance_ = Fitted(lambda model: model.details.between)
    group_variance_error_ = Fitted(lambda model: model.details.between_error)
    loo_score_ = Fitted(lambda model: model.details.score)
    log_evidence_ = Fitted(lambda model: model.details.log_evidence)
    feature_relevances_ = Fitted(lambda model: model.relevances)
    loo_predictions_ = Fitted(lambda model: _apply_to_left_out_outputs(model.coding.predict, model))
    likelihood_ = Fitted(lambda model: model.details.likelihood)
    inference_ = Fitted(lambda model: model.details.inference)
    covariate_names_, covariate_coef_ = optional.covariate_names_, optional.covariate_coef_
    stationarity_ = Fitted(lambda model: model.final("stationarity"))

    def fit(
        self: BayesianT, X: Any, y: Any, precision: Any = None, groups: Any = None
    ) -> BayesianT:
        """Learn the kernel, the noise and the predictor.

        Parameters
        ----------
        X : array, sparse matrix or dataframe of shape (n, n_features), or list of n objects
            The training rows. For precomputed kernels, an array of shape (n, n, D), or a list of D
            matrices. Under `backend="dask"`, all four arguments can be Dask collections.
        y : array of shape (n,) or (n, n_targets)
            The class labels, real targets or counts. A classifier takes several columns of 0 and 1
            as multilabel targets.
        precision : array of shape (n,), default=None
            Row i's noise has the variance `noise_variance_` / precision[i]. For a mean of
            replicates, it is their number. It is not a `sample_weight`: the same y twice would be
            evidence that there is no noise. For counts it is the exposure, which multiplies their
            mean; predictions are for an exposure of 1.
        groups : array of shape (n,), default=None
            Each row's subject, if there are repeated measures. The rows of a group share a random
            effect, and are left out together for every score. Predictions are for a new group; to
            predict known ones, make the subject a column of X instead.

        Returns
        -------
        self
            The fitted estimator.
        """
        given = Piece(0, X, y, precision, groups)
        model = fit_gaussian_process(settings_of(self), options_of(self), given)
        self._model = model.with_target_labels(y)
        return self

    def _fit(self, settings: Settings, X: Any, y: Any, weights: Any) -> FittedModel:
        return fit_gaussian_process(settings, options_of(self), Piece(0, X, y, weights, None))

    def _evaluate(self, method: Any, X: Any, *sizes: int) -> Any:
        """`sizes` are those of the result's axes between the rows and the outputs."""
        if not is_lazy(X):
            return super()._evaluate(method, X)
        model: Any = model_of(self)
        shape = (*sizes, len(model.function.intercept))
        if method is FittedModel.contributions:
            shape = (len(model.function.weights), *shape)
        elif isinstance(model.coding, ClassCoding):  # Ordered classes have one function.
            shape = (model.coding.n_outputs,)
        return evaluate_lazily(partial(method, memory_limit=self.memory_limit), model, X, shape)


def options_of(estimator: BayesianEstimator) -> Options:
    """Return the arguments that only a Bayesian estimator has, checked."""
    return Options(
        are_classes=isinstance(estimator, Classifier),
        likelihood=estimator.likelihood,
        views=estimator.views,
        per_target=estimator.per_target,
        inference=estimator.inference,
        correlated_targets=vars(estimator).get("correlated_targets", False),
    )


@fill_docstring(SHARED)
@declares_arguments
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
        kind, and learns their lengthscales. `[]` is the model of the covariates and groups alone.
    views : dict or None, default=None
        For the default kernels: from each view's name to its columns. Other columns are used too.
    covariates : columns or None, default=None
        Fixed effects, which no prior shrinks: a slope for each column of numbers, and a level for
        each category but the first in sorted order. The default kernels leave these columns out.
    likelihood : {"auto", "gaussian", "poisson", "negative_binomial"}, default="auto"
        The law of y given the latent function. "gaussian" is one Gaussian noise, and every row
        counts. "auto" sets gross errors in y aside, and keeps a y that is never negative above 0.
        With the default kernels it also warps a skewed y, and lets the noise vary with the row,
        where rows left out show a gain. The other two are for counts, whose log mean is the
        function; "negative_binomial" allows overdispersion.
    per_target : bool, default=False
        Give each target its own weights and noise. Otherwise several targets, each divided by its
        standard deviation, share them.
    inference : {"auto", "exact", "approximate"}, default="auto"
        "approximate" learns the kernel on samples, fits all the rows through inducing points
        (Nyström), and leaves the rest to local experts on neighbouring rows. "auto" chooses it
        beyond 3,500 rows for the default kernels on up to 64 plain columns, and else beyond 10,000
        (for c > 2 classes under the probit, 10,000 / c but at least 2,000), or if the exact fit
        would pass `memory_limit`; but not for given kernels of low rank, precomputed ones, or
        `per_target=True`. A plain `Linear` kernel on 256 columns or more has no neighbourhoods, so
        it is exact while its matrix fits, and beyond that iterative, by conjugate gradients.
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
    correlated_targets : bool, default=False
        Learn a covariance among the targets for each given kernel and for the noise: the
        multi-trait mixed model. y may then have missing cells, and each target borrows from the
        others. It is exact, and takes no `groups`.

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (D,) or (n_targets, D)
        The variances θ of the normalised kernels, in the squared units of y. For given kernels one
        can be exactly 0. They have an axis of targets under `per_target` or `correlated_targets`,
        and are otherwise the targets' mean.
    kernel_weight_errors_ : ndarray of the shape of `kernel_weights_`
        Their standard errors. For given kernels they come from the inverse of the average
        information, and are infinite for a weight that the data cannot identify.
    variance_shares_ : ndarray of the shape of `kernel_weights_`
        Only for given kernels: each one's share of the variance that the covariates leave, for a
        row of precision 1. That is the heritability for a kernel of markers, and the intraclass
        correlation for a `Delta`. It is NaN if the data cannot identify it.
    variance_share_errors_ : ndarray of the shape of `kernel_weights_`
        Their standard errors, by the delta method.
    noise_variance_ : float, or ndarray of shape (n_targets,)
        The variance of the noise: each target's if it has its own, and otherwise their mean.
        For counts, that which drawing them adds on the log scale, at the mean count.
    noise_variance_error_ : float, or ndarray of the shape of `noise_variance_`
        Its standard error.
    group_variance_ : float, or ndarray of the shape of `noise_variance_`
        Only with `groups`: the variance of their random effects.
    group_variance_error_ : float, or ndarray of the shape of `noise_variance_`
        Its standard error.
    kernel_covariances_ : ndarray of shape (D, n_targets, n_targets)
        Only with `correlated_targets`: each normalised kernel's covariance among the targets.
        Times `kernel_scales_`, it is that of the kernel as it was given. `summary()` has the
        correlations, such as genetic ones, with their standard errors.
    noise_covariance_ : ndarray of shape (n_targets, n_targets)
        Only with `correlated_targets`: the covariance of one row's noise.
    completed_targets_ : ndarray of the shape of y
        Only with `correlated_targets`: y, with each missing cell predicted from all the known ones,
        the row's own included. `predict` knows no target of a new row.
    dispersion_ : float
        Only for counts: α, where a count with the mean μ has the variance μ + α μ².
    outliers_ : ndarray of shape (n_outliers,)
        The positions of the training rows that were set aside as gross errors.
    log_evidence_ : float, or ndarray of the shape of `noise_variance_`
        The log of the restricted likelihood. Compare it only under the same rows and covariates.
        Only an exact model has one.
    likelihood_ : str
        The likelihood that was used.
    inference_ : {"exact", "approximate", "iterative"}
        Which was used. The history and objective of an approximate model are those of its sample.
    {covariate_names_, covariate_coef_}
    covariate_errors_ : ndarray of the shape of `covariate_coef_`
        Their standard errors. `per_target=True` gives none.
    feature_relevances_ : ndarray of shape (n_features,)
        How much the function varies with each column, as shares that sum to 1: the variance of
        its change when the column takes its value from another row. With `correlated_targets`, only
        `Linear` kernels give them.
    loo_predictions_ : ndarray of the shape of y
        Each training row's prediction when it is left out, with the rest of its group. It is NaN
        for a missing cell of y.
    loo_score_ : float
        The R² of those predictions, without the `outliers_`.
    {kernel_scales_, kernel_names_, kernel_views_, view_importances_, view_missing_rows_}
    kernel_ : callable
        The learned kernel, `k(X, Y)`; under `per_target=True`, the targets' mean. After a
        precomputed fit, it maps a stack to one matrix.
    support_ : ndarray of shape (n_support,)
        The positions of the training rows that the model uses; in an approximate model, of its
        inducing points.
    {support_vectors_}
    dual_coef_ : ndarray of shape (n_targets, n_support)
        The support rows' coefficients in the posterior mean. An approximate model has none, nor has
        one of correlated targets.
    intercept_ : ndarray of shape (n_targets,)
        The constant term of each target.
    intercept_error_ : ndarray of the shape of `intercept_`
        Its standard error. Neither `per_target=True` nor approximate inference gives one.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Only with plain `Linear` kernels: the slope that they give to each column, such as the
        effect of a marker (RR-BLUP). Other columns have 0.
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

    _: KW_ONLY
    correlated_targets: bool = False

    outliers_ = Fitted(lambda model: model.details.outliers)
    dispersion_ = Fitted(lambda model: getattr(model.law, "dispersion", None))
    kernel_covariances_ = _of_covariances(lambda model, own: own.by_pair[0, :-1])
    noise_covariance_ = _of_covariances(lambda model, own: own.by_pair[0, -1])
    completed_targets_ = _of_covariances(lambda model, own: model.coding.shaped(own.completed))

    @fill_docstring(NEW_ROWS)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R².

        Parameters
        ----------
        {X}
        y : array of shape (n_rows,) or (n_rows, n_targets)
            The true values. After a fit of `correlated_targets`, missing cells are skipped.
        {sample_weight}

        Returns
        -------
        float
            1 for exact predictions, and 0 for the mean of y. Several targets are averaged.
        """
        model: Any = model_of(self)
        if is_lazy(X) or not model.details.covariances:
            return super().score(X, y, sample_weight)
        require_same_rows(model.schema.row_labels(X), y=y, sample_weight=sample_weight)
        count = len(outputs := self._evaluate(FittedModel.outputs, X))
        targets = read_with_gaps(in_order(model.coding.labels, y), count).reshape(count, -1)
        weights = read_sample_weight(sample_weight, count)
        columns = zip(targets.T, outputs.T, ~np.isnan(targets.T), strict=True)
        scores = [
            r2_score(t[k], f[k], sample_weight=weights[k]) for t, f, k in columns if k.sum() > 1
        ]
        return float(np.mean(scores))

    @fill_docstring(NEW_ROWS)
    def predict(self, X: Any, return_std: bool = False, noise: bool = True) -> Any:
        """Return the mean of y for each row. A Dask array or dataframe gives Dask arrays.

        Parameters
        ----------
        {X}
        return_std : bool, default=False
            Whether to return the standard deviations too.
        noise : bool, default=True
            Whether they are those of a new observation. Otherwise they are those of the function
            alone, which shrink as the training rows grow.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The predictions.
        std : ndarray of the same shape
            Only with `return_std`: the standard deviations. For intervals use `predict_quantiles`,
            which also allows for skew, heavy tails and a bound at 0.
        """
        if not return_std:
            return predict(self, X)
        check_flag("noise", noise)
        method = partial(GaussianProcessModel.with_deviations, with_noise=bool(noise))
        both = model_of(self).coding.shaped(self._evaluate(method, X, 2))
        return both[:, 0].copy(), both[:, 1].copy()

    @fill_docstring(NEW_ROWS)
    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Return quantiles of a new observation at each row, in the units of y.

        `quantiles=[0.025, 0.975]` gives 95% prediction intervals. Counts get whole numbers.

        Parameters
        ----------
        {X}
        quantiles : float, or array of shape (n_quantiles,)
            Probabilities between 0 and 1, exclusive.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles) or (n_rows, n_quantiles, n_targets)
            The quantiles, in the order in which they were asked for.
        """
        coding, levels = model_of(self).coding, np.atleast_1d(quantiles)
        if levels.ndim > 1 or not (
            levels.size and (abs((levels := read_finite(levels, "quantiles")) - 0.5) < 0.5).all()
        ):
            raise ValueError(
                "quantiles must be probabilities between 0 and 1, exclusive, such as "
                f"[0.025, 0.975]; got {quantiles!r}."
            )
        method = partial(GaussianProcessModel.quantiles, levels=levels)
        return coding.shaped(self._evaluate(method, X, len(levels)))

    def _describe_score(self) -> str | None:
        score = getattr(self, "loo_score_", None)
        return None if score is None else f"R² {score:.3g} on rows left out"


@fill_docstring(SHARED, BayesianMKLRegressor)
class BayesianMKLClassifier(Classifier, BayesianEstimator):
    """A Gaussian-process classifier that learns its kernel by marginal likelihood.

    The likelihood is the probit: a row has a class if a latent function plus standard normal noise
    is positive. The posterior and the evidence come from expectation propagation. More than two
    classes get a latent function each, under one kernel, and so do multilabel targets; ordered
    classes share one. With given kernels it is a generalised linear mixed model, whose weights are
    variances on the liability scale.

    `predict` gives the class that `predict_proba` makes most probable. With two classes,
    `decision_function` is the log-odds. In `fit`, `precision` divides the latent noise's variance.

    Parameters
    ----------
    {kernels, views, covariates}
    likelihood : {"auto", "probit", "ordinal", "gaussian"}, default="auto"
        "ordinal" cuts one latent function into ordered classes: integers, or an ordered
        categorical. "gaussian" is least squares on targets of ±1. It needs one factorisation for
        all the classes, but ranks rare ones worse. "auto" is "ordinal" for an ordered categorical;
        otherwise "probit" for up to 20 classes, and for up to 100 if one has under a fifth of the
        mean class's rows.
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
    variance_shares_ : ndarray of the shape of `kernel_weights_`
        Only for given kernels: each one's share of the latent variance, noise included. Under the
        probit, that is a heritability on the liability scale. It is NaN if it is not identified.
    {variance_share_errors_}
    noise_variance_ : float, or ndarray of shape (n_outputs,)
        The variance of the latent noise, which the probit fixes at 1: each output's under
        `per_target=True`.
    noise_variance_error_ : float, or ndarray of the shape of `noise_variance_`
        Its standard error, which is only a guide too. Under the probit it is 0.
    {group_variance_, group_variance_error_}
    {log_evidence_, likelihood_, inference_, covariate_names_}
    covariate_coef_ : ndarray of shape (n_terms,) or (n_outputs, n_terms)
        The coefficient of each of `covariate_names_`, in the units of `decision_function`. A
        redundant term has 0, and is named in a warning.
    covariate_errors_ : ndarray of the shape of `covariate_coef_`
        Their standard errors, under the probit for two classes or for ordered ones.
    {feature_relevances_}
    loo_predictions_ : ndarray of shape (n,)
        Each training row's predicted class when it is left out.
    loo_probabilities_ : ndarray of shape (n, n_classes)
        Each training row's probabilities when it is left out.
    loo_score_ : float
        Their log-loss; for multilabel targets, the mean over the labels.
    {kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    dual_coef_ : ndarray of shape (n_outputs, n_support)
        The support rows' coefficients, in the units of `decision_function`. Two classes have one
        output, and more have one each. An approximate model has none.
    intercept_ : ndarray of shape (n_outputs,)
        The constant term of each output, in the units of `decision_function`.
    intercept_error_ : ndarray of the shape of `intercept_`
        Its standard error, for an exact fit that would have `covariate_errors_`.
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        Only with plain `Linear` kernels: the slope that they give to each column.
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
            The probabilities, in the order of `classes_`. Multilabel targets get one a label.
        """
        return by_rows(
            _probability_function(model_of(self)), self._evaluate(FittedModel.outputs, X)
        )

    def _describe_score(self) -> str | None:
        if (score := getattr(self, "loo_score_", None)) is None:
            return None
        # The mean probabilities stand in for the classes' shares, which the model does not keep.
        shares = np.asarray(self.loo_probabilities_.mean(axis=0))
        is_one_label = isinstance(model_of(self).coding, ClassCoding)
        blind = entr(shares).sum() if is_one_label else (entr(shares) + entr(1 - shares)).mean()
        return f"log-loss {score:.3g} on rows left out, where ignoring X gives about {blind:.2g}"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _probability_function(model: Any) -> Any:
    return partial(probabilities_of, model.coding, model.link)
