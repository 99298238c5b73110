"""Distances in which categories are compared by their codes, against those of the indicators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from mklcore.comparisons import WithCategories
from mklcore.tiles import whole_matrix
from mklearn import MKLRidge
from mklearn.kernels import Gaussian, Laplacian, Standardized
from mklearn.kernels.evaluation import geometry_of


@pytest.mark.parametrize(
    ("formula", "metric"), [(Gaussian, "sqeuclidean"), (Laplacian, "cityblock")]
)
@pytest.mark.parametrize(("n_numbers", "n_categories"), [(0, 3), (2, 1), (20, 19)])
def test_codes_give_the_indicators_distances(formula, metric, n_numbers, n_categories, rng):
    codes = rng.randint(13, size=(300, n_categories)).astype(float)
    codes[rng.rand(*codes.shape) < 0.1] = np.nan
    many = np.arange(300) % 250  # Too many for an indicator each.
    X = pd.DataFrame(np.column_stack([many, codes, rng.randn(300, n_numbers)]))
    kernel = Standardized(formula("scale"), categories=range(1 + n_categories))
    model = MKLRidge([kernel]).fit(X, rng.randn(300))
    (kernel,), rows = model.kernel_.kernels, model._model.read(X)
    geometry, features = geometry_of(kernel, rows), kernel.features(rows)
    assert isinstance(geometry, WithCategories)
    found = whole_matrix(geometry, False)
    assert_allclose(found, cdist(features, features, metric), atol=1e-10)
    assert_array_equal(found.diagonal(), 0)
