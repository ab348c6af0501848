"""Find interpreters, and ask them about themselves."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from kit.base import progress
from kit.base.errors import InputError
from kit.envs import uv

OLDEST = (3, 9)
_QUESTION = "import json, platform, sys; print(json.dumps([platform.python_version(), sys.path[1:]]))"


class Interpreter(NamedTuple):
    path: Path
    version: str
    search_path: list[str]

    def markers(self) -> dict[str, str]:
        """Return the environment markers in which it can differ from the kit's own interpreter."""
        short = ".".join(self.version.split(".")[:2])
        return {"python_version": short, "python_full_version": self.version, "implementation_version": self.version}


def inspect(path: Path) -> Interpreter:
    try:
        answer = subprocess.run(
            [path, "-c", _QUESTION], stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True
        )
        version, search_path = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise InputError(f"{path} is not a working Python interpreter.") from None
    _check_age(version)
    return Interpreter(path, version, search_path)


def _check_age(version: str) -> None:
    if tuple(int(part.rstrip("t")) for part in version.split(".")[:2]) < OLDEST:
        raise InputError(f"Python {version} is too old to measure on. The oldest is 3.9.")


@functools.cache
def find(version: str | None) -> Interpreter:
    """Return the host's interpreter, or one of that version: installed already, or fetched by uv."""
    running = ".".join(map(str, sys.version_info[:3]))
    if version is None or f"{running}.".startswith(f"{version}."):
        return Interpreter(Path(sys.executable), running, [])
    _check_age(version)
    # uv gives up at a pyenv shim that is not selected, so pyenv's own folder is searched first.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    number, build = version.removesuffix("t"), "t" if version.endswith("t") else "[0-9]"
    if paths := [*pyenv.glob(f"{version}/bin/python"), *pyenv.glob(f"{number}.*{build}/bin/python")]:
        return inspect(max(paths))
    search = ["python", "find", "--no-project", "--system", version]
    try:
        answer = uv.run(search)
    except uv.InstallError:
        progress.status(f"Installing Python {version}")
        try:
            uv.run(["python", "install", "--no-bin", version])
            answer = uv.run([*search, "--managed-python"])
        except uv.InstallError as error:
            message = f"Python {version} is not installed and could not be fetched"
            raise uv.InstallError(message, error.log, "Put it on PATH.") from None
    return inspect(Path(answer.stdout.strip()))
