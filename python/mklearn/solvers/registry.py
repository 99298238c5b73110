"""The solvers by name, what each can take, and the choice behind `solver="auto"`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from mklearn.penalties import Lp, Penalty, PriorBall
from mklearn.penalties.capabilities import has, simplices_of
from mklearn.solvers import first_order
from mklearn.solvers.cutting_planes import cutting_planes
from mklearn.solvers.newton import newton
from mklearn.solvers.problem import Iterate, Problem
from mklearn.solvers.qcqp import check_qcqp, qcqp
from mklearn.solvers.smo import can_smooth, smo, smo_workspace
from mklearn.tasks.base import Task
from mklearn.tasks.pair_task import PairTask

# From this p upwards, alternation's cheaper steps outweigh Newton's fewer ones.
DENSE_P = 2


class Requirement(NamedTuple):
    """A condition that a solver puts on the penalty or the task, with its words for an error."""

    description: str
    is_met: Callable[[Any, Task, int], bool]  # by a penalty and a task, on so many kernels


CURVATURE = Requirement("a penalty with a curvature method", lambda p, *_: has(p, "curvature"))
CONIC = Requirement("a penalty with a conic_dual method", lambda p, *_: has(p, "conic_dual"))
SIMPLEX = Requirement("L1, or VSKL with q=1", lambda p, _, n: simplices_of(p, n) is not None)
SCALED_SIMPLEX = Requirement(
    "L1 or VSKL", lambda p, _, n: simplices_of(p, n, scaled=True) is not None
)
SMOOTH = Requirement("L1, Lp, Uniform, ElasticNet or PriorBall", lambda p, _, n: can_smooth(p, n))
PAIR_FORM = Requirement("a task that SMO can solve", lambda _, task, __: isinstance(task, PairTask))
CONIC_TASK = Requirement("a task with a conic form", lambda _, task, __: has(task, "conic_dual"))


class Solver(NamedTuple):
    """A generator of iterates, with its requirements and its default limits."""

    iterates: Callable[[Problem], Iterator[Iterate]]
    needs: tuple[Requirement, ...] = ()
    max_iter: int = 10_000
    patience: int = 30  # iterations for which its gap may stand still in the normal course
    check: Callable[[int, int, int], None] | None = None  # of the kernels, outputs and rows
    workspace: Callable[[int, int, int], int] | None = None  # its bytes, from the same


SOLVERS = {
    "newton": Solver(newton, (CURVATURE,), max_iter=500),
    "alternating": Solver(first_order.alternating),
    "mirror_descent": Solver(first_order.mirror_descent, (SCALED_SIMPLEX,), patience=300),
    "projected_subgradient": Solver(first_order.projected_subgradient, (SIMPLEX,), patience=3000),
    "simplemkl": Solver(first_order.simplemkl, (SIMPLEX,), max_iter=2000, patience=100),
    "silp": Solver(partial(cutting_planes, level=0.0), (SIMPLEX,), max_iter=2000, patience=100),
    "level": Solver(partial(cutting_planes, level=0.5), (SIMPLEX,), max_iter=2000, patience=100),
    "smo": Solver(smo, (SMOOTH, PAIR_FORM), max_iter=2000, workspace=smo_workspace),
    "qcqp": Solver(qcqp, (CONIC, CONIC_TASK), check=check_qcqp),
}
SOLVER_NAMES = ("auto", *SOLVERS)


def choose_solver(name: str, penalty: Penalty, task: Task, n_kernels: int) -> Solver:
    """Return the solver called `name`, or refuse if it cannot take this problem."""

    def unmet(key: str) -> list[str]:
        needs = SOLVERS[key].needs
        return [need.description for need in needs if not need.is_met(penalty, task, n_kernels)]

    if name == "auto":
        dense = penalty.p >= DENSE_P if isinstance(penalty, Lp) else isinstance(penalty, PriorBall)
        name = "alternating" if dense or unmet("newton") else "newton"
    if unmet(name):
        able = ["auto", *(key for key in SOLVERS if not unmet(key))]
        options = " and ".join(filter(None, [task.option, f"penalty={penalty!r}"]))
        raise ValueError(
            f"solver={name!r} cannot fit this {task.name} loss with "
            f"{options}: it needs {' and '.join(unmet(name))}. These solvers can: "
            f"{', '.join(map(repr, able))}."
        )
    solver = SOLVERS[name]
    if solver.check:
        solver.check(n_kernels, *task.start().shape)
    return solver
