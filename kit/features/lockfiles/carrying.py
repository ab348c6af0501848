"""Carry what an environment file asks for over to a side, and say what cannot be.

A pin gives way only if another word of the side needs another release. A file whose own pins conflict is installed as
it is, with a warning. A locked package is looked for only on the index that it came from, also in a bisection.
"""

import dataclasses
import functools
import os
import tomllib
from collections.abc import Collection
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError, KitError
from kit.base.figures import listed
from kit.envs import checkouts, pythons
from kit.envs.contents import SideContents
from kit.envs.indexes import Indexes
from kit.envs.releases import check_exists, releases
from kit.features.lockfiles.formats import KINDS, MAX_BYTES, naming_damage, read_listing
from kit.features.lockfiles.listing import Listing, Table
from kit.features.lockfiles.offers import Offers
from kit.features.lockfiles.python_choice import python_for
from kit.features.lockfiles.uv_locks import Lock, Pylock, UvLock
from kit.inputs.sides import ARCHIVES, Checkout, Words, exact_version, name_of
from kit.model.frontend import format_option
from kit.model.settings import Settings

LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")
NOT_HERE = "there is no such project or archive here"
THE_PROJECT = "it is the project itself, which is installed if the side is its folder"


def carry(words: Words, settings: Settings, python: str | None = None, asked: Collection[str] = ()) -> SideContents:
    """Read the side's file, or its project's lock. Its Python, projects, URLs and variables are added to `words`.

    `asked` holds the packages and modules that the run needs, which may be in a lock's extras.
    """
    project = next((checkout for checkout in words.checkouts if _lock_of(checkout)), None)
    file = words.listing or (project and _lock_of(project))
    if not file or (not words.listing and (words.host or words.interpreter)):
        return SideContents(words, Indexes.of(settings))
    path = Path(os.path.relpath(file.path))
    listing = read_listing(path, lambda path: _text(Checkout(path, file.revision)))
    name = f"{path}@{file.revision}" if file.revision else str(path)
    if not (listing.size or listing.python):
        raise InputError(f"{name} lists no packages. {KINDS}")
    words.python = words.python or python or python_for(listing, file, is_lock=file.path.name in LOCKS)
    words.variables = listing.variables | words.variables
    described = _project_beside(file) if listing.lock else {}
    own_settings = described.get("tool", {}).get("uv", {}) | {"folder": file.path.parent}
    carried = SideContents(words, Indexes.of(settings, own_settings), name, left_out=dict(listing.left_out))
    if listing.lock:
        with naming_damage(path):
            kind = Pylock if "lock-version" in listing.lock else UvLock
            listing = _add_lock(carried, kind(listing.lock, path, described, pythons.find(words.python)), file, asked)
    elif file.extras:
        raise InputError(
            f"Only uv.lock and pylock.toml take extras. Name a package of {name} with {format_option('requirements')}."
        )
    words.urls += listing.urls
    if settings.wheelhouse:
        carried.lock = None
    else:
        carried.sources = carried.sources.adding(
            listing.index, listing.indexes, listing.links, listing.homes, listing.no_index
        )
    if listing.conda:
        carried.choices.append("conda's packages were installed as the index builds them")
    _add_projects(carried, listing, file)
    _add_releases(carried, listing, dataclasses.replace(carried.sources, as_of=None))
    return carried


def _project_beside(file: Checkout) -> Table:
    """Return the `pyproject.toml` beside a lock, with the settings of a `uv.toml` there, which uv prefers."""
    tables = []
    for name in ("pyproject.toml", "uv.toml"):
        beside = Checkout(file.path.with_name(name), file.revision)
        with naming_damage(beside.path):
            tables.append(tomllib.loads(_text(beside)) if checkouts.has(beside) else {})
    described, own = tables
    if own:
        described.setdefault("tool", {}).setdefault("uv", {}).update(own)
    return described


