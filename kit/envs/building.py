"""Build the environment for a resolution, once."""

import contextlib
import json
import os
import re
import tempfile
from pathlib import Path

from kit.base import places, progress
from kit.base.digests import digest
from kit.base.figures import listed
from kit.base.files import write_text
from kit.base.locks import locked
from kit.envs import cache, host, uv
from kit.envs.checking import check_install
from kit.envs.indexes import Indexes
from kit.envs.resolving import Request, Resolution
from kit.envs.wheels import without_wheels


def site_packages(folder: Path) -> Path:
    return next(folder.glob("lib/python*/site-packages"))


def build(request: Request, resolution: Resolution, label: str, held: contextlib.ExitStack) -> tuple[Path, bool]:
    """Return the environment's folder and whether it is new. `held` keeps it from being pruned."""
    installed = host.distributions()
    lent = {name: installed[name] for name in resolution.borrowed}
    own = {name: pin for name, pin in resolution.pins.items() if name not in lent}
    sources, lock = request.sources, request.lock if resolution.locked else None
    local = [file for file in sources.local_files() if _is_file_of(file[0], own)]
    origin = sources.default, sources.indexes, local, sources.exclusive, sources.homes, lock
    base = os.path.realpath(request.python.path)
    key = digest(own, [host.fingerprint(dist) for dist in lent.values()], base, origin)
    folder = places.cache_folder("envs") / key
    held.enter_context(locked(cache.use_lock(key), "Waiting for the cache to be pruned", shared=True))
    with locked(places.cache_folder("locks") / f"{key}.build", f"Waiting for another run to install {label}"):
        if (folder / cache.MARKER).exists() and (folder / "bin/python").exists():
            with contextlib.suppress(OSError):
                (folder / cache.MARKER).touch()
            return folder, False
        progress.status(f"Installing {label}")
        cache.remove(folder)
        try:
            uv.run(["venv", "--no-project", "--python", request.python.path, folder])
            if lock:
                lock.install(resolution.locked, folder, sources)
            if pins := [pin for name, pin in own.items() if name not in resolution.locked]:
                _install(pins, folder / "bin/python", sources)
            check_install(own, site_packages(folder))
            # Linked last, so that uv can never write through a link.
            for dist in lent.values():
                host.link(dist, site_packages(folder))
        except BaseException:
            cache.remove(folder)
            raise
        write_text(folder / cache.MARKER, json.dumps(f"{label} (Python {request.python.version})"))
    return folder, True


def _install(pins: list[str], python: Path, sources: Indexes) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [f"--requirement={file}" for file in sources.requirement_files(pins, Path(scratch))]
        refresh = ["--refresh"] if sources.offline else []
        command = ["pip", "install", "--no-deps", "--python", str(python), *refresh, *sources.arguments(), *inputs]
        try:
            uv.run([*command, "--no-build"])
        except uv.InstallError as error:
            # Any other failure happens again, and is raised then.
            if names := listed(without_wheels(error.log)):
                progress.status(f"Building {names} from source, for want of a wheel. This can take many minutes")
            uv.run(command)


def _is_file_of(filename: str, pins: dict[str, str]) -> bool:
    flat = re.sub(r"[-_.]+", "-", filename.lower())
    return any(flat.startswith(re.sub(r"[-_.=]+", "-", pin.lower()) + "-") for pin in pins.values())
