"""Search a history for the place where a regression begins or ends."""

import math
from collections.abc import Callable

from kit.base.figures import listed
from kit.envs.preparing import Prepared
from kit.model.comparison import Comparison, Which
from kit.model.findings import Bisection, Point
from kit.model.plan import Depth, Step
from kit.report.answers import short_version
from kit.runs.history import History, Stop, inside_merge
from kit.runs.placing import Compare, Placed, Yardstick, following, is_bad, is_faster, why_no_search


class Search:
    """`compare` measures a step, and `prepared` gives its environments. The answer is written into `found`."""

    def __init__(
        self,
        step: Step,
        history: History,
        compare: Compare,
        prepared: Callable[[Step], dict[Which, Prepared]],
        found: Bisection,
    ) -> None:
        self.step = step
        self.compare = compare
        self.prepared = prepared
        self.history = history
        self.stops = history.stops
        self.found = found

    def run(self, ends: Comparison | None = None) -> None:
        """`ends` is the bad end against the good one, if that has been measured."""
        self.ends = ends or self._compare_ends()
        if not is_bad(self.ends):
            self.found.note = why_no_search(self.ends)
            return
        yardstick = Yardstick(self.ends, self.compare)
        good, bad = 0, len(self.stops) - 1
        self.found.points = [Point(version=self.stops[0].version, position=0, status="good", ratio=1)]
        self._record(bad, Placed("bad", self.ends, reason=self.ends.failure.cause if self.ends.failure else ""))
        skipped = {position for position, stop in enumerate(self.stops) if stop.yanked}
        for position in sorted(skipped):
            self._record(position, Placed("skipped", reason="yanked"))
        while untried := [p for p in range(good + 1, bad) if p not in skipped] or self._open_merge(good, bad):
            # Opening a merge has put its commits between the two.
            bad = max(bad, untried[-1] + 1)
            position = min(untried, key=lambda each: abs(2 * each - good - bad))
            probe = self._step(self.stops[0], self.stops[position], "probe", "outputs")
            placed = yardstick.place(probe, is_checked_later=True)
            self._record(position, placed)
            if placed.status == "skipped":
                skipped.add(position)
            else:
                good, bad = (good, position) if placed.status == "bad" else (position, bad)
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
        # After a search among packages, the question that was asked has its answer already.
        role = "probe" if self.found.narrowing else "main"
        ends = self.compare(self._step(self.stops[0], self.stops[-1], role, "outputs"))
        self.step = following(self.step, ends)
        if not is_faster(ends):
            return ends
        # The end that was called bad is the faster one, so the two have changed places.
        self.stops = self.stops[::-1]
        self.found.fixed = not self.found.fixed
        return self.compare(self._step(self.stops[0], self.stops[-1], "probe"))

    def _record(self, position: int, placed: Placed) -> None:
        version = self.stops[position].version
        self.found.skipped += [version] if placed.status == "skipped" else []
        self.found.points.append(Point(version=version, position=position, **placed.fields()))
        self.found.points.sort(key=lambda point: point.position)

    def _conclude(self, good: int, bad: int) -> None:
        found = self.found
        step = self._step(self.stops[good], self.stops[bad], "main", "cause")
        pair = self.compare(step, tag="neighbours")
        found.last_good, found.first_bad = self.stops[good].version, self.stops[bad].version
        found.hidden = [stop.version for stop in self.stops[good + 1 : bad]]
        found.confirmed = is_bad(pair)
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
