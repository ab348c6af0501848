"""Decide which case gets the next pair, and when to stop."""

import math
import time
from collections.abc import Callable, Sequence

from kit.bench.pairing import Pairing
from kit.bench.series import Series
from kit.bench.verdicts import LUCK, needs_new_parents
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

Settled = Callable[[Series], bool]


def has_verdict(series: Series) -> bool:
    metric = series.deciding
    if series.verdict in ("regressed", "improved") and metric.ratio and metric.high:
        radius = math.log(metric.high / metric.ratio)
        return radius < max(SHARP_RADIUS, abs(math.log(metric.ratio)) / 6) or metric.pairs >= SHARPENING_PAIRS
    return series.verdict != "inconclusive"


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
        self.began = time.monotonic() - sum(pairing.series.seconds for pairing in pairings)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.began

    def run(self) -> None:
        if len(self.pairings) > SCREEN_ABOVE:
            self._sweep()
            return
        allowance = (self.budget or DEFAULT_BUDGET) / 16 / len(self.pairings)
        for pairing in self.pairings:
            pairing.series.alpha = ALPHA / len(self.pairings)
        while waiting := [pairing for pairing in self.pairings if self._wants(pairing) and self._affords(pairing)]:
            self._one(min(waiting, key=lambda pairing: pairing.series.seconds), max(0.2, min(allowance, 10)))

    def _wants(self, pairing: Pairing) -> bool:
        series = pairing.series
        unmeasurable = bool(series.pairs) and series.metric not in series.metrics
        return not (series.closed or unmeasurable or self.settled(series))

    def _affords(self, pairing: Pairing) -> bool:
        pairs = pairing.series.pairs
        if not pairs:
            return self.budget is None or self.spent < self.budget or len(self.pairings) == 1
        end = self.spent + pairs[-1].seconds
        if self.budget is not None:
            return end <= self.budget
        fewest = FEWEST_PAIRS if len(self.pairings) == 1 else FEWEST_PAIRS + 1
        if pairing.series.verdict != "inconclusive":
            # Past the budget, a verdict gets one more pair than the four that it needs at the least.
            fewest -= 1
        return end <= DEFAULT_BUDGET or (len(pairs) < fewest and end <= LONGEST_DEFAULT)

    def _one(self, pairing: Pairing, allowance: float, screening: bool = False) -> None:
        series, bench = pairing.series, pairing.bench
        if not screening and bench.age and self._should_restart(pairing):
            bench.retire_parents()

        def measure() -> None:
            pair, method = pairing.measure(allowance, thorough=not screening)
            pair.screening = screening
            series.add(pair, method)

        self.take(pairing, measure)

    def _should_restart(self, pairing: Pairing) -> bool:
        """Near the margin, spend up to a fifth of the time on new parents, and always use at least two sets."""
        series, bench = pairing.series, pairing.bench
        near = abs(math.log(series.ratio or 1)) < LUCK
        return _waits_for_parents(pairing) or (near and bench.age > (4 if len(self.pairings) == 1 else 15))

    def _sweep(self) -> None:
        """Screen every case, confirm the suspects on fresh pairs, then spend what is left on the rest.

        Half of alpha is shared among the suspects, and half among all cases, so the sweep as a whole keeps alpha.
        """
        if all(pairing.series.alpha == ALPHA for pairing in self.pairings):
            self._screen()
        ranked = sorted(self.pairings, key=lambda pairing: -abs(math.log(pairing.series.ratio or 1)))
        suspects = [pairing for pairing in ranked if any(pair.screening for pair in pairing.series.pairs)]
        self._visit(suspects, self.budget or self.spent + LONGEST_DEFAULT)
        deadline = self.budget or self.spent + DEFAULT_BUDGET / 2
        while self._visit(ranked, deadline):
            pass

    def _screen(self) -> None:
        for done, (bar, share) in enumerate(SCREENING_ROUNDS):
            for pairing in self.pairings:
                due = len(pairing.series.pairs) == done and _is_suspect(pairing.series, bar)
                if due and self._wants(pairing) and (self.budget is None or self.spent < self.budget * share):
                    self._one(pairing, SCREENING_ALLOWANCE, screening=True)
        suspects = {pairing for pairing in self.pairings if _is_suspect(pairing.series)}
        for pairing in self.pairings:
            series = pairing.series
            series.alpha = ALPHA / 2 / len(suspects if pairing in suspects else self.pairings)
            # The share that every case has does not depend on the screening, so those pairs count towards it.
            for pair in series.pairs:
                pair.screening = pairing in suspects
            series.judge()
        self.pairings[0].bench.retire_parents()

    def _visit(self, pairings: Sequence[Pairing], deadline: float) -> bool:
        """Stay with a few cases at a time: a little more for every case would settle none.

        Each first gets what it can use from the present parents, so that one restart serves them all.
        """
        before = sum(len(pairing.series.pairs) for pairing in pairings)
        for start in range(0, len(pairings), CASES_PER_RESTART):
            for may_restart in (False, True):
                for pairing in pairings[start : start + CASES_PER_RESTART]:
                    self._stay(pairing, deadline, may_restart)
        return sum(len(pairing.series.pairs) for pairing in pairings) > before

    def _stay(self, pairing: Pairing, deadline: float, may_restart: bool) -> None:
        for _ in range(PAIRS_PER_VISIT if may_restart else PAIRS_BEFORE_RESTART):
            pairs = pairing.series.pairs
            if not self._wants(pairing) or self.spent + (pairs[-1].seconds if pairs else 0) > deadline:
                return
            if _waits_for_parents(pairing) and not may_restart:
                return
            self._one(pairing, SWEEP_ALLOWANCE)


def _waits_for_parents(pairing: Pairing) -> bool:
    counted = [pair for pair in pairing.series.pairs if not pair.screening]
    stuck = len(counted) >= PAIRS_BEFORE_RESTART and counted[-1].generation == pairing.bench.generation
    return stuck and needs_new_parents(counted, pairing.series.metrics["time"], pairing.series.margin)


def _is_suspect(series: Series, bar: float = 1.0) -> bool:
    return not series.closed and abs(math.log(series.ratio or 1)) >= bar * math.log1p(series.margin)
