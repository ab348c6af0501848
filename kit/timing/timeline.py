"""Memory and GPU utilization over time."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kit.base.drawing import FAINT, STYLES, Picture, draw_picture, label

MAX_POINTS = 200


class TimelinePoint(NamedTuple):
    """Sizes are MiB, and utilization is in percent. None was not measured."""

    seconds: float
    host_memory: float
    gpu_memory: float | None = None
    gpu_utilization: float | None = None


class Timeline(tuple[TimelinePoint, ...]):
    """A sequence of points, which a notebook shows as a plot."""

    def _repr_html_(self) -> str:
        return timelines_html({"": self})


def thinned(points: Sequence[TimelinePoint], most: int = MAX_POINTS) -> list[TimelinePoint]:
    """Merge neighbours until there are few enough. Each figure keeps its peak."""
    size = math.ceil(len(points) / most) or 1
    groups = (points[start : start + size] for start in range(0, len(points), size))
    return [TimelinePoint._make(map(_highest, zip(*group, strict=True))) for group in groups]


def _highest(figures: Sequence[float | None]) -> float | None:
    return max((round(figure, 4) for figure in figures if figure is not None), default=None)


def is_worth_plotting(timelines: Mapping[str, Sequence[TimelinePoint]]) -> bool:
    """A plot of flat lines is not worth its room, or the time to draw it."""
    points = [point for timeline in timelines.values() for point in timeline]
    sizes = [point.host_memory for point in points]
    return any(point.gpu_memory for point in points) or max(sizes, default=0) - min(sizes, default=0) > 16


def timelines_html(timelines: Mapping[str, Sequence[TimelinePoint]]) -> str:
    picture = plot_timelines(timelines)
    return f'<img src="{picture.wide}" alt="{picture.description}" style="max-width:100%">'


def plot_timelines(named: Mapping[str, Sequence[TimelinePoint]]) -> Picture:
    """Draw a panel for each figure that was measured, and in each a line for each timeline."""
    titles = {
        "host_memory": "Host memory, MiB",
        "gpu_memory": "GPU memory, MiB",
        "gpu_utilization": "GPU utilization, %",
    }
    points = [point for timeline in named.values() for point in timeline]
    fields = [field for field in titles if any(getattr(point, field) is not None for point in points)]
    # The first of several is the baseline. It is also dashed, for readers who cannot tell the colours apart.
    styles = [(FAINT, "--")] * (len(named) > 1) + [(colour, "-") for colour, _ in STYLES.values()]

    def draw(panels: Any, narrow: bool) -> None:
        for axes, field in zip(panels if fields[1:] else [panels], fields, strict=True):
            for (name, timeline), (colour, dashes) in zip(named.items(), itertools.cycle(styles)):
                known = [(m.seconds, getattr(m, field)) for m in timeline if getattr(m, field) is not None]
                if known:
                    axes.plot(*zip(*known, strict=True), dashes, color=colour, label=label(str(name)))
            axes.set_title(titles[field], loc="left", fontsize=9.5)
            axes.set(xlim=(0, None), ylim=(0, 105 if field == "gpu_utilization" else 1.08 * axes.get_ylim()[1]))
        axes.set_xlabel("seconds")
        if len(named) > 1:
            lines = axes.figure.axes[0].lines
            axes.figure.legend(handles=lines, frameon=False, loc="outside upper center", ncols=1 if narrow else 3)

    height = 0.9 + 1.4 * len(fields)
    return draw_picture(draw, (height, height + 0.3), "Memory and GPU utilization over time", len(fields))
