"""A flat script, run whole. Its regions are recorded, and what it prints and computes is its output."""

from __future__ import annotations

import ast
import inspect
import sys
import time
import types
from typing import Any

from . import marking
from .messages import Outline, Span
from .outputs import Evidence
from .timekeeping import Timekeeper

MOST_PRINTED = 200_000


class Script:
    def __init__(self, tree: ast.Module, path: str, outline: Outline, module: types.ModuleType) -> None:
        self.path = path
        self.outline = outline
        self.names = module.__dict__
        self.keeper = self.names[marking.KEEPER] = Timekeeper(path, outline)
        marked = marking.mark(tree, outline)
        # A notebook may await at its top level.
        self.code = compile(marked, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        self.printed: list[str] = []
        self._follow_prints()

    def __call__(self) -> None:
        try:
            ended = eval(self.code, self.names)
            if inspect.iscoroutine(ended):
                import asyncio

                asyncio.run(ended)
        except SystemExit as stop:
            if stop.code:
                raise

    def _follow_prints(self) -> None:
        """Only the script's own prints count. A library's notices come and go between releases."""
        write, unrelated, size = sys.stdout.write, set(self.outline.unrelated_prints), 0

        def followed(text: str) -> int:
            nonlocal size
            began, caller = time.perf_counter(), sys._getframe(1)
            written = write(text)
            if caller.f_code.co_filename == self.path:
                if caller.f_lineno not in unrelated and size < MOST_PRINTED:
                    self.printed.append(text)
                    size += len(text)
                self.keeper.aside += time.perf_counter() - began
            return written

        sys.stdout.write = followed  # type: ignore[method-assign]

    def evidence(self, spans: list[Span]) -> Evidence:
        """Return its prints, the values of its timed lines, and the variables that its regions set."""
        ranges = [(int(span.start.split()[0]), int(span.end.split()[0])) for span in spans]
        found: dict[str, Any] = {}
        for name, line in self.outline.assignments:
            if name in self.names and any(first <= line <= last for first, last in ranges):
                found[name] = self.names[name]
        return Evidence(self.keeper.values, self.keeper.calls, "".join(self.printed), found)
