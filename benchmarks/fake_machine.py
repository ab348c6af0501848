"""The real sampler on a fake clock, with pairs drawn from a seeded model of luck and noise."""

import math
import random

from kit.engine.case import CaseSamples
from kit.engine.pairs.runner import TooSlow
from kit.engine.scheduler import CALLS_PER_PAIR, Scheduler
from kit.model.samples import Pair, Sample

# The standard deviations of a log figure: the machine's speed from moment to moment, a first call, and a peak.
DRIFT, FIRST_CALL_NOISE, MEMORY_NOISE = 0.1, 0.1, 0.02
# The share of plain loops in which a heap grows throughout by chance.
SWELLING_HEAPS = 0.05


class WorkerPool:
    """Stands in for the processes, on a clock of its own. Each generation of parents has luck of its own."""

    def __init__(self, rng: random.Random, start_seconds: float, luck: float) -> None:
        self.rng, self.luck = rng, luck
        self.start_seconds = start_seconds
        self.is_sweep = self.has_audited_forks = False
        self.now, self.generation, self.started_at, self.parents_luck = 0.0, 0, None, 0.0

    @property
    def age(self) -> float:
        return 0 if self.started_at is None else (self.now - self.started_at) / self.start_seconds

    def stop_fork_servers(self) -> None:
        self.started_at = None

    def loop_method(self, pairs_method: str) -> str:
        return "apart" if self.is_sweep and self.has_audited_forks else "solo"

    def start(self) -> float:
        if self.started_at is not None:
            return 0
        self.now += self.start_seconds
        self.generation, self.started_at, self.parents_luck = (
            self.generation + 1,
            self.now,
            self.rng.gauss(0, self.luck),
        )
        return self.start_seconds


class PairRunner:
    outputs_differ = False
    longest_call = math.inf
    call_seconds = 0.1
    has_every_figure = False

    def __init__(self, pool: WorkerPool, ratio: float, noise: float, pair_seconds: float, samples: CaseSamples) -> None:
        self.pool, self.ratio, self.noise, self.pair_seconds, self.samples = pool, ratio, noise, pair_seconds, samples

    def measure(self, allowance: float, screening: bool) -> tuple[Pair, str]:
        pool = self.pool
        started = pool.start()
        if (call := self.pair_seconds / CALLS_PER_PAIR) > self.longest_call:
            # A first call, and one to time.
            pool.now += 2 * call
            raise TooSlow(call)
        pool.now += self.pair_seconds
        old, new = self._samples(pool.parents_luck)
        costs = {"seconds": self.pair_seconds, "timed_seconds": self.pair_seconds / 2, "start_seconds": started}
        return Pair(baseline=old, candidate=new, generation=pool.generation, screening=screening, **costs), "forked"

    def measure_loops(self, calls: int) -> Pair:
        """The sides run one after the other, so each meets a drift of its own."""
        pool = self.pool
        seconds = self.pair_seconds / 2 + calls * self.call_seconds * (1 + self.ratio)
        if pool.loop_method("forked") == "solo":
            pool.stop_fork_servers()
            pool.generation, seconds = pool.generation + 1, seconds + 2 * pool.start_seconds
        pool.now, pool.has_audited_forks = pool.now + seconds, True
        old, new = self._samples(pool.rng.gauss(0, pool.luck) + pool.rng.gauss(0, math.sqrt(2) * DRIFT), calls)
        return Pair(baseline=old, candidate=new, generation=pool.generation, loop_calls=calls, seconds=seconds)

    def _samples(self, luck: float, calls: int = 0) -> tuple[Sample, Sample]:
        rng = self.pool.rng
        level = self.call_seconds * math.exp(rng.gauss(0, DRIFT))
        times = level, level * self.ratio * math.exp(luck + rng.gauss(0, self.noise))
        old, new = (Sample(first_call=each, cold=False, turns=[[each]], calls=calls) for each in times)
        for sample in (old, new) if self.has_every_figure else ():
            sample.cold, sample.first_call = True, sample.first_call * math.exp(rng.gauss(0, FIRST_CALL_NOISE))
            sample.host_memory = 500 * math.exp(rng.gauss(0, MEMORY_NOISE))
            sample.host_growth = 0.1 if calls and rng.random() < SWELLING_HEAPS else None
        return old, new


def sampled(
    rng: random.Random,
    ratios: list[float],
    budget: float | None,
    luck: float = 0,
    noise: float = 0.02,
    start_seconds: float = 0.1,
    pair_seconds: float | list[float] = 1,
    claimed: float | None = None,
    call_seconds: float | None = None,
    every_figure: bool = False,
) -> tuple[list[CaseSamples], float]:
    """Run the real sampler on a fake clock. Return each case's series, and the time spent."""
    pool = WorkerPool(rng, start_seconds, luck)
    claims = (("time", claimed),) if claimed else ()
    costs = pair_seconds if isinstance(pair_seconds, list) else [pair_seconds] * len(ratios)
    cases = zip(ratios, costs, strict=True)
    runners = [PairRunner(pool, ratio, noise, cost, CaseSamples(claimed=claims)) for ratio, cost in cases]
    for runner in runners:
        runner.call_seconds = call_seconds or runner.pair_seconds / CALLS_PER_PAIR
        runner.has_every_figure = every_figure
    pool.is_sweep = len(runners) > 1
    for _ in Scheduler(runners, budget, clock=lambda: pool.now).run():
        pass
    return [each.samples for each in runners], pool.now
