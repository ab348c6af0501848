"""The plots that matplotlib draws, as SVG."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from kit.base import drawing
from kit.base.drawing import BAND, FAINT, STYLES, Picture, draw_picture, label
from kit.base.figures import amount
from kit.model.section import Plot

MAX_TICKS = 10


def ratio_axis(axes: Any, name: str, values: Sequence[float | None], margin: float, most_ticks: int) -> None:
    low, high, ticks = drawing.ratio_axis(values, margin, most_ticks)
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    axis.set_ticks(ticks, [drawing.tick_text(tick) for tick in ticks])
    axis.set_ticks([], minor=True)
    axes.set(**{f"{name}lim": (low, high)})
    (axes.axvspan if name == "x" else axes.axhspan)(1 / (1 + margin), 1 + margin, color=BAND, zorder=0)
    (axes.axvline if name == "x" else axes.axhline)(1, color=FAINT, linewidth=0.8, zorder=1)


def _curve_axes(axes: Any, plot: Plot, margin: float) -> None:
    """On two log axes, a cost that has gained a power of the value is a straight line."""
    values = sorted({x for series in plot.series.values() for x, _ in series})
    ends = [end for series in plot.intervals.values() for interval in series for end in interval]
    ratio_axis(axes, "y", [*ends, *(y for series in plot.series.values() for _, y in series)], margin, 6)
    if not plot.labels and values[0] > 0:
        axes.set(xscale="log")
        axes.set_xticks([], minor=True)
    shown = values[:: math.ceil(len(values) / MAX_TICKS)]
    texts = [label(plot.labels[int(x)]) if plot.labels else f"{x:,.10g}" for x in shown]
    slants = sum(map(len, texts)) > 30
    axes.set_xticks(shown, texts, rotation=45 * slants, ha="right" if slants else "center")


def of_section(plot: Plot, margin: float) -> Picture | None:
    points = [point for series in plot.series.values() for point in series]
    # The first of several lines is the baseline, which is drawn in grey.
    styles = [STYLES["inconclusive"], *STYLES.values()] if plot.kind == "times" else list(STYLES.values())

    def draw(axes: Any, narrow: bool) -> None:
        for (name, series), (colour, marker) in zip(plot.series.items(), itertools.cycle(styles)):
            if series:
                style = marker if plot.kind == "ratios" else marker + "-"
                axes.plot(
                    *zip(*series, strict=True),
                    style,
                    color=colour,
                    label=label(name, 18, 4) if narrow else label(name, 26, 3),
                )
                for (x, _), interval in zip(series, plot.intervals.get(name, ()), strict=False):
                    axes.vlines(x, *interval, color=colour)
        if plot.kind == "curve":
            _curve_axes(axes, plot, margin)
        elif plot.kind == "times":
            axes.set(xticks=sorted({x for x, _ in points}), ylim=(0, None))
            axes.yaxis.set_major_formatter(lambda value, _: amount(value, "s"))
        else:
            ratio_axis(axes, "x", [x for x, _ in points], margin, 5 if narrow else 8)
            ratio_axis(axes, "y", [y for _, y in points], margin, 5 if narrow else 8)
            axes.plot([1e-3, 1e3], [1e-3, 1e3], ":", color=FAINT, linewidth=1)
        axes.set(xlabel=plot.x, ylabel=plot.y)
        axes.figure.legend(frameon=False, loc="outside upper center", ncols=2 if narrow else 3)

    return draw_picture(draw, (3.6, 3.8), f"{plot.y} against {plot.x}") if points else None
