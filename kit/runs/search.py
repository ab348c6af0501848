"""Search a history for the place where a regression begins or ends."""

import math
from collections.abc import Callable

from kit.base.errors import InputError
from kit.base.figures import listed, times
from kit.bench.series import Series
from kit.bench.stats import Looks
from kit.bench.verdicts import estimate, total_log_ratio
from kit.envs.preparing import Prepared
from kit.model.comparison import Comparison, Which
from kit.model.findings import Bisection, Point
from kit.model.plan import Depth, Step
from kit.model.settings import ALPHA
from kit.report.answers import short_version
from kit.runs.history import History, Stop, inside_merge

# With a bad end that ran out of time or memory there is no midpoint, so this much more of it is bad.
OPEN_MIDDLE = 2.0
# Below this ratio to the good end, a stop with such outputs is taken to be broken.
TOO_QUICK = {"different": 2 / 3, "unknown": 0.1}


def _gives_out(comparison: Comparison) -> bool:
    """Running out of memory or time, where the good end does not, is bad rather than broken."""
    failure = comparison.failure
    return failure is not None and failure.side == "candidate" and failure.kind in ("memory", "timeout")


class Search:
    """`compare` measures a step, and `prepared` gives its environments."""

    def __init__(
        self,
        step: Step,
        history: History,
        compare: Callable[..., Comparison],
        prepared: Callable[[Step], dict[Which, Prepared]],
    ) -> None:
        self.step = step
        self.compare = compare
        self.prepared = prepared
        self.history = history
        self.stops = history.stops
        self.found = Bisection(package=history.package, fixed=history.backwards)

    def run(self) -> None:
        self.ends = self._compare_ends()
        if self.ends.verdict != "regressed" and not _gives_out(self.ends):
            self.found.note = {
                "failed": "An end could not be run, so there was no search.",
                "inconclusive": "The two ends were not shown to differ, so there was no search.",
            }.get(self.ends.verdict, "The two ends do not differ, so there was no search.")
            return
        good, bad = 0, len(self.stops) - 1
        self.found.points = [Point(version=self.stops[0].version, position=0, status="good", ratio=1)]
        self._record(bad, self.ends, is_bad=True)
        skipped = {position for position, stop in enumerate(self.stops) if stop.yanked}
        for position in sorted(skipped):
            self._skip(position, "yanked")
        while untried := [p for p in range(good + 1, bad) if p not in skipped] or self._open_merge(good, bad):
            # Opening a merge has put its commits between the two.
            bad = max(bad, untried[-1] + 1)
            position = min(untried, key=lambda each: abs(2 * each - good - bad))
            is_bad = self._probe(position)
            if is_bad is None:
                skipped.add(position)
            else:
                good, bad = (good, position) if is_bad else (position, bad)
            skipped = {each for each in skipped if each < bad}
        self._conclude(good, bad)

    def _open_merge(self, good: int, bad: int) -> list[int]:
        """Go on inside a merge, and return the places of its commits."""
        inside = inside_merge(self.history, self.stops[good], self.stops[bad]) if bad == good + 1 else []
        inside = [stop for stop in inside if stop.version not in {each.version for each in self.stops}]
        self.stops = [*self.stops[:bad], *inside, *self.stops[bad:]]
        for point in self.found.points:
            point.position += len(inside) if point.position >= bad else 0
        return list(range(bad, bad + len(inside)))

    def _step(self, good: Stop, bad: Stop, role: str, depth: Depth = "verdict") -> Step:
        return self.step.model_copy(update={"baseline": good.side, "candidate": bad.side, "role": role, "depth": depth})

    def _compare_ends(self) -> Comparison:
        ends = self.compare(self._step(self.stops[0], self.stops[-1], "main", "outputs"))
        # The search follows the region that changed most.
        self.step = self.step.model_copy(update={"region": ends.region})
        if ends.verdict != "improved":
            return ends
        # The end that was called bad is the faster one, so the two have changed places.
        self.stops = self.stops[::-1]
        self.found.fixed = not self.found.fixed
        return self.compare(self._step(self.stops[0], self.stops[-1], "probe"))

    def _probe(self, position: int) -> bool | None:
        """Return whether this stop is bad, or None if it must be skipped."""
        step = self._step(self.stops[0], self.stops[position], "probe", "outputs")
        try:
            probe = self.compare(step, settled=lambda each: self._place(each)[1])
        except InputError as error:
            self._skip(position, str(error))
            return None
        if probe.failure and not _gives_out(probe):
            self._skip(position, probe.failure.cause)
            return None
        is_bad = _gives_out(probe) or self._place(probe)[0]
        if not is_bad and (reason := self._reason_to_distrust(probe)):
            self._skip(position, reason)
            return None
        self._record(position, probe, is_bad, certain=_gives_out(probe) or self._place(probe)[1])
        return is_bad

    def _reason_to_distrust(self, probe: Comparison) -> str:
        """A stop that is quick because it skips the work says nothing about the slowdown."""
        if probe.withheld:
            return probe.alerts[0]
        is_quick = (probe.ratio or 1) < TOO_QUICK.get(probe.outputs, 0)
        if probe.outputs == "different" and (is_quick or self.ends.outputs == "same"):
            return f"Its outputs differ from the good end's: {probe.outputs_detail}"
        if is_quick:
            return f"It has {times(probe.ratio)} the good end's figure, and its outputs cannot be checked."
        return ""

    def _place(self, probe: Comparison | Series) -> tuple[bool, bool]:
        """Return whether it lies beyond the ends' geometric midpoint, and whether that is certain."""
        metric = probe.deciding
        if not probe.pairs or metric.ratio is None:
            return False, False
        ran_out = self.ends.failure is not None and self.ends.failure.kind == "memory"
        if self.ends.ratio is None and ran_out != self.step.settings.judges_memory:
            return False, True
        middle = math.sqrt(self.ends.ratio) if self.ends.ratio else OPEN_MIDDLE
        if self.ends.deciding.basis == "mean":
            total = estimate(probe.pairs, total_log_ratio, Looks(ALPHA, probe.horizon))
            return total.centre > math.log(middle), not total.low <= math.log(middle) <= total.high
        return metric.ratio > middle, not (metric.low or 0) <= middle <= (metric.high or math.inf)

    def _record(self, position: int, comparison: Comparison, is_bad: bool, certain: bool = True) -> None:
        metric = comparison.deciding
        self.found.points.append(
            Point(
                version=self.stops[position].version,
                position=position,
                status="bad" if is_bad else "good",
                **metric.model_dump(include={"ratio", "low", "high"}),
                certain=certain,
                reason=comparison.failure.cause if comparison.failure else "",
            )
        )
        self.found.points.sort(key=lambda point: point.position)

    def _skip(self, position: int, reason: str) -> None:
        version = self.stops[position].version
        self.found.skipped.append(version)
        self.found.points.append(Point(version=version, position=position, status="skipped", reason=reason))
        self.found.points.sort(key=lambda point: point.position)

    def _conclude(self, good: int, bad: int) -> None:
        found = self.found
        step = self._step(self.stops[good], self.stops[bad], "main", "cause")
        pair = self.compare(step, tag="neighbours")
        found.last_good, found.first_bad = self.stops[good].version, self.stops[bad].version
        found.hidden = [stop.version for stop in self.stops[good + 1 : bad]]
        found.confirmed = pair.verdict == "regressed" or _gives_out(pair)
        if pair.ratio and self.ends.ratio:
            found.share = round(math.log(pair.ratio) / math.log(self.ends.ratio), 3)
        if guessed := [short_version(point.version) for point in found.points if not point.certain]:
            found.note = f"The budget ended before {listed(guessed)} could be placed, so the estimate alone decided."
        elif not found.confirmed:
            found.note = "Fresh pairs did not confirm a regression between these two. The change may be gradual."
        prepared = self.prepared(step)
        for version, side in zip((found.last_good, found.first_bad), prepared.values(), strict=True):
            if commit := self.history.commit(version, side.search_path):
                found.commits[version] = commit
