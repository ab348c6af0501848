"""What a report says of a flat script's regions."""

from collections import Counter

from kit.base.figures import amount, listed, span, times
from kit.model.comparison import Comparison
from kit.model.remark import Remark
from kit.model.result import Result
from kit.model.section import Table
from kit.model.workload import Region
from kit.report.wording.audience import Audience
from kit.worker.messages import BETWEEN_STEPS, START_UP


def name(region: Region) -> str:
    if region.is_of_steps:
        return region.end
    rest = ", ".join(str(v) if key == "clock" else f"{key}={v}" for key, v in region.case.items() if key != "lines")
    return lines_of(region) + (f" ({rest})" if rest else "")


def lines_of(region: Region) -> str:
    first, last = region.lines
    return f"line {first}" if first == last else f"lines {first}–{last}"


def code(result: Result, comparison: Comparison, region: Region) -> str:
    if region.is_of_steps:
        return region.step if region.is_steady_step else ""
    step = result.step_of(comparison)
    lines = step.workload.source.split("\n")[region.lines[0] - 1 : region.lines[1]] if step else []
    text = "; ".join(line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#"))
    return text if len(text) <= 100 else text[:99] + "…"


def place(region: Region) -> str:
    """Return where something happens, as the end of a sentence."""
    phases = {START_UP: "in its start-up", BETWEEN_STEPS: "between its steps"}
    return phases.get(region.end, f"in its {region.end}") if region.is_of_steps else f"on {name(region)}"


def steps(result: Result, focus: Comparison, audience: Audience) -> str:
    """Give each phase of a script's steps its figures, and say what a step is."""
    alike = [c for c in result.comparisons if (c.step, c.cell) == (focus.step, focus.cell)]
    alike = [c for c in alike if any(figures.region.is_steady_step for figures in c.regions)]
    # A search keeps to the one phase that regressed, and only its ends have the others.
    own = [c for c in alike if (c.baseline, c.candidate) == (focus.baseline, focus.candidate)]
    whole = next(iter(own or alike), None)
    phases = [figures for figures in (whole.regions if whole else ()) if figures.region.is_of_steps]
    step = next((region.step for region in (focus.region, *(f.region for f in phases)) if region and region.step), "")
    if not step:
        return ""
    figures = [
        f"{f.region.end} {amount(f.time.baseline, 's')} → {amount(f.time.candidate, 's')} ({f.time.verdict})"
        for f in phases
    ]
    listing = ", ".join(figures).capitalize() if own else f"Between the ends of the search: {', '.join(figures)}"
    sentences = [f"{listing}." if figures else "", f"A step is {step}."]
    runs = [*focus.pairs, *focus.loops, *(whole.pairs + whole.loops if whole else ())]
    if any(pair.stopped for pair in runs):
        finding = "The program was stopped after some steps, so the rest of it was not measured."
        advice = f"For that, use {result.plan.front.format_option('lines', 'all')}."
        sentences.append(audience.told(Remark(finding=finding, advice=advice)))
    return " ".join(filter(None, sentences))


def where(result: Result, focus: Comparison) -> str:
    slower = [name(figures.region) for figures in focus.regions if figures.time.verdict == "regressed"]
    within = f"Within the script, {listed(slower)} regressed." if slower else ""
    if focus.region and focus.region.is_of_steps:
        return ""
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
    figures = {"Ratio": "figure", "Interval": "figure", "Before": "detail", "After": "detail"}
    return Table.model_validate({"columns": {"Region": "text", "Verdict": "label", **figures}, "rows": rows})
