"""Give each side of a comparison its interpreter, with all else held equal."""

import contextlib
import dataclasses
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from kit.base import places
from kit.base.digests import digest
from kit.base.errors import InputError, suggest
from kit.base.locks import locked
from kit.envs import building, cache, checkouts, host, pythons, uv
from kit.envs.resolving import Request, Resolution, resolve
from kit.inputs import sides
from kit.inputs.sides import Checkout, Words, exact_version, name_of
from kit.model.comparison import SIDES, Failure, Which
from kit.model.plan import Step
from kit.model.result import Environment
from kit.model.side import Side

_RIVAL: dict[Which, Which] = {"baseline": "candidate", "candidate": "baseline"}


@dataclass(frozen=True)
class Prepared:
    side: Side
    key: str
    python: Path
    record: Environment
    variables: dict[str, str]
    # Each top-level module of a package that matters, with that package's name and folder.
    modules: dict[str, tuple[str, Path]]
    search_path: list[str]
    is_new: bool = False


class SideError(Exception):
    """One side could not be installed or run. The comparison records it, and the run goes on."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause)
        self.failure = failure


@contextlib.contextmanager
def _blaming(which: Which) -> Iterator[None]:
    try:
        yield
    except uv.InstallError as error:
        raise SideError(Failure(side=which, kind="install", cause=str(error), log=error.log)) from None


def prepare(step: Step, held: contextlib.ExitStack) -> dict[Which, Prepared]:
    """Build what is missing. `held` keeps the environments from being pruned until it closes."""
    both: dict[Which, Side] = {"baseline": step.baseline, "candidate": step.candidate}
    held.enter_context(locked(cache.use_lock("sources"), "Waiting for the cache to be pruned", shared=True))
    words = {which: sides.parse(side.spec) for which, side in both.items()}
    requests: dict[Which, Request] = {}
    resolved: dict[Which, Resolution] = {}
    for which in SIDES:
        with _blaming(which):
            if request := _request(words[which], words[_RIVAL[which]], step):
                requests[which] = request
                resolved[which] = resolve(request, resolved.get("baseline"))
    if len(resolved) == 2 and _differ(requests, resolved):
        # The candidate may be the stricter of the two.
        with _blaming("baseline"):
            resolved["baseline"] = resolve(requests["baseline"], resolved["candidate"])
    prepared = {}
    for which, side in both.items():
        with _blaming(which):
            if which in requests:
                prepared[which] = _built(side, words[which], requests[which], resolved[which], held)
            else:
                prepared[which] = _existing(side, words[which], step)
    for which in prepared.keys() - requests.keys():
        _watch_differences(prepared[which], prepared[_RIVAL[which]].record)
    return prepared


def _watch_differences(side: Prepared, rival: Environment) -> None:
    """A copy beside the workload would stand in for both versions, unless the side asks for one."""
    names = [name for name in side.record.shared if side.record.packages[name] != rival.packages.get(name)]
    if names and "PYTHONPATH" not in side.variables:
        installed = host.distributions(side.search_path)
        for name in names:
            site = Path(str(installed[name].locate_file("")))
            side.modules.update(dict.fromkeys(host.top_modules(installed[name]), (name, site)))


def _differ(requests: dict[Which, Request], resolved: dict[Which, Resolution]) -> bool:
    old, new = resolved["baseline"].pins, resolved["candidate"].pins
    return any(old[name] != new[name] for name in (old.keys() & new.keys()) - requests["baseline"].named)


def shared_words(step: Step) -> Words:
    shared = Words()
    for word in step.settings.requirements:
        for part in sides.split(word):
            sides.add_word(shared, part)
    if shared.host or shared.interpreter or shared.variables:
        raise InputError("Only requirements can be put on every side. Put other words in the sides themselves.")
    return shared


def _request(words: Words, rival: Words, step: Step) -> Request | None:
    """Return None for a side that runs on an interpreter as it is."""
    settings = step.settings
    shared = shared_words(step)
    installed = host.distributions()
    # Beside `host pkg==X`, the whole host would bring optional packages that the rival lacks.
    mirrors = words.host and rival.host and rival.installs
    if words.interpreter or not (words.installs or shared.installs or mirrors):
        return None
    if words.host and not (words.installs or mirrors) and _satisfies(installed, shared):
        return None
    # A build such as 2.0.1+cu118 comes from an index that may give no dates, where any date would rule it out.
    labelled = [name_of(r) for r in (*words.requirements, *shared.requirements) if "+" in (exact_version(r) or "")]
    labelled += host.TORCH if "torch" in labelled else []
    sources = dataclasses.replace(uv.Indexes.of(settings), undated=tuple(labelled))
    python = pythons.find(words.python or shared.python)
    same_python = python.version.split(".")[:2] == [str(part) for part in sys.version_info[:2]]
    demanded = tuple(canonicalize_name(name) for name in settings.borrow)
    for name in demanded:
        if name not in installed:
            raise InputError(f"The host has no {name} to borrow. {suggest(name, installed)[:200]}")
        if not same_python:
            raise InputError(f"The host's {name} cannot be borrowed on Python {python.version}.")
    own = _lines(words, python, sources)
    named = {line.split(" @ ")[0] for line in own} | {name_of(r) for r in words.requirements}
    # The side says which release, and a shared requirement may still say which extras.
    extras = [
        f"{r.name}[{','.join(sorted(r.extras))}]" for r in shared.requirements if name_of(r) in named and r.extras
    ]
    shared.requirements = [r for r in shared.requirements if name_of(r) not in named] + list(map(Requirement, extras))
    extra = _lines(shared, python, sources)
    if words.host:
        used = _used(step, installed) | ({name_of(r) for r in rival.requirements if mirrors} & installed.keys())
        extra += tuple(sorted(used - named))
    # As of a past day, today's torch would defeat the purpose.
    offered = host.TORCH if same_python and (words.host or not settings.as_of) else ()
    return Request(own, extra, python, sources, offered, demanded, like_host=words.host)


def _used(step: Step, installed: dict[str, host.Distribution]) -> set[str]:
    """Return the installed packages that the workload imports."""
    modules = step.workload.modules() - sys.stdlib_module_names
    found = installed.keys() & map(canonicalize_name, modules)
    if others := {module for module in modules if canonicalize_name(module) not in found}:
        found |= {name for name, dist in installed.items() if others & host.top_modules(dist)}
    return found


def _satisfies(installed: dict[str, host.Distribution], wanted: Words) -> bool:
    return not (wanted.archives or wanted.checkouts or wanted.urls or wanted.python) and all(
        name_of(r) in installed and host.fits(r, installed[name_of(r)]) for r in wanted.requirements
    )


def _lines(words: Words, python: pythons.Interpreter, sources: uv.Indexes) -> tuple[str, ...]:
    local: list[Checkout | Path] = [*words.archives, *words.checkouts]
    wheels = [checkouts.wheel_from(source, python, sources) for source in local]
    try:
        direct = [f"{parse_wheel_filename(wheel.name)[0]} @ {wheel.as_uri()}" for wheel in wheels]
    except ValueError as error:
        raise InputError(f"{error}. A wheel must keep the name that it was built with.") from None
    return (*map(str, words.requirements), *direct, *words.urls)


def _built(side: Side, words: Words, request: Request, resolution: Resolution, held: contextlib.ExitStack) -> Prepared:
    folder, is_new = building.build(request, resolution, side.label, held)
    site = building.site_packages(folder)
    installed = host.distributions([str(site)])
    direct = {name: pin.partition(" @ ")[2] for name, pin in resolution.pins.items() if " @ " in pin}
    named = sorted((request.named | (direct.keys() if words.urls else set())) & installed.keys())
    record = Environment(
        kind="built",
        python=request.python.version,
        packages={name: host.version(dist) for name, dist in sorted(installed.items())},
        named=named,
        shared=sorted(set(map(name_of, request.requirements)) - request.named),
        sources={name: _origin(url) for name, url in direct.items()},
        commits=_commits(words, request, direct),
        borrowed=resolution.borrowed,
        overridden=resolution.overridden,
        yanked=resolution.yanked,
    )
    watched = [name for name in (*named, *map(name_of, request.requirements)) if name in installed]
    modules = {module: (name, site) for name in watched for module in host.top_modules(installed[name])}
    key = digest(folder.name, named)
    return Prepared(side, key, folder / "bin/python", record, words.variables, modules, [str(site)], is_new)


def _commits(words: Words, request: Request, urls: dict[str, str]) -> dict[str, str]:
    """uv has resolved a URL's branch to its commit. The side's own lines end with its checkouts, and then its URLs."""
    found = {name: match[1] for name, url in urls.items() if (match := re.match(r"git\+.*@([0-9a-f]{40})", url))}
    lines = request.own[len(words.requirements) + len(words.archives) :]
    for checkout, line in zip(words.checkouts, lines, strict=False):
        found[line.partition(" @ ")[0]] = checkouts.state_of(checkout)
    return {name: commit for name, commit in found.items() if commit}


def _origin(url: str) -> str:
    """A wheel in the cache is known by its name and the digest of what it was built from."""
    return "/".join(url.split("/")[-2:]) if url.startswith(places.cache_root().as_uri()) else url


def _existing(side: Side, words: Words, step: Step) -> Prepared:
    python = pythons.inspect(words.interpreter or Path(sys.executable))
    installed = host.distributions(python.search_path)
    if not _satisfies(installed, shared_words(step)):
        raise InputError(
            f"{side.spec} is used as it is, and does not have {' '.join(step.settings.requirements)}. "
            "Install that there first."
        )
    record = Environment(
        kind="interpreter" if words.interpreter else "host",
        python=python.version,
        packages={name: host.version(dist) for name, dist in sorted(installed.items())},
        shared=sorted(_used(step, installed)),
    )
    key = digest(record.kind, python.version, sorted(map(host.fingerprint, installed.values())))
    return Prepared(side, key, python.path, record, words.variables, {}, python.search_path)
