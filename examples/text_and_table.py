"""
Text beside a table
===================

Simulated support tickets. Whether one is escalated depends on its words, and on the days waited.

The message is a column like any other, and needs no vectoriser. The importances show that the text
and the wait both count, and the plan does not. Give a file name to save the figure there.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from mklearn import BayesianMKLClassifier, plot

rng, n = np.random.RandomState(0), 600
tones = {"Thanks for helping.": -2, "No hurry.": -1, "Please advise.": 0, "I want a refund!": 2}
subjects = {"The invoice": 0, "Our dashboard": 0, "The payment page": 1, "An old report": -1}
faults = {"has a typo": -1, "loads slowly": 0, "looks odd": 0, "lost our data": 2}
parts = [rng.choice(list(own), n) for own in (subjects, faults, tones)]
X = pd.DataFrame({"message": [f"{a} {b}. {c}" for a, b, c in zip(*parts, strict=True)]})
X["days"], X["plan"] = rng.exponential(3, n).round(1), rng.choice(["free", "team", "firm"], n)
X["message"] += [f" Ticket {k}." for k in rng.randint(1000, 9999, n)]
urgency = sum(pd.Series(own).map(subjects | faults | tones) for own in parts)
y = urgency + 1.5 * np.log1p(X["days"]) + rng.logistic(0, 0.5, n) > 2.5

model = BayesianMKLClassifier().fit(X[:450], y[:450])
print(f"Accuracy on new tickets: {model.score(X[450:], y[450:]):.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.5), layout="constrained")
plot.view_importances(model, left)
days = np.linspace(0, 12, 50)
for message in ("the payment page LOST our data", "The invoice looks odd", "A typo; no hurry"):
    new = pd.DataFrame({"message": message, "days": days, "plan": "team"})
    right.plot(days, model.predict_proba(new)[:, 1], label=message)
right.set(xlabel="Days waited", ylabel="Probability of escalation", title="Three new messages")
right.legend()
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
