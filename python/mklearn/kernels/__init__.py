"""Kernels: small immutable values that say how to compare two rows, and on which columns."""

from mklearn.common.public_names import publish
from mklearn.inputs.table import Table
from mklearn.kernels._algebra import Exponential, Power, Product, Sum, exp
from mklearn.kernels._entrywise import Chi2, Delta, Intersection, Laplacian
from mklearn.kernels._periodic import Periodic
from mklearn.kernels._strings import GappedKmer, Spectrum, WeightedDegree
from mklearn.kernels._words import Words
from mklearn.kernels.base import Kernel
from mklearn.kernels.basis import BasisProduct
from mklearn.kernels.formulas import Gaussian, Linear, Polynomial, Tanimoto
from mklearn.kernels.learned import KernelSum
from mklearn.kernels.masked import Masked
from mklearn.kernels.metric import LearnedMetric
from mklearn.kernels.proposal import per_feature, per_view, propose_kernels
from mklearn.kernels.stacks import StackSum, stack_kernels
from mklearn.kernels.standardized import Standardized
from mklearn.kernels.supplied import FunctionKernel, Precomputed

__all__ = [
    "BasisProduct",
    "Chi2",
    "Delta",
    "Exponential",
    "FunctionKernel",
    "GappedKmer",
    "Gaussian",
    "Intersection",
    "Kernel",
    "KernelSum",
    "Laplacian",
    "LearnedMetric",
    "Linear",
    "Masked",
    "Periodic",
    "Polynomial",
    "Power",
    "Precomputed",
    "Product",
    "Spectrum",
    "StackSum",
    "Standardized",
    "Sum",
    "Table",
    "Tanimoto",
    "WeightedDegree",
    "Words",
    "exp",
    "per_feature",
    "per_view",
    "propose_kernels",
    "stack_kernels",
]

new_instance = publish(__name__, [globals()[name] for name in __all__ if name[0].isupper()])
