"""
Subtypes from several views
===========================

Cluster simulated tumours from four assays, without labels. No assay separates all the subtypes, one
is only noise, and a quarter of the tumours lack one.

Give a file name to save the figure there.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from sklearn.metrics import adjusted_rand_score

from mklearn import MKLClustering, plot
from mklearn.views import join_views

random = np.random.RandomState(0)
subtype = random.choice(4, 400, p=[0.35, 0.3, 0.2, 0.15])
tumours = pd.Index([f"tumour {k}" for k in range(400)])


def assay(n_columns: int, sees: list[int], effect: float) -> pd.DataFrame:
    """Subtypes that have the same number in `sees` look alike."""
    means = effect * random.randn(4, n_columns)[sees]
    return pd.DataFrame(means[subtype] + random.randn(400, n_columns), tumours)


X, views = join_views(
    {
        "rna": assay(300, [0, 1, 2, 2], 0.3),
        "methylation": assay(100, [0, 0, 1, 2], 0.45),
        "protein": assay(40, [0, 1, 1, 2], 0.6)[:300],
        "metabolites": assay(20, [0, 0, 0, 0], 0.0),
    }
)
model = MKLClustering(4, views=views).fit(X)
print(model.summary())
print(f"Agreement with the true subtypes: {adjusted_rand_score(subtype, model.labels_):.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
plot.samples(model, ax=left)
right.barh(list(model.view_weights_), list(model.view_weights_.values()), color="0.5")
right.invert_yaxis()
right.set_xlabel("Weight")
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
