"""Pairs become a verdict and an interval for each metric."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal

from kit.bench.stats import FEWEST, Interval, Looks, interval
from kit.model.comparison import SIDES, Metric, Verdict
from kit.model.samples import Pair

# Total time is too noisy to hold to the margin, but it must stay within this to be `unchanged`.
TOTAL_BOUND = math.log(1.25)
# The median is what usually decides, so it gets most of the error rate.
TYPICAL_SHARE = 0.8
# Until there are enough generations to measure the parents' luck, it is taken to be up to this either way.
ASSUMED_LUCK = math.log(1.25)
STALL_GAP = 0.1
LATE_CHANGE, UNPAIRED_LATE_CHANGE = math.log(1.15), math.log(1.8)
# A worker has freed a MiB or two of its own, which a workload fills before its peak rises.
MEMORY_FLOOR_MIB = 6.0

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


def judge(pairs: Sequence[Pair], margin: float, looks: Looks) -> dict[str, Metric]:
    """Return every metric that these pairs have figures for."""
    if not pairs:
        return {}
    counted = [pair for pair in pairs if not pair.screening]
    metrics = {"time": _time(counted or pairs, math.log1p(margin), looks)}
    for name in UNITS:
        if metric := _single(name, counted or pairs, math.log1p(margin), looks):
            metrics[name] = metric
    if not counted:
        for metric in metrics.values():
            metric.verdict, metric.low, metric.high = "inconclusive", None, None
    return metrics


def rules_out(metric: Metric, ratio: float) -> bool:
    """Say whether the interval leaves no room for a change that way, of this size or larger."""
    return (metric.high or math.inf) < ratio if ratio > 1 else (metric.low or 0) > ratio


def by_generation(pairs: Sequence[Pair], figure: Callable[[Pair], float]) -> list[list[float]]:
    groups: dict[int, list[float]] = {}
    for pair in pairs:
        groups.setdefault(pair.generation, []).append(figure(pair))
    return list(groups.values())


def estimate(pairs: Sequence[Pair], figure: Callable[[Pair], float], looks: Looks) -> Interval:
    """Forks of the same parents share their luck, so a generation is one sample, however many pairs it has."""
    groups = by_generation(pairs, figure)
    if len(groups) >= FEWEST:
        return interval([statistics.fmean(group) for group in groups], looks)
    found = interval([value for group in groups for value in group], looks)
    return Interval(found.centre, math.hypot(found.radius, ASSUMED_LUCK / math.sqrt(len(groups))))


def _beyond(found: Interval, margin: float) -> Verdict:
    if found.low > margin:
        return "regressed"
    if found.high < -margin:
        return "improved"
    return "unchanged" if -margin <= found.low and found.high <= margin else "inconclusive"


def turn_log_ratios(pair: Pair) -> list[float]:
    """Compare each turn with the one beside it, so that slow drift cancels."""
    turns = zip(pair.baseline.turns, pair.candidate.turns, strict=False)
    return [_log_ratio(statistics.median(a), statistics.median(b), "s") for a, b in turns]


def typical_log_ratio(pair: Pair) -> float:
    return statistics.median(turn_log_ratios(pair))


def has_stalls(pair: Pair) -> bool:
    """Say whether a few slow calls move the ratio, by enough to matter beside the change itself."""
    typical = typical_log_ratio(pair)
    return abs(total_log_ratio(pair) - typical) >= max(STALL_GAP, abs(typical) / 2)


def late_log_ratio(pair: Pair) -> float:
    ratios = turn_log_ratios(pair)
    return statistics.median(ratios[-max(1, len(ratios) // 5) :])


def feels_drift(pair: Pair) -> bool:
    """The machine's speed changes between one side's loop and the other's, which matters to a side that computes."""
    return pair.apart and any((side.cpu_time or 0) > side.mean / 2 for side in (pair.baseline, pair.candidate))


def changing_late(pairs: Sequence[Pair], margin: float) -> list[Pair]:
    """Return the long pairs whose last turns have another ratio than the first turns of a pair usually do."""
    long = [pair for pair in pairs if pair.long and len(pair.baseline.turns) >= 25]
    if not long:
        return []
    short = [pair for pair in pairs if not pair.long]
    early = statistics.median(ratio for pair in short or long for ratio in turn_log_ratios(pair)[:10])
    least = max(UNPAIRED_LATE_CHANGE if feels_drift(long[0]) else LATE_CHANGE, math.log1p(margin), abs(early) / 2)
    return [pair for pair in long if abs(late_log_ratio(pair) - early) > least]


def total_log_ratio(pair: Pair) -> float:
    return _log_ratio(pair.baseline.mean, pair.candidate.mean, "s")


def _log_ratio(baseline: float, candidate: float, unit: str) -> float:
    return math.log(max(candidate, _SMALLEST[unit]) / max(baseline, _SMALLEST[unit]))


def _time(pairs: Sequence[Pair], margin: float, looks: Looks) -> Metric:
    """The median is sharp but blind to stalls, and the total sees them but is noisy."""
    # The wait that ends a turn on a device can cost one side more than the other. More pairs do not remove that.
    bias = statistics.median(abs(pair.candidate.wait_share - pair.baseline.wait_share) for pair in pairs)
    typical = estimate(pairs, typical_log_ratio, looks.share(TYPICAL_SHARE)).widened(bias)
    total = estimate(pairs, total_log_ratio, looks.share(1 - TYPICAL_SHARE)).widened(bias)
    verdict, by_total = _beyond(typical, margin), _beyond(total, margin)
    basis: Literal["median", "mean"] = "median"
    disagree = not total.low <= typical.centre <= total.high and abs(total.centre - typical.centre) > margin
    is_vetoed = verdict != "inconclusive" and not _total_allows(verdict, total, margin)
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
    if verdict == "inconclusive" and basis == "median" and (is_vetoed or abs(total.centre - typical.centre) > margin):
        # What is said to be ruled out must be ruled out for the total too.
        low, high = min(typical.low, total.low), max(typical.high, total.high)
        metric.low, metric.high = (math.exp(low), math.exp(high)) if high - low < 100 else (None, None)
    metric.basis = basis
    return metric


def _total_allows(verdict: Verdict, total: Interval, margin: float) -> bool:
    bound = max(TOTAL_BOUND, margin)
    if verdict == "regressed":
        return total.centre > 0
    if verdict == "improved":
        return total.centre < 0 and total.high < bound
    return abs(total.centre) <= margin and -bound < total.low and total.high < bound


def _single(name: str, pairs: Sequence[Pair], margin: float, looks: Looks) -> Metric | None:
    """Judge a metric that has one value for each side of a pair."""
    unit = UNITS[name]
    usable = [p for p in pairs if name != "first_call" or (p.baseline.cold and p.candidate.cold)]
    usable = [p for p in usable if getattr(p.baseline, name) is not None and getattr(p.candidate, name) is not None]
    if not usable:
        return None
    found = estimate(usable, lambda p: _log_ratio(getattr(p.baseline, name), getattr(p.candidate, name), unit), looks)
    baseline, candidate = (statistics.median(getattr(getattr(p, which), name) for p in usable) for which in SIDES)
    if unit == "MiB":
        margin = max(margin, math.log1p(MEMORY_FLOOR_MIB / max(min(baseline, candidate), 1)))
    # A busier GPU is neither better nor worse.
    metric = _metric(_beyond(found, margin) if unit != "%" else "inconclusive", found, len(usable), baseline, unit)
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
