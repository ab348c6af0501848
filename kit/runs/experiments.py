"""Measure a changed copy of the bad side against the good one, like any other side, for as long as it takes to tell."""

import math
import statistics
import tempfile
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kit.base import locks, places
from kit.base.figures import times
from kit.bench.series import Series
from kit.bench.stats import FEWEST
from kit.bench.verdicts import typical_log_ratio
from kit.envs import copies
from kit.envs.preparing import Prepared
from kit.model.comparison import CURED_BY_TIME, Comparison, Doubt, Metric, Outputs, Which
from kit.model.plan import Step
from kit.runs import fixes, trial
from kit.runs.fixes import HELPS
from kit.runs.placing import TOO_QUICK

# The share of the log slowdown that must seem to be gone.
WORKS = 0.7
MAX_LOOKING_PAIRS = 12
USUAL_SECONDS, MAX_SECONDS, GENERATIONS = 120.0, 420.0, 24

# How far to go: an estimate, the status too if it seems to do nothing, or the status whatever it seems to do.
# `verdict` is for a workload of its own.
Rigour = Literal["look", "refute", "settle", "verdict"]


class Outcome(NamedTuple):
    comparison: Comparison
    # The status of a fix, and the share of the log slowdown that seems to be gone.
    status: str
    share: float
    # Why it proves nothing.
    void: str = ""

    @property
    def works(self) -> bool:
        return not self.void and self.share >= WORKS

    @property
    def helps(self) -> bool:
        return not self.void and self.share >= HELPS


def _is_too_quick(copy: Metric, outputs: Outputs, margin: float) -> bool:
    """Undoing a change brings back the good side's cost. A copy that has much less may have lost work too.

    Without outputs to show that the work was done, any gain that is beyond doubt is too much.
    """
    is_surely_less = (copy.high or math.inf) < 1 / (1 + margin)
    return (copy.ratio or 1) < 1 / max(fixes.LEFT_MOST, 1 + margin) or (outputs != "same" and is_surely_less)


class Experiments:
    """All are about one regression, `bad`, and share one limit on their time."""

    def __init__(self, step: Step, prepared: dict[Which, Prepared], device: str, bad: Comparison) -> None:
        self.step, self.prepared, self.device, self.bad = step, prepared, device, bad
        self.start_seconds = max(
            pair.start_seconds + pair.seconds for pair in (bad.loops if bad.deciding.plain else bad.pairs)[-4:]
        )
        self.allowance = step.settings.budget or min(MAX_SECONDS, max(USUAL_SECONDS, GENERATIONS * self.start_seconds))
        self.began = time.monotonic()

    @property
    def left(self) -> float:
        return self.allowance - (time.monotonic() - self.began)

    def renew(self, allowance: float) -> None:
        self.allowance, self.began = min(allowance, self.step.settings.budget or allowance), time.monotonic()

    def run(self, files: Mapping[str, str], packages: Collection[str], rigour: Rigour) -> Outcome:
        good, bad = self.prepared["baseline"], self.prepared["candidate"]
        with tempfile.TemporaryDirectory(dir=places.cache_folder("copies")) as folder:
            copy = copies.altered(bad, files, packages, good, Path(folder))
            found = self.measure(self.step, {"baseline": good, "candidate": copy}, rigour)
            # The load that could hide a slowdown in the copy did not hide it in the bad side.
            outcome = self.outcome(found, forgiven=["load"])
            if not outcome.void and _is_too_quick(found.deciding, found.outputs, found.margin):
                why = f"it has {times(found.ratio)} the good side's figure, so it may not have done the work"
                return outcome._replace(void=why)
            if outcome.helps and found.outputs == "different" and not self._agrees_with_bad(copy):
                return outcome._replace(void=f"its outputs match neither side: {found.outputs_detail}")
            return outcome

    def measure(self, step: Step, sides: dict[Which, Prepared], rigour: Rigour | None) -> Comparison:
        """With no `rigour`, one pair is made, for its outputs."""
        # A copy that hangs must not use up the whole limit of one call.
        timeout = min(step.settings.timeout, 10 + 5 * self.start_seconds)
        settings = step.settings.model_copy(update={"budget": max(1.0, self.left), "timeout": timeout})
        labels: dict[str, Any] = {which: side.side.label for which, side in sides.items()}
        found = Comparison(**labels, **self.bad.model_dump(include={"case", "metric", "margin", "ranks", "threads"}))
        found.region, found.case = step.region, found.case if step.workload == self.step.workload else {}
        quiet = step.model_copy(update={"settings": settings, "depth": "outputs", "cases": (found.case,)})
        quiet = fixes.audited(quiet) if rigour == "settle" else quiet
        with locks.machine():
            trial.measure(quiet, sides, self.device, [found], lambda series: self._is_told(series, rigour))
        found.done = True
        return found

    def outcome(self, found: Comparison, forgiven: Collection[Doubt] = ()) -> Outcome:
        ratio = found.metrics.get(self.bad.metric, found.deciding).ratio
        status, share = fixes.status(found, self.bad, forgiven=forgiven).status, self._share(ratio)
        if found.failure or not ratio:
            return Outcome(found, status, 0, f"it fails: {found.failure.cause if found.failure else 'no figure'}")
        is_in_doubt = found.withheld and set(found.doubts) - CURED_BY_TIME - {"load"}
        if is_in_doubt or (found.outputs == "unknown" and ratio < TOO_QUICK["unknown"]):
            return Outcome(found, status, share, f"it may not have done the work. {' '.join(found.alerts[:1])}".strip())
        return Outcome(found, status, share)

    def _agrees_with_bad(self, copy: Prepared) -> bool:
        sides: dict[Which, Prepared] = {"baseline": self.prepared["candidate"], "candidate": copy}
        return self.bad.outputs == "different" and self.measure(self.step, sides, None).outputs == "same"

    def _share(self, ratio: float | None) -> float:
        return 1 - math.log(ratio) / math.log(self.bad.ratio or 1) if ratio else 0

    def _is_told(self, series: Series, rigour: Rigour | None) -> bool:
        if rigour == "verdict":
            return series.by_figures != "inconclusive"
        if rigour is None:
            return bool(series.pairs)
        # A copy that seems too quick proves nothing, so one lucky pair must not make it seem so.
        needed = max(self._pairs_for_a_look(), FEWEST if (series.ratio or 1) < 1 / fixes.LEFT_MOST else 1)
        if series.deciding.pairs < needed or not series.ratio:
            return False
        share = self._share(series.ratio)
        if rigour == "look" or (rigour == "refute" and share >= HELPS):
            return True
        return fixes.is_told(series, self.bad)

    def _pairs_for_a_look(self) -> int:
        """Return enough to tell the share to about an eighth, by how much the regression's own pairs scattered."""
        if self.bad.metric != "time" or self.bad.deciding.plain:
            return 2
        scatter = statistics.pstdev(map(typical_log_ratio, self.bad.pairs))
        return min(MAX_LOOKING_PAIRS, max(1, math.ceil((8 * scatter / math.log(self.bad.ratio or 1)) ** 2)))
