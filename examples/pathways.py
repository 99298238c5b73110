"""
Pathways and survival
=====================

Which pathways predict survival, beyond age and stage? From two tables and a gene-set file.

The cohort is simulated: two of 40 pathways matter, and a third only follows the stage. The true
hazard ratios are 1.03 for a year of age, 1.82 for stage II, and 3.32 for stage III.
Run it as `python examples/pathways.py [figure.png]`. It needs pandas and matplotlib.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

from mklearn import MKLCoxCV, inspection, plot
from mklearn.kernels import Gaussian, per_view
from mklearn.views import join_views, read_gmt


def simulate(gmt: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write a gene-set file, and return expression and clinical tables in different orders."""
    random, n_patients = np.random.RandomState(0), 450
    names = ["HYPOXIA", "DNA_REPAIR", "CELL_CYCLE", *(f"PATHWAY_{k}" for k in range(4, 41))]
    genes = np.array([f"G{k}" for k in range(600)]).reshape(len(names), -1)
    lines = ("\t".join([name, "simulated", *own]) for name, own in zip(names, genes, strict=True))
    gmt.write_text("\n".join(lines), encoding="utf-8")

    age, stage = random.normal(62, 10, n_patients), random.randint(3, size=n_patients)
    activity = random.randn(n_patients, len(names))
    activity[:, 2] += stage
    levels = activity[:, :, None] * np.linspace(1.2, 0, 15) + random.randn(n_patients, *genes.shape)
    risk = 0.8 * activity[:, 0] - 0.7 * activity[:, 1] + 0.03 * (age - 62) + 0.6 * stage
    death, last_visit = random.exponential(80 * np.exp(-risk)), random.uniform(12, 120, n_patients)

    patients = [f"patient {k}" for k in range(n_patients)]
    expression = pd.DataFrame(levels.reshape(n_patients, -1), patients, genes.ravel())
    clinical = {"age": age, "stage": np.array(["I", "II", "III"])[stage]}
    clinical |= {"time": np.minimum(death, last_visit), "event": death < last_visit}
    return expression, pd.DataFrame(clinical, patients).sample(frac=1, random_state=0)


with tempfile.TemporaryDirectory() as folder:
    expression, clinical = simulate(path := Path(folder, "pathways.gmt"))
    pathways = read_gmt(path, expression.columns)

X, views = join_views({"rna": expression, "clinic": clinical[["age", "stage"]]})
y = clinical.loc[X.index, ["event", "time"]]
(X_train, X_test), (y_train, y_test) = ((own[:300], own[300:]) for own in (X, y))

model = MKLCoxCV(per_view(Gaussian(), pathways), covariates=views["clinic"]).fit(X_train, y_train)
print(f"Harrell's C on new patients: {model.score(X_test, y_test):.2f}")
hazards = pd.DataFrame(model.summary().covariates).set_index("name")
print("Hazard ratios, with 95% intervals:", hazards[["ratio", "low", "high", "p_value"]], sep="\n")

stability = inspection.view_stability(model, X_train, y_train)
significance = inspection.view_significance(model, X_train, y_train)
alone = inspection.view_score_test(model, X_train, y_train)
print(alone.sentence, stability.sentence, significance.sentence, sep="\n")
genes = inspection.feature_importances(model, X_train, stability.selected[0])

figure, axes = pyplot.subplots(2, 2, figsize=(11, 7), layout="constrained")
plot.view_stability(stability, axes[0, 0], top=8)
plot.view_significance(significance, axes[0, 1], top=8)
plot.feature_importances(genes, axes[1, 0], top=8).set_title(f"Genes of {stability.selected[0]}")
plot.survival_curves(model, X_test, y_test, axes[1, 1]).set(title="New patients", xlabel="Months")
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=80)
else:
    pyplot.show()
