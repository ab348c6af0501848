"""The sampler's state for one case: its pairs so far, and what they show."""

from dataclasses import dataclass, field

from kit.bench import verdicts
from kit.model.comparison import Method, Metric, Verdict
from kit.model.plan import Case
from kit.model.samples import Pair
from kit.model.settings import ALPHA


@dataclass
class Series:
    case: Case = field(default_factory=dict)
    metric: str = "time"
    margin: float = 0.05
    alpha: float = ALPHA
    method: Method | None = None
    pairs: list[Pair] = field(default_factory=list)
    # An earlier run finished this case, or it has failed.
    closed: bool = False

    def __post_init__(self) -> None:
        self.judge()

    def add(self, pair: Pair, method: Method) -> None:
        if self.method not in (None, method):
            self.pairs.clear()
        self.method = method
        self.pairs.append(pair)
        self.judge()

    def judge(self) -> None:
        self.metrics = verdicts.judge(self.pairs, self.margin, self.alpha)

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
    def seconds(self) -> float:
        return sum(pair.seconds for pair in self.pairs)
