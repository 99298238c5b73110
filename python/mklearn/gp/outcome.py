"""The outcome of an exact fit, and the running of the searches that lead to it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import warn
from mklearn.gp.calibration import Calibration
from mklearn.gp.ep import Conditioned, Targets
from mklearn.gp.iterative_posterior import IterativePosterior
from mklearn.gp.likelihoods import Normal
from mklearn.gp.many_targets import EachTarget, ManyTargets
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.problem import Problem
from mklearn.gp.reml import Estimate, Reml
from mklearn.gp.variance_errors import Components
from mklearn.kernels import Kernel
from mklearn.kernels.binding import warn_of_indefinite
from mklearn.kernels.normalization import Normalization
from mklearn.resampling.folds import shuffled_in_runs
from mklearn.solvers.loop import History, Limits, Search, run
from mklearn.solvers.progress import progress


@dataclass
class ExactFit:
    """A posterior on the latent scale, with the bound kernels that it is under."""

    problem: Problem  # with the warp that the fit chose, and without the rows that it set aside
    targets: Targets
    rows: Indices  # that those are of, among the problem's distinct rows
    kernels: Sequence[Kernel]  # with that of the groups last, if there are any
    normalization: Normalization
    estimate: Estimate
    alone: Normal  # each row left out by itself, while the rest of its subject stays
    parts: Floats  # of the variance: each kernel's and then the noise's, for each row of variances
    importances: dict[Hashable, float]
    history: History
    shortfall: str | None = None  # why it stopped before reaching `tol`, if it did
    warning: str | None = None
    bank: Bank | None = None  # of ready matrices, on the support rows
    indefinite: Sequence[int] = ()  # the positions of such kernels
    shuffled: Indices | None = None  # positions in `rows`, whatever the order of the table
    shared_noise: Floats | float = 0.0  # the part of the noise that the last kernel holds
    cavity: Normal | None = None  # left out under the final hyperparameters, which saw every row
    calibration: Calibration | None = None  # if it had to be fitted together with a kernel
    components: Components | None = None  # of given kernels, for each row of variances
    sizes: Floats = field(default_factory=lambda: np.zeros(0))  # by which those have shares
    iterated: IterativePosterior | None = None  # if the covariance was never factored
    gave_up: bool = False  # Time ran out before there was a model, and so it has no kernel.

    @property
    def order(self) -> Indices:
        """The positions in `rows`, in a random order."""
        if self.shuffled is None:
            groups = self.problem.groups
            places = np.arange(len(self.rows))
            return shuffled_in_runs(places, groups, np.random.RandomState(0))
        return self.shuffled

    def warn(self) -> None:
        """Warn of indefinite kernels, of stopping before `tol`, and of overfitting."""
        warn_of_indefinite([self.kernels[j] for j in self.indefinite])
        if self.shortfall:
            warn(self.shortfall, ConvergenceWarning)
        if self.warning:
            warn(self.warning)

    @property
    def n_listed(self) -> int:
        """The number of kernels that the model lists: all but that of the groups."""
        return len(self.kernels) - len(self.problem.group_kernels)

    @property
    def listed_normalization(self) -> Normalization:
        scales = self.normalization.scaled(np.ones(len(self.kernels)))
        return replace(self.normalization, scales=scales[: self.n_listed])

    def between(self, values: Floats) -> Floats:
        """Return the groups' column of the estimate's variances or errors, unnormalised; or 0."""
        return self.normalization.scaled(values[:, :-1])[:, self.n_listed :].sum(axis=1)

    @property
    def support(self) -> Indices:
        low_rank = self.targets.low_rank
        return self.rows[low_rank.support] if low_rank else self.rows


def run_search(search: Search, problem: Problem, limits: Limits) -> tuple[History, str | None]:
    """Run a search, and return its history in the units of y."""
    shift = float(problem.evidence_shifts.sum())
    with progress(problem.training.settings.verbose, limits.tol) as report:

        def in_units_of_y(history: History, is_finished: bool) -> None:
            history[-1]["objective"] += shift
            report(history, is_finished)

        return run(search, limits, in_units_of_y)


def search_weights(
    problem: Problem, targets: Targets, bank: Bank, sizes: Floats, groups: Floats, plan: MemoryPlan
) -> Reml | ManyTargets | EachTarget:
    """Start the search for the weights of `groups`, whose rows are sums of the bank's kernels."""
    if not problem.per_target:
        return Reml(targets, bank, sizes, groups)
    if targets.likelihood.has_noise:
        return ManyTargets(targets, bank, sizes, groups, plan.for_batches)
    return EachTarget(targets, bank, sizes, groups)


def left_out_by_group(problem: Problem, targets: Targets, bank: Bank, estimate: Estimate) -> Normal:
    """Return the latent values with each group left out, where each output has its own weights."""
    repeats, laws = problem.repeats(np.arange(len(problem.rows))), []
    for k, variances in enumerate(estimate.variances):
        own, sites = targets.of_outputs(slice(k, k + 1)), estimate.sites.of_outputs(slice(k, k + 1))
        gram = partial(bank.sum_matrix, variances[:-1])
        laws.append(Conditioned(own, sites, gram, variances[-1]).left_out(repeats))
    return Normal(*np.concatenate(laws, axis=1))
