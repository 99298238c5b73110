"""Fitted attributes, as read-only views of an estimator's `FittedModel`."""

from collections.abc import Callable
from typing import Any

from mklearn.model.expansion import Expansion


class Fitted:
    """An attribute that `read` takes from the fitted model.

    It is absent before `fit`, and from models for which `read` returns None.
    """

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        value = None if estimator._model is None else self._read(estimator._model)
        if value is None:
            raise AttributeError(
                f"{type(estimator).__name__!r} object has no attribute {self._name!r}"
            )
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        raise AttributeError(f"{self._name} describes the fitted model, and cannot be set.")


def of_expansion(read: Callable[[Expansion], object]) -> Fitted:
    """Return an attribute of the models whose function is an expansion of kernels."""
    return Fitted(
        lambda model: read(model.function) if isinstance(model.function, Expansion) else None
    )
