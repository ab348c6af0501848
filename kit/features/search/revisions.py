"""Search a history for the place where a regression begins or ends."""

from kit.base import progress
from kit.base.figures import listed, short_version
from kit.features.search.classifier import Classified, Classifier, is_bad, is_faster, why_no_search
from kit.features.search.countdown import Countdown
from kit.features.search.history import History, Revision, inside_merge
from kit.model.comparison import Comparison, share_left
from kit.model.findings import Bisection, Point
from kit.model.plan import Depth, Step
from kit.pipeline.planning import focused
from kit.pipeline.run import Run


class RevisionSearch:
    """The answer is written into `bisection`."""

    def __init__(self, run: Run, step: Step, history: History, bisection: Bisection) -> None:
        self.run = run
        self.step = step
        self.history = history
        self.revisions = history.revisions
        self.bisection = bisection

    def search(self, ends: Comparison) -> None:
        if self.narrow(ends):
            self.confirm()

    @property
    def last_good(self) -> str:
        return self.revisions[self._neighbours[0]].version

    def narrow(self, ends: Comparison | None) -> bool:
        """Find two neighbours, and say whether there are any. `ends` is the bad end against the good, if measured."""
        self.ends = self._oriented(
            ends or self.run.compare(self._step(self.revisions[0], self.revisions[-1], "probe", "outputs"))
        )
        if not is_bad(self.ends):
            self.bisection.note = why_no_search(self.ends)
            return False
        classifier = Classifier(self.ends, self.run)
        self._countdown = Countdown(self.ends)
        good, bad = 0, len(self.revisions) - 1
        self.bisection.points = [Point(version=self.revisions[0].version, position=0, status="good", ratio=1)]
        self._record(bad, Classified("bad", self.ends, reason=self.ends.failure.cause if self.ends.failure else ""))
        skipped = {position for position, revision in enumerate(self.revisions) if revision.yanked}
        for position in sorted(skipped):
            self._record(position, Classified("skipped", reason="yanked"))
        while untried := [p for p in range(good + 1, bad) if p not in skipped] or self._open_merge(good, bad):
            # Opening a merge has put its commits between the two.
            bad = max(bad, untried[-1] + 1)
            position = min(untried, key=lambda place: abs(2 * place - good - bad))
            probe = self._step(self.revisions[0], self.revisions[position], "probe", "outputs")
            self._countdown.begin(len(untried))
            with progress.within(self._countdown):
                classified = classifier.classify(probe, is_checked_later=True)
            self._record(position, classified)
            if classified.status == "skipped":
                skipped.add(position)
            else:
                good, bad = (good, position) if classified.status == "bad" else (position, bad)
            skipped = {place for place in skipped if place < bad}
        self._neighbours = good, bad
        return True

    def _open_merge(self, good: int, bad: int) -> list[int]:
        """Go on inside a merge, and return the places of its commits."""
        inside = inside_merge(self.history, self.revisions[good], self.revisions[bad]) if bad == good + 1 else []
        known = {revision.version for revision in self.revisions}
        inside = [revision for revision in inside if revision.version not in known]
        self.revisions = [*self.revisions[:bad], *inside, *self.revisions[bad:]]
        for point in self.bisection.points:
            point.position += len(inside) if point.position >= bad else 0
        return list(range(bad, bad + len(inside)))

    def _step(self, good: Revision, bad: Revision, role: str, depth: Depth = "verdict") -> Step:
        return self.step.model_copy(update={"baseline": good.side, "candidate": bad.side, "role": role, "depth": depth})

    def _oriented(self, ends: Comparison) -> Comparison:
        self.step = focused(self.step, ends)
        if not is_faster(ends):
            return ends
        # The end that was called bad is the faster one, so the two have changed places.
        self.revisions = self.revisions[::-1]
        self.bisection.fixed = not self.bisection.fixed
        return self.run.compare(self._step(self.revisions[0], self.revisions[-1], "probe"))

    def _record(self, position: int, classified: Classified) -> None:
        version = self.revisions[position].version
        self.bisection.skipped += [version] if classified.status == "skipped" else []
        self.bisection.points.append(Point(version=version, position=position, **classified.fields()))
        self.bisection.points.sort(key=lambda point: point.position)

    def confirm(self) -> None:
        """Measure the two neighbours against each other on new pairs. They become the subject of the follow-ups."""
        bisection, (good, bad) = self.bisection, self._neighbours
        step = self._step(self.revisions[good], self.revisions[bad], "main", "cause")
        self._countdown.begin(0)
        with progress.within(self._countdown):
            pair = self.run.begin(step, tag="neighbours").comparison
        bisection.last_good, bisection.first_bad = self.revisions[good].version, self.revisions[bad].version
        bisection.hidden = [revision.version for revision in self.revisions[good + 1 : bad]]
        bisection.confirmed = is_bad(pair)
        if pair.ratio and self.ends.ratio and not pair.is_untimed:
            bisection.share = round(share_left(pair.ratio, self.ends.ratio), 3)
        if guessed := [short_version(point.version) for point in bisection.points if not point.certain]:
            bisection.note = (
                f"The budget ended before {listed(guessed)} could be placed, so the estimate alone decided."
            )
        elif not bisection.confirmed:
            bisection.note = "Fresh pairs did not confirm a regression between these two. The change may be gradual."
        if bisection.confirmed and not bisection.hidden:
            # The diagnosis and the proof are still to come.
            progress.status(f"It changes between {step.baseline.label} and {step.candidate.label}")
        prepared = self.run.environments.prepare(step)
        for version, side in zip((bisection.last_good, bisection.first_bad), prepared.values(), strict=True):
            if commit := self.history.commit(version, side.search_path):
                bisection.commits[version] = commit
