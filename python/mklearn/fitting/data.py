"""X as an estimator opens it in `fit`: a table, or a stack of ready matrices."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import Budget
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import StackTrainingSet, TrainingSet
from mklearn.inputs.covariates import Covariates, ask_for_covariates, with_covariates
from mklearn.inputs.kinds import Request
from mklearn.inputs.matrices import StackSchema, as_row_labels
from mklearn.inputs.needs import Need, Reads
from mklearn.inputs.row_labels import row_labels_of
from mklearn.inputs.schema import Schema
from mklearn.inputs.source import Source, open_source
from mklearn.inputs.table import dense_numbers, is_sparse
from mklearn.kernels import Delta, Kernel, Precomputed, stack_kernels
from mklearn.kernels.binding import read_kernels, resolve_kernels
from mklearn.kernels.formulas import EuclideanKernel
from mklearn.kernels.masked import mask_all
from mklearn.kernels.proposal import Proposal
from mklearn.kernels.requests import leaves_of, open_for, request_of
from mklearn.kernels.supplied import stack_as_kernels

DENSE_COPIES = 6  # of X, in the methods that need it dense

# Proposes kernels, given the table, its training rows, the covariates' columns, and any outputs.
DefaultKernels = Callable[[Source, Indices, Sequence[int], Floats | None], Proposal]


class TableData:
    """Rows on which the kernels are computed. Their values are read by `training_set`."""

    def __init__(
        self, settings: Settings, X: Any, default_kernels: DefaultKernels, dense: bool = False
    ) -> None:
        given = None if settings.kernels is None else read_kernels(settings.kernels)
        if given == [] and not settings.may_lack_kernels:
            raise ValueError(
                "kernels is empty. Give at least one kernel, or None for the default set"
                + "; or covariates, for the model of those alone"
                * ("covariates" in settings.arguments)
                + "."
            )
        try:
            self._source = (
                open_for(given, X, _can_pack(settings, given)) if given else open_source(X)
            )
        except ValueError:
            if getattr(X, "ndim", 2) != 3:
                raise
            raise ValueError(
                f"X has shape {X.shape}, but must have two dimensions. For a stack of kernel "
                'matrices, set kernels="precomputed".'
            ) from None
        self.n_rows, self.n_columns = self._source.shape
        self.row_labels = row_labels_of(X)
        self._settings, self._dense = settings, dense
        self._given, self._default_kernels = given, default_kernels

    def training_set(
        self, rows: Indices, sample_weight: Floats, y: Floats | None = None
    ) -> TrainingSet:
        """Read and check the columns that the kernels need, for some `rows` with outputs y."""
        settings = self._settings
        terms = ask_for_covariates(settings.covariates, self._source, rows)
        strata = tuple(ask_for_covariates(settings.strata, self._source, rows, "strata"))
        covariates = dict.fromkeys(strata, Reads.CATEGORIES) | terms
        proposal = (
            Proposal(self._given)
            if self._given is not None
            else self._default_kernels(self._source, rows, [*covariates, *settings.ignored], y)
        )
        header = self._source.header(rows)
        header.reserved.update(covariates)
        resolved = resolve_kernels(proposal.kernels, header)
        # What names the rows of a ready matrix is no feature, unless a kernel asks for it.
        names = {k.columns for k in leaves_of(resolved) if isinstance(k, Precomputed)}
        if self._given and names and all(len(own) == 1 for own in names):
            header.reserved.update(*names)
            with suppress(ValueError):  # There is no other column.
                resolved = resolve_kernels(proposal.kernels, header)
        if settings.missing == "ignore":
            resolved = mask_all(resolved)
        request = with_covariates(self._request(resolved), covariates, settings.owner)
        schema, X = Schema.learn(settings.owner, self._source, request, rows)
        for leaf in leaves_of(resolved):
            if isinstance(leaf, Precomputed):
                leaf.check_row_labels(X, self.row_labels)
        if self._dense and is_sparse(X):
            Budget.within(settings.memory_limit).require(
                8 * DENSE_COPIES * self.n_rows * self.n_columns
            )
            schema, X = replace(schema, is_sparse=False), dense_numbers(X)
        coding = Covariates.learn(X[rows], terms, schema.header, strata) if covariates else None
        return TrainingSet(
            settings,
            schema,
            proposal,
            resolved,
            X,
            rows,
            sample_weight[rows],
            covariates=coding,
        )

    def _request(self, resolved: Sequence[Kernel]) -> Request:
        settings = self._settings
        reader = None if "kernels" in settings.arguments else settings.owner
        request = request_of(resolved, self.n_columns, settings.missing_remedy, reader)
        if settings.missing != "error":
            return request
        # Only a kernel that the user has masked may then lack anything.
        needs = (
            Need(need.columns, need.reader, need.allows_missing and bool(self._given))
            for need in request.needs
        )
        return request._replace(needs=tuple(needs))

    def take(self, rows: Indices) -> Any:
        """Return some rows, in a form that `predict` takes."""
        return self._source.take(rows)


def _can_pack(settings: Settings, kernels: Sequence[Kernel]) -> bool:
    """Say whether a fit can read genotypes in blocks. The convex ones digest all of X at once."""
    plain = (own for kernel in kernels for own in kernel.family() if own.reads is not None)
    can_read = all(isinstance(own, EuclideanKernel | Delta | Precomputed) for own in plain)
    return can_read and settings.missing != "ignore" and "likelihood" in settings.arguments


class StackData:
    """X under kernels="precomputed": a stack of matrices. It has the methods of `TableData`."""

    def __init__(self, settings: Settings, X: Any) -> None:
        if settings.normalize == "cosine":
            raise ValueError(
                'normalize="cosine" cannot be used with kernels="precomputed", because the stack '
                "given to predict lacks k(x, x) for the new rows. Normalise the matrices yourself, "
                "or wrap each in mklearn.kernels.Precomputed."
            )
        if settings.missing == "ignore":
            raise ValueError(
                'missing="ignore" cannot be used with kernels="precomputed". Set the row and the '
                "column of each missing object to 0 in that kernel's matrix, which does the same."
            )
        for name in ("covariates", "strata"):
            if getattr(settings, name) is not None:
                raise ValueError(
                    f'{name} are columns of X, and with kernels="precomputed" it has none. Wrap '
                    "each matrix in mklearn.kernels.Precomputed, and let X hold the row numbers "
                    f"and the {name}."
                )
        self._settings = settings
        self._schema, self._matrices = StackSchema.learn(settings.owner, X, settings.memory_limit)
        self.n_rows = self.n_columns = self._schema.n_columns
        self.row_labels = as_row_labels(self._schema.labels)

    def training_set(
        self, rows: Indices, sample_weight: Floats, y: Floats | None = None
    ) -> TrainingSet:
        kernels, X = stack_as_kernels(self._matrices)
        return StackTrainingSet(
            self._settings,
            self._schema,
            Proposal([]),
            kernels,
            X,
            rows,
            sample_weight[rows],
            self._matrices,
        )

    def take(self, rows: Indices) -> Any:
        return stack_kernels(matrix[rows] for matrix in self._matrices)


def open_rows(
    settings: Settings, X: Any, default_kernels: DefaultKernels, dense: bool = False
) -> TableData | StackData:
    """Open X as a table, or as a stack of matrices."""
    if settings.is_precomputed:
        return StackData(settings, X)
    return TableData(settings, X, default_kernels, dense)


def on_views(menu: Callable[..., Proposal], views: Any, settings: Settings) -> DefaultKernels:
    """Return the default kernels for an estimator's argument `views`."""
    if views is not None and settings.kernels is not None:
        raise ValueError(
            "views is for the default kernels, and cannot be used with kernels. To put your own on "
            "each view, pass kernels=mklearn.kernels.per_view(kernels, views)."
        )
    return partial(menu, views=views)


def listed(kernels: Sequence[Kernel], *table: Any) -> Proposal:
    """Propose `kernels` whatever the table. `partial(listed, kernels)` is a `DefaultKernels`."""
    return Proposal(list(kernels))
