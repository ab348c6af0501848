"""Write into a user's folder, replacing only what the kit wrote there and nobody has changed since.

The folder keeps a record with the digest of everything written. An entry is appended before its file is replaced,
so the record holds after a crash, and while two processes write.
"""

import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from kit.base.digests import data_digest, file_digest
from kit.base.errors import InputError
from kit.base.files import cannot_write, encoded, write_text

RECORD = ".kit-written"
_HEADER = "# Digests of the files that perf-repro-kit wrote here. It replaces no others."


def write(folder: Path, texts: Mapping[str, str]) -> None:
    """Write all of these files, or refuse and write none."""
    digests = {name: data_digest(encoded(text)) for name, text in texts.items()}
    _check(folder, texts, digests)
    _record(folder, digests)
    for name, text in texts.items():
        write_text(folder / name, text)


def remove(folder: Path, *names: str) -> None:
    check(folder, names)
    for name in names:
        (folder / name).unlink(missing_ok=True)


def check(folder: Path, names: Collection[str]) -> None:
    """Refuse if any of these files is there and is not as the kit wrote it."""
    _check(folder, names, {})


def recorded(folder: Path) -> set[str]:
    return {name for name, _ in _entries(folder)}


def present(folder: Path, names: Iterable[str]) -> list[str]:
    """Return those of the names that are plain files. The kit writes no links."""
    return [name for name in names if os.path.isfile(folder / name) and not os.path.islink(folder / name)]


def adopt(folder: Path, names: Iterable[str]) -> None:
    """Record files that are known by other means to be the kit's."""
    _record(folder, {name: file_digest(folder / name) for name in present(folder, names)})


def adopt_keeping_copies(folder: Path, names: Iterable[str]) -> None:
    """Record files that the kit wrote, but that may have been edited since."""
    existing = present(folder, names)
    for path in (folder / name for name in existing):
        copies = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
        shutil.copy2(path, next(copy for copy in copies if not os.path.lexists(copy)))
    adopt(folder, existing)


def _check(folder: Path, names: Collection[str], wanted: Mapping[str, str]) -> None:
    """A file that already has the `wanted` digest passes, whoever wrote it."""
    existing = {name: "" for name in names if os.path.lexists(folder / name)}
    existing |= {
        name: file_digest(folder / name) for name in present(folder, existing) if os.access(folder / name, os.R_OK)
    }
    # The record is read last, since another process may be writing.
    entries, problems = _entries(folder), []
    known = {name for name, _ in entries}
    for name, digest in existing.items():
        if not digest or ((name, digest) not in entries and digest != wanted.get(name)):
            why = "has changed since the kit wrote it" if name in known else "is your own, or has been edited"
            problems.append(f"{folder / name} {why}.")
    if problems:
        it = "it" if len(problems) == 1 else "them"
        raise InputError(f"{' '.join(problems)} The kit will not replace {it}. Move {it}, or choose another folder.")


def _entries(folder: Path) -> set[tuple[str, str]]:
    path = folder / RECORD
    if not os.path.lexists(path):
        return set()
    if present(folder, [RECORD]):
        header, *lines = path.read_text("utf-8", "replace").split("\n")
        # A full disk can cut the header short.
        if _HEADER.startswith(header):
            return {(name, digest) for digest, _, name in (line.partition(" ") for line in lines)}
    raise InputError(f"{path} is not the kit's record of its files. Move it, or choose another folder.")


def _record(folder: Path, digests: Mapping[str, str]) -> None:
    known = _entries(folder)
    lines = "".join(f"\n{digest} {name}" for name, digest in digests.items() if (name, digest) not in known)
    if not lines:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / RECORD).open("a", encoding="utf-8") as file:
            file.write(lines if file.tell() else _HEADER + lines)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(folder / RECORD, error) from None
