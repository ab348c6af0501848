"""Say how much of a slowdown a side has removed. Releases, proposed fixes, reverts and pins are all judged by this."""

import math
from collections.abc import Collection

from kit.model.comparison import Comparison, Doubt, Fix, Metric, share_left

# A fix may leave this share of the log slowdown, and at most this ratio.
MAX_LEFT_SHARE, MAX_LEFT_RATIO = 0.25, 1.25
# A change helps if this share of the log slowdown seems to be gone.
HELPS = 0.25
# Below this ratio to the good side, a side with such outputs is taken to be broken.
TOO_QUICK = {"different": 2 / 3, "unknown": 0.1}


def fix_status(
    fix: Comparison, bad: Comparison, direct: Comparison | None = None, forgiven: Collection[Doubt] = ()
) -> Fix:
    """Both are measured against the same good side. `direct` is the fix measured against the bad side.

    Any doubt that is not `forgiven` stands against `fixed`. A fix needs no more calls than showed the slowdown.
    """
    verdict = Fix(status="unknown", bad=bad.candidate, metric=bad.metric)
    if bad.verdict != "regressed" or fix.verdict == "failed":
        return verdict
    # The cells of a matrix choose their devices separately.
    if bad.pairs and fix.device != bad.device:
        return verdict
    doubts = set(fix.doubts) - {"few calls", *forgiven}
    if fix.threads == bad.threads:
        # These threads were enough to show the slowdown.
        doubts.discard("capped")
    metric = fix.metrics.get(bad.metric, Metric(verdict="inconclusive"))
    if metric.ratio and bad.ratio:
        verdict.share = round(min(1, max(0, 1 - share_left(metric.ratio, bad.ratio))), 2)
    allowed = max(math.log1p(fix.margin), tolerance(bad))
    if fix.loop_ratio and math.log(fix.loop_ratio) <= allowed:
        # The plain loops speak against `unchanged`, but they show no more than a fix may leave.
        doubts.discard("contradicted")
    is_gone = math.log(metric.high or math.inf) <= allowed or metric.verdict == "unchanged"
    # What only plain loops showed, only they can show to be gone.
    is_gone &= bool(fix.loops) or not bad.deciding.plain
    if metric.verdict == "regressed":
        is_partly = _is_faster(metric, bad, fix.margin) or (direct is not None and direct.verdict == "improved")
    else:
        is_partly = is_gone and bool(other_regressions(fix, bad))
    if is_partly:
        # A side that may have skipped work is not known to be the faster.
        verdict.status = "unknown" if "skipped work" in doubts else "partly fixed"
    elif is_gone:
        has_other_harm = any(
            (fix.metrics[name].ratio or 1) > MAX_LEFT_RATIO for name in set(fix.seems_worse) - {bad.metric}
        )
        verdict.status = "unknown" if doubts or has_other_harm else "fixed"
    elif metric.verdict == "regressed":
        verdict.status = "not fixed"
    return verdict


def tolerance(bad: Comparison) -> float:
    """Return the log ratio that a fix may leave. A bad side that ran out of memory has no ratio."""
    return min(MAX_LEFT_SHARE * math.log(bad.ratio or math.inf), math.log(MAX_LEFT_RATIO))


def other_regressions(fix: Comparison, bad: Comparison) -> list[str]:
    """Return the metrics that decide and have regressed in the fix, besides the one that it is to mend."""
    others = (name for name in fix.judged if name in fix.metrics and name != bad.metric)
    return [name for name in others if fix.metrics[name].verdict == "regressed"]


def _is_faster(new: Metric, bad: Comparison, margin: float) -> bool:
    old = bad.deciding
    if not (new.ratio and new.high and old.ratio and old.low):
        return bool(new.ratio) and bad.failure is not None
    # The two were measured apart, so their errors add as independent ones do.
    radius = math.hypot(math.log(new.high / new.ratio), math.log(old.ratio / old.low))
    return math.log(old.ratio / new.ratio) - radius > math.log1p(margin)
