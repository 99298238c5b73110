"""One generalisation bound, and the report that holds all of a model's, as text and as HTML."""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from mklearn.common.text import Cells, escape, html_block, html_table, text_table

ENOUGH_HOLDOUT_ROWS = 30
FITTED_ON_ALL = (
    "The model was fitted on all the labelled rows, so only its clone has hold-out rows."
)

WIDTH = 100
SHOWN_CLASSES = 4
HEADINGS = ("bound", "value", "status", "margin", "note", "terms")


@dataclass(frozen=True)
class Bound:
    """An entry of a `BoundReport`.

    Attributes
    ----------
    name : str
        Also that of the function in `mklearn.bounds` that computes it.
    value : float
        The bound on the error rate. It is not clipped, and is NaN if it cannot be computed.
    valid : bool
        Whether its assumptions hold. A valid bound can still be `vacuous`.
    reason : str
        What was assumed and repaired; or which assumption failed, and how to meet it.
    delta : float
        The chance that it fails.
    margin : float, dict or None
        The margin that it chose: γ, or t for "pac_bayes".
    terms : dict
        The keyword arguments with which its function returns `value`. With more than two classes, a
        bound from the training rows is a sum: then `terms` and `margin` map each class to its own.
    mistake : str
        What counts as an error, in the words of `guarantee`.
    """

    name: str
    value: float
    valid: bool
    reason: str
    delta: float
    margin: Any
    terms: dict[Any, Any]
    mistake: str = "misclassifies"

    @classmethod
    def failed(cls, name: str, delta: float, reason: str) -> "Bound":
        """Return the entry for a bound that cannot be computed."""
        return cls(name, math.nan, False, reason, delta, None, {})

    @property
    def vacuous(self) -> bool:
        """Whether the value is 1 or more, and so says nothing."""
        return self.value >= 1

    @property
    def guarantee(self) -> str:
        """What it promises, in a sentence."""
        if not self.valid:
            return "It guarantees nothing."
        if self.vacuous:
            return "It holds, but is vacuous: no error rate can exceed 100%."
        decimals = 1 if self.value >= 0.01 else 3
        # Round up, so that the sentence stays true.
        percent = math.ceil(self.value * 10 ** (decimals + 2)) / 10**decimals
        return (
            f"With {100 * (1 - self.delta):.12g}% confidence, the model {self.mistake} at most "
            f"{percent:.{decimals}f}% of new rows from the same source."
        )

    def __str__(self) -> str:
        return f"{self.name} = {self.value:.4g}. {self.guarantee} {self.reason}"


class BoundReport(Mapping[str, Bound]):
    """What `model.bounds` returns: a read-only mapping from names to `Bound` objects.

    Each entry is computed when it is first read, and printing reads them all. Each holds with
    probability 1 − delta by itself; the smallest of several, picked afterwards, need not.

    Attributes
    ----------
    delta : float
        The chance that an entry fails.
    best : Bound or None
        The entry to quote. In a certificate's report it is that certificate's. Otherwise it is the
        first valid one of: "holdout" on at least 30 rows, "pac_bayes", and "holdout" on fewer. That
        rule looks at no value, so it holds at delta.
    """

    _chosen: str | None = None  # an entry that was chosen before any was computed

    def __init__(self, holdout: Bound, others: Mapping[str, Callable[[], Bound]]) -> None:
        self._computed = {"holdout": holdout}
        self._others = others

    @property
    def delta(self) -> float:
        return self["holdout"].delta

    @property
    def best(self) -> Bound | None:
        if self._chosen:
            return self[self._chosen]
        holdout = self["holdout"]
        if holdout.valid and holdout.terms["n"] >= ENOUGH_HOLDOUT_ROWS:
            return holdout
        if "pac_bayes" in self and self["pac_bayes"].valid:
            return self["pac_bayes"]
        return holdout if holdout.valid else None

    def _led_by(self, entry: Bound) -> "BoundReport":
        """Return the report with a certificate's entry added, as the one to quote."""
        if entry.name == "holdout":
            report = BoundReport(entry, self._others)
        else:
            added: dict[str, Callable[[], Bound]] = {entry.name: partial(copy, entry)}
            no_holdout = Bound.failed("holdout", entry.delta, FITTED_ON_ALL)
            report = BoundReport(no_holdout, {**added, **self._others})
        report._chosen = entry.name
        return report

    def __getitem__(self, name: str) -> Bound:
        if name not in self._computed:
            self._computed[name] = self._others[name]()
        return self._computed[name]

    def __contains__(self, name: object) -> bool:
        return name == "holdout" or name in self._others

    def __iter__(self) -> Iterator[str]:
        return iter(["holdout", *self._others])

    def __len__(self) -> int:
        return 1 + len(self._others)

    def __repr__(self) -> str:
        rows, notes = self._table()
        lines = [textwrap.fill(_headline(self), WIDTH), ""]
        lines += text_table(HEADINGS[:5], [row[:5] for row in rows])
        lines += ["", "Notes"]
        lines += [_hang(f"[{number}] {note}") for number, note in enumerate(notes, start=1)]
        terms = [_hang(f"{row[0]}: {row[5]}") for row in rows if row[5]]
        return "\n".join([*lines, "", "Terms", *terms] if terms else lines)

    def _repr_html_(self) -> str:
        rows, notes = self._table()
        listed = "".join(f"<li>{escape(note)}</li>" for note in notes)
        return html_block(_headline(self), f"{html_table(HEADINGS, rows)}<ol>{listed}</ol>")

    def _table(self) -> tuple[list[Cells], list[str]]:
        notes = list(dict.fromkeys(entry.reason for entry in self.values()))
        rows: list[Cells] = []
        for name, entry in self.items():
            status = "valid" if entry.valid else "not valid"
            status += ", vacuous" * entry.vacuous + ", best" * (entry is self.best)
            value = "-" if math.isnan(entry.value) else f"{entry.value:.3f}"
            note = f"[{notes.index(entry.reason) + 1}]"
            rows.append((name, value, status, _margin(entry.margin), note, _terms(entry.terms)))
        return rows, notes


def _headline(report: BoundReport) -> str:
    if (best := report.best) is None:
        return "Nothing is guaranteed: no bound that could be quoted is valid. The notes say why."
    text = f"The bound to quote is {best.name}. {best.guarantee}"
    if len(report) > 1:
        text += " The others are for comparison: picking the smallest would void the confidence."
    return text


def _margin(margin: Any) -> str:
    if margin is None:
        return "-"
    values = margin.values() if isinstance(margin, Mapping) else [margin]
    return " to ".join(dict.fromkeys(f"{extreme(values):.3g}" for extreme in (min, max)))


def _terms(terms: Mapping[Any, Any]) -> str:
    if not any(isinstance(value, Mapping) for value in terms.values()):
        return ", ".join(f"{key}={_number(value)}" for key, value in terms.items())
    parts = [f"class {label}: {_terms(own)}" for label, own in terms.items()]
    if len(parts) > SHOWN_CLASSES:
        parts[SHOWN_CLASSES - 1 :] = [f"and {len(parts) - SHOWN_CLASSES + 1} more classes"]
    return "; ".join(parts)


def _number(value: Any) -> str:
    if np.ndim(value):
        return f"<{len(value)} traces, up to {max(value):.4g}>"
    if isinstance(value, int) and value > 10**15:  # It can exceed every float.
        return f"{Decimal(value):.3e}"
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def _hang(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="    ")
