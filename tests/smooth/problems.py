"""Small problems for the smooth losses, and their values from the definitions."""

import cvxpy as cp
import numpy as np
from sklearn.base import is_classifier

from mklearn import MKLClassifier, MKLCox, MKLRidge
from tests import truth

KINDS = ("binary", "multinomial", "cox", "ridge")


def records(events, times):
    return np.rec.fromarrays([np.asarray(events, bool), times], names="event,time")


def survival(score, seed=0):
    """Times that are often tied, some of them 0, with a third censored."""
    random = np.random.RandomState(seed)
    times = np.floor(4 * random.exponential(np.exp(-score)))
    return records(random.rand(len(score)) < 0.67, times)


def problem(kind, n_rows=40, seed=0):
    """Column 4 is a number and column 5 a flag, for use as covariates."""
    random = np.random.RandomState(seed)
    X = random.randn(n_rows, 6)
    X[:, 4], X[:, 5] = 50 + 10 * X[:, 4], X[:, 5] > 0
    score = np.sin(2 * X[:, 0]) + X[:, 1] + X[:, 4] / 20 - 2.5
    noisy = score + random.logistic(size=n_rows)
    if kind == "cox":
        return X, survival(score, seed)
    if kind == "ridge":
        return X, np.column_stack([noisy, X[:, 2] + 100])
    return X, np.digitize(noisy, np.quantile(noisy, [0.5] if kind == "binary" else [0.3, 0.6]))


def make(kind, kernels=None, C=1.0, **options):
    if kind == "ridge":
        return MKLRidge(kernels, alpha=1 / C, **options)
    if kind == "cox":
        return MKLCox(kernels, C=C, **options)
    return MKLClassifier(kernels, C=C, loss="log_loss", **options)


def outputs(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def loss(kind, scores, y, ties="efron", strata=None):
    """The loss of outputs of shape (n_outputs, n), as a cvxpy expression."""
    if kind == "ridge":
        return cp.sum_squares(y.T - scores) / 2
    if kind == "binary":
        return cp.sum(cp.logistic(-cp.multiply(truth.signs(y), scores)))
    if kind == "multinomial":
        return cp.sum(cp.log_sum_exp(scores, axis=0)) - cp.sum(
            cp.multiply(truth.signs(y) > 0, scores)
        )
    f, times, total = scores[0], y["time"], 0
    strata = np.zeros(len(y)) if strata is None else strata
    for stratum, time in sorted(set(zip(strata[y["event"]], times[y["event"]], strict=True))):
        at_risk = np.flatnonzero((strata == stratum) & (times >= time))
        is_tied = (y["event"] & (times == time))[at_risk]
        for gone, row in enumerate(at_risk[is_tied]):
            weights = 1 - is_tied * (ties == "efron") * gone / is_tied.sum()
            total += cp.log_sum_exp(f[at_risk] + np.log(weights)) - f[row]
    return total


def conic_optimum(kind, grams, covariates, y, penalty, C):
    n_outputs = {"multinomial": 3, "ridge": 2}.get(kind, 1)
    design = np.vstack([np.ones(len(y)), (covariates - covariates.mean(axis=0)).T])
    a, constraints = cp.Variable(len(grams), nonneg=True), []
    scores = cp.Variable((n_outputs, len(design))) @ design
    for j, K in enumerate(grams):
        values, vectors = np.linalg.eigh(K)
        keep = values >= 1e-13 * values[-1]
        w = cp.Variable((n_outputs, keep.sum()))
        scores = scores + w @ (vectors[:, keep] * np.sqrt(values[keep])).T
        constraints.append(cp.norm(w, "fro") <= a[j])
    objective = truth.squared_norm(penalty, a) / 2 + C * loss(kind, scores, y)
    return truth.solve(cp.Minimize(objective), constraints)


def objective_of(kind, model, grams, X, y, penalty, C):
    coef, support = model.dual_coef_, model.support_
    norms = [np.sqrt(max(np.sum(coef @ K[np.ix_(support, support)] * coef), 0)) for K in grams]
    scores = cp.Constant(outputs(model, X).reshape(len(X), -1).T)
    size = truth.penalty_value(penalty, model.kernel_weights_ * norms)
    return size / 2 + C * loss(kind, scores, y).value
