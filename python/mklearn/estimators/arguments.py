"""Declaring an estimator's arguments once each, as annotated class attributes with defaults."""

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

STAND_INS: dict[type, type] = {}  # for each class, the dataclass that lends it a constructor

if TYPE_CHECKING:
    declares_arguments = dataclass
else:

    def declares_arguments(cls: Any) -> Any:
        """Give a class the constructor that `dataclass` would, which only stores the arguments.

        The class must not become a dataclass itself. Dask copies and hashes those by their fields
        alone, and so would lose a fitted model, or take one for another.
        """
        types = inspect.get_annotations(cls)
        defaults = {name: vars(cls)[name] for name in types if name in vars(cls)}
        inherited = tuple(STAND_INS[base] for base in cls.__mro__ if base in STAND_INS)
        stand_in = type(cls.__name__, inherited, {"__annotations__": types, **defaults})
        STAND_INS[cls] = dataclass(stand_in)
        cls.__init__ = stand_in.__init__
        return cls
