"""Turn requirements into exact pins, and decide which of them the host lends."""

import contextlib
import dataclasses
import json
import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import basename
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from kit.base import places, progress
from kit.base.digests import digest
from kit.base.errors import InputError, RunError
from kit.base.figures import listed
from kit.base.files import write_text
from kit.envs import host, uv
from kit.envs.contents import Lock
from kit.envs.indexes import Indexes
from kit.envs.pythons import Interpreter
from kit.envs.releases import check_exists, releases
from kit.inputs.sides import exact_version, name_of

# How long a resolution that says "the newest" is trusted before the index is asked again.
FRESH_SECONDS = 86400
# Resolutions saved under format 1 may have obeyed some project's overrides.
CACHE_FORMAT = 2
BUILD_TOOLS = {"setuptools", "wheel"}


@dataclass(frozen=True)
class Request:
    # What the side itself names, then what every side gets. Each is a line of a requirements file.
    own: tuple[str, ...]
    shared: tuple[str, ...]
    python: Interpreter
    sources: Indexes
    # Host packages that are used if anything needs them, those that must be, and whether all may be.
    offered: tuple[str, ...] = ()
    demanded: tuple[str, ...] = ()
    like_host: bool = False
    # Which release a package must be, if anything needs it.
    constraints: tuple[str, ...] = ()
    # A lock's releases are installed from its files. The resolver sees a stub of each, and so asks no index for it.
    lock: Lock | None = None
    stubs: dict[str, str] = field(default_factory=dict)

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement(line) for line in (*self.own, *self.shared) if not _is_bare_url(line)]

    @property
    def named(self) -> set[str]:
        return {name_of(Requirement(line)) for line in self.own if not _is_bare_url(line)}


@dataclass(frozen=True)
class Resolution:
    # A package's name, and its line: `name==version` or `name @ url`.
    pins: dict[str, str]
    borrowed: list[str] = field(default_factory=list)
    overridden: list[str] = field(default_factory=list)
    yanked: list[str] = field(default_factory=list)
    # The packages that come from the lock's files.
    locked: list[str] = field(default_factory=list)


def _is_bare_url(line: str) -> bool:
    return bool(re.match(r"[\w+]+://", line))


def resolve(request: Request, like: Resolution | None = None) -> Resolution:
    """Resolve, keeping to the versions of `like` wherever the side leaves a choice."""
    installed = host.distributions()
    lendable = host.closure((*request.offered, *request.demanded), installed)
    if request.like_host or (request.sources.offline and request.offered):
        lendable = set(installed)
    liked = {name: pin for name, pin in (like.pins if like else {}).items() if name not in request.named}
    state = [host.fingerprint(installed[name]) for name in sorted(lendable)]
    key = digest(CACHE_FORMAT, vars(request), liked, state, request.sources.local_files())
    saved = places.cache_folder("resolved") / f"{key}.json"
    if saved.exists() and time.time() - saved.stat().st_mtime < _lifetime(request):
        return Resolution(**json.loads(saved.read_text()))
    progress.status(f"Resolving {listed([line.split(' @ ')[0] for line in request.own or request.shared])}")
    try:
        resolution = _Resolver(request, installed, lendable, liked).resolve()
    except uv.InstallError:
        if saved.exists():
            return Resolution(**json.loads(saved.read_text()))
        _name_missing_release(request, installed)
        raise
    _check_pins(request, resolution)
    write_text(saved, json.dumps(dataclasses.asdict(resolution)))
    return resolution


def _check_pins(request: Request, resolution: Resolution) -> None:
    for wanted in request.requirements:
        if wanted.url or (wanted.marker and not wanted.marker.evaluate()):
            continue
        pin = resolution.pins.get(name_of(wanted), "")
        version = pin.rpartition("=")[2] if "==" in pin else None
        if version and not wanted.specifier.contains(version, prereleases=True):
            raise uv.InstallError(f"{wanted} was asked for, and uv chose {pin}")
        if not pin and not wanted.marker:
            raise uv.InstallError(f"{wanted} was asked for, and uv left it out")


def _lifetime(request: Request) -> float:
    if any("git+" in line and not re.search(r"@[0-9a-f]{40}\b", line) for line in (*request.own, *request.shared)):
        return 0
    own = [requirement for requirement in request.requirements if name_of(requirement) in request.named]
    floating = any(not r.url and (exact_version(r) or "*").endswith("*") for r in own)
    return FRESH_SECONDS if floating else float("inf")


def _name_missing_release(request: Request, installed: dict[str, host.Distribution]) -> None:
    for requirement in request.requirements:
        present = installed.get(name_of(requirement))
        if requirement.url or name_of(requirement) in request.stubs or (present and host.fits(requirement, present)):
            continue
        with contextlib.suppress(RunError):
            offered = releases(requirement.name, request.sources)
            if not offered and request.sources.offline:
                raise InputError(f"The wheelhouse has no {requirement.name}, and the host's does not fit.")
            if exact_version(requirement) or not offered:
                check_exists(requirement.name, exact_version(requirement) or "", offered)


