"""Find the fewest package changes that bring a regression, the release that did it, and the pin that goes round it."""

import contextlib
import shlex
from collections.abc import Callable

from kit.base.errors import InputError, KitError
from kit.base.figures import listed
from kit.diagnose.leads import Leads
from kit.envs.changes import Changes
from kit.envs.preparing import Prepared, SideError
from kit.inputs import sides
from kit.model.comparison import Comparison, Which
from kit.model.findings import Bisection, Change, Figure, Mix, Narrowing, Pin
from kit.model.plan import Depth, Step
from kit.model.side import Side
from kit.runs import fixes, history, placing
from kit.runs.amending import amended
from kit.runs.reducing import fewest
from kit.runs.search import Search

# A mix brings the regression if it has this share of the log slowdown. Two changes that add half each are both found.
ENOUGH = 0.7
MAX_MIXES = 60

Prepare = Callable[[Step], dict[Which, Prepared]]


def check_ends(step: Step, prepared: Prepare) -> None:
    with contextlib.suppress(SideError):
        good, bad = prepared(step).values()
        if not Changes(good, bad).names and _python(good) == _python(bad):
            raise InputError(
                f"{step.baseline.label} and {step.candidate.label} have the same packages, so there is nothing to "
                "search. A comparison measures whatever else sets them apart."
            )


def _python(side: Prepared) -> str:
    return ".".join(side.record.python.split(".")[:2])


