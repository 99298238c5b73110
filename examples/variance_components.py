"""
Variance components
===================

REML: how much of a trait's variance does each chromosome explain, beyond sex and the cage?

The animals are simulated. The chromosomes have the variances 0.5, 0.25 and 0, the cages 0.2 and the
noise 0.5; males weigh 1.5 more. Give a file name to save the figure there.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from mklearn import BayesianMKLRegressor, plot
from mklearn.kernels import Delta, Precomputed

rng, n = np.random.RandomState(0), 600
X = pd.DataFrame({"row": range(n), "sex": rng.choice(["f", "m"], n), "cage": np.arange(n) // 5})
y = 1.5 * (X["sex"] == "m") + rng.normal(0, 0.2**0.5, n)[X["cage"]] + rng.normal(0, 0.5**0.5, n)
kernels = [Delta(columns="cage", name="cage")]
for number, variance in enumerate([0.5, 0.25, 0.0], 1):
    markers = rng.binomial(2, 0.3, (n, 200)).astype(float)
    markers = (markers - markers.mean(axis=0)) / markers.std(axis=0) / 200**0.5
    y += markers @ rng.normal(0, variance**0.5, 200)
    name = f"chromosome {number}"
    kernels.append(Precomputed(markers @ markers.T, columns="row", name=name, view=name))

model = BayesianMKLRegressor(kernels, covariates=["sex"]).fit(X, y)
print(model.summary())

figure = plot.kernel_weights(model).figure
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
