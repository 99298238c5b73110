"""LPBoost over stumps, or over any classifier."""

from dataclasses import KW_ONLY
from typing import Any

from mklearn.common.docstrings import fill_docstring
from mklearn.estimators import optional
from mklearn.estimators.arguments import declares_arguments
from mklearn.estimators.base import Classifier, Fitted, settings_of
from mklearn.estimators.docstrings import SHARED
from mklearn.fitting.losses import SoftMarginLoss
from mklearn.fitting.methods.boosting import fit_vote


@fill_docstring(SHARED)
@declares_arguments
class LPBoostClassifier(Classifier):
    """Boosting by linear programming: the vote of weak learners that has the best soft margin.

    Over ρ and f = Σ_p w_p h_p, where the h_p are ±1 and the weights w sum to 1, it maximises::

        ρ − Σ_i max(0, ρ − y_i f(x_i)) / (ν m)

    on m rows, by column generation. With more than two classes, each learner votes on one class
    against the rest. They share ρ, the sum runs over all of them, and it is divided by 2 ν m.
    `summary()` lists the learners in place of kernels, and a stump's view is its feature.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The weak learner, whose `fit` must take `sample_weight`. It is fitted to the labels ±1. None
        searches all decision stumps exactly. Any other gives no upper bound: the fit ends when it
        finds no learner that helps.
    nu : float or None, default=None
        At most this share of the rows falls short of the margin. Above 0, and at most 1. If it is
        so small that the optimum is 0, the fit warns. None weights each rare class up to 0.6 of
        an equal share, so that it is not written off. With stumps it then takes the least ν whose
        soft margin stands out from chance; and with any other learner, 0.2.
    stabilize : bool, default=True
        Search near the best row weights so far, and not only at the linear programme's own.
    tol : float, default=1e-6
        With stumps, stop at this relative duality gap.
    max_iter : int or None, default=None
        The most rounds. None is 2,000. Reaching it gives a `ConvergenceWarning`.
    max_time : float or None, default=None
        Seconds after which the fit stops with the best vote so far, and a `ConvergenceWarning`.
    {verbose}
    random_state : int, RandomState or None, default=None
        Seeds the weak learners that have no seed of their own.

    Attributes
    ----------
    {classes_}
    estimators_ : list
        The learners that have weight: `Stump` objects, or fitted clones. Each predicts ±1.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each learner's weight in the vote: positive, with sum 1.
    estimator_outputs_ : ndarray of shape (n_estimators,)
        The column of `decision_function` that each votes on; 0 with two classes.
    nu_ : float
        The value of ν that was used.
    margin_ : float
        The best margin ρ for this model.
    objective_ : float
        The value, for this model, of the objective that the fit maximises. It can be negative if
        the fit stopped early.
    duality_gap_ : float
        With stumps, an upper bound on `(optimum − objective_) / |objective_|`, or 1 if the optimum
        is 0. With any other learner, NaN.
    C_ : float
        The equivalent cost, `1 / (ν m objective_)`. At the optimum, w / ρ minimises
        `Σw + C_ Σ max(0, 1 − y_i f(x_i))`.
    n_iter_ : int
        The number of rounds.
    history_ : list of dict
        After each round: "objective", "gap", "active_learners" and "seconds". The last has "nu".
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> model = LPBoostClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.estimators_, model.margin_
    ([Stump(feature=0, threshold=1.5, sign=1)], 1.0)
    """

    estimator: Any = None
    _: KW_ONLY
    nu: float | None = None
    stabilize: bool = True
    tol: float = 1e-6
    max_iter: int | None = None
    max_time: float | None = None
    verbose: int = 0
    random_state: Any = None

    bounds = optional.bounds
    estimators_ = Fitted(lambda model: model.function.learners)
    estimator_weights_ = Fitted(lambda model: model.function.shares)
    estimator_outputs_ = Fitted(lambda model: model.function.output_of)
    nu_ = Fitted(lambda model: model.final("nu"))
    margin_ = Fitted(lambda model: model.details.margin)
    C_ = Fitted(lambda model: model.details.cost)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LPBoostClassifier":
        """Find the learners and their weights.

        Parameters
        ----------
        X : array, sparse matrix or dataframe of shape (n, n_features)
            The training rows, of numbers only. They are made dense.
        y : array of shape (n,)
            The class labels.
        sample_weight : array of shape (n,), default=None
            Weight 2 acts as a repeated row, and weight 0 as a row left out. Then m is the sum.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings, loss = settings_of(self), SoftMarginLoss(self.nu)
        self._model = fit_vote(settings, loss, self.estimator, self.stabilize, X, y, sample_weight)
        return self
