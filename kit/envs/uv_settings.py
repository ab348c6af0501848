"""The user's settings for uv, as far as they say where packages come from.

uv itself runs with no configuration file. A project's overrides, constraints and pip options are about that
project, and would change what a side means.
"""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kit.base.errors import InputError

# Settings for reaching an index and keeping its files, each of which has a variable.
_ACCESS = ("cache-dir", "keyring-provider", "link-mode", "native-tls", "offline", "python-install-mirror")
_CHANGE_A_RESOLUTION = tuple(
    f"UV_{name}"
    for name in (
        *("OVERRIDE", "CONSTRAINT", "BUILD_CONSTRAINT", "EXCLUDE", "EXCLUDE_NEWER", "RESOLUTION", "PRERELEASE"),
        *("FORK_STRATEGY", "REQUIRE_HASHES", "TORCH_BACKEND", "CONFIG_FILE", "PYTHON", "SYSTEM_PYTHON"),
    )
)


def tables() -> Iterator[dict[str, Any]]:
    """Yield the tables of settings that uv would read, the strongest first. Their paths are made absolute."""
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


def _read(path: Path) -> dict[str, Any]:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig")) if os.path.isfile(path) else {}
    except (OSError, ValueError) as error:
        if path.name == "pyproject.toml":
            # It may have nothing to do with uv, which also passes over it.
            return {}
        raise InputError(f"Cannot read uv's settings in {path}: {error}.") from None
    return dict(config.get("tool", {}).get("uv", {})) if path.name == "pyproject.toml" else config


def _located(table: dict[str, Any], place: str) -> str:
    return place if "://" in place else str(table["folder"] / place)


def listed(name: str) -> list[str]:
    return [item for table in tables() for item in table.get(name, [])]


def links() -> list[str]:
    found = []
    for table in tables():
        flat = [index["url"] for index in table.get("index", []) if index.get("format") == "flat"]
        found += [_located(table, link) for link in (*table.get("find-links", []), *flat)]
    return found


def indexes(default: bool) -> dict[str, str]:
    """Return the default indexes or the further ones, each URL with its name, by which uv finds its credentials."""
    variables = ("UV_DEFAULT_INDEX", "UV_INDEX_URL") if default else ("UV_INDEX", "UV_EXTRA_INDEX_URL")
    found = {}
    for word in (word for variable in variables for word in os.environ.get(variable, "").split()):
        name, _, url = word.partition("=") if "=" in word.partition(":")[0] else ("", "", word)
        found[url] = name
    for table in tables():
        for index in table.get("index", []):
            is_general = "url" in index and not index.get("explicit") and index.get("format") != "flat"
            if is_general and index.get("default", False) == default:
                found.setdefault(_located(table, index["url"]), index.get("name", ""))
        plain = table.get("extra-index-url", []) if not default else [table.get("index-url")]
        found |= {_located(table, url): "" for url in plain if url and url not in found}
    return found


def variables() -> dict[str, str]:
    """Return the environment for uv to run in."""
    found = {name: value for name, value in os.environ.items() if name not in _CHANGE_A_RESOLUTION}
    for table in tables():
        for name in table.keys() & set(_ACCESS):
            value = str(table[name]).lower() if isinstance(table[name], bool) else str(table[name])
            found.setdefault("UV_" + name.upper().replace("-", "_"), value)
    return found | {"UV_NO_CONFIG": "1"}
