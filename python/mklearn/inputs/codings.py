"""Target codings: how y becomes a model's outputs, and those predictions or probabilities."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.columns import plain_labels
from mklearn.inputs.source import as_frame
from mklearn.inputs.targets import Labels, read_labels, read_real_targets

Link = tuple[float, float]


class BaseCoding:
    """What most codings do. Outputs have the shape (n_rows, ..., n_outputs)."""

    reads_y = True

    def shaped(self, outputs: Floats) -> Floats:
        """Drop the last axis, that of the outputs, if there is only one."""
        return outputs[..., 0] if outputs.shape[-1] == 1 else outputs

    def predict(self, outputs: Floats) -> NDArray[Any]:
        return self.shaped(outputs)


@dataclass(frozen=True)
class ClassCoding(BaseCoding):
    """One output for each class against the rest. Two classes have one, positive for the second."""

    classes: NDArray[Any]
    are_log_odds: bool = False  # whether the outputs are; with several, up to a constant
    # If the classes are ordered, each one's place in that order. A model then follows this alone.
    ranks: Indices | None = None

    mistake = "misclassifies"  # completes "the model ... 5% of new rows"

    @property
    def n_outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def read(self, y: Any, n_rows: int, name: str = "y") -> Indices:
        """Check y, and return each row's place in `classes`, or -1."""
        return self.encode(read_labels(y, n_rows, name))

    def encode(self, labels: Labels) -> Indices:
        """Return each row's place in `classes`, or -1."""
        places = {label: k for k, label in enumerate(self.classes.tolist())}
        given = labels.classes.tolist()
        return np.array([places.get(label, -1) for label in given], np.intp)[labels.codes]

    def signs(self, codes: Indices) -> Floats:
        """Return the targets ±1, of shape (n_outputs, n_rows)."""
        positives = np.arange(len(self.classes))[-self.n_outputs :]
        return np.where(codes == positives[:, None], 1.0, -1.0)

    def as_outputs(self, codes: Indices) -> Floats:
        """Return what the outputs should follow, of shape (n_outputs, n_rows)."""
        return self.signs(codes) if self.ranks is None else self.ranks[None, codes].astype(float)

    def predict(self, outputs: Floats) -> NDArray[Any]:
        return self.classes[self._winners(outputs)]

    def count_mistakes(self, outputs: Floats, codes: Indices) -> int:
        if (codes < 0).all():
            raise ValueError(
                f"y_holdout has none of the model's classes, {self.classes.tolist()}. Give it "
                "the same kind of labels as y."
            )
        return int(np.count_nonzero(self._winners(outputs) != codes))

    def _winners(self, outputs: Floats) -> Indices:
        return (
            (outputs[:, 0] > 0).astype(np.intp) if self.n_outputs == 1 else outputs.argmax(axis=1)
        )


@dataclass(frozen=True)
class LabelCoding(BaseCoding):
    """Multilabel targets: y has a column of 0 and 1 for each label, and an output its log-odds."""

    n_outputs: int
    labels: tuple[Hashable, ...] | None = None  # of y's columns, if it was a dataframe

    @property
    def classes(self) -> NDArray[Any]:
        return np.arange(self.n_outputs)

    def read(self, y: Any, n_rows: int, name: str = "y") -> Floats:
        """Check y, and return it as numbers."""
        values = read_real_targets(y, n_rows, True, name)
        if len(others := values[(values != 0) & (values != 1)]):
            raise ValueError(
                f"{name} has several columns, so each must hold 0 or 1 for one label, but it has "
                f"{others[0]:g}. For several targets of many classes, fit a model for each; for "
                "survival records, use MKLCox."
            )
        return values

    def as_outputs(self, targets: Floats) -> Floats:
        """Return the targets ±1, of shape (n_outputs, n_rows)."""
        return 2 * targets.T - 1

    def shaped(self, outputs: Floats) -> Floats:
        return outputs

    def predict(self, outputs: Floats) -> Indices:
        return (outputs > 0).astype(np.intp)


