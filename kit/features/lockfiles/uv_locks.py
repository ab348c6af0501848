"""`uv.lock` and `pylock.toml`. uv installs their releases, from the very files that they name."""

import abc
import contextlib
import os
import tempfile
import urllib.parse
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kit.base.digests import digest
from kit.base.errors import InputError, suggest
from kit.base.figures import listed
from kit.envs import uv
from kit.envs.indexes import Indexes
from kit.envs.pythons import Interpreter
from kit.features.lockfiles.lines import LineReader
from kit.features.lockfiles.listing import Listing, Table, url_requirement
from kit.inputs.sides import exact_version, name_of

# The settings of a project that say how its locked packages are fetched and built.
_INSTALL_SETTINGS = (
    *("no-build", "no-build-package", "no-binary", "no-binary-package", "keyring-provider", "system-certs"),
    *("no-build-isolation", "no-build-isolation-package", "extra-build-dependencies", "extra-build-variables"),
    *("config-settings", "config-settings-package"),
)


class Lock(abc.ABC):
    """`project` is the `pyproject.toml` beside the lock, or empty. An extra here may be a dependency group too."""

    def __init__(self, table: Table, path: Path, project: Table, python: Interpreter) -> None:
        self.table, self.path, self.project, self.python = table, path, project, python
        self.extras: list[str] = []
        self.groups: list[str] = []
        self.chosen: list[str] = []
        self._fingerprint = digest(table, project.get("tool", {}).get("uv"), os.path.abspath(path.parent))

    def __str__(self) -> str:
        """Cache keys hold a lock as this text."""
        return f"{self._fingerprint}{self.chosen}"

    @abc.abstractmethod
    def _listing(self, extras: Sequence[str]) -> Listing:
        """Return what these extras install on this Python, or raise InputError if they conflict."""

    @abc.abstractmethod
    def _releases(self) -> Iterator[tuple[str, str, str]]:
        """Yield the name, version and index of each release in the lock. The likeliest to be installed come last."""

    @abc.abstractmethod
    def _install(self, names: Collection[str], environment: Path, scratch: Path, options: list[str]) -> None: ...

    def choose(self, typed: Sequence[str], asked: Collection[str], side: str) -> Listing:
        """Take the typed extras and, for each asked package that they lack, the smallest extra that has it."""
        every = [*self.extras, *self.groups]
        for extra in set(typed) - set(every):
            raise InputError(f"{self.path} has no extra or group {extra}. {suggest(extra, every)}".strip())
        self.chosen, listing = list(typed), self._listing(typed)
        for name in sorted({name for name, _, _ in self._releases()} & set(asked)):
            tried = {} if name in _names(listing) else {extra: self._try([extra]) for extra in every}
            if offers := {extra: listing for extra, listing in tried.items() if listing and name in _names(listing)}:
                smallest = min(offers, key=lambda extra: offers[extra].size)
                if not self._try(list(offers)):
                    raise InputError(
                        f"{self.path} has {name} in the extras {listed(list(offers))}, which conflict. "
                        f"Choose one, as in '{side}[{','.join([*self.chosen, smallest])}]'."
                    )
                self.chosen, listing = [*self.chosen, smallest], offers[smallest]
        versions = {name_of(requirement): exact_version(requirement) for requirement in listing.requirements}
        for name, version, index in self._releases():
            if versions.get(name, version) == version:
                listing.homes[name] = self._located(index)
                listing.optional += [] if name in versions else [Requirement(f"{name}=={version}")]
        return listing

    def install(self, names: Collection[str], environment: Path, sources: Indexes) -> None:
        own = self.project.get("tool", {}).get("uv", {})
        settings = {name: own[name] for name in _INSTALL_SETTINGS if name in own}
        with tempfile.TemporaryDirectory() as scratch:
            config = Path(scratch, "settings.toml")
            config.write_text(tomli_w.dumps(settings | {"index": [*sources.home_tables().values()]}), encoding="utf-8")
            options = [f"--config-file={config}", f"--python={environment / 'bin/python'}", *sources.arguments()]
            self._install(names, environment, Path(scratch), options)

    def _try(self, more: list[str]) -> Listing | None:
        with contextlib.suppress(InputError):
            return self._listing([*self.chosen, *more])
        return None

    def _holds(self, markers: Sequence[str | None], **chosen: Any) -> bool:
        """Say whether any of the markers is true of this side, or there is none."""
        setting = self.python.markers() | chosen
        context: Any = "lock_file" if chosen else "metadata"
        return not markers or any(not marker or Marker(marker).evaluate(setting, context) for marker in markers)

    def _check_platform(self, markers: list[str]) -> None:
        if not self._holds(markers):
            raise InputError(f"{self.path} is only for {' or '.join(markers)}, which this side is not.")

    def _located(self, place: str) -> str:
        if place.startswith("file:"):
            return urllib.parse.unquote(urllib.parse.urlsplit(place).path)
        return place.rstrip("/") if "://" in place else os.path.abspath(self.path.parent / place)

    def _anchored(self, value: Any, key: str) -> Any:
        """Return the lock with each relative path under `key` made absolute, since uv reads it from another folder."""
        if isinstance(value, list):
            return [self._anchored(item, key) for item in value]
        if not isinstance(value, dict):
            return value
        anchored = {name: self._anchored(item, key) for name, item in value.items()}
        is_path = isinstance(value.get(key), str) and "://" not in value[key]
        return anchored | {key: self._located(value[key])} if is_path else anchored


