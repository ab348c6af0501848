"""One candidate against one baseline on one case: the samples, the verdict and the findings, as stored."""

import math
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

from kit.model.findings import Explanation, Leak, Newest, OperatorScript, Oversubscription, Proof, Suspect, Work
from kit.model.plan import Case
from kit.model.remark import Remark
from kit.model.samples import Pair
from kit.model.settings import ALPHA
from kit.model.workload import Region
from kit.timing.timeline import TimelinePoint

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive", "failed"]
Which = Literal["baseline", "candidate"]
Method = Literal["forked", "fresh", "apart", "solo", "counted"]
Phase = Literal["imports", "trial run", "set-up", "first call", "later call", "profile"]
Outputs = Literal["same", "different", "unknown"]
Doubt = Literal[
    "unaudited", "few calls", "contradicted", "load", "capped", "skipped work", "unseen", "shared file", "hash seed"
]
# The doubts that a larger budget would settle.
CURED_BY_TIME: frozenset[Doubt] = frozenset({"unaudited", "few calls", "contradicted"})
SIDES: tuple[Which, Which] = ("baseline", "candidate")


class Metric(BaseModel):
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    pairs: int = 0
    baseline: float | None = None
    candidate: float | None = None
    unit: str = "s"
    # For time: whether the figures are of the typical call or of all calls.
    basis: Literal["median", "mean"] | None = None
    # Whether it comes from the plain loops, and not from the pairs.
    plain: bool = False
    # Whether the candidate's call was stopped, so that its figure, the ratio and the interval are lower bounds.
    at_least: bool = False


class Failure(BaseModel):
    side: Which | None = None
    kind: Literal["install", "error", "crash", "timeout", "memory", "unsupported", "mismatch"]
    phase: Phase | None = None
    cause: str
    advice: str = ""
    missing_module: str | None = None
    in_library: bool = False
    # The error says that a file, a model or a data set could not be had.
    lacks: bool = False
    # The error says that there is no GPU.
    needs_gpu: bool = False
    # The error says that the code cannot run in a forked process.
    blames_fork: bool = False
    # Whether the baseline, run alone, got through what the candidate did not.
    baseline_ran: bool = False
    log: str = ""


class Fix(BaseModel):
    """How much of the slowdown of the side `bad` is gone. `share` is of the log ratio."""

    status: Literal["fixed", "partly fixed", "not fixed", "unknown"]
    bad: str
    share: float | None = None
    # The metric that regressed on that side.
    metric: str | None = None


class RegionFigures(BaseModel):
    region: Region
    time: Metric


class Amendment(BaseModel):
    """What the kit added to the options, after the sides had failed without it."""

    requirements: list[str] = []
    as_of: str | None = None
    borrow: list[str] = []
    is_simulated: bool = False


class Imported(BaseModel):
    version: str | None = None
    file: str | None = None


