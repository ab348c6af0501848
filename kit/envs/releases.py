"""The releases that the indexes offer of a package."""

import base64
import contextlib
import json
import netrc
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from kit.envs import cache
from kit.envs.uv import DEFAULT_INDEX, Sources
from kit.errors import InputError, RunError
from kit.files import write_text
from kit.settings import Settings

TIMEOUT = 15
# A file's name, whether it is yanked, and the day of its upload.
_File = tuple[str, bool, str | None]


@dataclass(frozen=True)
class Release:
    version: Version
    yanked: bool
    date: str | None


def releases(package: str, sources: Sources) -> list[Release]:
    """Return every release, oldest first. An index that cannot be reached is read from its last answer."""
    name = canonicalize_name(package)
    indexes = () if sources.offline else (*sources.indexes, sources.default or DEFAULT_INDEX)
    pages = [f"{index.rstrip('/')}/{name}/" for index in indexes] + list(sources.links)
    files: dict[Version, list[_File]] = {}
    unreachable = None
    for page in pages:
        try:
            for file in _files(page):
                if version := _version_of(file[0], name):
                    files.setdefault(version, []).append(file)
        except (OSError, ValueError) as error:
            unreachable = error
    if unreachable and not files:
        raise RunError(f"Cannot list the releases of {package}: {unreachable}.")
    found = [
        Release(version, all(file[1] for file in own), min((file[2] for file in own if file[2]), default=None))
        for version, own in sorted(files.items())
    ]
    return [release for release in found if not (sources.as_of and (release.date or "") > sources.as_of)]


def _files(page: str) -> list[_File]:
    if "://" not in page or page.startswith("file:"):
        folder = Path(urllib.request.url2pathname(urllib.parse.urlsplit(page).path) if "://" in page else page)
        if (folder / "index.html").is_file():
            return _Links.of((folder / "index.html").read_text())
        return [(name, False, None) for name in os.listdir(folder)] if folder.is_dir() else []
    saved = cache.folder("releases") / f"{cache.digest(page)}.json"
    try:
        files = _fetch(page)
    except OSError:
        if not saved.exists():
            raise
        return [tuple(file) for file in json.loads(saved.read_text())]
    write_text(saved, json.dumps(files))
    return files


def _fetch(page: str) -> list[_File]:
    url = urllib.parse.urlsplit(page)
    request = urllib.request.Request(url._replace(netloc=url.netloc.rpartition("@")[2]).geturl())
    request.add_header("Accept", "application/vnd.pypi.simple.v1+json, text/html;q=0.1")
    if login := _login(url):
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(login.encode()).decode())
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT) as response:
            text = response.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        # Indexes kept in object stores answer 403 for a package that they lack.
        if error.code in (403, 404):
            return []
        raise
    if not text.lstrip().startswith("{"):
        return _Links.of(text)
    return [
        (file["filename"], bool(file.get("yanked")), (file.get("upload-time") or "")[:10] or None)
        for file in json.loads(text)["files"]
    ]


def _login(url: urllib.parse.SplitResult) -> str | None:
    if url.username:
        return urllib.parse.unquote(f"{url.username}:{url.password or ''}")
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if entry := netrc.netrc().authenticators(url.hostname or ""):
            return f"{entry[0]}:{entry[2]}"
    return None


class _Links(HTMLParser):
    files: list[_File]

    @classmethod
    def of(cls, html: str) -> list[_File]:
        parser = cls()
        parser.files = []
        parser.feed(html)
        return parser.files

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        link = dict(attrs)
        if tag == "a":
            path = urllib.parse.unquote(urllib.parse.urlsplit(link.get("href") or "").path)
            self.files.append((path.rpartition("/")[2], "data-yanked" in link, None))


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


def release(package: str, version: str | float, sources: Sources | None = None) -> str:
    """Turn a notebook's parameter into a version: text as typed, `latest`, or a number that can mean only one."""
    text = str(version).strip()
    if isinstance(version, str) and text not in ("latest", "newest"):
        try:
            Version(text.removesuffix(".*"))
        except InvalidVersion:
            raise InputError(f"{text!r} is not a version of {package}. Write one like 1.2.3, or latest.") from None
        return text.removeprefix("v")
    found = releases(package, sources or Sources.of(Settings()))
    if isinstance(version, str):
        check_exists(package, str(max(ordinary(found), default=0)), found)
        return str(ordinary(found)[-1])
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise InputError(f"{text} is not a version of {package}. Pass it as text, with papermill's -r.")
    meant = sorted({Version(r.version.public) for r in found} & set(_readings(text)))
    if len(meant) > 1:
        raise InputError(
            f"The version arrived as the number {text}, which could be {package} "
            f"{' or '.join(map(_in_full, meant))}. Write all three parts, as in {_in_full(meant[-1])}, "
            "or pass it as text with papermill's -r."
        )
    check_exists(package, str(meant[0]) if meant else text, found)
    return _in_full(meant[0])


def _readings(number: str) -> Iterator[Version]:
    yield from (Version(number + "0" * zeros) for zeros in range(3 if "." in number else 1))


def _in_full(version: Version) -> str:
    return ".".join(map(str, (*version.release, 0, 0)[: max(3, len(version.release))]))
