"""When a side fails for want of an optional dependency, or on today's packages, mend that and try again."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path

from packaging.utils import canonicalize_name

from kit.base import places, progress
from kit.base.digests import digest
from kit.base.figures import listed
from kit.base.files import write_text
from kit.bench.advice import release_day
from kit.envs import host, needs
from kit.envs.preparing import SideError
from kit.model.comparison import Amendment, Comparison, Failure
from kit.model.plan import Step
from kit.runs.completing import Sides, adding, is_built

MAX_ADDED = 4
# How libraries ask for an optional dependency.
_ASKS_FOR = re.compile(r"(?:install|optional dependency) [`'\"]?([A-Za-z][\w.-]*\w)", re.IGNORECASE)


class Amender:
    def __init__(self, prepared: Callable[[Step], Sides], note: Callable[..., None]) -> None:
        self.prepared = prepared
        self.note = note
        # What each workload has turned out to need, for the steps that follow.
        self.learned: dict[str, Amendment] = {}

    def measure(self, step: Step, comparisons: list[Comparison], attempt: Callable[[Step], None]) -> Step:
        """Return the step as it ran in the end."""
        first, failures = comparisons[0], []
        amendment = first.amendment if first.amendment or first.pairs else self._known(step)
        while True:
            whole = amended(step, amendment)
            for each in (each for each in comparisons if not each.done):
                each.amendment, each.failure = amendment, None
            attempt(whole)
            if not first.failure or first.failure.kind == "install" or any(c.pairs or c.done for c in comparisons):
                break
            failures.append(first.failure)
            if not (further := _next_amendment(first.failure, whole, amendment, self.prepared(whole))):
                break
            progress.status(f"Trying again after {first.failure.cause[:80]}")
            amendment = further
        if amendment and first.pairs:
            self._keep(step, amendment)
        elif amendment and failures and first.failure:
            # An attempt that could not be installed says less than the failure that led to it.
            first.fail(failures[-1])
            if amendment.as_of and not failures[-1].lacks:
                failures[-1].advice = f"The packages of {amendment.as_of}, the newer side's day, did not help."
        return whole

    def _memo(self, step: Step) -> Path:
        """The same code would fail on the same packages again, so a later run starts with what worked."""
        sides = [(side.key, side.variables) for side in self.prepared(step).values()]
        key = digest(step.workload.source, step.workload.neighbours, sides)
        return places.cache_folder("amendments") / f"{key}.json"

    def _known(self, step: Step) -> Amendment | None:
        with contextlib.suppress(SideError, FileNotFoundError):
            return Amendment.model_validate_json(self._memo(step).read_text())
        return self.learned.get(step.workload.source) if is_built(step) else None

    def _keep(self, step: Step, amendment: Amendment) -> None:
        write_text(self._memo(step), amendment.model_dump_json())
        if added := amendment.requirements:
            self.learned[step.workload.source] = Amendment(requirements=added)
            self.note(f"The sides were also given {listed(added)}, which a library asked for.")
        if day := amendment.as_of:
            self.note(f"Today's dependencies break a side, so all packages are those of {day}, the newer side's day.")


def amended(step: Step, amendment: Amendment | None) -> Step:
    if amendment is None:
        return step
    dated = {"as_of": amendment.as_of, "borrow": (*step.settings.borrow, *amendment.borrow)} if amendment.as_of else {}
    return adding(step, amendment.requirements, **dated)


def _next_amendment(failure: Failure, step: Step, so_far: Amendment | None, prepared: Sides) -> Amendment | None:
    """Return what may mend this failure of the amended step, if anything may."""
    so_far = so_far or Amendment()
    if failure.side is None or failure.phase in (None, "later call", "profile") or failure.lacks or not is_built(step):
        return None
    wanted = _asked_for(failure) - prepared[failure.side].record.packages.keys()
    if wanted and len(so_far.requirements) < MAX_ADDED:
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
