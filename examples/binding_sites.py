"""
Binding sites in DNA
====================

Simulated reads, half of which hold a motif with a free middle, anywhere and on either strand.

The model gets a plain list of strings, and gives its weight to the gapped k-mer kernel. Mutating
each base of a new read shows where the site is. Give a file name to save the figure there.
"""

import sys

import numpy as np
from matplotlib import pyplot as plt

from mklearn import BayesianMKLClassifier, plot

rng, n, length = np.random.RandomState(0), 800, 60
bases, y = rng.choice(list("ACGT"), (n, length)), np.arange(n) % 2
starts = rng.randint(0, length - 10, n)
for row in np.flatnonzero(y):
    for offset, base in enumerate(rng.choice(["TGAC..AGCA", "TGCT..GTCA"])):
        if base != "." and rng.rand() < 0.95:
            bases[row, starts[row] + offset] = base
reads = ["".join(own) for own in bases]

model = BayesianMKLClassifier().fit(reads[:600], y[:600])
print(
    model.summary(), f"Accuracy on new reads: {model.score(reads[600:], y[600:]):.2f}", sep="\n\n"
)

read, start = reads[-1], starts[-1]
mutants = [
    read[:k] + new + read[k + 1 :] for k in range(length) for new in "ACGT" if new != read[k]
]
losses = model.decision_function([read]) - model.decision_function(mutants).reshape(length, 3)

figure, axes = plt.subplots(1, 2, figsize=(13, 3.2), layout="constrained", width_ratios=(1, 3))
plot.kernel_weights(model, axes[0])
axes[1].axvspan(start - 0.5, start + 9.5, color="0.9", label="The planted site")
axes[1].bar(range(length), losses.mean(axis=1), tick_label=list(read))
axes[1].set(ylabel="Log-odds lost", title="Mutating each base of a new read")
axes[1].tick_params("x", labelsize=8)
axes[1].legend()
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
