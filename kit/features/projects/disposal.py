"""Delete a side's copy, except for the user's files that the workload has moved into it.

Those are the files that the kit did not put there, and that are older than the copy.
"""

import contextlib
import ctypes
import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kit.base import places, progress
from kit.base.errors import RunError
from kit.base.figures import listed

# From statx(2).
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, _BTIME_OFFSET, _STATX_SIZE = -100, 0x100, 0x800, 80, 256


class CopyFolder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(dir=places.cache_folder("projects")))
        # The time of change of each inode that the kit has put there.
        self._own: dict[int, int] = {}
        self._filled_ns: int | None = None

    def note_filled(self) -> None:
        """Whatever comes after this is the workload's doing."""
        self._own = {stat.st_ino: stat.st_mtime_ns for _, stat in self._files()}
        # The file system's clock need not be this machine's.
        self.path.touch()
        self._filled_ns = self.path.stat().st_mtime_ns

    def close(self) -> None:
        moved = [file for file, stat in self._files() if self._is_users(file, stat)]
        try:
            kept = self._keep(moved) if moved else None
        except OSError as error:
            raise RunError(f"The workload moved files of yours into {self.path}. Fetch them there: {error}") from None
        shutil.rmtree(self.path, ignore_errors=True)
        if kept:
            names = listed([file.name for file in moved])
            # Unlike `progress.status`, this also speaks after Stop.
            progress.observer().answered(f"The workload moved or copied {names} into its folder. See {kept}")

    def _is_users(self, file: Path, stat: os.stat_result) -> bool:
        if self._filled_ns is None or self._own.get(stat.st_ino) == stat.st_mtime_ns:
            return False
        # A move to another file system keeps only the time of change, and a later write only that of birth.
        if stat.st_mtime_ns < self._filled_ns:
            return True
        return stat.st_ino not in self._own and (born := _birth_ns(file)) is not None and born < self._filled_ns

    def _keep(self, files: list[Path]) -> Path:
        (shelf := places.state_folder().with_name("kept")).mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=shelf))
        common = os.path.commonpath([file.parent for file in files])
        for file in files:
            target = folder / file.relative_to(common)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, target)
        return folder

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        for top, folders, names in os.walk(self.path):
            # A link is a file whether or not the folder that it points to is still there.
            for name in [*names, *(name for name in folders if Path(top, name).is_symlink())]:
                with contextlib.suppress(OSError):
                    yield Path(top, name), Path(top, name).lstat()


def _birth_ns(file: Path) -> int | None:
    """Python's own `stat` does not give this on Linux."""
    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(_STATX_SIZE)
    if not statx or statx(_AT_FDCWD, os.fsencode(file), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_OFFSET)
    return seconds * 10**9 + nanoseconds if struct.unpack_from("I", answer)[0] & _STATX_BTIME else None
