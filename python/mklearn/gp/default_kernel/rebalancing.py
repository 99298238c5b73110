"""A second look at the weights of kernels on text, sequences and fingerprints, for classes.

Such a kernel is mostly its diagonal, which acts as noise. Where classes are more predictable than
that allows, the evidence gives the weight to a coarser kernel for its confidence alone. But the
log-odds are scaled on rows left out anyway, so the loss of those rows is the better judge.
"""

import numpy as np

from mklearn.common.arrays import Indices
from mklearn.gp.calibration import calibrate, probit_slope
from mklearn.gp.default_kernel.search import HyperparameterSearch
from mklearn.inputs.codings import log_probabilities

LEAST_SHARE = 0.05  # of these kernels' weight, for one to be tried with less
CUT, LEAST_GAIN = 8.0, 1.0  # The gain is in the log-likelihood of the rows left out.


def rebalance(search: HyperparameterSearch, classes: Indices) -> None:
    """Move weight from each fixed kernel to the others, while rows left out gain by it."""
    family = search.evidence.family
    if len(fixed := list(family.structure.fixed)) < 2:
        return
    weights, kept = family.at(search.z).weights[fixed], family.prior
    try:
        least = _left_out_loss(search, classes)
        for j in np.argsort(-weights):
            while LEAST_SHARE < weights[j] / weights.sum() < 1 - 1e-4:
                factors = np.where(np.arange(len(fixed)) == j, 1 / CUT, 1.0)
                factors *= weights.sum() / (weights @ factors)
                family.prior = kept.shifted({"fixed weights": np.log(factors)})
                if (loss := _left_out_loss(search, classes)) > least - LEAST_GAIN:
                    break
                least, kept, weights = loss, family.prior, weights * factors
    finally:
        family.prior = kept


def _left_out_loss(search: HyperparameterSearch, classes: Indices) -> float:
    """Return the log-loss of the searched rows, each left out, once the log-odds are calibrated."""
    evidence, rows = search.evidence, np.sort(search.rows)
    mean, variance = search.left_out(evidence, search.z, rows, 2)
    signs, order = evidence.targets.y[:, rows], np.searchsorted(rows, search.rows)
    calibration = calibrate(mean[None][..., order], signs[:, order], probit_slope(variance))
    logs = log_probabilities(calibration.apply(mean[None]).T, calibration.link)
    return -float(logs[np.arange(len(rows)), classes[rows]].sum())
