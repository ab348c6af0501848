"""Weights charged to Python call stacks."""

from __future__ import annotations

import os
from collections import Counter
from types import FrameType
from typing import Any

# File, function, the function's first line, and the line that is running. Outermost first in a stack.
Frame = tuple[str, str, int, int]
Stack = tuple[Frame, ...]

MAX_STACKS = 5000
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_OWN_FOLDERS = tuple(os.path.join(_PACKAGE, name, "") for name in ("worker", "timing"))


def is_ours(file: str) -> bool:
    return file.startswith(_OWN_FOLDERS)


def stack_of(frame: FrameType | None) -> Stack:
    """Return the frames from the workload's outermost down to `frame`."""
    frames: list[Frame] = []
    while frame is not None and len(frames) < 300:
        code = frame.f_code
        if not is_ours(code.co_filename):
            frames.append((code.co_filename, code.co_name, code.co_firstlineno, frame.f_lineno or 0))
        elif frames:
            break
        frame = frame.f_back
    return tuple(reversed(frames))


def listed(weights: dict[Stack, float], calls: int = 1) -> list[Any]:
    return [[stack, weight / calls] for stack, weight in Counter(weights).most_common(MAX_STACKS) if stack]
