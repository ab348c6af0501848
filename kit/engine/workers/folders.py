"""A side's own home, cache, temporary and working folders, so that neither side reads what the other wrote there.

`HOME`, `TMPDIR`, `XDG_CACHE_HOME` and the caches of Inductor, Triton, numba and CuPy point there, unless the side sets
them. The home folder has links to the user's files. The cache folder has copies, and so has the temporary folder, of
the files that the workload names. What is too large to copy is linked, and so shared.
"""

import contextlib
import itertools
import os
import shutil
import site
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from kit.base.errors import InputError
from kit.model.frontend import format_option
from kit.model.settings import NEW_FOLDER, Settings

# These compilers can be told to cache outside the side's folders, or do so by default, as numba does.
COMPILER_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR")
# The hubs' downloads stay shared, even before there are any. Each lies under this name in the user's cache.
HUB_VARIABLES = {"HF_HOME": "huggingface", "TORCH_HOME": "torch"}
# Anything larger is taken to be a download: it is linked instead of copied, and is kept from pair to pair.
MAX_COPIED_FILES, MAX_COPIED_BYTES = 300, 4 << 20

# What this process has handed back to the user's home folder. Its later sides must not start from that.
_made_by_a_side: set[Path] = set()


def chosen_folder(settings: Settings) -> Path | None:
    """Return the working folder that the user has named, if any."""
    if settings.cwd in (None, NEW_FOLDER):
        return None
    folder = Path(os.path.realpath(os.path.expanduser(settings.cwd)))
    if not (os.path.isdir(folder) and os.access(folder, os.X_OK)):
        raise InputError(
            f"There is no folder {settings.cwd} that the workload can run in. "
            f"Make it, or give each side a new, empty one with {format_option('cwd', NEW_FOLDER)}."
        )
    return folder


class SideFolders:
    """The side finds the user's files where it expects them. `named` has the workload's texts that may be paths."""

    def __init__(
        self, root: Path, named: Collection[str], own_variables: Mapping[str, str], project: Path | None = None
    ) -> None:
        self.project = project
        self.home, self.temporary, self.compiled = root / "home", root / "tmp", root / "compiled"
        self.working = root / "work"
        self.caches = [self.home / ".cache"]
        for folder in (self.home, self.temporary, self.compiled, self.working):
            folder.mkdir(parents=True)
        self.variables = {name: str(self.compiled / name) for name in COMPILER_VARIABLES}
        self.variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temporary))
        self.variables |= {"HOME": str(self.home), "PYTHONUSERBASE": site.getuserbase(), "KIT_SIDE_FOLDER": str(root)}

        self.linked = {entry.name for entry in _entries(Path.home()) if entry not in _made_by_a_side} - {".cache"}
        for name in self.linked:
            (self.home / name).symlink_to(Path.home() / name)
        users_cache = Path.home() / ".cache"
        _mirror_cache(users_cache, self.caches[0])
        if chosen := os.environ.get("XDG_CACHE_HOME"):
            users_cache = Path(chosen).absolute()
            self.caches.append(root / "cache")
            self.variables["XDG_CACHE_HOME"] = str(self.caches[1])
            _mirror_cache(users_cache, self.caches[1])
        if not own_variables.keys() & {"HOME", "XDG_CACHE_HOME"}:
            self.variables |= {name: os.environ.get(name, str(users_cache / at)) for name, at in HUB_VARIABLES.items()}
        tops = {text.strip("/").partition("/")[0] for text in named}
        for entry in _entries(Path(tempfile.gettempdir())):
            if entry.name in tops and not root.is_relative_to(entry):
                _mirror(entry, self.temporary / entry.name)

    def contents(self) -> set[Path]:
        """Return every file and folder in the places where programs keep caches."""
        hidden = [entry for entry in _entries(self.home) if entry.name.startswith(".")]
        tops = dict.fromkeys([*hidden, *self.caches, self.temporary, self.compiled, self.working])
        in_project = _walk(self.project, skipped=(".git", "__pycache__")) if self.project else ()
        return {*in_project, *(path for top in tops for path in _walk(top))}

    def restore(self, earlier: set[Path]) -> None:
        """Remove what has been added since `earlier`, except downloads, so that the next first call is cold."""
        for path in self.contents() - earlier:
            is_scratch = path.is_relative_to(self.temporary) or path.is_relative_to(self.compiled)
            is_topmost = path.parent in earlier or path.parent == self.home
            if is_topmost and (is_scratch or _is_small(path)):
                _remove(path)

    def hand_back(self) -> None:
        """Move what the workload saved in its home folder to the user's own. New hidden entries are caches."""
        # A workload that renames a file to keep it as a backup has renamed only the link.
        links = {path: path.readlink() for path in _walk(self.home) if path.is_symlink()}
        set_aside = {target for path, target in links.items() if path != self.home / target.name}
        for entry in _entries(self.home):
            target = Path.home() / entry.name
            # Saving by a rename replaces the link, where it was meant to replace the user's file.
            is_saved_over = entry.name in self.linked and entry.is_file() and target.is_file()
            is_new = not (entry.name.startswith(".") or os.path.lexists(target))
            if not entry.is_symlink() and (is_new or is_saved_over) and target not in set_aside:
                if is_new and _is_small(entry):
                    _made_by_a_side.add(target)
                with contextlib.suppress(OSError):
                    shutil.move(entry, target)


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []


def _walk(path: Path, skipped: Collection[str] = ()) -> Iterator[Path]:
    yield path
    if not path.is_symlink():
        for entry in _entries(path):
            yield from _walk(entry, skipped) if entry.name not in skipped else ()


def _is_small(path: Path) -> bool:
    paths = list(itertools.islice(_walk(path), MAX_COPIED_FILES + 1))
    with contextlib.suppress(OSError):
        return len(paths) <= MAX_COPIED_FILES and sum(path.lstat().st_size for path in paths) <= MAX_COPIED_BYTES
    return False


def _mirror_cache(source: Path, target: Path) -> None:
    target.mkdir()
    for entry in _entries(source):
        if entry.name in HUB_VARIABLES.values():
            (target / entry.name).symlink_to(entry)
        else:
            _mirror(entry, target / entry.name)


def _mirror(source: Path, target: Path) -> None:
    """Copy what is small, and link the rest. A folder of few files is the side's own, however large they are."""
    has_few_files = next(itertools.islice(_walk(source), MAX_COPIED_FILES, None), None) is None
    if source.is_dir() and not source.is_symlink() and has_few_files:
        target.mkdir()
        for entry in _entries(source):
            _mirror(entry, target / entry.name)
    elif source.is_file() and not source.is_symlink() and os.access(source, os.R_OK) and _is_small(source):
        shutil.copy2(source, target)
    else:
        target.symlink_to(source)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
