"""What a commit declares: the package that it builds, if any, and its dependencies."""

import tomllib
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from kit.base import places
from kit.base.digests import digest
from kit.base.errors import InputError, suggest
from kit.envs import checkouts, host, pythons, uv
from kit.envs.contents import SideContents
from kit.envs.indexes import Indexes
from kit.envs.preparing import shared_words
from kit.features.projects import choice, untracked
from kit.features.projects.commits import Commit
from kit.features.projects.versions import script_at
from kit.inputs.sides import Checkout, Words, name_of
from kit.model.plan import Step
from kit.pipeline.features import Reader

MAX_BYTES = 1 << 20
# The name under which the resolver sees the dependencies of a project that is no package.
STUB = "kit-project"


def contents_of(
    typed: Checkout, words: Words, step: Step, needed: Collection[str], file_readers: Sequence[Reader]
) -> SideContents:
    """The dependencies are those of its lock, or else of its package, or else of its requirements.txt.

    A project that is no package and declares none runs on the host.
    """
    repository = checkouts.repository_of(typed.path)
    assert repository is not None
    project = choice.with_its_declarations(typed, repository)
    words.checkouts = [project if checkout is typed else checkout for checkout in words.checkouts]

    shared = _shared(project, repository, step)
    needed = {*needed, *map(name_of, shared or ())}

    def read() -> SideContents:
        readings = (reader.side(words, step, needed) for reader in file_readers)
        return next(filter(None, readings), None) or SideContents(words, Indexes.of(step.settings))

    contents, described = read(), _pyproject(project)
    wheel = _wheel(project, described, pythons.find(words.python or shared_words(step).python), contents.sources)
    dependencies = [] if contents.file else _dependencies(project, described)
    has_environment = contents.file or words.host or words.interpreter
    has_dependencies = dependencies or (wheel and _has_requirements(wheel))
    if not (has_environment or has_dependencies) and _lists_requirements(project):
        words.listing = Checkout(project.path / choice.REQUIREMENTS, project.revision)
        contents = read()
    if wheel is None:
        words.checkouts.remove(project)
        words.archives += [_stub(dependencies)] if dependencies else []
    contents.applications = [checkout for checkout in contents.applications if checkout != project]
    package = parse_wheel_filename(wheel.name)[0] if wheel else STUB
    contents.source = Commit(package, project, repository, wheel, step)
    contents.shared = shared
    return contents


def _shared(project: Checkout, repository: Path, step: Step) -> list[Requirement] | None:
    """Return what every side gets, with what the commit's script asks for in place of what the step's does."""
    file = Path(step.workload.path or "").resolve()
    is_held = any(file.is_relative_to(untracked.absolute(path)) for path in step.settings.hold)
    if not step.workload.path or is_held or not file.is_relative_to(repository):
        return None
    try:
        asked = list(map(Requirement, script_at(file, project).requirements))
    except InputError:
        # It fails with its side, which names the cause.
        return None
    shown = set(map(Requirement, step.workload.requirements))
    given = [requirement for requirement in shared_words(step).requirements if requirement not in shown]
    chosen = {name_of(requirement) for requirement in given if requirement.specifier or requirement.url}
    return given + [requirement for requirement in asked if name_of(requirement) not in chosen]


def _pyproject(project: Checkout) -> dict[str, Any]:
    if not choice.has(project, "pyproject.toml"):
        return {}
    try:
        return tomllib.loads(checkouts.text_of(Checkout(project.path / "pyproject.toml", project.revision), MAX_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise uv.InstallError(f"Its pyproject.toml is damaged: {error}") from None


def _wheel(project: Checkout, described: dict[str, Any], python: pythons.Interpreter, sources: Indexes) -> Path | None:
    """A project that says how to build it must build. One that only has a name is built if it happens to."""
    if checkouts.is_no_package(described):
        return None
    must_build = "build-system" in described or choice.has(project, "setup.py")
    try:
        return checkouts.wheel_from(project, python, sources) if must_build or "project" in described else None
    except uv.InstallError:
        if must_build:
            raise
        return None


def _dependencies(project: Checkout, described: dict[str, Any]) -> list[str]:
    table = described.get("project", {})
    lines, extras = list(table.get("dependencies", [])), table.get("optional-dependencies", {})
    for extra in project.extras if "optional-dependencies" not in table.get("dynamic", []) and table else ():
        spelled = next((name for name in extras if canonicalize_name(name) == extra), None)
        if spelled is None:
            raise InputError(f"{project.path.name} has no extra {extra}. {suggest(extra, extras)}")
        lines += extras[spelled]
    try:
        return [str(Requirement(line)) for line in lines]
    except InvalidRequirement as error:
        raise uv.InstallError(f"Its pyproject.toml has a dependency that cannot be read: {error}") from None


def _has_requirements(wheel: Path) -> bool:
    with zipfile.ZipFile(wheel) as archive:
        metadata = next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return b"\nRequires-Dist:" in archive.read(metadata)


def _lists_requirements(project: Checkout) -> bool:
    file = Checkout(project.path / choice.REQUIREMENTS, project.revision)
    lines = checkouts.text_of(file, MAX_BYTES).splitlines() if checkouts.has(file) else []
    return any(line.partition("#")[0].strip() for line in lines)


def _stub(dependencies: list[str]) -> Path:
    """Return a wheel that holds only these requirements, so that they are resolved as a package's would be."""
    folder = places.cache_folder("stubs") / digest(dependencies)
    return host.write_stub(folder, STUB, "0", [f"Requires-Dist: {line}" for line in dependencies])
