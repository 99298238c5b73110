"""Reading y and the other arguments that have one value for each row."""

from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import show_value
from mklearn.inputs.arrays import OBJECT_KINDS, TIME_KINDS, with_gaps
from mklearn.inputs.quantities import describe_non_numbers, to_floats
from mklearn.inputs.row_labels import as_texts
from mklearn.inputs.table import presence

LARGEST_TARGET = 1e70  # The variance of a covariance has its fourth power.
LARGEST_COUNT = 1e10  # Beyond it, rounding swamps the Poisson density.
WIDEST_PRECISIONS = 1e8
# So many labels, of which so large a share are distinct, are no classes.
LEAST_ROWS_TO_JUDGE, MOST_DISTINCT = 21, 0.75
# What an empty cell, or a missing value that was turned into text, reads as.
MISSING_TEXT = ("", "nan", "NaN", "<NA>", "NaT")


class Labels(NamedTuple):
    """Class labels, checked: row i has the label classes[codes[i]]."""

    classes: NDArray[Any]
    codes: Indices


def read_labels(y: Any, n_rows: int, name: str = "y") -> Labels:
    """Return class labels, or raise if any is missing or is of a kind that names no class."""
    values = read_present(y, name)
    if values.ndim and len(values) and np.size(values[0]) > 1:
        raise ValueError(
            f"{name} should be a 1d array of class labels, but its first row is "
            f"{show_value(np.asarray(values[0], dtype=object).tolist())}. Give one label for each "
            "row. Several labels need BayesianMKLClassifier, and survival records MKLCox."
        )
    values = column_or_1d(values, warn=True)
    require_length(values, n_rows, name, "labels")
    if values.dtype == object:
        is_text = np.array([isinstance(value, str) for value in values])
        if is_text.any() and not is_text.all():
            raise ValueError(
                f"{name} mixes text, such as {show_value(values[is_text.argmax()])}, with other "
                f"labels, such as {show_value(values[is_text.argmin()])}. Give them all one type."
            )
        values = values if is_text.any() else np.array(values.tolist())
    assert_all_finite(values, input_name="y")
    is_whole = values.dtype.kind == "f" and not (values % 1).any()
    if not (is_whole or values.dtype.kind in "biuMm" or isinstance(values[0], str)):
        kind = "continuous" if values.dtype.kind == "f" else type(values[0]).__name__
        raise ValueError(
            f"Unknown label type: {kind}. {name} must hold classes, as integers or strings: "
            "astype(str) makes those. For a number to predict, use a regressor."
        )
    classes, codes = np.unique(values, return_inverse=True)
    return Labels(classes, codes)


def require_classes(labels: Labels) -> None:
    """Raise if training labels are nearly all distinct, as identifiers and measurements are."""
    n_rows, n_classes = len(labels.codes), len(labels.classes)
    if n_rows >= LEAST_ROWS_TO_JUDGE and n_classes > MOST_DISTINCT * n_rows:
        raise ValueError(
            f"y has {n_classes} distinct values in {n_rows} rows, such as "
            f"{show_value(labels.classes[-1])}, so they are not classes. For a number to predict, "
            "use a regressor. Otherwise check that y is the right column, or group its values."
        )


def read_real_targets(y: Any, n_rows: int, several: bool = False, name: str = "y") -> Floats:
    """Return numbers to predict, of shape (n_rows,), or also (n_rows, n_targets) if `several`."""
    values = read_finite(y, name)
    if not several and values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"{name} should be a 1d array, but has {values.shape[1]} columns. MKLRidge and "
            "BayesianMKLRegressor take several targets."
        )
    require_length(values, n_rows, name, "targets")
    if np.abs(values).max() > LARGEST_TARGET:
        raise ValueError(
            f"{name} has values beyond {LARGEST_TARGET:g}, which overflow. Rescale it."
        )
    return values if several else column_or_1d(values, warn=True)


def read_with_gaps(y: Any, n_rows: int) -> Floats:
    """Return one or several targets as numbers, with NaN for the cells that are missing."""
    values = with_gaps(y)
    if issparse(y) or values.dtype.names or not (is_missing := _find_missing(values.ravel())).any():
        return read_real_targets(y, n_rows, several=True)
    is_missing, values = is_missing.reshape(values.shape), values.astype(object)
    numbers = read_real_targets(np.where(is_missing, 0.0, values), n_rows, several=True)
    return np.where(is_missing, np.nan, numbers)


def read_counts(y: Any, n_rows: int) -> Floats:
    """Return one count for each row."""
    values = read_real_targets(y, n_rows, several=True)
    if values.size > n_rows:
        raise ValueError("A likelihood of counts takes one column of y. Fit a model for each.")
    if len(rows := np.flatnonzero((values < 0) | (values % 1 != 0) | (values > LARGEST_COUNT))):
        raise ValueError(
            f"A likelihood of counts needs whole numbers from 0 to {LARGEST_COUNT:g}, but row "
            f"{rows[0]} of y is {values.flat[rows[0]]:g} ({len(rows)} in all). For rates, give the "
            'counts as y and the exposures as precision. For other numbers, use likelihood="auto".'
        )
    return values


