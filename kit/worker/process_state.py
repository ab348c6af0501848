"""What a process that runs a workload can tell of itself: its memory, its device, its imports and its errors."""

from __future__ import annotations

import os
import sys
import traceback
import types

from ..timing import devices, memory
from .messages import Program, Raised, State
from .stacks import is_ours

MAX_STRAYS = 100


class WorkloadError(Exception):
    """The workload has failed in another process."""

    def __init__(self, raised: Raised) -> None:
        self.raised = raised


def read(program: Program, inherited: memory.Inherited) -> State:
    """Return its state, with nothing yet of any call."""
    in_use = devices.in_use()
    return State(
        first_call=0,
        iterator=None,
        peak=inherited.total_peak(),
        unmapped=inherited.unmapped,
        gpu_peak=in_use.memory("allocated", "peak"),
        device=in_use.name,
        gpu=in_use.identity(),
        gpu_room=in_use.room(),
        tf32=in_use.rounds_to_tf32(),
        threads=getattr(sys.modules.get("torch"), "get_num_threads", _native_threads)(),
        imported={name: _origin(sys.modules[name]) for name in program.watch if sys.modules.get(name)},
        spans=[],
        spans_cut_short=False,
        timed_calls=0,
        import_seconds=program.import_seconds,
        import_size=program.import_size,
        strays=_imported_from(program.repository) if program.repository else [],
    )


def top_modules() -> list[str]:
    return sorted({name.partition(".")[0] for name in list(sys.modules)})


def described(error: BaseException) -> Raised:
    if isinstance(error, WorkloadError):
        return error.raised
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not is_ours(frame.filename)]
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
        in_library=any("-packages" in frame.filename for frame in summary.stack[-1:]),
        traceback="".join(summary.format())[-8000:],
        advice=vars(error).get("kit_advice", ""),
    )


def _imported_from(folder: str) -> list[str]:
    # Asking a lazy module for an attribute would import it.
    modules = (module for module in list(sys.modules.values()) if type(module) is types.ModuleType)
    files = (str(module.__dict__.get("__file__")) for module in modules)
    inside = (file for file in files if file.startswith(os.path.join(folder, "")) and not is_ours(file))
    return [file for file in inside if "-packages" + os.sep not in file][:MAX_STRAYS]


def _native_threads() -> int | None:
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else None


def _origin(module: types.ModuleType) -> tuple[str | None, str | None]:
    version = getattr(module, "__version__", None)
    return str(version) if isinstance(version, str) else None, getattr(module, "__file__", None)
