"""Memory and GPU utilization over time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

MAX_MOMENTS = 200


class Moment(NamedTuple):
    """Sizes are MiB, and utilization is in percent. None was not measured."""

    seconds: float
    host_memory: float
    gpu_memory: float | None = None
    gpu_utilization: float | None = None


class Timeline(tuple[Moment, ...]):
    """A sequence of moments, which a notebook shows as a plot."""

    def _repr_html_(self) -> str:
        from kit.report.measurements import timelines_html

        return timelines_html({"": self})


def thinned(moments: Sequence[Moment], most: int = MAX_MOMENTS) -> list[Moment]:
    """Merge neighbours until there are few enough. Each figure keeps its peak."""
    size = math.ceil(len(moments) / most) or 1
    groups = (moments[start : start + size] for start in range(0, len(moments), size))
    return [Moment._make(map(_highest, zip(*group, strict=True))) for group in groups]


def _highest(figures: Sequence[float | None]) -> float | None:
    return max((round(figure, 4) for figure in figures if figure is not None), default=None)
