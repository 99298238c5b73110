import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mklearn import (
    BayesianMKLRegressor,
    KernelCombiner,
    MKLClassifier,
    MKLClassifierCV,
    MKLClustering,
    MKLRidge,
    MKLRidgeCV,
    plot,
)
from mklearn.kernels import Gaussian, Linear, per_feature, per_view
from tests.catalogue import each_estimator, make, targets
from tests.samples import mixed_kernels, regression

X, SCORE = regression(45)
y = np.median(SCORE) < SCORE


@pytest.fixture
def ax():
    return Figure().subplots()


def bars(ax):
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(labels, (bar.get_width() for bar in ax.containers[0]), strict=True))


def test_importances_are_ranked_and_the_rest_added_up(ax):
    pipeline = make_pipeline(
        StandardScaler(), MKLClassifier(per_feature(Gaussian(), 5), penalty="l2")
    )
    assert plot.view_importances(pipeline.fit(X, y), ax, top=2) is ax
    ranked = sorted(pipeline[-1].view_importances_.items(), key=lambda item: -item[1])
    expected = dict(ranked[:2]) | {"3 other views": sum(share for _, share in ranked[2:])}
    assert list(bars(ax)) == list(expected)
    assert bars(ax) == pytest.approx(expected)


@each_estimator
def test_weights_and_convergence_of_every_estimator(name, ax):
    model = make(name, mixed_kernels())
    model.fit(X, targets(model, SCORE))
    widths = [bar.get_width() for bar in plot.kernel_weights(model, ax, top=99).containers[0]]
    assert widths == [own["weight"] for own in model.summary().kernels]
    if name != "linrel":
        drawn = plot.convergence(model, Figure().subplots()).lines[0].get_ydata()
        expected = [step.get("gap", step.get("stationarity")) for step in model.history_]
        assert_allclose(drawn, expected, atol=1e-15)


@pytest.mark.parametrize("tuner", [MKLClassifierCV(Cs=3, cv=2), MKLRidgeCV(alphas=3, cv=2)])
def test_the_path_has_a_line_for_each_penalty_and_marks_the_choice(tuner, ax):
    *paths, choice = plot.tuning_path(tuner.fit(X, y), ax).lines
    scores = np.concatenate([line.get_ydata() for line in paths])
    assert len(paths) == 5
    assert {"Lp(p=1.333)", "Lp(p=2)"} <= {text.get_text() for text in ax.get_legend().get_texts()}
    assert_allclose(np.sort(scores), np.sort(tuner.cv_results_["mean_test_score"]))
    assert choice.get_xydata().tolist() == [
        [tuner.best_params_[ax.get_xlabel()], tuner.best_score_]
    ]
    assert len(plot.view_importances(tuner, Figure().subplots()).lines) == 2


def test_bounds_mark_the_one_to_quote(ax):
    report = MKLClassifier([Gaussian()]).fit(X, y).bounds(X, y, inputs="fixed")
    assert bars(plot.bounds(report, ax))["pac_bayes"] == report["pac_bayes"].value
    notes = dict(zip(report, (text.get_text() for text in ax.texts), strict=True))
    assert [name for name, note in notes.items() if "to quote" in note] == [report.best.name]
    assert notes["holdout"] == "not available"
    assert "not valid" in notes["lpboost_as_printed"]


@pytest.mark.parametrize("draw", [plot.view_importances, plot.kernel_weights])
def test_names_are_not_read_as_mathematics(draw, ax):
    name = r"cost in $\nosuchcommand{ and $"
    draw(MKLClassifier(per_view(Gaussian(name=name), {name: 0, name + "2": 1})).fit(X, y), ax)
    ax.figure.savefig(io.BytesIO(), format="png")
    assert all(label.startswith("cost in $\\nosuch") for label in bars(ax))


def test_the_wrong_object_is_named(ax):
    with pytest.raises(NotFittedError):
        plot.convergence(MKLClassifier(), ax)
    model = MKLClassifier().fit(X, y)
    with pytest.raises(ValueError, match="MKLClassifierCV"):
        plot.tuning_path(model, ax)
    with pytest.raises(ValueError, match=r"model\.bounds"):
        plot.bounds(model, ax)


@pytest.mark.slow
def test_matplotlib_is_needed_only_to_draw():
    program = (
        "import sys; sys.modules['matplotlib'] = None; import mklearn\n"
        "mklearn.plot.convergence(mklearn.MKLClassifier().fit([[0], [1]], [0, 1]))"
    )
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'extra "plot"' in finished.stderr.splitlines()[-1]


