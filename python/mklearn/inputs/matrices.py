"""Ready kernel matrices: reading them in place, and matching labelled ones by label."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array

from mklcore.threads import call_each
from mklearn.common.arrays import Floats, Indices, spans, tile_side
from mklearn.common.memory import require_memory
from mklearn.common.memory_maps import page_releaser
from mklearn.common.messages import show_value
from mklearn.inputs.row_labels import as_texts, row_labels_of
from mklearn.inputs.source import as_frame

T = TypeVar("T")
Matrices = list[NDArray[Any]]
# The labels of rows or columns, as text, since a file's header and first column differ in type.
Axis = tuple[str, ...] | None
DIGEST_COLUMNS = 3  # of each matrix


class LabelledMatrix(NamedTuple):
    """One ready matrix, which errors call `name`, with the labels of its axes if it has any."""

    name: str
    values: NDArray[Any]
    rows: Axis = None
    columns: Axis = None

    @classmethod
    def read(cls, given: Any, name: str) -> "LabelledMatrix":
        frame, index = as_frame(given), row_labels_of(given)
        if frame is None:
            return cls(name, as_matrices(given, name))
        rows = None if index is None else as_texts(index)
        return cls(name, as_matrices(frame.to_numpy(), name), rows, as_texts(frame.columns))

    def squared_up(self, strict: bool = True) -> "LabelledMatrix":
        """Return a square matrix with its columns in the order of its row labels.

        Unless `strict`, a matrix whose two axes have different sets of labels is returned
        unchanged.
        """
        if self.columns is None or self.values.shape[0] != self.values.shape[1]:
            return self
        if not strict and set(self.rows or self.columns) != set(self.columns):
            return self
        # The rows may have only the numbers that pandas gives by default.
        if not self.rows or (_is_numbering(self.rows) and set(self.rows) != set(self.columns)):
            return self._replace(rows=self.columns)
        return self.ordered(None, self.rows)._replace(columns=self.rows)

    def ordered(self, rows: Axis, columns: Axis, needed: Indices | None = None) -> "LabelledMatrix":
        """Return the matrix reordered to these labels, on each axis where both have labels.

        Columns at other positions than the `needed` ones may be absent, and are then 0.
        """
        values = self.values
        if (order := self._order("row", self.rows, rows, None)) is not None:
            values = values[order]
        if (order := self._order("column", self.columns, columns, needed)) is not None:
            values = np.where(order >= 0, values[:, order], 0)
        return LabelledMatrix(self.name, values, rows or self.rows, columns or self.columns)

    def _order(
        self, noun: str, labels: Axis, wanted: Axis, needed: Indices | None
    ) -> Indices | None:
        """Return the position in `labels` of each `wanted` one, or None if the order stays."""
        if labels is None or wanted is None or labels == wanted:
            return None
        position_of = {label: k for k, label in enumerate(labels)}
        order = np.array([position_of.get(label, -1) for label in wanted], dtype=np.intp)
        is_numbering = _is_numbering(labels) or _is_numbering(wanted)
        if is_numbering and len(labels) == len(wanted) and order.min() < 0:
            return None  # pandas numbers the axes of a frame that was given no labels.
        absent = np.flatnonzero(order < 0) if needed is None else needed[order[needed] < 0]
        if len(absent):
            fault = f"has no {noun} labelled {show_value(wanted[absent[0]])}"
        elif len(position_of) < len(labels) or len(set(wanted)) < len(wanted):
            fault = f"has {noun} labels that repeat, and come in another order"
        else:
            return order
        raise ValueError(
            f"The matrix {self.name} {fault}. Ready matrices that are dataframes are matched by "
            "label on both axes. Give each object one label everywhere, or pass arrays, as "
            "to_numpy() makes, to match them by position."
        )


def as_matrices(values: Any, label: str) -> NDArray[Any]:
    """Return an array that the compiled code can read, without a copy if it is one already."""
    if issparse(values):
        remedy = "Use fewer rows, or give the features and a kernel from mklearn.kernels."
        require_memory(8.0 * np.prod(values.shape, dtype=float), f"Making {label} dense", remedy)
        values = values.toarray()
    try:
        if np.ma.is_masked(values):
            values = values.astype(np.float64).filled(np.nan)
        array = np.asarray(values)
        is_ready = array.dtype in (np.float32, np.float64) and array.flags.aligned
        if array.dtype.kind != "c" and not is_ready:
            require_memory(8.0 * array.size, f"Converting {label}", "Store it as float32.")
            array = array.astype(np.float64)
    except (ValueError, TypeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise type(error)(
            f"{label} is not an array of numbers: {error}. If a column holds the rows' labels, "
            "make it the index, as read_csv(path, index_col=0) does, or drop it."
        ) from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {label} must be real.")
    return array


def split_stack(stack: Any) -> list[LabelledMatrix]:
    """Return the kernels of a stack, a single matrix or a list of matrices, without copies."""
    if isinstance(stack, list | tuple) and (not stack or _is_matrix(stack[0])):
        return read_list(stack)
    whole = LabelledMatrix.read(stack, "X")
    if whole.values.ndim not in (2, 3):
        raise ValueError(
            f"Precomputed kernels must have shape (n_rows, n_train, D); got {whole.values.shape}. "
            "Reshape your data, or build it with mklearn.kernels.stack_kernels."
        )
    return [whole] if whole.values.ndim == 2 else read_list(np.moveaxis(whole.values, -1, 0))


def read_list(matrices: Iterable[Any]) -> list[LabelledMatrix]:
    """Read each matrix of a non-empty list, and name it "kernel j" for error messages."""
    if isinstance(matrices, Mapping):
        raise ValueError("The precomputed kernels are in a dict. Pass a list of its values.")
    read = [LabelledMatrix.read(matrix, f"kernel {j}") for j, matrix in enumerate(matrices)]
    if not read:
        raise ValueError("The list of precomputed kernels is empty; give at least one matrix.")
    return read


def reference_axis(axes: Iterable[Axis]) -> Axis:
    """Return the labels that the others are matched to: the first that some axis was given.

    pandas's default numbering counts only if the others are numbered too, in some order.
    """
    labelled = [axis for axis in axes if axis]
    if labelled and _is_numbering(labelled[0]):
        return next((axis for axis in labelled if set(axis) != set(labelled[0])), labelled[0])
    return labelled[0] if labelled else None


def match_matrices(
    matrices: Sequence[LabelledMatrix], columns: Axis = None, needed: Indices | None = None
) -> list[LabelledMatrix]:
    """Put matrices in the order of the first that has labels, or of `columns`, and check shapes."""
    rows = reference_axis(matrix.rows for matrix in matrices)
    columns = columns or reference_axis(matrix.columns for matrix in matrices)
    matched = [matrix.ordered(rows, columns, needed) for matrix in matrices]
    shape = matched[0].values.shape
    for j, (_, values, *_) in enumerate(matched):
        if values.ndim != 2 or values.shape != shape:
            other = f", and kernel 0 has {shape}" if j else ""
            raise ValueError(
                f"Precomputed kernel {j} has shape {values.shape}{other}. All must be matrices of "
                "one shape, (n_rows, n_train)."
            )
    return matched


def map_row_blocks(
    function: Callable[[Matrices], T], matrices: Matrices, limit: float | None
) -> list[T]:
    """Apply `function` to a few rows of all the matrices at a time, streaming memory maps."""
    release = page_releaser(matrices, limit)
    n_rows, width = matrices[0].shape
    step = tile_side(limit) ** 2 // max(width * (len(matrices) if release else 1), 1)

    def apply(rows: slice) -> T:
        result = function([matrix[rows] for matrix in matrices])
        if release:
            release()
        return result

    return call_each(apply, spans(max(n_rows, 1), max(step, 1)))


def stack_shape(matrices: Matrices) -> tuple[int, ...]:
    """Return the shape of the stack that `matrices` make."""
    return (*matrices[0].shape, len(matrices))


def require_finite(matrices: Matrices, limit: float | None = None) -> Matrices:
    """Return the matrices, or name the first that has a NaN or an infinity."""
    finite = map_row_blocks(
        lambda rows: [np.isfinite(part).all() for part in rows], matrices, limit
    )
    for j in np.flatnonzero(~np.all(finite, axis=0)):
        raise ValueError(
            f"Precomputed kernel {j} has values that are NaN or infinite. Repair or drop it."
        )
    return matrices


def matrix_row_keys(matrices: Matrices, memory_limit: float | None) -> Floats:
    """Return random mixtures of each whole row, which are near only for copies of one object."""
    mixtures = np.random.RandomState(0).randn(4, matrices[0].shape[1])

    def mix(rows: Matrices) -> Floats:
        return np.hstack([np.einsum("il,kl->ik", matrix, mixtures) for matrix in rows])

    return np.vstack(map_row_blocks(mix, matrices, memory_limit))


def as_row_labels(axis: Axis) -> Any:
    """Return an axis's labels for `require_same_rows`, which treats integers differently."""
    if axis and all(map(str.isdecimal, axis)):
        return list(map(int, axis))
    return None if axis and axis[0] == "column_0" else axis  # polars's stand-in for no labels


def _is_numbering(labels: Sequence[str]) -> bool:
    return all(label == str(k) for k, label in enumerate(labels))


def _is_matrix(item: Any) -> bool:
    return len(item.shape) == 2 if hasattr(item, "shape") else np.ndim(item) == 2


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
