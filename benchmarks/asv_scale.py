"""Growth with the problem, the cluster, other packages and the machine's limits, for asv."""

from . import cluster, peers, roofline, scaling
from .asv_workloads import in_units, skip_unless
from .data import is_available


class _Scaling:
    timeout = 900
    cost: scaling.Cost

    @in_units("seconds")
    def track_seconds(self, *_: object) -> float:
        return self.cost.seconds

    @in_units("bytes")
    def track_peak_memory(self, *_: object) -> float:
        return self.cost.peak_bytes


class Kernels(_Scaling):
    params = (scaling.KERNEL_COUNTS,)
    param_names = ("kernels",)

    def setup(self, count: int) -> None:
        self.cost = scaling.cost_here(scaling.many_kernels, count)


class Rows(_Scaling):
    params = (list(scaling.ROWS), ("tenth", "all"), ("mklearn", "SVC"))
    param_names = ("data", "rows", "model")

    def setup(self, name: str, share: str, model: str) -> None:
        skip_unless(is_available(name))
        make = scaling.plain_svc if model == "SVC" else scaling.many_rows
        self.cost = scaling.cost_here(
            make, name, scaling.ROWS[name] // (1 if share == "all" else 10)
        )


class OneKernel:
    params = (list(scaling.ROWS),)
    param_names = ("data",)
    timeout = 900

    def setup(self, name: str) -> None:
        skip_unless(is_available(name))

    @in_units("ours / SVC")
    def track_ratio(self, name: str) -> float:
        ours, _, svc, _ = scaling.against_svc(name)
        return ours / svc


class Cluster:
    params = (cluster.PROBLEMS,)
    param_names = ("problem",)
    timeout = 900

    def setup_cache(self) -> dict[str, cluster.Report]:
        return {name: cluster.measure(name) for name in filter(cluster.has_data, cluster.PROBLEMS)}

    def setup(self, reports: dict[str, cluster.Report], name: str) -> None:
        skip_unless(name in reports)

    @in_units("bytes")
    def track_worker_memory(self, reports: dict[str, cluster.Report], name: str) -> float:
        return max(reports[name].worker_bytes)

    @in_units("bytes")
    def track_traffic_per_round(self, reports: dict[str, cluster.Report], name: str) -> float:
        return reports[name].round_bytes

    @in_units("cluster / one machine")
    def track_objective_ratio(self, reports: dict[str, cluster.Report], name: str) -> float:
        return reports[name].objective / reports[name].objective_alone


class Peers:
    params = (list(peers.MATCHES),)
    param_names = ("problem",)
    timeout = 900

    def setup(self, name: str) -> None:
        skip_unless(peers.can_run(name), peers.HOW_TO_GET_PEERS)

    @in_units("ours / peer")
    def track_ratio(self, name: str) -> float:
        ours, theirs, _ = peers.measure(name)
        return ours / theirs


class Roofline:
    params = (list(roofline.LOOPS),)
    param_names = ("loop",)

    @in_units("share of the peak")
    def track_share(self, name: str) -> float:
        own, best = roofline.measure(name)
        return own / best
