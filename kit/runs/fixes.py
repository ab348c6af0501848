"""Say how much of a slowdown a later release, or a proposed fix, has removed."""

import math
from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from kit.bench.series import Series
from kit.model.comparison import Comparison, Fix
from kit.model.result import Result

# A fix may leave this share of the log slowdown, and at most this ratio.
LEFT_SHARE, LEFT_MOST = 0.25, 1.25
# A change helps if this share of the log slowdown seems to be gone.
HELPS = 0.25


def assess(result: Result) -> None:
    """Give `fix` to each FIX of a `verify`, and to each release after one that regressed."""
    for line in release_lines(result):
        bad, was_fixed = None, False
        for comparison in line:
            if bad:
                comparison.fix = status(comparison, bad)
            partly = comparison.fix is not None and comparison.fix.status == "partly fixed"
            if comparison.verdict == "regressed" and (was_fixed or not partly):
                bad, was_fixed = comparison, False
            was_fixed |= comparison.fix is not None and comparison.fix.status == "fixed"
    for comparison, bad in _proposed(result):
        comparison.fix = status(comparison, bad, _directly(result, comparison, bad))


def status(fix: Comparison, bad: Comparison, direct: Comparison | None = None) -> Fix:
    """Both are measured against the same good side. `direct` is the fix measured against the bad side."""
    found = Fix(status="unknown", bad=bad.candidate)
    if bad.verdict != "regressed" or fix.verdict == "failed" or fix.withheld or not fix.done:
        return found
    # The cells of a matrix choose their devices separately.
    if bad.pairs and fix.device != bad.device:
        return found
    # A bad side that ran out of memory has no ratio.
    slowdown = math.log(bad.ratio) if bad.ratio else math.inf
    if fix.ratio and bad.ratio:
        found.share = round(min(1, max(0, 1 - math.log(fix.ratio) / slowdown)), 2)
    allowed = max(math.log1p(fix.margin), min(LEFT_SHARE * slowdown, math.log(LEFT_MOST)))
    if fix.verdict == "regressed" and (_is_faster(fix, bad) or (direct and direct.verdict == "improved")):
        # A side that may have skipped work is not known to be the faster.
        found.status = "unknown" if fix.alerts else "partly fixed"
    elif math.log(fix.deciding.high or math.inf) <= allowed:
        found.status = "fixed"
    elif fix.verdict == "regressed":
        found.status = "not fixed"
    return found


def is_told(series: Series, bad: Comparison) -> bool:
    """Say whether a fix that is still being measured has its status."""
    figures = {"metrics": series.metrics, "verdict": series.verdict, "done": True}
    found = status(bad.model_copy(update={**figures, "alerts": []}), bad)
    # Early on, a side that has lost part of the slowdown is not yet shown to be faster than the bad one.
    return found.status in ("fixed", "partly fixed") or (found.status == "not fixed" and (found.share or 0) < HELPS)


def _is_faster(fix: Comparison, bad: Comparison) -> bool:
    new, old = fix.deciding, bad.deciding
    if not (new.ratio and new.high and old.ratio and old.low):
        return bool(new.ratio) and bad.failure is not None
    # The two were measured apart, so their errors add as independent ones do.
    radius = math.hypot(math.log(new.high / new.ratio), math.log(old.ratio / old.low))
    return math.log(old.ratio / new.ratio) - radius > math.log1p(fix.margin)


def _proposed(result: Result) -> Iterator[tuple[Comparison, Comparison]]:
    """Yield each FIX of a `verify` with its bad side."""
    main = result.main
    by_side = {(each.cell, each.baseline, each.candidate, repr(each.case)): each for each in main}
    for each in main:
        step = result.step_of(each)
        if step and step.fixes and (bad := by_side.get((each.cell, each.baseline, step.fixes, repr(each.case)))):
            yield each, bad


def _directly(result: Result, fix: Comparison, bad: Comparison) -> Comparison | None:
    sought = fix.cell, fix.case, bad.candidate, fix.candidate
    return next((c for c in result.having("probe") if (c.cell, c.case, c.baseline, c.candidate) == sought), None)


def may_be_partly_fixed(result: Result, fix: Comparison) -> Comparison | None:
    """Return the bad side, if measuring the fix against it directly could show what the two estimates suggest."""
    for each, bad in _proposed(result):
        seems_faster = each.ratio and bad.ratio and bad.ratio / each.ratio > 1 + each.margin
        if each is fix and seems_faster and status(each, bad).status == "not fixed":
            return bad
    return None


def release_lines(result: Result) -> list[list[Comparison]]:
    """Group the main comparisons that differ only in their candidate's release of one package, oldest first."""
    lines: dict[str, list[tuple[Version, Comparison]]] = {}
    for comparison in result.main:
        step, release = result.step_of(comparison), result.release_of(comparison)
        if step is None or step.bisect or step.fixes or release is None:
            continue
        package, old, new = release
        try:
            version, is_newer = Version(new), Version(new) >= Version(old)
        except InvalidVersion:
            continue
        others = [word for word in step.candidate.spec.split() if package not in word.lower().replace("_", "-")]
        settings = step.settings.model_dump(exclude={"budget", "timeout", "explain", "proof"})
        shared = step.workload.source, step.baseline, step.candidate.params, comparison.case, settings
        lines.setdefault(repr((package, is_newer, others, shared)), []).append((version, comparison))
    return [[comparison for _, comparison in sorted(line, key=lambda each: each[0])] for line in lines.values()]
