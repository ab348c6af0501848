"""Turn a side as a report records it into one that any machine can build."""

import contextlib
import os
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.envs import wheels
from kit.envs.contents import SideContents
from kit.envs.indexes import Indexes
from kit.inputs import sides
from kit.inputs.sides import Words, name_of
from kit.model.plan import Step
from kit.model.result import Environment
from kit.model.side import Side
from kit.pipeline.features import Reader

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*=(?!=)")
_REMOTE = re.compile(r"(git\+(https?|ssh)|https?)://")


class NotCarriedError(InputError):
    """The run needs something that the report only names."""


class CheckoutError(NotCarriedError):
    """What it needs is a commit of the reporter's repository."""


class Pinned(NamedTuple):
    """`wanted` is installed besides what the side names. All else is held to its release, if anything needs it."""

    side: Side
    wanted: list[Requirement]
    held: list[Requirement]


class PinsReader(Reader):
    """Has the two sides of each step. Any other, such as a point of a bisection, is resolved as usual."""

    def __init__(self, steps: Sequence[Sequence[Pinned]]) -> None:
        self.steps = steps

    def side(self, words: Words, step: Step, needed: Collection[str]) -> SideContents | None:
        for side, wanted, held in self.steps[step.index]:
            if sides.parse(side.spec) == words:
                return SideContents(words, Indexes.of(step.settings), requirements=list(wanted), optional=list(held))
        return None


def pinned_sides(step: Step, old: Environment, new: Environment, folder: Path | None) -> list[Pinned]:
    """`folder` may have the wheels that a side was given. Sides that differed must not come out alike."""
    names = old.packages.keys() | new.packages.keys() if old.kind == new.kind else old.packages.keys() & new.packages
    differing = {name for name in names if old.packages.get(name) != new.packages.get(name)}
    for telling in (differing & {*old.shared, *new.shared}, differing):
        baseline = _pinned(step.baseline, old, new, step, telling, folder)
        candidate = _pinned(step.candidate, new, old, step, telling, folder)
        if baseline.side.spec != candidate.side.spec or step.baseline.spec == step.candidate.spec:
            return [baseline, candidate]
    if {old.kind, new.kind} != {"built"} and step.baseline.params == step.candidate.params:
        raise NotCarriedError(
            f"{step.baseline.label} and {step.candidate.label} have the same releases, "
            "so they differed in something on the reporter's machine, such as a checkout or a build."
        )
    return [baseline, candidate]


def _pinned(
    side: Side, own: Environment, rival: Environment, step: Step, telling: set[str], folder: Path | None
) -> Pinned:
    """`telling` are the packages to name besides the side's own, since they tell it from its rival."""
    if own.project:
        raise CheckoutError(f"{side.label} ran in a checkout, at commit {own.project.commit[:12]}.")
    typed = sides.split(side.spec)
    extras = {name_of(r): f"[{','.join(sorted(r.extras))}]" for r in plain_requirements(typed) if r.extras}
    pins = {name: _pin(own, rival, name, extras.get(name, "")) for name in own.packages}
    imported = map(canonicalize_name, step.workload.third_party_modules())
    used = {*own.shared, *imported, *map(canonicalize_name, step.settings.borrow)} & pins.keys()
    named = {*own.named, *telling, *(rival.named if own.kind != "built" else ())}
    words = [_source(side, own, name, folder) for name in own.sources]
    words += [pins[name] for name in sorted(named & pins.keys() - own.sources.keys())]
    python = ".".join(own.python.split(".")[:2])
    python += "t" * any(re.fullmatch(r"python==[\d.]+t", word) for word in typed)
    if python != wheels.HOST or not words:
        words.append(f"python=={python}")
    rest = {name: Requirement(pin) for name, pin in pins.items() if name not in named and name not in own.sources}
    wanted = [pin for name, pin in rest.items() if own.file or name in used]
    held = [pin for pin in rest.values() if pin not in wanted]
    return Pinned(Side(shlex.join([*words, *_variables(side, folder)]), side.label, side.params), wanted, held)


def as_typed(side: Side, folder: Path | None) -> Pinned:
    """Return a side that was never installed, and so has no record of its packages."""
    _variables(side, folder)
    check_portable([word for word in sides.split(side.spec) if not _VARIABLE.match(word)])
    return Pinned(side, [], [])


def check_portable(words: Sequence[str]) -> None:
    for word in words:
        if not (plain_requirements([word]) or _REMOTE.match(word)):
            raise NotCarriedError(f"It names {word}, a wheel, checkout or file on the reporter's machine.")


def plain_requirements(words: Sequence[str]) -> list[Requirement]:
    """Return those of the words that name a package on an index."""
    found = []
    for word in words:
        with contextlib.suppress(InvalidRequirement, InputError):
            if not Requirement(word).url:
                found += sides.parse(shlex.quote(word)).requirements or [Requirement(word)] * word.startswith("python=")
    return found


def _pin(own: Environment, rival: Environment, name: str, extras: str) -> str:
    version, other = own.packages[name], rival.packages.get(name, "")
    # The local label of a host's build, such as +cpu, may be on no index. It stays where it is the very difference.
    is_telling = version != other and version.partition("+")[0] == other.partition("+")[0]
    if (name in own.borrowed or own.kind != "built") and not is_telling:
        version = version.partition("+")[0]
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*==[\w.!+-]+", f"{name}=={version}"):
        raise ValueError(f"{name!r} {version!r} is not a package and its release")
    return f"{name}{extras}=={version}"


def _source(side: Side, environment: Environment, name: str, folder: Path | None) -> str:
    source = environment.sources[name]
    if _REMOTE.match(source):
        return f"{name}@{source}"
    if commit := environment.commits.get(name):
        raise CheckoutError(f"{side.label} has {name} from a checkout, at commit {commit[:12]}.")
    file = unquote(source).rpartition("/")[2]
    if folder and file.endswith(".whl") and os.path.isfile(folder / file):
        return str(folder / file)
    raise NotCarriedError(f"{side.label} has {name} from the local wheel {file}.")


def _variables(side: Side, folder: Path | None) -> list[str]:
    """A search path that leads nowhere would leave both sides with the same code, and they would pass as unchanged."""
    words = []
    for name, _, value in (word.partition("=") for word in sides.split(side.spec) if _VARIABLE.match(word)):
        if name.endswith(("PATH", "PRELOAD")):
            entries = [find(entry, folder) for entry in value.split(os.pathsep) if entry]
            if None in entries:
                raise NotCarriedError(f"{side.label} sets {name} to {value}, on the reporter's machine.")
            value = os.pathsep.join(map(str, entries))
        words.append(f"{name}={value}")
    return words


def find(typed: str, folder: Path | None) -> Path | None:
    """Return a path of the reporter's, if it is here too. A relative one is sought only in the folder given."""
    path = Path(os.path.expanduser(typed))
    path = folder / path if folder else path
    return path if path.is_absolute() and os.path.exists(path) else None
