"""Find the line that asked for an operator."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections import defaultdict
from types import CodeType, FrameType

import torch

from ....worker.stacks import is_ours
from .messages import Order, Place

NOWHERE = Place("", "", 0)
_TORCH = os.path.join(os.path.dirname(torch.__file__), "")
_PROBE = os.path.dirname(__file__)
_BACKWARD_CALLS = {"_engine_run_backward", "backward", "grad"}


class Places:
    def __init__(self, order: Order, path: str) -> None:
        self.order, self.path = order, path
        self._builds: dict[CodeType, bool] = {}
        self._seen: set[CodeType] = set()
        self._forward: dict[int, tuple[Place, bool]] = {}

    def current(self) -> tuple[Place, bool]:
        """Return the place of the running operator, and whether its work counts.

        Building a model and moving it to a device is set-up, wherever that happens.
        """
        node = torch._C._current_autograd_node()
        frames: list[tuple[CodeType, int]] = []
        is_set_up, is_backward = False, node is not None
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            is_set_up = is_set_up or self._builds_model(frame)
            if is_shown(code.co_filename):
                frames.append((code, frame.f_lineno))
            elif frames and is_backward and code.co_name in _BACKWARD_CALLS:
                # The backward pass has called Python code, as it does to recompute a checkpoint.
                is_backward = False
            frame = frame.f_back
        if is_backward and (forward := self._forward.get(node._sequence_nr())):
            return forward[0]._replace(is_backward=True), forward[1]
        found = self.of(frames)._replace(is_backward=node is not None), not is_set_up and self.counts(frames)
        if node is None and torch.is_grad_enabled():
            # An operator's node is made just before it runs.
            self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, found)
        return found

    def of(self, frames: list[tuple[CodeType, int]]) -> Place:
        """Return the place of a stack, which is given innermost first."""
        if not frames:
            return NOWHERE
        (code, line), names = frames[0], dict.fromkeys(_function_name(code) for code, _ in frames)
        function, *callers = names
        self._seen.update(code for code, _ in frames)
        return Place(self.file_name(code.co_filename), function, line, tuple(callers))

    def digests(self) -> dict[str, list[str]]:
        """Return what tells whether the code of each function that has asked for work is the same on another side."""
        digests = defaultdict(set)
        for code in self._seen:
            if not code.co_name.startswith("<"):
                digests[_function_name(code)].add(_digest(code))
        return {name: sorted(own) for name, own in digests.items()}

    def counts(self, frames: list[tuple[CodeType, int]]) -> bool:
        if self.order.lines is None:
            return True
        first, last = self.order.lines
        return any(code.co_filename == self.path and first <= line <= last for code, line in frames)

    def file_name(self, path: str) -> str:
        return self.order.name if path == self.path else _importable_name(path)

    def _builds_model(self, frame: FrameType) -> bool:
        code = frame.f_code
        if code.co_name not in ("__init__", "_apply", "from_pretrained"):
            return False
        if code not in self._builds:
            is_loading = code.co_name == "from_pretrained"
            self._builds[code] = is_loading or isinstance(frame.f_locals.get("self"), torch.nn.Module)
        return self._builds[code]


@functools.cache
def is_shown(path: str) -> bool:
    """torch's own layers only pass a request on, but its optimizers choose their operators."""
    if path.startswith(_TORCH):
        return path.startswith(_TORCH + "optim") and not path.endswith("optimizer.py")
    is_standard = path.startswith(os.path.dirname(os.__file__)) and "-packages" not in path
    return not (is_standard or is_ours(path) or path.startswith((_PROBE, "<")))


@functools.cache
def _function_name(code: CodeType) -> str:
    """A lambda or a comprehension belongs to the function around it."""
    parts = getattr(code, "co_qualname", code.co_name).split(".")
    return ".".join(part for part in parts if not part.startswith("<")) or "<module>"


def _digest(code: CodeType) -> str:
    """Neither its place in the file nor its docstring counts, nor any other text that is longer than a name."""
    kept = [value for value in code.co_consts if not isinstance(value, str) or value.isidentifier()]
    # Both sides have the same hash seed, so a set's members come in the same order.
    constants = [_digest(value) if isinstance(value, CodeType) else value for value in kept]
    return hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:12]


@functools.cache
def _importable_name(path: str) -> str:
    folders = (os.path.join(folder, "") for folder in sys.path if folder)
    names = [path[len(folder) :] for folder in folders if path.startswith(folder)]
    return min(names, key=len, default=os.path.basename(path))
