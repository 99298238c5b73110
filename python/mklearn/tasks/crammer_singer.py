"""Classification with one margin for each row: its own class against its strongest rival."""

import time
from typing import Any

import numpy as np
from scipy.linalg import eigh

from mklcore.class_sweeps import project_rows, sweep_rows
from mklcore.linalg import inner_products
from mklcore.rows import RowCache
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.tasks.base import Fit, Products, scattered_order
from mklearn.tasks.class_newton import CentredKernel, ClassFace, face_fits, movable, proximal_newton
from mklearn.tasks.faces import whiten
from mklearn.tasks.hinge import MarginTask

WORK_PER_CALL = 2e8  # the sweeps' work between two looks at the clock
NEWTON_STEPS = 20  # about what a solve by Newton's method takes
FIRM = 30  # Newton's method and the curvature can hold the classes' sums this much more stiffly.


class CrammerSinger(MarginTask):
    """The loss sum(costs * max(0, 1 - own class's prediction + the highest other one)).

    `signs` is positive at each row's own class. There its coefficient is at most the row's cost,
    and elsewhere at most 0. The coefficients of every row sum to 0, as do those of every class.
    """

    name = "Crammer-Singer"
    option = 'multi_class="crammer_singer"'

    def __init__(self, signs: Floats, costs: Floats) -> None:
        super().__init__(signs, costs)
        self._labels = signs.argmax(axis=0)
        self._is_label = np.ascontiguousarray(signs > 0)
        self._upper = self._is_label * costs
        self._order = scattered_order(len(costs))
        self._bias = np.zeros(len(signs))  # Each solve starts from the multipliers of the last.

    def start(self) -> Floats:
        return np.zeros(self._upper.shape)

    def make_feasible(self, coef: Floats) -> Floats:
        return balance_classes(project_rows(coef, self._upper), self._labels)

    def solve(
        self,
        kernel: RowCache,
        start: Floats,
        pull: Floats | float,
        accuracy: float,
        deadline: float,
    ) -> Fit:
        """Sweep over the rows; once that has cost what Newton's method would, switch to it."""
        kernel.keep(np.flatnonzero(start.any(axis=0)))  # Sweeps would load them one by one.
        centred = self._centred(kernel)
        coef, bias, target = start.copy(), self._bias, self._is_label.astype(np.float64) + pull
        gradient, spent, work = target - kernel.dot(coef), 0.0, 1e3 * coef.size
        tolerances = (accuracy, accuracy / 10)
        while time.perf_counter() <= deadline or not spent:
            work = min(2 * work, WORK_PER_CALL)
            arrays = (self._upper, self._order, coef, gradient, bias)
            if sweep_rows(kernel, centred.shifts, centred.stiffness, *arrays, *tolerances, work):
                break
            spent += work
            if spent > NEWTON_STEPS * self._newton_step_work(coef):
                if not face_fits(movable(coef, self._upper), kernel):
                    break  # The next solve sweeps on from here.
                bias = bias + centred.stiffness * coef.sum(axis=1)
                centred = centred._replace(stiffness=FIRM * centred.stiffness)
                coef, bias = proximal_newton(
                    centred, target, self._upper, coef, bias, *tolerances, deadline
                )
                break
        self._bias = bias + centred.stiffness * coef.sum(axis=1)
        free = movable(coef, self._upper)  # Balancing moves coefficients a hair off their bounds.
        intercept = self._bias - (coef * centred.centre).sum(axis=1)
        coef = balance_classes(coef, self._labels)
        return Fit(coef, intercept - intercept.mean(), kernel.dot(coef), free)

    def dual(self, coef: Floats) -> float:
        return float(coef[self._is_label].sum())

    def conic_dual(self, coef: Any, unit: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        sums = [cp.sum(coef, axis=axis) == 0 for axis in (0, 1)]
        return cp.sum(cp.multiply(self._is_label / unit, coef)), [coef <= self._upper / unit, *sums]

    def curvature(self, kernel: RowCache, fit: Fit, products: Products) -> Floats:
        free = fit.face
        outputs, rows = np.nonzero(free)
        vectors, centred = products(outputs, rows), self._centred(kernel)
        if len(rows) == 0:
            return vectors
        if not face_fits(free, kernel):
            # As if the classes could move alone. That errs towards shorter steps.
            return whiten(kernel, free, vectors)
        # A class's sum is fixed, so a constant on its products changes nothing but the errors.
        for own in np.split(vectors, np.flatnonzero(np.diff(outputs)) + 1, axis=1):
            own -= own.mean(axis=1, keepdims=True)
        firm = centred._replace(stiffness=FIRM * centred.stiffness)
        try:
            face = ClassFace(firm, free, 1e-9 * centred.stiffness)
        except np.linalg.LinAlgError:  # The kernel is indefinite.
            return vectors[:, :0]
        values, directions = eigh(inner_products(vectors, face.solve(vectors)))
        return np.ascontiguousarray(directions * np.sqrt(np.maximum(values, 0.0)))

    def _centred(self, kernel: RowCache) -> CentredKernel:
        # However small C is, a class's sum must be able to move its bias by about 1.
        return CentredKernel.of(kernel, least_stiffness=1 / float(self.costs.sum()))

    def _margins(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> Floats:
        worst = outputs + intercept[:, None] - self.signs * errors
        rival = np.where(self._is_label, -np.inf, worst).max(axis=0)
        return (worst * self._is_label).sum(axis=0) - rival

    def _newton_step_work(self, coef: Floats) -> float:
        """Estimate the cost of one Newton step, in the units of `sweep_rows`' `max_work`."""
        products = 2.0 * np.count_nonzero(coef) * len(self.costs)
        free = movable(coef, self._upper)
        factoring = float((free.sum(axis=1) ** 3.0).sum() + free.any(axis=0).sum() ** 3.0 / 3)
        return factoring / 5 + products + 3e5 * len(coef)


def balance_classes(coef: Floats, labels: Indices) -> Floats:
    """Shrink coefficients that meet the rows' constraints until each class's sum to 0 too.

    A row's negative entries are flows from its own class to rivals, and a class's sum is its
    outflow less its inflow. Taking flow off the shortest paths from a surplus to a deficit always
    succeeds, and changes little if the sums were small.
    """
    at_label = (labels, np.arange(len(labels)))
    rivals = np.maximum(-coef, 0.0)
    rivals[at_label] = 0.0
    flows = np.array([np.bincount(labels, row, len(coef)) for row in rivals], float).T
    kept, surplus = flows.copy(), flows.sum(axis=1) - flows.sum(axis=0)
    for source in np.flatnonzero(surplus > 0).tolist():
        while surplus[source] > 0 and (path := _path_to_deficit(kept, source, surplus < 0)):
            edges = (path[:-1], path[1:])
            amount = min(surplus[source], -surplus[path[-1]], kept[edges].min())
            kept[edges] -= amount
            surplus[source] -= amount
            surplus[path[-1]] += amount
    shares = np.divide(kept, flows, out=np.zeros(flows.shape), where=flows > 0)
    balanced = np.ascontiguousarray(-rivals * shares[labels].T)
    balanced[at_label] = np.minimum(-balanced.sum(axis=0), np.maximum(coef[at_label], 0.0))
    return balanced


def _path_to_deficit(flows: Floats, source: int, is_deficit: Mask) -> list[int]:
    """Return a shortest path of flows from `source` to a class in deficit, breadth first.

    It is empty only if the surplus is a rounding error.
    """
    parents = np.full(len(flows), -1)
    parents[source], frontier = source, np.array([source])
    while len(frontier) and not is_deficit[frontier].any():
        reached = np.flatnonzero(flows[frontier].any(axis=0) & (parents < 0))
        parents[reached] = frontier[flows[np.ix_(frontier, reached)].argmax(axis=0)]
        frontier = reached
    path = frontier[is_deficit[frontier]][:1].tolist()
    while path and path[0] != source:
        path.insert(0, int(parents[path[0]]))
    return path
