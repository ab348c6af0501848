"""Measure code in this very interpreter: a quick look, with no environments and no verdict."""

import dataclasses
import functools
import inspect
import itertools
import math
import numbers
import random
import statistics
import time
import types
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, NoReturn, overload

from kit.base.errors import InputError
from kit.base.student import fixed_interval
from kit.timing import clock
from kit.timing.clock import Block
from kit.timing.measurement import NOT_A_DECORATOR, Measurement, Measurements
from kit.timing.monitor import ResourceMonitor
from kit.timing.nvml import UTILIZATION_LAG

BLOCK_SECONDS = 0.001
DEVICE_BLOCK_SECONDS = 0.02
MIN_BLOCKS = 3
# Neighbouring rounds share the machine's drift, so the interval is over this many longer runs of rounds.
BATCHES = 8
MAX_PARTS = 1000

Function = Callable[[], Any]
_NOTHING: Any = object()
_random = random.Random()


@overload
def measure() -> "_WithBlock": ...
@overload
def measure(fn: Function, budget: float = 1.0) -> Measurement: ...
@overload
def measure(fn: Mapping[str, Function], budget: float = 1.0) -> Measurements: ...
def measure(fn: Any = _NOTHING, budget: Any = 1.0, *arguments: Any, **keywords: Any) -> Any:
    """Measure time and memory, waiting for the GPU if the code uses one.

    `measure(f)` warms `f` up, then calls it for about `budget` seconds. `measure({"a": f, "b": g})` interleaves
    several, and gives each a ratio to the first. `with measure() as m:` measures its block, which runs once.
    """
    if fn is _NOTHING:
        return _WithBlock()
    if arguments or keywords or not isinstance(budget, numbers.Real):
        raise InputError(f"measure passes no arguments on. Write kit.measure(lambda: {_name(fn)}(...)).")
    if not 0 < float(budget) < math.inf:
        raise InputError(f"budget cannot be {budget!r}. Give a number of seconds above zero.")
    if isinstance(fn, Mapping) and not callable(fn):
        return _side_by_side(fn, float(budget))
    return _alone(_checked(fn), float(budget))[0]


class _WithBlock:
    def __enter__(self) -> Measurement:
        # It has no fields until the block ends, so that reading one too soon cannot give a wrong figure.
        self.found = object.__new__(_Unfinished)
        self.monitor = ResourceMonitor().__enter__()
        self.stopwatch = clock.Stopwatch()
        return self.found

    def __exit__(self, *_: Any) -> None:
        try:
            block = self.stopwatch.stop()
        finally:
            self.monitor.__exit__()
        self.found.__class__ = Measurement  # type: ignore[assignment]
        vars(self.found).update(
            vars(Measurement(first_call=block.seconds, **_times([block]), **self.monitor.figures()))
        )

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(NOT_A_DECORATOR)

    def __repr__(self) -> str:
        return "Nothing was measured. Write `with kit.measure() as m:`, or kit.measure(function)."


class _Unfinished(Measurement):
    def __getattribute__(self, name: str) -> Any:
        if name in Measurement.__annotations__:
            raise InputError(f"{name} is known only once the with block has ended. Read it after the block.")
        return super().__getattribute__(name)


def _name(fn: Any) -> str:
    name = getattr(fn, "__name__", "")
    return name if name.isidentifier() else "f"


def _needs_arguments(fn: Any) -> bool:
    try:
        # A torch module takes anything, and passes it on to its `forward`.
        inspect.signature(getattr(fn, "forward", fn), follow_wrapped=False).bind()
    except TypeError:
        return True
    except ValueError:
        # Some built-ins have no signature.
        return False
    return False


def _checked(fn: Any) -> Function:
    if isinstance(fn, list | tuple) and fn and all(map(callable, fn)):
        raise InputError('Give each function a name, as in kit.measure({"old": f, "new": g}).')
    if not callable(fn) or isinstance(fn, Measurement):
        raise InputError(f"measure takes a function, and got {type(fn).__name__}. Write kit.measure(lambda: ...).")
    if _needs_arguments(fn):
        raise InputError(
            f"{_name(fn)} needs arguments, and measure is not a decorator. Write kit.measure(lambda: {_name(fn)}(...))."
        )
    return fn  # type: ignore[no-any-return]


