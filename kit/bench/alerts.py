"""Doubts so grave that they stand in the headline. Some of them also withhold the verdict."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from kit.base.figures import amount, times
from kit.bench import verdicts
from kit.bench.pace import THOROUGH_CALLS
from kit.bench.stats import Interval
from kit.model.comparison import SIDES, Comparison, Verdict, Which
from kit.model.front import spell
from kit.model.samples import Pair

OTHER_STORY = 1.5
LEAST_FIRST_GAP = 0.001
NO_WORK_SECONDS = 1e-4
CACHED_FACTOR, CACHED_SECONDS = 10, 0.1
# Generations whose ratios differ by this factor, beyond their own scatter, did not do the same thing.
START_FACTOR = 1.25


class Alert(NamedTuple):
    text: str
    voids: tuple[Verdict, ...] = ()


def skipping_work(which: Which, text: str) -> Alert:
    """A side that may have left work undone can still be shown to be the slower, but nothing else."""
    return Alert(text, ("unchanged", "inconclusive", "improved" if which == "candidate" else "regressed"))


def about(comparison: Comparison, is_new: bool, has_helpers: bool) -> Iterator[Alert]:
    """`is_new` says that an environment had not run before, and `has_helpers` that the workload may prefetch."""
    if not comparison.pairs or comparison.failure:
        return
    yield from _tracebacks(comparison)
    yield from _iterators(comparison)
    if comparison.metric == "time" and not comparison.region:
        yield from _first_calls(comparison)
        yield from _late_calls(comparison)
        yield from _starts(comparison)
        if has_helpers:
            yield from _queues(comparison)
    if comparison.metric == "time" and not is_new:
        yield from _very_first_call(comparison)


def _tracebacks(comparison: Comparison) -> Iterator[Alert]:
    # The wording of one error may differ between releases, so they are matched by type.
    printed = {
        which: {line.partition(":")[0]: line for pair in comparison.pairs for line in getattr(pair, which).tracebacks}
        for which in SIDES
    }
    for which, other in (SIDES, SIDES[::-1]):
        if own := [line for kind, line in printed[which].items() if kind not in printed[other]]:
            text = f"Only {comparison.label(which)} printed this traceback, so it may not have done the work: {own[0]}"
            yield skipping_work(which, text.rstrip(".") + ".")


def _iterators(comparison: Comparison) -> Iterator[Alert]:
    lazy = {which: kind for which in SIDES if (kind := getattr(comparison.pairs[0], which).iterator)}
    if lazy:
        which, kind = lazy.popitem()
        where = "" if lazy else f" on {comparison.label(which)}"
        text = f"The call returns a lazy {kind}{where}, whose work is never done. Return list(...) of it."
        if not lazy:
            yield skipping_work(which, text)
        elif (comparison.deciding.baseline or 0) < NO_WORK_SECONDS:
            yield Alert(text, ("unchanged", "inconclusive", "regressed", "improved"))
        else:
            yield Alert(text, ("unchanged", "inconclusive"))


def _first_calls(comparison: Comparison) -> Iterator[Alert]:
    """A call that stores its result, or changes its input, does its real work only once."""
    first = comparison.metrics.get("first_call")
    if not (first and first.ratio and first.baseline and first.candidate):
        return
    disagrees = first.verdict in ("regressed", "improved") and first.verdict != comparison.verdict
    is_far = abs(math.log(first.ratio / (comparison.ratio or 1))) > math.log(OTHER_STORY)
    if disagrees and is_far and abs(first.candidate - first.baseline) > LEAST_FIRST_GAP:
        yield Alert(
            f"The first call tells another story: it takes {times(first.ratio)} the baseline's time. If a call "
            f"changes its input or keeps its result, use {spell('once', True)}. To judge the cold start, "
            f"use {spell('metric', 'first_call')}."
        )


def filled_a_cache(comparison: Comparison, which: Which) -> float | None:
    """Return the time of a side's very first call, if no later process came near it."""
    seconds = [getattr(pair, which).first_call for pair in comparison.pairs if getattr(pair, which).cold]
    stands_out = len(seconds) >= 3 and seconds[0] > max(CACHED_SECONDS, CACHED_FACTOR * max(seconds[1:]))
    return seconds[0] if stands_out else None


def _very_first_call(comparison: Comparison) -> Iterator[Alert]:
    old, new = comparison.pairs[0].baseline.first_call, comparison.pairs[0].candidate.first_call
    is_far = abs(math.log(max(new, 1e-9) / max(old, 1e-9) / (comparison.ratio or 1))) > math.log(OTHER_STORY)
    if is_far and any(filled_a_cache(comparison, which) for which in SIDES):
        yield Alert(
            f"The very first calls took {amount(old, 's')} and {amount(new, 's')}, and later processes far less, "
            "so a cache on disk may hide a change."
        )


def _late_calls(comparison: Comparison) -> Iterator[Alert]:
    changing = verdicts.changing_late(comparison.pairs, comparison.margin)
    late = [math.exp(verdicts.late_log_ratio(pair)) for pair in changing]
    ratio = comparison.ratio or 1
    if len(late) >= 2 and (min(late) > ratio or max(late) < ratio):
        calls = min(pair.calls for pair in changing)
        text = f"The ratio changes as calls repeat: by call {calls:,} it is {times(statistics.geometric_mean(late))}."
        voids: tuple[Verdict, ...] = ("unchanged", "inconclusive", "improved" if late[0] > ratio else "regressed")
        yield Alert(f"{text} Make those calls in the set-up to measure what follows them.", voids)


def _queues(comparison: Comparison) -> Iterator[Alert]:
    calls = max(pair.calls for pair in comparison.pairs)
    if comparison.verdict == "unchanged" and calls < THOROUGH_CALLS:
        yield Alert(
            f"Threads or processes work beside the calls, and {calls} calls may not have used up what they "
            f"prefetched. A new run with more {spell('budget')} makes more calls.",
            ("unchanged",),
        )


def _starts(comparison: Comparison) -> Iterator[Alert]:
    """Find a workload that takes another path under another hash seed."""
    pairs = [pair for pair in comparison.pairs if len(pair.baseline.turns) >= 5 and not pair.screening]
    if len({pair.generation for pair in pairs}) < 3 or verdicts.feels_drift(pairs[0]):
        return
    best = min(pairs, key=lambda pair: _reach(pair).high)
    worst = max(pairs, key=lambda pair: _reach(pair).low)
    low, high = verdicts.typical_log_ratio(best), verdicts.typical_log_ratio(worst)
    # A large change that is merely larger under some seeds needs no alert.
    comes_and_goes = low * high < 0 or min(abs(low), abs(high)) < max(abs(low), abs(high)) / 4
    are_apart = _reach(worst).low - _reach(best).high > math.log(START_FACTOR)
    if comes_and_goes and are_apart and best.generation != worst.generation:
        yield Alert(
            f"The ratio depends on how the interpreter starts, through its hash seed or memory layout: it is "
            f"{times(math.exp(low))} with PYTHONHASHSEED={best.hash_seed} and {times(math.exp(high))} with "
            f"{worst.hash_seed}. Look for code that depends on the order of a set.",
            ("unchanged",),
        )


def _reach(pair: Pair) -> Interval:
    """Return the ratios that the scatter of a pair's own turns could explain."""
    typical = verdicts.typical_log_ratio(pair)
    return Interval(typical, 4 * statistics.median(abs(ratio - typical) for ratio in verdicts.turn_log_ratios(pair)))
