"""When a side fails for want of an optional dependency, or on today's packages, mend that and try again."""

import contextlib
import dataclasses
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from kit.base import places
from kit.base.digests import digest
from kit.base.figures import listed
from kit.base.files import write_text
from kit.envs import host, needs, pythons, uv, wheels
from kit.envs.prepared import SideError
from kit.envs.preparing import shared_words
from kit.inputs.sides import parse
from kit.model.comparison import Amendment, Comparison, Failure
from kit.model.plan import Step
from kit.pipeline.advice import release_day, simulation_helps
from kit.pipeline.environments import Environments
from kit.pipeline.requirements import adding, is_built

MAX_ADDED = 4
# Old releases import `pkg_resources` without asking for it, and later releases of setuptools have dropped it.
OLD_SETUPTOOLS = "setuptools<80"
SIMULATED_NOTE = "The script needs a GPU or weights that are not at hand, so it ran on the simulated device."
# How libraries ask for an optional dependency.
_ASKS_FOR = re.compile(r"(?:install|optional dependency) [`'\"]?([A-Za-z][\w.-]*\w)", re.IGNORECASE)


class InstallRetry:
    """Says how to amend a step's packages after a failure, and remembers what has worked."""

    def __init__(self, environments: Environments, may_simulate: bool = False) -> None:
        self.environments = environments
        self.may_simulate = may_simulate
        # What each workload has turned out to need, for the steps that follow.
        self.learned: dict[str, Amendment] = {}

    def first_amendment(self, step: Step, earlier: Comparison) -> Amendment | None:
        if earlier.amendment or earlier.has_run:
            return earlier.amendment
        with contextlib.suppress(SideError, FileNotFoundError):
            return Amendment.model_validate_json(self._memo(step).read_text())
        return self.learned.get(step.workload.source) if is_built(step) else None

    def next_amendment(self, failure: Failure, step: Step, so_far: Amendment | None) -> Amendment | None:
        """Return what may mend this failure of the amended step, if anything may."""
        so_far = so_far or Amendment()
        if self.may_simulate and step.settings.device == "auto" and simulation_helps(failure, step):
            return so_far.model_copy(update={"is_simulated": True})
        is_at_start = failure.phase not in (None, "later call", "profile")
        if failure.side is None or not is_at_start or failure.lacks or failure.needs_gpu or not is_built(step):
            return None
        sides = self.environments.prepare(step)
        wanted = _asked_for(failure) - sides[failure.side].record.packages.keys()
        if failure.missing_module == "pkg_resources":
            wanted = {OLD_SETUPTOOLS} - set(so_far.requirements)
        if wanted and len(so_far.requirements) < MAX_ADDED:
            return so_far.model_copy(update={"requirements": [*so_far.requirements, *sorted(wanted)]})
        if failure.missing_module in step.workload.modules() or step.settings.index:
            return None
        # The host's torch stays, since an old one may be gigabytes to fetch.
        kept = sorted({name for side in sides.values() for name in side.record.borrowed if name in host.TORCH})
        day = release_day(failure, step, self.environments)
        if not day:
            return None
        python = [] if kept else self._python_of(day, step)
        return so_far.model_copy(update={"as_of": day, "borrow": kept, "requirements": [*so_far.requirements, *python]})

    def _python_of(self, day: str, step: Step) -> list[str]:
        """Return the requirement for another Python, if the packages of that day have no wheels for this one."""
        shared, both = shared_words(step), [parse(side.spec) for side in (step.baseline, step.candidate)]
        is_chosen = any(words.python or words.listing or words.host for words in (shared, *both))
        if is_chosen or step.settings.borrow or not all(words.requirements for words in both):
            return []
        sources = dataclasses.replace(self.environments.indexes(step), as_of=f"{day}T23:59:59Z")
        wanted = [[str(line) for line in (*words.requirements, *shared.requirements)] for words in both]
        python = wheels.choose_python(wanted, sources, wheels.in_order()).python
        # Where that Python cannot be had, a build from source may still work.
        with contextlib.suppress(uv.InstallError):
            return [f"python=={python}"] if python != wheels.HOST and pythons.find(python) else []
        return []

    def remember(self, step: Step, amendment: Amendment) -> list[str]:
        """Keep an amendment that has worked, and return notes on it for the report."""
        # A later run may have the weights.
        write_text(self._memo(step), amendment.model_dump_json(exclude={"is_simulated"}))
        notes = [SIMULATED_NOTE] * amendment.is_simulated
        added = [line for line in amendment.requirements if not line.startswith("python==")]
        if added:
            self.learned[step.workload.source] = Amendment(requirements=added)
            notes.append(f"The sides were also given {listed(added)}, which a library asked for.")
        if day := amendment.as_of:
            notes.append(
                f"Today's dependencies break a side, so all packages are those of {day}, the newer side's day."
            )
        for line in set(amendment.requirements) - set(added):
            notes.append(f"This ran on Python {line.partition('==')[2]}, for which the older packages have wheels.")
        return notes

    def given_up(self, failure: Failure, amendment: Amendment) -> Failure:
        """Return the failure without the advice to try what has been tried."""
        if not amendment.as_of or failure.lacks:
            return failure
        advice = f"The packages of {amendment.as_of}, the newer side's day, did not help."
        return failure.model_copy(update={"advice": advice})

    def _memo(self, step: Step) -> Path:
        """The same code would fail on the same packages again, so a later run starts with what worked."""
        sides = [(side.key, side.variables) for side in self.environments.prepare(step).values()]
        key = digest(step.workload.source, step.workload.neighbours, sides)
        return places.cache_folder("amendments") / f"{key}.json"


def amended(step: Step, amendment: Amendment | None) -> Step:
    if amendment is None:
        return step
    dated = {"as_of": amendment.as_of, "borrow": (*step.settings.borrow, *amendment.borrow)} if amendment.as_of else {}
    device = {"device": "simulated"} if amendment.is_simulated else {}
    return adding(step, amendment.requirements, **dated, **device)


def _asked_for(failure: Failure) -> set[str]:
    """An error's text is a stranger's, so only a package that the host has too is taken from it."""
    if not re.search("ImportError|ModuleNotFoundError", failure.cause):
        return set()
    said = {str(canonicalize_name(name)) for name in _ASKS_FOR.findall(failure.cause)} & host.distributions().keys()
    return said or set(needs.packages_of(filter(None, [failure.missing_module])).values())
