"""Each ratio with its interval. Every report has this plot, and matplotlib would add a second to every command."""

import math
from collections.abc import Sequence
from typing import Any

from kit.base import drawing
from kit.base.figures import times
from kit.model.comparison import Metric
from kit.report.rendering import templates

# Lengths are points.
PER_INCH = 72
CHARACTER = 5.8
AXIS_HEIGHT = 40


def ratios(names: Sequence[str], metrics: Sequence[Metric], margin: float, what: str) -> drawing.Picture:
    wide = _draw(names, metrics, margin, f"{what}, over the baseline's", narrow=False)
    narrow = _draw(names, metrics, margin, f"{what} ratio", narrow=True)
    return drawing.Picture(wide, narrow, f"The ratio of {what}, with its interval")


def _draw(names: Sequence[str], metrics: Sequence[Metric], margin: float, title: str, narrow: bool) -> str:
    labels = [drawing.label(name, narrow).split("\n") for name in names]
    width, row_height = PER_INCH * (drawing.NARROW if narrow else drawing.WIDE), 36 if narrow else 30
    left = 10 + CHARACTER * max(len(line) for lines in labels for line in lines)
    right = width - 20
    axis = drawing.ratio_axis([end for metric in metrics for end in drawing.ends(metric)], margin, 4 if narrow else 8)

    def x(ratio: float) -> float:
        share = math.log(min(axis.high, max(axis.low, ratio)) / axis.low) / math.log(axis.high / axis.low)
        return round(left + share * (right - left), 1)

    rows: list[dict[str, Any]] = [
        {"lines": lines, "metric": metric, "y": 8 + (number + 0.5) * row_height}
        for number, (lines, metric) in enumerate(zip(labels, metrics, strict=True))
    ]
    bottom = 12 + len(rows) * row_height
    frame = {"width": width, "height": bottom + AXIS_HEIGHT, "left": left, "right": right, "bottom": bottom}
    template = templates().get_template("forest.svg")
    svg = template.render(
        frame, rows=rows, ticks=axis.ticks, x=x, margin=margin, title=title, drawing=drawing, times=times
    )
    return drawing.uri(svg.encode())
