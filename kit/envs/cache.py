"""Where environments live, and the locks that let runs share them."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from kit.base import progress
from kit.base.errors import RunError

MARKER = "kit-ready.json"


def root() -> Path:
    return Path(os.environ.get("KIT_CACHE") or platformdirs.user_cache_dir("perf-repro-kit")).absolute()


def folder(name: str) -> Path:
    path = root() / name
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot create {path}: {error.strerror}. Set KIT_CACHE to another folder.") from None
    return path


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextlib.contextmanager
def locked(path: Path, waiting: str | None, shared: bool = False) -> Iterator[bool]:
    """Hold a lock that ends with this process. With no `waiting` message, yield False instead of waiting."""
    # Opened without O_CREAT first: Linux refuses that flag on another user's file in /tmp.
    try:
        fd = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
    except FileNotFoundError:
        fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        held = _try_lock(fd, shared)
        if not held and waiting is not None:
            progress.status(waiting)
            while not (held := _try_lock(fd, shared)):
                progress.checkpoint()
                time.sleep(0.1)
        yield held
    finally:
        os.close(fd)


def _try_lock(fd: int, shared: bool) -> bool:
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def use_lock(key: str) -> Path:
    return folder("locks") / f"{key}.use"


@dataclass(frozen=True)
class Entry:
    key: str
    description: str
    size: int
    last_used: float
    in_use: bool


def entries() -> list[Entry]:
    found = []
    for path in folder("envs").iterdir():
        marker = path / MARKER
        with contextlib.suppress(FileNotFoundError), locked(use_lock(path.name), None) as free:
            description = marker.read_text() if marker.exists() else '"(half built)"'
            used = (marker if marker.exists() else path).stat().st_mtime
            found.append(Entry(path.name, json.loads(description), _size(path), used, not free))
    return sorted(found, key=lambda entry: -entry.last_used)


def _size(path: Path) -> int:
    # os.walk does not follow links, so the host's packages are not counted.
    return sum(os.lstat(os.path.join(top, name)).st_size for top, _, names in os.walk(path) for name in names)


def prune(unused_days: float = 0) -> list[Entry]:
    """Remove the environments that no run holds, and return them. Links are removed, never followed."""
    removed = []
    for entry in entries():
        with locked(use_lock(entry.key), None) as free:
            if free and time.time() - entry.last_used >= unused_days * 86400:
                remove(folder("envs") / entry.key)
                removed.append(entry)
    with locked(use_lock("sources"), None) as free:
        if free and not unused_days:
            for name in ("wheels", "stubs", "resolved"):
                shutil.rmtree(folder(name))
    return removed


def remove(path: Path) -> None:
    # The marker goes first, so that an interrupted removal never looks like a finished build.
    (path / MARKER).unlink(missing_ok=True)
    if path.exists():
        shutil.rmtree(path)
