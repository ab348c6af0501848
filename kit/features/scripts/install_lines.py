"""What pasted text asks to install: its `pip install` lines and its PEP 723 header."""

import re
import shlex
import tomllib
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from kit.base.errors import InputError

MAX_REQUIREMENT = 200
MAX_INSTALL_LINE = 4000

_INSTALL = re.compile(r"(?<![\w-])(?:pip[\d.]{0,5} ++(?:-q ++)?install|uv ++add) ")
# Any other flag is taken to have a value, so that a value is never mistaken for a package.
_LONE_FLAG = re.compile(
    r"-[UqvI]+|--(?:upgrade|quiet|verbose|pre|user|system|dev|force-reinstall|reinstall|ignore-installed"
    r"|break-system-packages|no-(?!binary)[\w-]+)|--[\w-]+=.*"
)
_FILE_ENDINGS = (".whl", ".zip", ".gz", ".tgz", ".bz2", ".xz", ".tar", ".txt", ".toml", ".py", ".egg")


@dataclass
class Extras:
    """What a text holds besides its code, gathered while it is read."""

    requirements: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def require(self, word: str) -> None:
        if requirement := index_requirement(word):
            self.requirements.append(str(requirement))
        else:
            self.notes.append(f"Left out {shortened(word)}, which is not a requirement from a package index.")

    def take_installs(self, line: str) -> bool:
        """Gather what a shell line installs, and say whether it installs at all."""
        commands = _INSTALL.split(line[:MAX_INSTALL_LINE])[1:]
        for command in commands:
            try:
                words = iter(shlex.split(re.split(r"&&|\|| \d?>|; |`|\\$", command)[0], comments=True))
            except ValueError:
                self.notes.append(f"Left out an install whose quotes are not closed: {shortened(command)}")
                continue
            for word in words:
                if not word.startswith("-"):
                    self.require(word)
                elif not _LONE_FLAG.fullmatch(word):
                    next(words, None)
                    self.notes.append(f"Left out the install option {shortened(word)} and its value.")
                elif not re.fullmatch(r"-[Uqv]+|--upgrade|--quiet", word):
                    self.notes.append(f"Left out the install option {shortened(word.partition('=')[0])}.")
        return bool(commands)


def index_requirement(word: str) -> Requirement | None:
    """Return the requirement, unless an installer could take it for an option, a path or a URL."""
    if len(word) > MAX_REQUIREMENT or not word.isprintable() or "===" in word:
        return None
    try:
        requirement = Requirement(word)
    except InvalidRequirement:
        return None
    return None if requirement.url or requirement.name.lower().endswith(_FILE_ENDINGS) else requirement


def shortened(text: str, most: int = 100) -> str:
    """Return one short line with nothing in it that a terminal would act on."""
    words = " ".join(text.split())
    plain = "".join(character if character.isprintable() else "?" for character in words[: most + 1])
    return plain if len(plain) <= most else plain[: most - 1] + "…"


def read_header(source: str, name: str, extras: Extras) -> str | None:
    """Gather the dependencies of a PEP 723 header, and return its `requires-python`."""
    lines = [line.rstrip() for line in source.split("\n")] if "# /// script" in source else []
    if "# /// script" not in lines:
        return None
    start = stop = lines.index("# /// script") + 1
    for index in range(start, len(lines)):
        if lines[index] == "# ///":
            stop = index
        elif lines[index] != "#" and not lines[index].startswith("# "):
            break
    try:
        header = tomllib.loads("\n".join(line[2:] for line in lines[start:stop]))
        dependencies, python = header.get("dependencies", []), header.get("requires-python")
        if not isinstance(dependencies, list) or not all(isinstance(line, str) for line in dependencies):
            raise ValueError("dependencies is not a list of strings")
        if not isinstance(python, str | None):
            raise ValueError("requires-python is not a string")
        SpecifierSet(python or "")
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name}, line {start}: the script header cannot be read: {shortened(str(error))}. Fix it or remove it."
        ) from None
    for dependency in dependencies:
        extras.require(dependency)
    if "tool" in header:
        extras.notes.append("Left out the [tool] settings of the script header.")
    return python
