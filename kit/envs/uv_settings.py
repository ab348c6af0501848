"""The user's settings for uv, as far as they say where packages come from.

uv itself runs with no configuration file. A project's overrides, constraints and pip options are about that
project, and would change what a side means.
"""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from kit.base.errors import InputError

Table = dict[str, Any]

# Settings for reaching an index and keeping its files, each of which has a variable.
_ACCESS = (
    *("cache-dir", "no-cache", "link-mode", "offline", "keyring-provider", "native-tls", "system-certs"),
    *("concurrent-downloads", "python-downloads", "python-install-mirror"),
)
_PROXIES = ("http-proxy", "https-proxy", "no-proxy")
_CHANGE_A_RESOLUTION = tuple(
    f"UV_{name}"
    for name in (
        *("OVERRIDE", "CONSTRAINT", "BUILD_CONSTRAINT", "EXCLUDE", "EXCLUDE_NEWER", "RESOLUTION", "PRERELEASE"),
        *("FORK_STRATEGY", "REQUIRE_HASHES", "TORCH_BACKEND", "CONFIG_FILE", "PYTHON", "SYSTEM_PYTHON"),
        *("LOCKED", "FROZEN", "NO_DEV", "NO_GROUP", "NO_DEFAULT_GROUPS", "PROJECT", "WORKING_DIR"),
    )
)


def tables(project: Table | None = None) -> Iterator[Table]:
    """Yield the tables of settings that uv would read, the strongest first, each with its `folder`.

    `project` is the table of a lock's own project, which need not be the one in the working folder.
    """
    yield from [project] if project else []
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        paths = [Path(chosen)]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true"):
        paths = []
    else:
        nearby = (top / name for top in (Path.cwd(), *Path.cwd().parents) for name in ("uv.toml", "pyproject.toml"))
        user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        paths = [*[path for path in nearby if _read(path)][:1], user / "uv/uv.toml", Path("/etc/uv/uv.toml")]
    for path in paths:
        config = _read(path)
        for table in (config.get("pip", {}), config):
            yield table | {"folder": path.absolute().parent}


def _read(path: Path) -> Table:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig")) if os.path.isfile(path) else {}
    except (OSError, ValueError) as error:
        if path.name == "pyproject.toml":
            # It may have nothing to do with uv, which also passes over it.
            return {}
        raise InputError(f"Cannot read uv's settings in {path}: {error}.") from None
    return dict(config.get("tool", {}).get("uv", {})) if path.name == "pyproject.toml" else config


def _located(table: Table, place: str) -> str:
    return place if "://" in place else os.path.normpath(table["folder"] / place)


class Sources:
    """What uv's variables and tables say of indexes."""

    def __init__(self, project: Table | None) -> None:
        self.default: str | None = None
        self.further: list[str] = []
        self.links: list[str] = []
        # uv finds an index's credentials by its name.
        self.names: dict[str, str] = {}
        # The packages that `tool.uv.sources` ties to one index.
        self.homes: dict[str, str] = {}
        for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
            for word in os.environ.get(variable, "").split():
                name, _, url = word.partition("=") if "=" in word.partition(":")[0] else ("", "", word)
                self._add({"name": name, "default": variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")}, url)
        every = list(tables(project))
        for table in every:
            self._add_table(table)
        self.trusted = [host for table in every for host in table.get("allow-insecure-host", [])]
        self.no_index = any(table.get("no-index") for table in every)
        strategies = [os.environ.get("UV_INDEX_STRATEGY"), *(table.get("index-strategy") for table in every)]
        self.merges_indexes = next(filter(None, strategies), "").startswith("unsafe")

    def _add_table(self, table: Table) -> None:
        indexes = [index for index in table.get("index", []) if "url" in index]
        indexes += [{"url": url} for url in table.get("extra-index-url", [])]
        indexes += [{"url": url, "format": "flat"} for url in table.get("find-links", [])]
        indexes += [{"url": table["index-url"], "default": True}] if "index-url" in table else []
        for index in indexes:
            self._add(index, _located(table, index["url"]))
        urls = {name: url for url, name in self.names.items()}
        for package, sources in table.get("sources", {}).items():
            for source in sources if isinstance(sources, list) else [sources]:
                is_optional = "extra" in source or "group" in source
                applies = not is_optional and ("marker" not in source or Marker(source["marker"]).evaluate())
                if applies and source.get("index") in urls:
                    self.homes.setdefault(canonicalize_name(package), urls[source["index"]])

    def _add(self, index: Table, url: str) -> None:
        url = url.rstrip("/") if index.get("format") != "flat" else url
        if index.get("name"):
            self.names.setdefault(url, index["name"])
        if index.get("format") == "flat":
            self.links.append(url)
        elif index.get("default"):
            self.default = self.default or url
        elif not (index.get("explicit") or url in self.further):
            self.further.append(url)


def variables() -> dict[str, str]:
    """Return the environment for uv to run in."""
    chosen = {name: value for name, value in os.environ.items() if name not in _CHANGE_A_RESOLUTION}
    for table in tables():
        for name in table.keys() & {*_ACCESS, *_PROXIES}:
            variable = ("UV_" if name in _ACCESS else "") + name.upper().replace("-", "_")
            value = ",".join(table[name]) if isinstance(table[name], list) else str(table[name])
            chosen.setdefault(variable, value.lower() if isinstance(table[name], bool) else value)
    return chosen | {"UV_NO_CONFIG": "1"}
