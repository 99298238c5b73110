"""What a model keeps of its training set for the generalisation bounds, in place of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, spans
from mklearn.kernels import Kernel

# Pipelines repeat their output only up to rounding.
SAME = 1e-9
BLOCK_ENTRIES = 2**16  # of X at a time, so that the copies stay in the cache

# Reasons why no bound can come from the training rows.
ONE_MARGIN = (
    "It needs each class's output to separate that class from the rest, which multi_class="
    '"crammer_singer" does not ask for. Use the holdout bound, or multi_class="ovr".'
)
NOT_HINGE = (
    'It is proved for loss="hinge", whose model has margins, few support rows and no covariates. '
    "Use the holdout bound."
)
FITTED_TO_ROWS = (
    "Default and Standardized kernels are chosen and scaled on the training rows, in a way that no "
    "proof here covers. Use the holdout bound; or list plain kernels, such as Gaussians, on "
    'columns from StandardScaler, and declare inputs="rescaled".'
)
UNCHECKED = "The fit reached max_time before its kernels were checked. Use the holdout bound."
MATRIX_NOT_SAVED = (
    "It needs every candidate kernel, but a saved model leaves out the Precomputed matrices that "
    "have no weight. Use the holdout bound, or compute the bounds before saving."
)


@dataclass(frozen=True)
class TrainingRecord:
    """The candidate kernels, and a sketch by which the training rows are recognised.

    Ready matrices in a stack are not kept, since they come again with X.
    """

    sketch: Floats
    asked: tuple[Kernel, ...] = ()  # as the user gave them
    kernels: tuple[Kernel, ...] = ()  # with their columns and widths settled
    indefinite: tuple[int, ...] = ()
    obstacle: str | None = None  # to every bound from the training rows

    def check_rows(self, digest: Floats, targets: Any, may_differ: bool) -> bool:
        """Raise unless these are the training rows, and say whether their digest is unchanged.

        With `may_differ` the values of X may have changed, but not the number of rows or y.
        """
        kept, found = self.sketch, sketch(digest, targets)
        if found.shape != kept.shape:  # A column of numbers has become one of other objects.
            found = np.column_stack(
                [found[:, 0], np.full_like(kept[:, 1:-1], np.inf), found[:, -1]]
            )
        differs = (np.abs(found - kept) > SAME * kept[1]).any(axis=0)
        if differs[0]:
            fault = f"The model was fitted on {kept[0, 0]:.0f} rows, but X has {len(digest)}."
        elif differs[:-1].any() and not may_differ:
            fault = (
                "X differs from what was given to fit. After a pipeline, pass "
                "pipeline[:-1].transform(X); if a step such as PCA does not repeat its training "
                'output, declare inputs="learned".'
            )
        elif differs[-1]:
            fault = "y differs from what was given to fit."
        else:
            return not differs.any()
        raise ValueError(
            f"X and y must be the training rows, in the same order. {fault} New rows go in "
            "X_holdout and y_holdout."
        )


def sketch(digest: Floats, targets: Any) -> Floats:
    """Return a fingerprint of the training rows, of shape (2, 1 + digest columns + y columns).

    Entry [0, 0] is the number of rows. The rest of row 0 has a fixed random mixture of each column,
    and row 1 the same mixture of its absolute values, which scales the tolerance.
    """
    mixture = np.random.RandomState(0).uniform(0.5, 1, len(digest)) / len(digest)
    targets, sums = np.asarray(targets, dtype=np.float64), np.zeros((2, 1))
    for rows in spans(len(digest), max(BLOCK_ENTRIES // (digest.shape[1] + 1), 1)):
        values = np.column_stack([digest[rows], targets[rows]])
        sums = sums + np.einsum("i,kij->kj", mixture[rows], [values, np.abs(values)])
    return np.column_stack([[len(digest), 0], sums])
