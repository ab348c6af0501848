"""Measure a ticket's versions briefly, to choose the good and the bad one.

The verdict comes from new pairs of the chosen two, so the choice cannot bias it.

If those show no regression, the next to be compared are other neighbours that seemed worse, then the same two the other
way round, and then, if the ticket names only one end, the release before it where that is 1.5 times better.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kit.base import progress
from kit.base.errors import InputError
from kit.base.figures import times
from kit.engine.case import CaseSamples
from kit.engine.judge.metrics import typical_log_ratio
from kit.engine.stopping import StopRule, has_verdict
from kit.features.tickets.scratch_runs import scratch_run
from kit.model.comparison import Comparison, Metric
from kit.model.plan import Plan
from kit.model.settings import MEMORY_METRICS
from kit.pipeline.features import Features

PAIRS, SECONDS = 5, 10.0
# A change of this size needs no confidence interval to be worth a full comparison.
CLEAR = math.log(1.5)

# A good and a bad side.
Ends = tuple[str, str]


class Change(NamedTuple):
    """How much worse and how much better a candidate seems, as log ratios. A script's regions can show both."""

    worse: float
    better: float
    is_clearly_worse: bool
    is_clearly_better: bool
    # Whether the figures leave room for it to be worse.
    is_open: bool = False
    # Whether it was so slow that its call was stopped.
    is_cut_off: bool = False


def change_in(leading: Comparison, regions: Sequence[Comparison], memory_counts: bool) -> Change:
    if leading.method == "counted":
        return _counted(leading)
    names = {leading.main_metric, *(MEMORY_METRICS if memory_counts else ())}
    own = [metric for name, metric in leading.metrics.items() if name in names]
    figures = [*((leading, name) for name in names), *((region, "time") for region in regions)]
    logs = [_log_ratio(comparison, name) for comparison, name in figures]
    worse, better = max([0, *logs]), -min([0, *logs])
    has_improved = leading.withheld == "improved" or any(_is_better(metric) for metric in own)
    has_regressed = any(metric.verdict == "regressed" for metric in own) or (
        leading.verdict == "regressed" and bool(leading.failure)
    )
    worse = math.inf if leading.failure and has_regressed else worse
    is_open = worse > math.log1p(leading.margin) or leading.verdict == "regressed"
    is_cut_off = any(metric.at_least for metric in own)
    return Change(worse, better, has_regressed or worse > CLEAR, has_improved or better > CLEAR, is_open, is_cut_off)


def _log_ratio(comparison: Comparison, name: str) -> float:
    """Until a time has a verdict, the median pair stands for it, so that one stall does not choose the sides."""
    metric = comparison.metrics.get(name)
    if not (metric and metric.ratio):
        return 0
    if name == "time" and metric.verdict == "inconclusive" and comparison.pairs and not metric.plain:
        return statistics.median(map(typical_log_ratio, comparison.pairs))
    return math.log(metric.ratio)


def _is_better(metric: Metric) -> bool:
    return metric.verdict == "improved" or (metric.verdict == "inconclusive" and (metric.high or math.inf) <= 1)


def _counted(comparison: Comparison) -> Change:
    """The older side is good unless it alone does more work, or needs more memory."""
    work, memory = comparison.work, comparison.metrics.get("tensor_memory")
    logs = [math.log((new + 1) / (old + 1)) for old, new in (work.totals.values() if work else ())]
    logs += [math.log(memory.ratio)] if memory and memory.ratio else []
    worse, better = max([0, *logs]), -min([0, *logs])
    is_worse = bool(work and work.lead) or comparison.verdict == "regressed"
    margin = math.log1p(comparison.margin)
    return Change(worse, better, is_worse, not is_worse and worse <= margin < better)


def _is_enough(samples: CaseSamples) -> bool:
    return samples.by_figures != "inconclusive" or len(samples.pairs) >= PAIRS


