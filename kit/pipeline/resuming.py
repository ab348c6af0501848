"""Carry on from a stored result of the same plan."""

from collections import defaultdict

from kit.base.errors import InputError
from kit.engine.experiment import Judged, samples_of
from kit.model.comparison import Comparison
from kit.model.frontend import format_option
from kit.model.plan import Plan, Step
from kit.model.result import Result
from kit.model.settings import Settings


def reopened(stored: Result, plan: Plan) -> dict[str, Judged]:
    """Return the stored cases by their keys. Those that `plan` can take further are no longer `done`."""
    # The sides list a suite's cases, so the plan's digest does not cover them.
    was, now = ([step.cases for step in one.steps if step.workload.form == "suite"] for one in (stored.plan, plan))
    if was != now:
        raise InputError(f"The suite's benchmarks have changed since this run began. Change {format_option('out')}.")
    regions: dict[str, list[Comparison]] = defaultdict(list)
    cases = {}
    # A script's regions come before it, and their keys continue its own.
    for comparison in stored.comparisons:
        key, _, region = comparison.key.partition("/")
        if region:
            regions[key].append(comparison)
        else:
            cases[key] = Judged(comparison, tuple(regions[key]))
            _reopen(cases[key], stored.plan.steps[comparison.step].settings, plan.steps[comparison.step])
    return cases


def _reopen(case: Judged, was: Settings, step: Step) -> None:
    whole, now = case.whole, step.settings
    verdicts = {comparison.verdict for comparison in case.regions or [whole]}
    has_more_time = "inconclusive" in verdicts and "regressed" not in verdicts and was.budget != now.budget
    # New looks would widen the interval that has ruled a claim out.
    has_more_time &= not _refutes_claims(whole, step)
    if whole.verdict == "failed":
        # Samples from before an install failed are sound.
        if not (whole.failure and whole.failure.kind == "install"):
            whole.pairs, whole.loops = [], []
        whole.failure, whole.metrics, whole.verdict, whole.done = None, {}, "inconclusive", False
    elif has_more_time or (now.explain and not was.explain) or (now.proof and not was.proof):
        whole.done = False
    if not whole.done:
        # It is profiled again, and a proof goes with its profile.
        whole.proof = None
    if has_more_time and whole.deciding.high:
        # The looks that the first budget allowed have used up its part of the error rate.
        whole.extensions += 1


def _refutes_claims(comparison: Comparison, step: Step) -> bool:
    is_judged = step.claimed and comparison.case in step.cases and comparison.pairs
    return bool(is_judged) and not samples_of(comparison, step).open_claims()
