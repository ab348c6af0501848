"""`poetry.lock`, the one lock file that uv cannot read."""

import re
from collections import Counter
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.features.lockfiles.listing import Listing, Table, url_requirement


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
            wanted.append(_marked(url_requirement(name, source, source.get("resolved_reference")), marker))
        else:
            listing.homes |= {canonicalize_name(name): source["url"]} if "url" in source else {}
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
    """Poetry writes `^3.10` and `~3.10`, and a space means "and". Of alternatives, the last is taken."""
    bounds = re.findall(r"([<>=!~^]*) *(\d+(?:\.\d+)?)([\w.*]*)", typed.rpartition("|")[2])
    return ",".join(
        f"=={series}.*" if sign in ("", "~") else f"{sign.replace('^', '>=')}{series}{rest}"
        for sign, series, rest in bounds
    )


def _marked(line: str, marker: str) -> Requirement:
    return Requirement(f"{line} ; {marker}" if marker else line)
