"""Pairs become an interval for each metric, and the verdict that this interval gives by itself.

`unchanged` for time also needs the total's estimate inside the margin, and its interval within 25%. A large change can
be called from four pairs of fewer than four generations: fork servers are then assumed to differ by at most 25%, and
the interval is widened by that much. Where the sides make different numbers of calls, their peaks of memory are
compared after the first call.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal

from kit.base.student import Interval
from kit.engine.judge.stats import MIN_SAMPLES, Looks, interval
from kit.model.comparison import SIDES, Metric, Verdict
from kit.model.samples import Pair

# Total time is too noisy to hold to the margin, but it must stay within this to be `unchanged`.
TOTAL_BOUND = math.log(1.25)
# The median is what usually decides, so it gets most of the error rate.
TYPICAL_SHARE = 0.8
# Until there are enough generations to measure how processes vary, a ratio may be off by this either way.
ASSUMED_PROCESS_DEVIATION = math.log(1.25)
# The smallest change that counts in a figure that is read once a pair, whatever its ratio. A worker has freed a few
# MiB of its own, which a workload fills before its peak rises, and a single call can lose a millisecond to anything.
FLOORS = {"MiB": 6.0, "s": 0.001}
# Memory that a whole plain loop keeps is no growth below this many MiB.
MIN_KEPT_MIB = 0.125

UNITS = {
    "first_call": "s",
    "script_time": "s",
    "event_time": "s",
    "host_memory": "MiB",
    "import_memory": "MiB",
    "gpu_memory": "MiB",
    "cmem": "MiB",
    "gmem": "MiB",
    "gpu_utilization": "%",
}
_MIN_VALUE = {"s": 1e-9, "MiB": 1.0, "%": 1.0}


def rules_out(metric: Metric, ratio: float) -> bool:
    """Say whether the interval leaves no room for a change that way, of this size or larger."""
    return (metric.high or math.inf) < ratio if ratio > 1 else (metric.low or 0) > ratio


def by_generation(pairs: Sequence[Pair], figure: Callable[[Pair], float]) -> list[list[float]]:
    groups: dict[int, list[float]] = {}
    for pair in pairs:
        groups.setdefault(pair.generation, []).append(figure(pair))
    return list(groups.values())


def estimate(pairs: Sequence[Pair], figure: Callable[[Pair], float], looks: Looks) -> Interval:
    """Forks of the same servers are not independent, so a generation is one sample, however many pairs it has."""
    groups = by_generation(pairs, figure)
    if len(groups) >= MIN_SAMPLES:
        return interval([statistics.fmean(group) for group in groups], looks)
    by_pair = interval([value for group in groups for value in group], looks)
    return Interval(by_pair.centre, math.hypot(by_pair.radius, ASSUMED_PROCESS_DEVIATION / math.sqrt(len(groups))))


def beyond(interval: Interval, margin: float) -> Verdict:
    if interval.low > margin:
        return "regressed"
    if interval.high < -margin:
        return "improved"
    return "unchanged" if -margin <= interval.low and interval.high <= margin else "inconclusive"


def turn_log_ratios(pair: Pair) -> list[float]:
    """Compare each turn with the one beside it, so that slow drift cancels."""
    turns = zip(pair.baseline.turns, pair.candidate.turns, strict=False)
    return [log_ratio(statistics.median(a), statistics.median(b), "s") for a, b in turns]


def typical_log_ratio(pair: Pair) -> float:
    return statistics.median(turn_log_ratios(pair))


def total_log_ratio(pair: Pair) -> float:
    return log_ratio(pair.baseline.mean, pair.candidate.mean, "s")


def log_ratio(baseline: float, candidate: float, unit: str) -> float:
    return math.log(max(candidate, _MIN_VALUE[unit]) / max(baseline, _MIN_VALUE[unit]))


def time(pairs: Sequence[Pair], margin: float, looks: Looks) -> Metric:
    """The median is sharp but blind to stalls, and the total sees them but is noisy."""
    # The wait that ends a turn on a device can cost one side more than the other. More pairs do not remove that.
    bias = statistics.median(abs(pair.candidate.wait_share - pair.baseline.wait_share) for pair in pairs)
    typical = estimate(pairs, typical_log_ratio, looks.share(TYPICAL_SHARE)).widened(bias)
    total = estimate(pairs, total_log_ratio, looks.share(1 - TYPICAL_SHARE)).widened(bias)
    verdict, by_total = beyond(typical, margin), beyond(total, margin)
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
        return mean_time(verdict, total, pairs)
    metric = _metric(verdict, typical, len(pairs), statistics.median(pair.baseline.typical for pair in pairs), "s")
    if verdict == "inconclusive" and (is_vetoed or abs(total.centre - typical.centre) > margin):
        # What is said to be ruled out must be ruled out for the total too.
        low, high = min(typical.low, total.low), max(typical.high, total.high)
        metric.low, metric.high = (math.exp(low), math.exp(high)) if high - low < 100 else (None, None)
    metric.basis = "median"
    return metric


def mean_time(verdict: Verdict, interval: Interval, pairs: Sequence[Pair]) -> Metric:
    baseline = statistics.geometric_mean(max(pair.baseline.mean, 1e-9) for pair in pairs)
    return _metric(verdict, interval, len(pairs), baseline, "s").model_copy(update={"basis": "mean"})


def _total_allows(verdict: Verdict, total: Interval, margin: float) -> bool:
    bound = max(TOTAL_BOUND, margin)
    if verdict == "regressed":
        return total.centre > 0
    if verdict == "improved":
        return total.centre < 0 and total.high < bound
    return abs(total.centre) <= margin and -bound < total.low and total.high < bound


def having(name: str, pairs: Sequence[Pair]) -> list[Pair]:
    """Return the pairs in which both sides have this figure. Only a cold first call counts."""
    usable = [pair for pair in pairs if name != "first_call" or (pair.baseline.cold and pair.candidate.cold)]
    return [p for p in usable if getattr(p.baseline, name) is not None and getattr(p.candidate, name) is not None]


def single(name: str, pairs: Sequence[Pair], margin: float, looks: Looks) -> Metric | None:
    """Judge a metric that has one value for each side of a pair."""
    unit = UNITS[name]
    if not (usable := having(name, pairs)):
        return None
    interval = estimate(usable, lambda p: log_ratio(getattr(p.baseline, name), getattr(p.candidate, name), unit), looks)
    baseline, candidate = (statistics.median(getattr(getattr(p, which), name) for p in usable) for which in SIDES)
    metric = _metric("inconclusive", interval, len(usable), baseline, unit)
    if unit != "s":
        metric.candidate = candidate
    # A busier GPU is neither better nor worse.
    if unit != "%":
        metric.verdict = beyond(interval, with_floor(margin, metric))
    return metric


def with_floor(margin: float, metric: Metric) -> float:
    """Widen a log margin to the smallest change that counts in the metric's unit."""
    smaller = max(min(metric.baseline or 0, metric.candidate or 0), _MIN_VALUE[metric.unit])
    return max(margin, math.log1p(FLOORS[metric.unit] / smaller))


