"""Walk everything that Python can reach from some roots, breadth first, and weigh each object."""

from __future__ import annotations

import contextlib
import gc
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, Callable

# About what autograd allocates for a node, apart from the tensors that it saves.
NODE_BYTES = 500
_PLAIN = {str, bytes, int, float, tuple, list, set, FunctionType, CellType}
_OUR_PACKAGE = __name__.partition(".")[0]


class HeapWalk:
    """Each object has a number, in the order in which it was reached. The walk keeps them alive, so ids stay theirs."""

    def __init__(self, roots: list[Any], earlier: HeapWalk | None = None) -> None:
        """Below the roots, whatever an `earlier` walk has reached is left out."""
        self._known = earlier.numbers if earlier else {}
        self.objects: list[Any] = []
        self.parents: list[int] = []
        self.sizes: list[int] = []
        self.numbers: dict[int, int] = {}
        # For each tensor with an autograd graph: the nodes that no earlier one has, and the saved tensors' addresses.
        self.nodes: dict[int, int] = {}
        self.addresses: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._storages: set[int] = set(earlier._storages) if earlier else set()
        self._graph: dict[int, Any] = dict(earlier._graph) if earlier else {}
        self._weighers: dict[type, Callable[[Any, int], int] | None] = {}
        self._walk(roots)

    def _walk(self, roots: list[Any]) -> None:
        for root in roots:
            self._add(root, -1)
        # This runs for a million objects, so the usual ones take the shortest way. The list grows as it is read.
        objects, parents, sizes, numbers, known = self.objects, self.parents, self.sizes, self.numbers, self._known
        for number, item in enumerate(objects):
            if type(item) in _PLAIN:
                sizes.append(item.__sizeof__())
            elif (size := self._weigh(item, number)) is None:
                sizes.append(0)
                continue
            else:
                sizes.append(size)
            for child in gc.get_referents(item):
                if (key := id(child)) not in numbers and key not in known and type(child) is not CodeType:
                    numbers[key] = len(objects)
                    objects.append(child)
                    parents.append(number)

    def _weigh(self, item: Any, number: int) -> int | None:
        """Return None for the kit's own objects, which are not entered."""
        if (kind := type(item)) is dict:
            return None if _is_our_namespace(item) else item.__sizeof__()
        if kind not in self._weighers:
            self._weighers[kind] = self._weigher(kind)
        weigh = self._weighers[kind]
        try:
            return weigh(item, number) if weigh else None
        except Exception:
            return 0

    def _add(self, item: Any, parent: int) -> None:
        if id(item) not in self.numbers and (parent < 0 or id(item) not in self._known):
            self.numbers[id(item)] = len(self.objects)
            self.objects.append(item)
            self.parents.append(parent)

    def ancestry(self, number: int) -> list[Any]:
        """Return the objects on the way from a root to this one."""
        way = []
        while number >= 0:
            way.append(self.objects[number])
            number = self.parents[number]
        return way[::-1]

    def _weigher(self, kind: type) -> Callable[[Any, int], int] | None:
        bases = {(str(base.__dict__.get("__module__", "")).partition(".")[0], base.__name__) for base in kind.__mro__}
        if any(package == _OUR_PACKAGE for package, _ in bases):
            return None
        if ("torch", "Tensor") in bases:
            return self._tensor
        if issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ())):
            return self._array
        if hasattr(kind, "__dlpack__") and hasattr(kind, "nbytes"):
            return lambda array, _: int(array.nbytes)
        # One that is written in Python, as pandas' is, counts the objects inside again.
        is_deep = inspect.isfunction(inspect.getattr_static(kind, "__sizeof__", None))
        return (lambda item, _: kind.__basicsize__) if is_deep else (lambda item, _: sys.getsizeof(item))

    def _array(self, array: Any, number: int) -> int:
        # The collector does not know that a view keeps its base alive.
        self._add(array.base, number)
        return sys.getsizeof(array)

    def _tensor(self, tensor: Any, number: int) -> int:
        size = sys.getsizeof(tensor) + self._storage(tensor, number)
        if tensor.is_leaf and tensor.grad is not None:
            size += self._storage(tensor.grad, number)
        waiting = [tensor.grad_fn]
        while waiting:
            node = waiting.pop()
            if node is not None and id(node) not in self._graph:
                self._graph[id(node)] = node
                self.nodes[number] = self.nodes.get(number, 0) + 1
                size += NODE_BYTES + sum(self._storage(saved, number) for saved in _saved_by(node))
                waiting += [following for following, _ in node.next_functions]
        return size

    def _storage(self, tensor: Any, number: int) -> int:
        """Views share a storage, which counts once."""
        with contextlib.suppress(RuntimeError, NotImplementedError):
            storage = tensor.untyped_storage()
            if (address := storage.data_ptr()) not in self._storages:
                self._storages.add(address)
                self.addresses[number].append((storage.nbytes(), address))
                return int(storage.nbytes())
        return 0


def _is_our_namespace(names: dict[Any, Any]) -> bool:
    name = names.get("__name__")
    return type(name) is str and name.partition(".")[0] == _OUR_PACKAGE


def _saved_by(node: Any) -> Iterator[Any]:
    tensor = sys.modules["torch"].Tensor
    for name in dir(type(node)):
        if name.startswith("_saved_") or name == "saved_tensors":
            # After a backward pass the saved tensors are gone, and asking for them raises.
            with contextlib.suppress(Exception):
                saved = getattr(node, name)
                yield from (one for one in (saved if type(saved) is tuple else [saved]) if isinstance(one, tensor))
