"""Find the fewest package changes that bring a regression, the release that did it, and the pin that goes round it.

The likeliest package is tried alone, and delta debugging then shrinks the rest. Packages that neither side imports are
set aside, and come back if the others are not enough. A change brings along those that its requirements force, so every
mix could be installed. A mix that fails to run is passed over.
"""

import contextlib
import shlex
from collections.abc import Callable

from kit.base.errors import InputError, KitError
from kit.base.figures import listed
from kit.engine.ddmin import ddmin
from kit.engine.judge.fix_status import fix_status
from kit.engine.stopping import has_fix_status
from kit.envs.prepared import Prepared, SideError
from kit.features.search import classifier, history
from kit.features.search.changes import Changes
from kit.features.search.revisions import RevisionSearch
from kit.inputs import sides
from kit.model.comparison import Comparison
from kit.model.findings import Bisection, Change, Figure, Mix, Narrowing, Pin
from kit.model.plan import Step
from kit.model.side import Side
from kit.pipeline.environments import Environments
from kit.pipeline.install_retry import amended
from kit.pipeline.planning import focused
from kit.pipeline.requirements import inferred
from kit.pipeline.run import Run

# A mix brings the regression if it has this share of the log slowdown. Two changes that add half each are both found.
ENOUGH = 0.7
MAX_MIXES = 60


# Returns the cost that a step's candidate adds in each top-level module that either side imported.
Profile = Callable[[Run, Step], dict[str, float]]


def check_ends(step: Step, environments: Environments) -> None:
    with contextlib.suppress(SideError):
        good, bad = environments.prepare(inferred(step, environments)[0]).values()
        if not Changes(good, bad).names and _python(good) == _python(bad):
            raise InputError(
                f"{step.baseline.label} and {step.candidate.label} have the same packages, so there is nothing to "
                "search. A comparison measures whatever else sets them apart."
            )


def _python(side: Prepared) -> str:
    return ".".join(side.record.python.split(".")[:2])


