"""The last answer on the first screen: what to do."""

from kit.base.figures import count
from kit.model.comparison import Comparison
from kit.model.result import Result
from kit.report import outlook, regions
from kit.report.causes import MOST_NAMED


def what_to_do(result: Result, focus: Comparison | None) -> str:
    if not result.complete:
        return "Run it again with the same output folder, which carries on from here."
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
        return "Say that it is no worse here, and compare the reporter's packages and hardware with these."
    return " ".join(filter(None, _after_a_regression(regions.only(result, focus), focus)))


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
    if proof and proof.patch and len(proof.changes) <= MOST_NAMED and not is_fixed:
        steps.append("Offer fix.patch to the maintainers.")
    elif release and not (result.bisect or is_fixed or (proof and proof.status == "proven")):
        steps.append("A bisection would find the first bad release.")
    elif not (release or result.bisect or (proof and proof.status == "proven")) and _has_many_changes(result, focus):
        steps.append("A bisection of the same two sides would find the package.")
    return [*steps, "Post the comment, and attach the report."]


def _has_many_changes(result: Result, focus: Comparison) -> bool:
    old, new = (result.environments[key].packages for key in focus.environments.values())
    return sum(old.get(name) != new.get(name) for name in {*old, *new}) > 1
