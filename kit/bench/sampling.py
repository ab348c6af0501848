"""Decide which case gets the next pair, and when to stop."""

import math
import time
from collections.abc import Callable, Sequence

from kit.bench.pairing import Pairing
from kit.bench.verdicts import LUCK, judge, needs_new_parents
from kit.model.result import Comparison
from kit.model.settings import ALPHA

DEFAULT_BUDGET = 120.0
# With no budget given, slow workloads still get the pairs that a verdict needs, within this limit.
LONGEST_DEFAULT = 900.0
FEWEST_PAIRS = 6
# Once a change is certain, a few more pairs are spent to say how large it is.
SHARP_RADIUS = math.log(1.4)
SHARPENING_PAIRS = 6
PAIRS_BEFORE_RESTART = 3

SCREEN_ABOVE = 8
# For each screening pair: the share of the margin that a case must have moved by, and of the budget to stop at.
SCREENING_ROUNDS = ((0.0, 0.75), (0.6, 0.65), (1.0, 0.65))
SCREENING_ALLOWANCE = 0.3
SWEEP_ALLOWANCE = 1.0
PAIRS_PER_VISIT = 12
CASES_PER_RESTART = 5

Settled = Callable[[Comparison], bool]


def has_verdict(comparison: Comparison) -> bool:
    metric = comparison.deciding
    if comparison.verdict in ("regressed", "improved") and metric.ratio and metric.high:
        radius = math.log(metric.high / metric.ratio)
        return radius < max(SHARP_RADIUS, abs(math.log(metric.ratio)) / 6) or metric.pairs >= SHARPENING_PAIRS
    return comparison.verdict != "inconclusive"


