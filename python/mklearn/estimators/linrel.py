"""Choosing what to show next, from relevance feedback."""

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, check_random_state

from mklearn.common.arrays import Floats, Indices
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_choice, check_number
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Estimator, Fitted, settings_of
from mklearn.estimators.docstrings import SHARED, WITHOUT_STACKS
from mklearn.fitting.data import TableData
from mklearn.fitting.feedback import (
    fit_feedback,
    likeness_to_only_item,
    upper_confidence,
    with_more_items,
)
from mklearn.fitting.settings import Settings
from mklearn.inputs.row_labels import require_same_rows, row_labels_of
from mklearn.inputs.source import open_source
from mklearn.inputs.targets import read_real_targets
from mklearn.kernels.proposal import FOR_FEW_KERNELS
from mklearn.model.fitted import FittedModel

ITEMS = """
X_shown : array, sparse matrix or dataframe of shape (n, n_features), or list of n objects
    The items that were shown and judged. There may be none.
relevance : array of shape (n,)
    Each one's relevance, from 0 to 1.
X : array, sparse matrix or dataframe of shape (n_items, n_features), or list of objects
    The candidate items, in the form of those shown.
"""


@fill_docstring(SHARED, WITHOUT_STACKS)
@declares_arguments
class LinRel(Estimator):
    """Kernelised LinRel (Auer 2002): show the items whose relevance could be highest.

    With K the kernel among the items shown so far, r their relevance and k(x) a candidate's kernel
    with them, let v = (K + alpha I)⁻¹ k(x). Then v · r estimates its relevance, and
    v · r + exploration ‖v‖ / 2 is its upper confidence. It works before any `fit`.

    Parameters
    ----------
    kernels : list of kernels or callables, or None, default=None
        From `mklearn.kernels`, or functions `k(X, Y)`. Ready matrices go in `Precomputed` kernels.
        None is three Gaussians and two Laplacians, on all the columns after standardising them.
        Scales, and widths such as "scale", come from the items shown, which are the training rows.
    exploration : float, default=1.0
        At least 0. Larger values favour uncertain items over those that seem relevant.
    alpha : float, default=1.0
        The ridge. Above 0.
    learn : None, "one_class" or "lpboost", default=None
        How the kernel's weights are learned again after each feedback. None keeps the average.
        "one_class" is one-class MKL with `ElasticNet(0.5)` on the relevant items. "lpboost" is
        LPBoost over kernels, on the relevant against the others. Relevant means above 0.5. While
        the feedback is too little or too one-sided for that, the weights are equal.
    nu : float, default=0.3
        For both learners: the share of the items that may be set aside. Above 0, and at most 1.
    {normalize, missing}
    random_state : int, RandomState or None, default=None
        For the random choice of items, and for ties.

    Attributes
    ----------
    X_shown_ : ndarray of shape (n_shown, n_features)
        The items that have had feedback. No fitted attribute is set until there is some.
    relevance_ : ndarray of shape (n_shown,)
        The feedback on each of them.
    kernel_weights_ : ndarray of shape (D,)
        The kernels' weights, with sum 1.
    {kernel_scales_, kernel_names_, kernel_views_, view_missing_rows_, kernel_}
    support_ : ndarray of shape (n_shown,)
        The positions of all the items shown, since the model uses every one.
    support_vectors_ : ndarray of shape (n_shown, n_features)
        The same as `X_shown_`.
    dual_coef_ : ndarray of shape (1, n_shown)
        The coefficients (K + alpha I)⁻¹ r of the estimated relevance.
    intercept_ : ndarray of shape (1,)
        Always 0.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn.kernels import Gaussian
    >>> items = np.arange(10.0)[:, None]
    >>> model = LinRel([Gaussian(0.3)]).fit(items[[2, 8]], [0, 1])
    >>> sorted(model.select(items, 2, exclude=[2, 8]).tolist())
    [7, 9]
    """

    kernels: Any = None
    _: KW_ONLY
    exploration: float = 1.0
    alpha: float = 1.0
    learn: str | None = None
    nu: float = 0.3
    normalize: str | None = "mean_diagonal"
    missing: str = "auto"
    random_state: Any = None

    kernel_contributions = optional.kernel_contributions
    X_shown_ = Fitted(lambda model: model.function.support_vectors)
    relevance_ = Fitted(lambda model: model.details.relevance)

    @fill_docstring(ITEMS)
    def fit(self, X_shown: Any, relevance: Any) -> "LinRel":  # type: ignore[override]
        """Forget all earlier feedback, and learn from this.

        Parameters
        ----------
        {X_shown, relevance}

        Returns
        -------
        self
            The fitted estimator.
        """
        self._model = self._with_feedback(None, X_shown, relevance)
        return self

    @fill_docstring(ITEMS)
    def partial_fit(self, X_shown: Any, relevance: Any) -> "LinRel":
        """Add feedback on more items, and learn the kernel again from all of it.

        New values of `alpha`, `learn`, `nu` and `normalize` take effect here; new `kernels` and
        `missing` only in `fit`. A category that is a known one in another spelling counts as that
        one, as it does in `predict`.

        Parameters
        ----------
        {X_shown, relevance}

        Returns
        -------
        self
            The fitted estimator.
        """
        self._model = self._with_feedback(self._model, X_shown, relevance)
        return self

    @fill_docstring(ITEMS)
    def predict(self, X: Any) -> Floats:
        """Estimate each item's relevance.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_items,)
            The estimates v · r, or zeros if there has been no feedback.
        """
        return self._scores(X, 0.0)

    @fill_docstring(ITEMS)
    def upper_confidence(self, X: Any) -> Floats:
        """Return each item's estimated relevance plus its bonus for being uncertain.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_items,)
            The values v · r + exploration ‖v‖ / 2, or zeros if there has been no feedback.
        """
        self._checked_settings()
        return self._scores(X, self.exploration)

    @fill_docstring(ITEMS)
    def select(self, X: Any, n: int, exclude: Any = ()) -> Indices:
        """Choose the items to show next: those with the highest `upper_confidence`.

        Until some item has had any relevance the choice is random, since the bonus alone would
        favour the neighbours of items already rejected. If only one item has been shown, widths and
        scales that are measured come from X.

        Parameters
        ----------
        {X}
        n : int
            How many to choose. If fewer are left, all are returned.
        exclude : row numbers, or boolean mask of shape (n_items,), default=()
            The items to skip, such as those already shown.

        Returns
        -------
        ndarray of shape (n,)
            Row numbers of X, the most promising first.
        """
        check_number("n", n, 0, closed="left", integer=True)
        scores = self.upper_confidence(X)
        require_same_rows(row_labels_of(X), exclude=exclude if _is_mask(exclude) else None)
        rows = check_random_state(self.random_state).permutation(len(scores))
        rows = rows[~_read_exclusions(exclude, len(scores))[rows]]
        if self._model and self.relevance_.any() and len(rows):
            if (likeness := likeness_to_only_item(self._model, X)) is not None:
                scores = likeness
            rows = rows[np.argsort(-scores[rows], kind="stable")]
        return rows[:n]

    def _checked_settings(self) -> Settings:
        check_number("exploration", self.exploration, 0, closed="left")
        check_number("alpha", self.alpha, 0)
        check_number("nu", self.nu, 0, 1, closed="right")
        check_choice("learn", self.learn, (None, "one_class", "lpboost"))
        settings = settings_of(self)
        settings.refuse_stack()
        return settings

    def _with_feedback(
        self, model: FittedModel | None, X: Any, relevance: Any
    ) -> FittedModel | None:
        """Return the model of this feedback and all that `model`, which may be None, has had."""
        settings = self._checked_settings()
        require_same_rows(row_labels_of(X), "X_shown", relevance=relevance)
        relevance = _read_relevance(relevance, _count(X))
        if len(relevance) == 0:
            return model
        if model is None:
            data = TableData(settings, X, FOR_FEW_KERNELS)
            training = data.training_set(np.arange(data.n_rows), np.ones(data.n_rows))
        else:
            training = with_more_items(settings, model, X)
            relevance = np.append(self.relevance_, relevance)
        return fit_feedback(training, relevance, self.learn, float(self.nu), self.alpha)

    def _scores(self, X: Any, exploration: float) -> Floats:
        if self._model and _count(X):
            return upper_confidence(self._model, X, exploration)
        return np.zeros(_count(X) and open_source(X, any_objects=True, one_column=True).shape[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _count(items: Any) -> int:
    return items.shape[0] if hasattr(items, "shape") else len(items)


def _is_mask(values: Any) -> bool:
    return row_labels_of(values) is not None and values.dtype.kind == "b"


def _read_relevance(y: Any, n_items: int) -> Floats:
    if _count(y) != n_items:
        raise ValueError(f"There are {n_items} items, but {_count(y)} values of relevance.")
    relevance = (
        np.array(read_real_targets(y, n_items, name="relevance")) if n_items else np.zeros(0)
    )
    if not ((relevance >= 0) & (relevance <= 1)).all():
        raise ValueError(
            "Relevance must lie between 0, for an irrelevant item, and 1. Rescale it, and leave "
            "out the items that were not judged."
        )
    return relevance


def _read_exclusions(exclude: Any, n_items: int) -> NDArray[np.bool_]:
    exclude = () if exclude is None else exclude
    given = np.asarray(
        list(exclude)
        if isinstance(exclude, Iterable) and not hasattr(exclude, "__array__")
        else exclude
    )
    if given.dtype == bool and given.shape == (n_items,):
        return given
    if given.size and not (given.dtype.kind in "iu" and 0 <= given.min() <= given.max() < n_items):
        raise ValueError(
            f"exclude must hold row numbers of X, from 0 to {n_items - 1}, or be a mask."
        )
    return np.isin(np.arange(n_items), given)
