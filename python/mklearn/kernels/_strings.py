"""Kernels on one column of strings, such as DNA, proteins or text."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, vstack

from mklcore.comparisons import MatchingRuns, Strings
from mklcore.gapped import GappedMatches, Sequences
from mklcore.geometry import Geometry, Normalized, Products
from mklcore.sparse import SparseComparisons
from mklcore.vector import Metric
from mklearn.common.arrays import Floats, Indices
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_choice, check_flag, check_number
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.needs import Reads
from mklearn.inputs.survey import BLANK, LETTERS, alphabet_of, spell
from mklearn.inputs.table import Rows, Table, numbers_of, objects_of
from mklearn.kernels.base import Kernel, Sample, with_constructor
from mklearn.kernels.products import squared_norms
from mklearn.kernels.profile import ProfileKernel

LONGEST_WORD = 1000
MOST_DENSE_WORDS = 512  # With so few distinct words, a matrix product beats sparse rows.

CHUNK = 2**18  # letters at a time, so that temporaries stay small and Ctrl-C is heard
MOST_WORDS = 2**62


class StringKernel(ProfileKernel):
    """A kernel on one column of strings, which an `alphabet` may restrict."""

    reads = Reads.STRINGS
    alphabet: str | None = None

    def __post_init__(self) -> None:
        check_choice("alphabet", self.alphabet, (None, *LETTERS))
        super().__post_init__()

    def _check_count(self, key: str, most: int) -> None:
        count = check_number(key, getattr(self, key), 1, most, closed="both", integer=True)
        vars(self)[key] = count

    @property
    def _metric(self) -> Hashable:
        return type(self).__name__, *(getattr(self, key) for key in self._parameters)

    def _arguments(self) -> list[str]:
        return [f"{key}={value!r}" for key in self._parameters if (value := getattr(self, key))]

    def _strings(self, X: Rows) -> list[str]:
        if X.shape[1] != 1:
            raise ValueError(
                f"{self.label()} reads one column of strings, but was given {X.shape[1]} columns. "
                "Say which one with columns=."
            )
        return self._spelled(objects_of(X).get(0, [0.0]))

    def _spelled(self, values: Iterable[Any]) -> list[str]:
        strings = [v.decode("latin-1") if isinstance(v, bytes) else v for v in values]
        for value in strings:
            if not isinstance(value, str):
                raise ValueError(
                    f"{self.label()} needs strings, but got a value of type "
                    f"{type(value).__name__}. Point it at a column of text with columns=, or "
                    "convert the values with str."
                )
        return [spell(string, self.alphabet) for string in strings] if self.alphabet else strings

    def _pieces(self, strings: list[str]) -> tuple[list[str], Indices]:
        """Cut the strings at letters that match nothing. Return the pieces, and whose each is."""
        cut = [string.split(BLANK) if self.alphabet else [string] for string in strings]
        owners = np.repeat(np.arange(len(strings)), list(map(len, cut)))
        return [piece for pieces in cut for piece in pieces], owners


@fill_docstring(Kernel)
@with_constructor
class Spectrum(StringKernel):
    """The inner product of two strings' counts of their substrings of k letters, at any position.

    This is the kernel of Leslie, Eskin and Noble (2002). A string of fewer than k letters is the
    zero vector.

    Parameters
    ----------
    k : int, default=3
        The length of the substrings. At least 1.
    alphabet : "dna", "protein" or None, default=None
        With one of these, case and outer blanks do not matter, and U is T in "dna". Any other
        letter, such as N or a gap, matches nothing. With None, every character counts as it is.
    unit_length : bool, default=False
        Divide each string's counts by their Euclidean length, so that its length matters little.
    columns : int, str, sequence, slice or callable, default=None
        The one column of strings to read, by position or dataframe label. None requires that X has
        no other, or is a plain list of strings.
    {name, view}

    Examples
    --------
    >>> Spectrum(2)(["ACAC"], ["TTAC", "CA"])
    array([[2., 1.]])
    """

    k: int = 3
    _: KW_ONLY
    alphabet: str | None = None
    unit_length: bool = False

    def __post_init__(self) -> None:
        self._check_count("k", LONGEST_WORD)
        vars(self).update(unit_length=check_flag("unit_length", self.unit_length))
        super().__post_init__()

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        return 4**self.k <= max_rank  # for DNA

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        counts = self._counts(self._strings(X) + ([] if Y is X else self._strings(Y)))
        if counts.shape[1] <= MOST_DENSE_WORDS:
            dense = counts.toarray()
            return Products(dense[: len(X)], dense[-len(Y) :], np.arange(dense.shape[1]))
        left, right = (counts, counts) if Y is X else (counts[: len(X)], counts[len(X) :])
        return SparseComparisons(left, right, Metric.PRODUCT)

    def _diagonal_geometry(self, X: Rows) -> Floats:
        return squared_norms(Table(self._counts(self._strings(X))))

    def _counts(self, strings: list[str]) -> csr_matrix:
        pieces, owners = self._pieces(strings)
        counts = count_words(pieces, self.k)
        if len(pieces) > len(strings):
            places = (owners[counts.tocoo().row], counts.indices)
            counts = csr_matrix((counts.data, places), (len(strings), counts.shape[1]))
        if self.unit_length:
            counts.data /= np.repeat(np.sqrt(squared_norms(Table(counts))), np.diff(counts.indptr))
        return counts


@fill_docstring(Spectrum)
@with_constructor
class WeightedDegree(StringKernel):
    """The substrings of up to `degree` letters that two strings have at the same position.

    This is the kernel of Rätsch and Sonnenburg (2004), for aligned sequences. A match of d letters
    counts 2 (degree + 1 − d) / (degree (degree + 1)). Strings of unequal length are aligned at
    their start.

    Parameters
    ----------
    degree : int, default=3
        The length of the longest substrings. At least 1.
    {alphabet, columns, name, view}

    Examples
    --------
    >>> WeightedDegree(1)(["ACGT"], ["ACTT", "CGTA"])
    array([[3., 0.]])
    """

    degree: int = 3
    _: KW_ONLY
    alphabet: str | None = None

    def __post_init__(self) -> None:
        self._check_count("degree", LONGEST_WORD)
        super().__post_init__()

    def profile(self) -> tuple[float, float, float]:
        return (1 / (self.degree * (self.degree + 1)), 0.0, 1.0)

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        left, right = self._strings(X), self._strings(Y)
        if self.alphabet:  # A blank must not match a blank.
            right = [string.replace(BLANK, "?") for string in right]
        return MatchingRuns(Strings(*letters_of(left)), Strings(*letters_of(right)), self.degree)

    def _diagonal_geometry(self, X: Rows) -> Floats:
        pieces, owners = self._pieces(self._strings(X))
        lengths, sizes = np.array(list(map(len, pieces))), np.arange(self.degree)
        runs = (np.maximum(lengths[:, None] - sizes, 0) * 2.0 * (self.degree - sizes)).sum(axis=1)
        return np.bincount(owners, runs, len(X)).astype(np.float64)


@fill_docstring(Spectrum)
@with_constructor
class GappedKmer(StringKernel):
    """The cosine of two sequences' counts of gapped k-mers: motifs that tolerate mismatches.

    This is the kernel of gkm-SVM (Ghandi et al. 2014). A gapped k-mer is `matches` places of a word
    of `length` letters, with anything between. DNA is counted on both strands, so a sequence equals
    its reverse complement. One that has no such k-mer is like other such sequences alone. A pair
    takes time in proportion to the product of its lengths.

    Parameters
    ----------
    length : int, default=10
        The length of the words. At most 32. For proteins, try 5.
    matches : int, default=6
        How many of their letters count. For proteins, try 3.
    alphabet : "dna", "protein" or None, default=None
        None tells it from the letters in `fit`. Case and outer blanks do not matter, and U is T in
        "dna". Any other letter, such as N or a gap, matches nothing.
    {columns, name, view}

    Examples
    --------
    >>> GappedKmer(3, 2)(["AACG"], ["CGTT", "ATCG"]).round(2)
    array([[1.  , 0.33]])
    """

    length: int = 10
    matches: int = 6
    _: KW_ONLY
    alphabet: str | None = None

    has_unit_diagonal = keeps_features = True

    def __post_init__(self) -> None:
        self._check_count("length", 32)
        self._check_count("matches", self.length)
        super().__post_init__()

    def _measure(self, sample: Sample) -> "GappedKmer":
        if self.alphabet:
            return self
        # Repeated, since short strings are not otherwise taken for sequences.
        if not (alphabet := alphabet_of([own.strip() * 6 for own in self._strings(sample.X)])):
            raise ValueError(
                f"{self.label()} reads DNA, RNA or proteins, and these strings have other letters. "
                "Use Words for prose, or Spectrum; or give an alphabet, to ignore those letters."
            )
        return self.with_changes(alphabet=alphabet)

    def features(self, X: Rows) -> Rows:
        """Return the sequences as bytes, and in their `numbers` each one's matches with itself."""
        sequences = as_objects(string.encode() for string in self._strings(X))
        return Table(self._matches(sequences, sequences).diagonal()[:, None], {0: sequences})

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        matches = self._matches(objects_of(X)[0], objects_of(Y)[0])
        return Normalized(matches, numbers_of(X)[:, 0], numbers_of(Y)[:, 0], False)

    def _matches(self, X: Any, Y: Any) -> GappedMatches:
        left = Sequences(X)
        right = left if Y is X else Sequences(Y)
        return GappedMatches(left, right, self.length, self.matches, self.alphabet == "dna")


