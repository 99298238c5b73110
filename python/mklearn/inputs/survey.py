"""Telling what each column of a raw table holds, so that kernels can be proposed for it."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import show_value
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.kinds import Kind
from mklearn.inputs.moments import Moments, column_moments
from mklearn.inputs.quantities import (
    DECORATED,
    as_times,
    describe_non_numbers,
    in_seconds,
    is_mostly,
    parse_numeral,
    to_floats,
)
from mklearn.inputs.source import Source
from mklearn.inputs.table import (
    Objects,
    Rows,
    column_values,
    dense_numbers,
    objects_of,
    take_columns,
    with_columns,
)

MOST_CATEGORIES = 12  # So few distinct strings are categories, however few the rows.
LEAST_SEQUENCE = 16  # letters
DISTINCT_SHARE = 0.9  # of an identifier's values. A few may repeat, as replicates do.
LONG_CODE = re.compile(r"(?=.*\d)[\w.:/#-]+", re.A)  # such as a UUID, a hash or a barcode
# Whole numbers that never repeat are counters if measurements would have had this many ties.
LEAST_TIES = 8
LARGEST_STEP = 10  # of a counter. Times in seconds and grids of settings have larger ones.
MOST_COUNTERS = 3  # If more columns look like that, they are ranks.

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


class Survey(NamedTuple):
    """What the columns of a table appear to hold, judged before any kernel is chosen."""

    # For each: NUMBER, which includes times; CATEGORY; TEXT; OBJECT; or UNTYPED, without values.
    kinds: NDArray[np.uint8]
    is_constant: NDArray[np.bool_]  # It has one number throughout.
    identifiers: list[int]  # those that only seem to name or number the rows
    findings: dict[int, Finding]


def survey_columns(
    source: Source, rows: Indices | None = None, columns: tuple[int, ...] | None = None
) -> Survey:
    """Return what the `columns`, or all, hold in `rows`, or in all. Refuse an ambiguous column."""
    chosen = np.arange(source.shape[1]) if columns is None else np.array(columns, np.intp)
    X, header = source.read(chosen), source.header()
    X = X if rows is None or len(rows) == len(X) else X[rows]
    declared = set(np.flatnonzero(np.isin(chosen, source.declared_categories())).tolist())
    findings, times, numerals = {}, {}, {}
    for k in sorted(objects_of(X).keys() | declared):
        column = column_values(X, k)
        if k in declared:
            findings[k] = Finding(Kind.CATEGORY, _seldom_repeat(_present(column)))
        elif (instants := as_times(column)) is not None:
            times[k] = in_seconds(instants)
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
    return Survey(
        kinds, is_constant, sorted(find_counters(X, is_number, moments) + names), findings
    )


def find_counters(
    X: Rows, is_number: NDArray[np.bool_], moments: Moments | None = None
) -> list[int]:
    """Return the columns that number the rows, even if the rows were since shuffled or sampled."""
    _, variance, low, _, count = moments or column_moments(X, np.ones(len(X)))
    # The variance of distinct whole numbers is at least that of 1, 2, …, n.
    may_count = (
        is_number & (variance > 0) & (variance >= (count**2 - 2) / 12) & (np.floor(low) == low)
    )
    counters = []
    for k in np.flatnonzero(may_count).tolist():
        values = dense_numbers(take_columns(X, (k,)))[:, 0]
        if _is_counter(values[~np.isnan(values)]):
            counters.append(k)
        if len(counters) > MOST_COUNTERS:
            return []
    return counters


def _is_counter(values: Floats) -> bool:
    """Say whether values differ by whole numbers, and are too dense to lack ties by chance."""
    steps = np.diff(np.sort(values))
    if not ((steps > 0) & (steps < 2**53) & (np.floor(steps) == steps)).all():
        return False
    step = np.gcd.reduce(steps.astype(np.int64))
    n_places = steps.sum() / (step if step <= LARGEST_STEP else 1) + 1
    return bool(len(values) * len(steps) / 2 >= LEAST_TIES * n_places)


def _read_objects(column: Objects, label: str) -> Finding | None:
    """Say what a column that is not plainly numbers holds; None if it holds plain numerals."""
    values = [v.decode("latin-1") if isinstance(v, bytes) else v for v in _present(column)]
    texts = [value for value in values if isinstance(value, str)]
    if not all(isinstance(value, str | Real) for value in values):
        # A stray object among numbers is a fault in the data, which reading them will name.
        is_numeric = is_mostly(values, lambda value: isinstance(value, Real))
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
        return Finding(Kind.TEXT, alphabet=alphabet, is_aligned=len(lengths) == 1)
    is_code = is_mostly(texts, lambda text: len(text) < LEAST_SEQUENCE or LONG_CODE.fullmatch(text))
    return Finding(Kind.TEXT, is_code and _seldom_repeat(values), is_aligned=len(lengths) == 1)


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
