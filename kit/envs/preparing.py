"""Give each side of a comparison its interpreter, with all else held equal."""

import contextlib
import dataclasses
import re
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.requirements import Requirement

from kit.base import places
from kit.base.digests import digest
from kit.base.errors import InputError
from kit.base.figures import listed
from kit.envs import building, checkouts, copies, host, pythons, uv
from kit.envs.checking import departures
from kit.envs.contents import SideContents
from kit.envs.prepared import Prepared, SideError, Sides
from kit.envs.requesting import request_for, satisfies, used, with_stubs, without_pins
from kit.envs.resolving import Request, Resolution, resolve
from kit.inputs import sides
from kit.inputs.sides import Words, name_of
from kit.model.comparison import SIDES, Failure, Which
from kit.model.plan import Step
from kit.model.result import Environment
from kit.model.side import Side

_RIVAL: dict[Which, Which] = {"baseline": "candidate", "candidate": "baseline"}


@contextlib.contextmanager
def blaming(which: Which) -> Iterator[None]:
    try:
        yield
    except uv.InstallError as error:
        failure = Failure(side=which, kind="install", cause=error.cause, advice=error.advice, log=error.log)
        raise SideError(failure) from None


def prepare(step: Step, contents: dict[Which, SideContents], held: contextlib.ExitStack) -> Sides:
    """Build what is missing. `held` keeps the environments from being pruned until it closes."""
    both: dict[Which, Side] = {"baseline": step.baseline, "candidate": step.candidate}
    for which in SIDES:
        contents[which].check_against(contents[_RIVAL[which]])
    requests: dict[Which, Request] = {}
    resolved: dict[Which, Resolution] = {}
    for which in SIDES:
        with blaming(which):
            if request := request_for(contents[which], contents[_RIVAL[which]], _shared(contents[which], step), step):
                request = with_stubs(request, contents[which], both[which].label, held)
                requests[which], resolved[which] = _resolved(request, contents[which], resolved.get("baseline"))
    if len(resolved) == 2 and _differ(requests, resolved):
        # The candidate may be the stricter of the two.
        with blaming("baseline"):
            _, resolved["baseline"] = _resolved(requests["baseline"], contents["baseline"], resolved["candidate"])
    prepared = {}
    for which, side in both.items():
        words = contents[which].words
        if (source := contents[which].source) and which in resolved:
            pins = {name: pin for name, pin in resolved[which].pins.items() if name != source.package}
            resolved[which] = dataclasses.replace(resolved[which], pins=pins)
        with blaming(which):
            if which not in requests:
                prepared[which] = _existing(side, words, step)
            elif words.interpreter:
                prepared[which] = _laid_over(side, contents[which], requests[which], resolved[which], step, held)
            else:
                prepared[which] = _built(side, contents[which], requests[which], resolved[which], step, held)
    for which in prepared.keys() - requests.keys():
        _watch_differences(prepared[which], prepared[_RIVAL[which]].record)
    for which in SIDES:
        if source := contents[which].source:
            with blaming(which):
                prepared[which] = source.add_to(prepared[which], which, held)
    _check_something_differs(*prepared.values())
    if step.candidate.only:
        prepared["candidate"] = _mixed(prepared["baseline"], step.candidate.only, prepared["candidate"], held)
    return prepared


def _resolved(request: Request, side: SideContents, like: Resolution | None) -> tuple[Request, Resolution]:
    """A file's pins give way where a word beside the file needs another release."""
    if side.words.interpreter:
        installed = host.distributions(request.python.search_path)
        like = Resolution({name: f"{name}=={host.version(dist)}" for name, dist in installed.items()})
    resolution = resolve(request, like)
    if not (side.words.requirements and resolution.overridden and side.file):
        return request, resolution
    own = set(map(name_of, side.words.requirements))
    # A conflict within the file was there in the environment that it describes.
    settled = own | set(resolve(without_pins(request, own), like).overridden)
    while in_the_way := set(resolution.overridden) - settled:
        request, settled = without_pins(request, in_the_way), settled | in_the_way
        resolution = resolve(request, like)
    return request, resolution


def _check_something_differs(old: Prepared, new: Prepared) -> None:
    """Two files whose one difference is lost on the way would pass as `unchanged`."""
    lost = sorted(old.record.left_out.keys() ^ new.record.left_out.keys())
    are_alike = (old.python, old.variables, old.side.params) == (new.python, new.variables, new.side.params)
    if lost and are_alike and old.record.file and new.record.file and old.record.project == new.record.project:
        raise InputError(
            f"{old.side.label} and {new.side.label} differ only in {listed(lost, 8)}, which cannot be carried over. "
            "Create both environments and give their folders as the sides, or name the index that has these builds."
        )


