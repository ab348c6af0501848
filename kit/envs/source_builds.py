"""Say when uv builds a package from source, which it may do even to resolve, and without a word."""

import contextlib
import email
import re
from pathlib import Path

import psutil

from kit.base import progress

# Every build goes through these hooks of PEP 517 and PEP 660, in a process that runs in the package's source.
_HOOK = re.compile(r"\b(get_requires_for_|prepare_metadata_for_)?build_(wheel|editable)\b")


class Announcer:
    def __init__(self) -> None:
        self._seen: set[Path] = set()

    def __call__(self, uv_pid: int) -> None:
        """Announce each build that has begun since the last call."""
        with contextlib.suppress(psutil.Error, OSError):
            for child in psutil.Process(uv_pid).children():
                if _HOOK.search(" ".join(child.cmdline())) and (source := Path(child.cwd())) not in self._seen:
                    self._seen.add(source)
                    progress.status(f"Building {_name(source)} from source. This can take many minutes")


def _name(source: Path) -> str:
    with contextlib.suppress(OSError):
        if name := email.message_from_bytes((source / "PKG-INFO").read_bytes())["Name"]:
            return str(name)
    return "a package"
