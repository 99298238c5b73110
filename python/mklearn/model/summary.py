"""A fitted model on one page, as text and as HTML. `mklearn.model.describing` fills it in."""

import math
from dataclasses import dataclass, field
from typing import Any

from mklearn.common.text import (
    Cells,
    escape,
    html_block,
    html_table,
    printable,
    shortened,
    text_table,
)

Records = list[dict[str, Any]]
Table = tuple[Cells, list[Cells]]


@dataclass(frozen=True, repr=False)
class Summary:
    """A fitted model's score, columns, views, kernels and convergence, as ``summary`` gives them.

    Print it, or let a notebook show it. A long table is cut to 30 rows when it is shown, but the
    lists ``views`` and ``kernels`` are complete, and go into ``pandas.DataFrame`` or
    ``polars.DataFrame`` as they are.

    Attributes
    ----------
    estimator : str
        The name of the estimator's class.
    views : list of dict
        One for each view, by decreasing size of importance and then of weight. The keys are:

        - ``"view"``: the view's name.
        - ``"importance"``: its entry in ``view_importances_``, or None if it has none.
        - ``"weight"``: the sum of its kernels' weights.
        - ``"kept"``: how many of its kernels have a weight other than 0.
        - ``"kernels"``: how many kernels it has.
        - ``"missing_rows"``: how many training rows lack it.
        - ``"share"``, for the Bayesian estimators only: the sum of its kernels' shares.
    kernels : list of dict
        One for each kernel whose weight is not 0, by decreasing size of weight. The keys are:

        - ``"name"``, ``"view"`` and ``"weight"``: the kernel's name, view and weight.
        - ``"error"``, for the Bayesian estimators only: the standard error of the weight.
        - ``"share"``, for the Bayesian estimators only: the kernel's share of the variance that
          the covariates leave.
        - ``"variance"`` and ``"variance_error"``, for their given kernels only: the factor on the
          kernel as it was given, before normalisation, and its standard error. For a ``Delta``
          that is the variance of the random effect, as lme4 reports it.
        - ``"share_error"``, likewise: the standard error of the share.
    n_kernels : int
        The number of candidate kernels, with or without weight.
    duality_gap : float or None
        The relative duality gap at the end of the fit. It is None if the estimator has no gap,
        and NaN if this fit has no certificate, as with an indefinite kernel.
    notes : list of str
        All its sentences: the ``findings``, and then those on convergence and the objective.
    noun : str
        What the entries of ``kernels`` are: ``"kernel"``, or ``"learner"`` for the weak learners
        of :class:`~mklearn.LPBoostClassifier`.
    noise_share : float or None
        For the Bayesian estimators, the noise's share of the variance that the covariates leave.
        It is None for the others.
    covariates : list of dict
        One for each fixed effect that has a standard error. The keys are:

        - ``"name"``, ``"coef"`` and ``"error"``: the term, its coefficient and that one's error.
          With several outputs, the name ends with the class or the target.
        - ``"ratio"``, ``"low"`` and ``"high"``, for Cox's model and the log-loss of two classes:
          the hazard ratio or odds ratio, and the ends of its 95% Wald interval.
        - ``"p_value"``, likewise: that of Wald's test, for the hypothesis that the ratio is 1.
    covariances : list of dict
        For ``correlated_targets``, one for each kernel and for the noise, and each pair of targets.
        The keys are:

        - ``"name"`` and ``"targets"``: the kernel's name or ``"noise"``, and the pair.
        - ``"covariance"`` and ``"error"``: the entry of its matrix, for the kernel as it was given,
          and the standard error.
        - ``"ratio"`` and ``"ratio_error"``: the correlation, or for a target with itself the share
          of its variance; and the standard error.
    ratio : str
        What the key ``"ratio"`` of ``covariates`` holds: ``"hazard ratio"`` or ``"odds ratio"``.
    score : str or None
        The score on rows left out, in words. Only the Bayesian estimators and the tuners have one.
        The number is their ``loo_score_`` or ``best_score_``.
    columns : list of dict
        For a Bayesian model, and for any other that was given no views, one for each column of X
        that it uses, by decreasing share. The keys are:

        - ``"column"``: its label, or a name such as ``"x3"``.
        - ``"share"``: its share of how much the function varies when a column is shuffled.
        - ``"importance"``, if each column is a view: its entry in ``view_importances_``, which is
          measured on rows left out.
    findings : list of str
        Sentences on what the model found in the data, and how to read the tables.
    shows_views : bool
        Whether the table of views is printed. It is not if ``columns`` says the same better.

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn import MKLRidge
    >>> from mklearn.kernels import Linear, per_feature
    >>> X = np.random.RandomState(0).randn(50, 3)
    >>> summary = MKLRidge(per_feature(Linear(), 3)).fit(X, X[:, 1]).summary()
    >>> summary.n_kernels, summary.views[0]["view"]
    (3, 'x1')
    """

    estimator: str
    views: Records
    kernels: Records
    n_kernels: int
    duality_gap: float | None
    notes: list[str]
    noun: str = "kernel"
    noise_share: float | None = None
    covariates: Records = field(default_factory=list)
    covariances: Records = field(default_factory=list)
    ratio: str = "odds ratio"
    score: str | None = None
    columns: Records = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    shows_views: bool = True

    def __repr__(self) -> str:
        opening = [self._headline(), *map(printable, self.findings)]
        tables = (text_table(*table) for table in self._tables())
        blocks = (opening, *tables, list(map(printable, self._closing())))
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def _repr_html_(self) -> str:
        opening, closing = (
            "".join(f"<p>{escape(note)}</p>" for note in notes)
            for notes in (self.findings, self._closing())
        )
        tables = "".join(html_table(*table) for table in self._tables())
        return html_block(self._headline(), opening + tables + closing)

    def _headline(self) -> str:
        return (
            f"{self.estimator}: {self.score}." if self.score else f"{self.estimator} {self._kept}"
        )

    def _closing(self) -> list[str]:
        others = [note for note in self.notes if note not in self.findings]
        return [f"It {self._kept}", *others] if self.score else others

    @property
    def _kept(self) -> str:
        if not self.n_kernels and self.noun == "kernel":
            return "has no kernels."
        used = sum(view["kept"] > 0 for view in self.views)
        where = f", on {used} of {len(self.views)} views" if self.shows_views else ""
        return f"kept {len(self.kernels)} of {self.n_kernels} {self.noun}s{where}."

    def _tables(self) -> list[Table]:
        """Each column of a table is a heading and a template, which the records may not fit."""
        columns = {
            "column": "{column}",
            "importance": "{importance:.3f}",
            "share of variation": "{share:.3f}",
        }
        views = {
            "view": "{view}",
            "importance": "{importance:.3f}",
            "weight": "{weight:.3g}",
            f"{self.noun}s kept": "{kept} of {kernels}",
            "share of variance": "{share:.3f}",
        }
        if any(view["missing_rows"] for view in self.views):
            views["rows missing"] = "{missing_rows}"
        kernels = {self.noun: "{name}", "view": "{view}"}
        if any("variance" in kernel for kernel in self.kernels):
            kernels |= {"variance": "{variance:.4g}", "standard error": "{variance_error:.3g}"}
        else:
            kernels |= {"weight": "{weight:.3g}", "standard error": "{error:.2g}"}
        kernels |= {"share of variance": "{share:.3f}", "its standard error": "{share_error:.3f}"}
        covariances = {
            "kernel": "{name}",
            "targets": "{pair}",
            "covariance": "{covariance:.4g}",
            "standard error": "{error:.3g}",
            "share or correlation": "{ratio:.3f}",
            "its standard error": "{ratio_error:.3f}",
        }
        covariates = {
            "covariate": "{name}",
            "coefficient": "{coef:.4g}",
            "standard error": "{error:.3g}",
            self.ratio: "{ratio:.3g}",
            "95% interval": "{low:.3g} to {high:.3g}",
            "p": "{p_value:.2g}",
        }
        pairs = [
            row | {"pair": " with ".join(dict.fromkeys(map(str, row["targets"])))}
            for row in self.covariances
        ]
        parts = [
            (self.columns, columns),
            (self.views if self.shows_views else [], views),
            (self.covariates, covariates),
            (pairs, covariances) if pairs else (self.kernels, kernels),
        ]
        return [_table(records, templates) for records, templates in parts if records]


def _table(records: Records, templates: dict[str, str]) -> Table:
    """Return the columns for which any record has a value."""
    cells = {key: [_cell(form, row) for row in records] for key, form in templates.items()}
    columns = {key: own for key, own in cells.items() if any(cell is not None for cell in own)}
    rows = zip(*columns.values(), strict=True)
    return list(columns), shortened([["-" if own is None else own for own in row] for row in rows])


def _cell(template: str, record: dict[str, Any]) -> str | None:
    """Fill in a template; or return None if one of its values is absent, None or not finite."""
    known = {
        key: value
        for key, value in record.items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }
    try:
        text = template.format(**known)
    except KeyError:
        return None
    return "0.000" if text == "-0.000" else text
