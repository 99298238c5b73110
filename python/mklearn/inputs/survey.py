"""Telling what each column of a raw table holds, so that kernels can be proposed for it."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Indices
from mklearn.common.messages import show_value
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.cycles import cycles_of
from mklearn.inputs.kinds import Kind
from mklearn.inputs.quantities import (
    DECORATED,
    as_times,
    describe_non_numbers,
    in_seconds,
    is_mostly,
    parse_numeral,
    to_floats,
    unpack_vectors,
)
from mklearn.inputs.row_labels import row_labels_of
from mklearn.inputs.source import Source
from mklearn.inputs.statistics import Moments, column_moments
from mklearn.inputs.table import (
    Objects,
    Rows,
    column_counts,
    column_numbers,
    column_values,
    objects_of,
    stored_values,
    take_columns,
    with_columns,
)

MOST_CATEGORIES = 12  # So few distinct strings are categories, however few the rows.
LEAST_SEQUENCE = 16  # letters
DISTINCT_SHARE = 0.9  # of an identifier's values. A few may repeat, as replicates do.
LONG_CODE = re.compile(r"(?=.*\d)[\w.:/#-]+", re.A)  # such as a UUID, a hash or a barcode
TWO_WORDS = re.compile(r"[^\W\d]{2}\S*\s+\S*[^\W\d]{2}")
# A fingerprint's largest mean count, fewest columns, and largest share of cells that are not 0.
MOST_COUNT, LEAST_BITS, DENSEST = 8, 32, 1 / 3
# A label says that its column identifies the rows if its words, joined by blanks, match this.
NAMES_ROWS = re.compile(
    r"(.* )?(u|uu|gu|row|subj|usubj|patient|sample|user|[efip])?id( \d+| no| number)?|id .*|"
    r"index|idx|unnamed \d+|row ?(names?|number|num|no|index)?|mrn|"
    r"(record|case|serial|sample|subject|patient|customer|account) (no|nr|number)"
)

BLANK = "\0"  # in place of a letter that is not in the alphabet
LETTERS = {"dna": "ACGT", "protein": "ACDEFGHIKLMNPQRSTVWY"}
OUTSIDERS = {name: re.compile(f"[^{letters}]") for name, letters in LETTERS.items()}
# For each alphabet: what says "unknown" or "gap", its rarer codes, and their largest share.
UNKNOWN = {"dna": "NX-.*?", "protein": "X-.*?"}
RARE = {"dna": ("RYSWKMBDHV", 0.25), "protein": ("BJOUZ", 0.03)}
LEAST_LENGTH = 6  # on average. Shorter strings can fit an alphabet by chance.
MOST_LETTERS = 200  # of each string, which is enough to tell


class Finding(NamedTuple):
    """What a column that is not plainly numbers appears to hold."""

    kind: Kind
    identifies: bool = False  # It only seems to name the rows.
    alphabet: str | None = None  # of text: "dna" or "protein"
    is_aligned: bool = False  # Its strings have one length.
    is_prose: bool = False
    length: int = 0  # of its vectors; or the mean of its sequences'


class Survey(NamedTuple):
    """What the columns of a table appear to hold, judged before any kernel is chosen."""

    # For each: NUMBER, which includes times; CATEGORY; TEXT; OBJECT; or UNTYPED, without values.
    kinds: NDArray[np.uint8]
    is_constant: NDArray[np.bool_]  # It has one number throughout.
    identifiers: list[int]  # those that only seem to name or number the rows
    findings: dict[int, Finding]
    cycles: dict[int, tuple[float, ...]]  # for each column of dates, the periods that it can show
    is_count: NDArray[np.bool_]  # It has small whole numbers, none negative, as fingerprints do.
    rows: Rows  # with floats for dates and numerals

    @property
    def vectors(self) -> dict[int, int]:
        """The length of the vectors in each column that holds some."""
        found = self.findings.items()
        return {k: own.length for k, own in found if own.kind == Kind.OBJECT and own.length}

    def roles(self, columns: Indices) -> dict[str, Any]:
        """Return the arguments by which `Standardized` reads some columns."""
        dates = np.flatnonzero(np.isin(columns, list(self.cycles))).tolist()
        return {
            "categories": tuple(np.flatnonzero(self.kinds[columns] == Kind.CATEGORY).tolist()),
            "vectors": tuple(np.flatnonzero(self.kinds[columns] == Kind.OBJECT).tolist()),
            "cycles": tuple((k, period) for k in dates for period in self.cycles[columns[k]]),
        }

    def fingerprint(self, columns: Indices) -> Indices:
        """Return those of some columns that hold counts, if they are many and mostly zeros."""
        counts = columns[self.is_count[columns]]
        if len(counts) < LEAST_BITS:
            return counts[:0]
        n_nonzero = np.count_nonzero(stored_values(take_columns(self.rows, counts)) > 0)
        return counts if n_nonzero < DENSEST * len(counts) * len(self.rows) else counts[:0]


def survey_columns(
    source: Source, rows: Indices | None = None, columns: tuple[int, ...] | None = None
) -> Survey:
    """Return what the `columns`, or all, hold in `rows`, or in all. Refuse an ambiguous column."""
    chosen = np.arange(source.shape[1]) if columns is None else np.array(columns, np.intp)
    X, header = source.read(chosen), source.header()
    X = X if rows is None or len(rows) == len(X) else X[rows]
    declared = set(np.flatnonzero(np.isin(chosen, source.declared_categories())).tolist())
    findings, times, numerals, cycles = {}, {}, {}, {}
    for k in sorted(objects_of(X).keys() | declared):
        column = column_values(X, k)
        if k in declared:
            findings[k] = Finding(Kind.CATEGORY, _seldom_repeat(_present(column)))
        elif (instants := as_times(column)) is not None:
            times[k] = in_seconds(instants)
            if instants.dtype.kind == "M":
                cycles[k] = cycles_of(times[k])
        elif found := _read_objects(column, header.label(int(chosen[k]))):
            findings[k] = found
        else:
            numerals[k] = to_floats(column)
    X = with_columns(X, times | numerals)

    moments = column_moments(X, np.ones(len(X)))
    kinds = np.full(len(chosen), Kind.NUMBER, np.uint8)
    kinds[list(findings)] = [found.kind for found in findings.values()]
    kinds[moments.mass == 0] = Kind.UNTYPED
    is_number = kinds == Kind.NUMBER
    is_constant = is_number & (moments.variance == 0)
    is_constant[list(findings)] = is_number[list(times)] = False
    names = [k for k, found in findings.items() if found.identifies]
    labels, index = header.select(tuple(chosen.tolist())).labels, row_labels_of(source.given)
    index = index if rows is None or index is None else index[rows]
    for k in find_numeric_ids(X, moments, labels, index):
        if is_number[k] and _seldom_repeat(_present(column_values(X, k))):
            names.append(k)
        elif is_number[k]:  # It names subjects, whose numbers have no order.
            kinds[k] = Kind.CATEGORY
    has_fractions = column_counts(X, np.modf(stored_values(X))[0] > 0)
    is_count = is_number & (moments.low >= 0) & (moments.mean < MOST_COUNT) & (has_fractions == 0)
    return Survey(kinds, is_constant, sorted(names), findings, cycles, is_count, X)


def find_numeric_ids(
    X: Rows, moments: Moments, labels: Sequence[Hashable] | None, index: Any = None
) -> list[int]:
    """Return the columns of whole numbers that are labelled as identifiers, or number the rows.

    The rows' numbers are their positions, or an unnamed `index`, counted from 0 or from 1.
    """
    numberings, found = [np.arange(len(X))], []
    if index is not None and index.name is None and index.dtype.kind in "iu":
        numberings.append(np.asarray(index))
    is_wide = moments.high / 2 >= moments.low / 2 + MOST_CATEGORIES / 2
    for k in np.flatnonzero(is_wide & (np.floor(moments.low) == moments.low)).tolist():
        is_named = labels and NAMES_ROWS.fullmatch(" ".join(words_of(str(labels[k]))))
        if is_named or moments.high[k] >= moments.low[k] + len(X) - 1:
            values = column_numbers(X, k)
            counts = any((values == own + first).all() for own in numberings for first in (0, 1))
            found += [k] * bool(counts or (is_named and not (np.floor(values) < values).any()))
    return found


def words_of(text: str) -> list[str]:
    """Split at anything but letters and digits, and where camel case starts a word."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _share_words(texts: list[str]) -> bool:
    """Say whether most strings have a word that is in some others too, but not in all."""
    # Where there are digits, hyphens join the parts of a code, and only blanks part words.
    parts = (own.lower().split() if re.search(r"\d", own) else words_of(own) for own in set(texts))
    words = [set(filter(str.isalpha, own)) for own in parts]
    counts = Counter(word for own in words for word in own)
    return 2 * sum(any(1 < counts[word] < len(words) for word in own) for own in words) > len(words)


