"""Bring files of the user's working tree into a side's copy of the repository.

Compiled extensions are left out, since they were built from today's code. What is too large to copy is linked, and
`write_guard.py` keeps writes from going through such a link where it can.
"""

import collections
import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from kit.envs.checkouts import git

# Up to these limits, untracked files are copied, so that the workload cannot change the user's. The rest are linked.
MAX_COPIED_BYTES, MAX_COPIED_ENTRIES = 512 << 20, 5000
# What was built in the working tree is of today's code, and would stand in for a commit's.
BUILT = (".so", ".pyd", ".dylib", ".pyc", ".egg-info")


def absolute(typed: str) -> Path:
    """Resolve its folder, but not the path itself, which may be a link to data elsewhere."""
    path = Path(os.path.abspath(os.path.expanduser(typed)))
    return path.parent.resolve() / path.name


def files_in(root: Path) -> list[str]:
    names = []
    for top, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        names += [os.path.relpath(os.path.join(top, name), root) for name in files]
    return sorted(names)


def copy_tracked(repository: Path, root: Path) -> None:
    """Copy the tracked files as they are now, with their uncommitted changes."""
    for name in _listed(repository, "--cached", "--recurse-submodules"):
        if (repository / name).is_file() or (repository / name).is_symlink():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(repository / name, root / name, follow_symlinks=False)


def add(repository: Path, root: Path, held: Sequence[str], with_builds: bool) -> list[Path]:
    """Add the `held` paths in place of the commit's, and then whatever git does not track and the commit lacks.

    Return the links that stand in for copies.
    """
    links = []
    for name in held:
        _remove(root / name, root)
    others = _listed(repository, "--others", "--directory")
    waiting = collections.deque([*((name, True) for name in held), *((name, with_builds) for name in others)])
    bytes_left, entries_left = MAX_COPIED_BYTES, MAX_COPIED_ENTRIES
    # Breadth first, so that one large folder does not use up what the others need.
    while waiting:
        name, takes_builds = waiting.popleft()
        source, target = repository / name, root / name
        is_merged = source.is_dir() and target.is_dir() and not target.is_symlink()
        is_left_out = source.name == "__pycache__" or (name.endswith(BUILT) and not takes_builds)
        if is_left_out or (os.path.lexists(target) and not is_merged) or not _is_own(target.parent, root):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        entries = _entries(source, entries_left if not is_merged else None)
        if entries is not None:
            target.mkdir(exist_ok=True)
            entries_left -= len(entries)
            waiting += [(f"{name}/{entry}", takes_builds) for entry in entries]
        elif _is_plain_file(source) and source.stat().st_size <= bytes_left:
            shutil.copy2(source, target)
            bytes_left -= source.stat().st_size
        elif not is_merged and source.is_symlink() and source.exists() and source.resolve().is_relative_to(repository):
            # The user's link to a path in the repository means the copy's.
            meant = source.resolve().relative_to(repository)
            target.symlink_to(os.path.relpath(root / meant, target.parent))
            waiting += [] if os.path.lexists(root / meant) else [(str(meant), takes_builds)]
        elif not is_merged:
            target.symlink_to(source)
            links += [] if source.is_symlink() or os.path.exists(source / "pyvenv.cfg") else [target]
    return links


def _listed(repository: Path, *options: str) -> list[str]:
    return [name.rstrip("/") for name in git(repository, "ls-files", "-z", *options).split("\0") if name]


def _entries(folder: Path, most: int | None) -> list[str] | None:
    """Return None for what is linked whole: a link, a virtual environment, or a folder with too much in it."""
    if folder.is_symlink() or not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        return None
    with os.scandir(folder) as entries:
        names = [entry.name for entry in itertools.islice(entries, None if most is None else max(0, most) + 1)]
    return None if most is not None and (len(names) > most or "pyvenv.cfg" in names) else sorted(names)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and os.access(path, os.R_OK)


def _is_own(folder: Path, root: Path) -> bool:
    """Say whether the folder can be made and written without going through a link, or meeting a file."""
    inside = [above for above in (folder, *folder.parents) if above.is_relative_to(root)]
    return not any(above.is_symlink() or above.is_file() for above in inside)


def _remove(path: Path, root: Path) -> None:
    if not _is_own(path.parent, root):
        return
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
