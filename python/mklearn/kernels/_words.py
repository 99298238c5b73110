"""A kernel on prose."""

from collections.abc import Hashable
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from mklcore.geometry import Geometry
from mklcore.sparse import SparseComparisons
from mklcore.vector import Metric
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_flag
from mklearn.inputs.table import Rows, Table, column_values, numbers_of
from mklearn.kernels._strings import StringKernel
from mklearn.kernels.base import Kernel, Sample, with_constructor


@fill_docstring(Kernel)
@with_constructor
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

    ngrams: int = 1
    _: KW_ONLY
    sublinear: bool = False

    keeps_features = fills_missing = True
    # Measured in `fit`: the place of each phrase, and its inverse document frequency.
    _vocabulary: ClassVar[Any] = None
    _rarities: ClassVar[Any] = None

    def __post_init__(self) -> None:
        self._check_count("ngrams", 10)
        vars(self).update(sublinear=check_flag("sublinear", self.sublinear))
        super().__post_init__()

    @property
    def _metric(self) -> Hashable:
        return "words", self.sublinear, id(self._vocabulary)

    @property
    def measured_rule(self) -> str | None:
        return "tf-idf" if self._vocabulary is None else None

    def _measure(self, sample: Sample) -> "Words":
        if self._vocabulary is not None:
            return self
        counter = CountVectorizer(ngram_range=(1, self.ngrams), binary=True)
        # The vectoriser refuses texts that have no word at all. This one has no weight.
        has_phrase = counter.fit_transform([*self._texts(sample.X), "00"])[:-1]
        counts = sample.weights @ has_phrase
        rarities = (np.log((1 + sample.weights.sum()) / (1 + counts)) + 1) * (counts > 0)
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
        columns = (column_values(X, k) for k in range(X.shape[1]))
        texts = (self._spelled("" if cell is None else cell for cell in own) for own in columns)
        return list(map(" ".join, zip(*texts, strict=True)))

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        return SparseComparisons(numbers_of(X), numbers_of(Y), Metric.PRODUCT)

    def _key(self) -> tuple[object, ...]:
        return (*super()._key(), id(self._vocabulary))
