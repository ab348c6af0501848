"""The scheduler: which case gets the next pair, when the fork servers restart, and when to stop.

It works towards one goal after another, in rounds that give each chosen case a pair. A single case, a sweep and a
triage differ only in their goals, and in which cases count as suspects or are begun at all.

A large sweep has four goals: screen every case, confirm the suspects on new pairs, rule out a notable change in the
rest, and reach their verdicts. A triage knows what is claimed, so it skips the first two and rules out each claim's own
size. With no budget given, confirming may take the longest default budget, and so may the last two goals together.
"""

import math
import statistics
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

from kit.engine import plain_loops
from kit.engine.case import MAX_GENERATIONS, CaseSamples
from kit.engine.judge import audit
from kit.engine.judge.stats import MIN_SAMPLES
from kit.engine.pairs import calibration
from kit.engine.pairs.runner import PairRunner, TooSlow
from kit.engine.stopping import CHEAP_GENERATION, SHARPENING_PAIRS, StopRule, has_verdict
from kit.envs.prepared import SideError
from kit.model.settings import ALPHA

DEFAULT_BUDGET = 120.0
# With no budget given, a slow workload still gets this many generations, within the longest default.
USUAL_GENERATIONS = 16
MAX_DEFAULT_BUDGET = 900.0
# A case whose verdict is then within reach goes on, for up to this many times as long in all.
OVERTIME = 2
MAX_ALLOWANCE = 20.0
# It also gets the time for this many plain loops of each side, if it needs them.
USUAL_LOOPS = 8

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


# Yields each runner that has a new sample or has failed, and returns whether there was any.
Measuring = Generator[PairRunner, None, bool]


class Goal(NamedTuple):
    """Its rounds go on while any of the cases that it chooses can afford a pair. Times are seconds of the whole run."""

    choose: Callable[[], Sequence[PairRunner]]
    deadline: Callable[[], float]
    # The most that one pair may spend on its turns.
    allowance: Callable[[], float]
    # Whether a case that seems no worse gets the plain loops that check it, and whether new cases are admitted.
    audits: bool = True
    admits: bool = False
    # How long the run may go on, if that is beyond the deadline. The intervals allow for every look until then.
    latest_end: Callable[[], float] | None = None


