"""What a run says of itself while it measures."""

from kit.base.figures import METRIC_NAMES, count, span, times
from kit.model.comparison import Comparison
from kit.model.plan import Step
from kit.report.wording import regions
from kit.report.wording.headline import before_and_after
from kit.report.wording.naming import case_part


def about_step(step: Step) -> str:
    what = f"{len(step.cases)} cases of " if len(step.cases) > 1 else ""
    ranks = f" at {step.settings.ranks} ranks" if step.settings.ranks > 1 else ""
    return f"Measuring {what}{step.candidate.label} against {step.baseline.label}{ranks}"


def about_comparison(comparison: Comparison) -> str:
    metric = comparison.deciding
    of_region = comparison.region.case if comparison.region else {}
    own = {key: value for key, value in comparison.case.items() if value != "" and key not in of_region}
    parts = [case_part(key, value)[-40:] for key, value in own.items()]
    case = ", ".join([*parts, regions.name(comparison.region)] if comparison.region else parts)
    what = "" if comparison.metric == "time" else f"{METRIC_NAMES[comparison.metric]} "
    state = f"{count(metric.pairs, 'pair')}, {what}{times(metric.ratio)} ({span(metric)})"
    if comparison.metric == "growth" and comparison.loops:
        state = f"{count(metric.pairs, 'plain loop')}, {what}{before_and_after(metric)}"
    if comparison.method == "counted":
        state = "counted"
    state += f", {count(len(comparison.loops), 'plain loop')}" if comparison.loops and not metric.plain else ""
    return f"{comparison.candidate}{f' [{case}]' if case else ''}: {'failed' if comparison.failure else state}"
