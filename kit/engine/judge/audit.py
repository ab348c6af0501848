"""Set plain loops against the pairs that forks, turns and slices gave.

A plain loop is the truth, but its two sides run one after the other, so the machine's drift is in their ratio. It
contradicts the pairs only if it is worse by more than that drift could explain.

The loops also contradict the pairs if the candidate's slows down from its own start, beyond what drift and the
baseline's loop explain, or if its memory grows faster than the baseline's.
"""

import math
import statistics
from collections.abc import Callable, Sequence

from kit.engine.judge import metrics
from kit.engine.judge.stats import Looks
from kit.model.comparison import SIDES, Metric
from kit.model.samples import Pair, Sample

# With fewer calls, a loop may never reach a stall that comes on every 20th.
MIN_CALLS = 40
# How many standard errors worse a loop must be.
PLAINLY = 2
# A loop's start is this share of its blocks, if it has enough to tell.
START_SHARE, MIN_BLOCKS = 0.2, 20


def contradiction(
    name: str, pairs: Sequence[Pair], loops: Sequence[Pair], shortcut: Metric, margin: float
) -> float | None:
    """If the loops are plainly worse than `shortcut`, the metric of `pairs`, return how high the time's ratio may be.

    Only loops that are evenly slower set a limit to it.
    """
    allowed = max(math.log(shortcut.ratio or 1), 0) + margin

    def is_plainly_worse(log_ratios: Sequence[float], drift: float) -> bool:
        if not log_ratios:
            return False
        typical, noise = statistics.median(log_ratios), PLAINLY * drift * math.sqrt(2 / len(log_ratios))
        has_lost_gain = shortcut.verdict == "improved" and typical > max(-margin, math.log(shortcut.ratio or 1) + noise)
        return has_lost_gain or typical > allowed + noise

    if name != "time":
        pairs, loops = metrics.having(name, pairs), metrics.having(name, loops)
        ratios = [
            metrics.log_ratio(getattr(p.baseline, name), getattr(p.candidate, name), shortcut.unit) for p in loops
        ]
        return math.inf if is_plainly_worse(ratios, _drift(pairs, lambda sample: getattr(sample, name))) else None
    drift = _drift(pairs, lambda sample: sample.typical)
    if long := _long(loops):
        # What the machine does to a loop shows in the baseline's.
        noise = abs(statistics.fmean(_slowing(loop.baseline) for loop in long)) + drift / math.sqrt(len(long))
        if math.log(shortcut.ratio or 1) + statistics.median(map(_added_slowing, long)) > allowed + noise:
            return math.inf
    totals = list(map(metrics.total_log_ratio, loops))
    return math.exp(max(totals)) if is_plainly_worse(totals, drift) else None


def time(loops: Sequence[Pair], shortcut: Metric | None, margin: float, looks: Looks) -> Metric:
    """Judge the mean time in plain loops.

    Where drift hides a slowdown in their ratio, the pairs' ratio and what the candidate's loop adds to it can show it.
    """
    total = metrics.estimate(loops, metrics.total_log_ratio, looks.share(0.5))
    is_in_doubt = total.low <= margin < total.centre
    if is_in_doubt and shortcut and shortcut.ratio and shortcut.low and (long := _long(loops)):
        added = metrics.estimate(long, _added_slowing, looks.share(0.5))
        interval = added._replace(centre=added.centre + math.log(shortcut.ratio))
        interval = interval.widened(math.log(shortcut.ratio / shortcut.low))
        total = interval if interval.low > margin else total
    return metrics.mean_time(metrics.beyond(total, margin), total, loops)


def _drift(pairs: Sequence[Pair], figure: Callable[[Sample], float]) -> float:
    """Return the standard deviation of one side's log figure from pair to pair, on the steadier side."""
    if len(pairs) < 2:
        return 0
    return min(statistics.stdev(math.log(max(figure(getattr(p, which)), 1e-9)) for p in pairs) for which in SIDES)


def _long(loops: Sequence[Pair]) -> list[Pair]:
    return [loop for loop in loops if min(len(loop.baseline.turns), len(loop.candidate.turns)) >= MIN_BLOCKS]


def _slowing(sample: Sample) -> float:
    """Return the log of a loop's mean over its start. Stalls, cliffs and calls that get slower all raise it."""
    start = statistics.median(turn[0] for turn in sample.turns[: int(START_SHARE * len(sample.turns))])
    return metrics.log_ratio(start, sample.mean, "s")


def _added_slowing(loop: Pair) -> float:
    return _slowing(loop.candidate) - _slowing(loop.baseline)
