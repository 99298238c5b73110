"""The search that the tuners share."""

import sys
from dataclasses import replace
from numbers import Number
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from mklearn.common.arrays import Floats, Indices
from mklearn.common.docstrings import fill_docstring
from mklearn.common.memory_maps import is_private_map
from mklearn.common.messages import warn
from mklearn.common.threads import count_threads, threads
from mklearn.estimators import optional
from mklearn.estimators.base import (
    Estimator,
    changed_copy,
    model_of,
    recipe_of,
    scored_targets,
    settings_of,
)
from mklearn.estimators.docstrings import NEW_ROWS, TRAINING_ROWS
from mklearn.fitting.fit import fit_data, open_data, pose_on, read_supervision
from mklearn.fitting.losses import Posed
from mklearn.fitting.methods.penalized import Penalized
from mklearn.fitting.training_set import TrainingSet
from mklearn.inputs.codings import ClassCoding, SurvivalCoding
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.targets import read_present
from mklearn.kernels import Precomputed
from mklearn.kernels.requests import leaves_of
from mklearn.model.fitted import FittedModel
from mklearn.model.summary import Summary
from mklearn.penalties import Uniform
from mklearn.resampling.folds import Fold, read_cv
from mklearn.solvers.loop import Limits
from mklearn.tasks.base import Task
from mklearn.tuning.candidates import (
    Candidate,
    CandidateGrid,
    kernel_size,
    read_grid,
    read_penalties,
)
from mklearn.tuning.comparison import describe_setting
from mklearn.tuning.fold_run import Experiment, restarted
from mklearn.tuning.leave_one_out import LeftOutTrials, has_closed_form
from mklearn.tuning.results import describe_search, nothing_found, warn_of_trouble
from mklearn.tuning.scoring import (
    QUICK_SCORERS,
    apply_scorer,
    for_scorer,
    read_scoring,
    requests_of,
    score_arguments,
    usual_scoring,
)
from mklearn.tuning.search import search
from mklearn.tuning.trials import Trials

REFIT_SHARE = 0.3  # of max_time

# The numpydoc entries that the tuners share. They take the rest from the estimator they tune.
TUNING = """
Cs : int or list of float
    The values of C, or how many. A number spreads them from 0.03 to 1000 in equal ratios, and
    divides them by the size of each penalty's combined kernel, so that all cover one range.
    The search then extends that range if an end is best, and from 250 rows skips the fits that
    cannot win. A list is tried whole.
penalties : list of penalties or None
    The penalties to try: "l1", "l2", "uniform", or objects from `mklearn.penalties`. None is
    `L1()`, `Lp(4 / 3)`, `Lp(2)`, `Lp(4)` and `Uniform()`, the plain average.
cv : int, splitter, list of (train, validation) or None
    None is five shuffled folds, or fewer if there are few rows. The rest mean what they do in
    `GridSearchCV`, except that under None or a number, copies of one row share a fold.
scoring : str, callable or None
    The name of one scikit-learn scorer, or a function `scorer(model, X, y)`. None is R².
covariates : columns or None
    Columns that get linear terms without a penalty, such as age and batch, so that the kernels
    explain only what those leave. A number gets a slope, and a category a level for each value
    but the first in sorted order. The default kernels leave these columns out. A validation row
    is not scored if its fold's training rows lack its category.
tol : float
    Stop each fit at this relative duality gap. Stopping short gives a `ConvergenceWarning`.
max_iter : int or None
    The most outer iterations of each fit. None is the solver's own limit.
max_time : float or None
    Seconds for the whole search and the last fit. When they run short, the best candidate so
    far is chosen, with a warning.
memory_limit : int or None
    Bytes for kernel storage, shared by the folds that run at once. None is three quarters of
    the available memory.
n_jobs : int or None
    Threads for each fit; or folds to run at once, through joblib, if the whole grid is tried
    without a `max_time` or a `backend`. None is 1, and -1 uses every core.
verbose : int or None
    If positive, show a progress bar for the search, and then that of the last fit. None shows
    the first in a terminal or a notebook, after three seconds.
random_state : int, RandomState or None
    Shuffles the default folds, for which None acts as 0. It also draws the rows on which a
    width such as `Gaussian("median")` is measured, when there are over 2,000.
C_ : float
    The chosen C.
penalty_ : str or penalty
    The chosen one of `penalties`.
best_params_ : dict
    The chosen arguments, by name.
best_score_ : float
    Their mean score over the folds.
best_index_ : int
    Their place in `cv_results_`. Of equal scores the first wins.
scoring_ : str or callable
    The score by which they were chosen.
beats_constant_ : bool
    Whether the choice clearly beat a constant, or any covariates alone, on the validation rows.
    If not, the fit warns, and the importances are all 0.
best_estimator_ : estimator
    The plain estimator, fitted with the chosen arguments on all the rows. It makes the tuner's
    predictions, and the attributes from `kernel_weights_` on are its own.
cv_results_ : dict
    Keyed and ordered like that of `GridSearchCV`, with "mean_kept_kernels" too. A fold on which
    the score is undefined has NaN, and stays out of the means. A candidate that was dropped has
    NaN for the folds that it missed, and for its mean.
comparison_ : Comparison
    The best learned kernel beside the average, which is scored even if it is not a candidate.
kernel_frequencies_ : ndarray of shape (D,)
    The share of the folds in which the chosen setting gave each kernel weight.
fold_view_importances_ : list of dict
    The chosen setting's `view_importances_` in each fold.
n_splits_ : int
    The number of folds that were used.
"""

