"""The answer to "What to do"."""

import shlex

from kit.base.figures import METRIC_NAMES, count, listed
from kit.model.result import Result
from kit.report.answers.actions import Action, Advice
from kit.report.wording.naming import side_name

_SENTENCES = {
    Action.RESUME: "Run it again with the same output folder, which carries on from here.",
    Action.REMOVE_DOUBT_FIRST: "Remove the doubt first.",
    Action.REPORT_OUTPUTS: "Report that the outputs changed.",
    Action.REPORT_OUTPUTS_FIRST: "Say first that the outputs changed: that matters more than the speed.",
    Action.REPORT_OUTPUTS_ALONE: "Report that the outputs changed. There is no slowdown on this machine.",
    Action.SETTLE_CASES: "To settle an inconclusive case, run it alone or with a larger budget.",
    Action.MEND_FAILURE: "Mend what failed, and run it again. Nothing here says whether there is a slowdown.",
    Action.REMOVE_DOUBT: "Do not close the ticket on this. Remove the doubt, and run it again.",
    Action.SETTLE: "Do not close the ticket on this. Settle it with another run.",
    Action.SAY_NO_WORSE: "Say that it is no worse here, and compare the reporter's packages and hardware with these.",
    Action.TRY_MORE_CALLS: "If theirs goes wrong only after more calls, raise {budget}.",
    Action.UPGRADE: "Upgrade to {package} {version}.",
    Action.INSTALL: "Until it is fixed, install {package}=={version}.",
    Action.PIN: "Until it is fixed, pin {package}=={version}.",
    Action.OFFER_PATCH: "Offer fix.patch to the maintainers.",
    Action.CHECK_OUTPUTS: "Check first whether the change of the outputs was meant.",
    Action.REVIEW_COMMIT: "Look at that commit with `git show {version}`.",
    Action.APPLY_PATCH: "To undo the change, run `git apply` on fix.patch at the repository's root.",
    Action.BISECT_COMMITS: "A bisection of the same two sides would find the commit.",
    Action.RUN_TO_END: "A step is no worse. To check their number too, and what follows them, use {whole}.",
    Action.ACCEPT_COMMIT: "Nothing, for this workload on this machine.",
    Action.BISECT_RELEASES: "A bisection would find the first bad release.",
    Action.BISECT_PACKAGES: "A bisection of the same two sides would find the package.",
    Action.POST: "Post the comment, and attach the report.",
}


def sentence(result: Result, advice: Advice) -> str:
    format_option = result.plan.front.format_option
    match advice.action:
        case Action.SWAP_SIDES:
            return _swap_sides(result, advice)
        case Action.REPORT_CASES if advice.comparisons:
            return f"Report the {count(len(advice.comparisons), 'case')} that regressed."
        case Action.REPORT_CASES:
            return "No case was shown to regress."
        case Action.REPORT_OTHER_METRICS:
            worse = list(dict.fromkeys(METRIC_NAMES[name] for c in advice.comparisons for name in c.also_regressed))
            return (
                f"Report that it is worse in {listed(worse)}. To have that decide, leave out {format_option('metric')}."
            )
    return _SENTENCES[advice.action].format(
        budget=format_option("budget"), whole=format_option("lines", "all"), **advice._asdict()
    )


def _swap_sides(result: Result, advice: Advice) -> str:
    [comparison] = advice.comparisons
    step = result.plan.steps[comparison.step]
    good, bad = step.baseline.spec, step.candidate.spec
    swapped = {
        "command": f"with {shlex.join([bad, good])} after the ticket",
        "python": f"with `good={bad!r}, bad={good!r}`",
    }.get(result.plan.front.kind, "with the parameters `good` and `bad` swapped")
    finding = "seems" if comparison.withheld else "is"
    size = "slower" if advice.metric and advice.metric.unit == "s" else "larger"
    return (
        f"Do not close the ticket on this. {side_name(result, comparison, 'baseline')} was taken as the good side, "
        f"and {finding} the {size} one. To run it the other way round, repeat it {swapped}."
    )
