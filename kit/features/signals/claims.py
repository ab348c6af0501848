"""What a TorchBench signal says, as plain data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Claim:
    """One test and the change that a signal reports for it."""

    test: str
    # A fraction of the baseline. Positive is slower, or more memory.
    delta: float | None = None
    kind: Literal["optimizer", "model", "unknown"] = "unknown"
    model: str | None = None
    device: str | None = None
    # latency, cmem, gmem or compile_time.
    metric: str | None = None
    optimizer: str | None = None
    flags: str | None = None
    mode: str | None = None
    backend: str | None = None
    # Why there is no delta, or any doubt about the reading.
    note: str = ""
    # Only if the test's name gives one.
    batch_size: int | None = None


@dataclass(frozen=True)
class Signal:
    """The claims of one signal, the lines that could not be read, and the two builds it compares."""

    claims: tuple[Claim, ...] = ()
    unread: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    baseline_version: str | None = None
    version: str | None = None
    baseline_commit: str | None = None
    commit: str | None = None
    # The address of its issue, if the text shows it.
    issue: str | None = None


def unread_line(number: int, text: str, reason: str) -> str:
    """Return an entry of `Signal.unread`."""
    text = text.strip()
    return f"line {number}: {reason}: {text if len(text) <= 200 else text[:200] + '...'}"
