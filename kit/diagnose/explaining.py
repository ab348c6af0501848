"""Profile both sides, and say where the added time or memory goes."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from kit.base import progress
from kit.bench.pairing import Pairing
from kit.diagnose import profiles, suspects
from kit.diagnose.matching import Matching
from kit.diagnose.profiles import Profile
from kit.diagnose.sources import Function
from kit.envs import host
from kit.model.comparison import SIDES
from kit.model.findings import Explanation, HotSpot, LineShare, Suspect

MOST_PER_KIND = 4
LEAST_SHARE = 0.03
FAR_MORE_CALLS = 3

Kind = Literal["function", "built-in", "operator", "kernel"]
# A count, where known, and a cost.
Cost = tuple[int | None, float]


def explain(pairing: Pairing) -> tuple[list[Suspect], Explanation]:
    bench = pairing.bench
    progress.status(f"Profiling {bench.label('baseline')} and {bench.label('candidate')}")
    try:
        old, new = profiles.both(pairing)
        matching = Matching(old, new)
        found, convincing = suspects.rank(old, new, matching)
        spots = list(_hot_spots(old, new, matching))
        return found, Explanation(
            summary=_summary(pairing, spots, found, convincing),
            unit="MiB" if bench.settings.judges_memory else "s",
            hot_spots=spots,
            lines=_lines(bench.step.workload.source, old, new),
            notes=list(dict.fromkeys(old.notes + new.notes)),
        )
    except Exception as error:
        # The verdict stands without an explanation, whatever went wrong with it.
        return [], Explanation(summary=f"The cause could not be profiled. {str(error) or repr(error)}.")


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


def _own_costs(side: Profile) -> dict[Function, Cost]:
    costs: dict[Function, float] = defaultdict(float)
    for path, weight in side.paths:
        costs[path[-1][0]] += weight
    return {function: (side.calls.get(function) or None, costs[function]) for function in side.functions}


def _hot_spots(old: Profile, new: Profile, matching: Matching) -> Iterator[HotSpot]:
    least = LEAST_SHARE * max(new.total - old.total, 0)
    before = _own_costs(old)
    rows: dict[Kind, list[tuple[str, str, Any, Cost]]] = {
        "function": [(f.name, f.file, before.get(matching.before[f] or f), c) for f, c in _own_costs(new).items()],
        "built-in": [
            (name, f.name, old.builtins.get((matching.before.get(f) or f, name)), cost)
            for (f, name), cost in new.builtins.items()
        ],
        "operator": [(name, "", old.operators.get(name), cost) for name, cost in new.operators.items()],
        "kernel": [(name[:200], "", old.kernels.get(name), cost) for name, cost in new.kernels.items()],
    }
    for kind, entries in rows.items():
        spots = [_spot(kind, *entry) for entry in entries if entry[3][1] > least]
        spots.sort(key=lambda spot: spot.baseline - spot.candidate)
        yield from (spot for spot in spots[:MOST_PER_KIND] if spot.candidate - spot.baseline > least)


def _spot(kind: Kind, name: str, where: str, old: Cost | None, new: Cost) -> HotSpot:
    calls_before, cost_before = old or (0, 0.0)
    spot = HotSpot(
        kind=kind,
        name=name,
        where=where,
        baseline=max(0, cost_before),
        candidate=new[1],
        baseline_calls=calls_before,
        candidate_calls=new[0],
    )
    if old is None:
        spot.mark = "new"
    elif calls_before and (new[0] or 0) >= FAR_MORE_CALLS * calls_before:
        spot.mark = "called more"
    return spot


def _summary(pairing: Pairing, spots: list[HotSpot], found: list[Suspect], convincing: bool) -> str:
    what = "memory" if pairing.bench.settings.judges_memory else "time"
    inner = [spot for kind in ("operator", "built-in") for spot in spots if spot.kind == kind and spot.mark]
    top = next((spot for spot in spots if spot.kind == "function"), None)
    detail = ""
    if inner and top and inner[0].candidate - inner[0].baseline > (top.candidate - top.baseline) / 3:
        how = "is new" if inner[0].mark == "new" else "is called far more often"
        detail = f" Much of that is {inner[0].name}, which {how}."
    if convincing:
        how = "is new" if found[0].change == "new" else "changed"
        return f"{found[0].name}() {how}, and {found[0].share:.0%} of the added {what} passes through it.{detail}"
    opening = "There is no good suspect" + ("." if found else f": no Python on the path of the added {what} changed.")
    if top is None:
        return f"{opening} The profile does not show where the {what} goes."
    return f"{opening} Most is added in {top.name} ({top.where}).{detail} {_elsewhere(pairing, top, spots)}"


def _elsewhere(pairing: Pairing, top: HotSpot, spots: list[HotSpot]) -> str:
    old, new = (pairing.bench.prepared[which] for which in SIDES)
    was, now = old.record.packages, new.record.packages
    rebuilt = {name for name in now if old.record.sources.get(name) != new.record.sources.get(name)}
    differing = [name for name in now if was.get(name) != now[name] or name in rebuilt]
    installed = host.distributions(new.search_path)
    used = {top.where.partition("/")[0].removesuffix(".py")}
    used |= {"torch"} if any(spot.kind in ("operator", "kernel") for spot in spots) else set()
    owners = [name for name in differing if used & host.top_modules(installed[name])]
    names = owners or [name for name in differing if name in new.record.named] or differing
    changes = ", ".join(f"{name} ({was.get(name, 'absent')} to {now[name]})" for name in names[:5])
    if old.record.python != new.record.python:
        changes = ", ".join(filter(None, [changes, f"Python ({old.record.python} to {new.record.python})"]))
    if not changes:
        return "The sides have the same packages, so look at their variables and parameters."
    return f"The cause is likely in compiled code, or in a choice made before the call, in {changes}."
