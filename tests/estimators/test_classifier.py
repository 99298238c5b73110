"""The estimator's contract: attributes, weights, labels, and scikit-learn's conventions."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from mklearn import MKLClassifier
from mklearn.kernels import FunctionKernel, Gaussian, Linear, per_feature
from mklearn.kernels.normalization import NORMALIZATIONS
from mklearn.penalties import L1, VSKL, Composite, Lp
from tests import truth
from tests.checks import WEIGHT_CHECKS
from tests.samples import classification, mixed_kernels

X, y = classification()
X_NEW = classification(25, seed=1)[0]


def excused_checks(estimator):
    reason = "asks for 1e-7, beyond the default tol; test_an_integer_weight_repeats_a_row covers it"
    if (
        estimator.get_params().get("kernels") == "precomputed"
        or "Ridge" in type(estimator).__name__
    ):
        return {}
    return dict.fromkeys(WEIGHT_CHECKS, reason)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Kernel .* is (not positive semidefinite|nearly constant)")
@pytest.mark.filterwarnings("ignore:The fit stopped with no certificate")
@parametrize_with_checks(
    [
        MKLClassifier(),
        MKLClassifier("precomputed"),
        MKLClassifier(loss="log_loss"),
        MKLClassifier([Linear(view=0), Gaussian(view=0), Gaussian(1)], penalty=VSKL(2)),
        MKLClassifier([Linear(), Gaussian("median")], penalty=Lp(2), normalize="cosine"),
    ],
    expected_failed_checks=excused_checks,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_attributes_rebuild_the_decision_function(n_classes):
    X, y = classification(n_classes=n_classes)
    kernels = [*mixed_kernels(), FunctionKernel(laplacian_kernel)]
    model = MKLClassifier(kernels, penalty="l2").fit(X, y)
    n_outputs = 1 if n_classes == 2 else 3
    assert model.dual_coef_.shape == (n_outputs, len(model.support_))
    assert model.intercept_.shape == (n_outputs,)

    def parts(rows):
        grams = np.array([truth.gram(kernel, rows, X[model.support_]) for kernel in kernels])
        factors = model.kernel_weights_ * model.kernel_scales_
        return factors[:, None, None] * grams @ model.dual_coef_.T

    expected = parts(X_NEW).sum(axis=0) + model.intercept_
    assert_allclose(model.decision_function(X_NEW), expected.squeeze(), atol=1e-10)
    assert len(model.view_importances_) == 4


def test_history_and_verbose(capsys):
    model = MKLClassifier(mixed_kernels(), verbose=1).fit(X, y)
    history = pd.DataFrame(model.history_)
    assert len(history) == model.n_iter_ == len(capsys.readouterr().out.splitlines())
    assert history["svm_solves"].is_monotonic_increasing
    assert history["seconds"].is_monotonic_increasing
    kept = np.count_nonzero(model.kernel_weights_)
    last = history.iloc[-1][["objective", "gap", "active_kernels"]]
    assert list(last) == [model.objective_, model.duality_gap_, kept]


@pytest.mark.parametrize("normalize", NORMALIZATIONS)
def test_an_svm_on_the_learned_kernel_is_the_model(normalize):
    kernels = [*mixed_kernels(), laplacian_kernel]
    model = MKLClassifier(kernels, C=5, penalty="l2", normalize=normalize, tol=1e-9).fit(X, y)
    svc = SVC(kernel=model.kernel_, C=5, tol=1e-9).fit(X, y)
    assert_allclose(svc.decision_function(X_NEW), model.decision_function(X_NEW), atol=1e-3)
    assert_allclose(model.kernel_.diag(X_NEW), model.kernel_(X_NEW).diagonal())
    again = MKLClassifier([model.kernel_], C=5, normalize=None).fit(X, y)
    assert again.objective_ == pytest.approx(model.objective_, rel=1e-4)


@given(st.integers(0, 999), st.sampled_from(NORMALIZATIONS), st.sampled_from([None, "balanced"]))
def test_an_integer_weight_repeats_a_row(seed, normalize, class_weight):
    counts = np.random.RandomState(seed).randint(0, 4, len(y))
    kernels = [*mixed_kernels(), Gaussian("scale"), Gaussian("median", columns=[0, 2])]
    model = MKLClassifier(
        kernels, penalty=Lp(1.5), normalize=normalize, class_weight=class_weight, tol=1e-10
    )
    weighted = clone(model).fit(X, y, sample_weight=counts)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert counts[weighted.support_].all()
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-9)
    assert_allclose(weighted.kernel_scales_, repeated.kernel_scales_)
    assert_allclose(weighted.kernel_weights_, repeated.kernel_weights_, atol=1e-4)
    assert weighted.view_importances_ == pytest.approx(repeated.view_importances_, abs=0.02)


@given(st.integers(0, 999))
def test_the_order_of_rows_and_kernels_does_not_matter(seed):
    rng = np.random.RandomState(seed)
    rows, order = rng.permutation(len(y)), rng.permutation(7)
    model = MKLClassifier(mixed_kernels(), tol=1e-9).fit(X, y)
    other = MKLClassifier([mixed_kernels()[j] for j in order], tol=1e-9).fit(X[rows], 1 - y[rows])
    assert_allclose(other.kernel_weights_, model.kernel_weights_[order], atol=1e-4)
    assert_allclose(other.decision_function(X_NEW), -model.decision_function(X_NEW), atol=1e-3)


def test_class_weights_multiply_the_cost():
    X, y = classification(n_classes=3)
    model = MKLClassifier(mixed_kernels(), C=2, class_weight={0: 5, 2: 0.1}, tol=1e-5).fit(X, y)
    grams, costs = truth.normalized_grams(mixed_kernels(), X), 2 * np.array([5, 1, 0.1])[y]
    objective = truth.rebuilt_objective(model, grams, y, L1(), costs)
    truth.assert_certified(model, objective, truth.conic_optimum(grams, y, L1(), costs))


def test_a_class_without_weight_is_absent():
    X, y = classification(n_classes=3)
    model = MKLClassifier(class_weight="balanced").fit(X, y, sample_weight=y != 1)
    dropped = MKLClassifier(class_weight="balanced").fit(X[y != 1], y[y != 1])
    assert_array_equal(model.classes_, [0, 2])
    assert_array_equal(model.support_, np.flatnonzero(y != 1)[dropped.support_])
    assert_allclose(model.decision_function(X_NEW), dropped.decision_function(X_NEW))


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 1], [False, True], [3.0, 7.0]])
@pytest.mark.parametrize("container", [np.asarray, list, pd.Categorical])
def test_any_labels(labels, container):
    expected = MKLClassifier().fit(X, y).predict(X_NEW)
    model = MKLClassifier().fit(X, container(np.array(labels)[y]))
    assert_array_equal(model.predict(X_NEW), np.array(labels)[expected])


def test_a_prediction_does_not_depend_on_its_batch(rng):
    model = MKLClassifier([*mixed_kernels(), Gaussian()], penalty="l2").fit(X, y)
    many = np.vstack([rng.randn(9000, 5), X_NEW])
    alone = [model.decision_function(row[None])[0] for row in X_NEW]
    assert_allclose(model.decision_function(many)[9000:], alone, atol=1e-12)


def test_a_refit_owes_nothing_to_the_first_fit():
    kernels = [Gaussian("scale"), Gaussian("median")]
    earlier = MKLClassifier(kernels).fit(X, y)
    scores = earlier.decision_function(X_NEW)
    model = MKLClassifier(kernels).fit(*classification(30, 3)).fit(7 * X[:, :3], y)
    assert model.objective_ == clone(model).fit(7 * X[:, :3], y).objective_
    assert kernels == [Gaussian("scale"), Gaussian("median")]
    assert_array_equal(earlier.decision_function(X_NEW), scores)


@pytest.mark.parametrize("penalty", [Lp(2), VSKL(2), Composite()], ids=repr)
def test_a_saved_model_names_public_modules_only(penalty):
    model = MKLClassifier([*mixed_kernels(), laplacian_kernel], penalty=penalty).fit(X, y)
    saved = pickle.dumps(model, protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(saved) if op.name == "GLOBAL"}
    ours = {module for module in modules if module.startswith("mkl")}
    assert ours == {"mklearn", "mklearn.kernels", "mklearn.penalties"}
    assert_array_equal(pickle.loads(saved).decision_function(X), model.decision_function(X))


def test_a_grid_search_over_a_pipeline():
    model = MKLClassifier(per_feature([Gaussian(), Linear()], 13), penalty=Lp())
    grid = {"mklclassifier__C": [0.1, 10], "mklclassifier__penalty__p": [1, 2]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, error_score="raise")
    assert search.fit(*load_wine(return_X_y=True)).best_score_ > 0.95
