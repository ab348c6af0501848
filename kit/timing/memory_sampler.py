"""Sample the memory of the process that started this one, and of its descendants. It runs as a script, on Linux.

A thread could not do it: the call that makes a spike often holds the interpreter's lock until the spike is over.

Standard input is a socket. `+NAME` begins a stretch of time and `-NAME` ends it. The answer to the second is the peak
in bytes, and 1 if descendants may have had a part in it. This process ends when the socket closes.

A descendant counts with its anonymous memory, less what a fork still shares. Mapped files and shared memory are left
out, and one that was already running counts with what it adds.
"""

from __future__ import annotations

import contextlib
import os
import select
import time
from typing import NamedTuple

PAGE = os.sysconf("SC_PAGE_SIZE")
# Readings are close while a peak is rising. Otherwise they only have to catch the start of the next rise.
MIN_PAUSE, MAX_PAUSE = 0.001, 0.01
# Each kind of reading may take this share of one core, so a costly kind is done less often.
CORE_SHARE = 0.02


class Size(NamedTuple):
    resident: int
    anonymous: int


def _text(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _size(pid: int) -> Size:
    _, resident, of_files = map(int, _text(f"/proc/{pid}/statm").split()[:3])
    return Size(resident * PAGE, (resident - of_files) * PAGE)


def _inherited(pid: int) -> int:
    """Return the anonymous bytes that a fork still shares with another process. This walks all its pages."""
    totals = {b"Anonymous:": 0, b"Private_Dirty:": 0}
    path = f"/proc/{pid}/smaps"
    for line in _text(f"{path}_rollup" if os.path.exists(f"{path}_rollup") else path).splitlines():
        name, size = line.split()[:2]
        if name in totals:
            totals[name] += int(size) * 1024
    return max(0, totals[b"Anonymous:"] - totals[b"Private_Dirty:"])


class Chore:
    """Something that is put off for long enough to stay within its share of a core."""

    def __init__(self) -> None:
        self.due = 0.0

    @property
    def wait(self) -> float:
        return max(0.0, self.due - time.monotonic())

    def __enter__(self) -> None:
        self.began = time.process_time()

    def __exit__(self, *_: object) -> None:
        self.due = time.monotonic() + (time.process_time() - self.began) / CORE_SHARE


class Stretch:
    def __init__(self, earlier: dict[int, int], has_children: bool) -> None:
        # A descendant that was there already counts only with what it adds.
        self.earlier = earlier
        self.has_children = has_children
        self.peak = 0


class Sampler:
    def __init__(self, root: int) -> None:
        self.root = root
        self.stretches: dict[bytes, Stretch] = {}
        self.parents: dict[int, int] = {}
        self.inherited: dict[int, int] = {}
        self.reading, self.searching, self.walking = Chore(), Chore(), Chore()
        self.pause = MIN_PAUSE
        self.can_search = os.path.exists(f"/proc/{root}/task/{root}/children")

    def serve(self) -> None:
        while True:
            if select.select([0], [], [], max(self.pause, self.reading.wait) if self.stretches else None)[0]:
                if not (order := os.read(0, 100)):
                    return
                os.write(0, self._begin(order[1:]) if order.startswith(b"+") else self._end(order[1:]))
                continue
            if not self.searching.wait:
                self._search()
            self._walk()
            self._read()

    def _begin(self, name: bytes) -> bytes:
        self._search()
        self.pause = MIN_PAUSE
        self.stretches[name] = Stretch(self._anonymous(), has_children=not self.can_search)
        return b"ready"

    def _end(self, name: bytes) -> bytes:
        self._search()
        self._walk()
        self._read()
        stretch = self.stretches.pop(name)
        return b"%d %d" % (stretch.peak, stretch.has_children)

    def _search(self) -> None:
        with self.searching:
            self.parents, family = {}, [self.root]
            for parent in family:
                for child in set(_children(parent)) - {os.getpid()}:
                    self.parents[child] = parent
                    family.append(child)
            self.inherited = {pid: size for pid, size in self.inherited.items() if pid in self.parents}

    def _walk(self) -> None:
        """Learn what new descendants share at once, and what the others still share when that is due."""
        started = [
            pid for pid in self.parents if any(pid not in stretch.earlier for stretch in self.stretches.values())
        ]
        if unknown := [pid for pid in started if pid not in self.inherited or not self.walking.wait]:
            with self.walking:
                for pid in self._anonymous().keys() & unknown:
                    with contextlib.suppress(OSError):
                        self.inherited[pid] = _inherited(pid)

    def _anonymous(self) -> dict[int, int]:
        sizes = {}
        for pid, parent in self.parents.items():
            with contextlib.suppress(OSError):
                before, size, after = _size(parent), _size(pid), _size(parent)
                # Between vfork and exec, a child shows its parent's memory as its own.
                if not min(before, after) <= size <= max(before, after):
                    sizes[pid] = size.anonymous
        return sizes

    def _read(self) -> None:
        with self.reading:
            children = self._anonymous()
            resident = _size(self.root).resident
            self.pause = min(2 * self.pause, MAX_PAUSE)
            for stretch in self.stretches.values():
                before = {**self.inherited, **stretch.earlier}
                added = sum(max(0, size - before.get(pid, size)) for pid, size in children.items())
                if resident + added > stretch.peak:
                    stretch.peak, self.pause = resident + added, MIN_PAUSE
                stretch.has_children |= children != stretch.earlier
            # One that holds less than it shared has become another program.
            self.inherited = {pid: size for pid, size in self.inherited.items() if children.get(pid, 0) >= size}


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                children += map(int, _text(f"/proc/{pid}/task/{task}/children").split())
    return children


if __name__ == "__main__":
    with contextlib.suppress(OSError):
        Sampler(os.getppid()).serve()
