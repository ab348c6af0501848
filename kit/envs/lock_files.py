"""`uv.lock` and `pylock.toml`. uv says which packages they mean here, and installs those from the locked files."""

import contextlib
import os
import tempfile
import tomllib
import urllib.parse
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError, suggest
from kit.base.figures import listed
from kit.envs import uv
from kit.envs.indexes import Indexes
from kit.envs.pythons import Interpreter
from kit.inputs.listings.listing import Listing, Table, url_requirement

# The settings of a project that say how its locked packages are fetched and built.
_INSTALL_SETTINGS = (
    *("no-build", "no-build-package", "no-binary", "no-binary-package", "keyring-provider", "system-certs"),
    *("no-build-isolation", "no-build-isolation-package", "extra-build-dependencies", "extra-build-variables"),
    *("config-settings", "config-settings-package"),
)
_SOURCES = ("directory", "vcs", "archive")


@dataclass(frozen=True)
class Pylock:
    """What uv installs a lock's releases from: a `pylock.toml`, the options that select in it, and a `uv.toml`."""

    table: Table
    options: list[str]
    settings: Table

    def install(self, names: Collection[str], python: Path, sources: Indexes) -> None:
        packages = [entry for entry in self.table["packages"] if _is_release(entry) and _name(entry) in names]
        settings = self.settings | {"index": list(sources.home_tables().values())}
        with tempfile.TemporaryDirectory() as scratch:
            lock, config = Path(scratch, "pylock.toml"), Path(scratch, "uv.toml")
            lock.write_text(tomli_w.dumps(self.table | {"packages": packages}), encoding="utf-8")
            config.write_text(tomli_w.dumps(settings), encoding="utf-8")
            options = [f"--config-file={config}", f"--python={python}", *self.options, *sources.arguments()]
            uv.run(["pip", "install", "-r", lock, *options])


