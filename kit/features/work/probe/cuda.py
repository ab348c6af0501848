"""Make torch's Python interface behave as if there were one CUDA device."""

from __future__ import annotations

import contextlib
import functools
import time
import types
from collections import defaultdict
from typing import Any

import torch
import torch._dynamo  # It checks the classes of torch.cuda as it is imported.
from torch._subclasses.fake_tensor import FakeTensorMode

from .simulator import Simulator
from .storages import has_storage

GPU = torch.device("cuda", 0)
MEMORY = 80 << 30
# Libraries choose kernels by these. They are an A100's.
_PROPERTIES = types.SimpleNamespace(
    name="Simulated GPU",
    uuid=None,
    major=8,
    minor=0,
    total_memory=MEMORY,
    multi_processor_count=108,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    warp_size=32,
    L2_cache_size=40 << 20,
    clock_rate=1_410_000,
    memory_clock_rate=1_593_000,
    memory_bus_width=5120,
    is_integrated=0,
)


def install(simulator: Simulator) -> None:
    _tensors(simulator)
    _from_data()
    _autocast(simulator)
    _generators()
    for name, stand_in in _functions(simulator).items():
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, getattr(torch, "accelerator", None)):
            if hasattr(module, name):
                # dynamo has a rule for each of these, and refuses one function under two names.
                setattr(module, name, stand_in if isinstance(stand_in, type) else _copy_of(stand_in))
    torch.Event = torch.cuda.Event
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _constant(0))
    torch.backends.cudnn.version, torch.backends.cudnn.is_acceptable = _constant(None), _constant(False)
    # The CPU has none of a GPU's other kernels for attention, so its own two stay on.
    torch._C._set_sdp_use_math, torch._C._set_sdp_use_flash = _constant(None), _constant(None)
    # torch.compile traces with fake CUDA tensors, which must not ask the driver for anything.
    FakeTensorMode.avoid_device_init = True


def _copy_of(function: Any) -> Any:
    return lambda *arguments, **keywords: function(*arguments, **keywords)


def _constant(value: Any) -> Any:
    return lambda *_, **__: value


