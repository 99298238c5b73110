"""Survival on gene sets, the tests of views, and mixed models, for asv."""

import warnings

import numpy as np

from mklearn import BayesianMKLRegressor, MKLCox, inspection
from mklearn.kernels import Linear

from . import mixed_models, pathways
from .asv_workloads import in_units, skip_unless
from .data import is_available


class AgainstCoxnet:
    params = (pathways.COHORTS, pathways.GENE_SETS)
    param_names = ("cohort", "sets")
    timeout = 900

    def setup_cache(self) -> dict[tuple[str, str], list[float]]:
        warnings.filterwarnings("ignore", "No candidate clearly|Gene set")
        names = filter(is_available, pathways.COHORTS)
        return {(n, sets): pathways.survival(n, sets) for n in names for sets in pathways.GENE_SETS}

    def setup(self, found: dict, name: str, sets: str) -> None:
        skip_unless((name, sets) in found)

    @in_units("Harrell's C")
    def track_concordance(self, found: dict, name: str, sets: str) -> float:
        return found[name, sets][0]

    @in_units("ours / Coxnet")
    def track_ratio(self, found: dict, name: str, sets: str) -> float:
        return found[name, sets][2] / found[name, sets][3]


class Inspection:
    timeout = 900

    def setup(self) -> None:
        skip_unless(is_available("tcga_blca"))
        self.X, self.y, kernels = pathways.cohort("tcga_blca", "pid")
        self.model = MKLCox(kernels, C=0.3).fit(self.X, self.y)

    def time_view_significance(self) -> None:
        inspection.view_significance(self.model, self.X, self.y, verbose=0)

    def time_view_stability(self) -> None:
        inspection.view_stability(self.model, self.X, self.y, verbose=0)

    def time_feature_importances(self) -> None:
        inspection.feature_importances(self.model, self.X, verbose=0)

    def time_view_score_test(self) -> None:
        inspection.view_score_test(self.model, self.X, self.y)


class Genotypes:
    timeout = 900

    def setup(self) -> None:
        self.X, self.y, _ = mixed_models.genotypes(2500, 50_000)

    def time_reml(self) -> None:
        BayesianMKLRegressor([Linear()]).fit(self.X, self.y)

    def peakmem_reml(self) -> None:
        self.time_reml()


class SeveralTraits:
    def setup(self) -> None:
        skip_unless(is_available("wheat"))
        self.X, y, is_hidden = mixed_models.wheat("CV2_0")
        self.y = np.where(is_hidden, np.nan, y)

    def time_correlated_targets(self) -> None:
        BayesianMKLRegressor([Linear()], correlated_targets=True).fit(self.X, self.y)
