"""Lock files: `uv.lock`, `pylock.toml` and `poetry.lock`."""

import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from kit.base import commands
from kit.base.errors import InputError
from kit.inputs.listings.lines import LineReader
from kit.inputs.listings.listing import Listing

Table = dict[str, Any]
THE_PROJECT = "it is the project itself, which is installed if the side is its folder"


def from_uv(lock: Table, text: str, path: Path, reader: LineReader) -> Listing:
    """The project's own dependencies are installed. Its extras and groups only say which release, if one is needed."""
    packages = lock.get("package", [])
    root = next((p for p in packages if "." in (p["source"].get("virtual"), p["source"].get("editable"))), None)
    listing = reader.file(path, _exported(text, root["name"] if root else None, path))
    listing.python = lock.get("requires-python", "")
    if root and "editable" in root["source"]:
        listing.left_out[root["name"]] = THE_PROJECT
    indexed = [package for package in packages if "registry" in package["source"]]
    times_locked = Counter(package["name"] for package in indexed)
    for package in indexed:
        _add_index(listing, package["source"]["registry"], path)
        marker = " or ".join(f"({each})" for each in package.get("resolution-markers", []))
        # Extras that conflict lock two releases, and nothing says which is meant.
        if marker or times_locked[package["name"]] == 1:
            listing.optional.append(_marked(f"{package['name']}=={package['version']}", marker))
    return listing


def _exported(text: str, root: str | None, path: Path) -> str:
    """uv wants a project beside its lock, and one that has only the name will do."""
    project = f'[project]\nname = "{root}"\nversion = "0"\n' if root else "[tool.uv.workspace]\n"
    export = ["export", "--frozen", "--offline", "--no-config", "--no-hashes", "--no-default-groups", "--color=never"]
    export += ["--no-emit-project"] if root else ["--all-packages"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "uv.lock").write_text(text, encoding="utf-8")
        Path(folder, "pyproject.toml").write_text(project, encoding="utf-8")
        done = commands.run([find_uv_bin(), *export, "--no-cache", "--directory", folder], variables)
    if done.returncode:
        raise InputError(f"uv cannot read {path}: {' '.join(done.stderr.split()).removeprefix('error: ')[:400]}")
    return done.stdout


def from_pylock(lock: Table, path: Path) -> Listing:
    if not str(lock["lock-version"]).startswith("1."):
        raise InputError(f"{path} has lock-version {lock['lock-version']}, and only 1.x can be read.")
    listing = Listing(python=lock.get("requires-python", ""))
    for package in lock["packages"]:
        name, marker = package["name"], package.get("marker", "")
        wanted = listing.requirements
        if re.search(r"\bin (extras|dependency_groups)\b", marker):
            chosen = {"extras": frozenset(), "dependency_groups": frozenset(lock.get("default-groups", []))}
            wanted = wanted if Marker(marker).evaluate(chosen, "lock_file") else listing.optional
            marker = re.sub(r"""['"][\w.-]+['"] (not )?in (extras|dependency_groups)""", "os_name != ''", marker)
        source = package.get("vcs") or package.get("directory") or package.get("archive")
        if source is None:
            _add_index(listing, package.get("index", ""), path)
            wanted.append(_marked(f"{name}=={package['version']}", marker))
        elif source.get("path") == ".":
            listing.left_out[name] = THE_PROJECT
        elif "url" in source:
            url = f"git+{source['url']}@{source['commit-id']}" if "vcs" in package else source["url"]
            wanted.append(_marked(f"{name} @ {url}{_subdirectory(source)}", marker))
        elif wanted is listing.requirements:
            listing.paths.append(source["path"])
    return listing


def from_poetry(lock: Table, path: Path) -> Listing:
    listing = Listing(python=_poetry_python(lock["metadata"].get("python-versions", "")))
    packages = lock.get("package", [])
    conditional = _conditional(packages)
    for package in packages:
        name, source, marker = package["name"], package.get("source", {}), package.get("markers", "")
        groups = package.get("groups") or [package.get("category", "main")]
        marker = marker.get("main", "") if isinstance(marker, dict) else marker
        # Before Poetry 2 a package has no marker of its own, so the packages that need it decide.
        is_conditional = "groups" not in package and canonicalize_name(name) in conditional
        is_optional = package.get("optional") or "main" not in groups or is_conditional
        wanted = listing.optional if is_optional else listing.requirements
        marker = re.sub(r"""extra [=!]= ['"][\w.-]+['"]""", "os_name != ''", marker)
        if source.get("type") in ("directory", "file"):
            listing.paths += [] if is_optional else [source["url"]]
        elif source.get("type") in ("git", "url"):
            url = f"git+{source['url']}@{source['resolved_reference']}" if source["type"] == "git" else source["url"]
            wanted.append(_marked(f"{name} @ {url}{_subdirectory(source)}", marker))
        else:
            _add_index(listing, source.get("url", ""), path)
            wanted.append(_marked(f"{name}=={package['version']}", marker))
    unmarked = Counter(canonicalize_name(package["name"]) for package in packages if "groups" not in package)
    if twice := [name for name, times in unmarked.items() if times > 1]:
        raise InputError(
            f"{path} locks several releases of {twice[0]}, and does not say which is for this machine. "
            "Lock it again with Poetry 2, or give the output of `poetry export`."
        )
    return listing


def _conditional(packages: list[Table]) -> set[str]:
    """Return the packages that others need only on some systems."""
    always: set[str] = set()
    sometimes: set[str] = set()
    for package in packages:
        for name, demands in package.get("dependencies", {}).items():
            for demand in demands if isinstance(demands, list) else [demands]:
                is_marked = isinstance(demand, dict) and "markers" in demand and not demand.get("optional")
                (sometimes if is_marked else always).add(canonicalize_name(name))
    return sometimes - always


def _poetry_python(typed: str) -> str:
    """Poetry writes `^3.10` and `~3.10`. Of alternatives, the last is taken."""
    text = typed.rpartition("||")[2].replace(" ", "").replace("^", ">=")
    return re.sub(r"^~?(\d+\.\d+).*", r"==\1.*", text).removeprefix("*")


def _subdirectory(source: Table) -> str:
    return f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""


def _marked(line: str, marker: str) -> Requirement:
    return Requirement(f"{line} ; {marker}" if marker else line)


def _add_index(listing: Listing, place: str, path: Path) -> None:
    if "://" in place:
        listing.indexes.append(place)
    elif place:
        listing.links.append(str(path.parent / place))
