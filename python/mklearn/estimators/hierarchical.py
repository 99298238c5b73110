"""Hierarchical kernel learning: a few of exponentially many products of features."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from mklearn.bounds.for_model import grid_bounds
from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import (
    Classifier,
    Estimator,
    Fitted,
    Regressor,
)
from mklearn.estimators.docstrings import REGRESSION, SHARED, WITHOUT_STACKS
from mklearn.fitting.fit import Recipe
from mklearn.fitting.losses import (
    HingeLoss,
    Loss,
    RegressionLoss,
)
from mklearn.fitting.methods.greedy import Hierarchical


class _Hierarchical(Estimator):
    """The attributes and the method of both hierarchical estimators."""

    bounds = optional.bounds
    kernel_contributions = optional.kernel_contributions
    active_nodes_ = Fitted(lambda model: model.details.active_nodes)
    n_candidate_kernels_ = Fitted(lambda model: model.details.n_candidates)
    depth_cost_ = Fitted(lambda model: model.details.depth_cost)

    def _recipe_for(self, loss: Loss, least_depth_cost: float) -> Recipe:
        """Return the recipe for a loss. For C=None, the method sets C from the width of X."""
        method = Hierarchical(
            self.degree, self.basis, self.depth_cost, self.max_kernels, self.C, least_depth_cost
        )
        return Recipe(loss, method, method.default_kernels)


@fill_docstring(SHARED, WITHOUT_STACKS)
@declares_arguments
class HierarchicalMKLClassifier(Classifier, _Hierarchical):
    """A classifier that finds a few curved effects and interactions among many features.

    This is the method of Bach (2008). Each feature has basis functions φ_1, …, φ_degree. A node v
    gives each feature a degree from 0 up, and its kernel is that of the product of those functions.
    Over one function f_v for each of the (degree + 1)^n_features nodes, the penalty is::

        Ω = Σ_v depth_cost^|v| ‖the f_w with w >= v‖,

    where `|v|` is the total degree. So "age² × dose" enters only with "age²" and "age × dose". The
    search looks only at the children of the nodes in use, but the duality gap is over all nodes.

    Parameters
    ----------
    degree : int, default=3
        The highest degree of each feature, at most 20.
    C : float or None, default=None
        The cost of the loss. None is (1 + depth_cost)², at which one linear effect costs what it
        does in a linear SVM with C = 1.
    basis : "polynomial" or "cosine", default="polynomial"
        Polynomials that are orthonormal on the training rows, and constant beyond their range; they
        need no scaling. Or √2 cos(π l x), for features that run from 0 to 1.
    depth_cost : float or None, default=None
        Above 1. Larger values make deep nodes dearer, and the gap easier to close. None is
        sqrt(n_features) − 1, but at least 3 for classes, and 2 for numbers.
    max_kernels : int, default=200
        The most nodes that the search may hold. If it needs more, the fit stops and warns.
    {multi_class, class_weight, tol}
    max_iter : int or None, default=None
        The most rounds, each of which adds nodes and solves for their weights. None is 200.
    {max_time, memory_limit, n_jobs, verbose}

    Attributes
    ----------
    {classes_}
    C_ : float
        The value of C that was used.
    depth_cost_ : float
        The value of `depth_cost` that was used.
    n_candidate_kernels_ : int
        The number of nodes in the grid.
    active_nodes_ : ndarray of shape (n_kept, n_features)
        Each kept kernel's degrees. The first is the constant kernel, the ancestor of all.
    kernel_weights_ : ndarray of shape (n_kept,)
        The weight of each of `active_nodes_`.
    kernel_scales_ : ndarray of shape (n_kept,)
        Ones, since these kernels are not normalised.
    kernel_names_ : ndarray of shape (n_kept,)
        Each kept kernel's product of features, such as "age² × dose".
    kernel_views_ : ndarray of shape (n_kept,)
        The features in each, without their degrees, such as "age × dose".
    view_importances_ : dict
        Each feature's and each interaction's share of cov(f, y) on rows left out, less what chance
        could earn. The values sum to 1, or are all 0 if the model has learned nothing.
    view_missing_rows_ : dict
        0 for each view, since missing values are refused.
    {kernel_, support_, support_vectors_, dual_coef_, intercept_, objective_}
    duality_gap_ : float
        An upper bound on `(objective_ − optimum) / objective_`, where the optimum is over the whole
        grid.
    n_iter_ : int
        The number of rounds.
    {history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(200, 5)
    >>> model = HierarchicalMKLClassifier(C=1).fit(X, X[:, 1] * X[:, 3] > 0)
    >>> max(model.view_importances_, key=model.view_importances_.get), model.n_candidate_kernels_
    ('x1 × x3', 1024)
    """

    degree: int = 3
    _: KW_ONLY
    C: float | None = None
    basis: str = "polynomial"
    depth_cost: float | None = None
    max_kernels: int = 200
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    verbose: int = 0

    _training_bounds = grid_bounds
    C_ = Fitted(lambda model: model.details.cost)

    def _recipe(self) -> Recipe:
        return self._recipe_for(HingeLoss(self.C, self.multi_class, self.class_weight), 3.0)


@fill_docstring(HierarchicalMKLClassifier, REGRESSION)
@declares_arguments
class HierarchicalMKLRegressor(Regressor, _Hierarchical):
    """Regression on a few curved effects and interactions among many features.

    This is the method of Bach (2008). Each feature has basis functions φ_1, …, φ_degree. A node v
    gives each feature a degree from 0 up, and its kernel is that of the product of those functions.
    Over one function f_v for each of the (degree + 1)^n_features nodes, the penalty is:::

        Ω = Σ_v depth_cost^|v| ‖the f_w with w >= v‖,

    where `|v|` is the total degree. So "age² × dose" enters only with "age²" and "age × dose". The
    search looks only at the children of the nodes in use, but the duality gap is over all nodes.

    Parameters
    ----------
    {degree}
    C : float or None, default=None
        The cost of the loss. None is (1 + depth_cost)² times the spread of y, a robust standard
        deviation. With the squared loss C has no units, and None is (1 + depth_cost)².
    {basis, depth_cost, max_kernels, loss, epsilon, tol, max_iter, max_time, memory_limit}
    {n_jobs, verbose}

    Attributes
    ----------
    {C_, epsilon_, depth_cost_, n_candidate_kernels_, active_nodes_}
    {kernel_weights_, kernel_scales_, kernel_names_, kernel_views_}
    {view_importances_, view_missing_rows_, kernel_, support_, support_vectors_}
    {dual_coef_, intercept_}
    {objective_, duality_gap_, n_iter_, history_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(100, 4)
    >>> model = HierarchicalMKLRegressor(2, loss="squared").fit(X, X[:, 1] * X[:, 3])
    >>> max(model.view_importances_, key=model.view_importances_.get)
    'x1 × x3'
    """

    degree: int = 3
    _: KW_ONLY
    C: float | None = None
    basis: str = "polynomial"
    depth_cost: float | None = None
    max_kernels: int = 200
    loss: str = "epsilon_insensitive"
    epsilon: float | None = None
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    verbose: int = 0

    C_ = optional.C_
    epsilon_ = optional.epsilon_

    def _recipe(self) -> Recipe:
        return self._recipe_for(RegressionLoss(self.C, self.epsilon, self.loss), 2.0)
