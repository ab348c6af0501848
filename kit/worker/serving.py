"""A worker's life: set up, then answer the kit's orders until told to leave."""

from __future__ import annotations

import atexit
import contextlib
import os
import resource
import sys
import time
import types
from typing import NoReturn

from . import heap, loading, memory, outputs, profiling, seeding, timing, tracing
from .channel import Channel, Message


def serve(channel: Channel, spec: Message, order: Message, inherited: memory.Inherited) -> NoReturn:
    try:
        if order.get("heap"):
            heap.shuffle(order["heap"])
        allocations = tracing.trace_memory(order["trace"], order["limit"]) if order.get("trace") else None
        loading.run(spec, order["params"], lambda work: _Server(channel, spec, work, inherited, allocations).answer())
    except BaseException as error:
        fail(channel, error)


def fail(channel: Channel, error: BaseException) -> NoReturn:
    sys.setprofile(None)
    _flush()
    with contextlib.suppress(OSError):
        channel.send_error(error)
    leave()


def leave() -> NoReturn:
    """Run the workload's exit handlers, but do not unwind into its script or wait for its threads."""
    with contextlib.suppress(BaseException):
        atexit._run_exitfuncs()
    _flush()
    os._exit(0)


def _flush() -> None:
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()


class _Server:
    def __init__(
        self,
        channel: Channel,
        spec: Message,
        work: loading.Work,
        inherited: memory.Inherited,
        allocations: tracing.Tracer | None,
    ) -> None:
        self.channel = channel
        self.spec = spec
        self.work = timing.finishing(work)
        self.inherited = inherited
        self.allocations = allocations

    def answer(self) -> NoReturn:
        # Errors are sent from here, where a script's own `except` around the timed lines cannot swallow them.
        try:
            if self.spec["threads"] and hasattr(sys.modules.get("torch"), "set_num_threads"):
                sys.modules["torch"].set_num_threads(self.spec["threads"])
            timing.synchronize()
            self.channel.send({})
            while (order := self.channel.receive()) is not None:
                self.channel.send(getattr(self, order["do"])(order))
        except BaseException as error:
            fail(self.channel, error)
        leave()

    def first(self, order: Message) -> Message:
        seeding.seed()
        late = _wait_for_start(order)
        seconds, output = timing.time_once(self.work)
        if self.spec["form"] != "lines" and isinstance(output, (types.GeneratorType, types.CoroutineType)):
            kind = type(output).__name__
            raise TypeError(f"the timed function returned a {kind}, which has done no work yet. Run it to its end")
        reply = {"seconds": seconds + late, **self.describe(order)}
        if order.get("output"):
            outputs.save(output, order["output"])
            # Saving takes memory that is not the workload's.
            self.inherited = self.inherited._replace(peak=reply["peak"])
            memory.reset_peak()
        return reply

    def turn(self, order: Message) -> Message:
        late = _wait_for_start(order)
        before = resource.getrusage(resource.RUSAGE_SELF)
        blocks = [timing.time_block(self.work, order["calls"]) for _ in range(order["blocks"])]
        after = resource.getrusage(resource.RUSAGE_SELF)
        return {
            "seconds": [wall + late / order["calls"] / order["blocks"] for wall, _ in blocks],
            "events": [event for _, event in blocks if event is not None],
            "cpu": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
            "switches": after.ru_nivcsw - before.ru_nivcsw,
            "resident": memory.resident(),
            "gpu_allocated": timing.gpu_bytes("memory_allocated"),
        }

    def describe(self, order: Message) -> Message:
        peak = self.inherited.total_peak()
        torch = sys.modules.get("torch")
        found = timing.accelerator()
        return {
            "peak": peak,
            "unmapped": self.inherited.unmapped,
            "gpu_peak": timing.gpu_bytes("max_memory_allocated"),
            "device": found[0] if found else "cpu",
            "gpu": timing.gpu_identity(),
            "threads": getattr(torch, "get_num_threads", _native_threads)(),
            "imported": _imported(self.spec["watch"]),
        }

    def profile(self, order: Message) -> Message:
        seeding.seed()
        if self.allocations is not None:
            timing.time_once(self.work)
            return self.allocations.finish()
        return profiling.PASSES[order["pass"]](self.work, order)


def _wait_for_start(order: Message) -> float:
    """Line up with the other ranks, and return how late this one got a core."""
    if "core" in order:
        # Cores differ in speed from moment to moment, so both sides start a turn on the same one.
        with contextlib.suppress(AttributeError, OSError):
            allowed = os.sched_getaffinity(0)
            if order["core"] in allowed:
                os.sched_setaffinity(0, {order["core"]})
                os.sched_setaffinity(0, allowed)
    if "start" not in order:
        return 0.0
    time.sleep(max(0.0, order["start"] - time.clock_gettime(time.CLOCK_MONOTONIC)))
    return max(0.0, float(time.clock_gettime(time.CLOCK_MONOTONIC) - order["start"]))


def _native_threads() -> int | None:
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else None


def _imported(names: list[str]) -> Message:
    found = {}
    for name in names:
        module = sys.modules.get(name)
        if module is not None:
            version = getattr(module, "__version__", None)
            file = getattr(module, "__file__", None)
            found[name] = {"version": str(version) if isinstance(version, str) else None, "file": file}
    return found
