"""What the reporter has installed, from environment dumps and from the ticket's own install commands."""

import re
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from kit.features.scripts.install_lines import Extras
from kit.features.scripts.shell_lines import PROMPT
from kit.features.tickets.names import distribution, is_english, is_system
from kit.features.tickets.page import Found, Page

# How many other lines may lie between two entries of one dump.
GAP = 12

_BULLET = r"(?:[-*•|] ?|\[(?:pip3?|conda)\] )? *+"
_NAME = r"(?P<name>[A-Za-z][\w.-]{0,60}+)"
_VERSION = r"v?(?P<version>\d{1,4}(?:\.\d{1,8}+)++(?:[.+]?[A-Za-z][\w.+]*+|\+[\w.]++)?)"
_FROZEN = re.compile(rf"{_BULLET}{_NAME}(?:\[[\w,-]*+\])?==?{_VERSION}(?:=(?P<build>\S++))?(?: *+[;#\\].*)?")
_LABELLED = re.compile(
    rf"{_BULLET}{_NAME}(?P<said> [Vv]ersion)?(?: \([^)]*+\))? *+[:|] *+{_VERSION}"
    r"(?: *+(?:[(\[].*|\|(?: *+[A-Za-z].*)?))?"
)
_LISTED = re.compile(rf"{_BULLET}{_NAME} ++{_VERSION}(?: ++(?:/\S++|(?P<build>\w*_\w+|\d++)(?: ++[\w./:-]++)?))?")
_INSTALLING = re.compile(
    rf"(?:{PROMPT}|[!%]|RUN |In \[\d++\]: [!%]?)? *+(?:python[\d.]*+ -m |uv )?(?:pip3? install|uv add) "
)


class Entry(NamedTuple):
    name: str
    version: Version
    line: int
    # Entries of one dump have the same number.
    dump: int
    # A library's own dump has labels, and lists that library first.
    labelled: bool


def read_dumps(page: Page, code_lines: set[int]) -> list[Entry]:
    """Return the entries of every dump. Of the system, only Python is kept."""
    entries = []
    for number, rows in enumerate(_runs(page, code_lines)):
        certain = sum(match["version"].count(".") > 1 for _, _, match in rows)
        for line, name, match in rows:
            if (version := _version(match, certain)) and (name == "python" or not _is_foreign(name, match)):
                entries.append(Entry(name, version, line, number, match.re is _LABELLED))
    return entries


def _runs(page: Page, code_lines: set[int]) -> list[list[tuple[int, str, re.Match[str]]]]:
    runs: list[list[tuple[int, str, re.Match[str]]]] = []
    versions: dict[str, str] = {}
    for line, typed in enumerate(page.lines, 1):
        if "." not in typed or line in code_lines:
            continue
        text = typed[:300].replace("`", "").replace("**", "").replace("\t", "  ").strip()
        match = _FROZEN.fullmatch(text) or _LABELLED.fullmatch(text) or _LISTED.fullmatch(text)
        name = distribution(re.sub(r"[_-]version$", "", match["name"])) if match else None
        if not match or not name:
            continue
        if not runs or line - runs[-1][-1][0] > GAP or versions.get(name, match["version"]) != match["version"]:
            runs.append([])
            versions = {}
        versions[name] = match["version"]
        runs[-1].append((line, name, match))
    return runs


def _version(match: re.Match[str], certain: int) -> Version | None:
    """`fit: 1.26` is a timing, unless the word "version" or the lines around it say otherwise."""
    typed = match["version"]
    said = (match.re is _FROZEN and "==" in match.string) or match.groupdict().get("said")
    if not said:
        alone = certain < 3
        if alone and (is_english(match["name"]) or (match.re is _LISTED and "  " not in match.string and certain < 2)):
            return None
        is_python = match["name"].lower() == "python"
        if typed.count(".") == 1 and not is_python and (certain < 2 or len(typed) > 7):
            return None
    try:
        return Version(typed)
    except InvalidVersion:
        return None


def _is_foreign(name: str, match: re.Match[str]) -> bool:
    # conda lists C libraries too, and only Python packages have `py` in their build.
    build = match.groupdict().get("build")
    return is_system(name) or name == "version" or bool(build and "py" not in build)


def read_installs(page: Page) -> list[Found]:
    """Return the requirements of the ticket's install commands."""
    installs = []
    for line, text in enumerate(page.lines, 1):
        if "install " not in text and "uv add " not in text:
            continue
        for number, part in enumerate(text.split("`")):
            if not _INSTALLING.match(part.strip()):
                continue
            # Outside code, a sentence may begin with a command and go on.
            is_code = number % 2 or line - 1 in page.fenced or not part.startswith(("pip", "uv", "python"))
            extras = Extras()
            extras.take_installs(part)
            if is_code or not any(map(is_english, extras.requirements)):
                installs += [page.found(requirement, line) for requirement in extras.requirements]
    return installs
