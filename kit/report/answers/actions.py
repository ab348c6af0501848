"""What the reader should do next."""

import enum
import math
from typing import NamedTuple

from kit.model.comparison import Comparison, Metric
from kit.model.result import Result
from kit.model.settings import MEMORY_METRICS
from kit.report.answers import fixes, releases, shifts

# A proof that has not told more changes than this apart gives no patch worth offering.
MAX_NAMED_CHANGES = 4


class Action(enum.Enum):
    RESUME = enum.auto()
    KEEP_TICKET_OPEN = enum.auto()
    SWAP_SIDES = enum.auto()
    REMOVE_DOUBT_FIRST = enum.auto()
    REPORT_OUTPUTS = enum.auto()
    CHECK_OUTPUTS = enum.auto()
    REPORT_CASES = enum.auto()
    LOOK_FOR_ONE_CAUSE = enum.auto()
    SETTLE_CASES = enum.auto()
    FIX_FAILURE = enum.auto()
    REMOVE_DOUBT = enum.auto()
    SETTLE = enum.auto()
    SETTLE_BEFORE_POSTING = enum.auto()
    REPORT_OUTPUTS_ALONE = enum.auto()
    REPORT_OTHER_METRICS = enum.auto()
    SAY_NO_WORSE = enum.auto()
    RUN_TO_END = enum.auto()
    NOTHING = enum.auto()
    TRY_MORE_CALLS = enum.auto()
    UPGRADE = enum.auto()
    TRY_NEWEST = enum.auto()
    INSTALL = enum.auto()
    PIN = enum.auto()
    OFFER_PATCH = enum.auto()
    APPLY_PATCH = enum.auto()
    KEEP_FIX = enum.auto()
    REVIEW_COMMIT = enum.auto()
    BISECT_COMMITS = enum.auto()
    BISECT_RELEASES = enum.auto()
    BISECT_PACKAGES = enum.auto()
    KEEP_SETTINGS = enum.auto()
    POST = enum.auto()


# Ways round the regression, and leads for whoever mends it. What to run or post next is only for the reporter.
FOR_EVERY_READER = frozenset(
    {
        *(Action.UPGRADE, Action.INSTALL, Action.PIN, Action.KEEP_SETTINGS, Action.KEEP_TICKET_OPEN),
        *(Action.CHECK_OUTPUTS, Action.REVIEW_COMMIT, Action.APPLY_PATCH, Action.LOOK_FOR_ONE_CAUSE),
    }
)


class Advice(NamedTuple):
    """An action, with the release, the comparisons or the metric that it is about."""

    action: Action
    package: str = ""
    version: str = ""
    comparisons: tuple[Comparison, ...] = ()
    metric: Metric | None = None


def what_to_do(
    result: Result, scope: Result, focus: Comparison | None, undecided: list[Comparison], has_pin: bool
) -> list[Advice]:
    """`scope` is the result without a script's other regions."""
    swap = _other_way_round(result)
    changed = any(comparison.outputs == "different" for comparison in result.main)
    if not result.complete:
        return [Advice(Action.RESUME), *swap]
    if swap:
        doubted = any(comparison.withheld for comparison in result.main)
        return [*swap, *_when(doubted, Action.REMOVE_DOUBT_FIRST), *_when(changed, Action.REPORT_OUTPUTS)]
    if focus is None:
        return []
    if result.is_sweep:
        regressions = tuple(comparison for comparison in result.main if comparison.verdict == "regressed")
        # A triage is done with a case once its claim has a label.
        labels, verdicts = [claim.label for claim in result.claims], [case.verdict for case in result.main]
        is_open = "inconclusive" in (labels or verdicts)
        shifted = {tally.name for tally in shifts.tallies(result) if tally.has_shifted}
        has_one_cause = bool(shifted) and len(regressions) < len(verdicts) / 2
        # A shift of one figure does not account for a regression in another.
        own = tuple(case for case in regressions if not (has_one_cause and case.metric in shifted))
        advice = [Advice(Action.REPORT_CASES, comparisons=own)] if own else []
        return advice + _when(has_one_cause, Action.LOOK_FOR_ONE_CAUSE) + _when(is_open, Action.SETTLE_CASES)
    is_own = _is_own_project(result, focus)
    if focus.verdict == "regressed" and is_own:
        return _after_own_regression(scope, focus)
    # Sides that have the same packages give a maintainer nothing to look into, unless a ticket says so.
    is_of_settings = not result.plan.from_ticket and _has_same_packages(result, focus)
    if focus.verdict == "regressed" and is_of_settings:
        is_its_code = focus.proof is not None and focus.proof.has_patch
        return _when(focus.outputs == "different", Action.CHECK_OUTPUTS) + _when(not is_its_code, Action.KEEP_SETTINGS)
    if focus.verdict == "regressed":
        # What came before the baseline says nothing of where the regression starts or ends.
        needed = tuple(c for c in undecided if not ((release := result.release_of(c)) and release.is_backwards))
        ending = Advice(Action.SETTLE_BEFORE_POSTING if needed else Action.POST, comparisons=needed)
        return [*_after_a_regression(scope, focus, has_pin), ending]
    if focus.verdict == "failed":
        return [Advice(Action.FIX_FAILURE)]
    if focus.verdict == "inconclusive":
        return [Advice(Action.REMOVE_DOUBT if focus.withheld else Action.SETTLE, comparisons=(focus,))]
    if changed:
        return [Advice(Action.CHECK_OUTPUTS if is_own or is_of_settings else Action.REPORT_OUTPUTS_ALONE)]
    if worse := tuple(comparison for comparison in result.main if comparison.also_regressed):
        return [Advice(Action.REPORT_OTHER_METRICS, comparisons=worse)]
    if any(pair.stopped for pair in focus.pairs):
        return [Advice(Action.RUN_TO_END)]
    if is_own or is_of_settings:
        return [Advice(Action.NOTHING)]
    return [Advice(Action.SAY_NO_WORSE), *_when(any(not loop.once for loop in focus.loops), Action.TRY_MORE_CALLS)]


