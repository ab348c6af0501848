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
MAX_HOLDERS, MAX_NAMED = 3, 500


class _Holder(NamedTuple):
    holding: Holding
    # Reads something that changes whenever it grows.
    figure: Callable[[], Any]
    # The old objects under which the new ones appear.
    anchors: list[Any]


class HolderSearch:
    """Watches one call or step from each `begin` to its `end`."""

    def __init__(self, order: Profile) -> None:
        self.order = order
        self.calls = 0
        self.work: list[Any] = []
        self.holdings: list[Holding] = []
        self.is_done = False
        self._locals: dict[CodeType, dict[str, Any]] = defaultdict(dict)
        self._tracing: tuple[Allocations, Changes] | None = None

    def search_in(self, work: Callable[[], Any]) -> None:
        self.work = [getattr(work, "work", work)]
        while not self.is_done:
            work()
            self.end(1)

    def begin(self) -> None:
        pass

    def end(self, calls: int) -> None:
        self.calls += calls
        stretches = self.calls / self.order.calls
        if stretches == WARM_UP_STRETCHES:
            self.walk = self._walk()
        elif stretches == WARM_UP_STRETCHES + 1:
            before, self.walk = self.walk, self._walk()
            self.holders = _Comparison(before, self.walk, self.order.calls).holders()
            self.holdings = [holder.holding for holder in self.holders]
            # Tracing makes every allocation slow, so it begins only after the walks.
            self._tracing = Allocations(), Changes([holder.figure for holder in self.holders], self.order.limit)
        elif self._tracing and (stretches >= STRETCHES or self._tracing[1].is_overdue):
            self._add_lines(*self._tracing)

    def finish(self) -> Costs:
        if self._tracing:
            self._add_lines(*self._tracing)
        return Costs(holdings=self.holdings)

    def _add_lines(self, allocations: Allocations, changes: Changes) -> None:
        changes.stop()
        size, place = allocations.largest()
        self.holdings = [
            holder.holding._replace(grows_at=changes.places.get(number), allocated_at=self._origin(holder, allocations))
            for number, holder in enumerate(self.holders)
        ]
        traced_calls = max(1, self.calls - (WARM_UP_STRETCHES + 1) * self.order.calls)
        self.holdings.append(Holding(size / traced_calls, allocated_at=place))
        allocations.stop()
        self._tracing, self.is_done = None, True

    def _origin(self, holder: _Holder, allocations: Allocations) -> Place | None:
        """Return where the largest of what the holder has gained since the second walk was allocated."""
        self._roots()
        for anchor in holder.anchors:
            gained = HeapWalk([anchor], earlier=self.walk)
            for number in sorted(range(len(gained.objects)), key=lambda number: -gained.sizes[number]):
                storages = sorted(gained.addresses.get(number, ()), reverse=True)
                places = [allocations.storages.get(address) for _, address in storages]
                if place := next(filter(None, places), None) or (number and allocations.of(gained.objects[number])):
                    return place
        return None

    def _walk(self) -> HeapWalk:
        gc.collect()
        return HeapWalk(self._roots())

    def _roots(self) -> list[Any]:
        """Return the namespaces, with the workload's own first, and bring those of running functions up to date."""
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
        return [*own, *namespaces[:1], *reversed(self._locals.values()), *self.work, *namespaces]


class _Comparison:
    def __init__(self, before: HeapWalk, after: HeapWalk, calls: int) -> None:
        self.before, self.after, self.calls = before, after, calls
        self.own_modules = {"__main__", after.objects[0].get("__name__")}
        # By the number in `after` of each old object: its net growth, the new objects under it, and their nodes.
        self.growth: Counter[int] = Counter()
        self.new: dict[int, list[int]] = defaultdict(list)
        self.nodes: Counter[int] = Counter()
        self._charge_what_is_there()
        self._take_off_what_has_gone()

    def _charge_what_is_there(self) -> None:
        before, after = self.before, self.after
        anchors: dict[int, int] = {}
        for number, (old, size) in enumerate(zip(map(before.numbers.get, after.numbers), after.sizes)):
            if old is not None and size == before.sizes[old]:
                continue
            parent = after.parents[number]
            if old is None and parent >= 0:
                anchors[number] = anchors.get(parent, parent)
            anchor = anchors.get(number, number)
            self.growth[anchor] += size - (0 if old is None else before.sizes[old])
            self.nodes[anchor] += after.nodes.get(number, 0) - (0 if old is None else before.nodes.get(old, 0))
            self.new[anchor].append(number)

    def _take_off_what_has_gone(self) -> None:
        before = self.before
        kept = list(map(self.after.numbers.get, before.numbers))
        for number in [number for number, now in enumerate(kept) if now is None and before.parents[number] >= 0]:
            # It stands for its anchor from here on, to the objects under it.
            if (anchor := kept[before.parents[number]]) is not None:
                kept[number] = anchor
                self.growth[anchor] -= before.sizes[number]
                self.nodes[anchor] -= before.nodes.get(number, 0)

    def holders(self) -> list[_Holder]:
        """Holders with one name, such as the lists of a dict, are one. Those that shrank count against the others."""
        by_name: dict[str, _Holder] = {}
        largest = sorted(self.growth, key=lambda anchor: -abs(self.growth[anchor]))[:MAX_NAMED]
        for anchor in largest:
            holder = self._holder(anchor)
            if first := by_name.get(holder.holding.name):
                total = first.holding.bytes_per_call + holder.holding.bytes_per_call
                holder = first._replace(holding=first.holding._replace(bytes_per_call=total))
            by_name[holder.holding.name] = holder
        growing = [holder for holder in by_name.values() if holder.holding.bytes_per_call > 0 and holder.holding.name]
        return sorted(growing, key=lambda holder: -holder.holding.bytes_per_call)[:MAX_HOLDERS]

    def _holder(self, anchor: int) -> _Holder:
        walk, way = self.after, self.after.ancestry(anchor)
        heaviest = sorted(self.new[anchor], key=lambda number: -walk.sizes[number])
        kept = [number for number in heaviest if number != anchor or walk.nodes.get(number)]
        holding = Holding(
            bytes_per_call=self.growth[anchor] / self.calls,
            kept=type(walk.objects[kept[0]]).__name__ if kept else "",
            graph_nodes=self.nodes[anchor] / self.calls,
        )
        if cache := next((item for item in way[-2:] if type(item).__name__ == "_lru_cache_wrapper"), None):
            name, info = name_of(way[: len(way) - (way[-1] is not cache)], self.own_modules), cache.cache_info()
            holding = holding._replace(kind="cache of", name=name, capacity=info.maxsize)
            return _Holder(holding, lambda: cache.cache_info().misses, way[-2:][::-1])
        holder, figure = way[-1], _size_reader(way[-1])
        if kept and kept[0] != anchor and _is_namespace(way):
            # One of its variables is bound to a new object that holds the earlier ones, as by `total = total + loss`.
            way = walk.ancestry(kept[0])[: len(way) + 1]
            holder, figure = way[-1], _binding_reader(way[-2], way[-1])
        holding = holding._replace(kind=type(holder).__name__, name=name_of(way, self.own_modules))
        if type(holder).__name__ == "deque":
            holding = holding._replace(capacity=holder.maxlen)
        return _Holder(holding, figure, [walk.objects[anchor]])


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
