"""Where a regression appears, among several releases of one package."""

from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from kit.model.comparison import Comparison
from kit.model.result import Result


class Onset(NamedTuple):
    """The release that is worst against the one before it, with the older and the newer ones in their order."""

    release: Comparison
    before: list[Comparison]
    after: list[Comparison]


def onset(result: Result) -> Onset | None:
    line = [] if result.bisect or result.is_sweep else _in_order(result)
    jumps, previous = {}, 1.0
    for place, comparison in enumerate(line):
        if comparison.verdict == "regressed":
            # A release that runs out of memory has no ratio.
            ratio = comparison.ratio or 1e9
            jumps[place], previous = ratio / previous, ratio
        elif comparison.deciding.high:
            previous = max(1, comparison.ratio or 1)
    if len(line) < 2 or not jumps:
        return None
    place = max(jumps, key=jumps.__getitem__)
    return Onset(line[place], line[:place], line[place + 1 :])


def _in_order(result: Result) -> list[Comparison]:
    """Return the releases after the baseline's, if the comparisons differ in nothing else."""
    line: dict[Version, Comparison] = {}
    questions = set()
    for comparison in result.main:
        step, release = result.step_of(comparison), result.release_of(comparison)
        if step and step.fixes:
            return []
        if release is None:
            if not comparison.failure:
                return []
            continue
        try:
            old, new = Version(release.old), Version(release.new)
        except InvalidVersion:
            return []
        if new in line:
            return []
        questions.add(repr((release.package, old, comparison.case, comparison.main_metric, comparison.ranks)))
        line |= {new: comparison} if new > old else {}
    return [line[version] for version in sorted(line)] if len(questions) == 1 else []