@dataclass(frozen=True)
class RealCoding(BaseCoding):
    """One output for each column of y, which had `ndim` axes.

    For the bounds, a prediction is a mistake if it is off by more than `epsilon`.
    """

    ndim: int = 1
    epsilon: float = 0.0
    cost: float | None = None  # the C of the fit, which like `epsilon` may have been measured on y
    labels: tuple[Hashable, ...] | None = None  # of y's columns, if it was a dataframe

    @property
    def mistake(self) -> str:
        return f"errs by more than {self.epsilon:g} on"

    def read(self, y: Any, n_rows: int, name: str = "y") -> Floats:
        """Check y, and return it as numbers."""
        return read_real_targets(in_order(self.labels, y), n_rows, self.ndim == 2, name)

    def as_outputs(self, targets: Floats) -> Floats:
        """Return what the outputs should follow, of shape (n_outputs, n_rows)."""
        return targets.reshape(len(targets), -1).T

    def shaped(self, outputs: Floats) -> Floats:
        """Drop the last axis, that of the outputs, if y had none."""
        return outputs[..., 0] if self.ndim == 1 else outputs

    def count_mistakes(self, outputs: Floats, targets: Floats) -> int:
        return int(np.count_nonzero(np.abs(self.shaped(outputs) - targets) > self.epsilon))


@dataclass(frozen=True)
class NoveltyCoding(BaseCoding):
    """One output, negative for outliers. There is no y: every given row counts as normal."""

    mistake = "rejects"
    reads_y = False

    def read(self, y: Any, n_rows: int, name: str = "y") -> Floats:
        return np.ones(n_rows)

    def predict(self, outputs: Floats) -> Indices:
        return np.where(outputs[:, 0] >= 0, 1, -1)

    def count_mistakes(self, outputs: Floats, targets: Floats) -> int:
        return int(np.count_nonzero(outputs < 0))


@dataclass(frozen=True)
class SurvivalCoding(BaseCoding):
    """One output, the log hazard ratio. As numbers, y has a column of events and one of times."""

    @staticmethod
    def as_numbers(records: Any) -> Floats:
        return np.column_stack([records["event"], records["time"]])

    def as_outputs(self, targets: Floats) -> Floats:
        """Return the log-rank scores: each event, less the cumulative hazard of the row's time."""
        events, times = targets[:, 0], targets[:, 1]
        _, places, counts = np.unique(times, return_inverse=True, return_counts=True)
        hazards = np.bincount(places, events) / np.cumsum(counts[::-1])[::-1]
        return (events - np.cumsum(hazards)[places])[None]


Coding: TypeAlias = ClassCoding | LabelCoding | RealCoding | NoveltyCoding | SurvivalCoding


def in_order(labels: tuple[Hashable, ...] | None, y: Any) -> Any:
    """Return a dataframe of several targets with the columns that had these `labels` in `fit`."""
    if not labels or len(labels) < 2 or (frame := as_frame(y)) is None:
        return y
    if absent := [label for label in labels if label not in plain_labels(frame.columns)]:
        raise ValueError(
            f"y has no column {absent[0]!r}, which was a target in fit. Rename its columns, "
            "or pass an array with the targets in the order of fit."
        )
    return frame[:, list(map(plain_labels(frame.columns).index, labels))].to_native()


def log_probabilities(outputs: Floats, link: Link | None) -> Floats:
    """Return the classes' log probabilities, from outputs of shape (n_rows, n_outputs).

    Without a `link` the outputs are log-odds. With one, they are of least squares on ±1, where (f
    + 1) / 2 estimates a probability but can be negative. That is clipped by a softplus, raised to a
    power and normalised; `link` has the softplus's scale and the power. Either way, the class with
    the largest output is the most probable.
    """
    if link is None:
        is_binary = outputs.shape[1] == 1
        return log_softmax(np.hstack([-outputs, outputs]) / 2 if is_binary else outputs, axis=1)
    softness, power = link
    scaled = (outputs + 1) / (2 * softness)
    logs = np.where(scaled < -30, scaled, np.log(np.logaddexp(0.0, np.maximum(scaled, -30.0))))
    return log_softmax(power * logs, axis=1)
