"""Follow every call for a limited time: count them, and charge a rising gauge to the stack that raised it."""

from __future__ import annotations

import builtins as builtins_module
import contextlib
import sys
import time
from collections import defaultdict
from types import CodeType, FrameType
from typing import Any, Callable

from ..timing import devices, memory
from . import describing
from .after_import import after_import
from .messages import Costs
from .stacks import Stack, is_ours, listed, stack_of

# Walking a stack costs more than a short call, so the gauge is read at most this often.
READ_EVERY = 0.0002
LOOK_FOR_GPUS_EVERY = 0.05


class Tracer:
    def __init__(self, gauge: Callable[[], float], limit: float, every: float = READ_EVERY) -> None:
        self.describes = gauge is time.perf_counter
        self.arguments: dict[CodeType, dict[str, str]] = {}
        # The module of each built-in.
        self.homes: dict[str, str] = {}
        self.gauge = gauge
        self.limit = limit
        self.every = every
        self.weights: dict[Stack, float] = defaultdict(float)
        self.calls: dict[CodeType, int] = defaultdict(int)
        self.builtins: dict[tuple[CodeType, str], list[float]] = defaultdict(lambda: [0, 0.0])
        # The stack that was running as autograd's sequence number reached each value.
        self.sequence: list[tuple[int, Stack]] = []
        self.cut_short = False

    def start(self, sequence_number: Callable[[], int] | None = None) -> Tracer:
        clock = time.perf_counter
        level = self.gauge()
        read_at = clock()
        deadline = read_at + self.limit
        number = sequence_number() if sequence_number else 0
        entered: list[float] = []

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal level, read_at, number
            now = clock()
            running: FrameType | None = frame
            if event == "call":
                self.calls[frame.f_code] += 1
                if self.describes and frame.f_code not in self.arguments:
                    self.arguments[frame.f_code] = describing.arguments_of(frame)
                    # That took a while, and is no part of the call.
                    level += self.gauge() - now
                running = frame.f_back
            elif event == "c_call":
                entered.append(now)
            elif event != "return" and entered:
                name = getattr(argument, "__qualname__", "?")
                if name not in self.homes:
                    self.homes[name] = argument.__module__ or type(argument.__self__).__module__
                entry = self.builtins[frame.f_code, name]
                entry[0] += 1
                entry[1] += now - entered.pop()
            if sequence_number and sequence_number() > number:
                number = sequence_number()
                self.sequence.append((number, stack_of(running)))
            if now - read_at < self.every:
                return
            read_at, before, level = now, level, self.gauge()
            if level > before:
                self.weights[stack_of(running)] += level - before
            if now > deadline:
                self.cut_short = True
                sys.setprofile(None)

        _hide_from_dynamo(on_event.__code__)
        sys.setprofile(on_event)
        return self

    def finish(self, costs: Costs) -> Costs:
        sys.setprofile(None)
        calls = [[*_where(code), n] for code, n in self.calls.items() if not is_ours(code.co_filename)]
        builtins = [
            [*_where(code), name, *totals]
            for (code, name), totals in self.builtins.items()
            if not is_ours(code.co_filename)
        ]
        arguments = [
            [*_where(code), described] for code, described in self.arguments.items() if not is_ours(code.co_filename)
        ]
        costs = costs._replace(
            arguments=arguments, standard_builtins=[n for n, home in self.homes.items() if _is_standard(n, home)]
        )
        return costs._replace(stacks=listed(self.weights), calls=calls, builtins=builtins, cut_short=self.cut_short)


def _hide_from_dynamo(code: CodeType) -> None:
    """Inside a compiled function, torch.compile would compile the tracer too, and whatever that calls."""

    def hide(torch: Any) -> None:
        frames = torch._C._dynamo.eval_frame
        if hasattr(frames, "set_code_exec_strategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
        else:
            frames.skip_code(code)

    with contextlib.suppress(AttributeError):
        after_import("torch", hide)


def _is_standard(name: str, home: str) -> bool:
    # An extension's classes often claim to be among the built-ins.
    if home == "builtins":
        return hasattr(builtins_module, name.partition(".")[0])
    file = getattr(sys.modules.get(home), "__file__", None)
    return home in sys.builtin_module_names or (file is not None and "-packages" not in file)


def _where(code: CodeType) -> tuple[str, str, int]:
    return code.co_filename, code.co_name, code.co_firstlineno


class _GpuPeak:
    """This is read at every Python event, which is too often to ask each GPU whether it is in use."""

    def __init__(self) -> None:
        self.devices = devices.Devices()
        self.due = 0.0

    def __call__(self) -> float:
        if not self.devices.indexes or time.perf_counter() > self.due:
            # The workload may be half way through importing or starting a library.
            with contextlib.suppress(AttributeError):
                self.devices = devices.in_use()
            self.due = time.perf_counter() + LOOK_FOR_GPUS_EVERY
        return self.devices.memory("allocated", "peak") or 0


def trace_memory(metric: str, limit: float) -> Tracer:
    """Charge each rise of the peak to the code that caused it, whichever allocator it used."""
    if metric == "gpu_memory":
        return Tracer(_GpuPeak(), limit, every=0).start()
    memory.reset_peak()
    return Tracer(memory.peak, limit).start()
