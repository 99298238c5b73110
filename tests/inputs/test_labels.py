"""Rows and columns are matched by their labels, or refused; never paired by position in silence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_selector

from mklearn import LinRel, MKLClassifier, MKLRidge
from mklearn.kernels import Delta, Gaussian, Linear, per_feature
from tests.catalogue import (
    ALL,
    BAYESIAN,
    WITH_BOUNDS,
    each_estimator,
    each_library,
    each_with_kernels,
    make,
    make_frame,
    outputs,
    strict,
    targets,
)
from tests.samples import regression

X, SCORE = regression(30)
NAMES = [f"s{k}" for k in range(30)]
FRAME = pd.DataFrame(X[:, :3], NAMES, ["a", "b", "c"])
INSTANTS = pd.date_range("2020", periods=30, tz="UTC")
ORDER = np.random.RandomState(0).permutation(30)
MISMATCH = r"row 0 is 's0' in X\w*, but 's2' in (\w+).*\1\.loc\[X\w*\.index\].*\1\.to_numpy"


def labelled(values):
    is_records = np.asarray(values).dtype.names
    return (pd.DataFrame if is_records else pd.Series)(values, NAMES)


@pytest.mark.parametrize("name", [name for name in ALL if name != "one_class"])
def test_shuffled_targets_are_refused_with_the_first_mismatch(name):
    model = make(name)
    y = labelled(targets(model, SCORE))
    with pytest.raises(ValueError, match=MISMATCH):
        model.fit(FRAME, y.iloc[ORDER])
    expected = outputs(make(name).fit(FRAME, targets(model, SCORE)), FRAME)
    assert_array_equal(outputs(model.fit(FRAME, y.iloc[ORDER].loc[FRAME.index]), FRAME), expected)
    with pytest.raises(ValueError, match=MISMATCH):
        (model.partial_fit if name == "linrel" else model.score)(FRAME, y.iloc[ORDER])
    if name in WITH_BOUNDS:
        for arguments in [(y.iloc[ORDER],), (y, 0.05, FRAME + 1, y.iloc[ORDER])]:
            with pytest.raises(ValueError, match=MISMATCH):
                model.bounds(FRAME, *arguments)


@pytest.mark.parametrize("name", [name for name in ALL if name != "linrel"])
def test_so_are_shuffled_weights_and_groups(name):
    model, shuffled = make(name), labelled(np.arange(30) % 5 + 1).iloc[ORDER]
    weights = "precision" if name in BAYESIAN else "sample_weight"
    for argument in [weights, "groups"] if name.endswith("_cv") else [weights]:
        with pytest.raises(ValueError, match=MISMATCH):
            model.fit(FRAME, targets(model, SCORE), **{argument: shuffled})


def test_other_arguments_are_compared_with_each_other():
    with pytest.raises(ValueError, match="y and sample_weight have different row labels"):
        MKLRidge().fit(X, labelled(SCORE).to_frame(), labelled(np.ones(30)).iloc[ORDER])
    with pytest.raises(ValueError, match=MISMATCH):
        LinRel().select(FRAME, 3, exclude=labelled(SCORE > 3).iloc[ORDER])


@pytest.mark.parametrize(
    ("rows", "other", "is_refused"),
    [
        (range(30), ORDER, True),
        (ORDER + 100, range(100, 130), True),
        (range(30), [str(k) for k in ORDER], True),
        (NAMES, [f"t{k}" for k in range(30)], True),
        (pd.date_range("2020", periods=30), pd.date_range("2020", periods=30)[ORDER], True),
        (
            pd.MultiIndex.from_arrays([NAMES, ORDER]),
            pd.MultiIndex.from_arrays([NAMES[::-1], ORDER]),
            True,
        ),
        (ORDER + 100, range(30), False),
        (NAMES, range(30), False),
        (INSTANTS, INSTANTS.tz_convert("Asia/Tokyo"), False),
        (ORDER, ORDER.astype(float), False),
        (NAMES, pd.CategoricalIndex(NAMES), False),
    ],
)
def test_integer_labels_disagree_only_as_a_reordering(rows, other, is_refused):
    arguments = FRAME.set_axis(rows), pd.Series(SCORE, other)
    if is_refused:
        with pytest.raises(ValueError, match="different row labels"):
            MKLRidge().fit(*arguments)
    else:
        assert MKLRidge().fit(*arguments).objective_ == MKLRidge().fit(FRAME, SCORE).objective_


LABELS = [
    [10, 20, 30],
    [0, 1, 2],
    [400.5, 410.0, 420.5],
    ["a", 1, 2.5],
    pd.MultiIndex.from_tuples([("rna", 1), ("rna", 2), ("age", 0)]),
    pd.date_range("2020", periods=3),
]


@pytest.mark.slow
@each_estimator
@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels[0]))
def test_columns_are_found_by_labels_of_any_type(name, labels):
    model, frame = make(name, per_feature(Gaussian(), 3)), FRAME.set_axis(labels, axis=1)
    y = targets(model, SCORE)
    expected = outputs(make(name, per_feature(Gaussian(), 3)).fit(X[:, :3], y), X[:, :3])
    model.fit(frame, y)
    for later in (frame, frame.iloc[:, ::-1], frame.to_numpy()):
        assert_allclose(outputs(model, later), expected)
    if name != "lpboost":
        assert_allclose(model.kernel_(frame.iloc[:, ::-1], frame), model.kernel_(X[:, :3]))
    with pytest.raises(ValueError, match="X has no column"):
        model.predict(FRAME.add_prefix("other"))


@each_estimator
@each_library
def test_extra_columns_are_ignored(name, library):
    columns, model = FRAME.to_dict("list"), make(name)
    model.fit(make_frame(library, columns), targets(model, SCORE))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    longer = make_frame(library, {"id": NAMES, **dict(reversed(columns.items()))})
    assert_array_equal(outputs(model, longer), outputs(model, FRAME))


@each_with_kernels
@each_library
def test_columns_that_no_kernel_reads_need_not_be_there(name, library):
    model = make(name, [Gaussian(columns="a"), Linear(columns=["c", "a"])])
    model.fit(make_frame(library, {**FRAME.to_dict("list"), "id": NAMES}), targets(model, SCORE))
    assert_array_equal(outputs(model, FRAME[["c", "a"]]), outputs(model, FRAME.assign(b="?", id=0)))


@pytest.mark.parametrize("name", ["classifier", "product", "lpboost", "hierarchical_classifier"])
def test_nor_need_those_that_the_fitted_function_does_not_read(name):
    frame = pd.DataFrame({"unused": 1.0, "used": np.linspace(-1, 1, 40)})
    model = make(name, per_feature(Gaussian(), 2)).fit(frame, frame["used"] > 0)
    assert_array_equal(outputs(model, frame[["used"]]), outputs(model, frame))
    with pytest.raises(ValueError, match="no column 'used'"):
        model.predict(frame[["unused"]])


def test_integers_are_positions_but_a_selector_returns_labels():
    frame = pd.DataFrame({2: X[:, 0], 0: np.where(SCORE > 3, "high", "low"), 1: X[:, 1]})
    selected = [
        Gaussian(columns=make_column_selector(dtype_include="number")),
        Delta(columns=make_column_selector(dtype_exclude="number")),
    ]
    found, expected = (
        MKLRidge(kernels, penalty="l2").fit(frame, SCORE)
        for kernels in (selected, [Gaussian(columns=[0, 2]), Delta(columns=1)])
    )
    assert_array_equal(found.predict(frame), expected.predict(frame))
    assert_array_equal(Linear(columns=lambda table: [1])(FRAME), Linear(columns="b")(FRAME))
    assert_array_equal(
        Linear(columns=410.0)(FRAME.set_axis(LABELS[2], axis=1)), Linear(columns=1)(X)
    )


def test_repeated_labels_are_refused():
    with pytest.raises(ValueError, match=r"(?s)no two may share one.*'a'"):
        MKLClassifier().fit(FRAME.set_axis(["a", "b", "a"], axis=1), SCORE > 3)


MODEL = MKLRidge(per_feature(Gaussian(), 3), penalty="l2").fit(FRAME, SCORE)


@given(st.permutations(["a", "b", "c", "d", "e"]), st.sampled_from(["pandas", "polars", "pyarrow"]))
def test_no_order_of_columns_and_no_library_changes_a_prediction(order, library):
    columns = {**FRAME.to_dict("list"), "d": NAMES, "e": [None] * 30}
    frame = make_frame(library, {label: columns[label] for label in order})
    assert_array_equal(MODEL.predict(frame), MODEL.predict(FRAME))


@each_estimator
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_the_columns_that_are_read_are_still_checked(name, value, word):
    frame = pd.DataFrame({"unused": 1.0, "used": np.linspace(-1, 1, 30)})
    model = strict(make(name, [Gaussian(columns="used")]))
    model.fit(frame, targets(model, frame["used"].to_numpy()))
    with pytest.raises(ValueError, match=f"{word} in row 0, column 'used'"):
        model.predict(frame.assign(used=value))


def test_a_kernel_matches_two_frames_by_label_and_a_record_batch_is_a_frame():
    assert_array_equal(
        Gaussian(1.0)(FRAME.iloc[:, ::-1], FRAME), Gaussian(1.0)(FRAME, FRAME.copy())
    )
    batch = make_frame("pyarrow", FRAME.iloc[:, ::-1].to_dict("list")).to_batches()[0]
    assert_array_equal(MODEL.predict(batch), MODEL.predict(FRAME))