class UvLock(Lock):
    def __init__(self, table: Table, path: Path, project: Table, python: Interpreter) -> None:
        packages, manifest = table.get("package", []), table.get("manifest", {})
        roots = [
            package
            for package in packages
            if "." in (package["source"].get("virtual"), package["source"].get("editable"))
        ]
        self.root = roots[0]["name"] if roots else None
        # uv wants a project beside its lock. If the one there is another, one that has only the name will do.
        name = project.get("project", {}).get("name")
        if not project or (name and canonicalize_name(name)) != self.root:
            project = {"project": {"name": self.root, "version": "0"}} if roots else {"tool": {"uv": {"workspace": {}}}}
        super().__init__(table, path, project, python)
        tables = {"uv.lock": self._anchored(table, "registry"), "pyproject.toml": project}
        self._files = {name: tomli_w.dumps(content) for name, content in tables.items()}
        self.groups += manifest.get("dependency-groups", {})
        for member in roots or [package for package in packages if package["name"] in manifest.get("members", [])]:
            self.extras += member.get("metadata", {}).get("provides-extras") or member.get("optional-dependencies", {})
            self.groups += member.get("dev-dependencies", {})
        self._check_platform(table.get("supported-markers", []))

    def _project_options(self, extras: Sequence[str], scratch: Path) -> list[str]:
        # The copy lies as deep as the lock, so that uv accepts a path such as ../../lib.
        folder = scratch / os.path.abspath(self.path.parent).lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self._files.items():
            (folder / name).write_text(text, encoding="utf-8")
        options = [f"--{'extra' if extra in self.extras else 'group'}={extra}" for extra in extras]
        return ["--frozen", f"--project={folder}", *options, *([] if self.root else ["--all-packages"])]

    def _listing(self, extras: Sequence[str]) -> Listing:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                done = uv.run(["export", "--offline", "--no-hashes", *self._project_options(extras, Path(scratch))])
            except uv.InstallError as error:
                raise InputError(f"uv cannot install {self.path}: {error}") from None
        listing = LineReader(lambda _: "", self.python.markers()).file(self.path, done.stdout)
        if "." in listing.paths:
            listing.paths.remove(".")
            listing.project = self.root or ""
        return listing

    def _releases(self) -> Iterator[tuple[str, str, str]]:
        indexed = [package for package in self.table.get("package", []) if "registry" in package["source"]]
        for each in sorted(indexed, key=lambda entry: self._holds(entry.get("resolution-markers", []))):
            yield each["name"], each["version"], each["source"]["registry"]

    def _install(self, names: Collection[str], environment: Path, scratch: Path, options: list[str]) -> None:
        others = {package["name"] for package in self.table["package"]} - set(names)
        options += [*self._project_options(self.chosen, scratch), *(f"--no-install-package={name}" for name in others)]
        uv.run(["sync", *options], UV_PROJECT_ENVIRONMENT=str(environment))


class Pylock(Lock):
    def __init__(self, table: Table, path: Path, project: Table, python: Interpreter) -> None:
        super().__init__(table, path, project, python)
        if not str(table["lock-version"]).startswith("1."):
            raise InputError(f"{path} has lock-version {table['lock-version']}, and only 1.x can be read.")
        self.extras, self.groups = table.get("extras", []), table.get("dependency-groups", [])
        self._check_platform(table.get("environments", []))

    def _groups(self, extras: Sequence[str]) -> list[str]:
        return [*self.table.get("default-groups", []), *(extra for extra in extras if extra in self.groups)]

    def _listing(self, extras: Sequence[str]) -> Listing:
        listing, chosen = Listing(), {"extras": set(extras), "dependency_groups": set(self._groups(extras))}
        entries = [entry for entry in self.table["packages"] if self._holds([entry.get("marker")], **chosen)]
        if len({entry["name"] for entry in entries}) < len(entries):
            raise InputError(f"{self.path} has two releases of one package for the extras {list(extras)}.")
        for entry in entries:
            name, source = canonicalize_name(entry["name"]), _source(entry)
            if not source:
                listing.requirements.append(Requirement(f"{name}=={entry['version']}"))
            elif "url" in source:
                listing.requirements.append(Requirement(url_requirement(name, source, source.get("commit-id"))))
            elif source["path"] == ".":
                listing.project = name
            else:
                listing.paths.append(source["path"])
        return listing

    def _releases(self) -> Iterator[tuple[str, str, str]]:
        """Where the lock names no index, the folder of the release's file stands for it."""
        for entry in self.table["packages"]:
            if not _source(entry):
                file = (entry.get("wheels") or [entry.get("sdist", {})])[0]
                index = entry.get("index") or os.path.dirname(file.get("url") or file.get("path", ""))
                yield canonicalize_name(entry["name"]), entry["version"], index

    def _install(self, names: Collection[str], environment: Path, scratch: Path, options: list[str]) -> None:
        packages = [entry for entry in self.table["packages"] if canonicalize_name(entry["name"]) in names]
        # uv's --group would stand in place of the default groups.
        lock = self._anchored(self.table | {"packages": packages, "default-groups": self._groups(self.chosen)}, "path")
        (scratch / "pylock.toml").write_text(tomli_w.dumps(lock), encoding="utf-8")
        options += [f"--extra={extra}" for extra in self.chosen if extra in self.extras]
        uv.run(["pip", "install", "-r", scratch / "pylock.toml", *options])


def _names(listing: Listing) -> set[str]:
    return set(map(name_of, listing.requirements))


def _source(entry: Table) -> Table | None:
    return entry.get("directory") or entry.get("vcs") or entry.get("archive")
