"""The dispatch mode that counts every operator by the line that asked for it."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from typing import Any

import torch
from torch.utils import flop_counter
from torch.utils._python_dispatch import TorchDispatchMode

from .messages import Operation, Place
from .places import NOWHERE, Places
from .storages import Storages, is_plain, tensors_in

aten = torch.ops.aten
_COPIES = (aten._to_copy, aten.copy_)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_NO_KERNEL = (aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided)


class Recorder(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, places: Places) -> None:
        super().__init__()
        self.places = places
        self.storages = Storages()
        # The present call's work. There is none during the set-up.
        self.counts: Counter[tuple[Place, Operation]] | None = None

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Without this, torch.compile would leave the code uncompiled."""
        return True

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if not isinstance(operator, torch._ops.OpOverload):
            return operator(*arguments, **keywords)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            # The subclass goes first, and its own operators come back here.
            return NotImplemented
        if _is_composite(operator):
            # Only inference mode lets these through whole. Their parts are what runs in any mode.
            with self:
                return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, **keywords)
        inputs = tensors_in([arguments, list(keywords.values())])
        for tensor in inputs:
            self.storages.follow(tensor, NOWHERE)
        if is_view(operator):
            return operator(*arguments, **keywords)
        place, counts = self.places.current()
        output = self.run(operator, arguments, keywords, inputs, place)
        outputs = tensors_in(output)
        for tensor in outputs:
            self.storages.follow(tensor, place)
        if counts and self.counts is not None and operator.overloadpacket not in _NO_KERNEL and (inputs or outputs):
            described = self._described(operator, arguments, inputs, outputs)
            self.counts[place, described._replace(flops=_flops(operator, arguments, keywords, output))] += 1
        return output

    def run(self, operator: Any, arguments: Any, keywords: dict[str, Any], inputs: list[Any], place: Place) -> Any:
        return operator(*arguments, **keywords)

    def is_on_gpu(self, tensor: Any) -> bool:
        return bool(tensor.device.type != "cpu")

    def count_wait(self, name: str) -> None:
        """Count a wait for the device that is no operator."""
        place, counts = self.places.current()
        if counts and self.counts is not None:
            self.counts[place, Operation(name, effect="wait", on_gpu=True)] += 1

    def _described(self, operator: Any, arguments: Any, inputs: list[Any], outputs: list[Any]) -> Operation:
        on_gpu = any(map(self.is_on_gpu, (*inputs, *outputs)))
        return Operation(
            name=operator.overloadpacket.__name__,
            inputs=tuple(map(_dtype_and_shape, inputs)),
            outputs=tuple(map(_dtype_and_shape, outputs)),
            effect=self._effect(operator, arguments, inputs, outputs) if on_gpu else "",
            on_gpu=on_gpu,
            moved=sum(map(_size, (*inputs, *outputs))),
        )

    def _effect(self, operator: Any, arguments: Any, inputs: list[Any], outputs: list[Any]) -> str:
        if operator.overloadpacket in _COPIES and inputs and outputs:
            source, target = self.is_on_gpu(inputs[-1]), self.is_on_gpu(outputs[0])
            return "" if source == target else "to host" if source else "to device"
        return "wait" if needs_values(operator, arguments) else ""


def needs_values(operator: Any, arguments: Any) -> bool:
    """Say whether the host must see values before it can go on: to return one, or to know an output's size."""
    if operator.overloadpacket in _INDEXING:
        has_mask = any(is_plain(index) and index.dtype in (torch.bool, torch.uint8) for index in arguments[1])
        # One value is put under a mask without counting the mask's entries.
        return has_mask and (operator.overloadpacket is aten.index or arguments[2].numel() != 1)
    return torch.Tag.data_dependent_output in operator.tags or torch.Tag.dynamic_output_shape in operator.tags


@functools.cache
def is_view(operator: Any) -> bool:
    """Say whether it only describes memory anew."""
    return bool(operator.is_view or torch.Tag.inplace_view in operator.tags or operator is aten._unsafe_view.default)


@functools.cache
def _is_composite(operator: Any) -> bool:
    def has_kernel(key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key))

    own_kernels = ("CPU", "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    if operator.namespace != "aten":
        return False
    return has_kernel("CompositeImplicitAutograd") and not any(map(has_kernel, own_kernels))


def _dtype_and_shape(tensor: Any) -> tuple[str, tuple[int, ...]]:
    return str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)


def _size(tensor: Any) -> int:
    """An expanded tensor reads the same memory again and again."""
    return int(min(tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()))


def _flops(operator: Any, arguments: Any, keywords: dict[str, Any], output: Any) -> int:
    # Only the formula for a GPU's fused attention is registered.
    is_attention = operator.overloadpacket.__name__ == "_scaled_dot_product_flash_attention_for_cpu"
    packet = aten._scaled_dot_product_flash_attention if is_attention else operator.overloadpacket
    if formula := flop_counter.flop_registry.get(packet):
        # A formula that refuses these shapes must not fail the workload.
        with contextlib.suppress(AssertionError, TypeError, ValueError):
            return int(formula(*arguments, **keywords, out_val=output))
    return 0
