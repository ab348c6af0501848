"""Let the kit stop a call that has taken too long, and keep the worker alive to say how far it came."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

# Workloads use the alarm and the user's signals themselves, and hardly ever this one.
SIGNAL = signal.SIGXCPU


class CutOff(BaseException):
    """Raised wherever the call is, once compiled code has returned."""


class Cut:
    """Says whether the call was stopped, even if it has caught that and gone on."""

    has_happened = False


def ignore() -> None:
    """A handler, unlike SIG_IGN, is not passed on to the programs that a workload starts."""
    signal.signal(SIGNAL, lambda *_: None)


@contextlib.contextmanager
def allowed() -> Iterator[Cut]:
    cut = Cut()

    def stop(*_: Any) -> None:
        if not cut.has_happened:
            cut.has_happened = True
            raise CutOff

    if threading.current_thread() is not threading.main_thread():
        # Timed lines may lie in a script's own thread, which no signal can stop.
        yield cut
        return
    try:
        signal.signal(SIGNAL, stop)
        try:
            yield cut
        finally:
            ignore()
    except BaseException:
        # Code that cleans up after the stop may raise an error of its own.
        if not cut.has_happened:
            raise
