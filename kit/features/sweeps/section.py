"""The curve of a sweep over the values of a parameter."""

import math
import statistics
from collections import defaultdict
from typing import Any, NamedTuple

from kit.base.figures import METRIC_NAMES, times
from kit.model.comparison import SIDES, Comparison, Metric
from kit.model.result import Result
from kit.model.section import Plot, Section
from kit.report.answers.deciding import Answers
from kit.report.view import SectionWriter
from kit.report.wording import regions
from kit.report.wording.naming import side_name, value_text

MAX_CURVES = 4
# A fixed cost hides the power at small values, so it is fitted to this many of the largest.
FITTED_POINTS = 3


class Point(NamedTuple):
    value: Any
    metric: Metric
    comparison: Comparison


class SweepSection(SectionWriter):
    def about_sweep(self, answers: Answers) -> dict[str, str]:
        name, curves = _curves(answers.result)
        if not curves:
            return {}
        label, points = next(iter(curves.items()))
        ends = [f"{times(point.metric.ratio)} at {name}={value_text(point.value)}" for point in (points[0], points[-1])]
        lead = f"For {label}, the" if len(curves) > 1 else "The"
        return {
            "How it scales": f"{lead} ratio is {ends[0]} and {ends[1]}. {_powers(answers.result, name, points)}".strip()
        }

    def sections(self, answers: Answers) -> dict[str, list[Section]]:
        name, curves = _curves(answers.result)
        if not curves:
            return {}
        every = [point for points in curves.values() for point in points]
        has_numbers = all(_number(point.value) is not None for point in every)
        labels = [] if has_numbers else list(dict.fromkeys(value_text(point.value) for point in every))

        def x(point: Point) -> float:
            return labels.index(value_text(point.value)) if labels else _number(point.value) or 0

        plot = Plot(
            kind="curve",
            x=name,
            y=f"{METRIC_NAMES[every[0].comparison.main_metric]} (baseline = 1×)",
            series={label: [(x(p), p.metric.ratio or 1) for p in points] for label, points in curves.items()},
            intervals={label: [_interval(p.metric) for p in points] for label, points in curves.items()},
            labels=labels,
            caption="Bars are 95% intervals. A change counts when its whole bar is outside the grey margin.",
        )
        return {"sweep": [Section(plot=plot)]}


def _curves(result: Result) -> tuple[str, dict[str, list[Point]]]:
    """Return the first swept parameter, and the points of each curve. The curve that rises highest comes first."""
    name = next((name for step in result.plan.steps for name in step.settings.sweep or ()), "")
    measured = [c for c in result.main if name in c.case and (m := c.metrics.get(c.main_metric)) and m.ratio]
    varying = [key for key in dict.fromkeys(key for c in measured for key in c.case) if key != name]
    varying = [key for key in varying if len({repr(c.case.get(key)) for c in measured}) > 1]
    curves: dict[str, list[Point]] = defaultdict(list)
    for comparison in measured:
        own = comparison.region.case if comparison.region else {}
        parts = [f"{key}={value_text(comparison.case[key])}" for key in varying if key in comparison.case.keys() - own]
        parts += [regions.name(comparison.region)] if comparison.region else []
        label = ", ".join([side_name(result, comparison, "candidate"), *parts])
        curves[label].append(Point(comparison.case[name], comparison.metrics[comparison.main_metric], comparison))
    for points in curves.values():
        if all(_number(point.value) is not None for point in points):
            points.sort(key=lambda point: float(point.value))
    lines = [(label, points) for label, points in curves.items() if len(points) > 1]
    return name, dict(sorted(lines, key=lambda line: -max(point.metric.ratio or 0 for point in line[1]))[:MAX_CURVES])


def _number(value: Any) -> float | None:
    try:
        return float(value) if not isinstance(value, bool) and math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None


def _interval(metric: Metric) -> tuple[float, float]:
    return metric.low or metric.ratio or 1, metric.high or metric.ratio or 1


def _powers(result: Result, name: str, points: list[Point]) -> str:
    """Say by which power of the value each side's cost grows."""
    largest = points[-FITTED_POINTS:]
    values = [_number(point.value) or 0 for point in largest]
    costs = {which: [getattr(point.metric, which) or 0 for point in largest] for which in SIDES}
    if min(values) <= 0 or len(set(values)) < 2 or min(min(side) for side in costs.values()) <= 0:
        return ""
    logs, first = list(map(math.log, values)), largest[0].comparison
    parts = [
        f"{name}^{statistics.linear_regression(logs, list(map(math.log, costs[which]))).slope:z.1f} "
        f"on {side_name(result, first, which)}"
        for which in SIDES
    ]
    start = value_text(largest[0].value)
    return f"From {name}={start} on, the {METRIC_NAMES[first.main_metric]} grows as {parts[0]}, and as {parts[1]}."
