"""What every kernel has in common."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, field, fields, make_dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.random import RandomState

from mklearn.common.arrays import Floats
from mklearn.common.memory import require_memory
from mklearn.common.messages import check_number
from mklearn.inputs.columns import Header, columns_key, freeze_columns
from mklearn.inputs.needs import Reads
from mklearn.inputs.table import Rows, take_columns
from mklearn.kernels.requests import is_one_row, open_pair, open_row, read_pair

KernelT = TypeVar("KernelT", bound="Kernel")
PLACEMENT = {"columns": Any, "name": str | None, "view": Hashable}  # Every kernel takes these.
NOT_SEMIDEFINITE = "The result would not be positive semidefinite, and so not a kernel."
# Printing, copying and saving a kernel recurse through its levels, and evaluating it visits a part
# as often as it occurs.
MOST_LEVELS, MOST_PARTS = 64, 10**6

# For "+", "*", "**" and "exp", what makes the result. Its class derives from `Kernel`, and so
# registers itself here.
OPERATORS: dict[str, Callable[..., "Kernel"]] = {}


class Storage(Enum):
    """How a bank can obtain a kernel's values."""

    FORMULA = auto()  # in compiled code, as a function of distances or inner products
    FEATURE = auto()  # as φ(x) φ(z), for one number φ(x)
    MATRIX = auto()  # by looking them up
    CALL = auto()  # only by running Python


class Sample(NamedTuple):
    """The weighted training rows on which a kernel measures its widths and scales."""

    X: Rows  # the kernel's own columns
    weights: Floats
    random_state: RandomState
    memo: dict[Hashable, Any]  # what kernels on these columns have measured so far

    @classmethod
    def unweighted(cls, X: Rows) -> "Sample":
        return cls(X, np.ones(len(X)), RandomState(0), {})

    def on(self, columns: tuple[int, ...]) -> "Sample":
        return self._replace(X=take_columns(self.X, columns), memo={})


if TYPE_CHECKING:
    from dataclasses import dataclass as with_constructor
else:

    def with_constructor(cls: type) -> type:
        """Give a kernel a dataclass's `__init__`, of its annotated attributes and `PLACEMENT`.

        It does not become a dataclass, because Dask and pandas take those apart.
        """
        own = [
            (key, kind, vars(cls).get(key, field()))
            for key, kind in inspect.get_annotations(cls).items()
            if key not in PLACEMENT
        ]
        last = [(key, kind, field(default=None, kw_only=True)) for key, kind in PLACEMENT.items()]
        hook = {"__post_init__": cls.__post_init__}
        arguments = make_dataclass(cls.__name__, own + last, namespace=hook, frozen=True)
        cls.__init__ = arguments.__init__
        if "_parameters" not in vars(cls):
            cls._parameters = tuple(own.name for own in fields(arguments)[: -len(PLACEMENT)])
        return cls


