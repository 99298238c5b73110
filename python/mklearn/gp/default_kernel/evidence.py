"""The evidence of any block of rows under the default kernels, and its gradient."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from mklearn.banks.tiled import KeptGeometries
from mklearn.common.arrays import Floats, Indices, rounded
from mklearn.gp.covariance import NotDefinite
from mklearn.gp.default_kernel.prior import Compiled, Features, FixedFamily, KernelFamily
from mklearn.gp.default_kernel.structure import Structure
from mklearn.gp.ep import Conditioned, Targets, propagate
from mklearn.gp.likelihoods import Sites
from mklearn.gp.problem import Problem
from mklearn.kernels import Kernel
from mklearn.kernels.binding import measure_kernels
from mklearn.kernels.normalization import Normalization

MOST_SEARCHED = 2000  # rows, for which the evidence counts against the prior
LARGEST_BLOCK = 1000  # rows that are conditioned on at once, except at the end
LEAST_SINGLE = 200  # rows. On fewer, single precision saves no time.


class Block(NamedTuple):
    """The posterior given some rows, with what its gradient needs."""

    z: Floats
    rows: Indices
    conditioned: Conditioned
    compiled: Compiled
    leading: Conditioned | None  # the posterior given only the first rows, if that was asked for


class Gradient(NamedTuple):
    """The gradient of a negative log evidence, as the outputs' mean."""

    in_z: Floats
    features: Floats  # the scaled Euclidean ones
    in_features: Floats