class _Resolver:
    def __init__(
        self,
        request: Request,
        installed: dict[str, host.Distribution],
        lendable: set[str],
        liked: dict[str, str],
    ) -> None:
        self.request = request
        self.installed = installed
        self.liked = liked
        unfit = {
            name_of(r)
            for r in request.requirements
            if name_of(r) in installed and not host.fits(r, installed[name_of(r)])
        }
        # torchvision is built against one torch, so the family is borrowed together or not at all.
        self.roots = [] if unfit & set(request.offered) else [n for n in request.offered if n in installed]
        self.roots += request.demanded
        # A named release comes from the index like its rival, even if the host has it: builds differ.
        self.lendable = (lendable - unfit - request.named - set(request.offered)) | set(self.roots)
        if request.sources.offline:
            at_hand = {name for name in lendable if releases(name, request.sources)} - set(request.demanded)
            self.lendable = (self.lendable | (lendable & request.named) - unfit) - at_hand
            self.roots = [name for name in self.roots if name not in at_hand]

    def resolve(self) -> Resolution:
        every = [*self.request.requirements, *map(Requirement, self.request.constraints)]
        pins = [str(r) for r in every if r.url or exact_version(r)]
        loose = list(self.request.demanded)
        choices = [self.roots] if self.roots == loose else [self.roots, loose]
        errors: list[uv.InstallError] = []
        attempts = [[], pins] if pins else [[]]
        for overrides in attempts:
            for roots in choices:
                try:
                    return self._attempt(roots, overrides, errors[0].log if errors else "")
                except uv.InstallError as error:
                    errors.append(error)
                    if "No solution found" not in error.log:
                        raise
        raise errors[len(choices) - 1]

    def _attempt(self, roots: list[str], overrides: list[str], conflict: str) -> Resolution:
        lendable = self.lendable - (set(self.request.offered) - set(roots))
        pins, log = self._compile_alike(roots, lendable, overrides)
        if not (self.request.like_host or self.request.sources.offline):
            # The host lends only what a borrowed package needs. The rest must come from the index.
            needed = host.closure(set(roots) & set(pins), self.installed) & lendable
            if (lendable - needed) & set(pins):
                pins, log = self._compile_alike([name for name in roots if name in needed], needed, overrides)
            lendable = needed
        own = {name: f"{name}=={host.version(self.installed[name])}" for name in lendable & set(pins)}
        borrowed = sorted(name for name in own if name in roots or pins[name] == own[name])
        overridden = [line for line in overrides if re.search(_demand_for(line), " ".join(conflict.split()))]
        locked = {name: url for name, url in self.request.stubs.items() if name in pins}
        pins |= {name: f"{name}=={parse_wheel_filename(unquote(basename(url)))[1]}" for name, url in locked.items()}
        return Resolution(
            pins=pins | {name: own[name] for name in borrowed if name not in locked},
            borrowed=[name for name in borrowed if name not in locked],
            locked=sorted(locked),
            overridden=[name_of(Requirement(line)) for line in overridden or overrides],
            yanked=re.findall(r"`(\S+==\S+)` is yanked", log),
        )

    def _compile_alike(self, roots: list[str], lendable: set[str], overrides: list[str]) -> tuple[dict[str, str], str]:
        """`==2.1.0` prefers `2.1.0+cpu` wherever one is found, and a plain torchvision does not load on that."""
        pins, log = self._compile(roots, lendable, overrides)
        family = {name: pins[name] for name in host.TORCH if "==" in pins.get(name, "") and name not in roots}
        if len({pin.partition("+")[2] for pin in family.values()}) < 2:
            return pins, log
        plain = {name: pin.partition("+")[0].replace("==", "===") for name, pin in family.items()}
        with contextlib.suppress(uv.InstallError):
            pins, log = self._compile(roots, lendable, overrides, list(plain.values()))
            pins |= plain
        return pins, log

    def _compile(
        self, roots: list[str], lendable: set[str], overrides: list[str], held: Sequence[str] = ()
    ) -> tuple[dict[str, str], str]:
        request = self.request
        # uv would also take an empty stub for the tool with which it builds a source distribution.
        tools = set() if request.sources.offline else BUILD_TOOLS - set(roots)
        stubs = host.write_stubs(lendable - tools, self.installed)
        preferred = {name: f"{name}=={host.version(self.installed[name])}" for name in lendable - request.named}
        preferred = self.liked | preferred if request.like_host else preferred | self.liked
        stubbed = {name: stubs[name].as_uri() for name in roots} | request.stubs
        # An override would untie a package from its home.
        kept = {*roots, *(request.sources.homes.keys() - stubbed.keys())}
        with tempfile.TemporaryDirectory() as scratch:
            wanted = [*request.own, *request.shared, *request.demanded]
            inputs = request.sources.requirement_files(wanted, Path(scratch), held=list(stubbed))
            files = {
                "constraints": [*(f"{name} @ {url}" for name, url in stubbed.items()), *request.constraints, *held],
                "overrides": [line for line in overrides if name_of(Requirement(line)) not in kept],
                # uv starts from the pins already in its output file.
                "output-file": [pin for pin in preferred.values() if " @ " not in pin],
            }
            for name, lines in files.items():
                Path(scratch, name).write_text("\n".join(lines) + "\n")
            done = uv.run(
                [
                    *("pip", "compile", *map(str, inputs), "--no-header", "--no-annotate"),
                    *(["--no-sources"] if len(inputs) == 1 else []),
                    *(f"--{name}={Path(scratch, name)}" for name in files),
                    *(f"--find-links={folder}" for folder in {stub.parent for stub in stubs.values()}),
                    *("--python", str(request.python.path), *request.sources.arguments()),
                    *(["--refresh"] if request.sources.offline else []),
                ]
            )
        lines = [line.strip() for line in done.stdout.splitlines() if line.strip()]
        return {name_of(Requirement(line)): line for line in lines if line[0] not in "#-"}, done.stderr


def _demand_for(line: str) -> str:
    return rf"depends on (\S+ and )?{re.escape(name_of(Requirement(line)))}\b"
