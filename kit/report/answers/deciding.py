"""The answers to a report's questions."""

from dataclasses import dataclass

from kit.model.comparison import Comparison
from kit.model.result import Result
from kit.report.answers import fixes, releases
from kit.report.answers.actions import Advice, what_to_do
from kit.report.answers.fixes import FixAnswer, Pin
from kit.report.answers.releases import Onset
from kit.report.answers.states import state


@dataclass(frozen=True)
class Answers:
    result: Result
    # The comparison that the first screen speaks of, and the one whose cause it gives.
    focus: Comparison | None
    explained: Comparison | None
    # The result without a script's other regions. The headline, the fix and the pin are all about one.
    scope: Result
    # Whether the headline is about the focus alone.
    is_about_one: bool
    # What is known of each main comparison as a fix, by its `id`.
    fix_statuses: dict[int, str]
    onset: Onset | None
    fixes: list[FixAnswer]
    pin: Pin | None
    # The comparisons besides the focus that were measured, and have no answer.
    undecided: list[Comparison]
    advice: list[Advice]

    def state(self, comparison: Comparison) -> str:
        return state(comparison, self.fix_statuses.get(id(comparison), ""))


def decide(result: Result) -> Answers:
    focus = _focus(result)
    scope = _only_its_region(result, focus)
    with_cause = [comparison for comparison in scope.main if comparison.explanation] if result.bisect else []
    statuses = fixes.statuses(result)
    pin = None if result.is_sweep or result.bisect or (focus and focus.is_untimed) else fixes.what_to_pin(scope)
    others = [comparison for comparison in scope.main if comparison is not focus and comparison.pairs]
    undecided = [c for c in others if state(c, statuses.get(id(c), "")) == "inconclusive"]
    return Answers(
        result=result,
        focus=focus,
        explained=with_cause[-1] if with_cause else focus,
        scope=scope,
        is_about_one=len(scope.main) == 1 or bool(result.bisect and len(result.cells) <= 1),
        fix_statuses=statuses,
        onset=releases.onset(scope),
        fixes=[] if result.is_sweep else fixes.answers(scope, statuses),
        pin=pin,
        undecided=undecided,
        advice=what_to_do(result, scope, focus, undecided, has_pin=pin is not None),
    )


def _focus(result: Result) -> Comparison | None:
    """Return the comparison that the first screen speaks of: the gravest, and explained if any is."""
    if result.bisect and (result.bisect.share or 0) > 1.5 and len(result.cells) <= 1:
        # The last good stop was faster than the good end, so the neighbours overstate what was asked about.
        return max(result.main[:-1] or result.main, key=lambda c: c.ratio or 0)
    searched = result.bisect.cell if result.bisect else None
    gravest, onset = result.verdict, releases.onset(result)
    return max(
        result.main,
        key=lambda c: (
            c.verdict == gravest,
            c.cell == searched,
            c.is_untimed and c.work is not None and c.work.lead is not None,
            c.proof is not None,
            c.explanation is not None,
            c.leads or not c.region,
            onset is not None and c is onset.release,
            _size(c),
        ),
        default=None,
    )


def _size(comparison: Comparison) -> float:
    ratio = comparison.ratio or 0
    return 1 / ratio if ratio and comparison.verdict == "improved" else ratio


def _only_its_region(result: Result, focus: Comparison | None) -> Result:
    if focus is None or focus.region is None:
        return result
    kept = [c for c in result.comparisons if c.region is None or c.region.case == focus.region.case]
    return result.model_copy(update={"comparisons": kept})
