"""Notice the files that a set-up writes where both sides can reach them, such as in the working folder.

Only the working folder and the paths that the workload's source or arguments name are watched. Caches and temporary
files need no watching, since each side has its own.
"""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kit.inputs import replacing
from kit.model.workload import Workload

MAX_FILES = 2000
MAX_DEPTH = 2


def texts_in(workload: Workload) -> set[str]:
    """Return the workload's text constants that could be paths."""
    return {text for source in (workload.source, *workload.neighbours.values()) for text in replacing.texts_in(source)}


def named_paths(texts: Iterable[str], folders: Iterable[Path]) -> list[Path]:
    """Return what these texts may name: as they stand, or in one of the folders."""
    bases = list(folders)
    # An f-string that begins with a folder leaves a constant that begins with a slash.
    names = {name for text in texts for name in (os.path.expanduser(text), text.lstrip("/"))}
    paths = {base / name for base in bases for name in sorted(names)[:MAX_FILES]}
    return sorted(
        path for path in paths - set(bases) if not path.is_relative_to("/dev") and path.parts[1:2] != ("proc",)
    )


class Files:
    def __init__(self, roots: list[Path]) -> None:
        self.roots = roots
        self.stamps = self._stamps()

    def written(self) -> set[Path]:
        """Return the files that have been made or changed since the last look."""
        before, self.stamps = self.stamps, self._stamps()
        return {path for path, stamp in self.stamps.items() if before.get(path) != stamp}

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        stamps = {}
        for root in self.roots:
            for path in itertools.islice(_files(root), MAX_FILES):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    stamps[path] = status.st_mtime_ns, status.st_size
        return stamps


def _files(root: Path) -> Iterator[Path]:
    if os.path.isfile(root):
        yield root
    for top, folders, names in os.walk(root):
        is_deepest = len(Path(top).parts) - len(root.parts) >= MAX_DEPTH
        folders[:] = [] if is_deepest else [name for name in folders if not name.startswith((".", "__"))]
        yield from (Path(top, name) for name in names)
