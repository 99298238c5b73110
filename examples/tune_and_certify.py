"""Tune a classifier, check that it converged, and bound its error on new rows.

Give a file name to save the figure there.
"""

import sys

from matplotlib import pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from mklearn import MKLClassifierCV, plot
from mklearn.kernels import Chi2, Gaussian, per_view

X, digit = load_digits(return_X_y=True)
# Pixels run from 0 to 16. A scale that is known beforehand costs the bounds nothing.
X, X_holdout, y, y_holdout = train_test_split(X / 32, digit % 2, test_size=0.3, random_state=0)
bands = {f"rows {k + 1} and {k + 2}": slice(8 * k, 8 * k + 16) for k in range(0, 8, 2)}
kernels = per_view([Gaussian(2), Chi2(0.5)], bands | {"whole image": slice(None)})

model = MKLClassifierCV(kernels, Cs=7, penalties=["l1", "l2", "uniform"], cv=3).fit(X, y)
report = model.bounds(X, y, 0.05, X_holdout, y_holdout, inputs="fixed")
print(model.comparison_, report.best.guarantee, sep="\n")

figure, axes = plt.subplot_mosaic("AB;CC", figsize=(10, 7), layout="constrained")
plot.tuning_path(model, axes["A"])
plot.convergence(model, axes["B"])
plot.bounds(report, axes["C"])
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
