"""Measure a function in this very interpreter: a quick look, with no environments and no verdict."""

import html
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kit.base.errors import InputError
from kit.base.figures import amount, count
from kit.bench import gpu
from kit.bench.watching import UTILIZATION_LAG, Steady
from kit.model.samples import MIB
from kit.worker import memory, timing

BLOCK_SECONDS = 0.001
FEWEST_BLOCKS = 3


@dataclass(frozen=True, repr=False)
class Measurement:
    """Times are seconds per call, sizes are MiB, and utilization is in percent. None was not measured."""

    time: float
    first_call: float
    event_time: float | None
    host_memory: float
    gpu_memory: float | None
    gpu_utilization: float | None
    calls: int
    samples: tuple[float, ...] = field(default=())

    def _rows(self) -> list[tuple[str, str]]:
        low, _, high = statistics.quantiles(self.samples, method="inclusive")
        spread = f"middle half {amount(low, 's')} to {amount(high, 's')}, {count(self.calls, 'call')}"
        figures = [
            ("first call", self.first_call, "s"),
            ("CUDA event time", self.event_time, "s"),
            ("peak host memory", self.host_memory, "MiB"),
            ("peak GPU memory", self.gpu_memory, "MiB"),
            ("GPU utilization", self.gpu_utilization, "%"),
        ]
        rest = [(name, amount(value, unit)) for name, value, unit in figures if value is not None]
        return [("time", f"{amount(self.time, 's')} ({spread})"), *rest]

    def __repr__(self) -> str:
        return "\n".join(f"{name:<18}{value}" for name, value in self._rows())

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left">{1}</{0}>'
        rows = (cell.format("th", name) + cell.format("td", html.escape(value)) for name, value in self._rows())
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def measure(fn: Callable[[], Any], budget: float = 1.0) -> Measurement:
    """Warm `fn` up, then time it for about `budget` seconds, waiting for the GPU if it uses one."""
    if not callable(fn):
        raise InputError(f"measure takes a function, and got {type(fn).__name__}. Write measure(lambda: ...).")
    if not budget > 0:
        raise InputError(f"budget cannot be {budget!r}. Give a number of seconds above zero.")
    memory.reset_peak()
    if cuda := timing.cuda():
        for index in timing.used_gpus(cuda):
            cuda.reset_peak_memory_stats(index)
    first = timing.time_once(fn)[0]
    calls = 1
    warm_until = time.perf_counter() + budget / 10
    while True:
        calls = max(1, int(BLOCK_SECONDS / max(timing.time_block(fn, calls).seconds, 1e-8)))
        if time.perf_counter() > warm_until:
            break
    steady = Steady(None, gpu.find(timing.gpu_identity()))
    blocks = _time_blocks(fn, calls, max(budget, 2 * UTILIZATION_LAG) if steady.gpu else budget, steady)
    events = [event for block in blocks if (event := block.event_seconds) is not None]
    on_gpu = timing.gpu_bytes("max_memory_allocated")
    return Measurement(
        time=statistics.median(block.seconds for block in blocks),
        first_call=first,
        event_time=statistics.median(events) if events else None,
        host_memory=memory.peak() / MIB,
        gpu_memory=None if on_gpu is None else on_gpu / MIB,
        gpu_utilization=steady.utilization,
        calls=calls * len(blocks),
        samples=tuple(block.seconds for block in blocks),
    )


def _time_blocks(fn: Callable[[], Any], calls: int, seconds: float, steady: Steady) -> list[timing.Block]:
    done = threading.Event()

    def watch() -> None:
        while steady.gpu and not done.wait(0.1):
            steady()

    threading.Thread(target=watch, daemon=True).start()
    blocks: list[timing.Block] = []
    deadline = time.perf_counter() + seconds
    try:
        while len(blocks) < FEWEST_BLOCKS or time.perf_counter() < deadline:
            blocks.append(timing.time_block(fn, calls))
    finally:
        done.set()
    return blocks
