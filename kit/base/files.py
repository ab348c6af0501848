"""Read text as people save it, and write files so that a crash never leaves half of one."""

import contextlib
import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from kit.base.errors import InputError, RunError


def read_text(path: Path, limit: int) -> str:
    """Return a user's file of at most `limit` bytes, with plain line ends and no byte-order mark."""
    data = bytearray()
    try:
        with path.open("rb") as file:
            # One read of `limit` bytes would reserve them all, however small the file.
            while len(data) <= limit and (block := file.read(1 << 16)):
                data += block
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 2**20:g} MiB.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 or UTF-16. Save it as UTF-8.") from None
    if text.count("\0") > len(text) / 4:
        raise InputError(f"{path} is binary, or UTF-16 with no byte-order mark. Save it as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def naming_a_full_disk(*folders: Path) -> Iterator[None]:
    """A failed write says only "No space left", so this finds which of the folders in use is the fullest."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        there = [folder for folder in folders if folder.exists()]
        where = error.filename or min(there, key=lambda folder: shutil.disk_usage(folder).free)
        raise RunError(
            f"There is no space left for {where}. `kit envs prune` frees the cache, and KIT_CACHE and TMPDIR move the "
            "kit's files. What was saved before is intact."
        ) from None


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def cannot_write(path: Path, error: OSError) -> RunError:
    return RunError(
        f"Cannot write {path}: {error.strerror}. What was saved before is intact; "
        "mend the cause and run the same command again."
    )


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step. On failure the earlier contents stay."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(encoded(text))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        if draft.exists():
            draft.unlink()