class Comparison(BaseModel):
    case: Case = {}
    baseline: str
    candidate: str
    verdict: Verdict = "inconclusive"
    metrics: dict[str, Metric] = {}
    outputs: Outputs = "unknown"
    outputs_detail: str = ""
    # What the workload returned as `kit_note` on each side.
    notes: dict[Which, str] = {}
    suspects: list[Suspect] = []
    explanation: Explanation | None = None
    oversubscription: Oversubscription | None = None
    failure: Failure | None = None
    fix: Fix | None = None
    proof: Proof | None = None
    leak: Leak | None = None
    work: Work | None = None
    operator: OperatorScript | None = None
    newest: Newest | None = None
    # The part of a script that this is about or, for a whole script, what each of its parts showed.
    regions: list[RegionFigures] = []
    region: Region | None = None
    # Among a script's regions, whether this is the one that the script's verdict is about.
    leads: bool = False
    amendment: Amendment | None = None
    # Doubts so grave that they stand in the headline, and lesser ones.
    alerts: list[str] = []
    warnings: list[str] = []
    # Those of them about which whoever ran the kit can do something.
    advice: list[Remark] = []
    # The kinds of all that speaks against reassurance, whether or not there is an alert about it.
    doubts: list[Doubt] = []
    # The cores that other programs used, if the machine was busy.
    load: float | None = None
    # Where plain loops contradict the pairs only by being evenly slower, their highest ratio.
    loop_ratio: float | None = None
    # The verdict that the figures gave, where an alert has made it `inconclusive`.
    withheld: Verdict | None = None
    # For an inconclusive verdict, about the budget in seconds that would settle it.
    budget_to_settle: float | None = None

    # Finds this comparison again when a run is resumed.
    key: str = ""
    step: int = 0
    role: str = "main"
    cell: str | None = None
    # The metric that the verdict is about, and all those that could decide it.
    metric: str = "time"
    judged: list[str] = []
    # Those of them, besides the main one, whose estimate is worse than the margin.
    seems_worse: list[str] = []
    margin: float = 0.05
    alpha: float = ALPHA
    horizon: int = 0
    extensions: int = 0
    ranks: int = 1
    threads: int | None = None
    # Whether the kit chose that number, because other programs had the remaining cores.
    threads_capped: bool = False
    device: str = "cpu"
    method: Method | None = None
    why_apart: str = ""
    environments: dict[Which, str] = {}
    imported: dict[Which, dict[str, Imported]] = {}
    # Each side's memory and GPU utilization over time, in the first pair.
    timelines: dict[Which, list[TimelinePoint]] = {}
    done: bool = False
    pairs: list[Pair] = []
    loops: list[Pair] = []

    @property
    def deciding(self) -> Metric:
        return self.metrics.get(self.metric) or Metric(verdict=self.verdict)

    @property
    def ratio(self) -> float | None:
        return self.deciding.ratio

    @property
    def has_run(self) -> bool:
        """Say whether both sides were timed or counted."""
        return bool(self.pairs) or self.method == "counted"

    @property
    def is_untimed(self) -> bool:
        """Say whether it asks about a figure, such as the time, of which counts can give no verdict."""
        return self.method == "counted" and self.judged != ["tensor_memory"]

    @property
    def main_metric(self) -> str:
        """The metric that the verdict would be about, if no other were worse."""
        return self.judged[0] if self.judged else self.metric

    @property
    def also_regressed(self) -> dict[str, Metric]:
        """The regressions besides the one that the verdict is about, and those that merely follow from it."""
        aside = {self.metric, "import_memory", "event_time"}
        if self.metric == "time" and self.verdict == "regressed":
            aside |= {"first_call", "region_time", "script_time"}
        if self.metric == "growth" and self.verdict == "regressed":
            aside |= {"host_memory", "gpu_memory"}
        return {
            name: metric for name, metric in self.metrics.items() if metric.verdict == "regressed" and name not in aside
        }

    @property
    def estimate(self) -> dict[str, Any]:
        """The deciding ratio and its interval, as the fields of a finding."""
        return self.deciding.model_dump(include={"ratio", "low", "high"})

    def label(self, side: Which) -> str:
        return self.baseline if side == "baseline" else self.candidate

    def warn(self, warnings: Iterable[Remark]) -> None:
        """Replace the warnings, and the advice about them."""
        remarks = list(warnings)
        self.warnings = [remark.finding for remark in remarks]
        self.advice = [remark for remark in (*map(self.remark, self.alerts), *remarks) if remark.advice]

    def remark(self, finding: str) -> Remark:
        """Return one of the alerts or warnings with its advice."""
        return next((remark for remark in self.advice if remark.finding == finding), Remark(finding=finding))

    def fail(self, failure: Failure) -> None:
        self.failure, self.withheld, self.alerts, self.doubts = failure, None, [], []
        ran_out = failure.kind == "memory" and failure.side == "candidate" and failure.baseline_ran
        self.verdict = "regressed" if ran_out else "failed"
        units = {"time": "s", "first_call": "s", "host_memory": "MiB"}
        self.metrics = {name: Metric(verdict="failed", unit=units.get(name, "MiB")) for name in (*units, self.metric)}
        self.metrics[self.metric].verdict = self.verdict


def share_left(ratio: float, slowdown: float) -> float:
    """Return the share of a slowdown that a side with this ratio still has. Ratios multiply, so it is of their logs."""
    return math.log(ratio) / math.log(slowdown)


def is_mostly_gone(ratio: float | None, slowdown: float | None) -> bool:
    """Say whether a side with this ratio has less than half of a slowdown left. Both must be known."""
    return ratio is not None and slowdown is not None and slowdown > 1 and share_left(ratio, slowdown) < 1 / 2
