"""The record of one thing that repeats. It stays the same size however long that goes on."""

from __future__ import annotations

import enum

from ..messages import BETWEEN_STEPS, FIRST_STEP, START_UP, STEADY_STEP, STEPS, Repeated, Span
from ..plain_loop import GAUGES

MAX_TIMES, MAX_READINGS = 200, 40


class Kind(enum.IntEnum):
    """What marks a step. A higher one is the surer."""

    TIMER = 1
    OPTIMIZER = 2
    FUNCTION = 3


class Means:
    """Times, as the means of runs of equal length. When there are too many, neighbours are merged."""

    def __init__(self) -> None:
        self.values: list[float] = []
        self._stride, self._count, self._sum = 1, 0, 0.0

    def add(self, seconds: float) -> None:
        self._count, self._sum = self._count + 1, self._sum + seconds
        if self._count == self._stride:
            self.values.append(self._sum / self._stride)
            self._count, self._sum = 0, 0.0
        if len(self.values) == MAX_TIMES:
            self.values = [(a + b) / 2 for a, b in zip(self.values[::2], self.values[1::2])]
            self._stride *= 2


class Series:
    """`family` is known at once. `source` also tells it from others of its family, and is the same on both sides."""

    def __init__(self, kind: Kind, family: str, name: str) -> None:
        self.kind, self.family, self.name = kind, family, name
        self.source = ""
        self.count = 0
        # When the first step began and ended, when the present one began, and when the latest ended.
        self.first_began = self.first_ended = self.began = self.ended = 0.0
        self.steady, self.between = Means(), Means()
        self._readings: list[list[int]] = []
        self._steps_per_reading = 1

    @property
    def steady_seconds(self) -> float:
        return self.ended - self.first_ended

    def begin(self, now: float) -> None:
        if self.count:
            self.between.add(now - self.ended)
        else:
            self.first_began = now
        self.began = now

    def end(self, now: float) -> None:
        if self.count:
            self.steady.add(now - self.began)
        else:
            self.first_ended = now
        self.count, self.ended = self.count + 1, now

    def read_memory(self) -> None:
        if (self.count - 1) % self._steps_per_reading == 0:
            self._readings.append([gauge() or 0 for gauge in GAUGES.values()])
        if len(self._readings) > MAX_READINGS:
            self._readings, self._steps_per_reading = self._readings[::2], 2 * self._steps_per_reading

    @property
    def resident_growth(self) -> int:
        resident = list(GAUGES).index("resident")
        return self._readings[-1][resident] - self._readings[0][resident] if self._readings else 0

    def memory(self) -> Repeated | None:
        sizes = dict(zip(GAUGES, map(list, zip(*self._readings))))
        return Repeated([], self.count, sizes, self._steps_per_reading) if sizes else None

    def spans(self, started: float) -> list[Span]:
        """`started` is when the program did."""
        phases = {
            START_UP: [self.first_began - started],
            FIRST_STEP: [self.first_ended - self.first_began],
            STEADY_STEP: self.steady.values,
            BETWEEN_STEPS: self.between.values if self.kind is not Kind.OPTIMIZER else [],
        }
        return [Span(self.source, phase, STEPS, {"step": self.name}, times) for phase, times in phases.items() if times]
