"""What all plots share. A verdict has a shape as well as a colour."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

INK, FAINT, BAND = "#1c2430", "#5b6675", "#e6eaf0"
STYLES = {
    "regressed": ("#b42318", "^"),
    "improved": ("#0b6bcb", "v"),
    "unchanged": ("#1d7044", "s"),
    "inconclusive": (FAINT, "o"),
    "failed": (FAINT, "x"),
}
# Inches, for a desktop and for a phone.
WIDE, NARROW = 8.6, 3.7


@dataclass(frozen=True)
class Picture:
    """Data URIs for a desktop and for a phone. As an image, an SVG cannot run or load anything."""

    wide: str
    narrow: str
    description: str


def uri(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def label(text: str, width: int = 44, lines: int = 2) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, width, max_lines=lines, placeholder="…")


class RatioAxis(NamedTuple):
    low: float
    high: float
    ticks: list[float]


def ratio_axis(values: Sequence[float | None], margin: float, most_ticks: int) -> RatioAxis:
    """Lay out a log axis that has round ticks however narrow or wide its range."""
    known = [value for value in values if value]
    low, high = min(1 / (1 + 2 * margin), *known, 1), max(1 + 2 * margin, *known, 1)
    pad = (high / low) ** 0.08
    low, high = low / pad, high * pad
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ladders = [[step * n for n in range(1, 60)] for step in (0.05, 0.1, 0.25, 0.5) if high / low < 5]
    ladders += [[m * 10.0**d for d in decades for m in ms] for ms in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))]
    inside = [[tick for tick in ladder if low <= tick <= high] for ladder in ladders]
    sparsest = inside[-1][:: math.ceil(len(inside[-1]) / most_ticks)]
    return RatioAxis(low, high, next((rungs for rungs in inside if len(rungs) <= most_ticks), sparsest))


def tick_text(ratio: float) -> str:
    return f"{ratio:,.5g}×"


def ends(metric: Any) -> list[float | None]:
    # A very wide interval runs off the plot, instead of squeezing every other one.
    return [metric.ratio, *(end for end in (metric.low, metric.high) if end and 0.25 < end / metric.ratio < 4)]


_SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kit",
    # A label is the user's text, and `$` in it is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 9.5,
    "text.color": INK,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw_picture(
    draw: Callable[[Any, bool], None], height: tuple[float, float], description: str, rows: int = 1
) -> Picture:
    # Imported late, since it takes most of a second, and many reports have none of these plots.
    import matplotlib
    from matplotlib.figure import Figure

    uris = []
    for width, tall in zip((WIDE, NARROW), height, strict=True):
        with matplotlib.rc_context(matplotlib.rcParamsDefault), matplotlib.rc_context(_SETTINGS):
            figure = Figure(figsize=(width, tall), layout="constrained")
            draw(figure.subplots(rows, sharex=True), width == NARROW)
            svg = io.BytesIO()
            with warnings.catch_warnings(action="ignore"):
                figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        uris.append(uri(svg.getvalue()))
    return Picture(uris[0], uris[1], description)
