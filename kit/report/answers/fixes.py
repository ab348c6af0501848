"""Whether a slowdown is fixed, and which release to pin."""

import enum
import math
from typing import NamedTuple

from packaging.version import Version

from kit.model.comparison import Comparison, is_mostly_gone
from kit.model.findings import Newest
from kit.model.result import Result


class FixKind(enum.Enum):
    FIXED = enum.auto()
    PARTLY_FIXED = enum.auto()
    NOT_FIXED = enum.auto()
    OUT_OF_MEMORY = enum.auto()
    # It is slow again, after an earlier release was fixed.
    NEW_SLOWDOWN = enum.auto()
    # Another figure has regressed in place of the one that it is to mend.
    OTHER_HARM = enum.auto()
    NOTHING_TO_FIX = enum.auto()
    # Its status is unknown, but it has an interval.
    BOUNDED = enum.auto()
    UNKNOWN = enum.auto()


class FixAnswer(NamedTuple):
    kind: FixKind
    # The release or proposed fix, seen by the figure that had regressed, and the figure that its verdict is about.
    comparison: Comparison
    leading_metric: str
    follows_a_fix: bool
    restores_outputs: bool


class Pin(NamedTuple):
    """With nothing to avoid, `version` is the baseline's, since no later release was shown to be sound."""

    package: str
    version: str
    avoid: list[str]


def statuses(result: Result) -> dict[int, str]:
    """Return what is known of each fix, by its `id`. A release that is slow after a fixed one is no fix at all."""
    known = [(c, c.fix.status) for c in result.main if c.fix and c.fix.status != "unknown"]
    return {id(c): status for c, status in known if not (c.verdict == "regressed" and _follows_a_fix(result, c))}


def answers(result: Result, known: dict[int, str]) -> list[FixAnswer]:
    later = _by_release(result, [comparison for comparison in result.main if comparison.fix])
    if len({repr(comparison.case) for comparison in later}) > 1:
        return []
    # Releases from before the fix are in the headline, and would make this answer open with "No".
    fixed = [place for place, comparison in enumerate(later) if known.get(id(comparison)) == "fixed"]
    if fixed and not any(_is_proposed(result, comparison) for comparison in later):
        later = [c for c in later[: fixed[0]] if known.get(id(c)) != "not fixed"] + later[fixed[0] :]
    return [_answer(result, comparison) for comparison in later]


def by_mended_figure(fix: Comparison) -> Comparison:
    """Return a fix as seen by the figure that had regressed, though another may lead its verdict."""
    if fix.fix and fix.fix.metric != fix.metric and fix.fix.metric in fix.metrics:
        return fix.model_copy(update={"metric": fix.fix.metric})
    return fix


def _answer(result: Result, fix: Comparison) -> FixAnswer:
    assert fix.fix is not None
    seen = by_mended_figure(fix)
    bad_sides, follows_a_fix = _bad_sides(result, fix), _follows_a_fix(result, fix)
    is_regression = fix.verdict == "regressed"
    if is_regression and seen.metric != fix.metric and seen.deciding.verdict != "regressed":
        kind = FixKind.OTHER_HARM
    elif fix.fix.status == "fixed":
        kind = FixKind.FIXED
    elif is_regression and not seen.ratio:
        kind = FixKind.OUT_OF_MEMORY
    elif is_regression and follows_a_fix:
        kind = FixKind.NEW_SLOWDOWN
    elif fix.fix.status == "partly fixed":
        kind = FixKind.PARTLY_FIXED
    elif fix.fix.status == "not fixed":
        kind = FixKind.NOT_FIXED
    elif not any(bad.verdict == "regressed" for bad in bad_sides):
        kind = FixKind.NOTHING_TO_FIX
    elif fix.verdict == "failed" or fix.alerts or not seen.deciding.high:
        kind = FixKind.UNKNOWN
    else:
        kind = FixKind.BOUNDED
    restores_outputs = fix.outputs == "same" and any(bad.outputs == "different" for bad in bad_sides)
    return FixAnswer(kind, seen, fix.metric, follows_a_fix, restores_outputs)


def looks_fixed(newest: Newest, bad: Comparison) -> bool:
    """Say whether the newest release has lost most of the regression by its estimate, though that is not confirmed."""
    is_harmless = not newest.worse_in and newest.outputs != "different"
    return newest.status == "unknown" and is_harmless and is_mostly_gone(newest.high or newest.ratio, bad.ratio)


def what_to_pin(result: Result) -> Pin | None:
    """Recommend only a release that was measured: the newest that is sound, or else the baseline."""
    main = _by_release(result, [comparison for comparison in result.main if result.release_of(comparison)])
    slow = [comparison for comparison in main if comparison.verdict == "regressed"]
    questions = {repr((c.case, c.main_metric, c.ranks, c.baseline, (result.release_of(c) or "")[:1])) for c in main}
    if len(main) < 2 or not slow or len(questions) > 1:
        return None
    main = [comparison for comparison in main if comparison.device == slow[0].device or not slow[0].pairs]
    usable = [c for c in main if c.outputs != "different" and not c.alerts and _is_newer(result, c)]
    # A release that is no slower than the margin allows beats a newer one that only comes close.
    best = [comparison for comparison in usable if _is_no_worse(comparison)]
    best = best or [c for c in usable if c.fix and c.fix.status == "fixed" and c not in slow]
    release = result.release_of(best[-1] if best else slow[0])
    assert release is not None
    if not best:
        return Pin(release.package, release.old, [])
    return Pin(release.package, release.new, [_version(result, comparison) for comparison in slow])


def _follows_a_fix(result: Result, comparison: Comparison) -> bool:
    if _is_proposed(result, comparison) or result.is_sweep or not (own := _version(result, comparison)):
        return False
    alike = [other for other in result.main if not comparison.region or other.case == comparison.case]
    fixed = (_version(result, other) for other in alike if other.fix and other.fix.status == "fixed")
    return any(version and Version(version) < Version(own) for version in fixed)


def _bad_sides(result: Result, comparison: Comparison) -> list[Comparison]:
    return [other for other in result.main if comparison.fix and other.candidate == comparison.fix.bad]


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
    if any(_is_proposed(result, comparison) or not _version(result, comparison) for comparison in comparisons):
        return comparisons
    return sorted(comparisons, key=lambda comparison: Version(_version(result, comparison)))


def _is_no_worse(comparison: Comparison) -> bool:
    """It can be `inconclusive` only because it may be better by more than the margin."""
    is_bounded = (comparison.deciding.high or math.inf) <= 1 + comparison.margin
    is_bounded &= not (comparison.doubts or comparison.seems_worse)
    return is_bounded or comparison.verdict in ("unchanged", "improved")
