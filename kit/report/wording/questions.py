"""The answers on a report's first screen that need no feature: how large, where, and whether the results changed."""

import math
import statistics

from kit.base.figures import METRIC_NAMES, amount, clipped, count, listed, opening, span, times
from kit.model.comparison import SIDES, Comparison, Failure
from kit.model.remark import Remark
from kit.model.result import Result
from kit.report.answers import shifts
from kit.report.answers.deciding import Answers
from kit.report.answers.states import seems_better
from kit.report.wording import regions
from kit.report.wording.audience import Audience
from kit.report.wording.headline import before_and_after
from kit.report.wording.naming import row_names, shortened, side_name

# In the order in which they are shown. A feature's own question comes after these, and then "Trust" and "What to do".
QUESTIONS = (
    *("What happened", "How large", "Where", "Steps", "What is known", "Which package", "Since when"),
    *("What changed", "What holds it", "Why", "Results", "Is it fixed", "Undecided", "What to pin"),
)


def about_focus(answers: Answers, focus: Comparison, audience: Audience) -> dict[str, str]:
    result = answers.scope
    names = dict(zip(map(id, result.main), row_names(result, result.main), strict=True))
    subject = f"{names[id(focus)]}: " if len(result.main) > 1 and not result.bisect else ""
    # "Is it fixed" has the figures of the later releases.
    told = {answer.comparison.candidate for answer in answers.fixes}
    untold = [comparison for comparison in answers.undecided if comparison.candidate not in told]
    sentences = {"Undecided": " ".join(undecided(result, comparison) for comparison in untold[:3])}
    sentences |= {"Since when": _since(answers), "What changed": _noted(result, focus)}
    if focus.failure:
        sentences["What happened"] = what_failed(subject, focus.failure, audience)
    elif focus.ratio is not None:
        sentences["How large"] = subject + _how_large(focus)
        sentences["Where"] = regions.where(answers.result, focus)
        sentences["Steps"] = regions.steps(answers.result, focus, audience)
        sentences["What is known"] = _what_is_known(result, focus)
    if focus.outputs_detail:
        # The first screen must not say "the same" above a row that is marked `different`.
        others = [names[id(other)] for other in result.main if other.outputs == "different" != focus.outputs]
        sentences["Results"] = subject + outputs(focus) + (f" They differ for {listed(others)}." if others else "")
    return sentences


def _since(answers: Answers) -> str:
    if answers.onset is None:
        return ""
    result, (release, before, _) = answers.scope, answers.onset
    sound = [c for c in before if answers.state(c) in ("unchanged", "improved") or seems_better(c)]
    slow = [comparison for comparison in before if comparison.verdict == "regressed"]
    first, places = next(iter(slow), release), {id(comparison): place for place, comparison in enumerate(before)}
    sound = [comparison for comparison in sound if not slow or places[id(comparison)] < places[id(first)]]
    good = side_name(result, sound[-1], "candidate") if sound else side_name(result, first, "baseline")
    bad, good, largest = shortened(
        [side_name(result, first, "candidate"), good, side_name(result, release, "candidate")]
    )
    text = f"Of the releases measured, {bad} is the first bad one, and {good} the last good one before it."
    return text + f" The largest rise comes with {largest}." * bool(slow)


