"""The outcome of an exact fit, and the running of the searches that lead to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.common.messages import warn
from mklearn.fitting.importances import Importances
from mklearn.fitting.settings import Settings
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

FEW_WEIGHTS, ROWS_PER_WEIGHT = 8, 15


@dataclass
class ExactFit(Estimate):
    """An estimate on the latent scale, with the problem and the bound kernels that it is for."""

    problem: Problem  # with the warp that the fit chose, and without the rows that it set aside
    rows: Indices  # that the targets are of, among the problem's distinct rows
    kernels: Sequence[Kernel]  # with that of the groups last, if there are any
    history: History
    shortfall: str | None  # why it stopped before reaching `tol`, if it did
    bank: Bank | None = None  # of ready matrices, on the support rows
    indefinite: Sequence[int] = ()  # the positions of such kernels
    shared_noise: Floats | float = 0.0  # the part of the noise that the last kernel holds
    cavity: Normal | None = None  # left out under the final hyperparameters, which saw every row
    calibration: Calibration | None = None  # if it had to be fitted together with a kernel
    share_errors: Floats | None = None  # of given kernels, whose `parts` are their shares
    iterated: IterativePosterior | None = None  # if the covariance was never factored
    gave_up: bool = False  # Time ran out before there was a model, and so it has no kernel.

    def __post_init__(self) -> None:
        """Give first values to what is measured afterwards, as far as time allows."""
        self.normalization = Normalization(None, np.ones(len(self.kernels)))
        self.errors = np.full(self.variances.shape, np.nan)  # the variances' standard errors
        self.parts = self.variances  # of the variance of y, in proportion
        self.sizes = np.ones(len(self.kernels))  # by which given kernels have shares
        self.left_out = self.alone  # the latent values, with each subject left out
        self.importances: Importances = dict.fromkeys(self.problem.training.views, np.nan)
        places, random = np.arange(len(self.rows)), np.random.RandomState(0)
        self.order = shuffled_in_runs(places, self.problem.groups, random)  # positions in `rows`

    def find_components(self, sizes: Floats, is_lost: Mask | bool = False) -> None:
        """Measure the errors and shares of given kernels. One that `is_lost` is not identified."""
        # The noise is that of a row whose precision is 1.
        noise = self.problem.units.precision * self.targets.likelihood.latent_noise(self.problem.y)
        pairs = zip(self.information, self.variances, strict=True)
        each = [Components.of(*pair, np.append(sizes, noise)) for pair in pairs]
        found = np.where(is_lost, [[np.inf], [np.nan], [np.inf]], np.array(each))
        self.sizes, (self.errors, self.parts, self.share_errors) = sizes, found.swapaxes(0, 1)

    def warn(self) -> None:
        """Warn of indefinite kernels, of stopping before `tol`, and of overfitting."""
        warn_of_indefinite([self.kernels[j] for j in self.indefinite])
        if self.shortfall:
            warn(self.shortfall, ConvergenceWarning)
        count = np.count_nonzero(self.variances[:, :-1], axis=1).mean()
        n_outputs, n_rows = self.targets.y.shape
        freedom = (n_rows - len(self.targets.design)) * n_outputs / len(self.variances)
        if not self.problem.structure and count > max(FEW_WEIGHTS, freedom / ROWS_PER_WEIGHT):
            warn(
                f"REML has fitted {count:.0f} weights to {n_rows} rows with no prior, so it "
                "overfits: its intervals are too narrow, and its left-out predictions too good. "
                "Give fewer kernels; or use kernels=None with views, whose weights have a prior."
            )

    @property
    def n_listed(self) -> int:
        """The number of kernels that the model lists: all but that of the groups."""
        return len(self.kernels) - len(self.problem.group_kernels)

    @property
    def listed_normalization(self) -> Normalization:
        scales = self.normalization.scaled(np.ones(len(self.kernels)))
        return replace(self.normalization, scales=scales[: self.n_listed])

    def between(self, values: Floats) -> Floats:
        """Return the groups' column of the variances or their errors, unnormalised; or 0."""
        return self.normalization.scaled(values[:, :-1])[:, self.n_listed :].sum(axis=1)

    @property
    def support(self) -> Indices:
        low_rank = self.targets.low_rank
        return self.rows[low_rank.support] if low_rank else self.rows

    def left_out_by_group(self, bank: Bank) -> Normal:
        """Return the latent values with each group left out, where each output has its weights."""
        repeats, laws = self.problem.repeats(self.rows), []
        for k, variances in enumerate(self.variances):
            output, gram = slice(k, k + 1), partial(bank.sum_matrix, variances[:-1])
            targets, sites = self.targets.of_outputs(output), self.sites.of_outputs(output)
            laws.append(Conditioned(targets, sites, gram, variances[-1]).left_out(repeats))
        return Normal(*np.concatenate(laws, axis=1))


def run_search(
    search: Search, settings: Settings, limits: Limits, shift: float
) -> tuple[History, str | None]:
    """Run a search, and return its history. `shift` takes its objective to the units of y."""
    with progress(settings.verbose, limits.tol) as report:

        def in_units_of_y(history: History, is_finished: bool) -> None:
            history[-1]["objective"] += float(shift)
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
