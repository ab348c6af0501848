"""Drive a workload that is a suite: a module whose `suite` lists its benchmarks, and runs one by its name."""

from __future__ import annotations

import sys
import types
from typing import Any, Callable, NoReturn

from ..timing.clock import Resetting
from . import seeding
from .messages import BENCHMARK, Program


def prepare(program: Program) -> None:
    module = sys.modules[program.module] = types.ModuleType(program.module)
    module.__file__ = program.path
    seeding.begin(program.device)
    exec(compile(program.source, program.path, "exec", dont_inherit=True), module.__dict__)
    if program.will_fork:
        module.suite.load(program.benchmarks)


def contents(program: Program) -> dict[str, Any]:
    suite = sys.modules[program.module].suite
    return dict(suite.read(list(suite.files)))


def run(program: Program, params: dict[str, Any], serve: Callable[[Callable[[], Any]], NoReturn]) -> NoReturn:
    def hand_over(work: Callable[[], Any], reset: Callable[[], None] | None = None, once: bool = False) -> NoReturn:
        if reset is None:
            serve(work)

        def seed_and_reset() -> None:
            # The sides may make different numbers of calls, and each call must get the same random input.
            seeding.seed()
            reset()

        serve(Resetting(work, seed_and_reset))

    _run(program, params, hand_over)
    raise RuntimeError("the benchmark ended before the call that its trial run made")


def try_out(program: Program, params: dict[str, Any]) -> bool:
    """Let the benchmark run to its end. Return whether it asks to be called only once."""
    asked: list[bool] = []
    _run(program, params, lambda work, reset=None, once=False: asked.append(once))
    if not asked:
        raise NotImplementedError("It ends without naming a call to time")
    return asked[0]


def _run(program: Program, params: dict[str, Any], serve: Callable[..., None]) -> None:
    seeding.seed()
    sys.modules[program.module].suite.run(params[BENCHMARK], serve)
