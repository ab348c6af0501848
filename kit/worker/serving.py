"""A worker's life: set up, then answer the kit's orders until told to leave."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import os
import resource
import sys
import threading
import time
import types
from typing import Any, NoReturn

from ..timing import clock, devices, memory
from . import (
    activity,
    cutoff,
    heap,
    late_imports,
    loading,
    outputs,
    plain_loop,
    process_state,
    profiling,
    seeding,
    suites,
    tracing,
)
from .channel import Channel
from .commands.command import Command
from .messages import (
    Call,
    ClockUse,
    Costs,
    Describe,
    Listed,
    Loop,
    Looped,
    Outline,
    Profile,
    Program,
    Ready,
    Repeat,
    SetUp,
    Span,
    State,
    StepLimit,
    Timings,
    Tried,
    Turn,
    WatchClock,
    misuse,
)
from .script import Script


def serve(channel: Channel, program: Program, order: SetUp, inherited: memory.Inherited) -> NoReturn:
    try:
        activity.adopt_orphans()
        if order.is_trial:
            _try_out(channel, program, order)
        if order.spy_of:
            activity.let_attach(order.spy_of)
        if order.heap_seed:
            heap.shuffle(order.heap_seed)
        allocations = tracing.trace_memory(order.trace, order.trace_seconds) if order.trace else None
        probe = _start_probe(program, *order.probe) if order.probe else None
        if probe and program.outline:
            program = program._replace(outline=Outline(*program.outline)._replace(is_counted=True))
        imports = late_imports.Watch()

        def answer(work: loading.Work) -> NoReturn:
            server = _Server(program, work, inherited, allocations, probe)
            server.answer(channel, Ready(late_imports=imports.imported()))

        loading.run(program, order.params, answer)
    except BaseException as error:
        fail(channel, error)


def _start_probe(program: Program, module: str, order: Any) -> Any:
    return importlib.import_module(f"..{module}", __package__).Probe(program, order)


def _try_out(channel: Channel, program: Program, order: SetUp) -> NoReturn:
    channel.send(Ready())
    if channel.receive() is not None:
        channel.send(Tried(suites.try_out(program, order.params)))
        channel.receive()
    leave()


def list_benchmarks(channel: Channel, program: Program) -> None:
    listed = Listed({}, {})
    try:
        for label, contents in suites.contents(program).items():
            if isinstance(contents, BaseException):
                listed.errors[label] = process_state.described(contents)
            else:
                listed.benchmarks[label] = {name: benchmark.measures_memory for name, benchmark in contents.items()}
    except BaseException as error:
        fail(channel, error)
    channel.send(listed)


def fail(channel: Channel, error: BaseException) -> NoReturn:
    sys.setprofile(None)
    _flush()
    with contextlib.suppress(OSError):
        channel.send(process_state.described(error))
    leave()


def leave() -> NoReturn:
    """Run the workload's exit handlers, but do not unwind into its script or wait for its threads."""
    with contextlib.suppress(BaseException):
        atexit._run_exitfuncs()
    _flush()
    os._exit(0)


