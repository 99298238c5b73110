"""
Molecules, by their fingerprints
================================

Simulated compounds, each a scaffold with three substituents, as 1,024 bits in a sparse matrix.

Real bits would come from a toolkit such as RDKit. The model compares them by the Tanimoto kernel.
Its intervals are wider for a scaffold that it has not seen. Give a file name to save the figure.
"""

import sys

import numpy as np
from matplotlib import pyplot as plt
from scipy.sparse import csr_matrix

from mklearn import BayesianMKLRegressor, plot

rng, n = np.random.RandomState(0), 400
scaffolds, substituents = rng.rand(12, 1024) < 0.03, rng.rand(40, 1024) < 0.008
cores, groups = rng.randint(12, size=n), rng.randint(40, size=(n, 3))
X = csr_matrix(scaffolds[cores] | substituents[groups].any(axis=1))
y = 6 + 0.7 * rng.randn(12)[cores] + 0.4 * rng.randn(40)[groups].sum(axis=1) + 0.15 * rng.randn(n)
is_novel = cores < 2
is_training = ~is_novel & (np.arange(n) < 330)

model = BayesianMKLRegressor(views={"fingerprint": slice(None)}).fit(X[is_training], y[is_training])
print(f"R² on compounds left out: {model.loo_score_:.2f}")

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", sharey=True)
tests = {"New compounds on known scaffolds": ~is_novel & ~is_training, "On new scaffolds": is_novel}
for (title, rows), ax in zip(tests.items(), axes, strict=True):
    plot.predictions(model, X[rows], y[rows], ax).set_title(title)
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
