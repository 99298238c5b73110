"""The numpydoc entries that several estimators share, for `fill_docstring`.

An estimator for which one of these texts is not true writes that entry in its own docstring.
"""

PARAMETERS = """
kernels : list of kernels or callables, "precomputed" or None
    From `mklearn.kernels`, or functions `k(X, Y)`. With "precomputed", X is a stack of shape
    (n, n, D) in `fit` and (n_new, n, D) afterwards; see `mklearn.kernels.stack_kernels`. None is
    `mklearn.kernels.propose_kernels(X)`, which suits raw columns of any kind and in any units.
    An estimator that has `covariates` takes `[]` for the model of those alone.
C : float
    The cost of the loss. Larger values fit the training rows more closely.
covariates : columns or None
    Columns that get linear terms without a penalty, such as age and batch, so that the kernels
    explain only what those leave. A number gets a slope, and a category a level for each value
    but the first in sorted order. The default kernels leave these columns out.
penalty : "l1", "l2", "uniform" or a penalty
    "l1" keeps a few kernels, "l2" all, and "uniform" averages them. `mklearn.penalties` also
    has `Lp`, `ElasticNet`, `PriorBall`, and `VSKL` and `Composite` for groups of kernels.
normalize : "auto", "mean_diagonal", "unit_trace", "variance", "cosine" or None
    Divide each kernel by its mean diagonal entry, its trace, or its mean diagonal entry minus
    its mean entry, on the weighted training rows; or by sqrt(k(x, x) k(z, z)); or not at all.
    "auto" is "variance" if any kernel is `Standardized`, as the default ones are, or is linear
    or polynomial on columns far from centred. Otherwise it is "mean_diagonal".
multi_class : "ovr" or "crammer_singer"
    "ovr" adds the losses of each class against the rest. "crammer_singer" has one hinge loss for
    each row, on the lead of its own class over the strongest other.
class_weight : dict, "balanced" or None
    A factor on C for each class. "balanced" gives all classes the same total weight.
solver : str
    "auto" picks "newton" or "alternating" by the penalty, and is the fastest. The published
    algorithms are there to compare with: "mirror_descent", "projected_subgradient",
    "simplemkl", "silp", "level", "smo", and "qcqp", which needs the extra `conic` and takes at
    most 500 rows. One that cannot take the penalty or the loss is refused before the fit starts.
missing : "auto", "error" or "ignore"
    With "auto", missing values are taken by the default kernels, and by `Standardized` and
    `Masked` ones. With "error", only by those that you give as `Masked`. With "ignore", a row
    that lacks all of any kernel's columns is its zero vector, in `fit` and afterwards.
tol : float
    Stop at this relative duality gap. Stopping short of it gives a `ConvergenceWarning`.
max_iter : int or None
    The most outer iterations. None is the solver's own limit.
max_time : float or None
    Seconds after which the fit stops with the best model so far, building the kernels included.
    If there is none yet, it returns a constant. Either way it gives a `ConvergenceWarning`.
memory_limit : int or None
    Bytes for the kernels and the solver's matrices. Kernels that do not fit are computed as they
    are needed, which costs time only. None is three quarters of the available memory.
n_jobs : int or None
    Threads for fitting and predicting. None is 1, and -1 is one on each core. The model does
    not depend on it.
backend : "dask" or None
    "dask" builds and keeps the kernels on the workers of the current
    `dask.distributed.Client`. `memory_limit` then holds for each worker, and for this process.
warm_start : bool
    Start from the last fit's weights and coefficients, if it had as many kernels and outputs.
    The optimum is the same. It saves iterations after a small change in the arguments or rows.
verbose : int
    1 shows a bar of the progress towards `tol`. 2 also prints a line for each iteration, as 1
    does when the output is redirected.
random_state : int, RandomState or None
    Draws the rows on which a width such as `Gaussian("median")` is measured, when there are
    over 2,000.
"""

