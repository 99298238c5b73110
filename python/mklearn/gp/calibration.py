"""From a classifier's latent values to log-odds, fitted on rows left out.

Arrays have the shape (n_outputs, n_rows), and `signs` are the targets ±1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from mklearn.common.arrays import Floats
from mklearn.inputs.codings import Link, log_probabilities

LOGIT_PER_PROBIT = 1.7  # Φ(z) is within 0.01 of expit(1.7 z).
MOST_ENTRIES, LEAST_ROWS = 2**16, 200  # that are used, from the front
MIXING_SPREAD = 0.13  # the prior's standard deviation for the effect of one class on another


class Calibration(NamedTuple):
    """The outputs are mixing @ Σ slopes · parts of the latent value + biases.

    Without a link they are log-odds.
    """

    slopes: Floats
    biases: Floats
    link: Link | None = None
    mixing: Floats | float = 1.0  # of the outputs

    @classmethod
    def none(cls, n_outputs: int, slope: float = 1.0) -> "Calibration":
        return cls(np.array([slope]), np.zeros(n_outputs))

    def apply(self, parts: Floats) -> Floats:
        return np.dot(self.mixing, np.tensordot(self.slopes, parts, 1)) + self.biases[:, None]

    def with_mixing(self, latent: Floats, signs: Floats) -> "Calibration":
        """Let each class's log-odds draw on all the left-out latent values: matrix scaling.

        Each was fitted against the rest, and knows nothing of which classes compete for a row.
        """
        count, size = _count_used(signs), len(signs)
        outputs, labels = self.apply(latent[None, :, :count]), signs[:, :count] > 0
        centres = outputs.mean(axis=1)
        terms = np.vstack([MIXING_SPREAD * (outputs - centres[:, None]), np.ones(labels.shape[1])])

        def loss(x: Floats) -> tuple[float, Floats]:
            logs = log_softmax(outputs + x.reshape(size, -1) @ terms, axis=0)
            return x @ x / 2 - logs[labels].sum(), x + ((np.exp(logs) - labels) @ terms.T).ravel()

        x = minimize(loss, np.zeros(size * (size + 1)), jac=True, method="L-BFGS-B", tol=1e-14).x
        changes, shifts = MIXING_SPREAD * x.reshape(size, -1)[:, :-1], x[size :: size + 1]
        biases = self.biases + changes @ (self.biases - centres) + shifts
        return self._replace(biases=biases, mixing=np.eye(size) + changes)


def probit_slope(variances: Floats | float) -> float:
    """Return the slope of the log-odds in the mean, for latent values with these variances."""
    return LOGIT_PER_PROBIT / math.sqrt(1 + float(np.mean(variances)))


def calibrate(
    parts: Floats, signs: Floats, slope: float | None, are_exclusive: bool = True
) -> Calibration:
    """Fit to left-out values that are the sum of some `parts`, with the rows in random order.

    `slope` is the one that the likelihood implies, and is the centre of a prior. Least squares
    implies none; and with many classes its outputs estimate probabilities, which need a link.
    Unless the outputs `are_exclusive` classes, each is a label with log-odds of its own.
    """
    count = _count_used(signs)
    parts, signs = parts[..., :count], signs[:, :count]
    labels, is_softmax = signs > 0, are_exclusive and len(signs) > 1
    if slope is None and is_softmax:
        link = _fit_link(parts.sum(axis=0), labels)
        return Calibration(np.ones(len(parts)), np.zeros(len(signs)), link)
    centres, n_parts = parts.mean(axis=2), len(parts)
    start, strength = (2.0, 0.1) if slope is None else (slope, 1.0)
    centred = start * (parts - centres[..., None])
    levels = start * centres.sum(axis=0)

    def loss(x: Floats) -> tuple[float, Floats]:
        factors = np.exp(x[:n_parts])
        outputs = np.tensordot(factors, centred, 1) + (levels + x[n_parts:])[:, None]
        logs = log_softmax(outputs, axis=0) if is_softmax else log_expit(outputs)
        excess = np.exp(logs) - labels
        fit = logs[labels].sum() if is_softmax else log_expit(signs * outputs).sum()
        gradient = np.append(factors * np.einsum("pci,ci->p", centred, excess), excess.sum(axis=1))
        return strength * x @ x - fit, gradient + 2 * strength * x

    size, options = n_parts + len(signs), {"ftol": 1e-14, "gtol": 1e-9}
    bounds = [(-9, 9)] * n_parts + [(None, None)] * len(signs)
    x = minimize(
        loss, np.zeros(size), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    slopes = start * np.exp(x[:n_parts])
    return Calibration(slopes, levels + x[n_parts:] - slopes @ centres)


def _count_used(signs: Floats) -> int:
    """Return how many rows, from the front, a calibration is fitted to."""
    return max(MOST_ENTRIES // len(signs), LEAST_ROWS)


def _fit_link(outputs: Floats, labels: NDArray[np.bool_]) -> Link:
    """Return the softness and the power for `log_probabilities`, under a weak prior.

    As in Platt's scaling the labels are softened, so that no model claims certainty.
    """
    doubt = 1 / (2 + labels.shape[1] / 2)
    soft = np.where(labels, 1 - doubt, doubt / (len(labels) - 1)).T

    def loss(x: Floats) -> float:
        logs = log_probabilities(outputs.T, (math.exp(x[0]), math.exp(x[1])))
        return float((x[0] + 2) ** 2 / 4 + x[1] ** 2 / 8 - (soft * logs).sum())

    x = minimize(loss, [-2.0, 0.0], jac="3-point", method="L-BFGS-B", bounds=[(-9, 9)] * 2).x
    return math.exp(x[0]), math.exp(x[1])
