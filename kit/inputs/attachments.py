"""Read the files that the user attaches to a report."""

import os
from collections.abc import Sequence
from pathlib import Path

from kit.base.errors import InputError
from kit.base.files import read_text
from kit.model.workload import Attachment, Workload

MAX_BYTES = 1 << 20


def attach(workload: Workload, typed: Sequence[str]) -> Workload:
    """A folder stands for the files in it that the workload imports."""
    imported = {real_path(path): name for name, path in workload.local_files.items()}
    by_name = {attachment.name: attachment for attachment in workload.attached}
    for word in typed:
        for path in _files(word, imported):
            name = imported.get(path) or _name(path, word, workload)
            attachment = Attachment(name=name, text=_text(path, word), path=as_typed(path))
            if by_name.setdefault(name, attachment) != attachment:
                raise InputError(f"Cannot attach {word}: {by_name[name].path} is attached as {name} too. Rename one.")
    return workload.model_copy(update={"attached": tuple(by_name.values())})


def real_path(typed: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(typed)))


def as_typed(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _files(word: str, imported: dict[Path, str]) -> list[Path]:
    path = real_path(word)
    if os.path.isfile(path):
        return [path]
    if not (word and os.path.isdir(path)):
        problem = "it is not a regular file" if word and os.path.exists(path) else "there is no such file"
        raise InputError(f"Cannot attach {word}: {problem}.")
    if inside := [file for file in imported if file.is_relative_to(path)]:
        return inside
    raise InputError(f"Cannot attach {word}: it is a folder, and the workload imports no file in it. Name each file.")


def _name(path: Path, word: str, workload: Workload) -> str:
    """Name it as it lies beside the workload, which is where `repro.py` puts it."""
    home = real_path(workload.root or os.path.dirname(workload.path or ""))
    name = path.relative_to(home).as_posix() if path.is_relative_to(home) else path.name
    if name in (workload.name, *workload.neighbours) and not path.is_relative_to(home):
        raise InputError(f"Cannot attach {word}: the workload has another file named {name}. Rename one.")
    return name


def _text(path: Path, word: str) -> str:
    advice = f"A report carries only text of up to {MAX_BYTES >> 20} MiB a file, so upload this one separately."
    try:
        text = read_text(path, MAX_BYTES)
    except InputError as error:
        raise InputError(f"Cannot attach {word}. {error} {advice}") from None
    if "\0" in text:
        raise InputError(f"Cannot attach {word}: it is binary. {advice}")
    return text
