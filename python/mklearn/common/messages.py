"""Quoting the user's values in messages, and warnings that point at the user's line."""

import os
import sys
import warnings
from types import FrameType

import numpy as np


def name_some(names: list[str]) -> str:
    """Quote the first few of `names`."""
    quoted = ", ".join(f'"{name}"' for name in names[:3])
    return quoted if len(names) <= 3 else f"{quoted} and {len(names) - 3} more"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn in the name of the first caller outside this package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def show_value(value: object) -> str:
    """Quote a value from the user's data, on one short line."""
    text = repr(value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value)
    return text if len(text) <= 60 else f"{text[:46]}...{text[-11:]}"
