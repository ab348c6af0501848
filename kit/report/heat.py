"""A sweep's heat map, as a table: it needs no picture, and every cell can be read."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kit.base.figures import MARKS, METRIC_NAMES, times
from kit.model.comparison import Comparison
from kit.model.workload import BENCHMARK
from kit.report.answers.states import state
from kit.report.wording.naming import value_text

MAX_CELLS = 12000


@dataclass(frozen=True)
class HeatCell:
    text: str
    shade: str


@dataclass(frozen=True)
class HeatMap:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[HeatCell | None]]]


def heat_maps(comparisons: Sequence[Comparison]) -> list[HeatMap]:
    groups: dict[tuple[str, str, tuple[str, ...]], list[Comparison]] = {}
    seen = Counter(repr((c.metric, c.candidate, c.case)) for c in comparisons)
    for comparison in comparisons:
        # A suite's map would be one column, which its table already is.
        if comparison.case.keys() - {BENCHMARK} and (comparison.pairs or comparison.failure):
            # Cells that differ outside the case, say in threads, would land on the same square.
            repeats = seen[repr((comparison.metric, comparison.candidate, comparison.case))] > 1
            side = (
                f"{comparison.candidate} ({comparison.cell})" if repeats and comparison.cell else comparison.candidate
            )
            groups.setdefault((comparison.metric, side, tuple(comparison.case)), []).append(comparison)
    several = len({candidate for _, candidate, _ in groups}) > 1
    maps = [
        _heat_map(f"{METRIC_NAMES[metric]} on {candidate}" if several else METRIC_NAMES[metric], group)
        for (metric, candidate, _), group in list(groups.items())[:8]
    ]
    return [heat_map for heat_map in maps if len(heat_map.rows) * len(heat_map.columns) <= MAX_CELLS]


def _heat_map(title: str, comparisons: list[Comparison]) -> HeatMap:
    values = {key: dict.fromkeys(value_text(c.case[key]) for c in comparisons) for key in comparisons[0].case}
    keys = [key for key in values if len(values[key]) > 1] or list(values)[:1]
    # The widest parameter that still fits across a page makes the columns.
    fitting = [key for key in keys if len(values[key]) <= 12 and len(keys) > 1]
    across = max(fitting, key=lambda key: len(values[key]), default=None)
    columns = list(values[across]) if across else ["ratio"]
    rows: dict[str, dict[str, HeatCell]] = {}
    for comparison in comparisons:
        name = ", ".join(value_text(comparison.case[key]) for key in keys if key != across)
        rows.setdefault(name, {})[value_text(comparison.case[across]) if across else "ratio"] = _cell(comparison)
    return HeatMap(title, columns, [(name, [row.get(c) for c in columns]) for name, row in sorted(rows.items())])


def _cell(comparison: Comparison) -> HeatCell:
    if comparison.ratio is None:
        return HeatCell("n/a" if state(comparison) == "unsupported" else MARKS[comparison.verdict], "none")
    text = f"{MARKS[comparison.verdict]} {times(comparison.ratio)}"
    if comparison.verdict not in ("regressed", "improved"):
        return HeatCell(text, "flat" if comparison.verdict == "unchanged" else "none")
    depth = 1 + sum(abs(math.log(comparison.ratio)) > math.log(limit) for limit in (1.25, 2))
    return HeatCell(text, f"{'up' if comparison.ratio > 1 else 'down'}{depth}")
