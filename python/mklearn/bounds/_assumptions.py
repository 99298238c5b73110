"""What about the kernels depends on the training rows, and whether that can be repaired."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mklearn.bounds._subject import Subject
from mklearn.bounds._tails import subset_length
from mklearn.common.arrays import Mask
from mklearn.common.messages import name_some
from mklearn.inputs.statistics import Moments, column_moments
from mklearn.inputs.table import Rows, is_sparse, objects_of, stored_values, with_values
from mklearn.kernels import BasisProduct, Delta, Gaussian, Kernel, KernelSum
from mklearn.kernels.formulas import InnerProductKernel
from mklearn.kernels.masked import unmasked
from mklearn.kernels.requests import leaves_of

INPUTS = (None, "fixed", "rescaled", "learned")
LEAST_ROWS = 4
CLOSE = 1e-5
# Which columns were rescaled is read from the rows. The reading that `inputs` suggests has weight 1
# in the union bound, and all the others share this much more.
OTHER_READINGS = 0.1
EVERY_CLASS = "Assumes that every class occurs in y."
MOST_DENSE_ENTRIES = 2**24  # of a sparse X. Repairing its scales shifts its zeros.
USE_HOLDOUT = "The holdout bound needs no such assumption."
OTHER_LABELS = "y has a class that had no weight in fit. Fit without its rows, or give them weight."


class Assumptions(NamedTuple):
    valid: bool
    reason: str
    # Whether scales and widths are to be measured again on the guide, and if so:
    remeasure: bool
    rescaled: Mask  # the columns that were shifted and scaled on the training rows
    min_max: Mask  # those of them that run from 0 to 1
    covered: Mask  # the kernels whose functions can be rewritten on the new coordinates
    cost: float  # in nats, for having read the two masks from the rows


def assess(subject: Subject) -> Assumptions:
    rescaled, min_max, cost = _read_columns(subject)
    covered = np.array([_is_covered(k, subject, rescaled) for k in subject.kernels])
    has_widths = any(map(measured_rule, subject.asked))
    remeasure, is_declared = has_widths or bool(rescaled.any()), subject.inputs is not None
    if obstacle := _obstacle(subject, rescaled, covered, remeasure):
        reason, nothing = f"{obstacle} {USE_HOLDOUT}", np.zeros_like(rescaled)
        return Assumptions(False, reason, False, nothing, nothing, np.ones_like(covered), 0)
    reason = _assumed(subject, rescaled, has_widths) if is_declared else _undeclared(rescaled)
    return Assumptions(is_declared, reason, remeasure, rescaled, min_max, covered, cost)


def assess_grid(subject: Subject, has_fixed_basis: bool) -> tuple[bool, str]:
    """Return whether a hierarchical classifier's bound is valid, and why."""
    if subject.has_other_labels:
        obstacle = OTHER_LABELS
    elif not has_fixed_basis:
        obstacle = (
            'It needs kernels that do not depend on these rows, as with basis="cosine". The value '
            "shown takes the polynomials as fixed, and as largest on these rows."
        )
    elif subject.inputs != "fixed" or _look_min_max_scaled(subject.X).any():
        obstacle = (
            'It needs inputs="fixed": columns brought between 0 and 1 by limits that were not '
            "measured on these rows."
        )
    else:
        reason = "Assumes independent rows, and a degree that was not chosen on them."
        return True, f"{reason} {EVERY_CLASS}"
    return False, f"{obstacle} {USE_HOLDOUT}"


def measured_rule(kernel: Kernel) -> str | None:
    """Return the rule by which `fit` measures a kernel's width, if it does."""
    return unmasked(kernel).measured_rule


def _look_min_max_scaled(X: Rows) -> Mask:
    """Mark the columns that run from exactly 0 to 1, and are not merely binary."""
    values = stored_values(X)
    between = with_values(X, (values > CLOSE) & (values < 1 - CLOSE)).sum(axis=0)
    return _spans_unit_range(column_moments(X, np.ones(len(X)))) & (np.ravel(between) > 0)


def _spans_unit_range(moments: Moments) -> Mask:
    return (np.abs(moments.low) <= CLOSE) & (np.abs(moments.high - 1) <= CLOSE)


def _read_columns(subject: Subject) -> tuple[Mask, Mask, float]:
    X, read = subject.X, np.zeros(subject.X.shape[1], dtype=bool)
    for columns in {kernel.columns for kernel in subject.kernels}:
        read[list(columns)] = True
    read[list(objects_of(X))] = False
    mean, variance, low, high, count = moments = column_moments(X, np.ones(len(X)))
    if subject.inputs == "rescaled":
        rescaled, min_max = read, read & _spans_unit_range(moments)
    else:
        min_max = read & _look_min_max_scaled(X)
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = np.sqrt([variance, variance * count / np.maximum(count - 1, 1)])
            is_centred = (np.abs(mean) <= CLOSE) | is_sparse(X)  # Scalers leave zeros alone.
            standard = is_centred & (np.abs(deviations - 1) <= CLOSE).any(axis=0)
        rescaled = read & (standard | min_max)
        rescaled |= rescaled.any() & read & (low == high)
    cost = 0.0
    if subject.inputs != "rescaled" and rescaled.any():
        cost += _mask_length(rescaled[read])
    if cost or min_max.any():
        cost += _mask_length(min_max[rescaled]) - math.log(OTHER_READINGS)
    return rescaled, min_max, cost


