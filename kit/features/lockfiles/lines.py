"""The files with a package on each line: requirements, and what pip and conda print."""

import os
import re
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement

from kit.base.errors import InputError
from kit.features.lockfiles import conda
from kit.features.lockfiles.listing import Listing, Read

# What a terminal or a ticket puts around a listing.
_NOISE = re.compile(
    r"[-─=\s]+|```\w*|@EXPLICIT|(?:Package|Name)\s+Version\b.*|List of packages in environment.*|Using Python .*"
    r"|\[notice\].*|(?:WARNING|DEPRECATION|warning):.*|(?:.*[$%>] ?|!)(?:\S+ -m |uv )?(?:pip3?|\w*conda|\w*mamba) \w.*"
)
_CONDA_HEADING = re.compile(r"^[#\s]*Name\s+Version\s+Build", re.MULTILINE)
_PYTHON = re.compile(r"# Python (\d+\.\d+)\b")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_ROW = re.compile(r"([\w.-]+)\s+(\d\S*)\s*(.*)")
_CONDA_ROW = re.compile(r"([\w.-]+)\s+(\w\S*)\s+(.*)")
_CONDA_SPEC = re.compile(r"[\w.:/-]+=(?:[\d*]\S*|\w[\w.]*=\w\S*)|\w+://\S+\.(?:conda|tar\.bz2)(?:#\w+)?")
_PATH = re.compile(r"[./~]|file:|[A-Za-z]:\\|[\w.+-]+/|\S+\.(?:whl|tar\.gz|zip)$")
# These say how to install, and not what.
_IGNORED = re.compile(r"--(?:pre|\w+-binary|require-hashes|hash|no-deps|trusted-host|use-feature)")


class LineReader:
    def __init__(self, read: Read, markers: dict[str, str] | None = None) -> None:
        """With `markers`, which describe the side's Python, lines for other systems are dropped at once."""
        self.read = read
        self.markers = markers
        self.listing = Listing()
        self._seen: set[tuple[str, bool]] = set()

    def file(self, path: Path, text: str, optional: bool = False) -> Listing:
        """With `optional` the file holds constraints."""
        self._seen.add((os.path.abspath(path), optional))
        if match := _PYTHON.match(text):
            self.listing.python = f"=={match[1]}.*"
        is_conda = bool(_CONDA_HEADING.search(text))
        for number, line in _logical_lines(text):
            try:
                self.line(line, path, optional, is_conda)
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
        return self.listing

    def line(self, line: str, path: Path, optional: bool = False, is_conda: bool = False) -> None:
        marker = line.partition(" ; ")[2]
        if _NOISE.fullmatch(line) or (self.markers and marker and not Marker(marker).evaluate(self.markers)):
            return
        if line.startswith(("<<<<<<<", ">>>>>>>")):
            raise InputError("this is a merge conflict. Resolve it first.")
        if option := _OPTION.fullmatch(line):
            self._option(option[1], option[2].strip("'\""), path, optional)
        elif row := _ROW.fullmatch(line) or (is_conda and _CONDA_ROW.fullmatch(line)):
            self.row(row[1], row[2], row[3], is_conda)
        elif _CONDA_SPEC.fullmatch(line):
            conda.add_spec(self.listing, line)
        else:
            self._package(re.sub(r"\s+--[a-z].*", "", line), optional)

    def row(self, name: str, version: str, rest: str, is_conda: bool) -> None:
        """After the version, conda prints the build, and pip the folder of an editable project."""
        third = re.split(r"\s{2,}| (?=/)", rest)[0]
        if is_conda or re.match(r"[a-z]\w*_\w", third):
            conda.add(self.listing, name, f"=={version}", third.partition(" ")[0])
        elif _PATH.match(third) and not re.search(r"(site|dist)-packages", third):
            self.listing.paths.append(third)
        else:
            self.listing.requirements.append(_requirement(f"{name}=={version}"))

    def _option(self, name: str, value: str, path: Path, optional: bool) -> None:
        if name in ("-r", "--requirement", "-c", "--constraint"):
            if "://" in value:
                raise InputError(f"{value} is not fetched. Save it beside this file, and name the copy.")
            included, optional = path.parent / value, optional or name in ("-c", "--constraint")
            if (os.path.abspath(included), optional) not in self._seen:
                self.file(included, self.read(included), optional)
        elif name in ("-e", "--editable"):
            self._package(value if "/" in value or _PATH.match(value) else f"./{value}", optional)
        elif name in ("-i", "--index-url"):
            self.listing.index = os.path.expandvars(value)
        elif name == "--extra-index-url":
            self.listing.indexes.append(os.path.expandvars(value))
        elif name == "--no-index":
            self.listing.no_index = True
        elif name in ("-f", "--find-links"):
            self.listing.links.append(os.path.expandvars(value) if "://" in value else str(path.parent / value))
        elif not _IGNORED.fullmatch(name):
            raise InputError(f"{name} is not an option of a requirements file.")

    def _package(self, text: str, optional: bool) -> None:
        if _PATH.match(text):
            self.listing.paths.append(_on_disk(text))
        elif re.match(r"[\w+]+://|git\+", text):
            url, _, name = text.partition("#egg=")
            name, and_, rest = name.partition("&")
            if name:
                self._package(f"{name} @ {url}{'#' * bool(and_)}{rest}", optional)
            else:
                self.listing.urls.append(url)
        elif match := re.fullmatch(r"[\w.\[\],-]+ *@ *((?:file:|[./]).*)", text):
            self.listing.paths.append(_on_disk(match[1]))
        else:
            (self.listing.optional if optional else self.listing.requirements).append(_requirement(text))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Join the lines that end in a backslash, and drop the comments."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        parts.append(re.sub(r"(^|\s)#.*", "", line.replace("\xa0", " ")).strip())
        if not parts[-1].endswith("\\"):
            if whole := " ".join(part.removesuffix("\\") for part in parts).strip():
                yield number - len(parts) + 1, whole
            parts = []


def _on_disk(text: str) -> str:
    path = re.sub(r"\[[\w,. -]*\]$", "", re.split(r"\s*;|#", text)[0])
    return urllib.request.url2pathname(urllib.parse.urlsplit(path).path) if path.startswith("file:") else path


def _requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise InputError(f"{text[:80]!r} is not a package with its version. Write it as name==version.") from None
