"""Choose a Python on which requirements install from wheels. uv is asked with builds turned off, so no code runs."""

import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kit.envs import pythons, uv
from kit.envs.indexes import Indexes

HOST = "{}.{}".format(*sys.version_info)
# How many Pythons after the host's are tried.
LATER = 4


class PythonChoice(NamedTuple):
    python: str
    # For each side, the packages that it would still have to build there.
    builds: list[list[str]]


def in_order(preferred: str | None = None) -> list[str]:
    """The host's Python comes first, since only there can its torch be borrowed. Old releases need older ones."""
    minor = sys.version_info.minor
    every = [f"3.{n}" for n in (*range(minor, pythons.OLDEST[1] - 1, -1), *range(minor + 1, minor + 1 + LATER))]
    return sorted(every, key=lambda python: (python != HOST, python != preferred))


def choose_python(
    sides: Sequence[Sequence[str]], sources: Indexes, candidates: Sequence[str], essential: int = 2
) -> PythonChoice:
    """Return the first candidate with wheels for all that the sides need, or else for the packages that they name.

    Failing that, only the first `essential` sides count.
    """
    for counted in dict.fromkeys((len(sides), min(essential, len(sides)))):
        for with_dependencies in (True, False):
            for python in candidates:
                if all(_obstacles(side, python, sources, with_dependencies) is None for side in sides[:counted]):
                    is_whole = with_dependencies and counted == len(sides)
                    return PythonChoice(python, [[] if is_whole else _builds(side, python, sources) for side in sides])
    return PythonChoice(candidates[0], [_builds(side, candidates[0], sources) for side in sides])


def without_wheels(log: str) -> list[str]:
    """Return the packages that uv has refused to build."""
    said = r"(?:Wheels are required|Building source distributions) for `([\w.-]+)`"
    return sorted(set(re.findall(said, " ".join(log.split()))))


def _builds(side: Sequence[str], python: str, sources: Indexes) -> list[str]:
    return without_wheels(_obstacles(side, python, sources, True) or "")


def _obstacles(side: Sequence[str], python: str, sources: Indexes, with_dependencies: bool) -> str | None:
    """Return uv's account of why wheels will not do. Any other failure is left for the install to report."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs = sources.requirement_files(side, Path(scratch))
        # A bare minor version would mean its first patch release, which some packages rule out.
        target = [] if python == HOST else [f"--python-version={python}.99"]
        flags = ["--no-build", f"--python={sys.executable}", *target, *([] if with_dependencies else ["--no-deps"])]
        try:
            uv.run(["pip", "compile", *inputs, *flags, *sources.arguments()])
        except uv.InstallError as error:
            return error.log if "No solution found" in error.log else None
    return None