TunerT = TypeVar("TunerT", bound="Tuner")


class Tuner(Estimator):
    """The base of the estimators that choose a cost and a penalty by cross-validation.

    A subclass declares its arguments, and names the `_estimator_class` that it tunes. Arguments
    that both have are passed on. The fitted model is that of `best_estimator_`.
    """

    _estimator_class: type[Estimator]
    _log_cost_range = (-1.5, 3.0)  # log10 of the ends of a grid of C, for a unit diagonal
    _default_penalties: Any = None  # as `read_penalties` takes them
    # The tuned argument, whose grid is in its plural, such as `Cs`. It is cost ** `_exponent`.
    _tuned, _exponent = "C", 1
    _has_units_of_y = False  # If the cost has, its default grid is multiplied by the spread of y.

    kernel_contributions = optional.kernel_contributions

    @property
    def _model(self) -> FittedModel | None:
        return model_of(vars(self)["best_estimator_"]) if "best_estimator_" in vars(self) else None

    @fill_docstring(TRAINING_ROWS)
    def fit(
        self: TunerT, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any
    ) -> TunerT:
        """Cross-validate the candidates, then fit the best on all the rows.

        Parameters
        ----------
        {X, y}
        sample_weight : array of shape (n,), default=None
            The rows' weights in the fits, and in the scores if the scorer takes weights.
        groups : array of shape (n,), default=None
            Labels for the splitter. If `cv` is None or a number, each group stays in one fold.
        **metadata : arrays
            Under scikit-learn's metadata routing, whatever else the scorer has requested.

        Returns
        -------
        self
            The fitted estimator.
        """
        template = self._template()
        settings, recipe = settings_of(self), recipe_of(template)
        limits = settings.start_clock()
        count_threads(self.n_jobs)
        scorer = read_scoring(self.scoring, template)

        data = open_data(settings, recipe, X)
        require_same_rows(
            data.row_labels, y=y, sample_weight=sample_weight, groups=groups, **metadata
        )
        targets, weights = read_supervision(settings, recipe.loss, data, y, sample_weight)
        if groups is not None:
            read_present(groups, "groups")
        posed, training = pose_on(data, recipe.loss, targets, weights)
        if training.covariates:  # Any warning comes from the last fit.
            recipe.loss.check_covariates(posed, training.schema.header)
        grid, workspace = self._grid(template, posed.task, training)

        given, y = y, for_scorer(y, targets)
        folds = self._folds(X, y, groups, posed, training, weights)
        metadata |= {"groups": groups, "sample_weight": None if sample_weight is None else weights}
        requests = requests_of(self if self.scoring is None else self.scoring)
        arguments = score_arguments(requests, metadata)
        scoring = usual_scoring(template, posed, weights) if self.scoring is None else self.scoring
        if isinstance(scoring, str) and scoring != "r2":
            scorer = read_scoring(scoring, template)
            scorer = QUICK_SCORERS.get(scoring, scorer) if is_classifier(self) else scorer
        if scoring == "r2" and all(len(fold.validation) == 1 for fold in folds):
            raise ValueError(
                "R² needs two rows, and each fold validates on one. With leave-one-out, use "
                'scoring="neg_mean_squared_error".'
            )
        experiment = Experiment(
            template=changed_copy(template, {"normalize": training.settings.normalize}),
            kernels=training.proposal.kernels if settings.kernels is None else [],
            is_screened=training.proposal.is_screened,
            grid=grid,
            n_searches=len(grid.candidates),
            workspace=workspace,
            X=X,
            y=y,
            targets=targets,
            sample_weight=weights,
            design=training.design,
            scoring=scoring,
            scorer=scorer,
            score_arguments=arguments,
            in_threads=_maps_privately(X, training),
        )
        reserve = REFIT_SHARE * min(self.max_time or 0.0, sys.float_info.max)
        kind = LeftOutTrials if has_closed_form(experiment, folds, posed, training) else Trials
        trials = kind(experiment, folds, limits._replace(reserve=reserve))
        with threads(self.n_jobs):
            with trials.watched(self.verbose):
                search(trials, len(posed.rows))
            results = self._refit_best(trials, limits, X, given, sample_weight)
        self.__dict__.update(results, scoring_=scoring)
        return self

    @fill_docstring(NEW_ROWS)
    def score(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> float:
        """Score the predictions of `best_estimator_`.

        Parameters
        ----------
        {X}
        y : array of shape (n_rows,)
            The true targets, in the form that `fit` was given.
        {sample_weight}
        **metadata : arrays
            Under scikit-learn's metadata routing, whatever else the scorer has requested.

        Returns
        -------
        float
            The score that `scoring` names. For None it is the accuracy, R² or Harrell's C, even if
            another score chose the model.
        """
        y = self._scored_targets(X, y, sample_weight)
        scorer = read_scoring(self.scoring, self.best_estimator_)
        requests = requests_of(self.scoring)  # What the tuner itself requested has reached it.
        arguments = score_arguments(requests, {**metadata, "sample_weight": sample_weight})
        return apply_scorer(scorer, self.best_estimator_, X, y, arguments)

    def get_metadata_routing(self) -> Any:
        """Return the requests for metadata, for scikit-learn's routing.

        Returns
        -------
        MetadataRequest or MetadataRouter
            The tuner's own, with `groups` if its splitter asks; in a router, if the scorer has any.
        """
        own = super().get_metadata_routing()
        if own.fit.requests.get("groups") is None and hasattr(self.cv, "get_metadata_routing"):
            alias = self.cv.get_metadata_routing().split.requests.get("groups")
            own.fit.add_request(param="groups", alias=alias)
        if not requests_of(self.scoring):
            return own
        calls = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        router = MetadataRouter(owner=type(self).__name__).add_self_request(own)
        return router.add(scorer=self.scoring, method_mapping=calls)

    def summary(self) -> Summary:
        """Describe the fitted model, for printing or for display in a notebook.

        Returns
        -------
        Summary
            The summary of `best_estimator_`, with its score and what the search chose.
        """
        best, comparison = super().summary(), self.comparison_
        notes = [
            f"Chose {describe_setting(self.best_params_)}.",
            f"Learning the kernel gained {comparison.gain:+.2g} ± {comparison.spread:.2g} on the "
            "plain average.",
        ]
        if not best.n_kernels:
            notes = []
        elif self.beats_constant_ is False:
            notes = [nothing_found(model_of(self)), notes[0]]
        return replace(best, notes=[*notes, *best.notes], findings=[*notes, *best.findings])

    def _describe_score(self) -> str:
        name = self.scoring_.replace("_", " ") if isinstance(self.scoring_, str) else "score"
        name = "R²" if name == "r2" else name
        return f"{name} {self.best_score_:.3g} on rows left out, in {self.n_splits_} folds"

    def _refit_best(
        self, trials: Trials, limits: Limits, X: Any, y: Any, sample_weight: Any
    ) -> dict[str, Any]:
        """Refit the best candidate, and return the fitted attributes."""
        warn_of_trouble(trials)
        results, chosen = describe_search(trials), trials.best()
        settings = trials.grid.candidates[chosen].settings | {"verbose": self.verbose or 0}
        # Without a time limit these come first, while the folds' kernels are at hand.
        shares = trials.importances(chosen, limits) if self.max_time is None else None
        trials.release()
        best = _refit(clone(self._template()).set_params(**settings), limits, X, y, sample_weight)
        if not results["beats_constant_"] and len(best.kernel_names_):
            warn(nothing_found(model_of(best)))
            zeros = dict.fromkeys(model_of(best).view_importances or (), 0.0)
            best = changed_copy(best, {}, replace(model_of(best), view_importances=zeros))
        shares = shares or trials.importances(chosen, limits)
        return results | {"best_estimator_": best, "fold_view_importances_": shares}

    def _scored_targets(self, X: Any, y: Any, sample_weight: Any) -> Any:
        return scored_targets(self, X, y, sample_weight)

    def _template(self) -> Estimator:
        """Return the unfitted estimator to tune, with the arguments that the two share."""
        arguments, template = self.get_params(deep=False), self._estimator_class()
        names = template.get_params(deep=False).keys() & arguments.keys() - {"verbose"}
        return template.set_params(**{name: arguments[name] for name in names})

    def _folds(
        self, X: Any, y: Any, groups: Any, posed: Posed, training: TrainingSet, weights: Floats
    ) -> list[Fold]:
        is_open = groups is None and (self.cv is None or isinstance(self.cv, Number))
        copies = training.number_subjects(training.X) if is_open else None
        if training.settings.is_precomputed and isinstance(X, list | tuple):
            X = training.X  # A splitter would count the matrices, and not their rows.
        strata = posed.strata
        y = y if strata is None or is_classifier(self) else strata  # No splitter reads records.
        folds = read_cv(self.cv, X, y, groups, strata, self.random_state, copies)
        return _usable_folds(folds, posed, np.flatnonzero(weights))

    def _grid(
        self, template: Estimator, task: Task, training: TrainingSet
    ) -> tuple[CandidateGrid, int]:
        """Return the candidates, and the most workspace of any."""
        given = read_grid(f"{self._tuned}s", getattr(self, f"{self._tuned}s"))
        penalties = self._default_penalties if self.penalties is None else self.penalties
        if not training.resolved:  # There is nothing to choose, but the covariates get their score.
            given, penalties = [1.0], [Uniform()]
        size = kernel_size(training) if isinstance(given, int) else 1.0
        unit = task.spread if self._has_units_of_y else 1.0
        ones, workspaces = np.ones(len(training.resolved)), []

        def path(number: int, penalty: Any, is_requested: bool = True) -> list[Candidate]:
            if isinstance(given, int):
                total = Penalized(penalty).penalty_for(training).weights(ones, ones).sum()
                powers = np.linspace(*self._log_cost_range, given) if given > 1 else np.zeros(1)
                values = (10**powers / (size * total) * unit) ** self._exponent
            else:
                powers, values = self._exponent * np.log10(given), np.array(given)
            found = [
                Candidate({self._tuned: value, "penalty": penalty}, number, power, is_requested)
                for value, power in zip(values.tolist(), powers.tolist(), strict=True)
            ]
            method = recipe_of(changed_copy(template, found[0].settings)).method
            workspaces.append(method.workspace(task, training))  # It refuses a mismatch.
            return found

        paths = [path(k, penalty) for k, penalty in enumerate(read_penalties(penalties))]
        candidates = [candidate for step in zip(*paths, strict=True) for candidate in step]
        if not any(candidate.is_average for candidate in candidates):
            candidates += path(len(paths), Uniform(), is_requested=False)
        is_adaptive, n_steps = isinstance(given, int), len(paths[0])
        grid = CandidateGrid(candidates, is_adaptive, self._tuned, self._exponent, n_steps)
        return grid, max(workspaces)


def _refit(estimator: Estimator, limits: Limits, X: Any, y: Any, sample_weight: Any) -> Estimator:
    """Return the estimator fitted, in the time that the search has left."""
    settings, recipe, limits = settings_of(estimator), recipe_of(estimator), restarted(limits)
    model = fit_data(settings, recipe, open_data(settings, recipe, X), y, sample_weight, limits)
    return changed_copy(estimator, {}, model.with_target_labels(y))


def _maps_privately(X: Any, training: TrainingSet) -> bool:
    """Say whether any array maps a file copy-on-write. joblib would give its workers the file."""
    matrices = [leaf.K for leaf in leaves_of(training.resolved) if isinstance(leaf, Precomputed)]
    return any(map(is_private_map, [X, *matrices]))


def _usable_folds(folds: list[Fold], posed: Posed, scored: Indices) -> list[Fold]:
    """Keep the rows that count on each side, and drop the folds that are then left with too few."""
    usable = []
    for fold in folds:
        train = fold.train[np.isin(fold.train, posed.rows)]
        validation = fold.validation[np.isin(fold.validation, scored)]
        if posed.can_fit(train) and len(validation):
            usable.append(Fold(train, validation))
    kinds = {ClassCoding: " of two classes", SurvivalCoding: " with an event"}
    needs = "validation rows, and training rows" + kinds.get(type(posed.coding), "")
    if not usable:
        raise ValueError(
            f"None of the {len(folds)} folds of cv has {needs}. Use more rows or another splitter. "
            "A generator of splits serves only once, so make it a list."
        )
    if len(usable) < len(folds):
        warn(
            f"{len(folds) - len(usable)} of {len(folds)} folds are left out: a fold needs {needs}."
        )
    return usable