class Lock:
    """`project` is the `pyproject.toml` beside the lock, if there is one. An extra here is a dependency group too."""

    def __init__(self, table: Table, path: Path, project: Table, python: Interpreter) -> None:
        self.table, self.path, self.python = table, path, python
        self.is_pylock = "lock-version" in table
        if self.is_pylock and not str(table["lock-version"]).startswith("1."):
            raise InputError(f"{path} has lock-version {table['lock-version']}, and only 1.x can be read.")
        packages, manifest = table.get("package", []), table.get("manifest", {})
        roots = [each for each in packages if "." in (each["source"].get("virtual"), each["source"].get("editable"))]
        self.root = roots[0]["name"] if roots else None
        members = roots or [each for each in packages if each["name"] in manifest.get("members", [])]
        groups = [*table.get("dependency-groups", []), *manifest.get("dependency-groups", {})]
        groups += [group for member in members for group in member.get("dev-dependencies", {})]
        extras = [*table.get("extras", [])]
        extras += [extra for member in members for extra in member.get("metadata", {}).get("provides-extras", [])]
        extras += [extra for member in members for extra in member.get("optional-dependencies", {})]
        self.flags = dict.fromkeys(groups, "--group") | dict.fromkeys(extras, "--extra")
        # A lock that was copied or renamed may lie beside another project.
        name = project.get("project", {}).get("name")
        self.project = project if self.is_pylock or (name and canonicalize_name(name)) == self.root else {}

    def choose(self, typed: Sequence[str], asked: Collection[str], side: str) -> list[str]:
        """Return the typed extras, and for each asked package that they lack the smallest extra that has it."""
        for extra in typed:
            if extra not in self.flags:
                raise InputError(f"{self.path} has no extra or group {extra}. {suggest(extra, self.flags)}".strip())
        chosen, entries = list(typed), self.entries(typed)
        for name in sorted({_name(entry) for entry in self._every_entry()} & set(asked)):
            if name not in entries and (offers := self._offers(name, chosen)):
                smallest = min(offers, key=lambda extra: len(offers[extra]))
                if any(_differ(offers[smallest], other) for other in offers.values()):
                    raise InputError(
                        f"{self.path} has {name} in the extras {listed(list(offers))}, which install different "
                        f"packages. Choose one, as in '{side}[{','.join([*chosen, smallest])}]'."
                    )
                chosen, entries = [*chosen, smallest], offers[smallest]
        return chosen

    def _offers(self, name: str, chosen: list[str]) -> dict[str, dict[str, Table]]:
        offers = {}
        for extra in self.flags:
            # uv refuses an extra that conflicts with one that is chosen.
            with contextlib.suppress(InputError):
                offers[extra] = self.entries([*chosen, extra])
        return {extra: entries for extra, entries in offers.items() if name in entries}

    def entries(self, extras: Sequence[str], pylock: Table | None = None) -> dict[str, Table]:
        """Return the packages that these extras install on this Python, as `pylock.toml` describes them."""
        pylock = pylock or self._as_pylock(extras)
        groups = pylock.get("default-groups", [])
        setting: Table = {**self.python.markers(), "extras": frozenset(extras), "dependency_groups": frozenset(groups)}

        def holds(marker: str | None) -> bool:
            return not marker or Marker(marker).evaluate(setting, "lock_file")

        if not any(map(holds, pylock.get("environments") or [None])):
            raise InputError(f"{self.path} is only for {' or '.join(pylock['environments'])}, which this side is not.")
        return {_name(entry): entry for entry in pylock["packages"] if holds(entry.get("marker"))}

    def select(self, extras: Sequence[str], listing: Listing) -> Pylock:
        """Add to `listing` what these extras install, and return the means to install it."""
        pylock = self._as_pylock(extras)
        entries = self.entries(extras, pylock)
        others = [entry for entry in self._every_entry() if _name(entry) not in entries and _is_release(entry)]
        for entry in (*others, *entries.values()):
            name, source = _name(entry), next(filter(None, map(entry.get, _SOURCES)), None)
            if source is None:
                wanted = listing.requirements if name in entries else listing.optional
                wanted.append(Requirement(f"{name}=={entry['version']}"))
                listing.homes[name] = self._home(entry)
            elif "url" in source:
                listing.requirements.append(Requirement(url_requirement(name, source, source.get("commit-id"))))
            elif source["path"] == ".":
                listing.project = name
            else:
                listing.paths.append(source["path"])
        options = [option for option in self._options(extras) if self.is_pylock and option.startswith("--extra")]
        own = self.project.get("tool", {}).get("uv", {})
        return Pylock(self._anchored(pylock), options, {name: own[name] for name in _INSTALL_SETTINGS if name in own})

    def _options(self, extras: Sequence[str]) -> list[str]:
        return [f"{self.flags[extra]}={extra}" for extra in extras]

    def _as_pylock(self, extras: Sequence[str]) -> Table:
        if self.is_pylock:
            # uv's --group would stand in place of the default groups.
            groups = [extra for extra in extras if self.flags[extra] == "--group"]
            return self.table | {"default-groups": [*self.table.get("default-groups", []), *groups]}
        # uv wants a project beside its lock, and one that has only the name will do.
        stand_in: Table = {"project": {"name": self.root, "version": "0"}}
        options = self._options(extras)
        if not self.root:
            stand_in, options = {"tool": {"uv": {"workspace": {}}}}, [*options, "--all-packages"]
        with tempfile.TemporaryDirectory() as scratch:
            # The copy lies as deep as the lock, so that a path such as ../../wheels keeps its form.
            folder = Path(scratch, os.path.abspath(self.path.parent).lstrip("/"))
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "uv.lock").write_text(tomli_w.dumps(self.table), encoding="utf-8")
            (folder / "pyproject.toml").write_text(tomli_w.dumps(self.project or stand_in), encoding="utf-8")
            export = ["export", "--frozen", "--offline", "--format=pylock.toml", f"--directory={folder}"]
            try:
                return tomllib.loads(uv.run([*export, *options]).stdout)
            except uv.InstallError as error:
                raise InputError(f"uv cannot install {self.path}: {error}") from None

    def _every_entry(self) -> list[Table]:
        """Return the packages of every extra and platform."""
        if self.is_pylock:
            return list(self.table["packages"])
        return [each | {"index": each["source"].get("registry")} for each in self.table.get("package", [])]

    def _home(self, entry: Table) -> str:
        """Return the package's index or, if the lock names none, the folder that its file is in."""
        file = (entry.get("wheels") or [entry.get("sdist", {})])[0]
        place = entry.get("index") or os.path.dirname(file.get("url") or file.get("path", ""))
        if place.startswith("file:"):
            return urllib.parse.unquote(urllib.parse.urlsplit(place).path)
        return str(place.rstrip("/") if "://" in place else os.path.abspath(self.path.parent / place))

    def _anchored(self, value: Any) -> Any:
        """Return the lock with absolute paths, since uv reads it from another folder."""
        if isinstance(value, list):
            return list(map(self._anchored, value))
        if not isinstance(value, dict):
            return value
        return {
            key: os.path.abspath(self.path.parent / item) if key == "path" else self._anchored(item)
            for key, item in value.items()
        }


def _name(entry: Table) -> str:
    return canonicalize_name(entry["name"])


def _is_release(entry: Table) -> bool:
    """Say whether an entry of either kind of lock comes from an index."""
    return entry.keys().isdisjoint(_SOURCES) and "registry" in entry.get("source", ["registry"])


def _differ(one: dict[str, Table], other: dict[str, Table]) -> bool:
    return any(one[name] | {"marker": ""} != other[name] | {"marker": ""} for name in one.keys() & other.keys())
