"""Kernel weights that are found before any predictor: alignment, EasyMKL and consensus."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from mklcore.deadline import OutOfTime, check_deadline, interrupt_at
from mklcore.linalg import inner_products
from mklcore.threads import call_each
from mklearn.banks.bank import Bank
from mklearn.banks.build import Reserve
from mklearn.common.arrays import Floats, Indices, Mask, spans
from mklearn.common.memory import require_memory
from mklearn.common.messages import warn
from mklearn.fitting.data import on_views, open_rows
from mklearn.fitting.losses import read_classes
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.inputs.codings import ClassCoding, RealCoding
from mklearn.inputs.duplicates import first_of_each, number_distinct
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.source import Source
from mklearn.inputs.targets import read_present, read_real_targets, require_targets
from mklearn.kernels import Kernel, Laplacian, Standardized
from mklearn.kernels.binding import warn_of_indefinite
from mklearn.kernels.evaluation import KernelSet, PreparedRows
from mklearn.kernels.masked import count_missing_rows
from mklearn.kernels.normalization import CONSTANT, Normalization
from mklearn.kernels.proposal import FOR_FEW_KERNELS, Menu, Proposal
from mklearn.kernels.supplied import is_ready
from mklearn.model.clusters import has_view
from mklearn.model.fitted import FittedModel
from mklearn.solvers.solution import Solution
from mklearn.tasks.hinge import Hinge
from mklearn.tasks.targets import spread

TILE_ENTRIES = 2**21  # of all the kernels together
MOST_CODES = 20  # So few distinct integers are classes.
FARTHEST = 8.0  # robust standard deviations from the median, at which a real target is clipped
ROWS_IN_A_HURRY = 300  # on which a fit finishes once `max_time` has passed
CHANCE = 4.0  # over n: three standard deviations of the cosine between independent views
ENOUGH = 0.1  # as a view's sum of cosines with the others
ACCURACY = 1e-8  # of EasyMKL's margins
ONE_FOR_EACH_VIEW = Menu((Standardized(Laplacian("scale", multiplier=1 / 4)),))

Result = TypeVar("Result")


def fit_combination(
    settings: Settings, method: str, lam: float, views: Any, X: Any, y: Any
) -> FittedModel:
    """Return a model whose function has no outputs: only a kernel, and all the training rows."""
    cutoff = settings.start_clock().cutoff
    menu: Any = one_for_each_view if method == "consensus" else FOR_FEW_KERNELS
    data = open_rows(settings, X, on_views(menu, views, settings))
    rows, targets = np.arange(data.n_rows), None
    require_memory(8.0 * len(rows) ** 2, "The combined Gram matrix", "Use fewer rows.")
    if method != "consensus":
        require_targets(f"{settings.owner}(method={method!r})", y)
        require_same_rows(data.row_labels, y=y)
        targets = _read_targets(y, len(rows), method)
    training = data.training_set(rows, np.ones(len(rows)))
    training.warn_of_omissions()
    training.warn_of_misuse()

    def learn(size: int) -> FittedModel:
        sample = training.sample(size)
        bank = checked_bank(sample := without_copies(sample) if targets is None else sample)
        if targets is None:
            weights = consensus(bank, sample)[0]
        elif method == "alignment":
            weights = _alignment(bank, sample, targets[:, sample.rows])
        else:
            weights = _easymkl(bank, targets[:, sample.rows], lam)
        if targets is not None and not weights.any():
            warn("No kernel is related to y, so they all get the same weight.")
        return model_of_kernel(training, weights, bank.normalization, rows)

    return in_time(learn, len(rows), ROWS_IN_A_HURRY, settings, cutoff)


def one_for_each_view(
    source: Source, rows: Indices, reserved: Any, y: Floats | None, views: Any
) -> Proposal:
    """Propose one kernel on each set of columns. Several would pass for views that agree."""
    proposal = ONE_FOR_EACH_VIEW(source, rows, reserved, views=views)
    last = {(kernel.view, kernel.columns): kernel for kernel in proposal.kernels}
    return replace(proposal, kernels=list(last.values()))


def in_time(
    learn: Callable[[int], Result], size: int, least: int, settings: Settings, cutoff: float
) -> Result:
    """Learn from `size` rows; or if that passes the `cutoff`, from `least`, with a warning."""
    try:
        with interrupt_at(cutoff if size > least else math.inf):
            return learn(size)
    except OutOfTime:
        warn(
            f"The fit reached max_time={settings.max_time}, so it has learned from only {least} of "
            "the rows. Raise max_time, or use fewer kernels.",
            ConvergenceWarning,
        )
    return learn(least)


def checked_bank(training: TrainingSet) -> Bank:
    """Return the bank, with room for a few matrices of kernels by kernels and kernels by rows."""
    count = len(training.resolved)
    bank = Banks(training, Reserve(32 * count * (count + len(training.rows)))).listed
    warn_of_indefinite([training.kernels[j] for j in bank.indefinite])
    return bank


def model_of_kernel(
    training: TrainingSet, weights: Floats, normalization: Normalization, support: Indices
) -> FittedModel:
    """Return the model of a weighted sum against the rows `support`. Its weights sum to 1."""
    weights = weights if weights.any() else np.ones(len(weights))
    nothing = np.zeros((0, len(support)))
    solution = Solution(weights / weights.sum(), nothing, np.zeros(0), nothing, support)
    return FittedModel(
        training.schema,
        training.expansion(training.kernels, solution, normalization),
        RealCoding(),
        view_missing_rows=count_missing_rows(training.kernels, training.features),
    )


def consensus(
    bank: Bank, training: TrainingSet, priors: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """Return STATIS weights, and each kernel's variance on the rows that have its view.

    The weights are the leading eigenvector of the cosines between the centred kernels. Any two
    kernels share a large diagonal, even if one is noise. So the diagonals are left out, by the
    U-centring of Székely and Rizzo, under which independent views have a mean cosine of 0.
    As far as the views agree less than `ENOUGH`, their `priors`, from 0 to 1, make up the weights.
    """
    pairs = zip(training.kernels, bank.diagonals(), strict=True)
    present = np.array([has_view(kernel, training.features, own) for kernel, own in pairs])
    products, diagonals = _centred_products(bank, training, present)
    n, traces = len(training.rows), diagonals.sum(axis=1)
    varies = traces > CONSTANT * n * bank.mean_diagonals()
    cosines = np.zeros(products.shape)
    if n > 3:
        least = CONSTANT * products.diagonal() + 1e-300
        products += np.outer(traces, traces) / (n - 1) / (n - 2)
        products -= n / (n - 2) * diagonals @ diagonals.T
        norms = np.sqrt(np.maximum(products.diagonal(), least))
        expected = CHANCE / n + 2 * _overlaps(training.kernels)
        cosines = np.clip(products / norms / norms[:, None] - expected, 0, 1)
    np.fill_diagonal(cosines, 0.0)
    values, vectors = np.linalg.eigh(cosines * np.outer(varies, varies))
    agreement = values[-1] * np.abs(vectors[:, -1]) / np.abs(vectors[:, -1]).max()
    # The last term gives equal weights if there is nothing else to go by.
    weights = agreement + max(ENOUGH - values[-1], 0.0) * priors + 0.5 / n
    return weights * varies, np.where(varies, traces / present.sum(axis=1).clip(1), 1.0)


def _overlaps(kernels: Sequence[Kernel]) -> Floats:
    """Return the cosines that different views would have through their shared columns alone."""
    read = [() if is_ready(kernel) else kernel.columns for kernel in kernels]
    if not any(read):
        return np.zeros(1)
    marks = normalize(MultiLabelBinarizer(sparse_output=True).fit_transform(read) * 1.0)
    views = number_distinct([kernel.view for kernel in kernels])
    return (marks @ marks.T).toarray() * (views != views[:, None])


def without_copies(training: TrainingSet) -> TrainingSet:
    """Keep one of each set of copies. They agree in every view, even one of noise."""
    return training.on(first_of_each(training.draws))


def _alignment(bank: Bank, training: TrainingSet, targets: Floats) -> Floats:
    """Return the v ≥ 0 that minimises v M v − 2 v a, for M_jl = ⟨K_j, K_l⟩ and a_j = y K_j y."""
    everywhere = np.ones((bank.n_kernels, bank.n_rows), dtype=bool)
    products, diagonals = _centred_products(bank, training, everywhere)
    varies = diagonals.mean(axis=1) > CONSTANT * bank.mean_diagonals()
    to_unit = varies / np.sqrt(np.where(varies, products.diagonal(), 1.0))
    fits = to_unit * bank.price(np.ascontiguousarray(targets - targets.mean(axis=1, keepdims=True)))
    if not fits.any():
        return fits
    values, vectors = np.linalg.eigh(products * to_unit * to_unit[:, None])
    # The floor divides the weight equally among kernels that repeat each other.
    roots = np.sqrt(np.maximum(values, 1e-12 * values[-1]))
    solution = nnls(roots[:, None] * vectors.T, fits @ vectors / roots, maxiter=50 * len(fits))[0]
    return to_unit * solution


def _easymkl(bank: Bank, signs: Floats, lam: float) -> Floats:
    """Return each kernel's squared distance between the nearest points of the classes' hulls.

    Those points, in the space of (1 − λ) Σ K_j + λ I, are a hard-margin SVM's coefficients scaled
    to sum to 1 in each class. The ridge keeps the coefficients below n / λ.
    """
    signs = signs[np.ptp(signs, axis=1) > 0]  # A sample can lack a class.
    if len(signs) == 0:
        return np.zeros(bank.n_kernels)
    task = Hinge(signs, np.full(bank.n_rows, bank.n_rows / lam))
    kernel = bank.combine(np.full(bank.n_kernels, max(1 - lam, 1e-12)), lam)
    coef = task.solve(kernel, task.start(), 0.0, ACCURACY, math.inf).coef
    return bank.price(2 * coef / np.abs(coef).sum(axis=1, keepdims=True))


def _centred_products(bank: Bank, training: TrainingSet, present: Mask) -> tuple[Floats, Floats]:
    """Return the centred kernels' inner products ⟨K_j, K_l⟩, and their diagonals.

    Kernel j is centred on the rows `present[j]`, and is 0 on the others.
    """
    shares = present / present.sum(axis=1, keepdims=True).clip(1)
    distinct, which = np.unique(shares, axis=0, return_inverse=True)
    means = bank.products(distinct)[np.arange(len(shares)), which.ravel()]
    means -= (means * shares).sum(axis=1, keepdims=True) / 2
    side = int(np.clip(math.sqrt(TILE_ENTRIES / bank.n_kernels), 16, 256))
    tiles = list(
        zip(spans(bank.n_rows, side), PreparedRows(training.features).tiles(side), strict=True)
    )
    terms = KernelSet(training.kernels, bank.normalization)

    def strip(count: int) -> Floats:
        (down, left), total = tiles[count], np.zeros((bank.n_kernels,) * 2)
        for across, right in tiles[: count + 1]:
            check_deadline()
            stack = np.empty((bank.n_kernels, len(left), len(right)))
            for j, gram in terms.grams(left, right):
                gram = np.multiply(gram, bank.scales[j], out=stack[j])
                gram -= means[j, down, None]
                gram -= means[j, across]
            stack[~present[:, down]] = stack.swapaxes(1, 2)[~present[:, across]] = 0.0
            flat = stack.reshape(bank.n_kernels, -1)
            total += (1 if right is left else 2) * inner_products(flat, flat)
        return total

    products = np.sum(call_each(strip, range(len(tiles))), axis=0)
    return products, (bank.diagonals() - 2 * means) * present


def _read_targets(y: Any, n_rows: int, method: str) -> Floats:
    """Return signs for classes, or numbers in units of their spread: (n_outputs, n_rows)."""
    values = read_present(y, "y")
    values = np.array(values.tolist()) if values.dtype == object else values
    is_categorical = str(getattr(y, "dtype", "")) == "category"
    if method == "alignment" and not is_categorical and _are_numbers(values):
        columns = read_real_targets(y, n_rows, several=True).reshape(n_rows, -1).T
        scaled = [(own - np.median(own)) / spread(own, np.ones(n_rows)) for own in columns]
        # One wild value would make the kernels that are nearest to the identity the best aligned.
        return np.clip(scaled, -FARTHEST, FARTHEST)
    if values.dtype.kind == "f" and np.modf(values)[0].any() and not is_categorical:
        raise ValueError(
            'method="easymkl" needs classes, but y has fractions. Use method="alignment".'
        )
    classes, codes = read_classes(y, n_rows)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. It needs two or more.")
    return ClassCoding(classes).signs(codes)


def _are_numbers(y: NDArray[Any]) -> bool:
    """Tell real targets from classes, which integers are if they are few, or count from 0 or 1."""
    if y.dtype.kind not in "iu" or y.ndim == 0 or y.size > len(y):
        return y.dtype.kind in "iuf" or (y.dtype.kind == "b" and y.size > len(y))
    codes = np.unique(y)
    count_up = codes[0] in (0, 1) and np.ptp(codes) < len(codes) <= len(y) / 2
    return len(codes) > MOST_CODES and not count_up
