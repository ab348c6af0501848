"""Locks between processes."""

import contextlib
import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from kit.base import progress
from kit.base.errors import RunError

_waited: ContextVar[float] = ContextVar("waited", default=0.0)


def own_time() -> float:
    """Return a monotonic clock that stands still while this run waits for another."""
    return time.monotonic() - _waited.get()


@contextlib.contextmanager
def locked(path: Path, waiting: str | None, shared: bool = False, remedy: str = "Move it away.") -> Iterator[bool]:
    """Hold a lock that ends with this process. With no `waiting` message, yield False instead of waiting."""
    fd = _open(path, remedy)
    try:
        held = _try_lock(fd, shared)
        if not held and waiting is not None:
            progress.status(waiting)
            began = time.monotonic()
            while not (held := _try_lock(fd, shared)):
                progress.checkpoint()
                time.sleep(0.1)
            _waited.set(_waited.get() + time.monotonic() - began)
        yield held
    finally:
        os.close(fd)


def machine() -> contextlib.AbstractContextManager[bool]:
    """Runs on one machine take turns to measure."""
    # Not under TMPDIR or the cache, which differ between users and jobs on one machine.
    shared = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    path = Path(os.environ.get("KIT_LOCK") or Path(shared, "perf-repro-kit.lock"))
    waiting = "Waiting for another run on this machine to finish measuring"
    return locked(path, waiting, remedy="Fix that, or set KIT_LOCK to another path.")


def _open(path: Path, remedy: str) -> int:
    """Open a plain file, never through a link. Only one that this call creates has its mode set."""
    try:
        while True:
            with contextlib.suppress(FileExistsError):
                fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
                with contextlib.suppress(PermissionError):
                    # Whatever the umask, other users must be able to wait their turn.
                    os.fchmod(fd, 0o666)
                return fd
            # Its holder may remove it meanwhile.
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISREG(mode := path.lstat().st_mode):
                    kind = "a link" if stat.S_ISLNK(mode) else "not a plain file"
                    raise RunError(f"Cannot use {path} as a lock: it is {kind}. {remedy}")
                access = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY
                return os.open(path, access | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise RunError(f"Cannot use {path} as a lock: {error.strerror}. {remedy}") from None


def _try_lock(fd: int, shared: bool) -> bool:
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