def _mask_length(mask: Mask) -> float:
    count = int(mask.sum())
    return math.log(2) + subset_length(min(count, len(mask) - count), len(mask))


def _is_covered(kernel: Kernel, subject: Subject, rescaled: Mask) -> bool:
    if isinstance(unmasked(kernel), Gaussian | Delta) or not rescaled[list(kernel.columns)].any():
        return True
    if not isinstance(kernel, InnerProductKernel) or subject.normalization.has_row_factors:
        return False
    _, offset, degree = kernel.profile()
    return degree == 1 or offset > 0


def _obstacle(subject: Subject, rescaled: Mask, covered: Mask, remeasure: bool) -> str | None:
    def names(positions: Sequence[int]) -> str:
        return name_some([str(subject.kernels[j].name) for j in positions])

    if subject.indefinite:
        return (
            f"Kernel {names(subject.indefinite)} is not positive semidefinite, so its functions "
            "have no norm. Use a kernel that is so by its formula: a matrix that was clipped, "
            'shifted or centred on these rows counts as inputs="learned".'
        )
    if subject.has_other_labels:
        return OTHER_LABELS
    if subject.inputs == "learned":
        return (
            'The inputs are "learned": steps such as PCA or feature selection can overfit these '
            'rows unseen. Fit those steps on other rows, and declare inputs="fixed".'
        )
    if fitted := [j for j, kernel in enumerate(subject.asked) if _may_be_fitted(kernel)]:
        return (
            f"Kernel {names(fitted)} was learned by a fit, has a function pick its columns, or "
            "has a measured width for which no repair is known, so it may depend on these rows. "
            "List the plain kernels, name their columns, and give a number for gamma in all but "
            "plain Gaussians."
        )
    needed = subject.active.tolist() if covered.any() else range(len(covered))
    if lacking := [j for j in needed if not covered[j]]:
        cause = "The inputs are rescaled on the training rows"
        if subject.inputs != "rescaled":
            cause = (
                "Some columns have exactly mean 0 and deviation 1, or the range 0 to 1, and so "
                "count as rescaled on the training rows"
            )
        return (
            f"{cause}. No repair is known for kernel {names(lacking)}. Use a scale that is fixed "
            'or fitted on other rows, with inputs="fixed"; or use Gaussians, or linear and '
            "polynomial (coef0 > 0) kernels without cosine normalisation or missing rows."
        )
    if remeasure and subject.n_rows < LEAST_ROWS:
        return f"Repairing measured scales and widths takes at least {LEAST_ROWS} rows."
    if is_sparse(subject.X) and rescaled.any() and math.prod(subject.X.shape) > MOST_DENSE_ENTRIES:
        return (
            "Some columns were rescaled on the training rows, and repairing that would make this "
            'large sparse X dense. Use a scale that is fixed, with inputs="fixed".'
        )
    return None


def _may_be_fitted(kernel: Kernel) -> bool:
    family = list(unmasked(kernel).family())
    unrepaired = [] if isinstance(family[0], Gaussian) else family
    return any(map(_is_fitted_itself, family)) or any(map(measured_rule, unrepaired))


def _is_fitted_itself(kernel: Kernel) -> bool:
    if callable(kernel.columns):
        from sklearn.compose import make_column_selector  # Slow to import, and rarely needed.

        if not isinstance(kernel.columns, make_column_selector):
            return True
    return isinstance(kernel, KernelSum | BasisProduct)


def _undeclared(rescaled: Mask) -> str:
    return (
        'The inputs are undeclared. Pass inputs="fixed" if nothing before the model was fitted on '
        'these rows, or inputs="rescaled" if only a shift and scale for each column was. The value '
        f"shown guesses that they are {'rescaled' if rescaled.any() else 'fixed'}. {USE_HOLDOUT}"
    )


def _assumed(subject: Subject, rescaled: Mask, has_widths: bool) -> str:
    reason = "Assumes independent rows, and a list of kernels that was not chosen on them. "
    reason += EVERY_CLASS
    if not all(kernel.profiled for kernel in subject.kernels):
        reason += (
            " Takes the supplied kernels to be positive semidefinite, and not centred, clipped or "
            "tuned on these rows."
        )
    if any(kernel.takes_missing for kernel in subject.kernels):
        reason += " Covers no row that lacks a view which all these rows have."
    if any(isinstance(leaf, Delta) for leaf in leaves_of(subject.kernels)):
        reason += " Assumes that new rows spell the known categories as these rows do."
    repaired = [f"the scales of {rescaled.sum()} rescaled columns"] * bool(rescaled.any())
    repaired += ["the measured bandwidths"] * has_widths
    if repaired:
        reason += f" Repaired {' and '.join(repaired)} by measuring again on half of the rows."
    return reason
