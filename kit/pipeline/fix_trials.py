"""Measure would-be fixes of one regression against its good side, each for as long as it takes to tell."""

import enum
import math
import statistics
from collections.abc import Collection
from typing import Any, NamedTuple

from kit.base.locks import own_time
from kit.engine.case import CaseSamples
from kit.engine.judge.fix_status import HELPS, MAX_LEFT_RATIO, TOO_QUICK, fix_status, tolerance
from kit.engine.judge.metrics import typical_log_ratio
from kit.engine.judge.stats import MIN_SAMPLES
from kit.engine.stopping import StopRule, has_fix_status
from kit.envs.prepared import Sides
from kit.model.comparison import CURED_BY_TIME, Comparison, Doubt, share_left
from kit.model.plan import Step
from kit.pipeline.planning import focused
from kit.pipeline.run import Run

# The share of the log slowdown that must seem to be gone.
WORKS = 0.7
MAX_ESTIMATING_PAIRS = 12
USUAL_SECONDS, MAX_SECONDS, GENERATIONS = 120.0, 420.0, 24


class Rigour(enum.Enum):
    """How far a trial goes."""

    ESTIMATE = enum.auto()
    # To a status if it seems to do nothing, and otherwise to an estimate.
    REFUTE = enum.auto()
    STATUS = enum.auto()


class Outcome(NamedTuple):
    comparison: Comparison
    # The status of a fix, and the share of the log slowdown that seems to be gone.
    status: str
    share: float
    # Why it proves nothing.
    invalid: str = ""

    @property
    def works(self) -> bool:
        return not self.invalid and self.share >= WORKS

    @property
    def helps(self) -> bool:
        return not self.invalid and self.share >= HELPS


class FixTrials:
    """All are about one regression, `bad`, which `step` has measured. They share one limit on their time.

    Unless the user has set that limit, a trial that goes to a status may take as long again: a small slowdown needs as
    many pairs to be shown gone as to be shown at all, however long the search for the fix took.
    """

    def __init__(self, run: Run, step: Step, bad: Comparison) -> None:
        self.run, self.step, self.bad = run, focused(step, bad), bad
        self.sides = run.environments.prepare(step)
        pairs = bad.loops if bad.deciding.plain else bad.pairs
        self.start_seconds = max(pair.start_seconds + pair.seconds for pair in pairs[-4:])
        self.allowance = step.settings.budget or min(MAX_SECONDS, max(USUAL_SECONDS, GENERATIONS * self.start_seconds))
        self.began = own_time()

    @property
    def left(self) -> float:
        return self.allowance - (own_time() - self.began)

    def renew(self, allowance: float) -> None:
        self.allowance, self.began = min(allowance, self.step.settings.budget or allowance), own_time()

    def try_fix(self, step: Step, sides: Sides, rigour: Rigour, forgiven: Collection[Doubt] = ()) -> Outcome:
        step = step.audited if rigour is Rigour.STATUS else step
        seconds = self.allowance if rigour is Rigour.STATUS and not step.settings.budget else self.left
        fix = self.measure(step, sides, lambda samples: self._is_told(samples, rigour), seconds)
        ratio = fix.metrics.get(self.bad.metric, fix.deciding).ratio
        status = fix_status(fix, self.bad, forgiven=forgiven).status
        if fix.failure or not ratio:
            return Outcome(fix, status, 0, f"it fails: {fix.failure.cause if fix.failure else 'no figure'}")
        outcome = Outcome(fix, status, self._share_gone(ratio))
        is_in_doubt = fix.withheld and set(fix.doubts) - CURED_BY_TIME - {"load", "capped"}
        if is_in_doubt or (fix.outputs == "unknown" and ratio < TOO_QUICK["unknown"]):
            return outcome._replace(invalid=f"it may not have done the work. {' '.join(fix.alerts[:1])}".strip())
        return outcome

    def measure(self, step: Step, sides: Sides, until: StopRule, seconds: float | None = None) -> Comparison:
        # A copy that hangs must not use up the whole limit of one call.
        timeout = min(step.settings.timeout, 10 + 5 * self.start_seconds)
        settings = step.settings.model_copy(update={"budget": max(1.0, seconds or self.left), "timeout": timeout})
        labelled: dict[str, Any] = {which: side.side for which, side in sides.items()}
        trial = {"settings": settings, "depth": "outputs", "tolerance": tolerance(self.bad)}
        step = step.model_copy(update=trial | labelled)
        with self.run.trial(step, until, sides, self.run.environments.device(self.step).device) as measured:
            return measured.comparison

    def _share_gone(self, ratio: float) -> float:
        return 1 - share_left(ratio, self.bad.ratio or 1)

    def _is_told(self, samples: CaseSamples, rigour: Rigour) -> bool:
        # A copy that seems too quick proves nothing, so one lucky pair must not make it seem so.
        needed = max(self._pairs_for_an_estimate(), MIN_SAMPLES if (samples.ratio or 1) < 1 / MAX_LEFT_RATIO else 1)
        if samples.deciding.pairs < needed or not samples.ratio:
            return False
        if rigour is Rigour.ESTIMATE or (rigour is Rigour.REFUTE and self._share_gone(samples.ratio) >= HELPS):
            return True
        return has_fix_status(samples, self.bad)

    def _pairs_for_an_estimate(self) -> int:
        """Return enough to tell the share to about an eighth, by how much the regression's own pairs scattered."""
        if self.bad.metric != "time" or self.bad.deciding.plain:
            return 2
        scatter = statistics.pstdev(map(typical_log_ratio, self.bad.pairs))
        return min(MAX_ESTIMATING_PAIRS, max(1, math.ceil((8 * scatter / math.log(self.bad.ratio or 1)) ** 2)))
