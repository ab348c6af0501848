"""Say how two records of work differ: cancel what both have, wherever it lies, and rank the rest by its kind.

The kinds rank in this order: recompilations, graph breaks, decompositions, copies to the host, waits, wider dtypes,
larger shapes, copies to the device, scatters and sorts, and other operators.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar, get_args

from kit.base.figures import MIB
from kit.features.work.probe.messages import Operation, Place
from kit.features.work.records import Counts, Record
from kit.model.findings import HeldMemory, Work, WorkChange, WorkKind, WorkPlace

MAX_CHANGES, MAX_HOLDERS, MAX_CALLERS = 30, 5, 3
# Ordinary work that adds less than this share of the baseline's operators and bytes is minor, and so is such memory.
MINOR_SHARE = 0.01
KINDS: tuple[WorkKind, ...] = get_args(WorkKind)
# These kinds stall a GPU whatever their size.
_STALLS = ("recompilation", "graph break", "decomposition", "to host", "wait")
# Tensors that have grown are passed on, so all that follows grows too.
_SPREADING = ("wider dtype", "larger shape")
_DECOMPOSITION = re.compile(
    r"(^|_)(svd|eig(vals)?h?|cholesky|(orm)?qr|geqrf|lu|ldl|solve|p?inv(erse)?|lstsq|(slog)?det|matrix_exp)(_|$)"
)
_SCATTER = re.compile(r"scatter|index_(put|add|copy|reduce)|^put|sort|topk|unique|median|kthvalue|histc|bincount")

Item = TypeVar("Item", bound=Hashable)


class _Added(NamedTuple):
    place: Place
    operation: Operation
    times: int
    # The same operator on other tensors, if that is what it replaces.
    replaces: Operation | None = None


def compare(old: Record, new: Record, old_again: Record | None = None) -> Work:
    """Compare the last calls or, if nothing is new in those, the first. `old_again` shows what varies by chance."""
    repeats = zip(old.calls, old_again.calls, strict=True) if old_again else ()
    varying = {entry[1].name for one, other in repeats for entry in (one - other) + (other - one)}
    edited = {name for name, code in new.code.items() if old.code.get(name) != code}
    work = _of_call(old.calls[-1], new.calls[-1], varying, edited)
    if len(old.calls) > 1 and not work.lead:
        first = _of_call(old.calls[0], new.calls[0], varying, edited)
        if first.lead or (work.is_same and not first.is_same):
            work = first.model_copy(update={"is_first_call": True})
    work.is_steady = not varying and (old_again is None or old_again.peak == old.peak)
    holders = _holders(old, new)
    work.memory = [HeldMemory(**_fields(place), added=size / MIB) for place, size in holders]
    on_path = [name for place, _ in holders[:1] for name in (place.function, *place.callers) if name in edited]
    work.sources = list(dict.fromkeys(on_path + work.sources))[:MAX_CHANGES]
    work.stand_ins = list(dict.fromkeys(old.stand_ins + new.stand_ins))
    return work


def _of_call(old: Counts, new: Counts, varying: set[str], edited: set[str]) -> Work:
    before, after = _totals(old), _totals(new)
    totals = {name: (before[name], after[name]) for name in before}
    added, removed = (Counter({e: n for e, n in counts.items() if e[1].name not in varying}) for counts in (new, old))
    for home in _HOMES:
        _matches(added, removed, home, lambda operation: operation)
    changed = [_Added(*match) for home in _HOMES[:-1] for match in _matches(added, removed, home, _role)]
    grown = [one for one in changed if one.replaces and one.operation.moved > one.replaces.moved]
    order = {entry: number for number, entry in enumerate(new)}
    every = sorted([*grown, *(_Added(*entry, n) for entry, n in (+added).items())], key=lambda one: order[one[:2]])
    dropped = (+removed).total() + sum(one.times for one in changed) - sum(one.times for one in grown)
    changes = _ranked(list(_changes(every, +removed, totals)))
    places = [one.place for one in sorted([*every, *changed], key=lambda one: order[one[:2]])]
    sources = _sources([*places, *(place for place, _ in +removed)], edited)
    return Work(totals=totals, changes=changes[:MAX_CHANGES], dropped=dropped, sources=sources)


def _sources(differing: list[Place], edited: set[str]) -> list[str]:
    """Return the functions whose code has changed and that are nearest to work that differs, the earliest first.

    Code that is the same can do other work only because such a function has given it other tensors or calls.
    """
    nearest = (next((name for name in (one.function, *one.callers) if name in edited), "") for one in differing)
    return list(filter(None, dict.fromkeys(nearest)))[:MAX_CHANGES]


def _totals(counts: Counts) -> dict[str, int]:
    def of(*effects: str) -> int:
        return sum(times for (_, operation), times in counts.items() if operation.effect in effects)

    return {
        "operators": counts.total() - of("graph break", "recompilation"),
        "FLOPs": sum(operation.flops * times for (_, operation), times in counts.items()),
        "bytes": sum(operation.moved * times for (_, operation), times in counts.items()),
        "waits": of("wait"),
        "copies": of("to host", "to device"),
        "graph breaks": of("graph break"),
        "recompilations": of("recompilation"),
    }


# Work is sought in its own function under the same callers, then in that function, then in one of its name in
# another class, and then anywhere.
_HOMES: tuple[Callable[[Place], Hashable], ...] = (
    lambda place: (place.function, place.callers, place.is_backward),
    lambda place: (place.function, place.is_backward),
    lambda place: (place.file, place.function.rpartition(".")[2], place.is_backward),
    lambda place: None,
)


def _role(operation: Operation) -> Hashable:
    return operation.name, operation.effect, operation.on_gpu, operation.reason


def _matches(
    added: Counter[tuple[Place, Item]],
    removed: Counter[tuple[Place, Item]],
    home: Callable[[Place], Hashable],
    likeness: Callable[[Item], Hashable],
) -> list[tuple[Place, Item, int, Item]]:
    """Take what is alike and has the same home out of both, in the order in which it ran.

    Return each match as the added place and item, how many were matched, and the removed item.
    """
    waiting = defaultdict(list)
    for place, item in reversed(+removed):
        waiting[home(place), likeness(item)].append((place, item))
    matches = []
    for entry in +added:
        others = waiting[home(entry[0]), likeness(entry[1])]
        while others and added[entry]:
            times = min(added[entry], removed[others[-1]])
            added[entry] -= times
            removed[others[-1]] -= times
            matches.append((*entry, times, others[-1][1]))
            if not removed[others[-1]]:
                others.pop()
    return matches


def _kind(added: _Added) -> tuple[WorkKind, str, str]:
    """Return the kind of the work, and what it was and is."""
    now, was = added.operation, added.replaces
    if was:
        pairs = list(zip((*was.outputs, *was.inputs), (*now.outputs, *now.inputs), strict=False))
        for (_, old_shape), (_, new_shape) in pairs:
            if math.prod(new_shape) > math.prod(old_shape):
                return "larger shape", str(list(old_shape)), str(list(new_shape))
        for (old_dtype, _), (new_dtype, _) in pairs:
            if _bits(new_dtype) > _bits(old_dtype):
                return "wider dtype", old_dtype, new_dtype
    if now.effect in KINDS:
        return now.effect, "", now.reason
    if _DECOMPOSITION.search(now.name):
        return "decomposition", "", ""
    if now.name == "_to_copy" and now.inputs and _is_wider_float(now.outputs[0][0], now.inputs[0][0]):
        return "wider dtype", now.inputs[0][0], now.outputs[0][0]
    shape = str(list(now.outputs[0][1])) if now.outputs else ""
    return "scatter" if _SCATTER.search(now.name) else "operators", "", shape


def _bits(dtype: str) -> int:
    return int(digits[0]) if (digits := re.search(r"\d+", dtype)) else 8


def _is_wider_float(dtype: str, other: str) -> bool:
    return "float" in dtype and "float" in other and _bits(dtype) > _bits(other)


def _changes(every: list[_Added], removed: Counts, totals: dict[str, tuple[int, int]]) -> Iterator[WorkChange]:
    """Yield a change for each function and kind, in the order in which they first ran."""
    groups: dict[tuple[str, str, WorkKind], list[_Added]] = defaultdict(list)
    for added in every:
        groups[added.place.file, added.place.function, _kind(added)[0]].append(added)
    gone: dict[str, Counts] = defaultdict(Counter)
    for (place, operation), times in removed.items():
        gone[place.function][place, operation] = times
    for (_, function, kind), group in groups.items():
        # The backward pass only follows from the forward one.
        shown = [added for added in group if not added.place.is_backward] or group
        largest = max(shown, key=lambda added: _added_bytes(added._replace(times=1)))
        moved, operators = sum(map(_added_bytes, group)), sum(added.times for added in group if not added.replaces)
        if kind in ("operators", "scatter"):
            moved -= sum(operation.moved * times for (_, operation), times in gone[function].items())
            operators -= gone[function].total()
        is_small = moved < MINOR_SHARE * totals["bytes"][0] and operators < MINOR_SHARE * totals["operators"][0]
        lost = [_Added(*entry, times) for entry, times in gone[function].items()]
        _, was, now = _kind(largest)
        yield WorkChange(
            **_fields(largest.place),
            kind=kind,
            added=_by_name(shown),
            removed=_by_name([one for one in lost if one.place.is_backward == largest.place.is_backward]),
            was=was,
            now=now,
            moved=moved,
            is_minor=is_small and kind not in _STALLS,
        )


def _added_bytes(added: _Added) -> int:
    return added.times * (added.operation.moved - (added.replaces.moved if added.replaces else 0))


def _by_name(entries: list[_Added]) -> dict[str, int]:
    """Count the operators, and put those first that move most."""
    counts: Counter[str] = Counter()
    for added in sorted(entries, key=_added_bytes, reverse=True):
        counts[added.operation.name] += added.times
    return dict(counts)


def _ranked(changes: list[WorkChange]) -> list[WorkChange]:
    """A wider dtype or a larger shape is put down to the first function in which it matters."""
    for kind in _SPREADING:
        if alike := [change for change in changes if change.kind == kind and not change.is_minor]:
            alike[0].followers = len(alike) - 1
            changes = [change for change in changes if change.kind != kind or change is alike[0]]

    def rank(change: WorkChange) -> tuple[bool, int, int]:
        size = sum(change.added.values()) if change.kind in _STALLS else change.moved
        return change.is_minor, KINDS.index(change.kind), -size

    return sorted(changes, key=rank)


def _holders(old: Record, new: Record) -> list[tuple[Place, int]]:
    """Return the functions that hold more at the peak. A tensor of a size that the baseline has too has only moved."""
    added, removed = new.at_peak.copy(), old.at_peak.copy()
    for home in _HOMES:
        _matches(added, removed, home, lambda size: size)
    more, less = _by_function(added), _by_function(removed)
    holders = []
    for function, size in (more - less).most_common(MAX_HOLDERS):
        if new.peak > old.peak and size >= MINOR_SHARE * (new.peak - old.peak):
            place, _ = max((key for key in added if key[0].function == function), key=lambda key: key[1] * added[key])
            holders.append((place, size))
    return holders


def _by_function(storages: Counter[tuple[Place, int]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for (place, size), count in storages.items():
        totals[place.function] += size * count
    return totals


def _fields(place: Place) -> dict[str, Any]:
    return {name: getattr(place, name) for name in WorkPlace.model_fields} | {"callers": place.callers[:MAX_CALLERS]}
