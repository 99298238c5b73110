"""Stability selection of views, on complementary halves of the rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtr

from mklearn.common.arrays import Floats, Indices
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_number
from mklearn.common.text import Cells
from mklearn.inspection.refits import Refits
from mklearn.inspection.significance import view_significance
from mklearn.inspection.study import Report, Study, chance_variance, listing, unexplained
from mklearn.resampling.held_out import residualize

HIGHEST_LEVEL = 0.025  # of the test on the other half
# Lenient, so that two views that share a signal can both pass, where a mere echo seldom does.
LEVEL_BESIDE_STRONGER = 0.25


@dataclass(frozen=True, repr=False)
class Stability(Report):
    """What `view_stability` returns. Print it, or draw it with `plot.view_stability`.

    Each dict has every view, the most frequent first.

    Attributes
    ----------
    frequencies : dict
        The share of the halves that chose the view: it had weight, and held on the other half.
    weight_frequencies : dict
        The share in which it had weight. Noise can score high here.
    selected : list
        The views whose frequency is at least `threshold`.
    expected_false : float
        A bound on the expected number of those that predict nothing beyond the covariates. It is at
        most `max_false`.
    sentence : str
        The finding and its method, to quote.
    threshold : float
        The share of the halves that had to choose a view.
    n_subsamples : int
        The number of halves, which is twice `n_pairs`.
    has_covariates : bool
        Whether the views had to predict beyond some covariates.
    """

    frequencies: dict[Hashable, float]
    weight_frequencies: dict[Hashable, float]
    threshold: float
    expected_false: float
    n_subsamples: int
    has_covariates: bool

    @property
    def selected(self) -> list[Hashable]:
        return [view for view, share in self.frequencies.items() if share >= self.threshold]

    @property
    def sentence(self) -> str:
        found = [f"{view} ({self.frequencies[view]:.0%})" for view in self.selected]
        bound = np.ceil(100 * self.expected_false - 1e-9) / 100
        return (
            f"Of {len(self.frequencies)} views, {listing(found) if found else 'none'} had weight "
            f"and predicted the held-out half{' beyond the covariates' * self.has_covariates} in "
            f"at least {self.threshold:.0%} of {self.n_subsamples} half-samples; the expected "
            f"number of false selections is at most {bound:g}."
        )

    def _table(self) -> tuple[Cells, list[Cells]]:
        return ("view", "chosen", "had weight"), [
            (str(view), f"{share:.0%}", f"{self.weight_frequencies[view]:.0%}")
            for view, share in self.frequencies.items()
        ]


@fill_docstring(view_significance)
def view_stability(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    max_false: float = 1.0,
    threshold: float = 0.6,
    n_pairs: int = 25,
    n_jobs: int | None = None,
    verbose: int | None = None,
    random_state: Any = None,
) -> Stability:
    """Find the views, such as pathways, that are chosen whichever rows are drawn.

    The rows are split in halves again and again, and the estimator is fitted to each half. A half
    chooses a view if it gives it weight, and the view's term then passes a score test on the other
    half, beyond the covariates. A penalty always gives weight to something, but noise seldom passes
    that test. It must also show some sign of adding to the views with larger terms, so that one
    which only echoes another is seldom chosen.

    Parameters
    ----------
    estimator : MKLClassifier, MKLRegressor, MKLRidge, MKLCox, a tuner, or a Bayesian estimator
        It is not changed. A sparse penalty, such as the default "l1", suits best. A tuner stands
        for its choice, which is made once, on all the rows, unless it is fitted already. A
        pipeline's earlier steps are fitted on each half.
    {X, y}
    groups : array of shape (n,), default=None
        Rows of one group, such as a patient, stay in the same half and count as one draw. Without
        groups, copies of a row do.
    max_false : float, default=1.0
        The most views without any signal that may be selected, on average.
    threshold : float, default=0.6
        The share of the halves that must choose a view.
    n_pairs : int, default=25
        The number of splits into two halves.
    {n_jobs, verbose, random_state}

    Returns
    -------
    Stability
        How often each view was chosen, and which are selected.

    Examples
    --------
    >>> from mklearn import MKLRidge
    >>> from mklearn.kernels import Linear, per_feature
    >>> X = np.random.RandomState(0).randn(100, 9)
    >>> model = MKLRidge(per_feature(Linear(), 8))
    >>> view_stability(model, X, X[:, 3] + X[:, 8], n_pairs=5, verbose=0).selected
    ['x3']
    """
    check_number("max_false", max_false, 0)
    check_number("threshold", threshold, 0, 1, closed="right")
    check_number("n_pairs", n_pairs, 1, closed="left", integer=True)
    study = Study(estimator, X, y, groups, n_jobs)
    job = partial(_test_on_other_half, study.likelihood.targets / study.units, study.draws)
    halves = study.run(job, study.splits(2, n_pairs, random_state), verbose)
    # On average a half makes level × tests false choices at most. Then use Markov's inequality.
    levels = [min(max_false * threshold / max(len(half), 1), HIGHEST_LEVEL) for half in halves]
    pairs = list(zip(halves, levels, strict=True))
    bound = float(np.mean([len(half) * level for half, level in pairs])) / threshold
    chosen = {v: sum(half.get(v, 1) <= level for half, level in pairs) for v in study.views}
    kept = {view: sum(view in half for half in halves) for view in study.views}
    order = sorted(study.views, key=lambda view: (-chosen[view], -kept[view]))
    return Stability(
        frequencies={view: chosen[view] / len(halves) for view in order},
        weight_frequencies={view: kept[view] / len(halves) for view in order},
        threshold=float(threshold),
        expected_false=min(bound, max_false),
        n_subsamples=len(halves),
        has_covariates=study.has_covariates,
    )


def _test_on_other_half(
    residuals: Floats, draws: Indices, refits: Refits, train: Indices, design: Floats
) -> dict[Hashable, float]:
    """Fit one half, and test each view's term against the null residuals of the other half.

    It returns the p-values of the views that have weight. A view has p = 1 unless it also passes a
    lenient test beside the views with larger terms.
    """
    rows, terms = np.delete(np.arange(len(draws)), train), refits.fit(train).terms()
    numbers = np.unique(draws[rows], return_inverse=True)[1]
    residuals, design = residuals[:, rows], design[:, rows]

    def test(term: Floats, errors: Floats) -> float:
        sums = np.bincount(numbers, (term * errors).sum(axis=0))
        variance = max(np.square(sums).sum(), chance_variance(term, errors, numbers))
        ratio = sums.sum() / (np.sqrt(variance) or np.inf)
        return float(stdtr(max(len(sums) - len(design), 1), -ratio))

    p_values, stronger, ones = {}, np.zeros((1, residuals.size)), np.ones(residuals.size)
    for view in sorted(terms, key=lambda view: -terms[view][:, train].var(axis=1).sum()):
        term = unexplained(terms[view][:, rows], design)
        own, left = residualize(np.array([term.ravel(), residuals.ravel()]), stronger, ones)
        adds = test(own.reshape(term.shape), left.reshape(term.shape)) <= LEVEL_BESIDE_STRONGER
        p_values[view] = test(term, residuals) if adds else 1.0
        stronger += term.ravel()
    return p_values
