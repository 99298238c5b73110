"""
Genomic selection
=================

How heritable is yield, which untested lines are best, and how sure is that? From int8 markers.

The lines are simulated, in 60 families. Yield has a heritability of 0.4 and one large marker, the
eighth; height has 0.7, and their genetic correlation is 0.7. Height was measured on all 900 lines,
and yield on 600. Give a file name to save the figure there.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from mklearn import BayesianMKLRegressor
from mklearn.kernels import Linear

rng, n_lines, n_markers = np.random.RandomState(4), 900, 1000
parents = rng.binomial(2, rng.uniform(0.2, 0.5, n_markers), (2, 60, n_markers))
family = rng.randint(60, size=n_lines)
markers = rng.binomial(1, parents[:, family] / 2).sum(axis=0).astype(np.int8)
effects = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n_markers)
effects[7] = 15, 10
truth = (markers - markers.mean(axis=0)) @ effects
truth *= np.sqrt([0.4, 0.7]) / truth.std(axis=0)
traits = pd.DataFrame(truth + rng.normal(0, np.sqrt([0.6, 0.3]), truth.shape))
traits.columns = ["yield", "height"]
is_tested = np.arange(n_lines) < 600
traits["yield"] = traits["yield"].where(is_tested)

# One trait: GBLUP, with its heritability, its markers' effects and each new line's reliability.
alone = BayesianMKLRegressor([Linear()]).fit(markers[is_tested], traits["yield"][is_tested])
share, error = alone.variance_shares_[0], alone.variance_share_errors_[0]
print(f"Heritability of yield: {share:.2f} ± {error:.2f}")
print("The marker that matters most:", alone.feature_relevances_.argmax())
values, spreads = alone.predict(markers[~is_tested], return_std=True, noise=False)
reliabilities = 1 - spreads**2 / (alone.noise_variance_ * share / (1 - share))
print(f"Mean reliability of the untested lines: {reliabilities.mean():.2f}")

# Both traits: the untested lines' heights tell of their yields.
model = BayesianMKLRegressor([Linear(name="markers")], correlated_targets=True)
print(model.fit(markers, traits).summary())

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
axes[0].vlines(range(n_markers), 0, alone.coef_, linewidth=0.7)
axes[0].set(xlabel="Marker", ylabel="Effect on yield")
predictions = {"Yield alone": values, "With height": model.predict(markers[~is_tested])[:, 0]}
for ax, (title, own) in zip(axes[1:], predictions.items(), strict=True):
    accuracy = np.corrcoef(own, truth[~is_tested, 0])[0, 1]
    ax.plot(own, truth[~is_tested, 0], ".", markersize=4)
    ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    ax.set(title=f"{title}: r = {accuracy:.2f}", xlabel="Predicted", ylabel="True breeding value")
figure.savefig(sys.argv[1], dpi=80) if sys.argv[1:] else plt.show()
