"""What the grouped and mixed penalties learn, and penalties that users write."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mklearn import MKLClassifier
from mklearn.kernels import Gaussian, Linear, per_feature
from mklearn.penalties import VSKL, Composite, ElasticNet
from tests import truth
from tests.checks import check
from tests.samples import classification, mixed_kernels

GROUPS = [0, 0, 0, 1, 1, 2, 2]  # the views of mixed_kernels()
PENALTIES = [
    *[ElasticNet(mu) for mu in (0, 0.5, 0.99)],
    *[VSKL(q, GROUPS) for q in (1, 2, 10, np.inf)],
    *[Composite(*pq, GROUPS) for pq in [(0.5, 0.5), (1, 0), (-1, 1), (-0.3, 1), (0, 0.5)]],
]
FAMILY = per_feature([Gaussian(0.1), Gaussian(1), Gaussian(10), Linear()], 5)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize(("C", "n_classes"), [(0.05, 2), (30, 2), (1, 3)])
def test_auto_reaches_the_optimum_in_few_solves(penalty, C, n_classes):
    model = check(*classification(40, n_classes), mixed_kernels(), penalty, C)
    assert model.history_[-1]["svm_solves"] <= 30


@pytest.mark.slow
@given(st.integers(0, 999), st.sampled_from([1, 3, np.inf]))
def test_any_grouping(seed, q):
    groups = np.random.RandomState(seed).randint(4, size=20)
    check(*classification(30, seed=seed), FAMILY, VSKL(q, groups), tol=1e-4)


def used(penalty, C=0.3):
    """Which kernels have weight, with one row for each view."""
    model = MKLClassifier(FAMILY, penalty=penalty, C=C).fit(*classification(120))
    return model.kernel_weights_.reshape(5, 4) > 0


@pytest.mark.parametrize("q", [1, 2, np.inf])
def test_vskl_is_sparse_inside_groups_and_uses_them_all(q):
    assert used(VSKL(q)).any(axis=1).all()
    assert not used(VSKL(q)).all(axis=1).any()


@pytest.mark.parametrize("penalty", [Composite(0.5, 0.5), Composite(1, 0)], ids=repr)
def test_composite_keeps_or_drops_whole_groups(penalty):
    kept = used(penalty, C=0.1)
    assert_array_equal(kept.any(axis=1), kept.all(axis=1))
    assert kept[0].all()
    assert not kept.all()


def test_the_elastic_net_thins_out_as_mu_grows():
    counts = [used(ElasticNet(mu)).sum() for mu in (0, 0.1, 0.6, 1)]
    assert counts[0] == 20 > counts[1] > counts[2] > counts[3] == used("l1").sum()


@pytest.mark.parametrize("penalty", [partial(VSKL, 2), partial(Composite, 0.5, 0.5)])
def test_groups_default_to_the_views_and_take_any_labels(penalty):
    X, y = classification()
    by_view = MKLClassifier(mixed_kernels(), penalty=penalty(None)).fit(X, y)
    named = MKLClassifier(mixed_kernels(), penalty=penalty(["z", "z", "z", 5, 5, None, None]))
    assert_allclose(by_view.kernel_weights_, named.fit(X, y).kernel_weights_)
    assert vars(by_view.penalty) == vars(penalty(None))


@pytest.mark.parametrize("q", [1, 2, np.inf])
def test_a_constant_view_gets_no_weight_under_vskl(q):
    X, y = classification()
    X[:, 4] = 0.7
    model = MKLClassifier(per_feature(Gaussian(1), 5), penalty=VSKL(q)).fit(X, y)
    assert_array_equal(model.kernel_weights_ > 0, [True] * 4 + [False])


class CostlyKernels:
    """Ω(a) = costs @ a, written against the protocol alone."""

    def __init__(self, costs):
        self.costs = costs

    def get_params(self, deep=True):
        return {"costs": self.costs}

    def value(self, a):
        return (self.costs @ a) ** 2

    def dual(self, s):
        return (s / self.costs**2).max()

    def weights(self, a, s):
        return a / (self.costs * (self.costs @ a))


class CurvedCostlyKernels(CostlyKernels):
    def curvature(self, a, s, kernels):
        costs = self.costs[kernels]
        return (costs @ a) * costs, np.zeros(len(a)), costs[None], np.ones(1)


@pytest.mark.parametrize("make", [CostlyKernels, CurvedCostlyKernels])
def test_a_users_penalty_reaches_the_optimum_of_its_equivalent(make):
    X, y = classification()
    costs = np.linspace(0.5, 2, 7)
    model = MKLClassifier(mixed_kernels(), penalty=make(costs), tol=1e-5).fit(X, y)
    # A cost on a function's norm is a scale on its kernel.
    grams = truth.normalized_grams(mixed_kernels(), X) / costs[:, None, None] ** 2
    optimum = truth.conic_optimum(grams, y, ElasticNet(1), 1.0)
    truth.assert_certified(model, model.objective_, optimum)
    assert (model.n_iter_ < 20) == (make is CurvedCostlyKernels)
