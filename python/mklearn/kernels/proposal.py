"""Lists of kernels for a table: those that `kernels=None` stands for, or one's own on each view."""

import numbers
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import warn
from mklearn.inputs.columns import Header, freeze_columns, is_one_column
from mklearn.inputs.cycles import CYCLES, YEAR
from mklearn.inputs.kinds import Kind
from mklearn.inputs.screening import screen
from mklearn.inputs.source import Source, open_source
from mklearn.inputs.survey import Finding, Survey, survey_columns
from mklearn.inputs.table import take_columns, with_columns
from mklearn.kernels._entrywise import Delta, Laplacian
from mklearn.kernels._periodic import Periodic
from mklearn.kernels._strings import GappedKmer, Spectrum, WeightedDegree
from mklearn.kernels._words import Words
from mklearn.kernels.base import Kernel
from mklearn.kernels.category_levels import number_levels
from mklearn.kernels.formulas import Gaussian, Linear, Polynomial, Tanimoto
from mklearn.kernels.masked import Masked
from mklearn.kernels.profile import DecayKernel
from mklearn.kernels.standardized import Standardized
from mklearn.kernels.supplied import KernelLike, as_kernel

MANY_COLUMNS, LEAST_RATE = 64, 0.05
# The length and the matches of a gapped k-mer. Longer sequences would take too long to compare.
MOTIFS = {"dna": (10, 6), "protein": (5, 3)}
LONG_SEQUENCE = 600
IDENTIFIES = (
    "it only seems to name or number the rows, which would leak the labels if they are sorted. "
    "Drop it; or to use it, make it a view of its own in mklearn.kernels.propose_kernels"
)
ONLY_COVARIATES = "Every column of X is a covariate, so none is left for the kernels."
UNUSABLE = (
    "it holds no values of a kind that these kernels take. Convert it, as dt.to_timestamp() does "
    "periods, or give it a kernel"
)


@dataclass(frozen=True)
class Proposal:
    """Kernels as the user gave them, or as they were proposed for a table."""

    kernels: list[Kernel]
    omissions: tuple[str, ...] = ()  # a warning for each kind of column that is left out
    is_screened: bool = False  # whether y had a say in them
    vectors: Mapping[int, int] = field(default_factory=dict)  # their lengths, by column


class Group(NamedTuple):
    """The columns of one view, or with `view` None, of no view."""

    view: Hashable
    columns: Indices


