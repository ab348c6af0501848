"""The graph breaks and recompilations of torch.compile, as dynamo itself lists them."""

from __future__ import annotations

import functools
import re
import sys
from collections import Counter
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .messages import Operation, Place
from .places import NOWHERE, Places, is_shown
from .simulator import Simulator

MAX_REASON = 160


def without_kernels(simulator: Simulator) -> None:
    """Have dynamo trace as usual, and then run the graph's operators one by one."""
    plain = torch.compile

    @functools.wraps(plain)
    def compile_eagerly(*arguments: Any, mode: Any = None, options: Any = None, **keywords: Any) -> Any:
        simulator.stand_ins[_UNFUSED if hasattr(TorchDispatchMode, "ignore_compile_internals") else _UNTRACED] = None
        return plain(*arguments, **{**keywords, "backend": "eager"})

    torch.compile = compile_eagerly


_UNFUSED = "torch.compile traced the code, but made no kernels. A GPU would fuse many of these operators."
_UNTRACED = "This release of torch compiles nothing while its work is counted, so graph breaks go unseen."


def so_far(places: Places) -> Counter[tuple[Place, Operation]]:
    events: Counter[tuple[Place, Operation]] = Counter()
    if (dynamo := sys.modules.get("torch._dynamo.utils")) is None:
        return events
    for graph_break in dynamo.graph_break_reasons:
        frames = [frame for frame in graph_break.user_stack if is_shown(frame.filename)][-1:]
        found = (Place(places.file_name(one.filename), _original(one.name), one.lineno) for one in frames)
        events[next(found, NOWHERE), _event("graph break", graph_break.reason)] += 1
    for code, failures in dynamo.guard_failures.items():
        # Each recompilation adds a failure for every earlier version of the code, the first version included.
        of_first = [failure for failure in failures if re.match(r"\d+/0: ", failure)] or failures
        place = places.of([(code, code.co_firstlineno)]) if is_shown(code.co_filename) else NOWHERE
        for failure in of_first:
            events[place, _event("recompilation", failure.partition(": ")[2])] += 1
    return events


def _event(effect: str, reason: str) -> Operation:
    """Addresses and ids differ from run to run, and the size that missed a guard from one failure to the next."""
    first_line = re.sub(r"0x[0-9a-f]+|\d{9,}", "…", reason.strip().partition("\n")[0].partition("  #")[0])
    return Operation(effect, effect=effect, reason=re.sub(r"[.,]? expected .*", "", first_line)[:MAX_REASON])


def _original(name: str) -> str:
    """Return the function that dynamo has split at a graph break."""
    return re.sub(r"^(torch_dynamo_resume_in_)+|(_at_\d+)+$", "", name)
