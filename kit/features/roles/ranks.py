"""Time against the number of ranks, for the role `scaling`, and a whole step by line, for the role `share`."""

import statistics
from collections.abc import Iterator

from kit.base.figures import amount, listed, span, times
from kit.model.comparison import SIDES, Comparison, Which
from kit.model.result import Result
from kit.model.section import Columns, Plot, Section, Table
from kit.report.rows import line_table
from kit.report.view import MAX_DETAILED
from kit.report.wording.naming import side_name, value_text

COLUMNS: Columns = {
    "Ranks": "figure",
    "Side": "text",
    "Time per call": "figure",
    "Each rank, against the slowest": "text",
}
COLUMNS |= {"Threads": "detail", "CPU time": "detail", "Forced switches": "detail"}


def ranks(result: Result) -> Iterator[Section]:
    measured = sorted((c for c in (*result.having("scaling"), *result.main) if c.ratio), key=lambda c: c.ranks)
    has_curve = len({comparison.ranks for comparison in measured}) > 1
    if has_curve or (measured and measured[0].ranks > 1 and not result.is_sweep):
        shown = measured if has_curve else measured[:MAX_DETAILED]
        rows = [row for comparison in shown for which in SIDES if (row := _rank_row(result, comparison, which))]
        table = Table(columns=COLUMNS, rows=rows)
        remark = "A call ends with its slowest rank. CPU time and forced context switches are per call, over all ranks."
        yield Section(title="Ranks", plot=_curve(result, shown) if has_curve else None, table=table, remarks=[remark])
    for whole_step in result.having("share")[:4]:
        if whole_step.explanation and whole_step.explanation.lines:
            title = f"Share of a whole step on {side_name(result, whole_step, 'candidate')}, by line"
            yield Section(title=title, text=_own_case(result, whole_step), table=line_table(whole_step.explanation))


def _own_case(result: Result, whole_step: Comparison) -> str:
    """The lines that run depend on the arguments, and the report lists only those of the main comparison."""
    usual = next((comparison.case for comparison in result.main if comparison.cell == whole_step.cell), {})
    own = [f"{key}={value_text(value)}" for key, value in whole_step.case.items() if usual.get(key) != value]
    return f"This is a separate run with {listed(own)}, so it may have lines that the others skip." if own else ""


def _rank_row(result: Result, comparison: Comparison, which: Which) -> list[str]:
    samples = [sample for pair in comparison.pairs if (sample := getattr(pair, which)).cpu_time is not None]
    if not samples:
        return []
    name = side_name(result, comparison, which)
    if which == "candidate":
        time = comparison.metrics["time"]
        name += f"\n{time.verdict}, {times(time.ratio)} ({span(time)})"
    by_rank = zip(*(sample.rank_times or [sample.mean] for sample in samples), strict=True)
    means = [statistics.fmean(rank) for rank in by_rank]
    per_rank = ", ".join(f"{mean / (max(means) or 1):.0%}" for mean in means)
    per_call = amount(getattr(comparison.metrics["time"], which), "s")
    cpu = amount(statistics.fmean(sample.cpu_time for sample in samples), "s")
    counted = [sample.switches for sample in samples if sample.switches is not None]
    switches = f"{statistics.fmean(counted):,.1f}" if counted else "–"
    return [str(comparison.ranks), name, per_call, per_rank, str(samples[-1].threads or "–"), cpu, switches]


def _curve(result: Result, comparisons: list[Comparison]) -> Plot:
    lines: dict[str, dict[float, float]] = {}
    for comparison in comparisons:
        for which in SIDES:
            line = lines.setdefault(side_name(result, comparison, which), {})
            line.setdefault(comparison.ranks, getattr(comparison.metrics["time"], which))
    series = {name: sorted(points.items()) for name, points in lines.items()}
    return Plot(kind="times", x="ranks", y="time per call, slowest rank", series=series)