def without_imports(pair: Pair) -> Pair:
    """Return the pair with as much taken off the candidate's higher peak as its imports alone add."""
    old, new = pair.baseline, pair.candidate
    if not (old.host_memory and new.host_memory and old.import_memory and new.import_memory):
        return pair
    explained = max(0, min(new.import_memory - old.import_memory, new.host_memory - old.host_memory))
    return pair.model_copy(update={"candidate": new.model_copy(update={"host_memory": new.host_memory - explained})})


def growth(loops: Sequence[Pair], places: Sequence[str], margin: float, looks: Looks) -> Metric | None:
    """Judge the MiB that a call keeps in these `places`, which are fields of a sample.

    Less than every loop could show counts as that much, so a ratio over a baseline that keeps nothing is a lower bound.
    """
    if not (loops := [loop for loop in loops if loop.repeats]):
        return None
    interval = estimate(loops, lambda loop: growth_log_ratio(loop, loops, places), looks)
    # A cache that fills early adds least to the rate of the longest loops.
    longest = [loop for loop in loops if 2 * loop.calls > max(other.calls for other in loops)]
    baseline, candidate = (statistics.median(_kept(loop, which, places) for loop in longest) for which in SIDES)
    metric = _metric(beyond(interval, growth_margin(loops, places, margin)), interval, len(loops), baseline, "MiB/call")
    metric.candidate, metric.plain = candidate, True
    return metric


def growth_log_ratio(loop: Pair, every: Sequence[Pair], places: Sequence[str]) -> float:
    floor = MIN_KEPT_MIB / min(other.calls for other in every)
    old, new = (max(_kept(loop, which, places), floor) for which in SIDES)
    return math.log(new / old)


def growth_margin(loops: Sequence[Pair], places: Sequence[str], margin: float) -> float:
    smaller = min(statistics.median(_kept(loop, which, places) * loop.calls for loop in loops) for which in SIDES)
    return max(margin, math.log1p(MIN_KEPT_MIB / max(smaller, MIN_KEPT_MIB)))


def _kept(loop: Pair, which: str, places: Sequence[str]) -> float:
    return sum(getattr(getattr(loop, which), place) or 0 for place in places)


def _metric(verdict: Verdict, interval: Interval, pairs: int, baseline: float, unit: str) -> Metric:
    bounded = interval.radius < 50
    return Metric(
        verdict=verdict,
        ratio=math.exp(interval.centre),
        low=math.exp(interval.low) if bounded else None,
        high=math.exp(interval.high) if bounded else None,
        pairs=pairs,
        baseline=baseline,
        # Derived from the paired ratio, so that the three figures agree.
        candidate=baseline * math.exp(interval.centre),
        unit=unit,
    )
