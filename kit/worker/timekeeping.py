"""Record the regions of a script while it runs once, as written.

A region is the stretch between two clock readings that the script subtracts or, if it subtracts none, between two
neighbours. A loop that runs to a deadline gives its laps. The passes of a loop that only counts, or runs over data, are
samples of one region. Regions are wall time, or CPU time where the script reads `process_time`.
"""

from __future__ import annotations

import contextlib
import copy
import datetime
import functools
import itertools
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, Callable, Protocol

from ..timing import devices
from .cutoff import CutOff
from .messages import Outline, Span
from .spans import Mark, Place, tagged, timed_stretches

# More samples than this of one place say nothing new.
MAX_READS = 5000
# A loop with more values than this runs over data, not over sizes.
MAX_PASSES = 12
# Lines that the user named need no more of a long loop than this.
ENOUGH_PASSES, ENOUGH_SECONDS = 5, 3.0
BLOCKS, BLOCK_SECONDS, MAX_REPEAT_SECONDS = 5, 0.02, 2.0
_CPU_CLOCKS = ("process_time", "thread_time")


class Watcher(Protocol):
    """A profiler that is switched on for one region."""

    def begin(self) -> None: ...

    def end(self, calls: int) -> None: ...


class Timekeeper:
    def __init__(self, path: str, outline: Outline) -> None:
        self.path = path
        self.outline = outline
        self.reads: list[Mark] = []
        self.subtracted: list[tuple[Mark, Mark]] = []
        # Stretches whose ends are known at once, each with its time per call.
        self.closed: list[tuple[Mark, Mark, float]] = []
        self.counts: Counter[Any] = Counter()
        self.events: dict[int, Mark] = {}
        # For each loop, what tells its passes apart, and each one's label.
        self.passes: list[dict[Any, dict[str, Any]]] = [{} for _ in outline.loops]
        self.values: dict[str, Any] = {}
        self.watched: tuple[str, str, Watcher] | None = None
        self._is_watching = False
        self._ended: Mark | None = None
        # The latest mark, and the calls that the script times from there.
        self._latest: tuple[Mark, int] | None = None
        # Once the script is being stopped, the statements that it leaves have not been run to their end.
        self.is_stopped = False
        # How often the script has been at a mark, and how many calls it has timed.
        self.marks = self.calls = 0
        # The time spent on marks, and by the script's prints on their way to the log. It is no part of any region.
        self.aside = 0.0
        if outline.uses_timeit:
            self._follow_timeit()

    @property
    def is_cut_short(self) -> bool:
        return self.marks >= self.outline.most_marks

    def now(self) -> float:
        return time.perf_counter() - self.aside

    def __reduce__(self) -> tuple[Any, ...]:
        # A script's function may be pickled whole for another process, where its clocks must be plain ones.
        return functools.partial, (copy.copy,)

    def __call__(self, function: Any) -> Any:
        """Return what to call in place of something that is named like a clock."""
        entered, name = self.now(), getattr(function, "__name__", "")
        owner = getattr(function, "__self__", None)
        if hasattr(owner, "elapsed_time") and name == "elapsed_time":
            return functools.partial(self._between_events, owner)
        is_event = name == "record" and hasattr(owner, "elapsed_time")
        is_date = isinstance(owner, type) and issubclass(owner, datetime.datetime)
        if self.is_cut_short or not (owner is time or is_date or is_event):
            return function
        mark = self._mark(entered, is_cpu=name.startswith(_CPU_CLOCKS))
        if self.counts[mark.place] > MAX_READS:
            self._leave(mark)
            return function
        self.reads.append(mark)
        if is_event:
            self.events[id(owner)] = mark
        return functools.partial(self._read, function, mark)

    def _read(self, clock: Callable[..., Any], mark: Mark, *arguments: Any, **keywords: Any) -> Any:
        reading = clock(*arguments, **keywords)
        # Some libraries refuse a subclass, so a reading that is only data stays as it is.
        if mark.place.lines[-1] in self.outline.subtracted_lines:
            reading = tagged(reading, mark, self.subtracted)
        self._leave(mark)
        return reading

    def _between_events(self, start: Any, end: Any) -> Any:
        if id(start) in self.events and id(end) in self.events:
            self.subtracted.append((self.events[id(start)], self.events[id(end)]))
        return start.elapsed_time(end)

    def _mark(self, entered: float, line: int | None = None, is_cpu: bool = False, calls: int = 1) -> Mark:
        """The device's queued work belongs to the stretch that ends here."""
        if is_cpu:
            entered = time.process_time()
        elif (in_use := devices.in_use()).is_asynchronous:
            in_use.wait()
            entered = self.now()
        mark = Mark(self._place(line), entered, is_cpu)
        self.counts[mark.place] += 1
        self.marks, self.calls = self.marks + 1, self.calls + calls
        if self.watched and self._is_watching and mark.place.matches(self.watched[1]):
            self._is_watching = False
            self.watched[2].end(calls)
            self._ended = mark
        return mark

    def _leave(self, mark: Mark, calls: int = 1) -> None:
        self._latest = mark, max(1, calls)
        # A region that ends where it began would otherwise be watched until the script's end.
        may_begin = not self._is_watching and mark is not self._ended
        if self.watched and may_begin and mark.place.matches(self.watched[0]):
            self._is_watching = True
            self.watched[2].begin()
        if not mark.is_cpu:
            self.aside += self.now() - mark.entered
        mark.left = time.process_time() if mark.is_cpu else self.now()

    def _place(self, line: int | None) -> Place:
        frames, frame = [], sys._getframe().f_back
        while frame is not None:
            if frame.f_code.co_filename == self.path:
                frames.append(frame)
            frame = frame.f_back
        passes = {}
        for outer in reversed(frames):
            for number, (first, last, names, is_listed) in enumerate(self.outline.loops):
                if first <= outer.f_lineno <= last and all(name in outer.f_locals for name in names):
                    passes[number] = self._pass(number, {name: outer.f_locals[name] for name in names}, is_listed)
        lines = [outer.f_lineno for outer in reversed(frames)]
        return Place((*lines[:-1], line) if line else tuple(lines), tuple(sorted(passes.items())))

    def _pass(self, loop: int, values: dict[str, Any], is_listed: bool) -> int:
        """Passes are known by their order, since a value such as a temporary path differs from run to run."""
        known = self.passes[loop]
        label = {name: text for name, value in values.items() if (text := _label(value)) is not None}
        # Objects in a list that is written out stay alive, so their addresses tell them apart.
        identity = repr(label), tuple(id(values[name]) for name in values if is_listed and name not in label)
        if len(known) <= MAX_PASSES:
            known.setdefault(identity, label or ({"pass": len(known) + 1} if is_listed else {}))
        return list(known).index(identity) if identity in known else 0

    @contextlib.contextmanager
    def statements(self, first: int, last: int) -> Iterator[None]:
        if self.is_cut_short:
            yield
            return
        start = self._mark(self.now(), first)
        self._leave(start)
        try:
            yield
        finally:
            is_cut_off = isinstance(sys.exc_info()[1], CutOff)
            end = start if is_cut_off else self._mark(self.now(), last)
            if not is_cut_off and self.counts[end.place] <= 2 * MAX_READS and not self.is_stopped:
                self.closed.append((start, end, end.entered - start.left))
        # Ranks must all make the same calls, so none may stop by its own clock.
        may_stop = self.outline.stops_early and not start.place.passes and "RANK" not in os.environ
        if may_stop and self._has_enough(end):
            raise SystemExit

    def _has_enough(self, end: Mark) -> bool:
        if len(self.closed) >= MAX_READS:
            return True
        recent = self.closed[-ENOUGH_PASSES:]
        is_steady = len(recent) == ENOUGH_PASSES and all(mark.place == end.place for _, mark, _ in recent)
        return is_steady and (self.outline.is_counted or end.entered - self.closed[0][0].left > ENOUGH_SECONDS)

    def repeats(self, first: int, last: int) -> Iterator[None]:
        """Drive a loop around lines that the script itself asks to repeat, as `%timeit` does."""
        calls, began = 1, self.now()
        for block in range(1 if self.outline.is_counted else 1 + BLOCKS):
            start = self._mark(self.now(), first)
            self._leave(start, calls)
            yield from itertools.repeat(None, calls)
            end = self._mark(self.now(), last, calls=calls)
            seconds = max(end.entered - start.left, 1e-9) / calls
            # The first call warms up.
            if block:
                self.closed.append((start, end, seconds))
            if block and end.entered - began > MAX_REPEAT_SECONDS:
                return
            calls = max(1, min(1000 * calls, int(BLOCK_SECONDS / seconds)))

    def _follow_timeit(self) -> None:
        """Every way to use `timeit`, and torch's own Timer, ends in this method."""
        import timeit

        plain = timeit.Timer.timeit

        def followed(timer: timeit.Timer, number: int = 1_000_000) -> float:
            start = self._mark(self.now())
            self._leave(start, number)
            aside = self.aside
            seconds = plain(timer, number)
            returned = self.now()
            end = self._mark(returned, calls=number)
            if number and start.place.lines:
                self.closed.append(
                    (start, end, max(0, seconds - (self.aside - aside) + end.entered - returned) / number)
                )
            return seconds

        timeit.Timer.timeit = followed  # type: ignore[method-assign, assignment]

    def open_span(self) -> tuple[str, float] | None:
        """Return where the stretch began that a script was cut off in, and its time per call so far."""
        if self._latest is None or self._latest[0].is_cpu:
            return None
        mark, calls = self._latest
        return mark.place.text(self._pooled()), (self.now() - mark.left) / calls

    def end_watching(self) -> None:
        if self.watched and self._is_watching:
            self._is_watching = False
            self.watched[2].end(self._latest[1] if self._latest else 1)

    def _pooled(self) -> set[int]:
        return {loop for loop, known in enumerate(self.passes) if len(known) > MAX_PASSES}

    def spans(self) -> list[Span]:
        pooled = self._pooled()
        every = [("statements", *stretch) for stretch in self.closed]
        for start, end in timed_stretches(self.reads, self.subtracted):
            if start.is_cpu == end.is_cpu and end.entered >= start.left:
                every.append(("cpu clock" if end.is_cpu else "clock", start, end, end.entered - start.left))
        by_ends: dict[tuple[str, str], Span] = {}
        for kind, start, end, seconds in every:
            ends = start.place.text(pooled), end.place.text(pooled)
            if ends not in by_ends:
                labels = [list(self.passes[loop].values())[n] for loop, n in end.place.passes if loop not in pooled]
                by_ends[ends] = Span(*ends, kind, {name: text for own in labels for name, text in own.items()}, [])
            by_ends[ends].seconds.append(seconds)
        return list(by_ends.values())


def _label(value: Any) -> Any:
    if isinstance(value, (bool, int, float)):
        return value
    is_shape = isinstance(value, (tuple, list)) and len(value) < 9 and all(type(n) is int for n in value)
    is_setting = type(value).__name__.lower().endswith(("dtype", "device"))
    if value is None or isinstance(value, str) or is_shape or is_setting:
        return str(value)[:60]
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return _label(value.item())
    name = getattr(value, "__name__", None) if callable(value) else None
    return name if isinstance(name, str) and name.isidentifier() else None