class Evidence:
    """The evidence of any subset of a problem's rows, and its gradient in the hyperparameters.

    It keeps each row's latest site, and the likelihood's latest parameters, for the next sweep.
    """

    def __init__(self, problem: Problem, structure: Structure, workspace: int) -> None:
        kernels, random = list(problem.training.resolved), problem.settings.random_state
        measured = [*structure.joint[:1], *structure.fixed]
        asked, random = [kernels[j] for j in measured], check_random_state(random)
        bound = measure_kernels(asked, problem.X, problem.targets.precisions, random)
        for j, kernel in zip(measured, bound, strict=True):
            kernels[j] = kernel
        self._fixed = [*structure.fixed, *[len(kernels)] * len(problem.group_kernels)]
        kernels += problem.group_kernels
        self.targets, self.sites = problem.targets, problem.targets.sites()
        self._is_rough = False
        self.family: Any = (KernelFamily if structure.joint else FixedFamily)(
            kernels,
            replace(structure, fixed=self._fixed),
            min(len(problem.rows), MOST_SEARCHED),
            float(np.float32(self.targets.likelihood.signal(self.targets.y))),
        )
        self.features = self._exact_features = self.family.features(problem.X)
        self.geometries: KeptGeometries = {}  # which a later bank can take over
        if self._fixed:
            fixed, normalization = [kernels[j] for j in self._fixed], Normalization("variance")
            self._bank = problem.bank(fixed, normalization, workspace, kept=self.geometries)

    def for_steering(self) -> "Evidence":
        """Return the evidence in single precision, for as long as its matrices allow that.

        Its data are rounded first. They then have the same bits whatever the order of the rows and
        the units, and so has every step that follows; else rounding would tell those apart.
        """
        other = self.of(self.targets)
        other.features, other._is_rough = Features(*map(rounded, self.features)), not self._fixed
        return other

    def exact(self, targets: Targets) -> "Evidence":
        """Undo `for_steering`, given the `targets` as they were. The sites stay."""
        other = copy.copy(self)
        other.features, other._is_rough = self._exact_features, False
        other.targets = replace(targets, likelihood=self.targets.likelihood)
        other.sites = targets.sites() if targets.likelihood.has_noise else self.sites
        return other

    def of(self, targets: Targets) -> "Evidence":
        """Return the evidence of other targets on the same rows, for steering."""
        other, (y, precisions) = copy.copy(self), map(rounded, (targets.y, targets.precisions))
        other.targets = Targets(targets.likelihood, y, precisions, rounded(targets.design))
        other.sites = other.targets.sites()
        return other

    def bind(self, z: Floats) -> tuple[list[Kernel], Floats]:
        """Return the kernels for the hyperparameters z, and their weights without normalisation."""
        hyper = self.family.at(z)
        if self._fixed:
            hyper.weights[self._fixed] *= self._bank.scales
        return self.family.bind(hyper), hyper.weights

    def condition(
        self,
        z: Floats,
        rows: Indices,
        sweeps: int = 1,
        tol: float = 0.02,
        outputs: Indices | slice = slice(None),
        n_leading: int = 0,
    ) -> Block:
        """Return the posterior given some `rows`, after at most so many `sweeps`."""
        hyper, targets = self.family.at(z), self.targets.of_outputs(outputs).take(rows)
        features, sites = self.features.take(rows), self.sites.of_outputs(outputs).take(rows)
        is_rough = self._is_rough and len(rows) >= LEAST_SINGLE
        compiled = self.family.compiled(hyper, features, is_rough)

        def gram() -> Floats:
            if self._fixed:
                weights = hyper.weights[self._fixed]
                matrix = _in_any_order(partial(self._bank.sum_matrix, weights), rows)
            else:
                matrix = np.zeros((len(rows), len(rows)), compiled.dtype)
            if compiled.kernel:
                compiled.kernel.add_to(matrix)
            return matrix

        noise, leading = hyper.noise if self.targets.likelihood.has_noise else 1.0, None
        is_reused = len(rows) <= LARGEST_BLOCK and not targets.likelihood.has_noise
        kept = gram() if is_reused or n_leading else None
        source = gram if kept is None else kept.copy
        try:
            found = propagate(targets, sites, source, noise, tol, sweeps)
            if kept is not None and n_leading:
                first, corner = np.arange(n_leading), kept[:n_leading, :n_leading]
                own = found.targets.take(first), found.sites.take(first)
                leading = Conditioned(*own, corner.copy, noise)
        except NotDefinite:
            if compiled.dtype is np.float64:
                raise
            self._is_rough = False
            return self.condition(z, rows, sweeps, tol, outputs, n_leading)
        self.targets = replace(self.targets, likelihood=found.next_targets().likelihood)
        return Block(z, rows, found, compiled, leading)

    def remember(self, sites: Sites, rows: Indices, outputs: Indices | slice = slice(None)) -> None:
        """Keep the sites of some rows."""
        if not self.targets.likelihood.has_noise:
            places = np.ix_(np.arange(len(self.targets.y))[outputs], rows)
            self.sites.means[places], self.sites.precisions[places] = sites

    def gradient(self, block: Block, discount: float = 0.0) -> Gradient:
        """Differentiate a block's evidence, less `discount` times that of its leading rows."""
        slope, by_noise = _slope(block.conditioned)
        kernel, scaled = block.compiled.kernel, block.compiled.scaled
        if block.leading:
            corner, of_leading = _slope(block.leading)
            slope[: len(corner), : len(corner)] -= discount * corner
            by_noise -= discount * of_leading
        by = kernel.gradients(slope) if kernel else {"features": scaled}
        by["noise"] = np.array([by_noise * self.targets.likelihood.has_noise])
        by["fixed weights"] = np.zeros(len(self._fixed))
        for j in range(len(self._fixed)):
            products = np.triu(slope * _in_any_order(partial(self._bank.matrix, j), block.rows))
            by["fixed weights"][j] = 2 * products.sum() - products.trace()
        gradient = self.family.gradient(block.z, block.compiled, by)
        return Gradient(gradient / (2 * len(block.conditioned.covariances)), scaled, by["features"])


def _slope(conditioned: Conditioned) -> tuple[Floats, float]:
    """Return `Covariance.slope`, summed over the outputs that have a covariance each."""
    slope, by_noise = conditioned.covariances[0].slope()
    for covariance in conditioned.covariances[1:]:
        slope += covariance.slope()[0]
    return slope, by_noise


def _in_any_order(matrix_on: Any, rows: Indices) -> Floats:
    """Call a method of a bank, which takes only increasing rows."""
    if (np.diff(rows) > 0).all():
        return matrix_on(rows)
    places = rows.argsort().argsort()
    return matrix_on(np.sort(rows)).take(places, axis=0).take(places, axis=1)
