"""The compiled modules that differ between two releases. Their source is not installed, so they are undone whole."""

import filecmp
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kit.envs import host
from kit.envs.prepared import Prepared


class Extension(NamedTuple):
    """A compiled module of the bad side, and the good side's build of it, whose name may have another tag."""

    package: str
    file: str
    old_file: str

    @property
    def path(self) -> str:
        """Its file without an ending, as `imports.taken_by` gives it."""
        return _without_ending(self.file)

    @property
    def label(self) -> str:
        return self.path.replace("/", ".")


def changed(good: Prepared, bad: Prepared, packages: Iterable[str]) -> list[Extension]:
    """Return those of these packages. torch's modules only lead into its libraries, so they are left out."""
    was, now = (host.distributions(side.search_path) for side in (good, bad))
    extensions = []
    for package in sorted({*packages} & was.keys() & now.keys() - {*host.TORCH}):
        old, new = _modules(was[package]), _modules(now[package])
        for path in sorted(old.keys() & new.keys()):
            (old_origin, old_file), (origin, file) = old[path], new[path]
            if not filecmp.cmp(old_origin, origin, shallow=False):
                extensions.append(Extension(package, file.as_posix(), old_file.as_posix()))
    return extensions


def _modules(package: host.Distribution) -> dict[str, tuple[Path, Path]]:
    by_path = {_without_ending(file.as_posix()): (origin, file) for origin, file in host.shared_libraries(package)}
    return {path: files for path, files in by_path.items() if all(map(str.isidentifier, path.split("/")))}


def _without_ending(file: str) -> str:
    path = PurePosixPath(file)
    return path.with_name(path.name.partition(".")[0]).as_posix()
