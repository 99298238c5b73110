"""Kernels: small immutable values that say how to compare two rows, and on which columns."""

from mklearn._public import publish
from mklearn.kernels._algebra import Exponential, Power, Product, Sum, exp
from mklearn.kernels._base import Kernel
from mklearn.kernels._basis import BasisProduct
from mklearn.kernels._families import per_feature, per_view
from mklearn.kernels._formulas import Gaussian, Linear, Polynomial
from mklearn.kernels._stacks import StackSum, stack_kernels
from mklearn.kernels._sum import KernelSum
from mklearn.kernels._supplied import FunctionKernel, Precomputed

__all__ = [
    "BasisProduct",
    "Exponential",
    "FunctionKernel",
    "Gaussian",
    "Kernel",
    "KernelSum",
    "Linear",
    "Polynomial",
    "Power",
    "Precomputed",
    "Product",
    "StackSum",
    "Sum",
    "exp",
    "per_feature",
    "per_view",
    "stack_kernels",
]

publish(__name__, [globals()[name] for name in __all__ if name[0].isupper()])