def _read_objects(column: Objects, label: str) -> Finding | None:
    """Say what a column that is not plainly numbers holds; None if it holds plain numerals."""
    values = [v.decode("latin-1") if isinstance(v, bytes) else v for v in _present(column)]
    texts = [value for value in values if isinstance(value, str)]
    if not all(isinstance(value, str | Real) for value in values):
        # A stray object among numbers is a fault in the data, which reading them will name.
        is_numeric = is_mostly(values, lambda value: isinstance(value, Real))
        with suppress(ValueError):
            return Finding(Kind.OBJECT, length=unpack_vectors(column, label).shape[1])
        return Finding(Kind.NUMBER if is_numeric else Kind.OBJECT)
    words, alphabet = set(texts), alphabet_of(set(texts))
    lengths = {len(word.strip() if alphabet else word) for word in words}
    is_long = min(lengths, default=0) >= LEAST_SEQUENCE  # even if replicates repeat it
    distinct = len(set(values))
    is_few = distinct <= len(values) / 2 and not is_long
    is_few |= distinct <= MOST_CATEGORIES and not (is_long and alphabet)
    are_digits = bool(words) and all(map(str.isdecimal, words))
    are_codes = are_digits and (is_long or any(len(w) > 1 and w[0] == "0" for w in words))
    if words and not are_codes:
        if all(parse_numeral(word) is not None for word in words):
            return None
        _refuse_numbers_as_text(as_objects(values), texts, is_few, label)
    if is_few or len(texts) < len(values) or (are_codes and not is_long):
        return Finding(Kind.CATEGORY, _seldom_repeat(values))
    if alphabet or (are_digits and len(set("".join(words))) < 10):  # such as genotypes or bits
        length = int(np.mean(list(map(len, texts))))
        return Finding(Kind.TEXT, False, alphabet, len(lengths) == 1, length=length)
    is_code = is_mostly(texts, lambda text: len(text) < LEAST_SEQUENCE or LONG_CODE.fullmatch(text))
    identifies = is_code and _seldom_repeat(values) and not _share_words(texts)
    is_prose = is_mostly(texts[:1000], TWO_WORDS.search)
    return Finding(Kind.TEXT, identifies, None, len(lengths) == 1, is_prose)


