"""What a maintainer asks next: whether it is fixed, what to pin, and what an undecided run has ruled out."""

import math

from packaging.version import Version

from kit.base.figures import METRIC_NAMES, listed, times
from kit.model.comparison import Comparison
from kit.model.result import Result
from kit.report import packages
from kit.report.naming import shortened, side_name


def fix_status(result: Result, comparison: Comparison) -> str:
    """Return what is known of a fix. A release that is slow after another was fixed has a slowdown of its own."""
    if comparison.fix is None or comparison.fix.status == "unknown":
        return ""
    return "" if comparison.verdict == "regressed" and _follows_a_fix(result, comparison) else comparison.fix.status


def state(result: Result, comparison: Comparison) -> str:
    """Return the fix's status where that says more than the verdict."""
    status = fix_status(result, comparison)
    return status if status in ("fixed", "partly fixed") and comparison.verdict != "improved" else comparison.verdict


def _follows_a_fix(result: Result, comparison: Comparison) -> bool:
    if _is_proposed(result, comparison) or result.is_sweep or not _version(result, comparison):
        return False
    fixed = (_version(result, each) for each in result.main if each.fix and each.fix.status == "fixed")
    return any(version and Version(version) < Version(_version(result, comparison)) for version in fixed)


def bounds(comparison: Comparison) -> str:
    """Say how much worse the candidate can be, by the interval."""
    high = comparison.deciding.high or math.inf
    if high <= 1:
        return "no worse than"
    size = f"{math.ceil(100 * (high - 1))}%" if high < 1.5 else times(high)
    return f"at most {size} {'slower' if comparison.deciding.unit == 's' else 'larger'} than"


def is_it_fixed(result: Result) -> str:
    later = _by_release(result, [comparison for comparison in result.main if comparison.fix])
    if len({repr(each.case) for each in later}) > 1 or len(later) > 12:
        return ""
    # Releases from before the fix are in the headline, and would make this answer open with "No".
    fixed = [place for place, each in enumerate(later) if fix_status(result, each) == "fixed"]
    if fixed and not any(_is_proposed(result, each) for each in later):
        later = [each for each in later[: fixed[0]] if fix_status(result, each) != "not fixed"] + later[fixed[0] :]
    return " ".join(_fix_sentence(result, each, _follows_a_fix(result, each)) for each in later)


def _fix_sentence(result: Result, comparison: Comparison, after_a_fix: bool) -> str:
    fix = comparison.fix
    assert fix is not None
    name, good = side_name(result, comparison, "candidate"), side_name(result, comparison, "baseline")
    good, status = shortened([name, good])[1], fix.status
    if fix.metric and fix.metric in comparison.metrics and fix.metric != comparison.metric:
        # Another figure leads its verdict, and the question is about the one that had regressed.
        other, comparison = METRIC_NAMES[comparison.metric], comparison.model_copy(update={"metric": fix.metric})
        if comparison.verdict == "regressed" and comparison.deciding.verdict != "regressed":
            lead = "Partly" if status == "partly fixed" else "Unknown"
            bound = f" is {bounds(comparison)} {good} in {METRIC_NAMES[fix.metric]}, but" * bool(
                comparison.deciding.high
            )
            return f"{lead}: {name}{bound} is worse in {other}."
    still = f"{times(comparison.ratio)} the {METRIC_NAMES[comparison.metric]} of {good}"
    if status == "fixed":
        lead = f"{name} is {bounds(comparison)} {good}"
        return (
            f"{lead}{_outputs(result, comparison)}." if after_a_fix else f"Yes: {lead}{_outputs(result, comparison)}."
        )
    if comparison.verdict == "regressed" and not comparison.ratio:
        return f"No: {name} runs out of memory."
    if comparison.verdict == "regressed" and after_a_fix:
        return f"{name} has a slowdown of its own: {still}."
    if status == "partly fixed":
        gone = f", with {fix.share:.0%} of the slowdown gone" if fix.share else ""
        return f"Partly: {name} still has {still}{gone}{_outputs(result, comparison)}."
    if status == "not fixed":
        return f"No: {name} has {still}."
    if not any(each.verdict == "regressed" for each in _bad_sides(result, comparison)):
        return f"Unknown for {name}: {fix.bad} was not shown to be worse, so there was nothing to fix."
    if comparison.verdict == "failed" or comparison.alerts or not comparison.deciding.high:
        return f"Unknown for {name}."
    return f"Unknown for {name}, which is {bounds(comparison)} {good}."


