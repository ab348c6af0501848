"""Classify a side that lies between a good end and a bad end: does it have the regression?

A side that looks good is skipped if its outputs differ from those of two ends that agree, or if it is far quicker than
the good end and its outputs are not shown to be the same.
"""

import math
from typing import Any, Literal, NamedTuple

from kit.base.errors import InputError
from kit.base.figures import times
from kit.base.student import fixed_interval
from kit.engine.case import CaseSamples
from kit.engine.judge.fix_status import TOO_QUICK
from kit.engine.judge.metrics import estimate, total_log_ratio, typical_log_ratio
from kit.engine.judge.stats import Looks
from kit.model.comparison import Comparison
from kit.model.plan import Step
from kit.model.settings import ALPHA, MEMORY_METRICS
from kit.pipeline.run import Run

# With a bad end that ran out of time or memory there is no midpoint, so this much more of it is bad.
OPEN_MIDDLE = 2.0


class Classified(NamedTuple):
    status: Literal["good", "bad", "skipped"]
    comparison: Comparison | None = None
    # False if the budget ended first, and it was placed by its estimate alone.
    certain: bool = True
    reason: str = ""

    def fields(self) -> dict[str, Any]:
        """Return what a search stores of it."""
        figures = self.comparison.estimate if self.comparison else {}
        return {"status": self.status, "certain": self.certain, "reason": self.reason, **figures}


def is_bad(comparison: Comparison) -> bool:
    has_new_work = comparison.is_untimed and comparison.work is not None and comparison.work.lead is not None
    return comparison.verdict == "regressed" or gives_out(comparison) or has_new_work


def gives_out(comparison: Comparison) -> bool:
    """Running out of memory or time, where the good end does not, is bad rather than broken."""
    failure = comparison.failure
    return failure is not None and failure.side == "candidate" and failure.kind in ("memory", "timeout")


def is_faster(ends: Comparison) -> bool:
    """Say whether the end that was called bad seems the faster. The two are then measured the other way round."""
    return "improved" in (ends.verdict, ends.withheld)


def why_no_search(ends: Comparison) -> str:
    if ends.is_untimed:
        return "The bad end adds no work to speak of, so there was no search."
    return {
        "failed": "An end could not be run, so there was no search.",
        "inconclusive": "The two ends were not shown to differ, so there was no search.",
    }.get(ends.verdict, "The two ends do not differ, so there was no search.")


class Classifier:
    """A side is bad if it has more than `share` of the log slowdown between the `ends`."""

    def __init__(self, ends: Comparison, run: Run, share: float = 0.5) -> None:
        self.ends, self.run, self.share = ends, run, share

    def classify(self, step: Step, is_checked_later: bool = False) -> Classified:
        """Measure the step's candidate against the good end, until it is clear on which side of the line it lies.

        If fresh pairs will check the search's answer, the scatter of the ends stands in for the side's own.
        One pair can then place a side that is far from the line.
        """

        def is_certain(probe: Comparison | CaseSamples) -> bool:
            return self._is_beyond(probe)[1] or (is_checked_later and self._is_far_from_line(probe))

        try:
            probe = self.run.compare(step, until=is_certain)
        except InputError as error:
            return Classified("skipped", reason=str(error))
        if probe.failure:
            status: Literal["bad", "skipped"] = "bad" if gives_out(probe) else "skipped"
            return Classified(status, reason=probe.failure.cause)
        if probe.is_untimed and probe.work and self.ends.work:
            has_it = probe.work.shares_lead_with(self.ends.work) if self.ends.work.lead else is_bad(probe)
            return Classified("bad" if has_it else "good", probe)
        is_beyond, certain = self._is_beyond(probe)[0], is_certain(probe)
        if not is_beyond and (reason := self._reason_to_distrust(probe)):
            return Classified("skipped", reason=reason)
        return Classified("bad" if is_beyond else "good", probe, certain)

    def _reason_to_distrust(self, probe: Comparison) -> str:
        """A side that is quick because it skips the work says nothing about the slowdown."""
        if probe.withheld and set(probe.doubts) - {"load", "capped", "few calls"}:
            return probe.alerts[0]
        is_quick = (probe.ratio or 1) < TOO_QUICK.get(probe.outputs, 0)
        if probe.outputs == "different" and (is_quick or self.ends.outputs == "same"):
            return f"Its outputs differ from the good end's: {probe.outputs_detail}"
        if is_quick:
            return f"It has {times(probe.ratio)} the good end's figure, and its outputs cannot be checked."
        return ""

    def _is_far_from_line(self, probe: Comparison | CaseSamples) -> bool:
        ends, own = self.ends.deciding, probe.deciding
        # Where only the mean has regressed, a few pairs may not have met a stall yet.
        is_comparable = ends.basis != "mean" or (own.ratio or 0) > (ends.ratio or 0) ** self.share
        if not (ends.ratio and ends.high and own.ratio and own.pairs and is_comparable):
            return False
        radius = math.log(ends.high / ends.ratio)
        if ends.basis == "median" and not ends.plain:
            # The ends' own interval also allows for many looks and for unseen processes, as the later check will.
            radius = fixed_interval(list(map(typical_log_ratio, self.ends.pairs)), ALPHA).radius
        return abs(math.log(own.ratio) - self.share * math.log(ends.ratio)) > radius * math.sqrt(ends.pairs / own.pairs)

    def _is_beyond(self, probe: Comparison | CaseSamples) -> tuple[bool, bool]:
        """Return whether it lies beyond the line, and whether that is certain."""
        metric = probe.deciding
        if not metric.pairs or metric.ratio is None:
            return False, False
        ran_out = self.ends.failure is not None and self.ends.failure.kind == "memory"
        if self.ends.ratio is None and ran_out != (self.ends.metric in MEMORY_METRICS):
            return False, True
        line = self.ends.ratio**self.share if self.ends.ratio else OPEN_MIDDLE
        if self.ends.deciding.basis == "mean" and not metric.plain:
            total = estimate(probe.pairs, total_log_ratio, Looks(ALPHA, probe.horizon))
            return total.centre > math.log(line), not total.low <= math.log(line) <= total.high
        return metric.ratio > line, not (metric.low or 0) <= line <= (metric.high or math.inf)