def _first_call(fn: Function) -> tuple[float, tuple[str, ...]]:
    """Return its seconds, and the types of the lazy objects inside its output."""
    block, output = clock.time_once(fn)
    name = _name(fn)
    if isinstance(output, types.FunctionType | types.MethodType | functools.partial):
        raise InputError(
            f"{name} returned a function, which was never called. To time that one, write kit.measure({name}()). "
            f"To time its making, write kit.measure(lambda: [{name}()])."
        )
    if finishing := clock.finishing_call(output):
        advice = f"Write kit.measure(lambda: {finishing.format(f'{name}()')})"
        if isinstance(output, AsyncIterator) and not isinstance(output, Iterator):
            advice += ", with `async def drain(items): return [item async for item in items]`"
        if isinstance(output, types.CoroutineType):
            # Python would warn that it was never awaited.
            output.close()
        raise InputError(
            f"{name} returned a lazy {type(output).__name__}, whose work would not be timed. {advice}. "
            f"To time only its making, write kit.measure(lambda: [{name}()])."
        )
    kinds = dict.fromkeys(type(part).__name__ for part in _parts(output) if clock.is_lazy(part))
    return block.seconds, tuple(kinds)


def _parts(output: Any) -> list[Any]:
    """Return what plain containers hold, breadth first, as far as a quick look goes."""
    parts = [output]
    for part in parts:
        if isinstance(part, list | tuple | dict):
            parts += itertools.islice(part.values() if isinstance(part, dict) else part, MAX_PARTS - len(parts))
    return parts


def _alone(fn: Function, budget: float) -> tuple[Measurement, int]:
    """Return the measurement, and the number of calls in each of its blocks."""
    with ResourceMonitor() as monitor:
        first, lazy = _first_call(fn)
        calls = _warm_up(fn, budget)
        deadline = time.perf_counter() + (max(budget, 2 * UTILIZATION_LAG) if monitor.gpu else budget)
        blocks: list[Block] = []
        while len(blocks) < MIN_BLOCKS or time.perf_counter() < deadline:
            blocks.append(clock.time_block(fn, calls))
    return Measurement(first_call=first, lazy=lazy, **_times(blocks), **monitor.figures()), calls


def _warm_up(fn: Function, budget: float) -> int:
    """Return how many calls a block should have."""
    calls, deadline = 1, time.perf_counter() + budget / 10
    while True:
        block = clock.time_block(fn, calls)
        seconds = max(block.seconds, 1e-8)
        unbroken = clock.calls_to_overlap(seconds, block.overlap, budget / MIN_BLOCKS)
        calls = max(unbroken, int((DEVICE_BLOCK_SECONDS if block.overlap else BLOCK_SECONDS) / seconds))
        if time.perf_counter() > deadline:
            return calls


def _times(blocks: list[Block]) -> dict[str, Any]:
    events = [block.event_seconds for block in blocks if block.event_seconds is not None]
    return {
        "time": statistics.median(block.seconds for block in blocks),
        "event_time": statistics.median(events) if events else None,
        "calls": sum(block.calls for block in blocks),
        "samples": tuple(block.seconds for block in blocks),
    }


def _side_by_side(named: Mapping[str, Any], budget: float) -> Measurements:
    """Each first runs alone, for its memory and its first call. Then they are interleaved, for their times."""
    if not named:
        raise InputError('There is nothing to measure. Write kit.measure({"old": f, "new": g}).')
    functions = {name: _checked(fn) for name, fn in named.items()}
    alone = {name: _alone(fn, budget / 5) for name, fn in functions.items()}
    blocks: dict[str, list[Block]] = {name: [] for name in functions}
    first = next(iter(functions))
    deadline = time.perf_counter() + budget * len(functions)
    while len(blocks[first]) < BATCHES or time.perf_counter() < deadline:
        for name in _random.sample(list(functions), len(functions)):
            blocks[name].append(clock.time_block(functions[name], alone[name][1]))
    measurements = Measurements(
        {name: dataclasses.replace(alone[name][0], **_times(blocks[name])) for name in functions}
    )
    for name, measurement in measurements.items():
        if name == first:
            measurement.ratio = 1.0
        else:
            measurement.ratio, measurement.low, measurement.high = _ratio(
                measurements[first].samples, measurement.samples
            )
    return measurements


def _ratio(old: tuple[float, ...], new: tuple[float, ...]) -> tuple[float, float, float]:
    logs = [math.log(max(b, 1e-9) / max(a, 1e-9)) for a, b in zip(old, new, strict=True)]
    ends = [len(logs) * batch // BATCHES for batch in range(BATCHES + 1)]
    interval = fixed_interval([statistics.median(logs[a:b]) for a, b in itertools.pairwise(ends)], alpha=0.05)
    return math.exp(interval.centre), math.exp(interval.low), math.exp(interval.high)
