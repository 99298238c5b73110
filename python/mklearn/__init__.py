"""Multiple kernel learning, as scikit-learn estimators.

The public interface is this module, `mklearn.kernels`, `mklearn.penalties`, `mklearn.views`,
`mklearn.inspection`, `mklearn.bounds` and `mklearn.plot`.
"""

from mklearn import bounds, inspection, kernels, penalties, plot, views
from mklearn.common.public_names import publish
from mklearn.estimators.bayesian import BayesianMKLClassifier, BayesianMKLRegressor
from mklearn.estimators.classifier import MKLClassifier
from mklearn.estimators.clustering import MKLClustering
from mklearn.estimators.combiner import KernelCombiner
from mklearn.estimators.continuous import ContinuousMKLClassifier, ContinuousMKLRegressor
from mklearn.estimators.cox import MKLCox
from mklearn.estimators.generalized import GeneralizedMKLClassifier, GeneralizedMKLRegressor
from mklearn.estimators.hierarchical import HierarchicalMKLClassifier, HierarchicalMKLRegressor
from mklearn.estimators.linrel import LinRel
from mklearn.estimators.lpboost import LPBoostClassifier
from mklearn.estimators.lpboost_mkl import LPBoostMKLClassifier
from mklearn.estimators.one_class import OneClassMKL
from mklearn.estimators.regressor import MKLRegressor
from mklearn.estimators.ridge import MKLRidge
from mklearn.estimators.sign_free import SignFreeMKLClassifier
from mklearn.kernels import stack_kernels
from mklearn.model.summary import Summary
from mklearn.model.survival import StepFunction
from mklearn.searches.boosting.stumps import Stump
from mklearn.tuning.classifier import MKLClassifierCV
from mklearn.tuning.comparison import Comparison
from mklearn.tuning.cox import MKLCoxCV
from mklearn.tuning.regressors import MKLRegressorCV, MKLRidgeCV

__version__ = "0.1.0"
__all__ = [
    "BayesianMKLClassifier",
    "BayesianMKLRegressor",
    "Comparison",
    "ContinuousMKLClassifier",
    "ContinuousMKLRegressor",
    "GeneralizedMKLClassifier",
    "GeneralizedMKLRegressor",
    "HierarchicalMKLClassifier",
    "HierarchicalMKLRegressor",
    "KernelCombiner",
    "LPBoostClassifier",
    "LPBoostMKLClassifier",
    "LinRel",
    "MKLClassifier",
    "MKLClassifierCV",
    "MKLClustering",
    "MKLCox",
    "MKLCoxCV",
    "MKLRegressor",
    "MKLRegressorCV",
    "MKLRidge",
    "MKLRidgeCV",
    "OneClassMKL",
    "SignFreeMKLClassifier",
    "StepFunction",
    "Stump",
    "Summary",
    "bounds",
    "inspection",
    "kernels",
    "penalties",
    "plot",
    "stack_kernels",
    "views",
]

new_instance = publish(__name__, [globals()[name] for name in __all__ if name[0].isupper()])
