"""The releases that the indexes offer of a package."""

import contextlib
import json
import os
import re
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lazy_loader
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from kit.base import places
from kit.base.digests import digest
from kit.base.errors import InputError, RunError
from kit.base.files import write_text
from kit.envs.uv import Indexes, certificate
from kit.model.settings import Settings

# A run whose environments are ready asks no index, and need not wait for these imports.
requests, pypi_simple = lazy_loader.load("requests"), lazy_loader.load("pypi_simple")

TIMEOUT = 15
# A file's name, whether it is yanked, and the day of its upload.
_File = tuple[str, bool, str | None]


@dataclass(frozen=True)
class Release:
    version: Version
    yanked: bool
    date: str | None


def is_public(index: str) -> bool:
    """Say whether it is the index that a user's mirror stands in for."""
    return bool(index.rstrip("/") == pypi_simple.PYPI_SIMPLE_ENDPOINT.rstrip("/"))


def releases(package: str, sources: Indexes) -> list[Release]:
    """Return every release, oldest first. An index that cannot be reached is read from its last answer."""
    name = canonicalize_name(package)
    indexes = () if sources.offline else (*sources.indexes, sources.default or pypi_simple.PYPI_SIMPLE_ENDPOINT)
    pages = [f"{index.rstrip('/')}/{name}/" for index in indexes] + list(sources.links)
    files: dict[Version, list[_File]] = {}
    unreachable = None
    for page in pages:
        try:
            for file in _files(page, sources):
                if version := _version_of(file[0], name):
                    files.setdefault(version, []).append(file)
        except (OSError, ValueError) as error:
            unreachable = error
    if isinstance(unreachable, PermissionError) and not files:
        raise InputError(f"Cannot list the releases of {package}: {unreachable}.")
    if unreachable and not files:
        raise RunError(f"Cannot list the releases of {package}: {unreachable}.")
    found = [
        Release(version, all(file[1] for file in own), min((file[2] for file in own if file[2]), default=None))
        for version, own in sorted(files.items())
    ]
    return [release for release in found if not (sources.as_of and (release.date or "") > sources.as_of)]


def _files(page: str, sources: Indexes) -> list[_File]:
    if "://" not in page or page.startswith("file:"):
        folder = Path(urllib.request.url2pathname(urllib.parse.urlsplit(page).path) if "://" in page else page)
        if (folder / "index.html").is_file():
            return _listed(pypi_simple.ProjectPage.from_html("", (folder / "index.html").read_text()))
        return [(name, False, None) for name in os.listdir(folder)] if folder.is_dir() else []
    saved = places.cache_folder("releases") / f"{digest(page)}.json"
    try:
        files = _fetch(page, sources)
    except OSError:
        if not saved.exists():
            raise
        return [tuple(file) for file in json.loads(saved.read_text())]
    write_text(saved, json.dumps(files))
    return files


def _fetch(page: str, sources: Indexes) -> list[_File]:
    verify = urllib.parse.urlsplit(page).hostname not in sources.trusted and (certificate() or True)
    response = requests.get(page, headers={"Accept": pypi_simple.ACCEPT_JSON_PREFERRED}, timeout=TIMEOUT, verify=verify)
    if response.status_code == 404:
        return []
    # Indexes kept in object stores also answer 403 for a package that they lack, so another index may still have it.
    if response.status_code in (401, 403):
        address = urllib.parse.urlsplit(page).hostname
        raise PermissionError(
            f"{address} refused the request with status {response.status_code}. "
            "Check your credentials for that index, and the package's spelling"
        )
    response.raise_for_status()
    return _listed(pypi_simple.ProjectPage.from_response(response, ""))


def _listed(page: Any) -> list[_File]:
    return [
        (file.filename, file.is_yanked, file.upload_time.date().isoformat() if file.upload_time else None)
        for file in page.packages
    ]


def _version_of(filename: str, package: str) -> Version | None:
    with contextlib.suppress(ValueError):
        parsed = parse_wheel_filename(filename) if filename.endswith(".whl") else parse_sdist_filename(filename)
        if parsed[0] == package:
            return parsed[1]
    return None


def ordinary(found: list[Release]) -> list[Version]:
    """Keep what an installer would pick unasked, with a release's several builds as one."""
    return sorted({Version(r.version.public) for r in found if not r.yanked and not r.version.is_prerelease})


def check_exists(package: str, wanted: str, found: list[Release]) -> None:
    """Refuse a version that no index has, with the nearest that one does."""
    if not found:
        raise InputError(f"No index has a package named {package}. Check its spelling.")
    if any(SpecifierSet(f"=={wanted}").contains(release.version, prereleases=True) for release in found):
        return
    version = Version(wanted.removesuffix(".*"))
    offered = ordinary(found) if not version.is_prerelease else [r.version for r in found]
    nearest = [*[v for v in offered if v < version][-1:], *[v for v in offered if v > version][:1]]
    words = " and ".join(map(str, nearest))
    offer = f" The nearest {'are' if len(nearest) > 1 else 'is'} {words}." if nearest else ""
    raise InputError(f"{package} has no release {wanted}.{offer}")


def release(package: str, version: str | float, sources: Indexes | None = None) -> str:
    """Turn a notebook's parameter into a version: text as typed, `latest`, or a number that can mean only one."""
    text = str(version).strip()
    if isinstance(version, str) and text not in ("latest", "newest"):
        try:
            Version(text.removesuffix(".*"))
        except InvalidVersion:
            raise InputError(f"{text!r} is not a version of {package}. Write one like 1.2.3, or latest.") from None
        return text.removeprefix("v")
    found = releases(package, sources or Indexes.of(Settings()))
    if isinstance(version, str):
        check_exists(package, str(max(ordinary(found), default=0)), found)
        return str(ordinary(found)[-1])
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise InputError(f"{text} is not a version of {package}. Pass it as text, with papermill's -r.")
    # As a number, 4.50 has lost its last zero.
    readings = [text, f"{text}0", f"{text}00"] if "." in text else [text]
    meant = sorted({Version(r.version.public) for r in found} & set(map(Version, readings)))
    if len(meant) > 1:
        raise InputError(
            f"The version arrived as the number {text}, which could be {package} "
            f"{' or '.join(map(_in_full, meant))}. Write all three parts, as in {_in_full(meant[-1])}, "
            "or pass it as text with papermill's -r."
        )
    check_exists(package, str(meant[0]) if meant else text, found)
    return _in_full(meant[0])


def _in_full(version: Version) -> str:
    return ".".join(map(str, (*version.release, 0, 0)[: max(3, len(version.release))]))
