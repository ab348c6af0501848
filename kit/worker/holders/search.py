"""Say what keeps the memory that each call adds, and on which lines it is allocated and put there.

Whatever is new in the second walk of the heap is charged to the last old object on the way to it, and whatever has gone
is taken off. So a cache that is full, and only exchanges its entries, comes out at nothing.
"""

from __future__ import annotations

import contextlib
import gc
import sys
from collections import Counter, defaultdict
from types import CodeType, FrameType
from typing import Any, Callable, NamedTuple

from ..messages import Costs, Holding, Profile
from ..stacks import is_ours
from .heap_walk import HeapWalk
from .lines import Allocations, Changes, Place
from .naming import name_of

# The calls come in stretches of `order.calls`: these for caches to fill, one between the walks, and one for the lines.
WARM_UP_STRETCHES = 3
STRETCHES = WARM_UP_STRETCHES + 2
MAX_HOLDERS, MAX_NAMED, MAX_TRACED_OBJECTS = 3, 500, 200


class _Holder(NamedTuple):
    holding: Holding
    # Reads something that changes whenever it grows.
    figure: Callable[[], Any]


class HolderSearch:
    """Watches one call or step from each `begin` to its `end`."""

    def __init__(self, order: Profile) -> None:
        self.order = order
        self.calls = 0
        self.work: list[Any] = []
        self.holders: list[_Holder] = []
        self.unreached: list[Holding] = []
        self.changes: Changes | None = None
        self.allocations: Allocations | None = None
        self._locals: dict[CodeType, dict[str, Any]] = defaultdict(dict)

    def search_in(self, work: Callable[[], Any]) -> None:
        self.work = [getattr(work, "work", work)]
        while self.calls < STRETCHES * self.order.calls and not (self.changes and self.changes.is_done):
            work()
            self.end(1)

    def begin(self) -> None:
        pass

    def end(self, calls: int) -> None:
        self.calls += calls
        if self.calls == WARM_UP_STRETCHES * self.order.calls:
            self.before = self._walk()
            self.allocations = Allocations()
        elif self.calls == (WARM_UP_STRETCHES + 1) * self.order.calls and self.allocations:
            gc.collect()
            size, place = self.allocations.largest()
            self.unreached = [Holding(size / self.order.calls, allocated_at=place)]
            self.holders = _Comparison(self.before, self._walk(), self.allocations, self.order.calls).holders()
            self.allocations.stop()
            self.changes = Changes([holder.figure for holder in self.holders], self.order.limit)

    def finish(self) -> Costs:
        for tool in filter(None, (self.allocations, self.changes)):
            tool.stop()  # type: ignore[attr-defined]
        places = self.changes.places if self.changes else {}
        held = [holder.holding._replace(grows_at=places.get(number)) for number, holder in enumerate(self.holders)]
        return Costs(holdings=held + self.unreached)

    def _walk(self) -> HeapWalk:
        gc.collect()
        frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            frames += [] if is_ours(frame.f_code.co_filename) or frame.f_locals is frame.f_globals else [frame]
            frame = frame.f_back
        for names in self._locals.values():
            names.clear()
        # A function's variables keep one dict from walk to walk, so that it counts as an old object.
        for frame in frames:
            self._locals[frame.f_code].update(frame.f_locals)
        modules = sorted(list(sys.modules.items()), key=lambda entry: entry[0] != "__main__")
        namespaces = [vars(module) for _, module in modules if isinstance(module, type(sys))]
        own = [work.__globals__ for work in self.work if hasattr(work, "__globals__")]
        return HeapWalk([*own, *reversed(self._locals.values()), *self.work, *namespaces])


