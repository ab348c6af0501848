"""Follow one Python process of a command, and leave a record of it for the worker that started the command."""

from __future__ import annotations

import atexit
import json
import os
import sys
from typing import Any, NamedTuple

from ...timing import memory
from .. import process_state, seeding
from ..messages import Costs, Profile, Program, StepLimit
from ..steps import hooks
from ..steps.recorder import StepRecorder

ORDER_FILE, RECORD_SUFFIX = "order", ".record"


class Order(NamedTuple):
    # When the command began, and the fields of a `Program`, a `StepLimit` and perhaps a `Profile`.
    started: float
    program: Any
    step_limit: Any
    profile: Any


class Record(NamedTuple):
    # The fields of a `State`, of the `Raised` that ended the process, and of its `Costs`.
    state: Any
    error: Any
    costs: Any


def follow(folder: str) -> None:
    """A process that outlives its command finds no order, and is left alone."""
    if os.path.exists(path := os.path.join(folder, ORDER_FILE)):
        with open(path) as file:
            _Child(folder, Order(*json.load(file)))


class _Child:
    def __init__(self, folder: str, order: Order) -> None:
        self.folder = folder
        self.program = Program(*order.program)
        self.steps = StepRecorder(order.started, StepLimit(*order.step_limit), self.write)
        self.tool = None
        self.written_by: set[int] = set()
        seeding.begin(self.program.device)
        if order.profile:
            from ..profiling import tool_for

            profile = Profile(*order.profile)
            self.tool = tool_for(profile)
            self.steps.watch(*profile.span, self.tool)  # type: ignore[misc, call-arg, arg-type]
        if not self.program.step:
            hooks.replace_clocks()
        hooks.follow(self.steps, self.program.step, self.program.project, sys.modules["__main__"].__dict__)
        atexit.register(self.write)

    def write(self) -> None:
        """Write the record once: when there are enough steps, or else at the exit. The process goes on."""
        if os.getpid() in self.written_by or not os.path.isdir(self.folder):
            return
        self.written_by.add(os.getpid())
        state = process_state.read(self.program, memory.Inherited())
        state = state._replace(spans=self.steps.spans(), steps=self.steps.seen())
        error = getattr(sys, "last_value", None)
        costs = self.tool.finish()._replace(modules=process_state.top_modules()) if self.tool else Costs()
        path = os.path.join(self.folder, str(os.getpid()))
        with open(path, "w") as file:
            json.dump(Record(state, error and process_state.described(error), costs), file)
        os.replace(path, path + RECORD_SUFFIX)
