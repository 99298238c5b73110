"""Spectral clustering on the neighbours that the consensus of the kernels gives each row."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.manifold import spectral_embedding
from sklearn.preprocessing import KernelCenterer
from sklearn.utils import check_random_state
from sklearn.utils.extmath import safe_sparse_dot

from mklcore.deadline import check_deadline
from mklearn.common.arrays import LEAST_SIDE, Floats, Indices, spans
from mklearn.common.memory import Budget
from mklearn.common.messages import name_rows, warn
from mklearn.fitting.combining import (
    ROWS_IN_A_HURRY,
    checked_bank,
    consensus,
    in_time,
    model_of_kernel,
    one_for_each_view,
    without_copies,
)
from mklearn.fitting.data import on_views, open_rows
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import TrainingSet
from mklearn.inputs.statistics import column_moments
from mklearn.inputs.table import Rows, as_rows, numbers_of, take_columns
from mklearn.kernels import Kernel, Standardized
from mklearn.kernels.evaluation import KernelSet
from mklearn.kernels.masked import present_rows, unmasked
from mklearn.model.clusters import (
    Clusters,
    Neighbourhoods,
    has_view,
    kernel_distances,
    nearest_distances,
    on_sphere,
)
from mklearn.model.fitted import FittedModel

# docs/architecture.md says what the first three are worth.
MOST_NEIGHBOURS = 20
HUBNESS = 0.5  # the share of a row's mean distance to its neighbours that is forgiven
HALF_STRUCTURED = 20.0  # as a sum of the squared correlations between a view's columns
REGULARISATION = 0.05  # each row's link to all the others, as a share of those to its neighbours
MOST_IN_GRAPH, MOST_WEIGHED = 5000, 500  # distinct rows: in the graph, and for the kernel weights
N_STARTS = 5  # of k-means
N_MATRICES = 2  # of the graph's size, at a time


def fit_clusters(settings: Settings, n_clusters: int, views: Any, X: Any) -> FittedModel:
    """Cluster the rows of X. The model's `details` are its `Clusters`."""
    cutoff = settings.start_clock().cutoff
    data = open_rows(settings, X, on_views(one_for_each_view, views, settings))
    training = data.training_set(np.arange(data.n_rows), np.ones(data.n_rows))
    random = check_random_state(settings.random_state or 0)
    # Copies would be each other's only neighbours, so the graph has one node for them all.
    # The nodes are shuffled from a sorted order, so a table's own order does not matter.
    node_of, firsts = training.distinct_rows()
    if len(firsts) < max(n_clusters, 2):
        raise ValueError(
            f"X has {len(firsts)} distinct rows among n_samples={data.n_rows}, which is too few "
            f"for n_clusters={n_clusters}. Ask for fewer clusters, or give more rows."
        )
    budget, least = Budget.within(settings.memory_limit), max(ROWS_IN_A_HURRY, 2 * n_clusters)
    budget.require(8 * N_MATRICES * min(len(firsts), least) ** 2)
    size = min(max(MOST_IN_GRAPH, least), math.isqrt(int(budget.left / 8 / N_MATRICES)))
    training.warn_of_omissions()
    training.warn_of_misuse()
    counts, shuffled = np.bincount(node_of), firsts[random.permutation(len(firsts))]

    def learn(size: int) -> tuple[FittedModel, Neighbourhoods, Floats, Floats]:
        support = np.sort(shuffled[:size])
        model = _weighed(training, shuffled[:MOST_WEIGHED], support)
        graph, links = _graph(model, training, counts[node_of[support]], n_clusters)
        order = np.searchsorted(support, shuffled[:size])
        vectors = np.empty((len(support), n_clusters))
        vectors[order] = _eigenvectors(links[order][:, order], graph.counts[order], n_clusters)
        return model, graph, vectors, on_sphere(links @ vectors)

    model, graph, vectors, placed = in_time(learn, min(size, len(firsts)), least, settings, cutoff)
    points = np.empty((len(firsts), n_clusters))
    points[node_of[np.sort(shuffled[: len(placed)])]] = placed
    if len(others := shuffled[len(placed) :]):
        embed = partial(graph.embed, vectors)
        points[node_of[others]] = model.by_blocks(embed, training.as_read(others))
    if np.count_nonzero(points.any(axis=1)) < n_clusters:
        raise ValueError(
            "Nearly every row lacks all the views that have weight. In a precomputed matrix, a 0 "
            "on the diagonal marks a missing row."
        )
    if len(lost := np.flatnonzero(~points[node_of].any(axis=1))):
        warn(f"The label is -1 for {name_rows(lost.tolist())}, for lack of any view with weight.")
    nodes = node_of[shuffled[points[node_of[shuffled]].any(axis=1)]]
    centres = _centres(points[nodes], counts[nodes], random)
    return replace(model, details=Clusters(graph, vectors, centres, points[node_of]))


