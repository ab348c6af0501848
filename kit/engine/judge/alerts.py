"""What speaks against a verdict, besides the figures. The judge withholds a verdict that an alert voids.

Every doubt withholds `unchanged`, and all but `few calls` can withhold `improved`. `hash seed` does so if some seed is
slower. Where both sides return a lazy result, `regressed` is withheld too if the call did next to nothing.
"""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kit.base.figures import METRIC_NAMES, amount, count, times
from kit.base.student import Interval
from kit.engine.judge import audit, load, metrics
from kit.model.comparison import SIDES, Doubt, Metric, Verdict, Which
from kit.model.frontend import format_option
from kit.model.remark import Remark
from kit.model.samples import Pair

NO_WORK_SECONDS = 1e-4
CACHED_FACTOR, CACHED_SECONDS = 10, 0.1
# Generations whose ratios differ by this factor, beyond their own scatter, did not do the same thing.
START_FACTOR = 1.25
TURNS_FOR_SCATTER = 5
# What a pair says of a statement that only one side's script has, if that took long enough to matter.
OWN_STATEMENT = "The sides' scripts differ, and the statements that only one of them has are left out."

Labels = Mapping[Which, str]


class Alert(NamedTuple):
    doubt: Doubt
    finding: str
    voids: tuple[Verdict, ...] = ("unchanged", "improved")
    advice: str = ""

    @property
    def remark(self) -> Remark:
        return Remark(finding=self.finding, advice=self.advice)


def about(pairs: Sequence[Pair], loops: Sequence[Pair], lead: Metric, labels: Labels) -> list[Alert]:
    """Return the alerts that the samples themselves raise. `lead` is the metric that the verdict is about."""
    every = [*pairs, *loops]
    alerts = [*_tracebacks(every, labels), *_iterators(pairs[0], lead, labels), *_lapses(every, labels)]
    alerts += _unseen(every)
    if lead.verdict != "regressed":
        alerts += [*_shared_file(pairs[0], labels), *_cache_on_disk(pairs)]
    return alerts


def unaudited() -> Alert:
    return Alert("unaudited", "The budget ended before each side could be run by itself, as a check.")


def too_few_calls(calls: int) -> Alert:
    text = f"The budget allowed only {count(calls, 'call')} in a row, and it takes at least {audit.MIN_CALLS}"
    return Alert("few calls", f"{text} to catch an occasional slow call or a slow leak.", ("unchanged",))


def contradicted(metric: str, loops: int) -> Alert:
    text = f"When each side ran by itself ({count(loops, 'run')}), the candidate's {METRIC_NAMES[metric]} was worse"
    text += " than in the pairs, and the budget ended before that was certain."
    return Alert("contradicted", text, ("unchanged", "improved", "inconclusive"), f"Raise {format_option('budget')}.")


def about_load(pairs: Sequence[Pair], cores: int) -> Alert:
    threads = max(load.working_threads(pairs, which) for which in SIDES)
    fewer = f", or use {format_option('threads', max(1, int(cores - load.mean_load(pairs))))}" if threads > 1 else ""
    text = f"A side runs {count(threads, 'thread')} and fewer cores were free, which can hide a slowdown."
    return Alert("load", text, ("unchanged", "improved", "inconclusive"), f"Stop the other programs{fewer}.")


def about_capped_threads() -> Alert:
    text = "The sides ran with fewer threads because the machine was busy, which can hide a slowdown that needs more."
    return Alert("capped", text, advice="Stop the other programs.")


def _skipping_work(which: Which, text: str, advice: str = "") -> Alert:
    """A side that may have left work undone can still be shown to be the slower, but nothing else."""
    faster: Verdict = "improved" if which == "candidate" else "regressed"
    return Alert("skipped work", text, ("unchanged", "inconclusive", faster), advice)


def _unseen(pairs: Sequence[Pair]) -> list[Alert]:
    """On a busy machine any statement takes long now and then, so a side's own counts only if it usually does."""
    reasons = [pair.unseen for pair in pairs if pair.unseen]
    is_usual = 2 * reasons.count(OWN_STATEMENT) > len(pairs)
    return [Alert("unseen", reason) for reason in reasons if reason != OWN_STATEMENT or is_usual][:1]


def _tracebacks(pairs: Sequence[Pair], labels: Labels) -> Iterator[Alert]:
    # The wording of one error may differ between releases, so they are matched by type.
    printed = {
        which: {line.partition(":")[0]: line for pair in pairs for line in getattr(pair, which).tracebacks}
        for which in SIDES
    }
    for which, other in (SIDES, SIDES[::-1]):
        if own := [line for kind, line in printed[which].items() if kind not in printed[other]]:
            text = f"Only {labels[which]} printed this traceback, so it may not have done the work: {own[0]}"
            yield _skipping_work(which, text.rstrip(".") + ".")


