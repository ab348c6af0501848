"""The releases that the indexes offer of a package."""

import contextlib
import json
import os
import platform
import re
import ssl
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import lazy_loader
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from kit.base import places
from kit.base.digests import digest
from kit.base.errors import InputError, RunError
from kit.base.files import write_text
from kit.envs import uv_settings
from kit.envs.indexes import Indexes, pip_options
from kit.model.settings import Settings

# A run whose environments are ready asks no index, and need not wait for these imports.
requests, pypi_simple = lazy_loader.load("requests"), lazy_loader.load("pypi_simple")

TIMEOUT = 15


class _File(NamedTuple):
    name: str
    is_yanked: bool = False
    date: str | None = None
    requires_python: str | None = None
    # It may hold credentials, so it is not saved.
    url: str = ""


class PublishedWheel(NamedTuple):
    url: str
    home: str
    sources: Indexes

    @property
    def path(self) -> Path | None:
        parts = urllib.parse.urlsplit(self.url)
        return Path(urllib.request.url2pathname(parts.path)) if parts.scheme == "file" else None

    def get(self, headers: dict[str, str]) -> Any:
        """Return a streamed response. An index's credentials go only to its own host."""
        is_own = urllib.parse.urlsplit(self.url)[:2] == urllib.parse.urlsplit(self.home)[:2]
        return _get(self.url, self.home if is_own else "", self.sources, headers)


@dataclass(frozen=True)
class Release:
    version: Version
    yanked: bool
    date: str | None
    # What each of its files requires of Python.
    pythons: tuple[str, ...] = ("",)

    def runs_on(self, python: str) -> bool:
        with contextlib.suppress(InvalidSpecifier):
            return any(SpecifierSet(wanted).contains(python, prereleases=True) for wanted in self.pythons)
        return True


def releases(package: str, sources: Indexes) -> list[Release]:
    """Return every release, oldest first. An index that cannot be reached is read from its last answer."""
    name = canonicalize_name(package)
    try:
        every = _every_file(name, sources)
    except PermissionError as error:
        raise InputError(f"Cannot list the releases of {package}: {error}.") from None
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot list the releases of {package}: {error}.") from None
    files: dict[Version, list[_File]] = {}
    for file in every:
        if version := _version_of(file.name, name):
            files.setdefault(version, []).append(file)
    releases = [
        Release(
            version,
            yanked=all(file.is_yanked for file in own),
            date=min((file.date for file in own if file.date), default=None),
            pythons=tuple({file.requires_python or "" for file in own}),
        )
        for version, own in sorted(files.items())
    ]
    return [release for release in releases if not (sources.as_of and (release.date or "") > sources.as_of)]


def published_wheel(package: str, sources: Indexes) -> PublishedWheel | None:
    """Return a wheel of the newest release on the first index that has the package. A folder of files is no index."""
    name = canonicalize_name(package)
    for index in () if sources.offline else [sources.homes[name]] if name in sources.homes else sources.in_order():
        if files := _files(index, name, sources):
            wheels = [
                (not version.is_prerelease, version, "linux" in file.name, file.url)
                for file in files
                if file.name.endswith(".whl") and file.url and not file.is_yanked
                if (version := _version_of(file.name, name))
            ]
            return PublishedWheel(max(wheels)[-1], index, sources) if wheels else None
    return None


def _every_file(name: str, sources: Indexes) -> list[_File]:
    """Ask the indexes that uv would ask, and no others."""
    if name in sources.homes and not sources.offline:
        return _files(sources.homes[name], name, sources)
    files: list[_File] = []
    for index in () if sources.offline else sources.in_order():
        files += _files(index, name, sources)
        if files and sources.exclusive:
            break
    return files + [file for link in sources.links for file in _files(link, name, sources)]


def _files(index: str, name: str, sources: Indexes) -> list[_File]:
    page = index if sources.is_flat(index) else f"{index.rstrip('/')}/{name}/"
    if "://" not in page or page.startswith("file:"):
        folder = Path(urllib.request.url2pathname(urllib.parse.urlsplit(page).path) if "://" in page else page)
        if (folder / "index.html").is_file():
            listing = (folder / "index.html").absolute()
            return _listed(pypi_simple.ProjectPage.from_html("", listing.read_text(), listing.as_uri()))
        return list(map(_File, os.listdir(folder))) if folder.is_dir() else []
    saved = places.cache_folder("releases") / f"{digest(page)}.json"
    try:
        files = _fetch(page, index, sources)
    except requests.RequestException:
        if not saved.exists():
            raise
        return [_File(*file) for file in json.loads(saved.read_text())]
    write_text(saved, json.dumps([file[:-1] for file in files]))
    return files