def _noted(result: Result, focus: Comparison) -> str:
    """Say what each side chose, where the workload notes that and the sides differ in it."""
    step = result.step_of(focus)
    if len(set(focus.notes.values())) < 2 or step is None:
        return ""
    was, now = (clipped(focus.notes[which], 120) for which in SIDES)
    new, old = shortened([side_name(result, focus, "candidate"), side_name(result, focus, "baseline")])
    variables = [[word for word in side.spec.split() if "==" not in word] for side in (step.baseline, step.candidate)]
    is_same_code = step.baseline.params == step.candidate.params and variables[0] == variables[1]
    # A note that is a name is that of something chosen, such as a class.
    if result.release_of(focus) and is_same_code and was.isidentifier() and now.isidentifier():
        return f"{now} became the default: the same code gets it on {new}, and {was} on {old}."
    return f"The workload noted “{now}” on {new}, and “{was}” on {old}."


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
    interval = f"95% interval {span(metric)}" if metric.low else "too few pairs for an interval"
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
    if comparison.verdict == "inconclusive" and comparison.pairs and not seems_better(comparison):
        said.append(undecided(result, comparison))
    elif comparison.verdict in ("unchanged", "improved") and comparison.pairs:
        others = [METRIC_NAMES[name] for name in comparison.judged[1:] if name in comparison.metrics]
        said += [f"No sign of a regression was seen in {listed(others, 6)} either."] if others else []
        calls = max(pair.calls for pair in (*comparison.pairs, *comparison.loops))
        if comparison.main_metric in ("time", "growth", "host_memory", "gpu_memory") and not comparison.region:
            said.append(
                f"No process made more than {count(calls, 'call')}, so a problem that comes later would be missed."
            )
    imports = comparison.metrics.get("import_memory")
    if imports and imports.verdict == "regressed" and comparison.main_metric != "host_memory":
        said.append(f"The memory that the imports alone add ({before_and_after(imports)}) is left out of the verdict.")
    return " ".join(said)


def across_cases(result: Result) -> str:
    """Say which figures rose nearly everywhere, and for a triage also which regressed anywhere."""
    tallies = [tally for tally in shifts.tallies(result) if tally.has_shifted or result.claims]
    return " ".join(opening(f"{tallied(tally)}.") for tally in tallies)


def tallied(tally: shifts.Tally) -> str:
    name, cases, regressed = METRIC_NAMES[tally.name], count(len(tally.figures), "case"), len(tally.regressed)
    if not tally.has_shifted:
        return f"{name} regressed in {regressed:,} of {cases}"
    gap = statistics.median((metric.candidate or 0) - (metric.baseline or 0) for metric in tally.figures)
    size = times(tally.typical) + (f" or {amount(gap, 'MiB')} more" if tally.figures[0].unit == "MiB" else "")
    share = "all" if len(tally.risen) == len(tally.figures) else f"{len(tally.risen):,} of"
    return f"{name} rose in {share} {cases}, typically to {size}; the interval shows a regression in {regressed:,}"


def what_failed(subject: str, failure: Failure, audience: Audience) -> str:
    lead = f"{subject}the baseline failed: " if subject and failure.side == "baseline" else subject
    return audience.told(Remark(finding=f"{lead}{failure.cause.rstrip('.')}.", advice=failure.advice))


def outputs(comparison: Comparison) -> str:
    lead = {"same": "The outputs are the same:", "different": "The outputs changed too:"}
    if comparison.outputs == "different" and comparison.verdict != "regressed":
        return f"The outputs changed: {comparison.outputs_detail}"
    return f"{lead.get(comparison.outputs, 'Unknown.')} {comparison.outputs_detail}".strip()


def _bounds(comparison: Comparison) -> str:
    """Say how much worse the candidate can be, by the interval."""
    high = comparison.deciding.high or math.inf
    if high < 1:
        return f"{'faster' if comparison.deciding.unit == 's' else 'smaller'} than"
    if high == 1:
        return "no worse than"
    size = f"{math.ceil(100 * (high - 1))}%" if high < 1.5 else times(high)
    return f"at most {size} {'slower' if comparison.deciding.unit == 's' else 'larger'} than"


def undecided(result: Result, comparison: Comparison) -> str:
    """Say what an inconclusive comparison has ruled out."""
    name, metric = side_name(result, comparison, "candidate"), comparison.deciding
    if comparison.withheld:
        return f"{name} gets no verdict, because of the alert about it."
    if not (metric.high and metric.low) or comparison.metric == "growth":
        return f"Nothing is ruled out yet for {name}."
    what = "" if comparison.metric == comparison.main_metric else f" in its {METRIC_NAMES[comparison.metric]}"
    return f"{name} is {_bounds(comparison)} the baseline{what}: the true ratio lies within {span(metric)}."