def _weighed(training: TrainingSet, sample: Indices, support: Indices) -> FittedModel:
    """Return the model of the consensus kernel, whose parts have the variance 1 on a `sample`."""
    bank = checked_bank(few := without_copies(training.on(sample)))
    priors = np.array([_structure(kernel, few.features) for kernel in few.kernels])
    weights, variances = consensus(bank, few, priors if np.ptp(priors) else 0.0)
    normalization = replace(bank.normalization, rule="variance", scales=bank.scales / variances)
    return model_of_kernel(training, weights, normalization, support)


def _structure(kernel: Kernel, X: Rows) -> float:
    """Say, from 0 to 1, how far a view's columns are correlated, as clusters would make them.

    A few unrelated columns, such as age and sex, would otherwise decide who is whose neighbour.
    The result is 1 for kernels on anything but standardised columns, which cannot be judged so.
    """
    if not isinstance(plain := unmasked(kernel), Standardized):
        return 1.0
    rows = take_columns(X, kernel.columns)
    features = numbers_of(plain.features(rows[present_rows(rows)]))
    if (n := features.shape[0]) < 4:
        return 0.0
    gram = KernelCenterer().fit_transform(safe_sparse_dot(features, features.T, dense_output=True))
    variances = column_moments(as_rows(features, {}), np.ones(n)).variance
    # The squared covariances of different columns, less their mean and 3 deviations by chance.
    own, total = np.square(variances).sum(), variances.sum()
    excess = np.square(gram / n).sum() - own - (total**2 - own + 6 * total) / (n - 1)
    return max(excess, 0.0) / (max(excess, 0.0) + HALF_STRUCTURED)


def _graph(
    model: Any, training: TrainingSet, counts: Indices, n_clusters: int
) -> tuple[Neighbourhoods, Any]:
    """Return the support rows' neighbourhoods, and the links among them."""
    function, terms = model.function, KernelSet(training.kernels)
    rows, factors = training.X[function.support], function.normalization.scaled(function.weights)
    kept = np.flatnonzero(factors).tolist()
    diagonals = np.array([factors[j] * terms.diagonal(j, rows) for j in kept])
    for j, own in zip(kept, diagonals, strict=True):
        own[~has_view(training.kernels[j], rows, own)] = np.nan
    distances = model.by_blocks(
        lambda function, block: kernel_distances(function, block, diagonals),
        training.as_read(function.support),
    )
    count = min(MOST_NEIGHBOURS, max(len(rows) // n_clusters, 3), len(rows) - 1)
    # In many dimensions a few central rows, the hubs, are near to all, and would join the clusters.
    blocks = [distances[part] for part in spans(len(rows), LEAST_SIDE)]
    nearest = np.vstack([nearest_distances(block, count)[:, 1:] for block in blocks])
    reaches = np.ma.masked_invalid(nearest).mean(axis=1).filled(0.0)
    graph = Neighbourhoods(diagonals, counts, HUBNESS * reaches, count)
    return graph, sparse.vstack([graph.links(block) for block in blocks], format="csr")


def _eigenvectors(links: Any, counts: Indices, count: int) -> Floats:
    """Return the leading eigenvectors of the graph, in which one more node is linked to all.

    Without that node the graph could fall into more pieces than there are eigenvectors.
    """
    check_deadline()
    if count in (1, len(counts)):  # There is nothing to choose.
        return np.eye(count) if count > 1 else np.ones((len(counts), 1))
    masses, to_all = sparse.diags(counts / 2) @ links, REGULARISATION * counts[None]
    graph = sparse.csr_matrix(sparse.bmat([[masses + masses.T, to_all.T], [to_all, None]]))
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    # The default solver factors the graph, which on 5,000 rows can take ten times the whole fit.
    options = {"eigen_solver": "lobpcg", "drop_first": False, "random_state": 0}
    with warnings.catch_warnings():  # It mentions small graphs, and a residual just over its tol.
        warnings.filterwarnings("ignore", "The problem size|Exited", UserWarning)
        return spectral_embedding(graph, n_components=count, **options)[:-1]


def _centres(points: Floats, counts: Indices, random: np.random.RandomState) -> Floats:
    """Return the centres of k-means, from that of the largest cluster down."""
    means = KMeans(points.shape[1], n_init=N_STARTS, random_state=random)
    sizes = np.bincount(means.fit_predict(points, sample_weight=counts), counts, points.shape[1])
    return means.cluster_centers_[np.argsort(-sizes, kind="stable")]
