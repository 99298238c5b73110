"""Callable kernels on any Python objects."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from mklearn import LinRel, MKLClassifier, stack_kernels
from mklearn.kernels import FunctionKernel, Gaussian, per_view
from tests.catalogue import each_with_kernels, make, on_matrices, outputs, targets
from tests.samples import dna

rng = np.random.RandomState(0)
STRINGS = dna(24, rng, 6, 15)
SCORE = np.array([text.count("A") / len(text) for text in STRINGS]) + 0.01 * rng.rand(24)
y = np.argsort(np.argsort(SCORE)) >= 12


class Graph:
    """NumPy would take it for a sequence."""

    def __init__(self, text):
        self.nodes = text

    def __len__(self):
        return len(self.nodes)

    def __getitem__(self, k):
        return self.nodes[k]


def counts(items):
    return np.array([[sum(c == letter for c in item) for letter in "ACGT"] for item in items])


def shared_letters(X, Y):
    return counts(X) @ counts(Y).T


def same_length(X, Y):
    return np.array([[len(x) == len(z) for z in Y] for x in X])


CALLABLES = [shared_letters, same_length]
KINDS = {
    "strings": STRINGS,
    "array": np.array(STRINGS),
    "series": pd.Series(STRINGS, index=range(100, 124)),
    "graphs": [Graph(text) for text in STRINGS],
    "ragged_lists": [list(text) for text in STRINGS],
    "equal_lists": [list(text[:6]) for text in STRINGS],
    "sets": [set(text[:4]) for text in STRINGS],
    "dicts": [dict.fromkeys(text[:4]) for text in STRINGS],
}


@pytest.mark.parametrize("kind", KINDS)
def test_scores_equal_those_of_the_matrices(kind):
    X, options = KINDS[kind], {"cv": 4, "method": "decision_function"}
    stack = stack_kernels([function(X, X) for function in CALLABLES])
    expected = cross_val_predict(MKLClassifier("precomputed", tol=1e-11), stack, y, **options)
    found = cross_val_predict(MKLClassifier(CALLABLES, tol=1e-11), X, y, **options)
    assert_allclose(found, expected, atol=1e-6)


@each_with_kernels
def test_the_very_objects_reach_the_callable(name):
    graphs, numbers = KINDS["graphs"], np.arange(24)[:, None]

    def checked(X, Y):
        assert {id(item) for item in (*X, *Y)} <= set(map(id, graphs))
        return shared_letters(X, Y)

    model = make(name, [checked, same_length])
    ready = on_matrices(name, [function(graphs, graphs) for function in CALLABLES])
    labels = targets(model, SCORE)
    expected = outputs(ready.fit(numbers, labels), numbers)
    assert_allclose(outputs(model.fit(graphs, labels), graphs), expected, atol=1e-2)
    assert_allclose(outputs(model, graphs[:1]), outputs(model, graphs)[:1])


@pytest.mark.parametrize(
    "X", [rng.rand(24, 3, 3), [rng.rand(2 + k % 3) for k in range(24)], list(range(24))]
)
def test_images_series_and_numbers_are_objects_too(X):
    def totals(X, Y):
        return np.outer(*([np.sum(item) for item in Z] for Z in (X, Y)))

    model = MKLClassifier([totals]).fit(X, y)
    expected = MKLClassifier("precomputed").fit(totals(X, X), y).decision_function(totals(X, X))
    assert_allclose(model.decision_function(X), expected)
    assert_allclose(model.decision_function(X[:1]), expected[:1])


def test_a_lone_column_comes_flat_and_a_list_of_columns_as_a_table():
    frame, shapes = pd.DataFrame({"size": SCORE, "graph": KINDS["graphs"]}), {}

    def recorder(label):
        def function(X, Y):
            shapes[label] = X.shape[1:], X.dtype
            return np.ones((len(X), len(Y)))

        return function

    kernels = [FunctionKernel(recorder("list"), columns=["graph"]), recorder("all")]
    kernels += per_view(recorder("lone"), {"graph": "graph"})
    kernels += [FunctionKernel(recorder("number"), columns="size"), Gaussian(columns="size")]
    MKLClassifier(kernels).fit(frame, y)
    assert shapes == {
        "list": ((1,), object),
        "all": ((2,), object),
        "lone": ((), object),
        "number": ((1,), float),
    }


def test_a_tight_memory_limit_gives_the_same_model():
    strings, labels = STRINGS * 8, np.tile(y, 8)
    free, tight = (
        MKLClassifier(CALLABLES, memory_limit=m).fit(strings, labels) for m in (None, 1e5)
    )
    assert tight.objective_ == pytest.approx(free.objective_, rel=2e-4)


def test_bounds_tell_new_objects_from_the_training_ones():
    graphs, new = KINDS["graphs"], [Graph(text) for text in dna(24, rng, 6, 15)]
    model = MKLClassifier(CALLABLES).fit(graphs, y)
    report = model.bounds(graphs, y, 0.05, new, y, inputs="fixed")
    assert report["holdout"].valid
    assert report["pac_bayes"].valid
    assert not model.bounds(graphs, y, 0.05, graphs, y)["holdout"].valid


def test_feedback_on_objects_accumulates():
    whole = LinRel(CALLABLES).fit(STRINGS, y)
    parts = LinRel(CALLABLES).fit(STRINGS[:9], y[:9]).partial_fit(STRINGS[9:], y[9:])
    assert_allclose(parts.upper_confidence(STRINGS), whole.upper_confidence(STRINGS))
    assert len(LinRel(CALLABLES).select(STRINGS, 3)) == 3


@pytest.mark.slow
def test_a_pickle_scores_the_same_in_a_new_process_and_agrees_with_an_svm():
    model = MKLClassifier(CALLABLES, tol=1e-9).fit(STRINGS, y)
    svc = SVC(kernel=model.kernel_, C=model.C, tol=1e-9).fit(STRINGS, y)
    assert_allclose(svc.decision_function(STRINGS), model.decision_function(STRINGS), atol=1e-4)
    program = (
        "import pickle, sys; model, X = pickle.load(sys.stdin.buffer); "
        "print(model.decision_function(X).tolist())"
    )
    saved, root = pickle.dumps((model, STRINGS)), Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", program], input=saved, cwd=root)
    assert printed.decode().strip() == str(model.decision_function(STRINGS).tolist())
