"""What every kind of suite shares. This runs in the measured environments, and in a report's repro.py."""

from __future__ import annotations

import contextlib
import gc
import importlib.machinery
import os
import random
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Callable, NamedTuple, Union

# `serve(work, reset=None, once=False)` times `work`, after `reset` each time. It returns only in a trial run.
Serve = Callable[..., None]


class Benchmark(NamedTuple):
    run: Callable[[Serve], None]
    measures_memory: bool = False


# A file's benchmarks by name, or what reading it raised.
Contents = Union[dict[str, Benchmark], BaseException]


class Suite:
    """`files` has each file under the label that its benchmarks' names begin with."""

    def __init__(self, beside: str, files: dict[str, str], packages: Collection[str] = ()) -> None:
        self.root = Path(beside).resolve().parent
        self.files = files
        self.contents: dict[str, Contents] = {}
        sys.meta_path.insert(0, _InstalledFirst(self.root, packages))
        sys.path.append(str(self.root))
        # Python would not import a file named `X.PY`.
        if suffixes := {Path(file).suffix for file in files.values()} - set(importlib.machinery.SOURCE_SUFFIXES):
            importlib.machinery.SOURCE_SUFFIXES.extend(suffixes)
            sys.path_importer_cache.clear()

    def read(self, labels: list[str]) -> dict[str, Contents]:
        """Import these files. This is called once in a process."""
        raise NotImplementedError

    def load(self, names: Iterable[str]) -> None:
        self.contents = self.read(list(dict.fromkeys(map(self._label_of, names))))
        # A collection during one benchmark's call must not walk through the data of all the others.
        gc.collect()
        gc.freeze()

    def run(self, name: str, serve: Serve) -> None:
        if not self.contents:
            self.load([name])
        benchmarks = self.contents[self._label_of(name)]
        if isinstance(benchmarks, BaseException):
            raise benchmarks
        if name not in benchmarks:
            raise NotImplementedError("There is no such benchmark")
        benchmarks[name].run(serve)

    def _label_of(self, name: str) -> str:
        starts = (label for label in self.files if name == label or name.startswith((f"{label}.", f"{label}::")))
        return max(starts, key=len)


def side_folder(name: str) -> Path:
    """Return a folder that all the workers of this side share, and the other side does not."""
    folder = Path(os.environ["KIT_SIDE_FOLDER"], os.environ.get("RANK", "0"), name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def seed() -> None:
    """Suites make random data as they are imported, and it must be the same on both sides."""
    random.seed(0)
    with contextlib.suppress(AttributeError, KeyError):
        sys.modules["numpy"].random.seed(0)
    with contextlib.suppress(AttributeError, KeyError):
        sys.modules["torch"].manual_seed(0)


def declining(reason: str) -> Callable[[Serve], None]:
    def run(serve: Serve) -> None:
        raise NotImplementedError(reason)

    return run


class _InstalledFirst:
    """A suite lies beside its project's source, which would otherwise stand in for the release of both sides."""

    def __init__(self, root: Path, own: Collection[str]) -> None:
        self.root = root
        self.own = own
        self.installed_path = list(sys.path)
        self.is_looking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is not None or self.is_looking:
            return None
        installed = self._installed(name)
        if name not in self.own:
            return installed
        own = importlib.machinery.PathFinder.find_spec(name, [str(self.root)])
        is_same = own and installed and os.path.realpath(installed.origin or "") == os.path.realpath(own.origin or "")
        # Careless wheels install their tests, which are never what a suite measures.
        if installed and not is_same and not name.startswith(("test", "bench")):
            raise ImportError(
                f"The suite is part of a package or module named {name}, which would hide the installed {name}. "
                "Copy the suite out of it, or rename it"
            )
        return own

    def _installed(self, name: str) -> Any:
        whole, sys.path, self.is_looking = sys.path, self.installed_path, True
        try:
            specs = (finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            return next(filter(None, specs), None)
        finally:
            sys.path, self.is_looking = whole, False
