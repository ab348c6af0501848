"""Where the kit keeps its files."""

import os
import re
import tempfile
from pathlib import Path
from typing import Literal

import platformdirs

from kit.base.errors import RunError

PACKAGE = Path(__file__).resolve().parent.parent
# Modules that a notebook's workload may import, and so take to its sides.
CARRIED = PACKAGE / "notebook" / "carried"


def shipped_folder(kind: Literal["notebooks", "params"]) -> Path:
    """Return where the shipped files of this kind lie, in a wheel or in a checkout."""
    in_wheel = PACKAGE / "shipped" / kind
    return in_wheel if in_wheel.is_dir() else PACKAGE.parent / kind


def cache_root() -> Path:
    chosen = os.environ.get("KIT_CACHE") or platformdirs.user_cache_dir("perf-repro-kit")
    # Workers report their files by real paths, with no `..` in them.
    return Path(chosen).expanduser().resolve()


def is_installed(path: Path) -> bool:
    """Say whether a file is an installed package's, Python's or the kit's, and so none of the user's own."""
    is_library = re.search(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/", str(path))
    is_cached = path.is_relative_to(cache_root()) and not path.is_relative_to(cache_root() / "projects")
    return bool(is_library) or path.is_relative_to(PACKAGE) or is_cached


def in_use() -> tuple[Path, ...]:
    return cache_root(), Path(tempfile.gettempdir()), Path.cwd()


def state_folder() -> Path:
    """Return a folder that only this user can open."""
    path = Path(os.environ.get("KIT_STATE") or platformdirs.user_state_dir("perf-repro-kit")).expanduser() / "runs"
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def cache_folder(name: str) -> Path:
    path = cache_root() / name
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot create {path}: {error.strerror}. Set KIT_CACHE to another folder.") from None
    return path
