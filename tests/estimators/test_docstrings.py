"""Every public docstring is complete where it is read, and agrees with the code."""

import ast
import inspect
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import mklearn
from mklearn.common.docstrings import fill_docstring
from tests.catalogue import each_estimator, make, targets

MODULES = [
    getattr(mklearn, name) for name in ("kernels", "penalties", "views", "inspection", "plot")
]
PUBLIC = {
    f"{module.__name__}.{name}": member
    for module in (mklearn, *MODULES)
    for name in module.__all__
    if callable(member := getattr(module, name))
}
ESTIMATORS = [getattr(mklearn, name) for name in mklearn.__all__]
ESTIMATORS = [cls for cls in ESTIMATORS if inspect.isclass(cls) and issubclass(cls, BaseEstimator)]
METHODS = {
    method.__qualname__: method
    for cls in ESTIMATORS
    for name, method in inspect.getmembers(cls, inspect.isfunction)
    if method.__module__.startswith("mklearn") and not name.startswith(("_", "set_"))
}
# Users receive these, and never construct them.
RESULTS = {"Comparison", "Curvature", "GeneSets", "Significance", "Stability", "Views"}
RESULTS |= {"ScoreTest", "StepFunction", "Stump", "Summary", "Table"}
# A Bayesian estimator has these only with some arguments, or for some kinds of y.
NEED_ARGUMENTS = {"group_variance_", "group_variance_error_", "dispersion_", "coef_"}
NEED_ARGUMENTS |= {"variance_shares_", "variance_share_errors_", "intercept_error_"}
NEED_ARGUMENTS |= {"kernel_covariances_", "noise_covariance_", "completed_targets_"}
CALLED = {name: item for name, item in (PUBLIC | METHODS).items() if item.__name__ not in RESULTS}


def entries(item, section):
    """Return the name, type and description of each entry in one section of a docstring."""
    body = re.search(rf"^{section}\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(item), re.M | re.S)
    return re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n .*)*)", body[1], re.M) if body else []


@pytest.mark.parametrize("name", CALLED)
def test_the_documented_parameters_are_those_of_the_signature(name):
    parameters = [
        p for p in inspect.signature(CALLED[name]).parameters.values() if p.name != "self"
    ]
    documented = entries(CALLED[name], "Parameters")
    assert [entry[0].lstrip("*") for entry in documented] == [p.name for p in parameters]
    for parameter, (_, kind, description) in zip(parameters, documented, strict=True):
        assert kind, parameter
        assert description, parameter
        default = kind.partition(", default=")[2]
        assert (ast.literal_eval(default) if default else parameter.empty) == parameter.default


@pytest.mark.parametrize("name", [name for name in CALLED if inspect.isfunction(CALLED[name])])
def test_a_function_says_what_it_returns(name):
    descriptions = [description for *_, description in entries(CALLED[name], "Returns")]
    assert descriptions
    assert all(descriptions)


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_no_docstring_leans_on_another(name):
    text = inspect.getdoc((PUBLIC | METHODS)[name])
    assert not re.search(r"\b[Aa]s\s+for\b|^\s*See `|are\s+those\s+of\s+`|^\{\w", text, re.M)


@each_estimator
def test_the_documented_attributes_are_those_of_a_fit(name):
    X = pd.DataFrame(np.random.RandomState(0).randn(40, 2), columns=["a", "b"])
    model = make(name)
    model.fit(X, targets(model, X["a"].to_numpy()))
    fitted = {key for key in dir(model) if re.fullmatch(r"[^_].*_", key) and hasattr(model, key)}
    absent = {"dual_coef_", "log_evidence_"} if name == "approximate_regressor" else set()
    documented = entries(type(model), "Attributes")
    absent |= NEED_ARGUMENTS & set(dir(type(model))) if hasattr(model, "noise_variance_") else set()
    assert sorted(entry[0] for entry in documented) == sorted(fitted | absent)
    assert all(map(all, documented))


def test_a_shared_entry_takes_the_last_source_and_the_true_default():
    @fill_docstring("\na : int\n    First.\nb : str\n    Old.", "\nb : str, default=1\n    New.\n")
    def function(a, b="x"):
        """Do nothing.

        {a, b}
        """

    assert function.__doc__.endswith('a : int\n    First.\nb : str, default="x"\n    New.')


def test_a_subclass_keeps_its_own_docstring():
    class Mine(mklearn.MKLClassifier):
        """{kernels}"""

    assert Mine.__doc__ == "{kernels}"


@pytest.mark.slow
def test_the_package_imports_without_docstrings():
    """Only the package's own are stripped, so that its dependencies need no new byte code."""
    code = """
import importlib.machinery as machinery
usual = machinery.SourceFileLoader.get_code
def get_code(self, name):
    if name.partition(".")[0] != "mklearn":
        return usual(self, name)
    return compile(self.get_data(self.path), self.path, "exec", optimize=2)
machinery.SourceFileLoader.get_code = get_code
import mklearn
assert mklearn.MKLClassifierCV.__doc__ is None
"""
    subprocess.run([sys.executable, "-c", code], check=True)