class _Comparison:
    def __init__(self, before: HeapWalk, after: HeapWalk, allocations: Allocations, calls: int) -> None:
        self.before, self.after, self.allocations, self.calls = before, after, allocations, calls
        self.own_modules = {"__main__", after.objects[0].get("__name__")}
        # By the number in `after` of each old object: its net growth, the new objects under it, and their nodes.
        self.growth: Counter[int] = Counter()
        self.new: dict[int, list[int]] = defaultdict(list)
        self.nodes: Counter[int] = Counter()
        self._charge_what_is_there()
        self._take_off_what_has_gone()

    def _charge_what_is_there(self) -> None:
        anchors: list[int] = []
        for number, (item, parent) in enumerate(zip(self.after.objects, self.after.parents)):
            old = self.before.numbers.get(id(item))
            anchor = number if old is not None or parent < 0 else anchors[parent]
            anchors.append(anchor)
            if added := self.after.sizes[number] - (0 if old is None else self.before.sizes[old]):
                self.growth[anchor] += added
                self.new[anchor].append(number)
                self.nodes[anchor] += self.after.nodes.get(number, 0) - self.before.nodes.get(old or -1, 0)

    def _take_off_what_has_gone(self) -> None:
        anchors: list[int | None] = []
        for number, (item, parent) in enumerate(zip(self.before.objects, self.before.parents)):
            kept = self.after.numbers.get(id(item))
            anchors.append(anchor := kept if kept is not None or parent < 0 else anchors[parent])
            if kept is None and anchor is not None:
                self.growth[anchor] -= self.before.sizes[number]
                self.nodes[anchor] -= self.before.nodes.get(number, 0)

    def holders(self) -> list[_Holder]:
        """Holders with one name, such as the lists of a dict, are one. Those that shrank count against the others."""
        by_name: dict[str, _Holder] = {}
        largest = sorted(self.growth, key=lambda anchor: -abs(self.growth[anchor]))[:MAX_NAMED]
        for anchor in largest:
            holder = self._holder(anchor)
            first, figure = by_name.setdefault(holder.holding.name, holder._replace(holding=_emptied(holder.holding)))
            total = first.bytes_per_call + holder.holding.bytes_per_call
            by_name[first.name] = _Holder(first._replace(bytes_per_call=total), figure)
        growing = [holder for holder in by_name.values() if holder.holding.bytes_per_call > 0 and holder.holding.name]
        return sorted(growing, key=lambda holder: -holder.holding.bytes_per_call)[:MAX_HOLDERS]

    def _holder(self, anchor: int) -> _Holder:
        walk, way = self.after, self.after.ancestry(anchor)
        heaviest = sorted(self.new[anchor], key=lambda number: -walk.sizes[number])[:MAX_TRACED_OBJECTS]
        kept = [number for number in heaviest if number != anchor or walk.nodes.get(number)]
        holding = Holding(
            bytes_per_call=self.growth[anchor] / self.calls,
            kept=type(walk.objects[kept[0]]).__name__ if kept else "",
            graph_nodes=self.nodes[anchor] / self.calls,
            allocated_at=next(filter(None, map(self._origin, kept)), None),
        )
        if cache := next((item for item in way[-2:] if type(item).__name__ == "_lru_cache_wrapper"), None):
            name, info = name_of(way[: len(way) - (way[-1] is not cache)], self.own_modules), cache.cache_info()
            holding = holding._replace(kind="cache of", name=name, capacity=info.maxsize)
            return _Holder(holding, lambda: cache.cache_info().misses)
        holder, figure = way[-1], _size_reader(way[-1])
        if kept and kept[0] != anchor and _is_namespace(way):
            # One of its variables is bound to a new object that holds the earlier ones, as by `total = total + loss`.
            way = walk.ancestry(kept[0])[: len(way) + 1]
            holder, figure = way[-1], _binding_reader(way[-2], way[-1])
        holding = holding._replace(kind=type(holder).__name__, name=name_of(way, self.own_modules))
        if type(holder).__name__ == "deque":
            holding = holding._replace(capacity=holder.maxlen)
        return _Holder(holding, figure)

    def _origin(self, number: int) -> Place | None:
        storages = sorted(self.after.addresses.get(number, ()), reverse=True)
        made = (self.allocations.storages.get(address) for _, address in storages)
        return next(filter(None, made), None) or self.allocations.of(self.after.objects[number])


def _emptied(holding: Holding) -> Holding:
    return holding._replace(bytes_per_call=0)


def _is_namespace(way: list[Any]) -> bool:
    """Say whether the last object holds variables or attributes, and is no container of the program's own."""
    holder = way[-1]
    if isinstance(holder, dict):
        return len(way) == 1 or getattr(way[-2], "__dict__", None) is holder
    return not hasattr(type(holder), "__len__")


def _size_reader(holder: Any) -> Callable[[], Any]:
    def read() -> Any:
        with contextlib.suppress(Exception):
            # A tensor grows by its graph, which every change in place extends.
            return holder._version if hasattr(type(holder), "grad_fn") else len(holder)
        return sys.getsizeof(holder)

    return read


def _binding_reader(namespace: Any, value: Any) -> Callable[[], Any]:
    """Return what tells when the variable that has this value gets another."""
    names = namespace if isinstance(namespace, dict) else getattr(namespace, "__dict__", {})
    key = next((key for key, item in names.items() if item is value), None)
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not is_ours(frame.f_code.co_filename) and key is not None and frame.f_locals.get(key) is value:
            running = frame
            return lambda: running.f_locals.get(key) is value
        frame = frame.f_back
    if key is None:
        return lambda: any(child is value for child in gc.get_referents(namespace))
    return lambda: names.get(key) is value
