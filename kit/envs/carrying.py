"""Carry what an environment file asks for over to a side, and say what cannot be."""

import dataclasses
import functools
import os
import platform
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from kit.base.errors import InputError, KitError
from kit.envs import checkouts, pythons, uv
from kit.envs.offers import Offers
from kit.envs.releases import check_exists, is_public, releases
from kit.inputs.listings.listing import Listing
from kit.inputs.listings.reading import KINDS, MOST_BYTES, read_listing
from kit.inputs.sides import ARCHIVES, Checkout, Words, exact_version, name_of
from kit.model.front import spell

LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")
NOT_HERE = "there is no such project or archive here"


@dataclass
class Carried:
    """A side's words, with the part of it that comes from a file."""

    words: Words
    file: str = ""
    requirements: list[Requirement] = field(default_factory=list)
    optional: list[Requirement] = field(default_factory=list)
    indexes: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    # Each entry as typed, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    # Those of them that pip itself would have to install, each with the error that says so.
    missing: dict[str, Callable[[], str]] = field(default_factory=dict)

    def sources(self, usual: uv.Indexes) -> uv.Indexes:
        indexes, links = () if usual.offline else self.indexes, () if usual.as_of else self.links
        return dataclasses.replace(usual, indexes=(*usual.indexes, *indexes), links=(*usual.links, *links))

    def check_against(self, rival: "Carried") -> None:
        """What both sides lack cannot tell them apart. What only one lacks may be the very change."""
        for entry, error in self.missing.items():
            if entry not in rival.missing:
                raise InputError(error())


def carry(words: Words, usual: uv.Indexes, python: str | None) -> Carried:
    """Read the side's file, or its project's lock. Its Python, projects and URLs are added to `words`."""
    project = next((each for each in words.checkouts if _lock_of(each)), None)
    file = words.listing or (project and _lock_of(project))
    if not file or (not words.listing and (words.host or words.interpreter)):
        return Carried(words)
    listing = read_listing(Path(os.path.relpath(file.path)), lambda path: _text(Checkout(path, file.revision)))
    name = os.path.relpath(file.path) + (f"@{file.revision}" if file.revision else "")
    if not (listing.size or listing.python):
        raise InputError(f"{name} lists no packages. {KINDS}")
    words.python = words.python or python or _python(listing, file)
    words.urls += listing.urls
    indexes = [url for url in dict.fromkeys(listing.indexes) if not is_public(url)]
    carried = Carried(
        words,
        name,
        indexes=tuple(indexes),
        links=tuple(dict.fromkeys(link for link in listing.links if "://" in link or os.path.isdir(link))),
        left_out=dict(listing.left_out),
    )
    if project and project.path == file.path.parent:
        carried.left_out = {}
    _add_projects(carried, listing, file)
    _add_releases(carried, listing, carried.sources(dataclasses.replace(usual, as_of=None)))
    return carried


def is_application(project: Checkout) -> bool:
    """Say whether a project is locked and is not meant to be built."""
    file = Checkout(project.path / "pyproject.toml", project.revision)
    if not (_lock_of(project) and checkouts.has(file)):
        return False
    described = tomllib.loads(_text(file))
    tools = described.get("tool", {})
    is_refused = False in (tools.get("uv", {}).get("package"), tools.get("poetry", {}).get("package-mode"))
    return is_refused or "build-system" not in described


def _lock_of(project: Checkout) -> Checkout | None:
    return next(filter(checkouts.has, (Checkout(project.path / name, project.revision) for name in LOCKS)), None)


def _text(file: Checkout) -> str:
    return checkouts.text_of(file, MOST_BYTES)


def _python(listing: Listing, file: Checkout) -> str | None:
    """Return nothing if the host's will do. A lock's own choice may depend on the Python."""
    chosen = Checkout(file.path.with_name(".python-version"), file.revision)
    pinned = ".".join(_text(chosen).strip().split(".")[:2]) if file.path.name in LOCKS and checkouts.has(chosen) else ""
    allowed = SpecifierSet(listing.python)
    if pinned.replace(".", "").isdecimal() and "." in pinned:
        return pinned
    if allowed.contains(platform.python_version()):
        return None
    minors = (f"3.{minor}" for minor in (*range(pythons.OLDEST[1], 30), *range(pythons.OLDEST[1])))
    if fitting := next((m for m in minors if any(allowed.contains(f"{m}.{patch}") for patch in range(30))), None):
        return fitting
    raise InputError(f"{file.path.name} asks for Python {allowed}. Add python==3.12, say, to the side.")


