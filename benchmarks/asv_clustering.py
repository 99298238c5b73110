"""Clustering and two-stage weights, for asv."""

from mklearn import KernelCombiner

from . import clustering
from .asv_workloads import in_units, skip_unless
from .data import is_available


class Clustering:
    params = (clustering.SETS,)
    param_names = ("data",)

    def setup(self, name: str) -> None:
        skip_unless(is_available(name))

    @in_units("NMI, in percent")
    def track_agreement(self, name: str) -> float:
        return clustering.cluster(name, has_noise=False)[0]

    @in_units("ours / SpectralClustering")
    def track_ratio(self, name: str) -> float:
        _, ours, _, theirs = clustering.cluster(name, has_noise=False)
        return ours / theirs


class Combining:
    params = (clustering.METHODS,)
    param_names = ("method",)

    def setup(self, method: str) -> None:
        skip_unless(is_available("mfeat"))
        self.X, self.y, self.views = clustering.shuffled("mfeat", 0, has_noise=False)

    def time_fit_transform(self, method: str) -> None:
        KernelCombiner(views=self.views, method=method).fit_transform(self.X, self.y)
