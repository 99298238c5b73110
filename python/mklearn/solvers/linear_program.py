"""A linear programme that gains and loses rows, and starts each solve from the last basis."""

import math
import time
from typing import NamedTuple

import highspy
import numpy as np

from mklcore.deadline import check_deadline, seconds_left
from mklearn.common.arrays import Floats, Indices

ENTRIES_PER_CALL = 2e8  # the simplex method's work between two looks at the clock and at Ctrl-C
OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "solver": "simplex",
    "threads": 1,
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Vertex(NamedTuple):
    point: Floats
    multipliers: Floats  # of the rows; not negative where a lower limit binds


class LinearProgram:
    """Minimise the last variable, which is free. The others lie between 0 and `upper`."""

    def __init__(self, upper: Floats) -> None:
        self._lp = highspy.Highs()
        for name, value in OPTIONS.items():
            self._lp.setOptionValue(name, value)
        lower = np.append(np.zeros(len(upper)), -np.inf)
        self._lp.addVars(len(lower), lower, np.append(upper, np.inf))
        self._lp.changeColCost(len(upper), 1.0)

    def add_row(self, columns: Indices, values: Floats, low: float, high: float = math.inf) -> bool:
        """Require low <= values @ point[columns] <= high. Return False if HiGHS refuses."""
        status = self._lp.addRow(low, high, len(columns), columns.astype(np.int32), values)
        return status != highspy.HighsStatus.kError

    def delete_rows(self, rows: Indices) -> None:
        self._lp.deleteRows(len(rows), rows.astype(np.int32))

    def minimize(self, deadline: float = math.inf) -> Vertex | None:
        """Return an optimum, or None if the solver fails or `time.perf_counter()` runs out."""
        pivots = max(int(ENTRIES_PER_CALL / max(self._lp.getNumNz(), 1)), 50)
        self._lp.setOptionValue("simplex_iteration_limit", min(pivots, 2000))
        for _ in range(2):
            # Far more calls than any optimum needs, in case the pivots cycle.
            for _ in range(100 + self._lp.getNumCol()):
                check_deadline()
                self._lp.setOptionValue("time_limit", self._lp.getRunTime() + seconds_left())
                # HiGHS keeps a pool for each calling thread, and refuses one of another size.
                highspy.Highs.resetGlobalScheduler(True)
                self._lp.run()
                highspy.Highs.resetGlobalScheduler(True)
                status = self._lp.getModelStatus()
                if status != highspy.HighsModelStatus.kIterationLimit:
                    break
                if time.perf_counter() > deadline:
                    return None
            if status == highspy.HighsModelStatus.kOptimal:
                solution = self._lp.getSolution()
                return Vertex(np.array(solution.col_value), np.array(solution.row_dual))
            self._lp.clearSolver()  # The warm basis may be at fault.
        return None
