"""A kernel that is 1 between equal rows and else 0, for a table that has copies of rows.

The model is judged and calibrated with each set of copies left out together, so that it is right
for new rows. But a table that has copies will bring more, and their target is known.
"""

import math
from dataclasses import replace

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.gp.calibration import Calibration, calibrate, probit_slope
from mklearn.gp.default_kernel.search import Evidence
from mklearn.gp.likelihoods import Normal
from mklearn.gp.outcome import ExactFit
from mklearn.gp.problem import Problem
from mklearn.inputs.digest import row_hashes


def with_kernel_for_copies(
    fit: ExactFit, problem: Problem, evidence: Evidence, alone: Normal
) -> ExactFit:
    """Add the kernel if there are copies. It adds nothing to the latent value of a new row.

    `alone` has each row's cavity if its copies stay.
    """
    *weights, noise = fit.estimate.variances.T
    features, has_noise = evidence.features.values, fit.targets.likelihood.has_noise
    weight = 0 * noise
    if has_noise:
        weight = _shared_noise(problem, features, noise)
    elif fit.cavity and problem.has_unmerged_copies:
        gain, calibration = _calibrate(fit, problem, fit.cavity, alone)
        weight, fit = weight + gain, replace(fit, calibration=calibration)
    if not weight.any():
        return fit
    steep = np.full(features.shape[1], 1e9)
    kernel = fit.kernels[evidence.family.structure.joint[2]].with_changes(name="Copies of rows")
    kernel = kernel.map_leaves(lambda leaf: leaf.with_changes(stretch=steep))
    scales = np.append(fit.normalization.scaled(np.ones(len(weights))), 1.0)
    estimate = fit.estimate._replace(
        variances=np.column_stack([*weights, weight, noise - has_noise * weight]),
        errors=np.insert(fit.estimate.errors, -1, math.nan, axis=1),
    )
    return replace(
        fit,
        kernels=[*fit.kernels, kernel],
        normalization=replace(fit.normalization, scales=scales),
        estimate=estimate,
        parts=np.insert(fit.parts, -1, 0.0, axis=1),
        shared_noise=has_noise * weight,
    )


def _shared_noise(problem: Problem, features: Floats, noise: Floats) -> Floats:
    """Return the part of the merged rows' noise that their copies have in common."""
    n_copies = len(problem.place_of) - len(problem.rows)
    if not n_copies or np.ptp(problem.targets.precisions):
        return 0 * noise
    if len(np.unique(row_hashes(features))) < len(features):  # They differ in other columns.
        return 0 * noise
    y = problem.response.coding.as_outputs(problem.response.y)
    latent = problem.units.standardize(y, problem.training.design.values)
    squares = np.square(latent - problem.targets.y[:, problem.place_of]).mean(axis=0).sum()
    # The prior that copies share no noise counts as two of them.
    return np.maximum(noise - (squares + 2 * noise) / (n_copies + 2), 0.0)


def _calibrate(
    fit: ExactFit, problem: Problem, together: Normal, alone: Normal
) -> tuple[float, Calibration]:
    """Fit the kernel's weight and the log-odds to each row, without its copies and with them."""
    (mean, variance), rows = together, fit.order
    has_copies = np.bincount(problem.copies)[problem.copies[rows]] > 1
    # Copies move a row's mean by its variance times their coefficients, whose sum the kernel gives.
    terms = variance.mean() * (alone.mean - mean) / variance
    parts = np.stack([[mean, 0 * terms], [alone.mean, terms]], axis=-1)[:, :, rows]
    counts = np.column_stack([np.ones(len(rows), bool), has_copies])
    signs = np.repeat(fit.targets.y[:, rows], counts.sum(axis=1), axis=1)
    slopes, biases, _ = calibrate(parts[:, :, counts], signs, probit_slope(variance))
    return variance.mean() * slopes[1] / slopes[0], Calibration(slopes[:1], biases)
