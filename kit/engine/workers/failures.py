"""Say why a worker failed."""

import re
import signal

from kit.model.comparison import Failure, Phase
from kit.model.frontend import format_option
from kit.worker.messages import Raised

_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|can(no|')t allocate memory|bad_alloc", re.IGNORECASE)
_CANNOT_BE_HAD = re.compile(r"\b(?!Module)\w*(NotFound|Gated|Connect|HTTP|URL|HFValidation|OSError|OfflineMode|Proxy)")
_NO_GPU = re.compile(
    r"no NVIDIA driver|not compiled with CUDA|No (CUDA|HIP) GPUs|CUDA driver version is insufficient"
    r"|cuda\.is_available\(\) is False|CUDA is not available|Cannot access accelerator"
)


def _during(phase: Phase) -> str:
    return "in a repeated call" if phase == "later call" else f"in the {phase}"


def from_error(raised: Raised, phase: Phase) -> Failure:
    text = raised.text.strip()[:500]
    error = f"{raised.error}: {text}".removesuffix(": ")
    if raised.causes and raised.causes[-1].partition(": ")[2][:80] not in error:
        error += f" (from {raised.causes[-1]})"
    failure = Failure(kind="error", phase=phase, cause=f"{error}, {_during(phase)}", log=raised.traceback)
    failure.missing_module, failure.in_library = raised.missing_module, "site-packages" in raised.traceback
    failure.lacks = bool(_CANNOT_BE_HAD.search(" ".join([raised.error, *raised.causes])))
    failure.needs_gpu = bool(_NO_GPU.search(error))
    failure.blames_fork = "fork" in error.lower()
    if _OUT_OF_MEMORY.search(error):
        failure.kind = "memory"
    elif raised.error == "NotImplementedError" and not raised.in_library:
        # The workload's way to say that a case does not apply. From a library, it is a fault like any other.
        failure.kind, failure.cause = "unsupported", text or error
    elif raised.error == "SystemExit":
        failure.cause = f"The workload called sys.exit({raised.text}) {_during(phase)}"
    elif raised.advice:
        failure.advice = raised.advice
    elif "Duplicate GPU detected" in raised.text:
        failure.advice = f"NCCL needs a GPU for each rank. Lower {format_option('ranks')}, or use the gloo backend."
    elif raised.error == "EOFError":
        failure.advice = "A workload has no standard input. Pass what it needs as arguments."
    elif phase == "later call":
        failure.advice = f"The first call worked. If the call cannot be repeated, use {format_option('once', True)}."
    return failure


def from_exit(status: int, phase: Phase, oom_killer_ran: bool) -> Failure:
    if status == -signal.SIGKILL and oom_killer_ran:
        cause = f"The system killed the worker for lack of memory, {_during(phase)}"
        return Failure(kind="memory", phase=phase, cause=cause)
    names = {-number: f"was killed by {number.name} ({signal.strsignal(number)})" for number in signal.Signals}
    ending = names.get(status, f"exited with status {status}")
    return Failure(kind="crash", phase=phase, cause=f"The worker {ending}, {_during(phase)}")


def from_timeout(timeout: float, phase: Phase) -> Failure:
    advice = f"The log shows where it was. If it only needs longer, raise {format_option('timeout')}."
    return Failure(kind="timeout", phase=phase, cause=f"No end after {timeout:g} s, {_during(phase)}", advice=advice)
