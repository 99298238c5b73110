"""Testing each view alone against the covariates alone, by a variance-component score test."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtrc
from sklearn.base import clone, is_classifier
from sklearn.linear_model import GammaRegressor

from mklearn.common.arrays import Floats, Indices, group_places
from mklearn.common.memory import Budget
from mklearn.common.messages import check_number, warn
from mklearn.common.text import Cells
from mklearn.common.threads import threads
from mklearn.estimators.base import Estimator, settings_of
from mklearn.estimators.classifier import MKLClassifier
from mklearn.estimators.cox import MKLCox, SurvivalEstimator
from mklearn.estimators.ridge import MKLRidge
from mklearn.fitting.data import open_rows
from mklearn.gp.problem import targets_agree
from mklearn.inputs.duplicates import first_of_each, number_distinct
from mklearn.inputs.table import Rows
from mklearn.inspection.null_law import NOT_NORMAL, NOTHING_LEFT, Null
from mklearn.inspection.pipelines import split_pipeline
from mklearn.inspection.study import Report, Study, holm, listing, require_supported, unexplained
from mklearn.kernels.evaluation import KernelSet
from mklearn.kernels.normalization import Normalization
from mklearn.kernels.proposal import FOR_PREDICTION
from mklearn.tasks.smooth.squares import Squares, residual_squares
from mklearn.tasks.smooth.task import SmoothTask

N_MATRICES = 6
KEPT_ARGUMENTS = "covariates", "strata", "ties", "normalize", "missing", "memory_limit", "n_jobs"


@dataclass(frozen=True, repr=False)
class ScoreTest(Report):
    """What `view_score_test` returns. Print it, or draw it with `plot.view_score_test`.

    Each dict has every view, the most significant first.

    Attributes
    ----------
    p_values : dict
        For the hypothesis that y does not depend on the view, given the covariates. They are not
        adjusted for the number of views.
    adjusted_p_values : dict
        The same, adjusted by Holm's method.
    significant : list
        The views whose adjusted p-value is at most `alpha`.
    sentence : str
        The finding and its method, to quote.
    alpha : float
        The accepted chance of calling any view significant that has no association.
    n_rows : int
        The rows that were tested. Copies of a row count once.
    has_covariates : bool
        Whether the tests allow for some covariates or strata.
    """

    p_values: dict[Hashable, float]
    adjusted_p_values: dict[Hashable, float]
    alpha: float
    n_rows: int
    has_covariates: bool

    @property
    def significant(self) -> list[Hashable]:
        return [view for view, p in self.adjusted_p_values.items() if p <= self.alpha]

    @property
    def sentence(self) -> str:
        found = [f"{view} (p = {self.p_values[view]:.2g})" for view in self.significant]
        return (
            f"In variance-component score tests on {self.n_rows} rows, "
            f"{listing(found) if found else 'no view'} {'were' if found[1:] else 'was'} associated "
            f"with the outcome{', given the covariates' * self.has_covariates}, at a family-wise "
            f"level of {self.alpha:g} over {len(self.p_values)} views."
        )

    def _table(self) -> tuple[Cells, list[Cells]]:
        return ("view", "p", "adjusted p"), [
            (str(view), f"{p:.2g}", f"{self.adjusted_p_values[view]:.2g}")
            for view, p in self.p_values.items()
        ]


def view_score_test(estimator: Any, X: Any, y: Any, *, alpha: float = 0.05) -> ScoreTest:
    """Test each view alone against the covariates alone, as SKAT does for sets of genes.

    The statistic is rᵀKr, for the view's kernel K and the residuals r of the model without kernels:
    least squares, logistic regression or Cox's. Its law is a mixture of χ². Where the residuals are
    far from normal, a small p-value is also measured by shuffling them, and the larger one counts.

    No kernel model is fitted, so it is quick. It finds every view that is associated with y, even
    through another view: `view_significance` asks what each adds to the rest. The rows must be
    independent, and so it is not for relatives or repeated measures.

    Parameters
    ----------
    estimator : MKLClassifier, MKLRegressor, MKLRidge, MKLCox, a tuner, or a Bayesian estimator
        It gives the kernels, the covariates and the kind of y; it need not be fitted, and is not
        changed. A view's kernels are added up at equal variances. Without any, they come from
        `mklearn.kernels.propose_kernels`. A pipeline's earlier steps are fitted without y.
    X : array, sparse matrix or dataframe of shape (n, n_features)
        The rows, in a form that the estimator's `fit` takes.
    y : array of shape (n,)
        One column of numbers, two classes, or survival records.
    alpha : float, default=0.05
        The accepted chance of calling any view significant that has no association.

    Returns
    -------
    ScoreTest
        Each view's p-value, by itself and adjusted for their number.

    Examples
    --------
    >>> from mklearn import MKLRidge
    >>> from mklearn.kernels import Linear, per_view
    >>> X = np.random.RandomState(0).randn(100, 7)
    >>> kernels = per_view(Linear(), {"rna": [0, 1, 2], "protein": [3, 4, 5]})
    >>> view_score_test(MKLRidge(kernels), X, X[:, 0] + X[:, 6]).significant
    ['rna']
    """
    check_number("alpha", alpha, 0, 1)
    steps, final = split_pipeline(estimator)
    require_supported(final)
    if steps is not None:
        try:
            X = clone(steps).fit_transform(X)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "The pipeline's earlier steps failed without y. A step that learns from y, such as "
                "a selection of features, would make the p-values too small: leave it out."
            ) from error
    study = Study(_stand_in(final, X), X, y, None, None)
    training = study.refits.training
    if study.likelihood.smooth.n_outputs > 1:
        raise ValueError(
            "view_score_test takes one column of numbers, two classes, or survival records. Test "
            "each target by itself, or each class against the rest; or use view_significance."
        )
    rows = _independent_rows(study)
    Budget.within(training.settings.memory_limit).require(8 * N_MATRICES * len(rows) ** 2)
    with threads(training.settings.n_jobs):
        kernels = KernelSet(training.kernels, Normalization(training.settings.normalize))
        strata, tested = training.design.strata, training.X[rows]
        task = _with_uneven_noise(study.likelihood_beside(study.design, rows))
        null = Null(task.null.near, None if strata is None else strata[rows])
        members = group_places(number_distinct(training.views)).values()
        plain = np.array([null.p_value(_summed(kernels.subset(own), tested)) for own in members])
    order = np.argsort(plain, kind="stable")
    views = [study.views[k] for k in order]
    return ScoreTest(
        p_values=dict(zip(views, plain[order].tolist(), strict=True)),
        adjusted_p_values=dict(zip(views, holm(plain[order]).tolist(), strict=True)),
        alpha=float(alpha),
        n_rows=len(rows),
        has_covariates=training.covariates is not None,
    )


def _stand_in(estimator: Estimator, X: Any) -> Estimator:
    """Return a plain estimator with the same covariates, and with kernels that have not seen y."""
    arguments, settings = estimator.get_params(deep=False), settings_of(estimator)
    if arguments.get("likelihood") in ("poisson", "negative_binomial"):
        raise ValueError(
            "view_score_test has no test for counts. Test their square roots as numbers."
        )
    if settings.kernels is None:
        propose = partial(FOR_PREDICTION, views=arguments.get("views"))
        data = open_rows(settings, X, propose)
        training = data.training_set(np.arange(data.n_rows), np.ones(data.n_rows))
        training.warn_of_omissions()
        arguments["kernels"] = list(training.proposal.kernels)
    plain: Estimator = MKLCox() if isinstance(estimator, SurvivalEstimator) else MKLRidge()
    plain = MKLClassifier(loss="log_loss") if is_classifier(estimator) else plain
    shared = {name: arguments[name] for name in KEPT_ARGUMENTS if name in arguments}
    return plain.set_params(kernels=arguments["kernels"], **shared)


def _independent_rows(study: Study) -> Indices:
    """Return one of each set of copies. Rows that are alike only in X are no copies."""
    draws = study.draws
    if study.n_draws == len(draws) or not targets_agree(draws, study.refits.y, has_prior=True):
        return np.arange(len(draws))
    warn(f"{len(draws) - study.n_draws} rows are copies of others, and are left out of the test.")
    return np.sort(first_of_each(draws))


def _with_uneven_noise(task: SmoothTask) -> SmoothTask:
    """Return weighted least squares, if the noise clearly varies with the covariates.

    Otherwise a view that varies most in the noisiest group would seem to matter. The test is
    Koenker's, and the logarithm of the variance is linear in the covariates.
    """
    design = task.design
    if not (isinstance(task.smooth, Squares) and len(design) > 1 and task.smooth.y.any()):
        return task
    squares = np.square(task.smooth.y[0])
    explained = 1 - unexplained(squares[None], design).var() / (squares.var() or 1.0)
    if chdtrc(len(design) - 1, len(squares) * explained) > NOT_NORMAL:
        return task
    variances = GammaRegressor(alpha=1e-6).fit(design.T, squares / squares.mean() + 1e-6)
    return residual_squares(task.smooth.y, 1 / variances.predict(design.T), design)


def _summed(kernels: KernelSet, X: Rows) -> Floats:
    """Return the sum of some kernels, each divided by its variance among the rows."""
    total = None
    for j, gram in kernels.grams(X, X):
        if not math.isfinite(mean := gram.mean()):
            raise kernels.kernels[j].not_finite_error()
        size = gram.diagonal().mean() - mean
        gram = gram * (1 / size if size > NOTHING_LEFT * abs(mean) else 0.0)
        total = gram if total is None else total + gram
    return np.asarray(total)
