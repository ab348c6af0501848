"""A worker's life: set up, then answer the kit's orders until told to leave."""

from __future__ import annotations

import atexit
import contextlib
import os
import resource
import sys
import threading
import time
import traceback
import types
from typing import Any, NoReturn

from ..timing import clock, devices, memory
from . import activity, heap, loading, outputs, plain_loop, profiling, seeding, suites, tracing
from .channel import Channel
from .messages import (
    Call,
    ClockUse,
    Costs,
    Describe,
    Listed,
    Loop,
    Looped,
    Profile,
    Program,
    Raised,
    Ready,
    Repeat,
    SetUp,
    Span,
    State,
    Timings,
    Tried,
    Turn,
    WatchClock,
)
from .script import Script
from .stacks import is_ours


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
        loading.run(program, order.params, lambda work: _Server(program, work, inherited, allocations).answer(channel))
    except BaseException as error:
        fail(channel, error)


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
                listed.errors[label] = _described(contents)
            else:
                listed.benchmarks[label] = {name: benchmark.measures_memory for name, benchmark in contents.items()}
    except BaseException as error:
        fail(channel, error)
    channel.send(listed)


def fail(channel: Channel, error: BaseException) -> NoReturn:
    sys.setprofile(None)
    _flush()
    with contextlib.suppress(OSError):
        channel.send(_described(error))
    leave()


def _described(error: BaseException) -> Raised:
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if not is_ours(frame.filename)]
    causes: list[str] = []
    cause = error.__cause__
    while cause is not None and len(causes) < 10:
        causes.append(f"{type(cause).__name__}: {str(cause)[:500]}")
        cause = cause.__cause__
    return Raised(
        error=type(error).__name__,
        text=str(error)[:2000],
        causes=causes,
        missing_module=error.name if isinstance(error, ModuleNotFoundError) else None,
        in_library=any("-packages" in frame.filename for frame in described.stack[-1:]),
        traceback="".join(described.format())[-8000:],
    )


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
        self, program: Program, work: loading.Work, inherited: memory.Inherited, allocations: tracing.Tracer | None
    ) -> None:
        self.program = program
        self.work = work
        self.inherited = inherited
        self.allocations = allocations
        self.first_call = 0.0
        self.iterator: str | None = None
        self.spans: list[Span] = []

    def answer(self, channel: Channel) -> NoReturn:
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
            channel.send(Ready())
            while (order := channel.receive()) is not None:
                channel.send(handlers[type(order)](order))
        except BaseException as error:
            fail(channel, error)
        leave()

    def call(self, order: Call) -> State:
        seeding.seed()
        late = _wait_until(order.start_at)
        block, output = clock.time_once(self.work)
        if self.program.form != "lines" and isinstance(output, (types.GeneratorType, types.CoroutineType)):
            kind = type(output).__name__
            raise TypeError(f"the timed function returned a {kind}, which has done no work yet. Run it to its end")
        self.first_call = block.seconds + late
        self.iterator = type(output).__name__ if clock.is_lazy(output) else None
        if isinstance(self.work, Script):
            self.spans = self.work.keeper.spans()
            output = self.work.evidence(self.spans)
            # Lines that the user has named say nothing of how the script ends.
            if self.program.lines is None:
                self.first_call += clock.time_once(_shut_down)[0].seconds
        state = self.state()
        if order.save_output_to:
            outputs.save(output, order.save_output_to)
            # Saving takes memory that is not the workload's.
            self.inherited = self.inherited._replace(peak=state.peak)
            memory.reset_peak()
        return state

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
        in_use = devices.in_use()
        return State(
            first_call=self.first_call,
            iterator=self.iterator,
            peak=self.inherited.total_peak(),
            unmapped=self.inherited.unmapped,
            gpu_peak=in_use.memory("allocated", "peak"),
            device=in_use.name,
            gpu=in_use.identity(),
            gpu_room=in_use.room(),
            tf32=in_use.rounds_to_tf32(),
            threads=getattr(sys.modules.get("torch"), "get_num_threads", _native_threads)(),
            imported={name: _origin(sys.modules[name]) for name in self.program.watch if sys.modules.get(name)},
            spans=self.spans,
            spans_cut_short=isinstance(self.work, Script) and self.work.keeper.is_cut_short,
            timed_calls=self.work.keeper.calls if isinstance(self.work, Script) else 0,
            import_seconds=self.program.import_seconds,
            import_size=self.program.import_size,
        )

    def profile(self, order: Profile) -> Costs:
        seeding.seed()
        if self.allocations is not None:
            clock.time_block(self.work, order.calls, order.limit)
            costs = self.allocations.finish(Costs())
        else:
            costs = profiling.profile(self.work, order)
        return costs._replace(modules=sorted({name.partition(".")[0] for name in list(sys.modules)}))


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


def _native_threads() -> int | None:
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else None


def _origin(module: types.ModuleType) -> tuple[str | None, str | None]:
    version = getattr(module, "__version__", None)
    return str(version) if isinstance(version, str) else None, getattr(module, "__file__", None)