def _add_projects(carried: Carried, listing: Listing, file: Checkout) -> None:
    words = carried.words
    for typed in listing.paths:
        # uv goes by the file's folder, and pip by the working folder.
        choices = [Path(os.path.abspath(top / os.path.expanduser(typed))) for top in (file.path.parent, Path.cwd())]
        revision = None if os.path.isabs(typed) else file.revision
        marks = [Checkout(path / name, revision) for path in choices for name in ("pyproject.toml", "setup.py")]
        if archives := [path for path in choices if typed.endswith(ARCHIVES) and path.is_file()]:
            words.archives.append(archives[0])
        elif mark := next(filter(checkouts.has, marks), None):
            project = Checkout(mark.path.parent, revision)
            words.checkouts += [] if project in words.checkouts else [project]
        else:
            carried.left_out[typed] = NOT_HERE
            carried.missing[typed] = functools.partial(_why_not_here, carried.file, typed)


def _add_releases(carried: Carried, listing: Listing, sources: uv.Indexes) -> None:
    python = pythons.find(carried.words.python)
    setting = {"python_full_version": python.version, "python_version": python.version.rpartition(".")[0], "extra": ""}
    own = set(map(name_of, carried.words.requirements))

    def applicable(requirements: Collection[Requirement]) -> list[Requirement]:
        kept = [r for r in requirements if name_of(r) not in own and (not r.marker or r.marker.evaluate(setting))]
        return list(dict.fromkeys(map(_unmarked, kept)))

    pips = applicable(listing.requirements)
    _check_once(pips, carried.file)
    # pip installs over what conda has put there.
    taken = own | set(map(name_of, pips))
    condas = {name_of(r): (typed, _unmarked(r)) for typed, r in listing.conda.items() if name_of(r) not in taken}
    for is_conda, entries in ((False, {str(r): r for r in pips}), (True, dict(condas.values()))):
        offers = Offers(python, sources, is_conda).nearest(list(entries.values()))
        for (typed, wanted), offer in zip(entries.items(), offers, strict=True):
            carried.requirements += [offer] if offer else []
            if offer is None:
                carried.left_out[typed] = f"no index has it for Python {python.version} on this system"
                if not is_conda:
                    carried.missing[typed] = functools.partial(_why_missing, carried.file, wanted, python, sources)
            elif "+" in str(wanted.specifier) and offer != wanted:
                carried.left_out[typed] = f"no index has this build, so {offer} stands in"
    carried.optional = applicable(listing.optional)


def _unmarked(requirement: Requirement) -> Requirement:
    plain = Requirement(str(requirement))
    plain.name, plain.marker = name_of(requirement), None
    return plain


def _check_once(requirements: list[Requirement], file: str) -> None:
    pinned: dict[str, Requirement] = {}
    for each in filter(exact_version, requirements):
        if (first := pinned.setdefault(each.name, each)).specifier != each.specifier:
            raise InputError(f"{file} has both {first} and {each}. Keep one of them.")


def _why_not_here(file: str, path: str) -> str:
    return (
        f"{file} installs {path}, and {NOT_HERE}. Put name==version in its place, or delete the line. "
        "In a conda environment, `pip list --format=freeze` gives versions where `pip freeze` gives paths."
    )


def _why_missing(file: str, wanted: Requirement, python: pythons.Interpreter, sources: uv.Indexes) -> str:
    try:
        found = releases(wanted.name, sources)
        if exact_version(wanted) or not found:
            check_exists(wanted.name, exact_version(wanted) or "", found)
    except KitError as error:
        return f"{file} asks for {wanted}. {error} If it is private, give {spell('index')} or delete the line."
    return (
        f"{file} asks for {wanted}, which has no build for Python {python.version} on this system. "
        "Add the file's own Python to the side, as python==3.12, or delete the line."
    )
