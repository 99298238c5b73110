"""Learning a product, an exponential or a power of kernels."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Classifier,
    Fitted,
    Regressor,
)
from mklearn.estimators.docstrings import REGRESSION, SHARED, WITHOUT_STACKS
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import HingeLoss, RegressionLoss
from mklearn.fitting.methods.nonlinear import Generalized
from mklearn.kernels.proposal import FOR_SELECTION


@fill_docstring(SHARED, WITHOUT_STACKS)
@declares_arguments
class GeneralizedMKLClassifier(Classifier):
    """A support vector classifier on a learned non-linear combination of kernels.

    It lowers the SVM's optimal value on the kernel K(η), plus a penalty on the weights η >= 0. That
    is not convex. The fit ends at a stationary point, and so there is no `duality_gap_`.

    Parameters
    ----------
    kernels : list of kernels or callables, or None, default=None
        From `mklearn.kernels`, or functions `k(X, Y)`. Ready matrices go in `Precomputed` kernels.
        None is one `Standardized` Gaussian on each column, whose weights then select features.
    combination : "product", "exponential" or "polynomial", default="product"
        K(η) is Π K_j^η_j, for Gaussians only (Varma and Babu 2009); exp(Σ η_j K_j); or
        (Σ η_j K_j)^degree (Cortes et al. 2009). All are entry by entry.
    {C}
    penalty : "l1", "l2" or PriorBall, default="l1"
        The penalty on the weights is `strength * Σ η` or `strength * Σ η² / 2`. The polynomial has
        a constraint instead: η keeps to the unit ball of that norm, or to a `PriorBall`.
    strength : float, default=1.0
        The factor on the penalty. Larger values give smaller weights, and with "l1" fewer.
    degree : int, default=2
        The power under `combination="polynomial"`.
    normalize : str or None, default="mean_diagonal"
        Divide each kernel by its "mean_diagonal" entry, by its trace ("unit_trace"), by its mean
        diagonal entry minus its mean entry ("variance"), or by sqrt(k(x, x) k(z, z)) ("cosine").
        "auto" is "variance" if any kernel is `Standardized`, or is linear or polynomial on columns
        far from centred, and otherwise "mean_diagonal". The product ignores this argument.
    {multi_class, class_weight}
    missing : "auto", "error" or "ignore", default="auto"
        With "auto", missing values are taken by the default kernels, and by `Standardized` and
        `Masked` ones. With "error", only by those that you give as `Masked`. With "ignore", which
        the product does not take, a row that lacks all of any kernel's columns is its zero vector.
    tol : float, default=1e-4
        Stop when `stationarity_` is at most this. Stopping short gives a `ConvergenceWarning`.
    max_iter : int or None, default=None
        The most projected gradient steps. None is 1,000.
    {max_time}
    memory_limit : int or None, default=None
        Bytes for the kernels and the search's n × n matrices. A fit whose matrices need more is
        refused at once. None is three quarters of the available memory.
    {verbose, random_state}

    Attributes
    ----------
    {classes_}
    kernel_weights_ : ndarray of shape (D,)
        The weights η. Under "l1", those of unused kernels are exactly 0.
    {kernel_scales_, kernel_names_, kernel_views_, view_missing_rows_}
    kernel_ : callable
        The learned kernel K(η), as `k(X, Y)`.
    {support_, support_vectors_, dual_coef_, intercept_}
    objective_ : float
        The objective of the fit on K(η), plus the penalty on the weights.
    stationarity_ : float
        The most that any weight moves in a projected step along minus the gradient of the
        objective's logarithm, magnified if all the weights have shrunk below their first size. It
        is 0 at a local minimum, and says nothing of other minima.
    inner_gap_ : float
        The relative duality gap of the fit on K(η), with η held fixed. NaN if a kernel is
        indefinite.
    {n_iter_}
    history_ : list of dict
        After each iteration: "objective", "stationarity", "inner_gap", "active_kernels",
        "svm_solves" and "seconds".
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(200, 5)
    >>> model = GeneralizedMKLClassifier().fit(X, X[:, 1] * X[:, 3] > 0)
    >>> model.kernel_views_[model.kernel_weights_ > 0.1].tolist()
    ['x1', 'x3']
    """

    kernels: Any = None
    _: KW_ONLY
    combination: str = "product"
    C: float = 1.0
    penalty: Any = "l1"
    strength: float = 1.0
    degree: int = 2
    normalize: str | None = "mean_diagonal"
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    verbose: int = 0
    random_state: Any = None

    bounds = optional.bounds
    stationarity_ = Fitted(lambda model: model.final("stationarity"))
    inner_gap_ = Fitted(lambda model: model.final("inner_gap"))

    def _recipe(self) -> Recipe:
        method = Generalized(self.combination, self.penalty, self.strength, self.degree)
        return Recipe(HingeLoss(self.C, self.multi_class, self.class_weight), method, FOR_SELECTION)


@fill_docstring(GeneralizedMKLClassifier, REGRESSION)
@declares_arguments
class GeneralizedMKLRegressor(Regressor):
    """Regression on a learned product, exponential or power of kernels, for one target.

    It lowers the regression's optimal value on the kernel K(η), plus a penalty on the weights
    η >= 0. That is not convex. The fit ends at a stationary point, so there is no `duality_gap_`.

    Parameters
    ----------
    {kernels, combination, C, penalty}
    strength : float or None, default=None
        The factor on the penalty. Larger values give smaller weights, and with "l1" fewer. It is
        in the squared units of y, so None is the square of the spread of y.
    {degree, normalize, loss, epsilon, missing, tol, max_iter, max_time, memory_limit}
    {verbose, random_state}

    Attributes
    ----------
    {C_, epsilon_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_missing_rows_, kernel_, support_, support_vectors_, dual_coef_, intercept_}
    {objective_, stationarity_, inner_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(100, 3)
    >>> int(GeneralizedMKLRegressor().fit(X, np.sin(2 * X[:, 1])).kernel_weights_.argmax())
    1
    """

    kernels: Any = None
    _: KW_ONLY
    combination: str = "product"
    C: float | None = None
    penalty: Any = "l1"
    strength: float | None = None
    degree: int = 2
    normalize: str | None = "mean_diagonal"
    loss: str = "epsilon_insensitive"
    epsilon: float | None = None
    missing: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    verbose: int = 0
    random_state: Any = None

    C_ = optional.C_
    epsilon_ = optional.epsilon_
    bounds = optional.bounds
    stationarity_ = Fitted(lambda model: model.final("stationarity"))
    inner_gap_ = Fitted(lambda model: model.final("inner_gap"))

    def _recipe(self) -> Recipe:
        method = Generalized(self.combination, self.penalty, self.strength, self.degree)
        return Recipe(RegressionLoss(self.C, self.epsilon, self.loss), method, FOR_SELECTION)
