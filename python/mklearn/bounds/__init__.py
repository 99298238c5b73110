"""Generalisation bounds: `certify`, the report of `model.bounds`, and their formulas.

Each bound is a number that the error on new rows stays below, with probability 1 − delta over the
draw of the rows. The value is not clipped. Those that take `penalty` replace delta by
delta · exp(−penalty): a choice made after seeing the rows costs −ln(its weight), where the weights
of all the options sum to at most 1.
"""

from mklearn.bounds._certify import ErrorCertificate, certify
from mklearn.bounds._report import Bound, BoundReport
from mklearn.bounds._risks import (
    compression_margin,
    cortes,
    cortes_complexity,
    hull_complexity,
    kernel_complexity,
    lanckriet,
    lanckriet_complexity,
    lpboost,
    lpboost_as_printed,
    monte_carlo_complexity,
    rademacher,
    rademacher_as_printed,
    rademacher_risk,
    rademacher_union,
    srebro_ben_david,
    union_complexity,
)
from mklearn.bounds._tails import (
    code_length,
    disagreement,
    holdout,
    kl_inverse,
    mcdiarmid_tail,
    pac_bayes,
    subset_length,
)
from mklearn.common.public_names import publish

__all__ = [
    "Bound",
    "BoundReport",
    "ErrorCertificate",
    "certify",
    "code_length",
    "compression_margin",
    "cortes",
    "cortes_complexity",
    "disagreement",
    "holdout",
    "hull_complexity",
    "kernel_complexity",
    "kl_inverse",
    "lanckriet",
    "lanckriet_complexity",
    "lpboost",
    "lpboost_as_printed",
    "mcdiarmid_tail",
    "monte_carlo_complexity",
    "pac_bayes",
    "rademacher",
    "rademacher_as_printed",
    "rademacher_risk",
    "rademacher_union",
    "srebro_ben_david",
    "subset_length",
    "union_complexity",
]

new_instance = publish(__name__, [Bound, BoundReport, ErrorCertificate])
