"""A flat script, run whole. Its regions are recorded, and what it prints and computes is its output."""

from __future__ import annotations

import ast
import inspect
import types
from typing import Any

from . import marking, printing
from .messages import Outline, Span
from .outputs import Evidence
from .timekeeping import Timekeeper


class Script:
    def __init__(self, tree: ast.Module, path: str, outline: Outline, module: types.ModuleType) -> None:
        self.path = path
        self.outline = outline
        self.names = module.__dict__
        self.keeper = self.names[marking.KEEPER] = Timekeeper(path, outline)
        self.prints = self.names[printing.SHOWN] = printing.Prints(path, outline, self.keeper)
        printing.mark_shown(tree, outline)
        marked = marking.mark(tree, outline)
        # A notebook may await at its top level.
        self.code = compile(marked, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)

    def __call__(self) -> None:
        try:
            with self.prints.followed():
                ended = eval(self.code, self.names)
                if inspect.iscoroutine(ended):
                    import asyncio

                    asyncio.run(ended)
        except SystemExit as stop:
            if stop.code:
                raise

    def evidence(self, spans: list[Span]) -> Evidence:
        """Return its prints, the values of its timed lines, and the variables that its regions set."""
        ranges = [(int(span.start.split()[0]), int(span.end.split()[0])) for span in spans]
        shown: dict[str, Any] = {}
        for name, line in self.outline.assignments:
            if name in self.names and any(first <= line <= last for first, last in ranges):
                shown[name] = self.names[name]
        return Evidence(
            first_values=self.keeper.values,
            calls=self.keeper.calls,
            printed=self.prints.own.saved(),
            variables={name: value for name, value in shown.items() if not _is_code(value)},
            printed_by_libraries=self.prints.of_libraries.saved(),
            prints_results=self.prints.show_results,
            result_names=[name for name in self.outline.result_names if name in shown],
        )


def _is_code(value: Any) -> bool:
    return inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
