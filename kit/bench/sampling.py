"""Decide which case gets the next pair, when the parents start again, and when to stop."""

import math
import statistics
import time
from collections.abc import Callable, Sequence

from kit.bench import audit, loops, pace
from kit.bench.pairing import Pairing, TooSlow
from kit.bench.series import MAX_GENERATIONS, Series
from kit.bench.stats import FEWEST
from kit.model.settings import ALPHA

DEFAULT_BUDGET = 120.0
# With no budget given, a slow workload still gets this many generations, within the longest default.
USUAL_GENERATIONS = 16
LONGEST_DEFAULT = 900.0
# A case whose verdict is then within reach goes on, for up to this many times as long in all.
OVERTIME = 2
LONGEST_TURNS = 20.0
# It also gets the time for this many plain loops of each side, if it needs them.
USUAL_LOOPS = 8
# Once a change is certain, a few more pairs are spent to say how large it is.
SHARP_RADIUS = math.log(1.5)
SHARPENING_PAIRS = 6
# A generation under this many seconds is cheap, so a verdict waits for enough hash seeds to meet an unlucky one.
CHEAP_GENERATION = 1.5
SEEDS_FOR = {"unchanged": 8, "regressed": 6, "improved": 6}

SCREEN_ABOVE = 8
# For each screening pair: the share of the margin that a case must have moved by, and of the budget to stop at.
SCREENING_ROUNDS = ((0.0, 0.75), (0.6, 0.65), (1.0, 0.65))
SCREENING_ALLOWANCE = 0.3
SWEEP_ALLOWANCE = 1.0
# If no case seems within reach of the time that is left, the nearest ones share it.
MIN_PER_ROUND = 8
# When new cases are taken on, time is kept for up to this many more pairs of each open one.
KEPT_PAIRS = 6
RECENT_CASES = 5
COSTLY = 5
# A pair of slow calls makes about this many, with both sides' warm-up.
CALLS_PER_PAIR = 8
CONFIRMING_GENERATIONS = 20
# To settle a case that seems to have changed is worth this many of the others.
CHANGE_WORTH = 10
# An advised budget leaves this much room for a run that goes less smoothly.
SLACK = 1.25

Settled = Callable[[Series], bool]


def has_verdict(series: Series) -> bool:
    """Say whether more pairs would add nothing. They cannot lift an alert, so one that is withheld counts too."""
    metric, verdict, main = series.deciding, series.by_figures, series.judgement.main
    if verdict == "inconclusive":
        return False
    if main.metric.verdict == "inconclusive" and main.seems_worse and not metric.plain:
        # Another figure has regressed, but the main one would lead if it has too.
        return False
    is_cheap = max(pair.start_seconds for pair in series.pairs) + series.evidence[-1].seconds < CHEAP_GENERATION
    if is_cheap and series.generations < SEEDS_FOR[verdict]:
        return False
    if verdict == "unchanged" or not (metric.ratio and metric.high):
        return True
    radius = math.log(metric.high / metric.ratio)
    return radius < max(SHARP_RADIUS, abs(math.log(metric.ratio)) / 6) or metric.pairs >= SHARPENING_PAIRS