@dataclass(frozen=True)
class Menu:
    """The kernels that some estimators put on each kind of column. Call it to propose them."""

    together: tuple[Standardized, ...]  # on all of a view's numbers, categories and vectors
    numbers: tuple[Kernel, ...] = ()  # on each column of numbers
    categories: tuple[Kernel, ...] = ()  # on each column of categories
    years: tuple[Kernel, ...] = ()  # on each column of dates that shows a yearly cycle
    constants: tuple[Kernel, ...] | None = None  # on a constant column, in place of `numbers`
    most_apart: int = 0  # The most columns with kernels of their own, narrowest views first.
    is_additive: bool = False  # Omit `together` for views whose columns have their own kernels.
    joins_lone_category: bool = False  # A view of one category gets `together` too.
    takes_strings: bool = True
    takes_rest: bool = True  # Also use the columns that the views leave out.
    # Also screen wide views and widen their kernels, and add those for dates and fingerprints.
    is_full: bool = False

    def __call__(
        self,
        source: Source,
        rows: Indices | None = None,
        reserved: Sequence[int] = (),
        y: Floats | None = None,
        views: Mapping[Any, Any] | None = None,
    ) -> Proposal:
        """Propose kernels from the contents of some `rows`, on all but the `reserved` columns.

        y has those rows' outputs, which choose the columns of wide views that get their own.
        """
        header, survey = source.header(), survey_columns(source, rows)
        groups = _groups(header, views, self.takes_rest, list(survey.vectors))
        groups = [Group(view, own[~np.isin(own, reserved)]) for view, own in groups]
        is_plain = np.isin(survey.kinds, (Kind.NUMBER, Kind.CATEGORY))
        is_usable = is_plain | ((survey.kinds == Kind.TEXT) & self.takes_strings)
        is_usable[list(survey.vectors)] = True
        identifies = _mark_identifiers(survey, is_usable, groups)
        asked = np.unique(np.concatenate([group.columns for group in groups]))
        omissions = tuple(
            f"No kernel is proposed for column {header.name_some(columns)}: {reason}."
            for marks, reason in ((identifies, IDENTIFIES), (~is_usable & ~identifies, UNUSABLE))
            if len(columns := asked[marks[asked]])
        )
        groups = [Group(view, own[(is_usable & ~identifies)[own]]) for view, own in groups]
        widths = np.array([is_plain[own].sum() for _, own in groups])
        are_narrow = [widths[widths <= width].sum() <= self.most_apart for width in widths]
        is_apart = np.zeros(header.size, bool)
        if is_screened := self.is_full and not all(are_narrow):
            wide = np.concatenate([own for _, own in compress(groups, np.invert(are_narrow))])
            is_apart[_screened(survey, np.unique(wide[is_plain[wide]]), y, widths.sum())] = True
        kernels: list[Kernel] = []
        for group, is_narrow in zip(groups, are_narrow, strict=True):
            apart = group.columns[((is_apart | is_narrow) & is_plain)[group.columns]]
            kernels += self._on_group(group, apart, survey, header)
        if not kernels:
            raise ValueError(" ".join(omissions) or ONLY_COVARIATES)
        return Proposal(kernels, omissions, is_screened, survey.vectors)

    def _on_group(
        self, group: Group, apart: Indices, survey: Survey, header: Header
    ) -> Iterator[Kernel]:
        (view, columns), are_strings = group, survey.kinds[group.columns] == Kind.TEXT
        joined, is_own = columns[~are_strings], are_strings | np.isin(columns, apart)
        is_own |= np.isin(columns, list(survey.cycles)) & self.is_full
        on_columns = [
            (k, own) for k in columns[is_own].tolist() for own in self._on_column(survey, k)
        ]
        is_one_category = survey.kinds[joined].tolist() == [Kind.CATEGORY]
        is_covered = self.is_additive or (is_one_category and not self.joins_lone_category)
        if len(joined) > (len(apart) if is_covered else 0):
            placement = {"columns": _labels(header, joined), "view": view, **survey.roles(joined)}
            repeats = [own for _, own in on_columns if len(joined) == 1 and not placement["cycles"]]
            width = len(joined) + sum(survey.vectors.get(k, 1) - 1 for k in joined.tolist())
            for template in self.together:
                if template not in repeats:
                    yield (_widened(template, width) if self.is_full else template).with_changes(
                        **placement
                    )
        if self.is_full and len(counts := survey.fingerprint(joined)):
            yield Tanimoto(fills_missing=True, columns=_labels(header, counts), view=view)
        if len(texts := [k for k, own in on_columns if own == Masked(PROSE[0])]) > 1:
            yield from (own._on(_labels(header, np.array(texts)), view=view) for own in PROSE)
        for k, kernel in on_columns:
            # A default name gives the view, which would not tell its columns apart.
            name = f"{kernel.name or kernel.formula()} on {header.describe((k,))}"
            is_named = view is not None or kernel.name
            yield kernel._on(
                _labels(header, np.array([k])), view=view, name=name if is_named else None
            )

    def _on_column(self, survey: Survey, position: int) -> tuple[Kernel, ...]:
        if survey.kinds[position] == Kind.TEXT:
            return tuple(map(Masked, _on_strings(survey.findings[position])))
        if survey.is_constant[position] and self.constants is not None:
            return self.constants
        if survey.kinds[position] == Kind.CATEGORY:
            return self.categories
        if self.is_full and position in survey.cycles:
            periods = survey.cycles[position]
            cycles = [Masked(Periodic(own, 1.0, name=f"{CYCLES[own]} cycle")) for own in periods]
            return (*self.numbers, *cycles, *self.years * (YEAR in periods))
        return self.numbers


def _on_strings(found: Finding) -> Iterator[Kernel]:
    if found.is_prose:
        yield from PROSE
        return
    yield Spectrum(3, alphabet=(alphabet := found.alphabet), unit_length=True)
    yield (
        WeightedDegree(3, alphabet=alphabet) if found.is_aligned else Spectrum(3, alphabet=alphabet)
    )
    if alphabet and found.length > LONG_SEQUENCE:
        yield Spectrum(MOTIFS[alphabet][1], alphabet=alphabet, unit_length=True)
    elif alphabet and found.length >= MOTIFS[alphabet][0]:
        yield GappedKmer(*MOTIFS[alphabet], alphabet=alphabet)


def _widened(template: Standardized, width: int) -> Standardized:
    """Over many columns all distances are alike, and so a narrow kernel can only memorise rows."""
    factor = float(np.clip(MANY_COLUMNS / width, 1 / 2, 1) ** 2)
    if factor == 1 or not isinstance(formula := template.kernel, DecayKernel):
        return template
    return template.with_formula(formula.with_changes(multiplier=factor * formula.multiplier))


