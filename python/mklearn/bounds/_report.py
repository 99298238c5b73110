"""One bound, and the report that holds them all."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mklearn.bounds._render import as_html, as_text, percent

ENOUGH_HOLDOUT_ROWS = 30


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
        return (
            f"With {100 * (1 - self.delta):.12g}% confidence, the model {self.mistake} at most "
            f"{percent(self.value)} of new rows from the same source."
        )

    def __str__(self) -> str:
        return f"{self.name} = {self.value:.4g}. {self.guarantee} {self.reason}"


class BoundReport(Mapping[str, Bound]):
    """What `model.bounds` returns: a read-only mapping from names to `Bound`s.

    Each entry is computed when it is first read, and printing reads them all. Each holds with
    probability 1 − delta by itself; the smallest of several, picked afterwards, need not.

    Attributes
    ----------
    delta : float
    best : Bound or None
        The entry to quote. It is the first valid one of: "holdout" on at least 30 rows,
        "pac_bayes", and "holdout" on fewer. That rule looks at no value, so it holds at delta.
    """

    def __init__(self, holdout: Bound, others: Mapping[str, Callable[[], Bound]]) -> None:
        self._computed = {"holdout": holdout}
        self._others = others

    @property
    def delta(self) -> float:
        return self["holdout"].delta

    @property
    def best(self) -> Bound | None:
        holdout = self["holdout"]
        if holdout.valid and holdout.terms["n"] >= ENOUGH_HOLDOUT_ROWS:
            return holdout
        if "pac_bayes" in self and self["pac_bayes"].valid:
            return self["pac_bayes"]
        return holdout if holdout.valid else None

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
        return as_text(list(self.values()), self.best)

    def _repr_html_(self) -> str:
        return as_html(list(self.values()), self.best)