class Sampler:
    """`take` runs a function that measures one pair, and stores its outcome or its failure."""

    def __init__(
        self,
        pairings: Sequence[Pairing],
        budget: float | None,
        take: Callable[[Pairing, Callable[[], None]], None],
        settled: Settled = has_verdict,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.pairings = pairings
        self.bench = pairings[0].bench
        self.budget = budget
        self.take = take
        self.settled = settled
        self.clock = clock
        self.began = clock() - sum(pairing.series.seconds for pairing in pairings)
        # The cases that wait for the others, with what a pair of each should cost.
        self.put_off: dict[Pairing, float] = {}
        # A sweep first rules out large changes in all its cases, and gives none a plain loop until then.
        self.audits = True

    @property
    def spent(self) -> float:
        return self.clock() - self.began

    def run(self) -> None:
        has_claims = any(pairing.series.claimed for pairing in self.pairings)
        if len(self.pairings) > SCREEN_ABOVE and not has_claims:
            self._sweep()
            return
        for pairing in self.pairings:
            pairing.series.alpha = ALPHA / len(self.pairings)
        if has_claims:
            self._triage(self.budget or DEFAULT_BUDGET)
            return
        while self._round(self.pairings, self._deadline, self._allowance(), latest_end=self._overtime_deadline):
            pass
        deadline = self._overtime_deadline()
        while self._round(self._within_reach(deadline), lambda: deadline, self._allowance()):
            pass

    def _allowance(self) -> float:
        """Return the most that one pair may spend on its turns."""
        is_begun = any(pairing.series.pairs for pairing in self.pairings)
        whole = self._deadline() if is_begun else self.budget or DEFAULT_BUDGET
        return max(0.2, min(whole / 16 / len(self.pairings), LONGEST_TURNS))

    def _deadline(self) -> float:
        if self.budget is not None:
            return self.budget
        waiting = [pairing.series for pairing in self.pairings if self._wants(pairing)]
        if not all(series.pairs for series in waiting):
            return LONGEST_DEFAULT
        usual = USUAL_GENERATIONS * sum(series.generation_seconds for series in waiting)
        looping = sum(min(USUAL_LOOPS, len(series.loops) + 1) * self._loop_seconds(series) for series in waiting)
        return min(LONGEST_DEFAULT, max(DEFAULT_BUDGET, usual) + looping)

    def _overtime_deadline(self) -> float:
        return min(LONGEST_DEFAULT, OVERTIME * self._deadline()) if self.budget is None else self.budget

    def _within_reach(self, deadline: float) -> list[Pairing]:
        """Return the open cases that could get a verdict by then. Giving up on the others adds no errors."""

        def seconds_to_go(series: Series) -> float:
            each = self._loop_seconds(series) if series.goes_by_loops else series.generation_seconds
            return series.fewest_generations_to_go() * each

        waiting = self._waiting(for_claims=False)
        return [pairing for pairing in waiting if self.spent + seconds_to_go(pairing.series) <= deadline]

    def _wants(self, pairing: Pairing) -> bool:
        return self._wants_pairs(pairing.series) or bool(self._loop_calls(pairing.series, math.inf))

    def _wants_pairs(self, series: Series) -> bool:
        is_over = series.closed or not series.is_measurable or series.generations >= MAX_GENERATIONS
        return not (is_over or self.settled(series))

    def _loop_calls(self, series: Series, left: float) -> int:
        """Return the calls of the plain loops that are due and fit in `left` seconds, or 0."""
        if not (series.pairs and (self.audits or series.goes_by_loops)):
            return 0
        funds = loops.Funds(self._case_budget, left, self._loop_start_seconds(series))
        return loops.due_calls(series, not self._wants_pairs(series), funds)

    @property
    def _case_budget(self) -> float:
        return (self.budget or DEFAULT_BUDGET) / len(self.pairings)

    def _loop_start_seconds(self, series: Series) -> float:
        starts_anew = self.bench.loop_method(series.method) == "solo" or self.bench.started_at is None
        return self.bench.start_seconds if starts_anew and series.method in ("forked", "apart") else 0

    def _loop_seconds(self, series: Series) -> float:
        """Return what a plain loop of each side would cost, if the case is audited."""
        if not series.pairs or series.audit == "none":
            return 0
        return series.loop_seconds(loops.wanted_calls(series, self._case_budget), self._loop_start_seconds(series))

    def budget_to_settle(self, series: Series) -> float | None:
        """Estimate the budget that a new run of this case needs for a verdict."""
        if series.goes_by_loops:
            return series.seconds + USUAL_LOOPS * self._loop_seconds(series)
        seconds = series.budget_to_settle()
        if seconds is None or series.audit == "none":
            return seconds
        return (seconds + series.loop_seconds(audit.MIN_CALLS, self.bench.start_seconds)) * SLACK

    def _round(
        self,
        pairings: Sequence[Pairing],
        end: Callable[[], float],
        allowance: float,
        latest_end: Callable[[], float] | None = None,
    ) -> bool:
        """Give one pair to each case that wants it and can afford it by `end`. Return whether any could.

        The intervals allow for every look up to `latest_end`, if the run may go on that long.
        """
        waiting = [pairing for pairing in pairings if self._wants(pairing)]
        restarts = self._needs_new_parents(waiting)
        deadline = end()
        measured = False
        for pairing in waiting:
            series = pairing.series
            if calls := self._loop_calls(series, deadline - self.spent):
                self._loop(pairing, calls, latest_end or end)
                measured = True
                continue
            if series.goes_by_loops or not self._wants_pairs(series):
                continue
            cost = min((pair.seconds for pair in series.pairs[-2:]), default=0) - series.compile_seconds
            # A plain loop in new processes has ended the parents, too.
            has_none = self.bench.started_at is None and series.method in ("forked", "apart")
            cost += self.bench.start_seconds if has_none or (restarts and not measured) else 0
            is_very_first = not series.pairs and len(self.pairings) == 1
            if self.spent + cost > deadline and not is_very_first:
                continue
            if restarts and not measured:
                self.bench.retire_parents()
            self._one(pairing, min(allowance, max(0.2, deadline - self.spent)), latest_end or end)
            measured = True
        return measured

    def _needs_new_parents(self, waiting: list[Pairing]) -> bool:
        """Parents serve for as long as they took to start, or until more of their pairs would add little.

        A large change needs no other parents, unless they are cheap.
        """
        every = [pairing.series for pairing in waiting]
        is_large = all(pace.is_large(series.ratio) and len(series.pairs) < SHARPENING_PAIRS for series in every)
        if not is_large or self.bench.start_seconds < CHEAP_GENERATION:
            return self.bench.age >= 1 or all(series.generation_is_sharp for series in every)
        # Outputs that differ must be seen again in new interpreters, which may as well give the last pair.
        return any(
            pairing.outputs_differ and pairing.series.generations == 1 and len(pairing.series.pairs) >= FEWEST - 1
            for pairing in waiting
        )

    def _one(self, pairing: Pairing, allowance: float, end: Callable[[], float], screening: bool = False) -> None:
        series = pairing.series

        def measure() -> None:
            series.add(*pairing.measure(allowance, screening))
            self._extend_horizon(series, end)

        self.take(pairing, measure)

    def _loop(self, pairing: Pairing, calls: int, end: Callable[[], float]) -> None:
        def measure() -> None:
            pairing.series.add_loop(pairing.measure_loops(calls))
            self._extend_horizon(pairing.series, end)

        self.take(pairing, measure)

    def _extend_horizon(self, series: Series, end: Callable[[], float]) -> None:
        """The looks that remain depend on what a generation costs, and never on what it shows."""
        left = max(0, end() - self.spent)
        cost = max(series.generation_seconds, self.bench.start_seconds, 1e-3)
        horizon = min(MAX_GENERATIONS, series.generations + int(left / cost))
        if horizon > series.horizon:
            series.horizon = horizon
            series.judge()

    def _sweep(self) -> None:
        """Screen every case, confirm the suspects on fresh pairs, rule out a large change in the rest, and go on.

        Half of alpha is shared among the suspects, and half among all cases, so the sweep as a whole keeps alpha.
        """
        self.audits = False
        if any(pairing.series.alpha == ALPHA for pairing in self.pairings):
            self._screen()
        suspects = [pairing for pairing in self.pairings if any(pair.screening for pair in pairing.series.pairs)]
        self._confirm(suspects, self.budget or self.spent + LONGEST_DEFAULT)
        deadline = self.budget or self.spent + self._time_for_the_rest()
        for for_claims in (True, False):
            self.audits = not for_claims
            while self._best_round(deadline, for_claims):
                pass

    def _confirm(self, suspects: Sequence[Pairing], deadline: float) -> None:
        """One that lies near the margin could take all the time there is, so it waits its turn with the rest."""

        def is_promising(series: Series) -> bool:
            in_reach = series.generations + series.generations_to_go(False) <= CONFIRMING_GENERATIONS
            return series.seems_changed and (in_reach or series.generations < 2 * FEWEST)

        while promising := [each for each in suspects if self._wants(each) and is_promising(each.series)]:
            if not self._round(self._affordable(promising, deadline, False), lambda: deadline, SWEEP_ALLOWANCE):
                return

    def _time_for_the_rest(self) -> float:
        waiting = (pairing.series for pairing in self.pairings if self._wants(pairing))
        generation = self.bench.start_seconds + sum(series.pair_seconds for series in waiting)
        return min(LONGEST_DEFAULT, max(DEFAULT_BUDGET / 2, USUAL_GENERATIONS * generation))

    def _triage(self, deadline: float) -> None:
        """Claims need no screening. A case is begun only while there is time to decide it, and those before it."""
        self.audits = False
        while self._take_on(deadline) | self._best_round(deadline, for_claims=True):
            pass
        self.audits = True
        while self._best_round(deadline, for_claims=False):
            pass

    def _take_on(self, deadline: float) -> bool:
        """The cheapest cases come first, so the next is taken to cost what most of the last few did."""
        took, costs = False, [0.0]
        for pairing in filter(self._wants, sorted(self.pairings, key=lambda each: self.put_off.get(each, 0))):
            if not pairing.series.pairs:
                usual = self.put_off.get(pairing) or statistics.median_high(costs[-RECENT_CASES:])
                needed = usual * pairing.series.generations_to_go(True) + self._kept(usual)
                if self.spent + needed > deadline and any(each.series.pairs for each in self.pairings):
                    break
                self._begin(pairing, deadline)
                took = True
            if pairing.series.pairs:
                costs.append(pairing.series.pair_seconds)
        return took

    def _begin(self, pairing: Pairing, deadline: float) -> None:
        """A model's size says little of its speed. A case that would take the share of several is put off, once."""
        if pairing not in self.put_off and any(each.series.pairs for each in self.pairings):
            calls = CALLS_PER_PAIR * pairing.series.generations_to_go(True)
            pairing.longest_call = COSTLY * deadline / len(self.pairings) / calls
        try:
            self._one(pairing, SCREENING_ALLOWANCE, lambda: deadline)
        except TooSlow as slow:
            self.put_off[pairing] = CALLS_PER_PAIR * slow.seconds
        pairing.longest_call = math.inf

    def _kept(self, usual: float) -> float:
        """Return the time to keep for the open cases. One that costs as much as several new ones must wait."""
        undecided = [each.series for each in self._waiting(for_claims=True)]
        ordinary = [each for each in undecided if each.pair_seconds <= COSTLY * usual]
        pairs = sum(each.pair_seconds * min(KEPT_PAIRS, each.generations_to_go(True)) for each in ordinary)
        return pairs + KEPT_PAIRS * self.bench.start_seconds

    def _screen(self) -> None:
        for done, (bar, share) in enumerate(SCREENING_ROUNDS):
            for pairing in self.pairings:
                due = len(pairing.series.pairs) == done and _is_suspect(pairing.series, bar)
                if due and self._wants(pairing) and (self.budget is None or self.spent < self.budget * share):
                    self._one(pairing, SCREENING_ALLOWANCE, lambda: 0, screening=True)
        suspects = {pairing for pairing in self.pairings if _is_suspect(pairing.series)}
        for pairing in self.pairings:
            series = pairing.series
            series.alpha = ALPHA / 2 / len(suspects if pairing in suspects else self.pairings)
            # The share that every case has does not depend on the screening, so those pairs count towards it.
            for pair in series.pairs:
                pair.screening = pairing in suspects
            series.judge()
        self.bench.retire_parents()

    def _waiting(self, for_claims: bool) -> list[Pairing]:
        begun = [pairing for pairing in self.pairings if pairing.series.pairs and self._wants(pairing)]
        return [pairing for pairing in begun if not for_claims or pairing.series.open_claims()]

    def _best_round(self, deadline: float, for_claims: bool) -> bool:
        """With `for_claims`, a case needs no verdict once the size that is claimed of it is ruled out."""
        chosen = self._affordable(self._waiting(for_claims), deadline, for_claims)
        return self._round(chosen, lambda: deadline, SCREENING_ALLOWANCE if for_claims else SWEEP_ALLOWANCE)

    def _affordable(self, pairings: Sequence[Pairing], deadline: float, for_claims: bool) -> list[Pairing]:
        """Return as many cases as the time left can settle: a little more for every case would settle none."""
        to_go = {each: each.series.generations_to_go(for_claims) for each in pairings}
        costs = {each: to_go[each] * each.series.pair_seconds for each in pairings}
        for pairing in pairings if self.audits else ():
            costs[pairing] += 0 if pairing.series.loops else self._loop_seconds(pairing.series)
        ranked = sorted(pairings, key=lambda each: costs[each] / (CHANGE_WORTH if each.series.seems_changed else 1))
        chosen, seconds, starts = [], 0.0, 0.0
        for pairing in ranked:
            more_starts = max(starts, to_go[pairing])
            if self.spent + seconds + costs[pairing] + more_starts * self.bench.start_seconds <= deadline:
                chosen.append(pairing)
                seconds, starts = seconds + costs[pairing], more_starts
        return chosen or ranked[:MIN_PER_ROUND]


def _is_suspect(series: Series, bar: float = 1.0) -> bool:
    return not series.closed and abs(math.log(series.ratio or 1)) >= bar * math.log1p(series.margin)
