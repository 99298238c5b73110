"""Choosing the law of a new y from the rows left out, and scoring and describing the result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, ndtr, ndtri, stdtrit
from scipy.stats import jarque_bera

from mklearn.common.arrays import Floats, Indices
from mklearn.gp.laws import SCORES, CountLaw, Law, OrdinalLaw, RealLaw, tabulated
from mklearn.gp.likelihoods import Likelihood, Ordinal, Poisson
from mklearn.gp.noise import NoiseModel
from mklearn.gp.problem import Problem
from mklearn.gp.response import TargetCoding
from mklearn.inputs.codings import ClassCoding, LabelCoding, Link, log_probabilities
from mklearn.kernels import Kernel
from mklearn.kernels.masked import unmasked

LEAST_ROWS = 60  # for the errors to show their shape, or how they vary
NOT_NORMAL = 0.001  # the p-value at which they get their own shape
LEAST_NEGATIVES = 2.0  # that the law without a floor expects, for their absence to show a bound
FREE_SHARE = 0.5  # of the degrees of freedom, that are left once the kernel is learned


class LeftOut(NamedTuple):
    """Some of a problem's distinct rows in random order, each left out with its subject."""

    places: Indices
    means: Floats  # (n, n_outputs), in the units of the function
    totals: Floats  # the variances of a new y of the same precision; NaN where they are not known


def choose_law(
    problem: Problem,
    likelihood: Likelihood,
    kernels: Sequence[Kernel],
    left_out: LeftOut,
    noise: Floats,
    between: float,
) -> Law:
    """Return the law for a fit with these bound `kernels`, but for two classes its log-odds alone.

    `between` is the groups' share of the `noise`.
    """
    coding, (_, means, totals) = problem.response.coding, left_out
    if isinstance(likelihood, Poisson):
        typical = np.average(totals, weights=np.exp(means - means.max()))
        return CountLaw(noise=noise, typical=float(typical), dispersion=likelihood.dispersion)
    if isinstance(likelihood, Ordinal) and isinstance(coding, ClassCoding):
        assert coding.ranks is not None
        gaps = likelihood.parameters
        return OrdinalLaw(noise=noise, typical=totals.mean(), log_gaps=gaps, ranks=coding.ranks)
    if not problem.response.is_real:
        return Law()
    # By Satterthwaite's rule, the variance between few groups is known less well than the rest.
    n_ratios = 0 if problem.structure else len(kernels)  # that no prior holds
    within = max(len(problem.rows) - len(problem.targets.design) - n_ratios, 1)
    among = max(len(np.unique(problem.subjects)) - 1, 1)
    freedom = 1 / (between**2 / among + (1 - between) ** 2 / within)
    freedom = max(freedom * FREE_SHARE, min(freedom, 4.0))
    law = RealLaw(noise=noise, errors=-np.sign(SCORES) * stdtrit(freedom, ndtr(-np.abs(SCORES))))
    return _adapted(law, problem, kernels, left_out) if problem.response.adapts else law


def _adapted(
    law: RealLaw, problem: Problem, kernels: Sequence[Kernel], left_out: LeftOut
) -> RealLaw:
    """Give a law the warp, and the floor, varying noise and shape of errors that the rows show."""
    (places, means, totals), warp = left_out, problem.units.warp
    y, is_default = problem.y[:, places].T, problem.settings.kernels is None
    spreads = np.sqrt(np.where(np.isnan(totals), np.square(warp(y) - means).mean(axis=0), totals))
    spreads += 1e-300
    errors, X = (warp(y) - means) / spreads, problem.X[places]
    expected = ndtr(-means / spreads).sum(axis=0) + (y == 0).sum(axis=0)
    is_bound = (problem.y.min(axis=1) >= 0) & ((expected >= LEAST_NEGATIVES) | (warp.rate > 0))
    law = replace(law, floors=np.where(is_bound, 0.0, -np.inf), warp=warp, is_plain=not is_default)
    if y.shape[1] == 1 and len(y) >= LEAST_ROWS and errors.std() > 1e-6:
        if is_default:
            metric = None if problem.joint is None else unmasked(kernels[problem.joint])
            varying = NoiseModel.fit(metric, X, means[:, 0], errors[:, 0], problem.subjects[places])
            law = replace(law, varying=varying, usual=float(np.quantile(spreads, 0.98)) ** 2)
        law = replace(law, lattice=_lattice(problem.y[0]))
        errors = np.sort((errors / law.factors(X, means)).ravel())
        independent = len(np.unique(problem.subjects[places])) / len(y)
        if jarque_bera(errors).pvalue < NOT_NORMAL * independent:
            scores = ndtri(np.arange(1, len(errors) + 1) / (len(errors) + 1))
            law = replace(law, errors=tabulated(SCORES, scores, errors))
        elif law.varying:
            law = replace(law, errors=law.errors * math.sqrt(np.square(errors).mean()))
    return replace(law, lift=warp.lift(y, means))


