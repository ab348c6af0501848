"""The untimed passes that show where a call's time goes."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections import defaultdict
from typing import Any, Callable

from . import operators, timing
from .messages import Costs, Profile
from .stacks import Stack, listed, stack_of
from .tracing import Tracer

SAMPLE_EVERY = 0.001


class _Sampler(threading.Thread):
    """Unlike a tracer, a sampler does not inflate code that makes many small calls."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.weights: dict[Stack, float] = defaultdict(float)
        self.threaded = 0.0
        self.main = threading.get_ident()
        self.done = False
        self.cpu: dict[int, float] = {}

    def run(self) -> None:
        last = time.perf_counter()
        while not self.done:
            time.sleep(SAMPLE_EVERY)
            frames = sys._current_frames()
            elapsed = time.perf_counter() - last
            last += elapsed
            main = stack_of(frames.get(self.main))
            helpers = [i for i in frames if i not in (self.main, self.ident) and self._is_busy(i, elapsed)]
            # A helper thread works for whatever the main thread is waiting in.
            stacks = [main + stack_of(frames[i]) for i in helpers]
            if self._is_busy(self.main, elapsed) or not stacks:
                stacks.append(main)
            for stack in stacks:
                self.weights[stack] += elapsed / len(stacks)
            self.threaded += elapsed if helpers else 0

    def _is_busy(self, thread: int, elapsed: float) -> bool:
        # Asking for the clock of a thread that has ended can crash, so only known live ones are asked.
        if not any(alive.ident == thread for alive in threading.enumerate()):
            return False
        with contextlib.suppress(AttributeError, OSError):
            now = time.clock_gettime(time.pthread_getcpuclockid(thread))
            before, self.cpu[thread] = self.cpu.get(thread, now), now
            return now - before > elapsed / 10
        return False


def sample(work: Callable[[], Any], order: Profile) -> Costs:
    sampler = _Sampler()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(SAMPLE_EVERY / 2)
    sampler.start()
    try:
        seconds = timing.time_block(work, order.calls).seconds
    finally:
        sampler.done = True
        sampler.join()
        sys.setswitchinterval(interval)
    return Costs(seconds, listed(sampler.weights, order.calls), threaded=sampler.threaded / order.calls / seconds)


def trace(work: Callable[[], Any], order: Profile) -> Costs:
    """Count the calls of one call, and record torch's operators if it uses any."""
    torch = sys.modules.get("torch")
    tracer = Tracer(time.perf_counter, order.limit)
    with operators.Recording(torch, kernels=False) as recording:
        start = time.perf_counter()
        tracer.start(getattr(getattr(torch, "autograd", None), "_get_sequence_nr", None))
        try:
            timing.time_once(work)
        finally:
            sys.setprofile(None)
        seconds = time.perf_counter() - start
    return tracer.finish(recording.summarize(tracer.sequence, order.limit))._replace(seconds=seconds)


def kernels(work: Callable[[], Any], order: Profile) -> Costs:
    with operators.Recording(sys.modules.get("torch"), kernels=True) as recording:
        timing.time_once(work)
    return recording.summarize([], order.limit)


TOOLS = {"sampler": sample, "tracer": trace, "kernels": kernels}
