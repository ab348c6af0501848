"""Locks between processes."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from kit.base import progress
from kit.base.errors import RunError


@contextlib.contextmanager
def locked(path: Path, waiting: str | None, shared: bool = False) -> Iterator[bool]:
    """Hold a lock that ends with this process. With no `waiting` message, yield False instead of waiting."""
    # Opened without O_CREAT first: Linux refuses that flag on another user's file in /tmp.
    try:
        fd = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
    except FileNotFoundError:
        fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        raise RunError(f"Cannot open the lock {path}. Its owner can remove it, or make it readable.") from None
    with contextlib.suppress(PermissionError):
        # Whatever the umask, other users must be able to wait their turn.
        os.fchmod(fd, 0o666)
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


def machine() -> contextlib.AbstractContextManager[bool]:
    """Runs on one machine take turns to measure."""
    # Not under TMPDIR or the cache, which differ between users and jobs on one machine.
    shared = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    path = Path(os.environ.get("KIT_LOCK") or Path(shared, "perf-repro-kit.lock"))
    return locked(path, "Waiting for another run on this machine to finish measuring")


def _try_lock(fd: int, shared: bool) -> bool:
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
