"""Profile both sides, and say where the added time or memory goes."""

import ast
from collections.abc import Collection

from kit.base import progress
from kit.base.figures import listed
from kit.engine.pairs.runner import PairRunner
from kit.envs import host
from kit.features.causes.profiling import call_tree_diff, compiled, deeper, operators, profiles, suspects
from kit.features.causes.profiling.flames import flames
from kit.features.causes.profiling.hot_spots import hot_spots
from kit.features.causes.profiling.matching import Matching
from kit.features.causes.profiling.ownership import is_public
from kit.features.causes.profiling.profiles import Profile
from kit.features.causes.reverts.candidates import RevertCandidates
from kit.model.comparison import SIDES
from kit.model.findings import Explanation, HotSpot, LineShare, Suspect


class Diagnosis:
    """What the profiles show. It outlives the workers, so that experiments can start from it."""

    def __init__(self, runner: PairRunner) -> None:
        pool = runner.pool
        progress.status(f"Profiling {pool.label('baseline')} and {pool.label('candidate')}")
        self.good, self.bad = (pool.prepared[which] for which in SIDES)
        self.what = "memory" if runner.samples.is_about_memory else "time"
        old, new = profiles.both(runner)
        looks_deeper = self.what == "time" and pool.step.depth == "cause"
        if looks_deeper:
            deeper.into_children(runner, old, new)
        matching = Matching(old, new)
        self.candidates = RevertCandidates(self.good, self.bad, old, new, matching)
        self.ranked = suspects.rank(old, new, matching)
        self.functions = [ranked.function for ranked in self.ranked]
        for entry in self.ranked:
            entry.suspect.package = self.candidates.package_of(entry.function.file)
            shown = (entry.function, self.bad, self.good), (matching.before[entry.function], self.good, self.bad)
            if not all(is_public(f.root / f.file, side, other, pool.step.workload) for f, side, other in shown if f):
                entry.suspect.diff, entry.suspect.numbers = "", []
        in_compiled_code = compiled.slower_call(old, new)
        self.is_convincing = bool(self.ranked) and self.ranked[0].is_good and not in_compiled_code
        # A suspect that is likely to be proven needs no more than its proof.
        if looks_deeper and not self.is_convincing:
            deeper.into_native_code(runner, old, new)
        if looks_deeper and not (self.is_convincing and self.candidates.can_undo(self.functions[0])):
            deeper.into_operators(runner, old, new)
        self.compiled = compiled.sentence(old, new, in_compiled_code, self.bad.search_path)
        shapes, self.operator = operators.compare(old, new)
        # If the same compiled call is slower, it does not matter by which way it was reached.
        parted, self.settings = ([], []) if in_compiled_code else call_tree_diff.differences(old, new, matching)
        self.evidence = Explanation(
            summary="",
            unit="MiB" if runner.samples.is_about_memory else "s",
            hot_spots=list(hot_spots(old, new, matching)),
            lines=_lines(pool.step.workload.source, old, new),
            differences=list(filter(None, [*parted, shapes])),
            flames=flames(old, new, matching),
            notes=list(dict.fromkeys(old.notes + new.notes)),
        )

    def suspects(self, refuted: Collection[tuple[str, str]] = ()) -> list[Suspect]:
        """Return the suspects, best first. A refuted one is given as its file and name."""
        return [ranked.suspect for ranked in self.ranked if ranked.function.key not in refuted]

    def added_by_module(self) -> dict[str, float]:
        """Return the cost that was added in each imported module. One that only calls it gets a small part."""
        old, new = self.candidates.old, self.candidates.new
        added = dict.fromkeys(old.modules | new.modules, 0.0)
        for sign, profile in ((-1, old), (1, new)):
            for path, cost in profile.paths:
                modules = [function.file.partition("/")[0].removesuffix(".py") for function, _ in path]
                for distance, module in enumerate(dict.fromkeys(reversed(modules))):
                    if module in added:
                        added[module] += sign * cost / 2**distance
        return added

    def explanation(self, refuted: Collection[tuple[str, str]] = ()) -> Explanation:
        left = [ranked for ranked in self.ranked if ranked.function.key not in refuted]
        inner = self._inner()
        if left and left[0].is_good and self.is_convincing:
            first = left[0].suspect
            name = f"{first.name}()" + (f" in {first.package}" if first.package else "")
            how = "is new" if first.change == "new" else "changed"
            summary = f"The first suspect is {name}: it {how}, and {first.share:.0%} of the added {self.what} passes "
            summary += f"through it. {_other_causes(left, self.what)}{inner}"
        else:
            summary = self._without_a_suspect(any_changed=bool(self.ranked), inner=inner)
        return self.evidence.model_copy(update={"summary": summary.strip(), "inner": inner})

    def _top(self) -> HotSpot | None:
        return next((spot for spot in self.evidence.hot_spots if spot.kind == "function"), None)

    def _inner(self) -> str:
        """Name the operator or the built-in that has much of it."""
        spots, top = self.evidence.hot_spots, self._top()
        inner = [spot for kind in ("operator", "built-in") for spot in spots if spot.kind == kind and spot.mark]
        if not (inner and top and inner[0].candidate - inner[0].baseline > (top.candidate - top.baseline) / 3):
            return ""
        how = "was not called before" if inner[0].mark == "new" else "is called far more often"
        return f"Much of the added {self.what} is in {inner[0].name}, which {how}."

    def _without_a_suspect(self, any_changed: bool, inner: str) -> str:
        reason = "." if any_changed else f": no Python on the path of the added {self.what} changed."
        opening, top = f"There is no good suspect{reason}", self._top()
        if self.compiled:
            return f"{self.compiled} {self._what_differs(top)}"
        if top is None:
            return f"{opening} The profile does not show where the {self.what} goes."
        where = f"Most is added in {top.name} ({top.where})."
        return " ".join(filter(None, [opening, where, inner, self._what_differs(top)]))

    def _what_differs(self, top: HotSpot | None) -> str:
        old, new = self.good.record, self.bad.record
        was, now = old.packages, new.packages
        rebuilt = {name for name in now if old.sources.get(name) != new.sources.get(name)}
        differing = [name for name in now | was if was.get(name) != now.get(name) or name in rebuilt]
        owner = host.owner(top.where.partition("/")[0], self.bad.search_path) if top else ""
        differing.sort(key=lambda name: (name != owner, name not in new.named))
        changes = [f"{name} ({was.get(name, 'absent')} to {now.get(name, 'absent')})" for name in differing[:5]]
        changes += [f"Python ({old.python} to {new.python})"] if old.python != new.python else []
        if self.good.project and self.bad.project:
            changes += self.bad.project.changed_files(self.good.project)[:8]
        if not changes:
            return "The sides have the same packages, so look at their variables and parameters."
        return f"The sides differ in {', '.join(changes)}{' and more' if differing[5:] else ''}."


def _other_causes(ranked: list[suspects.Ranked], what: str) -> str:
    """Shares overlap where one suspect calls another, so only those that fit beside the first are further causes."""
    named, total = [], ranked[0].suspect.share
    for entry in ranked[1:]:
        if entry.is_good and total + entry.suspect.share < 1 + suspects.MIN_SHARE:
            named.append(f"{entry.suspect.share:.0%} through {entry.suspect.name}()")
            total += entry.suspect.share
    return f"More of the added {what} passes through other changes: {listed(named)}. " if named else ""


def _lines(source: str, old: Profile, new: Profile) -> list[LineShare]:
    """Total the lines of each statement."""
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    shares: dict[int, LineShare] = {}
    for line in sorted({*old.lines, *new.lines}):
        for node in [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)][-1:]:
            code = ast.unparse(node).partition("\n")[0][:200]
            share = shares.setdefault(node.lineno, LineShare(line=node.lineno, code=code, baseline=0, candidate=0))
            share.baseline += old.lines.get(line, 0)
            share.candidate += new.lines.get(line, 0)
    return [share for share in shares.values() if max(share.baseline, share.candidate) >= 0.01]
