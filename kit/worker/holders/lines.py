"""Find the line that allocated an object, and the line that makes a holder grow."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import tracemalloc
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, Callable

from ..stacks import is_ours

Place = tuple[str, int]
TRACED_FRAMES = 12
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# These allocate for whoever calls them.
_ARRAY_LIBRARIES = tuple(f"-packages{os.sep}{name}{os.sep}" for name in ("numpy", "torch"))


def _caller(places: Iterable[Place]) -> Place | None:
    """Return the first of these, which go from the inside out, whose code could have done otherwise."""
    for file, line in places:
        is_standard = file.startswith((_STANDARD_LIBRARY, "<")) and "-packages" not in file
        if not (is_standard or is_ours(file) or any(library in file for library in _ARRAY_LIBRARIES)):
            return file, line
    return None


def _places(frame: FrameType | None) -> Iterator[Place]:
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def _traced(traceback: tracemalloc.Traceback | None) -> Place | None:
    return _caller((frame.filename, frame.lineno) for frame in reversed(traceback)) if traceback else None


class Allocations:
    """Records until `stop`. tracemalloc does not see a tensor's storage, so torch's operators are followed too."""

    def __init__(self) -> None:
        self.storages: dict[int, Place | None] = {}
        self._operators = contextlib.ExitStack()
        if "torch" in sys.modules:
            self._operators.enter_context(_operator_mode(self.storages))
        tracemalloc.start(TRACED_FRAMES)

    def largest(self) -> tuple[int, Place | None]:
        """Return the most bytes that one line has allocated and that are still alive, and that line."""
        self._operators.close()
        sizes: dict[Place | None, int] = {}
        for statistic in tracemalloc.take_snapshot().statistics("traceback"):
            if not is_ours(statistic.traceback[-1].filename):
                place = _traced(statistic.traceback)
                sizes[place] = sizes.get(place, 0) + statistic.size
        return max(((size, place) for place, size in sizes.items() if place), default=(0, None))

    def of(self, item: Any) -> Place | None:
        return _traced(tracemalloc.get_object_traceback(item))

    def stop(self) -> None:
        self._operators.close()
        tracemalloc.stop()


def _operator_mode(storages: dict[int, Place | None]) -> Any:
    from torch.utils._python_dispatch import TorchDispatchMode

    tensor = sys.modules["torch"].Tensor

    def addresses(values: Any) -> set[int]:
        every = values if isinstance(values, (tuple, list)) else [values]
        with contextlib.suppress(RuntimeError, NotImplementedError):
            return {value.untyped_storage().data_ptr() for value in every if isinstance(value, tensor)}
        return set()

    class Recorder(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            # torch would otherwise import its compiler, which takes seconds and fills the heap.
            return False

        def __torch_dispatch__(self, operator: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
            output = operator(*arguments, **(keywords or {}))
            for address in addresses(output) - addresses(arguments):
                storages[address] = _caller(_places(sys._getframe()))
            return output

    return Recorder()


class Changes:
    """Follows every line, until each of some figures has changed once. `places` has where, by their position."""

    def __init__(self, figures: list[Callable[[], Any]], seconds: float) -> None:
        self.places: dict[int, Place | None] = {}
        self._waiting = {number: (read, read()) for number, read in enumerate(figures)}
        self._deadline = time.monotonic() + seconds
        self._running: Place | None = None
        sys.settrace(self._on_event)
        # The loop that is running now may itself do it.
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            frame.f_trace, frame = self._on_event, frame.f_back

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def _on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        for number, (read, before) in list(self._waiting.items()):
            if read() != before:
                self.places[number] = self._running
                del self._waiting[number]
        self._running = _caller(_places(frame.f_back if event == "return" else frame))
        if self.is_overdue or not self._waiting:
            self.stop()
        return self._on_event

    def stop(self) -> None:
        sys.settrace(None)
