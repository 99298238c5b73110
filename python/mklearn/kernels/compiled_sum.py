"""A learned sum of kernels between any rows and some fixed ones, whose features are kept."""

from collections.abc import Iterator

import numpy as np

from mklcore.linalg import inner_products
from mklcore.metric import MetricSum
from mklcore.threads import call_each
from mklearn.common.arrays import Floats, aligned, spans, tile_side
from mklearn.inputs.table import Rows, dense_numbers, stored_like
from mklearn.kernels.base import Kernel
from mklearn.kernels.category_levels import find_levels, is_one_category, number_levels
from mklearn.kernels.evaluation import Features, PreparedRows, group_by_geometry
from mklearn.kernels.learned import KernelSum
from mklearn.kernels.masked import unmasked
from mklearn.kernels.metric import LearnedMetric

STRIP_ENTRIES, CHUNK_ENTRIES = 2**17, 2**19  # of kernel values, and of X, at a time
ROWS_PER_CALL = 4096
FARTHEST = 299.0  # A one-column term's feature is clipped here. Y's lie within 200, so it gives 0.

Strips = Iterator[tuple[slice, Floats]]


class CompiledSum:
    """Evaluates a `KernelSum` between any rows and the fixed rows Y.

    The default kernels of the Bayesian estimators go through one pass of `MetricSum`, and any
    others through their `KernelSet`.
    """

    def __init__(self, kernel: KernelSum, Y: PreparedRows) -> None:
        self.kernel, self._Y = kernel, Y
        kernels, everything = kernel.kernels, range(len(kernel.kernels))
        learned = [j for j in everything if isinstance(unmasked(kernels[j]), LearnedMetric)]
        laplacians = [j for j in learned if unmasked(kernels[j]).shape == "Laplacian"]
        euclidean = [j for j in learned if j not in laplacians and not kernel.cosine]
        groups = group_by_geometry(kernels, euclidean)
        self._spaces = [
            own for own in groups if len(own) > 1 or not _is_on_one_number(kernels[own[0]])
        ]
        self._others = list(everything)
        if not self._spaces:
            return
        self._laplacian, self._numbers = (
            laplacians[:1],
            [own[0] for own in groups if own not in self._spaces],
        )
        self._levels = {
            j: number_levels(Y.rows, kernels[j].columns[0])[0]
            for j in everything
            if is_one_category(kernels[j])
        }
        compiled = {*euclidean, *self._laplacian, *self._levels}
        self._others = [j for j in everything if j not in compiled]
        self._of_Y = self._compiled(Y.rows)

    def __reduce__(self) -> tuple[type, tuple[KernelSum, PreparedRows]]:
        return CompiledSum, (self.kernel, self._Y)

    def expand(self, X: Rows, coef: Floats, memory_limit: float | None) -> Floats:
        """Return the matrix between X and Y times coef.T, of shape (len(X), n_outputs)."""
        if not self._spaces:
            kernel, side = self.kernel, tile_side(memory_limit)
            return kernel.terms.expand(kernel.weights, X, self._Y, coef, side)

        def of_part(part: slice) -> Floats:
            return np.vstack(
                [inner_products(own, aligned(coef)) for _, own in self.strips(X[part])]
            )

        return np.vstack(call_each(of_part, spans(len(X), ROWS_PER_CALL)))

    def strips(self, X: Rows) -> Strips:
        """Yield the matrix between X and Y, a few rows at a time."""
        width, others = len(self._Y), self.kernel.terms.subset(self._others)
        weights = [self.kernel.weights[j] for j in self._others]
        for chunk in spans(len(X), max(CHUNK_ENTRIES // X.shape[1], width)):
            rows = stored_like(X[chunk], self._Y.rows)
            compiled = self._spaces and self._compiled(rows)
            for own in spans(len(rows), max(STRIP_ENTRIES // width, 256)):
                stop = min(own.stop, len(rows))
                if compiled:
                    values = compiled.between(own.start, stop, self._of_Y)
                else:
                    values = np.zeros((stop - own.start, width))
                if weights:
                    values += others.weighted_sum(weights, rows[own], self._Y)
                yield slice(chunk.start + own.start, chunk.start + stop), values

    def matrix(self, X: Rows) -> Floats:
        result = np.empty((len(X), len(self._Y)))
        for span, values in self.strips(X):
            result[span] = values
        return result

    def _compiled(self, X: Rows) -> MetricSum:
        """Return the compiled terms on some rows."""
        present, manhattan, numbers, codes, *spaces = self._features(X)
        terms, weights = [j for group in self._spaces for j in group], np.array(self.kernel.weights)
        leaves = [unmasked(self.kernel.kernels[j]) for j in terms]
        return MetricSum(
            features=np.ascontiguousarray(np.vstack(spaces).T),
            starts=np.cumsum([0, *map(len, spaces)], dtype=np.intp),
            shares=np.zeros(len(spaces)),
            present=present,
            spaces=np.repeat(np.arange(len(spaces)), list(map(len, self._spaces))),
            shapes=np.array([leaf.compiled_shape for leaf in leaves], np.intp),
            rates=np.array([leaf.gamma for leaf in leaves], np.float64),
            weights=weights[terms],
            manhattan=(np.ascontiguousarray(manhattan), weights[self._laplacian].sum()),
            columns=(numbers, weights[self._numbers]),
            categories=(codes, weights[list(self._levels)]),
        )

    def _features(self, X: Rows) -> list[Floats]:
        """Return the arrays of `MetricSum`, with the rows last: four, and one for each space."""
        kernels = self.kernel.kernels

        def read(j: int) -> tuple[Floats, Floats]:
            features, leaf = Features.of(kernels[j], X), unmasked(kernels[j])
            present = (
                np.ones(len(X)) if features.present is None else features.present.astype(float)
            )
            if features.are_absent:
                return np.zeros((leaf.n_features, len(X))), present
            return dense_numbers(features.values).T, present

        spaces, present = zip(*(read(group[0]) for group in self._spaces), strict=True)
        manhattan, anywhere = np.zeros((0, len(X))), np.ones(len(X))
        for j in self._laplacian:
            manhattan, anywhere = read(j)
            manhattan = manhattan * unmasked(kernels[j]).gamma
        numbers = np.empty((len(self._numbers), len(X)))
        codes = np.empty((len(self._levels), len(X)))
        for own, j in zip(numbers, self._numbers, strict=True):
            values, is_present = read(j)
            values = np.clip(values[0] * np.sqrt(unmasked(kernels[j]).gamma), -FARTHEST, FARTHEST)
            own[:] = np.where(is_present, values, np.nan)
        for own, (j, levels) in zip(codes, self._levels.items(), strict=True):
            places = find_levels(X, kernels[j].columns[0], levels)
            own[:] = np.where(places >= 0, places, np.nan)
        return [np.array([*present, anywhere]), manhattan, numbers, codes, *spaces]


def _is_on_one_number(kernel: Kernel) -> bool:
    """Say whether a `LearnedMetric` is an exponential kernel on a single feature."""
    leaf = unmasked(kernel)
    return bool(leaf.shape == "Exponential" and leaf.n_features == 1)