class PackageSearch:
    """The answer is written into `bisection`."""

    def __init__(self, run: Run, step: Step, profile: Profile | None) -> None:
        self.run, self.step, self.profile = run, step, profile
        self.good, self.bad = step.baseline, step.candidate
        self.narrowing = Narrowing(good=self.good.label, bad=self.bad.label)
        self.bisection = Bisection(package="", narrowing=self.narrowing)
        self._mixes: dict[frozenset[str], classifier.Classified] = {}

    def search(self, ends: Comparison) -> None:
        self.ends = self._oriented(ends)
        if not classifier.is_bad(self.ends):
            self.bisection.note = classifier.why_no_search(self.ends)
            return
        self.classifier = classifier.Classifier(self.ends, self.run, ENOUGH)
        if self._is_pythons_doing():
            return
        good, bad = self._sides()
        self.changes = Changes(good, bad)
        was, now = good.record.packages, bad.record.packages
        self.narrowing.changes = [Change(name=n, was=was.get(n), now=now.get(n)) for n in self.changes.names]
        if culprits := self._narrow(self._suspects()):
            self._name(culprits)
            releases = self._search_releases()
            self._find_pin(releases.last_good if releases else None)
            # This comes last, so that the follow-ups can still profile the two neighbours.
            if releases:
                releases.confirm()

    def _step(self, good: Side, bad: Side) -> Step:
        return self.step.model_copy(update={"baseline": good, "candidate": bad, "role": "probe"})

    def _sides(self) -> list[Prepared]:
        return list(
            self.run.environments.prepare(amended(self._step(self.good, self.bad), self.ends.amendment)).values()
        )

    def _oriented(self, ends: Comparison) -> Comparison:
        self.step = focused(self.step, ends)
        if classifier.is_faster(ends):
            self.good, self.bad, self.bisection.fixed = self.bad, self.good, True
            self.narrowing.good, self.narrowing.bad = self.good.label, self.bad.label
            ends = self.run.compare(self._step(self.good, self.bad))
        self.narrowing.whole = Figure(**ends.estimate)
        return ends

    def _is_pythons_doing(self) -> bool:
        """Packages cannot be mixed across Pythons, so the good side first moves to the bad side's."""
        was, now = map(_python, self._sides())
        if was == now:
            return False
        words = [word for word in sides.split(self.good.spec) if not sides.parse(shlex.quote(word)).python]
        moved = Side(shlex.join([*words, f"python=={now}"]), f"{self.good.label} on Python {now}", self.good.params)
        classified = self.classifier.classify(self._step(self.good, moved))
        self.narrowing.mixes.append(Mix(packages=["python"], **classified.fields()))
        if classified.status == "good":
            self.good = moved
            return False
        self.narrowing.changes = [Change(name="python", was=was, now=now)]
        if classified.status == "bad":
            self.bisection.package, self.bisection.packages = "python", ["python"]
        else:
            self.bisection.note = (
                f"{self.good.label} is on Python {was} and could not be run on {now}, so the two cannot be mixed. "
                "Only environment files can be, with the same python==X.Y."
            )
        return True

    def _suspects(self) -> list[str]:
        """Return the changed packages that either side imported, first those in which the profile finds most added."""
        step = amended(self._step(self.good, self.bad), self.ends.amendment)
        added = self.profile(self.run, step) if self.profile and self.ends.pairs else {}
        self.used = self.changes.providing(set(added)) if added else {*self.changes.old, *self.changes.new}
        self.narrowing.unused = [name for name in self.changes.names if name not in self.used]
        suspects = [name for name in self.changes.names if name in self.used]
        return sorted(suspects, key=lambda name: -sum(added.get(module, 0) for module in self.changes.modules(name)))

    def _narrow(self, suspects: list[str]) -> list[str]:
        """Return the smallest mix that has the regression, likeliest first. A library may load without an import."""
        order = [*suspects, *self.narrowing.unused]
        start = next((names for names in (suspects[:1], suspects, order) if names and self._brings(names)), None)
        if start is None:
            self.bisection.note = self._why_no_mix(order)
            return []
        kept = self.changes.installable(start, self.used)
        while (smaller := self._within(kept, order)) != kept:
            kept = smaller
        return [name for name in order if name in kept]

    def _within(self, kept: frozenset[str], order: list[str]) -> frozenset[str]:
        """A change may only seem to matter because it forces the one that does, so only a smaller mix counts."""

        def suffice(names: list[str]) -> bool:
            return self.changes.installable(names, self.used) < kept and self._brings(names)

        few = ddmin([name for name in order if name in kept], suffice, lambda: len(self._mixes) < MAX_MIXES)
        return self.changes.installable(few, self.used)

    def _brings(self, names: list[str]) -> bool:
        return self._mix(self.changes.installable(names, self.used)).status == "bad"

    def _mix(self, names: frozenset[str]) -> classifier.Classified:
        if names not in self._mixes:
            # It has the good side's variables and parameters, so that only packages differ.
            words = [word for word in sides.split(self.bad.spec) if not sides.parse(shlex.quote(word)).variables]
            label = f"{self.good.label} with {listed(sorted(names))} of {self.bad.label}"
            side = Side(shlex.join(words or ["host"]), label, self.good.params)
            step = self._step(self.good, side.model_copy(update={"only": tuple(sorted(names))}))
            self._mixes[names] = self.classifier.classify(step)
            self.narrowing.mixes.append(Mix(packages=sorted(names), **self._mixes[names].fields()))
        return self._mixes[names]

    def _why_no_mix(self, every: list[str]) -> str:
        whole = self._mixes.get(frozenset(every))
        if whole and whole.status == "skipped":
            return f"No mix of the two could be shown to have it. With every change made: {whole.reason}"
        return (
            f"With all the packages of {self.bad.label}, {self.good.label} does not have most of it. "
            "That leaves variables, parameters, or the interpreter and its libraries."
        )

    def _name(self, culprits: list[str]) -> None:
        """What another change forces may be no more than its companion."""
        forces = {name: self.changes.installable([name], self.used) for name in culprits}
        needed = [a for a in culprits if any(a in forces[b] and b not in forces[a] for b in culprits)]
        self.bisection.packages = [name for name in culprits if name not in needed] + needed
        self.bisection.package = self.bisection.packages[0]
        self.narrowing.forced = [name for name in self.bisection.packages[1:] if name in forces[self.bisection.package]]
        self._in_step = [name for name in self.narrowing.forced if name not in needed]
        if len(self._mixes) >= MAX_MIXES:
            self.narrowing.note = f"The search stopped after {MAX_MIXES} mixes, so fewer changes may be enough."
        elif not all(mix.certain for mix in self._mixes.values()):
            self.narrowing.note = "The budget ended before some mixes could be placed, so their estimates decided."

    def _change(self, name: str) -> Change:
        return next(change for change in self.narrowing.changes if change.name == name)

    def _with(self, side: Side, releases: dict[str, str]) -> str:
        """Return the side's words with these releases. Packages that move in step are left to the resolver."""
        spec = side.spec
        for name, version in (dict.fromkeys(self._in_step, "") | releases).items():
            spec = sides.with_requirement(spec, name, f"=={version}" if version else "")
        return spec

    def _search_releases(self) -> RevisionSearch | None:
        """Return the search, if it has found two neighbours."""
        change = self._change(self.bisection.package)
        if not (change.was and change.now) or change.was == change.now:
            return None
        others = [name for name in self.bisection.packages[1:] if name not in self.narrowing.forced]
        held = {name: version for name in others if (version := self._change(name).now)}
        good, bad = (
            Side(self._with(self.good, held | {change.name: version}), params=self.good.params)
            for version in (change.was, change.now)
        )
        step = self._step(good, bad)
        try:
            between = history.between(step, self.run.environments.indexes(step))
        except KitError as error:
            self.bisection.note = f"Its releases could not be searched. {error}"
            return None
        self.bisection.fixed = between.backwards
        releases = RevisionSearch(self.run, step, between, self.bisection)
        if releases.narrow(self._known_ends()):
            return releases
        self.bisection.note = f"Its two releases were installed from the index. {self.bisection.note}"
        return None

    def _known_ends(self) -> Comparison | None:
        """The last mix is the release search's bad end, if it took one package and both its builds are the index's."""
        records = [side.record for side in self._sides()]
        name, mix = self.bisection.package, self._mixes[frozenset(self.bisection.packages)].comparison
        are_alike = all(r.kind == "built" and name not in (*r.sources, *r.borrowed) for r in records)
        return mix if are_alike and self.bisection.packages == [name] and mix and mix.verdict == "regressed" else None

    def _find_pin(self, last_good: str | None) -> None:
        """Recommend only what was installed on the bad side and measured: the one package first, and then all."""
        if self.bad != self.step.candidate:
            return
        back = {name: self._change(name).was for name in self.bisection.packages if name not in self._in_step}
        back[self.bisection.package] = last_good or back[self.bisection.package]
        releases = [(name, was) for name, was in back.items() if was and was != self._change(name).now]
        for pins in dict.fromkeys(filter(None, (tuple(releases[:1]), tuple(releases)))):
            with contextlib.suppress(InputError):
                self.narrowing.pin = self._measured(dict(pins)) or self.narrowing.pin
            if self.narrowing.pin and self.narrowing.pin.status == "fixed":
                return

    def _measured(self, pins: dict[str, str]) -> Pin | None:
        words = [f"{name}=={version}" for name, version in pins.items()]
        side = Side(self._with(self.bad, pins), f"{self.bad.label} with {listed(words)}", self.bad.params)
        step = self._step(self.step.baseline, side)
        comparison = self.run.compare(step.audited, until=lambda samples: has_fix_status(samples, self.ends))
        if comparison.failure:
            return None
        before, after = (
            self._sides()[1].record,
            self.run.environments.prepare(amended(step, comparison.amendment))["candidate"].record,
        )
        moved = {n: v for n, v in after.packages.items() if n not in pins and before.packages.get(n, v) != v}
        return Pin(
            requirements=words + [f"{name}=={version}" for name, version in moved.items()],
            conflicts=bool(set(after.overridden) - set(before.overridden)),
            status=fix_status(comparison, self.ends).status,
            **comparison.estimate,
        )
