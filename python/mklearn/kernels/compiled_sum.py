"""A learned sum of kernels between any rows and some fixed ones, whose features are kept."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from mklcore.linalg import inner_products
from mklcore.metric import MetricSum
from mklcore.threads import call_each
from mklearn.common.arrays import Floats, aligned, spans, tile_side
from mklearn.inputs.table import Rows, stored_like, take_columns
from mklearn.kernels.base import Kernel
from mklearn.kernels.category_levels import find_levels, is_one_category, number_levels
from mklearn.kernels.evaluation import PreparedRows, group_by_geometry
from mklearn.kernels.learned import KernelSum
from mklearn.kernels.masked import present_rows, unmasked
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
        self._laplacian = laplacians[:1]
        self._numbers = [own[0] for own in groups if own not in self._spaces]
        self._levels: dict[int, dict[Hashable, int]] = {}
        for j in filter(lambda j: is_one_category(kernels[j]), everything):
            levels = number_levels(Y.rows, kernels[j].columns[0])[0]
            self._levels[j] = dict(zip(levels, range(len(levels)), strict=True))
        compiled = {*euclidean, *self._laplacian, *self._levels}
        self._others = [j for j in everything if j not in compiled]
        firsts = [*(own[0] for own in self._spaces), *self._laplacian, *self._numbers]
        self._features = SharedFeatures([unmasked(kernels[j]) for j in firsts])
        self._masks = [kernels[j].allows_missing and kernels[j].columns for j in firsts]
        self._terms = self._describe_terms()
        self._of_Y = self._compiled(Y.rows)

    def __reduce__(self) -> tuple[type, tuple[KernelSum, PreparedRows]]:
        return CompiledSum, (self.kernel, self._Y)

    def expand(self, X: Rows, coef: Floats, memory_limit: float | None) -> Floats:
        """Return the matrix between X and Y times coef.T, of shape (len(X), n_outputs)."""
        if not self._spaces or coef.ndim == 3:
            kernel, side = self.kernel, tile_side(memory_limit)
            return kernel.terms.expand(kernel.weights, X, self._Y, coef, side)

        def of_part(part: slice) -> Floats:
            return np.vstack(
                [inner_products(own, aligned(coef)) for _, own in self.strips(X[part])]
            )

        return np.vstack(call_each(of_part, spans(len(X), ROWS_PER_CALL)))

    def strips(self, X: Rows) -> Strips:
        """Yield the matrix between X and Y, a few rows at a time."""
        width, others = len(self._Y), self._others and self.kernel.terms.subset(self._others)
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
                if others:
                    values += others.weighted_sum(weights, rows[own], self._Y)
                yield slice(chunk.start + own.start, chunk.start + stop), values

    def matrix(self, X: Rows) -> Floats:
        result = np.empty((len(X), len(self._Y)))
        for span, values in self.strips(X):
            result[span] = values
        return result

    def _describe_terms(self) -> dict[str, Any]:
        """Return the arguments of `MetricSum` that are the same for any rows."""
        kernels, terms = self.kernel.kernels, [j for group in self._spaces for j in group]
        leaves = [unmasked(kernels[j]) for j in terms]
        widths = [unmasked(kernels[group[0]]).n_features for group in self._spaces]
        return {
            "starts": np.cumsum([0, *widths], dtype=np.intp),
            "shares": np.zeros(len(widths)),
            "spaces": np.repeat(np.arange(len(widths)), list(map(len, self._spaces))),
            "shapes": np.array([leaf.compiled_shape for leaf in leaves], np.intp),
            "rates": np.array([leaf.gamma for leaf in leaves], np.float64),
            "weights": np.take(self.kernel.weights, terms),
        }

    def _compiled(self, X: Rows) -> MetricSum:
        """Return the compiled terms on some rows."""
        kernels, weights = self.kernel.kernels, np.array(self.kernel.weights)
        features, present = self._features(X), np.ones((len(self._masks) + 1, len(X)))
        for own, columns in zip(present, self._masks, strict=False):
            if columns:
                own[:] = present_rows(take_columns(X, columns))
        end, count = self._terms["starts"][-1], len(self._spaces) + len(self._laplacian)
        manhattan, numbers = np.split(
            features.T[end:], [features.shape[1] - end - len(self._numbers)]
        )
        rate = sum(unmasked(kernels[j]).gamma for j in self._laplacian)
        rates = np.sqrt([unmasked(kernels[j]).gamma for j in self._numbers])
        numbers = (numbers * rates[:, None]).clip(-FARTHEST, FARTHEST)
        codes = np.empty((len(self._levels), len(X)))
        for own, (j, levels) in zip(codes, self._levels.items(), strict=True):
            own[:] = find_levels(X, kernels[j].columns[0], levels)
        return MetricSum(
            features=features[:, :end],
            present=present[[*range(len(self._spaces)), count - 1 if self._laplacian else -1]],
            manhattan=(manhattan * rate, weights[self._laplacian].sum()),
            columns=(np.where(present[count:-1], numbers, np.nan), weights[self._numbers]),
            categories=(np.where(codes >= 0, codes, np.nan), weights[list(self._levels)]),
            **self._terms,
        )


class SharedFeatures:
    """Some learned kernels' features, side by side.

    Most of those kernels only bend and stretch some plain features of a wider one, and those are
    computed once.
    """

    def __init__(self, leaves: Sequence[LearnedMetric]) -> None:
        self._bases: list[LearnedMetric] = []
        found = {}
        for k in sorted(range(len(leaves)), key=lambda k: -len(leaves[k].variances)):
            first = 0
            for base in self._bases:
                if (places := leaves[k].places_in(base)) is not None:
                    break
                first += len(base.variances)
            else:
                self._bases.append(leaves[k])
                places = np.arange(len(leaves[k].variances))
            found[k] = first + places
        counts = [len(leaf.variances) for leaf in leaves]
        self._places = np.concatenate([found[k] for k in range(len(leaves))])
        self._bends, self._stretches = (
            np.concatenate([getattr(leaf, key) * np.ones(len(leaf.variances)) for leaf in leaves])
            for key in ("bend", "stretch")
        )
        self._projections = [
            (slice(stop - count, stop), leaf.projection)
            for leaf, count, stop in zip(leaves, counts, np.cumsum(counts), strict=True)
            if leaf.projection is not None
        ]

    def __call__(self, X: Rows) -> Floats:
        plain = [base.plain_features(take_columns(X, base.columns)) for base in self._bases]
        ranks = [base.ranks(own) for base, own in zip(self._bases, plain, strict=True)]
        values, bent = (np.hstack(own).take(self._places, axis=1) for own in (plain, ranks))
        bent = values + self._bends * (bent - values)
        features = bent * self._stretches
        for span, projection in reversed(self._projections):
            projected = np.einsum("ij,jk", bent[:, span], projection)
            features = np.hstack([features[:, : span.stop], projected, features[:, span.stop :]])
        return features


def _is_on_one_number(kernel: Kernel) -> bool:
    """Say whether a `LearnedMetric` is an exponential kernel on a single feature."""
    leaf = unmasked(kernel)
    return bool(leaf.shape == "Exponential" and leaf.n_features == 1)
