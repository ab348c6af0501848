"""The real sampler on a fake clock, with pairs drawn from a seeded model of luck and noise."""

import math
import random

from kit.bench import pace
from kit.bench.pairing import TooSlow
from kit.bench.sampling import CALLS_PER_PAIR, Sampler
from kit.bench.series import Series
from kit.model.samples import Pair, Sample


class Bench:
    """Stands in for the processes, on a clock of its own. Each generation of parents has luck of its own."""

    def __init__(self, rng: random.Random, start_seconds: float, luck: float) -> None:
        self.rng, self.luck = rng, luck
        self.start_seconds = start_seconds
        self.now, self.generation, self.started_at, self.parents_luck = 0.0, 0, None, 0.0

    @property
    def age(self) -> float:
        return 0 if self.started_at is None else (self.now - self.started_at) / self.start_seconds

    def retire_parents(self) -> None:
        self.started_at = None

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


class Pairing:
    outputs_differ = False
    longest_call = math.inf
    call_seconds = 1.0

    def __init__(self, bench: Bench, ratio: float, noise: float, pair_seconds: float, series: Series) -> None:
        self.bench, self.ratio, self.noise, self.pair_seconds, self.series = bench, ratio, noise, pair_seconds, series

    def measure(self, allowance: float, screening: bool) -> tuple[Pair, str]:
        bench = self.bench
        started = bench.start()
        if (call := self.pair_seconds / CALLS_PER_PAIR) > self.longest_call:
            # A first call, and one to time.
            bench.now += 2 * call
            raise TooSlow(call)
        long = not screening and pace.needs_long_pair(self.series.pairs, self.series.margin)
        seconds = self.pair_seconds + long * pace.LONG_ALLOWANCES * allowance
        bench.now += seconds
        ratio = self.ratio * math.exp(bench.parents_luck + bench.rng.gauss(0, self.noise))
        old, new = (Sample(first_call=1, cold=False, turns=[[self.call_seconds * each]]) for each in (1, ratio))
        costs = {"seconds": seconds, "start_seconds": started, "long": long}
        return Pair(baseline=old, candidate=new, generation=bench.generation, screening=screening, **costs), "forked"


def sampled(
    rng: random.Random,
    ratios: list[float],
    budget: float | None,
    luck: float = 0,
    noise: float = 0.02,
    start_seconds: float = 0.1,
    pair_seconds: float | list[float] = 1,
    claimed: float | None = None,
    call_seconds: float = 1,
) -> tuple[list[Series], float]:
    """Run the real sampler on a fake clock. Return each case's series, and the time spent."""
    bench = Bench(rng, start_seconds, luck)
    claims = (("time", claimed),) if claimed else ()
    costs = pair_seconds if isinstance(pair_seconds, list) else [pair_seconds] * len(ratios)
    cases = zip(ratios, costs, strict=True)
    pairings = [Pairing(bench, ratio, noise, cost, Series(claimed=claims)) for ratio, cost in cases]
    for pairing in pairings:
        pairing.call_seconds = call_seconds
    Sampler(pairings, budget, lambda _, measure: measure(), clock=lambda: bench.now).run()
    return [each.series for each in pairings], bench.now
