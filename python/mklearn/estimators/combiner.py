"""Combining kernels in a first stage, for any kernel method to use in a second."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_choice, check_number
from mklearn.common.threads import threads
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Estimator, Fitted, settings_of
from mklearn.estimators.docstrings import NEW_ROWS, SHARED, TRAINING_ROWS
from mklearn.fitting.combining import fit_combination
from mklearn.model.fitted import FittedModel


@fill_docstring(SHARED)
@declares_arguments
class KernelCombiner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Two-stage multiple kernel learning: weight the kernels, and return their Gram matrix.

    Put it in a pipeline before any estimator that takes `kernel="precomputed"`, such as `SVC`,
    `KernelRidge` or `KernelPCA`. Cross-validation then learns the weights on each training fold.

    - "alignment" maximises the centred kernel-target alignment (Cortes, Mohri and Rostamizadeh
      2012). It minimises vᵀMv − 2vᵀa over v ≥ 0, where M_jl = ⟨K_j, K_l⟩ and a_j = ⟨K_j, yyᵀ⟩ for
      the centred kernels. Most weights are 0.
    - "easymkl" (Aiolli and Donini 2015) minimises (1 − λ) γᵀY(Σ_j K_j)Yγ + λ‖γ‖² over γ ≥ 0 that
      sums to 1 in each class. Kernel j's weight is γᵀY K_j Yγ, added over the classes against the
      rest if there are more than two. Every kernel gets some, and one of noise can get the most.
    - "consensus" needs no y. The weights are the leading eigenvector of the cosines between the
      centred kernels without their diagonals, as in STATIS and mixKernel. A view that agrees with
      no other beyond chance gets almost none. Two kernels always get equal weights.

    Parameters
    ----------
    kernels : list of kernels or callables, "precomputed" or None, default=None
        From `mklearn.kernels`, or functions `k(X, Y)`. With "precomputed", X is a stack of shape
        (n, n, D) in `fit` and (n_new, n, D) afterwards; see `mklearn.kernels.stack_kernels`. None
        takes raw columns of any kind: with three Gaussians and two Laplacians on each view, or for
        "consensus" with one Laplacian. A column of strings gets kernels on strings.
    views : dict or None, default=None
        For the default kernels: from each view's name to its columns. Other columns are used too.
    method : {"alignment", "easymkl", "consensus"}, default="alignment"
        How the weights are found.
    lam : float, default=0.1
        EasyMKL's λ, above 0 and at most 1. Near 0 the weights follow the margin, and at 1 the
        distance between the classes' means.
    {normalize, missing}
    max_time : float or None, default=None
        Seconds after which the fit starts again on 300 of the rows, with a `ConvergenceWarning`.
    {memory_limit, n_jobs, random_state}

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (D,)
        The weights of the normalised kernels. None is negative, and they sum to 1.
    view_weights_ : dict
        For each view, the sum of its kernels' weights.
    {kernel_scales_, kernel_names_, kernel_views_, view_missing_rows_, kernel_, support_}
    {support_vectors_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> X, y = load_wine(return_X_y=True)
    >>> pipeline = make_pipeline(KernelCombiner(), SVC(kernel="precomputed"))
    >>> bool(cross_val_score(pipeline, X, y).mean() > 0.95)
    True
    """

    kernels: Any = None
    _: KW_ONLY
    views: Any = None
    method: str = "alignment"
    lam: float = 0.1
    normalize: str | None = "auto"
    missing: str = "auto"
    max_time: float | None = None
    memory_limit: float | None = None
    n_jobs: int | None = None
    random_state: Any = None

    view_weights_ = Fitted(lambda model: model.function.view_weights)
    _n_features_out = Fitted(lambda model: len(model.function.support))

    @fill_docstring(TRAINING_ROWS)
    def fit(self, X: Any, y: Any = None) -> "KernelCombiner":  # type: ignore[override]
        """Learn the kernels' weights.

        Parameters
        ----------
        {X}
        y : array of shape (n,) or (n, n_targets), default=None
            Classes; or for "alignment" also real targets, which are clipped at 8 robust standard
            deviations. It takes floats for real targets, and integers for classes if at most 20 are
            distinct or they count up from 0 or 1 without a gap. "consensus" ignores y.

        Returns
        -------
        self
            The fitted transformer.
        """
        check_choice("method", self.method, ("alignment", "easymkl", "consensus"))
        check_number("lam", self.lam, 0, 1, closed="right")
        with threads(self.n_jobs):
            self._model = fit_combination(
                settings_of(self), self.method, float(self.lam), self.views, X, y
            )
        return self

    @fill_docstring(NEW_ROWS)
    def transform(self, X: Any) -> Floats:
        """Return the combined kernel between some rows and the training rows. It is not centred.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n)
            The Gram matrix, with a column for each training row.
        """
        return self._evaluate(FittedModel.gram, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.method != "consensus"
        return tags
