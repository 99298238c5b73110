"""The figures of what inspection finds, and of survival."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mklearn import MKLCox, MKLRidge, inspection, plot
from mklearn.kernels import Linear, per_view
from tests.smooth.problems import problem, records
from tests.test_plot import bars

NAME = r"$\oops{ <b>"
X, y = problem("cox", 90)
RIDGE = MKLRidge(per_view(Linear(), {"noise": [2], NAME: [0, 1], "more noise": [3]}))
SCORE = 2 * X[:, 1] + X[:, 5]


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_score_test_has_its_p_values_and_thresholds(ax):
    found = inspection.view_score_test(RIDGE, X, SCORE)
    assert plot.view_score_test(found, ax) is ax
    lengths = [bar.get_width() for bar in ax.containers[-1]]
    assert_allclose(lengths, -np.log10(list(found.p_values.values())))
    assert_allclose([line.get_xdata()[0] for line in ax.lines], -np.log10([0.05, 0.05 / 3]))
    assert ax.get_yticklabels()[0].get_text() == NAME
    ax.figure.savefig(io.BytesIO())


def test_significance_has_its_gains_and_intervals(ax):
    found = inspection.view_significance(RIDGE, X, SCORE, n_repeats=1)
    assert plot.view_significance(found, ax, top=2) is ax
    assert list(bars(ax).values()) == list(found.gains.values())[:2]
    assert_allclose(ax.collections[0].get_segments()[0][:, 0], found.intervals[NAME])
    first, second = ax.containers[0]
    assert first.get_facecolor() != second.get_facecolor()
    assert "2 of 3 views" in ax.get_xlabel()
    ax.figure.savefig(io.BytesIO())  # As mathematics, the name would fail here.


def test_stability_has_both_frequencies_and_the_threshold(ax):
    found = inspection.view_stability(RIDGE, X, SCORE, n_pairs=3, threshold=0.7)
    dots, threshold = plot.view_stability(found, ax).lines[-2:]
    assert list(bars(ax).values()) == list(found.frequencies.values())
    assert list(dots.get_xdata()) == list(found.weight_frequencies.values())
    assert threshold.get_xdata()[0] == 0.7
    ax.figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match=r"takes the result of inspection\.view_significance"):
        plot.view_significance(found)


def test_columns_beyond_the_top_are_counted_in_the_label(ax):
    plot.feature_importances({"a": 0.1, NAME: 0.6, "b": 0.2, "c": 0.1}, ax, top=2)
    assert list(bars(ax).values()) == [0.6, 0.2]
    assert "2 others have 20%" in ax.get_xlabel()
    ax.figure.savefig(io.BytesIO())


def test_risk_groups_have_their_mean_curves(ax):
    model = make_pipeline(StandardScaler(), MKLCox([Linear()])).fit(X, y)
    plot.survival_curves(model, X, ax=ax)
    curves = model[-1].predict_survival_function(model[0].transform(X), return_array=True)
    for line, rows in zip(ax.lines, np.split(model.predict(X).argsort(), 3), strict=True):
        assert_allclose(line.get_ydata()[1:], curves[rows].mean(axis=0))
    with pytest.raises(ValueError, match="Only MKLCox and MKLCoxCV"):
        plot.survival_curves(MKLRidge().fit(X, SCORE), X)


def test_the_observed_curve_is_kaplan_and_meiers(ax):
    seen = records([1, 0, 1, 1, 0], [1.0, 2.0, 2.0, 3.0, 5.0])
    _, curve, ticks, _ = plot.survival_curves(MKLCox().fit(X, y), X[:5], seen, ax, n_groups=1).lines
    assert_allclose(curve.get_xydata(), [[0, 1], [1, 0.8], [2, 0.6], [3, 0.3], [5, 0.3]])
    assert ticks.get_xdata().tolist() == [2, 5]
