"""Turn a side's words, its file and the run's options into what the resolver is asked for."""

import contextlib
import dataclasses
import re
import sys
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from kit.base.errors import InputError, suggest
from kit.envs import building, checkouts, host, pythons, uv
from kit.envs.contents import SideContents
from kit.envs.indexes import Indexes
from kit.envs.resolving import Request, Resolution
from kit.inputs.sides import Checkout, Words, exact_version, name_of
from kit.model.plan import Step


def request_for(side: SideContents, rival: SideContents, shared: Words, step: Step) -> Request | None:
    """Return None for a side that runs on an interpreter as it is."""
    words, settings = side.words, step.settings
    installed = host.distributions()
    if words.interpreter:
        python, sources = pythons.inspect(words.interpreter), side.sources
        return Request(_lines(words, python, sources), (), python, sources) if words.names_packages else None
    # Beside `host pkg==X`, the whole host would bring optional packages that the rival lacks.
    mirrors = words.host and rival.words.host and rival.words.installs
    if not (words.installs or shared.installs or mirrors):
        return None
    if words.host and not (words.installs or mirrors) and satisfies(installed, shared):
        return None
    sources = _sources(side, shared)
    python = pythons.find(words.python or shared.python)
    same_python = python.version.split(".")[:2] == [str(part) for part in sys.version_info[:2]]
    demanded = tuple(canonicalize_name(name) for name in settings.borrow)
    for name in demanded:
        if name not in installed:
            raise InputError(f"The host has no {name} to borrow. {suggest(name, installed)[:200]}")
        if not same_python:
            raise InputError(f"The host's {name} cannot be borrowed on Python {python.version}.")
    _drop_unbuildable(side, python, sources)
    own = _lines(words, python, sources)
    named = {re.split(r"\[| @ ", line)[0] for line in own} | {name_of(r) for r in words.requirements}
    # uv has chosen the extras of its own locks, so of what is left only `--with` adds anything.
    imported = () if side.lock else step.workload.third_party_modules()
    asked = {*map(name_of, shared.requirements), *map(canonicalize_name, imported)}
    optional = [r for r in side.optional if r.name not in named and r.name not in side.ambiguous]
    listed = [r for r in (*side.requirements, *(r for r in optional if r.name in asked)) if r.name not in named]
    extra = _lines(_without(shared, named | {r.name for r in listed}), python, sources)
    # What both files have alike may be borrowed. What sets this one apart is the side's own.
    common = [r for r in listed if r in (*rival.requirements, *rival.optional)]
    own += tuple(str(r) for r in listed if r not in common)
    extra += tuple(map(str, common))
    if words.host:
        mirrored = {name_of(r) for r in rival.words.requirements if mirrors} & installed.keys()
        extra += tuple(sorted((used(step, installed) | mirrored) - named))
    # As of a past day, today's torch would defeat the purpose. A lock names its own build.
    is_locked = side.lock and any(r.name in host.TORCH for r in listed)
    offered = host.TORCH if same_python and not is_locked and (words.host or not settings.as_of) else ()
    return Request(own, extra, python, sources, offered, demanded, words.host, tuple(map(str, optional)), side.lock)


def with_stubs(request: Request, side: SideContents, label: str, held: contextlib.ExitStack) -> Request:
    """Install the lock by itself, and describe its packages to the resolver."""
    if not side.lock:
        return request
    kept = {r.name for r in side.requirements if str(r) in (*request.own, *request.shared)}
    replaced = {*request.demanded, *request.named - kept}
    pins = {r.name: str(r) for r in side.requirements if not r.url and r.name not in replaced}
    folder, _ = building.build(request, Resolution(pins, locked=sorted(pins)), label, held)
    stubs = host.write_stubs(pins, host.distributions([str(building.site_packages(folder))]), coming=sorted(replaced))
    return dataclasses.replace(request, stubs={name: stub.as_uri() for name, stub in stubs.items()})


def without_pins(request: Request, names: set[str]) -> Request:
    """Leave these packages' releases to the resolver."""

    def kept(lines: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(line for line in lines if "://" in line or name_of(Requirement(line)) not in names)

    stubs = {name: url for name, url in request.stubs.items() if name not in names}
    return dataclasses.replace(
        request, own=kept(request.own), shared=kept(request.shared), constraints=kept(request.constraints), stubs=stubs
    )


def _sources(side: SideContents, shared: Words) -> Indexes:
    # A build such as 2.0.1+cu118 comes from an index that may give no dates, where any date would rule it out.
    wanted = (*side.words.requirements, *side.requirements, *shared.requirements)
    labelled = [name_of(r) for r in wanted if "+" in (exact_version(r) or "")]
    labelled += host.TORCH if "torch" in labelled else []
    return dataclasses.replace(side.sources, undated=tuple(labelled))


def _without(shared: Words, named: set[str]) -> Words:
    """The side says which release, and a shared requirement may still say which extras."""
    extras = [
        f"{r.name}[{','.join(sorted(r.extras))}]" for r in shared.requirements if name_of(r) in named and r.extras
    ]
    others = [r for r in shared.requirements if name_of(r) not in named]
    return dataclasses.replace(shared, requirements=[*others, *map(Requirement, extras)])


def _drop_unbuildable(side: SideContents, python: pythons.Interpreter, sources: Indexes) -> None:
    """An application often has only dependencies to install. If it can be built too, its modules can be imported."""
    for project in side.applications:
        try:
            checkouts.wheel_from(project, python, sources)
        except uv.InstallError:
            side.words.checkouts.remove(project)
            side.left_out["the project's own code"] = "it is not a package that can be built"


def used(step: Step, installed: dict[str, host.Distribution]) -> set[str]:
    """Return the installed packages that the workload imports."""
    modules = step.workload.modules() - sys.stdlib_module_names
    packages = installed.keys() & map(canonicalize_name, modules)
    if others := {module for module in modules if canonicalize_name(module) not in packages}:
        packages |= {name for name, dist in installed.items() if others & host.top_modules(dist)}
    return packages


def satisfies(installed: dict[str, host.Distribution], wanted: Words) -> bool:
    return not (wanted.archives or wanted.checkouts or wanted.urls or wanted.python) and all(
        name_of(r) in installed and host.fits(r, installed[name_of(r)]) for r in wanted.requirements
    )


def _lines(words: Words, python: pythons.Interpreter, sources: Indexes) -> tuple[str, ...]:
    local: list[Checkout | Path] = [*words.archives, *words.checkouts]
    wheels = [checkouts.wheel_from(source, python, sources) for source in local]
    extras = [
        f"[{','.join(checkout.extras)}]" if isinstance(checkout, Checkout) and checkout.extras else ""
        for checkout in local
    ]
    try:
        direct = [
            f"{parse_wheel_filename(wheel.name)[0]}{extra} @ {wheel.as_uri()}"
            for wheel, extra in zip(wheels, extras, strict=True)
        ]
    except ValueError as error:
        raise InputError(f"{error}. A wheel must keep the name that it was built with.") from None
    return (*map(str, words.requirements), *direct, *words.urls)
