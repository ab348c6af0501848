"""One case's samples so far, what the judge makes of them, and what more would cost."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from kit.engine.judge import metrics
from kit.engine.judge.stats import MIN_SAMPLES, Looks
from kit.engine.judge.verdict import REASSURING, Terms, judge
from kit.model.comparison import SIDES, Doubt, Failure, Method, Metric, Verdict, Which
from kit.model.plan import Audit, Case, Claimed
from kit.model.samples import Pair, narrowed
from kit.model.settings import ALPHA, EVERY_FIGURE, MEMORY_METRICS
from kit.model.workload import Region

# The part of the error rate that is kept for a run that is later given more time.
RESERVE = 0.1
MAX_GENERATIONS = 1000
SHARP_SHARE = 0.2
# Before a sweep tries for `unchanged`, it rules out a change of this size in every case.
NOTABLE = 1.2
# Memory hardly scatters, so this many pairs can rule out a claim that is far off. They can raise no alarm.
MIN_FOR_MEMORY = 2


@dataclass
class CaseSamples:
    """The fields that `Terms` also has are explained there."""

    case: Case = field(default_factory=dict)
    figures: tuple[str, ...] = EVERY_FIGURE
    margin: float = 0.05
    # This case's share of the chance of any false alarm in its run.
    alpha: float = ALPHA
    # How many generations the budget allows, and how often an undecided run was given another budget.
    horizon: int = MIN_SAMPLES
    extensions: int = 0
    method: Method | None = None
    pairs: list[Pair] = field(default_factory=list)
    loops: list[Pair] = field(default_factory=list)
    audit: Audit = "full"
    # The calls in each plain loop, where an earlier comparison has shown how many it takes.
    loop_calls: int = 0
    counts_imports: bool = True
    regions: list[Region] = field(default_factory=list)
    small_regions: list[Region] = field(default_factory=list)
    regions_decide: bool = False
    cores: int = 1
    threads_capped: bool = False
    # The log ratio that need only be told from none, where that is wider than the margin.
    tolerance: float = 0
    labels: dict[Which, str] = field(default_factory=lambda: {which: f"the {which}" for which in SIDES})
    # An earlier run finished this case, or it has failed.
    closed: bool = False
    failure: Failure | None = None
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
        self.method = method
        self.pairs.append(pair)
        self.judge()

    def add_loop(self, loop: Pair) -> None:
        """Much shorter loops may not have met what this one did."""
        self.loops = [pair for pair in self.loops if 2 * pair.baseline.calls > loop.baseline.calls] + [loop]
        self.judge()

    def clear(self) -> None:
        self.pairs, self.loops, self.regions, self.small_regions = [], [], [], []
        self.judge()

    def fail(self, failure: Failure) -> None:
        self.closed, self.failure = True, failure

    def judge(self) -> None:
        # One call in a new process is a plain loop already.
        is_plain = self.method in ("fresh", "solo") and not any(pair.repeats for pair in self.pairs)
        terms = Terms(
            figures=self.figures,
            margin=self.margin,
            looks=self._own_looks,
            alarm_looks=self.looks,
            audit="none" if is_plain and self.audit != "loops" else self.audit,
            counts_imports=self.counts_imports,
            regions=self.regions,
            small_regions=self.small_regions,
            regions_decide=self.regions_decide,
            cores=self.cores,
            threads_capped=self.threads_capped,
            labels=self.labels,
        )
        self.judgement = judge(self.pairs, self.loops, terms)

    def as_stored(self) -> dict[str, Any]:
        """Return the samples and their judgement as the fields of a comparison."""
        judgement = self.judgement
        # What the budget left undone is worth an alert only where nothing else stands between the run and a verdict.
        shown = [
            alert
            for alert in judgement.alerts
            if alert.doubt not in ("unaudited", "few calls") or judgement.withheld in alert.voids
        ]
        return {
            "pairs": list(self.pairs),
            "loops": list(self.loops),
            "method": self.method,
            "alpha": self.alpha,
            "horizon": self.horizon,
            "verdict": judgement.verdict,
            "metric": judgement.lead.name,
            "judged": list(self.figures),
            "seems_worse": judgement.seems_worse,
            "metrics": judgement.metrics,
            "regions": judgement.regions,
            "withheld": judgement.withheld,
            "alerts": [alert.finding for alert in shown],
            "advice": [alert.remark for alert in shown if alert.advice],
            "doubts": self.doubts,
            "load": judgement.load,
            "loop_ratio": judgement.loop_ratio,
        }

    @property
    def looks(self) -> Looks:
        return self._looks(self.alpha)

    @property
    def _own_looks(self) -> Looks:
        is_of_memory = self.claimed and all(metrics.UNITS.get(name) == "MiB" for name, _ in self.claimed)
        return self._looks(ALPHA)._replace(first_look=MIN_FOR_MEMORY if is_of_memory else MIN_SAMPLES)

    def _looks(self, alpha: float) -> Looks:
        part = RESERVE / 2**self.extensions if self.extensions else 1 - RESERVE
        return Looks(alpha * part, self.horizon)

    @property
    def metric(self) -> str:
        """The name of the figure that the verdict is about."""
        return self.judgement.lead.name

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.judgement.metrics

    @property
    def deciding(self) -> Metric:
        return self.judgement.lead.metric

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def by_figures(self) -> Verdict:
        """The verdict that the figures give, whether or not an alert withholds it."""
        return self.judgement.withheld or self.verdict

    @property
    def ratio(self) -> float | None:
        return self.deciding.ratio

    @property
    def is_about_memory(self) -> bool:
        return self.metric in MEMORY_METRICS

    @property
    def doubts(self) -> list[Doubt]:
        return [alert.doubt for alert in self.judgement.alerts]

    @property
    def is_measurable(self) -> bool:
        """Say whether the workload has the main figure at all. Growth needs calls that repeat."""
        if self.figures[0] == "growth":
            return all(pair.repeats for pair in self.pairs)
        return not self.pairs or self.figures[0] in self.metrics

    @property
    def goes_by_loops(self) -> bool:
        """Say whether only more plain loops can settle it."""
        return bool(self.pairs) and (self.audit == "loops" or self.deciding.plain or "contradicted" in self.doubts)

    @property
    def has_use_for_pairs(self) -> bool:
        """Loops that are only evenly slower withhold the verdict, but more pairs may still show a fix."""
        return not self.goes_by_loops or (self.audit != "loops" and self.judgement.loop_ratio is not None)

    @property
    def seems_to_leak(self) -> bool:
        """Say whether plain loops have shown growth, and it is what the verdict is or may be about."""
        lead = self.judgement.lead
        is_open = "growth" in self.judgement.seems_worse and (self.verdict != "regressed" or self.is_about_memory)
        return is_open or (lead.name == "growth" and lead.seems_worse)

    @property
    def may_leak(self) -> bool:
        """Say whether a peak of memory could be a matter of growth, which no plain loop has looked for yet."""
        if self.loops or self.audit == "none" or "growth" not in self.figures or not self.pairs[0].repeats:
            return False
        sides = [pair.candidate for pair in self.pairs]
        has_sign = any(side.host_growth or side.gpu_growth or side.step_seconds for side in sides)
        return self.is_about_memory and (has_sign or self.verdict != "regressed")

    @property
    def evidence(self) -> list[Pair]:
        """The samples of the figure that the verdict is about."""
        samples = self.loops if self.deciding.plain else [pair for pair in self.pairs if not pair.screening]
        region = self.judgement.lead.region
        return [narrowed(pair, region) for pair in samples if region.key in pair.regions] if region else samples

    @property
    def generations(self) -> int:
        samples = self.loops if self.deciding.plain else self.pairs
        return len({pair.generation for pair in samples if not pair.screening})

    @property
    def seconds(self) -> float:
        return sum(pair.seconds + pair.start_seconds for pair in (*self.pairs, *self.loops))

    @property
    def generation_seconds(self) -> float:
        seconds = sum(pair.seconds + pair.start_seconds for pair in self.pairs)
        return seconds / max(1, len({pair.generation for pair in self.pairs}))

    @property
    def generation_is_sharp(self) -> bool:
        """Say whether the latest generation's own error is already small beside the way to the margin's edge."""
        pairs = self.evidence
        if self.metric != "time" or len(pairs) < 2:
            return False
        figure = metrics.total_log_ratio if self.deciding.basis == "mean" else metrics.typical_log_ratio
        own = sum(pair.generation == pairs[-1].generation for pair in pairs)
        error = statistics.stdev(map(figure, pairs)) / math.sqrt(own)
        return error < SHARP_SHARE * max(self._room, self.tolerance)

    @property
    def _room(self) -> float:
        return abs(abs(math.log(self.ratio or 1)) - math.log1p(self.margin))

    @property
    def seems_changed(self) -> bool:
        return abs(math.log(self.ratio or 1)) >= math.log1p(self.margin)

    @property
    def seems_no_worse(self) -> bool:
        """Say whether the typical call is within the margin. Stalls that the pairs meet by chance do not count."""
        main = self.judgement.main
        if main.name == "time" and not main.region:
            return statistics.median(map(metrics.typical_log_ratio, self.pairs)) <= math.log1p(self.margin)
        return not main.seems_worse

    @property
    def pair_seconds(self) -> float:
        """What one more pair would cost, apart from a start of the fork servers that other cases share."""
        is_alone = self.method in ("fresh", "solo")
        least = min((pair.seconds + pair.start_seconds * is_alone for pair in self.pairs[-2:]), default=0)
        return max(0, least - self.compile_seconds)

    @property
    def call_seconds(self) -> list[float]:
        """What a call or a step in a plain loop should take on each side, with any set-up of its own."""
        samples = self.loops[-1:] or self.pairs[-3:]
        sides = ([getattr(pair, which) for pair in samples] for which in SIDES)
        return [max(1e-8, statistics.median(s.step_seconds or s.mean + s.aside for s in side)) for side in sides]

    def loop_seconds(self, calls: int, start_seconds: float) -> float:
        """Estimate what a plain loop of each side costs, given what a new process takes to start."""
        if self.pairs[0].once:
            steps = calls * sum(self.call_seconds) if self.pairs[0].stopped else 0
            return self.pair_seconds + len(SIDES) * start_seconds + steps
        untimed = min(pair.seconds - pair.timed_seconds for pair in self.pairs[-3:])
        return len(SIDES) * start_seconds + max(0, untimed - self.compile_seconds) + calls * sum(self.call_seconds)

    def open_claims(self) -> list[Claimed]:
        """Return the changes that are neither ruled out nor settled by a verdict."""
        notable, main = max(NOTABLE, 1 + self.margin), self.figures[0]
        claimed = self.claimed or ((main, notable), (main, 1 / notable))
        figures = ((name, ratio, self.metrics.get(name)) for name, ratio in claimed)
        return [(n, r) for n, r, m in figures if m and m.verdict == "inconclusive" and not metrics.rules_out(m, r)]

    def generations_to_go(self, for_claims: bool) -> float:
        """Estimate how many more a verdict takes or, if that is sooner, ruling out the open claims."""
        first_look = self._own_looks.first_look if for_claims else MIN_SAMPLES
        if not self._has_interval(first_look):
            # Pairs of one generation give an interval too, which is wide but can rule out a large change.
            taken = sum(not pair.screening for pair in self.pairs) if for_claims else self.generations
            return max(1, first_look + 1 - taken)
        if self.by_figures in REASSURING:
            return 1
        needed = self._generations_for_a_verdict(self.generations + 1)
        rooms = [math.copysign(1, r - 1) * math.log(r / (self.metrics[n].ratio or 1)) for n, r in self.open_claims()]
        if for_claims and rooms:
            needed = min(needed, self._generations_for(min(rooms), self._own_looks, self.generations + 1))
        return needed - self.generations

    def fewest_generations_to_go(self) -> float:
        """Estimate how many more a verdict takes if the true ratio is a standard error farther from the margin.

        A case is still open because its estimate lies near the margin, and chance has often put it there.
        """
        if not self._has_interval() or self.by_figures in REASSURING:
            return self.generations_to_go(for_claims=False)
        room = self._room + self._deviation / math.sqrt(self.generations)
        return self._generations_for(room, self._verdict_looks, self.generations + 1) - self.generations

    def budget_to_settle(self) -> float | None:
        """Estimate what the pairs of a new run need for a verdict, if the ratio is what it now seems to be."""
        if self.by_figures in REASSURING:
            return self.generations * self.generation_seconds
        if not self._has_interval():
            return 2 * MIN_SAMPLES * self.generation_seconds if self.pairs else None
        needed = self._generations_for_a_verdict(math.ceil(1.5 * self.generations), slack=0.8)
        return needed * self.generation_seconds if needed <= MAX_GENERATIONS else None

    def _has_interval(self, first_look: int = MIN_SAMPLES) -> bool:
        """Say whether the deciding figure has an interval, from at least this many generations."""
        return self.generations >= first_look and bool(self.ratio and self.deciding.high)

    def _generations_for_a_verdict(self, least: int, slack: float = 1) -> float:
        return self._generations_for(slack * self._room, self._verdict_looks, least)

    @property
    def _verdict_looks(self) -> Looks:
        return self.looks if self.seems_changed else self._own_looks

    @property
    def _deviation(self) -> float:
        """The standard deviation of a generation's log ratio, as the interval implies it."""
        metric = self.deciding
        # An interval that was stretched to the margin still has its other end.
        ends = (abs(math.log(end / (metric.ratio or 1))) for end in (metric.low, metric.high) if end)
        return min(ends) / self._own_looks.radius(1, max(2, self.generations))

    def _generations_for(self, radius: float, looks: Looks, least: int) -> float:
        """Return how many in all would narrow the interval to this radius."""
        deviation, needed = self._deviation, max(least, looks.first_look)
        while needed <= MAX_GENERATIONS:
            if looks._replace(horizon=max(needed, looks.horizon)).radius(deviation, needed) < radius:
                return needed
            needed = math.ceil(1.25 * needed)
        return math.inf
