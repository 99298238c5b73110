"""The steps of an approximate fit. Each stage fits what those before it leave."""

import math
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from mklcore.deadline import OutOfTime, interrupt_at
from mklcore.threads import use_threads
from mklearn.banks.workers import WorkerSilentError
from mklearn.batches.base import InMemory, watched_by
from mklearn.batches.on_cluster import Batches
from mklearn.common.messages import warn
from mklearn.common.threads import count_threads, one_blas_thread
from mklearn.fitting.settings import Settings
from mklearn.gp.approximate.assembly import Assembly, Stages, count_validation_rows
from mklearn.gp.approximate.experts import fit_experts
from mklearn.gp.approximate.local_kernels import LocalKernel, LocalSum
from mklearn.gp.approximate.local_search import first_metric, learn_local_kernel
from mklearn.gp.approximate.nystrom import Nystrom, gather_groups
from mklearn.gp.approximate.outliers import fit_without_gross_errors
from mklearn.gp.approximate.points import Points, pick, share_among_copies
from mklearn.gp.approximate.pool import MOST_LEVELS, Pool
from mklearn.gp.approximate.random_effects import fit_random_effect, subtract_effect
from mklearn.gp.approximate.reading import Given, in_units, reader_for
from mklearn.gp.approximate.sizes import SMALLEST, Sizes, is_narrow, room_within
from mklearn.gp.assembly import assemble
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.outcome import ExactFit
from mklearn.gp.outliers import fit_robustly
from mklearn.gp.response import Options
from mklearn.gp.warp import NO_WARP
from mklearn.inputs.digest import row_hashes
from mklearn.kernels import Kernel, KernelSum
from mklearn.kernels.binding import measure_kernels
from mklearn.kernels.category_levels import is_one_category, number_levels
from mklearn.kernels.evaluation import is_wide_linear
from mklearn.kernels.masked import count_missing_rows, unmasked
from mklearn.model.details import Approximation
from mklearn.solvers.loop import Limits
from mklearn.solvers.progress import LAYOUT, is_watched, open_bar

SEARCH_SHARE = 0.3  # of the time that is left, for the sample's fit and for the experts' kernel
MOST_MEASURED = 8192  # rows, for the columns' scales and ranks
CUT_SHORT = "The fit reached max_time={}, so the model {}. Raise max_time, or give it fewer rows."
NO_NEIGHBOURHOODS = (
    "A linear kernel on so many columns loses accuracy under approximate inference. Conjugate "
    "gradients do not, but need the rows in memory, no groups, and numbers or "
    'likelihood="gaussian". For an exact fit, raise memory_limit or use fewer rows.'
)
# The percentage of the progress bar at which each step starts and ends.
STEPS = {
    "reading": (0, 5),
    "sample": (5, 25),
    "inducing points": (25, 47),
    "residuals": (47, 50),
    "neighbourhoods": (50, 62),
    "local experts": (62, 92),
    "calibration": (92, 100),
}

Step = Callable[[str], AbstractContextManager[None]]


