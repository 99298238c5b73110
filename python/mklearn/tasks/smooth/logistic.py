"""The log-loss of logistic regression, for two classes and for more.

A row's coefficients are its cost times (its class's indicator - some probabilities), and the dual
is the entropy of those probabilities. Everything is computed from the wrong classes' probabilities,
which keep their digits when the right one's is nearly 1.
"""

import numpy as np
from scipy.special import entr, expit, softmax, xlog1py

from mklcore.linalg import inner_products
from mklearn.common.arrays import Floats, Mask
from mklearn.tasks.smooth.loss import WIDEST, Diagonal, Local, SmoothLoss

LEAST = np.exp(-WIDEST)


class Logistic(SmoothLoss):
    """The loss sum(costs * log(1 + exp(-signs * f))), for signs of shape (1, n)."""

    name = "logistic"

    def __init__(self, signs: Floats, costs: Floats) -> None:
        self.signs, self.costs = signs, costs

    def by_row(self, outputs: Floats, errors: Floats | float = 0.0) -> Floats:
        return self.costs * np.logaddexp(0.0, errors - self.signs * outputs)[0]

    def near(self, outputs: Floats) -> Local:
        wrong, right = expit(-self.signs * outputs), expit(self.signs * outputs)
        return Diagonal(self.costs * self.signs * wrong, np.sqrt(self.costs * wrong * right)[0])

    def dual(self, coef: Floats) -> float:
        return _entropy(self.signs * coef / self.costs, self.costs)

    def slacks(self, coef: Floats) -> Floats:
        return np.append(self.signs * coef, self.costs - self.signs * coef)

    def implied(self, coef: Floats) -> Floats:
        wrong = _shares(self.signs * coef, self.costs)
        return self.signs * np.log(np.maximum(1 - wrong, LEAST) / wrong)


class Multinomial(SmoothLoss):
    """The loss sum(costs * (logsumexp(f) - the f of the class whose sign is positive))."""

    name = "logistic"

    def __init__(self, signs: Floats, costs: Floats) -> None:
        self.is_right, self.costs = signs > 0, costs
        self.n_outputs = self.n_coupled = len(signs)

    def by_row(self, outputs: Floats, errors: Floats | float = 0.0) -> Floats:
        leads = outputs + errors - (self.is_right * (outputs - errors)).sum(axis=0)
        leads[self.is_right] = -np.inf
        top = leads.max(axis=0)
        wrong = top + np.log(np.exp(leads - top).sum(axis=0))
        return self.costs * np.logaddexp(0.0, wrong)

    def near(self, outputs: Floats) -> Local:
        return Softmax(softmax(outputs, axis=0), self.is_right, self.costs)

    def dual(self, coef: Floats) -> float:
        return _entropy(-coef * ~self.is_right / self.costs, self.costs)

    def slacks(self, coef: Floats) -> Floats:
        return (self.costs * self.is_right - coef).ravel()

    def implied(self, coef: Floats) -> Floats:
        wrong = _shares(-coef, self.costs) * ~self.is_right
        return np.log(np.where(self.is_right, np.maximum(1 - wrong.sum(axis=0), LEAST), wrong))


class Softmax(Local):
    """Each row's Hessian is its cost times the covariance diag(p) - p pᵀ."""

    def __init__(self, probabilities: Floats, is_right: Mask, costs: Floats) -> None:
        wrong = costs * np.where(is_right, 0.0, probabilities)
        self.descent = is_right * wrong.sum(axis=0) - wrong
        self.size = float((wrong * (2 - probabilities) - wrong * wrong.sum(axis=0) / costs).sum())
        self._p, self._roots, self._costs = probabilities, np.sqrt(costs * probabilities), costs

    def root(self, vectors: Floats) -> Floats:
        scaled = vectors * self._roots
        scaled -= self._p * scaled.sum(axis=-2, keepdims=True)
        return scaled

    def transposed_root(self, vectors: Floats) -> Floats:
        means = np.einsum("...ci,ci->...i", vectors, self._p)
        return self._roots * (vectors - means[..., None, :])

    def gram(self, design: Floats) -> Floats:
        """Return Z W Zᵀ. To avoid cancellation, a diagonal block is minus the others' sum."""
        weighted, classes = self._p[:, None] * design * np.sqrt(self._costs), range(len(self._p))
        flat = weighted.reshape(-1, weighted.shape[-1])
        blocks = -inner_products(flat, flat).reshape(weighted.shape[:2] * 2)
        blocks[classes, :, classes] = 0.0
        blocks[classes, :, classes] = -blocks.sum(axis=2)
        return blocks.reshape(len(flat), -1)


def _entropy(wrong: Floats, costs: Floats) -> float:
    """Return the summed entropy, from the probabilities of each row's wrong classes."""
    wrong = np.clip(wrong, 0.0, 1.0)
    total = np.minimum(wrong.sum(axis=0), 1.0)
    return float((costs * (entr(wrong).sum(axis=0) - xlog1py(1 - total, -total))).sum())


def _shares(amounts: Floats, costs: Floats) -> Floats:
    """Return amounts / costs as probabilities; 0.5 where a warm start far exceeds them."""
    return np.where(amounts > 2 * costs, 0.5, np.clip(amounts / costs, LEAST, 1.0))
