"""Build wheels from checkouts and source archives, without touching the user's files."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from kit.base import places, progress
from kit.base.digests import digest, file_digest
from kit.base.errors import InputError
from kit.base.files import read_text
from kit.base.locks import locked
from kit.envs import uv
from kit.envs.indexes import Indexes
from kit.envs.pythons import Interpreter
from kit.inputs.sides import Checkout

_LEFT_OUT = {".git", ".venv", "__pycache__", "build", "dist", "outputs"}
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", str(folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            # A git hook sets these, and they would turn a command in a private clone on the user's own index.
            env={name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES},
        )
    except FileNotFoundError:
        raise InputError("A side that names a revision needs git, which is not installed.") from None
    if done.returncode:
        raise InputError(f"git {arguments[0]} failed in {folder}: {done.stderr.strip()}")
    return done.stdout.rstrip("\n")


def repository_of(folder: Path) -> Path | None:
    """Return the root of the working tree that a folder lies in."""
    is_in_one = any((above / ".git").exists() for above in (folder.resolve(), *folder.resolve().parents))
    return Path(git(folder, "rev-parse", "--show-toplevel")) if is_in_one else None


def commit_of(checkout: Checkout) -> str:
    if repository_of(checkout.path) is None:
        raise InputError(f"{checkout.path} is not in a git repository, so it has no revision {checkout.revision}.")
    try:
        return git(checkout.path, "rev-parse", "--verify", "--end-of-options", f"{checkout.revision}^{{commit}}")
    except InputError:
        is_shallow = git(checkout.path, "rev-parse", "--is-shallow-repository") == "true"
        advice = " It is a shallow clone, so run `git fetch --unshallow`." if is_shallow else ""
        raise InputError(f"{checkout.path} has no revision {checkout.revision}.{advice}") from None


def has(file: Checkout) -> bool:
    """Say whether a file is there, on the disk or in its revision."""
    if file.revision is None:
        return file.path.is_file()
    folder, name = _within_checkout(file.path)
    return bool(git(folder, "ls-tree", commit_of(Checkout(folder, file.revision)), "--", name))


def text_of(file: Checkout, limit: int) -> str:
    if file.revision is None:
        return read_text(file.path, limit)
    if not has(file):
        raise InputError(f"There is no {file.path} in the revision {file.revision}.")
    folder, name = _within_checkout(file.path)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, file.path.name)
        blob = f"{commit_of(Checkout(folder, file.revision))}:./{name}"
        with copy.open("wb") as saved:
            subprocess.run(["git", "-C", folder, "cat-file", "blob", blob], stdout=saved, check=True)
        return read_text(copy, limit)


def _within_checkout(path: Path) -> tuple[Path, str]:
    """A revision may have folders that the working tree lacks."""
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    return folder, str(path.absolute().relative_to(folder))


def state_of(checkout: Checkout) -> str:
    """Return the commit that is built, or nothing for a folder that git does not know."""
    if checkout.revision is not None:
        return commit_of(checkout)
    try:
        commit = git(checkout.path, "rev-parse", "HEAD") if _is_tracked(checkout.path) else ""
        return commit and commit + "+changes" * bool(git(checkout.path, "status", "--porcelain", "-uno", "."))
    except InputError:
        return ""


def is_no_package(pyproject: dict[str, Any]) -> bool:
    """Say whether a project tells uv or Poetry not to build it."""
    tools = pyproject.get("tool", {})
    return False in (tools.get("uv", {}).get("package"), tools.get("poetry", {}).get("package-mode"))


def wheel_from(source: Checkout | Path, python: Interpreter, sources: Indexes) -> Path:
    """Return a cached wheel. A wheel is copied too, into a folder named for its contents."""
    if isinstance(source, Path):
        state: object = file_digest(source)
    elif source.revision is not None:
        state = commit_of(source), git(source.path, "rev-parse", "--show-prefix")
    else:
        stats = {name: (source.path / name).lstat() for name in _working_files(source.path)}
        state = str(source.path), [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    key = digest(state, python.version)
    folder = places.cache_folder("wheels") / key
    with locked(places.cache_folder("locks") / f"{key}.build", "Waiting for another run to build a wheel"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                built = Path(scratch, "built")
                _build(source, Path(scratch, "source"), built, python, sources)
                built.rename(folder)
    return next(folder.glob("*.whl"))


def _build(source: Checkout | Path, copy: Path, built: Path, python: Interpreter, sources: Indexes) -> None:
    if isinstance(source, Path) and source.suffix == ".whl":
        built.mkdir()
        shutil.copy(source, built)
        return
    progress.status(f"Building {source.name if isinstance(source, Path) else source.path.name}")
    project = source if isinstance(source, Path) else _copy(source, copy)
    uv.run(["build", "--wheel", "--python", python.path, "--out-dir", built, *sources.arguments(), project])


def _copy(checkout: Checkout, copy: Path) -> Path:
    """Return the project's folder in a private copy. A clone keeps the tags that versions are made from."""
    project = copy
    if _is_tracked(checkout.path) or checkout.revision is not None:
        clone(checkout, copy)
        project = copy / git(checkout.path, "rev-parse", "--show-prefix")
    for name in _working_files(checkout.path) if checkout.revision is None else ():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(checkout.path / name, project / name, follow_symlinks=False)
    return project


def clone(checkout: Checkout, copy: Path) -> None:
    """Clone the whole repository, at the checkout's revision. With no revision, the clone has no files yet."""
    top = git(checkout.path, "rev-parse", "--show-toplevel")
    git(checkout.path, "clone", "--quiet", "--shared", "--no-checkout", top, str(copy))
    if checkout.revision is not None:
        git(copy, "checkout", "--quiet", "--detach", commit_of(checkout))
        try:
            git(copy, "submodule", "update", "--init", "--recursive")
        except InputError as error:
            raise uv.InstallError(str(error)) from None


def _is_tracked(folder: Path) -> bool:
    try:
        return bool(git(folder, "ls-files", "pyproject.toml", "setup.py"))
    except InputError:
        return False


def _working_files(folder: Path) -> list[str]:
    if _is_tracked(folder):
        names = git(folder, "ls-files", "-z", "--cached", "--recurse-submodules").split("\0")
        names += git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    else:
        names = []
        for top, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if name != "__pycache__"]
            names += [os.path.relpath(os.path.join(top, name), folder) for name in files]
        names = [name for name in names if name.partition("/")[0] not in _LEFT_OUT]
    # A run's own results must not make the checkout look changed.
    names = [name for name in names if not name.startswith("outputs/") and "__pycache__" not in name]
    return sorted(name for name in names if (folder / name).is_file() or (folder / name).is_symlink())