def _mixed(base: Prepared, packages: Collection[str], other: Prepared, held: contextlib.ExitStack) -> Prepared:
    """Return a copy of `base` with these packages of `other`, under that side's name."""
    folder = held.enter_context(tempfile.TemporaryDirectory(dir=places.cache_folder("copies")))
    copy = copies.altered(base, {}, packages, other, Path(folder))
    taken = {module: name for module, (name, _) in other.modules.items() if name in packages}
    modules = {module: owner for module, owner in copy.modules.items() if owner[0] not in packages}
    modules |= {module: (name, Path(copy.search_path[0])) for module, name in taken.items()}
    sources = {name: url for name, url in base.record.sources.items() if name not in packages}
    sources |= {name: url for name, url in other.record.sources.items() if name in packages}
    named = [name for name in other.record.named if name in packages]
    record = copy.record.model_copy(update={"named": named, "sources": sources})
    key = digest(base.key, other.key, sorted(packages))
    return dataclasses.replace(copy, side=other.side, key=key, record=record, modules=modules, is_new=other.is_new)


def _laid_over(
    side: Side, contents: SideContents, request: Request, resolution: Resolution, step: Step, held: contextlib.ExitStack
) -> Prepared:
    """An existing environment is never changed. A copy of it gets the releases that the side's other words need."""
    base = _existing(side, contents.words, step)
    present = {f"{name}=={version}" for name, version in base.record.packages.items()}
    pins = {name: pin for name, pin in resolution.pins.items() if name in request.named or pin not in present}
    top = _built(side, contents, request, dataclasses.replace(resolution, pins=pins), step, held)
    return _mixed(base, pins, top, held)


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
    if shared.host or shared.interpreter or shared.variables or shared.listing:
        raise InputError("Only requirements can be put on every side. Put other words in the sides themselves.")
    return shared


def _shared(side: SideContents, step: Step) -> Words:
    shared = shared_words(step)
    return shared if side.shared is None else dataclasses.replace(shared, requirements=side.shared)


def _built(
    side: Side, contents: SideContents, request: Request, resolution: Resolution, step: Step, held: contextlib.ExitStack
) -> Prepared:
    words = contents.words
    if unsure := sorted(contents.ambiguous & resolution.pins.keys()):
        raise InputError(f"{contents.file} locks several releases of {unsure[0]}. Choose one, as in 'uv.lock[EXTRA]'.")
    folder, is_new = building.build(request, resolution, side.label, held)
    site = building.site_packages(folder)
    installed = host.distributions([str(site)])
    direct = {name: pin.partition(" @ ")[2] for name, pin in resolution.pins.items() if " @ " in pin}
    named = sorted((request.named | (direct.keys() if words.urls else set())) & installed.keys())
    # Of a file's many packages, those that the workload imports are the ones to show and to watch.
    listed_only = {r.name for r in contents.requirements} - used(step, installed) if contents.file else set()
    shared = sorted(set(map(name_of, request.requirements)) - request.named - listed_only)
    packages = {name: host.version(dist) for name, dist in sorted(installed.items())}
    asked = [*words.requirements, *contents.requirements, *contents.optional, *_shared(contents, step).requirements]
    others = departures(asked, packages)
    record = Environment(
        kind="built",
        python=request.python.version,
        packages=packages,
        named=named,
        shared=shared,
        sources={name: _origin(url) for name, url in direct.items()},
        commits=_commits(words, request, direct),
        borrowed=resolution.borrowed,
        overridden=resolution.overridden,
        yanked=resolution.yanked,
        file=contents.file,
        left_out=contents.left_out,
        choices=contents.choices + ([f"it has {listed(others, 6)}"] if others else []),
    )
    watched = [name for name in (*named, *shared) if name in installed]
    modules = {module: (name, site) for name in watched for module in host.top_modules(installed[name])}
    key = digest(folder.name, named, contents.file, contents.left_out, record.choices)
    return Prepared(side, key, folder / "bin/python", record, words.variables, modules, [str(site)], is_new)


def _commits(words: Words, request: Request, urls: dict[str, str]) -> dict[str, str]:
    """uv has resolved a URL's branch to its commit. The side's own lines end with its checkouts, and then its URLs."""
    commits = {name: match[1] for name, url in urls.items() if (match := re.match(r"git\+.*@([0-9a-f]{40})", url))}
    lines = request.own[len(words.requirements) + len(words.archives) :]
    for checkout, line in zip(words.checkouts, lines, strict=False):
        commits[name_of(Requirement(line))] = checkouts.state_of(checkout)
    return {name: commit for name, commit in commits.items() if commit}


def _origin(url: str) -> str:
    """A wheel in the cache is known by its name and the digest of what it was built from."""
    return "/".join(url.split("/")[-2:]) if url.startswith(places.cache_root().as_uri()) else url


def _existing(side: Side, words: Words, step: Step) -> Prepared:
    python = pythons.inspect(words.interpreter or Path(sys.executable))
    installed = host.distributions(python.search_path)
    if not satisfies(installed, shared_words(step)):
        raise InputError(
            f"{side.spec} is used as it is, and does not have {' '.join(step.settings.requirements)}. "
            "Install that there first."
        )
    record = Environment(
        kind="interpreter" if words.interpreter else "host",
        python=python.version,
        packages={name: host.version(dist) for name, dist in sorted(installed.items())},
        shared=sorted(used(step, installed)),
    )
    key = digest(record.kind, python.version, sorted(map(host.fingerprint, installed.values())))
    return Prepared(side, key, python.path, record, words.variables, {}, python.search_path)