class Sampler:
    """`take` runs a function that measures one pair, and stores its outcome or its failure."""

    def __init__(
        self,
        pairings: Sequence[Pairing],
        budget: float | None,
        take: Callable[[Pairing, Callable[[], None]], None],
        settled: Settled = has_verdict,
    ) -> None:
        self.pairings = pairings
        self.budget = budget
        self.take = take
        self.settled = settled
        spent = sum(pair.seconds for pairing in pairings for pair in pairing.comparison.pairs)
        self.began = time.monotonic() - spent

    @property
    def spent(self) -> float:
        return time.monotonic() - self.began

    def run(self) -> None:
        if len(self.pairings) > SCREEN_ABOVE:
            self._sweep()
            return
        allowance = (self.budget or DEFAULT_BUDGET) / 16 / len(self.pairings)
        for pairing in self.pairings:
            pairing.comparison.alpha = ALPHA / len(self.pairings)
        while waiting := [pairing for pairing in self.pairings if self._wants(pairing) and self._affords(pairing)]:
            self._one(min(waiting, key=_seconds_spent), max(0.2, min(allowance, 10)))

    def _wants(self, pairing: Pairing) -> bool:
        comparison = pairing.comparison
        unmeasurable = bool(comparison.pairs) and comparison.metric not in comparison.metrics
        return not (comparison.done or comparison.failure or unmeasurable or self.settled(comparison))

    def _affords(self, pairing: Pairing) -> bool:
        pairs = pairing.comparison.pairs
        if not pairs:
            return self.budget is None or self.spent < self.budget or len(self.pairings) == 1
        end = self.spent + pairs[-1].seconds
        if self.budget is not None:
            return end <= self.budget
        fewest = FEWEST_PAIRS + (len(self.pairings) > 1)
        # Past the budget, a verdict gets one more pair than the four that it needs at the least.
        fewest -= pairing.comparison.verdict != "inconclusive"
        return end <= DEFAULT_BUDGET or (len(pairs) < fewest and end <= LONGEST_DEFAULT)

    def _one(self, pairing: Pairing, allowance: float, screening: bool = False) -> None:
        comparison, bench = pairing.comparison, pairing.bench
        if not screening and bench.age and self._should_restart(pairing):
            bench.retire_parents()

        def measure() -> None:
            pair = pairing.measure(allowance, thorough=not screening)
            pair.screening = screening
            comparison.pairs.append(pair)
            judge(comparison)

        self.take(pairing, measure)

    def _should_restart(self, pairing: Pairing) -> bool:
        """Near the margin, spend up to a fifth of the time on new parents, and always use at least two sets."""
        comparison, bench = pairing.comparison, pairing.bench
        near = abs(math.log(comparison.ratio or 1)) < LUCK
        return _waits_for_parents(pairing) or (near and bench.age > (4 if len(self.pairings) == 1 else 15))

    def _sweep(self) -> None:
        """Screen every case, confirm the suspects on fresh pairs, then spend what is left on the rest.

        Half of alpha is shared among the suspects, and half among all cases, so the sweep as a whole keeps alpha.
        """
        if all(pairing.comparison.alpha == ALPHA for pairing in self.pairings):
            self._screen()
        ranked = sorted(self.pairings, key=lambda pairing: -abs(math.log(pairing.comparison.ratio or 1)))
        suspects = [pairing for pairing in ranked if any(pair.screening for pair in pairing.comparison.pairs)]
        self._visit(suspects, self.budget or self.spent + LONGEST_DEFAULT)
        deadline = self.budget or self.spent + DEFAULT_BUDGET / 2
        while self._visit(ranked, deadline):
            pass

    def _screen(self) -> None:
        for done, (bar, share) in enumerate(SCREENING_ROUNDS):
            for pairing in self.pairings:
                due = len(pairing.comparison.pairs) == done and _is_suspect(pairing.comparison, bar)
                if due and self._wants(pairing) and (self.budget is None or self.spent < self.budget * share):
                    self._one(pairing, SCREENING_ALLOWANCE, screening=True)
        suspects = {id(pairing) for pairing in self.pairings if _is_suspect(pairing.comparison)}
        for pairing in self.pairings:
            comparison = pairing.comparison
            comparison.alpha = ALPHA / 2 / len(suspects if id(pairing) in suspects else self.pairings)
            # The share that every case has does not depend on the screening, so those pairs count towards it.
            for pair in comparison.pairs:
                pair.screening = id(pairing) in suspects
            if not comparison.failure:
                judge(comparison)
        self.pairings[0].bench.retire_parents()

    def _visit(self, pairings: Sequence[Pairing], deadline: float) -> bool:
        """Stay with a few cases at a time: a little more for every case would settle none.

        Each first gets what it can use from the present parents, so that one restart serves them all.
        """
        before = sum(len(pairing.comparison.pairs) for pairing in pairings)
        for start in range(0, len(pairings), CASES_PER_RESTART):
            for may_restart in (False, True):
                for pairing in pairings[start : start + CASES_PER_RESTART]:
                    self._stay(pairing, deadline, may_restart)
        return sum(len(pairing.comparison.pairs) for pairing in pairings) > before

    def _stay(self, pairing: Pairing, deadline: float, may_restart: bool) -> None:
        for _ in range(PAIRS_PER_VISIT if may_restart else PAIRS_BEFORE_RESTART):
            pairs = pairing.comparison.pairs
            if not self._wants(pairing) or self.spent + (pairs[-1].seconds if pairs else 0) > deadline:
                return
            if _waits_for_parents(pairing) and not may_restart:
                return
            self._one(pairing, SWEEP_ALLOWANCE)


def _waits_for_parents(pairing: Pairing) -> bool:
    counted = [pair for pair in pairing.comparison.pairs if not pair.screening]
    stuck = len(counted) >= PAIRS_BEFORE_RESTART and counted[-1].generation == pairing.bench.generation
    return stuck and needs_new_parents(pairing.comparison)


def _seconds_spent(pairing: Pairing) -> float:
    return sum(pair.seconds for pair in pairing.comparison.pairs)


def _is_suspect(comparison: Comparison, bar: float = 1.0) -> bool:
    return not comparison.failure and abs(math.log(comparison.ratio or 1)) >= bar * math.log1p(comparison.margin)
