"""Kernels made of others. Only operations that keep them positive semidefinite are offered."""

import numbers
from collections.abc import Callable, Iterator
from dataclasses import InitVar
from functools import partial
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_number
from mklearn.inputs.columns import Header
from mklearn.inputs.table import Rows, take_columns
from mklearn.kernels.base import (
    NOT_SEMIDEFINITE,
    OPERATORS,
    Kernel,
    Sample,
    check_size,
    with_constructor,
)
from mklearn.kernels.evaluation import gram_of
from mklearn.kernels.formulas import check_degree
from mklearn.kernels.supplied import KernelLike, as_kernel, with_matched_matrices


class Composed(Kernel):
    """An entrywise function of other kernels, whose `columns` count within its own."""

    parts: tuple[Kernel, ...]
    reads = None
    _not_finite = (
        "has values that are NaN or infinite. Standardise its columns, or scale down what is "
        "inside a power or exp."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [self.parts] if callable(self.parts) else self.parts
        vars(self).update(parts=tuple(map(as_kernel, given)))
        if not self.parts:
            raise ValueError(f"{type(self).__name__} needs at least one kernel.")
        check_size(self)

    def _combine(self, values: Iterator[Floats]) -> Floats:
        """Apply the function to the parts' values, which it must not overwrite."""
        raise NotImplementedError

    def _format(self, parts: list[str]) -> str:
        """Return the formula, given those of the parts."""
        raise NotImplementedError

    def _resolve(self, header: Header) -> Any:
        outer = tuple(range(header.size)) if self.columns is None else self._positions(header)
        header = header if self.columns is None else header.select(outer)
        parts = [part._resolve(header) for part in self.parts]
        reads = [part._positions(header) for part in parts]
        # In the order of first use, which is the same for dataframes whose columns are reordered.
        places = {c: k for k, c in enumerate(dict.fromkeys(c for read in reads for c in read))}
        resolved = (
            part.with_changes(columns=tuple(places[c] for c in read))
            for part, read in zip(parts, reads, strict=True)
        )
        views = {part.view for part in parts}
        view = views.pop() if self.view is None and len(views) == 1 else self.view
        columns = tuple(outer[c] for c in places)
        whole = self.with_changes(columns=columns, parts=tuple(resolved), view=view)
        return with_matched_matrices([whole])[0]

    def _parts(self) -> tuple[Kernel, ...]:
        return self.parts

    def map_leaves(self, change: Callable[[Kernel], Kernel]) -> Kernel:
        return self.with_changes(parts=tuple(part.map_leaves(change) for part in self.parts))

    def _measure(self, sample: Sample) -> "Composed":
        parts = (part._measure(sample.on(part.columns)) for part in self.parts)
        return self.with_changes(parts=tuple(parts))

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._combine(gram_of(part, X, Y) for part in self.parts)

    def _diagonal(self, X: Rows) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._combine(p._diagonal(take_columns(X, p.columns)) for p in self.parts)

    @property
    def _is_bare(self) -> bool:
        return self.columns is None and self.name is None and self.view is None

    def formula(self) -> str:
        return self._format([self._bracket(part, part.formula()) for part in self.parts])

    def __repr__(self) -> str:
        if not self._is_bare:
            return super().__repr__()
        return self._format([self._bracket(part, repr(part)) for part in self.parts])

    def _bracket(self, part: Kernel, text: str) -> str:
        looser = {Product: (Sum,), Power: (Sum, Product, Power)}.get(type(self), ())
        return f"({text})" if isinstance(part, looser) else text


@fill_docstring(Kernel)
@with_constructor
class Sum(Composed):
    """The sum of some kernels and a constant, which `+` makes. It counts as one kernel.

    Parameters
    ----------
    parts : list of kernels or callables
        The terms.
    constant : float, default=0
        A number that is added to them. Not negative.
    columns : int, str, sequence, slice or callable, default=None
        The columns of X to read: positions, dataframe labels, a slice, a boolean mask, or a
        callable that takes X and returns labels or a mask. None is all the columns. The columns of
        the kernels inside count within these.
    {name, view}

    Examples
    --------
    >>> from mklearn.kernels import Gaussian, Linear
    >>> (Gaussian(0.5, columns=[0]) + 2 * Linear()) ** 2
    (Gaussian(gamma=0.5, columns=[0]) + 2.0 * Linear()) ** 2
    """

    parts: Any  # kept as a tuple of kernels
    constant: float = 0

    def __post_init__(self) -> None:
        vars(self).update(constant=_check_constant(self.constant))
        super().__post_init__()

    def _combine(self, values: Iterator[Floats]) -> Floats:
        total = next(values) + self.constant
        for value in values:
            total += value
        return total

    def _format(self, parts: list[str]) -> str:
        return " + ".join(parts + [repr(self.constant)] * (self.constant != 0))


@fill_docstring(Sum)
@with_constructor
class Product(Composed):
    """The entrywise product of some kernels and a factor, which `*` makes.

    Parameters
    ----------
    parts : list of kernels or callables
        The kernels to multiply.
    factor : float, default=1
        A number that multiplies them. Not negative.
    {columns, name, view}
    """

    parts: Any  # kept as a tuple of kernels
    factor: float = 1

    def __post_init__(self) -> None:
        vars(self).update(factor=_check_constant(self.factor))
        super().__post_init__()

    def _combine(self, values: Iterator[Floats]) -> Floats:
        total = next(values) * self.factor
        for value in values:
            total *= value
        return total

    def _format(self, parts: list[str]) -> str:
        return " * ".join([repr(self.factor)] * (self.factor != 1) + parts)


@fill_docstring(Sum)
@with_constructor
class Power(Composed):
    """A kernel to a whole power, entry by entry, which `**` makes.

    Parameters
    ----------
    base : kernel or callable
        The kernel to raise.
    degree : int
        The power, from 1 to 1000.
    {columns, name, view}
    """

    base: InitVar[KernelLike]
    degree: int
    _parameters = ("parts", "degree")

    def __post_init__(self, base: KernelLike) -> None:
        advice = "A fractional or negative one would not be positive semidefinite."
        degree = check_degree("A kernel's power", self.degree, advice)
        vars(self).update(parts=[base], degree=degree)
        super().__post_init__()

    def _combine(self, values: Iterator[Floats]) -> Floats:
        return next(values) ** self.degree

    def _format(self, parts: list[str]) -> str:
        return f"{parts[0]} ** {self.degree}"

    def _arguments(self) -> list[str]:
        return [repr(self.parts[0]), f"degree={self.degree}"]


@fill_docstring(Sum)
@with_constructor
class Exponential(Composed):
    """The exponential of a kernel, entry by entry, which `exp` makes.

    Parameters
    ----------
    base : kernel or callable
        The kernel in the exponent.
    {columns, name, view}
    """

    base: InitVar[KernelLike]
    _parameters = ("parts",)

    def __post_init__(self, base: KernelLike) -> None:
        vars(self).update(parts=[base])
        super().__post_init__()

    def _combine(self, values: Iterator[Floats]) -> Floats:
        return np.exp(next(values))

    def _format(self, parts: list[str]) -> str:
        return f"exp({parts[0]})"

    def _arguments(self) -> list[str]:
        return [repr(self.parts[0])]


def exp(kernel: KernelLike) -> Exponential:
    """Return the kernel exp(k(x, z)).

    Parameters
    ----------
    kernel : kernel or callable
        The kernel k.

    Returns
    -------
    Exponential
        Its exponential, entry by entry.

    Examples
    --------
    >>> from mklearn.kernels import Linear
    >>> exp(0.5 * Linear())([[0.0], [1.0]]).round(3)
    array([[1.   , 1.   ],
           [1.   , 1.649]])
    """
    return Exponential(kernel)


def _check_constant(value: float) -> float:
    return check_number(
        "A kernel's factor or added constant", value, 0, closed="left", advice=NOT_SEMIDEFINITE
    )


def join(kind: type[Sum] | type[Product], *operands: object) -> Any:
    """Add or multiply kernels, callables and numbers. Chains stay flat, however long."""
    parts: list[KernelLike] = []
    constants = []
    for operand in operands:
        if isinstance(operand, kind) and operand._is_bare:
            parts += operand.parts
            constants.append(getattr(operand, kind._parameters[1]))
        elif isinstance(operand, numbers.Real):
            constants.append(_check_constant(float(operand)))
        elif callable(operand):
            parts.append(operand)
        else:
            return NotImplemented
    return kind(parts, float(np.sum(constants) if kind is Sum else np.prod(constants)))


OPERATORS.update({"+": partial(join, Sum), "*": partial(join, Product), "**": Power, "exp": exp})
