"""Keep the steps that the hooks report, say when there are enough, and choose the series that is the program's step."""

from __future__ import annotations

import sys
import time
from collections import Counter
from typing import Callable

from ...timing import devices
from ..messages import BETWEEN_STEPS, FIRST_STEP, START_UP, STEADY_STEP, Span, StepLimit, StepsSeen
from ..timekeeping import Watcher
from .series import Kind, Series

# However slow they are, a program is not stopped before this many steps.
MIN_STEPS = 6
# With fewer than these, something that the kit has found by itself is not taken for a step.
_FEWEST = {Kind.FUNCTION: 1, Kind.OPTIMIZER: 3, Kind.TIMER: MIN_STEPS}


class StepRecorder:
    """`started` is when the program did, and `on_enough` is called at the end of each step from the limit on."""

    def __init__(self, started: float, limit: StepLimit, on_enough: Callable[[], None]) -> None:
        self.started = started
        self.limit = limit
        self.on_enough = on_enough
        self.series: list[Series] = []
        self.stopped_by: Series | None = None
        self.problem = ""
        self._families: Counter[str] = Counter()
        self._watched: tuple[str, str, Watcher] | None = None
        self._is_watching = False
        # The time that was spent here, which is no part of any step.
        self._aside = 0.0

    def now(self) -> float:
        return time.perf_counter() - self._aside

    def after_waiting(self) -> float:
        """Return the time at which the device's queued work is done."""
        entered, in_use = self.now(), devices.in_use()
        self.leave(entered)
        if in_use.is_asynchronous:
            in_use.wait()
        return self.now()

    def leave(self, entered: float) -> None:
        """Set the time since `entered` aside."""
        self._aside += self.now() - entered

    def watch(self, source: str, phase: str, watcher: Watcher) -> None:
        self._watched = source, phase, watcher
        if phase == START_UP:
            self._switch(True)

    def begin(self, series: Series, now: float) -> None:
        series.begin(now)
        phase = self._watched_phase(series)
        if phase == START_UP:
            self._finish_watching()
        elif phase == (STEADY_STEP if series.count else FIRST_STEP):
            self._switch(True)

    def end(self, series: Series, now: float) -> None:
        series.end(now)
        if series.count == 1:
            self._families[series.family] += 1
            series.source = f"{series.family} {self._families[series.family]}"
            self.series.append(series)
        if (phase := self._watched_phase(series)) == FIRST_STEP:
            self._finish_watching()
        elif phase:
            self._switch(False)
        if self.limit.follows_memory:
            series.read_memory()
        if self.stopped_by is series or (self.stopped_by is None and self.is_enough(series, series.count)):
            self.stopped_by = series
            self.on_enough()
        elif phase == BETWEEN_STEPS:
            # A timer's step is known to have ended only when the next begins, so this watches whole laps.
            self._switch(True)

    def is_enough(self, series: Series, count: int) -> bool:
        """Say whether the program is to be stopped once this series has made `count` steps."""
        if series.kind is Kind.TIMER and "torch" in sys.modules:
            # What repeats now may only prepare the data of a training that is still to come.
            return False
        is_counted = self.limit.steps is not None and self.limit.source in ("", series.source)
        has_steps = is_counted and count >= (self.limit.steps or 0)
        has_time = self.limit.seconds is not None and series.steady_seconds >= self.limit.seconds
        has_grown = self.limit.max_growth is not None and series.resident_growth > self.limit.max_growth
        return has_steps or ((has_time or has_grown) and count >= MIN_STEPS)

    def seen(self) -> StepsSeen:
        if (series := self._chosen()) is None:
            return StepsSeen(problem=self.problem)
        period = series.steady_seconds / (series.count - 1) if series.count > 1 else 0
        return StepsSeen(series.source, series.count, period, self.stopped_by is not None, series.memory())

    def spans(self) -> list[Span]:
        series = self._chosen()
        return series.spans(self.started) if series else []

    def _chosen(self) -> Series | None:
        """Of the surest kind, take the innermost of the loops that ran for about the longest."""
        repeated = [series for series in self.series if series.count >= _FEWEST[series.kind]]
        if self.stopped_by or not repeated:
            return self.stopped_by
        surest = max(series.kind for series in repeated)
        alike = [series for series in repeated if series.kind is surest]
        longest = max(series.steady_seconds for series in alike)
        return max((series for series in alike if series.steady_seconds >= longest / 2), key=lambda one: one.count)

    def _watched_phase(self, series: Series) -> str | None:
        if self._watched is None:
            return None
        source, phase, _ = self._watched
        # Before its first step has ended, a series is known only by its family.
        is_it = source.startswith(series.family) if phase in (START_UP, FIRST_STEP) else source == series.source
        return phase if is_it else None

    def _switch(self, on: bool) -> None:
        if self._watched and on != self._is_watching:
            self._is_watching = on
            self._watched[2].begin() if on else self._watched[2].end(1)

    def _finish_watching(self) -> None:
        self._switch(False)
        self._watched = None
