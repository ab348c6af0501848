"""Work out from a script's clock reads which stretches it timed."""

from __future__ import annotations

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

# A clock that is read this often in one place, and never subtracted, marks the laps of a loop.
MIN_LAPS = 3


class Place(NamedTuple):
    """The script's running lines, outermost first, and which pass each loop over sizes is in, by the loop's number."""

    lines: tuple[int, ...]
    passes: tuple[tuple[int, int], ...]

    def text(self, pooled: set[int]) -> str:
        return " ".join([*map(str, self.lines), *(f"{loop}:{n}" for loop, n in self.passes if loop not in pooled)])

    def matches(self, text: str) -> bool:
        words = text.split()
        is_here = [word for word in words if ":" not in word] == list(map(str, self.lines))
        return is_here and set(words) <= set(self.text(set()).split())


class Mark:
    """One read of a clock. The time from `entered` to `left` is the kit's, and belongs to neither stretch."""

    def __init__(self, place: Place, entered: float, is_cpu: bool) -> None:
        self.place = place
        self.entered = self.left = entered
        self.is_cpu = is_cpu


def timed_stretches(reads: list[Mark], subtracted: list[tuple[Mark, Mark]]) -> Iterator[tuple[Mark, Mark]]:
    """Yield each start with its end. They are those that the script subtracted or, if it did not, all neighbours."""
    if not subtracted:
        for is_cpu in (False, True):
            alike = [read for read in reads if read.is_cpu == is_cpu]
            yield from zip(alike, alike[1:])
        return
    latest: dict[tuple[Mark, tuple[int, ...]], Mark] = {}
    for start, end in dict.fromkeys(subtracted):
        # A running total, as in `while time() - start < 5`, says nothing new but the lap since the last one.
        yield latest.get((start, end.place.lines), start), end
        latest[start, end.place.lines] = end
    used = {mark.place.lines for pair in subtracted for mark in pair}
    counts = Counter(read.place.lines for read in reads)
    unused = defaultdict(list)
    for read in reads:
        if read.place.lines not in used and counts[read.place.lines] >= MIN_LAPS:
            unused[read.place.lines].append(read)
    for laps in unused.values():
        yield from zip(laps, laps[1:])


class _Reading:
    """A clock's value that notices when another is subtracted from it, and is otherwise the value itself."""

    plain: Any
    mark: Mark
    subtracted: list[tuple[Mark, Mark]]

    def __sub__(self, other: Any) -> Any:
        if hasattr(self, "mark") and isinstance(other, _Reading) and hasattr(other, "mark"):
            self.subtracted.append((other.mark, self.mark))
        return super().__sub__(other)  # type: ignore[misc]

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A date that was computed from a reading has the class, but no value of its own.
        if isinstance(self, datetime.datetime):
            return datetime.datetime.combine, (self.date(), self.timetz())
        return type(self.plain), (self.plain,)


_READINGS: dict[type, Any] = {
    kind: type(kind.__name__, (_Reading, kind), {}) for kind in (float, int, datetime.datetime)
}


def tagged(value: Any, mark: Mark, subtracted: list[tuple[Mark, Mark]]) -> Any:
    if (kind := _READINGS.get(type(value))) is None:
        return value
    reading = kind.combine(value.date(), value.timetz()) if isinstance(value, datetime.datetime) else kind(value)
    reading.plain, reading.mark, reading.subtracted = value, mark, subtracted
    return reading
