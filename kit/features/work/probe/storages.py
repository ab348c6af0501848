"""Follow the storages of live tensors, for their peak and for what the simulated device knows of them."""

from __future__ import annotations

import weakref
from collections import Counter
from typing import Any

import torch

from .messages import Place


class Storage:
    __slots__ = ("has_values", "on_gpu", "place", "reference", "size")

    def __init__(self, place: Place, reference: Any) -> None:
        self.place, self.reference = place, reference
        self.size, self.on_gpu, self.has_values = 0, False, True


class Storages:
    def __init__(self) -> None:
        self.live = self.peak = 0
        self._storages: dict[int, Storage] = {}
        # How many storages of each size each place has alive.
        self._alive: Counter[tuple[Place, int]] = Counter()
        # None while the live tensors are those of the peak.
        self._at_peak: Counter[tuple[Place, int]] | None = None

    def of(self, tensor: Any) -> Storage | None:
        return self._storages.get(tensor.untyped_storage()._cdata) if has_storage(tensor) else None

    def follow(self, tensor: Any, place: Place) -> Storage:
        """Count a tensor's storage from now until it is freed. `place` has made it, if it is new."""
        own = tensor.untyped_storage()
        key = own._cdata
        if key not in self._storages:
            self._storages[key] = Storage(place, weakref.ref(own, lambda _: self._resize(self._storages.pop(key), 0)))
        storage = self._storages[key]
        if own.nbytes() != storage.size:
            self._resize(storage, own.nbytes())
        return storage

    def reset_peak(self) -> None:
        self.peak, self._at_peak = self.live, None

    def at_peak(self) -> Counter[tuple[Place, int]]:
        return self._alive.copy() if self._at_peak is None else self._at_peak

    def _resize(self, storage: Storage, size: int) -> None:
        if size < storage.size:
            self._at_peak = self.at_peak()
        if storage.size:
            self._alive[storage.place, storage.size] -= 1
            if not self._alive[storage.place, storage.size]:
                del self._alive[storage.place, storage.size]
        if size:
            self._alive[storage.place, size] += 1
        self.live, storage.size = self.live + size - storage.size, size
        if self.live > self.peak:
            self.reset_peak()


def has_storage(value: Any) -> bool:
    """Say whether it is a plain, dense tensor that takes memory."""
    return is_plain(value) and value.layout is torch.strided and not (value.is_meta or value.is_nested)


def is_plain(value: Any) -> bool:
    """A subclass that dispatches by itself is made of other tensors, or of none."""
    return isinstance(value, torch.Tensor) and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if has_storage(value) else []
