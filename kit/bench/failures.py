"""Say why a worker failed."""

import re
import signal

from kit.model.result import Failure
from kit.worker.channel import Message

_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|can(no|')t allocate memory|bad_alloc", re.IGNORECASE)
LATER_CALL = "a repeated call"


def from_error(reply: Message, doing: str) -> Failure:
    error = f"{reply['error']}: {reply['text'].strip()[:500]}".removesuffix(": ")
    if reply["causes"] and reply["causes"][-1].partition(": ")[2][:80] not in error:
        error += f" (from {reply['causes'][-1]})"
    failure = Failure(kind="error", cause=f"{error}, in {doing}", log=reply["traceback"])
    if _OUT_OF_MEMORY.search(error):
        failure.kind = "memory"
    elif reply["error"] == "NotImplementedError" and not reply["in_library"]:
        # The workload's way to say that a case does not apply. From a library, it is a fault like any other.
        failure.kind, failure.cause = "unsupported", reply["text"].strip()[:500] or error
    elif reply["error"] == "SystemExit":
        failure.cause = f"The workload called sys.exit({reply['text']}) in {doing}"
    elif reply["error"] == "EOFError":
        failure.advice = "A workload has no standard input. Pass what it needs as arguments."
    elif doing == LATER_CALL:
        failure.advice = "The first call worked. If the call cannot be repeated, use --once."
    failure.missing_module = reply["module"]
    return failure


def from_exit(status: int, doing: str, oom_killer_ran: bool) -> Failure:
    if status == -signal.SIGKILL and oom_killer_ran:
        return Failure(kind="memory", cause=f"The system killed the worker for lack of memory, in {doing}")
    names = {-number: f"was killed by {number.name} ({signal.strsignal(number)})" for number in signal.Signals}
    return Failure(kind="crash", cause=f"The worker {names.get(status, f'exited with status {status}')}, in {doing}")


def from_timeout(timeout: float, doing: str) -> Failure:
    return Failure(
        kind="timeout",
        cause=f"No end after {timeout:g} s, in {doing}",
        advice="The log shows where it was. If it only needs longer, raise --timeout.",
    )
