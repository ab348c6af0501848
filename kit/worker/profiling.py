"""The untimed passes that show where a call's time goes."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections import defaultdict
from typing import Any, Callable

from ..timing import clock, devices
from . import cutoff, describing, operators
from .messages import Costs, Profile
from .script import Script
from .stacks import Stack, listed, stack_of
from .tracing import Tracer

SAMPLE_EVERY = 0.001
MAX_OPERATOR_CALLS = 2000


class _Sampler(threading.Thread):
    """Unlike a tracer, a sampler does not inflate code that makes many small calls."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.weights: dict[Stack, float] = defaultdict(float)
        self.threaded = 0.0
        self.main = threading.get_ident()
        self.done = False
        # When the present stretch began, or None between stretches.
        self.since: float | None = None
        self.cpu: dict[int, float] = {}

    def run(self) -> None:
        last = time.perf_counter()
        while not self.done:
            time.sleep(SAMPLE_EVERY)
            frames, since = sys._current_frames(), self.since
            if since is None:
                continue
            before, last = max(last, since), time.perf_counter()
            elapsed = last - before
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


class _Sampling:
    """Samples from each `begin` to its `end`."""

    def __init__(self, order: Profile) -> None:
        self.seconds, self.calls = 0.0, 0
        self.interval = sys.getswitchinterval()
        sys.setswitchinterval(SAMPLE_EVERY / 2)
        self.sampler = _Sampler()
        self.sampler.start()

    def begin(self) -> None:
        self.sampler.since = self.began = time.perf_counter()

    def end(self, calls: int) -> None:
        self.sampler.since = None
        self.seconds += time.perf_counter() - self.began
        self.calls += calls

    def finish(self) -> Costs:
        self.sampler.done = True
        self.sampler.join()
        sys.setswitchinterval(self.interval)
        calls, threaded = max(1, self.calls), self.sampler.threaded / max(self.seconds, 1e-9)
        return Costs(self.seconds / calls, listed(self.sampler.weights, calls), threaded)


class _Tracing:
    """Counts the calls of one stretch, and records torch's operators or kernels. Of several it keeps the second."""

    def __init__(self, order: Profile) -> None:
        self.order = order
        self.stretches = 0
        self.costs = Costs()

    def begin(self) -> None:
        self.stretches += 1
        if self.stretches > 2:
            return
        torch = sys.modules.get("torch")
        self.recording = operators.Recording(torch, kernels=self.order.tool == "kernels").__enter__()
        # The first call into CUDA that is recorded takes milliseconds.
        devices.in_use().wait()
        self.tracer = Tracer(time.perf_counter, self.order.limit)
        self.began = time.perf_counter()
        if self.order.tool == "tracer":
            self.tracer.start(getattr(getattr(torch, "autograd", None), "_get_sequence_nr", None))

    def end(self, calls: int) -> None:
        if self.stretches > 2:
            return
        sys.setprofile(None)
        seconds = time.perf_counter() - self.began
        self.recording.__exit__(None, None, None)
        costs = self.tracer.finish(self.recording.summarize(self.tracer.sequence, self.order.limit))
        self.costs = costs._replace(seconds=seconds, repeats=calls)

    def finish(self) -> Costs:
        sys.setprofile(None)
        return self.costs


class _Operators:
    """Records what torch's operators are given, in the same stretch that a tracer would keep."""

    def __init__(self, order: Profile) -> None:
        self.stretches = 0
        self.calls = describing.no_calls()

    def begin(self) -> None:
        self.stretches += 1
        if self.stretches <= 2:
            self.calls.clear()
            self.recorder = describing.operator_recorder(self.calls).__enter__()

    def end(self, calls: int) -> None:
        if self.stretches <= 2:
            self.recorder.__exit__(None, None, None)

    def finish(self) -> Costs:
        costliest = sorted(self.calls.items(), key=lambda entry: -entry[1][1])[:MAX_OPERATOR_CALLS]
        return Costs(operator_calls=[[*key, *totals] for key, totals in costliest])


def tool_for(order: Profile) -> Any:
    """Return what watches each stretch from a `begin` to an `end`, and gives their costs at its `finish`."""
    if order.tool == "holders":
        from .holders.search import HolderSearch

        return HolderSearch(order)
    return {"sampler": _Sampling, "tracer": _Tracing, "kernels": _Tracing, "operators": _Operators}[order.tool](order)


def profile(work: Callable[[], Any], order: Profile) -> Costs:
    is_resetting = isinstance(work, clock.Resetting)
    if order.tool == "plain":
        # It is watched from outside.
        with cutoff.allowed():
            return Costs(clock.time_block(work, order.calls, order.limit if is_resetting else None).seconds)
        return Costs()
    tool, cut = tool_for(order), cutoff.Cut()
    if order.span and isinstance(work, Script):
        work.watch(*order.span, tool)
        with cutoff.allowed() as cut:
            work()
        if cut.has_happened:
            work.keeper.end_watching()
    elif order.tool == "holders":
        tool.search_in(work)
    elif isinstance(work, clock.Resetting):
        deadline = time.perf_counter() + order.limit / 2
        for _ in range(order.calls if order.tool == "sampler" else 1):
            work.reset()
            tool.begin()
            clock.time_once(work.work)
            tool.end(1)
            if time.perf_counter() > deadline:
                break
    else:
        calls = order.calls if order.tool == "sampler" else 1
        # A stopwatch's events and questions to the allocator would be profiled as the workload's.
        used = devices.in_use()
        used.wait()
        tool.begin()
        with cutoff.allowed() as cut:
            output, _ = clock.repeat(work, calls, used.jax)
            (used if used.is_asynchronous else devices.in_use()).wait(output)
        tool.end(calls)
    costs: Costs = tool.finish()
    return costs._replace(cut_short=costs.cut_short or cut.has_happened)