def _add_lock(carried: SideContents, lock: Lock, file: Checkout, asked: Collection[str]) -> Listing:
    words, project = carried.words, Checkout(file.path.parent, file.revision)
    folder = os.path.relpath(project.path)
    typed = str(lock.path) if words.listing else folder if folder.startswith(".") else f"./{folder}"
    typed += f"@{file.revision}" if file.revision else ""
    own = [checkout for checkout in words.checkouts if checkout.path == project.path]
    given = list(dict.fromkeys(extra for checkout in (file, *own) for extra in checkout.extras))
    names = {str(canonicalize_name(name)) for name in asked}
    carried.lock, listing = lock, lock.choose(given, names, typed)
    if (added := lock.chosen[len(given) :]) or (lock.extras and not given):
        used = f"with {listed(added)}, which the run needs" if added else "with none of its extras"
        carried.choices.append(f"the lock was installed {used}; write '{typed}[EXTRA]' to choose")
    if listing.project and not own:
        sources = (Checkout(project.path / "src" / module / "__init__.py", file.revision) for module in asked)
        if listing.project in names or any(map(checkouts.has, sources)):
            words.checkouts.append(project)
        else:
            carried.left_out[listing.project] = THE_PROJECT
    # The lock has given the project's extras.
    words.checkouts = [
        dataclasses.replace(checkout, extras=()) if checkout in own else checkout for checkout in words.checkouts
    ]
    return listing


def is_application(project: Checkout) -> bool:
    """Say whether a project is locked and is not meant to be built."""
    file = Checkout(project.path / "pyproject.toml", project.revision)
    if not (_lock_of(project) and checkouts.has(file)):
        return False
    described = tomllib.loads(_text(file))
    return checkouts.is_no_package(described) or "build-system" not in described


def _lock_of(project: Checkout) -> Checkout | None:
    return next(filter(checkouts.has, (dataclasses.replace(project, path=project.path / name) for name in LOCKS)), None)


def _text(file: Checkout) -> str:
    return checkouts.text_of(file, MAX_BYTES)


def _add_projects(carried: SideContents, listing: Listing, file: Checkout) -> None:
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


def _add_releases(carried: SideContents, listing: Listing, sources: Indexes) -> None:
    python = pythons.find(carried.words.python)
    setting = {**python.markers(), "extra": ""}
    own = set(map(name_of, carried.words.requirements))

    def applicable(requirements: Collection[Requirement]) -> list[Requirement]:
        kept = [r for r in requirements if name_of(r) not in own and (not r.marker or r.marker.evaluate(setting))]
        return list(dict.fromkeys(map(_unmarked, kept)))

    pips = applicable(listing.requirements)
    _check_once(pips, carried.file)
    carried.optional = applicable(listing.optional)
    if carried.lock:
        carried.requirements = pips
        return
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


def _unmarked(requirement: Requirement) -> Requirement:
    plain = Requirement(str(requirement))
    plain.name, plain.marker = name_of(requirement), None
    return plain


def _check_once(requirements: list[Requirement], file: str) -> None:
    pinned: dict[str, Requirement] = {}
    for requirement in filter(exact_version, requirements):
        if (first := pinned.setdefault(requirement.name, requirement)).specifier != requirement.specifier:
            raise InputError(f"{file} has both {first} and {requirement}. Keep one of them.")


def _why_not_here(file: str, path: str) -> str:
    return (
        f"{file} installs {path}, and {NOT_HERE}. Put name==version in its place, or delete the line. "
        "In a conda environment, `pip list --format=freeze` gives versions where `pip freeze` gives paths."
    )


def _why_missing(file: str, wanted: Requirement, python: pythons.Interpreter, sources: Indexes) -> str:
    try:
        offered = releases(wanted.name, sources)
        if exact_version(wanted) or not offered:
            check_exists(wanted.name, exact_version(wanted) or "", offered)
    except KitError as error:
        return f"{file} asks for {wanted}. {error} If it is private, set UV_INDEX to its index, or delete the line."
    return (
        f"{file} asks for {wanted}, which has no build for Python {python.version} on this system. "
        "Add the file's own Python to the side, as python==3.12, or delete the line."
    )
