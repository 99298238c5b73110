"""What the penalties on groups of kernels share."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, Indices, group_places
from mklearn.penalties.base import Curvature, Penalty, conic_norm, conjugate, p_norm


class Groups:
    """A partition of kernels. `codes` numbers each one's group from 0."""

    def __init__(self, codes: Indices) -> None:
        self.codes = codes
        self.sizes = np.bincount(codes)

    @classmethod
    def from_labels(cls, labels: Sequence[Hashable]) -> "Groups":
        numbers: dict[Hashable, int] = {}
        return cls(np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp))

    def subset(self, kernels: Indices) -> tuple["Groups", Indices]:
        """Return the partition of some of the kernels, and the old number of each group in it."""
        present, codes = np.unique(self.codes[kernels], return_inverse=True)
        return Groups(codes), present

    def sums(self, x: Floats) -> Floats:
        return np.bincount(self.codes, x).astype(np.float64, copy=False)

    def maxima(self, x: Floats) -> Floats:
        """Return the largest of x >= 0 in each group."""
        maxima = np.zeros(len(self.sizes))
        np.maximum.at(maxima, self.codes, x)
        return maxima

    def norms(self, x: Floats, p: float) -> Floats:
        """Return the p-norm of x >= 0 in each group."""
        if p in (1, np.inf):
            return self.sums(x) if p == 1 else self.maxima(x)
        largest = self.maxima(x)
        return largest * self.sums(self.shares(x, largest) ** p) ** (1 / p)

    def shares(self, x: Floats, wholes: Floats) -> Floats:
        """Divide x by its group's entry of `wholes`, with 0 / 0 = 0."""
        return x / np.where(wholes > 0, wholes, 1.0)[self.codes]

    def mixed_norm_curvature(self, a: Floats, factors: Floats, u: float, v: float) -> Curvature:
        """Differentiate half the squared v-norm, over groups, of factors * (the u-norm of a)."""
        inner = self.norms(a, u)
        total = p_norm(factors * inner, v)
        outer = factors * inner / total
        slope = factors[self.codes] * self.shares(a, inner) ** (u - 1)
        unit_gradient = slope * outer[self.codes] ** (v - 1)
        vectors = np.zeros((len(inner) + 1, len(a)))
        vectors[self.codes, np.arange(len(a))] = slope * outer[self.codes] ** (v / 2 - 1)
        vectors[-1] = unit_gradient
        coefficients = np.append(np.full(len(inner), v - u), 2 - v)
        gradient = total * unit_gradient
        return Curvature(gradient, (u - 1) * gradient / a, vectors, coefficients)


class GroupPenalty(Penalty):
    """A mixed norm: the v-norm, over groups, of a factor times the u-norm inside each.

    The parameter `groups` has one label for each kernel, or is None for their views.
    """

    groups: Any
    _bound: Groups | None = None

    @property
    def _exponents(self) -> tuple[float, float]:
        """The u and v of the mixed norm."""
        raise NotImplementedError

    def _factors(self, sizes: Indices) -> Floats:
        """Return the factor of each group, from its size."""
        return np.ones(len(sizes))

    def value(self, a: Floats) -> float:
        groups, (u, v) = self._partition(len(a)), self._exponents
        return p_norm(self._factors(groups.sizes) * groups.norms(a, u), v) ** 2

    def dual(self, s: Floats) -> float:
        groups, (u, v) = self._partition(len(s)), self._exponents
        inner = groups.norms(s, conjugate(u) / 2)
        return p_norm(inner / self._factors(groups.sizes) ** 2, conjugate(v) / 2)

    def curvature(self, a: Floats, s: Floats, kernels: Indices) -> Curvature:
        whole = self._partition()
        groups, present = whole.subset(kernels)
        return groups.mixed_norm_curvature(a, self._factors(whole.sizes[present]), *self._exponents)

    def conic_dual(self, z: Any) -> Any:
        import cvxpy as cp

        groups, (u, v) = self._partition(z.size), self._exponents
        inner = [conic_norm(z[own], conjugate(u)) for own in group_places(groups.codes).values()]
        scaled = cp.multiply(cp.hstack(inner), 1 / self._factors(groups.sizes))
        return cp.square(conic_norm(scaled, conjugate(v)))

    @staticmethod
    def _check_groups(groups: Any) -> None:
        if groups is None:
            return
        flat = hasattr(groups, "__len__") and not isinstance(groups, str | dict | set)
        # NaN is not equal to itself, so it would not name a group.
        if not (flat and all(isinstance(label, Hashable) and label == label for label in groups)):
            raise ValueError(
                "groups must have one label for each kernel, such as [0, 0, 1, 1] or ['a', 'a', "
                f"'b'], or be None to group by view; got {groups!r}."
            )

    def with_views(self, views: Sequence[Hashable]) -> "GroupPenalty":
        """Return a copy for one fit, whose groups are `views` unless it has its own.

        Parameters
        ----------
        views : sequence of labels
            The view of each of the fit's kernels.

        Returns
        -------
        Penalty
            The copy. This penalty is not changed.
        """
        bound = copy.copy(self)
        is_by_view = self.groups is None
        bound._bound = Groups.from_labels(views) if is_by_view else self._partition(len(views))
        return bound

    def _partition(self, n_kernels: int | None = None) -> Groups:
        if self._bound is not None:
            return self._bound
        if self.groups is None:
            raise ValueError(f"Outside a fit there are no views, so {self!r} needs groups.")
        if n_kernels not in (None, len(self.groups)):
            raise ValueError(
                f"groups has {len(self.groups)} labels, but there are {n_kernels} kernels. Give "
                "one label for each kernel, or leave groups out to use the kernels' views."
            )
        return Groups.from_labels(self.groups)