def read_order(y: Any) -> list[Any]:
    """Return the categories of an ordered categorical y, from the lowest; or none."""
    dtype: Any = getattr(y, "dtype", None)
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return list(dtype.categories) if is_ordered else []


def read_groups(groups: Any, n_rows: int) -> NDArray[np.uint64]:
    """Return a hash of each row's group, which does not depend on the other rows."""
    if (labels := read_present(groups, "groups")).shape != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} rows; got {labels.shape}. "
            'Pass the values of a column, such as X["subject"].'
        )
    distinct = dict.fromkeys(listed := labels.tolist())
    texts = (text.encode(errors="surrogatepass") for text in as_texts(distinct))
    hashes = dict(
        zip(distinct, (blake2b(own, digest_size=8).digest() for own in texts), strict=True)
    )
    return np.frombuffer(b"".join(map(hashes.__getitem__, listed)), np.uint64)


def read_precision(precision: Any, n_rows: int) -> Floats:
    """Return each row's precision, which is above 0."""
    values = np.ones(n_rows) if precision is None else read_finite(precision, "precision")
    if values.shape != (n_rows,) or not 0 < values.max() <= WIDEST_PRECISIONS * values.min():
        raise ValueError(
            f"precision must have one entry for each of the {n_rows} rows, all above 0 and within "
            f"a factor of {WIDEST_PRECISIONS:g}; got shape {values.shape}, from {values.min():g} "
            f"to {values.max():g}. To leave a row out, drop it."
        )
    return values


def read_sample_weight(sample_weight: Any, n_rows: int) -> Floats:
    """Return a weight for each row: none negative, and not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_finite(sample_weight, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one entry for each row, shape ({n_rows},); got "
            f"{weights.shape}."
        )
    if weights.min() < 0:
        raise ValueError("sample_weight has negative entries. Use 0 to leave a row out.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be a non-zero number.")
    return weights


def require_targets(owner: str, y: Any) -> None:
    """Raise if a supervised estimator was given no y."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")


def read_present(given: Any, name: str) -> NDArray[Any]:
    """Return an argument as an array, or raise if any of its values is missing."""
    if issparse(given):
        raise TypeError(f"{name} is a sparse matrix, but must be dense. Call its toarray().")
    values = with_gaps(given)
    if values.dtype.names:
        raise ValueError(
            f"{name} is a record array with the fields {list(values.dtype.names)}. Give one value "
            "for each row; or for survival records, use MKLCox."
        )
    cells = values
    if values.dtype.kind == "U" and isinstance(given, list | tuple):
        cells = np.asarray(given, dtype=object)  # NumPy has turned any NaN among them into text.
    is_missing = _find_missing(cells.ravel())
    if is_missing.any():
        row = int(np.unravel_index(is_missing.argmax(), cells.shape or (1,))[0])
        raise ValueError(
            f"Input {name} contains NaN or another missing value, "
            f"{show_value(cells.flat[is_missing.argmax()])}, in row {row} "
            f"({np.count_nonzero(is_missing)} in all). Drop those rows, or fill them in."
        )
    return values


def _find_missing(cells: NDArray[Any]) -> NDArray[np.bool_]:
    if cells.dtype.kind not in "OUT":
        return np.asarray(cells != cells)
    cells = cells.astype(object)
    is_blank = [isinstance(cell, str) and cell.strip() in MISSING_TEXT for cell in cells]
    return np.isnan(presence(cells)) | np.array(is_blank, dtype=bool)


def read_finite(given: Any, name: str) -> Floats:
    """Return the argument `name` as finite floats, or say which of its values is no number."""
    values = read_present(given, name)
    if values.dtype.kind in TIME_KINDS:
        raise ValueError(
            f"{name} holds dates or durations, such as {values.flat[0]}, whose unit would be a "
            "guess. Convert them to numbers in the unit that you want, such as days."
        )
    if values.dtype.kind in OBJECT_KINDS:
        cells = values.astype(object).ravel()
        try:
            values = to_floats(cells).reshape(values.shape)
        except (ValueError, TypeError):
            found, remedy = describe_non_numbers(cells)
            remedy = remedy or "Convert them; or if they are classes, use a classifier."
            raise ValueError(f"{name} must be numbers, but has {found}. {remedy}") from None
    return check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)


def require_length(values: NDArray[Any], n_rows: int, name: str, noun: str) -> None:
    """Raise unless the argument `name` has an entry for each row of X."""
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} rows and {len(values)} "
            f"{noun}."
        )