def _screened(survey: Survey, columns: Indices, y: Floats | None, n_columns: int) -> Indices:
    """Return up to `MANY_COLUMNS` of some columns that tell of y; or without y, the categories.

    The false discovery rate falls from 1, so that nothing jumps where a table becomes wide.
    """
    is_category = survey.kinds[columns] == Kind.CATEGORY
    if y is None:
        return columns[is_category][:MANY_COLUMNS]
    codes = {
        k: number_levels(survey.rows, k)[1].astype(float) for k in columns[is_category].tolist()
    }
    rates = screen(take_columns(with_columns(survey.rows, codes), columns), is_category, y)
    count = np.sum(rates <= max((MANY_COLUMNS / n_columns) ** 4, LEAST_RATE))
    return columns[np.argsort(rates, kind="stable")[: min(count, MANY_COLUMNS)]]


def _gaussians(*multipliers: float, keep_trends: bool = False) -> tuple[Standardized, ...]:
    return tuple(Standardized(Gaussian(multiplier=m), keep_trends=keep_trends) for m in multipliers)


def _laplacians(*multipliers: float) -> tuple[Standardized, ...]:
    return tuple(Standardized(Laplacian("scale", multiplier=m)) for m in multipliers)


CURVES = (*_gaussians(1 / 8, 1 / 2, 2), *_laplacians(1 / 4, 1))
TREND = Standardized(Linear(), keep_trends=True)  # It alone goes on beyond the training rows.
EQUAL, PROSE = Masked(Delta()), (Words(sublinear=True), Words(2, sublinear=True))

# The widths were chosen by measurement: see docs/accuracy.md.
FOR_PREDICTION = Menu(
    (*CURVES, TREND),
    (*_gaussians(1 / 2, 2), TREND),
    (EQUAL,),
    # Over less than a year, what bends a trend is mostly the season.
    years=(Standardized(Polynomial(2, name="Curved trend"), keep_trends=True),),
    most_apart=MANY_COLUMNS,
    is_full=True,
)
# For methods that can afford few kernels, or that average them.
FOR_FEW_KERNELS = Menu(CURVES)
# A wide Gaussian falls with the squared distance, so one far value outweighs many ordinary ones.
FOR_NOVELTY = Menu(
    _gaussians(1 / 2, keep_trends=True),
    _gaussians(1 / 16, keep_trends=True),
    (EQUAL,),
    constants=(EQUAL,),
    most_apart=256,
    is_additive=True,
)
FOR_SELECTION = Menu(
    _gaussians(1),
    _gaussians(1),
    (Standardized(Gaussian(), categories=[0]),),
    most_apart=10_000,
    is_additive=True,
    takes_strings=False,
)
FOR_WIDTHS = Menu(_gaussians(1), takes_strings=False, takes_rest=False)


def propose_kernels(X: Any, views: Mapping[Any, Any] | None = None) -> list[Kernel]:
    """Return the kernels that `kernels=None` stands for, by view, as a list that you can edit.

    =============================================  ================================================
    Columns                                        Kernels
    =============================================  ================================================
    All of a view's numbers, dates and categories  Three Gaussians, two Laplacians and `Linear`
    Each column of vectors, such as embeddings     The same
    Each number or date, for up to 64 columns      Two Gaussians and `Linear`
    Each category, likewise                        `Delta`
    Each date                                      `Periodic` for the day, the week and the year
    Many sparse counts, such as a fingerprint      `Tanimoto`
    Each column of prose, and a view's together    `Words`, without and with pairs of words
    Each column of other strings                   `Spectrum(3)`, and `WeightedDegree(3)` if aligned
    Each column of DNA or proteins                 Those, and `GappedKmer`
    =============================================  ================================================

    The kernels on numbers are `Standardized`, and the others `Masked`. So they take raw rows with
    missing cells, and measure all that they need in `fit`. X only shows what kind each column is.
    Beyond 64 columns, `kernels=None` has more than this list: it screens them by y in `fit`, and
    those that tell of it get kernels of their own.

    Identifiers are left out with a warning, unless one is a view by itself; so are columns of other
    objects, such as sets. Drop the target first. Plain numerals count as numbers. Other numbers
    and dates that are still text, such as "1,25" or "<0.5", are refused.

    Parameters
    ----------
    X : dataframe, array, sparse matrix or list of strings
        The raw rows, without the target.
    views : dict, default=None
        From each view's name to its columns: positions, labels, a slice or a mask. The columns that
        it leaves out are treated as one more view, except that their kernels are named by column.

    Returns
    -------
    list of Kernel
        For an estimator's argument `kernels`.

    Examples
    --------
    >>> kernels = propose_kernels([[61.0, "smoker"], [47.5, "never"]])
    >>> print(kernels[0], *kernels[-2:], sep="\\n")
    Standardized(Gaussian(gamma='scale', multiplier=0.125, columns=[0, 1]), categories=[1])
    Standardized(Linear(columns=[0]), keep_trends=True)
    Masked(Delta(columns=[1]))
    """
    proposal = FOR_PREDICTION(open_source(X), views=views)
    for omission in proposal.omissions:
        warn(omission)
    return proposal.kernels