def test_relevances_name_the_columns_as_text_and_leave_out_covariates(ax):
    table = pd.DataFrame(X, columns=["$a_", "b", "c", "d", "age"])
    model = BayesianMKLRegressor(covariates="age").fit(table, SCORE)
    plot.feature_relevances(model, ax).figure.savefig(io.BytesIO())
    assert bars(ax) == pytest.approx(
        dict(zip(table.columns[:4], model.feature_relevances_, strict=False))
    )


def test_one_wide_interval_does_not_flatten_the_predictions(ax, rng):
    rows = rng.randn(60, 2)
    model = BayesianMKLRegressor([Linear()]).fit(rows, rows[:, 0] + 0.3 * rng.randn(60))
    slopes = np.diff(model.predict([[0, 0], [1, 0], [0, 0], [0, 1]]))[::2]
    rows[0] = 1000 * slopes[::-1] * [1, -1]  # far away, with an ordinary prediction
    assert np.ptp(model.predict_quantiles(rows[:1], [0.025, 0.975])) > 100
    assert np.ptp(plot.predictions(model, rows, ax=ax).get_ylim()) < 10


def test_predictions_come_with_their_intervals(ax):
    pipeline = make_pipeline(StandardScaler(), BayesianMKLRegressor(mixed_kernels()))
    Y = np.column_stack([X[:, 0], SCORE])
    mean = pipeline.fit(X[:30], Y[:30]).predict(X[30:])[:, 1]
    low, high = pipeline[-1].predict_quantiles(pipeline[0].transform(X[30:]), [0.25, 0.75]).T[1]
    plot.predictions(pipeline, X[30:], Y[30:], ax, level=0.5, target=1)
    lows = [segment[0, 1] for segment in ax.collections[0].get_segments()]
    assert_allclose(lows, low[mean.argsort()])
    n_outside = np.count_nonzero((SCORE[30:] < low) | (SCORE[30:] > high))
    assert [len(line.get_xdata()) for line in ax.lines] == [15, 15 - n_outside, n_outside]
    with pytest.raises(ValueError, match="Only BayesianMKLRegressor"):
        plot.predictions(MKLClassifier().fit(X, y), X)


@pytest.mark.parametrize("model", [BayesianMKLRegressor(), MKLRidge([Gaussian()])])
def test_without_views_the_importances_are_those_of_the_columns(model, ax, rng):
    table = pd.DataFrame(rng.randn(200, 73)).add_prefix("c")
    model.fit(table, 2 * table["c70"] + table["c3"] + 0.2 * rng.randn(200))
    drawn = bars(plot.view_importances(model, ax, top=5))
    assert list(drawn)[:2] == ["c70", "c3"]
    assert "all" not in drawn
    assert sum(drawn.values()) == pytest.approx(1)


@pytest.mark.parametrize("n_clusters", [1, 2, 3, 5])
def test_samples_have_a_colour_for_each_cluster_or_given_label(n_clusters, ax):
    model = MKLClustering(n_clusters).fit(X)
    assert plot.samples(model, ax=ax) is ax
    colours = np.unique(ax.collections[-1].get_facecolors(), axis=0, return_counts=True)[1]
    assert sorted(colours) == sorted(np.bincount(model.labels_))
    names = np.array(["$a^$", "_b", None])[np.arange(7) % 3]
    other = plot.samples(make_pipeline(model), X[:7], names, Figure().subplots())
    texts = [text.get_text() for text in other.get_legend().get_texts()]
    assert texts == ["$a^$ (3)", "None (2)", "_b (2)"]
    assert [len(own.get_offsets()) for own in other.collections] == [45, 7]
    other.figure.savefig(io.BytesIO())


def test_samples_take_a_measurement_as_their_colour_and_check_its_rows(ax):
    table = pd.DataFrame(X, [f"row {k}" for k in range(45)])
    model = MKLClustering(3).fit(table)
    drawn = plot.samples(model, y=SCORE, ax=ax).collections[-1].get_array()
    assert sorted(drawn) == sorted(SCORE)
    with pytest.raises(ValueError, match="different row labels"):
        plot.samples(model, table, table[0][::-1], ax)


def test_a_pipeline_is_drawn_by_the_step_that_has_the_weights(ax):
    pipeline = make_pipeline(KernelCombiner(), SVC(kernel="precomputed")).fit(X, y)
    assert sum(bars(plot.kernel_weights(pipeline, ax)).values()) == pytest.approx(1)