def _refuse_numbers_as_text(values: Objects, texts: list[str], is_few: bool, label: str) -> None:
    found, remedy = describe_non_numbers(values)
    if not (remedy or is_few) and is_mostly(texts, DECORATED.fullmatch):
        found = f"numbers with units or limits, such as {show_value(texts[0])}"
        remedy = "Convert it to plain numbers."
    if remedy:
        raise ValueError(
            f"It is not clear what {label} of X holds: it has {found}. {remedy} If they "
            "are categories, give the column a categorical type, or its own Delta kernel."
        )


def _present(column: Objects) -> list[Hashable]:
    return [value for value in column if value is not None]


def _seldom_repeat(values: list[Hashable]) -> bool:
    """Say whether nearly all the values are distinct, as identifiers are."""
    distinct = len(set(values))
    return distinct > MOST_CATEGORIES and distinct >= DISTINCT_SHARE * len(values)


def alphabet_of(strings: Iterable[str]) -> str | None:
    """Return "dna", which includes RNA, or "protein" if that is what the strings are."""
    sample = [string.strip()[:MOST_LETTERS] for string in strings]
    counts = Counter("".join(sample).upper())
    if counts.total() < LEAST_LENGTH * len(sample):
        return None
    for name, letters in LETTERS.items():
        rare_letters, most = RARE[name]
        common = sum(counts[letter] for letter in letters + "U" * (name == "dna"))
        rare, unknown = (sum(counts[c] for c in codes) for codes in (rare_letters, UNKNOWN[name]))
        if common + rare + unknown == counts.total() and rare < most * (common + rare):
            return name
    return None


def spell(string: str, alphabet: str) -> str:
    """Return a sequence in capitals, with T for RNA's U, and `BLANK` for any other letter."""
    string = string.strip().upper()
    return OUTSIDERS[alphabet].sub(BLANK, string.replace("U", "T") if alphabet == "dna" else string)
