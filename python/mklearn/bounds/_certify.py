"""A bound on any classifier, from a clone that has not seen some rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.validation import has_fit_parameter

from mklearn.bounds._report import Bound, BoundReport
from mklearn.bounds._tails import check_delta, disagreement, holdout
from mklearn.common.arrays import Indices
from mklearn.common.messages import name_some
from mklearn.common.text import escape, html_block
from mklearn.inputs.duplicates import (
    count_leaked,
    first_of_each,
    join_shared_columns,
    number_alike,
    number_distinct,
    number_linked,
    number_subjects,
)
from mklearn.inputs.row_labels import as_texts, require_same_rows, row_labels_of
from mklearn.inputs.source import as_frame, count_rows, take_rows
from mklearn.inputs.targets import read_present, require_length

N_PARTS = 4  # One part in so many is held out.

Subjects = NDArray[np.str_] | None  # each row's group label, as text; None if each row is a subject


@dataclass(frozen=True, repr=False, eq=False)
class ErrorCertificate:
    """A fitted classifier, and a bound on its error rate on new rows. `certify` returns one.

    Printing it gives the `guarantee`.

    Attributes
    ----------
    model : fitted classifier
        The model that the bound is about. Refitting it voids the bound.
    bound : Bound
        The bound with its counts: "disagreement", or without unlabelled rows "holdout".
    training_rows : ndarray of int
        The positions in X of the rows that `model` was fitted on.
    n_rows, n_subjects : int
        The labelled rows, and the independent subjects that they come from.
    value : float
        The bound on the error rate.
    guarantee : str
        What the bound promises, what was counted, and what it assumes, in words to quote.
    report : BoundReport
        The bound as a report, which prints as a table and which `plot.bounds` draws.
    """

    model: Any
    bound: Bound
    training_rows: Indices
    n_rows: int
    n_subjects: int

    @property
    def value(self) -> float:
        return self.bound.value

    @property
    def guarantee(self) -> str:
        return f"{self.bound.guarantee} {self.bound.reason}"

    @property
    def report(self) -> BoundReport:
        return BoundReport(self.bound, {})._led_by(self.bound)

    def bounds(self, X: Any, y: Any, *, inputs: str | None = None) -> BoundReport:
        """Return the `report`, with the model's own bounds from the training rows beside it.

        Only mklearn's classifiers have those, by themselves or as the last step of a pipeline.
        They need independent rows, so they are left out if a subject has several.

        Parameters
        ----------
        X, y : arrays
            The labelled rows that were given to `certify`.
        inputs : "fixed", "rescaled", "learned" or None, default=None
            What a pipeline's earlier steps do to X: nothing that is fitted; a shift and a positive
            scale for each column; or anything else. Without such steps, None means "fixed".

        Returns
        -------
        BoundReport
        """
        X, y = indexable(X, y)
        if len(y) != self.n_rows:
            raise ValueError(f"Give the {self.n_rows} rows that certify was given; got {len(y)}.")
        model, rows = self.model, self.training_rows
        last = model[-1] if isinstance(model, Pipeline) else model
        if not hasattr(last, "bounds") or self.n_subjects < self.n_rows:
            return self.report
        X = _rows_for(model, X, rows, rows)
        if last is not model and len(model) > 1:
            X = model[:-1].transform(X)
        else:
            inputs = inputs or "fixed"
        report = last.bounds(X, take_rows(y, rows), self.bound.delta, inputs=inputs)
        return report._led_by(self.bound)

    def __repr__(self) -> str:
        return self.guarantee

    def _repr_html_(self) -> str:
        return html_block(self.bound.guarantee, f"<p>{escape(self.bound.reason)}</p>")


def _rows_for(estimator: Any, X: Any, rows: Indices, training: Indices) -> Any:
    """Return a copy of some rows, for an estimator that is fitted on the rows `training`.

    A kernel matrix loses the columns of the other rows. The copy keeps X safe from steps that work
    in place.
    """
    if not get_tags(estimator).input_tags.pairwise:
        return take_rows(X, rows)
    if isinstance(X, np.ndarray):
        return X[np.ix_(rows, training)]
    return take_rows(X, rows).iloc[:, training] if hasattr(X, "iloc") else X[rows][:, training]


def certify(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    X_unlabelled: Any = None,
    groups: Any = None,
    groups_unlabelled: Any = None,
    delta: float = 0.05,
    params: Mapping[str, Any] | None = None,
    random_state: Any = None,
) -> ErrorCertificate:
    """Fit a classifier, and bound its error rate on new rows.

    One clone of `estimator` is fitted on all the rows, and is the model. Another is fitted on a
    random three quarters. The model's error is at most that clone's, which the last quarter
    measures, plus the chance that the two disagree, which `X_unlabelled` measures. Without
    unlabelled rows, the model is the clone on three quarters, with its hold-out bound.

    The rows must be independent draws from the source of the new ones, and nothing outside
    `estimator` may have been chosen by looking at them. Put scaling, feature selection, resampling
    and tuning inside it, and call this once: the best of several bounds does not hold at `delta`.

    Parameters
    ----------
    estimator : classifier
        Any scikit-learn classifier, pipeline or search. It is cloned, and stays as it is.
    X : array, dataframe, sparse matrix or list
        The labelled rows, in any form that `estimator` takes. Give several precomputed kernels as
        one stack, from `stack_kernels`.
    y : array of shape (n_rows,) or (n_rows, n_labels)
        With several labels for each row, a row counts as an error if any of them is wrong.
    X_unlabelled : array, dataframe, sparse matrix or list, default=None
        Other rows from the same source, with the columns of X. A few hundred are worth having.
    groups : array of shape (n_rows,), default=None
        Each row's subject, if subjects have several rows. Whole subjects are then held out, one
        random row of each is scored, and the bound is for a random row of a new subject.
        mklearn's tuners get them too. Copies of a row, even rounded ones, are always one subject.
    groups_unlabelled : array of shape (n_unlabelled,), default=None
        The subjects of `X_unlabelled`, none of whom may be in `groups`. Required if both of those
        are given.
    delta : float, default=0.05
        The bound fails with at most this probability.
    params : dict, default=None
        Further arguments of the estimator's `fit`, such as `sample_weight`, or the `groups` of
        `GridSearchCV`. Those with an entry for each row are split with the rows. The error is
        unweighted.
    random_state : int, RandomState or None, default=None
        Seeds the choice of the held-out rows. With None, each call draws them afresh.

    Returns
    -------
    ErrorCertificate
        Its `model` is the fitted classifier, `value` the bound on that model's error rate, and
        `guarantee` the sentence to quote.

    Raises
    ------
    ValueError
        Before anything is fitted, if the two sets share subjects, or more rows than chance
        explains; or if a part of `estimator` is frozen.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from mklearn import MKLClassifier
    >>> X, y = make_classification(2000, 5, class_sep=2, random_state=0)
    >>> X, y, others, truth = X[:800], y[:800], X[800:], y[800:]
    >>> found = certify(MKLClassifier(), X, y, X_unlabelled=others, random_state=0)
    >>> bool(1 - found.model.score(others, truth) < found.value < 0.1)
    True
    """
    check_delta(delta)
    _require_refittable_classifier(estimator)
    delta, params, random = float(delta), dict(params or {}), check_random_state(random_state)
    if groups is not None and has_fit_parameter(estimator, "groups"):
        params.setdefault("groups", groups)
    X, subjects = _read_sample("X", X, "groups", groups)
    labels = _read_labels(X, y, params, get_tags(estimator).input_tags.pairwise)
    X_unlabelled, subjects = _read_unlabelled(X_unlabelled, groups_unlabelled, subjects)
    codes, unlabelled = _number_subjects(X, X_unlabelled, subjects)
    training, held_out = _split(codes, labels, "rows" if groups is None else "groups", random)

    def fit(rows: Indices) -> Any:
        arguments = {
            name: take_rows(value, rows) if count_rows(value) == len(labels) else value
            for name, value in params.items()
        }
        fitted = clone(estimator)
        fitted.fit(_rows_for(estimator, X, rows, rows), take_rows(y, rows), **arguments)
        return fitted

    def predict(fitted: Any, X: Any, rows: Indices, fitted_on: Indices) -> Any:
        predictions = fitted.predict(_rows_for(estimator, X, rows, fitted_on))
        return np.asarray(predictions).reshape(len(rows), -1)

    model = fit(training)
    errors = (predict(model, X, held_out, training) != labels[held_out]).any(axis=1)
    terms = {"k": int(errors.sum()), "n": len(held_out), "delta": delta}
    if len(scored := _one_row_each(unlabelled, random)):
        by_clone = predict(model, X_unlabelled, scored, training)
        training = np.arange(len(labels))
        model = fit(training)
        differences = (predict(model, X_unlabelled, scored, training) != by_clone).any(axis=1)
        terms |= {"d": int(differences.sum()), "u": len(scored)}
    return _certificate(model, training, terms, codes)


def _require_refittable_classifier(estimator: Any) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise ValueError(
            f"estimator must be a classifier object, such as MKLClassifier(); got {estimator!r}."
        )
    if not is_classifier(estimator):
        raise ValueError(
            f"certify bounds a classifier's error rate, and {type(estimator).__name__} is no "
            "classifier. For intervals around a regressor, use a conformal wrapper such as MAPIE's."
        )
    if _has_frozen_part(estimator):
        raise ValueError(
            "A FrozenEstimator is never refitted, so it may have seen the held-out rows. Pass it "
            "unfrozen. If it is a step that was fitted on other rows, apply it to X beforehand."
        )


def _has_frozen_part(value: Any) -> bool:
    """Search an estimator's arguments, with the lists and dicts of a search's grid."""
    if isinstance(value, FrozenEstimator):
        return True
    if isinstance(value, BaseEstimator):
        value = value.get_params(deep=False)
    if isinstance(value, Mapping):
        value = list(value.values())
    return isinstance(value, list | tuple) and any(map(_has_frozen_part, value))


def _read_sample(name: str, X: Any, groups_name: str, groups: Any) -> tuple[Any, Subjects]:
    """Return X in a form whose rows can be taken, and their subjects."""
    as_frame(X)  # It refuses lazy frames and repeated labels.
    if not (n_rows := count_rows(X)):
        raise ValueError(
            f"{name} must be an array, a dataframe, a sparse matrix or a list, with at least one "
            f"row; got a {type(X).__name__} that is not."
        )
    (X,) = indexable(X)
    index = row_labels_of(X)
    if groups is None:
        # Unnamed integers repeat merely because tables were concatenated.
        if index is not None and not index.is_unique and (index.name or index.dtype.kind != "i"):
            raise ValueError(
                f"The index of {name} has repeated labels, as if subjects had several rows. If so, "
                f"pass {groups_name}={name}.index. If not, pass {name}.reset_index(drop=True)."
            )
        return X, None
    require_same_rows(index, name, **{groups_name: groups})
    values = read_present(groups, groups_name)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{groups_name} must hold one label for each of the {n_rows} rows of {name}, such as a "
            f"column's values; got shape {values.shape}."
        )
    values = values.ravel().astype("M8[us]") if values.dtype.kind == "M" else values.ravel()
    return X, np.asarray(as_texts(values.tolist()))


def _read_labels(X: Any, y: Any, params: dict[str, Any], is_pairwise: bool) -> Any:
    """Return y with a row of labels for each row of X."""
    n_rows = count_rows(X)
    if is_pairwise and getattr(X, "shape", ())[:2] != (n_rows, n_rows):
        raise ValueError(
            "With precomputed kernels, X must be an array of shape (n_rows, n_rows), or "
            "(n_rows, n_rows, D) as from stack_kernels."
        )
    if y is None:
        raise ValueError("y is None. certify needs a class label for each row of X.")
    require_same_rows(row_labels_of(X), **{**params, "y": y})
    labels = read_present(y, "y")
    require_length(labels, n_rows, "y", "labels")
    return labels.reshape(n_rows, -1)


def _read_unlabelled(X: Any, groups: Any, labelled: Subjects) -> tuple[Any, Subjects]:
    """Return any unlabelled rows, and the `labelled` rows' subjects followed by theirs."""
    if (groups is not None) != (X is not None and labelled is not None):
        raise ValueError(
            "Give groups_unlabelled if, and only if, you give both groups and X_unlabelled: the "
            "bound counts each subject once, in either set. Where a row is a subject by itself, "
            "give it a label of its own."
        )
    if X is None:
        return None, labelled
    X, subjects = _read_sample("X_unlabelled", X, "groups_unlabelled", groups)
    if labelled is None or subjects is None:
        return X, None
    if len(both := np.intersect1d(labelled, subjects)):
        raise ValueError(
            f"groups and groups_unlabelled overlap: {name_some(both.tolist())} is in both. Drop "
            "the labelled subjects' rows from X_unlabelled."
        )
    return X, np.concatenate([labelled, subjects])