class PackageSearch:
    """`compare` measures a step, `prepared` gives its environments, and `profile` says where its time goes."""

    def __init__(
        self, step: Step, compare: placing.Compare, prepared: Prepare, profile: Callable[[Step], Leads | None]
    ) -> None:
        self.step, self.compare, self.prepared, self.profile = step, compare, prepared, profile
        self.good, self.bad = step.baseline, step.candidate
        self.narrowing = Narrowing(good=self.good.label, bad=self.bad.label)
        self.found = Bisection(package="", narrowing=self.narrowing)
        self._mixes: dict[frozenset[str], placing.Placed] = {}

    def run(self) -> None:
        self.ends = self._compare_ends()
        if not placing.is_bad(self.ends):
            self.found.note = placing.why_no_search(self.ends)
            return
        self.yardstick = placing.Yardstick(self.ends, self.compare, ENOUGH)
        if self._is_pythons_doing():
            return
        good, bad = self._sides()
        self.changes = Changes(good, bad)
        was, now = good.record.packages, bad.record.packages
        self.narrowing.changes = [Change(name=n, was=was.get(n), now=now.get(n)) for n in self.changes.names]
        if culprits := self._narrow(self._suspects()):
            self._name(culprits)
            self._search_releases()
            self._find_pin()

    def _step(self, good: Side, bad: Side, role: str = "probe", depth: Depth = "outputs") -> Step:
        return self.step.model_copy(update={"baseline": good, "candidate": bad, "role": role, "depth": depth})

    def _sides(self) -> list[Prepared]:
        return list(self.prepared(amended(self._step(self.good, self.bad), self.ends.amendment)).values())

    def _compare_ends(self) -> Comparison:
        ends = self.compare(self._step(self.good, self.bad, "main"))
        self.step = placing.following(self.step, ends)
        if placing.is_faster(ends):
            self.good, self.bad, self.found.fixed = self.bad, self.good, True
            self.narrowing.good, self.narrowing.bad = self.good.label, self.bad.label
            ends = self.compare(self._step(self.good, self.bad))
        self.narrowing.whole = Figure(**ends.deciding.model_dump(include={"ratio", "low", "high"}))
        return ends

    def _is_pythons_doing(self) -> bool:
        """Packages cannot be mixed across Pythons, so the good side first moves to the bad side's."""
        was, now = map(_python, self._sides())
        if was == now:
            return False
        words = [word for word in sides.split(self.good.spec) if not sides.parse(shlex.quote(word)).python]
        moved = Side(shlex.join([*words, f"python=={now}"]), f"{self.good.label} on Python {now}", self.good.params)
        placed = self.yardstick.place(self._step(self.good, moved))
        self.narrowing.mixes.append(Mix(packages=["python"], **placed.fields()))
        if placed.status == "good":
            self.good = moved
            return False
        self.narrowing.changes = [Change(name="python", was=was, now=now)]
        if placed.status == "bad":
            self.found.package, self.found.packages = "python", ["python"]
        else:
            self.found.note = (
                f"{self.good.label} is on Python {was} and could not be run on {now}, so the two cannot be mixed. "
                "Give both ends as environment files, with the same python==X.Y."
            )
        return True

    def _suspects(self) -> list[str]:
        """Return the changed packages that either side imported, first those in which the profile finds most added."""
        leads = self.profile(amended(self._step(self.good, self.bad), self.ends.amendment)) if self.ends.pairs else None
        imported = leads.old.modules | leads.new.modules if leads else set()
        self.used = self.changes.providing(imported) if imported else {*self.changes.old, *self.changes.new}
        self.narrowing.unused = [name for name in self.changes.names if name not in self.used]
        added = leads.added_by_module() if leads else {}
        suspects = [name for name in self.changes.names if name in self.used]
        return sorted(suspects, key=lambda name: -sum(added.get(module, 0) for module in self.changes.modules(name)))

    def _narrow(self, suspects: list[str]) -> list[str]:
        """Return the smallest mix that has the regression, likeliest first. A library may load without an import."""
        order = [*suspects, *self.narrowing.unused]
        start = next((names for names in (suspects[:1], suspects, order) if names and self._brings(names)), None)
        if start is None:
            self.found.note = self._why_no_mix(order)
            return []
        kept = self.changes.installable(start, self.used)
        while (smaller := self._within(kept, order)) != kept:
            kept = smaller
        return [name for name in order if name in kept]

    def _within(self, kept: frozenset[str], order: list[str]) -> frozenset[str]:
        """A change may only seem to matter because it forces the one that does, so only a smaller mix counts."""

        def suffice(names: list[str]) -> bool:
            return self.changes.installable(names, self.used) < kept and self._brings(names)

        few = fewest([name for name in order if name in kept], suffice, lambda: len(self._mixes) < MAX_MIXES)
        return self.changes.installable(few, self.used)

    def _brings(self, names: list[str]) -> bool:
        return self._mix(self.changes.installable(names, self.used)).status == "bad"

    def _mix(self, names: frozenset[str]) -> placing.Placed:
        if names not in self._mixes:
            # It has the good side's variables and parameters, so that only packages differ.
            words = [word for word in sides.split(self.bad.spec) if not sides.parse(shlex.quote(word)).variables]
            label = f"{self.good.label} with {listed(sorted(names))} of {self.bad.label}"
            side = Side(shlex.join(words or ["host"]), label, self.good.params)
            step = self._step(self.good, side.model_copy(update={"only": tuple(sorted(names))}))
            self._mixes[names] = self.yardstick.place(step)
            self.narrowing.mixes.append(Mix(packages=sorted(names), **self._mixes[names].fields()))
        return self._mixes[names]

    def _why_no_mix(self, every: list[str]) -> str:
        whole = self._mixes.get(frozenset(every))
        if whole and whole.status == "skipped":
            return f"No mix of the two could be shown to have it. With every change made: {whole.reason}"
        return (
            f"With all the packages of {self.bad.label}, {self.good.label} does not have most of it. "
            "Look at what else differs: variables, parameters, or the interpreter and its libraries."
        )

    def _name(self, culprits: list[str]) -> None:
        """What another change forces may be no more than its companion."""
        forces = {name: self.changes.installable([name], self.used) for name in culprits}
        needed = [a for a in culprits if any(a in forces[b] and b not in forces[a] for b in culprits)]
        self.found.packages = [name for name in culprits if name not in needed] + needed
        self.found.package = self.found.packages[0]
        self.narrowing.forced = [name for name in self.found.packages[1:] if name in forces[self.found.package]]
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

    def _search_releases(self) -> None:
        change = self._change(self.found.package)
        if not (change.was and change.now) or change.was == change.now:
            return
        others = [name for name in self.found.packages[1:] if name not in self.narrowing.forced]
        held = {name: version for name in others if (version := self._change(name).now)}
        good, bad = (
            Side(self._with(self.good, held | {change.name: version}), params=self.good.params)
            for version in (change.was, change.now)
        )
        step = self._step(good, bad)
        try:
            between = history.between(step)
        except KitError as error:
            self.found.note = f"Its releases could not be searched. {error}"
            return
        self.found.fixed = between.backwards
        Search(step, between, self.compare, self.prepared, self.found).run(self._known_ends())
        if self.found.first_bad is None:
            self.found.note = f"Its two releases were installed from the index. {self.found.note}"

    def _known_ends(self) -> Comparison | None:
        """The last mix is the release search's bad end, if it took one package and both its builds are the index's."""
        records = [side.record for side in self._sides()]
        name, mix = self.found.package, self._mixes[frozenset(self.found.packages)].comparison
        are_alike = all(r.kind == "built" and name not in (*r.sources, *r.borrowed) for r in records)
        return mix if are_alike and self.found.packages == [name] and mix and mix.verdict == "regressed" else None

    def _find_pin(self) -> None:
        """Recommend only what was installed on the bad side and measured: the one package first, and then all."""
        if self.bad != self.step.candidate:
            return
        back = {name: self._change(name).was for name in self.found.packages if name not in self._in_step}
        back[self.found.package] = self.found.last_good or back[self.found.package]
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
        found = self.compare(fixes.audited(step), settled=lambda series: fixes.is_told(series, self.ends))
        if found.failure:
            return None
        before, after = self._sides()[1].record, self.prepared(amended(step, found.amendment))["candidate"].record
        moved = {n: v for n, v in after.packages.items() if n not in pins and before.packages.get(n, v) != v}
        return Pin(
            requirements=words + [f"{name}=={version}" for name, version in moved.items()],
            conflicts=bool(set(after.overridden) - set(before.overridden)),
            status=fixes.status(found, self.ends).status,
            **found.deciding.model_dump(include={"ratio", "low", "high"}),
        )
