"""Walk everything that Python can reach from some roots, breadth first, and weigh each object."""

from __future__ import annotations

import contextlib
import gc
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Callable

# About what autograd allocates for a node, apart from the tensors that it saves.
NODE_BYTES = 500
_OUR_PACKAGE = __name__.partition(".")[0]


class HeapWalk:
    """Each object has a number, in the order in which it was reached. The walk keeps them alive, so ids stay theirs."""

    def __init__(self, roots: list[Any]) -> None:
        self.objects: list[Any] = []
        self.parents: list[int] = []
        self.sizes: list[int] = []
        self.numbers: dict[int, int] = {}
        # For each tensor with an autograd graph: the nodes that no earlier one has, and the saved tensors' addresses.
        self.nodes: dict[int, int] = {}
        self.addresses: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._storages: set[int] = set()
        self._graph: dict[int, Any] = {}
        self._weighers: dict[type, Callable[[Any, int], int] | None] = {}
        self._walk(roots)

    def _walk(self, roots: list[Any]) -> None:
        for root in roots:
            self._add(root, -1)
        # The list grows as it is read.
        for number, item in enumerate(self.objects):
            kind = type(item)
            if kind not in self._weighers:
                self._weighers[kind] = self._weigher(kind)
            weigh, size = self._weighers[kind], 0
            if weigh and not (kind is dict and _is_our_namespace(item)):
                with contextlib.suppress(Exception):
                    size = weigh(item, number)
                for child in gc.get_referents(item):
                    if id(child) not in self.numbers:
                        self._add(child, number)
            self.sizes.append(size)

    def _add(self, item: Any, parent: int) -> None:
        if id(item) not in self.numbers:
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
        """Return None for the kit's own objects, which are not entered."""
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