def _number_subjects(X: Any, X_unlabelled: Any, subjects: Subjects) -> tuple[Indices, Indices]:
    """Number the subjects of the labelled rows and of the others. Copies of a row are one subject.

    An unlabelled row of a labelled subject gets -1, and is left out.
    """
    rows = join_shared_columns([X] if X_unlabelled is None else [X, X_unlabelled])
    n_seen = count_rows(X)
    if X_unlabelled is not None and (count := count_leaked(number_alike(rows), n_seen)):
        raise ValueError(
            f"X_unlabelled overlaps X: {count} of its rows are copies of labelled rows. The model "
            "has seen those, so drop them from X_unlabelled."
        )
    codes = number_subjects(rows)
    if subjects is not None:
        links = [first_of_each(own)[own] for own in (codes, number_distinct(subjects.tolist()))]
        codes = number_linked(len(rows), np.tile(np.arange(len(rows)), 2), np.concatenate(links))
    seen, new = np.split(codes, [n_seen])
    return seen, np.where(new > seen.max(), new, -1)


def _split(
    codes: Indices, labels: Any, unit: str, random: np.random.RandomState
) -> tuple[Indices, Indices]:
    """Return the clone's training rows, and one row of each held-out subject.

    Stratifying would make the held-out rows depend on the others, and void the binomial law.
    """
    candidates = random.permutation(_one_row_each(codes, random))
    if len(candidates) < N_PARTS:
        raise ValueError(
            f"certify holds out a quarter of the {unit}, and so needs {N_PARTS} or more; got "
            f"{len(candidates)}."
        )
    held_out = np.sort(candidates[: len(candidates) // N_PARTS])
    training = np.flatnonzero(~np.isin(codes, codes[held_out]))
    if (labels[training] == labels[training[0]]).all():
        raise ValueError(
            "The rows that are not held out have one class only. Label more rows of the others."
        )
    return training, held_out


def _one_row_each(codes: Indices, random: np.random.RandomState) -> Indices:
    """Return a random row of each subject. Those rows are independent, where all need not be."""
    order = random.permutation(np.flatnonzero(codes >= 0))
    return np.sort(order[first_of_each(codes[order])])


def _certificate(
    model: Any, rows: Indices, terms: dict[str, Any], codes: Indices
) -> ErrorCertificate:
    formula: Callable[..., float] = disagreement if "d" in terms else holdout
    n_subjects = int(codes.max()) + 1
    unit = "rows" if n_subjects == len(codes) else "subjects"
    evidence = f"misclassified {terms['k']:,} of {terms['n']:,} held-out {unit}"
    if formula is holdout:
        evidence = f"It was fitted on {len(rows):,} of the {len(codes):,} rows, and {evidence}"
    else:
        evidence = (
            f"It was fitted on all {len(rows):,} labelled rows. A clone fitted on three quarters "
            f"of the {unit} {evidence}, and disagreed with it on {terms['d']:,} of {terms['u']:,} "
            f"unlabelled {unit}"
        )
    if unit == "subjects":
        evidence += (
            ", at one random row of each. Copies of a row are one subject, and every new subject "
            "has the same weight in the error"
        )
    reason = (
        f"{evidence}. This assumes that the {unit} are independent draws from one source, and "
        "that nothing outside the estimator was chosen by looking at them."
    )
    bound = Bound(formula.__name__, formula(**terms), True, reason, terms["delta"], None, terms)
    return ErrorCertificate(model, bound, rows, len(codes), n_subjects)