def _when(condition: bool, action: Action) -> list[Advice]:
    return [Advice(action)] if condition else []


def _other_way_round(result: Result) -> list[Advice]:
    """Find that a ticket's good side is the worse one. A regression that was found stands."""
    if result.plan.from_ticket and result.verdict != "regressed":
        for comparison in result.main:
            if (metric := _better_in(comparison)) and result.step_of(comparison):
                actions = (Action.KEEP_TICKET_OPEN, Action.SWAP_SIDES)
                return [Advice(action, comparisons=(comparison,), metric=metric) for action in actions]
    return []


def _is_own_project(result: Result, focus: Comparison) -> bool:
    """Say whether the sides are different versions of the user's own project."""
    projects = [result.environments[key].project for key in focus.environments.values()]
    return all(projects) and len({project.commit for project in projects if project}) > 1


def _has_same_packages(result: Result, focus: Comparison) -> bool:
    fields = {"python", "packages", "sources", "commits", "project"}
    sides = [result.environments[key].model_dump(include=fields) for key in focus.environments.values()]
    return len(sides) == 2 and sides[0] == sides[1]


def _after_own_regression(result: Result, focus: Comparison) -> list[Advice]:
    advice = _when(focus.outputs == "different", Action.CHECK_OUTPUTS)
    search = result.bisect
    explained = result.main[-1] if search else focus
    if search and search.first_bad and search.confirmed and not (search.fixed or search.hidden):
        advice.append(Advice(Action.REVIEW_COMMIT, version=search.first_bad[:10]))
    if "fixed" in fixes.statuses(result).values():
        return [*advice, Advice(Action.KEEP_FIX)]
    if (proof := explained.proof) and proof.has_patch and len(proof.changes) <= MAX_NAMED_CHANGES:
        return [*advice, Advice(Action.APPLY_PATCH)]
    return advice + _when(search is None, Action.BISECT_COMMITS)


def _after_a_regression(result: Result, focus: Comparison, has_pin: bool) -> list[Advice]:
    release, proof, newest, search = result.release_of(focus), focus.proof, focus.newest, result.bisect
    is_proven = proof is not None and proof.status == "proven"
    is_fixed = any(comparison.fix and comparison.fix.status == "fixed" for comparison in result.main)
    has_pin |= bool(search and search.narrowing and search.narrowing.pin)
    if release and release.is_backwards and not has_pin:
        return [Advice(Action.UPGRADE, release.package, (search and search.last_good) or release.old)]
    advice = []
    if newest and newest.status == "fixed":
        is_fixed = True
        advice.append(Advice(Action.UPGRADE, newest.package, newest.version))
    elif newest and release and fixes.looks_fixed(newest, focus):
        is_fixed = True
        advice.append(Advice(Action.TRY_NEWEST, newest.package, newest.version))
    elif proof and is_proven and not proof.has_patch and (change := proof.changes[0]).was and not change.pinned_by:
        advice.append(Advice(Action.INSTALL, change.name, change.was))
    elif release and not has_pin:
        advice.append(Advice(Action.PIN, release.package, (search and search.last_good) or release.old))
    if proof and proof.has_patch and len(proof.changes) <= MAX_NAMED_CHANGES and not is_fixed:
        advice.append(Advice(Action.OFFER_PATCH))
    elif not (search or is_proven):
        advice += _when(release is not None and not (is_fixed or releases.onset(result)), Action.BISECT_RELEASES)
        advice += _when(release is None and _has_many_changes(result, focus), Action.BISECT_PACKAGES)
    return advice


def _better_in(comparison: Comparison) -> Metric | None:
    """Return a figure in which the candidate is better, by its verdict or by its whole interval."""
    deciding = comparison.deciding
    is_below = comparison.verdict == "inconclusive" and (deciding.high or math.inf) <= 1
    if is_below or "improved" in (comparison.verdict, comparison.withheld):
        return deciding
    judged = (metric for name, metric in comparison.metrics.items() if name in ("time", *MEMORY_METRICS))
    return next((metric for metric in judged if metric.verdict == "improved"), None)


def _has_many_changes(result: Result, focus: Comparison) -> bool:
    sides = [result.environments[key].packages for key in focus.environments.values()]
    return sum(len({side.get(name) for side in sides}) > 1 for name in set().union(*sides)) > 1
