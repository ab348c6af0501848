"""The sampler's state for one case: its pairs so far, and what they show."""

import math
import statistics
from dataclasses import dataclass, field

from kit.bench import verdicts
from kit.bench.stats import FEWEST, Looks
from kit.model.comparison import Method, Metric, Verdict
from kit.model.plan import Case
from kit.model.samples import Pair
from kit.model.settings import ALPHA
from kit.model.workload import Region

# The part of the error rate that is kept for a run that is later given more time.
RESERVE = 0.1
MOST_GENERATIONS = 1000
SHARP_SHARE = 0.2


@dataclass
class Series:
    case: Case = field(default_factory=dict)
    metric: str = "time"
    margin: float = 0.05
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
        self.metrics = verdicts.judge(self.pairs, self.margin, self.looks)

    @property
    def looks(self) -> Looks:
        part = RESERVE / 2**self.extensions if self.extensions else 1 - RESERVE
        return Looks(self.alpha * part, self.horizon)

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

    def budget_to_settle(self) -> float | None:
        """Estimate the budget that a new run needs for a verdict, if the ratio is what it now seems to be."""
        metric, now = self.deciding, self.generations
        if now < FEWEST or not (metric.ratio and metric.high):
            return 2 * FEWEST * self.generation_seconds if self.pairs else None
        deviation = math.log(metric.high / metric.ratio) / self.looks.radius(1, now)
        needed = math.ceil(1.5 * now)
        while needed <= MOST_GENERATIONS:
            if Looks(self.alpha, needed).radius(deviation, needed) < 0.8 * self._room:
                return needed * self.generation_seconds
            needed = math.ceil(1.25 * needed)
        return None