def _tensors(simulator: Simulator) -> None:
    plain = torch._C.TensorBase

    def to(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        if not has_storage(tensor):
            return plain.to(tensor, *arguments, **keywords)
        copy = keywords.pop("copy", False)
        # A build without CUDA refuses a GPU's number.
        arguments = tuple(GPU if place == 0 and type(one) is int else one for place, one in enumerate(arguments))
        device, dtype, _, memory_format = torch._C._nn._parse_to(*arguments, **keywords)
        if like := [other for other in arguments[:1] if isinstance(other, torch.Tensor)]:
            device = like[0].device
        if device is not None and device.type not in ("cpu", "cuda"):
            return plain.to(tensor, *arguments, **keywords)
        to_gpu = tensor.is_cuda if device is None else device.type == "cuda"
        with simulator.moving(to_gpu):
            return plain.to(tensor, dtype=dtype, copy=copy or to_gpu != tensor.is_cuda, memory_format=memory_format)

    def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
        return tensor.to(GPU, **keywords)

    def new_tensor(tensor: Any, data: Any, *, device: Any = None, **keywords: Any) -> Any:
        return plain.new_tensor(tensor, data, **keywords).to(tensor.device if device is None else device)

    def deep_copy(tensor: Any, memo: Any, copy_storage: Any = torch.Tensor.__deepcopy__) -> Any:
        if simulator.is_on_gpu(tensor):
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        return copy_storage(tensor, memo)

    members = {
        "__deepcopy__": deep_copy,
        "device": property(lambda tensor: GPU if simulator.is_on_gpu(tensor) else plain.device.__get__(tensor)),
        "is_cuda": property(lambda tensor: simulator.is_on_gpu(tensor) or plain.is_cuda.__get__(tensor)),
        "is_cpu": property(lambda tensor: plain.is_cpu.__get__(tensor) and not simulator.is_on_gpu(tensor)),
        "get_device": lambda tensor: 0 if tensor.is_cuda else -1,
        "to": to,
        "cuda": cuda,
        "cpu": lambda tensor, **keywords: tensor.to("cpu", **keywords),
        "tolist": lambda tensor: plain.tolist(tensor.cpu() if simulator.is_on_gpu(tensor) else tensor),
        "new_tensor": new_tensor,
        "type_as": lambda tensor, other: tensor.to(other),
        "pin_memory": lambda tensor, *_, **__: tensor,
        "is_pinned": _constant(False),
        "record_stream": _constant(None),
    }
    for name, member in members.items():
        setattr(torch.Tensor, name, member)


def _from_data() -> None:
    """These would copy their data to the GPU without an operator that a dispatch mode can see."""

    def by_way_of_host(plain: Any) -> Any:
        @functools.wraps(plain)
        def make(data: Any, *arguments: Any, device: Any = None, **keywords: Any) -> Any:
            if device is None:
                device = data.device if isinstance(data, torch.Tensor) else torch.empty(0).device
            if torch.device(device).type != "cuda":
                return plain(data, *arguments, device=device, **keywords)
            needs_grad = keywords.pop("requires_grad", False)
            made = plain(data, *arguments, device="cpu", **keywords).to(GPU)
            return made.requires_grad_() if needs_grad else made

        return make

    for name in ("tensor", "as_tensor", "asarray"):
        setattr(torch, name, by_way_of_host(getattr(torch, name)))
    # A checkpoint that is loaded straight onto the GPU stays on the host.
    torch.serialization.register_package(0, _constant(None), lambda data, place: data if "cuda" in place else None)


def _autocast(simulator: Simulator) -> None:
    """Whatever is set for CUDA is set for the CPU too, where the tensors really are."""

    def mirrored(setter: Any) -> Any:
        def set_both(*arguments: Any) -> None:
            setter(*arguments)
            if arguments[0] == "cuda":
                setter("cpu", *arguments[1:])
                if arguments[1] is True:
                    simulator.stand_ins[_AUTOCAST] = None

        return set_both

    torch.set_autocast_enabled = mirrored(torch.set_autocast_enabled)
    torch.set_autocast_dtype = mirrored(torch.set_autocast_dtype)


_AUTOCAST = "Autocast followed the CPU's rules. A GPU's also keep softmax, norms and sums in float32."


def _generators() -> None:
    class OnCpu(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return torch._C.Generator("cpu")

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, torch._C.Generator)

    torch.Generator = OnCpu("Generator", (), {})


def _functions(simulator: Simulator) -> dict[str, Any]:
    """Return the stand-ins for what `torch.cuda` and `torch.accelerator` have."""
    storages = simulator.storages

    class Event:
        def __init__(self, *_: Any, **__: Any) -> None:
            self.at = 0.0

        def record(self, stream: Any = None) -> None:
            self.at = time.perf_counter()

        def elapsed_time(self, end: Event) -> float:
            return 1000 * (end.at - self.at)

        def synchronize(self) -> None:
            simulator.count_wait("synchronize")

        wait, query = _constant(None), _constant(True)

    class Stream(contextlib.nullcontext):  # type: ignore[type-arg]
        device, cuda_stream, stream_id = GPU, 0, 0
        synchronize, query, record_event = Event.synchronize, Event.query, _constant(Event())
        wait_stream = wait_event = _constant(None)
        is_capturing = _constant(False)

        def __init__(self, *_: Any, **__: Any) -> None:
            super().__init__(self)

    def memory_stats(device: Any = None) -> Any:
        pools = ("allocated_bytes", "reserved_bytes", "active_bytes")
        figures = {"current": storages.live, "peak": storages.peak}
        return defaultdict(int, {f"{pool}.all.{name}": size for pool in pools for name, size in figures.items()})

    def waiting(name: str) -> Any:
        return lambda *_, **__: simulator.count_wait(name)

    answers = {
        True: ("is_available", "is_bf16_supported"),
        False: ("is_current_stream_capturing",),
        None: (
            *("_lazy_init", "init", "set_device", "set_device_index", "set_stream", "ipc_collect", "set_rng_state"),
            *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats"),
            *("set_per_process_memory_fraction", "set_sync_debug_mode"),
        ),
    }
    return {
        **{name: _constant(answer) for answer, names in answers.items() for name in names},
        **dict.fromkeys(("current_device", "current_device_index", "utilization"), _constant(0)),
        **dict.fromkeys(("_exchange_device", "_maybe_exchange_device"), _constant(0)),
        **dict.fromkeys(("current_stream", "default_stream"), _constant(Stream())),
        **{name: waiting(name) for name in ("synchronize", "empty_cache")},
        "device_count": _constant(1),
        "current_accelerator": _constant(torch.device("cuda")),
        "get_device_properties": _constant(_PROPERTIES),
        "get_rng_state": lambda *_, **__: torch.get_rng_state(),
        "mem_get_info": lambda *_, **__: (MEMORY - storages.live, MEMORY),
        "memory_stats": memory_stats,
        "memory_summary": _constant(""),
        "Event": Event,
        "Stream": Stream,
        "stream": Stream,
    }