ATTRIBUTES = """
classes_ : ndarray of shape (n_classes,)
    The labels of the training rows that have weight.
kernel_weights_ : ndarray of shape (D,)
    The learned weights. Under `solver="auto"`, those of unused kernels are exactly 0.
kernel_scales_ : ndarray of shape (D,)
    The factor that normalises each kernel.
kernel_names_ : ndarray of shape (D,)
    Each kernel's name: the one that it was given, or else its formula and view.
kernel_views_ : ndarray of shape (D,)
    Each kernel's view: the source of data that it stands for.
view_importances_ : dict
    Each view's share of cov(f, y) on rows left out, less what chance could earn. The values sum
    to 1, or are all 0 if the model has learned nothing.
view_missing_rows_ : dict
    For each view, the number of training rows that lack the columns of any of its kernels.
kernel_ : callable
    The learned kernel, `k(X, Y)`. After a precomputed fit, it maps a stack to one matrix.
support_ : ndarray of shape (n_support,)
    The positions of the training rows that the model uses.
support_vectors_ : ndarray of shape (n_support, n_features)
    The rows `support_` of X: sparse if X was, 1-D for a list of objects, and a
    `mklearn.kernels.Table` for mixed columns. Columns that the model does not read may be NaN.
    After a precomputed fit it has no columns.
dual_coef_ : ndarray of shape (n_outputs, n_support)
    The support rows' signed coefficients. Two classes have one output, on which positive means
    `classes_[1]`; more have one each.
intercept_ : ndarray of shape (n_outputs,)
    The constant term of each output.
covariate_names_ : ndarray of shape (n_terms,)
    The covariates' terms, such as "age" and "sex=male". Empty without covariates.
covariate_errors_ : ndarray of the shape of `covariate_coef_`
    The coefficients' standard errors, unless there is a `class_weight`. They allow for the kernels'
    function, as if it were a random effect with the learned kernel times C as its covariance.
covariate_coef_ : ndarray of shape (n_terms,) or (n_outputs, n_terms)
    The coefficient of each of `covariate_names_`. A redundant term has 0, and is named in a
    warning.
objective_ : float
    The value, for this model, of the objective that the fit minimises.
duality_gap_ : float
    An upper bound on `(objective_ − optimum) / objective_`. NaN if a kernel is indefinite.
n_iter_ : int
    The number of outer iterations.
history_ : list of dict
    After each iteration: "objective", "gap", "active_kernels", "svm_solves" and "seconds".
n_features_in_ : int
    The number of columns of X in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their labels. Set when X is a dataframe with named columns.
"""

SHARED = PARAMETERS + ATTRIBUTES

# In place of entries above, for the estimators that take no stack of ready matrices.
WITHOUT_STACKS = """
kernel_ : callable
    The learned kernel, `k(X, Y)`.
support_vectors_ : ndarray of shape (n_support, n_features)
    The rows `support_` of X. Columns that the model does not read may be NaN.
"""

# In place of entries above, for the regressors on one target whose cost follows its spread.
REGRESSION = """
C : float or None
    The cost of the loss. Larger values fit the training rows more closely. None is the spread
    of y, a robust standard deviation; or 1 with the squared loss, whose C has no units.
loss : "epsilon_insensitive" or "squared"
    The loss of support vector regression, max(0, `|error|` − epsilon); or error² / 2, which is
    ridge regression with alpha = 1 / C.
epsilon : float or None
    Errors up to this size cost nothing. At least 0. None is a tenth of the spread of y. With the
    squared loss, only `bounds` reads it.
C_ : float
    The value of C that was used.
epsilon_ : float
    The value of epsilon that was used.
dual_coef_ : ndarray of shape (1, n_support)
    The support rows' signed coefficients.
intercept_ : ndarray of shape (1,)
    The constant term.
"""

# The arguments of `fit`.
TRAINING_ROWS = """
X : array, sparse matrix or dataframe of shape (n, n_features), or list of n objects
    The training rows. An estimator with `kernels="precomputed"` takes an array of shape
    (n, n, D), or a list of D matrices.
y : array of shape (n,)
    The class labels or real targets. Ridge regression also takes the shape (n, n_targets), and
    Cox's model takes records of an event and a time.
sample_weight : array of shape (n,)
    Weight 2 acts as a repeated row, and weight 0 as a row left out.
"""

# The arguments of the methods of a fitted estimator.
NEW_ROWS = """
X : array, sparse matrix or dataframe of shape (n_rows, n_features), or list of objects
    Rows in the form that `fit` was given. After a fit with `kernels="precomputed"`, their
    kernels with the n training rows, of shape (n_rows, n, D).
sample_weight : array of shape (n_rows,)
    Each row's weight in the score.
"""