def fit_approximately(
    settings: Settings, options: Options, given: Given, limits: Limits
) -> GaussianProcessModel:
    """Fit a Gaussian process by approximate inference, and issue the fit's warnings."""
    room_within(settings.memory_limit)
    random = check_random_state(0 if settings.random_state is None else settings.random_state)
    with ExitStack() as stack, one_blas_thread():
        step: Step = lambda name: nullcontext()  # noqa: E731
        if settings.verbose:
            bar = stack.enter_context(open_bar(total=100, bar_format=LAYOUT, miniters=0))
            step = partial(_shown_step, bar, settings.verbose, limits.started)
        with step("reading"):
            pool = Pool.draw(settings, options, given, random)
            batches, training = given.read(reader_for(pool.problem)), pool.problem.training
            training.warn_of_omissions()
            training.warn_of_misuse()
            if settings.kernels is not None and any(map(is_wide_linear, training.resolved)):
                warn(NO_NEIGHBOURHOODS)
            missing = _count_missing(training.resolved, batches)
        response, n_effects = pool.problem.response, pool.count_effects()
        shape = n_effects, response.n_covariances, is_narrow(training, response)
        sizes = Sizes.of(given.n_rows, *shape, settings.memory_limit)
        stack.enter_context(use_threads(min(count_threads(settings.n_jobs), sizes.threads)))
        with step("sample"):
            pool, sample = _fit_sample(pool, sizes.sample, limits)
        try:
            with interrupt_at(-math.inf if sample.gave_up else limits.deadline):
                batches = batches.map(partial(in_units, pool.problem.units))
                if pool.has_copies:
                    columns, size = training.schema.columns, given.spans[0].stop
                    batches = share_among_copies(batches, columns, pool.problem.X, size)
                stages = _run_stages(pool, sample, batches, sizes, limits, step)
            with step("calibration"):
                model = Assembly(stages).model(limits.cutoff)
            lack = "has its Nyström part, but no local experts" if stages.needs_experts else ""
        except (OutOfTime, WorkerSilentError):
            model, lack = _of_sample_alone(pool, sample), "rests on a sample of the rows"
    sample.warn()
    if lack and not sample.gave_up:
        warn(CUT_SHORT.format(limits.max_time, lack), ConvergenceWarning)
    return replace(model, view_missing_rows=missing)


def _fit_sample(pool: Pool, size: int, limits: Limits) -> tuple[Pool, ExactFit]:
    """Fit exactly on `size` rows and one more for each covariate term, or as many as have room."""
    whole, n_terms = pool.problem, len(pool.problem.targets.design) - 1
    plan = MemoryPlan.for_sample(whole, size, SMALLEST / 5, n_terms)
    problem = whole.take(places := np.sort(pool.first(plan.n_rows)))
    if problem.response.adapts:  # The pool has the extremes of y, and so its typos.
        problem = problem.warped(NO_WARP)
    training = problem.training
    training.settings = replace(training.settings, backend=None, verbose=0)
    # In the sample, a column with rare values could look constant.
    if (j := whole.joint) is not None:
        rows = np.union1d(pool.order[:MOST_MEASURED], pool.rare)
        X, precisions = whole.X[rows], whole.targets.precisions[rows]
        training.resolved = resolved = list(training.resolved)
        (resolved[j],) = measure_kernels([resolved[j]], X, precisions, np.random.RandomState(0))
    left = limits.deadline - time.perf_counter()
    limits = limits._replace(reserve=(1 - SEARCH_SHARE) * left if 0 < left < math.inf else 0.0)
    # With the default kernels, the whole model's importances replace the sample's.
    fit = fit_robustly(problem, plan, limits, is_sample=True)
    assert fit is not None
    fit.covariance = None  # Its matrix makes room for others.
    return replace(pool, problem=replace(whole, units=fit.problem.units), sampled=places), fit