def _bad_sides(result: Result, comparison: Comparison) -> list[Comparison]:
    return [each for each in result.main if comparison.fix and each.candidate == comparison.fix.bad]


def _outputs(result: Result, comparison: Comparison) -> str:
    if comparison.outputs == "different":
        return ", but its outputs differ"
    were_wrong = any(each.outputs == "different" for each in _bad_sides(result, comparison))
    return ", and its outputs are right again" if were_wrong and comparison.outputs == "same" else ""


def _is_proposed(result: Result, comparison: Comparison) -> bool:
    step = result.step_of(comparison)
    return bool(step and step.fixes)


def _version(result: Result, comparison: Comparison) -> str:
    release = result.release_of(comparison)
    return release.new if release else ""


def _is_newer(result: Result, comparison: Comparison) -> bool:
    release = result.release_of(comparison)
    return release is not None and Version(release.new) > Version(release.old)


def _by_release(result: Result, comparisons: list[Comparison]) -> list[Comparison]:
    if any(_is_proposed(result, each) or not _version(result, each) for each in comparisons):
        return comparisons
    return sorted(comparisons, key=lambda each: Version(_version(result, each)))


def _is_no_worse(comparison: Comparison) -> bool:
    """It can be `inconclusive` only because it may be better by more than the margin."""
    is_bounded = (comparison.deciding.high or math.inf) <= 1 + comparison.margin
    is_bounded &= not (comparison.doubts or comparison.seems_worse)
    return is_bounded or comparison.verdict in ("unchanged", "improved")


def what_to_pin(result: Result) -> str:
    """Recommend only a release that was measured: the newest that is sound, or else the baseline."""
    if result.bisect:
        return packages.pin(result)
    main = _by_release(result, [each for each in result.main if result.release_of(each)])
    slow = [each for each in main if each.verdict == "regressed"]
    questions = {repr((c.case, c.main_metric, c.ranks, c.baseline, (result.release_of(c) or "")[:1])) for c in main}
    if len(main) < 2 or not slow or len(questions) > 1:
        return ""
    main = [each for each in main if each.device == slow[0].device or not slow[0].pairs]
    usable = [each for each in main if each.outputs != "different" and not each.alerts and _is_newer(result, each)]
    # A release that is no slower than the margin allows beats a newer one that only comes close.
    best = [each for each in usable if _is_no_worse(each)]
    best = best or [each for each in usable if each.fix and each.fix.status == "fixed" and each not in slow]
    release = result.release_of(best[-1] if best else slow[0])
    assert release is not None
    if not best:
        return f"Pin {release.package}=={release.old}: no later release measured here is shown to be sound."
    return f"Pin {release.package}=={release.new}, and avoid {listed([_version(result, c) for c in slow], 6)}."


def undecided(result: Result, comparison: Comparison) -> str:
    """Say what an inconclusive comparison has ruled out, and what would settle it."""
    name = side_name(result, comparison, "candidate")
    metric, spell = comparison.deciding, result.plan.front.spell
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
        return f"{ruled_out} A new run would probably settle it with {spell('budget', seconds)}."
    if comparison.horizon:
        near = "Its estimate is so near the margin that settling it may take very long."
        return f"{ruled_out} {near} Change {spell('margin')}, or raise {spell('budget')}."
    return f"{ruled_out} Raising {spell('budget')} may settle it."
