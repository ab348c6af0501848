"""Stop rules: when a case has been measured enough."""

import math
from collections.abc import Callable

from kit.engine.case import CaseSamples
from kit.engine.judge.fix_status import HELPS, fix_status
from kit.model.comparison import Comparison, Metric

# Once a change is certain, a few more pairs are spent to say how large it is.
SHARP_RADIUS = math.log(1.5)
SHARPENING_PAIRS = 6
# A generation under this many seconds is cheap, so a verdict waits for enough hash seeds to meet an unlucky one.
CHEAP_GENERATION = 1.5
SEEDS_FOR = {"unchanged": 8, "regressed": 6, "improved": 6}

# Says whether a case has been measured enough.
StopRule = Callable[[CaseSamples], bool]


def has_verdict(samples: CaseSamples) -> bool:
    """Say whether more pairs would add nothing. They cannot lift an alert, so one that is withheld counts too."""
    metric, verdict, main = samples.deciding, samples.by_figures, samples.judgement.main
    if verdict == "inconclusive":
        return False
    if main.metric.verdict == "inconclusive" and main.seems_worse and not metric.plain:
        # Another figure has regressed, but the main one would lead if it has too.
        return False
    start_seconds = max(pair.start_seconds for pair in (*samples.pairs, *samples.loops))
    is_cheap = start_seconds + samples.evidence[-1].seconds < CHEAP_GENERATION
    if is_cheap and samples.generations < SEEDS_FOR[verdict]:
        return False
    if verdict == "unchanged" or metric.at_least or not (metric.ratio and metric.high):
        return True
    return _radius(metric) < max(SHARP_RADIUS, abs(math.log(metric.ratio)) / 6) or metric.pairs >= SHARPENING_PAIRS


def has_fix_status(samples: CaseSamples, bad: Comparison) -> bool:
    """Say whether more pairs could not change how much of the slowdown of `bad` is gone. They can lift no doubt."""
    fix = fix_status(bad.model_copy(update={**samples.as_stored(), "doubts": []}), bad)
    if fix.status != "not fixed":
        return fix.status != "unknown"
    # Early on, a side that has lost part of the slowdown is not yet shown to be faster than the bad one. More pairs
    # help with that only until the bad side's own interval is most of the doubt.
    return (fix.share or 0) < HELPS or _radius(samples.metrics[bad.metric]) < _radius(bad.deciding) / 2


def _radius(metric: Metric) -> float:
    return math.log(metric.high / metric.ratio) if metric.high and metric.ratio else math.inf


def has_pair(samples: CaseSamples) -> bool:
    """One pair is enough to compare outputs, or to size a profile."""
    return bool(samples.pairs)
