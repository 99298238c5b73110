"""A kernel on prose."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from mklcore.geometry import Geometry
from mklcore.sparse import SparseComparisons
from mklcore.vector import Metric
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_flag, check_number
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.table import (
    Rows,
    Table,
    column_values,
    flat_table,
    numbers_of,
    row_sums,
    stored_values,
)
from mklearn.kernels._strings import StringKernel
from mklearn.kernels.base import Kernel, Memo


@fill_docstring(Kernel)
class Words(StringKernel):
    """The cosine of two texts' TF-IDF vectors, as scikit-learn's `TfidfVectorizer` makes them.

    Case and punctuation do not matter. The vocabulary and each word's rarity are measured in `fit`,
    so a text with no known word is the zero vector. So is a missing one.

    Parameters
    ----------
    ngrams : int, default=1
        The most words in a phrase. With 2, pairs such as "not good" count beside single words.
    sublinear : bool, default=False
        Whether a word that a text has c times counts 1 + log(c), and not c.
    columns : int, str, sequence, slice or callable, default=None
        The columns of text to read. Several are joined into one text.
    {name, view}

    Examples
    --------
    >>> Words()(["A fine day"], ["FINE DAY!", "rain"]).round(3)
    array([[1., 0.]])
    """

    ngrams: int
    sublinear: bool
    _parameters = ("ngrams", "sublinear")
    keeps_features = fills_missing = True
    # Measured in `fit`: the place of each phrase, and its inverse document frequency.
    _vocabulary: Any = None
    _rarities: Any = None

    def __init__(
        self,
        ngrams: int = 1,
        *,
        sublinear: bool = False,
        columns: Any = None,
        name: str | None = None,
        view: Hashable = None,
    ) -> None:
        check_number("ngrams", ngrams, 1, 10, closed="both", integer=True)
        check_flag("sublinear", sublinear)
        super().__init__(None, columns, name, view)
        vars(self).update(ngrams=int(ngrams), sublinear=bool(sublinear))

    @property
    def _metric(self) -> Hashable:
        return "words", self.sublinear, id(self._vocabulary)

    @property
    def measured_rule(self) -> str | None:
        return "tf-idf" if self._vocabulary is None else None

    def _measure(self, X: Rows, weights: Floats, random_state: RandomState, memo: Memo) -> "Words":
        if self._vocabulary is not None:
            return self
        counter = CountVectorizer(ngram_range=(1, self.ngrams), binary=True)
        # The vectoriser refuses texts that have no word at all. This one has no weight.
        has_phrase = counter.fit_transform([*self._texts(X), "00"])[:-1]
        counts = weights @ has_phrase
        rarities = (np.log((1 + weights.sum()) / (1 + counts)) + 1) * (counts > 0)
        vocabulary = {phrase: int(place) for phrase, place in counter.vocabulary_.items()}
        return self.with_changes(_vocabulary=vocabulary, _rarities=rarities)

    def features(self, X: Rows) -> Rows:
        counter = CountVectorizer(ngram_range=(1, self.ngrams), vocabulary=self._vocabulary)
        vectors = counter.transform(self._texts(X)).astype(np.float64)
        counts = 1 + np.log(vectors.data) if self.sublinear else vectors.data
        vectors.data = counts * self._rarities[vectors.indices]
        return Table(normalize(vectors, copy=False))

    def _texts(self, X: Rows) -> list[str]:
        """Return each row's columns as one text. A missing cell is empty."""
        columns = (
            flat_table(as_objects("" if cell is None else cell for cell in column_values(X, k)))
            for k in range(X.shape[1])
        )
        return list(map(" ".join, zip(*map(self._strings, columns), strict=True)))

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        return SparseComparisons(numbers_of(X), numbers_of(Y), Metric.PRODUCT)

    def _diagonal_geometry(self, X: Rows) -> Floats:
        return row_sums(X, stored_values(X) ** 2)

    def _key(self) -> tuple[object, ...]:
        return (*super()._key(), id(self._vocabulary))
