"""Give each proposed fix and each later release its status, and look at the newest release."""

from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from kit.engine.judge.fix_status import fix_status
from kit.model.comparison import Comparison, Fix
from kit.model.result import Result
from kit.pipeline.features import FollowUp
from kit.pipeline.planning import focused
from kit.pipeline.run import Finding, Measured, Run


class FixFollowUp(FollowUp):
    def follow(self, run: Run, measured: Measured) -> Iterator[Finding]:
        step, comparison = measured.step, measured.comparison
        if measured.needs_proof:
            from kit.features.fixes.newest import newest_release

            yield Finding(comparison, "newest", newest_release(run, step, comparison))
        if step.fixes and (bad := _may_be_partly_fixed(run.result, comparison)):
            planned = run.result.plan.steps
            direct = {"baseline": planned[bad.step].candidate, "role": "probe", "depth": "verdict"}
            # The fix itself is measured, so an interrupt from here on must leave it a status.
            run.end_step()
            run.compare(focused(planned[step.index], bad).model_copy(update=direct))

    def conclude(self, result: Result) -> Iterator[Finding]:
        for line in _release_lines(result):
            yield from _along(line)
        for fix, bad in _proposed(result):
            yield Finding(fix, "fix", _status(fix, bad, _directly(result, fix, bad)))


def _status(fix: Comparison, bad: Comparison, direct: Comparison | None = None) -> Fix:
    return fix_status(fix, bad, direct) if fix.done else Fix(status="unknown", bad=bad.candidate, metric=bad.metric)


def _along(releases: list[Comparison]) -> Iterator[Finding]:
    """Judge each release as a fix of the latest slowdown before it."""
    bad, was_fixed = None, False
    for comparison in releases:
        status = None
        if bad:
            fix = _status(comparison, bad)
            status = fix.status
            yield Finding(comparison, "fix", fix)
        if comparison.verdict == "regressed" and (was_fixed or status != "partly fixed"):
            bad, was_fixed = comparison, False
        was_fixed |= status == "fixed"


def _may_be_partly_fixed(result: Result, fix: Comparison) -> Comparison | None:
    """Return the bad side, if measuring the fix against it directly could show what the two estimates suggest."""
    for proposed, bad in _proposed(result):
        seems_faster = fix.ratio and bad.ratio and bad.ratio / fix.ratio > 1 + fix.margin
        if proposed is fix and seems_faster and fix_status(fix, bad).status == "not fixed":
            return bad
    return None


def _release_lines(result: Result) -> list[list[Comparison]]:
    """Group the main comparisons that differ only in their candidate's release of one package, oldest first."""
    lines: dict[str, list[tuple[Version, Comparison]]] = {}
    for comparison in result.main:
        step, release = result.step_of(comparison), result.release_of(comparison)
        if step is None or step.bisect or step.fixes or release is None or comparison.is_untimed:
            continue
        package, old, new = release
        try:
            version, is_newer = Version(new), Version(new) >= Version(old)
        except InvalidVersion:
            continue
        others = [word for word in step.candidate.spec.split() if package not in word.lower().replace("_", "-")]
        settings = step.settings.model_dump(exclude={"budget", "timeout", "explain", "proof"})
        shared = step.workload.source, step.baseline, step.candidate.params, comparison.case, settings
        lines.setdefault(repr((package, is_newer, others, shared)), []).append((version, comparison))
    return [[comparison for _, comparison in sorted(line, key=lambda entry: entry[0])] for line in lines.values()]


def _proposed(result: Result) -> Iterator[tuple[Comparison, Comparison]]:
    """Yield each FIX of a `verify` with its bad side."""
    main = result.main
    by_side = {
        (comparison.cell, comparison.baseline, comparison.candidate, repr(comparison.case)): comparison
        for comparison in main
    }
    for fix in main:
        step = result.step_of(fix)
        # Counts never show that a time is fixed.
        if (
            step
            and step.fixes
            and not fix.is_untimed
            and (bad := by_side.get((fix.cell, fix.baseline, step.fixes, repr(fix.case))))
        ):
            yield fix, bad


def _directly(result: Result, fix: Comparison, bad: Comparison) -> Comparison | None:
    sought = fix.cell, fix.case, bad.candidate, fix.candidate
    return next((c for c in result.having("probe") if (c.cell, c.case, c.baseline, c.candidate) == sought), None)
