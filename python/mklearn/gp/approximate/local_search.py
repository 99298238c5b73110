"""Learning the local experts' kernel on neighbourhoods: the rows nearest to each of a few anchors.

A sample never shows the fine scale. Neighbourhoods do, since they are drawn from all the rows. They
count as independent, so the evidence is a composite likelihood. Which rows are near depends on the
kernel, so they are drawn again as it changes.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.utils.extmath import randomized_svd

from mklcore import metric_single
from mklcore.deadline import OutOfTime, interrupt_at, seconds_left
from mklcore.linalg import inner_products
from mklcore.metric import MetricSum, Shape
from mklcore.threads import call_each
from mklearn.batches.base import watched_by, watcher
from mklearn.batches.on_cluster import Batches
from mklearn.common.arrays import Floats, Indices, ranks_in_runs
from mklearn.gp.approximate.local_kernels import LocalMetric
from mklearn.gp.approximate.points import Points, join, pick
from mklearn.gp.approximate.pool import Pool
from mklearn.gp.covariance import Covariance, NotDefinite, Observations
from mklearn.gp.default_kernel.prior import MOST_SINGLE_NORM
from mklearn.gp.hyperparameters import Adam, Prior
from mklearn.inputs.digest import scrambled
from mklearn.inputs.table import Rows, take_columns
from mklearn.kernels import LearnedMetric

SIZE = 200  # rows in each neighbourhood
LEAST_COUNT, MOST_COUNT, ROWS_FOR_EACH = 24, 96, 16_000
N_ROUNDS, N_STEPS, RATE = 3, 12, 0.35  # Each step sees every third neighbourhood.
MOST_REPLICATES = 4  # of one row. They show the noise, but more would crowd out its neighbours.
LEAST_NOISE = 1e-6  # of the residuals' variance
RATES = np.array([4.0, 0.4])  # of the Matérn and the exponential kernel, on the sample's metric
# Of more features, half this many stay as they are, and the others give principal components.
MOST_FEATURES = 128


def first_metric(joint: LearnedMetric, rows: Rows) -> LocalMetric:
    """Return the sample's metric on at most `MOST_FEATURES`, beside its projection."""
    projection = np.zeros((len(joint.stretch), 0)) if joint.projection is None else joint.projection
    scales, projection = (array * np.sqrt(joint.gamma) for array in (joint.stretch, projection))
    sizes = scales**2 * joint.variances
    kept = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes), 1)]
    if len(kept) > MOST_FEATURES:
        kept, others = np.split(kept, [MOST_FEATURES // 2])
        plain = joint.with_changes(stretch=scales, projection=None)
        features = plain.features(take_columns(rows, joint.columns))[:, others]
        directions = randomized_svd(features, MOST_FEATURES // 2, random_state=0)[2]
        components = np.zeros((len(scales), len(directions)))
        components[others] = scales[others, None] * directions.T
        projection = np.hstack([projection, components])
    base = joint.with_changes(stretch=scales, projection=projection if projection.size else None)
    kept = np.append(np.sort(kept), len(scales) + np.arange(projection.shape[1]))
    return LocalMetric(base, kept, np.ones((2, len(kept))), np.ones(2))


class LocalFamily:
    """A Matérn plus an exponential kernel, each with a lengthscale for every column.

    `pool` has prepared rows in random order, with their residuals.
    """

    def __init__(self, start: LocalMetric, pool: Points) -> None:
        columns = start.base.feature_columns
        sources = np.append(columns, columns.max() + 1 + np.arange(start.kept.max() + 1))
        column_of = np.unique(sources[start.kept], return_inverse=True)[1]
        squares = float((pool.precisions @ np.square(pool.residuals)).mean())
        squares = max(squares, 1e-12 * len(pool))
        self._start, self._least_noise = start, LEAST_NOISE * squares / len(pool)
        weighted = pool.residuals * np.sqrt(pool.precisions)[:, None]
        finer = np.maximum(finer_scales(pool.rows, weighted), 1.0)
        self.prior = prior = Prior(
            {
                "noise": np.log(squares / len(pool) / 2),
                "weights": np.full(2, np.log(squares / pool.precisions.sum() / 4)),
                "relevances": np.log(RATES[:, None] * finer**2).ravel(),
            }
        )
        prior.vary(2.0, {"noise": 0})
        prior.vary(2.0, {"weights": range(2)})
        prior.vary(2.0, {"relevances": np.repeat(range(2), len(column_of))})
        prior.vary(1.0, {"relevances": np.tile(column_of, 2)}, tail=0.04)
        prior.vary(1.5, {"relevances": np.append(column_of, column_of + column_of.max() + 1)})

    def at(self, z: Floats) -> tuple[LocalMetric, float]:
        """Return the kernel and the noise variance for standard normal hyperparameters."""
        logs = self.prior.at(z)
        scales = np.exp(np.minimum(logs["relevances"], 30.0) / 2).reshape(2, -1)
        kernel = replace(self._start, scales=scales, weights=np.exp(logs["weights"]))
        return kernel, math.exp(logs["noise"][0]) + self._least_noise

    def evidence(self, z: Floats, points: Points, is_rough: bool = False) -> tuple[float, Floats]:
        """Return a neighbourhood's negative log evidence for each output, and its gradient.

        If it `is_rough`, that is in single precision, unless its matrix needs more.
        """
        (kernel, noise), rows = self.at(z), points.rows
        no_design = np.zeros((1, len(rows)))
        observations = Observations.of(points.residuals.T, points.precisions, no_design)
        features = ((rows - rows[0])[:, None] * kernel.scales).reshape(len(rows), -1)
        is_rough &= np.square(features).sum() < MOST_SINGLE_NORM * len(rows)
        compiled = (metric_single.MetricSum if is_rough else MetricSum)(
            features=features,
            starts=np.arange(3) * rows.shape[1],
            shares=np.zeros(2),
            present=np.ones((3, len(rows))),
            spaces=np.arange(2),
            shapes=np.array([Shape.MATERN, Shape.EXPONENTIAL], np.intp),
            rates=np.ones(2),
            weights=kernel.weights,
        )
        compiled.add_to(gram := np.zeros((len(rows),) * 2, np.float32 if is_rough else float))
        try:
            covariance = Covariance(observations, gram, noise)
        except NotDefinite:
            if not is_rough:
                raise
            return self.evidence(z, points)
        slope, by_noise = covariance.slope()
        by = compiled.gradients(slope)
        by["noise"] = np.array([by_noise * (noise - self._least_noise)])
        by["relevances"] = np.einsum("ij,ij->j", by["features"], features) / 2
        return float(covariance.values.mean()), self.prior.gradient(z, by) / 2


def learn_local_kernel(
    start: LocalMetric, batches: Batches, pool: Pool, share: float
) -> tuple[LocalMetric, float]:
    """Return the experts' kernel and noise: the latest, after that `share` of the time left."""
    wanted = min(max(pool.n_rows // ROWS_FOR_EACH, LEAST_COUNT), MOST_COUNT)
    anchors = pick(batches, pool.numbers[pool.first(min(wanted, math.ceil(pool.n_rows / SIZE)))])
    family = LocalFamily(start, pick(batches, pool.numbers[pool.order]))
    deadline = time.perf_counter() + share * seconds_left()
    adam, report = Adam(np.zeros(family.prior.size)), watcher.get()
    # Outputs are seldom independent, so c of them count as √c against the prior.
    weight, total = math.sqrt(anchors.residuals.shape[1]), N_ROUNDS * N_STEPS
    with suppress(OutOfTime, NotDefinite), interrupt_at(deadline), watched_by(lambda share: None):
        for count in range(total):
            if count % N_STEPS == 0:
                groups = _draw(family.at(adam.z)[0], batches, anchors)
            some = groups[count % 3 :: 3] if len(groups) > 6 else groups
            found = call_each(partial(family.evidence, adam.z, is_rough=True), some)
            gradient = weight * len(groups) * np.mean([own[1] for own in found], axis=0) + adam.z
            adam.step(gradient, RATE * min(1, 2 * (1 - count / total)))
            report((count + 1) / total)
    return family.at(adam.z)


def finer_scales(features: Floats, residuals: Floats) -> Floats:
    """Return 1 over the length along which residuals stay correlated, for each feature; or 0.

    Far below the sample's scale the evidence has no slope, as when each day has an effect of its
    own. But with the rows sorted by that feature, the means of short runs vary too much for noise:
    by six standard errors, and with a correlation of 0.01 within a run.
    """
    runs = [run for run in (4 ** np.arange(1, 7)).tolist() if 16 * run <= len(features)]
    residuals = residuals - residuals.mean(axis=0)
    cap = 4 * np.sqrt(np.square(residuals).mean())  # A few wild ones would decide everything.
    residuals = np.clip(residuals, -cap, cap)
    residuals -= residuals.mean(axis=0)
    total, (strengths, scales) = np.square(residuals).mean(), np.zeros((2, features.shape[1]))
    for j, values in enumerate(features.T if total > 0 else ()):
        if len(np.unique(values[:256])) < 16:
            continue
        order = np.argsort(values, kind="stable")
        sums, values = np.cumsum(np.pad(residuals[order], ((1, 0), (0, 0))), axis=0), values[order]
        for run in runs:
            run_sums = np.diff(sums[::run], axis=0)
            correlation = (np.square(run_sums).mean() / run / total - 1) / (run - 1)
            if correlation < strengths[j] / 2:
                widths = np.diff(values[:: run // 2])
                scales[j] = 1 / np.median(widths[widths > 0]) if widths.any() else 0.0
                break
            if correlation * (run - 1) > 6 * np.sqrt(2 / len(run_sums)):
                strengths[j] = max(strengths[j], correlation)
    return scales * (strengths >= max(0.01, strengths.max() / 4))


def _draw(kernel: LocalMetric, batches: Batches, anchors: Points) -> Sequence[Points]:
    """Return the `SIZE` nearest rows to each anchor, in the kernel's coordinates."""
    near = partial(_near, kernel, origins := kernel.coordinates(anchors.rows))
    points = batches.reduce(near, lambda *both: near(join(both)))
    return [points[np.sort(places)] for places in _nearest(kernel, origins, points)]


def _near(kernel: LocalMetric, origins: Floats, points: Points) -> Points:
    """Return the points that can be in a neighbourhood, whatever other points there are."""
    if len(np.unique(points.keys)) < len(points):
        # Replicates are kept by chance, since the first of them could all have one class.
        order = np.argsort(scrambled(points.numbers))
        order = order[np.argsort(points.keys[order], kind="stable")]
        ranks = ranks_in_runs(points.keys[order])
        points = points[order[ranks < np.where(points.shares[order] < 1, 1, MOST_REPLICATES)]]
    return points[np.unique(_nearest(kernel, origins, points))]


def _nearest(kernel: LocalMetric, origins: Floats, points: Points) -> Indices:
    coordinates, count = kernel.coordinates(points.rows), min(SIZE, len(points))
    squares = inner_products(-2 * origins, coordinates)
    squares += np.einsum("ij,ij->i", coordinates, coordinates)
    return np.argpartition(squares, count - 1, axis=1)[:, :count]