def _lattice(y: Floats) -> tuple[float, ...]:
    """Return the least y and a step, if y is as discrete as counts or ratings are."""
    values = np.unique(y)
    if not 2 <= len(values) <= len(y) / 4:
        return ()
    steps = (values - values[0]) / (step := float(np.diff(values).min()))
    return (float(values[0]), step) if np.abs(steps - np.round(steps)).max() < 1e-6 else ()


def probabilities_of(coding: TargetCoding, link: Link | None, outputs: Floats) -> Floats:
    """Return the probability of each class, or of each label."""
    is_multilabel = isinstance(coding, LabelCoding)
    return expit(outputs) if is_multilabel else np.exp(log_probabilities(outputs, link))


class Scorer(NamedTuple):
    """The left-out R² or log-loss, from sums that can be added over batches of rows."""

    coding: TargetCoding
    link: Link | None
    centres: Floats  # near the targets' means, so that their squares lose no digits
    has_exposures: bool

    @classmethod
    def of(cls, problem: Problem, link: Link | None) -> "Scorer":
        coding, likelihood = problem.response.coding, problem.response.likelihood
        return cls(coding, link, np.median(problem.y, axis=1), isinstance(likelihood, Poisson))

    def sums(self, y: Any, precisions: Floats, outputs: Floats) -> Floats:
        """Return the sums of 1, y, y² and the losses. y is as the coding reads it."""
        if isinstance(self.coding, ClassCoding):
            losses = -log_probabilities(outputs, self.link)[np.arange(len(y)), y][:, None]
            y = 0 * losses
        elif isinstance(self.coding, LabelCoding):
            losses = -log_expit((2 * y - 1) * outputs)
        else:
            y = y.reshape(outputs.shape)
            losses = np.square(y - outputs * precisions[:, None] ** self.has_exposures)
            y = y - self.centres
        return np.array([np.ones(y.shape), y, y * y, losses]).sum(axis=1)

    def score(self, sums: Floats) -> float:
        count, total, squares, losses = sums
        if isinstance(self.coding, ClassCoding | LabelCoding):
            return float(np.mean(losses / count))
        spread = squares - total**2 / count
        return float(np.mean(1 - losses / np.where(spread > 0, spread, np.inf)))


def describe(law: Law, problem: Problem) -> tuple[str, ...]:
    """Say in plain words what the model takes y to be."""
    if isinstance(law, CountLaw):
        alpha = law.dispersion
        kind = f"negative binomial, with the dispersion {alpha:.3g}" if alpha else "Poisson"
        return (f"The counts are {kind}. Variances and coefficients are on the log scale.",)
    if isinstance(law, OrdinalLaw) and isinstance(coding := problem.response.coding, ClassCoding):
        order = " < ".join(map(str, coding.classes[np.argsort(law.ranks)]))
        return (f"The classes are ordered, {order}. Variances are on the latent probit scale.",)
    if not isinstance(law, RealLaw):
        return ()
    notes = []
    if rate := law.warp.rate:
        pole = law.warp.centre - 1 / rate
        sign = "−" if pole > 0 else "+"
        distance = f"y {sign} {abs(pole):.4g}" if rate > 0 else f"{pole:.4g} − y"
        notes.append(
            f"y is skewed, so the model is of log({distance}). Predictions are means of y itself; "
            f"variances and coefficients hold where y is near {law.warp.centre:.4g}."
        )
    if varying := law.varying:
        names = ["the prediction"]
        if metric := varying.metric:
            header = problem.training.schema.header
            names += [header.describe((metric.columns[k],)) for k in metric.feature_columns]
        causes = ", ".join(dict.fromkeys(names[k] for k in varying.features))
        notes.append(f"The noise, and so the width of the intervals, varies with: {causes}.")
    if np.any(law.floors == 0):
        notes.append("y is never negative, so no prediction or limit is.")
    return tuple(notes)
