"""The last answer on the first screen: what to do."""

import math
import shlex

from kit.base.figures import METRIC_NAMES, count, listed
from kit.model.comparison import Comparison, Metric
from kit.model.result import Result
from kit.model.settings import MEMORY_METRICS
from kit.report import outlook, regions
from kit.report.causes import MAX_NAMED
from kit.report.naming import side_name


def what_to_do(result: Result, focus: Comparison | None) -> str:
    reversal = _other_way_round(result)
    if not result.complete:
        return f"Run it again with the same output folder, which carries on from here. {reversal}".strip()
    if reversal:
        changed = any(each.outputs == "different" for each in result.main)
        doubted = any(each.withheld for each in result.main)
        steps = [reversal, "Remove the doubt first." * doubted, "Report that the outputs changed." * changed]
        return " ".join(filter(None, steps))
    if focus is None:
        return ""
    if result.is_sweep:
        slower = sum(each.verdict == "regressed" for each in result.main)
        report = f"Report the {count(slower, 'case')} that regressed" if slower else "No case was shown to regress"
        # A triage is done with a case once its claim has a label.
        labels, verdicts = [claim.label for claim in result.claims], [each.verdict for each in result.main]
        undecided = "inconclusive" in labels if labels else "inconclusive" in verdicts
        return f"{report}." + " To settle an inconclusive case, run it alone or with a larger budget." * undecided
    if focus.verdict == "failed":
        return "Mend what failed, and run it again. Nothing here says whether there is a slowdown."
    if focus.verdict == "inconclusive":
        return "Do not close the ticket on this. " + (
            "Remove the doubt, and run it again." if focus.withheld else "Settle it with another run."
        )
    if focus.verdict != "regressed":
        if any(each.outputs == "different" for each in result.main):
            return "Report that the outputs changed. There is no slowdown on this machine."
        if worse := dict.fromkeys(METRIC_NAMES[name] for each in result.main for name in each.also_regressed):
            metric = result.plan.front.spell("metric")
            return f"Report that it is worse in {listed(list(worse))}. To have that decide, leave out {metric}."
        return "Say that it is no worse here, and compare the reporter's packages and hardware with these." + (
            f" If theirs goes wrong only after more calls, raise {result.plan.front.spell('budget')}."
            if any(not loop.once for loop in focus.loops)
            else ""
        )
    return " ".join(filter(None, _after_a_regression(regions.only(result, focus), focus)))


def _other_way_round(result: Result) -> str:
    """Say that a ticket's good side is the worse one, and how to swap the sides. A regression found stands."""
    if not result.plan.from_ticket or result.verdict == "regressed":
        return ""
    for comparison in result.main:
        if (metric := _better_in(comparison)) and (step := result.step_of(comparison)):
            good, bad = step.baseline.spec, step.candidate.spec
            swapped = {
                "command": f"with {shlex.join([bad, good])} after the ticket",
                "python": f"with `good={bad!r}, bad={good!r}`",
            }.get(result.plan.front.kind, "with the parameters `good` and `bad` swapped")
            finding = "seems" if comparison.withheld else "is"
            size = "slower" if metric.unit == "s" else "larger"
            return (
                f"Do not close the ticket on this. {side_name(result, comparison, 'baseline')} was taken as the good "
                f"side, and {finding} the {size} one. "
                f"To run it the other way round, repeat it {swapped}."
            )
    return ""


def _better_in(comparison: Comparison) -> Metric | None:
    """Return a figure in which the candidate is better, by its verdict or by its whole interval."""
    deciding = comparison.deciding
    is_below = comparison.verdict == "inconclusive" and (deciding.high or math.inf) <= 1
    if is_below or "improved" in (comparison.verdict, comparison.withheld):
        return deciding
    judged = (metric for name, metric in comparison.metrics.items() if name in ("time", *MEMORY_METRICS))
    return next((metric for metric in judged if metric.verdict == "improved"), None)


def _after_a_regression(result: Result, focus: Comparison) -> list[str]:
    release, proof, newest = result.release_of(focus), focus.proof, focus.newest
    steps = ["Say first that the outputs changed: that matters more than the speed." * (focus.outputs == "different")]
    is_fixed = any(each.fix and each.fix.status == "fixed" for each in result.main)
    if newest and newest.status == "fixed":
        is_fixed = True
        steps.append(f"Upgrade to {newest.package} {newest.version}.")
    elif proof and proof.status == "proven" and not proof.patch and (change := proof.changes[0]).was:
        steps.append(f"Until it is fixed, install {change.name}=={change.was}.")
    elif release and not outlook.what_to_pin(result):
        good = result.bisect.last_good if result.bisect and result.bisect.last_good else release.old
        steps.append(f"Until it is fixed, pin {release.package}=={good}.")
    if proof and proof.patch and len(proof.changes) <= MAX_NAMED and not is_fixed:
        steps.append("Offer fix.patch to the maintainers.")
    elif release and not (result.bisect or is_fixed or (proof and proof.status == "proven")):
        steps.append("A bisection would find the first bad release.")
    elif not (release or result.bisect or (proof and proof.status == "proven")) and _has_many_changes(result, focus):
        steps.append("A bisection of the same two sides would find the package.")
    return [*steps, "Post the comment, and attach the report."]


def _has_many_changes(result: Result, focus: Comparison) -> bool:
    old, new = (result.environments[key].packages for key in focus.environments.values())
    return sum(old.get(name) != new.get(name) for name in {*old, *new}) > 1
