"""What a report says of a flat script's regions."""

from collections import Counter

from kit.base.figures import amount, listed, span, times
from kit.model.comparison import Comparison
from kit.model.result import Result
from kit.model.section import Table
from kit.model.workload import Region


def name(region: Region) -> str:
    rest = ", ".join(str(v) if key == "clock" else f"{key}={v}" for key, v in region.case.items() if key != "lines")
    return lines_of(region) + (f" ({rest})" if rest else "")


def lines_of(region: Region) -> str:
    first, last = region.lines
    return f"line {first}" if first == last else f"lines {first}–{last}"


def code(result: Result, comparison: Comparison, region: Region) -> str:
    step = result.step_of(comparison)
    lines = step.workload.source.split("\n")[region.lines[0] - 1 : region.lines[1]] if step else []
    text = "; ".join(line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#"))
    return text if len(text) <= 100 else text[:99] + "…"


def where(result: Result, focus: Comparison) -> str:
    slower = [name(figures.region) for figures in focus.regions if figures.time.verdict == "regressed"]
    within = f"Within the script, {listed(slower)} regressed." if slower else ""
    if not focus.region or focus.metric == "region_time":
        return within
    own = f"{name(focus.region)}: {code(result, focus, focus.region)}"
    rest = [c for c in result.main if c.region and c.candidate == focus.candidate and c.case != focus.case]
    verdicts = listed(
        [f"{n} {verdict}" for verdict, n in Counter(comparison.verdict for comparison in rest).most_common()]
    )
    return f"The script’s {own}" + (f" — Its other regions: {verdicts}." if rest else "")


def table(result: Result, whole: Comparison) -> Table:
    rows = [
        [
            f"{name(figures.region)}\n{code(result, whole, figures.region)}",
            figures.time.verdict,
            times(figures.time.ratio),
            span(figures.time),
            amount(figures.time.baseline, "s"),
            amount(figures.time.candidate, "s"),
        ]
        for figures in whole.regions
    ]
    figures = {"Ratio": "figure", "Interval": "figure", "Baseline": "detail", "Candidate": "detail"}
    return Table.model_validate({"columns": {"Region": "text", "Verdict": "label", **figures}, "rows": rows})
