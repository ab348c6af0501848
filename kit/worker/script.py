"""A flat script, run whole. Its regions are recorded, and what it prints and computes is its output."""

from __future__ import annotations

import ast
import inspect
import threading
import time
import types
from typing import Any

from . import marking, printing
from .messages import STEPS, Outline, Program, Span, State, StepLimit
from .outputs import Evidence
from .steps import hooks
from .steps.recorder import StepRecorder
from .timekeeping import Timekeeper, Watcher


class _Enough(BaseException):
    """Ends a script that has made enough steps."""


class Script:
    def __init__(
        self, tree: ast.Module, path: str, outline: Outline, module: types.ModuleType, program: Program | None = None
    ) -> None:
        """With its `program`, the script's steps are followed too."""
        self.program = program
        self.outline = outline
        self.names = module.__dict__
        self.keeper = self.names[marking.KEEPER] = Timekeeper(path, outline)
        self.prints = self.names[printing.SHOWN] = printing.Prints(path, outline, self.keeper)
        printing.mark_shown(tree, outline)
        marked = marking.mark(tree, outline)
        # A notebook may await at its top level.
        self.code = compile(marked, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        self.step_limit = StepLimit()
        self.steps: StepRecorder | None = None
        self._watched_steps: tuple[str, str, Watcher] | None = None

    @property
    def is_stopped(self) -> bool:
        return self.steps is not None and self.steps.stopped_by is not None

    def watch(self, start: str, end: str, watcher: Watcher) -> None:
        """Have a profiler switched on for one span."""
        if start[:1].isdigit():
            self.keeper.watched = start, end, watcher
        else:
            self._watched_steps = start, end, watcher

    def __call__(self) -> None:
        if self.program and self.outline.finds_steps:
            self.steps = StepRecorder(time.perf_counter() - self.program.import_seconds, self.step_limit, self._stop)
            hooks.follow(self.steps, self.program.step, self.program.project, self.names)
            if self._watched_steps:
                self.steps.watch(*self._watched_steps)
        try:
            with self.prints.followed():
                ended = eval(self.code, self.names)
                if inspect.iscoroutine(ended):
                    import asyncio

                    asyncio.run(ended)
        except BaseException as error:
            # Code that cleans up after a stop may raise an error of its own.
            if not self.is_stopped and (not isinstance(error, SystemExit) or error.code):
                raise

    def _stop(self) -> None:
        assert self.steps is not None
        if threading.current_thread() is not threading.main_thread():
            # This would end only the thread, so the script runs to its end.
            self.steps.limit, self.steps.stopped_by = StepLimit(follows_memory=self.step_limit.follows_memory), None
            return
        self.keeper.is_stopped = True
        raise _Enough

    def spans(self) -> list[Span]:
        return [*(self.steps.spans() if self.steps else ()), *self.keeper.spans()]

    def state(self, own: State) -> State:
        state = own._replace(spans_cut_short=self.keeper.is_cut_short, timed_calls=self.keeper.calls)
        return state._replace(steps=self.steps.seen()) if self.steps else state

    def evidence(self, spans: list[Span]) -> Evidence:
        """Return its prints, the values of its timed lines, and the variables that its regions set."""
        ranges = [(int(span.start.split()[0]), int(span.end.split()[0])) for span in spans if span.kind != STEPS]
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
