"""The plots that matplotlib draws, as SVG."""

import io
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kit.base.figures import amount
from kit.model.findings import Bisection
from kit.model.section import Plot
from kit.model.timeline import Moment
from kit.report import drawing
from kit.report.answers import short_version
from kit.report.drawing import BAND, FAINT, INK, NARROW, STYLES, WIDE, Picture, ends, label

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


def _picture(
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
        uris.append(drawing.uri(svg.getvalue()))
    return Picture(uris[0], uris[1], description)


def _ratio_axis(axes: Any, name: str, values: Sequence[float | None], margin: float, most_ticks: int) -> None:
    low, high, ticks = drawing.ratio_axis(values, margin, most_ticks)
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    axis.set_ticks(ticks, [drawing.tick_text(tick) for tick in ticks])
    axis.set_ticks([], minor=True)
    axes.set(**{f"{name}lim": (low, high)})
    (axes.axvspan if name == "x" else axes.axhspan)(1 / (1 + margin), 1 + margin, color=BAND, zorder=0)
    (axes.axvline if name == "x" else axes.axhline)(1, color=FAINT, linewidth=0.8, zorder=1)


def search(found: Bisection, margin: float) -> Picture:
    def draw(axes: Any, narrow: bool) -> None:
        points = found.points[::-1] if found.fixed else found.points
        _ratio_axis(axes, "y", [end for point in points if point.ratio for end in ends(point)], margin, 6)
        for place, point in enumerate(points):
            colour, marker = STYLES[{"good": "unchanged", "bad": "regressed", "skipped": "failed"}[point.status]]
            height = point.ratio or (axes.get_ylim()[1] if point.status == "bad" else 1)
            axes.vlines(place, point.low or height, point.high or height, color=colour, linewidth=2)
            face = colour if point.certain else "white"
            axes.plot(place, height, marker=marker, color=colour, markerfacecolor=face, markersize=7, clip_on=False)
        labels = [short_version(point.version) for point in points]
        slant = narrow or sum(map(len, labels)) > 70
        axes.set_xticks(range(len(points)), labels, rotation=45 * slant, ha="right" if slant else "center")
        axes.set_ylabel("over the good end")

    return _picture(draw, (2.8, 3.0), "Every point that the search measured")


def timelines(named: Mapping[str, Sequence[Moment]]) -> Picture:
    """Draw a panel for each figure that was measured, and in each a line for each timeline."""
    titles = {
        "host_memory": "Host memory, MiB",
        "gpu_memory": "GPU memory, MiB",
        "gpu_utilization": "GPU utilization, %",
    }
    moments = [moment for timeline in named.values() for moment in timeline]
    fields = [field for field in titles if any(getattr(moment, field) is not None for moment in moments)]
    # The first of several is the baseline. It is also dashed, for readers who cannot tell the colours apart.
    styles = [(FAINT, "--")] * (len(named) > 1) + [(colour, "-") for colour, _ in STYLES.values()]

    def draw(panels: Any, narrow: bool) -> None:
        for axes, field in zip(panels if fields[1:] else [panels], fields, strict=True):
            for (name, timeline), (colour, dashes) in zip(named.items(), itertools.cycle(styles)):
                points = [(m.seconds, getattr(m, field)) for m in timeline if getattr(m, field) is not None]
                if points:
                    axes.plot(*zip(*points, strict=True), dashes, color=colour, label=label(str(name), False))
            axes.set_title(titles[field], loc="left", fontsize=9.5)
            axes.set(xlim=(0, None), ylim=(0, 105 if field == "gpu_utilization" else 1.08 * axes.get_ylim()[1]))
        axes.set_xlabel("seconds")
        if len(named) > 1:
            lines = axes.figure.axes[0].lines
            axes.figure.legend(handles=lines, frameon=False, loc="outside upper center", ncols=1 if narrow else 3)

    height = 0.9 + 1.4 * len(fields)
    return _picture(draw, (height, height + 0.3), "Memory and GPU utilization over time", len(fields))


def of_study(plot: Plot, margin: float) -> Picture | None:
    points = [point for series in plot.series.values() for point in series]
    # The first of several lines is the baseline, which is drawn in grey.
    styles = [STYLES["inconclusive"], *STYLES.values()] if plot.kind == "times" else list(STYLES.values())

    def draw(axes: Any, narrow: bool) -> None:
        for (name, series), (colour, marker) in zip(plot.series.items(), itertools.cycle(styles)):
            if series:
                style = marker + "-" if plot.kind == "times" else marker
                axes.plot(*zip(*series, strict=True), style, color=colour, label=label(name, False))
        if plot.kind == "times":
            axes.set(xticks=sorted({x for x, _ in points}), ylim=(0, None))
            axes.yaxis.set_major_formatter(lambda value, _: amount(value, "s"))
        else:
            _ratio_axis(axes, "x", [x for x, _ in points], margin, 5 if narrow else 8)
            _ratio_axis(axes, "y", [y for _, y in points], margin, 5 if narrow else 8)
            axes.plot([1e-3, 1e3], [1e-3, 1e3], ":", color=FAINT, linewidth=1)
        axes.set(xlabel=plot.x, ylabel=plot.y)
        axes.figure.legend(frameon=False, loc="outside upper center", ncols=2 if narrow else 4)

    return _picture(draw, (3.6, 3.8), f"{plot.y} against {plot.x}") if points else None
