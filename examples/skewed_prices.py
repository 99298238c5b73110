"""
Skewed prices, and a typo
=========================

Prices whose noise grows with their size, and one of which was typed with two zeros too many.

The regressor names the typo and leaves it out, and its intervals widen with the price. The plain
Gaussian model is shown on the same rows, less the typo. Give a file name to save the figure there.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from mklearn import BayesianMKLRegressor, plot

rng, n = np.random.RandomState(0), 480
X = pd.DataFrame({"weight": rng.lognormal(0, 0.4, n), "grade": rng.choice(["A", "B", "C"], n)})
y = X["weight"] ** 1.7 * X["grade"].map({"A": 900, "B": 600, "C": 400}) * rng.lognormal(0, 0.2, n)
typed = y.where(y.index != 7, 100 * y)

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    model = BayesianMKLRegressor().fit(X[:400], typed[:400])
print(*(warning.message for warning in caught), model.summary(), sep="\n\n")
plain = BayesianMKLRegressor(likelihood="gaussian").fit(X[:400], y[:400])

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", sharey=True)
titles = ("With no arguments, and the typo", "One Gaussian noise, and no typo")
for own, ax, title in zip((model, plain), axes, titles, strict=True):
    plot.predictions(own, X[400:], y[400:], ax).set_title(title)
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