class Screening:
    def __init__(self, plan_for: Callable[[Ends], Plan], features: Features, memory_counts: bool) -> None:
        self.plan_for, self.features, self.memory_counts = plan_for, features, memory_counts
        self.changes: dict[Ends, Change] = {}
        self.notes: list[str] = []

    def choose(self, sides: Sequence[str], guess: Ends, quick: str | None = None) -> Ends:
        """Return the neighbours with the largest clear change, or else the guess.

        `sides` has the oldest first. Screening works outwards from the `quick` one, so no baseline is hugely slow.
        """
        if len(sides) <= 2 and quick in (None, guess[0]):
            return guess
        start = sides.index(quick or sides[0])
        self._screen_neighbours(sides[start:])
        self._screen_neighbours(sides[start::-1])
        working = set(itertools.chain.from_iterable(self.changes))
        worse = {ends: change.worse for ends, change in self.changes.items() if change.is_clearly_worse}
        better = {(new, old): change.better for (old, new), change in self.changes.items() if change.is_clearly_better}

        def is_upgrade(ends: Ends) -> bool:
            return sides.index(ends[0]) < sides.index(ends[1])

        # Most releases are a little quicker than the last, and a ticket is not about that unless it says so.
        changes = (better | worse).items()
        clear = {ends: size for ends, size in changes if is_upgrade(ends) or size > CLEAR or ends == guess}
        if clear:
            # A release that mends a slowdown is as large a change as the slowdown, so a slowdown counts double.
            return max(clear, key=lambda ends: clear[ends] * (2 if is_upgrade(ends) else 1))
        if set(guess) <= working or not self.changes:
            return guess
        return max(self.changes, key=lambda ends: self.changes[ends].worse)

    def second_look(self, ran: Ends, change: Change, reserves: Iterable[Ends]) -> Ends | None:
        """Return other ends to compare, after those that `ran` have shown no regression."""
        still_open = [ends for ends, seen in self.changes.items() if seen.is_open and set(ends) != set(ran)]
        for ends in sorted(still_open, key=lambda ends: -self.changes[ends].worse):
            if self._measure(ends, is_brief=False)[0].verdict == "regressed":
                return ends
        if change.is_clearly_better and change.better > change.worse:
            return ran[1], ran[0]
        # The ticket does not name these, so a small change between them is not what it is about.
        for ends in reserves:
            if (seen := self._measure(ends, is_brief=True)[1]) and seen.is_clearly_worse and seen.worse > CLEAR:
                return ends
        return None

    def _screen_neighbours(self, sides: Sequence[str]) -> None:
        """Set each side against the last one before it that ran, up to one that is too slow to be a baseline."""
        old = sides[0]
        for new in sides[1:]:
            comparison, change = self._measure((old, new), is_brief=True)
            if change and change.is_cut_off:
                return
            blamed = comparison.failure.side if comparison and comparison.failure else None
            if change or blamed != "candidate":
                old = new

    def _measure(self, ends: Ends, is_brief: bool) -> tuple[Comparison, Change | None]:
        with progress.within(lambda: "Screening"):
            try:
                leading, regions = self._run(self.plan_for(ends), is_brief)
            except InputError as error:
                leading, regions = Comparison(baseline=ends[0], candidate=ends[1], alerts=[str(error)]), ()
        start = f"Screening {ends[1]} against {ends[0]}"
        if leading.verdict == "failed" or not (leading.has_run or leading.failure):
            cause = leading.failure.cause if leading.failure else " ".join(leading.alerts)
            self.notes.append(f"{start} failed: {cause.strip().rstrip('.')[:200]}.")
            return leading, None
        change = self.changes[ends] = change_in(leading, regions, self.memory_counts)
        size = change.worse if change.worse >= change.better else -change.better
        gave = "gave at least" if change.is_cut_off else "gave about"
        self.notes.append(f"{start} {gave} {times(math.exp(size))}." if size < math.inf else f"{start} ran out.")
        return leading, change

    def _run(self, plan: Plan, is_brief: bool) -> tuple[Comparison, Sequence[Comparison]]:
        with scratch_run(plan, self.features) as (run, step):
            step = step.model_copy(update={"audit": "none"})
            until: StopRule = has_verdict
            if is_brief:
                budget = min(step.settings.budget or SECONDS, SECONDS)
                step = step.model_copy(update={"settings": step.settings.model_copy(update={"budget": budget})})
                until = _is_enough
            leading = run.compare(step, until)
            return leading, regions_of(run.result.comparisons)


def regions_of(comparisons: Sequence[Comparison]) -> list[Comparison]:
    return [comparison for comparison in comparisons if comparison.region and comparison.role == "main"]