def _fetch(page: str, index: str, sources: Indexes) -> list[_File]:
    response = _get(page, index, sources)
    # An index in an object store answers 403 for a package that it lacks, but it lets us see its front page.
    is_absent = response.status_code == 403 and page != index and _get(f"{index.rstrip('/')}/", index, sources).ok
    if response.status_code == 404 or is_absent:
        return []
    if response.status_code in (401, 403):
        address = urllib.parse.urlsplit(page).hostname
        raise PermissionError(
            f"{address} refused the request with status {response.status_code}. "
            "Check your credentials for that index, and the package's spelling"
        )
    response.raise_for_status()
    return _listed(pypi_simple.ProjectPage.from_response(response, ""))


def _get(page: str, index: str, sources: Indexes, headers: dict[str, str] | None = None) -> Any:
    variables = uv_settings.variables()
    prefix = "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", sources.names.get(index, "").upper())
    user, password = (variables.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    trusts_system = variables.get("UV_SYSTEM_CERTS", variables.get("UV_NATIVE_TLS", "")).lower() in ("1", "true")
    bundle = variables.get("SSL_CERT_FILE") or pip_options().get("cert")
    bundle = bundle or (ssl.get_default_verify_paths().cafile if trusts_system else None)
    return requests.get(
        page,
        headers=headers or {"Accept": pypi_simple.ACCEPT_JSON_PREFERRED},
        stream=bool(headers),
        auth=(user, password) if user or password else None,
        timeout=TIMEOUT,
        verify=urllib.parse.urlsplit(page).hostname not in sources.trusted and (bundle or True),
    )


def _listed(page: Any) -> list[_File]:
    return [
        _File(f.filename, f.is_yanked, f.upload_time and str(f.upload_time.date()), f.requires_python, f.url)
        for f in page.packages
    ]


def _version_of(filename: str, package: str) -> Version | None:
    with contextlib.suppress(ValueError):
        parsed = parse_wheel_filename(filename) if filename.endswith(".whl") else parse_sdist_filename(filename)
        if parsed[0] == package:
            return parsed[1]
    return None


def ordinary(releases: list[Release]) -> list[Version]:
    """Keep what an installer would pick unasked, with a release's several builds as one."""
    return sorted({Version(r.version.public) for r in releases if not r.yanked and not r.version.is_prerelease})


def installable(releases: list[Release]) -> list[Version]:
    """Keep the ordinary releases that run on the kit's own Python, or all of them if none does."""
    return ordinary([release for release in releases if release.runs_on(platform.python_version())]) or ordinary(
        releases
    )


def check_exists(package: str, wanted: str, releases: list[Release]) -> None:
    """Refuse a version that no index has, with the nearest that one does."""
    if not releases:
        raise InputError(f"No index has a package named {package}. Check its spelling.")
    if any(SpecifierSet(f"=={wanted}").contains(release.version, prereleases=True) for release in releases):
        return
    version = Version(wanted.removesuffix(".*"))
    offered = ordinary(releases) if not version.is_prerelease else [r.version for r in releases]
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
    offered = releases(package, sources or Indexes.of(Settings()))
    if isinstance(version, str):
        check_exists(package, str(max(ordinary(offered), default=0)), offered)
        return str(installable(offered)[-1])
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise InputError(f"{text} is not a version of {package}. Pass it as text, with papermill's -r.")
    # As a number, 4.50 has lost its last zero.
    readings = [text, f"{text}0", f"{text}00"] if "." in text else [text]
    meant = sorted({Version(r.version.public) for r in offered} & set(map(Version, readings)))
    if len(meant) > 1:
        raise InputError(
            f"The version arrived as the number {text}, which could be {package} "
            f"{' or '.join(map(_in_full, meant))}. Write all three parts, as in {_in_full(meant[-1])}, "
            "or pass it as text with papermill's -r."
        )
    check_exists(package, str(meant[0]) if meant else text, offered)
    return _in_full(meant[0])


def _in_full(version: Version) -> str:
    return ".".join(map(str, (*version.release, 0, 0)[: max(3, len(version.release))]))
