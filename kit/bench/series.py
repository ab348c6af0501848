"""The sampler's state for one case: its pairs so far, and what they show."""

import math
import statistics
from dataclasses import dataclass, field

from kit.bench import verdicts
from kit.bench.stats import FEWEST, Looks
from kit.model.comparison import Method, Metric, Verdict
from kit.model.plan import Case, Claimed
from kit.model.samples import Pair
from kit.model.settings import ALPHA
from kit.model.workload import Region

# The part of the error rate that is kept for a run that is later given more time.
RESERVE = 0.1
MOST_GENERATIONS = 1000
SHARP_SHARE = 0.2
# Before a sweep tries for `unchanged`, it rules out a change of this size in every case.
NOTABLE = 1.2
# Memory hardly scatters, so this many pairs can rule out a claim that is far off. They can raise no alarm.
FEWEST_FOR_MEMORY = 2


@dataclass
class Series:
    case: Case = field(default_factory=dict)
    metric: str = "time"
    margin: float = 0.05
    # This case's share of the chance of any false alarm in its run.
    alpha: float = ALPHA
    # How many generations the budget allows, and how often an undecided run was given another budget.
    horizon: int = FEWEST
    extensions: int = 0
    method: Method | None = None
    pairs: list[Pair] = field(default_factory=list)
    # An earlier run finished this case, or it has failed.
    closed: bool = False
    # The part of a script that the pairs are of.
    region: Region | None = None
    claimed: tuple[Claimed, ...] = ()
    # What the latest pair spent on compiling code that the next will find in a cache.
    compile_seconds: float = 0

    def __post_init__(self) -> None:
        self.judge()

    def add(self, pair: Pair, method: Method) -> None:
        if self.method not in (None, method):
            self.pairs.clear()
        if pair.long and verdicts.has_stalls(pair):
            # These ended before they could meet a stall.
            self.pairs = [each for each in self.pairs if each.screening or each.long]
        self.method = method
        self.pairs.append(pair)
        self.judge()

    def judge(self) -> None:
        """Each interval holds for its own case. Among many cases, only an alarm must meet the stricter level."""
        self.metrics = verdicts.judge(self.pairs, self.margin, self._own_looks)
        alarms = [name for name, metric in self.metrics.items() if metric.verdict in ("regressed", "improved")]
        if alarms and self.looks != self._own_looks:
            strict = verdicts.judge(self.pairs, self.margin, self.looks)
            for name in alarms:
                own = self.metrics[name]
                self.metrics[name] = strict[name] if strict[name].verdict == own.verdict else self._short_of_alarm(own)

    def _short_of_alarm(self, metric: Metric) -> Metric:
        limit = 1 + self.margin
        reaching = {"low": limit} if metric.verdict == "regressed" else {"high": 1 / limit}
        return metric.model_copy(update={"verdict": "inconclusive", **reaching})

    @property
    def looks(self) -> Looks:
        return self._looks(self.alpha)

    @property
    def _own_looks(self) -> Looks:
        is_of_memory = self.claimed and all(verdicts.UNITS.get(name) == "MiB" for name, _ in self.claimed)
        return self._looks(ALPHA)._replace(fewest=FEWEST_FOR_MEMORY if is_of_memory else FEWEST)

    def _looks(self, alpha: float) -> Looks:
        part = RESERVE / 2**self.extensions if self.extensions else 1 - RESERVE
        return Looks(alpha * part, self.horizon)

    @property
    def deciding(self) -> Metric:
        return self.metrics.get(self.metric) or Metric(verdict="inconclusive")

    @property
    def verdict(self) -> Verdict:
        return self.deciding.verdict

    @property
    def ratio(self) -> float | None:
        return self.deciding.ratio

    @property
    def generations(self) -> int:
        return len({pair.generation for pair in self.pairs if not pair.screening})

    @property
    def seconds(self) -> float:
        return sum(pair.seconds + pair.start_seconds for pair in self.pairs)

    @property
    def generation_seconds(self) -> float:
        return self.seconds / max(1, len({pair.generation for pair in self.pairs}))

    @property
    def generation_is_sharp(self) -> bool:
        """Say whether the latest generation's own error is already small beside the way to the margin's edge."""
        pairs = [pair for pair in self.pairs if not pair.screening]
        if self.metric != "time" or len(pairs) < 2:
            return False
        figure = verdicts.total_log_ratio if self.deciding.basis == "mean" else verdicts.typical_log_ratio
        own = sum(pair.generation == pairs[-1].generation for pair in pairs)
        return statistics.stdev(map(figure, pairs)) / math.sqrt(own) < SHARP_SHARE * self._room

    @property
    def _room(self) -> float:
        return abs(abs(math.log(self.ratio or 1)) - math.log1p(self.margin))

    @property
    def seems_changed(self) -> bool:
        return abs(math.log(self.ratio or 1)) >= math.log1p(self.margin)

    @property
    def pair_seconds(self) -> float:
        """What one more pair would cost, apart from a start of the parents that other cases share."""
        is_alone = self.method in ("fresh", "solo")
        least = min((pair.seconds + pair.start_seconds * is_alone for pair in self.pairs[-2:]), default=0)
        return max(0, least - self.compile_seconds)

    def open_claims(self) -> list[Claimed]:
        """Return the changes that are neither ruled out nor settled by a verdict."""
        notable = max(NOTABLE, 1 + self.margin)
        claimed = self.claimed or ((self.metric, notable), (self.metric, 1 / notable))
        metrics = ((name, ratio, self.metrics.get(name)) for name, ratio in claimed)
        return [(n, r) for n, r, m in metrics if m and m.verdict == "inconclusive" and not verdicts.rules_out(m, r)]

    def generations_to_go(self, for_claims: bool) -> float:
        """Estimate how many more a verdict takes or, if that is sooner, ruling out the open claims."""
        fewest = self._own_looks.fewest if for_claims else FEWEST
        if self.generations < fewest or not (self.ratio and self.deciding.high):
            # Pairs of one generation give an interval too, which is wide but can rule out a large change.
            taken = sum(not pair.screening for pair in self.pairs) if for_claims else self.generations
            return max(1, fewest + 1 - taken)
        needed = self._generations_for_a_verdict(self.generations + 1)
        rooms = [math.copysign(1, r - 1) * math.log(r / (self.metrics[n].ratio or 1)) for n, r in self.open_claims()]
        if for_claims and rooms:
            needed = min(needed, self._generations_for(min(rooms), self._own_looks, self.generations + 1))
        return needed - self.generations

    def budget_to_settle(self) -> float | None:
        """Estimate the budget that a new run needs for a verdict, if the ratio is what it now seems to be."""
        if self.generations < FEWEST or not (self.ratio and self.deciding.high):
            return 2 * FEWEST * self.generation_seconds if self.pairs else None
        needed = self._generations_for_a_verdict(math.ceil(1.5 * self.generations), slack=0.8)
        return needed * self.generation_seconds if needed <= MOST_GENERATIONS else None

    def _generations_for_a_verdict(self, least: int, slack: float = 1) -> float:
        return self._generations_for(slack * self._room, self.looks if self.seems_changed else self._own_looks, least)

    def _generations_for(self, radius: float, looks: Looks, least: int) -> float:
        """Return how many in all would narrow the interval to this radius."""
        metric = self.deciding
        # An interval that was stretched to the margin still has its other end.
        ends = (abs(math.log(end / (metric.ratio or 1))) for end in (metric.low, metric.high) if end)
        deviation = min(ends) / self._own_looks.radius(1, max(2, self.generations))
        needed = max(least, looks.fewest)
        while needed <= MOST_GENERATIONS:
            if looks._replace(horizon=max(needed, looks.horizon)).radius(deviation, needed) < radius:
                return needed
            needed = math.ceil(1.25 * needed)
        return math.inf
