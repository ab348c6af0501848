"""Find a program's steps: the calls of a function that the user has named, an optimizer's, or its own timer's laps.

With an optimizer, the first step begins when the optimizer is made. The device is waited for at each call of a named
function and each read of a timer. Tracing the main script, to catch a function as it is defined, makes a command's
start-up slower on both sides.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
import time
import types
import weakref
from typing import Any, Callable

from ..after_import import after_import
from ..stacks import is_ours
from .recorder import StepRecorder
from .series import Kind, Series

CLOCKS = ("time", "perf_counter", "monotonic", "time_ns", "perf_counter_ns", "monotonic_ns")
# A program that reads its clock in more places than this, as a recursion does, has its timer among the first.
MAX_SITES = 200
# Watching a read takes microseconds. A program that makes this many is left to go on at its own speed.
MAX_READS = 200_000


def follow(recorder: StepRecorder, step: str, project: str, main: dict[str, Any]) -> None:
    """`main` holds the globals of the script that is about to run. Call `replace_clocks` before its imports."""
    if step:
        _NamedFunction(recorder, step, main)
    else:
        after_import("torch.optim.optimizer", _Optimizers(recorder).hook)
        _Clock.timers = _Timers(recorder, project) if project else None


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class _NamedFunction:
    """One step is one outermost call."""

    def __init__(self, recorder: StepRecorder, step: str, main: dict[str, Any]) -> None:
        self.recorder = recorder
        self.module, _, self.path = step.partition(":")
        self.series = Series(Kind.FUNCTION, "function", f"one call of {step}")
        self.running = threading.Lock()
        self.main = main
        recorder.problem = f"it never imported {self.module}"
        after_import(self.module, self._wrap)
        sys.settrace(self._find_main)

    def _find_main(self, frame: types.FrameType, event: str, _: Any) -> Any:
        """No import tells when the main script has defined a function, so its own lines are traced until it has."""
        if frame.f_globals is not self.main or frame.f_code.co_name != "<module>":
            return None
        file = os.path.splitext(frame.f_code.co_filename)[0]
        is_named = self.module == "__main__" or f"{os.sep}{file}".endswith(os.sep + self.module.replace(".", os.sep))
        if is_named and self.path.partition(".")[0] not in self.main:
            self.recorder.problem = f"{self.module} has no {self.path}"
            return self._find_main
        sys.settrace(None)
        if is_named:
            self._wrap(sys.modules["__main__"])
        return None

    def _wrap(self, module: Any) -> None:
        *way, name = self.path.split(".")
        self.recorder.problem = f"{self.module} has no {self.path}"
        try:
            owner = functools.reduce(getattr, way, module)
            function, stored = getattr(owner, name), inspect.getattr_static(owner, name, None)
        except AttributeError:
            return
        if not callable(function) or inspect.isclass(function):
            self.recorder.problem = "that is not a function"
        elif inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            self.recorder.problem = "a call of it returns before its work is done, as it is async or a generator"
        elif isinstance(stored, (staticmethod, classmethod)):
            self.recorder.problem = ""
            setattr(owner, name, type(stored)(self._timed(stored.__func__)))
        else:
            self.recorder.problem = ""
            setattr(owner, name, timed := self._timed(function))
            _replace_aliases(function, timed)

    def _timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*arguments: Any, **keywords: Any) -> Any:
            if not self.running.acquire(blocking=False):
                return function(*arguments, **keywords)
            try:
                self.recorder.begin(self.series, now := self.recorder.after_waiting())
                self.recorder.leave(now)
                output = function(*arguments, **keywords)
                self.recorder.end(self.series, now := self.recorder.after_waiting())
                self.recorder.leave(now)
                return output
            finally:
                self.running.release()

        return timed


def _replace_aliases(old: Any, new: Any) -> None:
    """Reach the modules that have imported a function by its name."""
    for module in list(sys.modules.values()):
        names = module.__dict__ if type(module) is types.ModuleType else {}
        names.update({name: new for name, value in names.items() if value is old})


class _Optimizers:
    """One step runs from one update of a torch optimizer to its next. Trainers such as Hugging Face's all use one.

    The device is waited for only after the first and the last, so that the host runs ahead of it as it usually does.
    """

    def __init__(self, recorder: StepRecorder) -> None:
        self.recorder = recorder
        self.series: weakref.WeakKeyDictionary[Any, Series] = weakref.WeakKeyDictionary()

    def hook(self, module: Any) -> None:
        if not hasattr(module, "register_optimizer_step_post_hook"):
            return
        plain = module.Optimizer.__init__

        @functools.wraps(plain)
        def create(optimizer: Any, *arguments: Any, **keywords: Any) -> None:
            plain(optimizer, *arguments, **keywords)
            name = f"from one {type(optimizer).__name__}.step() to the next"
            self.series[optimizer] = series = Series(Kind.OPTIMIZER, "optimizer", name)
            self.recorder.begin(series, self.recorder.after_waiting())

        module.Optimizer.__init__ = create
        module.register_optimizer_step_post_hook(self._stepped)

    def _stepped(self, optimizer: Any, *_: Any) -> None:
        # torch.compile would take this into its graph.
        is_compiling = getattr(getattr(sys.modules["torch"], "compiler", None), "is_compiling", bool)()
        if is_compiling or (series := self.series.get(optimizer)) is None:
            return
        waits = not series.count or self.recorder.is_enough(series, series.count + 1)
        now = self.recorder.after_waiting() if waits else self.recorder.now()
        _Clock.timers = None
        self.recorder.end(series, now)
        self.recorder.begin(series, now)
        self.recorder.leave(now)


class _Timers:
    """One step runs from a clock read in the project's code to the last read before that one comes round again."""

    def __init__(self, recorder: StepRecorder, project: str) -> None:
        self.recorder = recorder
        self.project = os.path.join(project, "")
        self.series: dict[tuple[Any, ...], Series] = {}
        self.latest = 0.0
        self.reads = 0
        self.is_busy = False

    def _is_projects(self, frame: types.FrameType | None) -> bool:
        file = frame.f_code.co_filename if frame else ""
        return file.startswith(self.project) and "-packages" + os.sep not in file and not is_ours(file)

    def note_read(self, frame: types.FrameType) -> None:
        if self.is_busy or self.reads > MAX_READS or not (self._is_projects(frame) and _is_main_thread()):
            return
        # A project may have wrapped the clock, which the kit then reads through that wrapper.
        if frame.f_back and is_ours(frame.f_back.f_code.co_filename) and frame.f_code.co_name != "<module>":
            return
        self.is_busy = True
        try:
            now = self.recorder.after_waiting()
            self._lap(frame, now)
            self.latest, self.reads = now, self.reads + 1
            self.recorder.leave(now)
        finally:
            self.is_busy = False

    def _lap(self, frame: types.FrameType, now: float) -> None:
        # One helper may time several things, so a place is known by its callers too.
        site, caller = [], frame
        while self._is_projects(caller):
            site.append((caller.f_code, caller.f_lasti))
            caller = caller.f_back  # type: ignore[assignment]
        if series := self.series.get(tuple(site)):
            has_end = self.latest > series.began
            if not series.count and not has_end:
                # The other side's timer may have an end, and would then time something else.
                series.family += ", whole laps"
            self.recorder.end(series, self.latest if has_end else now)
        elif len(self.series) < MAX_SITES:
            place = f"{frame.f_code.co_name}() of {frame.f_code.co_filename[len(self.project) :]}"
            series = self.series[tuple(site)] = Series(
                Kind.TIMER, f"timer in {place}", f"what the timer in {place} times"
            )
        if series:
            self.recorder.begin(series, now)


class _Clock:
    """Stands in for one of `time`'s functions. Like those, it does not become a method as a class's attribute."""

    timers: _Timers | None = None

    def __init__(self, name: str) -> None:
        self.read = getattr(time, name)
        self.__name__ = self.__qualname__ = name
        self.__module__, self.__self__ = "time", time

    def __call__(self) -> Any:
        if _Clock.timers is not None:
            _Clock.timers.note_read(sys._getframe(1))
        return self.read()

    def __reduce__(self) -> str:
        return self.__name__


def replace_clocks() -> None:
    """This comes before the program's imports, which may take the clocks by name."""
    for name in CLOCKS:
        setattr(time, name, _Clock(name))