def letters_of(strings: Sequence[str]) -> tuple[NDArray[np.uint32], Indices]:
    """Return the code points of all the strings, end to end, and each string's length."""
    joined = "".join(strings).encode("utf-32-le", errors="surrogatepass")
    return np.frombuffer(joined, dtype="<u4"), np.array(list(map(len, strings)), dtype=np.intp)


def count_words(strings: Sequence[str], k: int) -> csr_matrix:
    """Return a CSR matrix with a row for each string, and a column for each word of k letters."""
    chunks = list(_chunks(strings))
    used = [np.flatnonzero(np.bincount(letters_of(chunk)[0])) for chunk in chunks]
    alphabet = np.unique(np.concatenate(used))
    digit_of = np.zeros(alphabet.max(initial=0) + 1, dtype=np.int64)
    digit_of[alphabet] = np.arange(len(alphabet))
    base = max(len(alphabet), 1)
    if base**k > MOST_WORDS:  # The words must be numbered by rank, which takes them all at once.
        return _count(strings, k, digit_of, base)
    return vstack([_count(chunk, k, digit_of, base) for chunk in chunks], format="csr")


def _chunks(strings: Sequence[str]) -> Iterator[Sequence[str]]:
    first = size = 0
    for stop, string in enumerate(strings, start=1):
        size += len(string)
        if size >= CHUNK or stop == len(strings):
            yield strings[first:stop]
            first, size = stop, 0


def _count(strings: Sequence[str], k: int, digit_of: NDArray[np.int64], base: int) -> csr_matrix:
    letters, lengths = letters_of(strings)
    digits, n_words = digit_of[letters], np.maximum(lengths - k + 1, 0)
    starts = np.append(0, np.cumsum(n_words))
    places = np.arange(starts[-1]) + np.repeat(np.cumsum(lengths) - lengths - starts[:-1], n_words)
    words, limit = np.zeros(len(places), dtype=np.int64), 1
    for offset in range(k):
        if limit * base > MOST_WORDS:
            words, limit = np.unique(words, return_inverse=True)[1], max(len(places), 1)
        words, limit = words * base + digits[places + offset], limit * base
    counts = csr_matrix((np.ones(len(words)), words, starts), (len(strings), limit))
    if len(strings) * limit <= len(words):  # Adding up in place is quicker than sorting.
        return csr_matrix(counts.toarray())
    counts.sum_duplicates()
    return counts
