"""Give a step's sides what its workload needs: first what it imports, and then what a failure asks for."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from kit.base import places
from kit.base.digests import digest
from kit.base.figures import listed
from kit.base.files import write_text
from kit.bench.advice import release_day
from kit.envs import host, needs
from kit.envs.preparing import Prepared
from kit.inputs import sides
from kit.model.comparison import Amendment, Failure, Which
from kit.model.plan import Step
from kit.model.settings import Settings

Sides = dict[Which, Prepared]
MOST_ADDED = 4
# How libraries ask for an optional dependency.
_ASKS_FOR = re.compile(r"(?:install|optional dependency) [`'\"]?([A-Za-z][\w.-]*\w)", re.IGNORECASE)


def is_built(step: Step) -> bool:
    return all(sides.parse(side.spec).installs for side in (step.baseline, step.candidate))


def with_requirements(step: Step, prepared: Callable[[Step], Sides]) -> tuple[Step, list[str]]:
    """Return the step with all that its workload imports, and notes on what was added."""
    if not is_built(step):
        return step, []
    notes = []
    if declared := needs.declared(step):
        step = adding(step, declared)
        notes.append(f"The sides were also given what the script itself asks for: {listed(declared, 12)}.")
    # A side that names the package lacks the module for a reason of its own.
    named = {name for side in prepared(step).values() for name in side.record.named}
    lacking = needs.packages_of(needs.missing(step.workload, prepared(step).values()))
    if packages := sorted(set(lacking.values()) - named):
        step = adding(step, packages)
        notes.append(f"The sides were also given {listed(packages, 12)}, which the workload imports.")
    return step, notes


def adding(step: Step, requirements: list[str], **changes: Any) -> Step:
    # A requirement with a marker has spaces, and must stay one word of a side.
    changes["requirements"] = (*step.settings.requirements, *(shlex.quote(r) if " " in r else r for r in requirements))
    return step.model_copy(update={"settings": Settings.model_validate(step.settings.model_dump() | changes)})


def amended(step: Step, amendment: Amendment | None) -> Step:
    if amendment is None:
        return step
    dated = {"as_of": amendment.as_of, "borrow": (*step.settings.borrow, *amendment.borrow)} if amendment.as_of else {}
    return adding(step, amendment.requirements, **dated)


def next_amendment(failure: Failure, step: Step, so_far: Amendment | None, prepared: Sides) -> Amendment | None:
    """Return what may mend this failure of the amended step, if anything may."""
    so_far = so_far or Amendment()
    if failure.side is None or failure.phase in (None, "later call", "profile") or failure.lacks or not is_built(step):
        return None
    wanted = _asked_for(failure) - prepared[failure.side].record.packages.keys()
    if wanted and len(so_far.requirements) < MOST_ADDED:
        return so_far.model_copy(update={"requirements": [*so_far.requirements, *sorted(wanted)]})
    if failure.missing_module in step.workload.modules() or step.settings.index:
        return None
    # The host's torch stays, since an old one may be gigabytes to fetch.
    kept = sorted({name for side in prepared.values() for name in side.record.borrowed if name in host.TORCH})
    day = release_day(failure, step, prepared)
    return so_far.model_copy(update={"as_of": day, "borrow": kept}) if day else None


def _asked_for(failure: Failure) -> set[str]:
    """An error's text is a stranger's, so only a package that the host has too is taken from it."""
    if not re.search("ImportError|ModuleNotFoundError", failure.cause):
        return set()
    said = {str(canonicalize_name(name)) for name in _ASKS_FOR.findall(failure.cause)} & host.distributions().keys()
    return said or set(needs.packages_of(filter(None, [failure.missing_module])).values())


def _memo(step: Step, prepared: Sides) -> Path:
    sides = [(side.key, side.variables) for side in prepared.values()]
    return places.cache_folder("amendments") / f"{digest(step.workload.source, step.workload.neighbours, sides)}.json"


def remember(step: Step, prepared: Sides, amendment: Amendment) -> None:
    """The same code would fail on the same packages again, so a later run starts with what worked."""
    write_text(_memo(step, prepared), amendment.model_dump_json())


def remembered(step: Step, prepared: Sides) -> Amendment | None:
    path = _memo(step, prepared)
    return Amendment.model_validate_json(path.read_text()) if path.exists() else None


def notes_on(amendment: Amendment) -> list[str]:
    added = f"The sides were also given {listed(amendment.requirements)}, which a library asked for."
    dated = f"Today's dependencies break a side, so all packages are those of {amendment.as_of}, the newer side's day."
    return [added] * bool(amendment.requirements) + [dated] * bool(amendment.as_of)
