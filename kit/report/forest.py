"""Each ratio with its interval. Every report has this plot, and matplotlib would add a second to every command."""

import math
from collections.abc import Sequence
from typing import Any

from kit.base import drawing
from kit.model.comparison import Metric
from kit.report.rendering import templates
from kit.report.rows import Row

# Lengths are points.
PER_INCH = 72
FONT_SIZE, LINE_HEIGHT, BAR_HEIGHT, AXIS_HEIGHT = 9.5, 11, 30, 40
# The statuses that are drawn as another verdict than their metric's.
_DRAWN_AS = {"fixed": "unchanged"}


def ratios(rows: Sequence[Row], margin: float, what: str) -> drawing.Picture:
    wide = _draw(rows, margin, f"{what}, as a multiple of the baseline's", narrow=False)
    narrow = _draw(rows, margin, f"{what} (baseline = 1×)", narrow=True)
    return drawing.Picture(wide, narrow, f"The ratio of {what}, with its interval")


def _width(line: str) -> float:
    """Return no less than a line's width in any sans-serif font."""
    return FONT_SIZE * sum(
        1 if c in "MWmw@%" or not c.isascii() else 0.78 if c.isupper() or c in "=<>+#&~^" else 0.64 for c in line
    )


def _lines(name: str, room: float) -> list[str]:
    """Wrap a label as wide as fits."""
    wrapped = (drawing.label(name, characters, 3).split("\n") for characters in range(42, 0, -2))
    return next(lines for lines in wrapped if max(map(_width, lines)) <= room)


def _is_placed(metric: Metric) -> bool:
    """An estimate with no interval may be one disturbed pair, and a mark for it would look like a finding."""
    return bool(metric.ratio and (metric.high or metric.verdict != "inconclusive"))


def _draw(rows: Sequence[Row], margin: float, title: str, narrow: bool) -> str:
    """A phone has no room beside the bars, so there each label stands above its bar."""
    width = PER_INCH * (drawing.NARROW if narrow else drawing.WIDE)
    labels = [_lines(row.name, width - 6 if narrow else width / 2) for row in rows]
    left, right = 16 if narrow else 10 + max(_width(line) for lines in labels for line in lines), width - 20
    ends = [end for row in rows if _is_placed(row.metric) for end in drawing.ends(row.metric)]
    axis = drawing.ratio_axis(ends, margin, 5 if narrow else 8)

    def x(ratio: float) -> float:
        share = math.log(min(axis.high, max(axis.low, ratio)) / axis.low) / math.log(axis.high / axis.low)
        return round(left + share * (right - left), 1)

    drawn: list[dict[str, Any]] = []
    top = 6.0
    for row, lines in zip(rows, labels, strict=True):
        text_height = LINE_HEIGHT * len(lines)
        height = text_height + BAR_HEIGHT if narrow else max(BAR_HEIGHT, text_height + 4)
        y = top + (height - BAR_HEIGHT / 2 + 2 if narrow else height / 2 + 2)
        entry = {"lines": lines, "metric": row.metric, "y": y, "is_placed": _is_placed(row.metric)}
        entry["style"] = _DRAWN_AS.get(row.state, row.metric.verdict)
        entry["text_y"] = top + LINE_HEIGHT if narrow else y + 3.5 - (text_height - LINE_HEIGHT) / 2
        drawn.append(entry)
        top += height
    bottom = top + 6
    frame = {"width": width, "height": bottom + AXIS_HEIGHT, "left": left, "right": right, "bottom": bottom}
    template = templates().get_template("forest.svg")
    svg = template.render(
        frame, rows=drawn, ticks=axis.ticks, x=x, margin=margin, title=title, narrow=narrow, drawing=drawing
    )
    return drawing.uri(svg.encode())