class Scheduler:
    def __init__(
        self,
        runners: Sequence[PairRunner],
        budget: float | None,
        settled: StopRule = has_verdict,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.runners = runners
        self.pool = runners[0].pool
        self.budget = budget
        self.settled = settled
        self.clock = clock
        self.began = clock() - sum(runner.samples.seconds for runner in runners)
        self.has_claims = any(runner.samples.claimed for runner in runners)
        # Claims name their suspects, so they need no screening.
        self.screens = len(runners) > SCREEN_ABOVE and not self.has_claims
        # The cases that wait for the others, with what a pair of each should cost.
        self.put_off: dict[PairRunner, float] = {}
        self.audits = False

    @property
    def spent(self) -> float:
        return self.clock() - self.began

    def run(self) -> Iterator[PairRunner]:
        """Measure, and yield each runner as soon as it has a new sample or has failed."""
        if not self.screens:
            for runner in self.runners:
                runner.samples.alpha = ALPHA / len(self.runners)
        elif any(runner.samples.alpha == ALPHA for runner in self.runners):
            yield from self._screen()
        for goal in self._goals():
            while (yield from self._round(goal)):
                pass

    def _goals(self) -> Iterator[Goal]:
        """Each goal's deadline is set when the one before it is done."""
        if not (self.screens or self.has_claims):
            yield Goal(lambda: self.runners, self._deadline, self._allowance, latest_end=self._overtime_deadline)
            overtime = self._overtime_deadline()
            yield Goal(lambda: self._within_reach(overtime), lambda: overtime, self._allowance)
            return
        if self.screens:
            limit = self.budget or self.spent + MAX_DEFAULT_BUDGET
            yield Goal(lambda: self._promising(limit), lambda: limit, lambda: SWEEP_ALLOWANCE, audits=False)
        end = self.budget or (self.spent + self._time_for_the_rest() if self.screens else DEFAULT_BUDGET)

        def open_cases(for_claims: bool) -> list[PairRunner]:
            return self._affordable(self._waiting(for_claims), end, for_claims)

        # The claimed changes, or else large ones, are ruled out in every case before any goes on to a verdict.
        yield Goal(lambda: open_cases(True), lambda: end, lambda: SCREENING_ALLOWANCE, False, admits=self.has_claims)
        yield Goal(lambda: open_cases(False), lambda: end, lambda: SWEEP_ALLOWANCE)

    def _round(self, goal: Goal) -> Measuring:
        """Give one pair, or one plain loop of each side, to each chosen case that wants it and can afford it."""
        self.audits = goal.audits
        has_admitted = goal.admits and (yield from self._admit(goal.deadline()))
        waiting = [runner for runner in goal.choose() if self._wants(runner)]
        restarts = self._needs_new_fork_servers(waiting)
        deadline, allowance, end = goal.deadline(), goal.allowance(), goal.latest_end or goal.deadline
        has_measured = False
        for runner in waiting:
            samples = runner.samples
            restarts &= not has_measured
            if calls := self._loop_calls(samples, deadline - self.spent):
                if restarts and samples.seems_to_leak:
                    # These loops are forked, so they need new generations as pairs do.
                    self.pool.stop_fork_servers()
                self._measure(runner, end, loop_calls=calls)
            elif self._wants_pairs(samples) and samples.has_use_for_pairs and self._fits(samples, deadline, restarts):
                if restarts:
                    self.pool.stop_fork_servers()
                self._measure(runner, end, min(allowance, max(0.2, deadline - self.spent)))
            else:
                continue
            has_measured = True
            yield runner
        return has_admitted or has_measured

    def _fits(self, samples: CaseSamples, deadline: float, restarts: bool) -> bool:
        """Say whether one more pair would end in time. A lone case gets its first however short the budget."""
        if not samples.pairs and len(self.runners) == 1:
            return True
        cost = min((pair.seconds for pair in samples.pairs[-2:]), default=0) - samples.compile_seconds
        # A plain loop in new processes has ended the fork servers, too.
        has_no_server = self.pool.started_at is None and samples.method in ("forked", "apart")
        return self.spent + cost + (self.pool.start_seconds if restarts or has_no_server else 0) <= deadline

    def _measure(
        self,
        runner: PairRunner,
        end: Callable[[], float],
        allowance: float = SCREENING_ALLOWANCE,
        screening: bool = False,
        loop_calls: int = 0,
    ) -> None:
        samples = runner.samples
        try:
            if not loop_calls:
                samples.add(*runner.measure(allowance, screening))
            elif loops := runner.measure_loops(loop_calls):
                samples.add_loop(loops)
        except SideError as error:
            # Every case has the same imports.
            for affected in self.runners if error.failure.phase == "imports" else [runner]:
                affected.samples.fail(error.failure)
            return
        # The looks that remain depend on what a generation costs, and never on what it shows.
        cost = max(samples.generation_seconds, self.pool.start_seconds, 1e-3)
        horizon = min(MAX_GENERATIONS, samples.generations + int(max(0, end() - self.spent) / cost))
        if horizon > samples.horizon:
            samples.horizon = horizon
            samples.judge()

    def _allowance(self) -> float:
        """Return the most that one pair may spend on its turns."""
        is_begun = any(runner.samples.pairs for runner in self.runners)
        whole = self._deadline() if is_begun else self.budget or DEFAULT_BUDGET
        return max(0.2, min(whole / 16 / len(self.runners), MAX_ALLOWANCE))

    def _deadline(self) -> float:
        if self.budget is not None:
            return self.budget
        waiting = [runner.samples for runner in self.runners if self._wants(runner)]
        if not all(samples.pairs for samples in waiting):
            return MAX_DEFAULT_BUDGET
        usual = USUAL_GENERATIONS * sum(samples.generation_seconds for samples in waiting)
        looping = sum(min(USUAL_LOOPS, len(samples.loops) + 1) * self._loop_seconds(samples) for samples in waiting)
        return min(MAX_DEFAULT_BUDGET, max(DEFAULT_BUDGET, usual) + looping)

    def _overtime_deadline(self) -> float:
        return min(MAX_DEFAULT_BUDGET, OVERTIME * self._deadline()) if self.budget is None else self.budget

    def _within_reach(self, deadline: float) -> list[PairRunner]:
        """Return the open cases that could get a verdict by then. Giving up on the others adds no errors."""

        def seconds_to_go(samples: CaseSamples) -> float:
            cost = self._loop_seconds(samples) if samples.goes_by_loops else samples.generation_seconds
            return samples.fewest_generations_to_go() * cost

        waiting = self._waiting(for_claims=False)
        return [runner for runner in waiting if self.spent + seconds_to_go(runner.samples) <= deadline]

    def _wants(self, runner: PairRunner) -> bool:
        return self._wants_pairs(runner.samples) or bool(self._loop_calls(runner.samples, math.inf))

    def _wants_pairs(self, samples: CaseSamples) -> bool:
        is_over = samples.closed or not samples.is_measurable or samples.generations >= MAX_GENERATIONS
        return not (is_over or self.settled(samples))

    def _loop_calls(self, samples: CaseSamples, left: float) -> int:
        """Return the calls of the plain loops that are due and fit in `left` seconds, or 0."""
        # A claim that the pairs have borne out waits only for its loops, and other claims could use up the budget.
        settles_a_claim = samples.claimed and samples.judgement.withheld and samples.open_claims()
        if not (samples.pairs and (self.audits or samples.goes_by_loops or settles_a_claim)):
            return 0
        funds = plain_loops.Funds(self._case_budget, left, self._loop_start_seconds(samples))
        return plain_loops.due_calls(samples, not self._wants_pairs(samples), funds)

    @property
    def _case_budget(self) -> float:
        return (self.budget or DEFAULT_BUDGET) / len(self.runners)

    def _loop_start_seconds(self, samples: CaseSamples) -> float:
        starts_anew = self.pool.loop_method(samples.method) == "solo" or self.pool.started_at is None
        return self.pool.start_seconds if starts_anew and samples.method in ("forked", "apart") else 0

    def _loop_seconds(self, samples: CaseSamples) -> float:
        """Return what a plain loop of each side would cost, if the case is audited."""
        if not samples.pairs or samples.audit == "none":
            return 0
        return samples.loop_seconds(
            plain_loops.wanted_calls(samples, self._case_budget), self._loop_start_seconds(samples)
        )

    def budget_to_settle(self, samples: CaseSamples) -> float | None:
        """Estimate the budget that a new run of this case needs for a verdict."""
        if samples.goes_by_loops:
            return samples.seconds + USUAL_LOOPS * self._loop_seconds(samples)
        seconds = samples.budget_to_settle()
        if seconds is None or samples.audit == "none":
            return seconds
        return (seconds + samples.loop_seconds(audit.MIN_CALLS, self.pool.start_seconds)) * SLACK

    def _needs_new_fork_servers(self, waiting: list[PairRunner]) -> bool:
        """Fork servers serve for as long as they took to start, or until more of their pairs would add little.

        A large change needs no new ones, unless they are cheap.
        """
        every = [runner.samples for runner in waiting]
        is_large = all(
            calibration.is_large(samples.ratio) and len(samples.pairs) < SHARPENING_PAIRS for samples in every
        )
        if not is_large or self.pool.start_seconds < CHEAP_GENERATION:
            return self.pool.age >= 1 or all(samples.generation_is_sharp for samples in every)
        # Outputs that differ must be seen again in new interpreters, which may as well give the last pair.
        return any(
            runner.outputs_differ and runner.samples.generations == 1 and len(runner.samples.pairs) >= MIN_SAMPLES - 1
            for runner in waiting
        )

    def _promising(self, deadline: float) -> list[PairRunner]:
        """Return the suspects to confirm now. One near the margin could take all the time, so it waits for the rest."""

        def is_promising(samples: CaseSamples) -> bool:
            in_reach = samples.generations + samples.generations_to_go(False) <= CONFIRMING_GENERATIONS
            return samples.seems_changed and (in_reach or samples.generations < 2 * MIN_SAMPLES)

        suspects = [runner for runner in self.runners if any(pair.screening for pair in runner.samples.pairs)]
        promising = [runner for runner in suspects if self._wants(runner) and is_promising(runner.samples)]
        return self._affordable(promising, deadline, for_claims=False)

    def _time_for_the_rest(self) -> float:
        waiting = (runner.samples for runner in self.runners if self._wants(runner))
        generation = self.pool.start_seconds + sum(samples.pair_seconds for samples in waiting)
        return min(MAX_DEFAULT_BUDGET, max(DEFAULT_BUDGET / 2, USUAL_GENERATIONS * generation))

    def _admit(self, deadline: float) -> Measuring:
        """Begin new cases while there is time to decide them, and those before them.

        The cheapest cases come first, so the next is taken to cost what most of the last few did.
        """
        took, costs = False, [0.0]
        for runner in filter(self._wants, sorted(self.runners, key=lambda runner: self.put_off.get(runner, 0))):
            if not runner.samples.pairs:
                usual = self.put_off.get(runner) or statistics.median_high(costs[-RECENT_CASES:])
                needed = usual * runner.samples.generations_to_go(True) + self._kept(usual)
                if self.spent + needed > deadline and any(runner.samples.pairs for runner in self.runners):
                    break
                self._begin(runner, deadline)
                took = True
                yield runner
            if runner.samples.pairs:
                costs.append(runner.samples.pair_seconds)
        return took

    def _begin(self, runner: PairRunner, deadline: float) -> None:
        """A model's size says little of its speed. A case that would take the share of several is put off, once."""
        if runner not in self.put_off and any(runner.samples.pairs for runner in self.runners):
            calls = CALLS_PER_PAIR * runner.samples.generations_to_go(True)
            runner.longest_call = COSTLY * deadline / len(self.runners) / calls
        try:
            self._measure(runner, lambda: deadline)
        except TooSlow as slow:
            self.put_off[runner] = CALLS_PER_PAIR * slow.seconds
        runner.longest_call = math.inf

    def _kept(self, usual: float) -> float:
        """Return the time to keep for the open cases. One that costs as much as several new ones must wait."""
        undecided = [runner.samples for runner in self._waiting(for_claims=True)]
        ordinary = [samples for samples in undecided if samples.pair_seconds <= COSTLY * usual]
        pairs = sum(samples.pair_seconds * min(KEPT_PAIRS, samples.generations_to_go(True)) for samples in ordinary)
        return pairs + KEPT_PAIRS * self.pool.start_seconds

    def _screen(self) -> Iterator[PairRunner]:
        """Find the suspects among many cases, which are then confirmed on new pairs, to avoid selection bias.

        Half of alpha is shared among the suspects, and half among all cases, so the sweep as a whole keeps alpha.
        """
        for done, (bar, share) in enumerate(SCREENING_ROUNDS):
            for runner in self.runners:
                due = len(runner.samples.pairs) == done and _is_suspect(runner.samples, bar)
                if due and self._wants(runner) and (self.budget is None or self.spent < self.budget * share):
                    self._measure(runner, lambda: 0, screening=True)
                    yield runner
        suspects = {runner for runner in self.runners if _is_suspect(runner.samples)}
        for runner in self.runners:
            samples = runner.samples
            samples.alpha = ALPHA / 2 / len(suspects if runner in suspects else self.runners)
            # The share that every case has does not depend on the screening, so those pairs count towards it.
            for pair in samples.pairs:
                pair.screening = runner in suspects
            samples.judge()
        self.pool.stop_fork_servers()

    def _waiting(self, for_claims: bool) -> list[PairRunner]:
        """With `for_claims`, a case needs no verdict once the size that is claimed of it is ruled out."""
        begun = [runner for runner in self.runners if runner.samples.pairs and self._wants(runner)]
        return [runner for runner in begun if not for_claims or runner.samples.open_claims()]

    def _affordable(self, runners: Sequence[PairRunner], deadline: float, for_claims: bool) -> list[PairRunner]:
        """Return as many cases as the time left can settle: a little more for every case would settle none."""
        to_go = {runner: runner.samples.generations_to_go(for_claims) for runner in runners}
        costs = {runner: to_go[runner] * runner.samples.pair_seconds for runner in runners}
        for runner in runners if self.audits else ():
            costs[runner] += 0 if runner.samples.loops else self._loop_seconds(runner.samples)
        ranked = sorted(
            runners, key=lambda runner: costs[runner] / (CHANGE_WORTH if runner.samples.seems_changed else 1)
        )
        chosen, seconds, starts = [], 0.0, 0.0
        for runner in ranked:
            more_starts = max(starts, to_go[runner])
            if self.spent + seconds + costs[runner] + more_starts * self.pool.start_seconds <= deadline:
                chosen.append(runner)
                seconds, starts = seconds + costs[runner], more_starts
        return chosen or ranked[:MIN_PER_ROUND]


def _is_suspect(samples: CaseSamples, bar: float = 1.0) -> bool:
    return not samples.closed and abs(math.log(samples.ratio or 1)) >= bar * math.log1p(samples.margin)
