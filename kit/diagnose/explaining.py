"""Profile both sides, and say where the added time or memory goes."""

import ast

from kit.base import progress
from kit.base.figures import listed
from kit.bench.pairing import Pairing
from kit.diagnose import compiled, deeper, operators, parting, profiles, suspects
from kit.diagnose.flames import flames
from kit.diagnose.hot_spots import hot_spots
from kit.diagnose.leads import Leads
from kit.diagnose.matching import Matching
from kit.diagnose.ownership import is_public
from kit.diagnose.profiles import Profile
from kit.envs import host
from kit.model.comparison import SIDES
from kit.model.findings import Explanation, HotSpot, LineShare, Suspect


class Diagnosis:
    """What the profiles show. It outlives the workers, so that experiments can start from it."""

    def __init__(self, pairing: Pairing) -> None:
        bench = pairing.bench
        progress.status(f"Profiling {bench.label('baseline')} and {bench.label('candidate')}")
        self.good, self.bad = (bench.prepared[which] for which in SIDES)
        self.what = "memory" if pairing.series.is_about_memory else "time"
        old, new = profiles.both(pairing)
        looks_deeper = self.what == "time" and bench.step.depth == "cause"
        if looks_deeper:
            deeper.into_children(pairing, old, new)
        matching = Matching(old, new)
        self.leads = Leads(self.good, self.bad, old, new, matching)
        self.ranked = suspects.rank(old, new, matching)
        self.functions = [each.function for each in self.ranked]
        for each in self.ranked:
            each.suspect.package = self.leads.package_of(each.function.file)
            shown = (each.function, self.bad, self.good), (matching.before[each.function], self.good, self.bad)
            if not all(is_public(f, side, other, bench.step.workload) for f, side, other in shown if f):
                each.suspect.diff, each.suspect.numbers = "", []
        in_compiled_code = compiled.slower_call(old, new)
        self.is_convincing = bool(self.ranked) and self.ranked[0].is_good and not in_compiled_code
        # A suspect that is likely to be proven needs no more than its proof.
        if looks_deeper and not self.is_convincing:
            deeper.into_native_code(pairing, old, new)
        if looks_deeper and not (self.is_convincing and self.leads.can_undo(self.functions[0])):
            deeper.into_operators(pairing, old, new)
        self.compiled = compiled.sentence(old, new, in_compiled_code, self.bad.search_path)
        shapes, self.operator = operators.compare(old, new)
        # If the same compiled call is slower, it does not matter by which way it was reached.
        parted = [] if in_compiled_code else parting.differences(old, new, matching)
        self.explanation = Explanation(
            summary="",
            unit="MiB" if pairing.series.is_about_memory else "s",
            hot_spots=list(hot_spots(old, new, matching)),
            lines=_lines(bench.step.workload.source, old, new),
            differences=list(filter(None, [*parted, shapes])),
            flames=flames(old, new, matching),
            notes=list(dict.fromkeys(old.notes + new.notes)),
        )

    def findings(self, without: list[tuple[str, str]] | None = None) -> tuple[list[Suspect], Explanation]:
        """`without` are the suspects that have been refuted, each as its file and name."""
        left = [each for each in self.ranked if each.function.key not in (without or [])]
        inner = self._inner()
        if left and left[0].is_good and self.is_convincing:
            first = left[0].suspect
            name = f"{first.name}()" + (f" in {first.package}" if first.package else "")
            how = "is new" if first.change == "new" else "changed"
            summary = f"The first suspect is {name}: it {how}, and {first.share:.0%} of the added {self.what} passes "
            summary += f"through it. {_other_causes(left, self.what)}{inner}"
        else:
            summary = self._without_a_suspect(any_changed=bool(self.ranked), inner=inner)
        explanation = self.explanation.model_copy(update={"summary": summary.strip(), "inner": inner})
        return [each.suspect for each in left], explanation

    def _top(self) -> HotSpot | None:
        return next((spot for spot in self.explanation.hot_spots if spot.kind == "function"), None)

    def _inner(self) -> str:
        """Name the operator or the built-in that has much of it."""
        spots, top = self.explanation.hot_spots, self._top()
        inner = [spot for kind in ("operator", "built-in") for spot in spots if spot.kind == kind and spot.mark]
        if not (inner and top and inner[0].candidate - inner[0].baseline > (top.candidate - top.baseline) / 3):
            return ""
        how = "the good side never calls" if inner[0].mark == "new" else "is called far more often"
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
        if not changes:
            return "The sides have the same packages, so look at their variables and parameters."
        return f"The sides differ in {', '.join(changes)}{' and more' if differing[5:] else ''}."


def _other_causes(ranked: list[suspects.Ranked], what: str) -> str:
    """Shares overlap where one suspect calls another, so only those that fit beside the first are further causes."""
    named, total = [], ranked[0].suspect.share
    for each in ranked[1:]:
        if each.is_good and total + each.suspect.share < 1 + suspects.MIN_SHARE:
            named.append(f"{each.suspect.share:.0%} through {each.suspect.name}()")
            total += each.suspect.share
    return f"More of the added {what} passes through other changes: {listed(named)}. " if named else ""


def explain(pairing: Pairing) -> tuple[list[Suspect], Explanation, Diagnosis | None]:
    try:
        diagnosis = Diagnosis(pairing)
        return *diagnosis.findings(), diagnosis
    except Exception as error:
        # The verdict stands without an explanation, whatever went wrong with it.
        return [], Explanation(summary=f"The cause could not be profiled. {str(error) or repr(error)}."), None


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
