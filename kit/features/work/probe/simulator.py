"""Run operators with no GPU and little memory.

Every tensor is really on the CPU, and its storage has a mark if it counts as being on the GPU. Small tensors are
computed, so that code which reads values can run. A large one has only its shape, and memory that is never touched.
"""

from __future__ import annotations

import contextlib
import functools
import mmap
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from .messages import Place
from .places import Places
from .recorder import Recorder, needs_values
from .storages import has_storage, tensors_in

# The most elements that are computed. Integers and masks steer the code and are cheap, so they get more.
MAX_FLOATS, MAX_INTEGERS = 1 << 18, 1 << 24
# Linux would otherwise refuse a tensor that is larger than the machine's memory.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if hasattr(mmap, "MAP_POPULATE") else 0)
aten = torch.ops.aten


class Layout(NamedTuple):
    """A new tensor that an operator returns."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any


class Simulator(Recorder):
    def __init__(self, places: Places) -> None:
        super().__init__(places)
        # What has stood in for the real thing, in the order of its first use.
        self.stand_ins: dict[str, None] = {}
        self._outputs: dict[Any, Any] = {}
        self._moving = threading.local()

    def is_on_gpu(self, tensor: Any) -> bool:
        storage = self.storages.of(tensor)
        return storage is not None and storage.on_gpu

    @contextlib.contextmanager
    def moving(self, to_gpu: bool) -> Iterator[None]:
        """Place the outputs of the operators within, whatever their inputs are on."""
        # Under a function mode, such as that of a default device, one move comes here twice.
        outer = getattr(self._moving, "to_gpu", None)
        self._moving.to_gpu = to_gpu if outer is None else outer
        try:
            yield
        finally:
            self._moving.to_gpu = outer

    def run(self, operator: Any, arguments: Any, keywords: dict[str, Any], inputs: list[Any], place: Place) -> Any:
        device, on_gpu = keywords.get("device"), getattr(self._moving, "to_gpu", None)
        is_asked_for = device is not None and device.type == "cuda"
        if on_gpu is None:
            on_gpu = is_asked_for or any(map(self.is_on_gpu, inputs))
        keywords = {**keywords, **({"device": torch.device("cpu")} if is_asked_for else {})}
        if keywords.get("pin_memory"):
            keywords["pin_memory"] = False
        output, is_computed = self._output(operator, arguments, keywords, inputs)
        for tensor in tensors_in(output):
            is_new = self.storages.of(tensor) is None
            storage = self.storages.follow(tensor, place)
            if is_new:
                storage.has_values = is_computed or _is_small(tensor.numel(), tensor.dtype)
            if operator.overloadpacket is not aten.copy_:
                storage.on_gpu = on_gpu or (storage.on_gpu and not is_new)
        return output

    def _output(self, operator: Any, arguments: Any, keywords: dict[str, Any], inputs: list[Any]) -> tuple[Any, bool]:
        """Return the output, and whether it was computed."""
        if needs_values(operator, arguments) and not operator._schema.is_mutable:
            self.stand_ins[_READS_VALUES] = None
            return operator(*arguments, **keywords), True
        shapes = self._shapes(operator, arguments, keywords)
        if shapes is NotImplemented:
            return operator(*arguments, **keywords), True
        sizes = [(tensor.numel(), tensor.dtype) for tensor in inputs]
        sizes += [(torch.Size(layout.shape).numel(), layout.dtype) for layout in _layouts_in(shapes)]
        storages = (self.storages.of(tensor) for tensor in inputs)
        if all(_is_small(*size) for size in sizes) and all(storage and storage.has_values for storage in storages):
            # The CPU may lack this dtype, or the values that stand in may not suit the operator.
            with contextlib.suppress(RuntimeError, IndexError):
                return operator(*arguments, **keywords), True
        return _filled(shapes, operator, arguments, keywords), False

    def _shapes(self, operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        """Return the output with layouts for its tensors, or NotImplemented if only running it can tell."""
        key = operator, _signature(arguments), _signature(list(keywords.items()))
        if key not in self._outputs:
            self._outputs[key] = _on_meta(operator, arguments, keywords)
        return self._outputs[key]


_READS_VALUES = (
    "The code reads values of tensors. Those that come from large tensors are made up, "
    "so a real run may take other branches, or stop generating sooner."
)


def _is_small(elements: int, dtype: Any) -> bool:
    return elements <= (MAX_FLOATS if dtype.is_floating_point or dtype.is_complex else MAX_INTEGERS)


def _signature(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(map(_signature, value))
    if has_storage(value):
        return value.shape, value.stride(), value.dtype
    # 1 and 1.0 are equal, but give different dtypes.
    return type(value), None if isinstance(value, (torch.Tensor, torch._C.Generator)) else value


def _on_meta(operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    def to_meta(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and not has_storage(value):
            raise NotImplementedError
        if isinstance(value, torch.Tensor):
            return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        return None if isinstance(value, torch._C.Generator) else value

    def to_layout(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.layout is not torch.strided:
            raise NotImplementedError
        return Layout(tuple(value.shape), value.stride(), value.dtype) if isinstance(value, torch.Tensor) else value

    returned = operator._schema.returns
    if operator._schema.is_mutable and all(one.alias_info for one in returned) and not _out_names(operator):
        # It returns what it was given, if anything.
        return None
    if (device := keywords.get("device")) is not None and device.type != "cpu":
        return NotImplemented
    try:
        arguments, keywords = tree_map(to_meta, (arguments, keywords))
        if any(argument.name == "device" for argument in operator._schema.arguments):
            keywords["device"] = torch.device("meta")
        output = operator(*arguments, **keywords)
        return _mapped(to_layout, output)
    except Exception:
        # If the arguments are at fault, running the operator raises the error that the workload expects.
        return NotImplemented


@functools.cache
def _out_names(operator: Any) -> list[str]:
    return [argument.name for argument in operator._schema.arguments if argument.is_out]


def _mapped(function: Any, value: Any) -> Any:
    if isinstance(value, (list, tuple)) and not isinstance(value, Layout):
        return (list if isinstance(value, list) else tuple)(_mapped(function, item) for item in value)
    return function(value)


def _layouts_in(shapes: Any) -> list[Layout]:
    layouts: list[Layout] = []
    _mapped(lambda value: layouts.append(value) if isinstance(value, Layout) else None, shapes)
    return layouts


def _filled(shapes: Any, operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Return the output of an operator that is not run. What it would have written to stays as it is."""
    if names := _out_names(operator):
        given = [keywords[name] for name in names]
        for tensor, layout in zip(given, _layouts_in(shapes)):
            if has_storage(tensor) and tensor.shape != layout.shape:
                tensor.resize_(layout.shape)
        return None if not operator._schema.returns else given[0] if len(given) == 1 else tuple(given)
    if shapes is None:
        return arguments[0] if operator._schema.returns else None
    # Checks on a large tensor pass: nothing is wrong with any element, and all are as they should be.
    is_true = operator.overloadpacket in (aten.all, aten.isfinite)
    return _mapped(lambda value: _stand_in(value, is_true) if isinstance(value, Layout) else value, shapes)


def _stand_in(layout: Layout, is_true: bool) -> Any:
    """A small tensor gets values that depend on its shape alone, so that both sides see the same."""
    shape, strides, dtype = layout
    elements = torch.Size(shape).numel()
    if not _is_small(elements, dtype):
        stored = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides))
        memory = mmap.mmap(-1, stored * dtype.itemsize, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
        storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
        return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    return tensor.copy_(uniform_values(elements).view(shape)) if dtype.is_floating_point else tensor.fill_(is_true)


def uniform_values(elements: int) -> Any:
    """Return numbers between 0 and 1, which can be probabilities or have a root, and are the same in every run."""
    return _uniform()[:elements]


@functools.cache
def _uniform() -> Any:
    return torch.rand(MAX_FLOATS, generator=torch._C.Generator().manual_seed(0), dtype=torch.float32, device="cpu")
