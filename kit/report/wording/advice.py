"""The answer to "What to do"."""

import math
import shlex
from collections.abc import Sequence

from kit.base.figures import METRIC_NAMES, count, listed
from kit.model.comparison import Comparison
from kit.model.result import Result
from kit.report.answers.actions import Action, Advice
from kit.report.wording.naming import shortened, side_name

MAX_ADVISED_SECONDS = 3600
_SENTENCES = {
    Action.RESUME: "Run it again with the same output folder, which carries on from here.",
    Action.REMOVE_DOUBT_FIRST: "Deal with the alert first.",
    Action.REPORT_OUTPUTS: "Report that the outputs changed.",
    Action.REPORT_OUTPUTS_ALONE: "Report that the outputs changed. There is no slowdown on this machine.",
    Action.LOOK_FOR_ONE_CAUSE: "A rise in nearly every case points to one cause, such as the build. Look there first.",
    Action.SETTLE_CASES: "To settle an inconclusive case, run it alone or with a larger budget.",
    Action.FIX_FAILURE: "Fix that error, and run it again. Nothing here says whether there is a slowdown.",
    Action.REMOVE_DOUBT: "Draw no conclusion yet. Deal with the alert, and run it again. {settle}",
    Action.SETTLE: "Draw no conclusion yet. {settle}",
    Action.SETTLE_BEFORE_POSTING: "Before you post this, get an answer for {names}. {settle}",
    Action.SAY_NO_WORSE: "Say that it is no worse here, and compare the reporter's packages and hardware with these.",
    Action.TRY_MORE_CALLS: "If theirs goes wrong only after more calls, raise {budget}.",
    Action.UPGRADE: "Upgrade to {package} {version}.",
    Action.TRY_NEWEST: "Try {package} {version}, and measure it again to be sure.",
    Action.INSTALL: "Until it is fixed, install {package}=={version}.",
    Action.PIN: "Until it is fixed, pin {package}=={version}.",
    Action.OFFER_PATCH: "Offer fix.patch to the maintainers.",
    Action.CHECK_OUTPUTS: "Check whether the outputs were meant to change.",
    Action.REVIEW_COMMIT: "Look at that commit with `git show {version}`.",
    Action.APPLY_PATCH: "To undo the change, run `git apply` on fix.patch at the repository's root.",
    Action.KEEP_FIX: "Keep the change that fixed it.",
    Action.BISECT_COMMITS: "A bisection of the same two sides would find the commit.",
    Action.RUN_TO_END: "Each step is no worse. To also time how many there are and what follows, use {whole}.",
    Action.NOTHING: "Nothing, for this workload on this machine.",
    Action.BISECT_RELEASES: "If there are releases in between, a bisection would find the first bad one.",
    Action.BISECT_PACKAGES: "A bisection of the same two sides would find the package.",
    Action.KEEP_SETTINGS: "The packages are the same on both sides, so keep the baseline's settings if you can.",
    Action.POST: "Post the comment, and attach the report.",
}


def sentence(result: Result, advice: Advice) -> str:
    format_option = result.plan.front.format_option
    match advice.action:
        case Action.KEEP_TICKET_OPEN:
            return _good_side_is_worse(result, advice)
        case Action.SWAP_SIDES:
            return _swap_sides(result, advice)
        case Action.REPORT_CASES:
            return f"Report the {count(len(advice.comparisons), 'case')} that regressed."
        case Action.REPORT_OTHER_METRICS:
            worse = list(dict.fromkeys(METRIC_NAMES[name] for c in advice.comparisons for name in c.also_regressed))
            return (
                f"Report that it is worse in {listed(worse)}. To have that decide, leave out {format_option('metric')}."
            )
    values = {"budget": format_option("budget"), "whole": format_option("lines", "all"), **advice._asdict()}
    if advice.comparisons:
        names = dict.fromkeys(side_name(result, comparison, "candidate") for comparison in advice.comparisons)
        values |= {"names": listed(shortened(list(names))), "settle": _how_to_settle(result, advice.comparisons)}
    return _SENTENCES[advice.action].format(**values).strip()


def _how_to_settle(result: Result, comparisons: Sequence[Comparison]) -> str:
    format_option = result.plan.front.format_option
    quiet = "Stop the other programs first. " * any(comparison.load for comparison in comparisons)
    needed = max(comparison.budget_to_settle or 0 for comparison in comparisons)
    if 0 < needed <= MAX_ADVISED_SECONDS:
        return f"{quiet}A new run would probably settle it with {format_option('budget', 10 * math.ceil(needed / 10))}."
    if all(comparison.withheld for comparison in comparisons):
        return quiet
    if all(comparison.horizon and comparison.deciding.high for comparison in comparisons):
        near = "The estimate is so near the margin that settling it may take very long."
        return f"{quiet}{near} Change {format_option('margin')}, or raise {format_option('budget')}."
    return f"{quiet}Raising {format_option('budget')} may settle it."


def _swap_sides(result: Result, advice: Advice) -> str:
    [comparison] = advice.comparisons
    step = result.plan.steps[comparison.step]
    good, bad = step.baseline.spec, step.candidate.spec
    swapped = {
        "command": f"with {shlex.join([bad, good])} after the ticket",
        "python": f"with `good={bad!r}, bad={good!r}`",
    }.get(result.plan.front.kind, "with the parameters `good` and `bad` swapped")
    return f"To run it the other way round, repeat it {swapped}."


def _good_side_is_worse(result: Result, advice: Advice) -> str:
    [comparison] = advice.comparisons
    finding = "seems" if comparison.withheld else "is"
    size = "slower" if advice.metric and advice.metric.unit == "s" else "larger"
    return (
        f"Do not close the ticket on this. {side_name(result, comparison, 'baseline')} was taken as the good side, "
        f"and {finding} the {size} one."
    )