@with_constructor
class Kernel:
    """The base of all kernels. To define one of your own, see `FunctionKernel`.

    Parameters
    ----------
    columns : int, str, sequence, slice or callable, default=None
        The columns of X to read: positions, dataframe labels, a slice, a boolean mask, or a
        callable that takes X and returns labels or a mask. Integers are positions, unless a
        callable returns them and X has integer labels. None is all the columns.
    name : str, default=None
        The kernel's entry in `kernel_names_`. None describes its formula and view.
    view : hashable, default=None
        The kernel's source of data. By default, kernels on the same columns share a view.
    """

    _: KW_ONLY
    columns: Any = None
    name: str | None = None
    view: Hashable = None

    # The attributes that tell kernels of one class apart, besides the three above.
    _parameters: ClassVar[tuple[str, ...]] = ()
    # The kind of values it takes; None if its parts decide.
    reads: ClassVar[Reads | None] = Reads.NUMBERS
    has_unit_diagonal = False
    allows_missing = False  # A row may lack all of its columns.
    fills_missing = False  # A row may lack any of them.
    counts_ticks = False  # Dates are read as raw ticks, in the `kernel_` of a migrated model.
    is_supplied = False  # The user gives its values, which may then be indefinite.
    _not_finite = "has values that are NaN or infinite. Repair or drop it."  # follows its label

    def __post_init__(self) -> None:
        """Check the arguments, and keep them as plain values."""
        if not isinstance(self.name, str | None):
            raise ValueError(f"name must be a string or None; got {self.name!r}.")
        if not isinstance(self.view, Hashable):
            raise ValueError(f"view must be a label, such as a string; got {self.view!r}.")
        vars(self).update(columns=freeze_columns(self.columns))

    def __call__(self, X: Any, Y: Any = None) -> Any:
        """Return the Gram matrix of two sets of rows.

        A width such as "scale" is measured on Y, where scikit-learn puts the training rows. Given
        two single rows, as `KernelPCA` and `pairwise_kernels` give them, it returns one number.
        A single row is a 1-D array, a string, or a sparse matrix of one row.

        Parameters
        ----------
        X : array, sparse matrix, dataframe or list of objects
            The left rows.
        Y : array, sparse matrix, dataframe or list of objects, default=None
            The right rows. None is X.

        Returns
        -------
        ndarray of shape (len(X), len(Y)), or float
            The values k(x, z).
        """
        is_pair = Y is not None and is_one_row(self, X) and is_one_row(self, Y)
        sources = map(open_row, (X, Y)) if is_pair else open_pair(self, X, X if Y is None else Y)
        kernel, left, right = read_pair(self, *sources)
        if is_pair and any(member.measured_rule for member in kernel.family()):
            raise ValueError(
                f"{self.label()} measures its width or scale on Y, which is only one row. Give "
                "gamma as a number, use a fitted model's kernel_, or pass 2D arrays."
            )
        require_memory(16.0 * len(left) * len(right), "That Gram matrix", "Compute it in blocks.")
        gram = self._require_finite(kernel._measure(Sample.unweighted(right))._gram(left, right))
        return float(gram[0, 0]) if is_pair else gram

    def diag(self, X: Any) -> Floats:
        """Return k(x, x) for each row of X, without building the Gram matrix.

        Parameters
        ----------
        X : array, sparse matrix, dataframe or list of objects
            The rows.

        Returns
        -------
        ndarray of shape (len(X),)
            The diagonal of the Gram matrix of X.
        """
        kernel, rows, _ = read_pair(self, *open_pair(self, X, X))
        if not kernel.has_unit_diagonal and any(own.measured_rule for own in kernel.family()):
            kernel = kernel._measure(Sample.unweighted(rows))
        return self._require_finite(kernel._diagonal(rows))

    def __add__(self, other: object) -> "Kernel":
        return OPERATORS["+"](self, other)

    def __radd__(self, other: object) -> "Kernel":
        return OPERATORS["+"](other, self)

    def __mul__(self, other: object) -> "Kernel":
        return OPERATORS["*"](self, other)

    def __rmul__(self, other: object) -> "Kernel":
        return OPERATORS["*"](other, self)

    def __truediv__(self, divisor: float) -> "Kernel":
        check_number("A kernel's divisor", divisor, 0, advice=NOT_SEMIDEFINITE)
        return self * (1 / divisor)

    def __pow__(self, degree: int) -> "Kernel":
        return OPERATORS["**"](self, degree)

    def __neg__(self, *other: object) -> NoReturn:
        raise ValueError(f"Kernels cannot be negated or subtracted. {NOT_SEMIDEFINITE}")

    __sub__ = __rsub__ = __neg__

    def exp(self) -> "Kernel":
        """Return the kernel exp(k(x, z)), as `mklearn.kernels.exp` and `numpy.exp` do.

        Returns
        -------
        Exponential
            The exponential of this kernel, entry by entry.
        """
        return OPERATORS["exp"](self)

    # Subclasses fill in the next three, which are given the kernel's own columns only. Other
    # packages reach them through `kernels.evaluation` and `kernels.binding`.

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        raise NotImplementedError

    def _diagonal(self, X: Rows) -> Floats:
        raise NotImplementedError

    def _measure(self: KernelT, sample: Sample) -> KernelT:
        """Return this kernel with numbers in place of rules."""
        return self

    def formula(self) -> str:
        """Describe the kernel, apart from its columns."""
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def _arguments(self) -> list[str]:
        return [f"{key}={getattr(self, key)!r}" for key in self._parameters]

    def label(self) -> str:
        """Name the kernel at the start of an error message."""
        return f'Kernel "{self.name}"' if self.name else f"Kernel {self!r}"

    @property
    def profiled(self) -> Any:
        """This kernel as a `ProfileKernel`, without any `Masked` wrapper; None if it is not one."""
        return None

    @property
    def storage(self) -> Storage:
        return Storage.FORMULA if self.profiled else Storage.CALL

    @property
    def measured_rule(self) -> str | None:
        """The rule, such as "scale", by which it is still to be measured on rows; or None."""
        return None

    @property
    def takes_missing(self) -> bool:
        """Whether every plain kernel in it fills missing cells, or is masked."""
        if self.fills_missing or self.allows_missing:
            return True
        return bool(parts := self._parts()) and all(part.takes_missing for part in parts)

    def _reads_as_one_row(self, x: Any) -> bool:
        """Say whether a 1-D argument is one row, and not a list of objects."""
        return any(
            own.reads == Reads.NUMBERS or own.columns not in (None, (0,)) for own in self.family()
        )

    def _on(self: KernelT, columns: Any, **changes: object) -> KernelT:
        """Return a copy on other columns, given as a user would."""
        return self.with_changes(columns=freeze_columns(columns), **changes)

    @property
    def _placement(self) -> dict[str, Any]:
        return {"columns": self.columns, "name": self.name, "view": self.view}

    def _positions(self, header: Header) -> tuple[int, ...]:
        try:
            return header.resolve(self.columns)
        except ValueError as error:
            cause = str(error).rstrip(".")
            raise ValueError(f"{self.label()} does not fit X: {cause}.") from None

    def _resolve(self: KernelT, header: Header) -> KernelT:
        """Return this kernel with the columns of its parts, if it has any, as positions."""
        return self

    def family(self) -> Iterator["Kernel"]:
        """Yield this kernel and, recursively, every kernel inside it."""
        yield self
        for part in self._parts():
            yield from part.family()

    def _parts(self) -> Sequence["Kernel"]:
        """Return the kernels directly inside this one. Their columns count within its own."""
        return ()

    def leaves(self, unmask: bool = True) -> Sequence["Kernel"]:
        """Return the plain kernels in a resolved one, with their columns as positions in X.

        Without `unmask`, a `Masked` kernel counts as plain.
        """
        if self.reads is not None:
            return (self,)
        return [
            leaf.with_changes(
                columns=tuple(self.columns[c] for c in leaf.columns), name=self.name or leaf.name
            )
            for part in self._parts()
            for leaf in part.leaves(unmask)
        ]

    def column_reads(self) -> Iterator[tuple[tuple[int, ...], Reads]]:
        """Yield sets of the columns of a plain, resolved kernel, each with its `Reads`."""
        assert self.reads is not None
        yield self.columns, self.reads

    def map_leaves(self, change: Callable[["Kernel"], "Kernel"]) -> "Kernel":
        """Return this kernel with change(k) in place of each plain kernel k in it."""
        return change(self)

    def _require_finite(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise self.not_finite_error()
        return values

    def not_finite_error(self) -> ValueError:
        return ValueError(f"{self.label()} {self._not_finite}")

    def with_changes(self: KernelT, **changes: object) -> KernelT:
        """Return a copy with some attributes changed. The new values are not checked."""
        copy = object.__new__(type(self))
        object.__setattr__(copy, "__dict__", self.__dict__ | changes)
        return copy

    def _key(self) -> tuple[object, ...]:
        values = [getattr(self, key) for key in self._parameters]
        # Arrays and functions compare by identity.
        values = [v if isinstance(v, str | float | int | tuple) else id(v) for v in values]
        return (type(self), columns_key(self.columns), self.name, self.view, *values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        arguments = self._arguments()
        if isinstance(self.columns, tuple):
            shown = [repr(column) for column in self.columns]
            if len(shown) > 6:
                shown[3:-1] = ["..."]
            arguments.append(f"columns=[{', '.join(shown)}]")
        elif self.columns is not None:
            arguments.append(f"columns={self.columns!r}")
        for key in ("name", "view"):
            if getattr(self, key) is not None:
                arguments.append(f"{key}={getattr(self, key)!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Kernels are immutable: make a new {type(self).__name__} instead.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __sklearn_clone__(self: KernelT) -> KernelT:
        return self


def check_size(kernel: Kernel) -> None:
    """Raise if a composed kernel is nested too deeply, or has too many parts."""
    level, n_parts = [kernel], 0
    for _ in range(MOST_LEVELS + 1):
        level = [part for member in level for part in member._parts()]
        n_parts += len(level)
        if not level:
            return
        if n_parts > MOST_PARTS:
            break
    raise ValueError(
        f"A composed kernel is limited to {MOST_LEVELS} levels of nesting and {MOST_PARTS:,} "
        "parts. A sum or a product of many kernels is one level, so multiply this one out, or "
        "compute it in a callable."
    )