def _groups(
    header: Header, views: Mapping[Any, Any] | None, takes_rest: bool, vectors: list[int]
) -> list[Group]:
    """Return the views; each column of `vectors` that is in none; and the other columns."""
    if not isinstance(views, Mapping | None):
        raise ValueError(f"views must be a dict from names to columns, or None; got {views!r}.")
    groups, is_rest = [], np.full(header.size, takes_rest or not views)
    for view, columns in (views or {}).items():
        try:
            groups.append(Group(view, np.array(header.resolve(freeze_columns(columns)))))
        except ValueError as error:
            raise ValueError(f"View {view!r} does not fit X: {str(error).rstrip('.')}.") from None
        is_rest[groups[-1].columns] = False
    groups += [Group(None, np.array([k])) for k in vectors if is_rest[k]]
    is_rest[vectors] = False
    return [*groups, Group(None, np.flatnonzero(is_rest))]


def _mark_identifiers(
    survey: Survey, is_usable: NDArray[np.bool_], groups: list[Group]
) -> NDArray[np.bool_]:
    """Mark the identifiers, unless they are all there is, or the user has made one a view."""
    marks = np.zeros(len(is_usable), dtype=bool)
    marks[survey.identifiers] = True
    marks[[own[0] for view, own in groups if view is not None and len(own) == 1]] = False
    return marks & (is_usable & ~marks & ~survey.is_constant).any()


def _labels(header: Header, positions: Indices) -> tuple[str | int, ...]:
    return tuple(header.names[k] if header.names else k for k in positions.tolist())


def per_feature(
    kernels: KernelLike | Iterable[KernelLike], features: int | Iterable[int | str]
) -> list[Kernel]:
    """Return each of `kernels` on each single feature, feature by feature.

    Parameters
    ----------
    kernels : kernel, callable, or a list of them
        The kernels to repeat. Their own `columns` and `view` are replaced.
    features : int, or iterable of int or str
        The number of columns, or their positions or dataframe names.

    Returns
    -------
    list of Kernel
        All the kernels on the first feature, then all on the second, and so on.

    Examples
    --------
    >>> from mklearn.kernels import Linear
    >>> per_feature(Linear(), 2)
    [Linear(columns=[0]), Linear(columns=[1])]
    """
    if isinstance(features, numbers.Integral):
        features = range(features)
    if not isinstance(features, Iterable):
        raise ValueError(
            f"features must be a number of columns, or their positions or names; got {features!r}."
        )
    columns = freeze_columns(features)
    if isinstance(columns[0], bool):
        columns = [position for position, chosen in enumerate(columns) if chosen]
    return _repeat(kernels, [(None, column, column) for column in columns])


def per_view(
    kernels: KernelLike | Iterable[KernelLike], views: Mapping[Any, Any] | Iterable[Any]
) -> list[Kernel]:
    """Return each of `kernels` on each view, view by view.

    Parameters
    ----------
    kernels : kernel, callable, or a list of them
        The kernels to repeat. Their own `columns` and `view` are replaced.
    views : dict or list
        A dict from each view's name to its columns: positions, labels, a slice, a mask, or a
        callable that selects them. Or a list of such columns, to name the views after them.

    Returns
    -------
    list of Kernel
        All the kernels on the first view, then all on the second, and so on.

    Examples
    --------
    >>> from mklearn.kernels import Linear
    >>> per_view(Linear(), {"rna": [0, 1], "protein": [2]})
    [Linear(columns=[0, 1], view='rna'), Linear(columns=[2], view='protein')]
    """
    if isinstance(views, Mapping):
        return _repeat(kernels, [(view, columns, view) for view, columns in views.items()])
    if isinstance(views, str) or not isinstance(views, Iterable):
        raise ValueError(f"views must be a dict from names to columns, or a list; got {views!r}.")
    return _repeat(kernels, [(None, columns, f"view {i}") for i, columns in enumerate(views)])


def _repeat(
    kernels: KernelLike | Iterable[KernelLike], places: list[tuple[Hashable, Any, Hashable]]
) -> list[Kernel]:
    """Copy `kernels` to each (view, columns, suffix for a kernel that has a name)."""
    templates = [as_kernel(kernel) for kernel in ([kernels] if callable(kernels) else kernels)]
    repeated = []
    for view, columns, suffix in places:
        # Frozen once, so that the copies share it.
        try:
            frozen = columns if is_one_column(columns) else freeze_columns(columns)
        except ValueError as error:
            raise ValueError(f"View {suffix!r} is not valid: {error}") from None
        for kernel in templates:
            name = f"{kernel.name} on {suffix}" if kernel.name else None
            repeated.append(kernel._on(frozen, view=view, name=name))
    return repeated
