"""The answers on a report's first screen that need no feature: how large, where, and whether the results changed."""

import math

from kit.base.figures import METRIC_NAMES, amount, count, listed, span, times
from kit.model.comparison import Comparison, Failure
from kit.model.result import Result
from kit.report.answers.deciding import Answers
from kit.report.wording import regions
from kit.report.wording.headline import before_and_after
from kit.report.wording.naming import row_names, side_name

# In the order in which they are shown. A feature's own question comes after these, and "What to do" last.
QUESTIONS = (
    *("What happened", "How large", "Where", "Steps", "What is known", "Is it fixed", "Undecided"),
    *("Which package", "Since when", "What holds it", "Why", "Results", "What to pin"),
)


def about_focus(answers: Answers, focus: Comparison) -> dict[str, str]:
    result = answers.scope
    names = dict(zip(map(id, result.main), row_names(result, result.main), strict=True))
    subject = f"{names[id(focus)]}: " if len(result.main) > 1 and not result.bisect else ""
    sentences = {"Undecided": " ".join(undecided(result, comparison) for comparison in answers.undecided[:3])}
    if focus.failure:
        sentences["What happened"] = what_failed(subject, focus.failure)
    elif focus.ratio is not None:
        sentences["How large"] = subject + _how_large(focus)
        sentences["Where"] = regions.where(answers.result, focus)
        sentences["Steps"] = regions.steps(answers.result, focus)
        sentences["What is known"] = _what_is_known(result, focus)
    if focus.outputs_detail:
        # The first screen must not say "the same" above a row that is marked `different`.
        others = [names[id(other)] for other in result.main if other.outputs == "different" != focus.outputs]
        sentences["Results"] = subject + outputs(focus) + (f" They differ for {listed(others)}." if others else "")
    return sentences


def _how_large(comparison: Comparison) -> str:
    metric = comparison.deciding
    samples = count(metric.pairs, "plain loop") + " a side" if metric.plain else count(metric.pairs, "pair")
    if comparison.metric == "growth":
        return f"{before_and_after(metric)} kept by each call ({samples})."
    if comparison.method == "counted":
        return f"{before_and_after(metric)} of tensors at their peak, {times(metric.ratio)}."
    if metric.at_least:
        stopped = amount(metric.candidate, metric.unit)
        return f"{amount(metric.baseline, metric.unit)} → over {stopped}, at least {times(metric.ratio)} ({samples})."
    interval = f"95% interval {span(metric)}" if metric.low else "no interval yet"
    return f"{before_and_after(metric)}, {times(metric.ratio)} ({interval}, {samples})."


def _what_is_known(result: Result, comparison: Comparison) -> str:
    """Say what the main metric shows where another leads, and how far a reassuring verdict reaches."""
    said = []
    main = comparison.metrics.get(comparison.main_metric)
    # The peak of memory that grows is only a matter of how many calls were made.
    is_boundless = comparison.metric == "growth" and main is not None and main.unit == "MiB"
    if main and main.ratio and comparison.metric != comparison.main_metric and not (comparison.regions or is_boundless):
        name = "a later call's time" if comparison.main_metric == "time" else METRIC_NAMES[comparison.main_metric]
        said.append(f"In {name} the ratio is {times(main.ratio)} ({span(main)}).")
    if comparison.verdict == "inconclusive" and comparison.pairs:
        said.append(undecided(result, comparison))
    elif comparison.verdict in ("unchanged", "improved") and comparison.pairs:
        others = [METRIC_NAMES[name] for name in comparison.judged[1:] if name in comparison.metrics]
        said += [f"Nothing speaks against it in {listed(others, 6)}."] if others else []
        calls = max(pair.calls for pair in (*comparison.pairs, *comparison.loops))
        if comparison.main_metric in ("time", "growth", "host_memory", "gpu_memory") and not comparison.region:
            said.append(f"That holds for a process's first {count(calls, 'call')}, the most that were made.")
    imports = comparison.metrics.get("import_memory")
    if imports and imports.verdict == "regressed" and comparison.main_metric != "host_memory":
        said.append(f"The memory that the imports alone add ({before_and_after(imports)}) does not decide.")
    return " ".join(said)


def what_failed(subject: str, failure: Failure) -> str:
    lead = f"{subject}the baseline failed: " if subject and failure.side == "baseline" else subject
    return f"{lead}{failure.cause.rstrip('.')}. {failure.advice}".strip()


def outputs(comparison: Comparison) -> str:
    lead = {"same": "The outputs are the same:", "different": "The outputs changed too:"}
    if comparison.outputs == "different" and comparison.verdict != "regressed":
        return f"The outputs changed: {comparison.outputs_detail}"
    return f"{lead.get(comparison.outputs, 'Unknown.')} {comparison.outputs_detail}".strip()


def bounds(comparison: Comparison) -> str:
    """Say how much worse the candidate can be, by the interval."""
    high = comparison.deciding.high or math.inf
    if high <= 1:
        return "no worse than"
    size = f"{math.ceil(100 * (high - 1))}%" if high < 1.5 else times(high)
    return f"at most {size} {'slower' if comparison.deciding.unit == 's' else 'larger'} than"


def undecided(result: Result, comparison: Comparison) -> str:
    """Say what an inconclusive comparison has ruled out, and what would settle it."""
    name = side_name(result, comparison, "candidate")
    metric, format_option = comparison.deciding, result.plan.front.format_option
    ruled_out = f"Nothing is ruled out yet for {name}."
    if comparison.withheld:
        ruled_out = f"The verdict on {name} is withheld because of the doubt about it."
    elif metric.high and metric.low and comparison.metric != "growth":
        bound = "better than" if result.plan.from_ticket and metric.high <= 1 else bounds(comparison)
        what = "" if comparison.metric == comparison.main_metric else f" in {METRIC_NAMES[comparison.metric]}"
        ruled_out = f"{name} is {bound} the baseline{what}, and a ratio under {times(metric.low)} is ruled out."
    if not comparison.done or (comparison.withheld and not comparison.budget_to_settle):
        return ruled_out
    if comparison.budget_to_settle:
        seconds = 10 * math.ceil(comparison.budget_to_settle / 10)
        return f"{ruled_out} A new run would probably settle it with {format_option('budget', seconds)}."
    if comparison.horizon:
        near = "Its estimate is so near the margin that settling it may take very long."
        return f"{ruled_out} {near} Change {format_option('margin')}, or raise {format_option('budget')}."
    return f"{ruled_out} Raising {format_option('budget')} may settle it."
