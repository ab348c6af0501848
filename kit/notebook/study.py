"""The sections that show the supporting roles of the shipped notebooks: scaling, share and remedy."""

import math
import statistics
from collections.abc import Iterator

from kit.base.figures import amount, span, times
from kit.model.comparison import SIDES, Comparison, Which
from kit.model.result import Result
from kit.model.section import Columns, Plot, Section, Table
from kit.report.answers import focus
from kit.report.naming import side_name
from kit.report.view import MAX_DETAILED, line_table

COLUMNS: Columns = {"Ranks": "figure", "Side": "text", "Time per call, by rank": "text"}
COLUMNS |= {"Threads": "detail", "CPU time": "detail", "Forced switches": "detail"}


def ranks(result: Result) -> Iterator[Section]:
    measured = sorted((c for c in (*result.having("scaling"), *result.main) if c.ratio), key=lambda c: c.ranks)
    has_curve = len({comparison.ranks for comparison in measured}) > 1
    if has_curve or (measured and measured[0].ranks > 1 and not result.is_sweep):
        shown = measured if has_curve else measured[:MAX_DETAILED]
        rows = [row for each in shown for which in SIDES if (row := _rank_row(result, each, which))]
        table = Table(columns=COLUMNS, rows=rows)
        remark = "CPU time and involuntary context switches are per call, summed over the ranks."
        yield Section(title="Ranks", plot=_curve(result, shown) if has_curve else None, table=table, remarks=[remark])
    for each in result.having("share")[:4]:
        if each.explanation and each.explanation.lines:
            title = f"Share of a whole step on {side_name(result, each, 'candidate')}, by line"
            yield Section(title=title, table=line_table(each.explanation))


def _rank_row(result: Result, comparison: Comparison, which: Which) -> list[str]:
    samples = [sample for pair in comparison.pairs if (sample := getattr(pair, which)).cpu_time is not None]
    if not samples:
        return []
    name = side_name(result, comparison, which)
    if which == "candidate":
        time = comparison.metrics["time"]
        name += f"\n{time.verdict}, {times(time.ratio)} ({span(time)})"
    by_rank = zip(*(sample.rank_times or [sample.mean] for sample in samples), strict=True)
    each = ", ".join(amount(statistics.fmean(rank), "s").replace(" ", "\N{NO-BREAK SPACE}") for rank in by_rank)
    cpu = amount(statistics.fmean(sample.cpu_time for sample in samples), "s")
    counted = [sample.switches for sample in samples if sample.switches is not None]
    switches = f"{statistics.fmean(counted):,.1f}" if counted else "–"
    return [str(comparison.ranks), name, each, str(samples[-1].threads or "–"), cpu, switches]


def _curve(result: Result, comparisons: list[Comparison]) -> Plot:
    lines: dict[str, dict[float, float]] = {}
    for comparison in comparisons:
        for which in SIDES:
            line = lines.setdefault(side_name(result, comparison, which), {})
            line.setdefault(comparison.ranks, getattr(comparison.metrics["time"], which))
    series = {name: sorted(points.items()) for name, points in lines.items()}
    return Plot(kind="times", x="ranks", y="time per call, slowest rank", series=series)


def remedies(result: Result) -> Section | None:
    """Show the remedies of the cell in focus, after the side that they are meant to cure."""
    main = focus(result)
    tried = [each for each in result.having("remedy") if main and each.cell == main.cell]
    if main is None or not tried:
        return None
    advice = _recommendation(main, tried) if main.verdict == "regressed" else ""
    return Section(
        title="Remedies",
        text=advice or "There is no confirmed slowdown to remedy. The alternatives are shown all the same.",
        comparisons={f"{side_name(result, main, 'candidate')} as it is": main} | {c.candidate: c for c in tried},
        remarks=[f"{c.candidate}: {c.outputs_detail}" for c in tried if c.outputs != "same" and c.outputs_detail],
        advice=advice,
    )


def _recommendation(main: Comparison, tried: list[Comparison]) -> str:
    """Recommend the fastest remedy that removes the slowdown, preferring one that keeps the outputs."""
    limit = math.sqrt(main.ratio or 1)
    working = [c for c in tried if c.verdict != "regressed" and (c.deciding.high or math.inf) < limit]
    working.sort(key=lambda comparison: comparison.ratio or 0)
    if not working:
        return "None of the remedies was shown to remove the slowdown."
    best = working[0]
    text = f"The fastest remedy is “{best.candidate}”, at {times(best.ratio)} the baseline's time"
    if best.outputs == "same":
        return f"{text}, with the same outputs."
    text += f", but its outputs are {best.outputs}."
    safe = next((comparison for comparison in working if comparison.outputs == "same"), None)
    return text + (f" To keep the baseline's outputs, use “{safe.candidate}” ({times(safe.ratio)})." if safe else "")


SECTIONS = [ranks, remedies]
