"""Clustering several views of the same objects, without labels."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from mklearn.common.arrays import Floats, Indices
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_number
from mklearn.common.threads import threads
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Estimator, Fitted, model_of, settings_of
from mklearn.estimators.docstrings import NEW_ROWS, SHARED, TRAINING_ROWS
from mklearn.fitting.clustering import fit_clusters


@fill_docstring(SHARED)
@declares_arguments
class MKLClustering(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Multi-view spectral clustering that learns how much each view counts, to find subtypes.

    Each kernel is scaled to the variance 1, and weighted by its agreement with the others: the
    consensus of STATIS and mixKernel. If the views hardly agree, those whose columns are correlated
    count most. The weighted sum gives each row its nearest neighbours. The leading eigenvectors of
    that graph embed the rows, and k-means divides the embedding.

    Two rows are compared on the views that both have, so a row may lack some. The graph holds up to
    5,000 distinct rows. Any others are placed by their neighbours in it, as new rows are.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, and of the embedding's dimensions.
    kernels : list of kernels or callables, "precomputed" or None, default=None
        From `mklearn.kernels`, or functions `k(X, Y)`. With "precomputed", X is a stack of shape
        (n, n, D) in `fit` and (n_new, n, D) afterwards; see `mklearn.kernels.stack_kernels`. None
        takes raw columns of any kind, with one kernel on each view and on each column of strings.
    views : dict or None, default=None
        For the default kernels: from each view's name to its columns. The other columns make one
        more view.
    {missing}
    max_time : float or None, default=None
        Seconds after which the fit starts again on a graph of 300 rows, with a
        `ConvergenceWarning`. It does not limit the placing of the other rows.
    memory_limit : int or None, default=None
        Bytes for the matrices. The graph holds fewer rows if it must. None is three quarters of the
        available memory.
    {n_jobs}
    random_state : int, RandomState or None, default=None
        Draws the starts of k-means, and any samples of the rows. None acts as 0.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each training row's cluster, numbered from the largest. It is -1 if the row has only
        views of almost no weight, or none.
    embedding_ : ndarray of shape (n, n_clusters)
        The training rows, as points on the unit sphere.
    view_weights_ : dict
        For each view, the sum of its kernels' weights. The values sum to 1.
    kernel_weights_ : ndarray of shape (D,)
        The weights of the scaled kernels.
    {kernel_scales_, kernel_names_, kernel_views_, view_missing_rows_, kernel_}
    support_ : ndarray of shape (n_support,)
        The positions of the training rows that are in the graph.
    {support_vectors_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> random = np.random.RandomState(0)
    >>> X = random.randn(150, 15)
    >>> X[:100, :10] += 3
    >>> views = {"rna": slice(0, 5), "protein": slice(5, 10), "noise": slice(10, 15)}
    >>> model = MKLClustering(2, views=views).fit(X)
    >>> np.bincount(model.labels_)
    array([100,  50])
    >>> model.view_weights_["noise"] < 0.05
    True
    """

    n_clusters: int = 8
    kernels: Any = None
    _: KW_ONLY
    views: Any = None
    missing: str = "auto"
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    random_state: Any = None

    labels_ = Fitted(lambda model: model.details.label(model.details.embedding))
    embedding_ = Fitted(lambda model: model.details.embedding)
    view_weights_ = Fitted(lambda model: model.function.view_weights)
    _n_features_out = Fitted(lambda model: len(model.details.centres))

    @fill_docstring(TRAINING_ROWS)
    def fit(self, X: Any, y: Any = None) -> "MKLClustering":  # type: ignore[override]
        """Learn the views' weights, the embedding and the clusters.

        Parameters
        ----------
        {X}
        y : any, default=None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_number("n_clusters", self.n_clusters, 1, closed="left", integer=True)
        with threads(self.n_jobs):
            self._model = fit_clusters(settings_of(self), int(self.n_clusters), self.views, X)
        return self

    @fill_docstring(NEW_ROWS)
    def transform(self, X: Any) -> Floats:
        """Place rows in the embedding, at the mean of their neighbours among the training rows.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            Points on the unit sphere, or 0 for a row that has no view with weight.
        """
        model: Any = model_of(self)
        with threads(self.n_jobs):
            return model.by_blocks(model.details.embed, model.read(X))

    @fill_docstring(NEW_ROWS)
    def predict(self, X: Any) -> Indices:
        """Assign rows to the clusters that `fit` found.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's cluster, or -1 if it has no view with weight.
        """
        model: Any = model_of(self)
        with threads(self.n_jobs):
            return model.details.label(model.by_blocks(model.details.embed, model.read(X)))
