from mklearn import MKLClassifier
from mklearn.penalties import L1
from tests import truth

# The only two of scikit-learn's checks that may be excused.
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]


def check(X, y, kernels, penalty=None, C=1.0, normalize="mean_diagonal", tol=1e-5, **options):
    penalty = penalty or L1()
    model = MKLClassifier(kernels, C=C, penalty=penalty, normalize=normalize, tol=tol, **options)
    return check_model(model, X, y)


def check_model(model, X, y, optimum=None):
    """Fit, hold the model and its gap against the conic solver's optimum, and return it."""
    grams = truth.normalized_grams(model.kernels, X, model.normalize)
    objective = truth.rebuilt_objective(model.fit(X, y), grams, y, model.penalty)
    optimum = optimum or truth.conic_optimum(grams, y, model.penalty, None, model)
    truth.assert_certified(model, objective, optimum)
    return model
