"""Testing what each view adds to the others, on rows left out."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import stdtr, stdtrit

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_number
from mklearn.common.text import Cells
from mklearn.inputs.codings import RealCoding
from mklearn.inspection.refits import Refits
from mklearn.inspection.study import Report, Study, chance_variance, holm, listing, unexplained
from mklearn.tasks.smooth.effects import fit_effects, spread_out
from mklearn.tasks.smooth.task import SmoothTask

LARGEST_SPREAD = 20.0  # of rescaled outputs, as log-odds or in standard deviations
NEGLIGIBLE = 1e-6  # A smaller gain for each row is the solvers' error.
# Of the way from a rival's predictions to the full model's. It keeps 15/16 of a true gain, and only
# 3/4 of its standard error. Much shorter steps would let a view that echoes another pass.
STEP = 0.75
N_RIVALS = 3

# A fold's held-out rows, the full model's outputs on them, and those of each view's rivals.
FoldOutputs = tuple[Indices, Floats, dict[Hashable, Floats]]


@dataclass(frozen=True, repr=False)
class Significance(Report):
    """What `view_significance` returns. Print it, or draw it with `plot.view_significance`.

    Each dict has every view, the most significant first.

    Attributes
    ----------
    gains : dict
        How much the view improves the `measure` on rows left out.
    intervals : dict
        The low and the high end of each gain's confidence interval, at 1 − `alpha`. They are for
        one view at a time, and NaN for a view that never had weight: the model ignored it.
    p_values : dict
        For the hypothesis that the gain is at most 0, adjusted for the number of views by Holm's
        method.
    unadjusted_p_values : dict
        The p-values before that adjustment.
    significant : list
        The views whose adjusted p-value is at most `alpha`.
    sentence : str
        The finding and its method, to quote.
    measure : str
        "R²", or "log-likelihood per row" for classes and survival.
    alpha : float
        The accepted chance of calling any view significant that adds nothing.
    n_folds : int
        The number of folds of the cross-validation.
    n_repeats : int
        How often it was repeated.
    has_covariates : bool
        Whether the gains are also beyond some covariates.
    """

    gains: dict[Hashable, float]
    intervals: dict[Hashable, tuple[float, float]]
    p_values: dict[Hashable, float]
    unadjusted_p_values: dict[Hashable, float]
    measure: str
    alpha: float
    n_folds: int
    n_repeats: int
    has_covariates: bool

    @property
    def significant(self) -> list[Hashable]:
        return [view for view, p in self.p_values.items() if p <= self.alpha]

    @property
    def sentence(self) -> str:
        found = [
            f"{view} (gain {self.gains[view]:.2g}, p = {self.p_values[view]:.2g})"
            for view in self.significant
        ]
        others = "the other views" + " and the covariates" * self.has_covariates
        return (
            f"In {self.n_repeats} × {self.n_folds}-fold cross-validation, "
            f"{listing(found) if found else 'no view'} raised the {self.measure} significantly "
            f"beyond {others}, at a family-wise level of {self.alpha:g} over "
            f"{len(self.gains)} views."
        )

    def _table(self) -> tuple[Cells, list[Cells]]:
        headings = ("view", "gain", f"{100 * (1 - self.alpha):g}% interval", "adjusted p")
        spans = {
            view: "never had weight" if np.isnan(low) else f"{low:.3g} to {high:.3g}"
            for view, (low, high) in self.intervals.items()
        }
        return headings, [
            (str(view), f"{gain:.3g}", spans[view], f"{self.p_values[view]:.2g}")
            for view, gain in self.gains.items()
        ]


def view_significance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    alpha: float = 0.05,
    n_folds: int = 5,
    n_repeats: int = 3,
    n_jobs: int | None = None,
    verbose: int | None = None,
    random_state: Any = None,
) -> Significance:
    """Test whether each view improves predictions beyond the other views and the covariates.

    The estimator is cross-validated with all its views. It must beat a refit without the view, and
    itself with that view's term taken out, or replaced by what the other views can make of it.
    Each model's outputs are rescaled to their best first, so a view earns nothing by making up for
    a poor C. Views that repeat each other, such as pathways that share genes, can all add nothing:
    `view_stability` is for those, and `view_score_test` tests each view by itself.

    Parameters
    ----------
    estimator : MKLClassifier, MKLRegressor, MKLRidge, MKLCox, a tuner, or a Bayesian estimator
        It is not changed. A tuner stands for its choice, which is made once, on all the rows,
        unless it is fitted already. A pipeline's earlier steps are fitted on each fold. Under a
        penalty, listed kernels are built once; default kernels and Bayesian models take a whole fit
        each time.
    X : array, sparse matrix or dataframe of shape (n, n_features)
        The rows, in a form that the estimator's `fit` takes.
    y : array of shape (n,)
        Their targets, in a form that the estimator's `fit` takes.
    groups : array of shape (n,), default=None
        Rows of one group, such as a patient, share a fold and count as one draw. Without groups,
        copies of a row do.
    alpha : float, default=0.05
        The accepted chance of calling any view significant that adds nothing.
    n_folds : int, default=5
        The number of folds of the cross-validation.
    n_repeats : int, default=3
        How often it is repeated, with new folds.
    n_jobs : int or None, default=None
        Splits to fit at once, through joblib. None is 1, and -1 uses every core.
    verbose : int or None, default=None
        Whether to show a progress bar. None shows one in a terminal or a notebook.
    random_state : int, RandomState or None, default=None
        Draws the splits. None acts as 0.

    Returns
    -------
    Significance
        Each view's gain, with its confidence interval and p-value.

    Examples
    --------
    >>> from mklearn import MKLRidge
    >>> from mklearn.kernels import Linear, per_view
    >>> X = np.random.RandomState(0).randn(100, 7)
    >>> kernels = per_view(Linear(), {"rna": [0, 1, 2], "protein": [3, 4, 5]})
    >>> view_significance(MKLRidge(kernels), X, 2 * X[:, 0] + X[:, 6], verbose=0).significant
    ['rna']
    """
    check_number("alpha", alpha, 0, 1)
    check_number("n_folds", n_folds, 2, closed="left", integer=True)
    check_number("n_repeats", n_repeats, 1, closed="left", integer=True)
    study = Study(estimator, X, y, groups, n_jobs)
    check_number("n_folds", n_folds, 2, study.n_draws, closed="both", integer=True)
    folds = study.run(_hold_out, study.splits(n_folds, n_repeats, random_state), verbose)
    n_outputs = len(folds[0][1])

    def predictions(view: Hashable, rival: int | None) -> Floats:
        """Join each repeat's outputs of one rival of a view, or for None of the full model."""
        pooled = np.empty((n_repeats, n_outputs, len(study.draws)))
        for k, (rows, whole, rivals) in enumerate(folds):
            has_rival = rival is not None and view in rivals
            pooled[k // n_folds][:, rows] = rivals[view][rival] if has_rival else whole
        return np.array([_rescaled(study.likelihood, own / study.units) for own in pooled])

    (gains, ratios), errors = np.zeros((2, len(study.views))), np.full(len(study.views), np.nan)
    whole, used = predictions(None, None), {view for *_, rivals in folds for view in rivals}
    for k, view in enumerate(study.views):
        if view in used:
            each = [_gain_and_error(study, predictions(view, r), whole) for r in range(N_RIVALS)]
            (gains[k], errors[k]), ratios[k] = min(each), min(g / (e or np.inf) for g, e in each)
    plain = np.where(gains > NEGLIGIBLE, stdtr(study.n_draws - 1, -ratios), 1.0)
    order = np.lexsort([-gains, plain])
    adjusted = holm(plain[order])
    halves = stdtrit(study.n_draws - 1, 1 - alpha / 2) * errors
    views = [study.views[k] for k in order]
    ends = zip((gains - halves)[order].tolist(), (gains + halves)[order].tolist(), strict=True)
    is_real = isinstance(study.refits.posed.coding, RealCoding)
    return Significance(
        gains=dict(zip(views, gains[order].tolist(), strict=True)),
        intervals=dict(zip(views, ends, strict=True)),
        p_values=dict(zip(views, adjusted.tolist(), strict=True)),
        unadjusted_p_values=dict(zip(views, plain[order].tolist(), strict=True)),
        measure="R²" if is_real else "log-likelihood per row",
        alpha=float(alpha),
        n_folds=n_folds,
        n_repeats=n_repeats,
        has_covariates=study.has_covariates,
    )


def _hold_out(refits: Refits, train: Indices, design: Floats) -> FoldOutputs:
    """Fit one fold's full model, and three rivals for each view.

    The rivals are a refit without the view; the full model less the view's term; and that, plus
    the other views' ridge approximation of the term. A view without weight needs no refit: the
    optimum without it is the same.
    """
    rows, whole, rivals = np.delete(np.arange(design.shape[1]), train), refits.fit(train), {}
    for view, term in whole.terms().items():
        refit = refits.fit(train, [view], whole.start)
        rest = whole.outputs - term
        rest *= np.abs(rest).max() > 1e-6 * np.abs(term).max()
        others = (refit.outputs, rest, rest + refit.approximate(term))
        rivals[view] = np.array([unexplained(own, design)[:, rows] for own in others])
    return rows, unexplained(whole.outputs, design)[:, rows], rivals


def _rescaled(likelihood: SmoothTask, outputs: Floats) -> Floats:
    """Return the most likely positive multiple of some outputs, plus refitted nuisance terms."""
    loss, design, outputs = likelihood.smooth, likelihood.design, outputs / (outputs.std() or 1.0)
    base = spread_out(likelihood.constant(), design)

    def at(root: float) -> Floats:
        scaled = base + root**2 * outputs
        return scaled + spread_out(fit_effects(loss, design, scaled).effects, design)

    search = {"bounds": (0.0, np.sqrt(LARGEST_SPREAD)), "method": "bounded"}
    return at(minimize_scalar(lambda root: loss.value(at(root)), **search).x)


def _gain_and_error(study: Study, rival: Floats, whole: Floats) -> tuple[float, float]:
    """Return the mean gain in log-likelihood per row over a rival, and its standard error.

    Both sets of predictions have the shape (n_repeats, n_outputs, n).
    """
    loss, steps = study.likelihood.smooth, STEP * (whole - rival)
    pairs = zip(rival, steps, strict=True)
    differences = np.mean([loss.by_row(own) - loss.by_row(own + step) for own, step in pairs], 0)
    gain = float(differences.mean())
    sums = np.bincount(study.draws, differences - gain)
    error = np.sqrt(np.square(sums).sum() * len(sums) / (len(sums) - 1)) / len(differences)
    # The error is raised until gain / error is at most the z of a score test along the step. Each
    # pair of rows meets in two folds, which doubles that test's variance.
    residuals = np.array([loss.near(own).descent for own in rival])
    step = unexplained(steps.mean(axis=0), study.design)
    score = (steps * residuals).sum() / len(steps)
    spread = np.sqrt(2 * chance_variance(step, residuals.mean(axis=0), study.draws))
    return gain, float(max(error, gain * spread / score) if min(gain, score) > 0 else error)
