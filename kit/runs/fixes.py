"""Say how much of a slowdown a later release, or a proposed fix, has removed."""

import math
from collections.abc import Collection, Iterator

from packaging.version import InvalidVersion, Version

from kit.bench.series import Series
from kit.model.comparison import Comparison, Doubt, Fix, Metric
from kit.model.plan import Step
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


def verifying(step: Step, bad: Comparison) -> Step:
    """A proposed fix is judged first on the figure and the region that regressed, and then on all the others."""
    figures = tuple(dict.fromkeys([bad.metric, *step.settings.figures]))
    by_loops = {"audit": "loops", "loop_calls": bad.loops[0].loop_calls} if bad.deciding.plain else {}
    return step.model_copy(update={"region": bad.region, "figures": figures, **by_loops})


def audited(step: Step) -> Step:
    """Return a follow-up's step with the audit that `fixed` needs."""
    return step.model_copy(update={"audit": "brief"}) if step.audit == "none" else step


def status(fix: Comparison, bad: Comparison, direct: Comparison | None = None, forgiven: Collection[Doubt] = ()) -> Fix:
    """Both are measured against the same good side. `direct` is the fix measured against the bad side.

    Any doubt that is not `forgiven` stands against `fixed`. A fix needs no more calls than showed the slowdown.
    """
    found = Fix(status="unknown", bad=bad.candidate, metric=bad.metric)
    if bad.verdict != "regressed" or fix.verdict == "failed" or not fix.done:
        return found
    # The cells of a matrix choose their devices separately.
    if bad.pairs and fix.device != bad.device:
        return found
    doubts = set(fix.doubts) - {"few calls", *forgiven}
    metric = fix.metrics.get(bad.metric, Metric(verdict="inconclusive"))
    # A bad side that ran out of memory has no ratio.
    slowdown = math.log(bad.ratio) if bad.ratio else math.inf
    if metric.ratio and bad.ratio:
        found.share = round(min(1, max(0, 1 - math.log(metric.ratio) / slowdown)), 2)
    allowed = max(math.log1p(fix.margin), min(LEFT_SHARE * slowdown, math.log(LEFT_MOST)))
    is_gone = math.log(metric.high or math.inf) <= allowed or metric.verdict == "unchanged"
    # What only plain loops showed, only they can show to be gone.
    is_gone &= bool(fix.loops) or not bad.deciding.plain
    if metric.verdict == "regressed":
        is_partly = _is_faster(metric, bad, fix.margin) or (direct is not None and direct.verdict == "improved")
    else:
        is_partly = is_gone and bool(other_regressions(fix, bad))
    if is_partly:
        # A side that may have skipped work is not known to be the faster.
        found.status = "unknown" if "skipped work" in doubts else "partly fixed"
    elif is_gone:
        has_other_harm = any((fix.metrics[name].ratio or 1) > LEFT_MOST for name in set(fix.seems_worse) - {bad.metric})
        found.status = "unknown" if doubts or has_other_harm else "fixed"
    elif metric.verdict == "regressed":
        found.status = "not fixed"
    return found


def other_regressions(fix: Comparison, bad: Comparison) -> list[str]:
    """Return the metrics that decide and have regressed in the fix, besides the one that it is to mend."""
    others = (name for name in fix.judged if name in fix.metrics and name != bad.metric)
    return [name for name in others if fix.metrics[name].verdict == "regressed"]


def is_told(series: Series, bad: Comparison) -> bool:
    """Say whether more pairs could not change a fix's status. They can lift no doubt."""
    found = status(bad.model_copy(update={**series.as_stored(), "doubts": [], "done": True}), bad)
    # Early on, a side that has lost part of the slowdown is not yet shown to be faster than the bad one.
    return found.status in ("fixed", "partly fixed") or (found.status == "not fixed" and (found.share or 0) < HELPS)


def _is_faster(new: Metric, bad: Comparison, margin: float) -> bool:
    old = bad.deciding
    if not (new.ratio and new.high and old.ratio and old.low):
        return bool(new.ratio) and bad.failure is not None
    # The two were measured apart, so their errors add as independent ones do.
    radius = math.hypot(math.log(new.high / new.ratio), math.log(old.ratio / old.low))
    return math.log(old.ratio / new.ratio) - radius > math.log1p(margin)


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
