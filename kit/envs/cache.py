"""List and prune the cached environments."""

import contextlib
import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from kit.base import places
from kit.base.locks import locked

MARKER = "kit-ready.json"


def use_lock(key: str) -> Path:
    return places.cache_folder("locks") / f"{key}.use"


@dataclass(frozen=True)
class Entry:
    key: str
    description: str
    # The size of each file, by its inode.
    files: dict[int, int]
    last_used: float
    in_use: bool


def entries() -> list[Entry]:
    cached = []
    for path in places.cache_folder("envs").iterdir():
        marker = path / MARKER
        with contextlib.suppress(FileNotFoundError), locked(use_lock(path.name), None) as free:
            description = marker.read_text() if marker.exists() else '"(half built)"'
            used = (marker if marker.exists() else path).stat().st_mtime
            cached.append(Entry(path.name, json.loads(description), _files(path), used, not free))
    return sorted(cached, key=lambda entry: -entry.last_used)


def size(*cached: Entry) -> int:
    """uv gives environments hard links to the same files, which count once."""
    return sum({inode: size for entry in cached for inode, size in entry.files.items()}.values())


def _files(path: Path) -> dict[int, int]:
    # os.walk does not follow links, so the host's packages are not counted.
    stats = (os.lstat(os.path.join(top, name)) for top, _, names in os.walk(path) for name in names)
    return {stat.st_ino: stat.st_size for stat in stats}


def prune(unused_days: float = 0) -> list[Entry]:
    """Remove the environments that no run holds, and return them. Links are removed, never followed."""
    removed = []
    for entry in entries():
        with locked(use_lock(entry.key), None) as free:
            if free and time.time() - entry.last_used >= unused_days * 86400:
                remove(places.cache_folder("envs") / entry.key)
                removed.append(entry)
    with locked(use_lock("sources"), None) as free:
        if free and not unused_days:
            for name in ("wheels", "stubs", "resolved", "arrays", "amendments", "copies", "projects"):
                shutil.rmtree(places.cache_folder(name))
    return removed


def remove(path: Path) -> None:
    # The marker goes first, so that an interrupted removal never looks like a finished build.
    (path / MARKER).unlink(missing_ok=True)
    if path.exists():
        shutil.rmtree(path)
