"""Class probabilities from a classifier's outputs."""

import numpy as np
from scipy.special import log_softmax

from mklearn.common.arrays import Floats

Link = tuple[float, float]


def log_probabilities(outputs: Floats, link: Link | None) -> Floats:
    """Return the classes' log probabilities, from outputs of shape (n_rows, n_outputs).

    Without a `link` the outputs are log-odds. With one, they are of least squares on ±1, where (f
    + 1) / 2 estimates a probability but can be negative. That is clipped by a softplus, raised to a
    power and normalised; `link` has the softplus's scale and the power. Either way, the class with
    the largest output is the most probable.
    """
    if link is None:
        is_binary = outputs.shape[1] == 1
        return log_softmax(np.hstack([-outputs, outputs]) / 2 if is_binary else outputs, axis=1)
    softness, power = link
    scaled = (outputs + 1) / (2 * softness)
    logs = np.where(scaled < -30, scaled, np.log(np.logaddexp(0.0, np.maximum(scaled, -30.0))))
    return log_softmax(power * logs, axis=1)


def probabilities(outputs: Floats, link: Link | None) -> Floats:
    return np.exp(log_probabilities(outputs, link))
