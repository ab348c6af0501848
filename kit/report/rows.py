"""The rows of a report's tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from kit.base import figures
from kit.model.comparison import Comparison, Metric
from kit.model.findings import Explanation
from kit.model.section import Table
from kit.report.answers import states

# A first call this long, and this many times a later one, has compiled or loaded something.
COLD_SECONDS, COLD_FACTOR = 1, 50


@dataclass(frozen=True)
class Row:
    name: str
    comparison: Comparison
    fix_status: str = ""

    @property
    def state(self) -> str:
        return states.state(self.comparison, self.fix_status)

    @property
    def metric(self) -> Metric:
        return self.comparison.deciding


def ratio_cells(metric: Metric) -> tuple[str, str]:
    """Return the ratio and its interval. A baseline mostly keeps nothing, so growth has its difference instead."""
    if metric.at_least:
        return f"≥ {figures.times(metric.ratio)}", figures.NOTHING
    if metric.unit != "MiB/call" or metric.baseline is None or metric.candidate is None:
        return figures.times(metric.ratio), figures.span(metric)
    gap = metric.candidate - metric.baseline
    return f"{'−' if gap < 0 else '+'}{figures.amount(abs(gap), metric.unit)}", figures.NOTHING


def named_rows(comparisons: dict[str, Comparison]) -> list[Row]:
    return [Row(name, comparison) for name, comparison in comparisons.items()]


def line_table(explanation: Explanation) -> Table:
    rows = [[f"{s.line}: {s.code}", f"{s.baseline:.0%}", f"{s.candidate:.0%}"] for s in explanation.lines]
    return Table(columns={"Line of the workload": "text", "Baseline": "figure", "Candidate": "figure"}, rows=rows)


def extra_metrics(rows: Sequence[Row]) -> dict[str, str]:
    """Return the further columns that these rows need."""
    present = {name for row in rows for name in row.comparison.metrics if _is_extra(row.comparison, name)}
    titles = {"first_call": "Compile or cold start", "gmem": "gmem", "gpu_memory": "Allocator peak"}
    return {name: title for name, title in titles.items() if name in present}


def _is_extra(comparison: Comparison, name: str) -> bool:
    cold, warm = comparison.metrics[name].candidate or 0, comparison.deciding.candidate or 0
    compiles = name == "first_call" and cold > max(COLD_SECONDS, COLD_FACTOR * warm)
    return compiles or comparison.metric in ("cmem", "gmem")


def extra_figures(comparison: Comparison, name: str) -> str:
    metric = comparison.metrics.get(name)
    if metric is None or not _is_extra(comparison, name):
        return figures.NOTHING
    return f"{figures.amount(metric.baseline, metric.unit)} → {figures.amount(metric.candidate, metric.unit)}"