def _iterators(pair: Pair, lead: Metric, labels: Labels) -> Iterator[Alert]:
    lazy = {which: kind for which in SIDES if (kind := getattr(pair, which).iterator)}
    if lazy:
        which, kind = lazy.popitem()
        where = "" if lazy else f" on {labels[which]}"
        text = f"The call returns a lazy {kind}{where}, whose work is never done."
        advice = "Return list(...) of it."
        if not lazy:
            yield _skipping_work(which, text, advice)
        elif lead.unit == "s" and (lead.baseline or 0) < NO_WORK_SECONDS:
            yield Alert("skipped work", text, ("unchanged", "inconclusive", "regressed", "improved"), advice)
        else:
            yield Alert("skipped work", text, ("unchanged", "inconclusive", "improved"), advice)


def _lapses(pairs: Sequence[Pair], labels: Labels) -> Iterator[Alert]:
    for which in SIDES:
        if any(getattr(pair, which).lapsed for pair in pairs):
            yield _skipping_work(which, f"Later calls on {labels[which]} do not return what its first call did.")


def _shared_file(pair: Pair, labels: Labels) -> Iterator[Alert]:
    if pair.inherited_file:
        yield Alert(
            "shared file",
            f"{labels['baseline']} wrote {pair.inherited_file} and {labels['candidate']} wrote nothing, so both may "
            "have used the baseline's.",
            advice="Have the set-up write it every time, or in a temporary folder.",
        )


def _cache_on_disk(pairs: Sequence[Pair]) -> Iterator[Alert]:
    """A cache outside the sides' own folders is filled by the very first call, and never again."""
    cold = metrics.having("first_call", pairs)
    if len(cold) < 3 or cold[0] is not pairs[0]:
        return
    old, new = pairs[0].baseline.first_call, pairs[0].candidate.first_call
    later = max(getattr(pair, which).first_call for pair in cold[1:] for which in SIDES)
    if max(old, new) > max(CACHED_SECONDS, CACHED_FACTOR * later) and abs(new - old) > min(old, new) / 2:
        yield Alert(
            "shared file",
            f"The very first calls took {amount(old, 's')} and {amount(new, 's')}, and later processes far less, "
            "so a cache on disk may hide a change.",
            advice="Turn it off, or keep it in a temporary folder.",
        )


def about_hash_seeds(pairs: Sequence[Pair]) -> Iterator[Alert]:
    """Find a workload that takes another path under another hash seed."""
    pairs = [pair for pair in pairs if len(pair.baseline.turns) > 1 and not pair.screening]
    scatters = [_scatter(pair) for pair in pairs if len(pair.baseline.turns) >= TURNS_FOR_SCATTER]
    if len({pair.generation for pair in pairs}) < 3 or not scatters or _feels_drift(pairs[0]):
        return
    reach = [(_reach(pair, statistics.median(scatters)), pair) for pair in pairs]
    (lowest, best), (highest, worst) = (
        min(reach, key=lambda entry: entry[0].high),
        max(reach, key=lambda entry: entry[0].low),
    )
    low, high = lowest.centre, highest.centre
    # A large change that is merely larger under some seeds needs no alert.
    comes_and_goes = low * high < 0 or min(abs(low), abs(high)) < max(abs(low), abs(high)) / 4
    if comes_and_goes and highest.low - lowest.high > math.log(START_FACTOR) and best.generation != worst.generation:
        yield Alert(
            "hash seed",
            f"The ratio depends on how the interpreter starts, through its hash seed or memory layout: it is "
            f"{times(math.exp(low))} with PYTHONHASHSEED={best.hash_seed} and {times(math.exp(high))} with "
            f"{worst.hash_seed}.",
            ("unchanged", "improved") if high > math.log(START_FACTOR) else ("unchanged",),
            "Look for code that depends on the order of a set.",
        )


def _feels_drift(pair: Pair) -> bool:
    """The machine's speed changes between one side's loop and the other's, which matters to a side that computes."""
    return pair.apart and any((side.cpu_time or 0) > side.mean / 2 for side in (pair.baseline, pair.candidate))


def _scatter(pair: Pair) -> float:
    ratios = metrics.turn_log_ratios(pair)
    return statistics.median(abs(ratio - statistics.median(ratios)) for ratio in ratios)


def _reach(pair: Pair, usual_scatter: float) -> Interval:
    """Return the ratios that the scatter of a pair's turns could explain. A few turns may agree by chance."""
    scatter = _scatter(pair) + (usual_scatter if len(pair.baseline.turns) < TURNS_FOR_SCATTER else 0)
    return Interval(metrics.typical_log_ratio(pair), 4 * scatter)
