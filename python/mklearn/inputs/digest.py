"""Digests: a few floats for each row, equal for equal rows, even if those hold objects."""

import numbers
import pickle
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats
from mklearn.inputs.table import Rows, is_sparse, objects_of, stored_values, with_values

MISSING = np.pi  # what stands for a value that is not finite
N_MIXTURES = 4  # of a sparse matrix's columns


def lasting_digest(X: Rows) -> Floats:
    """Return a digest that is the same in every process, and so can be saved.

    Numbers count as floats. Objects other than text, bytes and numbers all get the same value.
    """
    return _digest(X, _text_of, lambda codes: np.divmod(codes, 2**16))  # exact in single precision


def telling_digest(X: Rows) -> Floats:
    """Return a digest that also separates arbitrary objects. It holds only in this process."""
    return _digest(X, _distinct_bytes, lambda codes: [codes])


def row_hashes(X: Rows) -> NDArray[np.uint64]:
    """Return 64 bits for each row, which are equal for equal rows and otherwise look random."""
    bits = (telling_digest(X) + 0.0).view(np.uint64)  # Adding 0 mends -0.
    factors = scrambled(np.arange(1, bits.shape[1] + 1)) | np.uint64(1)
    return scrambled(((bits ^ bits >> np.uint64(31)) * factors).sum(axis=1, dtype=np.uint64))


def scrambled(integers: NDArray[Any]) -> NDArray[np.uint64]:
    """Return the integers mixed one to one, as the generator SplitMix64 mixes its state."""
    bits = integers.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits


def _digest(X: Rows, encode: Callable[[object], bytes], spread: Callable[[Any], Any]) -> Floats:
    values = stored_values(X)
    if not np.isfinite(values).all():
        values = np.nan_to_num(values, nan=MISSING, posinf=MISSING, neginf=MISSING)
    digest = with_values(X, values)
    if is_sparse(X):
        return digest @ np.random.RandomState(0).uniform(0.5, 1, (X.shape[1], N_MIXTURES))
    extra: list[Any] = []
    for _, column in sorted(objects_of(X).items()):
        # Text mostly repeats. Other objects may have no hash, or be equal in spite of their bytes.
        codes = {own: zlib.crc32(encode(own)) for own in {v for v in column if type(v) is str}}
        extra += spread([codes[v] if type(v) is str else zlib.crc32(encode(v)) for v in column])
    return np.column_stack([digest, *extra]) if extra else digest


def _text_of(value: object) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    if isinstance(value, numbers.Real) and value == value:
        return repr(float(value)).encode()
    return value if isinstance(value, bytes) else b""


def _distinct_bytes(value: Any) -> bytes:
    """Encode a value as `_text_of` does, unless that would merge it with different values."""
    if isinstance(value, numbers.Integral) and float(int(value)) != int(value):
        return str(int(value)).encode()  # a code with more digits than a float holds
    try:
        return _text_of(value) or pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return str(id(value)).encode()
