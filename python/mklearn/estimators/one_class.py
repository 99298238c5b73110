"""Novelty detection with a learned kernel."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import OutlierMixin

from mklearn.common.arrays import Floats, Indices
from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Estimator, Fitted, penalized, predict
from mklearn.estimators.docstrings import NEW_ROWS, SHARED, TRAINING_ROWS
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import NoveltyLoss
from mklearn.kernels.proposal import FOR_NOVELTY
from mklearn.model.fitted import FittedModel


@fill_docstring(SHARED)
@declares_arguments
class OneClassMKL(OutlierMixin, Estimator):
    """A one-class support vector machine that learns how much each kernel counts.

    It minimises, over functions f_j of the D normalised kernels and a level ρ::

        Ω(‖f_1‖, …, ‖f_D‖)² / 2 + Σ_i c_i max(0, ρ − (f_1 + … + f_D)(x_i)) − ρ,

    where Ω is the penalty and c_i is the row's share of the sample weight, divided by ν. A row is
    an inlier where the sum reaches ρ.

    The weight goes to the kernels in which the rows look most alike. So it cannot choose a
    Gaussian's width: the widest always wins. With `penalty="l1"` it selects features or views, and
    does not watch the others at all.

    Parameters
    ----------
    kernels : list of kernels or callables, "precomputed" or None, default=None
        From `mklearn.kernels`, or functions `k(X, Y)`. With "precomputed", X is a stack of shape
        (n, n, D) in `fit` and (n_new, n, D) afterwards; see `mklearn.kernels.stack_kernels`.
        None is one kernel on each raw column. Do not centre the kernels: that makes the optimum 0,
        and the fit then warns and returns the zero function.
    nu : float, default=0.5
        At most this share of the training rows are outliers. Above 0, and at most 1.
    penalty : "l1", "l2", "uniform" or a penalty, default="l2"
        "l2" watches every kernel, "l1" keeps a few, and "uniform" averages them.
        `mklearn.penalties` also has `Lp`, `ElasticNet`, `PriorBall`, and `VSKL` and `Composite` for
        groups of kernels.
    {normalize}
    {solver, missing, tol, max_iter, max_time, memory_limit, n_jobs, backend, warm_start}
    {verbose, random_state}

    Attributes
    ----------
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    view_importances_ : dict
        For each view, cov(f_view, f) / var(f) on the training rows. The values sum to 1.
    {view_missing_rows_, kernel_, support_, support_vectors_}
    dual_coef_ : ndarray of shape (1, n_support)
        The support rows' coefficients: positive, with sum 1. Those of scikit-learn's `OneClassSVM`
        sum to ν n.
    intercept_ : ndarray of shape (1,)
        Minus the level, −ρ.
    offset_ : float
        The level ρ, so that `decision_function` is `score_samples` minus `offset_`.
    {objective_}
    duality_gap_ : float
        An upper bound on `(objective_ − optimum) / |objective_|`. NaN if a kernel is indefinite.
    {n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(200, 3)
    >>> model = OneClassMKL(nu=0.1).fit(X)
    >>> model.predict([[0, 0, 0], [5, 5, 5]])
    array([ 1, -1])
    """

    kernels: Any = None
    _: KW_ONLY
    nu: float = 0.5
    penalty: Any = "l2"
    normalize: str | None = "mean_diagonal"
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
    offset_ = Fitted(lambda model: -float(model.function.intercept[0]))

    @fill_docstring(TRAINING_ROWS)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "OneClassMKL":
        """Learn the kernel and the level set.

        Parameters
        ----------
        {X}
        y : any, default=None
            Ignored.
        {sample_weight}

        Returns
        -------
        self
            The fitted estimator.
        """
        return super().fit(X, y, sample_weight)

    @fill_docstring(NEW_ROWS)
    def score_samples(self, X: Any) -> Floats:
        """Return the fitted function, f_1 + … + f_D.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            The lower the value, the more unusual the row.
        """
        return self._evaluate(FittedModel.scores, X)[:, 0]

    @fill_docstring(NEW_ROWS)
    def decision_function(self, X: Any) -> Floats:
        """Return the fitted function less the level `offset_`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            Negative for outliers.
        """
        return self._evaluate(FittedModel.outputs, X)[:, 0]

    @fill_docstring(NEW_ROWS)
    def predict(self, X: Any) -> Indices:
        """Tell inliers from outliers.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            1 for inliers, which include the rows on the boundary, and -1 for outliers.
        """
        return predict(self, X)

    def _recipe(self) -> Recipe:
        return Recipe(NoveltyLoss(self.nu), penalized(self), FOR_NOVELTY)
