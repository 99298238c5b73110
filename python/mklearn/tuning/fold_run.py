"""Fitting and scoring candidates on one fold, whose kernels are built once."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from mklcore.deadline import OutOfTime, interrupt_at
from mklcore.linalg import inner_products
from mklearn.common.arrays import Floats, Mask, tile_side
from mklearn.estimators.base import Estimator, changed_copy, recipe_of, settings_of
from mklearn.fitting.fit import Solved, assemble, open_data, pose_on, reserve_banks, solve
from mklearn.fitting.importances import Importances, view_importances
from mklearn.fitting.losses import Posed, Targets
from mklearn.fitting.methods.base import Outcome
from mklearn.fitting.methods.penalized import Penalized, WarmStart
from mklearn.inputs.codings import NoveltyCoding
from mklearn.inputs.covariates import Design
from mklearn.inputs.source import count_rows, take_rows
from mklearn.inputs.table import Rows
from mklearn.kernels import Kernel
from mklearn.kernels.evaluation import BATCH, KernelSet
from mklearn.kernels.normalization import Normalization
from mklearn.kernels.proposal import Proposal
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import FittedModel
from mklearn.resampling.folds import Fold
from mklearn.resampling.held_out import Validation
from mklearn.solvers.loop import Limits
from mklearn.solvers.solution import Solution
from mklearn.solvers.working_set import ENTERING
from mklearn.tuning.candidates import Candidate, CandidateGrid
from mklearn.tuning.scoring import QUICK_SCORERS, Scorer, apply_scorer

PATH_DISTANCE = 0.4  # The next penalty counts as this many powers of ten in the cost.

CandidateFit = tuple[Candidate, Posed, Solved]


class ValidationKernels:
    """Gram matrices of validation and training rows, kept from their first use in `room` bytes."""

    def __init__(self, kernels: KernelSet, X: Rows, training: Rows, room: float) -> None:
        self._kernels, self._X, self._training = kernels, X, training
        self._capacity = int(max(room, 0) / (8 * len(X) * len(training)))
        self._grams: dict[int, Floats] = {}

    def expand(self, weights: Floats, coef: Floats, spare: float) -> Floats:
        """Return Σ_j weights[m, j] · K_j @ coef[m].T, of shape (len(X), n_models, n_outputs)."""
        used, rows = np.flatnonzero(weights.any(axis=0)).tolist(), (self._X, self._training)
        missing = [j for j in used if j not in self._grams]
        entering, others = np.split(np.array(missing, int), [self._capacity - len(self._grams)])
        for place, gram in self._kernels.subset(entering.tolist()).grams(*rows):
            j = int(entering[place])
            if not np.isfinite(gram).all():
                raise self._kernels.kernels[j].not_finite_error()
            self._grams[j] = np.ascontiguousarray(gram)
        scores = np.zeros((len(self._X), *coef.shape[:2]))
        if len(others):
            side = tile_side(spare / (len(coef) + BATCH))
            rest = self._kernels.subset(others.tolist())
            scores += rest.expand_models(weights[:, others], *rows, coef, side)
        flat = np.ascontiguousarray(coef).reshape(-1, coef.shape[2])
        for j in filter(self._grams.__contains__, used):
            scores += inner_products(self._grams[j], flat).reshape(scores.shape) * weights[:, [j]]
        return scores


class Experiment(NamedTuple):
    """What is done on every fold: a fit to all the data, with weight 0 on the rows held out."""

    template: Estimator
    kernels: list[Kernel]  # as listed for all the rows
    is_screened: bool  # If y had a say in them, each fold must propose its own.
    grid: CandidateGrid
    n_searches: int  # that may read one fold's kernels
    workspace: int  # the most bytes that any candidate's search needs
    X: Any
    y: Any  # for the scorer: an array, or the user's pandas object
    targets: Targets
    sample_weight: Floats
    design: Design
    scoring: Any  # as the user gave it, or the name that None stands for
    scorer: Scorer
    score_arguments: dict[str, Any]  # each with a value for every row, or one for all
    in_threads: bool  # whether folds that run at once must share this process's memory


class Trial(NamedTuple):
    """How one candidate did on one fold."""

    candidate: Candidate
    score: float
    validation: Validation
    solution: Solution
    normalization: Normalization
    fit_time: float
    is_kept: Mask  # for each of the experiment's kernels
    score_time: float = 0.0
    shortfall: str | None = None
    fault: ValueError | None = None  # from the scorer


@dataclass(frozen=True)
class FoldModel(FittedModel):
    """A model for the scorer, which returns precomputed outputs for the validation rows."""

    validation_X: object = field(kw_only=True)
    validation_outputs: Floats = field(kw_only=True)

    def _outputs_for(self, X: Any, memory_limit: float | None) -> Floats:
        is_known = X is self.validation_X
        return self.validation_outputs.copy() if is_known else super()._outputs_for(X, memory_limit)


class LazyImportances(Mapping[Hashable, float]):
    """Importances that are computed only if a scorer reads them."""

    def __init__(self, compute: Callable[[], Importances | None]) -> None:
        self._compute = compute

    @cached_property
    def _shares(self) -> Importances:
        return self._compute() or {}

    def __getitem__(self, view: Hashable) -> float:
        return self._shares[view]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._shares)

    def __len__(self) -> int:
        return len(self._shares)


class FoldRun:
    """One fold's training set, and what is fitted on it. It may keep `room` bytes."""

    def __init__(self, experiment: Experiment, fold: Fold, room: float) -> None:
        self._experiment, recipe = experiment, recipe_of(experiment.template)
        if not experiment.is_screened:
            recipe = recipe._replace(default_kernels=lambda *_: Proposal(experiment.kernels))
        self._data = data = open_data(settings_of(experiment.template), recipe, experiment.X)
        self._weights = experiment.sample_weight * np.bincount(fold.train, minlength=data.n_rows)
        posed, self.training = pose_on(data, recipe.loss, experiment.targets, self._weights)
        # A rare category can be absent from the training rows, and then no candidate knows it.
        known = self.training.predictable(fold.validation)
        self._rows = known if len(known) else fold.validation
        workspace, n_searches = experiment.workspace, experiment.n_searches
        self.banks = reserve_banks(workspace, posed.task, self.training, n_searches)
        self._room = room - 16 * len(self.training.rows) ** 2  # less the matrices of a solve
        self._constant_score: float | None = None
        self._validation_kernels: ValidationKernels | None = None

    @property
    def room_left(self) -> float:
        """The bytes that remain beside its kernels. If negative, it is too large to keep."""
        return self._room - self.banks.used

    def pose(self, candidate: Candidate) -> tuple[Posed, Penalized]:
        """Return a candidate's loss on the training rows, and its method."""
        loss, method, _ = recipe_of(changed_copy(self._experiment.template, candidate.settings))
        assert isinstance(method, Penalized)
        return loss.pose(self._experiment.targets, self._weights, self.training.design), method

    def trials(
        self, candidates: list[Candidate], earlier: list[Trial], limits: Limits
    ) -> list[Trial]:
        """Return a trial for each candidate in turn, given this fold's `earlier` ones.

        They share the time to build the kernels.
        """
        started, training, banks, spare = time.perf_counter(), self.training, self.banks, 0.0
        with suppress(OutOfTime), interrupt_at(limits.cutoff):  # Then each fit has a try.
            spare = banks.listed.budget.left
        build_time = (time.perf_counter() - started) / len(candidates)

        solutions, fits = [(trial.candidate, trial.solution) for trial in earlier], []
        for candidate in candidates:
            posed, method = self.pose(candidate)
            if start := _nearest(candidate, solutions):
                warm_start = WarmStart(start.weights, training.rows, start.coef)
                method = replace(method, warm_start=warm_start)
            solved = solve(method, posed.task, training, banks, restarted(limits))
            banks.release(was_cut_short=solved.shortfall is not None)
            solutions.append((candidate, solved.outcome.solution))
            fits.append((candidate, posed, solved))
        return list(self._scored(fits, spare, build_time, limits.cutoff))

    def importances(self, trial: Trial, cutoff: float) -> Importances | None:
        """Return the `view_importances_` of a trial. Any new bank has only the kernels it kept."""
        posed, _ = self.pose(trial.candidate)
        everything, solution, normalization = self.training, trial.solution, trial.normalization
        training, banks = everything, self.banks
        if not banks.used:
            kept = np.flatnonzero(solution.weights)
            training = replace(everything, resolved=[everything.resolved[j] for j in kept.tolist()])
            solution = solution._replace(weights=solution.weights[kept])
            normalization = replace(normalization, scales=np.asarray(normalization.scales)[kept])
            banks = reserve_banks(0, posed.task, training)
        outcome = Outcome(training.kernels, solution, normalization, bank=lambda: banks.listed)
        return view_importances(outcome, posed, everything, everything.views, cutoff)

    def _scored(
        self, fits: list[CandidateFit], spare: float, build_time: float, cutoff: float
    ) -> Iterator[Trial]:
        """Yield a `Trial` for each fit, with its score on the validation rows."""
        started, training = time.perf_counter(), self.training
        scores = self._scores_of_all(fits, spare)
        shared_time = (time.perf_counter() - started) / len(fits)
        for c, (candidate, posed, solved) in enumerate(fits):
            started, outcome = time.perf_counter(), solved.outcome
            measure = partial(view_importances, outcome, posed, training, training.views, cutoff)
            model = assemble(posed, training, solved, LazyImportances(measure))
            score, fault = self._score(candidate, model, scores[:, c])
            score_time = shared_time + time.perf_counter() - started
            if self._constant_score is None:
                self._constant_score = np.nan
                if self._experiment.scorer in QUICK_SCORERS.values():
                    constant = _constant_model(model, posed, outcome.solution)
                    self._constant_score, _ = self._score(candidate, constant, 0 * scores[:, c])
            gain = score - self._constant_score
            yield Trial(
                candidate=candidate,
                score=score,
                validation=self._record(posed, outcome.solution, scores[:, c], gain),
                solution=outcome.solution,
                normalization=outcome.normalization,
                fit_time=build_time + model.final("seconds"),
                is_kept=self._mark_kept(outcome.solution.weights),
                score_time=score_time,
                shortfall=solved.shortfall,
                fault=fault,
            )

    def _mark_kept(self, weights: Floats) -> Mask:
        """Mark those of the experiment's kernels that have weight. This fold's list may differ."""
        if not self._experiment.is_screened:
            return weights > 0
        kept = set(compress(self.training.proposal.kernels, weights > 0))
        return np.array([kernel in kept for kernel in self._experiment.kernels])

    def _scores_of_all(self, fits: list[CandidateFit], spare: float) -> Floats:
        """Return the functions without intercepts: (n_validation, len(fits), n_outputs)."""
        outcomes, training = [solved.outcome for *_, solved in fits], self.training
        weights = np.array([o.normalization.scaled(o.solution.weights) for o in outcomes])
        coef = np.array([posed.in_units_of_y(own.outcome.solution).coef for _, posed, own in fits])
        if not weights.any():  # Time may have run out before the kernels were measured.
            return np.zeros((len(self._rows), *coef.shape[:2]))
        if self._validation_kernels is None:
            kernels = KernelSet(training.kernels, outcomes[0].normalization)
            self._validation_kernels = ValidationKernels(
                kernels, self._validation_rows, training.features, self.room_left
            )
        return self._validation_kernels.expand(weights, coef, spare)

    @cached_property
    def _validation(self) -> tuple[Any, Any, dict[str, Any]]:
        """The scorer's X, y and further arguments."""
        arguments = {
            name: take_rows(value, self._rows) if count_rows(value) == self._data.n_rows else value
            for name, value in self._experiment.score_arguments.items()
        }
        return self._data.take(self._rows), take_rows(self._experiment.y, self._rows), arguments

    @cached_property
    def _validation_rows(self) -> Rows:
        return self.training.new_rows(self._rows)

    def _score(
        self, candidate: Candidate, model: FittedModel, scores: Floats
    ) -> tuple[float, ValueError | None]:
        assert isinstance(model.function, Expansion)
        X, y, arguments = self._validation
        try:
            if model.covariates:
                header = self.training.schema.header
                scores = scores + model.covariates.evaluate(self._validation_rows, header)
            outputs = scores + model.function.intercept
            model = FoldModel(**vars(model), validation_X=X, validation_outputs=outputs)
            fitted = changed_copy(self._experiment.template, candidate.settings, model)
            return apply_scorer(self._experiment.scorer, fitted, X, y, arguments), None
        except ValueError as error:
            return np.nan, error.with_traceback(None)  # Its frames would keep the bank.

    def _record(self, posed: Posed, solution: Solution, scores: Floats, gain: float) -> Validation:
        assert not isinstance(posed.coding, NoveltyCoding)
        means = np.average(solution.outputs, axis=1, weights=self.training.row_weights)
        targets = posed.coding.as_outputs(posed.targets[self._rows]) / posed.units
        return Validation(self._rows, scores.T / posed.units - means[:, None], targets, gain)


def restarted(limits: Limits) -> Limits:
    """Return the limits of a fit that starts now, and has the same deadline."""
    now = time.perf_counter()
    return limits._replace(started=now, reserve=limits.reserve + now - limits.started)


def _nearest(wanted: Candidate, solutions: list[tuple[Candidate, Solution]]) -> Solution | None:
    """Return the solution to start from: that of the nearest candidate in cost and penalty."""
    # A sparse penalty is quicker from nothing than from many kernels that it must drop.
    usable = {
        abs(own.power - wanted.power) + PATH_DISTANCE * abs(own.path - wanted.path): solution
        for own, solution in solutions
        if wanted.p > 1 or own.path == wanted.path or np.count_nonzero(solution.weights) <= ENTERING
    }
    return usable[min(usable)] if usable else None


def _constant_model(model: FittedModel, posed: Posed, solution: Solution) -> FittedModel:
    """Return the classifier with the intercepts and covariates that suit a function of 0."""
    assert isinstance(model.function, Expansion)
    solution = solution._replace(intercept=posed.task.constant())
    function = replace(model.function, intercept=posed.in_units_of_y(solution).intercept)
    return replace(model, function=function, covariates=posed.covariate_terms(solution))
