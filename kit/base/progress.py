"""How a run tells its frontend what it is doing, and how the frontend asks it to stop."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from kit.base.figures import Estimate


class Observer:
    """The default shows nothing. Frontends override `status`, `measured` and `answered`."""

    def __init__(self) -> None:
        self.stop = threading.Event()

    def status(self, text: str) -> None:
        """A new activity has begun."""

    def measured(self, key: str, text: str, estimate: Estimate) -> None:
        """A pair has arrived for the comparison with this key."""

    def answered(self, text: str) -> None:
        """One of the report's answers is known, and more is still to be measured."""
        self.status(text)


_current: ContextVar[Observer | None] = ContextVar("observer", default=None)
_stage: ContextVar[Callable[[], str] | None] = ContextVar("stage", default=None)


def observer() -> Observer:
    return _current.get() or Observer()


def is_observed() -> bool:
    return _current.get() is not None


@contextlib.contextmanager
def observed_by(new: Observer) -> Iterator[None]:
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def within(stage: Callable[[], str]) -> Iterator[None]:
    """Begin every line with the place in some longer work, such as a search."""
    token = _stage.set(stage)
    try:
        yield
    finally:
        _stage.reset(token)


def _staged(text: str) -> str:
    stage = _stage.get()
    return f"{stage()}: {text}" if stage else text


def status(text: str) -> None:
    checkpoint()
    observer().status(_staged(text))


def measured(key: str, text: str, estimate: Estimate) -> None:
    observer().measured(key, _staged(text), estimate)


def checkpoint() -> None:
    """Stop takes the same path as Ctrl-C."""
    current = _current.get()
    if current is not None and current.stop.is_set():
        raise KeyboardInterrupt
