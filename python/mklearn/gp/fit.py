"""The steps of a Bayesian fit: read the input, choose the inference, learn, and assemble."""

import math
from dataclasses import replace

import numpy as np

from mklearn.banks.workers import overdue_after
from mklearn.batches.dask_rows import is_lazy
from mklearn.common.threads import threads
from mklearn.fitting.data import StackData, TableData
from mklearn.fitting.settings import Settings
from mklearn.gp.approximate.fit import fit_approximately
from mklearn.gp.approximate.reading import GivenInMemory, GivenOnCluster
from mklearn.gp.approximate.sizes import MOST_EXACT, is_as_accurate
from mklearn.gp.assembly import assemble
from mklearn.gp.correlated.fit import fit_correlated
from mklearn.gp.iterative import fit_iteratively
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.outcome import ExactFit
from mklearn.gp.outliers import fit_robustly, warn_of_outliers
from mklearn.gp.problem import Problem, open_training_rows
from mklearn.gp.response import Options, Piece, Response
from mklearn.inputs.row_labels import row_labels_of
from mklearn.inputs.targets import read_order
from mklearn.kernels.binding import read_kernels
from mklearn.kernels.evaluation import is_wide_linear
from mklearn.kernels.supplied import is_ready
from mklearn.solvers.loop import Limits


def fit_gaussian_process(
    settings: Settings, options: Options, given: Piece
) -> GaussianProcessModel:
    """Fit exactly if that is asked for, or is quick and fits in memory; and else approximately."""
    with overdue_after((limits := settings.start_clock()).deadline):
        model = _fit(settings, options, limits, given)
    if len(rows := model.details.outliers):
        labels = None if is_lazy(given.X) else row_labels_of(given.X)
        warn_of_outliers(rows, labels)
    return model


def _fit(
    settings: Settings, options: Options, limits: Limits, given: Piece
) -> GaussianProcessModel:
    need = _need_for_exact(settings, options)
    if options.correlated_targets:
        _check_correlated(settings, options, given)
    if is_lazy(given.X):
        spread = GivenOnCluster(settings, given)
        if spread.n_rows > MOST_EXACT and need:
            raise ValueError(
                f"With {need} all the rows must be in this process, and X is a Dask collection of "
                f"{spread.n_rows:,} rows. If they fit, call its compute()."
            )
        if spread.n_rows > MOST_EXACT or options.inference == "approximate":
            return fit_approximately(settings, options, spread, limits)
        given = spread.take(np.arange(spread.n_rows))
    data = open_training_rows(settings, options, given.X)
    response = Response.read(settings.owner, options, data.row_labels, data.n_rows, given)
    with threads(settings.n_jobs):
        if options.correlated_targets:
            return fit_correlated(data, response, given.y, limits)
        if fit := _fit_whole(settings, options, data, response, limits):
            fit.warn()
            model = assemble(fit)
            if len(rows := model.details.outliers):  # The model itself has left those out.
                model.details.left_out[rows] = model.outputs(data.take(rows))
            return model
    in_memory = GivenInMemory(settings, data, response, given.groups)
    options = replace(options, order=read_order(given.y))
    return fit_approximately(settings, options, in_memory, limits).fetched()


def _fit_whole(
    settings: Settings,
    options: Options,
    data: TableData | StackData,
    response: Response,
    limits: Limits,
) -> ExactFit | None:
    """Fit all the rows at once, exactly or iteratively; or return None, to approximate."""
    need, is_given = _need_for_exact(settings, options), settings.kernels is not None
    # With a factorisation for each class, the exact fit is quick on fewer rows. Given kernels may
    # have low rank, and then it is linear in the rows.
    most_rows = math.inf if need else MOST_EXACT / min(response.n_covariances, 5)
    may_be_exact = options.inference != "approximate"
    if not (is_given or (may_be_exact and data.n_rows <= most_rows)):
        return None
    training = data.training_set(np.arange(data.n_rows), response.precisions, response.outputs)
    # Local experts cannot serve a linear kernel of high rank, which has no neighbourhoods.
    is_wide = is_given and any(map(is_wide_linear, training.resolved))
    if not (need or is_wide or (may_be_exact and not is_as_accurate(training, response))):
        return None
    problem = Problem.of(training, response, options.per_target)
    plan = MemoryPlan.of(problem, math.inf if is_wide else most_rows)
    training.warn_of_omissions()
    training.warn_of_misuse()
    if may_be_exact and (fit := fit_robustly(problem, plan, limits)):
        return fit
    if need:
        plan.refuse()
    if is_wide and response.groups is None and response.likelihood.has_noise:
        return fit_iteratively(problem, limits)
    return None


def _check_correlated(settings: Settings, options: Options, given: Piece) -> None:
    """Refuse the arguments that the multi-trait model cannot honour."""
    obstacles = {
        "needs kernels that you give, such as [Linear()] for markers": settings.kernels is None,
        "gives each target its own variances already, so leave out per_target": options.per_target,
        'is for numbers, so set likelihood="auto"': options.likelihood not in ("auto", "gaussian"),
        "takes no groups. Make them a column of X, with a Delta kernel": given.groups is not None,
    }
    for text, is_there in obstacles.items():
        if is_there:
            raise ValueError(f"correlated_targets=True {text}.")


def _need_for_exact(settings: Settings, options: Options) -> str | None:
    """Name an argument that rules out approximate inference, or raise if that is asked for too."""
    need = None
    if options.inference == "exact":
        need = 'inference="exact"'
    elif options.per_target:
        need = "per_target=True"
    elif options.correlated_targets:
        need = "correlated_targets=True"
    elif settings.is_precomputed:
        need = 'kernels="precomputed"'
    elif settings.kernels is not None and any(map(is_ready, read_kernels(settings.kernels))):
        need = "A Precomputed kernel"
    if need and options.inference == "approximate":
        raise ValueError(f'{need} needs exact inference, so set inference="auto".')
    return need
