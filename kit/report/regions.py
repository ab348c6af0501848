"""What a report says of a flat script's regions."""

from collections import Counter

from kit.base.figures import amount, listed, span, times
from kit.model.comparison import Comparison
from kit.model.result import Result
from kit.model.section import Table
from kit.model.workload import Region


def name(region: Region) -> str:
    first, last = region.lines
    rest = ", ".join(str(v) if key == "clock" else f"{key}={v}" for key, v in region.case.items() if key != "lines")
    return (f"line {first}" if first == last else f"lines {first}–{last}") + (f" ({rest})" if rest else "")


def code(result: Result, comparison: Comparison, region: Region) -> str:
    step = result.step_of(comparison)
    lines = step.workload.source.split("\n")[region.lines[0] - 1 : region.lines[1]] if step else []
    text = "; ".join(line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#"))
    return text if len(text) <= 100 else text[:99] + "…"


def only(result: Result, focus: Comparison | None) -> Result:
    """Leave out the other regions. The headline, the fix and the pin are all about one."""
    if focus is None or focus.region is None:
        return result
    kept = [each for each in result.comparisons if each.region is None or each.region.case == focus.region.case]
    return result.model_copy(update={"comparisons": kept})


def where(result: Result, focus: Comparison) -> str:
    slower = [name(each.region) for each in focus.regions if each.time.verdict == "regressed"]
    within = f"Within the script, {listed(slower)} regressed." if slower else ""
    if not focus.region or focus.metric == "region_time":
        return within
    own = f"{name(focus.region)}: {code(result, focus, focus.region)}"
    rest = [c for c in result.main if c.region and c.candidate == focus.candidate and c.case != focus.case]
    verdicts = listed([f"{n} {verdict}" for verdict, n in Counter(each.verdict for each in rest).most_common()])
    return f"The script’s {own}" + (f" — Its other regions: {verdicts}." if rest else "")


def table(result: Result, whole: Comparison) -> Table:
    rows = [
        [
            f"{name(each.region)}\n{code(result, whole, each.region)}",
            each.time.verdict,
            times(each.time.ratio),
            span(each.time),
            amount(each.time.baseline, "s"),
            amount(each.time.candidate, "s"),
        ]
        for each in whole.regions
    ]
    figures = {"Ratio": "figure", "Interval": "figure", "Baseline": "detail", "Candidate": "detail"}
    return Table.model_validate({"columns": {"Region": "text", "Verdict": "label", **figures}, "rows": rows})
