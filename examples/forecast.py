"""
Forecasting from a timestamp
============================

Five weeks of hourly demand, with two rush hours on working days and one broad peak at weekends.

The only input is the date. The model finds the cycles and the trend, and forecasts the sixth week
with 90% intervals. Give a file name to save the figure there.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib import pyplot as plt

from mklearn import BayesianMKLRegressor

when = pd.date_range("2024-03-04", periods=6 * 168, freq="h")
hour, day = when.hour.to_numpy(), np.arange(len(when)) / 24
rush = np.exp(-((hour - 8) ** 2) / 3) + np.exp(-((hour - 17) ** 2) / 5)
shape = np.where(when.day_of_week < 5, rush, 0.6 * np.exp(-((hour - 14) ** 2) / 20))
y = np.random.RandomState(0).poisson((80 + day) * (0.1 + shape))
X, n = pd.DataFrame({"when": when}), 5 * 168

model = BayesianMKLRegressor().fit(X[:n], y[:n])
low, high = model.predict_quantiles(X[n:], [0.05, 0.95]).T
print(model.summary(), f"R² on the next week: {model.score(X[n:], y[n:]):.2f}", sep="\n\n")

figure, ax = plt.subplots(figsize=(11, 3.5), layout="constrained")
ax.plot(when[n - 96 :], y[n - 96 :], ".", color="0.3", markersize=3, label="Observed")
ax.plot(when[n:], model.predict(X[n:]), linewidth=1, label="Forecast")
ax.fill_between(when[n:], low, high, alpha=0.3, label="90% interval")
ax.xaxis.set_major_formatter(dates.DateFormatter("%a %d"))
ax.set(ylabel="Demand in an hour", title="The last four days of training, and the week after")
ax.legend(loc="upper right")
figure.savefig(sys.argv[1], dpi=90) if sys.argv[1:] else plt.show()