def _shut_down() -> None:
    """Do what Python does at a script's end, which is part of its time."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def _flush() -> None:
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()


class _Server:
    def __init__(
        self,
        program: Program,
        work: loading.Work,
        inherited: memory.Inherited,
        allocations: tracing.Tracer | None,
        probe: Any,
    ) -> None:
        self.probe = probe
        self.program = program
        self.work = work
        self.inherited = inherited
        self.allocations = allocations
        self.first_call = 0.0
        self.iterator: str | None = None
        self.spans: list[Span] = []

    def answer(self, channel: Channel, ready: Ready) -> NoReturn:
        handlers: Any = {
            Call: self.call,
            Turn: self.turn,
            Loop: self.loop,
            Repeat: lambda order: plain_loop.repeat(self.work, order),
            Describe: lambda _: self.state(),
            WatchClock: lambda _: ClockUse(activity.watches_clock(self.work)),
            Profile: self.profile,
        }
        # Errors are sent from here, where a script's own `except` around the timed lines cannot swallow them.
        try:
            if self.program.threads and hasattr(sys.modules.get("torch"), "set_num_threads"):
                sys.modules["torch"].set_num_threads(self.program.threads)
            devices.in_use().wait()
            channel.send(ready)
            while (order := channel.receive()) is not None:
                channel.send(handlers[type(order)](order))
        except BaseException as error:
            fail(channel, error)
        leave()

    def call(self, order: Call) -> State:
        seeding.seed()
        self._limit_steps(order)
        late = _wait_until(order.start_at)
        began = time.perf_counter()
        with cutoff.allowed() as cut:
            block, output = clock.time_once(self.work)
        if cut.has_happened:
            return self._cut_off(time.perf_counter() - began)
        if self.program.form != "lines" and isinstance(output, (types.GeneratorType, types.CoroutineType)):
            kind = type(output).__name__
            raise misuse(f"the timed function returned a {kind}, which has done no work yet", "Run it to its end.")
        self.first_call = block.seconds + late
        self.iterator = type(output).__name__ if clock.is_lazy(output) else None
        if isinstance(self.work, Script):
            self.spans = self.work.spans()
            output = self.work.evidence(self.spans)
            # Lines that the user has named say nothing of how the script ends.
            if self.program.lines is None and not self.work.is_stopped:
                self.first_call += clock.time_once(_shut_down)[0].seconds
        state = self.state()
        if order.save_output_to:
            outputs.save(output, order.save_output_to)
            # Saving takes memory that is not the workload's.
            self.inherited = self.inherited._replace(peak=state.peak)
            memory.reset_peak()
        return state

    def _cut_off(self, seconds: float) -> State:
        self.first_call = seconds
        if not isinstance(self.work, Script):
            return self.state()._replace(is_cut_off=True)
        open_span, self.spans = self.work.keeper.open_span(), self.work.spans()
        return self.state()._replace(is_cut_off=True, open_span=open_span)

    def turn(self, order: Turn) -> Timings:
        _move_to(order.core)
        late = _wait_until(order.start_at)
        earlier = activity.now() if order.probe else None
        before, began = resource.getrusage(resource.RUSAGE_SELF), time.clock_gettime(time.CLOCK_MONOTONIC)
        blocks = [clock.time_block(self.work, order.calls, order.limit) for _ in range(order.blocks)]
        ended, after = time.clock_gettime(time.CLOCK_MONOTONIC), resource.getrusage(resource.RUSAGE_SELF)
        return Timings(
            activity=activity.now().since(earlier) if earlier else None,
            span=(began, ended),
            seconds=[block.seconds + late / order.total for block in blocks],
            events=[block.event_seconds for block in blocks if block.event_seconds is not None],
            calls=sum(block.calls for block in blocks),
            overlap=max(block.overlap for block in blocks),
            cpu=after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
            switches=after.ru_nivcsw - before.ru_nivcsw,
            resident=memory.resident(),
            gpu_allocated=devices.in_use().memory(),
            aside=min(block.aside for block in blocks),
        )

    def loop(self, order: Loop) -> Looped:
        turns, deadline = [], time.monotonic() + order.limit
        for _ in range(order.turns):
            turns.append(self.turn(Turn(order.blocks, order.calls, limit=order.limit / order.blocks)))
            if time.monotonic() > deadline:
                break
        return Looped(turns)

    def state(self) -> State:
        state = process_state.read(self.program, self.inherited)
        state = state._replace(first_call=self.first_call, iterator=self.iterator, spans=self.spans)
        return self.work.state(state) if isinstance(self.work, (Script, Command)) else state

    def profile(self, order: Profile) -> Costs:
        seeding.seed()
        self._limit_steps(order)
        if order.tool == "probe":
            costs = Costs(probed=self.probe.record(self.work))
        elif self.allocations is not None:
            clock.time_block(self.work, order.calls, order.limit)
            costs = self.allocations.finish(Costs())
        elif order.span and order.tool != "plain" and isinstance(self.work, Command):
            costs = self.work.profiled(order)
        else:
            costs = profiling.profile(self.work, order)
        return costs._replace(modules=costs.modules or process_state.top_modules())

    def _limit_steps(self, order: Call | Profile) -> None:
        if isinstance(self.work, (Script, Command)):
            self.work.step_limit = StepLimit(*order.step_limit)


def _move_to(core: int | None) -> None:
    """Cores differ in speed from moment to moment, so both sides start a turn on the same one."""
    with contextlib.suppress(AttributeError, OSError):
        allowed = os.sched_getaffinity(0)
        if core in allowed:
            os.sched_setaffinity(0, {core})
            os.sched_setaffinity(0, allowed)


def _wait_until(start: float | None) -> float:
    """Line up with the other ranks, and return how late this one got a core."""
    if start is None:
        return 0.0
    time.sleep(max(0.0, start - time.clock_gettime(time.CLOCK_MONOTONIC)))
    return max(0.0, time.clock_gettime(time.CLOCK_MONOTONIC) - start)
