"""Time calls as a plain loop would: one after another, with one wait for the device at the end."""

from __future__ import annotations

import gc
import itertools
import math
import resource
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any, Callable, NamedTuple

from . import devices, jax_queues

# The wait that ends a block may add this share to the block's time.
WAIT_SHARE = 0.02
# However short the time, a block that needs more calls than this gets this many.
MIN_UNBROKEN = 8
# Waking from a wait takes less than this. Any longer, and another stream was still at work.
SIDE_STREAM_SECONDS = 2e-4


class Block(NamedTuple):
    """Wall time and CUDA event time, per call."""

    seconds: float
    event_seconds: float | None
    calls: int
    # The most that a plain loop could save on the whole block, where the host runs ahead of the device.
    overlap: float = 0
    # The untimed set-up of each call.
    aside: float = 0


class Stopwatch:
    """Runs from its making, once earlier work is done, until `stop` has seen the later work done too."""

    def __init__(self) -> None:
        self.devices = devices.in_use()
        has_events = self.devices.name == "cuda" and self.devices.indexes
        self.stream = self.devices.backend.current_stream(self.devices.indexes[0]) if has_events else None
        self.events = [self.devices.backend.Event(enable_timing=True) for _ in range(3 if has_events else 0)]
        # An event's first recording also creates it.
        for event in self.events:
            event.record(self.stream)
        if self.devices.jax is not None:
            jax_queues.prepare(self.devices.jax)
        self.devices.wait()
        self._record(0)
        self.start = time.perf_counter()

    def stop(self, output: Any = None, calls: int = 1) -> Block:
        launched = time.perf_counter()
        self._record(1)
        self.devices.wait(output)
        ended = time.perf_counter() if self.devices.is_asynchronous else launched
        self._record(2)
        if (now := devices.in_use()) != self.devices:
            # The calls have started a device.
            now.wait(output)
            ended = time.perf_counter()
        overlap = min((launched - self.start) / calls, ended - launched)
        event_seconds = self._event_seconds() / calls if self.events else None
        return Block((ended - self.start) / calls, event_seconds, calls, overlap)

    def _record(self, which: int) -> None:
        if self.events:
            self.events[which].record(self.stream)

    def _event_seconds(self) -> float:
        first, before_wait, after_wait = self.events
        after_wait.synchronize()
        has_side_stream = before_wait.elapsed_time(after_wait) / 1000 > SIDE_STREAM_SECONDS
        return float(first.elapsed_time(after_wait if has_side_stream else before_wait)) / 1000


class Resetting:
    """Work whose every call needs a set-up of its own, which is not timed."""

    def __init__(self, work: Callable[[], Any], reset: Callable[[], None]) -> None:
        self.work = work
        self.reset = reset

    def __call__(self) -> Any:
        self.reset()
        return self.work()

    def time_once(self) -> tuple[Block, Any]:
        self.reset()
        # The set-up's garbage is not the call's to collect.
        was_collecting = gc.isenabled()
        gc.disable()
        before, began = resource.getrusage(resource.RUSAGE_SELF), time.process_time()
        try:
            block, output = time_once(self.work)
        finally:
            used, after = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF)
            if was_collecting:
                gc.enable()
        # Little of a turn may be timed, and then one time slice of another program would outweigh all its calls.
        was_only_preempted = after.ru_nivcsw > before.ru_nivcsw and after.ru_nvcsw == before.ru_nvcsw
        if was_only_preempted and not devices.in_use().is_asynchronous:
            block = block._replace(seconds=min(block.seconds, used))
        return block, output

    def time_block(self, calls: int, limit: float | None) -> Block:
        began, blocks = time.perf_counter(), [self.time_once()[0]]
        while len(blocks) < calls and time.perf_counter() < began + (limit or math.inf):
            blocks.append(self.time_once()[0])
        made, events = len(blocks), [block.event_seconds for block in blocks if block.event_seconds is not None]
        seconds = sum(block.seconds for block in blocks) / made
        aside = (time.perf_counter() - began) / made - seconds
        return Block(seconds, sum(events) / len(events) if events else None, made, aside=aside)


def time_once(work: Callable[[], Any]) -> tuple[Block, Any]:
    if isinstance(work, Resetting):
        return work.time_once()
    stopwatch = Stopwatch()
    output = work()
    return stopwatch.stop(output), output


def time_block(work: Callable[[], Any], calls: int, limit: float | None = None) -> Block:
    """Time `calls` calls in a row, or as many as fit in about `limit` seconds."""
    if isinstance(work, Resetting):
        return work.time_block(calls, limit)
    stopwatch = Stopwatch()
    output, made = repeat(work, calls, stopwatch.devices.jax, stopwatch.start + (limit or math.inf))
    return stopwatch.stop(output, made)


def repeat(work: Callable[[], Any], calls: int, jax: Any, deadline: float = math.inf) -> tuple[Any, int]:
    """Return the output that JAX has yet to wait for, and how many calls were made."""
    # The clock is read so seldom that it adds little even to the shortest call.
    stride, made, output = min(256, calls // 16 + 1), 0, None
    while made < calls and (not made or time.perf_counter() < deadline):
        count = min(stride, calls - made)
        if jax is None:
            for _ in itertools.repeat(None, count):
                work()
        else:
            for _ in itertools.repeat(None, count):
                # This raises a call's failure, and bounds the queue. The host can still run one call ahead.
                earlier, output = output, work()
                if earlier is not None:
                    jax_queues.wait_for(jax, earlier)
                del earlier
        made += count
    return output, made


def is_lazy(output: object) -> bool:
    """Return whether `output` stands for work that is done only when it is consumed, awaited or asked for."""
    return finishing_call(output) is not None


def finishing_call(output: Any) -> str | None:
    """Return the code that does a lazy output's work, with {} for the output. It goes by protocol, not by type."""
    kind = type(output)
    if isinstance(output, (Iterator, AsyncIterator)):
        # A file iterates over its lines, but opening or writing it was the work.
        if hasattr(output, "read") or hasattr(output, "write"):
            return None
        return "list({})" if isinstance(output, Iterator) else "asyncio.run(drain({}))"
    if hasattr(kind, "add_done_callback") and hasattr(kind, "done"):
        if output.done():
            return None
        return "(task := {}).get_loop().run_until_complete(task)" if isinstance(output, Awaitable) else "{}.result()"
    if isinstance(output, Awaitable):
        return "asyncio.run({})"
    # A graph of tasks, as in dask and xarray, or a query's plan, as in polars and Spark.
    if hasattr(kind, "__dask_graph__") and output.__dask_graph__() is not None:
        return "{}.compute()"
    return "{}.collect()" if hasattr(kind, "explain") and hasattr(kind, "collect") else None


def calls_to_overlap(seconds: float, overlap: float, limit: float) -> int:
    """Return how many calls in a row it takes for the wait at their end not to matter, or those that fit `limit`."""
    needed = math.ceil(min(overlap / seconds, 1) / WAIT_SHARE)
    return max(1, min(needed, max(MIN_UNBROKEN, int(limit / seconds))))
