"""Say whether the load of other programs could turn a ratio round."""

import math
import statistics
from collections.abc import Sequence

from kit.engine.judge.stats import MIN_SAMPLES
from kit.model.comparison import SIDES, Which
from kit.model.samples import Pair

# A machine is busy once other programs use this many cores, and this share of them all.
BUSY_CORES, BUSY_SHARE = 0.3, 0.15
# The machine's CPU time is counted in ticks, so each pair's share of it is off by about one.
TICK = 0.01
# Less than this in a whole comparison shows nothing.
MIN_OTHERS_SECONDS = 0.2
# A thread works if it uses this share of the CPU time that its side's busiest one does.
WORKING_SHARE = 0.1


def mean_load(pairs: Sequence[Pair]) -> float:
    """Return the cores that other programs used while these pairs were timed."""
    seconds = sum(pair.timed_seconds for pair in pairs)
    others = sum((pair.load or 0) * pair.timed_seconds for pair in pairs)
    return others / seconds if others > max(MIN_OTHERS_SECONDS, 3 * TICK * math.sqrt(len(pairs))) else 0


def is_disturbed(pair: Pair, cores: int) -> bool:
    """Say whether other programs took a core that a side needed."""
    threads = max(pair.baseline.working_threads, pair.candidate.working_threads)
    return mean_load([pair]) > max(0, cores - threads) + BUSY_CORES


def undisturbed(pairs: Sequence[Pair], cores: int) -> Sequence[Pair]:
    """Leave out the disturbed pairs, if they are few.

    They are chosen by the load and never by their times, so the rest are not biased.
    """
    quiet = [pair for pair in pairs if not is_disturbed(pair, cores)]
    return quiet if len(quiet) >= max(MIN_SAMPLES, 2 / 3 * len(pairs)) else pairs


def working_threads(pairs: Sequence[Pair], which: Which) -> int:
    return statistics.median_high(getattr(pair, which).working_threads for pair in pairs)  # type: ignore[no-any-return]


def could_turn_ratio(pairs: Sequence[Pair], cores: int, margin: float) -> bool:
    """Say whether the load may have cost the baseline more than the candidate.

    Threads that wait for each other lose far more than their share when one has no core. One thread a side loses the
    same share on both, unless the baseline computes where the candidate waits.
    """
    load = mean_load(pairs)
    threads = max(working_threads(pairs, which) for which in SIDES)
    if load <= BUSY_CORES or threads <= cores - load:
        return False
    saved = (((p.baseline.cpu_time or 0) - (p.candidate.cpu_time or 0)) / max(p.baseline.mean, 1e-9) for p in pairs)
    is_as_slow = statistics.median(pair.candidate.mean / max(pair.baseline.mean, 1e-9) for pair in pairs) > 1 / 2
    return threads > 1 or (is_as_slow and statistics.median(saved) > max(margin, WORKING_SHARE))


def is_busy(pairs: Sequence[Pair], cores: int, margin: float) -> bool:
    return mean_load(pairs) > max(BUSY_CORES, BUSY_SHARE * cores) or could_turn_ratio(pairs, cores, margin)