def _run_stages(
    pool: Pool, sample: ExactFit, batches: Batches, sizes: Sizes, limits: Limits, step: Step
) -> Stages:
    """Fit the Nyström part, the random effects and the local experts to all the rows, in turn.

    With groups there is the first alone, since the others would learn each group by heart.
    """
    problem, groups = pool.problem, pool.problem.response.groups
    kernels, normalization = sample.kernels[: sample.n_listed], sample.listed_normalization
    weights, noise = sample.variances[0, : len(kernels)].copy(), sample.variances[0, -1]
    apart = [j for j, own in enumerate(kernels) if groups is None and _has_many_levels(own, pool)]
    left_apart, weights[apart] = normalization.scaled(weights)[apart].sum(), 0.0
    kernel = KernelSum.of_kept(kernels, weights, normalization, problem.training.schema.header)
    if groups is not None:
        batches, sizes = gather_groups(batches, groups), sizes._replace(rank=sizes.smooth_rank)
    with step("inducing points"):
        nystrom = Nystrom(kernel, left_apart, sample, pool, sizes)
        pool, kept, batches = fit_without_gross_errors(nystrom, batches, pool, sample, limits)
    with step("residuals"):
        places, shares = pool.last(count_validation_rows(pool))
        held_out: Batches = InMemory([validation := pick(kept, pool.numbers[places])])
        if groups is not None:
            subjects = np.unique(validation.groups)
            held_out = kept.map(lambda points: points[np.isin(points.groups, subjects)])
        coef, effects = nystrom.without(nystrom.equations(held_out)), {}
        squares, freedom = batches.reduce(_sum_squares, np.add)
        for j in apart:
            column, has_noise = kernels[j].columns[0], sample.targets.likelihood.has_noise
            effects[j] = fit_random_effect(column, batches, validation.numbers, has_noise)
            batches = batches.map(partial(subtract_effect, effects[j].effect))
    validation, squares = replace(validation, shares=shares), squares / freedom
    stages = Stages(pool, sample, weights, nystrom, coef, effects, batches, squares, validation)
    if not stages.needs_experts:
        return stages
    with suppress(OutOfTime):
        with step("neighbourhoods"):
            rows = problem.X[pool.order[:2000]]
            if problem.joint is None:
                local: LocalKernel = LocalSum.of(kernel, rows)
            else:  # The default kernels' Matérn comes first, and always has weight.
                local = first_metric(unmasked(kernel.kernels[0]), rows)
            prepared = batches.map(partial(_prepare, local))
            stages.left_out, batches = batches.map(partial(replace, rows=None)), prepared
            if not isinstance(local, LocalSum):
                local, noise = learn_local_kernel(local, batches, pool, SEARCH_SHARE)
        with step("local experts"):
            numbers = validation.numbers
            found = fit_experts(local, noise, batches, pool.n_rows, sizes.expert, numbers)
        stages.experts, stages.left_out = found, found.left_out
    return stages


def _of_sample_alone(pool: Pool, sample: ExactFit) -> GaussianProcessModel:
    """Return the sample's exact model as the result, when there was no time for more."""
    model, numbers = assemble(sample), pool.numbers[pool.sampled]
    function = replace(model.function, support=numbers[model.function.support])
    if (classes := pool.strata) is not None:  # The sample has more of the rare ones.
        counts = np.bincount(classes[pool.sampled], minlength=classes.max() + 1)
        odds = np.log(np.bincount(classes) / counts.clip(1))
        shifts = np.diff(odds) if len(odds) == 2 else odds * (model.link is None)
        function = replace(function, intercept=function.intercept + shifts)
    details = replace(
        model.details,
        left_out=None,
        score=None,
        log_evidence=None,
        approximation=Approximation(pool.n_rows, len(numbers), 0, 0),
        outliers=numbers[model.details.outliers],
    )
    return replace(model, function=function, details=details)


@contextmanager
def _shown_step(bar: Any, verbose: int, started: float, name: str) -> Iterator[None]:
    """Move a progress bar through one of the `STEPS`, and write a line for logs at its end."""
    start, end = STEPS[name]

    def report(share: float) -> None:
        bar.update(max(int(start + share * (end - start)) - bar.n, 0))

    bar.set_postfix_str(name)
    with watched_by(report):
        yield
    report(1.0)
    if verbose > 1 or not is_watched():
        bar.write(f"{name:15s}  {time.perf_counter() - started:.2f} s", file=sys.stdout)


def _has_many_levels(kernel: Kernel, pool: Pool) -> bool:
    X = pool.problem.X
    return is_one_category(kernel) and len(number_levels(X, kernel.columns[0])[0]) > MOST_LEVELS


def _prepare(kernel: LocalKernel, points: Points) -> Points:
    rows = kernel.prepare(points.rows)
    return replace(points, rows=rows, keys=row_hashes(rows))


def _sum_squares(points: Points) -> Any:
    """Return the residuals' weighted squares, and their degrees of freedom."""
    squares = np.einsum("i,ic->c", points.weights, np.square(points.residuals))
    return np.array([squares, 0 * squares + (points.shares * (1 - points.leverages)).sum()])


def _count_missing(kernels: Sequence[Kernel], batches: Batches) -> dict[Hashable, int]:
    each = batches.reduce(lambda points: [count_missing_rows(kernels, points.rows)], list.__add__)
    return {view: sum(own[view] for own in each) for view in each[0]}
