"""The shape and labels of a stack of ready matrices, learned in `fit`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.matrices import (
    Axis,
    LabelledMatrix,
    Matrices,
    as_row_labels,
    map_row_blocks,
    match_matrices,
    reference_axis,
    require_finite,
    split_stack,
    stack_shape,
)

DIGEST_COLUMNS = 3  # of each matrix


@dataclass(frozen=True)
class StackSchema:
    """How the estimator `owner` read its ready matrices. It has the methods of `Schema`."""

    owner: str
    n_columns: int  # the training rows
    n_kernels: int
    labels: Axis
    memory_limit: float | None  # for streaming a memory map

    @classmethod
    def learn(
        cls, owner: str, X: Any, memory_limit: float | None
    ) -> tuple["StackSchema", Matrices]:
        """Check the shape of a training stack, and return its schema and its matrices."""
        matched = match_matrices([matrix.squared_up() for matrix in split_stack(X)])
        matrices, labels = [matrix.values for matrix in matched], matched[0].columns
        shape = stack_shape(matrices)
        if shape[0] != shape[1] or shape[0] == 0:
            check_array(matrices[0], input_name="kernel 0")  # Name plainer faults first.
            raise ValueError(
                f"Precomputed kernels must be square in fit, in a stack of shape (n, n, D); got "
                f"{shape}. For a list of matrices or an array of shape (D, n, n), use "
                "mklearn.kernels.stack_kernels. Inside a wrapper that does not slice stacks, such "
                "as CalibratedClassifierCV, use the Precomputed kernel."
            )
        return cls(owner, shape[0], shape[2], labels, memory_limit), matrices

    @property
    def feature_names(self) -> NDArray[np.object_] | None:
        is_named = self.labels is not None and not all(map(str.isdigit, self.labels))
        return np.array(self.labels, dtype=object) if is_named else None

    def read(self, X: Any, columns: Indices | None = None) -> Matrices:
        """Return new rows of each matrix, checked. Labelled ones need have only the `columns`."""
        return self._checked(split_stack(X), columns)

    def reread(self, X: Any) -> Matrices:
        """Check and return the training matrices, each ordered by its row labels as in `learn`."""
        return self._checked([matrix.squared_up() for matrix in split_stack(X)], None)

    def _checked(self, given: list[LabelledMatrix], columns: Indices | None) -> Matrices:
        matrices = [matrix.values for matrix in match_matrices(given, self.labels, columns)]
        shape = stack_shape(require_finite(matrices, self.memory_limit))
        if shape[1:] != (self.n_columns, self.n_kernels):
            raise ValueError(
                f"X has {shape[1]} features, but {self.owner} is expecting {self.n_columns} "
                f"features as input. Precomputed kernels must have shape (n_new, {self.n_columns}, "
                f"{self.n_kernels}), where the columns are the training rows and the last axis the "
                f"kernels; got {shape}. mklearn.kernels.stack_kernels builds that layout."
            )
        return matrices

    def row_labels(self, X: Any) -> Any:
        """Return the labels of new rows, in the order in which they are read; or None."""
        return as_row_labels(reference_axis(matrix.rows for matrix in split_stack(X)))

    def digest(self, matrices: Matrices) -> Floats:
        """Return a few entries of each row. Reading them all would cost a good part of a fit."""
        columns = np.linspace(0, self.n_columns - 1, DIGEST_COLUMNS).astype(np.intp)

        def pick(rows: Matrices) -> Floats:
            return np.hstack([matrix[:, columns] for matrix in rows], dtype=np.float64)

        return np.vstack(map_row_blocks(pick, matrices, self.memory_limit))
