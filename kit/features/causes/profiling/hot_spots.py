"""The functions, built-ins, operators, kernels and native code whose own cost has grown most."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kit.features.causes.profiling.matching import Matching
from kit.features.causes.profiling.profiles import Profile
from kit.features.causes.profiling.sources import Function
from kit.model.findings import HotSpot, Kind

MAX_PER_KIND = 4
MIN_SHARE = 0.03
FAR_MORE_CALLS = 3

# A count, where known, and a cost.
Cost = tuple[int | None, float]


def _own_costs(side: Profile) -> dict[Function, Cost]:
    costs: dict[Function, float] = defaultdict(float)
    for path, weight in side.paths:
        costs[path[-1][0]] += weight
    return {function: (side.calls.get(function) or None, costs[function]) for function in side.functions}


def hot_spots(old: Profile, new: Profile, matching: Matching) -> Iterator[HotSpot]:
    least = MIN_SHARE * max(new.total - old.total, 0)
    before, anywhere = _own_costs(old), old.builtins_by_name
    rows: dict[Kind, list[tuple[str, str, Any, Cost]]] = {
        "function": [(f.name, f.file, before.get(matching.before[f] or f), c) for f, c in _own_costs(new).items()],
        # A built-in that has only got another caller is not new.
        "built-in": [
            (name, f.name, old.builtins.get((matching.before.get(f) or f, name), anywhere.get(name)), cost)
            for (f, name), cost in new.builtins.items()
        ],
        "operator": [(name, "", old.operators.get(name), cost) for name, cost in new.operators.items()],
        "kernel": [(name[:200], "", old.kernels.get(name), cost) for name, cost in new.kernels.items()],
        # A sample that was not seen says nothing of whether the code ran.
        "native": [(*key, (None, old.native.get(key, 0)), (None, cost)) for key, cost in new.native.items()],
    }
    for kind, entries in rows.items():
        spots = [_spot(kind, *entry) for entry in entries if entry[3][1] > least]
        spots.sort(key=lambda spot: spot.baseline - spot.candidate)
        yield from (spot for spot in spots[:MAX_PER_KIND] if spot.candidate - spot.baseline > least)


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
