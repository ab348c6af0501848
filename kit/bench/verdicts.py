"""Pairs become a verdict and an interval for each metric."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from kit.bench.stats import Interval, interval
from kit.model.comparison import Metric, Verdict
from kit.model.samples import Pair

# Total time is too noisy to hold to the margin, but it must stay within this to be `unchanged`.
TOTAL_BOUND = math.log(1.25)
# A parent's luck with addresses and hash seeds can fake or hide a change up to about this size.
LUCK = math.log(1.5)
MEMORY_FLOOR_MIB = 8.0

UNITS = {
    "first_call": "s",
    "event_time": "s",
    "host_memory": "MiB",
    "gpu_memory": "MiB",
    "cmem": "MiB",
    "gmem": "MiB",
    "gpu_utilization": "%",
}
_SMALLEST = {"s": 1e-9, "MiB": 1.0, "%": 1.0}


def judge(pairs: Sequence[Pair], margin: float, alpha: float) -> dict[str, Metric]:
    """Return every metric that these pairs have figures for."""
    counted = [pair for pair in pairs if not pair.screening]
    if not pairs:
        return {}
    metrics = {"time": _time(counted or pairs, math.log1p(margin), alpha)}
    for name in UNITS:
        if metric := _single(name, counted or pairs, math.log1p(margin), alpha):
            metrics[name] = metric
    if not counted:
        for metric in metrics.values():
            metric.verdict, metric.low, metric.high = "inconclusive", None, None
    if needs_new_parents(counted, metrics["time"], margin):
        metrics["time"].verdict = "inconclusive"
    return metrics


def needs_new_parents(pairs: Sequence[Pair], time: Metric, margin: float) -> bool:
    """A small effect counts only once separately started interpreters have shown it."""
    is_small = abs(math.log(time.ratio or 1)) < LUCK + math.log1p(margin) - math.log(1.05)
    return is_small and len({pair.generation for pair in pairs}) < 2


def _beyond(found: Interval, margin: float) -> Verdict:
    if found.low > margin:
        return "regressed"
    if found.high < -margin:
        return "improved"
    return "unchanged" if -margin <= found.low and found.high <= margin else "inconclusive"


def typical_log_ratio(pair: Pair) -> float:
    """Compare each turn with the one beside it, so that slow drift cancels."""
    turns = zip(pair.baseline.turns, pair.candidate.turns, strict=False)
    return statistics.median(_log_ratio(statistics.median(a), statistics.median(b), "s") for a, b in turns)


def total_log_ratio(pair: Pair) -> float:
    return _log_ratio(pair.baseline.mean, pair.candidate.mean, "s")


def _log_ratio(baseline: float, candidate: float, unit: str) -> float:
    return math.log(max(candidate, _SMALLEST[unit]) / max(baseline, _SMALLEST[unit]))


def _time(pairs: Sequence[Pair], margin: float, alpha: float) -> Metric:
    """The median is sharp but blind to stalls, and the total sees them but is noisy. Each gets half of alpha."""
    typical = interval([typical_log_ratio(pair) for pair in pairs], alpha / 2)
    total = interval([total_log_ratio(pair) for pair in pairs], alpha / 2)
    verdict, by_total = _beyond(typical, margin), _beyond(total, margin)
    basis: Literal["median", "mean"] = "median"
    disagree = not total.low <= typical.centre <= total.high and abs(total.centre - typical.centre) > margin
    if by_total in ("regressed", "improved"):
        # What the user waits for is the total, so it has the last word.
        basis = "mean" if by_total != verdict or disagree else "median"
        verdict = by_total
    elif not _total_allows(verdict, total, margin):
        verdict = "inconclusive"
        basis = "mean" if disagree else "median"
    if basis == "mean":
        baseline = statistics.geometric_mean(max(pair.baseline.mean, 1e-9) for pair in pairs)
    else:
        baseline = statistics.median(pair.baseline.typical for pair in pairs)
    metric = _metric(verdict, total if basis == "mean" else typical, len(pairs), baseline, "s")
    metric.basis = basis
    return metric


def _total_allows(verdict: Verdict, total: Interval, margin: float) -> bool:
    bound = max(TOTAL_BOUND, margin)
    if verdict == "regressed":
        return total.centre > 0
    if verdict == "improved":
        return total.centre < 0 and total.high < bound
    return abs(total.centre) <= margin and -bound < total.low and total.high < bound


def _single(name: str, pairs: Sequence[Pair], margin: float, alpha: float) -> Metric | None:
    """Judge a metric that has one value for each side of a pair."""
    unit = UNITS[name]
    usable = [p for p in pairs if name != "first_call" or (p.baseline.cold and p.candidate.cold)]
    values = [(getattr(pair.baseline, name), getattr(pair.candidate, name)) for pair in usable]
    values = [(a, b) for a, b in values if a is not None and b is not None]
    if not values:
        return None
    found = interval([_log_ratio(a, b, unit) for a, b in values], alpha)
    baseline, candidate = (statistics.median(side) for side in zip(*values, strict=True))
    if unit == "MiB":
        margin = max(margin, math.log1p(MEMORY_FLOOR_MIB / max(min(baseline, candidate), 1)))
    # A busier GPU is neither better nor worse.
    metric = _metric(_beyond(found, margin) if unit != "%" else "inconclusive", found, len(values), baseline, unit)
    if unit != "s":
        metric.candidate = candidate
    return metric


def _metric(verdict: Verdict, found: Interval, pairs: int, baseline: float, unit: str) -> Metric:
    bounded = found.radius < 50
    return Metric(
        verdict=verdict,
        ratio=math.exp(found.centre),
        low=math.exp(found.low) if bounded else None,
        high=math.exp(found.high) if bounded else None,
        pairs=pairs,
        baseline=baseline,
        # Derived from the paired ratio, so that the three figures agree.
        candidate=baseline * math.exp(found.centre),
        unit=unit,
    )
